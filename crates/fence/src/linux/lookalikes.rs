//! Masks in which `stat` tells the truth, and nothing can be opened.
//!
//! Programs look before they open. With a mask that seems empty or unreadable, `[ -s .env ] && . .env` would go on
//! without the file, and nobody would be asked. So these masks are overlays. An overlay opens its files with the rights
//! of whoever mounted it, and these are mounted by a thread that Landlock lets open nothing.

use std::cell::Cell;
use std::fs::{self, File, FileTimes};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags};
use rustix::process::{Resource, getrlimit};

use super::devices::{FOLDER_MASK, LOOKALIKES};
use super::{landlock, mount};

pub struct Lookalikes {
    /// Only a folder can go under an overlay, so each hidden file has a blank one in here.
    blanks: OwnedFd,
    count: Cell<usize>,
}

impl Lookalikes {
    /// Fails on a kernel that has no Landlock, or no overlays for ordinary users.
    pub fn mount() -> io::Result<Self> {
        mount::attach_at(mount::create("tmpfs", &[("mode", "755")])?, LOOKALIKES)?;
        let (blanks, probe) = (mount::clone(CWD, LOOKALIKES)?, Path::new(LOOKALIKES).join("probe"));
        File::create(&probe)?;
        mount::attach_at(sealed_overlay(LOOKALIKES)?, LOOKALIKES)?;
        // No kernel promises to refuse these, so they are tried.
        let is_refused = |path: &Path| File::open(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        if !is_refused(&probe) || !is_refused(Path::new(LOOKALIKES)) {
            return Err(ErrorKind::Unsupported.into());
        }
        Ok(Self { blanks, count: Cell::new(0) })
    }

    pub fn of_file(&self, place: &OwnedFd) -> io::Result<OwnedFd> {
        let real = fs::metadata(mount::path_of(place))?;
        // To go past `ulimit -f` would end the keeper with a signal.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| real.len() > limit) {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let name = self.count.replace(self.count.get() + 1).to_string();
        let how = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
        let blank = File::from(rustix::fs::openat(&self.blanks, &name, how, Mode::empty())?);
        blank.set_len(real.len())?;
        // Only root can give a file away.
        let _ = fchown(&blank, Some(real.uid()), Some(real.gid()));
        blank.set_permissions(real.permissions())?;
        blank.set_times(FileTimes::new().set_accessed(real.accessed()?).set_modified(real.modified()?))?;
        mount::clone(CWD, Path::new(LOOKALIKES).join(name))
    }

    /// This is a method so that no real folder goes under an overlay until the probe has been refused.
    pub fn of_folder(&self, place: &OwnedFd) -> io::Result<OwnedFd> {
        sealed_overlay(&mount::path_of(place))
    }
}

fn sealed_overlay(folder: &str) -> io::Result<OwnedFd> {
    // An overlay that cannot be written needs two layers.
    let layers = format!("{folder}:{FOLDER_MASK}");
    let create = move || {
        landlock::forbid_reading()?;
        mount::create("overlay", &[("lowerdir", &layers)])
    };
    let overlay = std::thread::Builder::new().spawn(create)?.join().map_err(|_| ErrorKind::Other)??;
    mount::freeze(&overlay).map(|()| overlay)
}
