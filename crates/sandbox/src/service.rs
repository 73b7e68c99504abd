//! Formatters and language servers. They are fenced like commands, but nobody is asked on their behalf.

use std::io;
use std::path::{Path, PathBuf};

use lanyard_fence::{Child, Program};
use lanyard_host::blocking;
use lanyard_host::open::real_path;
use lanyard_policy::{PlaceKind, Policy};
use lanyard_protocol::{Action, Effect};
use lanyard_worktree::Witness;

use crate::Shell;
use crate::rights::{Kind, Rights};
use crate::run::Sandbox;
use crate::watch::stops::{Weight, for_the_user};

pub struct Service {
    pub child: Child,
    /// The program depends on this, for its proxy among other things.
    sandbox: Sandbox,
}

impl Service {
    /// What the sandbox has refused it, and the user has not been told of yet. A formatter starts anew for each edit.
    pub fn new_refusals(&self) -> Vec<String> {
        let stops = self.sandbox.asker.take_notes(false).into_iter();
        let refusals = stops.filter(|(weight, _)| *weight == Weight::Refusal).map(|(_, text)| for_the_user(&text));
        let told = &mut self.sandbox.shell.memory.lock().refused_to_services;
        refusals.filter(|text| told.insert(text.clone())).collect()
    }
}

impl Shell {
    /// Starts a service inside the fence of `policy`, with piped streams.
    pub async fn spawn(
        &self,
        policy: &Policy,
        argv: &[String],
        directory: &Path,
        env: &[(String, String)],
    ) -> io::Result<Service> {
        let mut program = Program::new(argv, directory);
        let (shell, mut rights) = (self.shared(), Rights::new(policy, Kind::Service, &argv.join(" "), directory));
        rights.readable.extend(argv.iter().filter_map(|word| closed_file(policy, Path::new(word))));
        let mut sandbox = blocking(move || Sandbox::prepare(shell, rights, None)).await?;
        sandbox.equip(&mut program).await?;
        for (name, value) in env {
            program.env(name, value);
        }
        Ok(Service { child: sandbox.spawn(&program, None, Witness::default()).await?, sandbox })
    }
}

/// A word of the configured command that names a file in a closed folder, as `python3 /home/me/tools/format.py` does.
/// To write that down is to say that the file may be read.
fn closed_file(policy: &Policy, word: &Path) -> Option<PathBuf> {
    // No link is followed, since a command could have made one somewhere along the way.
    let file = word.is_absolute().then(|| real_path(word))?.filter(|real| real == word && real.is_file())?;
    let is_closed = matches!(policy.layout().place_kind(&file), PlaceKind::Outside | PlaceKind::UnknownDotEntry);
    (is_closed && policy.path_effect(Action::Read, &file) == Effect::Allow).then_some(file)
}
