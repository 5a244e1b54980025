//! Requests to the API server by path, with one error type that says what went wrong and what to do.

use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::request::Builder;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::changes::Failure;
use super::items::ItemSplitter;
use super::protobuf::{self, Decode};
use super::protobuf_items::ProtobufSplitter;
use super::{connection, proxy};
use crate::base::input::MIB;
use crate::base::text::error_chain;
use crate::sources::files;

/// How long the server may be silent, before its answer or within it.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The largest single object or reply that is held in memory. Lists are streamed, and have no limit.
pub(super) const OBJECT_LIMIT: usize = 32 * MIB;
const PAGE_SIZE: usize = 500;
/// How long a command repeats a read while the server says that it is too busy.
const THROTTLING_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Api {
    client: Arc<Mutex<kube::Client>>,
    config: kube::Config,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("{server} did not answer within {TIMEOUT:?}")]
    Silent { server: String },
    #[error("{message} (HTTP {})", status.as_u16())]
    Refused { status: StatusCode, message: String, retry_after: Option<Duration> },
    #[error("cannot understand the answer to {path}: {problem}")]
    Malformed { path: String, problem: String },
}

impl ApiError {
    pub(crate) fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.status() == Some(StatusCode::NOT_FOUND)
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.status() == Some(StatusCode::FORBIDDEN)
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.status() == Some(StatusCode::CONFLICT)
    }

    /// How long the server asked us to stay away.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Sleeps for as long as a busy server asks. Any other error comes back, as does one that has lasted too long.
    async fn wait_out(self, since: Instant) -> Result<(), Self> {
        let pause = self.retry_after().filter(|pause| since.elapsed() + *pause <= THROTTLING_PATIENCE).ok_or(self)?;
        tokio::time::sleep(pause.max(Duration::from_secs(1))).await;
        Ok(())
    }

    pub(super) fn malformed(path: &str, problem: impl Display) -> Self {
        Self::Malformed { path: path.to_owned(), problem: format!("{problem:#}") }
    }
}

/// Percent-encodes a name or selector, so that it stays one path segment or query value.
pub(crate) fn escape(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    text.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}

pub(super) fn with_query(path: &str, query: &str) -> String {
    format!("{path}{}{query}", if path.contains('?') { '&' } else { '?' })
}

impl Api {
    /// Finds the cluster as kubectl does: the given file, `KUBECONFIG`, `~/.kube/config`, then the pod's own account.
    pub(crate) async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
        let mut config = match (kubeconfig, context) {
            (Some(path), _) => {
                // Read once first for our size limit, and our wording if it is missing.
                files::read_text(path, 16 * MIB).context("--kubeconfig")?;
                let named = || format!("cannot use the kubeconfig {}", path.display());
                let file = Kubeconfig::read_from(path).with_context(named)?;
                kube::Config::from_custom_kubeconfig(file, &options).await.with_context(named)?
            }
            (None, Some(name)) => {
                kube::Config::from_kubeconfig(&options).await.with_context(|| format!("cannot use --context {name}"))?
            }
            (None, None) => {
                kube::Config::infer().await.context("no cluster found; pass --kubeconfig or set KUBECONFIG")?
            }
        };
        if config.proxy_url.is_some() {
            let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
            config.proxy_url.take_if(|_| proxy::is_waived(&config.cluster_url, &file, context));
        }
        Self::new(config)
    }

    pub(crate) fn new(mut config: kube::Config) -> anyhow::Result<Self> {
        config.headers.push((
            header::USER_AGENT,
            header::HeaderValue::from_static(concat!("numawatch/", env!("CARGO_PKG_VERSION"))),
        ));
        let client = connection::client(&config).context("cannot set up the cluster connection")?;
        Ok(Self { client: Arc::new(Mutex::new(client)), config })
    }

    /// The same credentials, or else those in `token_file`, pointed at a kubelet.
    pub(crate) fn for_kubelet(
        &self,
        url: http::Uri,
        ca_file: Option<&Path>,
        token_file: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let mut config = kube::Config::new(url);
        match token_file {
            Some(file) => config.auth_info.token_file = Some(file.to_string_lossy().into_owned()),
            None => config.auth_info = self.config.auth_info.clone(),
        }
        // With `None` the client would load the system's authorities, and fail in our image, which has none.
        config.root_cert = Some(Vec::new());
        config.root_cert_file = ca_file.map(Path::to_owned);
        config.accept_invalid_certs = ca_file.is_none();
        Self::new(config)
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub(crate) fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    pub(crate) fn client(&self) -> MutexGuard<'_, kube::Client> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Left alone, the client would go on sending a refused token for up to a minute.
    fn reread_token_file(&self) {
        if self.config.auth_info.token_file.is_some()
            && let Ok(client) = connection::client(&self.config)
        {
            *self.client() = client;
        }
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
        let request =
            request.uri(path).body(body.map_or_else(Body::empty, |body| body.to_string().into_bytes().into()));
        let client = self.client().clone();
        let sent = client.send(request.map_err(|error| ApiError::malformed(path, error))?);
        let reply = self.within(TIMEOUT, sent).await?.map_err(|error| self.unreachable(&error))?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        if status == StatusCode::UNAUTHORIZED {
            self.reread_token_file();
        }
        let seconds =
            reply.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        let message = explanation(self.collect(path, reply.into_body()).await?.into());
        Err(ApiError::Refused {
            status,
            message,
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds.min(60))),
        })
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
        let cause = error_chain(std::error::Error::source(error).unwrap_or(error));
        ApiError::Unreachable { server: self.server(), cause }
    }

    pub(crate) fn server(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }
}

/// What a refusal's body says.
fn explanation(body: Bytes) -> String {
    let sent =
        protobuf::opened(body.clone()).and_then(Failure::from_protobuf).or_else(|_| serde_json::from_slice(&body));
    match sent {
        Ok(Failure { message, .. }) if !message.is_empty() => message,
        _ => String::from_utf8_lossy(&body).trim().chars().take(300).collect(),
    }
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
