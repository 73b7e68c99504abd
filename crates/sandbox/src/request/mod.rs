//! What a command line needs of the gate before it starts.
//!
//! Where commands are watched, that is little: nearly everything is asked at the moment of access. What is
//! asked here is what cannot be given to a command once it runs, such as a variable or no fence at all, and
//! what the model asks for by `reach`.

mod needs;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lanyard_host::blocking;
use lanyard_policy::{Access, Approval, Operation, Standing, Store};
use lanyard_protocol::{Action, Effect, FenceLevel, Finding, Preview, Rung};
use lanyard_tool::{Context, Output, Permit, ToolError};

use self::needs::Needs;
use crate::Shell;
use crate::facts::anything_in;
use crate::rights::{Kind, Rights};
use crate::run::process::{self, Launch};

/// So many secret files are asked about ahead, where there is no watcher.
const MOST_ASKED_AHEAD: usize = 8;

pub struct Request {
    pub line: String,
    /// Absolute, and as spelt.
    pub directory: PathBuf,
    pub timeout: Option<Duration>,
    pub background: bool,
    pub reach: Reach,
}

/// What the model asks for beyond the rules. Paths are absolute, and as spelt.
#[derive(Default)]
pub struct Reach {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub hosts: Vec<String>,
    pub stores: Vec<&'static Store>,
    /// It wants credentials, and has not said which.
    pub any_store: bool,
    pub unfenced: bool,
}

impl Shell {
    /// What a request has to pass the gate with. This starts nothing, and reads nothing of the project.
    pub fn accesses(&self, request: &Request, rung: Option<Rung>) -> Vec<Access> {
        let (line, workdir) = (request.line.clone(), request.directory.clone());
        if !self.is_fenced(rung) {
            return vec![Access::Shell { line, workdir }];
        }
        let needs = Needs::of(&line);
        if needs.is_unfenced() || request.reach.unfenced {
            return vec![Access::Shell { line: line.clone(), workdir }, Access::named(Action::Unfenced, line)];
        }
        let is_likely_watched = matches!(self.level(), FenceLevel::Full | FenceLevel::Basic);
        let mut accesses = vec![if is_likely_watched {
            Access::WatchedShell { line, workdir }
        } else {
            Access::Shell { line, workdir }
        }];
        // A variable cannot be handed to a command that is already running.
        let is_in_a_variable =
            |store: &&Store| store.variables.iter().any(|name| crate::run::environment::is_withheld(name));
        let stores = needs.stores().filter(is_in_a_variable).chain(request.reach.stores.iter().copied());
        accesses.extend(stores.map(|store| Access::Credentials { store, line: request.line.clone() }));
        accesses.extend(request.reach.hosts.iter().map(|host| Access::named(Action::Network, host)));
        accesses
    }

    /// Runs a request that has passed the gate with [`Self::accesses`].
    pub async fn run(&self, request: Request, permit: Permit, context: &Context) -> Result<Output, ToolError> {
        let directory = permit.target(&request.directory).unwrap_or(&request.directory).to_owned();
        let kind = if request.background { Kind::Job } else { Kind::Command };
        let mut rights = Rights::new(permit.policy(), kind, &request.line, &directory);
        rights.take_from(&permit);
        rights.hosts.clone_from(&request.reach.hosts);

        // The first command's fence starts while its snapshot is taken.
        self.warm();
        let shell = self.shared();
        let (mut rights, request, further) = blocking(move || {
            let further = shell.further_accesses(&request, &mut rights);
            (rights, request, further)
        })
        .await;
        let further = further?;
        let preview = || Preview::Command { line: request.line.clone() };
        if !further.accesses.is_empty() {
            let second = context.gate.pass(further.accesses, preview()).await?;
            rights.stores.extend(stores_in(second.findings()));
            if second.findings().iter().any(|finding| finding.action == Action::Bash) && second.is_named() {
                rights.standing = Standing::Named;
            }
        }
        self.ask_about_secrets(further.secrets, &mut rights, context).await?;

        let Request { line, timeout, background, .. } = request;
        process::run(&self.shared(), Launch { line, directory, timeout, rights: Some(rights), background }, context)
            .await
    }

    /// What it takes the disk or the agent's rules to find out, and so has to wait until the line has passed
    /// the gate. `rights` is given the paths at once, since a refusal ends the call. Blocks.
    fn further_accesses(self: &Arc<Self>, request: &Request, rights: &mut Rights) -> Result<Further, ToolError> {
        if !rights.directory.is_dir() {
            return Err(
                format!("The workdir {} is not a folder.", rights.policy.layout().show(&rights.directory)).into()
            );
        }
        let mut further = Further::default();
        if !self.is_fenced(rights.policy.rung()) || rights.unfenced {
            return Ok(further);
        }
        let support = self.fence.start().map_err(|error| format!("The command was not run: {error}."))?;
        let (line, reach, accesses) = (&request.line, &request.reach, &mut further.accesses);
        if rights.standing == Standing::Inspecting && (!support.watcher || !reach.write.is_empty()) {
            rights.standing = Standing::Allowed;
            accesses.push(Access::Shell { line: line.clone(), workdir: rights.directory.clone() });
        }
        if support.level == FenceLevel::None && rights.policy.is_confined() && !rights.is_named() {
            let why = "this machine has no sandbox to hold the agent's rules".into();
            accesses.push(Access::Guarded { action: Action::Bash, resource: line.clone(), why });
        }

        let needs = Needs::of(line);
        let stores = needs.stores_on_disk(self, &rights.directory, support.watcher, reach.any_store);
        let stores = stores.into_iter().filter(|store| !rights.stores.contains(store));
        accesses.extend(stores.map(|store| Access::Credentials { store, line: line.clone() }));

        let policy = rights.policy.clone();
        let layout = policy.layout();
        let worktree = needs.new_worktree().map(|path| rights.directory.join(path));
        let worktree = worktree.filter(|path| layout.is_external(&layout.disk.resolve(path)));
        for spelt in reach.write.iter().chain(&worktree) {
            let mut path = layout.disk.resolve(spelt);
            if !support.watcher {
                // What does not exist yet takes no mount, so it is the folder above it that has to be opened.
                path = path.ancestors().find(|above| above.exists()).unwrap_or(&path).to_owned();
            }
            accesses.push(attempt(rights, Operation::Write { path: contents(&path), build_output: false }));
            if path.is_file() && policy.path_effect(Action::Read, &path) != Effect::Allow {
                accesses.push(Access::Read(path.clone()));
                rights.readable.push(path.clone());
            }
            rights.writable.push(path);
        }
        for spelt in &reach.read {
            let path = layout.disk.resolve(spelt);
            accesses.push(attempt(rights, Operation::Read { path: path.clone(), tracked: false }));
            rights.readable.push(path);
        }

        if !support.watcher && matches!(support.level, FenceLevel::Full | FenceLevel::Seatbelt) {
            let secrets = self.scan(&policy).1.into_iter().filter(|path| path.starts_with(&layout.root));
            further.secrets = secrets.filter(|path| crate::plan::is_dotenv(path)).take(MOST_ASKED_AHEAD).collect();
        }
        Ok(further)
    }

    /// With no watcher, nobody can be asked when a program opens `.env`. So that is asked once, before the first
    /// command, which runs whatever the answer.
    async fn ask_about_secrets(
        &self,
        secrets: Vec<PathBuf>,
        rights: &mut Rights,
        context: &Context,
    ) -> Result<(), ToolError> {
        let fingerprint = rights.policy.fingerprint();
        let answer = |path: &PathBuf| self.memory.lock().loadable.get(&(fingerprint, path.clone())).copied();
        let new: Vec<_> = secrets.iter().filter(|path| answer(path).is_none() && !rights.is_named()).collect();
        if !new.is_empty() {
            let read = |path: &&PathBuf| attempt(rights, Operation::Read { path: (*path).clone(), tracked: false });
            let preview = Preview::Command { line: rights.line.clone() };
            let is_allowed = match context.gate.pass(new.iter().map(read).collect(), preview).await {
                Ok(_) => true,
                Err(ToolError::Refused(_)) => false,
                Err(other) => return Err(other),
            };
            self.memory.lock().loadable.extend(new.into_iter().map(|path| ((fingerprint, path.clone()), is_allowed)));
        }
        rights.readable.extend(secrets.into_iter().filter(|path| answer(path) == Some(true)));
        Ok(())
    }
}

#[derive(Default)]
struct Further {
    accesses: Vec<Access>,
    /// For [`Shell::ask_about_secrets`].
    secrets: Vec<PathBuf>,
}

impl Rights {
    /// Adds what the gate allowed along with the line itself.
    fn take_from(&mut self, permit: &Permit) {
        let has = |action: Action| permit.findings().iter().any(|finding| finding.action == action);
        self.unfenced = has(Action::Unfenced);
        self.stores.extend(stores_in(permit.findings()));
        if has(Action::Inspect) && permit.approval() != Approval::Person {
            self.standing = Standing::Inspecting;
        } else if permit.is_named() {
            self.standing = Standing::Named;
        }
        // The line mentions these paths, and a person or a grant let it. `--auto` opens nothing on a mere mention.
        for finding in permit.findings() {
            let is_granted = finding.rule.as_ref().is_some_and(|rule| rule.effect == Effect::Ask);
            let was_opened =
                if finding.effect == Effect::Ask { permit.approval() == Approval::Person } else { is_granted };
            match (finding.resource.path().filter(|_| was_opened), &finding.action) {
                (Some(path), Action::ExternalDirectory) if self.standing != Standing::Inspecting => {
                    self.writable.push(path.to_owned());
                }
                (Some(path), Action::ExternalDirectory | Action::Read | Action::Load) => {
                    self.readable.push(path.to_owned())
                }
                (Some(path), Action::Edit) => self.writable.push(path.to_owned()),
                _ => {}
            }
        }
    }
}

fn stores_in(findings: &[Finding]) -> impl Iterator<Item = &'static Store> {
    findings.iter().filter_map(|finding| Store::named(finding.resource.store()?))
}

fn attempt(rights: &Rights, operation: Operation) -> Access {
    rights.attempt("The command", operation)
}

fn contents(path: &Path) -> PathBuf {
    if path.is_dir() { anything_in(path) } else { path.to_owned() }
}
