//! One state of one path. These types are stored, so a change here is a change to the stored format.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::disk::{Kind, Stamp};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    pub modified: i64,
    pub inode: u64,
    /// It has further hard links.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub linked: bool,
    pub content: Content,
}

/// Where a file's bytes, or a link's target, can be had.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    /// A folder has none.
    None,
    Stored(Digest),
    Git(Digest),
    Missing(Gap),
}

/// Why something was not kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Gap {
    /// Left out on purpose, which is not worth telling anyone.
    Excluded,
    ClosedFolder,
    TooLarge,
    TooMany,
    Unreadable,
    NoRoom,
    Gone,
}

impl Gap {
    pub(crate) fn reason(self) -> String {
        match self {
            Self::Excluded => "left out of snapshots".into(),
            Self::ClosedFolder => "snapshots leave out .git, build, dependency and huge ignored folders".into(),
            Self::TooLarge => format!("larger than {} MB", super::LARGEST_FILE_BYTES >> 20),
            Self::TooMany => format!("more than {} MB had to be copied at once", super::MOST_BYTES_AT_ONCE >> 20),
            Self::Unreadable => "not readable".into(),
            Self::NoRoom => "the snapshot could not be saved; is the disk full?".into(),
            Self::Gone => "the snapshot is no longer there".into(),
        }
    }
}

impl Version {
    pub(crate) fn new(stamp: &Stamp, content: Content) -> Self {
        let Stamp { kind, mode, size, modified, inode, linked, .. } = *stamp;
        Self { kind, mode, size, modified, inode, linked, content }
    }

    /// A version of a path that is yet to be written.
    pub(crate) fn planned(kind: Kind, size: u64, content: Content) -> Self {
        let mode = if kind == Kind::Folder { 0o755 } else { 0o644 };
        Self { kind, mode, size, modified: 0, inode: 0, linked: false, content }
    }

    /// Whether it is a state of the hard-linked file that `stamp` describes, and so is restored in place.
    pub(crate) fn is_shared_with(&self, stamp: &Stamp) -> bool {
        self.linked && stamp.linked && self.inode == stamp.inode
    }

    pub(crate) fn gap(&self) -> Option<Gap> {
        match self.content {
            Content::Missing(gap) => Some(gap),
            _ => None,
        }
    }
}

/// Whether two states are known to hold the same, whatever their modes. `None` is an absent file.
pub(crate) fn is_same(a: Option<Version>, b: Option<Version>) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
    match (a.content, b.content) {
        _ if a.kind != b.kind => false,
        _ if a.kind == Kind::Folder => true,
        (Content::Missing(_), _) | (_, Content::Missing(_)) => {
            (a.inode, a.size, a.modified) == (b.inode, b.size, b.modified)
        }
        (a, b) => a == b,
    }
}
