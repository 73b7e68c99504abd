//! The watcher: a thread in Lanyard that answers the system calls of one command. See [`crate::attempt`].
//!
//! Each call goes through the same steps: [`calls`] decodes it, [`interpret`] works out what it would do, the
//! judge rules on that, and either the kernel carries it out inside the sandbox or [`perform`] does outside.

pub mod calls;
mod connect;
mod interpret;
mod listener;
mod perform;
mod process;
mod resolve;
mod sockets;
mod walls;

use std::cell::OnceCell;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use lanyard_protocol::FenceLevel;
use libc::seccomp_notif;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{getegid, geteuid};

use self::calls::{Attribute, Call};
use self::interpret::Interpreter;
use self::listener::{Listener, Reply};
use self::process::Process;
use self::sockets::CAN_BORROW;
use self::walls::Walls;
use crate::{Action, Attempt, Bounds, Judge, Ruling, wire};

/// Watches the command that will send its listener to `mailbox`, until its last process has gone.
pub fn watch(mailbox: UnixStream, bounds: Bounds, level: FenceLevel, judge: Box<dyn Judge>) {
    // The mailbox closes empty if the command could not be started, which its keeper reports.
    let Some(listener) = wire::receive(&mailbox, &mut [0]).ok().and_then(|mut received| received.pop()) else {
        return;
    };
    let listener = Listener::new(listener);
    let mut watcher = Watcher { walls: Walls::new(bounds, level), judge, root: None };
    while let Some(notification) = listener.next() {
        if let Some(reply) = watcher.answer(&listener, &mailbox, &notification) {
            listener.reply(&notification, reply);
        }
    }
}

struct Watcher {
    walls: Walls,
    judge: Box<dyn Judge>,
    /// The top of the file system as the command sees it. Taken from its first process that can be looked into.
    root: Option<OwnedFd>,
}

impl Watcher {
    /// Returns nothing for a call that is to be left waiting, or that another thread answers.
    fn answer(&mut self, listener: &Listener, keeper: &UnixStream, notification: &seccomp_notif) -> Option<Reply> {
        let Some(mut call) = Call::decode(notification.data.nr.into(), notification.data.args) else {
            return Some(Reply::Fail(Errno::NOSYS));
        };
        let new_arguments = if let Call::Execute { arguments, .. } = call { Some(arguments) } else { None };
        let keeper = Some(keeper).filter(|_| self.walls.level == FenceLevel::Full);
        let process = Process {
            id: notification.pid,
            call: notification.id,
            listener,
            keeper,
            new_arguments,
            destination: OnceCell::new(),
            is_offline: self.walls.is_offline(),
        };
        let guards_servers = matches!(call, Call::Connect { .. }) && self.walls.guard_servers();
        let action = match self.interpret(&mut call, &process) {
            Ok(Some(action)) => action,
            Ok(None) if guards_servers => return connect(call, process),
            Ok(None) => return Some(self.unjudged(call, &process)),
            // The process cannot be looked into. That is so for every command just before its first `execve`.
            // Otherwise only the full level has walls enough to let it go on unseen.
            Err(Errno::PERM) if new_arguments.is_some() => return Some(Reply::Continue),
            Err(Errno::PERM) if self.walls.level == FenceLevel::Full && !guards_servers => {
                self.judge.missed();
                return Some(Reply::Continue);
            }
            Err(error) => return Some(Reply::Fail(error)),
        };

        let is_within_bounds = self.walls.allow(&action);
        let must_perform = match self.judge.judge(&Attempt { action: &action, is_within_bounds, caller: &process }) {
            Ruling::Hold => return None,
            Ruling::Refuse(error) => return Some(Reply::Fail(error)),
            Ruling::Substitute(text) => {
                let Call::Open { flags, .. } = call else { return Some(Reply::Fail(Errno::ACCESS)) };
                return Some(perform::substitute(&text, flags).unwrap_or_else(Reply::Fail));
            }
            Ruling::Widen => self.walls.is_real(&action) && action != Action::UseNetwork,
            Ruling::Proceed if guards_servers && !is_within_bounds => return Some(Reply::Fail(Errno::ACCESS)),
            Ruling::Proceed if is_within_bounds && names_an_unknown_owner(call, &process) => {
                if !self.walls.is_real(&action) {
                    return Some(Reply::Fail(Errno::PERM));
                }
                true
            }
            Ruling::Proceed => guards_servers || (is_within_bounds && self.walls.get_in_the_way(&action)),
        };
        if !must_perform {
            return Some(self.left_to_the_kernel(&action));
        }
        if let Call::Connect { .. } = call {
            return connect(call, process);
        }
        let root = self.root.as_ref().filter(|_| process.is_waiting())?;
        let reply = perform::perform(call, &action, &process, root).unwrap_or_else(Reply::Fail);
        if matches!(reply, Reply::Done | Reply::File { .. }) {
            self.walls.follow(&action);
        }
        Some(reply)
    }

    fn interpret(&mut self, call: &mut Call, process: &Process<'_>) -> Result<Option<Action>> {
        if let Call::OpenHow { name, how } = *call {
            let [flags, mode] = process.words(how)?;
            *call = Call::Open { name, flags: flags as i32, mode: mode as u32 };
        }
        let root = match &self.root {
            Some(root) => root,
            None => {
                let path =
                    if self.walls.level == FenceLevel::Full { process.entry("root") } else { PathBuf::from("/") };
                let root = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
                self.root.insert(root.map_err(|_| Errno::PERM)?)
            }
        };
        Interpreter { root, walls: &self.walls, process }.action(*call)
    }

    fn unjudged(&self, call: Call, process: &Process<'_>) -> Reply {
        match call {
            Call::SetAttribute { name, attribute, .. } if self.walls.level == FenceLevel::Basic => {
                perform::set_attribute_of_unnamed(name, attribute, process).unwrap_or_else(Reply::Fail)
            }
            _ => Reply::Continue,
        }
    }

    /// At the basic level there are two things that the kernel would not refuse by itself.
    fn left_to_the_kernel(&self, action: &Action) -> Reply {
        match action {
            _ if self.walls.level == FenceLevel::Full => Reply::Continue,
            Action::SetAttributes(_) | Action::SetTimes(_) => Reply::Fail(Errno::ACCESS),
            Action::UseNetwork if !self.walls.allow(action) => Reply::Fail(Errno::NETUNREACH),
            _ => Reply::Continue,
        }
    }
}

/// An ordinary user's namespace knows no other user or group, so there the kernel would call the id invalid. Outside,
/// a file can be given to any of the user's groups, and the error for the rest is one that `fakeroot` expects.
fn names_an_unknown_owner(call: Call, process: &Process<'_>) -> bool {
    let Call::SetAttribute { attribute: Attribute::Owner(user, group), .. } = call else { return false };
    let is_unknown = |map, id, own| id != u32::MAX && id != own && !process.knows_id(map, id);
    !geteuid().is_root()
        && (is_unknown("uid_map", user, geteuid().as_raw()) || is_unknown("gid_map", group, getegid().as_raw()))
}

fn connect(call: Call, process: Process<'_>) -> Option<Reply> {
    match call {
        Call::Connect { socket, .. } if *CAN_BORROW => connect::start(process, socket).err().map(Reply::Fail),
        _ => Some(Reply::Continue),
    }
}
