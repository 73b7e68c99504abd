//! Changes that may be a command's or the user's: those made beside a job, and since a command whose end
//! Lanyard did not live to see. Undo leaves these files, and sets aside what they held before.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::plan::Plan;
use crate::digest::Digest;
use crate::disk::{self, Kind, Stamp};
use crate::snapshot::{Cause, Content, LARGEST_FILE_BYTES, Record, Snapshots, Version};

#[derive(Default)]
pub(super) struct Doubts {
    /// What each path was before its first change beside a job.
    beside_jobs: BTreeMap<PathBuf, Option<Version>>,
    /// The manifests of other processes that have a command without an end.
    unended: Vec<u32>,
}

impl Doubts {
    /// `records` are oldest first.
    pub(super) fn new<'a>(snapshots: &Snapshots, records: impl Iterator<Item = &'a Record>) -> Self {
        let (mut beside_jobs, mut running) = (BTreeMap::new(), BTreeMap::new());
        for Record { cause, changes, manifest, .. } in records {
            for change in changes.iter().filter(|_| *cause == Cause::Job) {
                beside_jobs.entry(change.path.clone()).or_insert(change.before);
            }
            if let Some(id) = manifest.filter(|id| *id != snapshots.manifest.id) {
                *running.entry(id).or_insert(0) += if *cause == Cause::CommandStarted { 1 } else { -1 };
            }
        }
        Self { beside_jobs, unended: running.into_iter().filter(|(_, count)| *count > 0).map(|(id, _)| id).collect() }
    }

    /// Adds the versions to set aside, and the notes that say so.
    pub(super) fn add_to(self, plan: &mut Plan, snapshots: &mut Snapshots) -> io::Result<()> {
        let mut changed = BTreeSet::new();
        for (path, mut before) in self.beside_jobs {
            before.iter_mut().for_each(|version| snapshots.copy_out_of_git(&path, version));
            let differs = match before.map(|version| version.content) {
                Some(Content::Stored(blob)) => plan.spare(snapshots, &path, blob),
                Some(_) => before.is_some_and(|version| version.kind != Kind::Folder),
                None => Stamp::at(&path).is_some_and(|stamp| stamp.kind != Kind::Folder),
            };
            changed.extend(differs.then_some(path));
        }
        plan.note_left(snapshots, &changed, "while a job ran");

        changed.clear();
        for id in &self.unended {
            let copies = snapshots.manifest.read(*id)?;
            changed.extend(copies.filter(|(path, blob)| plan.spare(snapshots, path, *blob)).map(|(path, _)| path));
        }
        if !self.unended.is_empty() {
            plan.notes.push("Lanyard did not see the end of a command, so that command is not undone.".into());
        }
        plan.note_left(snapshots, &changed, "since that command began");
        Ok(())
    }
}

impl Plan {
    /// Whether the file does not hold `blob` now. If so, and undo will not restore that, it is to be set aside.
    fn spare(&mut self, snapshots: &Snapshots, path: &Path, blob: Digest) -> bool {
        let now = Stamp::at(path).and_then(|stamp| disk::content(path, stamp.kind, LARGEST_FILE_BYTES).ok());
        let wanted = self.moves.get(path).and_then(|step| step.wanted);
        let differs = now.is_none_or(|bytes| Digest::of(&bytes) != blob);
        if differs && wanted.is_none_or(|wanted| wanted.content != Content::Stored(blob)) {
            self.spares.extend(snapshots.blobs.path(blob).exists().then(|| (path.to_owned(), blob)));
        }
        differs
    }

    fn note_left(&mut self, snapshots: &Snapshots, changed: &BTreeSet<PathBuf>, when: &str) {
        let left: Vec<&Path> =
            changed.iter().filter(|path| !self.moves.contains_key(*path)).map(PathBuf::as_path).collect();
        if !left.is_empty() {
            self.notes.push(format!("Not undone: {} (changed {when}, perhaps by you).", snapshots.name(&left)));
        }
    }
}
