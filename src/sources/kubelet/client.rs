//! The podresources client: gRPC over the kubelet's unix socket.

use std::io;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixStream;
use tonic::client::Grpc;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use super::listing::Listing;
use super::wire::AllocatableResourcesResponse;
use crate::Error;
use crate::base::input::MIB;
use crate::model::kubelet::{ListedPod, Resources};

/// gRPC's usual 4 MiB is too little for nodes with thousands of devices.
const REPLY_LIMIT: usize = 16 * MIB;
const TIMEOUT: Duration = Duration::from_secs(5);

/// Where a scan gets the kubelet's two replies. Implement it to put a client of your own in.
pub trait PodResourcesSource {
    /// The `List` reply: the pods, and what they hold. A source may share a pod between its replies.
    fn list(&mut self) -> impl Future<Output = Result<Vec<Arc<ListedPod>>, Error>> + Send;

    /// The `GetAllocatableResources` reply: all that the kubelet can grant, in use or not.
    fn allocatable(&mut self) -> impl Future<Output = Result<Resources, Error>> + Send;
}

impl<Source: PodResourcesSource> PodResourcesSource for &mut Source {
    fn list(&mut self) -> impl Future<Output = Result<Vec<Arc<ListedPod>>, Error>> + Send {
        (**self).list()
    }

    fn allocatable(&mut self) -> impl Future<Output = Result<Resources, Error>> + Send {
        (**self).allocatable()
    }
}

/// A client of the kubelet's podresources socket. It connects when first used, and again after a failure.
#[derive(Debug)]
pub struct KubeletClient {
    socket: PathBuf,
    connection: Option<http2::SendRequest<tonic::body::Body>>,
    connections_made: u64,
    listing: Listing,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum KubeletError {
    #[error("cannot reach the kubelet at {}: {cause}. {}", socket.display(), advice(cause))]
    Unreachable { socket: PathBuf, cause: io::Error },
    #[error("the kubelet at {} did not answer within {TIMEOUT:?}. Look at its log, or restart it", .0.display())]
    Silent(PathBuf),
    #[error("lost the connection to the kubelet at {}. Check that the kubelet is running", .0.display())]
    Lost(PathBuf),
    #[error("the kubelet's podresources socket is over its rate limit, which all its clients share")]
    RateLimited,
    #[error("the kubelet's reply is over the limit of {} MiB", REPLY_LIMIT / MIB)]
    TooLarge,
    #[error(
        "the kubelet does not implement {0}: it is too old, or has the KubeletPodResourcesGetAllocatable gate off. \
         Upgrade it, or switch the gate on"
    )]
    Unimplemented(&'static str),
    #[error("the kubelet's {method} call failed: {message}")]
    Failed { method: &'static str, message: String },
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => "Only root may use this socket: run as root",
        io::ErrorKind::NotFound => {
            "Run this on a Kubernetes node, name the kubelet's folder with --kubelet-dir, or read a snapshot with --from"
        }
        _ => "Check that the kubelet is running",
    }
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

    async fn connect(&mut self) -> Result<Channel, KubeletError> {
        if let Some(open) = self.connection.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(Channel(open.clone()));
        }
        let unreachable = |cause| KubeletError::Unreachable { socket: self.socket.clone(), cause };
        let stream = UnixStream::connect(&self.socket).await.map_err(unreachable)?;
        let (sender, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream))
            .await
            .map_err(|cause| unreachable(io::Error::other(cause)))?;
        tokio::spawn(driver);
        self.connections_made += 1;
        Ok(Channel(self.connection.insert(sender).clone()))
    }

    /// Neither method's request has any field.
    async fn call<Reply>(&mut self, method: &'static str) -> Result<Reply, KubeletError>
    where
        Reply: prost::Message + Default + 'static,
    {
        let path = format!("/v1.PodResourcesLister/{method}").parse().expect("a method's name is a valid path");
        let attempt = async {
            let origin = http::Uri::from_static("http://localhost");
            let mut client = Grpc::with_origin(self.connect().await?, origin).max_decoding_message_size(REPLY_LIMIT);
            let reply = match client.ready().await {
                Ok(()) => client.unary(tonic::Request::new(()), path, ProstCodec::default()).await,
                Err(closed) => Err(Status::from_error(closed.into())),
            };
            reply.map(tonic::Response::into_inner).map_err(|status| match status.code() {
                Code::ResourceExhausted => KubeletError::RateLimited,
                Code::OutOfRange => KubeletError::TooLarge,
                Code::Unimplemented => KubeletError::Unimplemented(method),
                // A status that the kubelet itself sent has no source.
                _ if std::error::Error::source(&status).is_some() => KubeletError::Lost(self.socket.clone()),
                _ => KubeletError::Failed { method, message: status.message().to_owned() },
            })
        };
        tokio::time::timeout(TIMEOUT, attempt).await.unwrap_or_else(|_| {
            self.connection = None;
            Err(KubeletError::Silent(self.socket.clone()))
        })
    }
}

impl PodResourcesSource for KubeletClient {
    async fn list(&mut self) -> Result<Vec<Arc<ListedPod>>, Error> {
        let reply = self.call("List").await?;
        let pods = self.listing.update(&reply);
        Ok(pods.map_err(|problem| KubeletError::Failed { method: "List", message: problem.to_string() })?)
    }

    async fn allocatable(&mut self) -> Result<Resources, Error> {
        Ok(self.call::<AllocatableResourcesResponse>("GetAllocatableResources").await?.into())
    }
}

/// One HTTP/2 connection. tonic's own channel reconnects unseen, which would hide a kubelet restart.
struct Channel(http2::SendRequest<tonic::body::Body>);

impl tonic::codegen::Service<http::Request<tonic::body::Body>> for Channel {
    type Response = http::Response<hyper::body::Incoming>;
    type Error = hyper::Error;
    type Future = Pin<Box<dyn Future<Output = hyper::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<tonic::body::Body>) -> Self::Future {
        Box::pin(self.0.send_request(request))
    }
}
