//! The places on this machine that matter to the fence whatever the agent's rules say.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use lanyard_config::Config;
use lanyard_host::log::OrLog;
use lanyard_host::open::real_path;
use lanyard_policy::{KnownPlace, PlaceKind, Store, normalize};
use lanyard_protocol::path::PathMap;

/// Sockets through which a program outside the fence can be told to run something.
const CONTROLS: &[&str] = &[
    "/run/containerd",
    "/run/dbus",
    "/run/docker",
    "/run/docker.sock",
    "/run/libvirt",
    "/run/podman",
    "/run/screen",
    "/run/snapd.socket",
    "/run/systemd/private",
    "/run/WSL",
    "/tmp/.X11-unix",
    "/var/run/docker.sock",
    "/var/snap/lxd/common/lxd/unix.socket",
];
/// The same, below the home folder.
const HOME_CONTROLS: &[&str] = &[".colima", ".docker/desktop", ".docker/run", ".orbstack/run"];
/// Each holds the path of such a socket.
const CONTROL_VARIABLES: &[&str] =
    &["DOCKER_HOST", "KITTY_LISTEN_ON", "NVIM", "TMUX", "VSCODE_GIT_IPC_HANDLE", "VSCODE_IPC_HOOK_CLI"];

/// Why a path is shut off, where that is not by one of the agent's rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// A socket that answers for a credential store, as the SSH agent's does.
    Agent(&'static Store),
    /// A socket of Docker, D-Bus, tmux or the like.
    Control,
    /// Lanyard's or OpenCode's keys and sessions.
    Private,
    /// Lanyard or OpenCode loads config or code from there.
    Loaded,
}

/// Every path in here is resolved, and existed when it was gathered.
#[derive(Debug, Default)]
pub struct Machine {
    /// The policy's list of what is open and closed outside the project, parents first.
    pub places: Vec<KnownPlace>,
    /// The caches among them that are single files.
    pub files: BTreeSet<PathBuf>,
    /// The `PATH` that it was gathered for, as written.
    pub search: Vec<PathBuf>,
    /// The folders on `PATH` outside the project.
    pub programs: Vec<PathBuf>,
    /// Those folders, or for `prefix/bin` the whole prefix, where the libraries of its programs are.
    pub installations: Vec<PathBuf>,
    pub shut_off: PathMap<Reason>,
    /// The user's folder of sockets, which is one of [`Self::shut_off`].
    pub runtime: Option<PathBuf>,
    /// What stays readable inside closed folders, besides the places: plans, skills, saved output, and the
    /// links to programs that some version managers keep in the folder of sockets.
    pub shown: Vec<PathBuf>,
}

impl Machine {
    /// Makes the folders that have to exist before the fence can open or close them.
    pub fn make_folders(config: &Config, places: &[KnownPlace], search: &[PathBuf]) {
        let is_installed = |program: &str| search.iter().any(|folder| folder.join(program).exists());
        // A command could make a cache through the watcher, but could not then run a program from it.
        let is_missing = |place: &&KnownPlace| !place.path.exists() && place.program.is_some_and(is_installed);
        let caches = places.iter().filter(|place| place.program.is_some()).filter(is_missing);
        // And a command must not be the first to make the folders that code is loaded from.
        let own = [&config.paths.cache, &config.paths.opencode_cache].map(PathBuf::clone);
        for folder in caches.map(|place| place.path.clone()).chain(own) {
            fs::create_dir_all(&folder).or_log("make a cache folder");
        }
    }

    /// `places` are the layout's, and `search` is the `PATH` that commands get.
    pub fn gather(config: &Config, mut places: Vec<KnownPlace>, search: &[PathBuf]) -> Self {
        let (paths, layout) = (&config.paths, config.layout());
        // A place that has become a link since the list was made could lead anywhere.
        places.retain(|place| real_path(&place.path).is_some_and(|real| real == place.path));

        let user = rustix::process::geteuid().as_raw();
        let runtime = variable("XDG_RUNTIME_DIR").unwrap_or_else(|| format!("/run/user/{user}").into());
        let mut found = sockets(&paths.home, &runtime, user, &places);
        let is_foreign = |path: &PathBuf| !config.place.indexed || !path.starts_with(&layout.root);
        let loaded = [&paths.cache, &paths.opencode_cache, &paths.config, &paths.own_config].into_iter();
        let loaded = loaded.chain(&layout.config_folders).chain(&layout.governing).filter(|path| is_foreign(path));
        found.extend(loaded.map(|path| (path.clone(), Reason::Loaded)));
        // The project's own config has to be there for git to work on, whether or not it holds a key.
        let key_files = config.key_files().into_iter().filter(|file| is_foreign(file) || !layout.governs(file));
        let data = [&paths.data, &paths.state, &paths.opencode_data, &paths.opencode_state].map(PathBuf::clone);
        found.extend(key_files.chain(data).map(|path| (path, Reason::Private)));

        // A variable can point anywhere, as `XDG_RUNTIME_DIR=/tmp` does.
        let is_sensible =
            |path: &PathBuf| !paths.home.starts_with(path) && !layout.temporary.contains(path) && *path != layout.root;
        let resolve = |path: &Path| real_path(path).filter(is_sensible);
        let shut_off = found.into_iter().filter_map(|(path, reason)| Some((resolve(&path)?, reason))).collect();

        let leads_through_project = |folder: &&PathBuf| {
            config.place.indexed && normalize(folder).ancestors().filter_map(real_path).any(|step| !is_foreign(&step))
        };
        let programs =
            search.iter().filter(|folder| !leads_through_project(folder)).filter_map(|folder| real_path(folder));
        let programs: Vec<_> = programs.collect();
        let installation = |folder: &PathBuf| layout.installation_of(folder).unwrap_or(folder).to_owned();
        let installations: Vec<PathBuf> = programs.iter().map(installation).collect();
        // The list was made from Lanyard's own `PATH`, and the user's start-up files may have added to that.
        let is_closed = |folder: &&PathBuf| {
            matches!(layout.place_kind(folder), PlaceKind::Outside | PlaceKind::UnknownDotEntry)
                && !paths.home.starts_with(folder)
                && !layout.root.starts_with(folder)
                && (!folder.join(".git").exists() || !programs.contains(folder))
        };
        let added = programs.iter().chain(&installations).filter(is_closed);
        places.extend(added.map(|path| KnownPlace { path: path.clone(), kind: PlaceKind::Toolchain, program: None }));
        places.sort_by(|a, b| a.path.cmp(&b.path));
        let below_runtime = |folder: &PathBuf| Some(runtime.join(folder.strip_prefix(&runtime).ok()?.iter().next()?));
        let shown = search.iter().filter_map(below_runtime).chain(layout.not_external.iter().cloned());
        let files = places.iter().filter(|place| place.kind == PlaceKind::DownloadCache && !place.path.is_dir());
        Self {
            files: files.map(|place| place.path.clone()).collect(),
            places,
            installations,
            search: search.into(),
            programs,
            shut_off,
            runtime: resolve(&runtime),
            shown: shown.filter(|path| real_path(path).is_some_and(|real| real == *path)).collect(),
        }
    }

    /// Why `path` is shut off, if it is, and the entry that says so.
    pub fn reason(&self, path: &Path) -> Option<(&Path, Reason)> {
        self.shut_off.deepest(path).map(|(entry, reason)| (entry, *reason))
    }

    /// Whether the user has files of this store, or an agent for it.
    pub fn has_store(&self, store: &'static Store) -> bool {
        self.places.iter().any(|place| place.kind == PlaceKind::Credentials(store))
            || self.shut_off.values().any(|reason| *reason == Reason::Agent(store))
    }
}

/// The sockets of agents and of programs that take orders. They may not exist.
fn sockets(home: &Path, runtime: &Path, user: u32, places: &[KnownPlace]) -> Vec<(PathBuf, Reason)> {
    let agent = |store: &str| Store::named(store).map_or(Reason::Control, Reason::Agent);
    let controls = CONTROLS.iter().map(PathBuf::from).chain(HOME_CONTROLS.iter().map(|name| home.join(name)));
    let controls = controls.chain(CONTROL_VARIABLES.iter().filter_map(|name| socket_variable(name)));
    let controls = controls.chain([format!("/tmp/tmux-{user}").into(), runtime.to_owned()]);
    let mut found: Vec<_> = controls.map(|path| (path, Reason::Control)).collect();
    found.extend([(runtime.join("gnupg"), agent("gpg")), (runtime.join("keyring"), agent("ssh"))]);
    found.extend(variable("SSH_AUTH_SOCK").map(|socket| (socket, agent("ssh"))));

    // Other terminals have agents and editors of their own, to which no variable here points.
    for entry in fs::read_dir("/tmp").into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with("ssh-") && entry.path().read_dir().is_ok_and(|mut inner| inner.any(|it| is_socket(&it))) {
            found.push((entry.path(), agent("ssh")));
        } else if name.starts_with("nvim.") || (name.starts_with("vscode-") && name.ends_with(".sock")) {
            found.push((entry.path(), Reason::Control));
        }
    }
    // Before its ninth version, Landlock closes the files of a store but not the sockets that lie among them.
    for place in places {
        if let PlaceKind::Credentials(store) = place.kind {
            let inside = fs::read_dir(&place.path).into_iter().flatten().filter(is_socket).flatten();
            found.extend(inside.map(|socket| (socket.path(), Reason::Agent(store))));
        }
    }
    found
}

fn is_socket(entry: &io::Result<fs::DirEntry>) -> bool {
    entry.as_ref().is_ok_and(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The path in a value such as `unix:///run/x.sock` or `/tmp/tmux-0/default,12,0`.
fn socket_variable(name: &str) -> Option<PathBuf> {
    let value = env::var(name).ok()?;
    let path = value.trim_start_matches("unix:").split(',').next()?;
    path.starts_with('/').then(|| Path::new(path).components().collect())
}
