//! How connections to the API server are made.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use tokio::net::TcpStream;
use tokio_rustls::rustls::NamedGroup;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::error::TIMEOUT;
use super::{KubeletTrust, proxy};
use crate::base::text::error_chain;

/// Handshakes included. The pool carries on with a connection that its request no longer waits for.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How far HTTP/2 lets a reply run ahead of its reader. The usual 2 MiB would hold a node's whole list of pods.
const WINDOW: u32 = 256 << 10;

type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// kube's credentials and TLS over our own sockets. Requests have no retries or time limits: the callers know what is safe to repeat.
pub(super) fn client(
    config: &kube::Config,
    trust: Option<Arc<KubeletTrust>>,
    ping_after: Option<Duration>,
) -> anyhow::Result<kube::Client> {
    let connector = match &config.proxy_url {
        Some(url) => through(&proxy::parse(url, &config.cluster_url)?, config)?,
        None => plain(),
    };
    let mut tls = config.rustls_client_config()?;
    if let Some(trust) = trust {
        tls.dangerous().set_certificate_verifier(trust);
    }
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https =
            https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into().context("tls-server-name")?));
    }
    let mut pool = Client::builder(TokioExecutor::new());
    pool.pool_timer(TokioTimer::new());
    let sockets = if ping_after.is_some() {
        pool.timer(TokioTimer::new()).pool_idle_timeout(None).http2_initial_stream_window_size(WINDOW);
        pool.http2_keep_alive_interval(ping_after).http2_keep_alive_timeout(TIMEOUT).http2_keep_alive_while_idle(true);
        https.enable_all_versions().wrap_connector(connector)
    } else {
        https.enable_http1().wrap_connector(connector)
    };
    let pool = pool.build::<_, Body>(BoxCloneSyncService::new(Timeout::new(sockets, CONNECT_TIMEOUT)));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}

fn direct() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    // After a quiet spell a write needs a new connection. Nagle's algorithm would hold it until the server
    // acknowledged the end of the handshake, which that puts off for 40 ms.
    connector.set_nodelay(true);
    connector
}

fn plain() -> Connector {
    Connector::new(direct().map_response(MaybeHttpsStream::Http).map_err(BoxError::from))
}

fn through(proxy: &Intercept, config: &kube::Config) -> Result<Connector, kube::Error> {
    let failed = |error: &dyn std::error::Error| BoxError::from(format!("through the proxy: {}", error_chain(error)));
    let to_proxy = match proxy.uri().scheme_str() {
        // As in kubectl, the proxy's certificate is checked with the cluster's TLS settings.
        Some("https") => Connector::new(config.rustls_https_connector_with_connector(direct())?),
        Some("http") => plain(),
        _ => {
            let mut socks = SocksV5::new(proxy.uri().clone(), plain());
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            return Ok(Connector::new(socks.map_err(move |error| failed(&error))));
        }
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(Connector::new(tunnel.map_err(move |error| failed(&error))))
}

/// Offers X25519 first. ring's own first choice is P-384, which costs each end milliseconds.
pub(super) fn cryptography() -> CryptoProvider {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider built in")]
    let mut provider = ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}

pub(crate) fn prefer_cheap_handshakes() {
    // This fails only if the process has made its choice already.
    let _ = cryptography().install_default();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn small_writes_are_not_held_back() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", server.local_addr().unwrap());
        let socket = direct().oneshot(url.parse().unwrap()).await.unwrap();
        assert!(socket.inner().nodelay().unwrap());
    }
}
