//! What a model can call. Every tool, built in or from an extension, is a [`Tool`], and runs only
//! with a permit from the gate.

mod address;
mod context;
pub mod extensions;
pub mod files;
mod output;
mod seen;
pub mod shell;
pub mod skill;
mod tool;
pub mod web;

pub use context::{Context, Host, absolute};
pub use output::{Edited, Output};
pub use seen::Seen;
pub use tool::{Prepared, Tool, arguments, menu, spec};
