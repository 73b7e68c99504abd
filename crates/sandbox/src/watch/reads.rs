//! Attempts to read a file or list a folder.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use lanyard_fence::{Attempt, Caller, Mode, Ruling};
use lanyard_host::open;
use lanyard_policy::places::without_logins;
use lanyard_policy::{Operation, PlaceKind, Store};
use lanyard_protocol::path::PathExt;
use lanyard_protocol::{Action, Effect, FenceLevel};

use super::asker::Question;
use super::programs::paths_in_arguments;
use super::stops::Weight;
use super::{CommandJudge, REFUSED, is_in_a_dependency, values};
use crate::facts::anything_in;
use crate::facts::machine::Reason;
use crate::git::skip_worktree;
use crate::plan::is_dotenv;

/// Programs that open every file of a tree. They mean nothing by opening `.env`, and go on well without it.
const TREE_WALKERS: &[&str] = &[
    "7z",
    "ack",
    "ag",
    "bsdtar",
    "cloc",
    "codespell",
    "diff",
    "egrep",
    "fgrep",
    "git",
    "grep",
    "gtar",
    "rg",
    "rsync",
    "scc",
    "tar",
    "tokei",
    "typos",
    "ugrep",
    "zip",
];
const LARGEST_SETTINGS: u64 = 1 << 20;

impl CommandJudge {
    pub(super) fn read(&mut self, path: &Path, attempt: &Attempt<'_>) -> Ruling {
        let caller = attempt.caller;
        if let Some(text) = self.stand_in(path, caller) {
            return Ruling::Substitute(text);
        }
        if self.facts.level == FenceLevel::Basic && self.new_caches.iter().any(|folder| path.is_in(folder)) {
            // Landlock has no rule for a folder that is newer than the command.
            return Ruling::Widen;
        }
        self.redact_keys(path);
        if attempt.is_within_bounds && self.is_plainly_readable(path) {
            return Ruling::Proceed;
        }
        match self.fixed_reason(path) {
            None | Some(Reason::Loaded) => {}
            Some(reason) => return self.refuse_fixed("read", path, reason, caller),
        }
        if let Some(ruling) = self.would_fail(path, rustix::fs::Access::READ_OK) {
            return ruling;
        }
        if let PlaceKind::Credentials(store) = self.layout().place_kind(path)
            && let Some(text) = self.without_logins(path, store)
        {
            return Ruling::Substitute(text);
        }

        let is_secret = self.is_secret(path);
        let operation = Operation::Read { path: path.to_owned(), tracked: !is_secret };
        if is_secret && self.is_walking_past(path, &operation, caller) {
            let shown = self.asker.show(path);
            let text = || format!("The sandbox did not let {} read {shown}, which may hold secrets.", caller.program());
            self.asker.refuse(Action::Load, "walker", &shown, text);
            return REFUSED;
        }
        if let Err(ruling) = self.ask(Question::new(caller.program(), operation), caller) {
            return ruling;
        }
        if is_secret {
            self.load(path, caller);
        }
        // A secret may lie under a mask that the bounds know nothing of, if its folder was moved.
        if attempt.is_within_bounds && !is_secret { Ruling::Proceed } else { Ruling::Widen }
    }

    pub(super) fn list(&mut self, folder: &Path, attempt: &Attempt<'_>) -> Ruling {
        // A browser lists the processes only to find its own.
        let is_browser =
            || ["chrom", "headless_shell", "firefox"].iter().any(|name| attempt.caller.program().starts_with(name));
        if folder == Path::new("/proc") && self.facts.level == FenceLevel::Full && !is_browser() {
            let text = || {
                "In the sandbox, `ps` and its like see only what commands started, and none of the user's own \
                 processes; `lsof` and `ss -p` see only this command's. To see all, run again with reach.unfenced."
                    .into()
            };
            self.asker.mention(Weight::Remark, "processes", "", text);
        }
        let (layout, policy) = (self.layout(), &self.asker.rights.policy);
        let is_denied = || policy.path_effect(Action::Read, &anything_in(folder)) == Effect::Deny;
        if attempt.is_within_bounds && !(folder.is_in(&layout.root) && is_denied()) {
            return Ruling::Proceed;
        }
        // `mkdir -p` and its like open each folder on the way to a cache. Only a program that is after the names
        // in such a folder is worth an ask.
        let program = attempt.caller.program();
        let is_after_names = TREE_WALKERS.contains(&&*program) || ["ls", "find", "tree", "du"].contains(&&*program);
        let is_open = |(_, mode): (_, &Mode)| !matches!(mode, Mode::Closed | Mode::Hidden | Mode::Unreachable);
        if !is_after_names && self.plan.bounds.below(folder).any(is_open) {
            return if attempt.is_within_bounds { Ruling::Proceed } else { Ruling::Widen };
        }
        match self.fixed_reason(folder) {
            None | Some(Reason::Loaded) => {}
            Some(reason) => return self.refuse_fixed("list", folder, reason, attempt.caller),
        }
        if let Some(ruling) = self.would_fail(folder, rustix::fs::Access::READ_OK) {
            return ruling;
        }
        let path = if folder.is_in(&layout.root) { anything_in(folder) } else { folder.to_owned() };
        let is_secret = self.facts.secrets.contains(folder);
        if is_secret && TREE_WALKERS.contains(&&*program) {
            return self.read(&path, attempt);
        }
        let question = Question::new(program, Operation::Read { path, tracked: !is_secret });
        if let Err(ruling) = self.ask(question, attempt.caller) {
            return ruling;
        }
        attempt.caller.unmask(folder);
        Ruling::Widen
    }

    /// The quick test that nearly every read passes.
    fn is_plainly_readable(&self, path: &Path) -> bool {
        let layout = self.layout();
        if !path.is_in(&layout.root) {
            match layout.place_kind(path) {
                PlaceKind::System | PlaceKind::Toolchain | PlaceKind::DownloadCache | PlaceKind::Temporary => {
                    return true;
                }
                PlaceKind::Credentials(_) | PlaceKind::Private => return false,
                PlaceKind::Unlisted if self.facts.machine.installations.iter().any(|it| path.is_in(it)) => {}
                _ if self.asker.rights.policy.external_effect(path.parent().unwrap_or(path)) == Effect::Deny => {
                    return false;
                }
                _ => {}
            }
        }
        match self.asker.rights.policy.path_effect(Action::Read, path) {
            Effect::Allow => !self.plan.hidden.contains_key(path),
            Effect::Ask => !self.is_secret(path),
            Effect::Deny => false,
        }
    }

    /// Whether `path` is a file that `read` asks about, and that is neither committed nor the agent's own work.
    pub(super) fn is_secret(&self, path: &Path) -> bool {
        if self.asker.rights.policy.path_effect(Action::Read, path) != Effect::Ask
            || self.observed.lock().authored.contains(path)
        {
            return false;
        }
        if self.facts.scan.exceptions.contains_key(path) {
            return self.facts.secrets.contains(path);
        }
        let is_generated = path.upward().any(crate::facts::scan::is_build_folder);
        // A `.env` among other people's code is a package's test data, and none of the user's secrets.
        let is_a_packages = is_in_a_dependency(path);
        let is_in_passing = self.layout().is_external(path)
            && !matches!(
                self.layout().place_kind(path),
                PlaceKind::Outside | PlaceKind::UnknownDotEntry | PlaceKind::Unlisted
            );
        // A build may copy `.env`, but a name such as `process.env.js` there is only code.
        !is_a_packages && !is_in_passing && (!is_generated || is_dotenv(path)) && !self.shell.is_tracked(path)
    }

    /// Whether a program only comes across a secret on its way through a tree. `grep KEY .env` does not.
    fn is_walking_past(&self, path: &Path, operation: &Operation, caller: &dyn Caller) -> bool {
        let program = caller.program();
        TREE_WALKERS.contains(&&*program)
            && ((is_dotenv(path) && program != "git") || !self.asker.allows(operation.clone()))
            && !paths_in_arguments(caller).iter().any(|named| named == path)
    }

    /// Lets the command have a secret from now on, and keeps its values out of the output.
    pub(super) fn load(&mut self, path: &Path, caller: &dyn Caller) {
        if !self.loaded.insert(path.to_owned()) {
            return;
        }
        self.observed.lock().has_seen_secrets = true;
        let is_singled_out = self.asker.rights.policy.stance(Action::Read).effect == Effect::Allow;
        if let Some(redactor) = self.redactor.as_ref().filter(|_| is_dotenv(path) || is_singled_out) {
            values::hide_all(redactor.lock().secrets(), &self.asker.rights.policy, path);
        }
        caller.unmask(path);
    }

    /// The text to give a program in place of a file that it may read, if it needs one.
    fn stand_in(&self, path: &Path, caller: &dyn Caller) -> Option<String> {
        // Git would fail to add or stash a hidden file, so it is told to ignore them.
        if path.as_os_str().as_encoded_bytes().ends_with(b"/info/exclude")
            && path.parent()?.parent() == Some(&self.facts.repository.as_ref()?.common)
            && caller.program() == "git"
        {
            let unignored = self.plan.hidden.iter().filter(|(_, exception)| !exception.ignored).map(|(path, _)| path);
            let added = skip_worktree::exclusions(&self.layout().root, unignored)?;
            return Some(read_settings(path)? + &added);
        }
        if self.is_needless_husky_install(path, caller) {
            return Some(String::new());
        }
        // In an ordinary user's namespace root's files seem to be nobody's, and ssh refuses to include those.
        let is_ssh_setting = path.names().any(|part| part == "ssh_config.d" || part == "crypto-policies");
        if is_ssh_setting && self.facts.level == FenceLevel::Full && self.is_plainly_readable(path) {
            let metadata = path.metadata().ok()?;
            let is_public = metadata.uid() == 0 && metadata.mode() & 0o026 == 0o004;
            return is_public.then(|| read_settings(path)).flatten();
        }
        None
    }

    /// A file such as `~/.npmrc` holds both tokens and the address of the registry, which installs need. Unless
    /// the command may have the store, it gets the file without the tokens, and nobody is asked.
    fn without_logins(&mut self, path: &Path, store: &'static Store) -> Option<String> {
        if !self.layout().is_settings_file(path)
            || self.asker.would_allow(Operation::Read { path: path.to_owned(), tracked: false })
        {
            return None;
        }
        let text = without_logins(&read_settings(path)?)?;
        let shown = self.asker.show(path);
        let name = store.name;
        let hint = || {
            format!(
                "The sandbox left the logins out of {shown}. If they are needed, run again with \
                 reach.credentials: \"{name}\"."
            )
        };
        self.asker.mention(Weight::Hint, name, &shown, hint);
        self.stripped.insert(path.to_owned());
        Some(text)
    }

    /// Nobody is asked about what the user could not do either.
    pub(super) fn would_fail(&self, path: &Path, access: rustix::fs::Access) -> Option<Ruling> {
        let error = rustix::fs::access(path, access).err()?;
        // A file that was made under an overlay is not to be found from here.
        let is_overlaid = matches!(self.plan.bounds.mode(path), Mode::Overlay(_));
        (!is_overlaid && !path.ends_with("*")).then_some(Ruling::Refuse(error))
    }
}

/// Follows no link, since a command could have put one there that leads to a file which it may not read.
pub(super) fn read_settings(path: &Path) -> Option<String> {
    std::io::read_to_string(std::io::Read::take(open::file(path).ok()?, LARGEST_SETTINGS)).ok()
}
