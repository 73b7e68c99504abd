//! The names inside the ignored folders that the index leaves closed, such as `dist` or a large `data`.
//!
//! The sandbox needs them in order to cover the files that may not be read. There can be very many, so none is
//! looked at more closely or kept: whoever has fallen behind the log of changes gets them from a new walk.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lanyard_host::generated::{has_build_name, has_dependency_marker, has_dependency_name};

use super::watcher::{self, Watcher};
use super::{LONGEST_LOG, Name, Names};

/// Each folder takes one of the system's watches, which the user's own tools need too.
const MOST_FOLDERS: usize = 4000;
const MOST_NAMES: usize = 200_000;
/// Where there is no watcher, a walk of more names than this is repeated only after a pause.
const MOST_NAMES_WALKED_ALWAYS: usize = 2000;
const SHORTEST_PAUSE: Duration = Duration::from_secs(60);
/// A walk can take seconds on a network drive, so the pause is also this many times as long as the walk was.
const PAUSE_PER_WALK: u32 = 500;

#[derive(Default)]
pub(crate) struct ClosedFolders {
    /// The outermost ones, as the index last gave them.
    tops: BTreeSet<PathBuf>,
    /// Every folder that was listed.
    listed: HashSet<PathBuf>,
    watcher: Option<Watcher>,
    /// Set if the last walk of everything was a long one.
    paused_until: Option<Instant>,
    log: Vec<Name>,
    /// The generation at which the log begins.
    start: u64,
}

impl ClosedFolders {
    pub(super) fn names(&mut self, tops: &BTreeSet<PathBuf>, since: Option<u64>, scans_only: bool) -> Names {
        if tops.is_empty() && self.tops.is_empty() {
            return Names { generation: self.start + self.log.len() as u64, ..Names::default() };
        }
        let changed = match &mut self.watcher {
            Some(watcher) => watcher.drain(),
            None if self.listed.is_empty() => Some(Vec::new()),
            None => self.paused_until.is_some_and(|time| Instant::now() < time).then(Vec::new),
        };
        let new: Vec<_> = tops.difference(&self.tops).filter(|top| is_worth_listing(top)).cloned().collect();
        self.tops.clone_from(tops);
        let is_first = self.listed.is_empty() && !new.is_empty();
        if is_first && !scans_only && self.watcher.is_none() {
            self.watcher = Watcher::new(&new[0]);
        }
        match changed.filter(|_| !is_first) {
            Some(changed) => self.follow(changed, new),
            None => self.restart(),
        }

        let behind = since.and_then(|since| self.log.get(since.checked_sub(self.start)? as usize..));
        let (complete, generation) = (behind.is_none(), self.start + self.log.len() as u64);
        let entries = behind.map(<[Name]>::to_vec).unwrap_or_else(|| self.walk_all());
        Names { generation, complete, entries }
    }

    pub(super) fn stop_watching(&mut self) {
        watcher::close(&mut self.watcher);
    }

    fn follow(&mut self, mut changed: Vec<PathBuf>, mut folders: Vec<PathBuf>) {
        changed.sort_unstable();
        changed.dedup();
        for path in changed {
            let kind = path.symlink_metadata().map(|metadata| metadata.file_type()).ok();
            let folder = kind.is_some_and(|kind| kind.is_dir());
            if folder && is_worth_listing(&path) {
                folders.push(path.clone());
            } else if self.listed.remove(&path) {
                self.watcher.iter_mut().for_each(|watcher| watcher.remove(&path));
            }
            self.log.push(Name { path, folder, ignored: true, gone: kind.is_none() });
        }
        let found = self.walk(folders);
        self.log.extend(found);
        if self.log.len() > LONGEST_LOG {
            self.restart();
        }
    }

    fn restart(&mut self) {
        self.start += self.log.len() as u64 + 1;
        self.log.clear();
    }

    fn walk_all(&mut self) -> Vec<Name> {
        let (before, started) = (std::mem::take(&mut self.listed), Instant::now());
        // If there is no room for all, a person's own files count for more than a build's.
        let mut tops: Vec<_> = self.tops.iter().filter(|top| is_worth_listing(top)).cloned().collect();
        tops.sort_by_key(|top| has_build_name(top));
        let names = self.walk(tops);
        if let Some(watcher) = &mut self.watcher {
            before.difference(&self.listed).for_each(|folder| watcher.remove(folder));
        }
        let pause = SHORTEST_PAUSE.max(started.elapsed() * PAUSE_PER_WALK);
        self.paused_until = (names.len() > MOST_NAMES_WALKED_ALWAYS).then(|| started + pause);
        names
    }

    /// All that is below `folders`, nearest first.
    fn walk(&mut self, folders: Vec<PathBuf>) -> Vec<Name> {
        let (mut unread, mut names) = (VecDeque::from(folders), Vec::new());
        while let Some(folder) = unread.pop_front().filter(|_| names.len() < MOST_NAMES) {
            if self.listed.len() >= MOST_FOLDERS && !self.listed.contains(&folder) {
                continue;
            }
            self.watcher.take_if(|watcher| !watcher.add_for_names(&folder));
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten().take(MOST_NAMES - names.len()) {
                let (path, folder) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
                unread.extend((folder && is_worth_listing(&path)).then(|| path.clone()));
                names.push(Name { path, folder, ignored: true, gone: false });
            }
            self.listed.insert(folder);
        }
        names
    }
}

/// `node_modules`, virtual environments and cargo's `target` hold a great many files, and none of them is the user's.
fn is_worth_listing(folder: &Path) -> bool {
    let holds_packages = has_dependency_name(folder)
        || folder.ends_with("site-packages")
        || (has_build_name(folder) && has_dependency_marker(folder));
    !holds_packages && !folder.ends_with(".git")
}
