//! System call filters, for what neither mounts nor Landlock cover.
//!
//! The programs are assembled here because they need two things that filter libraries leave out: letting
//! 32-bit programs run where that is safe, and handing calls to the keeper.

use std::io;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

use super::{attributes, checked};
use crate::{Network, wire};

/// The kernel's audit number for the architecture, and its calls for the key store in 32-bit programs.
const ARCHITECTURE: Option<(u32, [c_long; 3])> = if cfg!(target_arch = "x86_64") {
    Some((0xc000_003e, [286, 287, 288]))
} else if cfg!(target_arch = "aarch64") {
    Some((0xc000_00b7, [309, 310, 311]))
} else {
    None
};
pub const IS_KNOWN: bool = ARCHITECTURE.is_some();

/// Calls from here on belong to the x32 interface, which would get past a comparison of numbers.
const FIRST_X32_CALL: u32 = 0x4000_0000;
const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;

const fn fail(error: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | error as u32
}

/// The first rule whose tests all pass decides.
struct Rule {
    call: c_long,
    /// An argument's position, a mask, and what must be left of its low half.
    tests: Vec<(u32, u32, u32)>,
    action: u32,
}

fn always(call: c_long, action: u32) -> Rule {
    Rule { call, tests: Vec::new(), action }
}

fn when(call: c_long, position: u32, value: u32, action: u32) -> Rule {
    Rule { call, tests: vec![(position, !0, value)], action }
}

/// Hides the kernel's key store, and stops typing into a terminal.
pub fn for_every_command() -> io::Result<()> {
    let Some((_, foreign_key_calls)) = ARCHITECTURE else { return Ok(()) };
    let absent = |calls: [c_long; 3]| Vec::from(calls.map(|call| always(call, fail(libc::ENOSYS))));
    let mut rules = absent([libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl]);
    rules.extend([libc::TIOCSTI, libc::TIOCLINUX].map(|code| when(libc::SYS_ioctl, 1, code as u32, fail(libc::EPERM))));
    install(&program(&rules, &absent(foreign_key_calls), ALLOW), 0).map(drop)
}

/// A network namespace does not contain the sockets that lead from a virtual machine to its host.
pub fn for_a_private_network() -> io::Result<()> {
    if !IS_KNOWN {
        return Ok(());
    }
    let rules = [when(libc::SYS_socket, 0, libc::AF_VSOCK as u32, fail(libc::EAFNOSUPPORT)), no_io_uring()];
    install(&program(&rules, &[], fail(libc::ENOSYS)), 0).map(drop)
}

/// Closes the network as far as asked, and hands changes of file attributes to the supervisor.
pub fn without_namespaces(network: Network, supervisor: &UnixStream) -> io::Result<()> {
    let filter = |supervised: u32| {
        let mut rules = network_rules(network);
        rules.push(no_io_uring());
        rules.extend(attributes::SUPERVISED.iter().map(|call| always(*call, supervised)));
        rules.extend(attributes::UNSUPPORTED.iter().map(|(call, error)| always(*call, fail(*error))));
        rules.extend(attributes::FLAG_SETTERS.map(|code| when(libc::SYS_ioctl, 1, code, fail(libc::EPERM))));
        program(&rules, &[], fail(libc::ENOSYS))
    };
    // Without the second flag, a signal would make `chmod` fail with an error that no program expects.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    match install(&filter(libc::SECCOMP_RET_USER_NOTIF), flags) {
        // SAFETY: the kernel has just made this descriptor.
        Ok(listener) => wire::send(supervisor, &[0], &[unsafe { OwnedFd::from_raw_fd(listener as i32) }.as_fd()]),
        // A process can have only one supervisor, and some container runtimes are one.
        Err(_) => install(&filter(fail(libc::EPERM)), 0).map(drop),
    }
}

fn network_rules(network: Network) -> Vec<Rule> {
    if network == Network::Open {
        return Vec::new();
    }
    let mut rules =
        Vec::from([libc::AF_UNIX, libc::AF_NETLINK].map(|kind| when(libc::SYS_socket, 0, kind as u32, ALLOW)));
    if let Network::Proxy(_) = network {
        // Landlock limits where plain TCP connects to, but not other protocols, nor a connection that
        // is opened by sending.
        for protocol in [0, libc::IPPROTO_TCP as u32] {
            let tests = vec![(0, !0, libc::AF_INET as u32), (1, 0xf, libc::SOCK_STREAM as u32), (2, !0, protocol)];
            rules.push(Rule { call: libc::SYS_socket, tests, action: ALLOW });
        }
        let fast_open = libc::MSG_FASTOPEN as u32;
        for (call, position) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            rules.push(Rule { call, tests: vec![(position, fast_open, fast_open)], action: fail(libc::EOPNOTSUPP) });
        }
    }
    rules.push(always(libc::SYS_socket, fail(libc::ENETUNREACH)));
    rules
}

/// What goes through a ring is not seen by any filter. Programs fall back to plain calls.
fn no_io_uring() -> Rule {
    always(libc::SYS_io_uring_setup, fail(libc::ENOSYS))
}

fn program(native: &[Rule], foreign: &[Rule], other_foreign_calls: u32) -> Vec<sock_filter> {
    let (number, architecture) = (load(0), load(4));
    let foreign = section(foreign, other_foreign_calls);
    let own = ARCHITECTURE.map_or(0, |(own, _)| own);
    let mut program = vec![architecture, jump(BPF_JEQ, own, foreign.len(), 0)];
    program.extend(foreign);
    program.extend([number, jump(BPF_JGE, FIRST_X32_CALL, 0, 1), statement(BPF_RET | BPF_K, fail(libc::ENOSYS))]);
    program.extend(section(native, ALLOW));
    program
}

fn section(rules: &[Rule], otherwise: u32) -> Vec<sock_filter> {
    let mut section = vec![load(0)];
    for rule in rules {
        // A rule with tests ends by loading the call's number again, which is where a failed test jumps to.
        let reloads = usize::from(!rule.tests.is_empty());
        section.push(jump(BPF_JEQ, rule.call as u32, 0, rule.tests.len() * 3 + 1 + reloads));
        for (index, (position, mask, value)) in rule.tests.iter().enumerate() {
            let rest = (rule.tests.len() - index - 1) * 3 + 1;
            section.extend([load(16 + position * 8), statement(BPF_ALU | BPF_AND | BPF_K, *mask)]);
            section.push(jump(BPF_JEQ, *value, 0, rest));
        }
        section.push(statement(BPF_RET | BPF_K, rule.action));
        section.extend(std::iter::repeat_n(load(0), reloads));
    }
    section.push(statement(BPF_RET | BPF_K, otherwise));
    section
}

/// Loads the word at this offset of the kernel's `seccomp_data`.
fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn jump(comparison: u32, k: u32, skip_if_true: usize, skip_if_false: usize) -> sock_filter {
    sock_filter { jt: skip_if_true as u8, jf: skip_if_false as u8, ..statement(BPF_JMP | comparison | BPF_K, k) }
}

fn install(program: &[sock_filter], flags: libc::c_ulong) -> io::Result<i64> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // Older kernels would otherwise turn on a speculation defence that slows all builds down.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel copies the program, whose length it is told.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
}
