use std::io::{IsTerminal, Read, stdin};
use std::time::Duration;

use lanyard_protocol::{Error, ErrorKind, Result};

use crate::print;

const MAX_BYTES: u64 = 16 << 20;

/// All that is piped in. A pipe that nobody closes would look like a hang, so a long wait is named.
pub async fn read() -> Result<String> {
    if stdin().is_terminal() || is_null_device() {
        return Ok(String::new());
    }
    let mut reading = tokio::task::spawn_blocking(|| {
        let mut bytes = Vec::new();
        stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    let read = match tokio::time::timeout(Duration::from_secs(3), &mut reading).await {
        Ok(read) => read,
        Err(_) => {
            print::note("Waiting for piped input to end. If there is none, add </dev/null.");
            reading.await
        }
    };
    let invalid = |problem: String| Error::new(ErrorKind::Invalid, problem);
    match read.map_err(std::io::Error::from).flatten() {
        Ok(bytes) if bytes.len() as u64 <= MAX_BYTES => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
        Ok(_) => {
            Err(invalid("Piped input is larger than 16 MiB. Save it to a file and name that in the message.".into()))
        }
        Err(error) => Err(invalid(format!("Cannot read piped input: {error}."))),
    }
}

/// Scripts mostly pass this, and it is not worth starting a thread and waiting for it.
fn is_null_device() -> bool {
    let identity = |status: rustix::fs::Stat| (status.st_dev, status.st_ino);
    let null = rustix::fs::stat("/dev/null").map(identity);
    null.is_ok() && rustix::fs::fstat(stdin()).map(identity) == null
}
