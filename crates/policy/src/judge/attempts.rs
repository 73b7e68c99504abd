//! Judging what a running command tries to do. An attempt that is plainly fine gets no finding at all.

use std::path::Path;

use lanyard_protocol::{Action, Effect, Resource, Rung};

use super::paths::{Purpose, is_general};
use super::{Judge, Outcome, Subject};
use crate::rules::{Entry, PathForms, RuleList};
use crate::wildcard::{self, names_a_program};
use crate::{Attempt, Operation, PlaceKind, Standing, shell};

impl<'a> Judge<'a> {
    pub(super) fn attempt(&mut self, attempt: &Attempt) {
        let first = self.findings.len();
        let layout = self.policy.layout();
        let wish = match &attempt.operation {
            Operation::Read { path, tracked } => {
                self.program_reads(attempt, path, *tracked);
                format!("read {}", layout.show(path))
            }
            Operation::Write { path, build_output } => {
                self.program_writes(attempt, path, *build_output);
                format!("change {}", layout.show(path))
            }
            Operation::Connect { host } => {
                self.first_effect(attempt);
                self.text(&Action::Network, host, None);
                format!("connect to {host}")
            }
            Operation::ReachSocket { path } => {
                self.program_reads(attempt, path, true);
                format!("connect to {}", layout.show(path))
            }
            Operation::UseStore { store } => {
                self.credentials(Some(store), &attempt.line);
                format!("use the {} logins", store.name)
            }
            Operation::LocalServer { address } => {
                self.first_effect(attempt);
                self.local_server(address);
                format!("connect to {address}")
            }
        };
        if let Some(path) = &attempt.hidden {
            self.file(&Action::Read, path);
        }
        if let Some(effect) = self.findings[first..].iter().map(|finding| finding.effect).max()
            && let Some(finding) = self.findings[first..].iter_mut().find(|finding| finding.effect == effect)
        {
            finding.reason = format!("{} wants to {wish}. {}", attempt.program, finding.reason);
        }
    }

    fn program_reads(&mut self, attempt: &Attempt, path: &Path, tracked: bool) {
        let layout = self.policy.layout();
        let kind = layout.place_kind(path);
        match kind {
            PlaceKind::Private => return self.keep_private(&Action::Read, path),
            PlaceKind::Credentials(store) => {
                self.record_if_denied(&Action::Read, path);
                return self.credentials(Some(store), &attempt.line);
            }
            PlaceKind::System | PlaceKind::Toolchain | PlaceKind::DownloadCache | PlaceKind::Temporary => {
                return self.only_rules_about(path, Purpose::Read);
            }
            // Part of every installation of Go, wherever that is.
            _ if kind != PlaceKind::Project && path.ends_with("go.env") => return,
            // Bundlers and runtimes list each folder above the project to find their settings.
            _ if layout.is_external(path) && (layout.root.starts_with(path) || layout.home.starts_with(path)) => return,
            _ => self.external(path, !layout.disk.is_file(path), Purpose::ProgramRead, None),
        }
        let read = self.decide_path(&Action::Read, path);
        match read.effect {
            Effect::Allow => {}
            Effect::Deny => self.record_path(&Action::Read, path, read, None),
            // What is committed is no secret from programs, and git itself must be able to read it.
            Effect::Ask if tracked => {}
            // Many people call their virtual environment `.env`.
            Effect::Ask if layout.disk.exists(path) && !layout.disk.is_file(path) => {}
            Effect::Ask => {
                let load = self.decide_path(&Action::Load, path);
                if load.effect == Effect::Deny || !(layout.is_in_project(path) && self.is_named(attempt)) {
                    self.record_path(&Action::Load, path, load, None);
                }
            }
        }
    }

    fn program_writes(&mut self, attempt: &Attempt, path: &Path, build_output: bool) {
        let layout = self.policy.layout();
        match layout.place_kind(path) {
            PlaceKind::Private => return self.keep_private(&Action::Edit, path),
            PlaceKind::Temporary | PlaceKind::DownloadCache => return self.only_rules_about(path, Purpose::Write),
            // ssh notes new hosts and `gh` renews its token: a command that may have a store may keep it up.
            // But to make or change a file of settings is to change what runs later.
            PlaceKind::Credentials(store) if is_kept_by_its_tool(path) => {
                self.first_effect(attempt);
                return self.credentials(Some(store), &attempt.line);
            }
            _ => {}
        }
        let in_git = path.strip_prefix(layout.root.join(".git")).ok();
        if !build_output && !in_git.is_some_and(|below| self.is_staging(below, path)) {
            self.first_effect(attempt);
        }
        self.external(path, false, Purpose::ProgramWrite, None);
        let edit = self.decide_path(&Action::Edit, path);
        let is_edit = !(build_output || in_git.is_some()) || !is_general(&edit);
        let is_cleared = || !is_edit || (layout.is_in_project(path) && self.is_named(attempt));
        if edit.effect == Effect::Allow || (edit.effect == Effect::Ask && edit.safeguard.is_none() && is_cleared()) {
            return;
        }
        let suggests_command = edit.safeguard.is_none() && layout.is_in_project(path);
        self.record_path(&Action::Edit, path, edit, None);
        let still_asks = self.findings.last().is_some_and(|finding| finding.effect == Effect::Ask);
        if suggests_command && still_asks && attempt.standing == Standing::Allowed {
            self.suggest_naming(&attempt.line);
        }
    }

    /// `git status` refreshes the index, and `git add` adds objects to it. Neither loses anything.
    fn is_staging(&self, below_git: &Path, path: &Path) -> bool {
        let is_temporary = || path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"tmp_obj_"));
        let is_new_object =
            below_git.starts_with("objects") && (is_temporary() || !self.policy.layout.disk.exists(path));
        is_new_object || below_git == Path::new("index") || below_git == Path::new("index.lock")
    }

    /// A command that runs only to inspect now has to pass `bash` after all.
    fn first_effect(&mut self, attempt: &Attempt) {
        if attempt.standing == Standing::Inspecting {
            self.commands(&Action::Bash, &attempt.line, &shell::analyse(&attempt.line), None);
        }
    }

    /// Whether the command has the standing of a named one, if only through a grant for each part of it.
    fn is_named(&self, attempt: &Attempt) -> bool {
        let is_granted = |command: &shell::Command| {
            let mut grants = self.grants.iter().filter(|grant| grant.action == Action::Bash);
            grants.any(|grant| names_a_program(&grant.pattern) && wildcard::matches(&grant.pattern, &command.text))
        };
        attempt.standing == Standing::Named
            || (!self.grants.is_empty() && {
                let line = shell::analyse(&attempt.line);
                line.opaque.is_empty()
                    && line.working_commands().next().is_some()
                    && line.working_commands().all(is_granted)
            })
    }

    /// A yes covers all of the command's edits, so a lasting yes has to name the command: a grant for the
    /// first file alone would have the next run ask about the second.
    fn suggest_naming(&mut self, text: &str) {
        let line = shell::analyse(text);
        for command in line.working_commands().filter(|_| line.opaque.is_empty()) {
            let mut outcome = Outcome::plain(Effect::Ask);
            outcome.because = Some("a yes covers all that it changes in the project");
            let subject = Subject {
                span: Some(command.span.clone()),
                grant: Some(shell::grant_pattern(command)),
                ..Subject::new(&Action::Bash, command.text.as_str().into())
            };
            self.record(subject, outcome, |_| false);
        }
    }

    /// In system folders, toolchains and scratch space, a program is bound only by a rule that starts with a
    /// path. `*.env` is not about Go's `go.env`, nor `"read": "deny"` about the C library.
    fn only_rules_about(&mut self, path: &Path, purpose: Purpose) {
        let layout = self.policy.layout();
        let own = if purpose == Purpose::Write { &Action::Edit } else { &Action::Read };
        for action in [&Action::ExternalDirectory, own] {
            let outcome = PathForms::with(layout, path, |spelling| {
                self.decide(action, |entry| entry.place(layout).is_some() && entry.matches_path(layout, spelling))
            });
            if outcome.effect != Effect::Allow {
                self.record_path(action, path, outcome, None);
            }
        }
    }

    fn record_if_denied(&mut self, action: &Action, path: &Path) {
        let outcome = self.decide_path(action, path);
        if outcome.effect == Effect::Deny && !is_general(&outcome) {
            self.record_path(action, path, outcome, None);
        }
    }

    fn keep_private(&mut self, action: &Action, path: &Path) {
        let mut outcome = Outcome::plain(Effect::Deny);
        outcome.because = Some("it holds logins that no command is shown");
        self.record_path(action, path, outcome, None);
    }

    /// No overlay can take back what a server is told, so an agent that is denied edits needs a yes for it.
    fn local_server(&mut self, address: &str) {
        let host = address.rsplit_once(':').filter(|_| !address.starts_with('/')).map_or(address, |(host, _)| host);
        let matches = |entry: &Entry| entry.matches_text(address) || entry.matches_text(host);
        let mut outcome = self.decide(&Action::Network, matches);
        let names_it = |list: &'a RuleList| {
            !self.policy.denies_edits(list)
                || list.rules_for(&Action::Network).find(|entry| matches(entry)).is_some_and(|entry| !entry.catch_all)
        };
        let denies_edits = self.policy.lists.iter().any(|list| self.policy.denies_edits(list));
        let is_named = self.every_agent(names_it) && outcome.winner.is_some_and(|(_, entry)| !entry.catch_all);
        let is_guarded = denies_edits && !is_named && self.policy.rung != Some(Rung::Free);
        if is_guarded {
            outcome.require_person(|| "the agent is denied edits, and this server is not its own".to_owned());
        }
        let covers = |pattern: &str| {
            [address, host].iter().any(|text| wildcard::matches(pattern, text))
                && !(is_guarded && wildcard::is_catch_all(pattern))
        };
        let resource = Resource::from(address);
        self.record(
            Subject { grant: Some(address.to_owned()), ..Subject::new(&Action::Network, resource) },
            outcome,
            covers,
        );
    }
}

/// Whether a file in a credential store is one that its tool writes in ordinary use, and that starts no program.
fn is_kept_by_its_tool(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let in_cache = path.iter().any(|part| part == "cache" || part == "logs");
    in_cache
        || name.starts_with("known_hosts")
        || name.starts_with(".#lk")
        || name.ends_with(".lock")
        || name == "random_seed"
}
