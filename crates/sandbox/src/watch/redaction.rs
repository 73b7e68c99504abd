//! Learning which values to take out of a command's output, at the moment when it could come by them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lanyard_fence::Caller;
use lanyard_host::secrets;
use lanyard_protocol::Effect;
use lanyard_protocol::path::PathExt;

use super::{CommandJudge, git_subcommand, is_in_a_dependency, values};
use crate::facts::scan::Exception;
use crate::git::history;
use crate::plan::is_dotenv;

/// Git's subcommands that print the contents of committed files.
const PRINTS_HISTORY: &[&str] =
    &["archive", "blame", "cat-file", "diff", "format-patch", "grep", "log", "reflog", "show", "stash", "whatchanged"];
/// The usual options with which `git log` prints no file.
const BRIEF_OPTIONS: &[&str] =
    &["-n", "--all", "--decorate", "--format", "--graph", "--name-", "--no-", "--oneline", "--pretty", "--stat"];

impl CommandJudge {
    /// Keeps the keys in one of the project's files of settings out of the output.
    pub(super) fn redact_keys(&self, path: &Path) {
        let (Some(redactor), policy) = (&self.redactor, &self.asker.rights.policy) else { return };
        // An untracked `.env` is either loaded, which hides more, or the agent's own work.
        if values::has_settings(policy, path)
            && path.is_in(&policy.layout().root)
            && !is_in_a_dependency(path)
            && (!is_dotenv(path) || self.shell.is_tracked(path))
        {
            values::hide_keys(redactor.lock().secrets(), policy, path, &secrets::read_settings(path));
        }
    }

    /// Git can print a denied file from any commit without opening it, so what it ever held is redacted.
    pub(super) fn redact_history(&mut self, caller: &dyn Caller) {
        let is_denied =
            |(_, exception): &(&PathBuf, &Exception)| exception.effects.read == Effect::Deny && !exception.ignored;
        let denied: Vec<_> = self.plan.hidden.iter().filter(is_denied).map(|(path, _)| path.clone()).collect();
        if self.has_redacted_history
            || denied.is_empty()
            || !git_subcommand(&caller.arguments()).is_some_and(|subcommand| PRINTS_HISTORY.contains(&subcommand))
        {
            return;
        }
        self.has_redacted_history = true;
        if let Some(redactor) = &self.redactor {
            let mut versions = Default::default();
            caller.pause(&mut || versions = history::versions(&self.shell, &denied));
            let mut redactor = redactor.lock();
            versions.iter().for_each(|text| redactor.secrets().add_lines(text));
        }
    }

    /// The same for the keys in files of settings. A `.env` that is ignored now may have been committed once.
    pub(super) fn redact_keys_in_history(&mut self, caller: &dyn Caller) {
        let (arguments, policy) = (caller.arguments(), &self.asker.rights.policy);
        let Some(redactor) = self.redactor.as_ref().filter(|_| prints_files(&arguments)) else { return };
        // The search goes through every commit, which is too slow for the everyday `git diff`.
        let looks_back = git_subcommand(&arguments) != Some("diff");
        let mut files = values::files_with_settings(policy, &self.facts);
        files.retain(|file| (looks_back || self.shell.is_tracked(file)) && self.redacted.insert(file.clone()));
        if files.is_empty() {
            return;
        }
        let mut versions = Default::default();
        caller.pause(&mut || versions = history::versions(&self.shell, &files));
        let text = versions.join("\n");
        let mut redactor = redactor.lock();
        for file in &files {
            values::hide_keys(redactor.secrets(), policy, file, &secrets::read_settings(file));
        }
        values::hide_keys(redactor.secrets(), policy, &policy.layout().root.join(".env"), &text);
    }
}

fn prints_files(git_arguments: &[OsString]) -> bool {
    let is_brief = |word: &str| !word.starts_with('-') || BRIEF_OPTIONS.iter().any(|option| word.starts_with(option));
    let is_count = |word: &str| word.trim_start_matches('-').parse::<u32>().is_ok();
    match git_subcommand(git_arguments) {
        Some("log") => !git_arguments.iter().filter_map(|it| it.to_str()).all(|it| is_brief(it) || is_count(it)),
        subcommand => subcommand.is_some_and(|subcommand| PRINTS_HISTORY.contains(&subcommand)),
    }
}
