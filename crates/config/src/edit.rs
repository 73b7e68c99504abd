//! Changing a config file on a user's behalf, keeping its comments and layout.

use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use lanyard_protocol::Result;
use serde_json::Value;

use crate::extensions::McpServer;
use crate::files;
use crate::syntax::JSONC;

/// Adds or replaces a server, under `mcp.servers` if the file is in that shape. The file need not exist.
pub fn add_mcp_server(file: &Path, name: &str, entry: &Value) -> Result<()> {
    McpServer::from_json(name, entry)?;
    let refuse = |why: &dyn std::fmt::Display| files::error(file, format!("It was not changed: {why}."));
    let text = match files::read_bytes(file) {
        Ok(bytes) => String::from_utf8(bytes).map_err(|_| refuse(&"it is not UTF-8"))?,
        Err(problem) if files::is_absent(&problem) => String::new(),
        Err(problem) => return Err(refuse(&problem)),
    };
    let json = text.trim_start_matches('\u{feff}');
    let root = CstRootNode::parse(json, &JSONC).map_err(|fault| refuse(&fault))?;
    let mcp = root.object_value_or_create().and_then(|top| top.object_value_or_create("mcp"));
    let mcp = mcp.ok_or_else(|| refuse(&"`mcp` is not a map"))?;
    let servers = mcp.object_value("servers").filter(|servers| servers.get("type").is_none()).unwrap_or(mcp);
    match servers.get(name) {
        Some(existing) => existing.set_value(input(entry)),
        None => drop(servers.append(name, input(entry))),
    }
    files::write(file, format!("{}{root}", &text[..text.len() - json.len()]).as_bytes())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => {
            CstInputValue::Object(map.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
