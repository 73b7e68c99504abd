//! The answers that one command has had so far, so that many attempts of one kind make one ask.

use std::path::{Path, PathBuf};

use lanyard_policy::{Approval, Layout, Operation, Standing, Store};
use lanyard_protocol::{Action, Effect, Finding, Refusal, Ruling};

use crate::plan::is_dotenv;
use crate::rights::{Kind, Rights};

pub struct Answers {
    standing: Standing,
    /// A yes to one edit in the project is a yes to all of the command's edits there.
    may_edit: bool,
    approved: Vec<Approved>,
    /// The actions that have been to the gate, each with how that ended the last time.
    history: Vec<(Action, Result<Approval, Refusal>)>,
}

struct Approved {
    action: Action,
    scope: Scope,
    /// It was a yes to writing, which includes reading.
    writes: bool,
    /// It was a yes that only a person can give. A yes to a folder is no yes to the secrets in it.
    was_guarded: bool,
}

enum Scope {
    /// With all below it.
    Path(PathBuf),
    /// The `.env` files of one folder, which loaders try in turn.
    Dotenv(PathBuf),
    Store(&'static str),
    Text(String),
}

/// What is known about an ask without going to the gate.
#[derive(Debug, PartialEq)]
pub enum Precedent {
    None,
    Approved,
    /// The gate has let its like pass without a person, and need not log each further one.
    PassedUnasked,
    /// Nobody was there to answer its like, and nobody will be. A grant may still cover it.
    Unanswered(Refusal),
    Rejected(Refusal),
}

impl Answers {
    pub fn new(rights: &Rights) -> Self {
        let mut approved = Vec::new();
        let mut add =
            |action, scope, writes, was_guarded| approved.push(Approved { action, scope, writes, was_guarded });
        for store in &rights.stores {
            add(Action::Credentials, Scope::Store(store.name), true, true);
        }
        for host in &rights.hosts {
            add(Action::Network, Scope::Text(host.clone()), true, false);
        }
        for (paths, writes) in [(&rights.readable, false), (&rights.writable, true)] {
            for path in paths {
                // The gate judged this very path, so whatever guards it has been passed. Not so for the home
                // folder or one above it, whose dot entries each have a guard of their own.
                let is_narrow = !rights.policy.layout().home.starts_with(path);
                add(Action::ExternalDirectory, Scope::Path(path.clone()), writes, is_narrow);
                let is_outside = rights.policy.layout().is_external(path);
                let is_file = rights.policy.layout().disk.is_file(path);
                if writes {
                    add(Action::Edit, Scope::Path(path.clone()), true, is_file || (is_narrow && is_outside));
                } else if is_file {
                    add(Action::Load, Scope::Path(path.clone()), false, true);
                }
            }
        }
        Self { standing: rights.standing, may_edit: rights.kind == Kind::Service, approved, history: Vec::new() }
    }

    /// The terms on which the command stands now, for this operation.
    pub fn standing(&self, operation: &Operation) -> Standing {
        if self.may_edit && matches!(operation, Operation::Write { .. }) { Standing::Named } else { self.standing }
    }

    pub fn is_inspecting(&self) -> bool {
        self.standing == Standing::Inspecting
    }

    pub fn may_edit(&self) -> bool {
        self.may_edit || self.standing == Standing::Named
    }

    pub fn has_store(&self, store: &Store) -> bool {
        self.approved.iter().any(|approved| matches!(approved.scope, Scope::Store(name) if name == store.name))
    }

    /// `findings` are those that ask.
    pub fn precedent(&self, findings: &[Finding], writes: bool) -> Precedent {
        let open: Vec<_> = findings.iter().filter(|finding| !self.covers(finding, writes)).collect();
        let mut precedent = if open.is_empty() { Precedent::Approved } else { Precedent::None };
        for (_, outcome) in self.history.iter().filter(|(action, _)| open.iter().any(|open| open.action == *action)) {
            match outcome {
                Err(refusal) if refusal.ruling == Ruling::Rejected => return Precedent::Rejected(refusal.clone()),
                Err(refusal) => precedent = Precedent::Unanswered(refusal.clone()),
                Ok(Approval::Person) => {}
                Ok(_) if precedent == Precedent::None => precedent = Precedent::PassedUnasked,
                Ok(_) => {}
            }
        }
        precedent
    }

    /// Takes note of the gate's answer. `hooks` are the folders that git runs hooks from.
    pub fn record(
        &mut self,
        findings: &[Finding],
        writes: bool,
        outcome: &Result<Approval, Refusal>,
        layout: &Layout,
        hooks: &[PathBuf],
    ) {
        for finding in findings {
            self.history.retain(|(action, _)| *action != finding.action);
            self.history.push((finding.action.clone(), outcome.clone()));
        }
        let Ok(approval) = *outcome else { return };
        if self.is_inspecting() && findings.iter().any(|finding| finding.action == Action::Bash) {
            self.standing = if approval == Approval::Person { Standing::Named } else { Standing::Allowed };
        }
        // A grant covers what its own pattern does and no more, so the gate is consulted again each time.
        if approval == Approval::Rules && !findings.iter().any(|finding| finding.resource.store().is_some()) {
            return;
        }
        let outside = findings.iter().find(|finding| finding.action == Action::ExternalDirectory);
        for finding in findings {
            let scope = match (finding.resource.path(), finding.resource.store()) {
                (Some(path), _) if finding.action == Action::Load && is_dotenv(path) => {
                    Scope::Dotenv(path.parent().unwrap_or(path).to_owned())
                }
                (Some(path), _) if finding.action == Action::Edit => {
                    self.may_edit |= !finding.needs_person && path.starts_with(&layout.root);
                    // An installer writes a dozen hooks, or fills a tool's folder.
                    let whole = outside.and_then(|outside| outside.resource.path());
                    let is_whole =
                        |above: &&Path| above.ends_with(".husky") || hooks.iter().any(|hooks| hooks == above);
                    Scope::Path(path.ancestors().filter(is_whole).last().or(whole).unwrap_or(path).to_owned())
                }
                (Some(path), _) => Scope::Path(path.to_owned()),
                (_, Some(store)) => Scope::Store(store),
                _ => Scope::Text(finding.resource.as_str().to_owned()),
            };
            self.approved.push(Approved {
                action: finding.action.clone(),
                scope,
                writes,
                was_guarded: finding.needs_person,
            });
        }
    }

    /// Whether a person said yes to changing `path`, although git or an editor runs what is there.
    pub fn approves_guarded_edit(&self, path: &Path) -> bool {
        let covers = |approved: &Approved| matches!(&approved.scope, Scope::Path(scope) if path.starts_with(scope));
        self.approved.iter().any(|approved| approved.action == Action::Edit && approved.was_guarded && covers(approved))
    }

    fn covers(&self, finding: &Finding, writes: bool) -> bool {
        let (resource, path) = (&finding.resource, finding.resource.path());
        let covers = |approved: &Approved| match &approved.scope {
            Scope::Store(store) => resource.store() == Some(store),
            _ if (writes && !approved.writes) || (finding.needs_person && !approved.was_guarded) => false,
            Scope::Path(scope) => path.is_some_and(|path| path.starts_with(scope)),
            Scope::Dotenv(folder) => path.is_some_and(|path| is_dotenv(path) && path.parent() == Some(folder)),
            Scope::Text(text) => resource.as_str() == text,
        };
        // A yes to reading includes loading, or a move to another drive would ask again as it copies the file.
        let includes =
            |action: &Action| *action == finding.action || (*action == Action::Read && finding.action == Action::Load);
        finding.effect == Effect::Allow
            || self.approved.iter().any(|approved| includes(&approved.action) && covers(approved))
    }
}
