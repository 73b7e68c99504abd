//! From rules about patterns to modes for paths: the plan of one command's sandbox.
//!
//! [`plan`] is a pure function. It says what the kernel lets the command do unasked, which is the wall that
//! holds against a hostile program. Whatever takes a question is left closed here, and is opened by the
//! watcher at the moment of a yes.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lanyard_fence::{Bounds, Mode};
use lanyard_policy::{Layout, Operation, PlaceKind, Standing};
use lanyard_protocol::path::PathMap;
use lanyard_protocol::{Action, Effect, FenceLevel};

use crate::facts::machine::Reason;
use crate::facts::scan::{Effects, Exception};
use crate::facts::{Facts, anything_in};
use crate::rights::{Kind, Rights};

/// The mode of a folder whose writes are thrown away. It is given its layer when the command starts.
pub const OVERLAY: Mode = Mode::Overlay(OsString::new());
/// Every command pays for each mount, and a large repository can have such files in every package.
const MOST_MOUNTS_FOR_WHAT_RUNS_LATER: usize = 50;

#[derive(Debug, Default, Clone)]
pub struct Plan {
    /// All but the network, whose proxy has no port yet.
    pub bounds: Bounds,
    /// What the rules hide in the project, whether a mount does that or the watcher.
    pub hidden: PathMap<Exception>,
    /// What `read` does not allow, but the command can see. Its values are taken out of the output.
    pub exposed: Vec<PathBuf>,
}

pub fn plan(rights: &Rights, facts: &Facts) -> Plan {
    let mut planner = Planner { rights, facts, layout: rights.policy.layout(), plan: Plan::default() };
    // Each step overrides the ones before it.
    planner.follow_known_places();
    planner.follow_rules();
    planner.protect_git();
    planner.protect_what_runs_later();
    planner.shut_off_fixed_places();
    let mut plan = planner.plan;
    plan.bounds.lookalikes = plan.hidden.keys().map(OsString::from).collect();
    plan.bounds.group = rights.group();
    plan.bounds.local_servers = !rights.policy.is_confined() && rights.standing != Standing::Inspecting;
    plan
}

struct Planner<'a> {
    rights: &'a Rights,
    facts: &'a Facts,
    layout: &'a Layout,
    plan: Plan,
}

impl Planner<'_> {
    /// Closes the home folder and other drives, and opens toolchains, caches and temporary folders.
    fn follow_known_places(&mut self) {
        let discards_writes = self.can_overlay() && self.rights.is_read_only();
        for place in &self.facts.machine.places {
            let around = self.mode(&place.path).clone();
            let mode = match place.kind {
                PlaceKind::Credentials(_) | PlaceKind::Private | PlaceKind::Project | PlaceKind::Unlisted => continue,
                PlaceKind::Outside | PlaceKind::UnknownDotEntry => Mode::Closed,
                _ if around == OVERLAY => continue,
                PlaceKind::DownloadCache | PlaceKind::OtherCache
                    if discards_writes && self.takes_overlay(&place.path) =>
                {
                    OVERLAY
                }
                PlaceKind::Temporary | PlaceKind::DownloadCache => Mode::Write,
                PlaceKind::System | PlaceKind::Toolchain | PlaceKind::OtherCache => Mode::Read,
            };
            if mode != around {
                self.set(&place.path, mode);
            }
        }
        for path in &self.facts.machine.shown {
            self.show(path);
        }
        for folder in &self.facts.scratch {
            self.set(folder, Mode::Write);
        }
    }

    fn follow_rules(&mut self) {
        let (policy, root) = (&self.rights.policy, &self.layout.root);
        let named =
            self.facts.named.iter().map(|(path, folder)| (path.as_path(), Exception::at(policy, path, *folder)));
        let mut exceptions: BTreeMap<&Path, Exception> = named.collect();
        exceptions.insert(root, Exception::at(policy, root, true));
        exceptions.extend(self.facts.scan.exceptions.iter().map(|(path, exception)| (path.as_path(), *exception)));

        for (path, exception) in exceptions {
            if path == root {
                let mode = self.mode_inside(path, exception);
                self.set_tree(path, mode, exception.effects.edit);
            } else if path.starts_with(root) && self.layout.place_kind(path) == PlaceKind::Project {
                let mode = self.mode_inside(path, exception);
                self.set_inside(path, mode, exception);
            } else if let Some(mode) = self.mode_outside(path, exception) {
                self.set(path, mode);
            }
        }
    }

    fn mode_inside(&mut self, path: &Path, exception: Exception) -> Mode {
        let Effects { read, edit } = exception.effects;
        let is_secret = self.facts.secrets.contains(path);
        let may_load = || {
            self.rights.readable.iter().any(|cleared| cleared == path)
                || self.effect(path, exception, |path| Operation::Read { path, tracked: false }) == Effect::Allow
        };
        if read == Effect::Deny || (is_secret && !may_load()) {
            self.plan.hidden.insert(path.to_owned(), exception);
            return Mode::Hidden;
        }
        if is_secret {
            self.expose(path, exception);
        }
        // What a build leaves in an ignored folder is no edit.
        let is_writable = self.rights.may_write(path, edit) || (exception.build && edit != Effect::Deny);
        if is_writable { Mode::Write } else { Mode::Read }
    }

    /// Outside the project, the policy is asked just what the watcher would ask it. Returns nothing if the
    /// path is to stay as the known places have it.
    fn mode_outside(&mut self, path: &Path, exception: Exception) -> Option<Mode> {
        let rights = self.rights;
        if path == self.layout.home {
            return None;
        }
        // A yes to a folder does not reach the secrets in it, nor the dot entries of the home folder.
        let is_cleared = |paths: &[PathBuf]| {
            let is_plain =
                exception.effects.read == Effect::Allow && self.layout.place_kind(path) != PlaceKind::UnknownDotEntry;
            paths.iter().any(|cleared| cleared == path || (is_plain && path.starts_with(cleared)))
        };
        let passes = |effect, paths| effect == Effect::Allow || (effect == Effect::Ask && is_cleared(paths));
        let tracked = !exception.folder && exception.effects.read == Effect::Ask && self.is_tracked(path);
        let read = self.effect(path, exception, |path| Operation::Read { path, tracked });
        let write = self.effect(path, exception, |path| Operation::Write { path, build_output: false });
        if !passes(read, &rights.readable) && !passes(read, &rights.writable) {
            return (path.parent().is_some()).then_some(Mode::Closed);
        }
        if !exception.folder && !tracked && exception.effects.read == Effect::Ask {
            self.expose(path, exception);
        }
        match (passes(write, &rights.writable), self.mode(path)) {
            (_, Mode::Overlay(_)) if self.layout.is_external(path) => None,
            (true, _) => Some(Mode::Write),
            (false, _) => Some(Mode::Read),
        }
    }

    /// For the project, or its repository: where nothing may be edited, writes are thrown away.
    fn set_tree(&mut self, folder: &Path, mode: Mode, edit: Effect) {
        let is_overlaid = mode == Mode::Read && edit == Effect::Deny && self.can_overlay();
        self.set(folder, if is_overlaid { OVERLAY } else { mode });
    }

    fn set_inside(&mut self, path: &Path, mode: Mode, exception: Exception) {
        let is_basic = self.facts.level == FenceLevel::Basic;
        match (self.mode(path), &mode) {
            // Files that may be edited are carried out of the overlay afterwards, which also covers new ones.
            (Mode::Overlay(_), Mode::Read) => {}
            (Mode::Overlay(_), Mode::Write) if !exception.folder => {}
            // Landlock can hide a file only by taking the right to read from every folder above it, and then nothing
            // that is built there could be run, even after a yes. So at the basic level the watcher hides it.
            (around @ (Mode::Write | Mode::Read), Mode::Hidden)
                if is_basic && self.facts.watched && (*around == Mode::Write || !self.rights.is_read_only()) =>
            {
                self.plan.bounds.watch_every_read = true;
                if exception.effects.read == Effect::Deny || exception.effects.edit == Effect::Deny {
                    self.set(path, Mode::Read);
                }
            }
            // With no watcher to make them, a wall here would forbid new files in every folder above it. A
            // command is spared that, and the audit repairs what it does. No audit can follow a job in time.
            (Mode::Write, Mode::Read | Mode::Hidden)
                if is_basic
                    && !self.facts.watched
                    && (self.rights.kind == Kind::Command || exception.effects.read == Effect::Ask) =>
            {
                if mode == Mode::Hidden {
                    self.expose(path, exception);
                }
            }
            _ => self.set(path, mode),
        }
    }

    /// Git may commit wherever edits are not denied, but may not be made to run a program later.
    fn protect_git(&mut self) {
        let Some(repository) = &self.facts.repository else { return };
        let (policy, root, common) = (&self.rights.policy, &self.layout.root, &repository.common);
        let entry = root.join(".git");
        let (outer, own) = (Effects::of(policy, root, true), Effects::of(policy, &entry, true));
        let effects = Effects { read: outer.read.max(own.read), edit: outer.edit.max(own.edit) };
        let is_singled_out = own.edit > outer.edit;
        let edit = if effects.edit == Effect::Ask && !is_singled_out { Effect::Allow } else { effects.edit };
        let mode = match effects.read {
            Effect::Deny => Mode::Hidden,
            _ if self.rights.may_write(&entry, edit) => Mode::Write,
            _ => Mode::Read,
        };
        if common.starts_with(root) {
            self.set_inside(common, mode, Exception { effects, folder: true, ignored: false, build: false });
        } else if repository.names_this_checkout {
            self.set_tree(common, mode, effects.edit);
        }
        // At the basic level these walls would split every project, so the watcher and the audit stand in.
        if self.facts.level == FenceLevel::Basic {
            return;
        }

        let mut read_only: Vec<&PathBuf> = self.facts.hooks.iter().collect();
        if entry != *common {
            read_only.push(&entry);
        }
        if self.rights.kind == Kind::Service {
            read_only.extend(&self.facts.scan.governing);
        }
        for path in read_only {
            self.forbid_writes(path);
        }
        // Git saves remotes and branches in its config, and exits with success if it cannot. So it gets a
        // copy, from which the audit takes what is harmless.
        let config = common.join("config");
        match &self.facts.git_config {
            Some(text) if self.facts.level == FenceLevel::Full && *self.mode(&config) == Mode::Write => {
                self.set(&config, Mode::Copy(text.clone()));
            }
            _ => self.forbid_writes(&config),
        }
    }

    /// After a yes, and for a checkout, the watcher makes the change. Where there is no watcher, and at the basic
    /// level, the audit stands in for these mounts.
    fn protect_what_runs_later(&mut self) {
        if self.facts.level != FenceLevel::Full || !self.facts.watched {
            return;
        }
        for path in self.facts.scan.runs_later.iter().take(MOST_MOUNTS_FOR_WHAT_RUNS_LATER) {
            let write = Operation::Write { path: path.clone(), build_output: false };
            if !self.rights.was_cleared_to_write(path) && self.rights.effect_of(write) != Effect::Allow {
                self.forbid_writes(path);
            }
        }
    }

    /// Logins, control sockets, and what Lanyard itself stores and loads. No rule about paths opens these.
    fn shut_off_fixed_places(&mut self) {
        let (rights, machine) = (self.rights, &self.facts.machine);
        // A rule or a yes that opens a folder of programs means it. A cache that happens to hold one does not.
        for folder in &machine.programs {
            if *self.mode(folder) == Mode::Write && !rights.was_cleared_to_write(folder) && !rights.policy.opens(folder)
            {
                self.forbid_writes(folder);
            }
        }
        for place in &machine.places {
            match place.kind {
                PlaceKind::Credentials(store) if rights.stores.contains(&store) => self.impose(&place.path, Mode::Read),
                // A mask, so that Landlock need not list `~/.cache` name by name and miss what is added to it.
                kind if kind.holds_logins() && self.is_in_other_cache(&place.path) => {
                    self.hide(&place.path, Mode::Hidden)
                }
                kind if kind.holds_logins() => self.hide(&place.path, Mode::Closed),
                _ => {}
            }
        }
        for (path, reason) in machine.shut_off.iter() {
            match reason {
                Reason::Loaded => self.forbid_writes(path),
                Reason::Agent(store) if rights.stores.contains(store) => self.show(path),
                Reason::Private => self.hide(path, Mode::Hidden),
                _ if machine.runtime.as_ref() == Some(path) => self.hide(path, Mode::Hidden),
                _ => self.hide(path, Mode::Unreachable),
            }
        }
        for path in &machine.shown {
            self.show(path);
        }
    }

    fn hide(&mut self, path: &Path, mode: Mode) {
        let is_in_project = path.starts_with(&self.layout.root) && !self.layout.home.starts_with(&self.layout.root);
        if is_in_project && mode != Mode::Unreachable {
            // There git has to be kept from noticing, and the basic level has its own way.
            let effects = Effects { read: Effect::Deny, edit: Effect::Deny };
            let exception = Exception { effects, folder: false, ignored: false, build: false };
            self.plan.hidden.insert(path.to_owned(), exception);
            self.set_inside(path, Mode::Hidden, exception);
        } else if *self.mode(path) == Mode::Hidden {
            self.impose(path, Mode::Hidden);
        } else {
            self.impose(path, mode);
        }
    }

    fn forbid_writes(&mut self, path: &Path) {
        if *self.mode(path) == Mode::Write {
            self.set(path, Mode::Read);
        }
        let layout = self.layout;
        for (inner, mode) in self.plan.bounds.paths.iter_mut() {
            if *mode == Mode::Write && is_overruled(layout, inner, path) {
                *mode = Mode::Read;
            }
        }
    }

    /// Sets a mode that also overrules what was opened below `path`.
    fn impose(&mut self, path: &Path, mode: Mode) {
        let layout = self.layout;
        self.plan.bounds.paths.retain(|inner, mode| *mode == Mode::Hidden || !is_overruled(layout, inner, path));
        self.set(path, mode);
    }

    /// Makes a path readable if something above it is closed.
    fn show(&mut self, path: &Path) {
        let entry = self.plan.bounds.entry(path);
        if entry.is_some_and(|(entry, mode)| matches!(mode, Mode::Closed | Mode::Hidden) && entry != path) {
            self.set(path, Mode::Read);
        }
    }

    /// Where `read` asks about everything, an ordinary file's lines are no secrets.
    fn expose(&mut self, path: &Path, exception: Exception) {
        if is_dotenv(path) || exception.effects.read > self.rights.policy.stance(Action::Read).effect {
            self.plan.exposed.push(path.to_owned());
        }
    }

    /// The policy's answer for a file, or for any file in a folder.
    fn effect(&self, path: &Path, exception: Exception, operation: impl Fn(PathBuf) -> Operation) -> Effect {
        self.rights.effect_of(operation(if exception.folder { anything_in(path) } else { path.to_owned() }))
    }

    fn is_tracked(&self, path: &Path) -> bool {
        self.facts.scan.exceptions.contains_key(path) && !self.facts.secrets.contains(path)
    }

    fn is_in_other_cache(&self, path: &Path) -> bool {
        let mut places = self.facts.machine.places.iter();
        places.any(|place| place.kind == PlaceKind::OtherCache && path.starts_with(&place.path))
    }

    /// An overlay does not follow changes from outside, which a language server must see.
    fn can_overlay(&self) -> bool {
        self.facts.overlays && self.rights.kind != Kind::Service
    }

    /// Only a folder can go under an overlay. The caches that are single files, such as cargo's locks, hold no code.
    fn takes_overlay(&self, path: &Path) -> bool {
        !self.facts.machine.files.contains(path)
    }

    fn mode(&self, path: &Path) -> &Mode {
        self.plan.bounds.mode(path)
    }

    fn set(&mut self, path: &Path, mode: Mode) {
        self.plan.bounds.paths.insert(path.to_owned(), mode);
    }
}

/// Whether shutting off `closed` also shuts off `inner`. The project keeps its modes even inside such a
/// folder, as a scratch worktree is. So do the folders that count as part of it, such as that of plans.
pub fn is_overruled(layout: &Layout, inner: &Path, closed: &Path) -> bool {
    let is_spared = |kept: &PathBuf| kept.starts_with(closed) && inner.starts_with(kept);
    inner.starts_with(closed) && !layout.not_external.iter().chain([&layout.root]).any(is_spared)
}

/// Whether a name is `.env` or one of its variants, such as `.env.local` or `prod.env`.
pub fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b".env.") || name.ends_with(b".env")
}
