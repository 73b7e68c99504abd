//! A reply while it is being streamed.

use std::collections::HashMap;

use lanyard_protocol::{Finish, Usage};
use serde_json::Value;

use crate::Progress;

/// Text, reasoning or a call, as the model wrote it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Written {
    pub kind: Kind,
    /// For a call, its arguments.
    pub text: String,
    pub id: String,
    pub name: String,
    pub replay: Option<Value>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    #[default]
    Text,
    Reasoning,
    Call,
}

/// Blocks are addressed by their kind and a number of the decoder's choosing, and are kept in the
/// order in which they first appeared.
pub struct Draft<'a> {
    pub blocks: Vec<Written>,
    positions: HashMap<(Kind, u64), usize>,
    /// Set once the reply is known to be whole.
    pub finish: Option<Finish>,
    /// Nothing more is to come, not even usage.
    pub ended: bool,
    pub usage: Usage,
    /// In US dollars, if the provider says.
    pub cost: Option<f64>,
    /// Gemini's token for fetching the rest of the reply.
    pub continuation: Option<String>,
    progress: &'a mut (dyn FnMut(Progress<'_>) + Send),
}

impl<'a> Draft<'a> {
    pub fn new(progress: &'a mut (dyn FnMut(Progress<'_>) + Send)) -> Self {
        Self {
            blocks: Vec::new(),
            positions: HashMap::new(),
            finish: None,
            ended: false,
            usage: Usage::default(),
            cost: None,
            continuation: None,
            progress,
        }
    }

    pub(super) fn block(&mut self, kind: Kind, number: u64) -> &mut Written {
        let position = *self.positions.entry((kind, number)).or_insert_with(|| {
            self.blocks.push(Written { kind, ..Written::default() });
            self.blocks.len() - 1
        });
        &mut self.blocks[position]
    }

    pub(super) fn append(&mut self, kind: Kind, number: u64, delta: &str) {
        if delta.is_empty() {
            return;
        }
        self.block(kind, number).text.push_str(delta);
        match kind {
            Kind::Text => (self.progress)(Progress::Text(delta)),
            Kind::Reasoning => (self.progress)(Progress::Reasoning(delta)),
            Kind::Call => {}
        }
    }

    /// The first id and the first name that are not blank stand.
    pub(super) fn call(&mut self, number: u64, id: &str, name: &str) {
        let call = self.block(Kind::Call, number);
        if call.id.is_empty() {
            call.id = id.trim().into();
        }
        if call.name.is_empty() && !name.is_empty() {
            call.name = name.into();
            (self.progress)(Progress::Call { name });
        }
    }

    /// Adds to a string that a reasoning block must be sent back with.
    pub(super) fn sign(&mut self, number: u64, field: &str, fragment: &str) {
        if !fragment.is_empty() {
            extend(&mut self.block(Kind::Reasoning, number).replay.get_or_insert_default()[field], fragment);
        }
    }

    pub(super) fn end(&mut self, finish: Finish) {
        self.finish.get_or_insert(finish);
        self.ended = true;
    }
}

pub fn extend(string: &mut Value, fragment: &str) {
    match string {
        Value::String(string) => string.push_str(fragment),
        other => *other = fragment.into(),
    }
}

/// Usage from a provider that counts cached tokens within the prompt, and reasoning within the output.
pub fn inclusive_usage(prompt: u64, cache_read: u64, cache_write: u64, output: u64, reasoning: u64) -> Usage {
    let reasoning = reasoning.min(output);
    Usage {
        input: prompt.saturating_sub(cache_read + cache_write),
        output: output - reasoning,
        reasoning,
        cache_read,
        cache_write,
    }
}
