//! The judge of a running command: what becomes of each thing that it tries to do.
//!
//! Most attempts are inside the plan and plainly fine, and are waved on at once. The others go to the policy,
//! and if that asks, to the gate, while the command waits. Whatever is refused is written down for the result.

mod answers;
pub mod asker;
mod caches;
mod changes;
mod copying;
mod hook_tools;
mod moves;
mod network;
mod overlay;
mod programs;
mod reads;
mod redaction;
pub mod servers;
pub mod stops;
pub mod values;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use lanyard_fence::{Action, Attempt, Caller, Errno, Judge, Network, Ruling};
use lanyard_host::Redactor;
use lanyard_host::log::OrLog;
use lanyard_protocol::path::{PathExt, PathMap};
use lanyard_protocol::{Action as RuleAction, Refusal};
use lanyard_worktree::Witness;
use parking_lot::Mutex;

use self::asker::{Asker, Question};
use self::stops::Weight;
use crate::Shell;
use crate::facts::Facts;
use crate::facts::machine::Reason;
use crate::facts::scan::{Exception, is_build_folder};
use crate::git::skip_worktree::SkipWorktreeGuard;
use crate::plan::{Plan, is_overruled};

pub use self::network::{Extent, host_filter, host_name};

const REFUSED: Ruling = Ruling::Refuse(Errno::ACCESS);

/// What the judge finds out for the audit that follows the command.
#[derive(Default)]
pub struct Observed {
    /// Files that `read` asks about, and that the command made itself, as by `cp .env.example .env`.
    pub authored: BTreeSet<PathBuf>,
    /// It has seen one of the user's secrets, which it may have copied into any of those files.
    pub has_seen_secrets: bool,
    /// Files that start programs, and that git was let change as part of a checkout or the like.
    pub changed_by_git: BTreeSet<PathBuf>,
    /// Such files that it was let remove from an ignored folder, each with that folder.
    pub removed_unasked: BTreeMap<PathBuf, PathBuf>,
    /// The watcher has written to the project for it, where the plan has that read-only.
    pub has_written_beyond_plan: bool,
    /// Set until git first starts, or the call ends.
    pub may_skip_worktree: bool,
    pub skip_worktree: Option<SkipWorktreeGuard>,
}

impl Observed {
    /// Has git leave alone the hidden files that it tracks, until [`Self::show_to_git`]. Blocks.
    pub fn hide_from_git(&mut self, shell: &Shell, plan: &Plan) {
        if !std::mem::take(&mut self.may_skip_worktree) {
            return;
        }
        let may_be_tracked = |(path, exception): &(&PathBuf, &Exception)| {
            (exception.folder && !exception.ignored) || shell.worktree.is_tracked(path)
        };
        let tracked: Vec<_> = plan.hidden.iter().filter(may_be_tracked).map(|(path, _)| path.as_path()).collect();
        // If the index is locked, the command's git fails on the hidden file, which loses nothing.
        self.skip_worktree = SkipWorktreeGuard::set(shell, &tracked).or_log("set git's skip-worktree bits").flatten();
    }

    pub fn show_to_git(&mut self) {
        self.may_skip_worktree = false;
        self.skip_worktree = None;
    }
}

pub struct CommandJudge {
    shell: Arc<Shell>,
    asker: Arc<Asker>,
    facts: Arc<Facts>,
    plan: Arc<Plan>,
    observed: Arc<Mutex<Observed>>,
    /// Where the values of secrets go, to be taken out of the output. Unset for a service.
    redactor: Option<Arc<Mutex<Redactor>>>,
    /// Tells undo which changes are this command's.
    witness: Witness,
    started: SystemTime,
    is_read_only: bool,
    /// Whether each folder with the name of a build folder is ignored by git.
    build_folders: HashMap<PathBuf, bool>,
    /// The secrets that the command was let read.
    loaded: BTreeSet<PathBuf>,
    /// Where the hidden files are now whose folders it has moved.
    moved_secrets: PathMap<()>,
    /// The files of settings that it was given without their logins.
    stripped: BTreeSet<PathBuf>,
    /// The folders that it has made in `~/.cache`.
    new_caches: Vec<PathBuf>,
    /// The files of settings whose keys in git's history are taken out of its output.
    redacted: BTreeSet<PathBuf>,
    has_redacted_history: bool,
}

impl CommandJudge {
    pub fn new(sandbox: &crate::run::Sandbox, redactor: Option<Arc<Mutex<Redactor>>>, witness: Witness) -> Self {
        Self {
            shell: sandbox.shell.clone(),
            asker: sandbox.asker.clone(),
            facts: sandbox.facts.clone(),
            plan: sandbox.plan.clone(),
            observed: sandbox.observed.clone(),
            redactor,
            witness,
            started: SystemTime::now(),
            is_read_only: sandbox.asker.rights.is_read_only(),
            build_folders: HashMap::new(),
            loaded: BTreeSet::new(),
            moved_secrets: PathMap::default(),
            stripped: BTreeSet::new(),
            new_caches: Vec::new(),
            redacted: BTreeSet::new(),
            has_redacted_history: false,
        }
    }
}

impl Judge for CommandJudge {
    fn judge(&mut self, attempt: &Attempt<'_>) -> Ruling {
        let ruling = match attempt.action {
            Action::Read(path) => return self.read(path, attempt),
            Action::List(path) => return self.list(path, attempt),
            Action::Run(path) => return self.run(path, attempt),
            Action::TestWritable(path) => return self.test_writable(path, attempt),
            Action::UseNetwork => return self.use_network(attempt),
            Action::Connect(address) => return self.connect(address, attempt),
            Action::Serve(inode) => {
                self.own_servers(|own| own.add_socket(*inode));
                return Ruling::Proceed;
            }
            Action::Mount => {
                let text = || {
                    "Nothing can be mounted in the sandbox, so a sandbox inside it may fail. If that is needed, \
                     run again with reach.unfenced."
                        .into()
                };
                self.asker.mention(Weight::Hint, "mount", "", text);
                return Ruling::Proceed;
            }
            Action::Rename { from, to, exchange } => self.rename(from, to, *exchange, attempt),
            Action::HardLink { from, to } => self.hard_link(from, to, attempt),
            Action::Create { path, .. }
            | Action::Write { path, .. }
            | Action::Remove(path)
            | Action::SetAttributes(path)
            | Action::SetTimes(path) => self.change(path, attempt),
        };
        if ruling == Ruling::Widen || (ruling == Ruling::Proceed && attempt.is_within_bounds) {
            self.announce(attempt.action);
            self.mention_overlay_limits(attempt);
        }
        ruling
    }

    fn missed(&mut self) {
        self.witness.missed();
    }
}

impl CommandJudge {
    fn layout(&self) -> &lanyard_policy::Layout {
        self.asker.rights.policy.layout()
    }

    fn network(&self) -> Network {
        self.plan.bounds.network
    }

    /// Puts a question to the rules and, if they ask, to the gate. The error is how the call is to end.
    fn ask(&self, question: Question, caller: &dyn Caller) -> Result<(), Ruling> {
        self.asker.decide(question, caller).map_err(|refusal| self.ruling_on(&refusal))
    }

    /// Two refusals end the whole command. A loader swallows the error for `.env` and goes on with other
    /// settings, such as the real database. And a command whose first effect is refused was not to run at all.
    fn ruling_on(&self, refusal: &Refusal) -> Ruling {
        let has = |action: RuleAction| refusal.findings.iter().any(|finding| finding.action == action);
        let is_fatal = has(RuleAction::Load) || (has(RuleAction::Bash) && self.asker.answers().is_inspecting());
        // Nothing follows a service that could end it, so its call has to fail instead.
        if self.redactor.is_none() {
            return REFUSED;
        }
        // The ask was withdrawn because the command is being ended. It must not use its last moments to go on.
        if refusal.findings.is_empty() {
            return Ruling::Hold;
        }
        if !is_fatal {
            return REFUSED;
        }
        let text = || {
            let mut text = "The command was ended at that point, so that it would not go on without it.".to_owned();
            if has(RuleAction::Load) && refusal.ruling == lanyard_protocol::Ruling::Unanswered {
                text += " Asking again with `reach` will not help; the user can allow it with a `load` rule.";
            }
            text
        };
        self.asker.mention(Weight::Remark, "ended", "", text);
        self.asker.halt.cancel();
        Ruling::Hold
    }

    /// Why `path` is shut off whatever the rules say, if it is.
    fn fixed_reason(&self, path: &Path) -> Option<Reason> {
        let (entry, reason) = self.facts.machine.reason(path)?;
        let is_shown = self.facts.machine.shown.iter().any(|shown| path.is_in(shown) && shown.is_in(entry));
        let is_scratch = self.facts.scratch.iter().any(|folder| path.is_in(folder));
        (is_overruled(self.layout(), path, entry) && !is_shown && !is_scratch).then_some(reason)
    }

    fn refuse_fixed(&self, verb: &str, path: &Path, reason: Reason, caller: &dyn Caller) -> Ruling {
        let why = match reason {
            Reason::Private => "It holds keys or sessions, which no command may see.",
            Reason::Loaded => "Lanyard loads what is there, so no command may change it.",
            Reason::Control | Reason::Agent(_) => {
                "It controls programs outside the sandbox. If that is needed, run again with reach.unfenced."
            }
        };
        let shown = self.asker.show(path);
        let text = || format!("The sandbox stopped this: {} wants to {verb} {shown}. {why}", caller.program());
        self.asker.refuse(RuleAction::ExternalDirectory, why, &shown, text);
        REFUSED
    }

    /// Whether `path` is, or is in, a folder of the project that builds fill and that git ignores.
    fn is_build_output(&mut self, path: &Path) -> bool {
        let root = &self.asker.rights.policy.layout().root;
        let inside = path.upward().take_while(|above| above != root).filter(|_| path.is_in(root));
        let mut is_ignored = |folder: &Path| match self.build_folders.get(folder) {
            Some(is_ignored) => *is_ignored,
            None => {
                *self.build_folders.entry(folder.to_owned()).or_insert(self.shell.worktree.is_ignored(folder, true))
            }
        };
        inside.filter(|folder| is_build_folder(folder)).collect::<Vec<_>>().into_iter().rev().any(&mut is_ignored)
    }
}

fn is_in_a_dependency(path: &Path) -> bool {
    path.names().any(|part| part == "node_modules" || part == "site-packages")
}

/// The subcommand of a git command line.
fn git_subcommand(arguments: &[OsString]) -> Option<&str> {
    let mut words = arguments.iter().skip(1).filter_map(|word| word.to_str());
    while let Some(word) = words.next() {
        match word {
            "-c" | "-C" | "--git-dir" | "--work-tree" | "--namespace" => drop(words.next()),
            _ if word.starts_with('-') => {}
            _ => return Some(word),
        }
    }
    None
}
