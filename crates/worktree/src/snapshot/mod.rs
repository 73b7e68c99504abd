//! Snapshots: the state of each changed path before and after a step.
//!
//! File tools say what they change. For commands, every entry of the index knows where its bytes can be
//! had (the baseline), and what the index sees change while a command runs is recorded as that command's.

mod aside;
mod baseline;
mod blobs;
mod manifest;
mod records;
mod version;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use lanyard_protocol::text::name_paths;
use lanyard_protocol::{MessageId, SessionId};

pub(crate) use self::aside::Aside;
use self::blobs::{Blobs, footprint};
use self::manifest::Manifest;
use self::records::Records;
pub(crate) use self::records::{Cause, Change, Record};
pub(crate) use self::version::{Content, Gap, Version, is_same};
use crate::Options;
use crate::disk::{self, Kind, Stamp};
use crate::git::Objects;
use crate::index::{Entry, Index};
use crate::write::{Slot, WriteError};

/// At this size the oldest snapshots are dropped, down to half of it.
pub(crate) const QUOTA_BYTES: u64 = 1 << 30;
pub(crate) const LARGEST_FILE_BYTES: u64 = 32 << 20;
const MOST_BYTES_AT_ONCE: u64 = 256 << 20;

pub(crate) struct Snapshots {
    pub root: PathBuf,
    pub enabled: bool,
    data: PathBuf,
    quota: u64,
    pub blobs: Blobs,
    pub records: Records,
    pub manifest: Manifest,
    objects: Objects,
    ignore: Vec<String>,
    /// `ignore`, once compiled.
    excluded: Option<Option<Gitignore>>,
    /// The ledger's count at the last baseline.
    sweeps: Option<u64>,
    pub wants_sweep: bool,
    /// The commands that are running, oldest first.
    pub commands: Vec<Running>,
    pub jobs: Vec<RunningJob>,
}

pub(crate) struct RunningJob {
    pub id: u64,
    pub session: SessionId,
    /// The session's latest step to touch files, so that the job's changes fall in the turn that they came in.
    pub step: MessageId,
}

pub(crate) struct Running {
    pub id: u64,
    pub session: SessionId,
    pub step: MessageId,
    /// All that changed while it ran. Commands that overlap each see what the other did.
    pub seen: BTreeMap<PathBuf, Change>,
    pub failure: Option<io::Error>,
}

impl Snapshots {
    pub(crate) fn new(options: &Options, quota: u64) -> Self {
        let folder = options.data.join("snapshots");
        let blobs = Blobs::new(folder.join("blobs"));
        Self {
            root: options.root.clone(),
            enabled: options.snapshots,
            data: options.data.clone(),
            quota,
            records: Records::new(folder.join("records")),
            manifest: Manifest::new(folder.join("manifests")),
            objects: Objects::new(blobs.folder().join(disk::temporary_name())),
            blobs,
            ignore: options.ignore.clone(),
            excluded: None,
            sweeps: None,
            wants_sweep: false,
            commands: Vec::new(),
            jobs: Vec::new(),
        }
    }

    pub(crate) fn enter(&mut self) {
        if self.enabled && self.commands.is_empty() {
            // If the data folder cannot be used, saving the first snapshot says so.
            let _ = self.blobs.hold();
        }
    }

    pub(crate) fn leave(&mut self) {
        self.objects.rest();
        if self.commands.is_empty() && (self.blobs.release().bytes > self.quota || self.wants_sweep) {
            let room = if std::mem::take(&mut self.wants_sweep) { self.quota } else { self.quota / 2 };
            self.blobs.sweep(|| self.records.newest_blobs(room));
        }
    }

    pub(crate) fn record(&self, session: &SessionId, record: Record) -> io::Result<()> {
        if self.enabled { self.records.append(session, &[record]) } else { Ok(()) }
    }

    /// Records that a command or a job has started or ended.
    pub(crate) fn mark(
        &self,
        session: &SessionId,
        step: &MessageId,
        cause: Cause,
        notes: Vec<String>,
    ) -> io::Result<()> {
        self.record(session, Record { notes, manifest: Some(self.manifest.id), ..Record::new(step, cause, Vec::new()) })
    }

    pub(crate) fn newest_command(&self) -> Option<usize> {
        self.commands.len().checked_sub(1)
    }

    pub(crate) fn is_watching(&self) -> bool {
        !self.commands.is_empty() || !self.jobs.is_empty()
    }

    /// Takes in what has changed. Apart from the paths in `own`, it is recorded for the command at `owner`,
    /// or else for the running jobs. With neither it is the user's, and only moves the baseline.
    pub(crate) fn settle(&mut self, index: &mut Index, owner: Option<usize>, own: &HashSet<&Path>) {
        let displaced = index.take_displaced();
        for (path, old) in &displaced {
            if let Some(Entry { content: Some(Content::Stored(_)), .. }) = old {
                self.manifest.note(path.clone(), None);
            }
        }
        self.complete_baseline(index);
        if owner.is_some() || !self.jobs.is_empty() {
            let changes = self.changes(index, displaced.into_iter().filter(|(path, _)| !own.contains(path.as_path())));
            self.attribute(changes, owner);
        }
        // The blobs that it names went to the same disk, and a failure there is reported.
        let _ = self.manifest.save();
        self.renew_spares(index);
    }

    fn attribute(&mut self, mut changes: Vec<Change>, owner: Option<usize>) {
        for command in &mut self.commands {
            for change in &changes {
                command.seen.entry(change.path.clone()).or_insert_with(|| change.clone()).after = change.after;
            }
        }
        changes.retain(|change| !is_excluded(change));
        if changes.is_empty() {
            return;
        }
        if let Some(owner) = owner {
            let command = &self.commands[owner];
            if let Err(error) = self.record(&command.session, Record::new(&command.step, Cause::Command, changes)) {
                self.commands[owner].failure = Some(error);
            }
            return;
        }
        let steps: BTreeMap<_, _> = self.jobs.iter().map(|job| (&job.session, &job.step)).collect();
        for (session, step) in steps {
            // Nobody waits for this. A disk that is full shows at the next step.
            let _ = self.record(session, Record::new(step, Cause::Job, changes.clone()));
        }
    }

    fn changes(&mut self, index: &Index, displaced: impl Iterator<Item = (PathBuf, Option<Entry>)>) -> Vec<Change> {
        let version = |entry: &Entry| Version::new(&entry.stamp, entry.content.unwrap_or(Content::Missing(Gap::Gone)));
        let mut room = MOST_BYTES_AT_ONCE;
        let mut changes = Vec::new();
        for (path, old) in displaced {
            let mut change = Change { before: old.as_ref().map(version), after: index.entry(&path).map(version), path };
            if change.is_empty() {
                continue;
            }
            // Git may prune these objects one day, so they are copied out now. Past the limit they stay
            // references, which is better than nothing.
            for version in [&mut change.before, &mut change.after].into_iter().flatten() {
                if matches!(version.content, Content::Git(_)) && footprint(version.size) <= room {
                    room -= footprint(version.size);
                    self.copy_out_of_git(&change.path, version);
                }
            }
            changes.extend((!change.is_empty()).then_some(change));
        }
        changes
    }

    pub(crate) fn copy_out_of_git(&mut self, path: &Path, version: &mut Version) {
        if let Content::Git(_) = version.content {
            version.content = match self.read(path, version) {
                Ok(bytes) => self.blobs.put(&bytes).map_or(version.content, Content::Stored),
                Err(gap) => Content::Missing(gap),
            };
        }
    }

    /// The bytes of `version`, a state of `path`.
    pub(crate) fn read(&mut self, path: &Path, version: &Version) -> Result<Vec<u8>, Gap> {
        match version.content {
            Content::None => Ok(Vec::new()),
            Content::Stored(digest) => self.blobs.get(digest).ok_or(Gap::Gone),
            Content::Git(id) => self.objects.read(path, id, version.size).ok_or(Gap::Gone),
            Content::Missing(gap) => Err(gap),
        }
    }

    pub(crate) fn store(&mut self, bytes: &[u8]) -> io::Result<Content> {
        if self.enabled { self.blobs.put(bytes).map(Content::Stored) } else { Ok(Content::Missing(Gap::Excluded)) }
    }

    /// What is at `path` now, with its content stored. Nothing is there if the way leads through a link.
    ///
    /// File tools store files that are too large for a command's snapshot. Such a file can only be compared
    /// with the `known` versions if it is stored as well.
    pub(crate) fn look(&mut self, path: &Path, known: &[Option<Version>]) -> io::Result<Option<(Stamp, Version)>> {
        let Some(stamp) = Slot::open(path, None).ok().and_then(|_| Stamp::at(path)) else { return Ok(None) };
        let stored = known.iter().flatten().filter(|version| matches!(version.content, Content::Stored(_)));
        let largest = stored.map(|version| version.size).fold(LARGEST_FILE_BYTES, u64::max);
        let content = match disk::content(path, stamp.kind, largest) {
            Ok(_) if stamp.kind == Kind::Folder => Content::None,
            Ok(bytes) => self.store(&bytes)?,
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Content::Missing(Gap::TooLarge),
            Err(_) => Content::Missing(Gap::Unreadable),
        };
        Ok(Some((stamp, Version::new(&stamp, content))))
    }

    /// Puts `version` in place of what `old` describes, which must be empty if it is a folder.
    pub(crate) fn put(&mut self, path: &Path, old: Option<Stamp>, version: &Version) -> Result<(), WriteError> {
        let bytes = self.read(path, version).map_err(|gap| io::Error::other(gap.reason()))?;
        let slot = Slot::open(path, Some(&mut Vec::new()))?;
        match (old, version.kind) {
            (Some(old @ Stamp { kind: Kind::File, .. }), Kind::File) if version.is_shared_with(&old) => {
                return slot.overwrite(&old, &bytes, version.mode);
            }
            (Some(old @ Stamp { kind: Kind::File, .. }), Kind::File) => {
                return slot.replace(&old, &bytes, version.mode, self.blobs.folder());
            }
            (Some(Stamp { kind: Kind::Folder, .. }), Kind::Folder) | (None, _) => {}
            (Some(old), _) => slot.remove(&old)?,
        }
        match version.kind {
            Kind::File => slot.create(&bytes, Some(version.mode)),
            Kind::Link => slot.link_to(&bytes),
            Kind::Folder => slot.make_folder(version.mode),
        }
    }

    pub(crate) fn aside(&self) -> Aside {
        Aside::new(&self.root, &self.data.join("set-aside"))
    }

    /// A sentence for each reason, which starts with `lead` and names the first few paths.
    pub(crate) fn describe<'a>(&self, lead: &str, gaps: impl IntoIterator<Item = (&'a Path, Gap)>) -> Vec<String> {
        let mut groups: BTreeMap<Gap, Vec<&Path>> = BTreeMap::new();
        gaps.into_iter().for_each(|(path, gap)| groups.entry(gap).or_default().push(path));
        groups.into_iter().map(|(gap, paths)| format!("{lead} {} ({}).", self.name(&paths), gap.reason())).collect()
    }

    pub(crate) fn name(&self, paths: &[&Path]) -> String {
        const MOST_NAMED: usize = 5;
        name_paths(paths, &self.root, MOST_NAMED)
    }
}

impl Change {
    pub(crate) fn is_empty(&self) -> bool {
        is_same(self.before, self.after) && !self.sets_mode()
    }

    pub(crate) fn sets_mode(&self) -> bool {
        self.before.zip(self.after).is_some_and(|(before, after)| before.mode != after.mode)
    }
}

fn is_excluded(change: &Change) -> bool {
    [change.before, change.after].iter().flatten().all(|version| version.gap() == Some(Gap::Excluded))
}

#[cfg(test)]
mod tests {
    use lanyard_protocol::OnConflict;

    use super::*;
    use crate::{Direction, Reversal, Worktree};

    #[test]
    fn the_oldest_snapshots_give_way_to_the_quota() {
        const QUOTA: u64 = 10 * 4096;
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let options = Options { data: root.join("data"), root, snapshots: true, ..Options::default() };
        let (worktree, session, file) = (Worktree::new(options.clone()), "session".into(), options.root.join("file"));
        *worktree.snapshots.lock() = Snapshots::new(&options, QUOTA);

        let turns: Vec<Vec<MessageId>> = (0..30).map(|_| vec![MessageId::generate()]).collect();
        std::fs::write(&file, [0]).unwrap();
        for (old, turn) in (0..).zip(&turns) {
            worktree.journal(&session, &turn[0]).write(&file, Some(&[old]), &[old + 1]).unwrap();
            assert!(options.data.join("snapshots/blobs").read_dir().unwrap().count() as u64 * 4096 <= QUOTA);
        }
        let undo = |turns| {
            let (direction, on_conflict) = (Direction::Undo, OnConflict::Stop);
            let report =
                worktree.reverse(&Reversal { session: &session, turns, direction, preview: false, on_conflict });
            (report.unwrap().notes.concat(), std::fs::read(&file).unwrap()[0])
        };
        assert_eq!(undo(&turns[27..]), (String::new(), 27));
        assert_eq!(undo(&turns[..27]), ("Not restored: file (the snapshot is no longer there).".into(), 27));
    }
}
