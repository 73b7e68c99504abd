//! The audit that follows each command, for what the kernel cannot prevent: files under names that did not
//! exist yet, and files that have to stay writable for git's sake. Where the watcher refuses such a change, this
//! finds one that a hostile program raced past it. Where there is no watcher, this is all there is.
//!
//! Nothing is deleted here. What is taken out of the project is set aside where the user can get it back.

mod git;
mod overlay;

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanyard_config::Stamps;
use lanyard_fence::{Child, Mode};
use lanyard_host::stamp::Stamp;
use lanyard_policy::{Access, Operation};
use lanyard_protocol::{Action, Effect, FenceLevel, FileChange};
use lanyard_worktree::{Changed, Changes, Journal, Watch, Witness};

use crate::facts::scan::{Effects, Exception, Scan, is_build_folder};
use crate::facts::{Facts, files_in};
use crate::git::control::{self, Controls};
use crate::plan::Plan;
use crate::rights::Kind;
use crate::run::Sandbox;
use crate::{Shell, list_paths, reason};

const MOST_STAMPED_FILES: usize = 2000;

/// What a command must not change unnoticed, as it was.
pub struct Baseline {
    /// In seconds since 1970, as file systems count.
    time: i64,
    scan: Arc<Scan>,
    /// Config files, agents, commands and plugins.
    pub governing: Stamps,
    /// The files from which git, an editor or another agent starts programs.
    runs_later: Stamps,
    controls: Controls,
    /// The hidden files that git does not track.
    untracked: Vec<PathBuf>,
}

impl Baseline {
    pub fn take(shell: &Shell, scan: Arc<Scan>, facts: &Facts, plan: &Plan) -> Self {
        let root = &shell.config.place.root;
        let repository = facts.repository.as_ref();
        // After a yes, the watcher writes for the command where the plan does not let it. In the project's own
        // repository it asks about each control, so only the others need looking at.
        let is_writable = |path: &Path| match plan.bounds.mode(path) {
            Mode::Write => true,
            Mode::Read => {
                facts.watched && path.starts_with(root) && repository.is_none_or(|own| !path.starts_with(&own.common))
            }
            _ => false,
        };
        let entries = scan.repositories.iter().cloned().chain([root.join(".git")]);
        let is_untracked =
            |(path, exception): &(&PathBuf, &Exception)| !exception.folder && !shell.worktree.is_tracked(path);
        Self {
            time: std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs() as i64),
            governing: stamp_governing(shell, &scan),
            runs_later: stamp_files(&Vec::from_iter(scan.runs_later.iter().cloned()), |_| true),
            controls: control::read(&is_writable, root, repository, entries),
            untracked: plan.hidden.iter().filter(is_untracked).map(|(path, _)| path.clone()).collect(),
            scan,
        }
    }
}

fn stamp_governing(shell: &Shell, scan: &Scan) -> Stamps {
    let layout = shell.config.layout();
    let named = layout.governing.iter().chain(&layout.config_folders).filter(|path| path.starts_with(&layout.root));
    let places: Vec<_> = scan.governing.iter().chain(named.filter(|_| shell.config.place.indexed)).cloned().collect();
    stamp_files(&places, |file| layout.governs(file))
}

fn stamp_files(places: &[PathBuf], counts: impl Fn(&Path) -> bool) -> Stamps {
    // Packages are too many to look at, but a change to one mostly shows on `package.json` or the lock file.
    let files = files_in(places, MOST_STAMPED_FILES, |folder| !folder.ends_with("node_modules"));
    let stamp = |file: PathBuf| Stamp::through_links(&file).map(|stamp| (file, stamp));
    files.into_iter().filter(|file| counts(file)).filter_map(stamp).collect()
}

#[derive(Default)]
pub struct Report {
    /// For the model.
    pub notes: Vec<String>,
    /// For the user.
    pub warnings: Vec<String>,
    pub diffs: Vec<lanyard_protocol::FileDiff>,
}

impl Report {
    pub fn warn(&mut self, text: String) {
        self.notes.push(text.clone());
        self.warnings.push(text);
    }
}

struct Audit<'a> {
    shell: &'a Shell,
    sandbox: &'a Sandbox,
    /// Undo is told of what the audit changes on the command's behalf.
    witness: &'a Witness,
    root: &'a Path,
    /// The call was still waiting, so what changed is taken for the command's doing, and is undone.
    /// Over a job's long life it may be the user's, and is only reported.
    can_undo: bool,
    report: Report,
}

/// Finishes `watch` along the way. Blocks, and may ask.
pub fn after(
    sandbox: &mut Sandbox,
    child: &Child,
    watch: Option<Watch>,
    witness: &Witness,
    journal: &Journal,
) -> Report {
    let first = sandbox.first_audit.take();
    sandbox.observed.lock().show_to_git();
    for folder in first.iter().flat_map(|first| &first.made) {
        // This fails if the command has put something in it, which is as it should be.
        let _ = fs::remove_dir(folder);
    }
    let (shell, rights) = (&*sandbox.shell, sandbox.rights());
    let mut audit = Audit {
        shell,
        sandbox,
        witness,
        root: &shell.config.place.root,
        can_undo: first.is_some() && rights.kind == Kind::Command,
        report: Report::default(),
    };
    audit.remember_authored_files();
    let (scan, _) = shell.scan(&rights.policy);
    let take_stock = || Baseline::take(shell, scan.clone(), &sandbox.facts, &sandbox.plan);
    let now = take_stock();

    if !rights.unfenced {
        audit.new_protected_files(&now);
        audit.git_controls(&now);
        audit.staged_secrets();
        audit.what_runs_later(&now);
    }
    if first.is_some() {
        audit.git_config_copy(child);
        audit.overlays(child, journal);
    }
    // Only now, so that the snapshot does not record what was just set aside.
    if let Some(changes) = watch.map(Watch::finish) {
        if sandbox.facts.level == FenceLevel::Basic && !rights.unfenced {
            audit.restore_protected_files(&changes);
        }
        audit.report.diffs = changes.diffs(|path| rights.policy.may_read(path) && audit.may_write(path));
        audit.report.notes.extend(changes.notes);
    }
    if let Some(head) = first.and_then(|first| first.head) {
        audit.half_done_checkout(&head);
    }
    audit.governing_files(&now);

    let report = audit.report;
    // What is left running is audited again when it ends.
    if child.is_lingering() {
        sandbox.before = take_stock();
    }
    report
}

impl Audit<'_> {
    /// Whether `edit`, or an answer that the command has had, lets it write a path of the project.
    fn may_write(&self, path: &Path) -> bool {
        let (rights, asker) = (self.sandbox.rights(), &self.sandbox.asker);
        let edit = rights.policy.path_effect(Action::Edit, path);
        let is_build = |folder: &Path| is_build_folder(folder) && self.shell.worktree.is_ignored(folder, true);
        let build_output = || path.ancestors().take_while(|folder| *folder != self.root).any(is_build);
        match edit {
            Effect::Allow => true,
            Effect::Deny => false,
            Effect::Ask => {
                rights.may_write(path, edit)
                    || asker.answers().may_edit()
                    || asker.would_allow(Operation::Write { path: path.to_owned(), build_output: build_output() })
            }
        }
    }

    /// A `.env` that a command made from its template holds nothing that the agent does not know.
    fn remember_authored_files(&self) {
        let observed = self.sandbox.observed.lock();
        if !observed.has_seen_secrets && self.can_undo {
            let stamped = observed.authored.iter().filter_map(|path| Some((path.clone(), Stamp::at(path)?)));
            self.shell.memory.lock().authored.extend(stamped);
        }
    }

    /// A change that nobody agreed to is only reported, because editors write these files by themselves.
    fn what_runs_later(&mut self, now: &Baseline) {
        const STARTS_PROGRAMS: &str = "from which git, an editor or another agent starts programs";
        let by_git = Vec::from_iter(std::mem::take(&mut self.sandbox.observed.lock().changed_by_git));
        if !by_git.is_empty() {
            self.report.warn(format!("Git changed {}, {STARTS_PROGRAMS}.", list_paths(&by_git, self.root)));
        }
        // Where the whole folder went, nothing is left that could miss its settings.
        let removed = std::mem::take(&mut self.sandbox.observed.lock().removed_unasked);
        let is_missed = |(file, folder): &(PathBuf, PathBuf)| folder.exists() && !file.exists();
        let missed = Vec::from_iter(removed.into_iter().filter(is_missed).map(|(file, _)| file));
        if !missed.is_empty() {
            self.report.warn(format!("A command removed {}, {STARTS_PROGRAMS}.", list_paths(&missed, self.root)));
        }
        let is_unexplained = |file: &&PathBuf| {
            let is_changed = match self.sandbox.before.runs_later.get(*file) {
                // JetBrains' editors save this one every few seconds.
                Some(before) => now.runs_later.get(*file) != Some(before) && !file.ends_with("workspace.xml"),
                None => self.is_fresh(file),
            };
            let write = || Operation::Write { path: (*file).clone(), build_output: false };
            is_changed && self.could_write(file) && !by_git.contains(file) && !self.sandbox.asker.would_allow(write())
        };
        let others: Vec<_> = now.runs_later.keys().filter(is_unexplained).cloned().collect();
        if !others.is_empty() {
            let listed = list_paths(&others, self.root);
            self.report.warn(format!("While a command ran, something changed {listed}, {STARTS_PROGRAMS}."));
        }
    }

    /// A name can also be new to the scan because a folder is no longer ignored.
    fn is_fresh(&self, path: &Path) -> bool {
        let mut chain = path.ancestors().take_while(|above| *above != self.root);
        chain.any(|above| {
            above.symlink_metadata().is_ok_and(|metadata| metadata.ctime() >= self.sandbox.before.time - 1)
        })
    }

    fn could_write(&self, path: &Path) -> bool {
        *self.sandbox.plan.bounds.mode(path) == Mode::Write
    }

    fn new_protected_files(&mut self, now: &Baseline) {
        let (before, policy) = (&self.sandbox.before, &self.sandbox.rights().policy);
        let mut places = Vec::new();
        for (path, exception) in &now.scan.exceptions {
            if !before.scan.exceptions.contains_key(path)
                && path.starts_with(self.root)
                && path.parent().is_some_and(|parent| exception.effects.edit > Effects::of(policy, parent, true).edit)
                && self.could_write(path)
                && self.is_fresh(path)
            {
                places.push(path.clone());
            }
        }
        let mut files = files_in(&places, usize::MAX, |_| true);
        files.retain(|file| !self.may_write(file));
        files.sort();
        files.dedup();
        let Some(example) = files.first() else { return };

        let reason = reason(policy, Access::Edit(example.clone()));
        let listed = list_paths(&files, self.root);
        if !self.can_undo {
            return self.report.warn(format!("While a job ran, {listed} appeared, which it may not write. {reason}"));
        }
        let outcome = self.outcome(files.iter().map(|file| self.shell.worktree.set_aside(file).map(Some)).collect());
        self.report.warn(format!("The command made {listed}, which it may not. {reason} {outcome}"));
    }

    fn restore_protected_files(&mut self, changes: &Changes) {
        let is_protected =
            |changed: &&Changed| !changed.folder && self.could_write(&changed.path) && !self.may_write(&changed.path);
        let protected: Vec<_> = changes.paths.iter().filter(is_protected).map(|changed| changed.path.clone()).collect();
        let Some(example) = protected.first() else { return };
        let reason = reason(&self.sandbox.rights().policy, Access::Edit(example.clone()));

        // A folder that was removed, or replaced by a link, has to be back before what was in it.
        let holds_one = |changed: &&Changed| {
            let was_displaced = changed.change == FileChange::Deleted || !changed.folder;
            protected.iter().any(|path| *path == changed.path || (was_displaced && path.starts_with(&changed.path)))
        };
        let outcome = self
            .outcome(changes.paths.iter().filter(holds_one).map(|changed| changes.restore(&changed.path)).collect());
        let listed = list_paths(&protected, self.root);
        self.report.warn(format!("The command changed {listed}, which it may not. {reason} {outcome}"));
    }

    /// They stay writable because git cannot switch branches otherwise. So a change is let through, and
    /// kept from loosening anything.
    fn governing_files(&mut self, now: &Baseline) {
        let (before, now) = (&self.sandbox.before.governing, &now.governing);
        let added = now.keys().filter(|file| !before.contains_key(*file));
        let changed = before.keys().filter(|file| before.get(*file) != now.get(*file)).chain(added);
        let could_write_all = self.sandbox.rights().unfenced || self.sandbox.observed.lock().has_written_beyond_plan;
        let changed: Vec<_> = changed.filter(|file| could_write_all || self.could_write(file)).cloned().collect();
        if changed.is_empty() {
            return;
        }
        let listed = list_paths(&changed, self.root);
        self.report.warn(match self.shell.config.hold_rules() {
            Ok(()) => format!(
                "{listed} changed while a command ran. The rules from before stay as a limit until the user \
                 runs `lanyard trust`."
            ),
            Err(error) => {
                format!("{listed} changed while a command ran, and the rules from before could not be kept: {error}")
            }
        });
    }

    /// The end of a warning about what was undone. Each result may say where something was set aside.
    fn outcome(&self, results: Vec<io::Result<Option<PathBuf>>>) -> String {
        let failure = results.iter().find_map(|result| result.as_ref().err());
        let mut text = failure.map_or("That was undone.".into(), |error| format!("Not all could be undone: {error}."));
        let kept: Vec<_> = results.into_iter().flatten().flatten().collect();
        if !kept.is_empty() {
            text.push_str(&format!(" What it wrote is kept in {}.", list_paths(&kept, self.root)));
        }
        text
    }
}
