//! From what a model wrote to the parts of a message, mending its calls where there is only one
//! reading. This comes before the permission check, so what is judged is what runs.

mod arguments;
mod markup;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use lanyard_protocol::{Finish, Part, ToolCall, ToolSpec, ToolStatus};
use serde_json::Value;

use crate::Request;
use crate::codec::{Kind, Written};

const CUT_OFF: &str = "Not run: your reply reached its output limit, so this call may be incomplete. \
    Make it again, in smaller pieces if it is long.";
const REFUSED: &str = "Not run: the provider stopped this reply.";

pub fn parts(mut blocks: Vec<Written>, finish: Finish, request: &Request) -> (Vec<Part>, Finish) {
    blocks.retain(says_something);
    let calls = |blocks: &[Written]| blocks.iter().any(|block| block.kind == Kind::Call);
    if !calls(&blocks) && !request.tools.is_empty() && !request.text_only {
        markup::extract_calls(&mut blocks, request.tools);
        blocks.retain(says_something);
    }
    let finish = if finish == Finish::Stop && calls(&blocks) { Finish::ToolCalls } else { finish };
    let earlier = request.messages.iter().flat_map(|message| message.calls());
    let reused = earlier.filter(|call| blocks.iter().any(|block| block.id == call.id));
    let mut taken: HashSet<String> = reused.map(|call| call.id.clone()).collect();
    let parts = blocks.into_iter().map(|block| match block.kind {
        Kind::Text => Part::Text { text: block.text, replay: block.replay },
        Kind::Reasoning => Part::Reasoning { text: block.text, replay: block.replay },
        Kind::Call => Part::Tool(Box::new(call(block, finish, request.tools, &mut taken))),
    });
    (parts.collect(), finish)
}

/// Reasoning may be no more than its signature, and a call no more than its name.
fn says_something(block: &Written) -> bool {
    !block.text.trim().is_empty() || !block.name.is_empty() || (block.kind == Kind::Reasoning && block.replay.is_some())
}

fn call(written: Written, finish: Finish, tools: &[ToolSpec], taken: &mut HashSet<String>) -> ToolCall {
    let tool = find_tool(&written.name, tools);
    let (mut input, unreadable) = match arguments::parse(&written.text) {
        Ok(input) => (input, None),
        Err(why) => (Value::String(written.text), Some(why)),
    };
    if let Some(tool) = tool.filter(|_| unreadable.is_none()) {
        arguments::coerce(&mut input, &tool.parameters);
    }
    let failure = match finish {
        Finish::Length => Some(CUT_OFF.into()),
        Finish::Refusal => Some(REFUSED.into()),
        _ => unreadable
            .map(|why| format!("Not run: the arguments are not a valid JSON object ({why}). Call the tool again.")),
    };
    let keeps_id = !written.id.is_empty() && taken.insert(written.id.clone());
    ToolCall {
        id: if keeps_id { written.id } else { std::iter::repeat_with(fastrand::alphanumeric).take(9).collect() },
        name: tool.map_or(written.name, |tool| tool.name.clone()),
        input,
        replay: written.replay,
        status: if failure.is_some() { ToolStatus::Failed } else { ToolStatus::Pending },
        output: failure.unwrap_or_default(),
        ..ToolCall::default()
    }
}

fn find_tool<'a>(name: &str, tools: &'a [ToolSpec]) -> Option<&'a ToolSpec> {
    // Models put the tool in a namespace, or leak a control token after it.
    let bare = name.split("<|").next().unwrap_or(name).trim();
    let bare = ["functions.", "default_api.", "default_api:"]
        .iter()
        .find_map(|space| bare.strip_prefix(space))
        .unwrap_or(bare);
    tools
        .iter()
        .find(|tool| tool.name == bare)
        .or_else(|| only(tools.iter().filter(|tool| same_name(&tool.name, bare))))
}

/// Equal apart from case, `_` and `-`.
fn same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !matches!(c, '_' | '-')).map(|c| c.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

fn only<T>(mut candidates: impl Iterator<Item = T>) -> Option<T> {
    candidates.next().filter(|_| candidates.next().is_none())
}
