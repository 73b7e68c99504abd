//! Attempts to give a file another name, by moving it or by a hard link.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use lanyard_fence::{Attempt, Errno, Mode, Ruling};
use lanyard_host::open::Folder;
use lanyard_policy::Operation;
use lanyard_protocol::path::PathExt;
use lanyard_protocol::{Action as RuleAction, Effect, ascending_id};
use rustix::fs::{AtFlags, OFlags};

use super::asker::Question;
use super::changes::{Allowed, Decision, ruling};
use super::stops::Weight;
use super::{CommandJudge, REFUSED};
use crate::facts::scan::is_build_folder;
use crate::facts::{anything_in, files_in};

/// So many of the files in a folder are judged when the folder is moved, besides those that the plan knows.
const MOST_MOVED: usize = 2000;

impl CommandJudge {
    pub(super) fn rename(&mut self, from: &Path, to: &Path, exchange: bool, attempt: &Attempt<'_>) -> Ruling {
        let mut decide = || {
            let mut allowed = self.may_change(from, attempt)?.max(self.may_change(to, attempt)?);
            allowed = allowed.max(self.may_move_contents(from, to, attempt)?);
            if exchange {
                allowed = allowed.max(self.may_move_contents(to, from, attempt)?);
            }
            Ok(allowed)
        };
        ruling(decide(), attempt)
    }

    /// A second name for a file is a way to write it, and to read it under other rules.
    pub(super) fn hard_link(&mut self, from: &Path, to: &Path, attempt: &Attempt<'_>) -> Ruling {
        let build_output = self.is_build_output(from);
        let is_writable = matches!(self.plan.bounds.mode(from), Mode::Overlay(_))
            || self.new_caches.iter().any(|folder| from.is_in(folder))
            || self.asker.would_allow(Operation::Write { path: self.judged_as(from), build_output });
        if !is_writable || self.is_hidden(from) || self.fixed_reason(from).is_some() || self.layout().governs(from) {
            // This is the error for a link to another drive, upon which programs make a copy instead.
            let shown = self.asker.show(from);
            let text = || format!("The sandbox allows no hard link to {shown}, which the command may not change.");
            self.asker.mention(Weight::Hint, "link", &shown, text);
            return Ruling::Refuse(Errno::XDEV);
        }
        self.change(to, attempt)
    }

    /// Moving a folder changes every file in it, under its old name and its new one.
    fn may_move_contents(&mut self, from: &Path, to: &Path, attempt: &Attempt<'_>) -> Decision {
        let caller = attempt.caller;
        let asker = self.asker.clone();
        let layout = asker.rights.policy.layout();
        let logins =
            self.facts.machine.places.iter().filter(|place| place.kind.holds_logins()).map(|place| &place.path);
        let kept = self.facts.machine.shut_off.keys().chain(logins).chain([&layout.root, &layout.home]);
        if let Some(inside) = { kept }.find(|kept| kept.is_in(from) && (*kept != from || from.is_dir())) {
            let (shown, inside) = (self.asker.show(from), inside.display());
            let text = || {
                format!(
                    "The sandbox stopped this: {} wants to move {shown}, and {inside} has to stay where it is.",
                    caller.program()
                )
            };
            self.asker.refuse(RuleAction::Edit, "move", &shown, text);
            return Err(REFUSED);
        }

        let mut inside: Vec<PathBuf> = self.plan.bounds.below(from).map(|(path, _)| path.to_owned()).collect();
        let hidden = self.plan.hidden.keys().chain(self.moved_secrets.keys());
        inside.extend(hidden.filter(|path| path.is_in(from) && *path != from).cloned());
        let touches_sources = [from, to].into_iter().any(|end| end.is_in(&layout.root));
        if touches_sources
            && from.symlink_metadata().is_ok_and(|found| found.is_dir())
            && !(self.is_build_output(from) && self.is_build_output(to))
        {
            inside.extend(files_in(&[from.to_owned()], MOST_MOVED, |_| true));
        }
        // An earlier move may have taken some of them away.
        inside.retain(|path| path.symlink_metadata().is_ok());
        let mut allowed = Allowed::AsPlanned;
        for old in inside {
            let new = to.join(old.strip_prefix(from).unwrap_or(&old));
            if matches!(self.plan.bounds.mode(&old), Mode::Overlay(_)) && attempt.is_within_bounds {
                continue;
            }
            // A secret may move with its folder if it is just as hidden where it lands.
            let is_hidden = self.is_hidden(&old);
            let stays_hidden = is_hidden && self.stays_hidden(&old, &new) && *self.plan.bounds.mode(to) == Mode::Write;
            if self.is_on_path(&old) && !old.is_in(&layout.root) {
                return self.may_change(&old, attempt);
            }
            if let Some(reason) = self.fixed_reason(&new) {
                return Err(self.refuse_fixed("change", &new, reason, caller));
            }
            for path in [&old, &new] {
                let hidden = (is_hidden && !stays_hidden).then(|| old.clone());
                let file = if old.is_dir() { anything_in(path) } else { path.clone() };
                if hidden.is_none() && self.plainly_allowed(&file, attempt).is_some() {
                    continue;
                }
                let is_own_control = self.asker.hooks.iter().any(|hooks| path.is_in(hooks));
                let judged = if !is_own_control && self.layout().governs(&file) {
                    self.plain_neighbour(&file)
                } else {
                    self.judged_as(&file)
                };
                let operation = Operation::Write { path: judged, build_output: self.is_build_output(path) };
                self.ask(Question { program: caller.program(), operation, hidden }, caller)?;
            }
            if stays_hidden {
                self.shell.memory.lock().kept_hidden.insert(new.clone());
                self.moved_secrets.insert(new, ());
            } else if is_hidden {
                self.load(&old, caller);
            }
            if !attempt.is_within_bounds {
                allowed = Allowed::BeyondThePlan;
            }
        }
        Ok(allowed)
    }

    fn stays_hidden(&self, old: &Path, new: &Path) -> bool {
        let policy = &self.asker.rights.policy;
        let read = |path: &Path| {
            policy.path_effect(RuleAction::Read, &if old.is_dir() { anything_in(path) } else { path.to_owned() })
        };
        let is_scanned = !new.upward().any(|above| is_build_folder(above) || above.ends_with(".git"))
            || old.upward().any(is_build_folder);
        new.is_in(&policy.layout().root)
            && read(old) != Effect::Allow
            && read(new) >= read(old)
            && is_scanned
            && !self.shell.is_tracked(new)
    }
}

/// Replaces a file that has further hard links by a copy of its own. uv and pnpm link the same file into every
/// project that uses a package, so writing to it in place would change them all.
pub(super) fn unshare(path: &Path) -> io::Result<()> {
    let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
    if path.symlink_metadata()?.nlink() < 2 {
        return Ok(());
    }
    let folder = Folder::open(folder)?;
    let mut shared = folder.entry(name)?;
    let metadata = shared.metadata()?;
    let temporary = ascending_id(".lanyard");
    let how = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut copy = File::from(rustix::fs::openat(&folder, &temporary, how, rustix::fs::Mode::RUSR)?);
    let mut replace = || {
        io::copy(&mut shared, &mut copy)?;
        copy.set_permissions(metadata.permissions())?;
        copy.set_modified(metadata.modified()?)?;
        Ok(rustix::fs::renameat(&folder, &temporary, &folder, name)?)
    };
    replace().or_else(|error| {
        rustix::fs::unlinkat(&folder, &temporary, AtFlags::empty())?;
        Err(error)
    })
}
