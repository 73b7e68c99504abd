//! The shell and its fence. Each test runs at both Linux levels unless it says otherwise.
#![cfg(target_os = "linux")]

mod doctor;
mod git;
mod network;
mod outside;
mod project;
mod secrets;
mod shell;

use lanyard_testkit::fence::Level;
use lanyard_testkit::{World, world};

const SECRET: &str = "hush-4821-abcdef";
const PLAN: &[&str] = &["--agent", "plan"];

fn levels() -> impl Iterator<Item = (World, Level)> {
    [Level::Full, Level::Basic].into_iter().filter_map(|level| Some((world!().at(level)?, level)))
}

fn full() -> Option<World> {
    world!().at(Level::Full)
}

/// A command that runs `code` in Python.
fn python(code: &str) -> String {
    format!("python3 -c {}", shlex::try_quote(code).unwrap())
}

/// What `lanyard doctor` says about a check whose text has these words.
fn holds(world: &World, words: &str) -> bool {
    let report = world.lanyard(&["doctor", "--format", "json"]).json();
    let check =
        report["checks"].as_array().unwrap().iter().find(|check| check["what"].as_str().unwrap().contains(words));
    check.unwrap()["holds"] == true
}
