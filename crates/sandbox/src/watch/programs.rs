//! Attempts to run a program. A few programs need something done for them before they start.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use lanyard_fence::{Attempt, Caller, Mode, Ruling};
use lanyard_policy::{Operation, normalize};
use lanyard_protocol::Action;

use super::asker::Question;
use super::copying::Copying;
use super::stops::Weight;
use super::{CommandJudge, REFUSED};

impl CommandJudge {
    pub(super) fn run(&mut self, program: &Path, attempt: &Attempt<'_>) -> Ruling {
        let caller = attempt.caller;
        if !attempt.is_within_bounds {
            // The kernel opens a program itself, so the watcher cannot hand it over after a yes.
            let shown = self.asker.show(program);
            let text = || {
                format!(
                    "The sandbox stopped this: {} wants to run {shown}, which is in a closed folder. To ask for \
                     it, run again with the folder that it was installed in as reach.read.",
                    caller.program()
                )
            };
            self.asker.refuse(Action::ExternalDirectory, "run", &shown, text);
            return REFUSED;
        }
        match program.file_name().and_then(OsStr::to_str).unwrap_or_default() {
            "sudo" | "doas" | "pkexec" | "su" => {
                let text = || {
                    "Privileges cannot be raised in the sandbox. If that is needed, run again with reach.unfenced."
                        .into()
                };
                self.asker.mention(Weight::Remark, "privileges", "", text);
            }
            "git" => {
                self.observed.lock().hide_from_git(&self.shell, &self.plan);
                self.redact_history(caller);
                self.redact_keys_in_history(caller);
            }
            "cc1" | "cc1plus" => self.mention_closed_sources(caller),
            // These compare the file that they open with the one that they looked at before, which was the mask.
            "cp" | "install" => {
                let copying = Copying::parse(&caller.arguments(), &caller.directory().unwrap_or_default());
                let is_copied = |path: &&PathBuf| self.plan.hidden.contains_key(path) && copying.reads(path);
                for path in &Vec::from_iter(self.facts.secrets.iter().filter(is_copied).cloned()) {
                    let name = program.file_name().unwrap_or_default().to_string_lossy();
                    let question = Question::new(name, Operation::Read { path: path.clone(), tracked: false });
                    if let Err(ruling) = self.ask(question, caller) {
                        return ruling;
                    }
                    self.load(path, caller);
                }
            }
            _ => {}
        }
        Ruling::Proceed
    }

    /// A C compiler's reads are not watched, so this looks at where it was told to read.
    fn mention_closed_sources(&self, caller: &dyn Caller) {
        for path in paths_in_arguments(caller).iter().skip(1) {
            if *self.plan.bounds.mode(path) == Mode::Closed && path.exists() {
                let shown = self.asker.show(path);
                let text = || {
                    format!(
                        "The compiler was pointed at {shown}, which is closed in the sandbox. To ask for it, \
                         run again with it in reach.read."
                    )
                };
                self.asker.mention(Weight::Hint, "compiler", &shown, text);
            }
        }
    }
}

/// What each argument would be if it were a path.
pub(super) fn paths_in_arguments(caller: &dyn Caller) -> Vec<PathBuf> {
    let directory = caller.directory().unwrap_or_default();
    let arguments = caller.arguments();
    let words = arguments.iter().filter_map(|word| word.to_str()).filter(|word| !word.is_empty());
    let words = words.filter_map(|word| word.strip_prefix("-I").or((!word.starts_with('-')).then_some(word)));
    words.map(|word| normalize(&directory.join(word))).collect()
}
