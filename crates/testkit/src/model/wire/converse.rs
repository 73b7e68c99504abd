//! Amazon Bedrock Converse, hosting Claude.

use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use serde_json::{Value, json};

use super::*;

pub fn read(body: &Value, request: &mut Request) -> Checked {
    request.model = request.path.rsplit('/').nth(1).unwrap_or_default().into();
    request.system = text_of(&body["system"]);
    for tool in list(&body["toolConfig"]["tools"]) {
        let spec = &tool["toolSpec"];
        require!(spec["description"] != "", "a tool's description must not be empty");
        offer_tool(request, &spec["name"], &spec["inputSchema"]["json"])?;
    }
    let mut marks = list(&body["system"]).iter().filter(|block| block.get("cachePoint").is_some()).count();
    let mut documents = HashSet::new();
    for (position, message) in list(&body["messages"]).iter().enumerate() {
        let role = ["user", "assistant"][position % 2];
        require!(message["role"] == role, "roles must alternate, starting with the user");
        require!(!list(&message["content"]).is_empty(), "a message has no content");
        for block in list(&message["content"]) {
            marks += usize::from(block.get("cachePoint").is_some());
            read_block(block, role == "user", &mut documents, &mut request.items)?;
        }
    }
    let calls = request.items.iter().any(|item| matches!(item, Item::Call { .. }));
    require!(!calls || !request.tools.is_empty(), "toolConfig must be defined when using toolUse blocks");
    require!(marks <= 4, "at most 4 blocks may be cache points");
    require!(request.headers.contains_key("authorization"), "the request is not signed");
    let (thinking, inference) = (&body["additionalModelRequestFields"]["thinking"], &body["inferenceConfig"]);
    messages::check_thinking(thinking, &inference["maxTokens"], &inference["temperature"], request)?;
    known_fields(body, "system messages inferenceConfig toolConfig additionalModelRequestFields guardrailConfig")
}

fn read_block(block: &Value, from_user: bool, documents: &mut HashSet<String>, items: &mut Vec<Item>) -> Checked {
    let (kind, inner) = block.as_object().and_then(|block| block.iter().next()).ok_or("a block is empty")?;
    match (kind.as_str(), from_user) {
        ("cachePoint", _) => {}
        ("text", _) => {
            let text = string(inner);
            require!(!text.trim().is_empty(), "a text block is blank");
            items.push(if from_user { Item::User(text) } else { Item::Assistant(text) });
        }
        ("image", true) => items.push(Item::Media(format!("image/{}", string(&inner["format"])))),
        ("document", true) => {
            let name = string(&inner["name"]);
            let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || " -()[]".contains(c));
            require!(plain && documents.insert(name), "a document's name must be plain and unique");
            items.push(Item::Media(format!("application/{}", string(&inner["format"]))));
        }
        ("reasoningContent", false) => {
            let reasoning = &inner["reasoningText"];
            items
                .push(Item::Reasoning { text: string(&reasoning["text"]), signature: string(&reasoning["signature"]) });
        }
        ("toolUse", false) => {
            let id = string(&inner["toolUseId"]);
            require!(is_name(&id, 64), "`{id}` is not a valid toolUseId");
            items.push(Item::Call { id, name: string(&inner["name"]), arguments: inner["input"].to_string() });
        }
        ("toolResult", true) => {
            items.push(Item::Result { id: string(&inner["toolUseId"]), text: text_of(&inner["content"]) });
            for block in list(&inner["content"]).iter().filter(|block| block.get("text").is_none()) {
                read_block(block, true, documents, items)?;
            }
        }
        _ => return Err(format!("a `{kind}` block is not allowed here")),
    }
    Ok(())
}

/// Each event is an object with its type as the only key.
pub fn events(answer: &Answer) -> Events {
    let reply = answer.reply;
    let mut blocks: Vec<(Option<Value>, Vec<Value>)> = Vec::new();
    if !reply.reasoning.is_empty() {
        let pieces = answer.pieces(&reply.reasoning).into_iter().map(|text| json!({"text": text}));
        let deltas = pieces.chain([json!({"signature": answer.bound_signature()})]);
        blocks.push((None, deltas.map(|delta| json!({"reasoningContent": delta})).collect()));
    }
    if !reply.text.is_empty() {
        blocks.push((None, answer.pieces(&reply.text).iter().map(|text| json!({"text": text})).collect()));
    }
    for (id, name, arguments) in answer.calls("tooluse") {
        let deltas = answer.pieces(&arguments).iter().map(|input| json!({"toolUse": {"input": input}})).collect();
        blocks.push((Some(json!({"toolUse": {"toolUseId": id, "name": name}})), deltas));
    }
    let mut events = vec![json!({"messageStart": {"role": "assistant"}})];
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        events.extend(start.map(|start| json!({"contentBlockStart": {"contentBlockIndex": index, "start": start}})));
        events.extend(
            deltas.iter().map(|delta| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}})),
        );
        events.push(json!({"contentBlockStop": {"contentBlockIndex": index}}));
    }
    let usage = json!({
        "inputTokens": answer.prompt_tokens() - reply.cached_tokens,
        "cacheReadInputTokens": reply.cached_tokens,
        "outputTokens": OUTPUT_TOKENS,
        "totalTokens": answer.prompt_tokens() + OUTPUT_TOKENS,
    });
    let stop = json!({"messageStop": {"stopReason": answer.finish(["max_tokens", "tool_use", "end_turn"])}});
    (events, vec![stop, json!({"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}})])
}

/// An event, or an exception if its key ends in `Exception`, as AWS frames it.
pub fn event_stream_frame(event: &Value) -> Vec<u8> {
    let (kind, payload) = event.as_object().unwrap().iter().next().unwrap();
    let (class, label) =
        if kind.ends_with("Exception") { ("exception", ":exception-type") } else { ("event", ":event-type") };
    let headers = [(":message-type", class), (label, kind), (":content-type", "application/json")];
    let headers = headers.map(|(name, value)| Header::new(name, HeaderValue::String(value.to_owned().into())));
    let mut frame = Vec::new();
    let message = Message::new_from_parts(headers.into(), payload.to_string());
    aws_smithy_eventstream::frame::write_message_to(&message, &mut frame).unwrap();
    frame
}
