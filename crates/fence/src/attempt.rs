//! What a watched command tries to do, and the answers that it can be given.
//!
//! The kernel stops a watched command at each system call that opens, changes or connects to something. The
//! watcher turns the call into an [`Attempt`], puts that to a [`Judge`], and carries out the [`Ruling`].
//!
//! The watcher reads paths from the command's memory, which another of its threads can change before the
//! kernel reads them again. So a refusal here is not a wall against a hostile program: the [`crate::Bounds`]
//! are. The other direction is safe. What [`Ruling::Widen`] allows, the watcher does itself, on its own copy
//! of the path that was judged.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use rustix::io::Errno;

/// Decides about each attempt of one command. It runs on a thread of its own, and the command waits for it.
pub trait Judge: Send + 'static {
    fn judge(&mut self, attempt: &Attempt<'_>) -> Ruling;

    /// A call was left to the bounds without being judged, because its process could not be looked into.
    fn missed(&mut self) {}
}

pub struct Attempt<'a> {
    pub action: &'a Action,
    /// Whether the command's bounds allow this.
    pub is_within_bounds: bool,
    pub caller: &'a dyn Caller,
}

/// Paths are absolute, and their links are resolved as the call itself would resolve them. Calls that are
/// sure to fail, such as reading a file that is not there, are not reported.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Read(PathBuf),
    /// Opens a folder, in order to list it or to go on from there.
    List(PathBuf),
    Run(PathBuf),
    Create {
        path: PathBuf,
        kind: Created,
    },
    /// Opens or truncates a file that exists.
    Write {
        path: PathBuf,
        also_reads: bool,
    },
    Remove(PathBuf),
    /// Changes the mode, the owner or an extended attribute.
    SetAttributes(PathBuf),
    SetTimes(PathBuf),
    Rename {
        from: PathBuf,
        to: PathBuf,
        /// The two names swap their files.
        exchange: bool,
    },
    HardLink {
        from: PathBuf,
        to: PathBuf,
    },
    /// Asks whether a path could be written, without writing it.
    TestWritable(PathBuf),
    /// Makes an IP socket.
    UseNetwork,
    Connect(Address),
    /// Starts to accept connections on the socket with this inode number.
    Serve(u64),
    /// Mounts a file system, as a sandbox inside this one would.
    Mount,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Created {
    File,
    Folder,
    Symlink,
    Socket,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Ip(SocketAddr),
    Unix(PathBuf),
    /// A Unix socket that has a name but no file.
    Abstract(Vec<u8>),
}

/// What tells one server on this machine from another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Server {
    /// The inode number of a listening socket.
    Socket(u64),
    /// The file of a Unix socket. Not every file system keeps the time at which a file was made.
    File { path: PathBuf, made: Option<SystemTime> },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ruling {
    /// The bounds decide.
    Proceed,
    /// It succeeds even if the bounds would refuse it. Running a program, mounting and using the network
    /// cannot be done for a command, so there this is the same as [`Self::Proceed`].
    Widen,
    Refuse(Errno),
    /// For [`Action::Read`]: the command is given a file of its own with this text.
    Substitute(String),
    /// The call never returns. For a command that is about to be ended, and must not get any further.
    Hold,
}

/// The process that made an attempt. Each answer takes system calls, so ask only when it matters.
pub trait Caller {
    /// The name of its program, as `ps` shows it.
    fn program(&self) -> String;

    /// Its arguments. For [`Action::Run`], those of the program that it is starting.
    fn arguments(&self) -> Vec<OsString>;

    fn directory(&self) -> Option<PathBuf>;

    /// For [`Action::Connect`]: every server on this machine that the connection could reach.
    fn servers_at(&self, address: &Address) -> Vec<Server>;

    /// Takes the mask off a [`crate::Mode::Hidden`] path for the rest of the command, if it has one. A widened
    /// read works without that, but `stat` would go on giving the mask's inode.
    fn unmask(&self, path: &Path);

    /// Runs `wait`, which may take minutes. Meanwhile the command's other calls are taken in and queued,
    /// because a signal would interrupt a call that the watcher has not taken yet.
    fn pause(&self, wait: &mut (dyn FnMut() + Send));
}

/// For a command that has bounds and nobody to ask.
pub(crate) struct BoundsAlone;

impl Judge for BoundsAlone {
    fn judge(&mut self, _: &Attempt<'_>) -> Ruling {
        Ruling::Proceed
    }
}
