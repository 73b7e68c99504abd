//! OpenCode 1's messages, which Lanyard also writes: `{info, parts}`.

use lanyard_protocol::{Part, Role};
use serde_json::Value;

use super::{History, calls, file, spent, text, words};

pub(super) fn user(history: &mut History, info: &Value, parts: &[Value]) {
    let parts = parts.iter().filter_map(|part| match part["type"].as_str()? {
        "text" if part["synthetic"] == true => words(part).map(|_| Part::note(text(&part["text"]))),
        "text" => words(part),
        // The text of a file is in a synthetic part already.
        "file" => file(part).filter(|part| matches!(part, Part::File(_))),
        "subtask" => Some(Part::text(text(&part["prompt"]))),
        "tool" => Some(calls::read(part)),
        "compaction" => {
            let keep_from = part["tail_start_id"].as_str().and_then(|id| history.ids.get(id)).cloned();
            Some(Part::Compaction { summary: String::new(), auto: part["auto"] == true, keep_from })
        }
        _ => None,
    });
    let parts = parts.collect();
    history.push(Role::User, info, parts);
}

pub(super) fn assistant(history: &mut History, info: &Value, parts: &[Value]) {
    if info["summary"] == true {
        return summary(history, info, parts);
    }
    let parts = parts.iter().filter_map(|part| match part["type"].as_str()? {
        "text" | "reasoning" => words(part),
        "tool" => Some(calls::read(part)),
        _ => None,
    });
    history.push(Role::Assistant, info, parts.collect());
}

/// OpenCode keeps a summary in a reply of its own, after the message that asked for it.
fn summary(history: &mut History, info: &Value, parts: &[Value]) {
    let Some(request) = history.messages.last_mut().filter(|_| !info["error"].is_object()) else { return };
    (request.usage, request.cost) = spent(info);
    for part in &mut request.parts {
        if let Part::Compaction { summary, .. } = part {
            *summary = parts.iter().filter(|part| part["type"] == "text").map(|part| text(&part["text"])).collect();
        }
    }
}
