//! Processes that borrow their parent's memory. Copying it costs more than all else in starting a program.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{DumpableBehavior, Pid, WaitOptions, set_dumpable_behavior, waitpid};

use super::checked;

const STACK_BYTES: usize = 256 << 10;

/// Like [`Command::spawn`], for a keeper. The standard library would fork, because of `pre_exec`.
pub fn spawn(mut command: Command) -> io::Result<Pid> {
    // Once the child has given up its rights, other commands could write to its memory, which is the keeper's.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let mut failure = None;
    let mut execute = || {
        failure = Some(command.exec());
        127
    };
    // SAFETY: the keeper has one thread, as it joins any other at once. What `exec` leaves behind is its own
    // allocations and a changed environment, which the keeper does not read.
    let child = unsafe { vfork(0, &mut execute) }?;
    let Some(failure) = failure else { return Ok(child) };
    waitpid(Some(child), WaitOptions::empty())?;
    Err(failure)
}

/// Runs `work` in a new process, and returns when that has exited or executed a program.
///
/// # Safety
///
/// `work` runs on this thread's memory and thread-local storage, and may be ended at any point.
pub unsafe fn vfork<F: FnMut() -> libc::c_int>(flags: libc::c_int, work: &mut F) -> io::Result<Pid> {
    extern "C" fn enter<F: FnMut() -> libc::c_int>(work: *mut libc::c_void) -> libc::c_int {
        // SAFETY: this is the reference that `vfork` was given, whose thread is asleep.
        unsafe { (*work.cast::<F>())() }
    }
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this thread sleeps for as long as the child uses the stack and `work`.
    let pid = checked(unsafe { libc::clone(enter::<F>, top.cast(), flags, std::ptr::from_mut(work).cast()) })?;
    Pid::from_raw(pid as i32).ok_or_else(|| io::ErrorKind::InvalidData.into())
}
