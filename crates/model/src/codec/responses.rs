//! OpenAI Responses, with nothing stored on the server. Items are sent without their ids, which
//! would refer to stored ones.

use lanyard_protocol::{Attachment, Finish};
use serde_json::{Map, Value, json};

use super::draft::{Draft, Kind, inclusive_usage};
use super::history::{Block, Call, Content, Turn, calls};
use super::json::{Json, Lenient, object, set};
use super::{Body, Decode, Job, schema};
use crate::fault::Fault;

const OPTIONS: &[(&str, &str)] = &[
    ("reasoningSummary", "reasoning.summary"),
    ("textVerbosity", "text.verbosity"),
    ("serviceTier", "service_tier"),
    ("parallelToolCalls", "parallel_tool_calls"),
    ("promptCacheKey", "prompt_cache_key"),
    ("promptCacheRetention", "prompt_cache_retention"),
    ("metadata", "metadata"),
    ("user", "user"),
];

pub fn encode<'a>(job: &'a Job) -> Body<'a> {
    let mut input = Vec::with_capacity(job.turns.len() * 3);
    for turn in &job.turns {
        match turn {
            Turn::User(content) => {
                input.push(object! {"role": "user", "content": Json::some(content.iter().map(user_part))})
            }
            Turn::Step(blocks) => input.extend(blocks.iter().filter_map(item).chain(calls(blocks).map(result))),
        }
    }
    let tools = job.tools.iter().map(|tool| {
        let parameters = schema::parameters(tool);
        object! {"type": "function", "name": &tool.name, "description": &tool.description, "parameters": parameters, "strict": false}
    });
    Body {
        settings: settings(job),
        content: object! {"instructions": job.system(), "tools": Json::some(tools), "input": input},
    }
}

fn settings(job: &Job) -> Map<String, Value> {
    let mut settings = Map::new();
    set(&mut settings, "model", job.profile.wire_name.as_str());
    set(&mut settings, "stream", true);
    set(&mut settings, "store", false);
    set(&mut settings, "max_output_tokens", job.max_output().map(|limit| limit.max(16)));
    set(&mut settings, "tool_choice", job.forbids_calls().then_some("none"));
    set(&mut settings, "prompt_cache_key", job.cache_key());
    set(&mut settings, "reasoning.effort", job.effort());
    if job.effort().map_or(job.profile.reasoning, |effort| effort != "none") {
        set(&mut settings, "reasoning.summary", "auto");
        set(&mut settings, "include", ["reasoning.encrypted_content"]);
    } else {
        job.set_sampling(&mut settings, "temperature", "top_p");
    }
    job.set_options(&mut settings, OPTIONS);
    settings
}

fn user_part<'a>(content: &'a Content) -> Json<'a> {
    match content {
        Content::Text(text) => object! {"type": "input_text", "text": text},
        Content::Media(file) => media(file),
    }
}

fn item<'a>(block: &'a Block) -> Option<Json<'a>> {
    Some(match block {
        Block::Text { text, replay } => object! {
            "type": "message",
            "role": "assistant",
            "content": vec![object! {"type": "output_text", "text": text}],
            "phase": replay.and_then(|replay| replay.get("phase")),
        },
        Block::Reasoning { text, replay } => {
            let encrypted = (*replay)?.get("encrypted_content")?;
            let summary = (!text.is_empty()).then(|| object! {"type": "summary_text", "text": *text});
            object! {"type": "reasoning", "summary": Vec::from_iter(summary), "encrypted_content": encrypted}
        }
        Block::Call(call) => {
            object! {"type": "function_call", "call_id": &call.id, "name": &call.name, "arguments": Json::Stringified(call.input)}
        }
    })
}

fn result<'a>(call: &'a Call) -> Json<'a> {
    let text = || object! {"type": "input_text", "text": &call.output};
    let output = match call.media.as_slice() {
        [] => Json::from(&call.output),
        files => Json::some([text()].into_iter().chain(files.iter().map(|file| media(file)))),
    };
    object! {"type": "function_call_output", "call_id": &call.id, "output": output}
}

fn media(file: &Attachment) -> Json<'_> {
    if file.mime.starts_with("image/") {
        object! {"type": "input_image", "image_url": Json::DataUrl(file), "detail": "auto"}
    } else {
        object! {"type": "input_file", "filename": &file.name, "file_data": Json::DataUrl(file)}
    }
}

#[derive(Default)]
pub struct Decoder {
    /// For servers that send no `output_index`: the items' ids, in order.
    ids: Vec<String>,
    finished_items: bool,
}

impl Decode for Decoder {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Fault> {
        Fault::check(event)?;
        let delta = event["delta"].text();
        match event["type"].text().trim_start_matches("response.") {
            "output_item.added" if event["item"]["type"] == "function_call" => {
                draft.call(self.number(event), event["item"]["call_id"].text(), event["item"]["name"].text());
            }
            "output_text.delta" | "refusal.delta" => draft.append(Kind::Text, self.number(event), delta),
            "reasoning_summary_part.added" if event["summary_index"].count() > 0 => {
                draft.append(Kind::Reasoning, self.number(event), "\n\n");
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                draft.append(Kind::Reasoning, self.number(event), delta)
            }
            "function_call_arguments.delta" => draft.append(Kind::Call, self.number(event), delta),
            "output_item.done" => {
                self.finished_items = true;
                finish_item(self.number(event), &event["item"], draft);
            }
            "completed" | "incomplete" | "failed" => self.finish(&event["response"], draft)?,
            // From a gateway that does not stream.
            "" if event["object"] == "response" => self.finish(event, draft)?,
            _ => {}
        }
        Ok(())
    }
}

impl Decoder {
    fn number(&mut self, event: &Value) -> u64 {
        event["output_index"].as_u64().unwrap_or_else(|| {
            let ids = [&event["item_id"], &event["item"]["id"], &event["item"]["call_id"]];
            let id = ids.iter().find_map(|id| id.as_str()).unwrap_or_default();
            self.ids.iter().position(|known| known == id).unwrap_or_else(|| {
                self.ids.push(id.into());
                self.ids.len() - 1
            }) as u64
        })
    }

    fn finish(&self, response: &Value, draft: &mut Draft) -> Result<(), Fault> {
        if response["status"] == "failed" {
            return Err(Fault::in_stream(response));
        }
        if !self.finished_items {
            (0..).zip(response["output"].items()).for_each(|(number, item)| finish_item(number, item, draft));
        }
        let usage = &response["usage"];
        let cache = &usage["input_tokens_details"];
        draft.usage = inclusive_usage(
            usage["input_tokens"].count(),
            cache["cached_tokens"].count(),
            cache["cache_write_tokens"].count(),
            usage["output_tokens"].count(),
            usage["output_tokens_details"]["reasoning_tokens"].count(),
        );
        draft.end(match (response["status"].text(), response["incomplete_details"]["reason"].text()) {
            (_, "content_filter") => Finish::Refusal,
            ("incomplete", _) => Finish::Length,
            _ => Finish::Stop,
        });
        Ok(())
    }
}

/// The finished item has the last word over its deltas.
fn finish_item(number: u64, item: &Value, draft: &mut Draft) {
    let mut write_unless_streamed = |kind, parts: &[&Value], separator: &str| {
        if draft.block(kind, number).text.is_empty() {
            let texts = parts
                .iter()
                .flat_map(|parts| parts.items())
                .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
            draft.append(kind, number, &texts.collect::<Vec<_>>().join(separator));
        }
    };
    match item["type"].text() {
        "message" => {
            write_unless_streamed(Kind::Text, &[&item["content"]], "");
            draft.block(Kind::Text, number).replay = item["phase"].as_str().map(|phase| json!({"phase": phase}));
        }
        "reasoning" => {
            write_unless_streamed(Kind::Reasoning, &[&item["summary"], &item["content"]], "\n\n");
            draft.sign(number, "encrypted_content", item["encrypted_content"].text());
        }
        "function_call" => {
            draft.call(number, item["call_id"].text(), item["name"].text());
            if let Some(arguments) = item["arguments"].as_str().filter(|arguments| !arguments.is_empty()) {
                draft.block(Kind::Call, number).text = arguments.into();
            }
        }
        _ => {}
    }
}
