//! What a view was built from, since it may serve another command only if none of that has changed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{AtFlags, Stat, fstat, statat};

use super::mount;
use crate::{Bounds, Mode};

/// Device and inode. A number is only reused after a removal, which the view's own mount table shows.
type Identity = Option<(u64, u64)>;

pub struct Sources {
    /// Leads past the view. It closes when a command is executed, and no command can look into its keeper.
    root: File,
    mount_table: File,
    places: Vec<(PathBuf, Identity)>,
    /// What must not change at all, with the time of its last change. Landlock was told the names in the folders
    /// above a closed one, and would refuse a new one. A lookalike shows what was there when it was made.
    fixed: Vec<(PathBuf, Option<(i64, i64)>)>,
}

impl Sources {
    /// Must come before the keeper leaves the holder's mount namespace.
    pub fn take(bounds: &Bounds) -> io::Result<Self> {
        let (root, mount_table) = (File::open("/")?, File::open("/proc/self/mountinfo")?);
        let steps = || bounds.steps().map(|(path, _)| path);
        // Like the view, this passes over a path with a link on the way.
        let identify = |place: OwnedFd| fstat(place).map(identity);
        let place = |path: &Path| Ok((path.to_owned(), mount::locate(path)?.map(identify).transpose()?));
        let places = steps().chain(bounds.pins(steps())).map(place).collect::<io::Result<_>>()?;
        let closed = bounds.steps().filter(|(_, mode)| **mode == Mode::Closed);
        let above: BTreeSet<_> = closed.flat_map(|(path, _)| path.ancestors()).collect();
        let listed = above.into_iter().filter(|folder| *bounds.mode(folder) == Mode::Read);
        let fixed = listed.chain(bounds.lookalikes.iter().map(Path::new));
        let fixed = fixed.map(|path| (path.to_owned(), last_change(&root, path))).collect();
        Ok(Self { root, mount_table, places, fixed })
    }

    /// Ready when something has been mounted or unmounted on the machine.
    pub fn watched(&self) -> PollFd<'_> {
        PollFd::new(&self.mount_table, PollFlags::PRI)
    }

    /// Whether each path still names the same file, or still none.
    pub fn is_unchanged(&self) -> bool {
        self.places.iter().all(|(path, then)| status(&self.root, path).map(identity) == *then)
            && self.fixed.iter().all(|(path, then)| last_change(&self.root, path) == *then)
    }
}

fn identity(status: Stat) -> (u64, u64) {
    (status.st_dev, status.st_ino)
}

fn last_change(root: &File, path: &Path) -> Option<(i64, i64)> {
    status(root, path).map(|status| (status.st_ctime, status.st_ctime_nsec as i64))
}

fn status(root: &File, path: &Path) -> Option<Stat> {
    statat(root, path.strip_prefix("/").ok()?, AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW).ok()
}
