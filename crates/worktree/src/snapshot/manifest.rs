//! Which blob holds each file that the baseline had to copy. The index knows that too, but it dies with
//! the process, and a command that is running then may already have changed the only other copy.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::records::{any_path, open_to_append, read_lines};
use crate::digest::Digest;

/// One process's list. It is only appended to, and the last line about a path holds.
pub(crate) struct Manifest {
    folder: PathBuf,
    pub id: u32,
    file: Option<File>,
    unsaved: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Line(#[serde(with = "any_path")] PathBuf, Option<Digest>);

impl Manifest {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, id: fastrand::u32(..), file: None, unsaved: Vec::new() }
    }

    pub(super) fn note(&mut self, path: PathBuf, blob: Option<Digest>) {
        self.unsaved.push(b'\n');
        // Neither a path nor a digest can fail to be written to memory.
        let _ = serde_json::to_writer(&mut self.unsaved, &Line(path, blob));
    }

    pub(super) fn save(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.unsaved);
        if lines.is_empty() {
            return Ok(());
        }
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                super::aside::remove_expired(&self.folder);
                open_to_append(&self.path(self.id))?
            }
        };
        self.file.insert(file).write_all(&lines)
    }

    /// The list that the process with this id has left.
    pub(crate) fn read(&self, id: u32) -> io::Result<impl Iterator<Item = (PathBuf, Digest)> + use<>> {
        let last: BTreeMap<_, _> =
            read_lines(&self.path(id))?.into_iter().map(|Line(path, blob)| (path, blob)).collect();
        Ok(last.into_iter().filter_map(|(path, blob)| Some((path, blob?))))
    }

    pub(crate) fn discard(&mut self) {
        if self.file.take().is_some() {
            let _ = fs::remove_file(self.path(self.id));
        }
    }

    fn path(&self, id: u32) -> PathBuf {
        self.folder.join(format!("{id:08x}.jsonl"))
    }
}
