//! Running commands under an agent's rules.
//!
//! | Module | Its job |
//! | --- | --- |
//! | [`request`] | What a command line needs of the gate before it starts. The answer is its [`rights`]. |
//! | [`facts`] | Reads the disk: which files the rules single out, and what this machine has. |
//! | [`plan`] | A pure function from rights and facts to what the kernel is to allow. |
//! | [`run`] | Starts the command in that sandbox, and follows it to its end. |
//! | [`watch`] | Judges what it attempts meanwhile, asks where the rules do, and notes what was stopped. |
//! | [`audit`] | Afterwards, repairs what neither the kernel nor the watcher can prevent. |

#![forbid(unsafe_code)]

mod audit;
mod facts;
mod git;
mod plan;
mod request;
mod rights;
mod run;
mod service;
mod watch;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, OnceLock, Weak};
use std::time::{Duration, Instant};

use lanyard_config::Config;
use lanyard_fence::{Fence, Scratch};
use lanyard_host::log::OrLog;
use lanyard_host::open::real_path;
use lanyard_host::stamp::Stamp;
use lanyard_host::{Git, Secrets, blocking};
use lanyard_policy::{Access, Policy};
use lanyard_protocol::text::name_paths;
use lanyard_protocol::{FenceLevel, Rung};
use lanyard_tool::{Context, Output, ToolError};
use lanyard_worktree::Worktree;
use parking_lot::Mutex;

use self::facts::machine::Machine;
use self::facts::scan::Scanner;
pub use self::request::{Reach, Request};
use self::run::environment;
pub use self::run::jobs::{Jobs, Wait};
use self::run::process::{self, Launch};
use self::run::user_shell::UserShell;
pub use self::service::Service;
pub use self::watch::host_name;

/// Looking at the hundreds of known places takes as long as a quick command. So a watched command may be
/// planned from a look that is this old, since the watcher knows of a login or a toolchain that is newer.
const MACHINE_MAX_AGE: Duration = Duration::from_secs(2);

/// Starts the commands of one project.
pub struct Shell {
    /// For the work that goes to other threads and tasks.
    this: Weak<Self>,
    config: Arc<Config>,
    worktree: Arc<Worktree>,
    /// The index of the checkout that the project is a scratch copy of, whose secrets are hidden too.
    original: OnceLock<Arc<Worktree>>,
    /// The variables that can hold a provider's key.
    key_variables: Vec<String>,
    user_shell: UserShell,
    fence: Fence,
    warmed: Once,
    machine: Mutex<Option<(Instant, Arc<Machine>)>>,
    /// By the fingerprint of a policy.
    scanners: Mutex<HashMap<u64, Scanner>>,
    memory: Mutex<Memory>,
    jobs: Jobs,
}

/// What later commands need to know of earlier ones.
#[derive(Default)]
struct Memory {
    /// Hidden files that a command got into git's index, or moved with their folder. They stay hidden, even if
    /// they count as tracked now, or lie where the scan does not look.
    kept_hidden: BTreeSet<PathBuf>,
    /// Files such as `.env` that a command made itself. They are no secrets for as long as they stay the same.
    authored: BTreeMap<PathBuf, Stamp>,
    /// The folders that commands have made in `~/.cache`.
    new_caches: BTreeSet<PathBuf>,
    /// The servers that commands have started, by the fingerprint of the rules that they run under.
    servers: HashMap<u64, watch::servers::OwnServers>,
    /// A `core.hooksPath` that nobody agreed to save. It holds inside the fence, so that commits run their hooks.
    unsaved_hooks_path: Option<String>,
    /// What denied files have held in git's history, by the list of those files.
    history: HashMap<Vec<PathBuf>, Arc<Vec<String>>>,
    /// Where there is no watcher: each secret that has been asked about, and whether programs may load it.
    loadable: HashMap<(u64, PathBuf), bool>,
    /// Likewise: the hidden secrets that the model has been told of.
    told: HashSet<PathBuf>,
    /// What was refused to formatters and language servers, in the words that the user has been given.
    refused_to_services: HashSet<String>,
}

impl Shell {
    pub fn new(config: Arc<Config>, worktree: Arc<Worktree>, key_variables: Vec<String>) -> Arc<Self> {
        for key in environment::keys(&key_variables) {
            Secrets::register(&key);
        }
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            user_shell: UserShell::new(&config),
            config,
            worktree,
            original: OnceLock::new(),
            key_variables,
            fence: Fence::default(),
            warmed: Once::new(),
            machine: Mutex::default(),
            scanners: Mutex::default(),
            memory: Mutex::default(),
            jobs: Jobs::default(),
        })
    }

    pub fn level(&self) -> FenceLevel {
        if self.config.fence { self.fence.level() } else { FenceLevel::Off }
    }

    /// The name of the shell that runs the model's commands.
    pub fn name(&self) -> &str {
        self.user_shell.name()
    }

    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    /// Gets ready for a first command in the background. For the time when the model is answering.
    pub fn warm(&self) {
        self.warmed.call_once(|| {
            let shell = self.shared();
            tokio::spawn(async move {
                shell.user_shell.search_path().await;
                if shell.config.fence {
                    blocking(move || shell.machine()).await;
                }
            });
            let shell = self.shared();
            tokio::task::spawn_blocking(move || {
                if shell.config.fence {
                    // The first command tries again, and has someone to report a failure to.
                    shell.fence.start().or_log("start the fence");
                    if let Ok(agent) = shell.config.agent(&shell.config.default_agent) {
                        shell.scan(&shell.config.policy(agent));
                    }
                    Scratch::sweep(&shell.overlay_folder());
                }
            });
        });
    }

    /// Runs a line that the user typed. It is not fenced, but it is owned, bounded and can be undone.
    pub async fn run_for_user(&self, line: &str, context: &Context) -> Result<Output, ToolError> {
        let directory = self.config.place.directory.clone();
        let launch = Launch { line: line.to_owned(), directory, timeout: None, rights: None, background: false };
        process::run(&self.shared(), launch, context).await
    }

    /// Ends every job, and waits for the audit that follows each.
    pub async fn shutdown(&self) {
        self.jobs.stop_all().await;
    }

    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a shell is only ever made inside an `Arc`")
    }

    fn is_fenced(&self, rung: Option<Rung>) -> bool {
        self.config.fence && rung != Some(Rung::Free)
    }

    fn is_tracked(&self, path: &Path) -> bool {
        let original = self.original.get().filter(|_| !path.starts_with(&self.config.place.root));
        original.unwrap_or(&self.worktree).is_tracked(path)
    }

    /// Blocks.
    fn machine(&self) -> Arc<Machine> {
        let mut last = self.machine.lock();
        let is_watched = || self.fence.start().is_ok_and(|support| support.watcher);
        let search = self.search_path();
        let is_current = |(taken, machine): &&(Instant, Arc<Machine>)| {
            taken.elapsed() < MACHINE_MAX_AGE && machine.search == search && is_watched()
        };
        if let Some((_, machine)) = last.as_ref().filter(is_current) {
            return machine.clone();
        }
        let places = self.config.layout().known_places();
        if last.is_none() && self.config.fence {
            Machine::make_folders(&self.config, &places, &search);
        }
        last.insert((Instant::now(), Arc::new(Machine::gather(&self.config, places, &search)))).1.clone()
    }

    fn search_path(&self) -> Vec<PathBuf> {
        let path = self
            .user_shell
            .known_search_path()
            .map(Into::into)
            .or_else(|| std::env::var_os("PATH"))
            .unwrap_or_default();
        // The shell has to start even if it was installed in the home folder, off `PATH`. No link is followed for
        // that, since a command could have made one.
        let is_installed =
            |folder: &&Path| folder.ends_with("bin") && real_path(folder).is_some_and(|real| real == *folder);
        let shell = self.user_shell.bourne().parent().filter(is_installed).map(Path::to_owned);
        std::env::split_paths(&path).chain(shell).filter(|folder| folder.is_absolute()).collect()
    }

    fn git(&self) -> Git {
        Git::at(&self.config.place.root)
    }

    fn overlay_folder(&self) -> PathBuf {
        self.config.place.data.join("overlays")
    }
}

/// The sentence that names the rule behind an access.
fn reason(policy: &Policy, access: Access) -> String {
    policy.judge(&[access], &[]).decisive().last().map(|finding| finding.reason.clone()).unwrap_or_default()
}

/// A few paths for a sentence, relative to `root`.
fn list_paths(paths: &[PathBuf], root: &Path) -> String {
    const MOST_LISTED: usize = 8;
    name_paths(paths, root, MOST_LISTED)
}
