//! Attempts to make, change or remove a file.

use std::path::{Path, PathBuf};

use lanyard_fence::{Action, Attempt, Caller, Created, Errno, Mode, Ruling};
use lanyard_host::log::OrLog;
use lanyard_policy::{Operation, PlaceKind};
use lanyard_protocol::path::PathExt;
use lanyard_protocol::{Action as RuleAction, Effect, FenceLevel};
use rustix::fs::Access as Permission;

use super::asker::Question;
use super::stops::Weight;
use super::{CommandJudge, REFUSED, git_subcommand, is_in_a_dependency};
use crate::facts::anything_in;

/// Git's subcommands that make the working tree match a commit. Stopped at one file, they leave it half switched.
const CHECKS_OUT: &[&str] = &[
    "am",
    "bisect",
    "checkout",
    "cherry-pick",
    "clone",
    "merge",
    "pull",
    "rebase",
    "reset",
    "restore",
    "revert",
    "stash",
    "switch",
    "worktree",
];

/// Whether the sandbox lets an allowed change through by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Allowed {
    AsPlanned,
    BeyondThePlan,
}

pub(super) type Decision = Result<Allowed, Ruling>;

impl CommandJudge {
    pub(super) fn change(&mut self, path: &Path, attempt: &Attempt<'_>) -> Ruling {
        ruling(self.may_change(path, attempt), attempt)
    }

    /// Says that a path is writable if an attempt to write it could be allowed, so that the attempt is made.
    pub(super) fn test_writable(&mut self, path: &Path, attempt: &Attempt<'_>) -> Ruling {
        if attempt.is_within_bounds || is_special(path) || self.fixed_reason(path).is_some() {
            return Ruling::Proceed;
        }
        let file = if path.is_dir() { anything_in(path) } else { path.to_owned() };
        match self.asker.rights.effect_of(Operation::Write { path: file, build_output: false }) {
            Effect::Ask | Effect::Deny if self.is_pre_commits_cache(path) => REFUSED,
            Effect::Deny => Ruling::Proceed,
            _ => Ruling::Widen,
        }
    }

    /// Tells undo of a change that is about to be made, and remembers what the audit and later commands need.
    pub(super) fn announce(&mut self, action: &Action) {
        let is_real = |path: &Path| !matches!(self.plan.bounds.mode(path), Mode::Overlay(_));
        match action {
            Action::Rename { from, to, .. } if is_real(from) || is_real(to) => self.witness.will_move(from, to),
            Action::Create { path, .. }
            | Action::HardLink { to: path, .. }
            | Action::Write { path, .. }
            | Action::Remove(path)
            | Action::SetAttributes(path)
            | Action::SetTimes(path)
                if is_real(path) =>
            {
                self.witness.will_change(path);
            }
            _ => {}
        }
        if let Action::Create { path, .. }
        | Action::Write { path, .. }
        | Action::Remove(path)
        | Action::Rename { to: path, .. } = action
            && path.is_in(&self.layout().root)
            && *self.plan.bounds.mode(path) == Mode::Read
        {
            self.observed.lock().has_written_beyond_plan = true;
        }
        match action {
            Action::Write { path, .. }
                if is_in_a_dependency(path) && path.is_in(&self.layout().root) && is_real(path) =>
            {
                super::moves::unshare(path).or_log("give a linked dependency a file of its own");
            }
            Action::Create { path, kind: Created::Socket } => self.own_servers(|own| own.add_file(path)),
            Action::Create { path, kind: Created::File | Created::Symlink } if self.is_secret(path) => {
                self.observed.lock().authored.insert(path.clone());
            }
            _ => {}
        }
    }

    pub(super) fn may_change(&mut self, path: &Path, attempt: &Attempt<'_>) -> Decision {
        let caller = attempt.caller;
        let is_new = match attempt.action {
            Action::Create { .. } | Action::HardLink { .. } => true,
            Action::Rename { to, .. } => to == path && path.symlink_metadata().is_err(),
            _ => false,
        };
        // A link in the place of `.vscode` would turn an ordinary file into one that the editor runs.
        if may_put_a_link_at(path, attempt.action)
            && path.is_in(&self.layout().root)
            && !matches!(self.plan.bounds.mode(path), Mode::Overlay(_))
            && let Some(inner) = self.layout().what_runs_later_in(path)
            && !self.admit_checkout(path, caller)
        {
            self.ask(Question::new(caller.program(), Operation::Write { path: inner, build_output: false }), caller)?;
        }
        let is_hidden = !is_new && self.is_hidden(path);
        if !is_hidden && let Some(allowed) = self.plainly_allowed(path, attempt) {
            return Ok(allowed);
        }
        if is_special(path) {
            self.mention_special_write(path, attempt);
            return Err(Ruling::Proceed);
        }
        // Git and others try to remove each folder above a file that they have removed, in case it is empty.
        let has_contents = || !path.is_symlink() && path.read_dir().is_ok_and(|mut names| names.next().is_some());
        if matches!(attempt.action, Action::Remove(_)) && has_contents() {
            return Err(Ruling::Refuse(Errno::NOTEMPTY));
        }
        if let Some(reason) = self.fixed_reason(path) {
            return Err(self.refuse_fixed("change", path, reason, caller));
        }
        let changes_contents = matches!(attempt.action, Action::Write { .. });
        let needed = if changes_contents { path } else { path.parent().unwrap_or(path) };
        if !matches!(attempt.action, Action::SetAttributes(_) | Action::SetTimes(_))
            && let Some(ruling) = self.would_fail(needed, Permission::WRITE_OK)
        {
            return Err(ruling);
        }
        if let Some(decision) = self.in_the_caches(path, is_new, attempt) {
            return decision;
        }
        if self.stripped.contains(path) {
            let shown = self.asker.show(path);
            let text = || {
                format!(
                    "The sandbox stopped a change to {shown}, which would have lost the logins in it. If it is \
                     needed, run again with reach.credentials."
                )
            };
            self.asker.refuse(RuleAction::Credentials, "stripped", &shown, text);
            return Err(REFUSED);
        }

        // In place of adding an object that it has already, git gives that object the time of now.
        let renews_object = matches!(attempt.action, Action::SetTimes(_))
            && self.facts.repository.as_ref().is_some_and(|it| path.is_in(it.common.join("objects")));
        let judged = if renews_object || self.is_left_to_the_audit(path, attempt) {
            self.plain_neighbour(path)
        } else {
            self.judged_as(path)
        };
        let operation = Operation::Write { path: judged, build_output: self.is_build_output(path) };
        if self.is_tried_in_passing(path, caller) && !self.asker.allows(operation.clone()) {
            let shown = self.asker.show(path);
            let rights = &self.asker.rights;
            let why = || crate::reason(&rights.policy, rights.attempt(&caller.program(), operation));
            self.asker.mention(Weight::Hint, "in passing", &shown, || {
                format!("The sandbox stopped a write to {shown}. {}", why())
            });
            return Err(REFUSED);
        }
        if matches!(attempt.action, Action::Create { kind: Created::Folder, .. }) && self.leads_to_writable_place(path)
        {
            return Ok(Allowed::BeyondThePlan);
        }
        // To change or move what is hidden takes the right to read it, or `cp .env.example .env` would destroy it.
        let hidden = is_hidden.then(|| path.to_owned());
        self.ask(Question { program: caller.program(), operation, hidden }, caller)?;
        if is_hidden {
            self.load(path, caller);
        }
        Ok(if attempt.is_within_bounds && !is_hidden { Allowed::AsPlanned } else { Allowed::BeyondThePlan })
    }

    /// The quick test that nearly every change passes.
    pub(super) fn plainly_allowed(&mut self, path: &Path, attempt: &Attempt<'_>) -> Option<Allowed> {
        let allowed = if attempt.is_within_bounds { Allowed::AsPlanned } else { Allowed::BeyondThePlan };
        if matches!(self.plan.bounds.mode(path), Mode::Overlay(_) | Mode::Copy(_)) && attempt.is_within_bounds {
            return Some(allowed);
        }
        if self.new_caches.iter().chain(&self.facts.scratch).any(|folder| path.is_in(folder)) {
            return Some(allowed);
        }
        let layout = self.layout();
        if !path.is_in(&layout.root) {
            let is_open = attempt.is_within_bounds
                && match layout.place_kind(path) {
                    PlaceKind::Temporary | PlaceKind::System => true,
                    PlaceKind::DownloadCache => !self.is_read_only,
                    _ => false,
                };
            return is_open.then_some(allowed);
        }
        if path.as_os_str() == layout.root.as_os_str()
            || self.is_guarded(path)
            || layout.place_kind(path) != PlaceKind::Project
        {
            return None;
        }
        let (is_inspecting, may_edit) = {
            let answers = self.asker.answers();
            (answers.is_inspecting(), answers.may_edit())
        };
        let is_allowed = match self.asker.rights.policy.path_effect(RuleAction::Edit, path) {
            Effect::Deny => false,
            Effect::Allow if !is_inspecting => true,
            Effect::Ask if may_edit => true,
            effect => effect == self.asker.rights.policy.stance(RuleAction::Edit).effect && self.is_build_output(path),
        };
        (is_allowed && self.fixed_reason(path).is_none()).then_some(allowed)
    }

    /// Whether the command may not read a file of the project, as things stand.
    pub(super) fn is_hidden(&self, path: &Path) -> bool {
        let is_planned = || self.plan.hidden.deepest(path).is_some() || self.moved_secrets.deepest(path).is_some();
        let is_secret =
            || self.is_secret(path) && !self.asker.allows(Operation::Read { path: path.to_owned(), tracked: false });
        let is_denied = || self.asker.rights.policy.path_effect(RuleAction::Read, path) == Effect::Deny;
        match self.layout().place_kind(path) {
            PlaceKind::System | PlaceKind::Toolchain | PlaceKind::DownloadCache | PlaceKind::Temporary => false,
            _ => !self.loaded.contains(path) && (is_planned() || is_denied() || is_secret()),
        }
    }

    /// Whether git, an editor or an agent would run what is put at `path`.
    fn is_guarded(&self, path: &Path) -> bool {
        let layout = self.layout();
        layout.runs_later(path) || layout.governs(path) || self.asker.hooks.iter().any(|hooks| path.is_in(hooks))
    }

    /// Some guarded files have to stay writable, or git could not switch branches, clone or save a remote. The
    /// audit deals with those: it keeps the old rules as a limit, and takes back what could run a program.
    fn is_left_to_the_audit(&self, path: &Path, attempt: &Attempt<'_>) -> bool {
        if !self.is_guarded(path) {
            return false;
        }
        let layout = self.layout();
        let common = self.facts.repository.as_ref().map(|repository| &repository.common);
        let is_in_git = path.has_name(".git") || common.is_some_and(|common| path.is_in(common));
        if is_in_git {
            let is_own = *path == layout.root.join(".git") && common.is_some();
            let is_hook = path.parent().is_some_and(|folder| folder.ends_with("hooks"))
                && path.extension().is_none_or(|extension| extension != "sample");
            let is_removal = matches!(attempt.action, Action::Remove(_));
            let is_walled =
                !matches!(self.plan.bounds.mode(path), Mode::Write) && common.is_some_and(|common| path.is_in(common));
            let is_own_hook = self.asker.hooks.iter().any(|hooks| path.is_in(hooks));
            return !is_own && !is_walled && !is_own_hook && (!is_hook || is_removal);
        }
        if layout.governs(path) {
            return path.is_in(&layout.root) && self.asker.rights.kind != crate::rights::Kind::Service;
        }
        if let (Action::Remove(_), Some(folder)) = (attempt.action, self.throw_away_folder_of(path)) {
            if !path.is_dir() {
                self.observed.lock().removed_unasked.insert(path.to_owned(), folder.to_owned());
            }
            return true;
        }
        self.admit_checkout(path, attempt.caller)
    }

    /// The folder whose settings a guarded file holds, if git ignores that whole folder, as it does a clone in `tmp`.
    fn throw_away_folder_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let layout = self.layout();
        if self.asker.hooks.iter().any(|hooks| path.is_in(hooks)) {
            return None;
        }
        let mut folders =
            path.upward().skip(1).take_while(|folder| *folder != layout.root && folder.is_in(&layout.root));
        let owner = folders.find(|folder| !self.is_guarded(folder) && layout.what_runs_later_in(folder).is_none());
        owner.filter(|folder| self.shell.worktree.is_ignored(folder, true))
    }

    /// Returns whether the change to a guarded file is part of a checkout. If so, it is noted for a later warning.
    fn admit_checkout(&self, path: &Path, caller: &dyn Caller) -> bool {
        let is_checkout = is_checking_out(caller)
            && (!self.shell.worktree.is_ignored(path, false) || self.throw_away_folder_of(path).is_some());
        if is_checkout && path.is_in(&self.layout().root) && !path.is_dir() {
            self.observed.lock().changed_by_git.insert(path.to_owned());
        }
        is_checkout
    }

    /// The name under which the rules are asked about `path`.
    pub(super) fn judged_as(&self, path: &Path) -> PathBuf {
        let layout = self.layout();
        let path =
            self.facts.repository.as_ref().map_or_else(|| path.to_owned(), |it| it.as_in_project(&layout.root, path));
        // Git saves `~/.gitconfig` by way of `~/.gitconfig.lock`, which is not worth an ask of its own.
        let base = path.with_extension("");
        let is_lock = path.extension().is_some_and(|extension| extension == "lock") && layout.is_external(&path);
        if is_lock && (base.ends_with(".gitconfig") || base.ends_with("git/config")) { base } else { path }
    }

    /// An ordinary file next to a guarded one, for which the same general rules hold.
    pub(super) fn plain_neighbour(&self, path: &Path) -> PathBuf {
        let path = self.judged_as(path);
        if self.asker.rights.policy.path_effect(RuleAction::Edit, &path) == Effect::Deny {
            return path;
        }
        let mut folders = path.ancestors().skip(1).map(anything_in);
        folders.find(|neighbour| !self.is_guarded(neighbour)).unwrap_or(path)
    }

    /// The kernel decides about its own files, so this only explains a refusal that is the sandbox's doing.
    fn mention_special_write(&self, path: &Path, attempt: &Attempt<'_>) {
        let is_of_a_process = path.is_in("/proc") && !path.is_in("/proc/sys");
        // Java and Chromium try to adjust their own process, and do well without. A debugger needs `mem`.
        let is_worth_words = !is_of_a_process || (self.facts.level == FenceLevel::Basic && path.ends_with("mem"));
        if is_worth_words
            && matches!(attempt.action, Action::Write { .. })
            && rustix::fs::access(path, Permission::WRITE_OK).is_ok()
        {
            let shown = self.asker.show(path);
            let text =
                || format!("The sandbox allows no write to {shown}. If it is needed, run again with reach.unfenced.");
            self.asker.mention(Weight::Remark, "kernel files", &shown, text);
        }
    }

    pub(super) fn is_tried_in_passing(&self, path: &Path, caller: &dyn Caller) -> bool {
        let only_looks = || matches!(git_subcommand(&caller.arguments()), Some("status" | "diff" | "describe"));
        let refreshes_index =
            self.is_read_only && path.ends_with("index.lock") && (caller.program() != "git" || only_looks());
        refreshes_index || path.has_name("__pycache__") || self.layout().is_incidental_write(path)
    }

    /// Whether a missing folder has to be made before something in it can be, such as `.opencode` for a plan or
    /// `~/.local/share` for a cache.
    fn leads_to_writable_place(&self, folder: &Path) -> bool {
        let policy = &self.asker.rights.policy;
        let layout = policy.layout();
        if folder.is_in(&layout.root) || layout.not_external.iter().any(|own| own.is_in(folder)) {
            return self.is_read_only && policy.places(RuleAction::Edit).iter().any(|place| place.starts_with(folder));
        }
        let places = layout.known_places();
        places.iter().any(|place| {
            matches!(place.kind, PlaceKind::DownloadCache | PlaceKind::OtherCache) && place.path.is_in(folder)
        })
    }
}

pub(super) fn ruling(decision: Decision, attempt: &Attempt<'_>) -> Ruling {
    match decision {
        Ok(Allowed::AsPlanned) if attempt.is_within_bounds => Ruling::Proceed,
        Ok(_) => Ruling::Widen,
        Err(ruling) => ruling,
    }
}

/// The kernel's own file systems. Nothing is ever changed there on a command's behalf.
fn is_special(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"].iter().any(|folder| path.is_in(folder)) && !path.is_in("/dev/shm")
}

fn may_put_a_link_at(path: &Path, action: &Action) -> bool {
    let is_hidden_name = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    is_hidden_name
        && match action {
            Action::Create { kind, .. } => *kind == Created::Symlink,
            Action::Rename { from, to, .. } | Action::HardLink { from, to } => {
                if path == to {
                    from.is_symlink()
                } else {
                    matches!(action, Action::Rename { exchange: true, .. })
                }
            }
            _ => false,
        }
}

fn is_checking_out(caller: &dyn Caller) -> bool {
    caller.program() == "git" && git_subcommand(&caller.arguments()).is_some_and(|name| CHECKS_OUT.contains(&name))
}
