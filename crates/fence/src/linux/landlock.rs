//! Landlock: the whole file boundary at the basic level, and signals and abstract sockets at both.

use std::fs::File;
use std::io;
use std::ops::Bound;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use lanyard_protocol::FenceLevel;

use super::mount;
use crate::{Bounds, Mode, Network, Support};

type Rights = BitFlags<AccessFs>;

pub fn version() -> u32 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_FOR_VERSION) };
    version.try_into().unwrap_or(0)
}

pub fn keep_signals_and_abstract_sockets_in(support: &Support) -> io::Result<()> {
    if support.landlock < Support::LANDLOCK_SCOPES {
        return Ok(());
    }
    let root = File::open("/")?;
    let ruleset = Ruleset::default().scope(Scope::Signal | Scope::AbstractUnixSocket).and_then(|ruleset| {
        // Any word about files would forbid the mounts of the full level. At the basic level, silence
        // would forbid moves between folders once a command's own ruleset is added.
        match support.level {
            FenceLevel::Full => ruleset.create(),
            _ => ruleset.handle_access(AccessFs::Refer)?.create()?.add_rule(PathBeneath::new(root, AccessFs::Refer)),
        }
    });
    enforce(ruleset.map_err(io::Error::other)?)
}

pub fn ruleset(bounds: &Bounds, version: u32) -> io::Result<RulesetCreated> {
    // Names stay visible everywhere: a folder above a hidden one could not be listed otherwise.
    let mut handled = AccessFs::from_all(ABI::V3) & !(AccessFs::Execute | AccessFs::ReadDir);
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
    let mut granter = Granter { bounds, handled, ruleset };
    granter.grant(Path::new("/"), Rights::empty())?;
    Ok(granter.ruleset)
}

pub fn enforce(ruleset: RulesetCreated) -> io::Result<()> {
    match ruleset.restrict_self().map_err(io::Error::other)?.ruleset {
        RulesetStatus::NotEnforced => Err(io::ErrorKind::Unsupported.into()),
        _ => Ok(()),
    }
}

struct Granter<'a> {
    bounds: &'a Bounds,
    handled: Rights,
    ruleset: RulesetCreated,
}

impl Granter<'_> {
    /// A right on a folder holds for all below it. So a folder gets only the rights that everything in it
    /// has, and the rest go to its children one by one.
    fn grant(&mut self, path: &Path, inherited: Rights) -> io::Result<()> {
        let Some(place) = mount::locate(path)? else { return Ok(()) };
        let after = self.bounds.paths.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
        let below: Vec<_> = after.map(|(below, _)| below).take_while(|below| below.starts_with(path)).collect();
        let own = self.rights(path);
        let existing = below.iter().filter(|below| below.symlink_metadata().is_ok());
        let common = existing.fold(own, |common, below| common & self.rights(below));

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
            Some((_, Mode::Hidden)) => Rights::empty(),
            Some((entry, Mode::Unreachable)) => {
                entry.parent().map_or(Rights::empty(), |parent| self.rights(parent)) & !AccessFs::ResolveUnix
            }
            _ => AccessFs::ReadFile | AccessFs::ResolveUnix,
        };
        rights & self.handled
    }
}
