//! The agent's routes: public ones that name no pod, and those for detail, meant for loopback.

use std::sync::Arc;

use anyhow::Context;
use http::{Method, StatusCode};
use serde::Serialize;
use tracing::{info, warn};

use super::meter::Meter;
use super::scrape;
use super::settings::{Endpoint, Settings};
use super::state::Shared;
use super::task::{Audience, Tasks};
use super::trouble::Area;
use crate::base::input::InputError;
use crate::serve::{self, Limits, Reply, Tls, reply};
use crate::sources::node::Scrutiny;

struct Routes {
    shared: Arc<Shared>,
    tasks: Tasks,
    meter: Meter,
}

/// Only `--listen` must work. Both peers go on publishing without their port, and two agents can overlap on loopback.
pub(super) async fn listen(settings: &Settings, shared: &Arc<Shared>, tasks: &Tasks) -> anyhow::Result<()> {
    let routes = Arc::new(Routes { shared: shared.clone(), tasks: tasks.clone(), meter: Meter::new(settings) });
    if let Some(address) = settings.listen {
        let serving = routes.serve(Endpoint { address, tls: None }, Audience::Anyone).await;
        serving.with_context(|| format!("--listen: cannot listen on {address}"))?;
    }
    if let Some(address) = settings.detail_listen
        && let Err(error) = routes.serve(Endpoint { address, tls: None }, Audience::Loopback).await
    {
        warn!("--detail-listen: cannot listen on {address}, so `top NODE` cannot reach this agent: {error}");
    }
    if let Some(endpoint) = &settings.peer_listen
        && let Err(error) = routes.serve(endpoint.clone(), Audience::Anyone).await
    {
        warn!("cannot listen on {}, so metrics and probes are not served: {error}", endpoint.address);
    }
    Ok(())
}

impl Routes {
    async fn serve(self: &Arc<Self>, endpoint: Endpoint, audience: Audience) -> anyhow::Result<()> {
        let (listener, routes) = (serve::bind(endpoint.address).await?, self.clone());
        if audience == Audience::Anyone {
            info!(address = %listener.local_addr()?, "serving metrics and probes");
        }
        tokio::spawn(serve::http(listener, endpoint.tls.map(Tls::load).transpose()?, Limits::PROBES, move |request| {
            let routes = routes.clone();
            async move { routes.answer(request.method(), request.uri().path(), audience).await }
        }));
        Ok(())
    }

    async fn answer(&self, method: &Method, path: &str, audience: Audience) -> Reply {
        let Self { shared, tasks, meter } = self;
        match (path, audience) {
            _ if method != Method::GET && method != Method::HEAD => {
                reply::text(StatusCode::METHOD_NOT_ALLOWED, "only GET is served")
            }
            ("/metrics", _) => {
                let mut registry = scrape::registry(shared, &meter.zone_counters().await);
                tasks.register(&mut registry, audience);
                reply::metrics(&registry)
            }
            ("/healthz", _) => reply::probe(shared.health()),
            ("/readyz", _) => reply::probe(shared.readiness()),
            ("/snapshot", Audience::Loopback) => snapshot(shared),
            ("/usage", Audience::Loopback) => json(meter.cgroups().await),
            ("/usage/zones", Audience::Loopback) => json(meter.zones().await),
            (_, Audience::Loopback) if let Some(scrutiny) = Scrutiny::at(path) => json(meter.inspect(scrutiny).await),
            (_, Audience::Loopback) if let Some(reply) = tasks.detail(path) => reply,
            _ => reply::text(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
        }
    }
}

/// A stale snapshot would pass for the present in `fit` and `top`, so the trouble is served instead.
fn snapshot(shared: &Shared) -> Reply {
    let reading = shared.state.borrow().reading.clone();
    match (shared.troubles.staleness(), reading) {
        (Some((Area::Scan, why)), _) => reply::unavailable(why),
        (_, Some(reading)) => reply::json(&reading.snapshot),
        (_, None) => reply::unavailable("the node has not been read yet"),
    }
}

fn json(read: Result<impl Serialize, InputError>) -> Reply {
    read.map_or_else(reply::unavailable, |data| reply::json(&data))
}
