//! Amazon Bedrock Converse.

use lanyard_protocol::{Attachment, Finish, Usage};
use serde_json::{Map, Value};

use super::claude::{self, Dialogue};
use super::draft::{Draft, Kind};
use super::history::{Block, Content, Turn, calls};
use super::json::{Json, Lenient, object, set};
use super::{Body, Decode, Job, schema};
use crate::fault::Fault;

pub fn encode<'a>(job: &'a Job) -> Body<'a> {
    let mut dialogue = Dialogue::default();
    let mut documents = 0;
    for turn in &job.turns {
        match turn {
            Turn::User(content) => dialogue.push(
                "user",
                content.iter().map(|content| match content {
                    Content::Text(text) => object! {"text": text},
                    Content::Media(file) => media(file, &mut documents),
                }),
            ),
            Turn::Step(blocks) => {
                dialogue.push("assistant", blocks.iter().filter_map(assistant_block));
                for call in calls(blocks) {
                    let mut content = vec![object! {"text": &call.output}];
                    content.extend(call.media.iter().map(|file| media(file, &mut documents)));
                    let status = (call.failed && job.profile.is_claude()).then_some("error");
                    let result = object! {"toolUseId": &call.id, "content": content, "status": status};
                    dialogue.push("user", [object! {"toolResult": result}]);
                }
            }
        }
    }
    let mut system: Vec<_> = job.system().map(|text| object! {"text": text}).into_iter().collect();
    // Other models refuse cache points.
    if job.marks_cache && job.profile.is_claude() {
        for blocks in dialogue.last_two_from_user().chain([&mut system]).filter(|blocks| !blocks.is_empty()) {
            blocks.push(object! {"cachePoint": object! {"type": "default"}});
        }
    }
    let tools = job.tools.iter().map(|tool| {
        let description = Some(&tool.description).filter(|description| !description.is_empty());
        let input = object! {"json": schema::parameters(tool)};
        object! {"toolSpec": object! {"name": &tool.name, "description": description, "inputSchema": input}}
    });
    let tools = (!job.tools.is_empty()).then(|| object! {"tools": Json::some(tools)});
    let content = object! {"toolConfig": tools, "system": Json::some(system), "messages": dialogue.into_json()};
    Body { settings: settings(job), content }
}

fn settings(job: &Job) -> Map<String, Value> {
    let mut settings = Map::new();
    let (mut extra, mut max_output) = (Map::new(), job.max_output());
    if job.profile.is_claude() {
        (extra, max_output) = (claude::thinking_settings(job), Some(claude::max_output(job)));
    } else {
        set(&mut extra, "reasoning_effort", job.effort());
    }
    set(&mut settings, "inferenceConfig.maxTokens", max_output);
    if !claude::thinks(&extra) {
        job.set_sampling(&mut settings, "inferenceConfig.temperature", "inferenceConfig.topP");
    }
    const EXTRA: &str = "additionalModelRequestFields";
    set(&mut settings, EXTRA, Some(extra).filter(|extra| !extra.is_empty()));
    job.set_options(&mut settings, &[(EXTRA, EXTRA), ("guardrailConfig", "guardrailConfig")]);
    settings
}

fn assistant_block<'a>(block: &'a Block) -> Option<Json<'a>> {
    Some(match block {
        Block::Text { text, .. } => object! {"text": text},
        Block::Reasoning { text, replay } => {
            let reasoning = match (*replay)?.get("redacted") {
                Some(data) => object! {"redactedContent": data},
                None => object! {"reasoningText": object! {"text": *text, "signature": (*replay)?.get("signature")?}},
            };
            object! {"reasoningContent": reasoning}
        }
        Block::Call(call) => {
            object! {"toolUse": object! {"toolUseId": &call.id, "name": &call.name, "input": call.input}}
        }
    })
}

/// Documents are numbered because their names must be plain and unique.
fn media<'a>(file: &'a Attachment, documents: &mut usize) -> Json<'a> {
    let source = object! {"bytes": &file.base64};
    if let Some(format) = file.mime.strip_prefix("image/") {
        return object! {"image": object! {"format": format, "source": source}};
    }
    *documents += 1;
    object! {"document": object! {"format": "pdf", "name": format!("Document {documents}"), "source": source}}
}

pub struct Decoder;

impl Decode for Decoder {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Fault> {
        Fault::check(event)?;
        let body = &event["body"];
        let (index, delta) = (body["contentBlockIndex"].count(), &body["delta"]);
        match event["type"].text() {
            "contentBlockStart" => {
                if let Some(call) = body["start"].get("toolUse") {
                    draft.call(index, call["toolUseId"].text(), call["name"].text());
                }
            }
            "contentBlockDelta" => {
                let reasoning = &delta["reasoningContent"];
                draft.append(Kind::Text, index, delta["text"].text());
                draft.append(Kind::Call, index, delta["toolUse"]["input"].text());
                draft.append(Kind::Reasoning, index, reasoning["text"].text());
                draft.sign(index, "signature", reasoning["signature"].text());
                draft.sign(index, "redacted", reasoning["redactedContent"].text());
            }
            "messageStop" => draft.finish = Some(claude::finish(&body["stopReason"])?),
            "metadata" => {
                let usage = &body["usage"];
                draft.usage = Usage {
                    input: usage["inputTokens"].count(),
                    output: usage["outputTokens"].count(),
                    reasoning: 0,
                    cache_read: usage["cacheReadInputTokens"].count(),
                    cache_write: usage["cacheWriteInputTokens"].count(),
                };
                if draft.finish.is_some() {
                    draft.end(Finish::Stop);
                }
            }
            _ => {}
        }
        Ok(())
    }
}
