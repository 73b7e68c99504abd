//! Keeps fenced commands away from Lanyard's own API, through which they could approve their own requests.

use std::net::SocketAddr;

use parking_lot::Mutex;

static PROTECTED_PORTS: Mutex<Vec<u16>> = Mutex::new(Vec::new());

/// Who is at the other end of a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// An unfenced process of this user's.
    Own,
    /// Another user or another machine; or anyone, where the system cannot tell.
    Outside,
    /// A fenced command of any Lanyard process, or a proxy acting for one.
    Fenced,
    /// A process of this user's that cannot be inspected: it has gone, it hides, or it is `sshd`.
    Unknown,
}

/// Identifies the client of an accepted connection. Reads `/proc`, so it blocks. Other systems than
/// Linux cannot tell, and rely on [`protect_port`].
pub fn peer(local: SocketAddr, remote: SocketAddr) -> Peer {
    #[cfg(target_os = "linux")]
    return crate::linux::peer::identify(local, remote);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (local, remote);
        Peer::Outside
    }
}

/// Has the proxy and the Seatbelt profile refuse a port on which this process serves.
pub fn protect_port(port: u16) {
    PROTECTED_PORTS.lock().push(port);
}

pub(crate) fn protected_ports() -> Vec<u16> {
    PROTECTED_PORTS.lock().clone()
}
