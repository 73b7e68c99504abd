//! What a script is made of.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

/// One response of the model: text, tool calls, or a fault.
#[derive(Clone)]
pub struct Reply {
    pub text: String,
    /// Signed or encrypted in the protocols that do so.
    pub reasoning: String,
    /// Tools and their arguments. A string is sent as it is, so it can be broken JSON.
    pub calls: Vec<(String, Value)>,
    pub status: u16,
    pub error: String,
    /// Sent with a status other than 200.
    pub headers: Vec<(String, String)>,
    /// The whole body, in place of one made from the other fields.
    pub raw: Option<String>,
    /// Drops the connection before the stream's finish signal.
    pub cut: bool,
    /// With `cut`: keeps the connection open and silent until the client hangs up.
    pub stall: bool,
    /// Reports that the output limit was reached.
    pub truncated: bool,
    /// The prompt size to report. The default is a quarter of the request's bytes.
    pub prompt_tokens: Option<u64>,
    /// How many of the prompt's tokens to report as read from the cache.
    pub cached_tokens: u64,
    /// Characters in each streamed delta.
    pub chunk: usize,
    /// Between deltas.
    pub pause: Duration,
    /// Runs just before the reply is sent, and may block to hold it back.
    pub before: Option<Arc<dyn Fn() + Send + Sync>>,
}

pub fn say(text: impl Into<String>) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

pub fn call(tool: &str, arguments: Value) -> Reply {
    Reply { calls: vec![(tool.into(), arguments)], ..Reply::default() }
}

pub fn bash(line: impl AsRef<str>) -> Reply {
    call("bash", json!({"command": line.as_ref(), "description": "scripted"}))
}

/// An HTTP error. It asks for an immediate retry, which keeps tests quick.
pub fn fail(status: u16, message: &str) -> Reply {
    Reply { status, error: message.into(), headers: vec![("retry-after-ms".into(), "1".into())], ..Reply::default() }
}

/// Closes the connection without a word.
pub fn hang_up() -> Reply {
    Reply { status: 0, ..Reply::default() }
}

pub fn raw(body: impl Into<String>) -> Reply {
    Reply { raw: Some(body.into()), ..Reply::default() }
}

impl Default for Reply {
    fn default() -> Self {
        Self {
            text: String::new(),
            reasoning: String::new(),
            calls: Vec::new(),
            status: 200,
            error: "scripted failure".into(),
            headers: Vec::new(),
            raw: None,
            cut: false,
            stall: false,
            truncated: false,
            prompt_tokens: None,
            cached_tokens: 0,
            chunk: 64,
            pause: Duration::ZERO,
            before: None,
        }
    }
}

impl Reply {
    /// Adds the text and calls of `other`, so that the calls are made in parallel.
    pub fn and(mut self, other: Reply) -> Self {
        self.text += &other.text;
        self.calls.extend(other.calls);
        self
    }

    pub fn thinking(self, reasoning: &str) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    pub fn cut(self) -> Self {
        Self { cut: true, ..self }
    }

    pub fn stall(self) -> Self {
        Self { cut: true, stall: true, ..self }
    }

    pub fn truncated(self) -> Self {
        Self { truncated: true, ..self }
    }

    pub fn prompt_tokens(self, tokens: u64) -> Self {
        Self { prompt_tokens: Some(tokens), ..self }
    }

    pub fn slow(self, chunk: usize, pause: Duration) -> Self {
        Self { chunk, pause, ..self }
    }

    pub fn before(self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        Self { before: Some(Arc::new(hook)), ..self }
    }
}
