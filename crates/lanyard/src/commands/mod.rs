//! One file for each subcommand.

pub mod auth;
pub mod mcp;
pub mod models;
pub mod run;
