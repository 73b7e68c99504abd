//! The watcher's picture of the sandbox: what the bounds allow, and what of that the kernel would refuse anyway.

use std::path::Path;

use lanyard_protocol::FenceLevel;
use lanyard_protocol::path::{PathExt, PathMap, is_spelt_plainly};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::process::errno;
use super::resolve::Place;
use crate::{Action, Address, Bounds, Mode, Network};

/// Folders that only the system's package manager fills. Programs open dozens of files here as they start.
const SYSTEM: [&str; 7] =
    ["/usr/lib", "/usr/lib64", "/usr/share", "/usr/include", "/lib", "/lib64", "/etc/ld.so.cache"];

pub struct Walls {
    bounds: Bounds,
    pub level: FenceLevel,
    /// Those of [`SYSTEM`] about which the bounds say nothing.
    system: Vec<&'static Path>,
    /// What the watcher has made beside something hidden, where Landlock gives a new name no rights.
    made: PathMap<()>,
}

impl Walls {
    pub fn new(bounds: Bounds, level: FenceLevel) -> Self {
        let is_plain = |folder: &&Path| *bounds.mode(folder) == Mode::Read && bounds.below(folder).next().is_none();
        let system = SYSTEM.into_iter().map(Path::new).filter(is_plain).collect();
        Self { bounds, level, system, made: PathMap::default() }
    }

    /// Whether a name can be read without being resolved or judged.
    pub fn is_plain_system_file(&self, spelt: &Path) -> bool {
        is_spelt_plainly(spelt) && self.system.iter().any(|folder| spelt.is_in(folder))
    }

    /// Whether the judge is all that keeps the command from the user's servers.
    pub fn guard_servers(&self) -> bool {
        !self.bounds.local_servers
    }

    pub fn is_offline(&self) -> bool {
        self.level == FenceLevel::Full && self.bounds.network != Network::Open
    }

    /// A mask hides from the watcher too what is really there, so this looks at the machine's own files.
    pub fn look_behind_masks(&self, place: Place) -> Place {
        if self.is_readable(&place.path) {
            return place;
        }
        let kind = rustix::fs::lstat(&place.path).ok().map(|status| FileType::from_raw_mode(status.st_mode));
        Place { kind, ..place }
    }

    /// The error for a path that was not found: it may be missing, or in a folder that the user cannot enter.
    pub fn why_absent(&self, path: &Path) -> Errno {
        path.symlink_metadata().map_or_else(|error| errno(&error), |_| Errno::NOENT)
    }

    pub fn allow(&self, action: &Action) -> bool {
        match action {
            Action::Read(path) | Action::List(path) => self.is_readable(path),
            // The watcher can hand over a file that Landlock has no rule for, but cannot start it.
            Action::Run(path) => self.is_readable(path) && !self.lacks_a_rule(path),
            Action::Write { path, .. }
            | Action::SetAttributes(path)
            | Action::SetTimes(path)
            | Action::TestWritable(path) => self.is_writable(path),
            Action::Create { path, .. } | Action::Remove(path) => self.can_change_name(path),
            Action::Rename { from, to, .. } => {
                [from, to].into_iter().all(|path| self.can_change_name(path) && !self.has_wall_below(path))
            }
            Action::HardLink { from, to } => self.is_writable(from) && self.can_change_name(to),
            Action::UseNetwork => self.level == FenceLevel::Full || self.bounds.network != Network::Closed,
            Action::Connect(Address::Ip(address)) => match self.bounds.network {
                Network::Open => true,
                _ if self.level == FenceLevel::Full => address.ip().is_loopback() || address.ip().is_unspecified(),
                Network::Proxy(port) => address.port() == port && address.ip().is_loopback(),
                Network::Closed => false,
            },
            Action::Connect(Address::Unix(path)) => self.is_readable(path),
            Action::Connect(Address::Abstract(_)) | Action::Mount => false,
            Action::Serve(_) => true,
        }
    }

    /// For an action that the bounds allow: whether the kernel may refuse it all the same, because the
    /// mechanism behind the bounds is cruder than they are. The watcher then carries it out.
    pub fn get_in_the_way(&self, action: &Action) -> bool {
        let is_basic = self.level == FenceLevel::Basic;
        let stops_writes = |mode: &Mode| !matches!(mode, Mode::Write | Mode::Unreachable);
        match action {
            // Landlock's right to a single file is tied to its inode, and so is lost when an editor saves it.
            Action::Read(path) if self.bounds.paths.get(path) == Some(&Mode::Read) => true,
            Action::List(path) if self.is_above_closed_folder(path) => true,
            Action::Read(path) | Action::List(path) => {
                is_basic && (self.is_in_split_folder(path, hides) || self.made.deepest(path).is_some())
            }
            Action::Connect(Address::Unix(path)) => {
                is_basic && self.is_in_split_folder(path, |mode| hides(mode) || *mode == Mode::Unreachable)
            }
            Action::SetAttributes(_) | Action::SetTimes(_) => is_basic,
            // The folders above a wall are mount points, so that they cannot be renamed.
            Action::Remove(path) if !is_basic => self.has_wall_below(path) && self.is_real(action),
            Action::Write { path, .. } | Action::Create { path, .. } | Action::Remove(path) => {
                is_basic && self.is_in_split_folder(path, stops_writes)
            }
            Action::Rename { from, to, .. } | Action::HardLink { from, to } if is_basic => {
                [from, to].into_iter().any(|path| self.is_in_split_folder(path, stops_writes))
            }
            // Each writable folder is a mount of its own, and names cannot move from one mount to another.
            Action::Rename { from, to, .. } | Action::HardLink { from, to } => {
                matches!((self.writable_top(from), self.writable_top(to)), (Some(from), Some(to)) if from != to)
            }
            _ => false,
        }
    }

    /// Whether the watcher can act for the command here. Under an overlay it would change the real files.
    pub fn is_real(&self, action: &Action) -> bool {
        let is_real = |path: &Path| !matches!(self.bounds.mode(path), Mode::Overlay(_));
        match action {
            Action::Write { path, .. }
            | Action::Create { path, .. }
            | Action::Remove(path)
            | Action::SetAttributes(path)
            | Action::SetTimes(path) => is_real(path),
            Action::Rename { from, to, .. } | Action::HardLink { from, to } => is_real(from) && is_real(to),
            _ => true,
        }
    }

    /// Takes note of what the watcher has done for the command.
    pub fn follow(&mut self, action: &Action) {
        match action {
            Action::Remove(path) => self.forget(path),
            Action::Rename { from, to, exchange } => {
                [from, to].into_iter().for_each(|path| self.forget(path));
                self.carry_walls(from, to);
                if *exchange {
                    self.carry_walls(to, from);
                }
            }
            _ => {}
        }
        if let Action::Create { path, .. } | Action::Rename { to: path, .. } | Action::HardLink { to: path, .. } =
            action
            && self.level == FenceLevel::Basic
            && path.upward().nth(1).is_some_and(|folder| self.bounds.below(folder).any(|(_, mode)| hides(mode)))
        {
            self.made.insert(path.clone(), ());
        }
    }

    /// Mounts and Landlock rules go where their file goes. So when the watcher has removed or moved `path`,
    /// what was open there is open no longer, even if the name comes back.
    fn forget(&mut self, path: &Path) {
        if self.bounds.paths.contains_key(path) || self.bounds.below(path).next().is_some() {
            self.bounds.paths.retain(|entry, mode| *mode != Mode::Write || !entry.is_in(path));
        }
    }

    /// For the same reason, the walls inside a folder that was moved now stand at its new name.
    fn carry_walls(&mut self, from: &Path, to: &Path) {
        let walls = self.bounds.paths.iter().filter(|(_, mode)| **mode != Mode::Write);
        let moved: Vec<_> = walls.filter_map(|(path, mode)| Some((to.join(path.below(from)?), mode.clone()))).collect();
        self.bounds.paths.extend(moved);
    }

    fn is_readable(&self, path: &Path) -> bool {
        !matches!(self.bounds.mode(path), Mode::Hidden | Mode::Closed | Mode::Unreachable)
    }

    /// Whether `path` was made beside something hidden. One that is hidden but does not exist splits no folder.
    fn lacks_a_rule(&self, path: &Path) -> bool {
        let folder = self.made.deepest(path).and_then(|(made, ())| made.parent());
        folder.is_some_and(|folder| self.bounds.below(folder).any(|(wall, mode)| hides(mode) && wall.exists()))
    }

    fn is_writable(&self, path: &Path) -> bool {
        match self.bounds.mode(path) {
            Mode::Write => true,
            Mode::Overlay(_) | Mode::Copy(_) => self.level == FenceLevel::Full,
            // Git saves its copy of the config by way of a lock file beside it.
            _ => self.level == FenceLevel::Full && path.is_in(crate::linux::devices::COPIES),
        }
    }

    fn can_change_name(&self, path: &Path) -> bool {
        self.is_writable(path) && path.upward().nth(1).is_some_and(|folder| self.is_writable(folder))
    }

    /// At the full level, what is closed inside a writable folder has a mask, of which Landlock knows nothing.
    fn is_above_closed_folder(&self, folder: &Path) -> bool {
        self.bounds.below(folder).any(|(_, mode)| hides(mode))
            && (self.level == FenceLevel::Basic || !self.is_writable(folder))
    }

    fn has_wall_below(&self, path: &Path) -> bool {
        self.bounds.below(path).any(|(_, mode)| *mode != Mode::Write)
    }

    /// The outermost folder of the writable stretch that `path` lies in.
    fn writable_top(&self, path: &Path) -> Option<&Path> {
        let writable = |path: &Path| self.bounds.entry(path).filter(|(_, mode)| **mode == Mode::Write);
        std::iter::successors(writable(path), |(entry, _)| writable(entry.upward().nth(1)?))
            .last()
            .map(|(entry, _)| entry)
    }

    /// Landlock's rights only add up. So a writable folder with a wall somewhere in it has no rights of its
    /// own: only the names that were beside that wall when the command started do.
    fn is_in_split_folder(&self, path: &Path, is_wall: impl Fn(&Mode) -> bool) -> bool {
        let has_wall = |folder: &Path| self.bounds.below(folder).any(|(_, mode)| is_wall(mode));
        let is_whole_entry = |folder: &Path| self.bounds.paths.contains_key(folder) && !has_wall(folder);
        self.writable_top(path).is_some_and(|top| {
            has_wall(top) && !path.upward().skip(1).take_while(|above| *above != top).any(is_whole_entry)
        })
    }
}

fn hides(mode: &Mode) -> bool {
    matches!(mode, Mode::Hidden | Mode::Closed)
}
