//! Plain data shared by every other crate: provider-neutral messages, the commands that front ends
//! send to the engine, and the events that come back.

#![forbid(unsafe_code)]

mod action;
mod ask;
mod browse;
mod call;
mod client;
pub mod command;
mod error;
mod event;
mod finding;
mod hunk;
mod id;
mod info;
mod message;
pub mod path;
pub mod provider;
mod rule;
mod secret;
mod session;
pub mod text;
mod work;

pub use action::*;
pub use ask::*;
pub use browse::*;
pub use call::*;
pub use client::*;
pub use command::{Call, Command, Reply};
pub use error::*;
pub use event::*;
pub use finding::*;
pub use hunk::*;
pub use id::*;
pub use info::*;
pub use message::*;
pub use rule::*;
pub use secret::*;
pub use session::*;
pub use work::*;
