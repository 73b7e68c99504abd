//! Looking into the process that made a call: its memory, its descriptors, and what `/proc` says of it.

use std::cell::OnceCell;
use std::ffi::{CStr, OsStr, OsString};
use std::fs;
use std::io::{Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::io::{Errno, Result};

use super::connect::Destination;
use super::listener::Listener;
use super::sockets;
use crate::{Address, Caller, Server, wire};

/// Nearly every path is shorter than this, and copying a whole page for each would be felt.
const FIRST_READ: usize = 256;
const MOST_ARGUMENTS: u64 = 4096;
/// The kernel's `ERESTARTSYS`. Once the signal's handler has run, the call fails or starts again, as that handler asks.
const RESTART: Errno = Errno::from_raw_os_error(512);

pub struct Process<'a> {
    /// The calling thread's id, as this process sees it.
    pub id: u32,
    /// The number of the call in which it waits.
    pub call: u64,
    pub listener: &'a Listener,
    /// The way to the keeper, which looks after the masks. Unset where there are none.
    pub keeper: Option<&'a UnixStream>,
    /// While it is starting a program: the address of that program's arguments.
    pub new_arguments: Option<u64>,
    /// While it is connecting: where to.
    pub destination: OnceCell<Destination>,
    /// Whether the command was started in a network namespace of its own.
    pub is_offline: bool,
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

    /// Whether its call is still waiting. If not, its id may be another's by now.
    pub fn is_waiting(&self) -> bool {
        self.listener.replier.is_waiting(self.call)
    }

    /// The id of the process that the thread belongs to.
    pub fn leader(&self) -> Option<i32> {
        status(self.id, "Tgid:")?.parse().ok()
    }

    /// Whether its user namespace has this id in `map`, which is `uid_map` or `gid_map`.
    pub fn knows_id(&self, map: &str, id: u32) -> bool {
        let holds = |line: &str| {
            let mut numbers = line.split_whitespace().filter_map(|number| number.parse::<u32>().ok());
            Some(id.checked_sub(numbers.next()?)? < numbers.nth(1)?)
        };
        fs::read_to_string(self.entry(map)).is_ok_and(|ranges| ranges.lines().any(|line| holds(line) == Some(true)))
    }

    pub fn umask(&self) -> u32 {
        status(self.id, "Umask:").and_then(|mask| u32::from_str_radix(&mask, 8).ok()).unwrap_or(0o077)
    }
}

impl Caller for Process<'_> {
    fn program(&self) -> String {
        // A thread may have a name of its own, such as `tokio-runtime-w`.
        let leader = self.leader().unwrap_or(self.id as i32);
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

    fn servers_at(&self, address: &Address) -> Vec<Server> {
        // A process can move to an empty network namespace, and still connect a socket that it made before.
        let tables = if self.is_offline { self.entry("net") } else { "/proc/self/net".into() };
        let sockets = match address {
            Address::Ip(address) => sockets::listening_at(&tables, *address),
            Address::Abstract(name) => sockets::bound_to(&tables, name),
            Address::Unix(path) => {
                let file = |found: &Destination| Server::File { path: path.clone(), made: found.made() };
                return self.destination.get().map(file).into_iter().collect();
            }
        };
        sockets.into_iter().map(Server::Socket).collect()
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

/// The error with which a thread's call is to end, if the kernel is waiting to give that thread a signal.
pub fn interruption(thread: u32) -> Option<Errno> {
    let signals = |label| status(thread, label).and_then(|mask| u64::from_str_radix(&mask, 16).ok()).unwrap_or(0);
    let is_pending = |label| signals(label) & !signals("SigBlk:") != 0;
    if is_pending("SigPnd:") {
        return Some(RESTART);
    }
    // A signal for the whole process mostly goes to its first thread. If another took it, the program would see
    // `RESTART` itself, which is no error that it knows.
    let is_first = status(thread, "Tgid:") == Some(thread.to_string());
    let is_alone = || status(thread, "Threads:").is_some_and(|count| count == "1");
    (is_first && is_pending("ShdPnd:")).then(|| if is_alone() { RESTART } else { Errno::INTR })
}

fn status(thread: u32, label: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| Some(line.strip_prefix(label)?.trim().to_owned()))
}

pub fn errno(error: &std::io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::IO)
}
