//! Every name in the project with its stamp, ignored names included.
//!
//! A folder is either open, with its contents in the index, or closed: `.git`, build and dependency
//! folders, large ignored ones, and those that cannot be read. An open folder stays open while it can be
//! read, and the contents of one that opens do not count as new, so undo never mistakes either for a change.

mod closed;
mod listing;
mod rules;
mod scan;
mod watcher;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use lanyard_host::generated::has_dependency_name;
use lanyard_store::snapshots::Content;

use self::closed::ClosedFolders;
pub(crate) use self::rules::{Conversion, Rules, matcher};
use self::watcher::Watcher;
use crate::Options;
use crate::disk::{Kind, Stamp};
use crate::git::Repository;

#[derive(Debug, Clone, Default)]
pub struct Names {
    pub generation: u64,
    /// Whether these are all names, rather than those that changed.
    pub complete: bool,
    pub entries: Vec<Name>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    pub path: PathBuf,
    pub folder: bool,
    pub ignored: bool,
    pub gone: bool,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub stamp: Stamp,
    /// The stamp was too fresh to prove, later, that the file is unchanged.
    pub racy: bool,
    pub ignored: bool,
    pub closed: bool,
    /// Where snapshots keep this state of the file; unset until they have looked at it.
    pub content: Option<Content>,
}

#[derive(Default)]
struct Folder {
    entries: BTreeMap<OsString, Entry>,
    rules: Arc<Rules>,
    /// A pattern ignores the folder, and with it all that git does not track in it.
    excluded: bool,
    /// It is in `Index::lacking_content`.
    lacks_content: bool,
}

/// What has changed since snapshots last looked.
#[derive(Default)]
pub(crate) struct Pending {
    /// What each changed name was then; `None` for a new one.
    pub previous: BTreeMap<PathBuf, Option<Entry>>,
    /// Folders that can no longer be read. Their names have left the index, but may still be on disk.
    pub unreadable: Vec<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Index {
    /// Unset if nothing is to be indexed.
    root: Option<PathBuf>,
    /// Lanyard's own data may lie in the project, and must not be snapshotted into itself.
    data: PathBuf,
    folders: HashMap<PathBuf, Folder>,
    size: usize,
    /// The ignored folders that are closed.
    closed: BTreeSet<PathBuf>,
    inside_closed: ClosedFolders,
    no_rules: Arc<Rules>,
    repositories: HashMap<PathBuf, Arc<Repository>>,
    watcher: Option<Watcher>,
    scans_only: bool,
    /// Folders that were listed for the scan under way.
    listed: HashMap<PathBuf, listing::Listed>,
    /// Files with several hard links, by inode. A write through one name raises no event for the others.
    linked: HashMap<PathBuf, u64>,
    /// When every one of them was last looked at.
    links_checked: Option<Instant>,
    /// Something may have changed without an event.
    stale: bool,
    pending: Pending,
    /// Folders with entries that snapshots have yet to look at.
    lacking_content: Vec<PathBuf>,
    /// The latest changes. The last of them made `generation`.
    log: Vec<Name>,
    generation: u64,
}

const LONGEST_LOG: usize = 10_000;

impl Index {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            root: options.indexed.then(|| options.root.clone()),
            data: options.data.clone(),
            scans_only: options.scans_only,
            ..Self::default()
        }
    }

    pub(crate) fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.folders.is_empty()
    }

    pub(crate) fn entry(&self, path: &Path) -> Option<&Entry> {
        self.folders.get(path.parent()?)?.entries.get(path.file_name()?)
    }

    /// All that is in an open folder, ignored names included.
    pub(crate) fn entries(&self, folder: &Path) -> Option<impl Iterator<Item = (&OsStr, &Entry)>> {
        Some(self.folders.get(folder)?.entries.iter().map(|(name, entry)| (name.as_os_str(), entry)))
    }

    pub(crate) fn repositories(&self) -> impl Iterator<Item = &Arc<Repository>> {
        self.repositories.values()
    }

    pub(crate) fn names(&self, since: Option<u64>) -> Names {
        let behind = since.and_then(|since| self.generation.checked_sub(since));
        let Some(start) = behind.and_then(|behind| self.log.len().checked_sub(behind as usize)) else {
            let mut entries = Vec::with_capacity(self.size);
            for (path, folder) in &self.folders {
                entries.extend(folder.entries.iter().map(|(name, entry)| entry.name(child(path, name), false)));
            }
            return Names { generation: self.generation, complete: true, entries };
        };
        let mut seen = HashSet::new();
        let mut entries: Vec<Name> =
            self.log[start..].iter().rev().filter(|name| seen.insert(&name.path)).cloned().collect();
        entries.reverse();
        Names { generation: self.generation, complete: false, entries }
    }

    pub(crate) fn names_in_closed_folders(&mut self, since: Option<u64>) -> Names {
        self.inside_closed.names(&self.closed, since, self.scans_only)
    }

    /// Calls `visit` for all that is under `folder` and not ignored. False if the index does not reach there.
    pub(crate) fn walk(&self, folder: &Path, visit: &mut impl FnMut(PathBuf, &Entry)) -> bool {
        let Some(open) = self.folders.get(folder) else { return false };
        if self.entry(folder).is_some_and(|entry| entry.ignored) {
            return false;
        }
        for (name, entry) in open.entries.iter().filter(|(name, entry)| !entry.ignored && *name != ".git") {
            visit(child(folder, name), entry);
            if entry.stamp.kind == Kind::Folder {
                self.walk(&folder.join(name), visit);
            }
        }
        true
    }

    pub(crate) fn is_tracked(&self, path: &Path) -> bool {
        self.nearest_folder(path).is_some_and(|(_, folder)| folder.rules.tracks(path))
    }

    pub(crate) fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let Some((open, folder)) = self.nearest_folder(path) else { return false };
        let mut steps = path.ancestors().take_while(|step| *step != open);
        let excluded = steps.any(|step| {
            let is_folder = is_folder || step != path;
            self.entry(step).is_some_and(|entry| entry.ignored)
                || folder.rules.ignores(step, is_folder)
                || (is_folder && has_dependency_name(step))
        });
        (excluded || folder.excluded) && !folder.rules.tracks(path)
    }

    fn nearest_folder<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Folder)> {
        path.ancestors().skip(1).find_map(|folder| Some((folder, self.folders.get(folder)?)))
    }

    pub(crate) fn take_pending(&mut self) -> Pending {
        std::mem::take(&mut self.pending)
    }

    /// Calls `visit` for each entry without content, or with `all` for every entry.
    pub(crate) fn visit_without_content(&mut self, all: bool, mut visit: impl FnMut(PathBuf, &Arc<Rules>, &mut Entry)) {
        let mut paths = std::mem::take(&mut self.lacking_content);
        if all {
            paths = self.folders.keys().cloned().collect();
        }
        for path in paths {
            let Some(folder) = self.folders.get_mut(&path) else { continue };
            folder.lacks_content = false;
            for (name, entry) in folder.entries.iter_mut().filter(|(_, entry)| all || entry.content.is_none()) {
                visit(child(&path, name), &folder.rules, entry);
            }
        }
    }

    pub(crate) fn set_content(&mut self, path: &Path, content: Content) {
        let folder = path.parent().and_then(|parent| self.folders.get_mut(parent));
        if let Some(entry) = folder.zip(path.file_name()).and_then(|(folder, name)| folder.entries.get_mut(name)) {
            entry.content = Some(content);
        }
    }

    fn announce(&mut self, path: &Path, entry: &Entry, gone: bool) {
        // Nobody can have asked for names before the first scan has ended.
        if self.generation == 0 {
            return;
        }
        if self.log.len() == LONGEST_LOG {
            self.log.clear();
        }
        self.log.push(entry.name(path.to_owned(), gone));
        self.generation += 1;
    }
}

/// Like [`Path::join`], which allocates twice. That shows when it is done for every file of a project.
fn child(folder: &Path, name: &OsStr) -> PathBuf {
    let mut path = PathBuf::with_capacity(folder.as_os_str().len() + 1 + name.len());
    path.extend([folder.as_os_str(), name]);
    path
}

impl Entry {
    fn name(&self, path: PathBuf, gone: bool) -> Name {
        Name { path, folder: self.stamp.kind == Kind::Folder, ignored: self.ignored, gone }
    }

    fn is_open_folder(&self) -> bool {
        self.stamp.kind == Kind::Folder && !self.closed
    }
}
