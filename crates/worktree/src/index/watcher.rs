//! Tells which names have changed. The kernel queues its events until they are asked for, so there is no
//! thread and no wake-up. Where there is no watcher, the index scans instead.

use lanyard_host::log::OrLog;

#[cfg(target_os = "linux")]
pub(super) use self::inotify::Watcher;

pub(super) fn close(watcher: &mut Option<Watcher>) {
    watcher.take().map(|watcher| watcher.close().or_log("close the watcher of the project's files"));
}

#[cfg(target_os = "linux")]
mod inotify {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::io::IoSlice;
    use std::mem::MaybeUninit;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::net::UnixStream;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;
    use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

    pub struct Watcher {
        queue: OwnedFd,
        folders: HashMap<i32, PathBuf>,
        watches: HashMap<PathBuf, i32>,
    }

    impl Watcher {
        pub fn new(root: &Path) -> Option<Self> {
            // Only on these does every change pass through this kernel: ext4, XFS, Btrfs, tmpfs, overlayfs,
            // ZFS, F2FS and bcachefs. A share or a virtual machine's mount also changes from elsewhere.
            const LOCAL: [u32; 8] =
                [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0x2fc1_2fc1, 0xf2f5_2010, 0xca45_1a4e];
            if !LOCAL.contains(&(rustix::fs::statfs(root).ok()?.f_type as u32)) {
                return None;
            }
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { queue, folders: HashMap::new(), watches: HashMap::new() })
        }

        /// False if the system has no more watches to give.
        pub fn add(&mut self, folder: &Path) -> bool {
            // A write through a memory map shows only when the file is closed.
            self.add_for(folder, WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB)
        }

        /// The same, for a folder in which only the names matter.
        pub fn add_for_names(&mut self, folder: &Path) -> bool {
            self.add_for(folder, WatchFlags::empty())
        }

        fn add_for(&mut self, folder: &Path, contents: WatchFlags) -> bool {
            let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
            let options = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
            match inotify::add_watch(&self.queue, folder, contents | names | options) {
                Ok(watch) => {
                    if self.watches.get(folder) != Some(&watch) {
                        self.remove(folder);
                        self.watches.insert(folder.to_owned(), watch);
                    }
                    self.folders.insert(watch, folder.to_owned());
                    true
                }
                Err(errno) => !matches!(errno, Errno::NOSPC | Errno::NOMEM),
            }
        }

        pub fn remove(&mut self, folder: &Path) {
            // A folder keeps its watch when it moves, so the watch may already serve the new name.
            if let Some(watch) = self.watches.remove(folder)
                && self.folders.get(&watch).is_some_and(|served| served == folder)
            {
                self.folders.remove(&watch);
                // It fails if the folder is gone, and its watch with it.
                let _ = inotify::remove_watch(&self.queue, watch);
            }
        }

        /// Whoever closes the queue last waits for some 10 ms while the kernel takes the watches down. So it is
        /// left in a message on a socket that nobody holds, where the kernel's collector closes it in the background.
        pub fn close(self) -> std::io::Result<()> {
            let (sender, receiver) = UnixStream::pair()?;
            let descriptors = [self.queue.as_fd(), receiver.as_fd()];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
            let mut message = SendAncillaryBuffer::new(&mut space);
            message.push(SendAncillaryMessage::ScmRights(&descriptors));
            sendmsg(&sender, &[IoSlice::new(&[0])], &mut message, SendFlags::empty())?;
            // Closing the sender, which comes last, is what starts the collector.
            drop((self, receiver));
            Ok(())
        }

        /// The paths with events since the last call, or `None` if some events were lost.
        pub fn drain(&mut self) -> Option<Vec<PathBuf>> {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(&self.queue, &mut buffer);
            let (mut paths, mut complete) = (Vec::new(), true);
            loop {
                let event = match events.next() {
                    Ok(event) => event,
                    Err(errno) => return (complete && errno == Errno::AGAIN).then_some(paths),
                };
                complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                paths.extend(self.folders.get(&event.wd()).map(|folder| match event.file_name() {
                    Some(name) => folder.join(OsStr::from_bytes(name.to_bytes())),
                    None => folder.clone(),
                }));
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) enum Watcher {}

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub fn new(_: &std::path::Path) -> Option<Self> {
        None
    }

    pub fn add(&mut self, _: &std::path::Path) -> bool {
        match *self {}
    }

    pub fn add_for_names(&mut self, _: &std::path::Path) -> bool {
        match *self {}
    }

    pub fn remove(&mut self, _: &std::path::Path) {
        match *self {}
    }

    pub fn close(self) -> std::io::Result<()> {
        match self {}
    }

    pub fn drain(&mut self) -> Option<Vec<std::path::PathBuf>> {
        match *self {}
    }
}
