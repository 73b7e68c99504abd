//! Opening a path that the rules have judged.
//!
//! The policy resolves every link before it judges, so a judged path holds none. A link on it now was
//! put there since, perhaps by a background job, and following it would open a file that nobody
//! judged. So a link at any step of the path is an error.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self as at, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::stamp::Kind;

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
/// On Linux a folder can be passed through without the right to list it.
#[cfg(target_os = "linux")]
const FOLDER: OFlags = NO_LINK.union(OFlags::DIRECTORY).union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const FOLDER: OFlags = NO_LINK.union(OFlags::DIRECTORY);

#[derive(Debug, thiserror::Error)]
#[error("its path now leads through a symbolic link, which was not there when the rules were checked")]
struct LinkAppeared;

/// Whether opening failed because a link was met.
pub fn met_link(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<LinkAppeared>())
}

/// Opens a regular file for reading. `path` is absolute.
pub fn file(path: &Path) -> io::Result<File> {
    let not_regular = || io::Error::other("it is not a regular file");
    let (parent, name) = path.parent().zip(path.file_name()).ok_or_else(not_regular)?;
    let file = Folder::open(parent)?.entry(name)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(not_regular()) }
}

/// Where `path` leads, if it exists.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    match open_plain(path, OFlags::empty()) {
        Ok(_) => Some(path.components().collect()),
        Err(Errno::NOENT) => None,
        Err(_) => path.canonicalize().ok(),
    }
}

/// Whether an absolute path is known to hold no link and no `..`, as far as it exists.
pub fn is_plain(path: &Path) -> bool {
    matches!(open_plain(path, OFlags::empty()), Ok(_) | Err(Errno::NOENT))
}

/// Most paths hold no link, which Linux finds out in one call. Any error but `ENOENT` leaves that open.
fn open_plain(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    if path.is_absolute() && path.iter().all(|part| part != "..") {
        let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
        return at::openat2(at::CWD, path, flags, Mode::empty(), at::ResolveFlags::NO_SYMLINKS);
    }
    let _ = (path, flags);
    Err(Errno::NOTSUP)
}

/// A folder that was reached without following a link. It is held open, so it stays the same folder
/// whatever happens to its path.
pub struct Folder(OwnedFd);

pub struct Entry {
    pub name: OsString,
    /// False for a link to a folder.
    pub is_folder: bool,
    /// Unset for a pipe, a socket or a device.
    pub kind: Option<Kind>,
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        open_plain(path, OFlags::DIRECTORY).map(Self).or_else(|_| Self::walk(path, None))
    }

    /// Makes the folders that are missing on the way, and adds them to `made`.
    pub fn make(path: &Path, made: &mut Vec<PathBuf>) -> io::Result<Self> {
        Self::walk(path, Some(made))
    }

    /// Opens a name in this folder for reading. It never waits, also if that is a named pipe.
    pub fn entry(&self, name: &OsStr) -> io::Result<File> {
        let opened = at::openat(self, name, NO_LINK | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty());
        opened.map(File::from).map_err(|errno| self.explain(name, errno))
    }

    /// Opens a folder in this one. `name` is a single name, and not `..`.
    pub fn folder(&self, name: &OsStr) -> io::Result<Self> {
        at::openat(self, name, FOLDER, Mode::empty()).map(Self).map_err(|errno| self.explain(name, errno))
    }

    /// In no particular order.
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for found in at::Dir::new(self.entry(".".as_ref())?)? {
            let found = found?;
            let name = OsStr::from_bytes(found.file_name().to_bytes());
            let kind = match found.file_type() {
                FileType::Unknown => self.kind_of(name),
                known => Some(known),
            };
            if name != "." && name != ".." {
                let kind = match kind {
                    Some(FileType::RegularFile) => Some(Kind::File),
                    Some(FileType::Symlink) => Some(Kind::Link),
                    Some(FileType::Directory) => Some(Kind::Folder),
                    _ => None,
                };
                entries.push(Entry { name: name.into(), is_folder: kind == Some(Kind::Folder), kind });
            }
        }
        Ok(entries)
    }

    fn walk(path: &Path, mut made: Option<&mut Vec<PathBuf>>) -> io::Result<Self> {
        if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "its path has not been resolved"));
        }
        let mut folder = Self(at::open("/", FOLDER, Mode::empty())?);
        let mut reached = PathBuf::from("/");
        for name in path.iter().skip(1) {
            reached.push(name);
            let mut next = at::openat(&folder, name, FOLDER, Mode::empty());
            if let (Err(Errno::NOENT), Some(made)) = (&next, &mut made) {
                match at::mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) => made.push(reached.clone()),
                    Err(Errno::EXIST) => {}
                    Err(errno) => return Err(errno.into()),
                }
                next = at::openat(&folder, name, FOLDER, Mode::empty());
            }
            folder = Self(next.map_err(|errno| folder.explain(name, errno))?);
        }
        Ok(folder)
    }

    /// Systems report a refused link with different error numbers, so the name itself is looked at.
    fn explain(&self, name: &OsStr, errno: Errno) -> io::Error {
        if errno == Errno::LOOP || self.kind_of(name) == Some(FileType::Symlink) {
            io::Error::other(LinkAppeared)
        } else {
            errno.into()
        }
    }

    fn kind_of(&self, name: &OsStr) -> Option<FileType> {
        let status = at::statat(self, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(FileType::from_raw_mode(status.st_mode))
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_is_refused_at_every_step_of_a_path() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        std::fs::create_dir_all(top.join("a/b")).unwrap();
        std::fs::write(top.join("a/b/file"), "text").unwrap();
        for (link, target) in [("first", "a"), ("a/middle", "b"), ("a/b/last", "file")] {
            symlink(target, top.join(link)).unwrap();
        }
        assert_eq!(io::read_to_string(file(&top.join("a/b/file")).unwrap()).unwrap(), "text");
        for path in ["first/b/file", "a/middle/file", "a/b/last"] {
            assert!(met_link(&file(&top.join(path)).unwrap_err()), "{path}");
        }
        assert_eq!(file(&top.join("a/../a/b/file")).unwrap_err().kind(), io::ErrorKind::InvalidInput);
        assert_eq!(file(&top.join("a/gone/file")).unwrap_err().kind(), io::ErrorKind::NotFound);
        assert_eq!(file(&top.join("a")).unwrap_err().to_string(), "it is not a regular file");
    }
}
