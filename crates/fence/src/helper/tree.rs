//! Finding all that a process has started.

use std::collections::{HashMap, HashSet};
use std::io;

use rustix::process::{Pid, Signal, getpid, kill_process};

/// Makes this process the parent of any descendant whose own parent exits, so that no `setsid` or
/// double fork leaves its tree. Only Linux can; elsewhere the process group has to do.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;
    Ok(())
}

/// Signals all descendants, except the `spared` ones and theirs.
pub fn signal_descendants(signal: Signal, spared: &HashSet<Pid>) {
    let mut children = HashMap::<i32, Vec<Pid>>::new();
    for (pid, parent) in processes() {
        children.entry(parent).or_default().extend(Pid::from_raw(pid).filter(|pid| !spared.contains(pid)));
    }
    let mut parents = vec![getpid()];
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent.as_raw_pid()).unwrap_or_default() {
            // It may have exited since it was listed.
            let _ = kill_process(child, signal);
            parents.push(child);
        }
    }
}

/// Each process with its parent.
#[cfg(target_os = "linux")]
fn processes() -> Vec<(i32, i32)> {
    let parent = |pid: i32| {
        // The program's name comes before the fields, in brackets, and may hold any bytes.
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        Some((pid, fields.split_whitespace().nth(1)?.parse().ok()?))
    };
    crate::linux::process_ids().filter_map(parent).collect()
}

#[cfg(not(target_os = "linux"))]
fn processes() -> Vec<(i32, i32)> {
    let listing = std::process::Command::new("/bin/ps").args(["-A", "-o", "pid=", "-o", "ppid="]).output();
    let listing = listing.map(|listing| listing.stdout).unwrap_or_default();
    let pair = |line: &str| {
        let mut numbers = line.split_whitespace().map(|number| number.parse().ok());
        Some((numbers.next()??, numbers.next()??))
    };
    String::from_utf8_lossy(&listing).lines().filter_map(pair).collect()
}
