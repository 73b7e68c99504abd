//! Makes sure that the present bytes of every file can be had again, before a command may change them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::Gitignore;

use super::blobs::footprint;
use super::{Content, Gap, LARGEST_FILE_BYTES, MOST_BYTES_AT_ONCE, Snapshots};
use crate::digest::Digest;
use crate::disk::{self, Kind, Stamp};
use crate::git::blob_id;
use crate::index::{Conversion, Entry, Index, Rules, matcher};

/// Ignored files of these kinds are what a build leaves beside the sources.
const BUILD_PRODUCTS: [&str; 12] = ["a", "class", "cmd", "d", "dll", "dylib", "ko", "o", "obj", "pyc", "pyo", "so"];

/// Reading this much is worth sparing the next run.
const WORTH_REMEMBERING_BYTES: u64 = 1 << 20;

/// A file that has to be read.
struct Unread {
    path: PathBuf,
    entry: Entry,
    tracked: Option<Tracked>,
}

#[derive(Clone, Copy)]
struct Tracked {
    id: Digest,
    /// Git vouches for the file, apart from its line ends.
    vouched: bool,
}

/// What files were found to hold, by inode, size and times.
type Known = HashMap<(u64, u64, i64, i64), Content>;

impl Snapshots {
    /// Gives every entry its content. Clean files are left to git; the others are copied, the small and
    /// unignored first.
    pub(super) fn complete_baseline(&mut self, index: &mut Index) {
        let sweeps = self.blobs.ledger().sweeps;
        let previous_sweeps = self.sweeps.replace(sweeps);
        let swept = previous_sweeps.is_some_and(|previous| previous != sweeps);
        let git_moved = !self.outdated_repositories(index).is_empty();
        let excluded = self.excluded.get_or_insert_with(|| matcher(&self.root, self.ignore.iter().map(String::as_str)));

        let mut unread = Vec::new();
        index.visit_unsettled(swept || git_moved, |path, rules, entry| {
            let tracked = || tracked(&path, rules, &entry.stamp);
            let still_holds = match entry.content {
                None => false,
                // Git may prune an object once its index has let go of it.
                Some(Content::Git(id)) => tracked().is_some_and(|tracked| tracked.id == id),
                Some(Content::Stored(digest)) => !swept || self.blobs.has(digest, entry.stamp.size),
                Some(content) => content != Content::Missing(Gap::NoRoom),
            };
            if still_holds {
                return;
            }
            entry.content = Some(match entry.stamp.kind {
                Kind::Folder if entry.closed => Content::Missing(Gap::ClosedFolder),
                Kind::Folder => Content::None,
                _ if !self.enabled || is_excluded(&path, entry, excluded) => Content::Missing(Gap::Excluded),
                _ if entry.stamp.size > LARGEST_FILE_BYTES => Content::Missing(Gap::TooLarge),
                _ => match tracked().map(|tracked| (tracked, rules.conversion(&path))) {
                    Some((Tracked { id, vouched: true }, Conversion::None)) => Content::Git(id),
                    found => {
                        let tracked = found.map(|(Tracked { id, vouched }, conversion)| Tracked {
                            id,
                            vouched: vouched && conversion == Conversion::LineEnds,
                        });
                        unread.push(Unread { path, entry: entry.clone(), tracked });
                        return;
                    }
                },
            });
        });
        self.read_all(index, unread, previous_sweeps.is_none());
    }

    fn read_all(&mut self, index: &mut Index, mut unread: Vec<Unread>, is_first: bool) {
        unread.sort_by_key(|file| (file.entry.ignored, footprint(file.entry.stamp.size)));
        let known_path = self.blobs.folder().with_file_name("known.json");
        let remembered: Known = if is_first && !unread.is_empty() {
            let bytes = std::fs::read(&known_path).unwrap_or_default();
            serde_json::from_slice::<Vec<_>>(&bytes).unwrap_or_default().into_iter().collect()
        } else {
            Known::new()
        };

        let (mut known, mut room, mut bytes_read) = (Vec::new(), MOST_BYTES_AT_ONCE, 0);
        for file in unread {
            let stamp = file.entry.stamp;
            let key = (stamp.inode, stamp.size, stamp.modified, stamp.changed);
            let content = match remembered.get(&key).copied() {
                Some(Content::Git(id)) if file.tracked.is_some_and(|tracked| tracked.id == id) => Content::Git(id),
                Some(Content::Stored(digest)) if self.blobs.has(digest, stamp.size) => Content::Stored(digest),
                _ if file.tracked.is_none() && footprint(stamp.size) > room => Content::Missing(Gap::TooMany),
                _ => {
                    bytes_read += footprint(stamp.size);
                    self.capture(&file, room)
                }
            };
            if let Content::Stored(digest) = content {
                self.manifest.note(file.path.clone(), Some(digest));
                room = room.saturating_sub(footprint(stamp.size));
            }
            if is_first && !file.entry.racy && !matches!(content, Content::Missing(_)) {
                known.push((key, content));
            }
            index.set_content(&file.path, content);
        }
        if is_first && bytes_read >= WORTH_REMEMBERING_BYTES {
            // Without it, the next run only reads the files again.
            let _ = serde_json::to_vec(&known).map(|bytes| self.blobs.save_as(&known_path, &bytes));
        }
    }

    fn capture(&mut self, file: &Unread, room: u64) -> Content {
        let stamp = &file.entry.stamp;
        let Ok(bytes) = disk::content(&file.path, stamp.kind, LARGEST_FILE_BYTES) else {
            return Content::Missing(Gap::Unreadable);
        };
        match file.tracked.filter(|_| bytes.len() as u64 == stamp.size) {
            Some(Tracked { id, vouched })
                if (vouched && !bytes.contains(&b'\r')) || blob_id(&bytes, id) == Some(id) =>
            {
                Content::Git(id)
            }
            _ if footprint(stamp.size) > room => Content::Missing(Gap::TooMany),
            _ => self.blobs.put(&bytes).map_or(Content::Missing(Gap::NoRoom), Content::Stored),
        }
    }

    /// Must follow the reading of old versions, which may need the spares from before.
    pub(super) fn renew_spares(&mut self, index: &Index) {
        for root in self.outdated_repositories(index) {
            match index.repositories().find(|repository| repository.root == root) {
                Some(repository) => self.objects.spares.entry(root).or_default().renew(repository),
                None => _ = self.objects.spares.remove(&root),
            }
        }
    }

    /// The roots of repositories that are new, gone, or have another index than at the last baseline.
    fn outdated_repositories(&self, index: &Index) -> Vec<PathBuf> {
        let mut unseen: HashMap<_, _> = self.objects.spares.iter().collect();
        let mut roots = Vec::new();
        for repository in index.repositories().filter(|_| self.enabled) {
            if unseen.remove(&repository.root).is_none_or(|spares| !Arc::ptr_eq(&spares.listing, &repository.listing()))
            {
                roots.push(repository.root.clone());
            }
        }
        roots.extend(unseen.into_keys().cloned());
        roots
    }
}

fn tracked(path: &Path, rules: &Rules, stamp: &Stamp) -> Option<Tracked> {
    let repository = rules.repository.as_ref().filter(|repository| repository.settings().is_readable)?;
    let listing = repository.listing();
    let file = listing.get(repository.name_of(path))?;
    Some(Tracked { id: file.id, vouched: listing.vouches_for(file, stamp) })
}

fn is_excluded(path: &Path, entry: &Entry, patterns: &Option<Gitignore>) -> bool {
    (entry.ignored && path.extension().is_some_and(|found| BUILD_PRODUCTS.iter().any(|known| found == *known)))
        || patterns.as_ref().is_some_and(|patterns| patterns.matched_path_or_any_parents(path, false).is_ignore())
}
