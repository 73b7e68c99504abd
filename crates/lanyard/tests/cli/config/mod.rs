//! Config and trust as a user meets them. What each setting means is tested in the config crate.

mod commands;
mod loading;
mod trust;
