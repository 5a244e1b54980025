//! The podresources client: gRPC over the kubelet's unix socket.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tonic::Code;

use super::listing::Listing;
use super::reply::{Fault, Reply};
use super::wire;
use crate::model::kubelet::{ListedPod, Resources};
use crate::sources::error::{Error, KUBELET_TIMEOUT, KubeletError};
use crate::sources::platform;

/// Neither method's request has any field, which leaves gRPC's five bytes of framing.
const EMPTY_REQUEST: Bytes = Bytes::from_static(&[0; 5]);

/// Where a reading gets the kubelet's two replies.
pub(crate) trait Replies {
    async fn list(&mut self) -> Result<Vec<Arc<ListedPod>>, Error>;

    async fn allocatable(&mut self) -> Result<Resources, Error>;
}

/// A client of the kubelet's podresources socket. It connects when first used, and again after a failure.
#[derive(Debug)]
pub struct KubeletClient {
    socket: PathBuf,
    /// Our own, since a channel that reconnects unseen would hide a kubelet restart.
    connection: Option<http2::SendRequest<Full<Bytes>>>,
    connections_made: u64,
    listing: Listing,
}

impl KubeletClient {
    /// A client for this socket, usually `/var/lib/kubelet/pod-resources/kubelet.sock`.
    pub fn new(socket: impl Into<PathBuf>) -> Self {
        Self { socket: socket.into(), connection: None, connections_made: 0, listing: Listing::default() }
    }

    pub(crate) fn disconnect(&mut self) {
        self.connection = None;
    }

    /// Goes up whenever the kubelet may have restarted.
    pub(crate) fn connections_made(&self) -> u64 {
        self.connections_made
    }

    async fn connect(&mut self) -> Result<http2::SendRequest<Full<Bytes>>, KubeletError> {
        if let Some(open) = self.connection.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(open.clone());
        }
        let unreachable = |cause| KubeletError::Unreachable { socket: self.socket.clone(), cause };
        let stream = platform::connect(&self.socket).await.map_err(unreachable)?;
        let (sender, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream))
            .await
            .map_err(|cause| unreachable(io::Error::other(cause)))?;
        tokio::spawn(driver);
        self.connections_made += 1;
        Ok(self.connection.insert(sender).clone())
    }

    async fn call(&mut self, method: &'static str) -> Result<Reply<Incoming>, KubeletError> {
        let request = Request::post(format!("http://localhost/v1.PodResourcesLister/{method}"))
            .header(header::CONTENT_TYPE, "application/grpc")
            .header(header::TE, "trailers")
            .body(EMPTY_REQUEST.into())
            .expect("a method's name is a valid path");
        let sent =
            tokio::time::timeout(KUBELET_TIMEOUT, async { Ok(self.connect().await?.send_request(request).await) });
        let opened = match sent.await {
            Ok(Err(unreachable)) => return Err(unreachable),
            Ok(Ok(Ok(response))) => Reply::open(response).await,
            Ok(Ok(Err(_))) => Err(Fault::Lost),
            Err(_) => Err(Fault::Silent),
        };
        opened.map_err(|fault| self.failure(method, fault))
    }

    fn failure(&mut self, method: &'static str, fault: Fault) -> KubeletError {
        match fault {
            Fault::Silent => {
                self.disconnect();
                KubeletError::Silent(self.socket.clone())
            }
            Fault::Lost => KubeletError::Lost(self.socket.clone()),
            Fault::Refused(status) if status.code() == Code::ResourceExhausted => KubeletError::RateLimited,
            Fault::Refused(status) if status.code() == Code::Unimplemented => KubeletError::Unimplemented(method),
            other => KubeletError::Failed { method, message: other.to_string() },
        }
    }
}

impl Replies for KubeletClient {
    async fn list(&mut self) -> Result<Vec<Arc<ListedPod>>, Error> {
        const METHOD: &str = "List";
        let reply = self.call(METHOD).await?;
        Ok(self.listing.read(reply).await.map_err(|fault| self.failure(METHOD, fault))?)
    }

    async fn allocatable(&mut self) -> Result<Resources, Error> {
        const METHOD: &str = "GetAllocatableResources";
        let reply = self.call(METHOD).await?;
        Ok(wire::read_allocatable(reply).await.map_err(|fault| self.failure(METHOD, fault))?)
    }
}
