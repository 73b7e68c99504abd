//! `lanyard worktree`: reviewing what was done under `--worktree`.

use std::path::Path;

use clap::Subcommand;
use lanyard_config::{Config, LoadOptions};
use lanyard_protocol::{Error, ErrorKind, Result};
use serde_json::json;

use crate::exit::Exit;
use crate::print::{self, Format};
use crate::scratch::Scratch;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List this project's scratch worktrees
    List {
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print all that changed in one, as a patch
    Diff {
        /// Needed if there are several
        name: Option<String>,
        /// Only the files and their counts
        #[arg(long)]
        stat: bool,
    },
    /// Bring those changes into your files, all or none, without overwriting your own
    Apply {
        /// Needed if there are several
        name: Option<String>,
    },
    /// Delete one
    Drop {
        /// Needed if there are several
        name: Option<String>,
        /// Even if it has changes that were not applied
        #[arg(long)]
        force: bool,
    },
}

pub fn run(args: Args) -> Result<Exit> {
    let config = Config::load(Path::new("."), LoadOptions::default())?;
    let find = |name: Option<String>| Scratch::find(&config, name.as_deref());
    match args.action {
        Action::List { format } => {
            let all = Scratch::all(&config);
            let changes = |scratch: &Scratch| summary(scratch).unwrap_or_else(|error| error.message);
            if format == Format::Json {
                let entries = all
                    .iter()
                    .map(|scratch| json!({"name": scratch.name, "path": scratch.path, "changes": changes(scratch)}));
                print::json(&entries.collect::<Vec<_>>());
            } else {
                let rows = all
                    .iter()
                    .map(|scratch| vec![scratch.name.clone(), scratch.path.display().to_string(), changes(scratch)]);
                print::table(&rows.collect::<Vec<_>>());
            }
        }
        Action::Diff { name, stat } => {
            print::bytes(&find(name)?.diff(if stat { &["--stat"] } else { &["--patch", "--binary"] })?.0)
        }
        Action::Apply { name } => match find(name)?.apply()?.as_str() {
            "" => print::note("There is nothing to apply."),
            applied => print::out(applied),
        },
        Action::Drop { name, force } => {
            let scratch = find(name)?;
            let changes = if force || !scratch.path.exists() { String::new() } else { summary(&scratch)? };
            if !changes.is_empty() {
                let message = format!(
                    "`{}` has changes that were not applied ({changes}). Apply them, or add --force.",
                    scratch.name
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            scratch.remove()?;
        }
    }
    Ok(Exit::Success)
}

fn summary(scratch: &Scratch) -> Result<String> {
    Ok(String::from_utf8_lossy(&scratch.diff(&["--shortstat"])?.0).trim().into())
}
