//! `lanyard import`: a session that OpenCode or Lanyard exported.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanyard_engine::Engine;
use lanyard_protocol::{AgentMode, Error, ErrorKind, Result, SessionId};

use crate::exit::Exit;
use crate::open::ProjectFlags;
use crate::print;

const LARGEST_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The JSON that `export` wrote, or - for stdin
    file: PathBuf,
}

pub async fn run(args: Args) -> Result<Exit> {
    import(&*ProjectFlags::default().open(None)?, &args).map(|()| Exit::Success)
}

pub fn import(engine: &Engine, Args { file }: &Args) -> Result<()> {
    let (config, store) = (engine.config(), engine.store()?);
    let refuse = |problem: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Invalid, format!("Cannot import {}. {problem}", file.display()))
    };
    let text = read(file).map_err(|error| refuse(&format_args!("{error}.")))?;
    let (mut session, mut messages) =
        lanyard_transcript::import::read(&text, &config.place.directory).map_err(|error| refuse(&error))?;

    if store.session(&session.id).is_ok() {
        print::note(&format!("{} is here already, so this copy gets a new id.", session.id));
        session.id = SessionId::generate();
        messages.iter_mut().for_each(|message| Arc::make_mut(message).session = session.id.clone());
    }
    if !config.agent(&session.agent).is_ok_and(|agent| agent.mode != AgentMode::Subagent) {
        let (theirs, ours) = (&session.agent, &config.default_agent);
        print::warning(&format!(
            "There is no primary agent `{theirs}` here. The session continues with `{ours}` and its rules."
        ));
        session.agent = ours.clone();
    }
    if let Some(model) = session.model.take_if(|model| engine.models().info(model).is_none()) {
        print::warning(&format!("The model {model} is not known here. The session continues with your default model."));
    }
    store.insert(&session, &messages)?;
    print::line(session.id.as_str());
    print::note(&format!("Imported. Continue with `lanyard -s {}`.", session.id));
    Ok(())
}

fn read(path: &Path) -> io::Result<String> {
    let too_large = || io::Error::other(format!("It is larger than {} MB", LARGEST_BYTES >> 20));
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        Some(url) if url.starts_with("https://") => {
            return Err(io::Error::other("Shared links are not fetched; give a file"));
        }
        _ if path.metadata()?.len() > LARGEST_BYTES => return Err(too_large()),
        _ => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    if source.take(LARGEST_BYTES + 1).read_to_end(&mut bytes)? as u64 > LARGEST_BYTES {
        return Err(too_large());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
