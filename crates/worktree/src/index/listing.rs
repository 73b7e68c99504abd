//! Lists folders. For the first scan of a large project, several threads do that ahead of the scan.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io, thread};

use lanyard_host::log::OrLog;
use parking_lot::Mutex;

use crate::disk::{self, Kind, Stamp};

/// Fewer are listed in the time that it takes to start a thread.
const FOLDERS_PER_THREAD: usize = 8;

pub(super) struct Listed {
    /// From just before the listing.
    pub time: i64,
    pub found: BTreeMap<OsString, Stamp>,
}

pub(super) fn list(folder: &Path) -> io::Result<Listed> {
    let (time, mut found) = (disk::now(), Vec::new());
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.metadata() {
            Ok(metadata) => found.extend(Stamp::of(&metadata).map(|stamp| (entry.file_name(), stamp))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(Listed { time, found: found.into_iter().collect() })
}

/// Lists `root` and the folders below it that `enter` accepts, each after a call to `watch`.
/// One that cannot be read is left out.
pub(super) fn list_tree(
    root: &Path,
    enter: impl Fn(&Path) -> bool + Sync,
    watch: impl FnMut(&Path) + Send,
) -> HashMap<PathBuf, Listed> {
    let (watch, listings) = (Mutex::new(watch), Mutex::new(HashMap::new()));
    let mut level = vec![root.to_owned()];
    while !level.is_empty() {
        let threads = lanyard_host::threads_for(level.len() / FOLDERS_PER_THREAD);
        let (left, below) = (Mutex::new(level), Mutex::new(Vec::new()));
        let next = || left.lock().pop();
        let work = || {
            while let Some(folder) = next() {
                watch.lock()(&folder);
                let Ok(listed) = list(&folder) else { continue };
                let inner = listed.found.iter().filter(|(_, stamp)| stamp.kind == Kind::Folder);
                below.lock().extend(inner.map(|(name, _)| folder.join(name)).filter(|inner| enter(inner)));
                listings.lock().insert(folder, listed);
            }
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                // If there is no thread to be had, this one does it all.
                thread::Builder::new().spawn_scoped(scope, work).or_log("start a thread to list folders");
            }
            work();
        });
        level = below.into_inner();
    }
    listings.into_inner()
}
