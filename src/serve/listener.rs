//! The accept loop, which bounds what idle or slow clients can hold.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// The time for a handshake, for a request's body, and for all of a connection that is not kept alive.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// One more closes the oldest.
    pub connections: usize,
    /// The largest body of a request, in bytes.
    pub body: usize,
    /// How long a connection may wait for its next request. With `None` it serves only one.
    pub keep_alive: Option<Duration>,
}

impl Limits {
    /// For probes and scrapes.
    pub(crate) const PROBES: Self = Self { connections: 128, body: 1024, keep_alive: None };
}

/// `[::]` takes both families, and falls back to IPv4 on a host without IPv6.
pub(crate) async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        other => other,
    }
}

/// Gives each connection a task, for ever. A client's failure is its own affair.
pub(super) async fn accept<F>(listener: TcpListener, limits: Limits, mut handle: impl FnMut(TcpStream) -> F)
where
    F: Future + Send + 'static,
{
    let life = limits.keep_alive.map_or(PATIENCE, |_| Duration::MAX);
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The oldest makes room. If the newest had to wait, idle clients could fail the liveness probe.
        open.retain(|task| !task.is_finished());
        if open.len() >= limits.connections
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let _ = stream.set_nodelay(true);
        let connection = handle(stream);
        open.push_back(tokio::spawn(async move { drop(tokio::time::timeout(life, connection).await) }));
    }
}
