//! Carrying out a call on a command's behalf, from outside its sandbox.
//!
//! Everything here works on the path that was judged and follows no link, so nothing that the command does
//! meanwhile can redirect it. A folder is only ever opened in the command's own view, because its descriptor
//! from outside would be a way around the mounts.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, FileType, IFlags, Mode, OFlags, RenameFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};
use rustix::net::SocketAddrUnix;

use super::calls::{Attribute, Call, Name};
use super::listener::Reply;
use super::process::{Process, errno};
use super::resolve::{kind_of, open_in};
use super::sockets::{CAN_BORROW, Lender};
use crate::Action;
use crate::linux::{checked, mount};

const PASSED_ON: OFlags = OFlags::RWMODE
    .union(OFlags::APPEND)
    .union(OFlags::CREATE)
    .union(OFlags::EXCL)
    .union(OFlags::TRUNC)
    .union(OFlags::SYNC)
    .union(OFlags::DIRECT);
/// The kernel's limit for the value of an extended attribute.
const LONGEST_ATTRIBUTE: u64 = 64 << 10;

pub fn perform(call: Call, action: &Action, process: &Process<'_>, root: &OwnedFd) -> Result<Reply> {
    let masked = |mode: u32| Mode::from_raw_mode(mode & 0o7777 & !process.umask());
    match (call, action) {
        // To the watcher, `/proc` shows Lanyard itself, with its keys.
        (_, Action::Read(path) | Action::List(path)) if path.starts_with("/proc") => return Ok(Reply::Continue),
        (Call::Open { flags, .. }, Action::Read(path)) => {
            // The command's own view comes first: a file from there is on a read-only mount.
            let how = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
            let file = open_in(root, path, how, Mode::empty()).or_else(|_| open(path, how, Mode::empty()))?;
            return hand_over(file, flags);
        }
        (Call::Open { flags, .. }, Action::List(path)) => {
            let folder = open_in(root, path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
            // A mask would pass for an empty folder. And to a process that has changed its root, the name means another.
            let is_meant = |folder: &OwnedFd| is_same_file(folder, path) && is_same_file(root, &process.entry("root"));
            let handed = |file| Reply::File { file, close_on_exec: flags & libc::O_CLOEXEC != 0 };
            return Ok(folder.ok().filter(is_meant).map_or(Reply::Continue, handed));
        }
        (Call::Open { flags, mode, .. }, Action::Write { path, .. } | Action::Create { path, .. }) => {
            let mut how = OFlags::from_bits_retain(flags as u32) & PASSED_ON;
            let mut permissions = Mode::empty();
            if let Action::Create { .. } = action {
                permissions = masked(mode);
            } else {
                how -= OFlags::CREATE | OFlags::EXCL;
            }
            return hand_over(open(path, how | OFlags::NONBLOCK | OFlags::NOCTTY, permissions)?, flags);
        }
        (Call::MakeFolder { mode, .. }, Action::Create { path, .. }) => {
            let (folder, name) = split(path)?;
            fs::mkdirat(folder, name, masked(mode))?;
        }
        (Call::MakeNode { mode, .. }, Action::Create { path, .. }) => {
            let kind = match FileType::from_raw_mode(mode) {
                FileType::CharacterDevice | FileType::BlockDevice => return Err(Errno::PERM),
                FileType::Unknown => FileType::RegularFile,
                kind => kind,
            };
            let (folder, name) = split(path)?;
            fs::mknodat(folder, name, kind, masked(mode), 0)?;
        }
        (Call::Symlink { target, .. }, Action::Create { path, .. }) => {
            let (folder, name) = split(path)?;
            fs::symlinkat(process.text(target)?, folder, name)?;
        }
        (Call::Remove { flags, .. }, Action::Remove(path)) => {
            let (folder, name) = split(path)?;
            fs::unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32))?;
        }
        (Call::Rename { flags, .. }, Action::Rename { from, to, .. }) => {
            let ((from_folder, from), (to_folder, to)) = (split(from)?, split(to)?);
            let flags = RenameFlags::from_bits_retain(flags) - RenameFlags::WHITEOUT;
            fs::renameat_with(from_folder, from, to_folder, to, flags)?;
        }
        (Call::Link { .. }, Action::HardLink { from, to }) => {
            let ((from_folder, from), (to_folder, to)) = (split(from)?, split(to)?);
            fs::linkat(from_folder, from, to_folder, to, AtFlags::empty())?;
        }
        (Call::Truncate { length, .. }, Action::Write { path, .. }) => {
            fs::ftruncate(open(path, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty())?, length)?;
        }
        (Call::SetAttribute { attribute, .. }, Action::SetAttributes(path) | Action::SetTimes(path)) => {
            set_attribute(&locate(path)?, attribute, process)?;
        }
        (Call::Access { mode, .. }, Action::TestWritable(path)) => {
            fs::access(path, fs::Access::from_bits_retain(mode as _))?;
        }
        (Call::Bind { socket, .. }, Action::Create { path, .. }) if *CAN_BORROW => {
            let (folder, name) = split(path)?;
            let address = SocketAddrUnix::new(Path::new(&mount::path_of(&folder)).join(name))?;
            Lender::of(process)?.with_socket(socket, |socket| rustix::net::bind(socket, &address))?;
        }
        _ => return Ok(Reply::Continue),
    }
    Ok(Reply::Done)
}

/// Answers an `open` with a file in memory that holds `text`.
pub fn substitute(text: &str, flags: i32) -> Result<Reply> {
    let mut file = File::from(fs::memfd_create("lanyard-copy", fs::MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes()).and_then(|()| file.rewind()).map_err(|error| errno(&error))?;
    fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
    hand_over(file.into(), flags)
}

/// Changes an attribute of what has no name, such as a pipe or a file that was deleted while open. The kernel
/// must not be left to do that at the basic level, as the descriptor could be another's by then.
pub fn set_attribute_of_unnamed(name: Name, attribute: Attribute, process: &Process<'_>) -> Result<Reply> {
    let spelt = if name.address == 0 { Default::default() } else { process.text(name.address)? };
    // The C library itself goes through `/proc/self/fd` in order not to follow a link.
    let own = Path::new(&spelt).strip_prefix("/proc/self/fd").ok().and_then(|number| number.to_str()?.parse().ok());
    let descriptor = if spelt.is_empty() { name.folder } else { own.ok_or(Errno::ACCESS)? };
    let file = fs::open(process.link_of(descriptor), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let is_in_a_folder = std::fs::read_link(mount::path_of(&file)).is_ok_and(|target| target.is_absolute());
    if is_in_a_folder && fs::fstat(&file)?.st_nlink > 0 {
        return Err(Errno::ACCESS);
    }
    set_attribute(&file, attribute, process).map(|()| Reply::Done)
}

fn set_attribute(file: &OwnedFd, attribute: Attribute, process: &Process<'_>) -> Result<()> {
    // This link leads to the very file that is open, even if that is a link itself.
    let handle = mount::path_of(file);
    match attribute {
        Attribute::Mode(mode) => fs::chmod(handle, Mode::from_raw_mode(mode)),
        Attribute::Owner(user, group) => {
            // SAFETY: the descriptor is open and the string is static.
            let result = unsafe { libc::fchownat(file.as_raw_fd(), c"".as_ptr(), user, group, libc::AT_EMPTY_PATH) };
            checked(result).map(drop).map_err(|error| errno(&error))
        }
        Attribute::Times(address) => {
            let now = libc::UTIME_NOW as u64;
            let [access, access_nanos, change, change_nanos] =
                if address == 0 { [0, now, 0, now] } else { process.words(address)? };
            let time = |seconds: u64, nanos: u64| Timespec { tv_sec: seconds as i64, tv_nsec: nanos as i64 };
            let times =
                Timestamps { last_access: time(access, access_nanos), last_modification: time(change, change_nanos) };
            fs::utimensat(CWD, handle, &times, AtFlags::empty())
        }
        Attribute::Extended { length, .. } if length > LONGEST_ATTRIBUTE => Err(Errno::TOOBIG),
        Attribute::Extended { key, value, length, flags } => {
            let mut bytes = vec![0; length as usize];
            process.read(value, &mut bytes)?;
            fs::setxattr(handle, unprivileged_key(key, process)?, &bytes, fs::XattrFlags::from_bits_retain(flags))
        }
        Attribute::RemoveExtended { key } => fs::removexattr(handle, unprivileged_key(key, process)?),
        Attribute::Flags(address) => {
            let mut flags = [0; 4];
            process.read(address, &mut flags)?;
            set_flags(file, IFlags::from_bits_retain(u32::from_ne_bytes(flags)))
        }
    }
}

/// Root's Lanyard could set other flags too, such as the one that makes a file immutable.
fn set_flags(file: &OwnedFd, flags: IFlags) -> Result<()> {
    let unprivileged =
        IFlags::COMPRESSED | IFlags::DIRSYNC | IFlags::NOATIME | IFlags::NOCOW | IFlags::NODUMP | IFlags::SYNC;
    if !matches!(kind_of(file)?, FileType::RegularFile | FileType::Directory) {
        return Err(Errno::NOTTY);
    }
    let file = fs::open(mount::path_of(file), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    if !unprivileged.contains(fs::ioctl_getflags(&file)? ^ flags) {
        return Err(Errno::PERM);
    }
    fs::ioctl_setflags(&file, flags)
}

/// Root's Lanyard could set other extended attributes too, such as the one that gives a program capabilities.
fn unprivileged_key(address: u64, process: &Process<'_>) -> Result<OsString> {
    let key = process.text(address)?;
    let is_unprivileged =
        ["user.", "system.posix_acl_"].iter().any(|start| key.as_encoded_bytes().starts_with(start.as_bytes()));
    if is_unprivileged { Ok(key) } else { Err(Errno::OPNOTSUPP) }
}

/// `file` was opened without blocking, in case a named pipe had been put in its place.
fn hand_over(file: OwnedFd, flags: i32) -> Result<Reply> {
    if kind_of(&file)? != FileType::RegularFile {
        return Ok(Reply::Continue);
    }
    if flags & libc::O_NONBLOCK == 0 {
        fs::fcntl_setfl(&file, fs::fcntl_getfl(&file)? - OFlags::NONBLOCK)?;
    }
    Ok(Reply::File { file, close_on_exec: flags & libc::O_CLOEXEC != 0 })
}

fn is_same_file(file: &OwnedFd, path: &Path) -> bool {
    let identity = |status: fs::Stat| (status.st_dev, status.st_ino);
    fs::fstat(file).is_ok_and(|open| fs::stat(path).is_ok_and(|named| identity(open) == identity(named)))
}

fn open(path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    if path.starts_with("/proc") {
        return Err(Errno::ACCESS);
    }
    fs::openat2(CWD, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::NO_SYMLINKS)
}

pub fn locate(path: &Path) -> Result<OwnedFd> {
    open(path, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())
}

/// The folder that holds `path`, opened, and the name in it.
fn split(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
    Ok((open(folder, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?, name))
}
