//! What is where outside the project: one list for the file tools and the fence alike.
//!
//! A list of secrets is always too short, so the home folder is closed and the list says what is open in it:
//! toolchains, their settings and their download caches. Credential stores are listed too, so that each can be
//! shown by itself to a command that needs it.

mod git;
mod index;
mod stores;
mod table;

use std::path::{Path, PathBuf};

pub(crate) use index::Index;
pub use stores::{Store, without_logins};

use lanyard_protocol::path::PathExt;

use crate::Layout;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlaceKind {
    /// The project, and what counts as part of it, such as the folder of plans.
    Project,
    Temporary,
    /// `/usr`, `/etc` and the like.
    System,
    /// Programs and their settings, which anyone may read.
    Toolchain,
    /// Programs may read and write it.
    DownloadCache,
    /// The rest of `~/.cache`. It may be read, but it holds code that runs later outside the fence.
    OtherCache,
    Credentials(&'static Store),
    /// Logins that no command is shown: those of browsers, of other agents, and Lanyard's own.
    Private,
    /// Some program's own data in the home folder, which may well hold a login.
    UnknownDotEntry,
    /// The rest of the home folder, other people's, and other drives.
    Outside,
    /// Under no entry of the list. Programs may read it, since a toolchain can be installed anywhere.
    Unlisted,
}

impl PlaceKind {
    /// Whether reading here needs no `external_directory` rule, for the file tools and for programs.
    pub fn is_open_to_read(self) -> bool {
        matches!(self, Self::System | Self::Toolchain | Self::DownloadCache)
    }

    pub fn holds_logins(self) -> bool {
        matches!(self, Self::Credentials(_) | Self::Private)
    }
}

/// An entry of the list. It holds for all below its path, down to the next entry.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KnownPlace {
    /// Resolved. It may not exist.
    pub path: PathBuf,
    pub kind: PlaceKind,
    /// For a cache, the program that needs the folder to be there.
    pub program: Option<&'static str>,
}

impl Layout {
    /// The whole list, parents before what is in them. It leaves out the project.
    pub fn known_places(&self) -> Vec<KnownPlace> {
        let mut places: Vec<_> = self.index().places(self).collect();
        places.sort_by(|a, b| a.path.cmp(&b.path));
        places
    }

    /// What a resolved path is.
    pub fn place_kind(&self, path: &Path) -> PlaceKind {
        self.locate(path).0
    }

    /// What a resolved path is, and the file or folder that it is a part of as people think of it: the
    /// toolchain, the store, or `~/.config/tool` for a file deep inside that.
    pub(crate) fn locate<'p>(&self, path: &'p Path) -> (PlaceKind, &'p Path) {
        let index = self.index();
        if self.own_temporary.as_ref().is_some_and(|folder| path.is_in(folder)) && !self.is_in_project(path) {
            return (PlaceKind::Temporary, path);
        }
        let is_own = !self.is_external(path);
        if is_own && !index.reaches_into_project {
            return (PlaceKind::Project, path);
        }
        let secret = self.secrets.iter().find(|secret| path.is_in(secret));
        let secret = secret.and_then(|secret| path.ancestors().find(|above| above == secret));
        let (kind, entry) = match secret {
            Some(secret) => (PlaceKind::Private, secret),
            None => index.deepest(self, path),
        };
        let child = || path.ancestors().find(|above| above.parent() == Some(entry)).unwrap_or(entry);
        let is_dot_entry = || child().file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let located = match kind {
            PlaceKind::Outside if entry == self.home && path != entry && is_dot_entry() => {
                (PlaceKind::UnknownDotEntry, child())
            }
            // Poetry keeps the environments of all projects side by side.
            PlaceKind::OtherCache => {
                let is_environment =
                    |above: &&Path| above.parent().is_some_and(|it| it.ends_with("pypoetry/virtualenvs"));
                (kind, path.ancestors().find(is_environment).unwrap_or_else(child))
            }
            PlaceKind::UnknownDotEntry => (kind, child()),
            PlaceKind::Toolchain | PlaceKind::DownloadCache | PlaceKind::Credentials(_) | PlaceKind::Private => {
                (kind, entry)
            }
            _ => (kind, path),
        };
        if is_own && !self.keeps_its_kind_in_project(path, located) { (PlaceKind::Project, path) } else { located }
    }

    /// A project that contains the home folder does not make all of that its own. Nor does a repository of
    /// dotfiles own the `ssh` folder in it that `~/.ssh` links to.
    fn keeps_its_kind_in_project(&self, path: &Path, (kind, entry): (PlaceKind, &Path)) -> bool {
        let is_below_root = entry.starts_with(&self.root) && entry != self.root;
        let is_about_home = self.home.starts_with(&self.root)
            && !matches!(kind, PlaceKind::Outside | PlaceKind::Unlisted | PlaceKind::System | PlaceKind::Temporary);
        let is_lanyards = self.not_external.iter().any(|folder| path.starts_with(folder));
        is_below_root && !is_lanyards && (is_about_home || matches!(kind, PlaceKind::Credentials(_)))
    }

    /// Whether a resolved path is a file of settings that may also hold a login, such as `~/.npmrc`. Programs
    /// can be given a copy [`without_logins`].
    pub fn is_settings_file(&self, path: &Path) -> bool {
        self.index().is_settings_file(path)
    }

    /// Whether a write outside the project is one that programs try in passing and do without, such as
    /// Python's compiled copy of a library. The fence refuses it without asking or reporting.
    pub fn is_incidental_write(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_tried_in_passing = path.iter().any(|part| part == "__pycache__")
            || ["conda-meta/history", "update-hashes", "shims/.pyenv-shim"].iter().any(|end| path.ends_with(end))
            // pnpm's test of whether it can link from the project to its store.
            || name.starts_with("_tmp_");
        is_tried_in_passing && self.is_external(path)
    }

    fn index(&self) -> &Index {
        self.places.get_or_init(|| Index::new(self).into())
    }

    /// The absolute paths that an entry of the table stands for.
    fn expand(&self, entry: &str) -> Vec<PathBuf> {
        let entry = entry.replace("%20", " ");
        let (start, rest) = entry.split_once('/').unwrap_or((&entry, ""));
        let mut bases = match start.strip_prefix('$') {
            Some(variable) => {
                let usual = table::BASES.iter().find(|(name, _)| *name == variable);
                let mut bases = usual.map(|(_, usual)| self.expand(usual)).unwrap_or_default();
                bases.extend(self.paths_in(variable));
                bases
            }
            None if start == "~" => vec![self.home.clone()],
            None => vec![PathBuf::from("/")],
        };
        bases.dedup();
        if !rest.is_empty() {
            bases.iter_mut().for_each(|base| base.push(rest));
        }
        bases
    }

    /// For a folder on `PATH`: the one above it, if that holds the rest of what its programs need.
    pub fn installation_of<'a>(&self, programs: &'a Path) -> Option<&'a Path> {
        let prefix = programs.parent().filter(|prefix| !self.root.starts_with(prefix))?;
        let has = |name: &str| self.disk.exists(&prefix.join(name));
        // A checkout whose `bin` is on `PATH` is somebody's project. But pyenv and its kind are checkouts too.
        let manages_versions = programs.ends_with("shims") && (has("versions") || has("installs"));
        (manages_versions || programs.ends_with("node_modules/.bin") || (has("lib") && !has(".git"))).then_some(prefix)
    }

    /// The absolute paths in a variable, which may be a list like `PATH`.
    fn paths_in(&self, variable: &str) -> Vec<PathBuf> {
        let value = (self.variables)(variable).unwrap_or_default();
        value.split(':').filter(|path| path.starts_with('/')).map(|path| crate::normalize(path.as_ref())).collect()
    }
}
