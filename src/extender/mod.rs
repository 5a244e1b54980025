//! A kube-scheduler extender: it keeps pods off the nodes whose kubelet would refuse them.
//!
//! [`crate::decide::fleet`] makes every decision. This room serves it over HTTP, and keeps it fed. Nothing is stored.

mod bind;
mod metrics;
mod routes;
mod state;
mod verbs;
mod waker;
mod watches;
mod wire;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::time::Instant;

use crate::base::input::MIB;
use crate::decide::fleet::Fleet;
use crate::serve::{self, Limits, Tls};
use crate::sources::cluster::Api;
use state::Shared;
pub(crate) use state::Tuning;

/// Each bind that waits has a connection. The largest pod and the names of 15,000 nodes come to 7 MiB.
/// Go keeps an idle connection for 90 s, and would not repeat a POST on one that we had just closed.
const VERB_LIMITS: Limits = Limits { connections: 2048, body: 16 * MIB, keep_alive: Some(Duration::from_secs(120)) };
const STATUS_LIMITS: Limits = Limits { connections: 128, body: 0, keep_alive: None };

pub(crate) struct Settings {
    pub listen: SocketAddr,
    pub tls: Option<Tls>,
    /// For metrics and probes alone, in the clear.
    pub metrics_listen: Option<SocketAddr>,
    /// Where the agents' pods are. `None` is anywhere.
    pub agent_namespace: Option<String>,
    pub tuning: Tuning,
    pub is_strict: bool,
}

/// Returns when the process is told to end.
pub(crate) async fn run(settings: Settings, api: Api) -> anyhow::Result<()> {
    let termination = serve::termination()?;
    let tls = settings.tls.map(Tls::load).transpose()?;
    let shared = Arc::new(Shared::new(api, Fleet::new(settings.is_strict), settings.tuning));
    if let Some(address) = settings.metrics_listen {
        let shared = shared.clone();
        let answer = move |request| std::future::ready(routes::status(&shared, &request));
        tokio::spawn(serve::http(listen(address).await?, None, STATUS_LIMITS, answer));
    }
    let served = shared.clone();
    let answer = move |request| routes::any(served.clone(), request);
    tokio::spawn(serve::http(listen(settings.listen).await?, tls, VERB_LIMITS, answer));
    tokio::select! {
        () = termination => {}
        _ = watches::follow_pods(&shared, settings.agent_namespace.as_deref()) => {}
        _ = watches::follow_objects(&shared) => {}
        () = waker::run(&shared) => {}
        () = keep_time(&shared) => {}
    }
    Ok(())
}

async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = serve::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    Ok(listener)
}

async fn keep_time(shared: &Shared) {
    let started = Instant::now();
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        shared.with(|state| {
            state.fleet.advance_to(started.elapsed());
            state.sieve.tidy(&state.fleet);
        });
    }
}
