//! Works out what an undo or redo would do to each path, without doing it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use lanyard_protocol::OnConflict;

use super::doubt::Doubts;
use super::{Direction, Reversal, by_turn};
use crate::digest::Digest;
use crate::disk::{Kind, Stamp};
use crate::snapshot::{Cause, Change, Content, Gap, Record, Snapshots, Version, is_same};

#[derive(Default)]
pub(super) struct Plan {
    pub moves: BTreeMap<PathBuf, Move>,
    pub conflicts: BTreeSet<PathBuf>,
    pub notes: Vec<String>,
    /// Earlier versions to set aside, of changes that undo leaves.
    pub spares: Vec<(PathBuf, Digest)>,
}

/// The way of one path from what is on disk to what it should be.
#[derive(Default)]
pub(super) struct Move {
    pub stamp: Option<Stamp>,
    pub found: Option<Version>,
    pub wanted: Option<Version>,
    /// Each turn's share of the way, by its place in the request.
    pub legs: Vec<(usize, Option<Version>, Option<Version>)>,
    /// Versions on the way that are the user's, or may be.
    pub precious: Vec<Version>,
    conflict: bool,
    /// It is a folder whose contents snapshots leave out.
    closed: bool,
}

/// What a turn last did to a path: the sum of its steps, or its latest undo or redo.
struct Effect {
    cause: Cause,
    before: Option<Version>,
    after: Option<Version>,
    sets_mode: bool,
    /// The states that nobody else's work is in. A crash can leave the file at any of them.
    own: Vec<Option<Version>>,
    /// What someone else made of the file between two steps.
    foreign: Vec<Option<Version>>,
    /// What commands left, which can hold a save by the user at the same time.
    from_commands: Vec<Version>,
}

impl Plan {
    pub(super) fn new(snapshots: &mut Snapshots, request: &Reversal<'_>) -> io::Result<Self> {
        let mut plan = Self::default();
        let records = snapshots.records.read(request.session)?;
        let mut turns: Vec<_> = by_turn(records, request.turns).into_iter().enumerate().collect();
        let mut doubts = Doubts::default();
        if request.direction == Direction::Undo {
            let records = turns.iter().flat_map(|(_, records)| records);
            plan.notes.extend(records.clone().flat_map(|record| record.notes.clone()).collect::<BTreeSet<_>>());
            doubts = Doubts::new(snapshots, records);
            turns.reverse();
        }
        for (turn, mut records) in turns {
            records.retain(|record| record.cause != Cause::Job);
            // What is on disk can only be compared with a version that is stored the same way.
            for Change { path, before, after } in records.iter_mut().flat_map(|record| &mut record.changes) {
                for version in [before, after].into_iter().flatten() {
                    if matches!(version.content, Content::Git(_)) && Stamp::at(path).is_some() {
                        snapshots.copy_out_of_git(path, version);
                    }
                }
            }
            for (path, effect) in effects(records) {
                let step = match plan.moves.entry(path) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        let (stamp, found) = snapshots.look(new.key(), &effect.own)?.unzip();
                        new.insert(Move { stamp, found, wanted: found, ..Move::default() })
                    }
                };
                step.extend(turn, effect, request.direction);
            }
        }
        plan.leave_out_what_was_not_kept(snapshots);
        plan.settle_conflicts(request.on_conflict);
        plan.add_missing_folders(request.direction);
        doubts.add_to(&mut plan, snapshots)?;
        Ok(plan)
    }

    fn leave_out_what_was_not_kept(&mut self, snapshots: &mut Snapshots) {
        let (mut lost, mut left): (Vec<(PathBuf, Gap)>, Vec<_>) = (Vec::new(), Vec::new());
        for (path, step) in &mut self.moves {
            if step.is_done() {
                // Someone has done it by hand already, and a redo must not take that back.
                if std::mem::take(&mut step.conflict) {
                    step.legs.iter_mut().for_each(|leg| (leg.1, leg.2) = (step.found, step.found));
                }
                continue;
            }
            match step.wanted {
                Some(wanted) => lost.extend(snapshots.read(path, &wanted).err().map(|gap| (path.clone(), gap))),
                // It may be the only copy of something, under a new name.
                None => left.extend(
                    step.found
                        .and_then(|found| found.gap())
                        .or(step.closed.then_some(Gap::ClosedFolder))
                        .map(|gap| (path.clone(), gap)),
                ),
            }
        }
        for (lead, gaps) in [("Not restored:", lost), ("Not removed:", left)] {
            self.notes.extend(snapshots.describe(lead, gaps.iter().map(|(path, gap)| (path.as_path(), *gap))));
            gaps.iter().for_each(|(path, _)| _ = self.moves.remove(path));
        }
    }

    fn settle_conflicts(&mut self, on_conflict: OnConflict) {
        self.conflicts = self.moves.iter().filter(|(_, step)| step.conflict).map(|(path, _)| path.clone()).collect();
        if on_conflict == OnConflict::Skip {
            self.moves.retain(|_, step| !step.conflict);
        }
        // Parents come first, so leaving one out is seen by all that needs it.
        for path in self.moves.keys().cloned().collect::<Vec<_>>() {
            if self.is_blocked(&path) {
                self.moves.remove(&path);
                self.conflicts.insert(path);
            }
        }
    }

    /// A folder that has to be made for a file's sake is a move too, so that the way back removes it.
    fn add_missing_folders(&mut self, direction: Direction) {
        let wanted = self.moves.iter().filter(|(_, step)| step.wanted.is_some() && step.found.is_none());
        let mut needs: Vec<_> = wanted.filter_map(|(path, step)| Some((path.clone(), step.legs.first()?.0))).collect();
        // The folder goes with the turn that needs it first, which on the way back needs it last.
        needs.sort_by_key(|(_, turn)| if direction == Direction::Undo { usize::MAX - turn } else { *turn });
        let made = Some(Version::planned(Kind::Folder, 0, Content::None));
        for (path, turn) in needs {
            for folder in path.ancestors().skip(1).take_while(|folder| Stamp::at(folder).is_none()) {
                let making = || Move { wanted: made, legs: vec![(turn, None, made)], ..Move::default() };
                self.moves.entry(folder.to_owned()).or_insert_with(making);
            }
        }
    }

    /// Whether something that the plan does not own is in the way. Not even overwriting removes that.
    fn is_blocked(&self, path: &Path) -> bool {
        let Some(step) = self.moves.get(path).filter(|step| !step.is_done()) else { return false };
        let Some(wanted) = step.wanted else { return false };
        let is_folder = |version: Option<Version>| version.is_some_and(|version| version.kind == Kind::Folder);
        let mut above: Vec<&Path> = path.ancestors().skip(1).collect();
        while let Some(folder) = above.pop() {
            match (self.moves.get(folder), Stamp::at(folder)) {
                (Some(parent), _) if !is_folder(parent.wanted.or(parent.found)) => return true,
                // All below is made afresh.
                (Some(parent), _) if !is_folder(parent.found) => break,
                (None, Some(stamp)) if stamp.kind != Kind::Folder => return true,
                _ => {}
            }
        }
        is_folder(step.found) && wanted.kind != Kind::Folder && !self.empties(path)
    }

    fn empties(&self, folder: &Path) -> bool {
        fs::read_dir(folder).into_iter().flatten().flatten().all(|entry| {
            self.moves.get(&entry.path()).is_some_and(|step| step.wanted.is_none())
                && (!entry.file_type().is_ok_and(|kind| kind.is_dir()) || self.empties(&entry.path()))
        })
    }
}

impl Move {
    fn extend(&mut self, turn: usize, effect: Effect, direction: Direction) {
        let now = self.wanted;
        match (direction, effect.cause) {
            // It was recorded, but a crash or an error may have come before it was done.
            (Direction::Undo, Cause::Undo) | (Direction::Redo, Cause::Redo) => {
                if is_same(now, effect.before) && now.map(|now| now.mode) == effect.before.map(|before| before.mode) {
                    self.wanted = effect.after;
                }
                return;
            }
            (Direction::Redo, Cause::Undo) | (Direction::Undo, _) => {}
            (Direction::Redo, _) => return,
        }
        self.closed |= effect.after.is_some_and(|after| after.gap() == Some(Gap::ClosedFolder));
        let mut target = effect.before;
        if is_same(effect.before, effect.after) && effect.foreign.is_empty() && !effect.sets_mode {
            // The turn came to nothing here, so what has happened since stands.
            target = now;
        } else {
            let mode_is_own = |now: Version| effect.own.iter().flatten().any(|own| own.mode == now.mode);
            let is_own =
                effect.own.iter().any(|own| is_same(*own, now)) && (!effect.sets_mode || now.is_none_or(mode_is_own));
            self.conflict |= !is_own || !effect.foreign.is_empty();
            self.precious.extend(now.filter(|_| !is_own));
            self.precious.extend(effect.foreign.iter().flatten().chain(&effect.from_commands));
        }
        // A mode that the turn did not set is the user's to keep.
        if let (Some(target), Some(now)) = (&mut target, now)
            && target.kind == now.kind
            && !effect.sets_mode
        {
            target.mode = now.mode;
        }
        self.legs.push((turn, now, target));
        self.wanted = target;
    }

    pub(super) fn is_done(&self) -> bool {
        is_same(self.found, self.wanted) && self.found.map(|found| found.mode) == self.wanted.map(|wanted| wanted.mode)
    }
}

fn effects(records: Vec<Record>) -> BTreeMap<PathBuf, Effect> {
    let mut effects: BTreeMap<PathBuf, Effect> = BTreeMap::new();
    for Record { cause, changes, .. } in records {
        for change in changes {
            let Change { path, before, after } = change.clone();
            let fresh = || Effect {
                cause,
                before,
                after: before,
                sets_mode: false,
                own: vec![before],
                foreign: Vec::new(),
                from_commands: Vec::new(),
            };
            let effect = effects.entry(path).or_insert_with(fresh);
            if matches!(cause, Cause::Undo | Cause::Redo) || effect.cause == Cause::Undo {
                *effect = fresh();
            }
            if !effect.own.iter().any(|own| is_same(*own, before)) {
                effect.foreign.push(before);
            }
            // A file that is deleted and made again can come back with another mode.
            let remade =
                before.is_none() && effect.before.zip(after).is_some_and(|(first, last)| first.mode != last.mode);
            effect.sets_mode |= change.sets_mode() || remade;
            (effect.cause, effect.after) = (cause, after);
            effect.own.push(after);
            effect.from_commands.extend(after.filter(|_| cause == Cause::Command));
        }
    }
    effects
}
