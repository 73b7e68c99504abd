//! From the name in a system call to the file that it means, as the command itself would find it.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use lanyard_protocol::path::is_spelt_plainly;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::process::Process;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LastLink {
    Follow,
    Keep,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Place {
    /// Absolute, with no link before its last part.
    pub path: PathBuf,
    /// Unset if nothing is there.
    pub kind: Option<FileType>,
}

/// Finds `path`, which is absolute, below the command's `root`. Returns nothing for what is in no file
/// system, such as the pipe behind `/dev/stdout`.
pub fn resolve(root: &OwnedFd, process: &Process<'_>, path: &Path, last: LastLink) -> Result<Option<Place>> {
    // Most paths hold no link, which one call finds out.
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    flags.set(OFlags::NOFOLLOW, last == LastLink::Keep);
    let kind = match open_in(root, path, flags, Mode::empty()) {
        Ok(found) => Some(kind_of(&found)?),
        Err(Errno::NOENT | Errno::ACCESS) => None,
        Err(Errno::LOOP | Errno::AGAIN) => return follow_links(root, process, path, last),
        Err(error) => return Err(error),
    };
    if is_spelt_plainly(path) {
        return Ok(Some(Place { path: path.to_owned(), kind }));
    }
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    Ok(Some(Place { path: plain, kind }))
}

/// Opens `path` as if `root` were `/`, and fails at any link.
pub fn open_in(root: impl AsFd, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    rustix::fs::openat2(root, path, flags, mode, ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS)
}

pub fn kind_of(file: impl AsFd) -> Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode))
}

/// Goes one name at a time. The kernel cannot do this for us, because `/proc/self` would mean the watcher.
fn follow_links(root: &OwnedFd, process: &Process<'_>, path: &Path, last: LastLink) -> Result<Option<Place>> {
    let names = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<OsString>>();
    let mut ahead = names(path);
    let mut reached = PathBuf::from("/");
    let mut links = 0;
    while let Some(name) = ahead.pop() {
        if name == ".." {
            reached.pop();
            continue;
        }
        if name == "." {
            continue;
        }
        reached.push(name);
        if ahead.is_empty() && last == LastLink::Keep {
            break;
        }
        let Some(target) = read_link(root, process, &reached) else { continue };
        links += 1;
        if links > MOST_LINKS {
            return Err(Errno::LOOP);
        }
        if reached.starts_with("/proc") && !names_a_file(&target) {
            return Ok(None);
        }
        reached.pop();
        ahead.extend(names(&target));
    }
    let status = rustix::fs::statat(root, below_root(&reached), AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH);
    let kind = status.ok().map(|status| FileType::from_raw_mode(status.st_mode));
    Ok(Some(Place { path: reached, kind }))
}

fn read_link(root: &OwnedFd, process: &Process<'_>, path: &Path) -> Option<PathBuf> {
    if let Ok(own) = path.strip_prefix("/proc/self").or_else(|_| path.strip_prefix("/proc/thread-self")) {
        return std::fs::read_link(process.entry("").join(own)).ok();
    }
    let target = rustix::fs::readlinkat(root, below_root(path), Vec::new()).ok()?;
    Some(OsString::from_vec(target.into_bytes()).into())
}

/// Whether the target of a link under `/proc` is a path, unlike `pipe:[7]` or `/tmp/x (deleted)`.
pub fn names_a_file(target: &Path) -> bool {
    target.is_absolute() && !target.as_os_str().as_encoded_bytes().ends_with(b" (deleted)")
}

fn below_root(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}
