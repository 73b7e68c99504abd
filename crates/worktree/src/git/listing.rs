//! Reads git's index file, in versions 2 to 4, as `gitformat-index(5)` describes it.

use std::cmp::Ordering;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use rustix::fs::OFlags;

use crate::digest::Digest;
use crate::disk::{self, Stamp};

/// The tracked files, sorted by name.
#[derive(Default)]
pub(crate) struct Listing {
    names: Vec<u8>,
    files: Vec<Tracked>,
    /// When the index was written.
    written: i64,
}

pub(crate) struct Tracked {
    name: Range<usize>,
    pub id: Digest,
    /// Git knew the file to match the object when it had this change time, write time, inode and size.
    seen: Option<(i64, i64, u32, u32)>,
    /// An entry for `git add -N`, a conflict or a sparse checkout need not have an object here.
    has_object: bool,
}

impl Listing {
    pub(crate) fn read(path: &Path, id_length: usize) -> Option<Self> {
        let (mut file, metadata) = disk::open(path, OFlags::empty()).ok()?;
        let mut bytes = Vec::new();
        file.by_ref().take(1 << 30).read_to_end(&mut bytes).ok()?;
        let mut listing = Self::parse(Reader(&bytes), id_length)?;
        listing.written = Stamp::of(&metadata)?.modified;
        // A split index keeps most names in a second file. Those files count as untracked, and are copied.
        listing.files.retain(|file| !file.name.is_empty());
        Some(listing)
    }

    fn parse(mut reader: Reader<'_>, id_length: usize) -> Option<Self> {
        const ASSUME_UNCHANGED: u16 = 0x8000;
        const EXTENDED: u16 = 0x4000;
        const STAGE: u16 = 0x3000;

        let (signature, version, count) = (reader.take(4)?, reader.word()?, reader.word()?);
        if signature != b"DIRC" || !(2..=4).contains(&version) {
            return None;
        }
        let mut listing = Self::default();
        let mut previous = 0..0;
        for _ in 0..count {
            let left = reader.0.len();
            let (changed, modified) = (reader.time()?, reader.time()?);
            let (_device, inode, _mode_and_owner) = (reader.word()?, reader.word()?, reader.take(12)?);
            let (size, id, flags) = (reader.word()?, Digest::from_bytes(reader.take(id_length)?)?, reader.half()?);
            let extended = if flags & EXTENDED == 0 { 0 } else { reader.half()? };

            let start = listing.names.len();
            if version == 4 {
                let shared = previous.len().checked_sub(reader.offset()?).filter(|shared| *shared <= 4096)?;
                listing.names.extend_from_within(previous.start..previous.start + shared);
            }
            let length = reader.0.iter().position(|byte| *byte == 0)?;
            listing.names.extend_from_slice(reader.take(length)?);
            reader.take(if version == 4 { 1 } else { 8 - (left - reader.0.len()) % 8 })?;
            previous = start..listing.names.len();

            let seen = (flags & ASSUME_UNCHANGED == 0).then_some((changed, modified, inode, size));
            let has_object = flags & STAGE == 0 && extended == 0;
            listing.files.push(Tracked { name: previous.clone(), id, seen, has_object });
        }
        Some(listing)
    }

    /// The entry of a file whose object git holds.
    pub(crate) fn get(&self, name: &[u8]) -> Option<&Tracked> {
        self.first_from(name).filter(|file| self.name(file) == name && file.has_object)
    }

    /// Whether the file is untouched since git last compared it with its object.
    pub(crate) fn vouches_for(&self, file: &Tracked, stamp: &Stamp) -> bool {
        let unchanged = file.seen == Some((stamp.changed, stamp.modified, stamp.inode as u32, stamp.size as u32));
        // A write in the same tick as the index's may have come after git looked.
        unchanged && stamp.changed < self.written
    }

    pub(crate) fn has_at_or_under(&self, name: &[u8]) -> bool {
        let folder = [name, b"/"].concat();
        self.first_from(name).is_some_and(|file| self.name(file) == name)
            || self.first_from(&folder).is_some_and(|file| self.name(file).starts_with(&folder))
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = Digest> {
        self.files.iter().map(|file| file.id)
    }

    pub(crate) fn names_not_shared_with<'a>(&'a self, other: &'a Self) -> Vec<&'a [u8]> {
        let [mut ours, mut theirs] =
            [self, other].map(|listing| listing.files.iter().map(move |file| listing.name(file)).peekable());
        let mut names = Vec::new();
        while let (Some(our), Some(their)) = (ours.peek(), theirs.peek()) {
            match our.cmp(their) {
                Ordering::Less => names.extend(ours.next()),
                Ordering::Greater => names.extend(theirs.next()),
                Ordering::Equal => _ = (ours.next(), theirs.next()),
            }
        }
        names.extend(ours.chain(theirs));
        names
    }

    fn first_from(&self, name: &[u8]) -> Option<&Tracked> {
        self.files.get(self.files.partition_point(|file| self.name(file) < name))
    }

    fn name(&self, file: &Tracked) -> &[u8] {
        &self.names[file.name.clone()]
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn half(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    fn word(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    fn time(&mut self) -> Option<i64> {
        Some(disk::nanoseconds(self.word()?.into(), self.word()?.into()))
    }

    /// Git's variable-length integer, in which each further byte also adds one.
    fn offset(&mut self) -> Option<usize> {
        let mut value = 0_usize;
        loop {
            let byte = self.take(1)?[0];
            value |= usize::from(byte & 0x7f);
            if byte & 0x80 == 0 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(0x80)?;
        }
    }
}
