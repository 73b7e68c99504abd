//! The system calls that are watched, each brought into the form of its most general relative.

use libc::{AT_FDCWD, c_long};

const FCHMODAT2: c_long = 452;

/// A path as a call gives it: a folder's descriptor, and the address of a name relative to that.
#[derive(Debug, Clone, Copy)]
pub struct Name {
    pub folder: i32,
    /// Zero where the descriptor itself is meant.
    pub address: u64,
}

#[derive(Debug, Clone, Copy)]
pub enum Call {
    Open {
        name: Name,
        flags: i32,
        mode: u32,
    },
    /// `openat2`, whose flags and mode are in memory.
    OpenHow {
        name: Name,
        how: u64,
    },
    Execute {
        name: Name,
        arguments: u64,
    },
    MakeFolder {
        name: Name,
        mode: u32,
    },
    MakeNode {
        name: Name,
        mode: u32,
    },
    Symlink {
        target: u64,
        name: Name,
    },
    Remove {
        name: Name,
        flags: i32,
    },
    Rename {
        from: Name,
        to: Name,
        flags: u32,
    },
    Link {
        from: Name,
        to: Name,
        flags: i32,
    },
    Truncate {
        name: Name,
        length: u64,
    },
    SetAttribute {
        name: Name,
        flags: i32,
        attribute: Attribute,
    },
    Access {
        name: Name,
        mode: i32,
    },
    Socket,
    Connect {
        socket: i32,
        address: u64,
        length: u32,
    },
    Bind {
        socket: i32,
        address: u64,
        length: u32,
    },
    Listen {
        socket: i32,
    },
    Mount,
}

#[derive(Debug, Clone, Copy)]
pub enum Attribute {
    Mode(u32),
    Owner(u32, u32),
    /// The address of two times, or zero for now.
    Times(u64),
    /// An extended attribute, by the addresses of its name and its value.
    Extended {
        key: u64,
        value: u64,
        length: u64,
        flags: u32,
    },
    RemoveExtended {
        key: u64,
    },
    /// The address of the flags that `chattr` sets.
    Flags(u64),
}

/// The calls that open a file, each with the position of its flags.
pub const OPENS: &[(c_long, u32)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// The calls that test for a permission, each with the position of that permission.
pub const ACCESS_TESTS: &[(c_long, u32)] = &[
    (libc::SYS_faccessat, 2),
    (libc::SYS_faccessat2, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, 1),
];

/// Landlock does not govern these, so at the basic level the watcher is the only wall.
pub const ATTRIBUTE_CHANGES: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];

/// Landlock does not govern these either. `cp -a` sets the permissions of a folder this way.
pub const EXTENDED_ATTRIBUTE_CHANGES: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];

/// `FS_IOC_SETFLAGS`, which is the only request of `ioctl` that is watched.
pub const SET_FLAGS: u32 = 0x4008_6602;

/// The other calls that are watched whatever their arguments.
pub const OTHERS: &[c_long] = &[
    libc::SYS_openat2,
    libc::SYS_execve,
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_symlinkat,
    libc::SYS_unlinkat,
    RENAMEAT,
    libc::SYS_renameat2,
    libc::SYS_linkat,
    libc::SYS_truncate,
    libc::SYS_connect,
    libc::SYS_bind,
    libc::SYS_listen,
    libc::SYS_mount,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_creat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mknod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_symlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
];

/// The `libc` crate does not name this for Arm64.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

impl Call {
    pub fn decode(number: c_long, arguments: [u64; 6]) -> Option<Self> {
        let [a, b, c, d, e, _] = arguments;
        let at = |folder: u64, address: u64| Name { folder: folder as i32, address };
        let here = |address: u64| Name { folder: AT_FDCWD, address };
        let set = |name, flags: u64, attribute| Self::SetAttribute { name, flags: flags as i32, attribute };
        let extended = Attribute::Extended { key: b, value: c, length: d, flags: e as u32 };
        let no_follow = libc::AT_SYMLINK_NOFOLLOW as u64;
        Some(match number {
            libc::SYS_openat => Self::Open { name: at(a, b), flags: c as i32, mode: d as u32 },
            libc::SYS_openat2 => Self::OpenHow { name: at(a, b), how: c },
            libc::SYS_execve => Self::Execute { name: here(a), arguments: b },
            libc::SYS_mkdirat => Self::MakeFolder { name: at(a, b), mode: c as u32 },
            libc::SYS_mknodat => Self::MakeNode { name: at(a, b), mode: c as u32 },
            libc::SYS_symlinkat => Self::Symlink { target: a, name: at(b, c) },
            libc::SYS_unlinkat => Self::Remove { name: at(a, b), flags: c as i32 },
            RENAMEAT => Self::Rename { from: at(a, b), to: at(c, d), flags: 0 },
            libc::SYS_renameat2 => Self::Rename { from: at(a, b), to: at(c, d), flags: e as u32 },
            libc::SYS_linkat => Self::Link { from: at(a, b), to: at(c, d), flags: e as i32 },
            libc::SYS_truncate => Self::Truncate { name: here(a), length: b },
            libc::SYS_fchmod => set(at(a, 0), 0, Attribute::Mode(b as u32)),
            libc::SYS_fchmodat => set(at(a, b), 0, Attribute::Mode(c as u32)),
            FCHMODAT2 => set(at(a, b), d, Attribute::Mode(c as u32)),
            libc::SYS_fchown => set(at(a, 0), 0, Attribute::Owner(b as u32, c as u32)),
            libc::SYS_fchownat => set(at(a, b), e, Attribute::Owner(c as u32, d as u32)),
            libc::SYS_utimensat => set(at(a, b), d, Attribute::Times(c)),
            libc::SYS_setxattr => set(here(a), 0, extended),
            libc::SYS_lsetxattr => set(here(a), no_follow, extended),
            libc::SYS_fsetxattr => set(at(a, 0), 0, extended),
            libc::SYS_removexattr => set(here(a), 0, Attribute::RemoveExtended { key: b }),
            libc::SYS_lremovexattr => set(here(a), no_follow, Attribute::RemoveExtended { key: b }),
            libc::SYS_fremovexattr => set(at(a, 0), 0, Attribute::RemoveExtended { key: b }),
            libc::SYS_ioctl => set(at(a, 0), 0, Attribute::Flags(c)),
            libc::SYS_faccessat | libc::SYS_faccessat2 => Self::Access { name: at(a, b), mode: c as i32 },
            libc::SYS_socket => Self::Socket,
            libc::SYS_connect => Self::Connect { socket: a as i32, address: b, length: c as u32 },
            libc::SYS_bind => Self::Bind { socket: a as i32, address: b, length: c as u32 },
            libc::SYS_listen => Self::Listen { socket: a as i32 },
            libc::SYS_mount => Self::Mount,
            _ => return Self::decode_older(number, arguments, here),
        })
    }

    /// The forms without a folder's descriptor, which only x86 still has.
    #[cfg(target_arch = "x86_64")]
    fn decode_older(number: c_long, [a, b, c, ..]: [u64; 6], here: impl Fn(u64) -> Name) -> Option<Self> {
        let set = |flags, attribute| Self::SetAttribute { name: here(a), flags, attribute };
        Some(match number {
            libc::SYS_open => Self::Open { name: here(a), flags: b as i32, mode: c as u32 },
            libc::SYS_creat => {
                Self::Open { name: here(a), flags: libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, mode: b as u32 }
            }
            libc::SYS_mkdir => Self::MakeFolder { name: here(a), mode: b as u32 },
            libc::SYS_mknod => Self::MakeNode { name: here(a), mode: b as u32 },
            libc::SYS_symlink => Self::Symlink { target: a, name: here(b) },
            libc::SYS_unlink => Self::Remove { name: here(a), flags: 0 },
            libc::SYS_rmdir => Self::Remove { name: here(a), flags: libc::AT_REMOVEDIR },
            libc::SYS_rename => Self::Rename { from: here(a), to: here(b), flags: 0 },
            libc::SYS_link => Self::Link { from: here(a), to: here(b), flags: 0 },
            libc::SYS_chmod => set(0, Attribute::Mode(b as u32)),
            libc::SYS_chown => set(0, Attribute::Owner(b as u32, c as u32)),
            libc::SYS_lchown => set(libc::AT_SYMLINK_NOFOLLOW, Attribute::Owner(b as u32, c as u32)),
            libc::SYS_access => Self::Access { name: here(a), mode: b as i32 },
            _ => return None,
        })
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn decode_older(_: c_long, _: [u64; 6], _: impl Fn(u64) -> Name) -> Option<Self> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_call_that_the_filter_hands_over_is_understood() {
        let with_arguments = OPENS.iter().chain(ACCESS_TESTS).map(|(number, _)| number);
        for number in with_arguments.chain(ATTRIBUTE_CHANGES).chain(EXTENDED_ATTRIBUTE_CHANGES).chain(OTHERS) {
            assert!(Call::decode(*number, [0; 6]).is_some(), "system call {number}");
        }
    }
}
