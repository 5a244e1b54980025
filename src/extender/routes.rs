//! From a request to its verb, and from the verb's result to a reply.

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::state::Shared;
use super::wire::{Outcome, signed};
use super::{bind, verbs};
use crate::base::text::printable;
use crate::serve::{Reply, reply};

pub(super) async fn any(shared: Arc<Shared>, request: Request<Bytes>) -> Reply {
    let verb = request.uri().path().trim_start_matches('/');
    if !["filter", "prioritize", "bind", "preempt"].contains(&verb) {
        return status(&shared, &request);
    }
    if request.method() != Method::POST {
        return reply::text(StatusCode::METHOD_NOT_ALLOWED, "only POST is served here");
    }
    let started = Instant::now();
    let answer = answer(&shared, verb, request.body()).await;
    shared.metrics.time(verb, started.elapsed());
    answer.unwrap_or_else(|problem| {
        shared.metrics.count_bad_request();
        let problem = format!("cannot understand the {verb} request: {}", printable(&problem));
        tracing::warn!("{problem}");
        failure(StatusCode::BAD_REQUEST, problem)
    })
}

/// The routes that change nothing and name nothing.
pub(super) fn status(shared: &Shared, request: &Request<Bytes>) -> Reply {
    match request.uri().path() {
        "/metrics" | "/healthz" | "/readyz" if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            reply::text(StatusCode::METHOD_NOT_ALLOWED, "only GET is served here")
        }
        "/metrics" => reply::metrics(&shared.with(|state| shared.metrics.registry(state.current()))),
        "/healthz" => reply::text(StatusCode::OK, "ok"),
        "/readyz" => reply::probe(shared.with(|state| state.sight())),
        _ => reply::text(StatusCode::NOT_FOUND, "no such route; try /metrics, /healthz or /readyz"),
    }
}

/// The scheduler drops the body of any status but 200, so filter and bind fail with 200. The other replies have no `Error`.
async fn answer(shared: &Arc<Shared>, verb: &str, body: &[u8]) -> Result<Reply, String> {
    let unavailable = StatusCode::SERVICE_UNAVAILABLE;
    Ok(match verb {
        "filter" => json(verbs::filter(shared, parse(body)?), StatusCode::OK),
        "bind" => json(bind::bind(shared, parse(body)?).await.map(|()| Outcome::default()), StatusCode::OK),
        "prioritize" => json(verbs::prioritize(shared, parse(body)?), unavailable),
        _ => json(verbs::preempt(shared, parse(body)?).await, unavailable),
    })
}

fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, String> {
    // The parser quotes what it did not expect, however long that is.
    serde_json::from_slice(body).map_err(|problem| problem.to_string().chars().take(300).collect())
}

fn json(result: Result<impl Serialize, impl std::error::Error>, on_failure: StatusCode) -> Reply {
    result.map_or_else(|error| failure(on_failure, error), |answer| reply::json(&answer))
}

fn failure(status: StatusCode, error: impl std::fmt::Display) -> Reply {
    let mut reply = reply::json(&Outcome { error: signed(error) });
    *reply.status_mut() = status;
    reply
}
