//! Landlock. At the basic level it is the whole file boundary. At the full level it closes folders for reading.
//! At both it keeps commands from the machine's abstract sockets.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};

use super::{checked, mount};
use crate::{Bounds, Mode, Network, Support};

type Rights = BitFlags<AccessFs>;

pub fn version() -> u32 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_FOR_VERSION) };
    version.try_into().unwrap_or(0)
}

/// For the holder at the basic level. The full level has a PID namespace instead.
pub fn keep_signals_and_abstract_sockets_in(version: u32) -> io::Result<()> {
    if version < Support::LANDLOCK_SCOPES {
        return Ok(());
    }
    // Once a command's own ruleset speaks of files, every ruleset above it that is silent about moving files
    // between folders forbids that. So this one has to allow it.
    let anywhere = PathBeneath::new(File::open("/")?, AccessFs::Refer);
    let ruleset = Ruleset::default().scope(Scope::Signal | Scope::AbstractUnixSocket);
    let ruleset = ruleset.and_then(|ruleset| ruleset.handle_access(AccessFs::Refer)?.create()?.add_rule(anywhere));
    enforce(&descriptor_of(ruleset.map_err(io::Error::other)?)?)
}

/// For the calling thread alone, and for good.
pub fn forbid_reading() -> io::Result<()> {
    let ruleset = Ruleset::default().handle_access(AccessFs::from_read(ABI::V1)).and_then(Ruleset::create);
    enforce(&descriptor_of(ruleset.map_err(io::Error::other)?)?)
}

/// At the full level: divides `bounds` into what mounts have to enforce and, if it is usable, what Landlock has to.
///
/// Landlock closes a path by giving rights to everything beside it, so files that are made there later get
/// none. That is why a closed path inside a writable folder is masked instead.
pub fn divide(bounds: Bounds, version: u32) -> (Bounds, Option<Bounds>) {
    let is_usable = version >= Support::LANDLOCK_MOVES;
    let needs_mask = |path: &Path| {
        let mut above = path.ancestors().filter_map(|above| bounds.paths.get(above));
        !is_usable || above.any(|mode| matches!(mode, Mode::Write | Mode::Overlay(_) | Mode::Hidden))
    };
    let mut for_mounts = bounds.clone();
    let mut for_landlock = Bounds::default();
    for (path, mode) in for_mounts.paths.iter_mut() {
        match mode {
            Mode::Closed if needs_mask(path) => *mode = Mode::Hidden,
            Mode::Closed => {
                *mode = Mode::Read;
                for_landlock.paths.insert(path.clone(), Mode::Closed);
            }
            Mode::Hidden | Mode::Unreachable | Mode::Copy(_) => {}
            _ if *for_landlock.mode(path) == Mode::Closed => for_landlock.paths.insert(path.clone(), Mode::Read),
            _ => {}
        }
    }
    (for_mounts, is_usable.then_some(for_landlock))
}

/// The ruleset of the full level, which leaves writing to the mounts.
pub fn for_reading(bounds: &Bounds, version: u32, watched: bool) -> io::Result<OwnedFd> {
    let mut handled = AccessFs::ReadFile | AccessFs::Refer | listing(watched);
    if version >= Support::LANDLOCK_SOCKETS {
        handled |= AccessFs::ResolveUnix;
    }
    let mut ruleset = Ruleset::default().handle_access(handled).map_err(io::Error::other)?;
    if version >= Support::LANDLOCK_SCOPES {
        ruleset = ruleset.scope(Scope::AbstractUnixSocket).map_err(io::Error::other)?;
    }
    let anywhere = PathBeneath::new(File::open("/")?, AccessFs::Refer);
    let ruleset = ruleset.create().and_then(|ruleset| ruleset.add_rule(anywhere)).map_err(io::Error::other)?;
    let mut builder = RuleBuilder { bounds, handled, ruleset };
    builder.grant(Path::new("/"), Rights::empty())?;
    descriptor_of(builder.ruleset)
}

/// The ruleset of the basic level.
pub fn for_everything(bounds: &Bounds, version: u32, watched: bool) -> io::Result<OwnedFd> {
    let mut handled = (AccessFs::from_all(ABI::V3) & !(AccessFs::Execute | AccessFs::ReadDir)) | listing(watched);
    if version >= Support::LANDLOCK_SOCKETS {
        handled |= AccessFs::ResolveUnix;
    }
    let mut ruleset = Ruleset::default().handle_access(handled).map_err(io::Error::other)?;
    if let Network::Proxy(_) = bounds.network {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp).map_err(io::Error::other)?;
    }
    let mut ruleset = ruleset.create().map_err(io::Error::other)?;
    if let Network::Proxy(port) = bounds.network {
        ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp)).map_err(io::Error::other)?;
    }
    let mut builder = RuleBuilder { bounds, handled, ruleset };
    builder.grant(Path::new("/"), Rights::empty())?;
    descriptor_of(builder.ruleset)
}

/// Closing a folder for listing also closes every folder above it. It takes a watcher to open those for the command.
fn listing(watched: bool) -> Rights {
    if watched { AccessFs::ReadDir.into() } else { Rights::empty() }
}

/// It only borrows the ruleset, because it runs on the keeper's memory: what it took, the keeper would never close.
pub fn enforce(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes a descriptor that is open, and no memory.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }).map(drop)
}

fn descriptor_of(ruleset: RulesetCreated) -> io::Result<OwnedFd> {
    Option::from(ruleset).ok_or_else(|| io::ErrorKind::Unsupported.into())
}

struct RuleBuilder<'a> {
    bounds: &'a Bounds,
    handled: Rights,
    ruleset: RulesetCreated,
}

impl RuleBuilder<'_> {
    /// A right on a folder holds for all below it. So a folder gets only the rights that everything in it
    /// has, and the rest go to its children one by one.
    fn grant(&mut self, path: &Path, inherited: Rights) -> io::Result<()> {
        let Some(place) = mount::locate(path)? else { return Ok(()) };
        let below: Vec<_> = self.bounds.below(path).map(|(below, _)| below).collect();
        let own = self.rights(path);
        let stricter =
            below.iter().filter(|below| !self.rights(below).contains(own) && below.symlink_metadata().is_ok());
        let common = stricter.fold(own, |common, below| common & self.rights(below));

        let mut new = common & !inherited;
        if !mount::is_folder(&place)? {
            new &= AccessFs::from_file(ABI::V9);
        }
        if !new.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(place, new)).map_err(io::Error::other)?;
        }

        let mut children: Vec<_> =
            below.iter().filter_map(|below| below.ancestors().find(|child| child.parent() == Some(path))).collect();
        let listing = (own != common).then(|| path.read_dir()).into_iter().flatten().flatten().flatten();
        let listed: Vec<_> = listing.map(|entry| entry.path()).collect();
        children.extend(listed.iter().map(|child| child.as_path()));
        children.sort_unstable();
        children.dedup();
        children.into_iter().try_for_each(|child| self.grant(child, inherited | common))
    }

    fn rights(&self, path: &Path) -> Rights {
        let rights = match self.bounds.entry(path) {
            Some((_, Mode::Write)) => self.handled,
            // The names of devices are no secret.
            Some((entry, Mode::Hidden)) if entry == Path::new("/dev") => AccessFs::ReadDir.into(),
            Some((entry, Mode::Hidden | Mode::Closed)) if entry.is_dir() => Rights::empty(),
            // The right means nothing for a file, but without it the folder around would lose it too.
            Some((_, Mode::Hidden | Mode::Closed)) => AccessFs::ReadDir.into(),
            Some((entry, Mode::Unreachable)) => {
                entry.parent().map_or(Rights::empty(), |parent| self.rights(parent)) & !AccessFs::ResolveUnix
            }
            _ => AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::ResolveUnix,
        };
        rights & self.handled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_path_is_masked_only_where_landlock_would_get_in_the_way() {
        // Each path with its mode, what the mounts make of it, and what Landlock does.
        let cases = [
            ("/home/me", Mode::Closed, Mode::Read, Mode::Closed),
            ("/home/me/.cargo", Mode::Read, Mode::Read, Mode::Read),
            ("/home/me/.cargo/credentials.toml", Mode::Closed, Mode::Read, Mode::Closed),
            ("/home/me/data", Mode::Hidden, Mode::Hidden, Mode::Closed),
            ("/home/me/project", Mode::Write, Mode::Write, Mode::Read),
            ("/home/me/project/key.json", Mode::Closed, Mode::Hidden, Mode::Read),
        ];
        let paths = cases.iter().map(|(path, mode, ..)| (path.into(), mode.clone())).collect();
        let bounds = Bounds { paths, ..Bounds::default() };
        let (for_mounts, for_landlock) = divide(bounds.clone(), Support::LANDLOCK_MOVES);
        for (path, _, mounted, ruled) in &cases {
            let path = Path::new(path);
            assert_eq!(
                (for_mounts.mode(path), for_landlock.as_ref().unwrap().mode(path)),
                (mounted, ruled),
                "{path:?}"
            );
        }

        let (for_mounts, for_landlock) = divide(bounds, 0);
        assert_eq!((for_mounts.mode(Path::new("/home/me")), for_landlock), (&Mode::Hidden, None));
    }
}
