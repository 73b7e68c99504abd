//! Where things are on this machine, as far as rules care.

use std::borrow::Cow;
use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use lanyard_protocol::path::PathExt;

use crate::places::Index;

/// All that the policy sees of the file system.
pub trait Disk: Send + Sync {
    /// Follows links and `..`, also for a path that does not exist yet.
    fn resolve(&self, absolute: &Path) -> PathBuf;
    fn is_file(&self, path: &Path) -> bool;

    fn exists(&self, path: &Path) -> bool {
        self.is_file(path)
    }

    /// The text of a small file of settings, such as git's config.
    fn settings(&self, _path: &Path) -> Option<String> {
        None
    }
}

pub type Variables = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Every path in here is absolute and resolved.
#[derive(Clone)]
pub struct Layout {
    pub root: PathBuf,
    pub directory: PathBuf,
    pub home: PathBuf,
    /// The checkout that the project is a scratch copy of. Rules follow each file from one to the other.
    pub original: Option<PathBuf>,
    /// Folders outside the project that are not external: plans, spilled output, skills, scout's cache.
    pub not_external: Vec<PathBuf>,
    /// The system's temporary folders, which shell commands use freely.
    pub temporary: Vec<PathBuf>,
    /// Lanyard's own temporary folder. Commands may be given it as `TMPDIR`, so they use it just as freely.
    pub own_temporary: Option<PathBuf>,
    /// Folders that config loads from, other than those named `.opencode`.
    pub config_folders: Vec<PathBuf>,
    /// Further files and whole folders that govern agents, so that editing them needs a person's yes.
    pub governing: Vec<PathBuf>,
    /// Files and folders that hold logins, besides the known places, so that reading them needs a person's yes.
    pub secrets: Vec<PathBuf>,
    /// The environment variables that Lanyard was started with, which move some known places.
    pub variables: Arc<Variables>,
    pub disk: Arc<dyn Disk>,
    pub(crate) places: OnceLock<Arc<Index>>,
}

impl Layout {
    /// A layout with the places that are the same everywhere. The caller adds its own to the lists.
    pub fn new(root: PathBuf, directory: PathBuf, home: PathBuf, disk: Arc<dyn Disk>) -> Self {
        Self {
            not_external: vec![home.join(".opencode/plan")],
            temporary: ["/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp"].map(PathBuf::from).into(),
            own_temporary: None,
            original: None,
            variables: Arc::new(|_| None),
            config_folders: Vec::new(),
            governing: Vec::new(),
            secrets: Vec::new(),
            places: OnceLock::new(),
            root,
            directory,
            home,
            disk,
        }
    }

    /// Whether `external_directory` applies to a resolved path.
    pub fn is_external(&self, path: &Path) -> bool {
        !self.is_in_project(path) && !self.not_external.iter().any(|folder| path.is_in(folder))
    }

    pub(crate) fn is_in_project(&self, path: &Path) -> bool {
        path.is_in(&self.root) || path.is_in(&self.directory)
    }

    pub(crate) fn is_temporary(&self, path: &Path) -> bool {
        !self.is_in_project(path) && self.is_scratch(path, &self.temporary)
    }

    /// Whether a path outside the project lies in one of these free `folders`. A home folder or an original
    /// checkout that happens to lie in one keeps its rules.
    pub fn is_scratch(&self, path: &Path, folders: &[PathBuf]) -> bool {
        let holds = |folder: &PathBuf| {
            path.starts_with(folder) && (folder.starts_with(&self.home) || !path.starts_with(&self.home))
        };
        !self.is_in_original(path) && folders.iter().any(holds)
    }

    pub fn is_in_original(&self, path: &Path) -> bool {
        self.original.as_ref().is_some_and(|original| path.starts_with(original))
    }

    /// The same place in the original for a path in a scratch copy, and the other way round. With it comes
    /// the relative name that they share.
    pub(crate) fn counterpart<'a>(&self, path: &'a Path) -> Option<(PathBuf, &'a Path)> {
        let original = self.original.as_ref()?;
        let ways = [(&self.root, original), (original, &self.root)];
        let (name, other) = ways.into_iter().find_map(|(from, to)| Some((path.strip_prefix(from).ok()?, to)))?;
        Some((other.iter().chain(name).collect(), name))
    }

    /// The path as rules and people see it: relative inside the project, absolute outside.
    pub fn show<'a>(&self, path: &'a Path) -> Cow<'a, str> {
        match path.below(&self.root) {
            Some(relative) if relative.as_os_str().is_empty() => Cow::Borrowed("."),
            Some(relative) => text_of(relative),
            None => path.to_string_lossy(),
        }
    }

    /// A path as a person typed it, made absolute but not resolved.
    pub fn absolute(&self, spelt: &str) -> PathBuf {
        match below_home(spelt) {
            Some(rest) => self.home.join(rest),
            None => self.directory.join(spelt),
        }
    }

    /// A path pattern read as a path, wildcards and all, to stand for what it matches.
    pub(crate) fn sample(&self, pattern: &str) -> PathBuf {
        normalize(&below_home(pattern).map_or_else(|| self.root.join(pattern), |rest| self.home.join(rest)))
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layout").field("root", &self.root).field("home", &self.home).finish_non_exhaustive()
    }
}

/// Every name in a project comes through here, and checking text is several times quicker than mending it.
pub(crate) fn text_of(path: &Path) -> Cow<'_, str> {
    path.to_str().map_or_else(|| path.to_string_lossy(), Cow::Borrowed)
}

/// What follows a leading `~` or `$HOME`.
pub(crate) fn below_home(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('~').or_else(|| text.strip_prefix("$HOME"))?;
    (rest.is_empty() || rest.starts_with('/')).then(|| rest.trim_start_matches('/'))
}

/// Removes `.` and `..` from an absolute path by its text alone.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}
