//! The `glob` and `grep` tools.

mod glob;
mod grep;
mod ignores;
mod lines;
mod listing;
mod names;
mod pattern;
mod skipped;

use std::path::Path;

pub use self::glob::Glob;
pub use self::grep::Grep;
use self::skipped::{Skip, Skipped};

const DEFAULT_LIMIT: usize = 100;
const HIGHEST_LIMIT: usize = 100_000;

/// Models that fill in every argument send zero for "not set".
fn limit_of(given: Option<usize>) -> usize {
    given.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LIMIT).min(HIGHEST_LIMIT)
}

/// A path as the model can hand it back: relative to the folder that tools work in.
fn shown(path: &Path, directory: &Path) -> String {
    path.strip_prefix(directory).unwrap_or(path).display().to_string()
}
