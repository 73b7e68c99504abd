//! Cutting a stream of bytes into JSON events.

use aws_smithy_eventstream::frame::read_message_from;
use serde_json::{Value, json};

use crate::fault::{Cause, Fault, excerpt};

type Emit<'a> = &'a mut dyn FnMut(&Value) -> Result<(), Fault>;

/// Stands for the `[DONE]` line of Chat Completions.
pub const DONE: &str = "[DONE]";

pub trait Frames: Send {
    fn push(&mut self, bytes: &[u8], emit: Emit) -> Result<(), Fault>;

    fn close(&mut self, _emit: Emit) -> Result<(), Fault> {
        Ok(())
    }
}

/// Server-sent events. Unlike a general parser, this keeps the lines that are no field of an event,
/// because that is how plain JSON replies, Gemini's errors and proxies' error pages arrive.
#[derive(Default)]
pub struct ServerSent {
    line: Vec<u8>,
    after_carriage_return: bool,
    data: Vec<u8>,
    stray: Vec<u8>,
}

impl Frames for ServerSent {
    fn push(&mut self, mut bytes: &[u8], emit: Emit) -> Result<(), Fault> {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let ends_crlf = self.after_carriage_return && bytes[end] == b'\n' && end == 0 && self.line.is_empty();
            self.after_carriage_return = bytes[end] == b'\r';
            self.line.extend_from_slice(&bytes[..end]);
            bytes = &bytes[end + 1..];
            if !ends_crlf {
                self.end_line(emit)?;
            }
        }
        self.line.extend_from_slice(bytes);
        Ok(())
    }

    fn close(&mut self, emit: Emit) -> Result<(), Fault> {
        self.keep_line();
        // Some servers leave out the last blank line. Half an event just means that the reply broke off.
        if let Some(event) = parse(&self.data) {
            emit(&event)?;
        }
        match parse(&self.stray) {
            Some(event) => emit(&event),
            None if self.stray.trim_ascii().is_empty() => Ok(()),
            None => Err(unreadable(&self.stray)),
        }
    }
}

impl ServerSent {
    fn end_line(&mut self, emit: Emit) -> Result<(), Fault> {
        if !self.line.is_empty() {
            self.keep_line();
        } else if !self.data.trim_ascii().is_empty() {
            emit(&parse(&self.data).ok_or_else(|| unreadable(&self.data))?)?;
            self.data.clear();
        }
        Ok(())
    }

    fn keep_line(&mut self) {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        // llama.cpp has reported failures in a field named `error`.
        if let Some(error) = line.strip_prefix(b"error:") {
            self.data = [br#"{"error":"#, error, b"}"].concat();
        } else if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if !["event:", "id:", "retry:", ":"].iter().any(|field| line.starts_with(field.as_bytes())) {
            self.stray.extend_from_slice(line);
            self.stray.push(b'\n');
        }
        self.line.clear();
    }
}

fn parse(data: &[u8]) -> Option<Value> {
    let data = String::from_utf8_lossy(data);
    if data.trim() == DONE { Some(DONE.into()) } else { serde_json::from_str(&data).ok() }
}

fn unreadable(bytes: &[u8]) -> Fault {
    Fault::new(
        Cause::Passing,
        format!("the reply is not what a model sends: {}", excerpt(&String::from_utf8_lossy(bytes))),
    )
}

/// AWS's binary frames. Each becomes `{"type": ..., "body": ...}`, or `{"error": ...}`.
#[derive(Default)]
pub struct EventStream {
    pending: Vec<u8>,
}

const LONGEST_FRAME: usize = 25 << 20;

impl Frames for EventStream {
    fn push(&mut self, bytes: &[u8], emit: Emit) -> Result<(), Fault> {
        self.pending.extend_from_slice(bytes);
        let mut rest = self.pending.as_slice();
        while let Some(length) = rest.first_chunk().map(|length| u32::from_be_bytes(*length) as usize) {
            if length > LONGEST_FRAME {
                return Err(unreadable(rest));
            }
            let Some((frame, after)) = rest.split_at_checked(length) else { break };
            emit(&read_frame(frame)?)?;
            rest = after;
        }
        let used = self.pending.len() - rest.len();
        self.pending.drain(..used);
        Ok(())
    }
}

fn read_frame(frame: &[u8]) -> Result<Value, Fault> {
    let damaged = |error| Fault::new(Cause::Passing, format!("the reply is damaged: {error}"));
    let message = read_message_from(frame).map_err(damaged)?;
    let header = |name: &str| {
        let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
        Some(header.value().as_string().ok()?.as_str())
    };
    let body = parse(message.payload()).unwrap_or_default();
    Ok(match header(":exception-type").or(header(":error-code")) {
        Some(kind) => {
            json!({"error": {"type": kind, "message": body["message"].as_str().or(header(":error-message"))}})
        }
        None => json!({"type": header(":event-type"), "body": body}),
    })
}
