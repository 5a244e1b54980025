//! The agent's routes: public ones that name no pod, and those for detail, meant for loopback.

use std::sync::Arc;

use http::{Method, StatusCode};
use serde::Serialize;
use tokio::net::TcpListener;

use super::{Meter, Shared, metrics};
use crate::base::input::InputError;
use crate::serve::{self, Acceptor, Limits, Reply, reply};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    Anyone,
    Loopback,
}

pub(crate) async fn serve(
    listener: TcpListener,
    tls: Option<Acceptor>,
    audience: Audience,
    shared: Arc<Shared>,
    meter: Arc<Meter>,
) {
    serve::http(listener, tls, Limits::PROBES, move |request| {
        let (shared, meter) = (shared.clone(), meter.clone());
        async move { route(request.method(), request.uri().path(), audience, &shared, &meter).await }
    })
    .await;
}

async fn route(method: &Method, path: &str, audience: Audience, shared: &Shared, meter: &Meter) -> Reply {
    match (path, audience) {
        _ if method != Method::GET && method != Method::HEAD => {
            reply::text(StatusCode::METHOD_NOT_ALLOWED, "only GET is served")
        }
        ("/metrics", _) => reply::metrics(&metrics::registry(shared, audience, &meter.zone_counters().await)),
        ("/healthz", _) => reply::probe(shared.health()),
        ("/readyz", _) => reply::probe(shared.readiness()),
        ("/snapshot", Audience::Loopback) => snapshot(shared),
        ("/usage", Audience::Loopback) => json(meter.cgroups().await),
        ("/usage/zones", Audience::Loopback) => json(meter.zones().await),
        _ => reply::text(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
    }
}

/// A stale snapshot would pass for the present in `fit` and `top`, so the trouble is served instead.
fn snapshot(shared: &Shared) -> Reply {
    let reading = shared.state.borrow().reading.clone();
    match (shared.troubles.staleness(), reading) {
        (Some((super::Area::Scan, why)), _) => reply::unavailable(why),
        (_, Some(reading)) => reply::json(&reading.snapshot),
        (_, None) => reply::unavailable("the node has not been read yet"),
    }
}

fn json(read: Result<impl Serialize, InputError>) -> Reply {
    read.map_or_else(reply::unavailable, |data| reply::json(&data))
}
