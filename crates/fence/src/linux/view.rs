//! The file system as one command sees it at the full level.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{CWD, FileType};
use rustix::mount::UnmountFlags;
use rustix::thread::UnshareFlags;

use super::devices::{COPIES, FILE_MASK, FOLDER_MASK};
use super::lookalikes::Lookalikes;
use super::mount;
use crate::helper::signals;
use crate::wire::During;
use crate::{Bounds, Mode, scratch};

const LARGEST_COPY: u64 = 4 << 20;
/// A file that is being saved over and over may be gone again before it is covered.
const MOST_TRIES_TO_COVER: usize = 1000;

pub struct View {
    bounds: Bounds,
    /// The paths that were covered, as opposed to opened up.
    covered: Vec<PathBuf>,
    /// Each [`Mode::Copy`] path, with the file that stands in for it.
    copies: BTreeMap<PathBuf, PathBuf>,
    lookalikes: LazyCell<Option<Lookalikes>>,
    mount_table: File,
    pub overlay_refused: bool,
}

impl View {
    /// Moves the keeper into a new mount namespace that shows `bounds`, in which `directory` can be entered.
    pub fn build(bounds: Bounds, directory: &Path) -> io::Result<Self> {
        // SAFETY: the keeper has one thread, and this does not unshare its descriptors.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }.during("cannot make a mount namespace")?;
        let mut view = Self {
            copies: make_copies(&bounds)?,
            covered: Vec::new(),
            lookalikes: LazyCell::new(|| Lookalikes::mount().ok()),
            mount_table: File::open("/proc/self/mountinfo")?,
            overlay_refused: false,
            bounds,
        };

        // All that will be shown is taken hold of while the tree is still whole and writable.
        let (mut layers, mut overlay_refused) = (Vec::new(), false);
        for (path, mode) in view.bounds.steps().filter(|(path, _)| path.parent().is_some()) {
            let Some(place) = mount::locate(path)? else { continue };
            let tree = match mode {
                Mode::Overlay(layer) => overlay(&place, Path::new(layer)).or_else(|_| {
                    overlay_refused = true;
                    view.tree(path, mode, &place)
                }),
                _ => view.tree(path, mode, &place),
            };
            layers.push((path, mode, tree.during(path.display())?));
        }

        if *view.bounds.mode(Path::new("/")) != Mode::Write {
            mount::freeze(File::open("/")?).during("cannot make the file system read-only")?;
            mount::set_writable(File::open("/proc")?, true)?;
            if !view.copies.is_empty() {
                mount::set_writable(File::open(COPIES)?, true)?;
            }
        }
        view.pin(layers.iter().map(|(path, ..)| *path))?;

        for (index, (path, mode, tree)) in layers.iter().enumerate() {
            let Some(place) = mount::locate(path)? else { continue };
            let inner = layers[index + 1..].iter().take_while(|(inner, ..)| inner.starts_with(path));
            let inner: Vec<_> = inner.map(|(inner, _, tree)| (*inner, tree)).collect();
            let needs_way_through =
                matches!(mode, Mode::Hidden | Mode::Unreachable) && (!inner.is_empty() || directory.starts_with(path));
            if needs_way_through {
                way_through(path, &inner, directory).and_then(|tree| mount::attach(tree, place))
            } else {
                // If the file has just been replaced, the repair below covers the new one.
                is_done(mount::attach(tree, place)).map(drop)
            }
            .during(path.display())?;
            if !matches!(mode, Mode::Write | Mode::Overlay(_)) {
                view.covered.push(path.to_path_buf());
            }
        }
        drop(layers);
        // The view's own mounts are the first news in its table. What came in among them is dealt with here.
        signals::poll(&mut [view.watched()], Some(Duration::ZERO))?;
        view.repair()?;
        view.freeze_new_mounts()?;
        Ok(Self { overlay_refused, ..view })
    }

    /// Ready when a mount has come or gone.
    pub fn watched(&self) -> PollFd<'_> {
        PollFd::new(&self.mount_table, PollFlags::PRI)
    }

    /// When a file is replaced from outside, as an editor does on saving, the kernel drops the mount
    /// on it. This covers the new file.
    pub fn repair(&self) -> io::Result<()> {
        self.covered.iter().try_for_each(|path| self.cover(path))
    }

    fn cover(&self, path: &Path) -> io::Result<()> {
        for _ in 0..MOST_TRIES_TO_COVER {
            let Some(place) = mount::locate(path)? else { return Ok(()) };
            let attach = || mount::attach(self.tree(path, self.bounds.mode(path), &place)?, &place);
            if mount::is_mount_point(&place)? || is_done(attach())? {
                return Ok(());
            }
        }
        Err(io::ErrorKind::NotFound).during(path.display())
    }

    /// Shows the real file or folder at a [`Mode::Hidden`] path from now on.
    pub fn unmask(&mut self, path: &Path) -> io::Result<()> {
        let Some(index) = self.covered.iter().position(|covered| covered == path) else { return Ok(()) };
        // What is hidden or protected inside a hidden folder has no mount of its own, and would be laid bare.
        if self.bounds.paths.get(path) != Some(&Mode::Hidden) || self.bounds.below(path).next().is_some() {
            return Ok(());
        }
        self.covered.remove(index);
        Ok(rustix::mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?)
    }

    /// A drive that is mounted outside shows up here too, and writable, wherever it is.
    pub fn freeze_new_mounts(&self) -> io::Result<()> {
        for (id, path) in mount::writable_mounts()? {
            let is_own = path.starts_with("/proc") || path == Path::new(COPIES);
            if *self.bounds.mode(&path) == Mode::Read
                && !is_own
                && let Some(place) = mount::locate(&path)?
                && mount::id(&place).is_ok_and(|found| found == id)
            {
                mount::set_writable(place, false)?;
            }
        }
        Ok(())
    }

    pub fn changed_copies(&self) -> Vec<(OsString, String)> {
        let changed = |(path, copy): (&PathBuf, &PathBuf)| {
            let content = read_copy(copy).filter(|content| !self.is_original(path, content))?;
            Some((path.into(), content))
        };
        self.copies.iter().filter_map(changed).collect()
    }

    /// Whether each copy is there as it was made, with nothing beside it but its link, such as a stale lock.
    pub fn are_copies_untouched(&self) -> bool {
        let is_untouched =
            |(path, copy): (&PathBuf, &PathBuf)| read_copy(copy).is_some_and(|text| self.is_original(path, &text));
        self.copies.is_empty()
            || (self.copies.iter().all(is_untouched)
                && fs::read_dir(COPIES).is_ok_and(|names| names.count() == 2 * self.copies.len()))
    }

    fn is_original(&self, path: &Path, content: &str) -> bool {
        matches!(self.bounds.mode(path), Mode::Copy(original) if original == content)
    }

    /// What to mount on `place`.
    fn tree(&self, path: &Path, mode: &Mode, place: &OwnedFd) -> io::Result<OwnedFd> {
        match (mode, self.copies.get(path)) {
            (Mode::Write, _) => mount::clone(place, ""),
            (Mode::Hidden | Mode::Unreachable, _) => self.mask_for(path, place),
            // A link, because git follows it and then saves by renaming, which a mounted file would refuse.
            (_, Some(copy)) => mount::clone(CWD, copy.with_extension("link")),
            _ => mount::clone(place, "").and_then(|tree| mount::freeze(&tree).map(|()| tree)),
        }
    }

    fn mask_for(&self, path: &Path, place: &OwnedFd) -> io::Result<OwnedFd> {
        let kind = FileType::from_raw_mode(rustix::fs::fstat(place)?.st_mode);
        let lookalikes = self.bounds.lookalikes.contains(path.as_os_str()).then(|| self.lookalikes.as_ref()).flatten();
        let lookalike = lookalikes.and_then(|lookalikes| match kind {
            FileType::Directory => lookalikes.of_folder(place).ok(),
            FileType::RegularFile => lookalikes.of_file(place).ok(),
            _ => None,
        });
        lookalike.map_or_else(|| mount::clone(CWD, if kind.is_dir() { FOLDER_MASK } else { FILE_MASK }), Ok)
    }

    /// A mount point cannot be renamed, even if another mount covers it. So these mounts go in first,
    /// and end up beneath the writable folder, where they do not split it into several file systems.
    fn pin<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> io::Result<()> {
        for folder in self.bounds.pins(paths).into_iter().rev() {
            let Some(place) = mount::locate(folder)? else { continue };
            // Nothing will cover a pin if it is the whole file system that is writable.
            let is_covered = folder.ancestors().any(|above| *self.bounds.mode(above) != Mode::Write);
            let tree = if is_covered { mount::clone(CWD, FOLDER_MASK) } else { mount::clone(&place, "") };
            tree.and_then(|tree| mount::attach(tree, place)).during(folder.display())?;
        }
        Ok(())
    }
}

/// False if a mount failed only because its file had been removed or replaced.
fn is_done(mounted: io::Result<()>) -> io::Result<bool> {
    match mounted {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        other => other.map(|()| true),
    }
}

/// The command may have put anything there, such as a link to a file that is hidden from it.
fn read_copy(copy: &Path) -> Option<String> {
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(copy).ok()?;
    io::read_to_string(file.take(LARGEST_COPY)).ok()
}

fn make_copies(bounds: &Bounds) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
    let mut copies = BTreeMap::new();
    for (path, mode) in bounds.paths.iter() {
        let Mode::Copy(content) = mode else { continue };
        if copies.is_empty() {
            mount::attach_at(mount::create("tmpfs", &[("mode", "700"), ("size", "16m")])?, COPIES)?;
        }
        let copy = Path::new(COPIES).join(copies.len().to_string());
        fs::write(&copy, content)?;
        symlink(&copy, copy.with_extension("link"))?;
        copies.insert(path.clone(), copy);
    }
    Ok(copies)
}

fn overlay(lower: &OwnedFd, layer: &Path) -> io::Result<OwnedFd> {
    let (upper, work) = (File::open(layer.join(scratch::UPPER))?, File::open(layer.join(scratch::WORK))?);
    let [lower, upper, work] = [mount::path_of(lower), mount::path_of(&upper), mount::path_of(&work)];
    // Without `userxattr` a folder cannot be removed. Without `volatile` the disk is flushed at the end.
    let options =
        [("lowerdir", &*lower), ("upperdir", &upper), ("workdir", &work), ("userxattr", ""), ("volatile", "")];
    mount::create("overlay", &options)
}

/// A stand-in for a hidden folder, which has nothing in it but the way to what is shown inside it.
fn way_through(path: &Path, inner: &[(&Path, &OwnedFd)], directory: &Path) -> io::Result<OwnedFd> {
    let folder = mount::create("tmpfs", &[("mode", "111")])?;
    for (inner, tree) in inner {
        mount::make_place(&folder, inner.strip_prefix(path).unwrap_or(inner), tree)?;
    }
    if let Ok(directory) = directory.strip_prefix(path) {
        mount::make_folders(&folder, directory)?;
    }
    mount::freeze(&folder)?;
    Ok(folder)
}
