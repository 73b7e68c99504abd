//! Which paths a process tree set out to change, as the fence's watcher saw it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanyard_protocol::path::PathExt;
use parking_lot::Mutex;

use crate::disk;
use crate::git::LazyBackup;
use crate::snapshot::Keeper;

/// Past this the witness counts as having missed something, which bounds the memory of a job that runs for days.
const MOST_CLAIMS: usize = 1_000_000;

/// The watcher tells it of each change before letting it through. Undo then takes back what the command
/// did, and leaves what an editor or anyone else did at the same time.
#[derive(Clone, Default)]
pub struct Witness(Arc<Mutex<Claims>>);

#[derive(Default)]
struct Claims {
    /// When each path was last about to change, in nanoseconds since the epoch. A path's bytes hash far quicker
    /// than its parts.
    changes: HashMap<OsString, i64>,
    /// The same for the ends of renames, which stand for all that is beneath them too.
    moves: HashMap<OsString, i64>,
    is_incomplete: bool,
    git_folders: HashSet<PathBuf>,
    backups: Vec<LazyBackup>,
    keeper: Option<Keeper>,
}

impl Witness {
    /// Call before the process may make, write, remove or change the mode of `path`. It may block to copy the file.
    pub fn will_change(&self, path: &Path) {
        let mut claims = self.0.lock();
        if claims.admit(path) {
            claims.changes.insert(path.into(), disk::now());
        }
        let keeper = claims.keeper.as_ref().filter(|keeper| keeper.folders.around(path).is_some()).cloned();
        // Whoever holds the snapshots may be waiting for the claims.
        drop(claims);
        keeper.inspect(|keeper| keeper.before_change(path));
    }

    /// The same, before a rename.
    pub fn will_move(&self, from: &Path, to: &Path) {
        let mut claims = self.0.lock();
        for end in [from, to] {
            if claims.admit(end) {
                claims.moves.insert(end.into(), disk::now());
            }
        }
        let keeper = claims.keeper.clone();
        drop(claims);
        keeper.inspect(|keeper| keeper.before_move(from, to));
    }

    /// Call if a change is let through whose path is not known.
    pub fn missed(&self) {
        self.0.lock().is_incomplete = true;
    }

    pub(crate) fn is_complete(&self) -> bool {
        !self.0.lock().is_incomplete
    }

    /// When the process tree last set out to change `path`.
    pub(crate) fn claim(&self, path: &Path) -> Option<i64> {
        let claims = self.0.lock();
        let moves = path.upward().filter_map(|above| claims.moves.get(above.as_os_str()));
        moves.chain(claims.changes.get(path.as_os_str())).copied().max()
    }

    /// The `.git` folders in which something was changed since the last call.
    pub(crate) fn take_git_folders(&self) -> HashSet<PathBuf> {
        std::mem::take(&mut self.0.lock().git_folders)
    }

    /// Calls `visit` with each claimed path, and whether it was an end of a rename.
    pub(crate) fn visit(&self, mut visit: impl FnMut(&Path, bool)) {
        let claims = self.0.lock();
        claims.changes.keys().for_each(|path| visit(path.as_ref(), false));
        claims.moves.keys().for_each(|path| visit(path.as_ref(), true));
    }

    pub(crate) fn protect(&self, backups: &[LazyBackup], keeper: &Keeper) {
        let mut claims = self.0.lock();
        (claims.backups, claims.keeper) = (backups.to_vec(), Some(keeper.clone()));
    }
}

impl Claims {
    /// Does what has to precede any change to `path`, and returns whether there is room to note it.
    fn admit(&mut self, path: &Path) -> bool {
        if let Some(folder) = path.upward().find(|above| above.as_os_str().as_encoded_bytes().ends_with(b"/.git")) {
            self.git_folders.insert(folder.to_owned());
            self.backups.iter().for_each(|backup| backup.keep(path));
        }
        self.is_incomplete |= self.changes.len() + self.moves.len() >= MOST_CLAIMS;
        !self.is_incomplete
    }
}
