//! The throw-away layer of an overlay.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use lanyard_host::files::make_private_folder;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::Mode;

pub(crate) const UPPER: &str = "upper";
pub(crate) const WORK: &str = "work";

/// Takes one command's writes to one folder, and is deleted when dropped. It is on disk because a build
/// can write more than fits in memory.
pub struct Scratch(PathBuf);

/// Something that a command did under an overlay.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Written {
    /// Relative to the folder under the overlay.
    pub path: PathBuf,
    pub removed: bool,
}

impl Scratch {
    /// Makes a layer in `folder`, which must not lie under the overlay.
    pub fn new(folder: &Path) -> io::Result<Self> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let layer = Self(folder.join(format!("{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed))));
        // An earlier process with the same id may have left one.
        remove(&layer.0);
        make_private_folder(&layer.0)?;
        // This clears an inherited set-group-id bit. The kernel takes no layer with a group other than the user's own.
        fs::set_permissions(&layer.0, Permissions::from_mode(0o700))?;
        for name in [WORK, UPPER] {
            fs::create_dir(layer.0.join(name))?;
        }
        Ok(layer)
    }

    /// Deletes the layers in `folder` whose process was killed before it could.
    pub fn sweep(folder: &Path) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let owner =
                entry.file_name().to_str().and_then(|name| Pid::from_raw(name.split_once('-')?.0.parse().ok()?));
            if owner.is_some_and(|owner| test_kill_process(owner) == Err(Errno::SRCH)) {
                remove(&entry.path());
            }
        }
    }

    pub fn mode(&self) -> Mode {
        Mode::Overlay(self.0.clone().into())
    }

    /// Where the command's version of a [`Written`] path is.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.0.join(UPPER).join(path)
    }

    /// The files that were written or removed, in order. Folders that `enter` refuses are listed in place
    /// of what is in them.
    pub fn written(&self, enter: impl Fn(&Path) -> bool) -> Vec<Written> {
        let (mut written, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.locate(&folder)).into_iter().flatten().flatten() {
                let (path, Ok(kind)) = (folder.join(entry.file_name()), entry.file_type()) else { continue };
                if kind.is_dir() && enter(&path) {
                    folders.push(path);
                } else {
                    // An overlay records a removal as a character device.
                    written.push(Written { path, removed: kind.is_char_device() });
                }
            }
        }
        written.sort();
        written
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.0);
    }
}

/// The kernel leaves a folder that nobody may enter in every layer, and builds leave read-only ones.
fn remove(layer: &Path) {
    let mut folders = vec![layer.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
    let _ = fs::remove_dir_all(layer);
}
