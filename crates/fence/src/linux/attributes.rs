//! `chmod`, `chown` and `touch` at the basic level.
//!
//! Landlock does not govern them, and seccomp cannot see a path. Refusing them everywhere would break
//! every build. So they are handed to the keeper, which opens the file, sees where it really is, and makes
//! the change itself on that same descriptor. Nothing that the command does meanwhile can redirect it.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long, seccomp_notif};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{AtFlags, CWD, OFlags, Timespec, Timestamps};

use super::{checked, mount};
use crate::{Bounds, Mode, wire};

const FCHMODAT2: c_long = 452;

pub const SUPERVISED: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];

/// Calls that fail as they would on a plainer file system or kernel, which programs cope with.
pub const UNSUPPORTED: &[(c_long, i32)] = &[
    (libc::SYS_setxattr, libc::EOPNOTSUPP),
    (libc::SYS_lsetxattr, libc::EOPNOTSUPP),
    (libc::SYS_fsetxattr, libc::EOPNOTSUPP),
    (libc::SYS_removexattr, libc::EOPNOTSUPP),
    (libc::SYS_lremovexattr, libc::EOPNOTSUPP),
    (libc::SYS_fremovexattr, libc::EOPNOTSUPP),
    // `setxattrat`, `removexattrat` and `file_setattr`.
    (463, libc::ENOSYS),
    (466, libc::ENOSYS),
    (469, libc::ENOSYS),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, libc::ENOSYS),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, libc::ENOSYS),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, libc::ENOSYS),
];

/// The requests behind `chattr`: `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`.
pub const FLAG_SETTERS: [u32; 2] = [0x4008_6602, 0x401c_5820];

pub struct Supervisor {
    bounds: Bounds,
    /// Brings the listener from the command, just before that is executed.
    mailbox: UnixStream,
    listener: Option<OwnedFd>,
}

enum Change {
    Mode(u32),
    Owner(u32, u32),
    /// The address of two times in the caller's memory, or zero for now.
    Times(u64),
}

impl Supervisor {
    pub fn new(bounds: Bounds) -> io::Result<(Self, UnixStream)> {
        let (mailbox, sender) = UnixStream::pair()?;
        mailbox.set_nonblocking(true)?;
        Ok((Self { bounds, mailbox, listener: None }, sender))
    }

    pub fn connect(&mut self) {
        self.listener = wire::receive(&self.mailbox, &mut [0]).ok().and_then(|mut received| received.pop());
    }

    pub fn watched(&self) -> Option<PollFd<'_>> {
        self.listener.as_ref().map(|listener| PollFd::new(listener, PollFlags::IN))
    }

    /// Answers one call. Both requests fail if the caller has been killed, and then nothing is owed.
    pub fn answer(&self) {
        let Some(listener) = self.listener.as_ref().map(AsRawFd::as_raw_fd) else { return };
        let mut ready = Vec::from_iter(self.watched());
        let now = Timespec::default();
        if rustix::event::poll(&mut ready, Some(&now)).is_err() || !ready[0].revents().contains(PollFlags::IN) {
            return;
        }
        // SAFETY: all zeroes is a valid notification, and each request is given the type that it is defined for.
        unsafe {
            let mut call: seccomp_notif = std::mem::zeroed();
            if libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) == 0 {
                let error =
                    self.carry_out(&call).map_or_else(|error| -error.raw_os_error().unwrap_or(libc::EPERM), |()| 0);
                let response = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags: 0 };
                libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &response);
            }
        }
    }

    fn carry_out(&self, call: &seccomp_notif) -> io::Result<()> {
        let [a, b, c, d, e, _] = call.data.args;
        let here = AT_FDCWD as u64;
        let (folder, name, flags, change) = match c_long::from(call.data.nr) {
            libc::SYS_fchmod => (a, 0, 0, Change::Mode(b as u32)),
            libc::SYS_fchmodat => (a, b, 0, Change::Mode(c as u32)),
            FCHMODAT2 => (a, b, d, Change::Mode(c as u32)),
            libc::SYS_fchown => (a, 0, 0, Change::Owner(b as u32, c as u32)),
            libc::SYS_fchownat => (a, b, e, Change::Owner(c as u32, d as u32)),
            libc::SYS_utimensat => (a, b, d, Change::Times(c)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (here, a, 0, Change::Mode(b as u32)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => (here, a, 0, Change::Owner(b as u32, c as u32)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => (here, a, AT_SYMLINK_NOFOLLOW as u64, Change::Owner(b as u32, c as u32)),
            _ => return Err(io::Error::from_raw_os_error(libc::ENOSYS)),
        };
        let caller = Caller(PathBuf::from(format!("/proc/{}", call.pid)));
        let file = caller.open(folder as i32, name, flags as i32)?;
        let handle = mount::path_of(&file);
        // What has no path, such as a pipe, is not in the file system at all.
        let place = fs::read_link(&handle)?;
        let is_device = place.starts_with("/dev") && !place.starts_with("/dev/shm");
        if place.is_absolute() && (is_device || !self.is_writable(&place)) {
            return Err(io::Error::from_raw_os_error(libc::EACCES));
        }
        match change {
            Change::Mode(mode) => Ok(rustix::fs::chmod(&handle, rustix::fs::Mode::from_raw_mode(mode))?),
            // SAFETY: the descriptor is open and the string is static.
            Change::Owner(user, group) => {
                checked(unsafe { libc::fchownat(file.as_raw_fd(), c"".as_ptr(), user, group, libc::AT_EMPTY_PATH) })
                    .map(drop)
            }
            Change::Times(address) => {
                Ok(rustix::fs::utimensat(CWD, &handle, &caller.times(address)?, AtFlags::empty())?)
            }
        }
    }

    fn is_writable(&self, path: &Path) -> bool {
        *self.bounds.mode(path) == Mode::Write
    }
}

/// The folder under `/proc` of the thread that made a call.
struct Caller(PathBuf);

impl Caller {
    fn open(&self, folder: i32, name: u64, flags: i32) -> io::Result<OwnedFd> {
        let start = if folder == AT_FDCWD { self.0.join("cwd") } else { self.0.join(format!("fd/{folder}")) };
        let mut buffer = [0; libc::PATH_MAX as usize];
        if name != 0 {
            File::open(self.0.join("mem"))?.read_at(&mut buffer, name)?;
        }
        let name = CStr::from_bytes_until_nul(&buffer).map_err(|_| io::Error::from_raw_os_error(libc::ENAMETOOLONG))?;
        let name = Path::new(OsStr::from_bytes(name.to_bytes()));

        let mut open = OFlags::PATH | OFlags::CLOEXEC;
        open.set(OFlags::NOFOLLOW, flags & AT_SYMLINK_NOFOLLOW != 0 && !name.as_os_str().is_empty());
        // The C library itself goes through `/proc/self`, which here would mean the keeper.
        let path = match name.strip_prefix("/proc/self") {
            Ok(rest) => self.0.join(rest),
            Err(_) if name.as_os_str().is_empty() => start,
            Err(_) => start.join(name),
        };
        Ok(rustix::fs::open(path, open, rustix::fs::Mode::empty())?)
    }

    fn times(&self, address: u64) -> io::Result<Timestamps> {
        let mut words = [0, libc::UTIME_NOW, 0, libc::UTIME_NOW].map(i64::to_ne_bytes);
        if address != 0 {
            File::open(self.0.join("mem"))?.read_exact_at(words.as_flattened_mut(), address)?;
        }
        let [access, access_nanos, change, change_nanos] = words.map(i64::from_ne_bytes);
        Ok(Timestamps {
            last_access: Timespec { tv_sec: access, tv_nsec: access_nanos },
            last_modification: Timespec { tv_sec: change, tv_nsec: change_nanos },
        })
    }
}
