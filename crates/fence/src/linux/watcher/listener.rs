//! The kernel's end of the watcher: seccomp's user notifications.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use libc::seccomp_notif;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};

use crate::Support;
use crate::linux::landlock;

/// Has the kernel switch straight from the caller to the watcher and back, on one processor. That is several
/// times quicker than waking another one.
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// How a system call that is waiting comes to its end.
pub enum Reply {
    /// The kernel carries it out, within the sandbox.
    Continue,
    /// It returns zero without being carried out.
    Done,
    Fail(Errno),
    /// It returns a new descriptor for this file.
    File {
        file: OwnedFd,
        close_on_exec: bool,
    },
}

pub struct Listener {
    descriptor: Arc<OwnedFd>,
    pub replier: Replier,
    /// Before Linux 6.11, waiting for a call would go on for ever once the command had gone, so a poll comes first.
    notices_the_end: bool,
    /// Calls that were taken in during [`Self::pause`].
    queue: RefCell<VecDeque<seccomp_notif>>,
    /// The thread that was answered last, and the processor that it went on with.
    last: Cell<(u32, usize)>,
}

impl Listener {
    pub fn new(descriptor: OwnedFd) -> Self {
        set_flags(&descriptor, SYNC_WAKE_UP);
        // That version of Landlock came with Linux 6.12.
        let notices_the_end = landlock::version() >= Support::LANDLOCK_SCOPES;
        let descriptor = Arc::new(descriptor);
        Self {
            replier: Replier(descriptor.clone()),
            descriptor,
            notices_the_end,
            queue: RefCell::default(),
            last: Cell::default(),
        }
    }

    /// Waits for the next call. Returns nothing once every process of the command has gone.
    pub fn next(&self) -> Option<seccomp_notif> {
        let queued = self.queue.borrow_mut().pop_front();
        queued.or_else(|| self.notices_the_end.then(|| self.take()).flatten()).or_else(|| self.receive(None))
    }

    /// Runs `wait` on another thread, and queues the calls that arrive until it returns.
    pub fn pause(&self, wait: &mut (dyn FnMut() + Send)) {
        let Ok((finished, running)) = io::pipe() else { return wait() };
        std::thread::scope(|scope| {
            scope.spawn(move || {
                wait();
                drop(running);
            });
            while let Some(call) = self.receive(Some(finished.as_fd())) {
                self.queue.borrow_mut().push_back(call);
            }
        });
    }

    pub fn reply(&self, call: &seccomp_notif, reply: Reply) {
        // A call that came while the watcher was busy did not bring it to the caller's processor. The direct switch
        // back would then move the caller in with the one before, and a parallel build would leave a processor idle.
        // Threads of one process that take turns at files are better off together.
        let processor = rustix::thread::sched_getcpu();
        let (last_caller, last_processor) = self.last.replace((call.pid, processor));
        if last_caller != call.pid && last_processor == processor && are_separate_processes(last_caller, call.pid) {
            set_flags(&self.descriptor, 0);
            self.replier.send(call.id, reply);
            set_flags(&self.descriptor, SYNC_WAKE_UP);
        } else {
            self.replier.send(call.id, reply);
        }
    }

    /// Returns nothing when no caller is left, or when `until` becomes readable.
    fn receive(&self, until: Option<BorrowedFd<'_>>) -> Option<seccomp_notif> {
        loop {
            let listener = self.descriptor.as_fd();
            let mut watched =
                [listener, until.unwrap_or(listener)].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let count = if until.is_some() { 2 } else { 1 };
            retry_on_intr(|| poll(&mut watched[..count], None)).ok()?;
            if !watched[0].revents().contains(PollFlags::IN) {
                return None;
            }
            if let Some(call) = self.take() {
                return Some(call);
            }
        }
    }

    /// Waits for a call. It fails if the caller is interrupted.
    fn take(&self) -> Option<seccomp_notif> {
        // SAFETY: all zeroes is a valid notification, and is what this request demands.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills `call`.
        let result = unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) };
        (result == 0).then_some(call)
    }
}

/// Answers calls, from any thread.
#[derive(Clone)]
pub struct Replier(Arc<OwnedFd>);

impl Replier {
    /// Whether the call is still waiting. If not, its process id may be another's by now.
    pub fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: this request reads one `u64`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0 }
    }

    pub fn send(&self, id: u64, reply: Reply) {
        let (error, flags) = match reply {
            Reply::Continue => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Reply::Done => (0, 0),
            Reply::Fail(error) => (-error.raw_os_error(), 0),
            Reply::File { file, close_on_exec } => match self.hand_over(id, &file, close_on_exec) {
                Ok(()) => return,
                Err(error) => (-error.raw_os_error().unwrap_or(libc::EMFILE), 0),
            },
        };
        let response = libc::seccomp_notif_resp { id, val: 0, error, flags };
        // SAFETY: this request reads the response. It fails only if the caller was killed, and then nothing is owed.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
    }

    fn hand_over(&self, id: u64, file: &OwnedFd, close_on_exec: bool) -> io::Result<()> {
        let request = libc::seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request reads `request`, whose descriptor is open.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) };
        crate::linux::checked(result).map(drop)
    }
}

fn set_flags(listener: &OwnedFd, flags: libc::c_ulong) {
    // SAFETY: this request takes a number. Kernels before 6.6 refuse it, and are merely slower.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags) };
}

/// False too if either thread has gone, or if the kernel will not say.
fn are_separate_processes(first: u32, second: u32) -> bool {
    const COMPARE_MEMORY: libc::c_int = 1;
    // SAFETY: this comparison takes only numbers.
    unsafe { libc::syscall(libc::SYS_kcmp, first, second, COMPARE_MEMORY, 0usize, 0usize) > 0 }
}
