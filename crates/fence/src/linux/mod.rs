//! The two levels on Linux.
//!
//! *Full* gives each command a mount namespace in which only the writable paths are not read-only, inside
//! user and PID namespaces that the holder keeps. Landlock closes the home folder for reading, which no
//! mount can do without making it look empty. *Basic* needs no namespaces: it uses Landlock for the whole
//! boundary, and seccomp for what Landlock does not cover. Both have the [`watcher`].

mod devices;
mod landlock;
mod lookalikes;
mod mount;
mod namespaces;
pub mod peer;
mod sandbox;
mod seccomp;
mod sources;
mod spawn;
mod view;
pub mod watcher;

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use lanyard_protocol::FenceLevel;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::move_into_link_name_space;

use self::sandbox::Restrictions;
pub use self::sandbox::Sandbox;
use self::sources::Sources;
pub use self::spawn::spawn;
use self::view::View;
use crate::wire::{During, Order, Role};
use crate::{Bounds, Network, Support};

/// Namespaces that are no longer asked for are let go when there are this many.
const MOST_GROUPS: usize = 64;

/// The level that a holder would most likely reach.
pub fn probe() -> FenceLevel {
    if namespaces::are_usable() { FenceLevel::Full } else { level_without_namespaces(landlock::version()) }
}

fn level_without_namespaces(landlock: u32) -> FenceLevel {
    if landlock >= Support::LANDLOCK_BASIC && seccomp::IS_KNOWN { FenceLevel::Basic } else { FenceLevel::None }
}

/// What the holder keeps for all of its commands.
pub struct Shared {
    support: Support,
    /// A user namespace for each [`Bounds::group`], below the one that owns the mounts.
    users: HashMap<u64, OwnedFd>,
    /// A network namespace that has only loopback.
    offline: Option<OwnedFd>,
}

impl Shared {
    /// At the full level this returns in a new process, the first of its PID namespace.
    pub fn prepare(role: Role, control: &UnixStream) -> io::Result<Self> {
        let _ = rustix::thread::set_name(c"lanyard-fence");
        let mut support = Support { level: FenceLevel::Off, landlock: 0, watcher: false, obstacle: None };
        if role == Role::Fenced {
            support.landlock = landlock::version();
            support.obstacle = namespaces::enter(control, devices::set_up).err().map(|error| error.to_string());
            support.level = match support.obstacle {
                None => FenceLevel::Full,
                Some(_) => level_without_namespaces(support.landlock),
            };
        }
        if matches!(support.level, FenceLevel::Full | FenceLevel::Basic) {
            rustix::thread::set_no_new_privs(true)?;
            peer::mark_as_fenced()?;
            seccomp::for_every_command()?;
            support.watcher = seccomp::can_be_watched() && may_read_commands_memory(support.level);
        }
        if support.level == FenceLevel::Basic {
            // Once for all commands, so that they count as insiders to each other.
            landlock::keep_signals_and_abstract_sockets_in(support.landlock)?;
        }
        Ok(Self { support, users: HashMap::new(), offline: None })
    }

    pub fn support(&self) -> &Support {
        &self.support
    }

    /// In the holder: makes the namespaces that an order will share with later ones.
    pub fn share(&mut self, order: Order) -> io::Result<()> {
        if self.support.level != FenceLevel::Full {
            return Ok(());
        }
        if self.offline.is_none() && !matches!(order, Order::Run { offline: false, .. }) {
            self.offline = Some(namespaces::new_network().during("cannot make a network namespace")?);
        }
        if let Order::Run { group, .. } = order
            && !self.users.contains_key(&group)
        {
            if self.users.len() == MOST_GROUPS {
                self.users.clear();
            }
            self.users.insert(group, namespaces::new_user().during("cannot make a user namespace")?);
        }
        Ok(())
    }

    pub fn offline_socket(&self, v6: bool) -> io::Result<OwnedFd> {
        self.go_offline()?;
        let family = if v6 { AddressFamily::INET6 } else { AddressFamily::INET };
        Ok(rustix::net::socket(family, SocketType::STREAM, None)?)
    }

    /// In the keeper: builds the sandbox.
    pub fn confine(&self, directory: &Path, bounds: Bounds, reusable: bool, watched: bool) -> io::Result<Sandbox> {
        match self.support.level {
            FenceLevel::Full => self.confine_fully(directory, bounds, reusable, watched),
            FenceLevel::Basic => self.confine_basically(bounds, watched),
            _ => Ok(Sandbox::default()),
        }
    }

    fn confine_fully(&self, directory: &Path, bounds: Bounds, reusable: bool, watched: bool) -> io::Result<Sandbox> {
        if bounds.network != Network::Open {
            self.go_offline()?;
        }
        let user = self.users.get(&bounds.group).ok_or(io::ErrorKind::NotFound)?.try_clone()?;
        // Each path takes a descriptor while the view is built.
        let open_files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;
        let sources = reusable.then(|| Sources::take(&bounds)).transpose()?;
        let filter = seccomp::Filter::for_the_full_level(&bounds, watched)?;
        let (for_mounts, for_landlock) = landlock::divide(bounds, self.support.landlock);
        let view = View::build(for_mounts, directory)?;
        // Only now, because Landlock's rules must name the files that the command will see.
        let ruleset =
            for_landlock.map(|bounds| landlock::for_reading(&bounds, self.support.landlock, watched)).transpose()?;
        setrlimit(Resource::Nofile, open_files)?;
        Ok(Sandbox::new(Restrictions { user: Some(user), ruleset, filter }, Some(view), sources))
    }

    fn confine_basically(&self, mut bounds: Bounds, watched: bool) -> io::Result<Sandbox> {
        bounds.paths.extend(devices::modes());
        let ruleset = Some(landlock::for_everything(&bounds, self.support.landlock, watched)?);
        let filter = seccomp::Filter::for_the_basic_level(&bounds, watched)?;
        Ok(Sandbox::new(Restrictions { user: None, ruleset, filter }, None, None))
    }

    fn go_offline(&self) -> io::Result<()> {
        Ok(move_into_link_name_space(self.offline.as_ref().ok_or(io::ErrorKind::NotFound)?.as_fd(), None)?)
    }
}

/// The Yama security module can forbid reading even a descendant's memory. At its second step it makes an
/// exception for those who are privileged over the process, as the owner of its user namespace is.
fn may_read_commands_memory(level: FenceLevel) -> bool {
    match std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default().trim() {
        "3" => false,
        "2" => level == FenceLevel::Full,
        _ => true,
    }
}

pub fn process_ids() -> impl Iterator<Item = i32> {
    let listing = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    listing.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The result of a system call that was made through libc.
fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
