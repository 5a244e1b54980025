//! The agent's two HTTP servers: a public one that names no pod, and one for detail, meant for loopback.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode, header};
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::{Meter, Shared, metrics};
use crate::base::input::InputError;

/// Together these bound what idle or slow clients can hold.
const MOST_CONNECTIONS: usize = 128;
const CONNECTION_LIFE: Duration = Duration::from_secs(20);

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    Anyone,
    Loopback,
}

type Reply = http::Response<Full<Bytes>>;

/// `[::]` takes both families, and falls back to IPv4 on a host without IPv6.
pub(crate) async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        other => other,
    }
}

pub(crate) async fn serve(listener: TcpListener, audience: Audience, shared: Arc<Shared>, meter: Arc<Meter>) {
    accept(listener, |stream| answer(stream, audience, shared.clone(), meter.clone())).await;
}

/// Gives each connection a task, within the limits.
pub(crate) async fn accept<F>(listener: TcpListener, mut handle: impl FnMut(TcpStream) -> F)
where
    F: Future + Send + 'static,
{
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The oldest makes room. If the newest had to wait, idle clients could fail the liveness probe.
        open.retain(|task| !task.is_finished());
        if open.len() >= MOST_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let connection = handle(stream);
        open.push_back(tokio::spawn(async move {
            // A client's failure is its own affair.
            let _ = tokio::time::timeout(CONNECTION_LIFE, connection).await;
        }));
    }
}

pub(crate) async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    audience: Audience,
    shared: Arc<Shared>,
    meter: Arc<Meter>,
) -> hyper::Result<()> {
    let service = hyper::service::service_fn(|request| {
        let (shared, meter) = (&shared, &meter);
        async move { Ok::<_, Infallible>(route(request.method(), request.uri().path(), audience, shared, meter).await) }
    });
    hyper::server::conn::http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(16 * 1024)
        .serve_connection(TokioIo::new(stream), service)
        .await
}

async fn route(method: &Method, path: &str, audience: Audience, shared: &Shared, meter: &Meter) -> Reply {
    match (path, audience) {
        _ if method != Method::GET && method != Method::HEAD => {
            reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "only GET is served\n".into())
        }
        ("/metrics", _) => {
            reply(StatusCode::OK, OPEN_METRICS, metrics::page(shared, audience, &meter.zone_counters().await))
        }
        ("/healthz", _) => verdict(shared.health()),
        ("/readyz", _) => verdict(shared.readiness()),
        ("/snapshot", Audience::Loopback) => snapshot(shared),
        ("/usage", Audience::Loopback) => json(meter.cgroups().await),
        ("/usage/zones", Audience::Loopback) => json(meter.zones().await),
        _ => reply(StatusCode::NOT_FOUND, TEXT, "try /metrics, /healthz or /readyz\n".into()),
    }
}

/// A stale snapshot would pass for the present in `fit` and `top`, so the trouble is served instead.
fn snapshot(shared: &Shared) -> Reply {
    let reading = shared.state.borrow().reading.clone();
    match (shared.troubles.staleness(), reading) {
        (Some((super::Area::Scan, why)), _) => verdict(Err(&why)),
        (_, Some(reading)) => json(Ok(&reading.snapshot)),
        (_, None) => verdict(Err("the node has not been read yet")),
    }
}

fn json(read: Result<impl Serialize, InputError>) -> Reply {
    match read.map_err(anyhow::Error::from).and_then(|data| Ok(serde_json::to_string(&data)?)) {
        Ok(body) => reply(StatusCode::OK, JSON, body),
        Err(error) => verdict(Err(&format!("{error:#}"))),
    }
}

fn verdict(outcome: Result<(), &str>) -> Reply {
    match outcome {
        Ok(()) => reply(StatusCode::OK, TEXT, "ok\n".into()),
        Err(why) => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{why}\n")),
    }
}

fn reply(status: StatusCode, content_type: &'static str, body: String) -> Reply {
    let mut reply = Reply::new(body.into());
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    reply
}
