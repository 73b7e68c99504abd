//! Carries out a plan: keep, record, then change the disk.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use lanyard_protocol::{Error, ErrorKind, Result};

use super::plan::{Move, Plan};
use super::{Direction, Reversal, unavailable};
use crate::disk::{Kind, Stamp};
use crate::shown;
use crate::snapshot::{Aside, Cause, Change, Content, Record, Snapshots, Version, is_same};
use crate::write::{Slot, WriteError};

impl Plan {
    /// Returns a note on where replaced versions are kept, if any are.
    pub(super) fn apply(mut self, snapshots: &mut Snapshots, request: &Reversal<'_>) -> Result<Option<String>> {
        let aside = snapshots.aside();
        self.keep_precious_versions(snapshots, &aside).map_err(unavailable)?;
        snapshots.records.append(request.session, &self.records(request)).map_err(unavailable)?;
        self.moves.retain(|_, step| !step.is_done());

        let root = snapshots.root.clone();
        let failed = |path: &Path, error: WriteError| {
            let advice = "Other files may be done already; run the same command again to finish.";
            let kind = if matches!(error, WriteError::Changed) { ErrorKind::Conflict } else { ErrorKind::Storage };
            Error::new(kind, format!("Cannot restore {}: {error}. {advice}", shown(&root, path)))
        };
        // Folders stay writable until their contents are in place.
        let writable = |version: Version| match version.kind {
            Kind::Folder => Version { mode: version.mode | 0o700, ..version },
            _ => version,
        };
        for (path, step) in &self.moves {
            if let Some(found) = step.found.filter(|found| writable(*found) != *found) {
                snapshots.put(path, step.stamp, &writable(found)).map_err(|error| failed(path, error))?;
            }
        }
        for (path, step) in self.moves.iter_mut().rev() {
            clear(path, step, &aside).map_err(|error| failed(path, error))?;
        }
        let mut rewritten = HashSet::new();
        for (path, step) in &self.moves {
            let Some(wanted) = step.wanted else { continue };
            // Restoring one name of a hard-linked file has restored the others.
            if step.stamp.is_some_and(|old| wanted.is_shared_with(&old) && !rewritten.insert(old.inode)) {
                continue;
            }
            snapshots.put(path, step.stamp, &writable(wanted)).map_err(|error| failed(path, error))?;
        }
        for (path, step) in self.moves.iter().rev() {
            if let Some(wanted) = step.wanted.filter(|wanted| writable(*wanted) != *wanted) {
                snapshots.put(path, Stamp::at(path), &wanted).map_err(|error| failed(path, error))?;
            }
        }
        let note = || format!("Earlier versions that may hold your own work are kept in {}.", aside.folder.display());
        Ok(aside.folder.exists().then(note))
    }

    /// A redo brings them back too, but only until the next prompt.
    fn keep_precious_versions(&self, snapshots: &Snapshots, aside: &Aside) -> io::Result<()> {
        for (path, step) in self.moves.iter().filter(|(_, step)| !step.is_done()) {
            let mut kept = HashSet::new();
            for version in step.precious.iter().filter(|version| !is_same(Some(**version), step.wanted)) {
                if let Content::Stored(digest) = version.content
                    && snapshots.blobs.has(digest, version.size)
                    && kept.insert(digest)
                {
                    aside.keep(path, &snapshots.blobs.path(digest))?;
                }
            }
        }
        self.spares.iter().try_for_each(|(path, blob)| aside.keep(path, &snapshots.blobs.path(*blob)))
    }

    fn records(&self, request: &Reversal<'_>) -> Vec<Record> {
        let mut turns: BTreeMap<usize, Vec<Change>> = BTreeMap::new();
        for (path, step) in &self.moves {
            for (turn, before, after) in step.legs.iter().copied() {
                turns.entry(turn).or_default().push(Change { path: path.clone(), before, after });
            }
        }
        let cause = if request.direction == Direction::Undo { Cause::Undo } else { Cause::Redo };
        let record = |(turn, changes): (usize, _)| Some(Record::new(request.turns[turn].first()?, cause, changes));
        turns.into_iter().filter_map(record).collect()
    }
}

/// Takes away what is at `path` if it has to go, or cannot simply be replaced.
fn clear(path: &Path, step: &mut Move, aside: &Aside) -> Result<(), WriteError> {
    let Some((stamp, found)) = step.stamp.zip(step.found) else { return Ok(()) };
    if found.gap().is_some() {
        // It could not be copied, so it is moved.
        aside.take(path)?;
    } else if step.wanted.is_none_or(|wanted| wanted.kind != found.kind) {
        match Slot::open(path, None)?.remove(&stamp) {
            // A folder that the turn made stays for the sake of what others have put in it.
            Err(WriteError::Io(error)) if error.kind() == io::ErrorKind::DirectoryNotEmpty && step.wanted.is_none() => {
            }
            removed => removed?,
        }
    } else {
        return Ok(());
    }
    step.stamp = None;
    Ok(())
}
