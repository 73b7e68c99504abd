//! What a fenced command may touch.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use lanyard_protocol::path::PathMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Everything may be read and nothing written, except as `paths` say.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// A mode covers all below its path, down to the next entry. Paths are absolute, with no link
    /// before their last part. One that does not exist is passed over.
    #[serde(serialize_with = "to_pairs", deserialize_with = "from_pairs")]
    pub paths: PathMap<Mode>,
    /// The [`Mode::Hidden`] paths for which `stat` is to go on working, as it does for [`Mode::Closed`] ones.
    pub lookalikes: BTreeSet<OsString>,
    pub network: Network,
    /// Whether servers on this machine that the command did not start are within reach. Seatbelt enforces
    /// this itself. On Linux it is the [`crate::Judge`] that tells such servers from the command's own.
    pub local_servers: bool,
    /// With [`Network::Proxy`]: whether the rules allow `localhost`. Only Seatbelt needs to know, since it has no
    /// private loopback interface to give.
    pub loopback: bool,
    /// Set if the judge is all that hides some file. Otherwise the opens that a C compiler makes for its headers
    /// are not watched: there are so many that it would slow a build down by a tenth.
    pub watch_every_read: bool,
    /// Where there is no Landlock to keep commands apart, they may look into each other (`ptrace`,
    /// `/proc/PID/root`) only if this number is equal. Otherwise a command could borrow the view of a more
    /// trusted one that is still running.
    pub group: u64,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            paths: PathMap::default(),
            lookalikes: BTreeSet::new(),
            network: Network::Open,
            local_servers: true,
            loopback: false,
            watch_every_read: false,
            group: 0,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    Write,
    Read,
    /// Files cannot be opened, but `stat` works. So a program that looks before it opens does make its attempt,
    /// where a [`Self::Hidden`] folder would seem empty to it. Inside a writable folder it gets a mask too.
    Closed,
    /// Covered by a mask, where there are mounts. The mask of a file is a regular file that nobody can open.
    Hidden,
    /// A socket, or a folder of them, that may not be connected to.
    Unreachable,
    /// A folder whose writes go to this [`crate::Scratch`] layer. Read-only where there are no overlays.
    Overlay(OsString),
    /// A file in whose place the command gets a writable one of its own, with this content.
    /// Read-only below the full level.
    Copy(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    #[default]
    Open,
    Closed,
    /// Only the [`crate::Proxy`] on this loopback port.
    Proxy(u16),
}

impl Bounds {
    /// The entry that decides about `path`.
    pub fn entry(&self, path: &Path) -> Option<(&Path, &Mode)> {
        self.paths.deepest(path)
    }

    pub fn mode(&self, path: &Path) -> &Mode {
        self.entry(path).map_or(&Mode::Read, |(_, mode)| mode)
    }

    /// The entries strictly below `folder`.
    pub fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a Path, &'a Mode)> {
        self.paths.below(folder).map(|(path, mode)| (path.as_path(), mode))
    }

    /// Whether a later command can have these very bounds. A layer or a proxy serves only one.
    pub(crate) fn can_recur(&self) -> bool {
        !matches!(self.network, Network::Proxy(_)) && !self.paths.values().any(|mode| matches!(mode, Mode::Overlay(_)))
    }

    /// The entries that differ from what is around them, outermost first.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (&Path, &Mode)> {
        let around = |path: &Path| path.parent().map_or(&Mode::Read, |parent| self.mode(parent));
        self.paths.iter().map(|(path, mode)| (path.as_path(), mode)).filter(move |(path, mode)| *mode != around(path))
    }

    /// The writable folders that must keep their names, because renaming one would carry `path` out
    /// from under its entry.
    pub(crate) fn pins<'a>(&self, protected: impl Iterator<Item = &'a Path>) -> BTreeSet<&'a Path> {
        let movable = |folder: &&Path| folder.parent().is_some_and(|parent| *self.mode(parent) == Mode::Write);
        protected.flat_map(|path| path.ancestors().skip(1).take_while(movable)).collect()
    }
}

// JSON has no form for a path that is not UTF-8, but it has one for an `OsStr`.
fn to_pairs<S: Serializer>(paths: &PathMap<Mode>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|(path, mode)| (path.as_os_str(), mode)))
}

fn from_pairs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathMap<Mode>, D::Error> {
    let pairs = Vec::<(OsString, Mode)>::deserialize(deserializer)?;
    Ok(pairs.into_iter().map(|(path, mode)| (path.into(), mode)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds() -> Bounds {
        let paths = [
            ("/etc", Mode::Read),
            ("/tmp", Mode::Write),
            ("/tmp/p", Mode::Write),
            ("/tmp/p/a/b/locked", Mode::Read),
            ("/tmp/p/a/b/locked/deep/secret", Mode::Hidden),
        ];
        Bounds { paths: paths.into_iter().map(|(path, mode)| (path.into(), mode)).collect(), ..Bounds::default() }
    }

    #[test]
    fn entries_that_change_nothing_are_not_steps() {
        let bounds = bounds();
        let steps: Vec<_> = bounds.steps().map(|(path, _)| path).collect();
        assert_eq!(steps, ["/tmp", "/tmp/p/a/b/locked", "/tmp/p/a/b/locked/deep/secret"].map(Path::new));
    }

    #[test]
    fn only_folders_that_could_be_renamed_are_pinned() {
        let bounds = bounds();
        let pins = Vec::from_iter(bounds.pins(bounds.steps().map(|(path, _)| path)));
        assert_eq!(pins, ["/tmp/p", "/tmp/p/a", "/tmp/p/a/b"].map(Path::new));
    }
}
