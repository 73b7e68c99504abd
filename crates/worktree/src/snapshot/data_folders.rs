//! Undo for *data folders*: those that the index leaves closed although no build made them, such as a large
//! ignored `uploads`.
//!
//! They are too large to copy ahead. So each file is copied when the fence's watcher holds a command that is about
//! to change it. From then until no command runs, the file is followed like one in the index.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use lanyard_host::generated::{is_build_product, is_generated_folder};
use lanyard_host::log::OrLog;
use lanyard_protocol::path::{PathExt, PathMap};
use lanyard_store::snapshots::{BaselineEntry, Change, Content, NotKept};
use parking_lot::Mutex;

use super::baseline::{Room, Saved, baseline_entry};
use super::{LARGEST_FILE_BYTES, Snapshots};
use crate::Worktree;
use crate::disk::{self, Kind, Stamp};
use crate::index::Index;

/// A folder with more names is not copied when it is moved. Undo can still move it back whole.
const MOST_MOVED_NAMES: usize = 20_000;

/// The outermost folders. The watcher asks about every change, so these have a lock of their own.
#[derive(Clone, Default)]
pub(crate) struct DataFolders(Arc<Mutex<PathMap<()>>>);

/// What is known of the files in data folders while commands run.
#[derive(Default)]
pub(super) struct DataFiles {
    /// Each followed path as it was when changes were last taken in; `None` if it was absent.
    known: BTreeMap<PathBuf, Option<BaselineEntry>>,
    /// Folders whose every name is known, so that any other name in them is new.
    listed: BTreeSet<PathBuf>,
    /// The ends of moves that were too large to list.
    unlisted: BTreeSet<PathBuf>,
    /// Whether each folder that was met is one whose contents are not copied.
    is_closed: HashMap<PathBuf, bool>,
    /// What may still be copied before changes are next taken in.
    room: Option<Room>,
}

/// Lets a [`crate::Witness`] have files copied.
#[derive(Clone)]
pub(crate) struct Keeper {
    pub worktree: Weak<Worktree>,
    pub folders: DataFolders,
}

impl DataFolders {
    pub(super) fn add(&self, folder: PathBuf) {
        self.0.lock().insert(folder, ());
    }

    pub(super) fn all(&self) -> Vec<PathBuf> {
        self.0.lock().keys().cloned().collect()
    }

    pub(crate) fn below(&self, path: &Path) -> Vec<PathBuf> {
        self.0.lock().below(path).map(|(folder, ())| folder.clone()).collect()
    }

    /// The data folder that `path` is, or is in.
    pub(crate) fn around(&self, path: &Path) -> Option<PathBuf> {
        self.0.lock().deepest(path).map(|(folder, ())| folder.to_owned())
    }
}

impl Keeper {
    pub(crate) fn before_change(&self, path: &Path) {
        self.keep(|snapshots| {
            snapshots.keep_data_file(path);
            // A folder that is removed is empty by then, so all that it held has been seen to go.
            let is_top = snapshots.data_folders.around(path).is_some_and(|top| top == path);
            if is_top && fs::read_dir(path).is_ok_and(|mut names| names.next().is_none()) {
                snapshots.data_files.listed.insert(path.to_owned());
            }
        });
    }

    pub(crate) fn before_move(&self, from: &Path, to: &Path) {
        if [from, to].iter().any(|end| self.folders.around(end).is_some()) {
            self.keep(|snapshots| snapshots.keep_moved_data([from, to]));
        }
        for folder in self.folders.below(from) {
            let moved = to.join(folder.strip_prefix(from).unwrap_or(&folder));
            self.keep(|snapshots| snapshots.keep_moved_data([&folder, &moved]));
        }
    }

    fn keep(&self, work: impl FnOnce(&mut Snapshots)) {
        let Some(worktree) = self.worktree.upgrade() else { return };
        // A job's witness outlives each of its watches.
        worktree.with_snapshots(|snapshots| {
            if !snapshots.running.is_empty() {
                work(snapshots);
            }
            // Saved before the change, the copies outlast a crash.
            if !snapshots.updates.is_empty() {
                snapshots.commit().or_log("save the copy of a file in a large folder");
            }
        });
    }
}

impl Snapshots {
    fn keep_data_file(&mut self, path: &Path) {
        let Some(top) = self.data_folders.around(path).filter(|top| top != path) else { return };
        let path = self.closed_folder_around(&top, path).unwrap_or(path);
        if !self.data_files.known.contains_key(path) {
            let is_new = path.upward().skip(1).any(|above| self.data_files.listed.contains(above));
            let found = Stamp::at(path).filter(|_| !is_new).map(|stamp| self.copy_data_file(path, &stamp));
            self.set_known(path.to_owned(), found);
        }
    }

    fn keep_moved_data(&mut self, ends: [&Path; 2]) {
        let [Some(from), Some(to)] = ends.map(|end| self.names_below(end, MOST_MOVED_NAMES)) else {
            self.data_files.unlisted.extend(ends.map(Path::to_owned));
            return ends.into_iter().for_each(|end| self.keep_data_file(end));
        };
        let moves_a_folder = ends.iter().any(|end| is_folder(end));
        for (end, names) in ends.into_iter().zip([from, to]) {
            self.keep_data_file(end);
            names.iter().for_each(|name| self.keep_data_file(name));
            let top = self.data_folders.around(end).filter(|_| moves_a_folder);
            if top.is_some_and(|top| self.closed_folder_around(&top, end).is_none()) {
                self.data_files.listed.insert(end.to_owned());
            }
        }
    }

    /// What has become of the followed paths, or only of those among `paths`, since the last call.
    pub(super) fn data_changes(&mut self, paths: Option<&[PathBuf]>) -> Vec<Change> {
        if paths.is_none() {
            for folder in self.data_files.listed.clone() {
                for name in self.names_below(&folder, usize::MAX).unwrap_or_default() {
                    self.data_files.known.entry(name).or_default();
                }
            }
        }
        let known = self.data_files.known.iter().filter(|(path, _)| paths.is_none_or(|paths| paths.contains(path)));
        let known: Vec<_> = known.map(|(path, old)| (path.clone(), *old)).collect();
        self.data_files.room = None;
        let mut changes = Vec::new();
        for (path, old) in known {
            let found = Stamp::at(&path).map(|stamp| {
                let unchanged = old.filter(|old| self.content_if_unchanged(old, &stamp).is_some());
                unchanged.unwrap_or_else(|| self.copy_data_file(&path, &stamp))
            });
            if found != old {
                let [before, after] = [old, found].map(|entry| entry.map(|entry| entry.version));
                changes.push(Change { path: path.clone(), before, after });
                self.set_known(path, found);
            }
        }
        self.data_files.room = None;
        changes.retain(|change| !change.is_empty());
        changes
    }

    /// The index knows a data folder only as one whose contents it lacks. If they are all known here, undo can
    /// make it again.
    pub(super) fn complete_data_folders(&mut self, changes: &mut [Change]) {
        let DataFiles { listed, unlisted, .. } = &self.data_files;
        for change in changes.iter_mut().filter(|it| listed.contains(&it.path) && !unlisted.contains(&it.path)) {
            if let Some(before) = change.before.as_mut().filter(|before| before.kind == Kind::Folder) {
                before.content = Content::None;
            }
        }
        self.data_files.listed.retain(|folder| self.data_folders.around(folder).is_some());
    }

    /// Stops following the folders that are gone, or that the index has opened. What is followed is not outdated.
    pub(super) fn review_data_folders(&mut self, index: &Index, saved: Option<&mut Saved>) {
        self.data_folders.0.lock().retain(|folder, ()| index.entry(folder).is_some_and(|entry| entry.closed));
        if let Some(saved) = saved {
            saved.retain(|path, _| !self.data_files.known.contains_key(path));
        }
        let is_left = |path: &&PathBuf| self.data_folders.around(path).is_none();
        for path in self.data_files.known.keys().filter(is_left).cloned().collect::<Vec<_>>() {
            self.set_known(path.clone(), None);
            self.data_files.known.remove(&path);
        }
    }

    pub(super) fn forget_data_files(&mut self) {
        let known = std::mem::take(&mut self.data_files).known;
        known.iter().filter(|(_, entry)| is_copied(**entry)).for_each(|(path, _)| self.save_baseline(path, None));
    }

    /// The part of the data folder `top` that `path` belongs to, if changes to that part are not recorded.
    pub(super) fn left_out_of_data<'a>(&mut self, top: &Path, path: &'a Path) -> Option<&'a Path> {
        let is_left_out = is_build_product(path) || self.data_files.unlisted.contains(path);
        self.closed_folder_around(top, path).or(is_left_out.then_some(path))
    }

    /// The outermost build folder or repository between `top` and `path`.
    fn closed_folder_around<'a>(&mut self, top: &Path, path: &'a Path) -> Option<&'a Path> {
        let between: Vec<&Path> = path.upward().skip(1).take_while(|above| *above != top && path != top).collect();
        between.into_iter().rev().find(|folder| self.is_closed(folder))
    }

    fn is_closed(&mut self, folder: &Path) -> bool {
        if let Some(is_closed) = self.data_files.is_closed.get(folder) {
            return *is_closed;
        }
        let is_closed = folder.ends_with(".git") || is_generated_folder(folder);
        *self.data_files.is_closed.entry(folder.to_owned()).or_insert(is_closed)
    }

    /// Parents come first, and closed folders are not entered. `None` if there are more than `most`.
    fn names_below(&mut self, top: &Path, most: usize) -> Option<Vec<PathBuf>> {
        let (mut names, mut folders) = (Vec::new(), Vec::from_iter(is_folder(top).then(|| top.to_owned())));
        while let Some(folder) = folders.pop() {
            if self.is_closed(&folder) {
                continue;
            }
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                if names.len() == most {
                    return None;
                }
                folders.extend(entry.file_type().is_ok_and(|kind| kind.is_dir()).then(|| entry.path()));
                names.push(entry.path());
            }
        }
        Some(names)
    }

    fn copy_data_file(&mut self, path: &Path, stamp: &Stamp) -> BaselineEntry {
        let is_racy = stamp.is_racy(disk::now());
        let mut room = self.data_files.room.take().unwrap_or_else(|| self.room());
        let content = match stamp.kind {
            Kind::Folder if self.is_closed(path) || self.data_files.unlisted.contains(path) => {
                Content::Missing(NotKept::ClosedFolder)
            }
            Kind::Folder => Content::None,
            _ if is_build_product(path) || self.is_on_ignore_list(path) => Content::Missing(NotKept::Excluded),
            _ if stamp.size > LARGEST_FILE_BYTES => Content::Missing(NotKept::TooLarge),
            _ => room.check(stamp.size).map_or_else(Content::Missing, |()| {
                room.take(stamp.size);
                self.copy_from_disk(path, stamp)
            }),
        };
        self.data_files.room = Some(room);
        baseline_entry(stamp, is_racy, content)
    }

    /// Being in the stored baseline keeps a copy from being swept away.
    fn set_known(&mut self, path: PathBuf, entry: Option<BaselineEntry>) {
        if is_copied(entry) || self.data_files.known.get(&path).is_some_and(|old| is_copied(*old)) {
            self.save_baseline(&path, entry.filter(|_| is_copied(entry)));
        }
        self.data_files.known.insert(path, entry);
    }
}

fn is_copied(entry: Option<BaselineEntry>) -> bool {
    entry.is_some_and(|entry| entry.version.blob().is_some())
}

fn is_folder(path: &Path) -> bool {
    Stamp::at(path).is_some_and(|stamp| stamp.kind == Kind::Folder)
}
