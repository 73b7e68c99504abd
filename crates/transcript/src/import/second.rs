//! OpenCode 2's messages, which are flat and tagged by `type`.

use lanyard_protocol::{Part, Role};
use serde_json::Value;

use super::{History, calls, file, items, text, words};

pub(super) fn message(history: &mut History, kind: &str, entry: &Value) {
    let parts = match kind {
        "assistant" => {
            let parts = items(&entry["content"]).filter_map(|part| match part["type"].as_str()? {
                "tool" => Some(calls::read(part)),
                _ => words(part),
            });
            return history.push(Role::Assistant, entry, parts.collect());
        }
        "user" => words(entry).into_iter().chain(items(&entry["files"]).filter_map(file)).collect(),
        "synthetic" | "system" | "skill" => Vec::from_iter(words(entry).map(|_| Part::note(text(&entry["text"])))),
        "shell" => {
            let output = entry["output"].as_str().or(entry["output"]["output"].as_str()).unwrap_or_default();
            vec![Part::note(format!("The user ran `{}`:\n{output}", text(&entry["command"])))]
        }
        "compaction" if entry["status"] == "completed" => {
            vec![Part::Compaction {
                summary: text(&entry["summary"]),
                auto: entry["reason"] == "auto",
                keep_from: None,
            }]
        }
        // These add nothing to the conversation, but say what it continues with.
        "agent-switched" | "model-switched" => Vec::new(),
        _ => return,
    };
    history.push(Role::User, entry, parts);
}
