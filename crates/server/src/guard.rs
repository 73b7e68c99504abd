//! Who may use the API. Whoever may can run commands as the user, so this is the server's whole
//! defence. It is a pure function of a request's head and of what is known about its connection.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, USER_AGENT};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use lanyard_protocol::{Error, ErrorKind, Result};

use crate::api::query_value;

/// The other end of a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// A program of the same user on this machine, outside any fence.
    Trusted,
    /// Another user or machine, or any peer on a system that cannot tell.
    Stranger,
    /// A process of this user's that cannot be inspected: a tunnel, or a fenced command that hides.
    Hidden,
    /// A fenced command, or the proxy that connects for one.
    Fenced,
}

/// HTTP Basic credentials.
#[derive(Clone)]
pub struct Login {
    pub username: String,
    pub password: Option<String>,
}

pub struct Guard {
    /// A hash of `user:password`. Comparing hashes takes the same time wherever they differ.
    credentials: blake3::Hash,
    /// Set if the user chose no password. Only then may a trusted peer go without one.
    pub generated_password: Option<String>,
    /// The name that the server was asked to listen on.
    hostname: String,
    is_loopback: bool,
    origins: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Fenced,
    Hidden,
    ForeignHost,
    ForeignOrigin,
    NoPassword,
    WrongPassword,
}

/// Headers that a browser or a relaying proxy adds, and that a page cannot remove.
const RELAY_HEADERS: [&str; 7] =
    ["origin", "referer", "sec-fetch-site", "forwarded", "via", "x-forwarded-for", "x-real-ip"];

impl Guard {
    pub fn new(login: Login, hostname: &str, is_loopback: bool, origins: &[String]) -> Result<Self> {
        let (password, generated_password) = match login.password.filter(|password| !password.is_empty()) {
            Some(password) => (password, None),
            None if is_loopback => generate_password().map(|password| (password.clone(), Some(password)))?,
            None => {
                let message = format!(
                    "Other machines can reach {hostname}, and whoever reaches this server can run commands as you. \
                     Set OPENCODE_SERVER_PASSWORD, or leave out --hostname."
                );
                return Err(Error::new(ErrorKind::Invalid, message));
            }
        };
        Ok(Self {
            credentials: blake3::hash(format!("{}:{password}", login.username).as_bytes()),
            generated_password,
            hostname: hostname.to_owned(),
            is_loopback,
            origins: origins.iter().map(|origin| parse_origin(origin)).collect::<Result<_>>()?,
        })
    }

    pub fn admit(&self, request: &Parts, peer: Peer) -> Result<(), Refusal> {
        if peer == Peer::Fenced {
            return Err(Refusal::Fenced);
        }
        // A printed password may lie in a log that fenced commands can read.
        if peer == Peer::Hidden && self.generated_password.is_some() {
            return Err(Refusal::Hidden);
        }
        let host = request.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = host.as_ref().map(Authority::host).ok_or(Refusal::ForeignHost)?;
        if !self.answers_to(host) {
            return Err(Refusal::ForeignHost);
        }
        if request.headers.contains_key(ORIGIN) && self.allowed_origin(&request.headers).is_none() {
            return Err(Refusal::ForeignOrigin);
        }
        // A browser sends no credentials when it asks whether it may; the answer does nothing.
        if request.method == Method::OPTIONS {
            return Ok(());
        }
        match presented_credentials(request) {
            Some(presented) if blake3::hash(&presented) == self.credentials => Ok(()),
            Some(_) => Err(Refusal::WrongPassword),
            None if self.generated_password.is_some() && peer == Peer::Trusted && is_direct(host, &request.headers) => {
                Ok(())
            }
            None => Err(Refusal::NoPassword),
        }
    }

    pub fn allowed_origin<'a>(&self, headers: &'a HeaderMap) -> Option<&'a HeaderValue> {
        headers.get(ORIGIN).filter(|origin| self.origins.iter().any(|allowed| *origin == allowed))
    }

    /// A page can point a name of its own at loopback, so there only known names pass. Elsewhere the
    /// machine's names are not known, and every request needs the password.
    fn answers_to(&self, host: &str) -> bool {
        let is_origin = |origin: &String| url::Url::parse(origin).is_ok_and(|origin| origin.host_str() == Some(host));
        !self.is_loopback
            || names_loopback(host)
            || host.eq_ignore_ascii_case(&self.hostname)
            || self.origins.iter().any(is_origin)
    }
}

fn names_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// Whether a program speaks for itself, and not for a web page or another client. Browsers mark every
/// request with `Sec-Fetch-Site` only for loopback names, so no other name will do.
fn is_direct(host: &str, headers: &HeaderMap) -> bool {
    let is_browser = headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/"));
    names_loopback(host) && !is_browser && !RELAY_HEADERS.iter().any(|name| headers.contains_key(*name))
}

/// `user:password` as sent; empty if it was sent in a form that cannot be read.
fn presented_credentials(request: &Parts) -> Option<Vec<u8>> {
    let from_header = |value: &HeaderValue| {
        let token = value.to_str().ok().and_then(|value| value.split_once(' '));
        token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic")).unwrap_or_default().1.to_owned()
    };
    // An unescaped `+` of Base64 arrives in a query as a space.
    let from_query = || query_value(&request.uri, "auth_token").map(|token| token.replace(' ', "+"));
    let token = request.headers.get(AUTHORIZATION).map(from_header).or_else(from_query)?;
    Some(BASE64_STANDARD.decode(token.trim()).unwrap_or_default())
}

fn generate_password() -> Result<String> {
    let mut secret = [0; 24];
    let failed = |error| Error::new(ErrorKind::Internal, format!("Cannot make a password: {error}."));
    getrandom::fill(&mut secret).map_err(failed)?;
    // The prefix keeps it from starting with a dash, which a command line would take for a flag.
    Ok(format!("ly{}", BASE64_URL_SAFE_NO_PAD.encode(secret)))
}

fn parse_origin(text: &str) -> Result<String> {
    let url = url::Url::parse(text).ok().filter(|url| url.has_host());
    let invalid = format!("`{text}` is not an origin. Write --cors as scheme://host[:port]; there is no wildcard.");
    url.map(|url| format!("{}://{}", url.scheme(), url.authority())).ok_or(Error::new(ErrorKind::Invalid, invalid))
}

impl Refusal {
    pub fn status(self) -> StatusCode {
        match self {
            Self::NoPassword | Self::WrongPassword => StatusCode::UNAUTHORIZED,
            Self::Fenced | Self::Hidden | Self::ForeignHost | Self::ForeignOrigin => StatusCode::FORBIDDEN,
        }
    }

    pub fn message(self) -> &'static str {
        match self {
            Self::Fenced => "Commands inside the fence may not use Lanyard's API.",
            Self::Hidden => "The server cannot tell who is calling. Start it with OPENCODE_SERVER_PASSWORD set.",
            Self::ForeignHost => "This server does not answer to that host name. Use localhost, or name it in --cors.",
            Self::ForeignOrigin => "Pages from that origin may not use this server. Allow it with --cors.",
            Self::NoPassword => {
                "This request needs the server's password: OPENCODE_SERVER_PASSWORD, or the one it printed at start."
            }
            Self::WrongPassword => "The user name or password is wrong.",
        }
    }
}

#[cfg(test)]
mod tests {
    use Peer::*;
    use Refusal::{ForeignHost, ForeignOrigin, NoPassword, WrongPassword};

    use super::*;

    fn guard(password: Option<&str>, is_loopback: bool) -> Result<Guard> {
        let login = Login { username: "opencode".into(), password: password.map(Into::into) };
        Guard::new(login, "127.0.0.1", is_loopback, &["https://app.example/".into()])
    }

    /// `lines` are headers, or a target that starts with `/`. `PASSWORD` stands for the right credentials.
    fn admit(guard: &Guard, peer: Peer, lines: &[&str]) -> Result<(), Refusal> {
        let password = guard.generated_password.as_deref().unwrap_or("secret");
        let token = BASE64_STANDARD.encode(format!("opencode:{password}"));
        let mut request = axum::http::Request::new(()).into_parts().0;
        for line in ["host: 127.0.0.1:4096"].iter().chain(lines).map(|line| line.replace("PASSWORD", &token)) {
            match line.split_once(": ") {
                Some((name, value)) => {
                    request.headers.insert(name.parse::<axum::http::HeaderName>().unwrap(), value.parse().unwrap());
                }
                None => request.uri = line.parse().unwrap(),
            }
        }
        guard.admit(&request, peer)
    }

    const LOGIN: &str = "authorization: Basic PASSWORD";

    #[test]
    fn only_a_direct_and_trusted_peer_goes_without_the_generated_password() {
        let cases: &[(Peer, &[&str], Result<(), Refusal>)] = &[
            (Trusted, &[], Ok(())),
            (Trusted, &["host: localhost:1", "sec-fetch-mode: cors"], Ok(())),
            (Trusted, &["host: [::1]:1"], Ok(())),
            (Stranger, &[], Err(NoPassword)),
            (Stranger, &[LOGIN], Ok(())),
            (Stranger, &["/event?auth_token=PASSWORD"], Ok(())),
            (Trusted, &["authorization: Basic b3BlbmNvZGU6"], Err(WrongPassword)),
            (Trusted, &["authorization: Bearer PASSWORD"], Err(WrongPassword)),
            (Hidden, &[LOGIN], Err(Refusal::Hidden)),
            (Fenced, &[LOGIN], Err(Refusal::Fenced)),
            (Trusted, &["sec-fetch-site: cross-site"], Err(NoPassword)),
            (Trusted, &["user-agent: Mozilla/5.0"], Err(NoPassword)),
            (Trusted, &["x-forwarded-for: 192.0.2.1"], Err(NoPassword)),
            (Trusted, &["host: rebound.example:4096", LOGIN], Err(ForeignHost)),
            (Trusted, &["host: 0.0.0.0:4096"], Err(ForeignHost)),
            (Trusted, &["host: localhost.example"], Err(ForeignHost)),
            (Trusted, &["host: app.example"], Err(NoPassword)),
            (Trusted, &["origin: null", LOGIN], Err(ForeignOrigin)),
            (Trusted, &["origin: http://localhost:3000", LOGIN], Err(ForeignOrigin)),
            (Trusted, &["origin: https://app.example"], Err(NoPassword)),
            (Trusted, &["origin: https://app.example", LOGIN], Ok(())),
        ];
        let guard = guard(None, true).unwrap();
        for (peer, lines, expected) in cases {
            assert_eq!(admit(&guard, *peer, lines), *expected, "{peer:?} {lines:?}");
        }
    }

    #[test]
    fn a_chosen_password_is_always_needed() {
        let guard = guard(Some("secret"), false).unwrap();
        assert_eq!(admit(&guard, Trusted, &[]), Err(NoPassword));
        assert_eq!(admit(&guard, Hidden, &[LOGIN]), Ok(()));
        assert_eq!(admit(&guard, Stranger, &["host: build-box:4096", LOGIN]), Ok(()));
    }

    #[test]
    fn other_machines_are_not_served_without_a_password() {
        assert!(guard(None, false).is_err() && guard(Some(""), false).is_err());
    }
}
