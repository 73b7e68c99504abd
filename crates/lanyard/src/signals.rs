use futures::stream::{self, Stream};
use tokio::signal::unix::{SignalKind, signal};

/// One item for each ctrl+c, SIGTERM or SIGHUP from now on. They no longer end the process.
pub fn stop_requests() -> impl Stream<Item = ()> + Unpin {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let signals = kinds.into_iter().filter_map(|kind| signal(kind).ok());
    stream::select_all(signals.map(|mut signal| stream::poll_fn(move |context| signal.poll_recv(context))))
}
