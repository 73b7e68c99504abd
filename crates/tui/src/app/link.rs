//! Talking to the engine without waiting for it. A call is started with what to do with its reply.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use lanyard_protocol::{Call, Client, Event, Events, Level, Result};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep};

use super::{App, Effect};

/// Events are taken in batches this far apart, so a stream costs a frame for each batch, not each event.
const FRAME: Duration = Duration::from_millis(40);
const LARGEST_BATCH: usize = 4096;
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(5);

type Then = Box<dyn FnOnce(&mut App)>;

pub struct Link {
    pub client: Client,
    events: Option<Events>,
    rest: Pin<Box<Sleep>>,
    /// Calls that change something. Each starts when the one before has ended.
    ordered: VecDeque<LocalBoxFuture<'static, Then>>,
    unordered: FuturesUnordered<LocalBoxFuture<'static, Then>>,
    pub is_lost: bool,
}

#[derive(Default)]
struct Arrivals {
    events: Vec<Arc<Event>>,
    stream_ended: bool,
    reply: Option<Then>,
}

impl Link {
    pub fn new(client: Client) -> Self {
        let rest = Box::pin(sleep(Duration::ZERO));
        Self {
            client,
            events: None,
            rest,
            ordered: VecDeque::new(),
            unordered: FuturesUnordered::new(),
            is_lost: false,
        }
    }

    /// Whether the engine has heard of every change that was made here.
    pub fn is_settled(&self) -> bool {
        self.ordered.is_empty()
    }

    fn poll(&mut self, context: &mut Context) -> Poll<Arrivals> {
        let mut arrivals = Arrivals::default();
        if let Some(Poll::Ready(then)) = self.ordered.front_mut().map(|call| call.poll_unpin(context)) {
            self.ordered.pop_front();
            arrivals.reply = Some(then);
        } else if let Poll::Ready(then) = self.unordered.poll_next_unpin(context) {
            arrivals.reply = then;
        }
        // A reply comes after the events that came before it, or a fetched text would get them twice.
        let is_due = arrivals.reply.is_some() || self.rest.poll_unpin(context).is_ready();
        while let Some(events) = self.events.as_mut().filter(|_| is_due && arrivals.events.len() < LARGEST_BATCH) {
            match events.poll_next_unpin(context) {
                Poll::Ready(Some(event)) => arrivals.events.push(event),
                Poll::Ready(None) => (self.events, arrivals.stream_ended) = (None, true),
                Poll::Pending => break,
            }
        }
        if !arrivals.events.is_empty() {
            self.rest.as_mut().reset(Instant::now() + FRAME);
        }
        if arrivals.events.is_empty() && !arrivals.stream_ended && arrivals.reply.is_none() {
            Poll::Pending
        } else {
            Poll::Ready(arrivals)
        }
    }
}

impl App {
    /// Waits for events or a reply, and applies them. It is safe to cancel.
    pub async fn receive(&mut self) {
        let Arrivals { events, stream_ended, reply } = unconstrained(poll_fn(|context| self.link.poll(context))).await;
        events.iter().for_each(|event| self.apply(event));
        if let Some(then) = reply {
            then(self);
        }
        if stream_ended {
            self.reconnect(Duration::from_millis(50));
        }
    }

    /// A call that changes nothing. A failure is shown.
    pub(super) fn fetch<C: Call + 'static>(&mut self, call: C, then: impl FnOnce(&mut Self, C::Reply) + 'static) {
        self.try_fetch(call, reported(then));
    }

    pub(super) fn try_fetch<C: Call + 'static>(
        &mut self,
        call: C,
        then: impl FnOnce(&mut Self, Result<C::Reply>) + 'static,
    ) {
        let client = self.link.client.clone();
        self.after(async move { client.call(call).await }, then);
    }

    /// A call that must reach the engine after all earlier ones of its kind. A failure is shown.
    pub(super) fn send<C: Call + 'static>(&mut self, call: C, then: impl FnOnce(&mut Self, C::Reply) + 'static) {
        self.try_send(call, reported(then));
    }

    pub(super) fn try_send<C: Call + 'static>(
        &mut self,
        call: C,
        then: impl FnOnce(&mut Self, Result<C::Reply>) + 'static,
    ) {
        let client = self.link.client.clone();
        self.link.ordered.push_back(chain(async move { client.call(call).await }, then));
    }

    pub(super) fn after<T: 'static>(
        &mut self,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.link.unordered.push(chain(work, then));
    }

    /// It goes first among the ordered calls, so that no event of theirs is missed.
    pub(super) fn connect(&mut self) {
        let client = self.link.client.clone();
        self.link.ordered.push_back(chain(async move { client.subscribe().await }, |app, events| match events {
            Ok(events) => {
                app.link.events = Some(events);
                app.describe();
            }
            Err(error) => app.effects.push(Effect::Exit(Some(error))),
        }));
    }

    fn reconnect(&mut self, wait: Duration) {
        let client = self.link.client.clone();
        let attempt = async move {
            sleep(wait).await;
            client.subscribe().await
        };
        self.after(attempt, move |app, events| {
            let was_lost = std::mem::replace(&mut app.link.is_lost, events.is_err());
            let Ok(events) = events else { return app.reconnect(LONGEST_RETRY_WAIT.min(wait * 3)) };
            app.link.events = Some(events);
            app.describe();
            app.refetch_sessions();
            if was_lost {
                app.toast(Level::Info, "Connected again.");
            }
        });
    }
}

fn chain<T: 'static>(
    work: impl Future<Output = T> + 'static,
    then: impl FnOnce(&mut App, T) + 'static,
) -> LocalBoxFuture<'static, Then> {
    work.map(|result| Box::new(move |app: &mut App| then(app, result)) as Then).boxed_local()
}

fn reported<T>(then: impl FnOnce(&mut App, T)) -> impl FnOnce(&mut App, Result<T>) {
    |app, result| match result {
        Ok(reply) => then(app, reply),
        Err(error) => app.report(error),
    }
}
