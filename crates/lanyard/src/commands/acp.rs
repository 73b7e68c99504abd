//! `lanyard acp`: an agent for editors, over stdin and stdout.

use std::path::PathBuf;

use futures::StreamExt;
use lanyard_protocol::Result;

use crate::exit::Exit;
use crate::open::ProjectFlags;
use crate::serving::Pool;

#[derive(clap::Args)]
pub struct Args {
    /// The project that --trust is for; the editor names each session's folder itself
    #[arg(long)]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(args: Args) -> Result<Exit> {
    let pool = Pool::new(args.project.open(args.cwd.as_deref())?, args.project, |_| ());
    let mut signals = crate::signals::stop_requests();
    let result = tokio::select! {
        result = lanyard_server::acp::serve(pool.clone(), tokio::io::stdin(), tokio::io::stdout()) => result,
        _ = signals.next() => Ok(()),
    };
    pool.shutdown().await;
    result.map(|()| Exit::Success)
}
