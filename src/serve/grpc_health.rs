//! gRPC's health check.

use std::sync::Arc;

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use tonic::codegen::{BoxStream, Service};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use super::listener::{Limits, accept};

struct Probe<F>(F);

/// Serves for ever.
pub(crate) async fn grpc_health(listener: TcpListener, is_healthy: impl Fn() -> bool + Send + Sync + 'static) {
    let (probe, limits) = (Arc::new(Probe(is_healthy)), Limits::PROBES);
    accept(listener, limits, |stream| {
        let server = HealthServer::from_arc(probe.clone()).max_decoding_message_size(limits.body);
        http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(4)
            .serve_connection(TokioIo::new(stream), service_fn(move |request| server.clone().call(request)))
    })
    .await;
}

#[async_trait::async_trait]
impl<F: Fn() -> bool + Send + Sync + 'static> Health for Probe<F> {
    type WatchStream = BoxStream<HealthCheckResponse>;

    async fn check(&self, _: Request<HealthCheckRequest>) -> Result<Response<HealthCheckResponse>, Status> {
        let status = if self.0() { ServingStatus::Serving } else { ServingStatus::NotServing };
        Ok(Response::new(HealthCheckResponse { status: status.into() }))
    }

    async fn watch(&self, _: Request<HealthCheckRequest>) -> Result<Response<Self::WatchStream>, Status> {
        Err(Status::unimplemented("only Check is served"))
    }
}
