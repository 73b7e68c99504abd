//! Serves the recording as a Chat Completions model on loopback, so the real provider code runs too.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::routing::post;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use lanyard_protocol::ascending_id;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::recording::{Recording, Reply};

const WORD_TIME: Duration = Duration::from_millis(12);

/// Returns the base URL. Its path cannot be guessed, so nobody else on the machine can move the tour on.
pub async fn serve(recording: Arc<Recording>) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, secret) = (listener.local_addr()?, ascending_id("tour"));
    let routes = Router::new().route(&format!("/{secret}/chat/completions"), post(complete)).with_state(recording);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(format!("http://{address}/{secret}"))
}

async fn complete(State(recording): State<Arc<Recording>>, Json(request): Json<Value>) -> impl IntoResponse {
    let last = request["messages"].as_array().and_then(|messages| messages.last()).unwrap_or(&Value::Null);
    let Reply { text, calls } = match request["tools"].is_array() {
        true => recording.reply(last["content"].as_str().filter(|_| last["role"] == "tool")),
        false => Recording::aside(),
    };
    let finish = if calls.is_empty() { "stop" } else { "tool_calls" };
    let words = text.split_inclusive(' ').map(|word| json!({"content": word}));
    let calls = calls.into_iter().enumerate().map(|(index, (name, arguments))| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"tool_calls": [{"index": index, "id": ascending_id("call"), "type": "function", "function": function}]})
    });
    let chunks = words.chain(calls).map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}).to_string());
    let usage = json!({"prompt_tokens": request.to_string().len() / 4, "completion_tokens": text.len() / 4});
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage});
    Sse::new(stream::iter(chunks.chain([end.to_string(), "[DONE]".into()])).then(|data| async move {
        tokio::time::sleep(WORD_TIME).await;
        Ok::<_, Infallible>(Event::default().data(data))
    }))
}
