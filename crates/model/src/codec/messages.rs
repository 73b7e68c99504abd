//! Anthropic Messages.

use lanyard_protocol::{Attachment, Finish, Usage};
use serde_json::{Map, Value};

use super::claude::{self, Dialogue};
use super::draft::{Draft, Kind};
use super::history::{Block, Call, Content, Turn, calls};
use super::json::{Json, Lenient, merge, object, set};
use super::{Body, Decode, Job, schema};
use crate::fault::Fault;

pub fn encode<'a>(job: &'a Job) -> Body<'a> {
    let mut dialogue = Dialogue::default();
    for turn in &job.turns {
        match turn {
            Turn::User(content) => dialogue.push("user", content.iter().map(user_block)),
            Turn::Step(blocks) => {
                dialogue.push("assistant", blocks.iter().filter_map(assistant_block));
                dialogue.push("user", calls(blocks).map(result));
            }
        }
    }
    let mut system = job.system().map(text);
    if job.marks_cache {
        let ends = dialogue.last_two_from_user().filter_map(|blocks| blocks.last_mut());
        ends.chain(&mut system).for_each(claude::mark_for_cache);
    }
    let tools = job.tools.iter().map(|tool| {
        object! {"name": &tool.name, "description": &tool.description, "input_schema": schema::parameters(tool)}
    });
    let content = object! {"tools": Json::some(tools), "system": Json::some(system), "messages": dialogue.into_json()};
    Body { settings: settings(job), content }
}

fn settings(job: &Job) -> Map<String, Value> {
    let mut settings = claude::thinking_settings(job);
    if !claude::thinks(&settings) {
        job.set_sampling(&mut settings, "temperature", "top_p");
    }
    if job.profile.on_vertex {
        set(&mut settings, "anthropic_version", "vertex-2023-10-16");
    } else {
        set(&mut settings, "model", job.profile.wire_name.as_str());
    }
    set(&mut settings, "max_tokens", claude::max_output(job));
    set(&mut settings, "stream", true);
    set(&mut settings, "tool_choice.type", job.forbids_calls().then_some("none"));
    job.set_options(&mut settings, &[("topK", "top_k")]);
    settings
}

fn user_block<'a>(content: &'a Content) -> Json<'a> {
    match content {
        Content::Text(said) => text(said),
        Content::Media(file) => media(file),
    }
}

fn assistant_block<'a>(block: &'a Block) -> Option<Json<'a>> {
    Some(match block {
        Block::Text { text: said, .. } => text(said),
        Block::Reasoning { text, replay } => match (*replay)?.get("redacted") {
            Some(data) => object! {"type": "redacted_thinking", "data": data},
            None => object! {"type": "thinking", "thinking": *text, "signature": (*replay)?.get("signature")?},
        },
        Block::Call(call) => object! {"type": "tool_use", "id": &call.id, "name": &call.name, "input": call.input},
    })
}

fn result<'a>(call: &'a Call) -> Json<'a> {
    let content = match call.media.as_slice() {
        [] => Json::from(&call.output),
        files => Json::some([text(&call.output)].into_iter().chain(files.iter().map(|file| media(file)))),
    };
    object! {"type": "tool_result", "tool_use_id": &call.id, "content": content, "is_error": call.failed.then_some(true)}
}

fn text(text: &str) -> Json<'_> {
    object! {"type": "text", "text": text}
}

fn media(file: &Attachment) -> Json<'_> {
    let kind = if file.mime.starts_with("image/") { "image" } else { "document" };
    object! {"type": kind, "source": object! {"type": "base64", "media_type": &file.mime, "data": &file.base64}}
}

#[derive(Default)]
pub struct Decoder {
    usage: Map<String, Value>,
    /// The blocks that are calls of our tools, as opposed to those that the provider runs itself.
    calls: Vec<u64>,
}

impl Decode for Decoder {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Fault> {
        Fault::check(event)?;
        let (index, delta) = (event["index"].count(), &event["delta"]);
        match event["type"].text() {
            "message_start" => self.count(&event["message"]["usage"], draft),
            "content_block_start" => self.start(index, &event["content_block"], draft),
            "content_block_delta" if delta["type"] == "input_json_delta" && self.calls.contains(&index) => {
                draft.append(Kind::Call, index, delta["partial_json"].text());
            }
            "content_block_delta" => write(index, delta, draft),
            "message_delta" => {
                self.count(&event["usage"], draft);
                if !delta["stop_reason"].is_null() {
                    draft.finish = Some(claude::finish(&delta["stop_reason"])?);
                }
            }
            "message_stop" => draft.end(Finish::Stop),
            // From a gateway that does not stream.
            "message" => {
                (0..).zip(event["content"].items()).for_each(|(index, block)| self.start(index, block, draft));
                self.count(&event["usage"], draft);
                draft.end(claude::finish(&event["stop_reason"])?);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Decoder {
    fn start(&mut self, index: u64, block: &Value, draft: &mut Draft) {
        match block["type"].text() {
            "tool_use" => {
                self.calls.push(index);
                draft.call(index, block["id"].text(), block["name"].text());
                if block["input"].as_object().is_some_and(|input| !input.is_empty()) {
                    draft.append(Kind::Call, index, &block["input"].to_string());
                }
            }
            "redacted_thinking" => draft.sign(index, "redacted", block["data"].text()),
            _ => write(index, block, draft),
        }
    }

    /// Counts are cumulative, and a later event may leave some of them null.
    fn count(&mut self, reported: &Value, draft: &mut Draft) {
        let mut reported = reported.as_object().cloned().unwrap_or_default();
        reported.retain(|_, count| !count.is_null());
        merge(&mut self.usage, &reported);
        let field = |name: &str| self.usage.get(name).unwrap_or(&Value::Null);
        let reasoning = field("output_tokens_details")["thinking_tokens"].count();
        draft.usage = Usage {
            input: field("input_tokens").count(),
            output: field("output_tokens").count().saturating_sub(reasoning),
            reasoning,
            cache_read: field("cache_read_input_tokens").count(),
            cache_write: field("cache_creation_input_tokens").count(),
        };
    }
}

/// A block's start and its deltas name their contents alike.
fn write(index: u64, contents: &Value, draft: &mut Draft) {
    draft.append(Kind::Text, index, contents["text"].text());
    draft.append(Kind::Reasoning, index, contents["thinking"].text());
    draft.sign(index, "signature", contents["signature"].text());
}
