use std::ffi::{OsStr, OsString};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// What to start. It has no terminal; its standard streams are pipes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Program {
    pub(crate) argv: Vec<OsString>,
    pub(crate) directory: OsString,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) output_only: bool,
}

impl Program {
    /// The environment starts as this process's own.
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>, directory: impl AsRef<Path>) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            directory: directory.as_ref().into(),
            env: std::env::vars_os().collect(),
            output_only: false,
        }
    }

    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.env_remove(&name);
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.env_retain(|other, _| other != name.as_ref())
    }

    pub fn env_retain(&mut self, keep: impl Fn(&OsStr, &OsStr) -> bool) -> &mut Self {
        self.env.retain(|(name, value)| keep(name, value));
        self
    }

    /// Gives it the null device as stdin, and sends stderr to the same pipe as stdout.
    pub fn output_only(&mut self) -> &mut Self {
        self.output_only = true;
        self
    }
}
