//! One file for each subcommand.

pub mod mcp;
pub mod run;
