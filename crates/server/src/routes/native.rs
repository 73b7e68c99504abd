//! Lanyard's own commands and events as they are, for `attach`. Their shapes change between versions.

use axum::body::Bytes;
use axum::http::Method;
use futures::StreamExt;
use lanyard_protocol::{Command, Reply, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::events::EventStream;
use crate::api::{Context, NoInput, Table};
use crate::project::frame;

pub const COMMAND_PATH: &str = "/lanyard/command";
pub const EVENTS_PATH: &str = "/lanyard/event";

pub fn add(table: &mut Table) {
    table.add(Method::POST, COMMAND_PATH, "Send a command in Lanyard's own, unstable format", command);
    table.add(Method::GET, EVENTS_PATH, "Follow events in Lanyard's own, unstable format", events);
}

#[derive(Deserialize, JsonSchema)]
struct NativeCommand(#[schemars(with = "Value")] Command);

#[derive(Serialize, JsonSchema)]
struct NativeReply(#[schemars(with = "Value")] Result<Reply>);

async fn command(context: Context, NativeCommand(command): NativeCommand) -> Result<NativeReply> {
    // A project that does not open is part of the reply too, so that the error keeps its kind.
    Ok(NativeReply(async { context.project().await?.client.0.send(command).await }.await))
}

/// Straight from the engine, so that the stream starts exactly where the subscription does. The engine
/// bounds what a slow client holds.
async fn events(context: Context, _: NoInput) -> Result<EventStream<Value>> {
    let events = context.project().await?.client.subscribe().await?;
    Ok(EventStream::new(events.map(|event| frame(&event)), || Bytes::from_static(b":\n\n")))
}
