//! Brings the index up to date with the disk.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use lanyard_host::generated::{has_build_name, has_dependency_marker, has_dependency_name};

use super::listing::{self, Listed};
use super::rules::Source;
use super::{Entry, Folder, Index, Rules, Watcher, child};
use crate::disk::{self, Kind, Stamp};
use crate::git::Repository;

const MOST_NAMES: usize = 2_000_000;
const MOST_NAMES_IN_IGNORED_FOLDER: usize = 2000;
/// A scan recurses, and has to fit a thread's stack.
const DEEPEST: usize = 256;
/// A write through a name outside the project raises no event. Up to this many hard-linked files are therefore
/// looked at on every refresh, and more than that at the interval.
const MOST_LINKS_CHECKED_ALWAYS: usize = 200;
const LINK_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Whether what a scan finds is compared with what was there before.
#[derive(Clone, Copy, PartialEq)]
enum Comparing {
    Yes,
    /// The folder has just opened or closed, so its names only come into view or leave it.
    No,
}

impl Index {
    pub(crate) fn refresh(&mut self) {
        let Some(root) = self.root.clone() else { return };
        let events = self.watcher.as_mut().and_then(Watcher::drain);
        let mut dirty = events.as_ref().map(|events| self.links_to_check(events)).unwrap_or_default();
        for repository in self.repositories.values() {
            let refreshed = repository.refresh();
            dirty.extend(refreshed.settings_changed.then(|| repository.root.clone()));
            // Tracking decides whether a name is ignored, and whether the folders above it are.
            dirty.extend(refreshed.retracked.iter().map(|path| self.outermost_ignored(path).to_owned()));
        }
        match events {
            Some(events) => self.revisit(&root, events.into_iter().chain(dirty)),
            None => self.stale = true,
        }
        if self.stale {
            self.scan_root(&root);
        }
    }

    /// Any later refresh scans.
    pub(crate) fn stop_watching(&mut self) {
        super::watcher::close(&mut self.watcher);
        self.inside_closed.stop_watching();
    }

    /// Looks at these paths alone, and at the other names of those that are hard-linked.
    pub(crate) fn refresh_paths(&mut self, paths: &[PathBuf]) {
        if let Some(root) = self.root.clone() {
            self.revisit(&root, paths.iter().cloned().chain(self.other_names_of(paths)));
            if self.stale {
                self.scan_root(&root);
            }
        }
    }

    fn links_to_check(&mut self, events: &[PathBuf]) -> Vec<PathBuf> {
        let checked = self.links_checked.get_or_insert_with(Instant::now);
        if self.linked.len() > MOST_LINKS_CHECKED_ALWAYS && checked.elapsed() < LINK_CHECK_INTERVAL {
            return self.other_names_of(events);
        }
        *checked = Instant::now();
        self.linked.keys().cloned().collect()
    }

    fn other_names_of(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let inodes: HashSet<&u64> = paths.iter().filter_map(|path| self.linked.get(path)).collect();
        if inodes.is_empty() {
            return Vec::new();
        }
        self.linked.iter().filter(|(_, inode)| inodes.contains(inode)).map(|(path, _)| path.clone()).collect()
    }

    fn scan_root(&mut self, root: &Path) {
        let is_first = self.generation == 0;
        if is_first {
            self.watcher = (!self.scans_only).then(|| Watcher::new(root)).flatten();
            // What git tracks is sure to be scanned.
            if let Some(repository) = self.repository_at(root, true) {
                let enter = |folder: &Path| repository.tracks(folder) && folder.iter().count() <= DEEPEST;
                self.listed = listing::list_tree(root, enter, |folder| watch(&mut self.watcher, folder));
            }
        }
        let comparing = if is_first { Comparing::No } else { Comparing::Yes };
        if let Err(error) = self.scan(root, &Arc::clone(&self.no_rules), false, comparing) {
            self.close_after(&error, root, comparing);
        }
        self.listed = HashMap::new();
        self.generation = self.generation.max(1);
        self.stale = false;
    }

    fn outermost_ignored<'a>(&self, path: &'a Path) -> &'a Path {
        let is_excluded = |step: &&Path| {
            self.folders.get(*step).is_some_and(|folder| folder.excluded)
                || self.entry(step).is_some_and(|entry| entry.ignored)
        };
        path.ancestors().filter(is_excluded).last().unwrap_or(path)
    }

    fn revisit(&mut self, root: &Path, paths: impl Iterator<Item = PathBuf>) {
        let widen = |path: PathBuf| match path.file_name().and_then(OsStr::to_str) {
            Some(".git" | ".gitignore" | ".gitattributes") => path.parent().unwrap_or(&path).to_owned(),
            _ => path,
        };
        let mut paths: Vec<PathBuf> = paths.map(widen).collect();
        paths.sort();
        // Looking at a folder covers all that is under it.
        paths.dedup_by(|path, earlier| path.starts_with(earlier));
        let now = disk::now();
        for path in paths {
            self.stale |= path == root;
            if let (Some(parent), Some(name)) = (path.parent(), path.file_name())
                && let Some((parent, mut folder)) = self.folders.remove_entry(parent)
            {
                self.update(&mut folder, &path, name, Stamp::at(&path), now, Comparing::Yes);
                self.folders.insert(parent, folder);
            }
        }
    }

    fn scan(&mut self, path: &Path, inherited: &Arc<Rules>, excluded: bool, comparing: Comparing) -> io::Result<()> {
        let Listed { time: now, found } = match self.listed.remove(path) {
            Some(listed) => listed,
            None => {
                watch(&mut self.watcher, path);
                listing::list(path)?
            }
        };

        let text = |name: &str| match found.get(OsStr::new(name)) {
            Some(Stamp { kind: Kind::File, .. }) => disk::text(&path.join(name)),
            _ => String::new(),
        };
        let source = Source { folder: path.to_owned(), ignore: text(".gitignore"), attributes: text(".gitattributes") };
        let repository = self.repository_at(path, found.contains_key(OsStr::new(".git")));
        let mut folder = self.folders.remove(path).unwrap_or_default();
        folder.rules = Rules::derive(inherited, repository, source, &folder.rules);
        folder.excluded = excluded;

        let gone: Vec<OsString> = folder.entries.keys().filter(|name| !found.contains_key(*name)).cloned().collect();
        for name in gone {
            self.update(&mut folder, &path.join(&name), &name, None, now, comparing);
        }
        for (name, stamp) in found {
            self.update(&mut folder, &child(path, &name), &name, Some(stamp), now, comparing);
        }
        self.folders.insert(path.to_owned(), folder);
        Ok(())
    }

    /// Sets one name of `folder` to what was `found` there, and scans it if it is a folder.
    fn update(
        &mut self,
        folder: &mut Folder,
        path: &Path,
        name: &OsStr,
        found: Option<Stamp>,
        now: i64,
        comparing: Comparing,
    ) {
        let old = folder.entries.get(name).cloned();
        if old.as_ref().is_some_and(Entry::is_open_folder) && found.is_none_or(|stamp| stamp.kind != Kind::Folder) {
            self.close(path, comparing);
        }
        let Some(stamp) = found else {
            if let Some(old) = folder.entries.remove(name) {
                self.forget(path.to_owned(), old, comparing);
            }
            return;
        };

        let (ignored, closed) = match stamp.kind {
            _ if name == ".git" => (false, stamp.kind == Kind::Folder),
            Kind::Folder => self.enter(folder, path, old.as_ref(), comparing),
            _ => ((folder.excluded || folder.rules.ignores(path, false)) && !folder.rules.tracks(path), false),
        };
        if ignored && closed && path != self.data {
            self.closed.insert(path.to_owned());
        } else if old.as_ref().is_some_and(|old| old.closed) {
            self.closed.remove(path);
        }
        let mut entry = Entry { stamp, racy: stamp.is_racy(now), ignored, closed, content: None };
        if old.as_ref().is_none_or(|old| (old.stamp, old.ignored) != (stamp, ignored)) {
            self.announce(path, &entry, false);
            self.track_links(path, &stamp);
        }
        self.size += usize::from(old.is_none());
        match old {
            Some(old) if old.stamp == stamp && old.closed == closed && !old.racy => entry.content = old.content,
            old => {
                if comparing == Comparing::Yes {
                    self.pending.previous.entry(path.to_owned()).or_insert(old);
                }
                if !std::mem::replace(&mut folder.lacks_content, true) {
                    self.lacking_content.extend(path.parent().map(Path::to_owned));
                }
            }
        }
        folder.entries.insert(name.to_owned(), entry);
    }

    /// Scans the folder at `path` unless it is to be closed. Returns whether it is ignored, and closed.
    fn enter(&mut self, parent: &Folder, path: &Path, old: Option<&Entry>, comparing: Comparing) -> (bool, bool) {
        let was_open = old.is_some_and(Entry::is_open_folder);
        let tracked = parent.rules.tracks(path);
        let is_dependency = !tracked && (has_dependency_name(path) || (!was_open && has_dependency_marker(path)));
        let excluded = parent.excluded || is_dependency || path == self.data || parent.rules.ignores(path, true);
        let ignored = excluded && !tracked;
        let was_closed = old.is_some_and(|old| old.closed);
        let stays_closed = || {
            let is_unwanted = || {
                is_dependency
                    || has_build_name(path)
                    || path == self.data
                    || old.is_some_and(|old| old.closed && old.ignored)
            };
            (ignored && (is_unwanted() || !fits(path, MOST_NAMES_IN_IGNORED_FOLDER)))
                || self.size > MOST_NAMES
                || path.iter().count() > DEEPEST
        };
        if !was_open && stays_closed() {
            return (ignored, true);
        }
        let scanned = self.scan(path, &parent.rules, excluded, if was_closed { Comparing::No } else { comparing });
        if let Err(error) = &scanned {
            self.close_after(error, path, comparing);
        }
        (ignored, scanned.is_err())
    }

    /// Closes a folder that could not be listed.
    fn close_after(&mut self, error: &io::Error, path: &Path, comparing: Comparing) {
        if error.kind() != io::ErrorKind::NotFound && self.folders.contains_key(path) {
            self.pending.unreadable.push(path.to_owned());
        }
        self.close(path, comparing);
    }

    /// Takes all that is under a folder out of the index.
    fn close(&mut self, path: &Path, comparing: Comparing) {
        if let Some(watcher) = &mut self.watcher {
            watcher.remove(path);
        }
        self.repositories.remove(path);
        for (name, entry) in self.folders.remove(path).into_iter().flat_map(|folder| folder.entries) {
            let path = path.join(name);
            if entry.is_open_folder() {
                self.close(&path, comparing);
            }
            self.forget(path, entry, comparing);
        }
    }

    fn forget(&mut self, path: PathBuf, entry: Entry, comparing: Comparing) {
        self.size -= 1;
        self.announce(&path, &entry, true);
        self.linked.remove(&path);
        if entry.closed {
            self.closed.remove(&path);
        }
        match comparing {
            Comparing::Yes => _ = self.pending.previous.entry(path).or_insert(Some(entry)),
            Comparing::No => _ = self.pending.previous.remove(&path),
        }
    }

    fn track_links(&mut self, path: &Path, stamp: &Stamp) {
        if stamp.linked {
            // The file's other names got no event when this link was made.
            self.stale |= self.linked.insert(path.to_owned(), stamp.inode) != Some(stamp.inode);
        } else if !self.linked.is_empty() {
            self.linked.remove(path);
        }
    }

    fn repository_at(&mut self, root: &Path, has_git: bool) -> Option<Arc<Repository>> {
        let known = self.repositories.remove(root);
        let found = has_git.then(|| Repository::at(root)).flatten()?;
        let repository = known.filter(|known| known.folder == found.folder).unwrap_or_else(|| {
            found.refresh();
            Arc::new(found)
        });
        self.repositories.insert(root.to_owned(), Arc::clone(&repository));
        Some(repository)
    }
}

/// Must come before the folder is listed, so that nothing can happen unseen in between.
fn watch(watcher: &mut Option<Watcher>, folder: &Path) {
    // If the system has no more watches, the others are given back too: scanning needs none, and other programs may.
    watcher.take_if(|watcher| !watcher.add(folder));
}

/// Whether the tree at `folder` has at most `room` names, leaving aside folders that are likely to be closed.
fn fits(folder: &Path, mut room: usize) -> bool {
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Some(left) = room.checked_sub(1) else { return false };
            room = left;
            let inner = entry.file_type().is_ok_and(|kind| kind.is_dir()).then(|| entry.path());
            folders.extend(
                inner.filter(|path| !(path.ends_with(".git") || has_dependency_name(path) || has_build_name(path))),
            );
        }
    }
    true
}
