//! Google Gemini, direct or through Vertex.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::*;

pub fn read(body: &Value, request: &mut Request) -> Checked {
    request.model = model_in_path(&request.path);
    request.system = text_of(&body["systemInstruction"]["parts"]);
    for tool in list(&body["tools"][0]["functionDeclarations"]) {
        known_fields(tool, "name description parametersJsonSchema")?;
        offer_tool(request, &tool["name"], &tool["parametersJsonSchema"])?;
    }
    let contents = list(&body["contents"]);
    let asks = |content: &Value| content["role"] == "user" && !text_of(&content["parts"]).is_empty();
    let current_turn = contents.iter().rposition(asks).unwrap_or(0);
    // Calls need no ids here: results follow in the same order.
    let mut open = VecDeque::new();
    for (position, content) in contents.iter().enumerate() {
        let (parts, from_user) = (list(&content["parts"]), content["role"] == "user");
        require!(!parts.is_empty() && (from_user || content["role"] == "model"), "a content needs a role and parts");
        let results = parts.iter().filter(|part| part.get("functionResponse").is_some()).count();
        require!(results == 0 || results == parts.len(), "function responses must have a content to themselves");
        for part in parts {
            read_part(part, from_user, &mut open, request)?;
        }
        require!(!from_user || open.is_empty(), "there must be as many function responses as calls");
        let first_call = parts.iter().find(|part| part.get("functionCall").is_some());
        let signed = first_call.is_none_or(|part| part.get("thoughtSignature").is_some());
        require!(signed || position < current_turn, "a function call is missing a thought_signature");
    }
    require!(request.path.ends_with("?alt=sse"), "alt=sse is required for a stream");
    known_fields(body, "contents systemInstruction tools toolConfig generationConfig safetySettings continuationToken")
}

fn read_part(part: &Value, from_user: bool, open: &mut VecDeque<(String, String)>, request: &mut Request) -> Checked {
    let signature = string(&part["thoughtSignature"]);
    if !signature.is_empty() && signature != "skip_thought_signature_validator" {
        require!(signature == sealed(request), "Invalid thought signature");
        request.items.push(Item::Reasoning { text: String::new(), signature });
    }
    let media = |part: &Value| Item::Media(string(&part["inlineData"]["mimeType"]));
    if let Some(call) = part.get("functionCall") {
        let (id, name) = (format!("position-{}", request.items.len()), string(&call["name"]));
        open.push_back((id.clone(), name.clone()));
        request.items.push(Item::Call { id, name, arguments: call["args"].to_string() });
    } else if let Some(result) = part.get("functionResponse") {
        let (id, name) = open.pop_front().ok_or("a function response follows no call")?;
        let response = &result["response"];
        require!(result["name"] == name && response.is_object(), "the function response does not answer {name}");
        require!(result.get("id").is_none() || !request.path.contains("/projects/"), "Vertex takes no call ids");
        request.items.push(Item::Result { id, text: string(response.get("output").unwrap_or(&response["error"])) });
        request.items.extend(list(&result["parts"]).iter().map(media));
    } else if part.get("inlineData").is_some() {
        request.items.push(media(part));
    } else {
        let text = string(&part["text"]);
        require!(!text.is_empty() || part.get("thoughtSignature").is_some(), "a part has no data");
        request.items.push(if from_user { Item::User(text) } else { Item::Assistant(text) });
    }
    Ok(())
}

pub fn events(answer: &Answer) -> Events {
    let Answer { reply, request, .. } = answer;
    let event = |part: Value| json!({"candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}}]});
    let thoughts = answer.pieces(&reply.reasoning).into_iter().map(|text| json!({"text": text, "thought": true}));
    let mut parts: Vec<Value> =
        thoughts.chain(answer.pieces(&reply.text).iter().map(|text| json!({"text": text}))).collect();
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let mut part = json!({"functionCall": {"name": name, "args": arguments}});
        if index == 0 {
            part["thoughtSignature"] = sealed(request).into();
        }
        parts.push(part);
    }
    let signs_text = reply.calls.is_empty() && !reply.reasoning.is_empty();
    let mut last =
        event(if signs_text { json!({"text": "", "thoughtSignature": sealed(request)}) } else { json!({"text": ""}) });
    last["candidates"][0]["finishReason"] = answer.finish(["MAX_TOKENS", "STOP", "STOP"]).into();
    last["usageMetadata"] = json!({
        "promptTokenCount": answer.prompt_tokens(),
        "cachedContentTokenCount": reply.cached_tokens,
        "candidatesTokenCount": OUTPUT_TOKENS - answer.reasoning_tokens(),
        "thoughtsTokenCount": answer.reasoning_tokens(),
        "totalTokenCount": answer.prompt_tokens() + OUTPUT_TOKENS,
    });
    (parts.into_iter().map(event).collect(), vec![last])
}
