//! `lanyard completion`: a shell's completion script, made from the definition of the flags.

use clap::CommandFactory;
use clap_complete::Shell;
use lanyard_protocol::{Error, ErrorKind, Result};

use crate::cli::Cli;
use crate::exit::Exit;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// The one in $SHELL, if left out
    shell: Option<Shell>,
}

pub async fn run(args: Args) -> Result<Exit> {
    let unknown = || Error::new(ErrorKind::Invalid, "Name the shell: bash, zsh, fish, elvish or powershell.");
    let shell = args.shell.or_else(Shell::from_env).ok_or_else(unknown)?;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "lanyard", &mut script);
    print::out(&String::from_utf8_lossy(&script));
    Ok(Exit::Success)
}
