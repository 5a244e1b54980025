//! Listening sockets, TLS and probes, for the agent and the extender.

mod grpc_health;
mod listener;
mod metrics;
pub(crate) mod reply;
mod requests;
mod tls;

use std::io;

pub(crate) use grpc_health::grpc_health;
pub(crate) use listener::{Limits, bind};
pub(crate) use metrics::{Labels, labels};
pub(crate) use reply::Reply;
pub(crate) use requests::http;
pub(crate) use tls::{Clients, Tls};

/// Ends at the first SIGTERM or SIGINT after this call.
#[cfg(unix)]
pub(crate) fn termination() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Ends at the first Ctrl-C after this call.
#[cfg(windows)]
pub(crate) fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
