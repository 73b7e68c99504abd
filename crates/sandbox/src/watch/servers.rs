//! The servers that commands have started, as opposed to the user's.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use lanyard_fence::Server;

/// File systems read a clock that can be a few of the kernel's ticks behind.
const CLOCK_LAG: Duration = Duration::from_millis(50);
/// A socket's file is made at once. This leaves room for a machine that is very busy.
const LONGEST_BIND: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct OwnServers {
    sockets: HashSet<u64>,
    /// Each with the time at which a command was about to make it.
    files: HashMap<PathBuf, SystemTime>,
}

impl OwnServers {
    pub fn add_socket(&mut self, inode: u64) {
        self.sockets.insert(inode);
    }

    pub fn add_file(&mut self, path: &Path) {
        self.files.insert(path.to_owned(), SystemTime::now());
    }

    pub fn contains(&self, server: &Server) -> bool {
        match server {
            Server::Socket(inode) => self.sockets.contains(inode),
            // The name alone proves nothing, since a command can move the user's socket there.
            Server::File { path, made } => self.files.get(path).is_some_and(|bound| {
                made.is_none_or(|made| (*bound - CLOCK_LAG..*bound + LONGEST_BIND).contains(&made))
            }),
        }
    }
}
