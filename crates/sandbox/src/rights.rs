//! What the gate allowed one command before it started.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use lanyard_policy::{Access, Attempt, Operation, Policy, Standing, Store};
use lanyard_protocol::{Action, Effect};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Command,
    /// It outlasts its call, so a file that changes meanwhile may well be the user's own work.
    Job,
    /// A formatter or a language server. Nobody is asked on its behalf, and no audit follows it.
    Service,
}

#[derive(Clone)]
pub struct Rights {
    pub policy: Policy,
    pub kind: Kind,
    pub line: String,
    pub directory: PathBuf,
    pub standing: Standing,
    /// It runs outside the fence.
    pub unfenced: bool,
    /// The credential stores that it is shown.
    pub stores: Vec<&'static Store>,
    /// Resolved files and folders that it may write. A rule that denies something in them still holds.
    pub writable: Vec<PathBuf>,
    /// Resolved files and folders that it may read, likewise.
    pub readable: Vec<PathBuf>,
    pub hosts: Vec<String>,
}

impl Rights {
    /// What the rules give by themselves.
    pub fn new(policy: &Policy, kind: Kind, line: &str, directory: &Path) -> Self {
        Self {
            policy: policy.clone(),
            kind,
            line: line.to_owned(),
            directory: directory.to_owned(),
            standing: Standing::Allowed,
            unfenced: false,
            stores: Vec::new(),
            writable: Vec::new(),
            readable: Vec::new(),
            hosts: Vec::new(),
        }
    }

    pub fn is_named(&self) -> bool {
        self.standing == Standing::Named
    }

    /// Whether the agent is denied edits to the project in general, as `plan` is.
    pub fn is_read_only(&self) -> bool {
        self.policy.stance(Action::Edit).effect == Effect::Deny
    }

    /// Whether the command may write `path` in the project without asking, given the effect of `edit` there.
    pub fn may_write(&self, path: &Path, edit: Effect) -> bool {
        match edit {
            Effect::Deny => false,
            _ if self.standing == Standing::Inspecting => false,
            Effect::Allow => true,
            Effect::Ask => self.is_named() || self.kind == Kind::Service || self.was_cleared_to_write(path),
        }
    }

    pub fn was_cleared_to_write(&self, path: &Path) -> bool {
        self.writable.iter().any(|cleared| path.starts_with(cleared))
    }

    /// The question for the policy about something that `program`, started by this command, tries to do.
    pub fn attempt(&self, program: &str, operation: Operation) -> Access {
        let (line, program) = (self.line.clone(), program.to_owned());
        Access::Attempt(Attempt { line, program, standing: self.standing, operation, hidden: None })
    }

    /// What the rules say about an operation, leaving grants aside.
    pub fn effect_of(&self, operation: Operation) -> Effect {
        self.policy.judge(&[self.attempt("", operation)], &[]).effect
    }

    /// A number that is equal for two commands exactly when they have the same rights. Such commands may look
    /// into each other's processes, since neither could get at anything that way that it does not have.
    pub fn group(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.policy.fingerprint(), self.kind == Kind::Service, self.standing as u8).hash(&mut hasher);
        let stores: Vec<_> = self.stores.iter().map(|store| store.name).collect();
        (stores, &self.writable, &self.readable, &self.hosts).hash(&mut hasher);
        hasher.finish()
    }
}
