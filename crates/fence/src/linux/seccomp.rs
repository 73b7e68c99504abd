//! System call filters, for what neither mounts nor Landlock cover.
//!
//! The programs are assembled here because they need two things that filter libraries leave out: letting
//! 32-bit programs run where that is safe, and handing calls to the watcher.

use std::io;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};
use rustix::process::{WaitOptions, waitpid};

use super::checked;
use super::spawn::vfork;
use super::watcher::calls;
use crate::{Bounds, Network, wire};

/// The kernel's audit number for the architecture, and its calls for the key store in 32-bit programs.
const ARCHITECTURE: Option<(u32, [c_long; 3])> = if cfg!(target_arch = "x86_64") {
    Some((0xc000_003e, [286, 287, 288]))
} else if cfg!(target_arch = "aarch64") {
    Some((0xc000_00b7, [309, 310, 311]))
} else {
    None
};
pub const IS_KNOWN: bool = ARCHITECTURE.is_some();

// Where things are in the kernel's `seccomp_data`.
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const ARGUMENTS_OFFSET: u32 = 16;

/// Calls from here on belong to the x32 interface, which would get past a comparison of numbers.
const FIRST_X32_CALL: u32 = 0x4000_0000;
const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const WATCH: u32 = libc::SECCOMP_RET_USER_NOTIF;
/// Without the second flag, a signal would interrupt a call that the watcher is already carrying out.
const WITH_LISTENER: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

/// The flags with which GCC opens a header, or tries to. It does so hundreds of times for each source file.
const HEADER_FLAGS: u32 = (libc::O_RDONLY | libc::O_NOCTTY) as u32;

/// Landlock does not govern these. At the basic level they fail as they would on a plainer kernel, which programs
/// cope with.
const UNSUPPORTED: &[c_long] = &[
    // `setxattrat`, `removexattrat` and `file_setattr`.
    463,
    466,
    469,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// The requests behind `chattr`. The second is `FS_IOC_FSSETXATTR`.
const FLAG_SETTERS: [u32; 2] = [calls::SET_FLAGS, 0x401c_5820];

const fn fail(error: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | error as u32
}

/// The first rule whose tests all pass decides.
struct Rule {
    call: c_long,
    /// Half of an argument, a mask, and what must be left of that half.
    tests: Vec<(u32, u32, u32)>,
    action: u32,
}

/// Where the low half of the argument at `position` is. A filter can only compare 32 bits at a time.
const fn low(position: u32) -> u32 {
    ARGUMENTS_OFFSET + position * 8
}

const fn high(position: u32) -> u32 {
    low(position) + 4
}

fn always(call: c_long, action: u32) -> Rule {
    Rule { call, tests: Vec::new(), action }
}

fn when(call: c_long, position: u32, value: u32, action: u32) -> Rule {
    Rule { call, tests: vec![(low(position), !0, value)], action }
}

fn with_bit(call: c_long, position: u32, bit: i32, action: u32) -> Rule {
    Rule { call, tests: vec![(low(position), bit as u32, bit as u32)], action }
}

/// Hides the kernel's key store, and stops typing into a terminal.
pub fn for_every_command() -> io::Result<()> {
    let Some((_, foreign_key_calls)) = ARCHITECTURE else { return Ok(()) };
    let absent = |calls: [c_long; 3]| Vec::from(calls.map(|call| always(call, fail(libc::ENOSYS))));
    let mut rules = absent([libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl]);
    rules.extend([libc::TIOCSTI, libc::TIOCLINUX].map(|code| when(libc::SYS_ioctl, 1, code as u32, fail(libc::EPERM))));
    install(&program(&rules, &absent(foreign_key_calls), ALLOW)?, 0).map(drop)
}

/// Whether a listener can be had. A process can have only one above it, and some container runtimes are one.
/// This is tried in a child, because a filter cannot be taken off again.
pub fn can_be_watched() -> bool {
    let program = [statement(BPF_RET | BPF_K, ALLOW)];
    let mut attempt = || install(&program, WITH_LISTENER).is_err().into();
    // SAFETY: the child touches only its own stack and this thread's `errno`.
    let Ok(child) = (unsafe { vfork(0, &mut attempt) }) else { return false };
    let status = waitpid(Some(child), WaitOptions::empty());
    IS_KNOWN && matches!(status, Ok(Some((_, status))) if status.exit_status() == Some(0))
}

/// One command's own filter, assembled in the keeper and installed just before the program is executed.
pub struct Filter {
    /// Empty if there is nothing to filter.
    program: Vec<sock_filter>,
}

impl Filter {
    pub fn for_the_full_level(bounds: &Bounds, watched: bool) -> io::Result<Self> {
        let mut rules = Vec::new();
        let mut foreign_calls = ALLOW;
        if bounds.network != Network::Open {
            // A network namespace does not contain the sockets that lead from a virtual machine to its host.
            rules.push(when(libc::SYS_socket, 0, libc::AF_VSOCK as u32, fail(libc::EAFNOSUPPORT)));
        }
        if bounds.network != Network::Open || !bounds.local_servers {
            // These would be ways to connect that no filter sees.
            rules.push(no_io_uring());
            rules.extend(no_connecting_by_sending());
            foreign_calls = fail(libc::ENOSYS);
        }
        if watched {
            rules.extend(watch_rules(bounds));
        }
        let program = if IS_KNOWN && !rules.is_empty() { program(&rules, &[], foreign_calls)? } else { Vec::new() };
        Ok(Self { program })
    }

    /// Closes the network as far as asked, and what Landlock leaves open of files.
    pub fn for_the_basic_level(bounds: &Bounds, watched: bool) -> io::Result<Self> {
        let mut rules = network_rules(bounds.network, watched);
        if watched {
            rules.extend(watch_rules(bounds));
            // A process that cannot be dumped cannot be watched either. It is told that it succeeded.
            let tests = vec![(low(0), !0, libc::PR_SET_DUMPABLE as u32), (low(1), !0, 0)];
            rules.push(Rule { call: libc::SYS_prctl, tests, action: fail(0) });
        } else {
            rules.extend(calls::ATTRIBUTE_CHANGES.iter().map(|call| always(*call, fail(libc::EPERM))));
            rules.extend(calls::EXTENDED_ATTRIBUTE_CHANGES.iter().map(|call| always(*call, fail(libc::EOPNOTSUPP))));
        }
        if bounds.network != Network::Open || !bounds.local_servers {
            rules.extend(no_connecting_by_sending());
        }
        rules.push(no_io_uring());
        rules.extend(UNSUPPORTED.iter().map(|call| always(*call, fail(libc::ENOSYS))));
        rules.extend(FLAG_SETTERS.map(|code| when(libc::SYS_ioctl, 1, code, fail(libc::EPERM))));
        Ok(Self { program: program(&rules, &[], fail(libc::ENOSYS))? })
    }

    /// The listener of a watched command goes to `mailbox`.
    pub fn install(&self, mailbox: Option<&UnixStream>) -> io::Result<()> {
        let Some(mailbox) = mailbox else {
            return if self.program.is_empty() { Ok(()) } else { install(&self.program, 0).map(drop) };
        };
        // SAFETY: the kernel has just made this descriptor.
        let listener = unsafe { OwnedFd::from_raw_fd(install(&self.program, WITH_LISTENER)? as i32) };
        wire::send(mailbox, &[0], &[listener.as_fd()])
    }
}

/// Hands the watcher every call that opens, changes or connects to something.
fn watch_rules(bounds: &Bounds) -> Vec<Rule> {
    let mut rules = Vec::new();
    if !bounds.watch_every_read {
        // `grep` uses the same flags, and must be watched. But GCC is one of the few programs that are not
        // position-independent, so that its paths lie in the first 4 GB. One that is built otherwise is watched.
        let tests = vec![(low(0), !0, libc::AT_FDCWD as u32), (high(1), !0, 0), (low(2), !0, HEADER_FLAGS)];
        rules.push(Rule { call: libc::SYS_openat, tests, action: ALLOW });
    }
    for (call, flags) in calls::OPENS {
        rules.extend([with_bit(*call, *flags, libc::O_PATH, ALLOW), always(*call, WATCH)]);
    }
    // A program that finds a folder read-only gives up without ever making the attempt that would ask.
    rules.extend(calls::ACCESS_TESTS.iter().map(|(call, mode)| with_bit(*call, *mode, libc::W_OK, WATCH)));
    rules.extend([libc::AF_INET, libc::AF_INET6].map(|family| when(libc::SYS_socket, 0, family as u32, WATCH)));
    rules.push(when(libc::SYS_ioctl, 1, calls::SET_FLAGS, WATCH));
    let others = [calls::ATTRIBUTE_CHANGES, calls::EXTENDED_ATTRIBUTE_CHANGES, calls::OTHERS].concat();
    rules.extend(others.into_iter().map(|call| always(call, WATCH)));
    rules
}

/// The rules for making sockets at the basic level.
fn network_rules(network: Network, is_watched: bool) -> Vec<Rule> {
    if network == Network::Open {
        return Vec::new();
    }
    let mut rules =
        Vec::from([libc::AF_UNIX, libc::AF_NETLINK].map(|kind| when(libc::SYS_socket, 0, kind as u32, ALLOW)));
    if let Network::Proxy(_) = network {
        // Landlock limits where plain TCP connects to, but not other protocols.
        for protocol in [0, libc::IPPROTO_TCP as u32] {
            let tests = vec![
                (low(0), !0, libc::AF_INET as u32),
                (low(1), 0xf, libc::SOCK_STREAM as u32),
                (low(2), !0, protocol),
            ];
            rules.push(Rule { call: libc::SYS_socket, tests, action: if is_watched { WATCH } else { ALLOW } });
        }
    } else if is_watched {
        // The watcher refuses these just the same, and can say so.
        rules.extend([libc::AF_INET, libc::AF_INET6].map(|family| when(libc::SYS_socket, 0, family as u32, WATCH)));
    }
    rules.push(always(libc::SYS_socket, fail(libc::ENETUNREACH)));
    rules
}

/// TCP Fast Open connects without a call to `connect`, where neither Landlock nor the watcher would see it.
fn no_connecting_by_sending() -> [Rule; 3] {
    [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        .map(|(call, flags)| with_bit(call, flags, libc::MSG_FASTOPEN, fail(libc::EOPNOTSUPP)))
}

/// What goes through a ring is not seen by any filter. Programs fall back to plain calls.
fn no_io_uring() -> Rule {
    always(libc::SYS_io_uring_setup, fail(libc::ENOSYS))
}

/// `foreign` and `other_foreign_calls` are for 32-bit programs, whose calls have other numbers.
fn program(native: &[Rule], foreign: &[Rule], other_foreign_calls: u32) -> io::Result<Vec<sock_filter>> {
    let foreign = section(foreign, other_foreign_calls)?;
    let own = ARCHITECTURE.map_or(0, |(own, _)| own);
    let mut program = vec![load(ARCHITECTURE_OFFSET), jump(BPF_JEQ, own, foreign.len(), 0)?];
    program.extend(foreign);
    program.extend([load(NUMBER_OFFSET), jump(BPF_JGE, FIRST_X32_CALL, 0, 1)?]);
    program.push(statement(BPF_RET | BPF_K, fail(libc::ENOSYS)));
    program.extend(section(native, ALLOW)?);
    Ok(program)
}

fn section(rules: &[Rule], otherwise: u32) -> io::Result<Vec<sock_filter>> {
    let mut rules: Vec<_> = rules.iter().collect();
    // The sort is stable, so the rules for one call keep their order.
    rules.sort_by_key(|rule| rule.call);
    let calls: Vec<_> = rules.chunk_by(|a, b| a.call == b.call).collect();
    Ok([vec![load(NUMBER_OFFSET)], search(&calls, otherwise)?].concat())
}

/// A binary search for the call's number. The kernel tries a new filter on every call that it knows, which
/// with one long list would take a tenth of the time that a quick command does.
fn search(calls: &[&[&Rule]], otherwise: u32) -> io::Result<Vec<sock_filter>> {
    const MOST_IN_A_LIST: usize = 6;
    if calls.len() <= MOST_IN_A_LIST {
        return list(&calls.concat(), otherwise);
    }
    let (lower, upper) = calls.split_at(calls.len() / 2);
    let (first_upper, lower) = (upper[0][0].call as u32, search(lower, otherwise)?);
    Ok([vec![jump(BPF_JGE, first_upper, lower.len(), 0)?], lower, search(upper, otherwise)?].concat())
}

/// Tries `rules` in turn, once the call's number has been loaded.
fn list(rules: &[&Rule], otherwise: u32) -> io::Result<Vec<sock_filter>> {
    /// Loading an argument, masking it and comparing it.
    const TEST_LENGTH: usize = 3;
    let mut section = Vec::new();
    for rule in rules {
        // A rule with tests ends by loading the call's number again, which is where a failed test jumps to.
        let reloads = usize::from(!rule.tests.is_empty());
        section.push(jump(BPF_JEQ, rule.call as u32, 0, rule.tests.len() * TEST_LENGTH + 1 + reloads)?);
        for (index, (half, mask, value)) in rule.tests.iter().enumerate() {
            let rest = (rule.tests.len() - index - 1) * TEST_LENGTH + 1;
            section.extend([load(*half), statement(BPF_ALU | BPF_AND | BPF_K, *mask)]);
            section.push(jump(BPF_JEQ, *value, 0, rest)?);
        }
        section.push(statement(BPF_RET | BPF_K, rule.action));
        section.extend(std::iter::repeat_n(load(NUMBER_OFFSET), reloads));
    }
    section.push(statement(BPF_RET | BPF_K, otherwise));
    Ok(section)
}

/// Loads the word at this offset of the kernel's `seccomp_data`.
fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// A jump has eight bits for its distance. One that was cut short would land on another rule's verdict.
fn jump(comparison: u32, k: u32, skip_if_true: usize, skip_if_false: usize) -> io::Result<sock_filter> {
    let distance = |skip| u8::try_from(skip).map_err(|_| io::Error::other("a jump in a seccomp filter is too long"));
    Ok(sock_filter {
        jt: distance(skip_if_true)?,
        jf: distance(skip_if_false)?,
        ..statement(BPF_JMP | comparison | BPF_K, k)
    })
}

fn install(program: &[sock_filter], flags: libc::c_ulong) -> io::Result<i64> {
    let len = u16::try_from(program.len()).map_err(|_| io::Error::other("a seccomp filter is too long"))?;
    let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut() };
    // Older kernels would otherwise turn on a speculation defence that slows all builds down.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel copies the program, whose length it is told.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_that_does_not_fit_is_an_error() {
        let rules = |count| Vec::from_iter((0..count).map(|call| always(call, ALLOW)));
        assert!(program(&[], &rules(100), ALLOW).is_ok());
        let error = program(&[], &rules(127), ALLOW).err().unwrap();
        assert_eq!(error.to_string(), "a jump in a seccomp filter is too long");
    }

    /// What the kernel would answer for a call whose arguments all have this value in each half.
    fn verdict(program: &[sock_filter], call: u32, argument: u32) -> u32 {
        let (mut next, mut value) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program[next];
            let skip = |holds: bool| usize::from(if holds { jt } else { jf });
            next += 1;
            match u32::from(code) {
                code if code == BPF_LD | BPF_W | BPF_ABS => value = if k == NUMBER_OFFSET { call } else { argument },
                code if code == BPF_ALU | BPF_AND | BPF_K => value &= k,
                code if code == BPF_JMP | BPF_JEQ | BPF_K => next += skip(value == k),
                code if code == BPF_JMP | BPF_JGE | BPF_K => next += skip(value >= k),
                _ => return k,
            }
        }
    }

    #[test]
    fn the_first_rule_that_fits_decides() {
        let mut rules = network_rules(Network::Proxy(1), true);
        rules.extend(watch_rules(&Bounds::default()).into_iter().chain(no_connecting_by_sending()));
        let program = section(&rules, ALLOW).unwrap();
        for argument in [0, 1, 2, 10, libc::O_PATH as u32, libc::MSG_FASTOPEN as u32] {
            for call in 0..500 {
                let passes = |(_, mask, value): &(u32, u32, u32)| argument & mask == *value;
                let first = rules.iter().find(|rule| rule.call == i64::from(call) && rule.tests.iter().all(passes));
                assert_eq!(verdict(&program, call, argument), first.map_or(ALLOW, |rule| rule.action), "{call}");
            }
        }
    }
}
