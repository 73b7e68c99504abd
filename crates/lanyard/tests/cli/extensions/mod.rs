//! MCP, commands, skills, language servers, formatters and the web, against scripted counterparts.

mod commands;
mod formatters;
mod hooks;
mod language_servers;
mod mcp;
mod mcp_remote;
mod web;

/// The command that runs one of the scripted servers in this folder, from where the fence can see it.
fn scripted(world: &lanyard_testkit::World, source: &str, arguments: &[&str]) -> Vec<String> {
    let script = world.write(world.home.join("tools/server.py"), source);
    ["python3", script.to_str().unwrap()].iter().chain(arguments).map(|word| word.to_string()).collect()
}
