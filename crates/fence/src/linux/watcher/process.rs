//! Looking into the process that made a call: its memory, its descriptors, and what `/proc` says of it.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::listener::Listener;
use crate::linux::peer;
use crate::{Caller, Server, wire};

/// Nearly every path is shorter than this, and copying a whole page for each would be felt.
const FIRST_READ: usize = 256;
const MOST_ARGUMENTS: u64 = 4096;
/// How `/proc/net/tcp` writes the state of a listening socket.
const LISTENING: &str = "0A";

pub struct Process<'a> {
    /// The calling thread's id, as this process sees it.
    pub id: u32,
    pub listener: &'a Listener,
    /// The way to the keeper, which looks after the masks. Unset where there are none.
    pub keeper: Option<&'a UnixStream>,
    /// While it is starting a program: the address of that program's arguments.
    pub new_arguments: Option<u64>,
}

impl Process<'_> {
    /// A name in the thread's folder under `/proc`.
    pub fn entry(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{name}", self.id).into()
    }

    /// Copies as much as is mapped at `address`, and returns how much that was.
    fn read_some(&self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: buffer.len() };
        // SAFETY: the kernel writes only to `buffer`, and checks the other process's address itself.
        let copied = unsafe { libc::process_vm_readv(self.id as libc::pid_t, &local, 1, &remote, 1, 0) };
        usize::try_from(copied).map_err(|_| errno(&std::io::Error::last_os_error()))
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        if self.read_some(address, buffer)? == buffer.len() { Ok(()) } else { Err(Errno::FAULT) }
    }

    pub fn words<const N: usize>(&self, address: u64) -> Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.read(address, words.as_flattened_mut())?;
        Ok(words.map(u64::from_ne_bytes))
    }

    /// The C string at `address`.
    pub fn text(&self, address: u64) -> Result<OsString> {
        for size in [FIRST_READ, libc::PATH_MAX as usize] {
            let mut bytes = vec![0; size];
            let copied = self.read_some(address, &mut bytes)?;
            if let Some(end) = CStr::from_bytes_until_nul(&bytes[..copied]).ok().map(CStr::count_bytes) {
                bytes.truncate(end);
                return Ok(OsString::from_vec(bytes));
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// What one of its descriptors, or `AT_FDCWD`, stands for. That is no absolute path for a pipe or a socket.
    pub fn path_of(&self, descriptor: i32) -> Result<PathBuf> {
        fs::read_link(self.link_of(descriptor)).map_err(|error| match errno(&error) {
            Errno::NOENT => Errno::BADF,
            Errno::ACCESS => Errno::PERM,
            other => other,
        })
    }

    pub fn link_of(&self, descriptor: i32) -> PathBuf {
        if descriptor == libc::AT_FDCWD { self.entry("cwd") } else { self.entry(format_args!("fd/{descriptor}")) }
    }

    /// Runs `work` on the very socket that one of its descriptors is. Docker's default profile forbids this.
    ///
    /// A Lanyard server trusts a connection that it finds among the descriptors of an unfenced process, and the
    /// command could pass any. So the socket goes to a thread with a table of its own, which `/proc` does not list.
    pub fn with_socket<T: Send>(&self, descriptor: i32, work: impl FnOnce(OwnedFd) -> T + Send) -> Option<T> {
        let leader = Pid::from_raw(self.status("Tgid:")?.parse().ok()?)?;
        let borrow = move || {
            // SAFETY: `work` gets copies of the descriptors that are open now, and none leaves this thread.
            unsafe { unshare_unsafe(UnshareFlags::FILES) }.ok()?;
            let process = pidfd_open(leader, PidfdFlags::empty()).ok()?;
            pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty()).ok().map(work)
        };
        std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, borrow).ok()?.join().ok()?)
    }

    pub fn umask(&self) -> u32 {
        self.status("Umask:").and_then(|mask| u32::from_str_radix(&mask, 8).ok()).unwrap_or(0o077)
    }

    fn status(&self, label: &str) -> Option<String> {
        let status = fs::read(self.entry("status")).ok()?;
        String::from_utf8_lossy(&status).lines().find_map(|line| Some(line.strip_prefix(label)?.trim().to_owned()))
    }

    /// Each listening socket in one of the kernel's tables, with its inode number.
    fn listening(&self, table: &str) -> impl Iterator<Item = (SocketAddr, u64)> {
        let lines = File::open(self.entry(table)).into_iter().flat_map(|file| BufReader::new(file).lines().skip(1));
        // The kernel lists these first, and takes milliseconds over the rest.
        lines.map_while(|line| {
            let line = line.ok()?;
            let fields: Vec<_> = line.split_whitespace().collect();
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { return None };
            Some((peer::address(local)?.into(), inode.parse().ok()?))
        })
    }
}

impl Caller for Process<'_> {
    fn program(&self) -> String {
        // A thread may have a name of its own, such as `tokio-runtime-w`.
        let leader = self.status("Tgid:").unwrap_or_else(|| self.id.to_string());
        let name = fs::read(format!("/proc/{leader}/comm")).unwrap_or_default();
        String::from_utf8_lossy(name.trim_ascii_end()).replace(char::is_control, "?")
    }

    fn arguments(&self) -> Vec<OsString> {
        let Some(list) = self.new_arguments else {
            let line = fs::read(self.entry("cmdline")).unwrap_or_default();
            return line.split(|byte| *byte == 0).map(|word| OsStr::from_bytes(word).to_owned()).collect();
        };
        let argument = |index: u64| {
            let [address] = self.words(list.checked_add(index * 8)?).ok()?;
            self.text(address).ok()
        };
        (0..MOST_ARGUMENTS).map_while(argument).collect()
    }

    fn directory(&self) -> Option<PathBuf> {
        self.path_of(libc::AT_FDCWD).ok()
    }

    fn server_at(&self, address: SocketAddr) -> Option<Server> {
        let wanted = address.ip().to_canonical();
        if !peer::is_this_machine(wanted) {
            return None;
        }
        let accepts = |(bound, _): &(SocketAddr, u64)| {
            let is_any = bound.ip().is_unspecified() || wanted.is_unspecified();
            bound.port() == address.port() && (is_any || bound.ip() == wanted)
        };
        let found = ["net/tcp", "net/tcp6"].into_iter().find_map(|table| self.listening(table).find(accepts));
        found.map(|(_, inode)| Server::Socket(inode))
    }

    fn unmask(&self, path: &Path) {
        let Some(mut keeper) = self.keeper else { return };
        let mut request = Vec::new();
        wire::frame(&mut request, path.as_os_str().as_bytes());
        // This fails only if the keeper has gone, and the command with it.
        let _ = keeper.write_all(&request).and_then(|()| keeper.read_exact(&mut [0]));
    }

    fn pause(&self, wait: &mut (dyn FnMut() + Send)) {
        self.listener.pause(wait);
    }
}

pub fn errno(error: &std::io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::IO)
}
