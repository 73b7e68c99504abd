//! What touches the operating system on behalf of every other crate. Each job here has one
//! implementation, so that its safety rules cannot be forgotten at a call site.

#![forbid(unsafe_code)]

pub mod address;
pub mod browser;
pub mod files;
pub mod generated;
mod git;
pub mod http;
pub mod log;
pub mod open;
pub mod owner;
pub mod secrets;
pub mod stamp;

use std::sync::LazyLock;

pub use git::Git;
pub use http::root_cause;
pub use secrets::{Redactor, Secrets};

/// Runs work that may block on another thread, since the runtime's own also draws the screen and
/// takes signals. Dropping the future stops the wait but not the work. A panic goes on in the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// How many threads to put on work that comes in this many pieces, each of which is worth a thread.
pub fn threads_for(pieces: usize) -> usize {
    const MOST_THREADS: usize = 12;
    // Finding out takes several reads under `/proc` and `/sys`.
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    if pieces < 2 { 1 } else { pieces.min(*CORES).min(MOST_THREADS) }
}

/// An environment variable that is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
