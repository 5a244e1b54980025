//! The kinds of answer.

use std::fmt::Display;

use bytes::Bytes;
use http::{StatusCode, header};
use http_body_util::Full;
use prometheus_client::registry::Registry;
use serde::Serialize;

pub(crate) type Reply = http::Response<Full<Bytes>>;

/// One line.
pub(crate) fn text(status: StatusCode, line: impl Display) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

pub(crate) fn json(data: &impl Serialize) -> Reply {
    match serde_json::to_string(data) {
        Ok(body) => reply(StatusCode::OK, "application/json", body),
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}

/// 200, or 503 with the reason.
pub(crate) fn probe(outcome: Result<(), impl Display>) -> Reply {
    outcome.map_or_else(unavailable, |()| text(StatusCode::OK, "ok"))
}

pub(crate) fn unavailable(why: impl Display) -> Reply {
    text(StatusCode::SERVICE_UNAVAILABLE, why)
}

pub(crate) fn metrics(registry: &Registry) -> Reply {
    let mut page = String::new();
    prometheus_client::encoding::text::encode(&mut page, registry).expect("writing to a string cannot fail");
    reply(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", page)
}

fn reply(status: StatusCode, content_type: &'static str, body: String) -> Reply {
    let mut reply = Reply::new(body.into());
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    reply
}
