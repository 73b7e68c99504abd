//! Lanyard's handle on one command, through its keeper.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Weak;
use std::sync::mpsc::{self, TrySendError};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use crate::Program;
use crate::holder::Holder;
use crate::wire::{self, Exit, Order, Report, SandboxSpec};

/// A process that the kernel cannot kill, as on a dead network drive, must not hang its owner.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_IDLE_KEEPERS: usize = 4;

/// A program and all that it starts. Dropping this ends them all.
pub struct Child {
    pub stdin: Option<pipe::Sender>,
    pub stdout: Option<pipe::Receiver>,
    pub stderr: Option<pipe::Receiver>,
    /// Where a watched command's listener arrives. The command cannot start until a watcher has taken it.
    pub(crate) mailbox: Option<std::os::unix::net::UnixStream>,
    /// Unset only while this is dropped.
    keeper: Option<Keeper>,
    /// Where the keeper goes afterwards, if it can run another program.
    pub(crate) idle_keepers: Weak<IdleKeepers>,
    overlay_refused: bool,
    exit: Option<Exit>,
}

/// The keepers that have a sandbox ready and no program to run.
pub(crate) type IdleKeepers = Mutex<Vec<Keeper>>;

/// Lanyard's end of the socket to a keeper. Closing it tells the keeper to end its tree and leave.
pub(crate) struct Keeper {
    pub spec: SandboxSpec,
    channel: Lines<BufReader<UnixStream>>,
    /// The way to the thread that watches its commands, one after the other. That ends when this is dropped.
    watcher: Option<mpsc::SyncSender<Work>>,
}

type Work = Box<dyn FnOnce() + Send>;

impl Keeper {
    /// Has the holder fork a keeper, which builds the sandbox and then waits for a program.
    pub async fn order(holder: &Holder, spec: SandboxSpec) -> io::Result<Self> {
        let channel = BufReader::new(holder.order(Order::run(spec.bounds.as_ref()))?).lines();
        let encoded = serde_json::to_vec(&spec)?;
        let mut keeper = Self { spec, channel, watcher: None };
        keeper.send(&encoded).await?;
        Ok(keeper)
    }

    /// Sends a program with its streams: the watcher's mailbox if there is one, stdout and, unless the program
    /// is output only, stderr and stdin.
    pub async fn run(mut self, program: &Program) -> io::Result<Child> {
        let mut theirs = Vec::new();
        let mut mailbox = None;
        if self.spec.watched {
            let (ours, commands) = std::os::unix::net::UnixStream::pair()?;
            theirs.push(OwnedFd::from(commands));
            mailbox = Some(ours);
        }
        let mut output = || {
            let (reader, writer) = io::pipe()?;
            theirs.push(OwnedFd::from(writer));
            pipe::Receiver::from_owned_fd(reader.into())
        };
        let stdout = Some(output()?);
        let (mut stderr, mut stdin) = (None, None);
        if !program.output_only {
            stderr = Some(output()?);
            let (reader, writer) = io::pipe()?;
            theirs.push(reader.into());
            stdin = Some(pipe::Sender::from_owned_fd(writer.into())?);
        }

        let streams: Vec<_> = theirs.iter().map(AsFd::as_fd).collect();
        let socket = self.socket();
        socket.async_io(Interest::WRITABLE, || wire::send(&*socket, &[0], &streams)).await?;
        self.send(&program.encode()).await?;
        let (keeper, idle_keepers) = (Some(self), Weak::new());
        Ok(Child { stdin, stdout, stderr, mailbox, keeper, idle_keepers, overlay_refused: false, exit: None })
    }

    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut message = Vec::new();
        wire::frame(&mut message, bytes);
        self.socket().write_all(&message).await
    }

    fn socket(&mut self) -> &mut UnixStream {
        self.channel.get_mut().get_mut()
    }
}

impl Child {
    /// Starts a program with no sandbox of the keeper's making.
    pub(crate) async fn start(holder: &Holder, program: &Program) -> io::Result<Self> {
        let spec = SandboxSpec { directory: program.directory.clone(), bounds: None, reusable: false, watched: false };
        Keeper::order(holder, spec).await?.run(program).await?.started().await
    }

    pub(crate) fn on_watchers_thread(&mut self, work: Work) -> io::Result<()> {
        let keeper = self.keeper.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        // The thread takes work only while it waits for some. It may still be stuck in the last command's call.
        let work = match keeper.watcher.as_ref() {
            Some(watcher) => match watcher.try_send(work) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Full(work) | TrySendError::Disconnected(work)) => work,
            },
            None => work,
        };
        let (sender, receiver) = mpsc::sync_channel(0);
        keeper.watcher = Some(sender);
        let serve = move || [work].into_iter().chain(receiver).for_each(|work| work());
        std::thread::Builder::new().name("watcher".into()).spawn(serve).map(drop)
    }

    /// Whether a keeper that was idle takes on the program. If not, that has not been run.
    pub(crate) async fn is_accepted(&mut self) -> bool {
        matches!(self.report().await, Some(Report::Accepted))
    }

    pub(crate) async fn started(mut self) -> io::Result<Self> {
        match self.report().await {
            Some(Report::Started { overlay_refused }) => {
                self.overlay_refused = overlay_refused;
                Ok(self)
            }
            Some(Report::Failed { not_found: true, message }) => Err(io::Error::new(io::ErrorKind::NotFound, message)),
            Some(Report::Failed { message, .. }) => Err(io::Error::other(message)),
            _ => Err(io::Error::other("the helper process ended before the program had started")),
        }
    }

    /// Waits for the program itself, not for what it left running. Gives its exit code, or 128 plus
    /// the signal that ended it. Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<i32> {
        if self.exit.is_none() {
            self.exit = Some(match self.report().await {
                Some(Report::Exited(exit)) => exit,
                // The keeper was killed, upon which the holder kills its tree.
                _ => Exit { code: 128 + libc::SIGKILL, ..Exit::default() },
            });
        }
        Ok(self.exit.as_ref().map_or(0, |exit| exit.code))
    }

    /// Waits until no process of the tree is left. Safe to cancel.
    pub async fn wait_for_tree(&mut self) {
        if self.wait().await.is_ok() && self.is_lingering() {
            while self.report().await.is_some() {}
        }
    }

    /// Ends the whole tree: politely, and after a moment by force.
    pub async fn stop(&mut self) {
        self.idle_keepers = Weak::new();
        if let Some(keeper) = &mut self.keeper {
            // An error means that the keeper has already gone.
            let _ = keeper.socket().shutdown().await;
        }
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.wait_for_tree()).await;
    }

    /// Whether other processes of the tree were still running when the program exited.
    pub fn is_lingering(&self) -> bool {
        self.exit.as_ref().is_some_and(|exit| exit.lingering)
    }

    /// Whether a folder is read-only because the kernel would not put an overlay on it.
    pub fn overlay_refused(&self) -> bool {
        self.overlay_refused
    }

    /// What the program left in its [`crate::Mode::Copy`] of `path`, if it changed that.
    pub fn changed_copy(&self, path: &Path) -> Option<&str> {
        let copies = &self.exit.as_ref()?.copies;
        copies.iter().find(|(copy, _)| copy == path).map(|(_, content)| content.as_str())
    }

    async fn report(&mut self) -> Option<Report> {
        serde_json::from_str(&self.keeper.as_mut()?.channel.next_line().await.ok()??).ok()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(idle) = self.idle_keepers.upgrade().filter(|_| self.exit.as_ref().is_some_and(|exit| exit.idle)) {
            let mut idle = idle.lock();
            // Bounds that have changed seldom change back.
            idle.retain(|other| self.keeper.as_ref().is_some_and(|keeper| keeper.spec == other.spec));
            if idle.len() < MOST_IDLE_KEEPERS {
                idle.extend(self.keeper.take());
            }
        }
    }
}
