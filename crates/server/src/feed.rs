//! Encoded events on their way to clients. Sending never waits. A client that falls too far behind has
//! its stream ended, and so gets every event in order or knows that it must fetch again.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use bytes::{Bytes, BytesMut};
use futures::Stream;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Clients share the bytes of an event, so this also bounds what all of a feed's clients hold together.
const MAX_BACKLOG_BYTES: usize = 16 << 20;
const WRITE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Feed(Mutex<Vec<Weak<Queue>>>);

#[derive(Default)]
struct Queue {
    backlog: Mutex<Backlog>,
    changed: Notify,
}

#[derive(Default)]
struct Backlog {
    frames: VecDeque<Bytes>,
    bytes: usize,
    ended: bool,
}

impl Feed {
    /// Everything that is sent from now on, joined into pieces of a size that is good to write.
    pub fn subscribe(&self) -> impl Stream<Item = Bytes> + use<> {
        let queue = Arc::new(Queue::default());
        let mut queues = self.0.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        futures::stream::unfold(queue, async |queue| Some((queue.next().await?, queue)))
    }

    pub fn has_clients(&self) -> bool {
        self.0.lock().iter().any(|queue| queue.strong_count() > 0)
    }

    /// Returns the size of what was queued. `encode` is called only if someone listens.
    pub fn send(&self, encode: impl FnOnce() -> Bytes) -> usize {
        let mut queues = self.0.lock();
        if queues.is_empty() {
            return 0;
        }
        let frame = encode();
        queues.retain(|queue| queue.upgrade().is_some_and(|queue| queue.push(&frame)));
        frame.len()
    }

    /// Ends every stream, because events were missed.
    pub fn break_off(&self) {
        self.0.lock().drain(..).filter_map(|queue| queue.upgrade()).for_each(|queue| queue.end());
    }
}

impl Queue {
    /// Whether the client is still served. One event may be larger than the limit.
    fn push(&self, frame: &Bytes) -> bool {
        let mut backlog = self.backlog.lock();
        if backlog.bytes - backlog.frames.front().map_or(0, Bytes::len) > MAX_BACKLOG_BYTES {
            drop(backlog);
            self.end();
            return false;
        }
        backlog.bytes += frame.len();
        backlog.frames.push_back(frame.clone());
        self.changed.notify_one();
        true
    }

    fn end(&self) {
        *self.backlog.lock() = Backlog { ended: true, ..Backlog::default() };
        self.changed.notify_one();
    }

    async fn next(&self) -> Option<Bytes> {
        loop {
            {
                let mut backlog = self.backlog.lock();
                if backlog.ended || !backlog.frames.is_empty() {
                    return backlog.take();
                }
            }
            self.changed.notified().await;
        }
    }
}

impl Backlog {
    fn take(&mut self) -> Option<Bytes> {
        let mut joined = BytesMut::new();
        while let Some(frame) = self.frames.pop_front_if(|frame| joined.len() + frame.len() <= WRITE_BYTES) {
            joined.extend_from_slice(&frame);
        }
        let piece = if joined.is_empty() { self.frames.pop_front()? } else { joined.freeze() };
        self.bytes -= piece.len();
        Some(piece)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::StreamExt;

    use super::*;

    #[tokio::test]
    async fn a_slow_client_is_dropped_and_a_quick_one_misses_nothing() {
        let feed = Feed::default();
        let (mut slow, mut quick) = (pin!(feed.subscribe()), pin!(feed.subscribe()));
        for round in 0..20 {
            let frames = [Bytes::from(vec![round]), Bytes::from(vec![round + 100]), Bytes::from(vec![round; 1 << 20])];
            for frame in &frames {
                feed.send(|| frame.clone());
            }
            assert_eq!(quick.next().await.unwrap(), frames[..2].concat());
            assert_eq!(quick.next().await.unwrap(), frames[2]);
        }
        assert_eq!(slow.next().await, None);
        assert_eq!(feed.0.lock().len(), 1);
    }

    #[tokio::test]
    async fn one_event_may_exceed_the_backlog() {
        let feed = Feed::default();
        let mut stream = pin!(feed.subscribe());
        feed.send(|| vec![0; MAX_BACKLOG_BYTES + 1].into());
        feed.send(|| "next".into());
        assert_eq!(stream.next().await.unwrap().len(), MAX_BACKLOG_BYTES + 1);
        assert_eq!(stream.next().await.unwrap(), "next");
    }
}
