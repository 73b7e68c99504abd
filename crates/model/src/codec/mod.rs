//! The wire protocols. A codec is pure: turns in and bytes out, then bytes in and a draft out.

mod chat;
mod claude;
mod converse;
mod draft;
mod escape;
mod frames;
mod gemini;
pub mod history;
pub mod json;
mod messages;
mod responses;
mod schema;
#[cfg(test)]
mod tests;

use lanyard_protocol::ToolSpec;
use serde_json::{Map, Value};

pub use chat::{Effort, Quirks, Replay};
pub use draft::{Draft, Kind, Written};

use self::frames::{EventStream, Frames, ServerSent};
use self::history::Turn;
use self::json::{Json, merge, set};
use crate::Request;
use crate::fault::{Cause, Fault};
use crate::profile::Profile;

/// A reply is refused beyond this, which is far more than any model can write.
const LONGEST_REPLY: usize = 256 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Chat,
    Responses,
    Messages,
    Gemini,
    Converse,
}

/// All that a codec needs to write one request.
pub struct Job<'a> {
    pub profile: &'a Profile,
    request: &'a Request<'a>,
    pub tools: &'a [ToolSpec],
    pub turns: Vec<Turn<'a>>,
    /// In the AI SDK's spelling: the model's, under the agent's, under the variant's.
    options: Map<String, Value>,
    /// Whether to mark what should be cached, for models that cache nothing unasked.
    marks_cache: bool,
}

pub struct Body<'a> {
    /// The small fields, which config can override.
    pub settings: Map<String, Value>,
    /// An object with the system prompt, the tools and the conversation.
    content: Json<'a>,
}

impl<'a> Job<'a> {
    pub fn new(profile: &'a Profile, request: &'a Request<'a>, refused: &history::Refused) -> Self {
        // Converse has no way to offer tools and forbid their use.
        let withheld = !profile.tools || (request.text_only && profile.protocol == Protocol::Converse);
        let tools = if withheld { &[] } else { request.tools };
        let mut options = profile.options.clone();
        request.options.into_iter().chain([&profile.variant]).for_each(|over| merge(&mut options, over));
        let turns = history::turns(profile, request, !tools.is_empty(), refused);
        // A request without tools is a one-off, for which writing to the cache would only add cost.
        Self { profile, request, tools, turns, options, marks_cache: !tools.is_empty() && !refused.cache_marks }
    }

    pub fn encode(&self) -> Body<'_> {
        let mut body = match self.profile.protocol {
            Protocol::Chat => chat::encode(self),
            Protocol::Responses => responses::encode(self),
            Protocol::Messages => messages::encode(self),
            Protocol::Gemini => gemini::encode(self),
            Protocol::Converse => converse::encode(self),
        };
        self.profile.bodies.iter().for_each(|over| merge(&mut body.settings, over));
        body.settings.retain(|key, _| !body.content.has(key));
        body
    }

    /// Unset if the model's limit is unknown and the caller has none, which leaves it to the server.
    pub fn max_output(&self) -> Option<u64> {
        // Reasoning counts against the limit, and would use up a short one before the answer began.
        let asked = self.request.max_output.map(|asked| asked + if self.profile.reasoning { 4096 } else { 0 });
        asked.into_iter().chain(self.profile.max_output).min()
    }

    fn system(&self) -> Option<&'a str> {
        Some(self.request.system).filter(|system| !system.trim().is_empty())
    }

    fn effort(&self) -> Option<&str> {
        ["reasoningEffort", "effort"].iter().find_map(|name| self.options.get(*name)?.as_str())
    }

    fn forbids_calls(&self) -> bool {
        self.request.text_only && !self.tools.is_empty()
    }

    fn cache_key(&self) -> Option<&'a str> {
        Some(self.request.session).filter(|session| self.profile.quirks.cache_key && !session.is_empty())
    }

    fn set_sampling(&self, settings: &mut Map<String, Value>, temperature: &str, top_p: &str) {
        if self.profile.sampling {
            set(settings, temperature, self.request.temperature);
            set(settings, top_p, self.request.top_p);
        }
    }

    /// Copies options to their paths on the wire.
    fn set_options(&self, settings: &mut Map<String, Value>, paths: &[(&str, &str)]) {
        for (option, path) in paths {
            set(settings, path, self.options.get(*option).cloned());
        }
    }
}

impl Body<'_> {
    pub fn to_bytes(&self, expected_size: usize) -> Vec<u8> {
        let settings: Vec<_> = self.settings.iter().map(|(key, value)| (key.as_str(), Json::from(value))).collect();
        let content = if let Json::Object(fields) = &self.content { fields.as_slice() } else { &[] };
        let mut bytes = Vec::with_capacity(expected_size);
        json::write_object(settings.iter().chain(content), &mut bytes);
        bytes
    }
}

/// Thinking tokens for an effort, on models that take a budget.
fn thinking_budget(effort: &str) -> u64 {
    match effort {
        "none" => 0,
        "minimal" => 1024,
        "low" => 4096,
        "medium" => 10_000,
        "high" => 16_000,
        _ => 24_576,
    }
}

trait Decode: Send {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Fault>;
}

/// Turns the bytes of a reply, split anywhere, into a [`Draft`].
pub struct Reader {
    frames: Box<dyn Frames>,
    decoder: Box<dyn Decode>,
    received: usize,
}

impl Reader {
    pub fn new(protocol: Protocol) -> Self {
        let server_sent = Box::<ServerSent>::default;
        let (frames, decoder): (Box<dyn Frames>, Box<dyn Decode>) = match protocol {
            Protocol::Chat => (server_sent(), Box::<chat::Decoder>::default()),
            Protocol::Responses => (server_sent(), Box::<responses::Decoder>::default()),
            Protocol::Messages => (server_sent(), Box::<messages::Decoder>::default()),
            Protocol::Gemini => (server_sent(), Box::new(gemini::Decoder)),
            Protocol::Converse => (Box::<EventStream>::default(), Box::new(converse::Decoder)),
        };
        Self { frames, decoder, received: 0 }
    }

    pub fn read(&mut self, bytes: &[u8], draft: &mut Draft) -> Result<(), Fault> {
        self.received += bytes.len();
        if self.received > LONGEST_REPLY {
            return Err(Fault::new(Cause::Refused, "the reply is longer than 256 MB"));
        }
        let decoder = &mut self.decoder;
        let mut is_whole = draft.ended;
        let outcome = self.frames.push(bytes, &mut |event| {
            if !is_whole {
                decoder.event(event, draft)?;
                is_whole = draft.ended;
            }
            Ok(())
        });
        // What follows the end is no part of the reply, even if it arrives in the same piece.
        if is_whole { Ok(()) } else { outcome }
    }

    /// The stream is over. Without the protocol's finish signal that is an interruption.
    pub fn close(&mut self, draft: &mut Draft) -> Result<(), Fault> {
        if !draft.ended {
            let decoder = &mut self.decoder;
            self.frames.close(&mut |event| decoder.event(event, draft))?;
        }
        match draft.finish {
            Some(_) => Ok(()),
            None => Err(Fault::new(Cause::Passing, "the reply broke off")),
        }
    }
}
