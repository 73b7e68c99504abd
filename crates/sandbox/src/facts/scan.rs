//! Where in the file system a policy's answer changes. Rules are patterns and mounts are paths, so every
//! name has to be judged once. After that, only the names that the index reports as changed are.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanyard_host::generated::has_package_name;
use lanyard_policy::Policy;
use lanyard_protocol::Effect;
use lanyard_protocol::path::PathExt;
use lanyard_worktree::{Name, Worktree};

use super::anything_in;
use crate::plan::is_dotenv;

/// There is no index outside the project, nor of the home folder. This many of such folders
/// are read directly, nearest first, at the cost of one `stat` each for every command.
const MOST_WALKED: usize = 200;
const LARGEST_WALKED: usize = 5000;
/// Each exception is a mount that every command pays for. Past this many, the watcher alone guards what is in
/// closed folders.
const MOST_EXCEPTIONS_FOR_CLOSED: usize = 1000;

/// Ignored folders that builds and package managers fill.
const BUILD_FOLDERS: &[&str] = &[
    ".build",
    ".cache",
    ".dart_tool",
    ".gradle",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".parcel-cache",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".terraform",
    ".tox",
    ".turbo",
    ".venv",
    ".zig-cache",
    "__pycache__",
    "_build",
    "bin",
    "build",
    "coverage",
    "deps",
    "dist",
    "dist-newstyle",
    "node_modules",
    "obj",
    "out",
    "Pods",
    "target",
    "vendor",
    "venv",
    "zig-out",
];

/// Going by its name alone.
pub fn is_build_folder(path: &Path) -> bool {
    path.file_name().is_some_and(|name| BUILD_FOLDERS.iter().any(|build| name == *build))
}

/// What the rules say about a file, or about a new file in a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Effects {
    pub read: Effect,
    pub edit: Effect,
}

impl Effects {
    pub fn of(policy: &Policy, path: &Path, folder: bool) -> Self {
        let inside = folder.then(|| anything_in(path));
        let subject = inside.as_deref().unwrap_or(path);
        Self { read: policy.path_effect("read", subject), edit: policy.path_effect("edit", subject) }
    }
}

/// A name that has to be treated differently from the folder that it is in.
#[derive(Debug, Clone, Copy)]
pub struct Exception {
    pub effects: Effects,
    pub folder: bool,
    /// Git ignores it, or it lies where there is no repository.
    pub ignored: bool,
    /// It is an ignored build folder, or is in one.
    pub build: bool,
}

#[derive(Default, Clone)]
pub struct Scan {
    pub exceptions: BTreeMap<PathBuf, Exception>,
    /// Every `.git` below the project's own.
    pub repositories: BTreeSet<PathBuf>,
    /// Config files, and whole `.opencode` folders.
    pub governing: BTreeSet<PathBuf>,
    /// The outermost files and folders from which git, an editor or another agent starts programs.
    pub runs_later: BTreeSet<PathBuf>,
}

/// Keeps the [`Scan`] for one policy up to date.
#[derive(Default)]
pub struct Scanner {
    /// How far the project's index has been read.
    generation: Option<u64>,
    closed_generation: Option<u64>,
    original_generation: Option<u64>,
    /// Each with the time of its last change when it was read.
    walked: BTreeMap<PathBuf, (i64, i64)>,
    pub scan: Arc<Scan>,
    /// Files that stay hidden even if they become tracked, since a job could have seen to that.
    pub untracked: BTreeSet<PathBuf>,
}

impl Scanner {
    /// `outside` are folders beyond the project in which patterns apply too.
    pub fn refresh(&mut self, policy: &Policy, worktree: &Worktree, is_indexed: bool, outside: &[PathBuf]) {
        let root = &policy.layout().root;
        let mut pass = Pass::new(self, policy, worktree, policy.folder_effect("edit", root));
        if is_indexed {
            pass.scanner.generation = Some(pass.read_index(pass.scanner.generation));
            pass.read_closed_folders();
        } else {
            pass.unread.push_back(root.clone());
        }
        pass.edit = None;
        pass.unread.extend(outside.iter().cloned());
        pass.unread.extend(pass.scanner.walked.keys().cloned().collect::<Vec<_>>());
        pass.walk();

        // A rule may point into a folder that nothing above looks into.
        for place in ["read", "edit"].into_iter().flat_map(|action| policy.places(action)) {
            if let Some(metadata) = place.starts_with(root).then(|| place.symlink_metadata().ok()).flatten()
                && !pass.scanner.scan.exceptions.contains_key(&place)
            {
                pass.judge(&place, metadata.is_dir(), false);
            }
        }
    }

    /// For a scratch worktree, with the index of the checkout that it was copied from.
    pub fn refresh_original(&mut self, policy: &Policy, worktree: &Worktree) {
        let since = self.original_generation;
        let mut pass = Pass::new(self, policy, worktree, Some(Effect::Deny));
        self.original_generation = Some(pass.read_index(since));
    }
}

/// One refresh of a scanner.
struct Pass<'a> {
    scanner: &'a mut Scanner,
    policy: &'a Policy,
    worktree: &'a Worktree,
    /// The effect of `edit`, if it is the same for all that is being judged. It mostly is, which halves the work.
    edit: Option<Effect>,
    /// By the bytes of the path, which hash far quicker than its parts.
    folders: HashMap<OsString, Effects>,
    unread: VecDeque<PathBuf>,
}

impl<'a> Pass<'a> {
    fn new(scanner: &'a mut Scanner, policy: &'a Policy, worktree: &'a Worktree, edit: Option<Effect>) -> Self {
        Self { scanner, policy, worktree, edit, folders: HashMap::new(), unread: VecDeque::new() }
    }

    /// Judges the names that have changed `since`, and returns the index's generation.
    fn read_index(&mut self, since: Option<u64>) -> u64 {
        let names = self.worktree.names(since);
        if names.complete {
            self.scan().exceptions.retain(|known, _| known.symlink_metadata().is_ok());
            self.scan().runs_later.retain(|known| known.symlink_metadata().is_ok());
        }
        for name in &names.entries {
            if name.gone { self.forget(&name.path) } else { self.note(&name.path, name.folder, name.ignored) }
        }
        names.generation
    }

    /// In build output and large ignored folders, only repositories and what may not be read are singled out.
    fn read_closed_folders(&mut self) {
        let names = self.worktree.names_in_closed_folders(self.scanner.closed_generation);
        self.scanner.closed_generation = Some(names.generation);
        if names.complete {
            self.forget(&self.policy.layout().root);
        }
        for Name { path, folder, gone, .. } in names.entries {
            if gone {
                self.forget(&path);
                continue;
            }
            if path.ends_with(".git") {
                if !self.is_in_a_package(&path) {
                    self.note(&path, folder, true);
                }
                continue;
            }
            let read =
                self.policy.path_effect("read", &if folder { anything_in(&path).into() } else { Cow::from(&path) });
            let Some(parent) = path.parent().filter(|_| read != Effect::Allow) else { continue };
            let around = Effects::of(self.policy, parent, true);
            let build = parent.below(&self.policy.layout().root).is_some_and(|it| it.ancestors().any(is_build_folder));
            // A build may copy the user's `.env`, but one that came with a package is a sample.
            let may_be_users = !folder && (!build || is_dotenv(&path)) && !self.is_in_a_package(&path);
            let is_protected = read == Effect::Deny || may_be_users;
            if read > around.read && is_protected && self.scanner.scan.exceptions.len() < MOST_EXCEPTIONS_FOR_CLOSED {
                let effects = Effects { read, ..around };
                self.scan().exceptions.insert(path, Exception { effects, folder, ignored: true, build });
            }
        }
    }

    /// A `deps` or `vendor` that git tracks holds the project's own code.
    fn is_in_a_package(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != self.policy.layout().root);
        folders.any(|folder| has_package_name(folder) && self.worktree.is_ignored(folder, true))
    }

    fn note(&mut self, path: &Path, folder: bool, ignored: bool) {
        let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
        if name == ".git" {
            if path.starts_with(&self.policy.layout().root) && !self.scanner.scan.repositories.contains(path) {
                self.scan().repositories.insert(path.to_owned());
            }
            return;
        }
        self.note_governing(path, name);
        let layout = self.policy.layout();
        if layout.runs_later(path)
            && path.is_in(&layout.root)
            && !path.parent().is_some_and(|parent| layout.runs_later(parent))
            && !self.scanner.scan.runs_later.contains(path)
        {
            self.scan().runs_later.insert(path.to_owned());
        }
        self.judge(path, folder, ignored);
    }

    fn note_governing(&mut self, path: &Path, name: &str) {
        let governs = name == ".opencode" || (name.contains(".json") && self.policy.layout().governs(path));
        if governs && !self.scanner.scan.governing.contains(path) {
            self.scan().governing.insert(path.to_owned());
        }
    }

    fn judge(&mut self, path: &Path, folder: bool, ignored: bool) -> Effects {
        let effects = match self.edit {
            Some(edit) if !folder => Effects { read: self.policy.path_effect("read", path), edit },
            _ => Effects::of(self.policy, path, folder),
        };
        let Some(parent) = path.parent().filter(|_| !folder || path != self.policy.layout().root) else {
            return effects;
        };
        let around = self.effects_in(parent);
        let build = folder && ignored && is_build_folder(path) && self.worktree.is_ignored(path, true);
        let is_exception = effects != around
            || (build && effects.edit != Effect::Deny)
            || (effects.read == Effect::Ask && if folder { ignored } else { !self.worktree.is_tracked(path) });
        if is_exception {
            self.scan().exceptions.insert(path.to_owned(), Exception { effects, folder, ignored, build });
        } else if self.scanner.scan.exceptions.contains_key(path) {
            self.scan().exceptions.remove(path);
        }
        effects
    }

    /// The index need not list folders, so each is judged when something in it is.
    fn effects_in(&mut self, folder: &Path) -> Effects {
        if let Some(effects) = self.folders.get(folder.as_os_str()) {
            return *effects;
        }
        let is_exception = self.scanner.scan.exceptions.contains_key(folder);
        let effects = if is_exception || !folder.starts_with(&self.policy.layout().root) {
            Effects::of(self.policy, folder, true)
        } else {
            self.note_governing(folder, folder.file_name().and_then(OsStr::to_str).unwrap_or_default());
            self.judge(folder, true, false)
        };
        self.folders.insert(folder.into(), effects);
        effects
    }

    fn forget(&mut self, path: &Path) {
        let is_below = |known: Option<&PathBuf>| known.is_some_and(|known| known.starts_with(path));
        let from = || path.to_owned()..;
        // A name also leaves the index when its folder becomes ignored, which a command can bring about.
        let stays = |known: &PathBuf| !known.starts_with(path) || known.symlink_metadata().is_ok();
        if is_below(self.scanner.scan.exceptions.range(from()).next().map(|(known, _)| known)) {
            self.scan().exceptions.retain(|known, _| stays(known));
        }
        if is_below(self.scanner.scan.runs_later.range(from()).next()) {
            self.scan().runs_later.retain(stays);
        }
    }

    fn walk(&mut self) {
        while let Some(folder) = self.unread.pop_front() {
            let Some(metadata) = folder.symlink_metadata().ok().filter(fs::Metadata::is_dir) else {
                self.scanner.walked.remove(&folder);
                self.forget(&folder);
                continue;
            };
            let (changed, last) = ((metadata.ctime(), metadata.ctime_nsec()), self.scanner.walked.get(&folder));
            if last == Some(&changed) || (last.is_none() && self.scanner.walked.len() >= MOST_WALKED) {
                continue;
            }
            if self.scanner.walked.insert(folder.clone(), changed).is_some() {
                let is_gone = |known: &Path| known.parent() == Some(&folder) && known.symlink_metadata().is_err();
                self.scan().exceptions.retain(|known, _| !is_gone(known));
                self.scan().runs_later.retain(|known| !is_gone(known));
            }
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten().take(LARGEST_WALKED) {
                let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
                self.note(&path, is_folder, true);
                let is_special = ["/dev", "/proc", "/sys", ".git"].iter().any(|special| path.ends_with(special));
                if is_folder && !is_build_folder(&path) && !is_special {
                    self.unread.push_back(path);
                }
            }
        }
    }

    /// Commands that are still running keep the scan that they started with.
    fn scan(&mut self) -> &mut Scan {
        Arc::make_mut(&mut self.scanner.scan)
    }
}
