//! The places on this machine that matter to the fence whatever the agent's rules say.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use lanyard_config::Config;

/// Below the home folder.
const CREDENTIALS: &[&str] = &[
    ".aws",
    ".azure",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/glab-cli",
    ".config/op",
    ".docker/config.json",
    ".gem/credentials",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".netrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    "Library/Keychains",
];
/// Below the home folder: the logins of browsers and of other agents, which no command has a use for.
const PRIVATE: &[&str] = &[
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/chromium",
    ".config/github-copilot",
    ".config/google-chrome",
    ".gemini/oauth_creds.json",
    ".local/share/keyrings",
    ".mozilla",
];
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
/// Below the home folder.
const HOME_CONTROLS: &[&str] = &[".colima", ".docker/desktop", ".docker/run", ".orbstack/run"];
/// Each holds the path of a control socket.
const CONTROL_VARIABLES: &[&str] =
    &["DOCKER_HOST", "KITTY_LISTEN_ON", "NVIM", "TMUX", "VSCODE_GIT_IPC_HANDLE", "VSCODE_IPC_HOOK_CLI"];

/// A program; the variable that moves its folder, and where that is otherwise; and the caches in it.
const CACHES: &[(&str, &str, &str, &[&str])] = &[
    ("bun", "BUN_INSTALL", ".bun", &["install/cache"]),
    ("bundle", "BUNDLE_USER_HOME", ".bundle", &["cache"]),
    ("cargo", "CARGO_HOME", ".cargo", &["registry", "git"]),
    ("ccache", "CCACHE_DIR", ".cache/ccache", &[""]),
    ("composer", "COMPOSER_CACHE_DIR", ".cache/composer", &[""]),
    ("dart", "PUB_CACHE", ".pub-cache", &["hosted", "hosted-hashes", "git", "_temp"]),
    ("deno", "DENO_DIR", ".cache/deno", &[""]),
    ("dotnet", "NUGET_PACKAGES", ".nuget/packages", &[""]),
    ("go", "GOPATH", "go", &["pkg"]),
    ("go", "GOMODCACHE", "go/pkg/mod", &[""]),
    ("go", "GOCACHE", ".cache/go-build", &[""]),
    (
        "java",
        "GRADLE_USER_HOME",
        ".gradle",
        &["caches", "daemon", "native", "notifications", "workers", "wrapper", ".tmp"],
    ),
    ("java", "MAVEN_USER_HOME", ".m2", &["repository", "wrapper"]),
    ("mix", "HEX_HOME", ".hex", &["packages"]),
    ("npm", "npm_config_cache", ".npm", &[""]),
    ("pip", "PIP_CACHE_DIR", ".cache/pip", &[""]),
    ("pnpm", "PNPM_HOME", ".local/share/pnpm", &["store"]),
    ("uv", "UV_CACHE_DIR", ".cache/uv", &[""]),
    ("yarn", "YARN_GLOBAL_FOLDER", ".yarn/berry", &[""]),
];
/// Cargo skips locking if it cannot open these, and would then race with a cargo outside.
const CARGO_LOCKS: [&str; 2] = [".package-cache", ".package-cache-mutate"];

/// What stays visible of a hidden home folder, besides what is on `PATH`.
const TOOLCHAINS: &[&str] = &[
    ".asdf",
    ".bun",
    ".cargo",
    ".config/git",
    ".config/go",
    ".config/mise",
    ".config/pip",
    ".gitconfig",
    ".local/lib",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/uv",
    ".npmrc",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman",
    ".tool-versions",
    ".volta",
];

/// Paths in here may not exist, and may hold links.
pub struct Machine {
    pub shell: PathBuf,
    git: Option<PathBuf>,
    /// The absolute folders on `PATH`.
    pub programs: Vec<PathBuf>,
    pub temporary: Vec<PathBuf>,
    pub caches: Vec<PathBuf>,
    /// What Lanyard and OpenCode load from.
    pub loaded: Vec<PathBuf>,
    pub credentials: Vec<PathBuf>,
    /// Sockets that answer for credentials.
    pub agents: Vec<PathBuf>,
    pub controls: Vec<PathBuf>,
    pub private: Vec<PathBuf>,
    pub toolchains: Vec<PathBuf>,
    /// The user's folder of sockets.
    pub runtime: PathBuf,
    /// Folders that must exist before they can be opened or closed, each with the program that needs it.
    wanted: Vec<(Option<&'static str>, PathBuf)>,
    furnished: Once,
}

impl Machine {
    pub fn new(config: &Config) -> Self {
        let paths = &config.paths;
        let in_home = |names: &[&str]| names.iter().map(|name| paths.home.join(name)).collect::<Vec<_>>();
        let user = rustix::process::geteuid().as_raw();
        let runtime = variable("XDG_RUNTIME_DIR").unwrap_or_else(|| format!("/run/user/{user}").into());
        let programs = env::var_os("PATH").unwrap_or_default();
        let programs: Vec<_> = env::split_paths(&programs).filter(|folder| folder.is_absolute()).collect();
        // A fenced command can write to the project, so what it put there must not be run outside the fence.
        let trusted = programs.iter().filter(|folder| !config.place.indexed || !folder.starts_with(&config.place.root));
        let find = |name: &str| trusted.clone().map(|folder| folder.join(name)).find(|file| file.is_file());

        let cache = paths.cache.parent().unwrap_or(&paths.cache).to_owned();
        let mut wanted = Vec::from([&paths.cache, &paths.opencode_cache].map(|folder| (None, folder.clone())));
        for (program, moved_by, usual, below) in CACHES {
            let usual = usual.strip_prefix(".cache/").map_or_else(|| paths.home.join(usual), |name| cache.join(name));
            let folder = variable(moved_by).unwrap_or(usual);
            wanted.extend(below.iter().map(|below| (Some(*program), folder.join(below).components().collect())));
        }
        let cargo = variable("CARGO_HOME").unwrap_or_else(|| paths.home.join(".cargo"));
        let mut caches = vec![cache, paths.home.join("Library/Caches")];
        caches.extend(wanted.iter().filter(|(program, _)| program.is_some()).map(|(_, folder)| folder.clone()));
        caches.extend(CARGO_LOCKS.map(|lock| cargo.join(lock)));

        let mut credentials = in_home(CREDENTIALS);
        credentials.push(cargo.join("credentials.toml"));
        credentials
            .extend(["GNUPGHOME", "KUBECONFIG", "GOOGLE_APPLICATION_CREDENTIALS"].into_iter().filter_map(variable));
        let mut controls = in_home(HOME_CONTROLS);
        controls.extend(CONTROLS.iter().map(PathBuf::from).chain([format!("/tmp/tmux-{user}").into()]));
        controls.extend(CONTROL_VARIABLES.iter().filter_map(|name| socket_variable(name)));
        let mut private = in_home(PRIVATE);
        private.extend([&paths.data, &paths.state, &paths.opencode_data, &paths.opencode_state].map(PathBuf::clone));

        let bash = || find("bash").unwrap_or_else(|| "/bin/sh".into());
        Self {
            shell: config.shell.as_ref().map_or_else(bash, PathBuf::from),
            git: find("git"),
            temporary: ["/tmp", "/var/tmp", "/dev/shm"]
                .map(PathBuf::from)
                .into_iter()
                .chain(variable("TMPDIR"))
                .collect(),
            loaded: [&paths.cache, &paths.opencode_cache, &paths.config, &paths.own_config].map(PathBuf::clone).into(),
            agents: variable("SSH_AUTH_SOCK")
                .into_iter()
                .chain([runtime.join("gnupg"), runtime.join("keyring")])
                .collect(),
            toolchains: in_home(TOOLCHAINS),
            furnished: Once::new(),
            programs,
            caches,
            credentials,
            controls,
            private,
            runtime,
            wanted,
        }
    }

    /// Makes the cache folders of the tools that are installed, which those could not do from inside
    /// the fence, and Lanyard's own, which a command must not be the first to make.
    pub fn furnish(&self) {
        self.furnished.call_once(|| {
            let is_installed = |program| self.programs.iter().any(|folder| folder.join(program).exists());
            for (program, folder) in &self.wanted {
                if !folder.exists() && program.is_none_or(is_installed) {
                    // Where that is not possible, the tool would not have worked outside the fence either.
                    let _ = fs::create_dir_all(folder);
                }
            }
        });
    }

    /// Git, to be run outside the fence. It starts none of the repository's own programs.
    pub fn git(&self, directory: &Path) -> Command {
        let mut git = Command::new(self.git.as_deref().unwrap_or(Path::new("/usr/bin/git")));
        git.current_dir(directory).args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]);
        git.env("GIT_LITERAL_PATHSPECS", "1");
        git
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os(name)?).next().filter(|path| path.is_absolute())
}

/// The path in a value such as `unix:///run/x.sock` or `/tmp/tmux-0/default,12,0`.
fn socket_variable(name: &str) -> Option<PathBuf> {
    let value = env::var(name).ok()?;
    let path = value.trim_start_matches("unix:").split(',').next()?;
    path.starts_with('/').then(|| Path::new(path).components().collect())
}
