//! The command line. This is the only place where an error becomes an exit code.

mod cli;
mod commands;
mod dialogue;
mod exit;
mod open;
mod plugins;
mod print;
mod serving;
mod signals;

use std::process::ExitCode;

use clap::Parser;
use lanyard_protocol::{Error, ErrorKind, Result};

use crate::cli::Cli;
use crate::exit::Exit;

fn main() -> ExitCode {
    lanyard_fence::run_helper_if_asked();
    let exit = start(Cli::parse()).unwrap_or_else(|error| {
        print::error(&error.message);
        Exit::from(error.kind)
    });
    ExitCode::from(exit as u8)
}

fn start(cli: Cli) -> Result<Exit> {
    let mut builder = if cli.serves_many() {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let runtime = builder.enable_all().build();
    let runtime = runtime.map_err(|error| Error::new(ErrorKind::Internal, format!("Cannot start: {error}.")))?;
    let result = runtime.block_on(cli.run());
    // A scan or a read of stdin may still be blocking a thread, and nothing depends on it any more.
    runtime.shutdown_background();
    result
}
