//! gRPC's health check, which the probes of NFD's chart called before v0.18.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use tonic::Code;

use crate::agent::{Shared, server};

const CHECK: &str = "/grpc.health.v1.Health/Check";
const REQUEST_LIMIT: usize = 1024;
/// A `HealthCheckResponse`, after gRPC's five bytes of framing.
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 1];
const NOT_SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 2];

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    server::accept(listener, |stream| {
        let shared = shared.clone();
        let check = hyper::service::service_fn(move |request| answer(request, shared.health().is_ok()));
        http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(4)
            .serve_connection(TokioIo::new(stream), check)
    })
    .await;
}

async fn answer(request: Request<Incoming>, is_healthy: bool) -> Result<Response<tonic::body::Body>, Infallible> {
    let (message, code) = match request.uri().path() {
        CHECK => (if is_healthy { SERVING } else { NOT_SERVING }, Code::Ok),
        _ => (&[][..], Code::Unimplemented),
    };
    // Answering before the request has ended would reset the stream. What it says makes no difference.
    let _ = Limited::new(request.into_body(), REQUEST_LIMIT).collect().await;
    let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(code as i32))]);
    let body = Full::new(Bytes::from_static(message)).with_trailers(std::future::ready(Some(Ok(trailers))));
    let mut reply = Response::new(tonic::body::Body::new(body));
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    Ok(reply)
}
