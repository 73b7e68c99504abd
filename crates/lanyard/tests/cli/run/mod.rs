//! `lanyard run` and the engine behind it.

mod command_line;
mod compaction;
mod files;
mod subagents;
mod turns;

const APP: &str = "src/app.txt";
const ORIGINAL: &str = "alpha\nbeta\ngamma\n";
