//! Connecting a socket on a command's behalf.
//!
//! No wall in the kernel tells the user's servers from a command's own. So where that matters, a `connect` is never
//! left to the kernel, which would read the address a second time. The watcher makes it, to the place that it judged.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{Timeout, set_socket_timeout, socket_timeout};

use super::listener::Reply;
use super::process::{Process, errno, interruption};
use super::sockets::Lender;
use crate::Address;
use crate::linux::{checked, mount};

/// Room for the longest address, that of a Unix socket.
const LONGEST_ADDRESS: usize = size_of::<libc::sockaddr_un>();
/// While a connection is being made, this is how often the watcher looks whether its caller is still waiting for it.
const SLICE: Duration = Duration::from_millis(50);

/// A `struct sockaddr`, copied from the command's memory.
pub struct RawAddress(Vec<u8>);

impl RawAddress {
    pub fn read(process: &Process<'_>, address: u64, length: u32) -> Result<Self> {
        let mut bytes = vec![0; LONGEST_ADDRESS.min(length as usize)];
        process.read(address, &mut bytes)?;
        Ok(Self(bytes))
    }

    pub fn parse(&self) -> Option<Address> {
        let (family, rest) = self.split()?;
        let port = || rest.first_chunk().map(|port| u16::from_be_bytes(*port));
        match family {
            libc::AF_INET => {
                let ip = Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?);
                Some(Address::Ip(SocketAddr::from((ip, port()?))))
            }
            libc::AF_INET6 => {
                let ip = Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?);
                Some(Address::Ip(SocketAddr::new(ip.to_canonical(), port()?)))
            }
            libc::AF_UNIX => match rest.split_first()? {
                (0, name) => Some(Address::Abstract(name.to_vec())),
                _ => Some(Address::Unix(OsStr::from_bytes(rest.split(|byte| *byte == 0).next()?).into())),
            },
            _ => None,
        }
    }

    fn split(&self) -> Option<(i32, &[u8])> {
        self.0.split_first_chunk().map(|(family, rest)| (u16::from_ne_bytes(*family).into(), rest))
    }

    /// A Netlink address of another process or of a group, which root's Lanyard could reach and its command not.
    fn takes_privileges(&self) -> bool {
        self.split().is_some_and(|(family, rest)| family == libc::AF_NETLINK && rest.iter().any(|byte| *byte != 0))
    }
}

/// Where a `connect` leads, in a form that the command cannot change.
pub enum Destination {
    Address(RawAddress),
    /// The file of a Unix socket, opened as a path.
    File(OwnedFd),
}

impl Destination {
    /// When the socket's file was made, if the file system keeps that.
    pub fn made(&self) -> Option<SystemTime> {
        let Self::File(file) = self else { return None };
        std::fs::metadata(mount::path_of(file)).and_then(|metadata| metadata.created()).ok()
    }

    /// Waits for at most a [`SLICE`]. Returns false if the socket's owner would go on waiting.
    fn connect_briefly(&self, socket: &OwnedFd, started: Instant) -> Result<bool> {
        if fcntl_getfl(socket)?.contains(OFlags::NONBLOCK) {
            return self.connect(socket).map(|()| true);
        }
        let own_limit = socket_timeout(socket, Timeout::Send)?;
        set_socket_timeout(socket, Timeout::Send, Some(own_limit.map_or(SLICE, |limit| limit.min(SLICE))))?;
        let slice_began = Instant::now();
        let outcome = self.connect(socket);
        set_socket_timeout(socket, Timeout::Send, own_limit)?;
        let has_time = own_limit.is_none_or(|limit| started.elapsed() < limit);
        match outcome {
            // This one is also the answer, at once, of a kernel that is short of something.
            Err(Errno::AGAIN) if slice_began.elapsed() < SLICE / 2 => Err(Errno::AGAIN),
            Err(Errno::INPROGRESS | Errno::ALREADY | Errno::AGAIN | Errno::INTR) if has_time => Ok(false),
            // The caller has made only one call.
            Err(Errno::ALREADY) => Err(Errno::INPROGRESS),
            other => other.map(|()| true),
        }
    }

    fn connect(&self, socket: &OwnedFd) -> Result<()> {
        match self {
            Self::File(file) => rustix::net::connect(socket, &rustix::net::SocketAddrUnix::new(mount::path_of(file))?),
            Self::Address(address) if address.takes_privileges() => Err(Errno::PERM),
            Self::Address(RawAddress(bytes)) => {
                // SAFETY: the kernel reads no more than the length that it is given.
                let result = unsafe { libc::connect(socket.as_raw_fd(), bytes.as_ptr().cast(), bytes.len() as _) };
                checked(result).map(drop).map_err(|error| errno(&error))
            }
        }
    }
}

/// Answers the call from a thread of its own, because the server may be another process of the same command, which
/// needs the watcher before it accepts.
pub fn start(process: Process<'_>, socket: i32) -> Result<()> {
    let lender = Lender::of(&process)?;
    let (thread, call, replier) = (process.id, process.call, process.listener.replier.clone());
    let destination = process.destination.into_inner().ok_or(Errno::ACCESS)?;
    let connect = move || {
        let (started, mut first) = (Instant::now(), None);
        while replier.is_waiting(call) {
            let go_on = |socket: OwnedFd| {
                // Between two slices, another thread may have closed the socket and reused its number.
                let inode = rustix::fs::fstat(&socket)?.st_ino;
                if *first.get_or_insert(inode) != inode {
                    return Err(Errno::BADF);
                }
                destination.connect_briefly(&socket, started)
            };
            let reply = match lender.with_socket(socket, go_on) {
                Ok(true) => Reply::Done,
                Ok(false) => match interruption(thread) {
                    Some(error) => Reply::Fail(error),
                    None => continue,
                },
                Err(error) => Reply::Fail(error),
            };
            return replier.send(call, reply);
        }
    };
    std::thread::Builder::new().spawn(connect).map(drop).map_err(|error| errno(&error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn socket_addresses_are_read_as_the_kernel_reads_them() {
        let ip = |text: &str| Some(Address::Ip(text.parse().unwrap()));
        let mapped = [&[0, 80][..], &[0; 14], &[0xff, 0xff, 127, 0, 0, 1]].concat();
        let cases: [(i32, &[u8], Option<Address>); 7] = [
            (libc::AF_INET, &[0x18, 0xeb, 127, 0, 0, 1], ip("127.0.0.1:6379")),
            (libc::AF_INET, &[0x18, 0xeb, 127], None),
            (libc::AF_INET6, &mapped, ip("127.0.0.1:80")),
            (libc::AF_UNIX, b"/run/a\0junk", Some(Address::Unix("/run/a".into()))),
            (libc::AF_UNIX, b"\0a\0", Some(Address::Abstract(b"a\0".into()))),
            (libc::AF_UNIX, b"", None),
            (libc::AF_NETLINK, &[0; 10], None),
        ];
        for (family, rest, expected) in cases {
            assert_eq!(RawAddress([&(family as u16).to_ne_bytes(), rest].concat()).parse(), expected, "{rest:?}");
        }
    }
}
