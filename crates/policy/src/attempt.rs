//! What a running command tries to do, as the fence's watcher sees it.

use std::path::PathBuf;

use crate::Store;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attempt {
    /// The command line, as it passed the gate.
    pub line: String,
    /// The name of the program that makes the attempt, for people.
    pub program: String,
    pub standing: Standing,
    pub operation: Operation,
    /// A hidden file that the operation changes or moves, which also takes the right to read it.
    pub hidden: Option<PathBuf>,
}

/// On what terms the command runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Only until its first effect, at which `bash` asks.
    Inspecting,
    Allowed,
    /// A rule names it or a person said yes to it, so it may do what `edit` and `read` ask about in the project.
    Named,
}

/// Paths are resolved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operation {
    /// Opens a file or lists a folder. `tracked` says that git tracks the file.
    Read {
        path: PathBuf,
        tracked: bool,
    },
    /// Makes, changes or removes something. `build_output` says that it is in an ignored build folder.
    Write {
        path: PathBuf,
        build_output: bool,
    },
    Connect {
        host: String,
    },
    /// Connects to a Unix socket in a closed folder, which takes the same right as reading there.
    ReachSocket {
        path: PathBuf,
    },
    /// Uses a credential store through its agent.
    UseStore {
        store: &'static Store,
    },
    /// Connects to a server on this machine that it did not start: `localhost:6379`, or the path of a socket.
    LocalServer {
        address: String,
    },
}
