use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::BoxStream;

use crate::{Call, Command, Error, ErrorKind, Event, Reply, Result};

/// Events from the moment of subscribing. The engine never waits for a subscriber: the stream of one
/// that falls far behind ends, and it must subscribe and fetch again.
pub type Events = BoxStream<'static, Arc<Event>>;

/// One project's engine, in this process or across the network.
pub trait Backend: Send + Sync {
    fn send(&self, command: Command) -> BoxFuture<'_, Result<Reply>>;
    fn subscribe(&self) -> BoxFuture<'_, Result<Events>>;
}

/// All that a front end knows of the engine.
#[derive(Clone)]
pub struct Client(pub Arc<dyn Backend>);

impl Client {
    pub async fn call<C: Call>(&self, command: C) -> Result<C::Reply> {
        let reply = self.0.send(command.into()).await?;
        C::reply(reply).ok_or_else(|| Error::new(ErrorKind::Internal, "The engine answered a different command."))
    }

    pub async fn subscribe(&self) -> Result<Events> {
        self.0.subscribe().await
    }
}
