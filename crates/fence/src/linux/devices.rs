//! `/proc` and `/dev` as commands see them. A read-only mount does not stop writes to a device, so
//! disks and the user's terminals must not be there at all.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType};
use rustix::mount::MountFlags;

use super::mount;
use crate::Mode;
use crate::wire::During;

/// Where each command's [`super::lookalikes`] are mounted.
pub const LOOKALIKES: &str = "/dev/.fence/lookalikes";
/// What covers a hidden file that has no lookalike. It must be a regular file, or a loader would take `.env` for absent
/// and go on without trying to open it. And it must never read as empty, or git could commit that over the real file.
pub const FILE_MASK: &str = "/dev/.fence/file";
pub const FOLDER_MASK: &str = "/dev/.fence/folder";
/// Where each command's [`Mode::Copy`] files are mounted.
pub const COPIES: &str = "/dev/.fence/copies";

/// A regular file that not even root can open for reading, whatever its capabilities. A read-only mount of
/// it cannot be opened at all.
const UNREADABLE_FILE: &str = "/proc/sys/vm/drop_caches";

/// Harmless devices, and those that programs compute on.
const KEPT: [&str; 10] = ["null", "zero", "full", "random", "urandom", "tty", "dri", "kfd", "kvm", "dxg"];
/// The parts of `/proc` through which root changes the machine with no capability at all.
const KERNEL_SETTINGS: [&str; 7] = ["sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi"];

/// Runs once, in the holder's new namespaces.
pub fn set_up() -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    rustix::mount::mount("proc", "/proc", "proc", flags, None).during("cannot mount /proc")?;
    // Only for root, since a covered `/proc` keeps commands from making sandboxes of their own.
    if rustix::process::geteuid().is_root() {
        for name in KERNEL_SETTINGS {
            if let Some(place) = mount::locate(&Path::new("/proc").join(name))? {
                let tree = mount::clone(&place, "")?;
                mount::freeze(&tree).and_then(|()| mount::attach(tree, place)).during("cannot protect /proc")?;
            }
        }
    }
    replace_dev().during("cannot mount /dev")
}

fn replace_dev() -> io::Result<()> {
    let kept = kept().chain(["/dev/shm".into()]);
    let kept: Vec<_> = kept.filter_map(|path| Some((mount::clone(CWD, &path).ok()?, path))).collect();
    let dev = mount::create("tmpfs", &[("mode", "755")])?;
    mount::attach_at(&dev, "/dev")?;
    for (tree, path) in kept {
        mount::make_place(CWD, &path, &tree)?;
        mount::attach_at(tree, path)?;
    }

    fs::create_dir("/dev/pts")?;
    mount::attach_at(mount::create("devpts", &[("ptmxmode", "666"), ("mode", "600")])?, "/dev/pts")?;
    symlink("pts/ptmx", "/dev/ptmx")?;
    symlink("/proc/self/fd", "/dev/fd")?;
    for (number, name) in ["/dev/stdin", "/dev/stdout", "/dev/stderr"].into_iter().enumerate() {
        symlink(format!("/proc/self/fd/{number}"), name)?;
    }

    fs::create_dir_all(COPIES)?;
    fs::create_dir(LOOKALIKES)?;
    rustix::fs::mkdir(FOLDER_MASK, rustix::fs::Mode::empty())?;
    rustix::fs::mknodat(CWD, FILE_MASK, FileType::Socket, rustix::fs::Mode::empty(), 0)?;
    // The socket stays as the mask on a kernel that has no such file.
    if Path::new(UNREADABLE_FILE).is_file() && fs::File::open(UNREADABLE_FILE).is_err() {
        let mask = mount::clone(CWD, UNREADABLE_FILE)?;
        mount::freeze(&mask)?;
        mount::attach_at(mask, FILE_MASK)?;
    }
    mount::set_writable(dev, false)
}

/// The nearest that the basic level comes to the same.
pub fn modes() -> impl Iterator<Item = (PathBuf, Mode)> {
    let writable = kept().chain(["/dev/ptmx".into(), "/dev/pts".into()]);
    writable.map(|path| (path, Mode::Write)).chain([("/dev".into(), Mode::Hidden)])
}

fn kept() -> impl Iterator<Item = PathBuf> {
    let has_nvidia = Path::new("/dev/nvidiactl").exists();
    let listing = has_nvidia.then(|| fs::read_dir("/dev")).into_iter().flatten().flatten().flatten();
    let nvidia = listing.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"nvidia"));
    KEPT.into_iter().map(|name| Path::new("/dev").join(name)).chain(nvidia.map(|entry| entry.path()))
}
