//! The worktree against real files, a real shell and real git.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

mod git;
mod index;
mod project;
mod property;
mod undo;
mod writes;
