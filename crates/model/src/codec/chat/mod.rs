//! OpenAI Chat Completions, and the many servers that speak a dialect of it.

mod decode;
mod encode;

pub use decode::Decoder;
pub use encode::encode;

/// How a server differs from the common dialect. The table of providers holds one for each.
#[derive(Debug, Clone, Copy)]
pub struct Quirks {
    pub max_output_field: &'static str,
    /// Whether usage has to be asked for with `stream_options`.
    pub asks_for_usage: bool,
    pub replay: Replay,
    pub effort: Effort,
    /// JSON that a reasoning model's requests start from.
    pub reasoning_settings: Option<&'static str>,
    /// The user may not speak directly after a tool's result.
    pub answers_results: bool,
    /// Whether the session's id is sent as `prompt_cache_key`.
    pub cache_key: bool,

    pub narrow_schemas: bool,
    /// Whether options that Lanyard does not know are sent as they are.
    pub passes_options: bool,
}

impl Quirks {
    pub const COMMON: Self = Self {
        max_output_field: "max_tokens",
        asks_for_usage: true,
        replay: Replay::Field("reasoning_content"),
        effort: Effort::Field,
        reasoning_settings: None,
        answers_results: false,
        cache_key: false,

        narrow_schemas: false,
        passes_options: true,
    };
}

impl Default for Quirks {
    fn default() -> Self {
        Self::COMMON
    }
}

/// How a step's reasoning is sent back.
#[derive(Debug, Clone, Copy)]
pub enum Replay {
    Never,
    Field(&'static str),
    /// `reasoning_content` on every step, even if it is empty.
    Required,
    /// OpenRouter's `reasoning_details`.
    Details,
    /// Mistral's `thinking` part in `content`.
    Part,
}

/// How the reasoning effort is asked for.
#[derive(Debug, Clone, Copy)]
pub enum Effort {
    /// `reasoning_effort`.
    Field,
    /// `reasoning.effort`.
    Nested,
    /// `thinking.type` turns reasoning on or off, and `reasoning_effort` tunes it.
    Switched,
}
