//! Identifiers in OpenCode's format, so that its clients can sort them and supply their own.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as Millis)
}

/// A fresh id that sorts after every earlier one of this process.
pub fn ascending_id(prefix: &str) -> String {
    format_id(prefix, next_tick())
}

fn descending_id(prefix: &str) -> String {
    format_id(prefix, !next_tick())
}

fn next_tick() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_max(now() as u64 * 4096, Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

fn format_id(prefix: &str, tick: u64) -> String {
    let random: String = std::iter::repeat_with(fastrand::alphanumeric).take(14).collect();
    format!("{prefix}_{:012x}{random}", tick & 0xffff_ffff_ffff)
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $make:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub String);

        impl $name {
            pub fn generate() -> Self {
                Self($make($prefix))
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id!(SessionId, "ses", descending_id);
id!(
    /// The time in an id wraps every two years, so stored order is the order of saving, never that of ids.
    MessageId, "msg", ascending_id
);
id!(AskId, "per", ascending_id);
id!(QuestionId, "que", ascending_id);
