//! `serve`, `attach` and `acp`.

mod acp;
mod attach;
mod conversation;
mod project;
mod safety;
pub mod served;
