//! Which files a search covers, and which it leaves out and why.
//!
//! The project's index answers for most folders without a system call. The disk is read for the others:
//! those outside the project, behind a link, or ignored and asked for all the same.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::thread;

use lanyard_host::log::OrLog;
use lanyard_host::open::Folder;
use lanyard_host::stamp::Kind;
use lanyard_policy::Policy;
use lanyard_protocol::Effect;
use lanyard_tool::{Context, Permit};
use lanyard_worktree::IndexView;

use super::ignores::{Ignores, Verdict, is_search_file};
use super::names::NameFilter;
use super::{Skip, Skipped};

/// Judging fewer is quicker than starting a thread.
const NAMES_PER_THREAD: usize = 1000;
/// Links to folders with more links can multiply a small tree without end.
const MOST_NAMES_THROUGH_LINKS: usize = 200_000;

#[derive(Default)]
pub struct Listing {
    /// Those that the agent may read unasked, in order.
    pub files: Vec<Listed>,
    /// The folders whose own name matches.
    pub folders: Vec<PathBuf>,
    pub skipped: Skipped,
}

pub struct Listed {
    /// As it was reached.
    pub path: PathBuf,
    /// Where it really is, if it was reached through a link.
    pub target: Option<PathBuf>,
    /// Set where the index knows it.
    pub size: Option<u64>,
}

impl Listed {
    pub fn real_path(&self) -> &Path {
        self.target.as_deref().unwrap_or(&self.path)
    }
}

/// Patterns are relative to the folder, and may also be relative to `directory`.
pub fn list(
    as_spelt: &Path,
    names: &NameFilter,
    directory: Option<&Path>,
    permit: &Permit,
    context: &Context,
) -> Result<Listing, String> {
    let name = context.display(as_spelt);
    let folder =
        permit.open_folder(as_spelt).and_then(|_| permit.target(as_spelt)).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                format!("There is no folder {name}. Leave out path to search the working directory.")
            }
            ErrorKind::NotADirectory => format!("{name} is not a folder."),
            _ => format!("Cannot search {name}: {error}."),
        })?;
    let mut walk = Walk {
        folder,
        names,
        directory: directory.filter(|directory| *directory != folder),
        policy: permit.policy(),
        context,
        max_depth: names.max_depth(),
        ignores: Vec::new(),
        on_disk: Vec::new(),
        links: Vec::new(),
        names_through_links: 0,
        listing: Listing::default(),
    };
    walk.run();
    let mut listing = walk.listing;
    let may_read = |path: &Path| permit.policy().may_read_in(folder, path);
    let mut verdicts = judge_all(&listing.files, &may_read).into_iter();
    let count = listing.files.len();
    listing.files.retain(|_| verdicts.next() == Some(true));
    listing.folders.retain(|path| may_read(path));
    listing.skipped.forbidden = count - listing.files.len();
    listing.skipped.keep_readable(may_read);
    // The index gives them nearly in order, which the stable sort makes use of.
    listing.files.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    Ok(listing)
}

struct Walk<'a> {
    /// The one that was asked for, as it was judged.
    folder: &'a Path,
    names: &'a NameFilter,
    directory: Option<&'a Path>,
    policy: &'a Policy,
    context: &'a Context,
    max_depth: usize,
    /// The first is for the folder that was asked for. Each ignored folder that a pattern names has its own.
    ignores: Vec<Ignores>,
    /// These two wait until the index is let go, as it is locked while it is looked at.
    on_disk: Vec<Place>,
    links: Vec<Place>,
    names_through_links: usize,
    listing: Listing,
}

/// Where the walk has come to.
#[derive(Clone)]
struct Place {
    /// As it was reached.
    path: PathBuf,
    /// The same without links, if it has any.
    target: Option<PathBuf>,
    depth: usize,
    /// Which of [`Walk::ignores`] applies.
    ignores: usize,
}

impl Place {
    fn real_path(&self) -> &Path {
        self.target.as_deref().unwrap_or(&self.path)
    }

    fn child(&self, name: &OsStr) -> Self {
        let target = self.target.as_ref().map(|target| target.join(name));
        // `join` would allocate twice, for each of the project's files.
        let mut path = PathBuf::with_capacity(self.path.as_os_str().len() + 1 + name.len());
        path.extend([self.path.as_os_str(), name]);
        Self { path, target, depth: self.depth + 1, ..*self }
    }
}

impl Walk<'_> {
    fn run(&mut self) {
        let (folder, context) = (self.folder, self.context);
        let (project, worktree) = (&*context.root, &context.worktree);
        let top = Place { path: folder.into(), target: None, depth: 0, ignores: 0 };
        let ignores = Ignores::below(folder, project);
        let is_indexed = folder.starts_with(project) && !ignores.are_overruled();
        let has_search_files = ignores.inherits_search_files();
        self.ignores.push(ignores);
        if is_indexed && (folder == project || !worktree.is_ignored(folder, true)) {
            worktree.view(|index| self.in_index(index, top, has_search_files));
        } else {
            self.on_disk.push(top);
        }
        while !context.cancel.is_cancelled() {
            if let Some(folder) = self.on_disk.pop() {
                self.read_folder(&folder);
            } else if let Some(link) = self.links.pop() {
                self.follow(link);
            } else {
                break;
            }
        }
    }

    fn in_index(&mut self, index: &IndexView, folder: Place, mut has_search_files: bool) {
        let Some(mut entries) = index.entries(&folder.path) else { return self.on_disk.push(folder) };
        entries.retain(|entry| entry.name != ".git");
        has_search_files |= entries.iter().any(|entry| is_search_file(entry.name));
        for entry in entries {
            let place = folder.child(entry.name);
            let verdict = if has_search_files {
                self.ignores[0].verdict_of_search_files(&place.path, entry.kind == Kind::Folder)
            } else {
                Verdict::NoRule
            };
            let is_ignored = verdict == Verdict::Ignore || (verdict == Verdict::NoRule && entry.ignored);
            match entry.kind {
                Kind::File => self.add_file(place, Some(entry.size), is_ignored),
                Kind::Link => self.links.push(place),
                Kind::Folder => match self.enter(place, is_ignored) {
                    // To the index, all is ignored in a folder that only a search file brings back.
                    Some(place) if is_ignored || verdict == Verdict::Keep => self.on_disk.push(place),
                    Some(place) => self.in_index(index, place, has_search_files),
                    None => {}
                },
            }
        }
    }

    fn read_folder(&mut self, folder: &Place) {
        if folder.target.is_some() {
            if !self.may_reach(folder.real_path()) {
                return self.listing.skipped.add(Skip::LinkOutside, &folder.path);
            }
            if self.names_through_links > MOST_NAMES_THROUGH_LINKS {
                return self.listing.skipped.add(Skip::TooManyLinks, &folder.path);
            }
        }
        let entries = Folder::open(folder.real_path()).and_then(|opened| opened.entries());
        let Some(entries) = entries.or_log("list a folder for a search") else {
            return self.listing.skipped.add(Skip::Unreadable, &folder.path);
        };
        self.names_through_links += if folder.target.is_some() { entries.len() } else { 0 };
        for entry in entries.iter().filter(|entry| entry.name != ".git") {
            let place = folder.child(&entry.name);
            match entry.kind {
                Some(Kind::Link) => self.links.push(place),
                Some(kind) => self.add_from_disk(place, kind),
                None => {}
            }
        }
    }

    fn add_from_disk(&mut self, place: Place, kind: Kind) {
        let is_ignored = self.is_ignored(&place, kind == Kind::Folder);
        if kind == Kind::Folder {
            let entered = self.enter(place, is_ignored);
            self.on_disk.extend(entered);
        } else {
            self.add_file(place, None, is_ignored);
        }
    }

    /// Git does not ignore what it tracks, and so neither does a search.
    fn is_ignored(&mut self, Place { path, ignores, .. }: &Place, is_folder: bool) -> bool {
        let is_tracked = || path.starts_with(&self.context.root) && self.context.worktree.is_tracked(path);
        let ignores = &mut self.ignores[*ignores];
        ignores.ignores(path, is_folder)
            && (ignores.verdict_of_search_files(path, is_folder) == Verdict::Ignore || !is_tracked())
    }

    fn follow(&mut self, mut link: Place) {
        let found = link.real_path().canonicalize().and_then(|target| Ok((target.metadata()?, target)));
        let Ok((metadata, target)) = found else {
            if self.accepts(&link.path) {
                self.listing.skipped.add(Skip::BrokenLink, &link.path);
            }
            return;
        };
        link.target = Some(target);
        let target = link.real_path();
        let is_loop = || {
            let mut above = link.path.ancestors().skip(1).take(link.depth);
            above.any(|folder| folder.canonicalize().is_ok_and(|real| real == target))
        };
        if metadata.is_file() {
            self.add_from_disk(link, Kind::File);
        } else if self.folder.starts_with(target) && self.folder != target {
            self.listing.skipped.add(Skip::LinkAbove, &link.path);
        } else if metadata.is_dir() && !is_loop() {
            self.add_from_disk(link, Kind::Folder);
        }
    }

    /// The folder that was asked for has been judged. Anywhere else, a link is followed only where the
    /// rules would ask nobody.
    fn may_reach(&self, real_folder: &Path) -> bool {
        real_folder.starts_with(self.folder) || self.policy.external_effect(real_folder) == Effect::Allow
    }

    /// Gives the folder back if it is to be searched.
    fn enter(&mut self, mut folder: Place, is_ignored: bool) -> Option<Place> {
        let names = self.names;
        if self.with_spellings(&folder.path, |name, spellings| names.excludes(name, spellings)) {
            return None;
        }
        if !names.is_empty() && self.accepts(&folder.path) {
            self.listing.folders.push(folder.path.clone());
        }
        if folder.depth >= self.max_depth {
            return None;
        }
        if is_ignored {
            if !folder.path.file_name().is_some_and(|name| names.names_folder(name)) {
                self.listing.skipped.add(Skip::IgnoredFolder, &folder.path);
                return None;
            }
            folder.ignores = self.ignores.len();
            self.ignores.push(Ignores::below(&folder.path, &self.context.root));
        }
        Some(folder)
    }

    fn add_file(&mut self, Place { path, target, .. }: Place, size: Option<u64>, is_ignored: bool) {
        let names = self.names;
        if !self.accepts(&path) {
            return;
        }
        if is_ignored && !self.with_spellings(&path, |name, spellings| names.names_file(name, spellings)) {
            self.listing.skipped.add(Skip::IgnoredFile, &path);
        } else if target.as_deref().and_then(Path::parent).is_some_and(|folder| !self.may_reach(folder)) {
            self.listing.skipped.add(Skip::LinkOutside, &path);
        } else {
            self.listing.files.push(Listed { path, target, size });
        }
    }

    fn accepts(&self, path: &Path) -> bool {
        let names = self.names;
        names.is_empty() || self.with_spellings(path, |name, spellings| names.accepts(name, spellings))
    }

    fn with_spellings(&self, path: &Path, test: impl FnOnce(&OsStr, &[&Path]) -> bool) -> bool {
        let (name, below) = (path.file_name().unwrap_or_default(), path.strip_prefix(self.folder).unwrap_or(path));
        match self.directory.and_then(|directory| path.strip_prefix(directory).ok()) {
            Some(from_directory) => test(name, &[below, from_directory]),
            None => test(name, &[below]),
        }
    }
}

/// A file behind a link has to be readable under both its names.
fn judge_all(files: &[Listed], may_read: &(impl Fn(&Path) -> bool + Sync)) -> Vec<bool> {
    let mut verdicts = vec![false; files.len()];
    let share = files.len().div_ceil(lanyard_host::threads_for(files.len() / NAMES_PER_THREAD)).max(1);
    let judge = |(files, verdicts): (&[Listed], &mut [bool])| {
        for (file, verdict) in files.iter().zip(verdicts) {
            *verdict = may_read(&file.path) && file.target.as_deref().is_none_or(may_read);
        }
    };
    thread::scope(|scope| {
        let mut shares = files.chunks(share).zip(verdicts.chunks_mut(share));
        let own = shares.next();
        for share in shares {
            scope.spawn(move || judge(share));
        }
        if let Some(own) = own {
            judge(own);
        }
    });
    verdicts
}
