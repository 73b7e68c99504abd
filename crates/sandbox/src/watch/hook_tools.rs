//! Tools that manage git's hooks, and that write to guarded places on every run although nothing there changes.
//! Left alone, they would make each install or commit wait for a person's yes. Nothing here lets a write through.

use std::ffi::OsStr;
use std::path::Path;

use lanyard_fence::Caller;
use lanyard_policy::PlaceKind;

use super::CommandJudge;
use super::reads::read_settings;

impl CommandJudge {
    /// Whether `path` is husky's installer, and running it would only write the hooks that are in place already.
    /// A project's `prepare` script runs it after every `npm install`.
    pub(super) fn is_needless_husky_install(&self, path: &Path, caller: &dyn Caller) -> bool {
        if !path.as_os_str().as_encoded_bytes().ends_with(b"/node_modules/husky/bin.js") {
            return false;
        }
        let arguments = caller.arguments();
        let is_plain_install =
            match &arguments.iter().filter(|word| !word.is_empty()).map(Path::new).collect::<Vec<_>>()[..] {
                [runtime, script, rest @ ..] => {
                    ["node", "bun"].iter().any(|name| runtime.ends_with(name))
                        && (script.ends_with("husky") || script.ends_with("husky/bin.js"))
                        && rest.iter().all(|word| word.as_os_str() == OsStr::new("install"))
                }
                _ => false,
            };
        let hooks = caller.directory().unwrap_or_default().join(".husky/_");
        let [installed, shipped] = [hooks.join("h"), path.with_file_name("husky")].map(|file| read_settings(&file));
        is_plain_install
            && self.asker.hooks.contains(&hooks)
            && hooks.join("pre-commit").is_file()
            && installed.is_some()
            && installed == shipped
    }

    /// pre-commit notes each run in its cache, unless it finds that read-only. Installing a hook still asks.
    pub(super) fn is_pre_commits_cache(&self, path: &Path) -> bool {
        path.ends_with("pre-commit")
            && self.layout().place_kind(path) == PlaceKind::OtherCache
            && !self.new_caches.iter().chain(&self.facts.scratch).any(|folder| folder == path)
    }
}
