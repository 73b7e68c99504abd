//! File contents by hash, shared by every session and process of a project.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::digest::Digest;
use crate::disk;

pub(crate) struct Blobs {
    folder: PathBuf,
    /// Locked shared while blobs are in use, and exclusively to delete them. It holds a `Ledger`.
    lock: Option<File>,
    added_bytes: u64,
}

#[derive(Default, Clone, Copy)]
pub(super) struct Ledger {
    /// How often blobs have been deleted. When it moves, a process checks those that it relies on.
    pub sweeps: u64,
    /// Processes add to it without taking turns, so it is an estimate until the next sweep.
    pub bytes: u64,
}

/// What a file of `size` bytes takes up on disk.
pub(crate) fn footprint(size: u64) -> u64 {
    size.max(1).next_multiple_of(4096)
}

impl Blobs {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, lock: None, added_bytes: 0 }
    }

    /// Anything else that is left in this folder is deleted by the next sweep.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    /// The size is checked, because a power cut can leave a new file short.
    pub(crate) fn has(&self, digest: Digest, size: u64) -> bool {
        self.path(digest).metadata().is_ok_and(|metadata| metadata.len() == size)
    }

    pub(crate) fn put(&mut self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.has(digest, bytes.len() as u64) {
            self.save_as(&self.path(digest), bytes)?;
            self.added_bytes += footprint(bytes.len() as u64);
        }
        Ok(digest)
    }

    pub(crate) fn get(&self, digest: Digest) -> Option<Vec<u8>> {
        fs::read(self.path(digest)).ok().filter(|bytes| Digest::of(bytes) == digest)
    }

    /// Writes a read-only file whole or not at all.
    pub(super) fn save_as(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let draft = self.folder.join(disk::temporary_name());
        disk::in_private_folder(&draft, || File::options().write(true).create_new(true).mode(0o400).open(&draft))
            .and_then(|mut file| file.write_all(bytes))
            .and_then(|()| fs::rename(&draft, path))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    pub(super) fn hold(&mut self) -> io::Result<()> {
        let path = self.folder.with_file_name("lock");
        let open = || File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path);
        let lock = match self.lock.take() {
            Some(lock) => lock,
            None => disk::in_private_folder(&path, open)?,
        };
        self.lock.insert(lock).lock_shared()
    }

    pub(super) fn release(&mut self) -> Ledger {
        let mut ledger = self.ledger();
        if self.added_bytes > 0 {
            ledger.bytes += std::mem::take(&mut self.added_bytes);
            self.save_ledger(ledger);
        }
        let _ = self.lock.as_ref().map(File::unlock);
        ledger
    }

    pub(super) fn ledger(&self) -> Ledger {
        let mut words = [[0; 8]; 2];
        let _ = self.lock.as_ref().map(|lock| lock.read_exact_at(words.as_flattened_mut(), 0));
        let [sweeps, bytes] = words.map(u64::from_le_bytes);
        Ledger { sweeps, bytes }
    }

    fn save_ledger(&self, ledger: Ledger) {
        let words = [ledger.sweeps, ledger.bytes].map(u64::to_le_bytes);
        let _ = self.lock.as_ref().map(|lock| lock.write_all_at(words.as_flattened(), 0));
    }

    /// Deletes all but the `wanted` blobs. Does nothing while another process is using blobs.
    pub(super) fn sweep(&mut self, wanted: impl FnOnce() -> io::Result<HashSet<Digest>>) {
        let Some(lock) = self.lock.as_ref().filter(|lock| lock.try_lock().is_ok()) else { return };
        if let Ok(wanted) = wanted() {
            let mut ledger = Ledger { sweeps: self.ledger().sweeps + 1, bytes: self.ledger().bytes };
            self.save_ledger(ledger);
            ledger.bytes = 0;
            for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
                if entry.file_name().to_str().and_then(Digest::parse).is_some_and(|digest| wanted.contains(&digest)) {
                    ledger.bytes += entry.metadata().map_or(0, |metadata| footprint(metadata.len()));
                } else {
                    let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
                }
            }
            self.save_ledger(ledger);
        }
        let _ = lock.unlock();
    }
}
