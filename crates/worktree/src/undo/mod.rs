//! Undo, redo and diffs, from the records of a session.
//!
//! An undo is recorded like any other change, so a redo is just the undoing of that record. Both therefore
//! bring back exactly what was on disk, and both stop at a file that someone else has changed.

mod apply;
mod doubt;
mod plan;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use lanyard_protocol::{Error, ErrorKind, FileDiff, MessageId, OnConflict, Result, SessionId, UndoReport};

use self::plan::Plan;
use crate::diff::LARGEST_TEXT_BYTES;
use crate::disk::Kind;
use crate::snapshot::{Cause, Change, Record, Snapshots, Version};
use crate::{Worktree, diff, shown};

/// The ids of a turn's messages, in order.
pub type Turn = Vec<MessageId>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Undo,
    Redo,
}

pub struct Reversal<'a> {
    pub session: &'a SessionId,
    /// Oldest first.
    pub turns: &'a [Turn],
    pub direction: Direction,
    pub preview: bool,
    pub on_conflict: OnConflict,
}

/// Past this, a report lists further files without their patches.
const MOST_PATCH_BYTES: usize = 16 << 20;

impl Worktree {
    /// Takes back or brings back what the turns did to files. After an error or a crash halfway, calling it
    /// again finishes the job.
    pub fn reverse(&self, request: &Reversal<'_>) -> Result<UndoReport> {
        self.change_files(|snapshots, touched| {
            if !snapshots.enabled {
                let notes = vec!["Snapshots are off (`snapshot` in the config), so files stay as they are.".into()];
                return Ok(UndoReport { notes, applied: !request.preview, ..UndoReport::default() });
            }
            let mut plan = Plan::new(snapshots, request).map_err(unavailable)?;
            let mut report = UndoReport {
                files: snapshots.diffs(plan.moves.iter().map(|(path, step)| (path.as_path(), step.found, step.wanted))),
                conflicts: plan.conflicts.iter().map(|path| shown(&snapshots.root, path)).collect(),
                notes: std::mem::take(&mut plan.notes),
                ..UndoReport::default()
            };
            let stops = request.on_conflict == OnConflict::Stop && !report.conflicts.is_empty();
            if !request.preview && !stops {
                touched.extend(plan.moves.keys().cloned());
                report.notes.extend(plan.apply(snapshots, request)?);
                report.applied = true;
            }
            Ok(report)
        })
    }

    /// The net effect of these steps on each file.
    pub fn changes_of(&self, session: &SessionId, steps: &Turn) -> Result<Vec<FileDiff>> {
        self.with_snapshots(|snapshots| {
            let records = snapshots.records.read(session).map_err(unavailable)?;
            let mut net: BTreeMap<PathBuf, Change> = BTreeMap::new();
            for record in by_turn(records, std::slice::from_ref(steps)).into_iter().flatten() {
                if matches!(record.cause, Cause::Edit | Cause::Command) {
                    for change in record.changes {
                        net.entry(change.path.clone()).or_insert_with(|| change.clone()).after = change.after;
                    }
                }
            }
            Ok(snapshots.diffs(net.iter().map(|(path, change)| (path.as_path(), change.before, change.after))))
        })
    }

    /// Lets a fork undo the turns that it inherits. `ids` maps the original's messages to their copies.
    pub fn fork(&self, original: &SessionId, fork: &SessionId, ids: &HashMap<MessageId, MessageId>) -> Result<()> {
        self.with_snapshots(|snapshots| {
            let records = snapshots.records.read(original)?.into_iter();
            let copies: Vec<Record> =
                records.filter_map(|record| Some(Record { step: ids.get(&record.step)?.clone(), ..record })).collect();
            if copies.is_empty() { Ok(()) } else { snapshots.records.append(fork, &copies) }
        })
        .map_err(unavailable)
    }

    /// Drops the snapshots of a deleted session.
    pub fn forget(&self, session: &SessionId) {
        self.with_snapshots(|snapshots| snapshots.wants_sweep |= snapshots.records.delete(session).is_ok());
    }
}

impl Snapshots {
    fn diffs<'a>(
        &mut self,
        changes: impl Iterator<Item = (&'a Path, Option<Version>, Option<Version>)>,
    ) -> Vec<FileDiff> {
        let (mut files, mut room) = (Vec::new(), MOST_PATCH_BYTES);
        for (path, before, after) in changes {
            let [before, after] = [before, after].map(|side| side.filter(|version| version.kind != Kind::Folder));
            let change = Change { path: path.to_owned(), before, after };
            if change.is_empty() {
                continue;
            }
            // Content that is not at hand, or too large to compare, is shown like that of a binary file.
            let [old, new] = [before, after].map(|side| {
                side.map(|version| {
                    let is_shown = room > 0 && version.size <= LARGEST_TEXT_BYTES as u64;
                    is_shown.then(|| self.read(path, &version).ok()).flatten().unwrap_or_else(|| vec![0])
                })
            });
            let mut file = diff(&shown(&self.root, path), old.as_deref(), new.as_deref());
            if let Some((before, after)) = before.zip(after).filter(|(a, b)| a.kind == b.kind && a.mode != b.mode) {
                file.patch.insert_str(0, &format!("old mode 10{:04o}\nnew mode 10{:04o}\n", before.mode, after.mode));
            }
            room = room.saturating_sub(file.patch.len());
            files.push(file);
        }
        files
    }
}

/// The records of each turn, in the order of writing.
fn by_turn(records: Vec<Record>, turns: &[Turn]) -> Vec<Vec<Record>> {
    let turn_of: HashMap<&MessageId, usize> =
        turns.iter().enumerate().flat_map(|(index, turn)| turn.iter().map(move |step| (step, index))).collect();
    let mut sorted = vec![Vec::new(); turns.len()];
    for record in records {
        if let Some(index) = turn_of.get(&record.step) {
            sorted[*index].push(record);
        }
    }
    sorted
}

fn unavailable(error: io::Error) -> Error {
    let advice = "Nothing was changed. Check that the disk has room; `lanyard debug paths` shows the folder.";
    Error::new(ErrorKind::Storage, format!("Cannot use the snapshots in Lanyard's data folder: {error}. {advice}"))
}
