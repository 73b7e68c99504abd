//! Changes that may be a command's or the user's: those made beside a job, and since a command whose end
//! Lanyard did not live to see. Undo leaves these files, and sets aside what they held before.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::plan::Plan;
use crate::digest::Digest;
use crate::disk::{self, Kind, Stamp};
use crate::snapshot::{Cause, Content, LARGEST_FILE_BYTES, Record, Snapshots, Version};

#[derive(Default)]
pub(super) struct Doubts {
    /// What each path was before each of its changes beside a job.
    beside_jobs: BTreeMap<PathBuf, Vec<Option<Version>>>,
    /// The manifests of other processes that have a command without an end.
    unended: Vec<u32>,
}

impl Doubts {
    /// `records` are oldest first.
    pub(super) fn new<'a>(snapshots: &Snapshots, records: impl Iterator<Item = &'a Record>) -> Self {
        let (mut beside_jobs, mut running) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for Record { cause, changes, manifest, .. } in records {
            for change in changes.iter().filter(|_| *cause == Cause::Job) {
                beside_jobs.entry(change.path.clone()).or_default().push(change.before);
            }
            if let Some(id) = manifest.filter(|id| *id != snapshots.manifest.id) {
                *running.entry(id).or_insert(0) += if *cause == Cause::CommandStarted { 1 } else { -1 };
            }
        }
        Self { beside_jobs, unended: running.into_iter().filter(|(_, count)| *count > 0).map(|(id, _)| id).collect() }
    }

    /// Adds the versions to set aside, and the notes that say so.
    pub(super) fn add_to(self, plan: &mut Plan, snapshots: &mut Snapshots) -> io::Result<()> {
        let (mut changed, mut lost) = (BTreeSet::new(), BTreeMap::new());
        for (path, mut earlier) in self.beside_jobs {
            let is_new = earlier[0].is_none() && Stamp::at(&path).is_some_and(|stamp| stamp.kind != Kind::Folder);
            let (mut blobs, mut met) = (Vec::new(), HashSet::new());
            for version in earlier.iter_mut().flatten() {
                snapshots.copy_out_of_git(&path, version);
                match version.content {
                    Content::Stored(blob) => blobs.extend(met.insert(blob).then_some(blob)),
                    _ => lost.extend(version.gap().map(|gap| (path.clone(), gap))),
                }
            }
            if plan.spare(snapshots, &path, blobs) || is_new {
                changed.insert(path);
            }
        }
        plan.note_left(snapshots, &changed, "while a job ran");
        let lost = lost.iter().map(|(path, gap)| (path.as_path(), *gap));
        plan.notes.extend(snapshots.describe("Changed while a job ran, and not kept:", lost));

        changed.clear();
        for id in &self.unended {
            let copies = snapshots.manifest.read(*id)?;
            changed.extend(copies.filter(|(path, blob)| plan.spare(snapshots, path, [*blob])).map(|(path, _)| path));
        }
        if !self.unended.is_empty() {
            plan.notes.push("Lanyard did not see the end of a command, so that command is not undone.".into());
        }
        plan.note_left(snapshots, &changed, "since that command began");
        Ok(())
    }
}

impl Plan {
    /// Whether any of `blobs` is not what the file holds now. Those that undo will not restore are to be set aside.
    fn spare(&mut self, snapshots: &Snapshots, path: &Path, blobs: impl IntoIterator<Item = Digest>) -> bool {
        let bytes = Stamp::at(path).and_then(|stamp| disk::content(path, stamp.kind, LARGEST_FILE_BYTES).ok());
        let now = bytes.map(|bytes| Digest::of(&bytes));
        let wanted = self.moves.get(path).and_then(|step| Some(step.wanted?.content));
        let others: Vec<Digest> = blobs.into_iter().filter(|blob| Some(*blob) != now).collect();
        let is_spare =
            |blob: &&Digest| wanted != Some(Content::Stored(**blob)) && snapshots.blobs.path(**blob).exists();
        self.spares.extend(others.iter().filter(is_spare).map(|blob| (path.to_owned(), *blob)));
        !others.is_empty()
    }

    fn note_left(&mut self, snapshots: &Snapshots, changed: &BTreeSet<PathBuf>, when: &str) {
        let left: Vec<&Path> =
            changed.iter().filter(|path| !self.moves.contains_key(*path)).map(PathBuf::as_path).collect();
        if !left.is_empty() {
            self.notes.push(format!("Not undone: {} (changed {when}, perhaps by you).", snapshots.name(&left)));
        }
    }
}
