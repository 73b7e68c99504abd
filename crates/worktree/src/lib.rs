//! A project's files: one index kept current by a watcher, safe writes, and the snapshots behind undo.
//!
//! Every method but [`Worktree::new`], [`Worktree::warm`] and [`Worktree::journal`] blocks. Paths are
//! absolute and lead through no symbolic link.

#![forbid(unsafe_code)]

mod diff;
mod disk;
mod git;
mod index;
mod journal;
mod search;
mod snapshot;
mod undo;
mod watch;
mod witness;
mod write;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use lanyard_host::log::OrLog;
use lanyard_protocol::{MessageId, SessionId};
use lanyard_store::Store;
use parking_lot::{Mutex, MutexGuard};

pub use crate::diff::diff;
pub use crate::git::GitIndex;
use crate::index::Index;
pub use crate::index::{Name, Names};
pub use crate::journal::Journal;
pub use crate::search::{IndexView, IndexedEntry, ListedFile};
use crate::snapshot::Snapshots;
pub use crate::undo::{Direction, Extent, Request, Reversed, Turn};
pub use crate::watch::{Changed, Changes, JobWatch, Watch};
pub use crate::witness::Witness;
pub use crate::write::WriteError;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Canonical.
    pub root: PathBuf,
    /// The project's own data folder.
    pub data: PathBuf,
    /// Without an index, searches walk the disk and the changes of commands go unseen.
    pub indexed: bool,
    /// Finds changes by scanning, as on systems that have no watcher.
    pub scans_only: bool,
    pub snapshots: bool,
    /// Patterns, as in `.gitignore`, for files to leave out of the snapshots of commands.
    pub ignore: Vec<String>,
}

pub struct Worktree {
    options: Options,
    store: Arc<Store>,
    /// Whoever needs both locks takes this one first.
    snapshots: Mutex<Snapshots>,
    index: Mutex<Index>,
    warming: Once,
}

impl Worktree {
    pub fn new(options: Options) -> Arc<Self> {
        let store = Store::new(&options.data);
        Self::with_store(options, store)
    }

    /// Given the store that the steps are saved in, it saves their changes in the same transactions.
    pub fn with_store(options: Options, store: Arc<Store>) -> Arc<Self> {
        Arc::new(Self {
            snapshots: Mutex::new(Snapshots::new(&options, Arc::clone(&store))),
            store,
            index: Mutex::new(Index::new(&options)),
            warming: Once::new(),
            options,
        })
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Starts to fill the index in the background.
    pub fn warm(self: &Arc<Self>) {
        self.warming.call_once(|| {
            let worktree = Arc::clone(self);
            // Without the thread, the first caller that needs the index fills it.
            std::thread::Builder::new()
                .name("index".into())
                .spawn(move || drop(worktree.index()))
                .or_log("start the index");
        });
    }

    /// Records changes under `step`, a message of the root session `root`.
    pub fn journal(self: &Arc<Self>, root: &SessionId, step: &MessageId) -> Journal {
        Journal { worktree: Arc::clone(self), session: root.clone(), step: step.clone() }
    }

    /// Every name in the index, or only those that changed after an earlier answer's `generation`.
    /// Build and dependency folders, and `.git`, are named without their contents.
    pub fn names(&self, since: Option<u64>) -> Names {
        self.index().names(since)
    }

    /// Likewise for the contents that [`Self::names`] left out when it was last called, apart from those of `.git`
    /// and of installed packages. These have generations of their own.
    pub fn names_in_closed_folders(&self, since: Option<u64>) -> Names {
        self.recent_index().names_in_closed_folders(since)
    }

    /// Whether git's index holds the file, or anything under the folder.
    pub fn is_tracked(&self, path: &Path) -> bool {
        self.recent_index().is_tracked(path)
    }

    /// Whether git ignores the path, or would if it existed. Untracked dependency folders count too.
    pub fn is_ignored(&self, path: &Path, folder: bool) -> bool {
        self.recent_index().is_ignored(path, folder)
    }

    /// Moves a file or folder into the data folder, and returns where it is now. Undo will not bring it back.
    pub fn set_aside(&self, path: &Path) -> std::io::Result<PathBuf> {
        self.with_snapshots(|snapshots| snapshots.set_aside().take(path))
    }

    /// Sets the size at which snapshots start to be dropped.
    pub fn set_quota(&self, bytes: u64) {
        self.snapshots.lock().quota = bytes;
    }

    /// For the end of the process. It does not wait for other work on snapshots.
    pub fn close(&self) {
        let is_saved = self.store.flush().or_log("save the last changes to files").is_some();
        if is_saved && self.snapshots.try_lock().is_some_and(|snapshots| snapshots.running.is_empty()) {
            self.store.retire_process();
        }
        if let Some(mut index) = self.index.try_lock() {
            index.stop_watching();
        }
    }

    /// The index, brought up to date with the disk.
    fn index(&self) -> MutexGuard<'_, Index> {
        let mut index = self.index.lock();
        index.refresh();
        index
    }

    /// The index as of the last listing or command. Without a watcher, a refresh for each path would be a scan.
    fn recent_index(&self) -> MutexGuard<'_, Index> {
        let mut index = self.index.lock();
        if index.is_empty() {
            index.refresh();
        }
        index
    }

    fn with_snapshots<T>(&self, work: impl FnOnce(&mut Snapshots) -> T) -> T {
        let mut snapshots = self.snapshots.lock();
        let value = work(&mut snapshots);
        snapshots.finish_work();
        value
    }
}

impl Drop for Worktree {
    /// Freeing the index of a large project takes milliseconds, which an exit need not wait for.
    fn drop(&mut self) {
        let index = std::mem::take(self.index.get_mut());
        if !index.is_empty() {
            std::thread::Builder::new().spawn(move || drop(index)).or_log("start a thread to free the index");
        }
    }
}

/// A path as people read it: relative to the root, or absolute if outside it.
fn shown(root: &Path, path: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned()
}
