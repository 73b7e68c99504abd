//! `local/...` models: a `llama-server` that lives as long as Lanyard needs it.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use lanyard_fence::{Child, Program, spawn_owned};
use lanyard_protocol::text::headline;
use lanyard_protocol::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use url::Url;

use super::{PROBE, fetch};
use crate::http;

/// The provider's name.
pub const LAUNCHED: &str = "local";

const HOW_TO_INSTALL: &str = "Local models need llama.cpp's `llama-server`, which is not on PATH. Install it with \
    `brew install llama.cpp` or `conda install -c conda-forge llama.cpp`, or from \
    https://github.com/ggml-org/llama.cpp/releases.";

const PROGRESS_EVERY: Duration = Duration::from_secs(5);

pub struct Server {
    pub address: String,
    /// Keeps other users of the machine, and web pages, off the port.
    pub key: String,
    child: Child,
}

/// The last lines that the server wrote.
type Log = Arc<Mutex<VecDeque<String>>>;

enum Weights<'a> {
    File(PathBuf),
    Repository(&'a str),
}

impl Server {
    /// Returns once the model is loaded, which for a repository includes its download.
    pub async fn start(
        model: &str,
        window: Option<u64>,
        home: &Path,
        notice: &(dyn Fn(String) + Sync),
    ) -> Result<Self> {
        let (flag, weights) = match weights(model, home)? {
            Weights::File(path) => ("--model", path.into_os_string()),
            Weights::Repository(name) => ("--hf-repo", name.into()),
        };
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Error::new(ErrorKind::Config, HOW_TO_INSTALL),
            _ => Error::new(ErrorKind::Provider, format!("Cannot start llama-server: {error}.")),
        };
        let port =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|free| free.local_addr()).map_err(failed)?.port();
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| failed(io::Error::other(error.to_string())))?;
        let key = blake3::Hash::from_bytes(random).to_hex().to_string();

        let mut arguments = vec!["llama-server".into(), flag.into(), weights];
        arguments.extend(["--jinja", "--host", "127.0.0.1", "--port", &port.to_string()].map(Into::into));
        arguments.extend(window.into_iter().flat_map(|window| ["--ctx-size".into(), window.to_string().into()]));
        let mut program = Program::new(arguments, Path::new("/"));
        program.env("LLAMA_API_KEY", &key);
        let mut child = spawn_owned(&program).await.map_err(failed)?;
        notice(format!("Starting llama-server with {model}"));
        let log = Log::default();
        let readers = [child.stdout.take(), child.stderr.take()]
            .map(|output| output.map(|output| tokio::spawn(keep_tail(output, log.clone()))));

        let origin = format!("http://127.0.0.1:{port}");
        tokio::select! {
            ready = wait_until_ready(&origin, &log, notice) => ready?,
            code = child.wait() => {
                let _ = tokio::time::timeout(PROBE, futures::future::join_all(readers.into_iter().flatten())).await;
                let said = Vec::from(log.lock().clone()).join("\n");
                let problem = format!("llama-server ended with status {} before {model} was loaded:\n{said}", code.map_err(failed)?);
                return Err(Error::new(ErrorKind::Provider, problem));
            }
        }
        Ok(Self { address: format!("{origin}/v1"), key, child })
    }

    pub fn is_running(&mut self) -> bool {
        self.child.wait().now_or_never().is_none()
    }

    pub async fn stop(mut self) {
        self.child.stop().await;
    }
}

/// Whether the name still leads to a model. A relative path may not, from another folder.
pub fn is_present(model: &str, home: &Path) -> bool {
    weights(model, home).is_ok()
}

fn weights<'a>(model: &'a str, home: &Path) -> Result<Weights<'a>> {
    let path = model.strip_prefix("~/").map_or_else(|| model.into(), |rest| home.join(rest));
    let names_repository = model.split('/').count() == 2
        && model.starts_with(char::is_alphanumeric)
        && !model.to_lowercase().ends_with(".gguf");
    match path.canonicalize().ok().filter(|path| path.is_file()) {
        Some(path) => Ok(Weights::File(path)),
        None if names_repository => Ok(Weights::Repository(model)),
        None => {
            let problem = format!(
                "There is no file {model}. Name a model as local/PATH.gguf, or as local/OWNER/REPOSITORY on Hugging Face."
            );
            Err(Error::new(ErrorKind::NotFound, problem))
        }
    }
}

async fn wait_until_ready(origin: &str, log: &Log, notice: &(dyn Fn(String) + Sync)) -> Result<()> {
    let health = Url::parse(&format!("{origin}/health")).map_err(|error| Error::new(ErrorKind::Internal, error))?;
    let client = http::client_for(&health)?;
    let started = Instant::now();
    let mut report_at = PROGRESS_EVERY;
    while fetch(client.get(health.clone()).timeout(PROBE)).await["status"] != "ok" {
        if started.elapsed() > report_at {
            // A download can take an hour, so the reports grow rarer.
            report_at += (report_at / 4).max(PROGRESS_EVERY);
            let last = log.lock().back().cloned().unwrap_or_default();
            notice(format!("llama-server is still loading after {} s: {last}", started.elapsed().as_secs()));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Reads for as long as the server writes, since it would block on a full pipe.
async fn keep_tail(output: impl AsyncRead + Unpin, log: Log) {
    let mut lines = BufReader::new(output).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line);
        // A progress bar redraws itself after carriage returns.
        let Some(latest) = line.rsplit('\r').find(|piece| !piece.trim().is_empty()) else { continue };
        let mut log = log.lock();
        log.push_back(headline(latest, 200));
        if log.len() > 8 {
            log.pop_front();
        }
    }
}
