//! The two levels on Linux.
//!
//! *Full* gives each command a mount namespace in which only the writable paths are not read-only, inside
//! user and PID namespaces that the holder keeps. *Basic* needs no namespaces: it uses Landlock, whose
//! rights only add up, and seccomp for what Landlock does not cover.

mod attributes;
mod devices;
mod landlock;
mod mount;
mod namespaces;
mod origin;
pub mod peer;
mod seccomp;
mod spawn;
mod view;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use lanyard_protocol::FenceLevel;
use rustix::event::{PollFd, PollFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, move_into_link_name_space};

use self::attributes::Supervisor;
use self::origin::Origin;
pub use self::spawn::spawn;
use self::view::View;
use crate::helper::{Entrance, signals};
use crate::wire::{During, Order, Role};
use crate::{Bounds, Network, Support};

/// Namespaces that are no longer asked for are let go when there are this many.
const MOST_KIN: usize = 64;

/// The level that a holder would most likely reach.
pub fn probe() -> FenceLevel {
    if namespaces::are_usable() { FenceLevel::Full } else { level_without_namespaces(landlock::version()) }
}

fn level_without_namespaces(landlock: u32) -> FenceLevel {
    if landlock >= Support::LANDLOCK_BASIC && seccomp::IS_KNOWN { FenceLevel::Basic } else { FenceLevel::None }
}

/// What the holder keeps for all of its commands.
pub struct Ground {
    support: Support,
    /// A user namespace for each [`Bounds::kin`], below the one that owns the mounts.
    users: HashMap<u64, OwnedFd>,
    /// A network namespace that has only loopback.
    offline: Option<OwnedFd>,
}

impl Ground {
    /// At the full level this returns in a new process, the first of its PID namespace.
    pub fn prepare(role: Role, control: &UnixStream) -> io::Result<Self> {
        let _ = rustix::thread::set_name(c"lanyard-fence");
        let mut support = Support { level: FenceLevel::Off, landlock: 0, obstacle: None };
        if role == Role::Fenced {
            support.landlock = landlock::version();
            support.obstacle = namespaces::enter(control, devices::furnish).err().map(|error| error.to_string());
            support.level = match support.obstacle {
                None => FenceLevel::Full,
                Some(_) => level_without_namespaces(support.landlock),
            };
        }
        if matches!(support.level, FenceLevel::Full | FenceLevel::Basic) {
            rustix::thread::set_no_new_privs(true)?;
            peer::mark_as_fenced()?;
            // Once for all commands, so that they count as insiders to each other.
            landlock::keep_signals_and_abstract_sockets_in(&support)?;
            seccomp::for_every_command()?;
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
        if let Order::Run { kin, .. } = order
            && !self.users.contains_key(&kin)
        {
            if self.users.len() == MOST_KIN {
                self.users.clear();
            }
            self.users.insert(kin, namespaces::new_user().during("cannot make a user namespace")?);
        }
        Ok(())
    }

    pub fn offline_socket(&self, v6: bool) -> io::Result<OwnedFd> {
        self.go_offline()?;
        let family = if v6 { AddressFamily::INET6 } else { AddressFamily::INET };
        Ok(rustix::net::socket(family, SocketType::STREAM, None)?)
    }

    /// In the keeper: builds the sandbox, and returns it with the way in.
    pub fn confine(&self, directory: &Path, bounds: Bounds, ahead: bool) -> io::Result<(Sandbox, Entrance)> {
        match self.support.level {
            FenceLevel::Full => self.confine_fully(directory, bounds, ahead),
            FenceLevel::Basic => self.confine_basically(bounds),
            _ => Ok((Sandbox::None, Box::new(|| Ok(())))),
        }
    }

    fn confine_fully(&self, directory: &Path, bounds: Bounds, ahead: bool) -> io::Result<(Sandbox, Entrance)> {
        let is_offline = bounds.network != Network::Open;
        if is_offline {
            self.go_offline()?;
        }
        let user = self.users.get(&bounds.kin).ok_or(io::ErrorKind::NotFound)?.try_clone()?;
        // Each path takes a descriptor while the view is built.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let origin = ahead.then(|| Origin::take(&bounds)).transpose()?;
        let view = View::build(bounds, directory)?;
        let enter = move || {
            setrlimit(Resource::Nofile, files)?;
            move_into_link_name_space(user.as_fd(), None)?;
            drop_privileges()?;
            if is_offline { seccomp::for_a_private_network() } else { Ok(()) }
        };
        Ok((Sandbox::Full(view, origin), Box::new(enter)))
    }

    fn confine_basically(&self, mut bounds: Bounds) -> io::Result<(Sandbox, Entrance)> {
        if self.support.landlock < Support::LANDLOCK_PORTS && bounds.network != Network::Open {
            bounds.network = Network::Closed;
        }
        let network = bounds.network;
        bounds.paths.extend(devices::modes());
        let mut ruleset = Some(landlock::ruleset(&bounds, self.support.landlock)?);
        let (supervisor, to_supervisor) = Supervisor::new(bounds)?;
        let enter = move || {
            drop_privileges()?;
            ruleset.take().map_or(Ok(()), landlock::enforce)?;
            seccomp::without_namespaces(network, &to_supervisor)
        };
        Ok((Sandbox::Basic(supervisor), Box::new(enter)))
    }

    fn go_offline(&self) -> io::Result<()> {
        Ok(move_into_link_name_space(self.offline.as_ref().ok_or(io::ErrorKind::NotFound)?.as_fd(), None)?)
    }
}

/// What a keeper has to look after while its command runs.
#[derive(Default)]
pub enum Sandbox {
    #[default]
    None,
    /// With its origin for as long as it waits for a command.
    Full(View, Option<Origin>),
    Basic(Supervisor),
}

impl Sandbox {
    /// For one that was built ahead: sleeps until `channel` can be read, and says whether a sandbox built
    /// now would be the same. Gives up as soon as a mount changes, so as not to keep a drive in use.
    pub fn stays_current(&mut self, channel: &UnixStream) -> io::Result<bool> {
        let Self::Full(view, origin) = self else { return Ok(false) };
        let Some(origin) = origin.take() else { return Ok(false) };
        // The view's own mounts are the first news in its table.
        signals::poll(&mut [view.watched()], Some(Duration::ZERO))?;
        loop {
            let mut watched = [PollFd::new(channel, PollFlags::IN), origin.watched(), view.watched()];
            signals::poll(&mut watched, None)?;
            match watched.map(|watched| !watched.revents().is_empty()) {
                [false, false, false] => {}
                // A file may have been renamed, which takes its mount along, and linked back.
                [true, false, false] => return Ok(origin.is_unchanged() && view.repair().is_ok()),
                _ => return Ok(false),
            }
        }
    }

    pub fn started(&mut self) {
        if let Self::Basic(supervisor) = self {
            supervisor.connect();
        }
    }

    pub fn overlay_refused(&self) -> bool {
        matches!(self, Self::Full(view, _) if view.overlay_refused)
    }

    /// When this is ready, [`Self::attend`] is due.
    pub fn watched(&self) -> Option<PollFd<'_>> {
        match self {
            Self::None => None,
            Self::Full(view, _) => Some(view.watched()),
            Self::Basic(supervisor) => supervisor.watched(),
        }
    }

    /// An error means that the fence no longer holds.
    pub fn attend(&mut self) -> io::Result<()> {
        match self {
            Self::None => {}
            Self::Full(view, _) => view.repair().and_then(|()| view.freeze_new_mounts())?,
            Self::Basic(supervisor) => supervisor.answer(),
        }
        Ok(())
    }

    pub fn changed_copies(&self) -> Vec<(OsString, String)> {
        if let Self::Full(view, _) = self { view.changed_copies() } else { Vec::new() }
    }
}

/// Root keeps its rights over files, which `tar` and a project owned by someone else need, and loses all
/// else. With `no_new_privs` set, executing a program gives nothing back.
fn drop_privileges() -> io::Result<()> {
    let harmless = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::NET_BIND_SERVICE;
    let kept = rustix::thread::capabilities(None)?.permitted & harmless;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(rustix::thread::set_capabilities(None, sets)?)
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
