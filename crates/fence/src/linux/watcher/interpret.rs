//! What a system call would do, given the files that are there now.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::calls::{Attribute, Call, Name};
use super::connect::{Destination, RawAddress};
use super::perform::locate;
use super::process::Process;
use super::resolve::{LastLink, Place, names_a_file, open_in, resolve};
use super::walls::Walls;
use crate::{Action, Address, Created};

pub struct Interpreter<'a> {
    /// The top of the file system as the command sees it.
    pub root: &'a OwnedFd,
    pub walls: &'a Walls,
    pub process: &'a Process<'a>,
}

impl Interpreter<'_> {
    /// Returns nothing for a call that there is no need to judge, and an error for one that would fail anyway.
    /// That error is given from here because a read-only mount would put its own in front of it.
    pub fn action(&self, call: Call) -> Result<Option<Action>> {
        match call {
            Call::Open { name, flags, .. } => self.open(name, OFlags::from_bits_retain(flags as u32)),
            Call::OpenHow { .. } => Ok(None),
            Call::Execute { name, .. } => {
                let found = self.place(name, LastLink::Follow)?;
                Ok(found.filter(|place| place.kind == Some(FileType::RegularFile)).map(|place| Action::Run(place.path)))
            }
            Call::MakeFolder { name, .. } => create(self.place(name, LastLink::Keep)?, Created::Folder),
            Call::MakeNode { name, .. } => create(self.place(name, LastLink::Keep)?, Created::File),
            Call::Symlink { name, .. } => create(self.place(name, LastLink::Keep)?, Created::Symlink),
            Call::Remove { name, flags } => {
                let Some(Place { path, kind }) = self.place(name, LastLink::Keep)? else { return Ok(None) };
                match (kind, flags & libc::AT_REMOVEDIR != 0) {
                    (None, _) => Err(self.walls.why_absent(&path)),
                    (Some(FileType::Directory), false) => Err(Errno::ISDIR),
                    (Some(kind), true) if kind != FileType::Directory => Err(Errno::NOTDIR),
                    _ => Ok(Some(Action::Remove(path))),
                }
            }
            Call::Rename { from, to, flags } => {
                let exchange = flags & libc::RENAME_EXCHANGE != 0;
                let (from, to) = (self.existing(from, LastLink::Keep)?, self.place(to, LastLink::Keep)?);
                if flags & libc::RENAME_NOREPLACE != 0 && to.as_ref().is_some_and(|to| to.kind.is_some()) {
                    return Err(Errno::EXIST);
                }
                Ok(from.zip(to).map(|(from, to)| Action::Rename { from, to: to.path, exchange }))
            }
            Call::Link { from, to, flags } => {
                let last = if flags & libc::AT_SYMLINK_FOLLOW != 0 { LastLink::Follow } else { LastLink::Keep };
                let (from, to) = (self.existing(from, last)?, create(self.place(to, LastLink::Keep)?, Created::File)?);
                Ok(match (from, to) {
                    (Some(from), Some(Action::Create { path: to, .. })) => Some(Action::HardLink { from, to }),
                    // A file that had no name is getting its first.
                    (_, to) => to,
                })
            }
            Call::Truncate { name, .. } => {
                Ok(self.existing(name, LastLink::Follow)?.map(|path| Action::Write { path, also_reads: false }))
            }
            Call::SetAttribute { name, flags, attribute } => {
                let last = if flags & libc::AT_SYMLINK_NOFOLLOW != 0 { LastLink::Keep } else { LastLink::Follow };
                let action = if let Attribute::Times(_) = attribute { Action::SetTimes } else { Action::SetAttributes };
                Ok(self.existing(name, last)?.map(action))
            }
            Call::Access { name, .. } => Ok(self.existing(name, LastLink::Follow)?.map(Action::TestWritable)),
            Call::Socket => Ok(Some(Action::UseNetwork)),
            Call::Connect { address, length, .. } => self.connect(RawAddress::read(self.process, address, length)?),
            Call::Bind { socket, address, length } => match RawAddress::read(self.process, address, length)?.parse() {
                Some(Address::Unix(path)) => create(self.find(libc::AT_FDCWD, &path, LastLink::Keep)?, Created::Socket)
                    .map_err(|_| Errno::ADDRINUSE),
                Some(Address::Abstract(_)) => self.serve(socket),
                _ => Ok(None),
            },
            Call::Listen { socket } => self.serve(socket),
            Call::Mount => Ok(Some(Action::Mount)),
        }
    }

    fn open(&self, name: Name, flags: OFlags) -> Result<Option<Action>> {
        if flags.contains(OFlags::PATH) {
            return Ok(None);
        }
        if flags.contains(OFlags::TMPFILE) {
            return self.make_unnamed(name);
        }
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
        let spelt = PathBuf::from(self.process.text(name.address)?);
        if !writes && !flags.contains(OFlags::CREATE) && self.walls.is_plain_system_file(&spelt) {
            return Ok(None);
        }
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let last = if is_exclusive || flags.contains(OFlags::NOFOLLOW) { LastLink::Keep } else { LastLink::Follow };
        let Some(Place { path, kind }) = self.find(name.folder, &spelt, last)? else { return Ok(None) };
        Ok(match kind {
            None if flags.contains(OFlags::CREATE) => Some(Action::Create { path, kind: Created::File }),
            Some(_) if is_exclusive => return Err(Errno::EXIST),
            Some(FileType::Directory) if !writes => Some(Action::List(path)),
            // `cp` and `mv` open their target like this to find out whether it is a folder.
            Some(_) if flags.contains(OFlags::DIRECTORY) => None,
            Some(FileType::RegularFile) if writes => {
                Some(Action::Write { path, also_reads: !flags.contains(OFlags::WRONLY) })
            }
            // Some password managers serve `.env` as a named pipe.
            Some(FileType::RegularFile | FileType::Fifo) if !writes => Some(Action::Read(path)),
            _ => None,
        })
    }

    /// A file without a name changes nothing until it is linked. Where the sandbox could not let that happen, the
    /// program is told that the file system has no such files. It then makes one with a name, which is judged.
    fn make_unnamed(&self, folder: Name) -> Result<Option<Action>> {
        let Some(folder) = self.existing(folder, LastLink::Follow)? else { return Ok(None) };
        let named = Action::Create { path: folder.join("*"), kind: Created::File };
        if self.walls.allow(&named) && !self.walls.get_in_the_way(&named) { Ok(None) } else { Err(Errno::OPNOTSUPP) }
    }

    fn connect(&self, raw: RawAddress) -> Result<Option<Action>> {
        let Some(Address::Unix(spelt)) = raw.parse() else {
            let action = raw.parse().map(Action::Connect);
            self.process.destination.get_or_init(|| Destination::Address(raw));
            return Ok(action);
        };
        let Some(Place { path, kind }) = self.find(libc::AT_FDCWD, &spelt, LastLink::Follow)? else { return Ok(None) };
        kind.ok_or_else(|| self.walls.why_absent(&path))?;
        let action = Action::Connect(Address::Unix(path.clone()));
        // A socket that was made under an overlay is only in the command's view, and one behind a mask only outside it.
        let file = if self.walls.allow(&action) {
            open_in(self.root, &path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?
        } else {
            locate(&path)?
        };
        self.process.destination.get_or_init(|| Destination::File(file));
        Ok(Some(action))
    }

    fn serve(&self, socket: i32) -> Result<Option<Action>> {
        let link = self.process.path_of(socket)?;
        let inode = link.to_str().and_then(|link| link.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok());
        Ok(inode.map(Action::Serve))
    }

    fn existing(&self, name: Name, last: LastLink) -> Result<Option<PathBuf>> {
        match self.place(name, last)? {
            Some(Place { kind: None, path }) => Err(self.walls.why_absent(&path)),
            found => Ok(found.map(|place| place.path)),
        }
    }

    fn place(&self, name: Name, last: LastLink) -> Result<Option<Place>> {
        let spelt = if name.address == 0 { Default::default() } else { self.process.text(name.address)? };
        self.find(name.folder, Path::new(&spelt), last)
    }

    fn find(&self, folder: i32, spelt: &Path, last: LastLink) -> Result<Option<Place>> {
        let found = if spelt.is_absolute() {
            resolve(self.root, self.process, spelt, last)?
        } else {
            let start = self.process.path_of(folder)?;
            if spelt.as_os_str().is_empty() {
                if folder == libc::AT_FDCWD {
                    return Err(Errno::NOENT);
                }
                if !names_a_file(&start) {
                    return Ok(None);
                }
                resolve(self.root, self.process, &start, LastLink::Keep)?
            } else if start.is_absolute() {
                resolve(self.root, self.process, &start.join(spelt), last)?
            } else {
                return Err(Errno::NOTDIR);
            }
        };
        Ok(found.map(|place| self.walls.look_behind_masks(place)))
    }
}

fn create(place: Option<Place>, kind: Created) -> Result<Option<Action>> {
    match place {
        Some(Place { kind: Some(_), .. }) => Err(Errno::EXIST),
        place => Ok(place.map(|place| Action::Create { path: place.path, kind })),
    }
}
