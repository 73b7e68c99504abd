//! A command's sockets: borrowing one, and finding which ones listen at an address.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;

use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::process::{Process, errno};
use crate::linux::{checked, peer};

/// Whether this machine lets one process take a descriptor of another. Docker's default profile does not.
pub static CAN_BORROW: LazyLock<bool> = LazyLock::new(|| {
    let own = pidfd_open(getpid(), PidfdFlags::empty());
    own.and_then(|own| pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty())).is_ok()
});

/// The process whose socket is to be borrowed.
pub struct Lender(OwnedFd);

impl Lender {
    pub fn of(process: &Process<'_>) -> Result<Self> {
        let open = |id: Option<i32>, flags| pidfd_open(id.and_then(Pid::from_raw).ok_or(Errno::SRCH)?, flags);
        // Before Linux 6.9 only a whole process can be named, and not one of its threads.
        let thread = open(process.id.try_into().ok(), PidfdFlags::from_bits_retain(libc::PIDFD_THREAD));
        let handle = thread.or_else(|_| open(process.leader(), PidfdFlags::empty()))?;
        if process.is_waiting() { Ok(Self(handle)) } else { Err(Errno::SRCH) }
    }

    /// Runs `work` on the very socket that one of its descriptors is.
    ///
    /// A Lanyard server trusts a connection that it finds among the descriptors of an unfenced process, and the
    /// command could pass any. So the socket goes to a thread with a table of its own, which `/proc` does not list.
    /// `work` can reach Lanyard's descriptors only by their names under `/proc/self/fd`.
    pub fn with_socket<T: Send>(&self, descriptor: i32, work: impl FnOnce(OwnedFd) -> Result<T> + Send) -> Result<T> {
        let borrow = move || {
            // A copy of a pipe would keep its reader waiting for as long as `work` takes.
            let kept = self.0.as_raw_fd() as u32;
            close_own_copies(kept + 1, u32::MAX)?;
            close_own_copies(0, kept.saturating_sub(1))?;
            work(pidfd_getfd(&self.0, descriptor, PidfdGetfdFlags::empty())?)
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, borrow).map_err(|error| errno(&error))?;
            thread.join().unwrap_or(Err(Errno::IO))
        })
    }
}

/// Gives this thread a table of descriptors of its own, and closes a range of them there.
fn close_own_copies(first: u32, last: u32) -> Result<()> {
    // SAFETY: the other threads keep theirs, and this one uses none of them again.
    let result = unsafe { libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) };
    checked(result).map(drop).map_err(|error| errno(&error))
}

/// The inode numbers of the TCP sockets that could accept a connection to `address`. `tables` is a `/proc/PID/net`.
pub fn listening_at(tables: &Path, address: SocketAddr) -> Vec<u64> {
    const LISTENING: &str = "0A";
    let wanted = address.ip().to_canonical();
    if !peer::is_this_machine(wanted) {
        return Vec::new();
    }
    let listeners = |table: &str| {
        let lines = File::open(tables.join(table)).into_iter().flat_map(|file| BufReader::new(file).lines().skip(1));
        // The kernel lists these first, and takes milliseconds over the rest.
        lines.map_while(|line| {
            let line = line.ok()?;
            let fields: Vec<_> = line.split_whitespace().collect();
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { return None };
            Some((SocketAddr::from(peer::address(local)?), inode.parse().ok()?))
        })
    };
    let accepts = |(bound, _): &(SocketAddr, u64)| {
        let is_any = bound.ip().is_unspecified() || wanted.is_unspecified();
        bound.port() == address.port() && (is_any || bound.ip() == wanted)
    };
    ["tcp", "tcp6"].into_iter().flat_map(listeners).filter(accepts).map(|(_, inode)| inode).collect()
}

/// The same for the abstract Unix sockets of this name. There can be one of each type.
pub fn bound_to(tables: &Path, name: &[u8]) -> Vec<u64> {
    const DATAGRAM: &str = "0002";
    const UNCONNECTED: &str = "01";
    let shown: Vec<u8> = b" \0".iter().chain(name).map(|byte| if *byte == 0 { b'@' } else { *byte }).collect();
    let inode = |line: &[u8]| {
        let fields: Vec<_> = str::from_utf8(line.strip_suffix(&*shown)?).ok()?.split_whitespace().collect();
        let [_, _, _, _, kind, state, inode] = fields[..] else { return None };
        // Each connection that a server has accepted is listed under the server's name.
        (kind == DATAGRAM || state == UNCONNECTED).then(|| inode.parse().ok())?
    };
    fs::read(tables.join("unix")).unwrap_or_default().split(|byte| *byte == b'\n').filter_map(inode).collect()
}
