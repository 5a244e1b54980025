//! Requests to the API server, by path.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::request::Builder;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::Status;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::error::{ApiError, TIMEOUT};
use super::items::ItemSplitter;
use super::protobuf::{self, Decode};
use super::protobuf_items::ProtobufSplitter;
use super::{KubeletTrust, connection, kubeconfig};
use crate::base::input::MIB;
use crate::base::text::error_chain;

/// The largest single object or reply that is held in memory. Lists are streamed, and have no limit.
pub(super) const OBJECT_LIMIT: usize = 32 * MIB;
const PAGE_SIZE: usize = 500;

#[derive(Clone)]
pub(crate) struct Api {
    client: Arc<Mutex<kube::Client>>,
    config: kube::Config,
    /// Set if the server is a kubelet.
    trust: Option<Arc<KubeletTrust>>,
    ping_after: Option<Duration>,
    /// Whether the next request goes alone, to open a connection that the others will share. Until the pool has one,
    /// it makes a handshake for each request, and then drops all but the first.
    opens_alone: Arc<tokio::sync::Mutex<bool>>,
}

/// Percent-encodes a name or selector, so that it stays one path segment or query value.
pub(crate) fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(super) fn with_query(path: &str, query: &str) -> String {
    format!("{path}{}{query}", if path.contains('?') { '&' } else { '?' })
}

impl Api {
    /// Finds the cluster as kubectl does: the given file, `KUBECONFIG`, `~/.kube/config`, then the pod's own account.
    pub(crate) async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        Self::new(kubeconfig::load(kubeconfig, context).await?, None)
    }

    fn new(mut config: kube::Config, trust: Option<Arc<KubeletTrust>>) -> anyhow::Result<Self> {
        config.headers.push((
            header::USER_AGENT,
            header::HeaderValue::from_static(concat!("numawatch/", env!("CARGO_PKG_VERSION"))),
        ));
        // As with kubectl, credentials are for TLS only.
        if config.cluster_url.scheme_str() != Some("https") {
            config.auth_info = Default::default();
        }
        let client =
            connection::client(&config, trust.clone(), None).context("cannot set up the cluster connection")?;
        Ok(Self { client: Arc::new(Mutex::new(client)), config, trust, ping_after: None, opens_alone: Arc::default() })
    }

    /// Makes all requests share one HTTP/2 connection, which is pinged after this much silence. A ping is no API
    /// request, and yet a server that hangs fails every watch. Port-forwarding needs HTTP/1.1, and so cannot use this.
    pub(crate) fn pinging(self, after: Duration) -> anyhow::Result<Self> {
        let client = connection::client(&self.config, self.trust.clone(), Some(after))?;
        let (client, opens_alone) = (Arc::new(Mutex::new(client)), Arc::new(true.into()));
        Ok(Self { client, ping_after: Some(after), opens_alone, ..self })
    }

    /// The same credentials, or else those in `token_file`, for a kubelet that `trust` accepts.
    pub(crate) fn for_kubelet(
        &self,
        url: http::Uri,
        trust: Arc<KubeletTrust>,
        token_file: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let mut config = kube::Config::new(url);
        match token_file {
            Some(file) => config.auth_info.token_file = Some(file.to_string_lossy().into_owned()),
            None => config.auth_info = self.config.auth_info.clone(),
        }
        // With `None` the client would load the system's authorities, and fail in our image, which has none.
        config.root_cert = Some(Vec::new());
        Self::new(config, Some(trust))
    }

    /// The cluster's own authorities, in DER.
    pub(crate) fn authorities(&self) -> &[Vec<u8>] {
        self.config.root_cert.as_deref().unwrap_or_default()
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub(crate) fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    pub(crate) fn client(&self) -> MutexGuard<'_, kube::Client> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Left alone, the client would send a refused token for up to a minute, and an expired certificate for ever.
    /// Returns whether the credentials have a source that can change, and were taken from it again.
    fn renew_credentials(&self) -> bool {
        let user = &self.config.auth_info;
        let can_change = user.token_file.is_some() || user.exec.is_some() || user.client_certificate.is_some();
        let renewed =
            can_change.then(|| connection::client(&self.config, self.trust.clone(), self.ping_after).ok()).flatten();
        renewed.map(|client| *self.client() = client).is_some()
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.exchange(Method::GET, path, "application/json", None).await
    }

    /// Like a list, this waits out a busy server.
    pub(crate) async fn get_patiently<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        let since = Instant::now();
        loop {
            match self.get(path).await {
                Err(error) => error.wait_out(since).await?,
                found => return found,
            }
        }
    }

    /// `None` if there is no such object.
    pub(crate) async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ApiError> {
        match self.get(path).await {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, ApiError> {
        self.exchange(Method::POST, path, "application/json", Some(body)).await
    }

    pub(crate) async fn put<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, ApiError> {
        self.exchange(Method::PUT, path, "application/json", Some(body)).await
    }

    pub(crate) async fn patch<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, ApiError> {
        self.exchange(Method::PATCH, path, "application/merge-patch+json", Some(body)).await
    }

    /// A whole collection. `path` may carry selectors.
    pub(crate) async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, ApiError> {
        let mut items = Vec::new();
        self.for_each(path, |item| items.push(item)).await?;
        Ok(items)
    }

    /// Hands over a collection item by item, page by page, and returns its resource version.
    pub(crate) async fn for_each<T: DeserializeOwned>(
        &self,
        path: &str,
        mut each: impl FnMut(T),
    ) -> Result<String, ApiError> {
        let mut query = format!("limit={PAGE_SIZE}");
        loop {
            let (path, since) = (with_query(path, &query), Instant::now());
            let page = loop {
                match self.page(&path, None, &mut each).await {
                    // The server offers to go on from the same object, at a newer version.
                    Err(ApiError::Expired { resume_at }) => {
                        break Page { r#continue: resume_at, ..Page::default() };
                    }
                    Err(error) => error.wait_out(since).await?,
                    Ok(page) => break page,
                }
            };
            if page.r#continue.is_empty() {
                return Ok(page.resource_version);
            }
            query = format!("limit={PAGE_SIZE}&continue={}", escape(&page.r#continue));
        }
    }

    /// One list request. Only one item's bytes are in memory at a time.
    pub(super) async fn page<T: DeserializeOwned>(
        &self,
        path: &str,
        decode: Option<Decode<T>>,
        each: &mut impl FnMut(T),
    ) -> Result<Page, ApiError> {
        #[derive(Deserialize)]
        struct Envelope {
            #[serde(default)]
            metadata: Page,
        }
        let (mut body, decode) = self.stream(path, decode).await?;
        if let Some(decode) = decode {
            let malformed = |problem| ApiError::malformed(path, problem);
            let mut splitter = ProtobufSplitter::default();
            while let Some(chunk) = self.next_chunk(&mut body, TIMEOUT).await? {
                splitter.feed(&chunk, &mut |item| decode(item).map(&mut *each)).map_err(malformed)?;
            }
            return Ok(Page { resource_version: splitter.finish().map_err(malformed)?, ..Page::default() });
        }
        let mut splitter = ItemSplitter::default();
        while let Some(chunk) = self.next_chunk(&mut body, TIMEOUT).await? {
            let fed = splitter.feed(&chunk, &mut |item| serde_json::from_slice(item).map(&mut *each));
            fed.map_err(|problem| ApiError::malformed(path, problem))?;
        }
        Ok(parse::<Envelope>(path, splitter.envelope())?.metadata)
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        content_type: &'static str,
        body: Option<&Value>,
    ) -> Result<T, ApiError> {
        let request = Request::builder().method(method).header(header::CONTENT_TYPE, content_type);
        let reply = self.send(path, request, body).await?;
        parse(path, &self.collect(path, reply.into_body()).await?)
    }

    /// Opens a list or a watch. With `decode` it asks for protobuf, and gives that back if the server obliges.
    pub(super) async fn stream<T>(
        &self,
        path: &str,
        decode: Option<Decode<T>>,
    ) -> Result<(Body, Option<Decode<T>>), ApiError> {
        let mut request = Request::builder();
        if decode.is_some() {
            request = request.header(header::ACCEPT, format!("{}, application/json", protobuf::MEDIA_TYPE));
        }
        let (reply, body) = self.send(path, request, None).await?.into_parts();
        let media_type = reply.headers.get(header::CONTENT_TYPE).map_or(&[][..], header::HeaderValue::as_bytes);
        Ok((body, decode.filter(|_| media_type.starts_with(protobuf::MEDIA_TYPE.as_bytes()))))
    }

    async fn send(&self, path: &str, request: Builder, body: Option<&Value>) -> Result<Response<Body>, ApiError> {
        let body = body.map_or_else(Bytes::new, |body| serde_json::to_vec(body).expect("a value serializes").into());
        let request = request.uri(path).body(body).map_err(|error| ApiError::malformed(path, error))?;
        let mut reply = self.send_once(request.clone()).await?;
        // The server has not acted on such a request, so any can be repeated.
        if reply.status() == StatusCode::UNAUTHORIZED && self.renew_credentials() {
            reply = self.send_once(request).await?;
        }
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let seconds =
            reply.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        let Status { message, metadata, .. } = explanation(self.collect(path, reply.into_body()).await?.into());
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds.min(60)));
        Err(match metadata.and_then(|list| list.continue_).filter(|_| status == StatusCode::GONE) {
            Some(resume_at) if !resume_at.is_empty() => ApiError::Expired { resume_at },
            _ => ApiError::Refused { status, message, retry_after },
        })
    }

    async fn send_once(&self, request: Request<Bytes>) -> Result<Response<Body>, ApiError> {
        let client = self.client().clone();
        let request = request.map(|body| if body.is_empty() { Body::empty() } else { body.into() });
        let reply = async {
            let mut opens_alone = self.opens_alone.lock().await;
            let _others_wait = std::mem::take(&mut *opens_alone).then_some(opens_alone);
            client.send(request).await
        };
        self.within(TIMEOUT, reply).await?.map_err(|error| self.unreachable(&error))
    }

    pub(super) async fn next_chunk(&self, body: &mut Body, patience: Duration) -> Result<Option<Bytes>, ApiError> {
        let frame = self.within(patience, body.frame()).await?.transpose().map_err(|error| self.unreachable(&error))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    async fn collect(&self, path: &str, mut body: Body) -> Result<Vec<u8>, ApiError> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.next_chunk(&mut body, TIMEOUT).await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > OBJECT_LIMIT {
                return Err(ApiError::malformed(path, format!("it is over {} MiB", OBJECT_LIMIT / MIB)));
            }
        }
        Ok(bytes)
    }

    async fn within<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Result<T, ApiError> {
        tokio::time::timeout(patience, work).await.map_err(|_| ApiError::Silent { server: self.server() })
    }

    fn unreachable(&self, error: &kube::Error) -> ApiError {
        let mut causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
        if causes.any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_timeout)) {
            return ApiError::Silent { server: self.server() };
        }
        let cause = error_chain(std::error::Error::source(error).unwrap_or(error));
        ApiError::Unreachable { server: self.server(), cause }
    }

    pub(crate) fn server(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }
}

/// What a refusal's body says.
fn explanation(body: Bytes) -> Status {
    let sent = protobuf::opened(body.clone()).and_then(protobuf::failure).or_else(|_| serde_json::from_slice(&body));
    sent.ok().filter(|sent| !sent.message.is_empty()).unwrap_or_else(|| Status {
        message: String::from_utf8_lossy(&body).trim().chars().take(300).collect(),
        ..Status::default()
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Page {
    pub resource_version: String,
    r#continue: String,
}

fn parse<T: DeserializeOwned>(path: &str, json: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(json).map_err(|problem| ApiError::malformed(path, problem))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_add_a_segment_or_a_parameter() {
        assert_eq!(super::escape("a.b/c?d=e&f g"), "a.b%2Fc%3Fd%3De%26f%20g");
    }
}
