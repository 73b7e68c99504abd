//! The one way out for a command whose network is limited to some hosts. It filters by name, so it never
//! has to look inside TLS.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use crate::{Fence, Network, peer};

const DIAL_PATIENCE: Duration = Duration::from_secs(10);
const MOST_REFUSALS: usize = 8;

/// Says why a host may not be reached. It is asked about the name before that is looked up, and then
/// again with each address.
pub type HostFilter = Box<dyn Fn(&str, Option<IpAddr>) -> Result<(), String> + Send + Sync>;

/// Serves one command, until it is dropped.
pub struct Proxy {
    port: u16,
    url: String,
    shared: Arc<Shared>,
    task: AbortHandle,
}

struct Shared {
    fence: Fence,
    filter: HostFilter,
    /// Commands with other rules share the loopback interface, so each proxy has its own password.
    authorization: String,
    refusals: Mutex<Vec<(String, String)>>,
}

type Reply = Response<Either<Incoming, Full<Bytes>>>;
type Refusal = (StatusCode, String);

impl Proxy {
    pub async fn start(fence: &Fence, filter: HostFilter) -> io::Result<Self> {
        let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let socket = fence.inner_socket(any_port).await?;
        socket.bind(any_port)?;
        let listener = socket.listen(1024)?;
        let address = listener.local_addr()?;

        let mut password = [0; 18];
        getrandom::fill(&mut password).map_err(|error| io::Error::other(error.to_string()))?;
        let login = format!("lanyard:{}", BASE64_URL_SAFE_NO_PAD.encode(password));
        let authorization = format!("Basic {}", BASE64_STANDARD.encode(&login));
        let shared = Arc::new(Shared { fence: fence.clone(), filter, authorization, refusals: Mutex::default() });
        let task = tokio::spawn(accept(listener, shared.clone())).abort_handle();
        Ok(Self { port: address.port(), url: format!("http://{login}@{address}"), shared, task })
    }

    pub fn network(&self) -> Network {
        Network::Proxy(self.port)
    }

    /// The value for `HTTPS_PROXY` and its like.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The first few hosts that were refused since the last call, each with the reason.
    pub fn take_refusals(&self) -> Vec<(String, String)> {
        std::mem::take(&mut self.shared.refusals.lock())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(connections.spawn(serve(client, shared.clone()))),
            // Out of descriptors, most likely. One is freed when a connection ends.
            Err(_) if connections.join_next().await.is_some() => {}
            Err(_) => return,
        }
        while connections.try_join_next().is_some() {}
    }
}

/// Everything that a connection starts is in `tasks`, and so ends with the proxy.
async fn serve(client: TcpStream, shared: Arc<Shared>) {
    let _ = client.set_nodelay(true);
    let tasks = Mutex::new(JoinSet::new());
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(shared.handle(request, &tasks).await.unwrap_or_else(refuse))
    });
    let connection = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(client), service);
    if connection.with_upgrades().await.is_ok() {
        let tasks = std::mem::take(&mut *tasks.lock());
        tasks.join_all().await;
    }
}

fn refuse((status, reason): Refusal) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(format!("Lanyard's fence: {reason}\n"))));
    *reply.status_mut() = status;
    if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        reply.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"lanyard\""));
    }
    reply
}

impl Shared {
    async fn handle(&self, mut request: Request<Incoming>, tasks: &Mutex<JoinSet<()>>) -> Result<Reply, Refusal> {
        if request.headers_mut().remove(PROXY_AUTHORIZATION).is_none_or(|given| given != self.authorization) {
            return Err((StatusCode::PROXY_AUTHENTICATION_REQUIRED, "use the login in $HTTPS_PROXY.".into()));
        }
        let is_tunnel = request.method() == Method::CONNECT;
        let target = request.uri().authority().filter(|_| is_tunnel || request.uri().scheme_str() == Some("http"));
        let target = target.cloned().ok_or((StatusCode::BAD_REQUEST, "send CONNECT or an http:// URL.".into()))?;
        let host = target.host().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
        let mut server = self.dial(&host, target.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 })).await?;

        if is_tunnel {
            tasks.lock().spawn(async move {
                if let Ok(client) = hyper::upgrade::on(request).await {
                    let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
                }
            });
            return Ok(Response::new(Either::Right(Full::default())));
        }

        // The server must be asked for the site that was checked, whatever else it hosts.
        let site = target.as_str().rsplit('@').next().and_then(|site| HeaderValue::from_str(site).ok());
        request.headers_mut().extend(site.map(|site| (HOST, site)));
        request.headers_mut().remove("proxy-connection");
        *request.uri_mut() = request.uri().path_and_query().cloned().map_or_else(Uri::default, Uri::from);
        let failed = |error: hyper::Error| (StatusCode::BAD_GATEWAY, format!("{host}: {error}."));
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(server)).await.map_err(failed)?;
        tasks.lock().spawn(async move { drop(connection.await) });
        Ok(sender.send_request(request).await.map_err(failed)?.map(Either::Left))
    }

    /// Looks the name up once, and connects only to addresses that were checked.
    async fn dial(&self, host: &str, port: u16) -> Result<TcpStream, Refusal> {
        (self.filter)(host, None).map_err(|reason| self.record(host, reason))?;
        let failed = |error: io::Error| (StatusCode::BAD_GATEWAY, format!("cannot reach {host}: {error}."));
        let (mut refusal, mut failure) = (None, None);
        for address in tokio::net::lookup_host((host, port)).await.map_err(failed)? {
            let address = SocketAddr::new(address.ip().to_canonical(), port);
            if let Err(reason) = (self.filter)(host, Some(address.ip())) {
                refusal = Some(reason);
                continue;
            }
            match tokio::time::timeout(DIAL_PATIENCE, self.connect(address)).await {
                Ok(Ok(server)) => return Ok(server),
                Ok(Err(error)) => failure = Some(error),
                Err(elapsed) => failure = Some(elapsed.into()),
            }
        }
        Err(match (failure, refusal) {
            (None, Some(reason)) => self.record(host, reason),
            (failure, _) => failed(failure.unwrap_or(io::ErrorKind::NotFound.into())),
        })
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
        if is_local && peer::protected_ports().contains(&address.port()) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "that port is Lanyard's own"));
        }
        // A server that a fenced command started comes before the machine's own.
        if is_local && let Ok(server) = connect(self.fence.inner_socket(address).await?, address).await {
            return Ok(server);
        }
        connect(if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?, address).await
    }

    fn record(&self, host: &str, reason: String) -> Refusal {
        let mut refusals = self.refusals.lock();
        if refusals.len() < MOST_REFUSALS && refusals.iter().all(|(known, _)| known != host) {
            refusals.push((host.into(), reason.clone()));
        }
        (StatusCode::FORBIDDEN, format!("{host} is refused. {reason}"))
    }
}

async fn connect(socket: TcpSocket, address: SocketAddr) -> io::Result<TcpStream> {
    #[cfg(target_os = "linux")]
    crate::linux::peer::mark_as_proxied(&socket)?;
    socket.set_nodelay(true)?;
    socket.connect(address).await
}
