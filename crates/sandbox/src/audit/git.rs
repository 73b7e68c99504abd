//! The part of the audit that concerns git.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use lanyard_fence::{Child, Mode};
use lanyard_policy::Operation;
use lanyard_protocol::Effect;
use tokio::runtime::Handle;

use super::{Audit, Baseline};
use crate::facts::scan::Scan;
use crate::git::control::{self, Control, Controls};
use crate::git::settings::{self, Difference, HOOKS_PATH};
use crate::list_paths;
use crate::watch::asker::Question;

impl Audit<'_> {
    /// Saves the command's changes to its private copy of git's config: the harmless ones, and after a yes the rest.
    pub(super) fn git_config_copy(&mut self, child: &Child) {
        let Some(repository) = &self.sandbox.facts.repository else { return };
        let config = repository.common.join("config");
        let (Mode::Copy(before), Some(after)) = (self.sandbox.plan.bounds.mode(&config), child.changed_copy(&config))
        else {
            return;
        };
        self.witness.will_change(&config);
        let saved =
            Difference::between(self.shell, &config, before.as_bytes(), after.as_bytes()).and_then(|difference| {
                settings::apply(self.shell, &config, &difference.harmless)?;
                if self.accepts_risks(&config, &difference) {
                    return settings::apply(self.shell, &config, &difference.risky);
                }
                let risks = difference.describe_risks();
                self.report.warn(format!("Not saved to .git/config, where it could make git run a program: {risks}."));
                Ok(())
            });
        if let Err(error) = saved {
            self.report.warn(format!("The changes to .git/config could not be saved: {error}."));
        }
    }

    /// Asks whether the changes to `config` that could make git run a program may stay.
    fn accepts_risks(&mut self, config: &Path, difference: &Difference) -> bool {
        if difference.risky.is_empty() {
            return true;
        }
        let asker = &self.sandbox.asker;
        let is_own = self.sandbox.facts.repository.as_ref().is_some_and(|own| config == own.common.join("config"));
        let hooks_path = difference.risky.get(HOOKS_PATH).filter(|_| is_own);
        // Husky fills its folder and points git at it. A yes to the one is a yes to the other.
        let is_implied = difference.risky.len() == 1
            && hooks_path.and_then(|values| values.last()).is_some_and(|folder| {
                asker.answers().approves_guarded_edit(&self.shell.config.layout().disk.resolve(&self.root.join(folder)))
            });
        let operation = Operation::Write { path: self.judged_as(config), build_output: false };
        let question = Question::new(format!("`git config {}`", difference.describe_risks()), operation);
        let is_accepted = is_implied || Handle::current().block_on(asker.decide_async(question)).is_ok();
        if let Some(values) = hooks_path {
            let unsaved = values.last().filter(|_| !is_accepted).cloned();
            if unsaved.is_some() {
                self.report
                    .notes
                    .push("Until Lanyard exits, the agent's own commits do run the hooks in that folder.".into());
            }
            self.shell.memory.lock().unsaved_hooks_path = unsaved;
        }
        is_accepted
    }

    fn judged_as(&self, path: &Path) -> PathBuf {
        let repository = self.sandbox.facts.repository.as_ref();
        repository.map_or_else(|| path.to_owned(), |repository| repository.as_in_project(self.root, path))
    }

    /// Takes back the changes to hooks and configs that were neither harmless nor agreed to.
    pub(super) fn git_controls(&mut self, now: &Baseline) {
        let before = &self.sandbox.before.controls;
        let found_late = self.controls_found_late(&now.scan);
        let now = &now.controls;
        let added = now.keys().filter(|path| !before.contains_key(*path) && !found_late.contains_key(*path));
        // What was added goes first, as it may be a link that stands where a folder of controls was.
        let changed = added.chain(before.keys().filter(|path| before.get(*path) != now.get(*path)));
        let (mut undone, mut reported, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for path in changed {
            let (old, new) = (before.get(path), now.get(path));
            let difference = self.config_difference(path, old, new);
            let may_stay = match &difference {
                Some(difference) if self.can_undo => self.accepts_risks(path, difference),
                Some(difference) => difference.risky.is_empty(),
                // It went with its repository, it is part of a new linked worktree, or it has had its yes.
                None => {
                    (new.is_none() && !is_repository_left(path))
                        || is_usual_commondir(path, new)
                        || self
                            .sandbox
                            .asker
                            .would_allow(Operation::Write { path: self.judged_as(path), build_output: false })
                }
            };
            if may_stay {
                continue;
            }
            if self.can_undo || path.ends_with("commondir") {
                results.push(self.undo(path, old, new.is_some(), difference));
                undone.push(path.clone());
            } else {
                reported.push(path.clone());
            }
        }
        if !undone.is_empty() {
            let (listed, outcome) = (list_paths(&undone, self.root), self.outcome(results));
            self.report
                .warn(format!("The command changed {listed} in a way that could make git run a program. {outcome}"));
        }
        if !reported.is_empty() {
            let listed = list_paths(&reported, self.root);
            self.report.warn(format!("While a job ran, {listed} changed in a way that could make git run a program."));
        }
    }

    /// The controls that are older than the command, in repositories that no scan had come upon before it.
    fn controls_found_late(&self, scan: &Scan) -> Controls {
        let new = scan.repositories.difference(&self.sandbox.before.scan.repositories);
        let mut controls = control::read(&|_| true, self.root, None, new.filter(|it| !self.is_fresh(it)).cloned());
        controls.retain(|path, _| !self.is_fresh(path));
        controls
    }

    fn config_difference(&self, path: &Path, old: Option<&Control>, new: Option<&Control>) -> Option<Difference> {
        let is_config = path.ends_with("config") || path.ends_with("config.worktree");
        let Some(Control::File { bytes: after, .. }) =
            new.filter(|_| is_config && !path.parent().is_some_and(|folder| folder.ends_with("hooks")))
        else {
            return None;
        };
        let before = if let Some(Control::File { bytes, .. }) = old { bytes.as_slice() } else { &[] };
        Difference::between(self.shell, path, before, after).ok()
    }

    fn undo(
        &self,
        path: &Path,
        old: Option<&Control>,
        exists: bool,
        difference: Option<Difference>,
    ) -> io::Result<Option<PathBuf>> {
        let kept = exists.then(|| self.shell.worktree.set_aside(path)).transpose()?;
        if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
            fs::create_dir(folder)?;
        }
        old.map_or(Ok(()), |old| old.restore(path))?;
        difference.map_or(Ok(()), |difference| settings::apply(self.shell, path, &difference.harmless))?;
        Ok(kept)
    }

    /// A hidden file that got into the index would count as tracked, and be shown to the next command.
    pub(super) fn staged_secrets(&mut self) {
        let before = &self.sandbox.before.untracked;
        let staged: Vec<_> = before.iter().filter(|path| self.shell.worktree.is_tracked(path)).cloned().collect();
        if staged.is_empty() {
            return;
        }
        let listed = list_paths(&staged, self.root);
        self.shell.memory.lock().kept_hidden.extend(staged.iter().cloned());
        // From the file's own folder, since it may be a nested repository that tracks it.
        let unstaged = staged.iter().try_for_each(|path| {
            let git = self.shell.git().in_folder(path.parent().unwrap_or(self.root));
            git.bytes(&[&["update-index", "--force-remove", "--"].map(Path::new)[..], &[path]].concat(), &[]).map(drop)
        });
        self.report.warn(match unstaged {
            Ok(()) => format!(
                "{listed} may hold secrets, and was taken out of git's index again. Audit that it was not committed."
            ),
            Err(error) => format!("{listed} may hold secrets, and is now in git's index: {error}."),
        });
    }

    /// Git moves `HEAD` even if it could not write a file, and a later `commit -a` would then revert that file.
    pub(super) fn half_done_checkout(&mut self, old: &str) {
        let Some(new) = self.sandbox.facts.repository.as_ref().and_then(|repository| repository.head()) else { return };
        if new == old || self.sandbox.rights().unfenced {
            return;
        }
        let is_hidden = |path: &Path| self.sandbox.plan.hidden.deepest(path).is_some();
        let mut protected = self.git_paths(&["diff-tree", "-r", "--name-only", "-z", old, &new]);
        protected.retain(|path| !self.may_write(path) || is_hidden(path));
        if protected.is_empty() {
            return;
        }
        let mut stale = self.git_paths(&["diff", "--name-only", "--no-renames", "--ignore-submodules", "-z", &new]);
        stale.retain(|path| protected.contains(path));
        if stale.is_empty() {
            return;
        }
        let names: Vec<_> =
            stale.iter().map(|path| path.strip_prefix(self.root).unwrap_or(path).to_string_lossy()).collect();
        let finish = format!(
            "git restore --source=HEAD --staged --worktree -- {}",
            shlex::try_join(names.iter().map(|name| &**name)).unwrap_or_default()
        );
        let policy = &self.sandbox.rights().policy;
        let is_denied = stale
            .iter()
            .any(|path| ["edit", "read"].iter().any(|action| policy.path_effect(*action, path) == Effect::Deny));
        let who = if is_denied { "the user can run" } else { "run, with their folders in reach.paths," };
        self.report.warn(format!(
            "Git moved HEAD but could not update {}, which the rules protect. Do not commit the old content. To \
             finish, {who} `{finish}`.",
            list_paths(&stale, self.root)
        ));
    }

    fn git_paths(&self, arguments: &[&str]) -> Vec<PathBuf> {
        self.shell.git().paths(arguments).unwrap_or_default().iter().map(|name| self.root.join(name)).collect()
    }
}

/// Whether the repository that a removed control belonged to is still there.
fn is_repository_left(path: &Path) -> bool {
    let folder = path.ancestors().skip(1).find(|folder| !folder.ends_with("hooks"));
    !path.ends_with(".git")
        && folder.is_some_and(|folder| {
            folder.join("HEAD").exists() && folder.canonicalize().is_ok_and(|real| real == folder)
        })
}

fn is_usual_commondir(path: &Path, control: Option<&Control>) -> bool {
    let is_in_a_worktree = path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("worktrees"));
    is_in_a_worktree
        && path.ends_with("commondir")
        && matches!(control, Some(Control::File { bytes, .. }) if bytes.trim_ascii() == b"../..")
}
