//! The table of places, resolved for this machine. It is built once, when it is first needed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{KnownPlace, PlaceKind, Store, table, without_logins};
use lanyard_protocol::path::PathExt;

use crate::Layout;

#[derive(Debug, Default)]
pub(crate) struct Index {
    entries: HashMap<OsString, Entry>,
    /// Whether any entry lies inside the project. If none does, a path there needs no look-up.
    pub reaches_into_project: bool,
}

#[derive(Debug, Clone, Copy)]
enum Entry {
    Fixed(PlaceKind),
    Cache(Option<&'static str>),
    /// A file of settings, which is a credential store for as long as it holds a login.
    Settings(&'static Store),
}

impl Index {
    pub fn new(layout: &Layout) -> Self {
        let mut builder = Builder { layout, index: Self::default(), resolved: HashMap::new() };
        // Closed places come first, since nothing may be opened inside them.
        builder.add_closed();
        builder.add_open();
        let mut index = builder.index;
        index.reaches_into_project = index.entries.keys().any(|path| Path::new(path).starts_with(&layout.root));
        index
    }

    pub fn places(&self, layout: &Layout) -> impl Iterator<Item = KnownPlace> {
        let place = |(path, entry): (&OsString, &Entry)| {
            let program = if let Entry::Cache(program) = entry { *program } else { None };
            KnownPlace { path: path.into(), kind: entry.kind(layout, path.as_ref()), program }
        };
        let is_own = |place: &KnownPlace| {
            !layout.is_external(&place.path)
                && !layout.keeps_its_kind_in_project(&place.path, (place.kind, &place.path))
        };
        self.entries.iter().map(place).filter(move |place| !is_own(place))
    }

    pub fn is_settings_file(&self, path: &Path) -> bool {
        matches!(self.entries.get(path.as_os_str()), Some(Entry::Settings(_)))
    }

    /// The kind of the deepest entry that holds `path`, and that entry's path.
    pub fn deepest<'p>(&self, layout: &Layout, path: &'p Path) -> (PlaceKind, &'p Path) {
        let found = path.upward().find_map(|above| Some((self.entries.get(above.as_os_str())?, above)));
        found.map_or((PlaceKind::Unlisted, path), |(entry, above)| (entry.kind(layout, above), above))
    }
}

impl Entry {
    fn kind(self, layout: &Layout, path: &Path) -> PlaceKind {
        match self {
            Self::Fixed(kind) => kind,
            Self::Cache(_) => PlaceKind::DownloadCache,
            Self::Settings(store) => match layout.disk.settings(path).as_deref().and_then(without_logins) {
                Some(_) => PlaceKind::Credentials(store),
                None => PlaceKind::Toolchain,
            },
        }
    }
}

struct Builder<'a> {
    layout: &'a Layout,
    index: Index,
    /// Where each path met so far leads, and whether it exists.
    resolved: HashMap<OsString, (PathBuf, bool)>,
}

impl Builder<'_> {
    fn add_closed(&mut self) {
        let layout = self.layout;
        for folder in [&layout.home].into_iter().chain(&layout.original) {
            self.index.entries.insert(folder.into(), Entry::Fixed(PlaceKind::Outside));
        }
        for store in Store::ALL {
            self.add_list(store.paths, Entry::Fixed(PlaceKind::Credentials(store)));
        }
        self.add_list(table::PRIVATE, Entry::Fixed(PlaceKind::Private));
        self.add_list(table::DOT_FOLDERS, Entry::Fixed(PlaceKind::UnknownDotEntry));
        self.add_list(table::OUTSIDE, Entry::Fixed(PlaceKind::Outside));
        for folder in &layout.temporary {
            self.add(folder, Entry::Fixed(PlaceKind::Temporary));
        }
        for folder in layout.paths_in("TMPDIR") {
            self.add(&folder, Entry::Fixed(PlaceKind::Temporary));
            // macOS keeps each user's caches for compilers beside their temporary folder.
            if folder.starts_with("/var/folders") {
                self.add(&folder.with_file_name("C"), Entry::Cache(None));
            }
        }
    }

    /// Caches come first, so that what commands can write is known before other links are followed.
    fn add_open(&mut self) {
        let layout = self.layout;
        let toolchain = Entry::Fixed(PlaceKind::Toolchain);
        self.add_list(table::OTHER_CACHES, Entry::Fixed(PlaceKind::OtherCache));
        for (program, paths) in table::DOWNLOAD_CACHES {
            self.add_list(paths, Entry::Cache(Some(*program).filter(|program| *program != "-")));
        }
        self.add_list(table::SYSTEM, Entry::Fixed(PlaceKind::System));
        for store in Store::ALL {
            self.add_list(store.settings, Entry::Settings(store));
        }
        for (path, is_config) in layout.named_by_user_git_config() {
            let store = Store::named("gitconfig").filter(|_| is_config);
            self.add(&crate::normalize(&path), store.map_or(toolchain, Entry::Settings));
        }
        self.add_list(table::TOOLCHAINS, toolchain);
        for folder in layout.root.ancestors().skip(1) {
            if self.index.deepest(layout, folder).0 == PlaceKind::Outside {
                table::SETTINGS_ABOVE.split_whitespace().for_each(|name| self.add(&folder.join(name), toolchain));
            }
        }
        for folder in layout.paths_in("PATH") {
            for path in layout.installation_of(&folder).into_iter().chain([folder.as_path()]) {
                let (target, _) = self.resolve(path);
                let (kind, _) = self.index.deepest(layout, &target);
                if matches!(kind, PlaceKind::Outside | PlaceKind::UnknownDotEntry | PlaceKind::Unlisted) {
                    self.add(path, toolchain);
                }
            }
        }
    }

    fn add_list(&mut self, list: &str, entry: Entry) {
        for path in list.split_whitespace().flat_map(|written| self.layout.expand(written)) {
            self.add(&path, entry);
        }
    }

    /// The first entry for a path stands.
    fn add(&mut self, path: &Path, entry: Entry) {
        let (target, _) = self.resolve(path);
        let is_closed = matches!(entry, Entry::Fixed(kind) if kind.holds_logins());
        let is_broad = matches!(entry, Entry::Fixed(PlaceKind::Outside | PlaceKind::Temporary | PlaceKind::System));
        // A variable can point anywhere, as `GOROOT=$HOME` does.
        let is_sensible = is_broad || !self.layout.home.starts_with(&target);
        if is_sensible && (is_closed || self.may_open(path, &target)) {
            self.index.entries.entry(target.into()).or_insert(entry);
        }
    }

    fn may_open(&mut self, path: &Path, target: &Path) -> bool {
        let fixed_kind = |index: &Index, path: &Path| {
            path.ancestors().find_map(|above| match index.entries.get(above.as_os_str())? {
                Entry::Fixed(kind) => Some(*kind),
                Entry::Cache(_) => Some(PlaceKind::DownloadCache),
                Entry::Settings(_) => None,
            })
        };
        if fixed_kind(&self.index, target).is_some_and(PlaceKind::holds_logins) {
            return false;
        }
        // Where commands can write, one could have left a link to anywhere in the place of a toolchain.
        let is_planted = |step: &Path| {
            let (Some(parent), Some(name)) = (step.parent(), step.file_name()) else { return false };
            let (folder, _) = self.resolve(parent);
            let is_writable = (self.layout.is_in_project(&folder) && !self.layout.home.starts_with(&self.layout.root))
                || matches!(
                    fixed_kind(&self.index, &folder),
                    Some(PlaceKind::Temporary | PlaceKind::DownloadCache | PlaceKind::OtherCache)
                );
            is_writable && self.resolve(step).0 != folder.join(name)
        };
        path == target || !path.ancestors().any(is_planted)
    }

    /// Most entries do not exist, and nothing below a missing folder has to be looked up.
    fn resolve(&mut self, path: &Path) -> (PathBuf, bool) {
        if let Some(known) = self.resolved.get(path.as_os_str()) {
            return known.clone();
        }
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return (path.to_owned(), true) };
        let (folder, folder_exists) = self.resolve(parent);
        let entry = folder.join(name);
        let exists = folder_exists && self.layout.disk.exists(&entry);
        let resolved = (if exists { self.layout.disk.resolve(&entry) } else { entry }, exists);
        self.resolved.insert(path.into(), resolved.clone());
        resolved
    }
}
