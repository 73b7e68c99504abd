//! The policy crate's tests, as one binary.
#![allow(clippy::unwrap_used)]

mod against_bash;
mod limits;
mod lint;
mod properties;
mod shell;
mod support;
mod verdicts;
