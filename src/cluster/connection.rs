//! How connections to the API server are made.

use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tokio_rustls::rustls::NamedGroup;
use tokio_rustls::rustls::crypto::ring;
use tower::{BoxError, ServiceBuilder};

/// kube's credentials and TLS over our own sockets. It has no retries or time limits: the callers know what is safe to repeat.
pub(super) fn client(config: &kube::Config) -> anyhow::Result<kube::Client> {
    anyhow::ensure!(
        config.proxy_url.is_none(),
        "proxies are not supported. Unset HTTPS_PROXY or the kubeconfig's proxy-url, or go through `kubectl proxy`"
    );
    let sockets = config.rustls_https_connector_with_connector(connector(config))?;
    let pool = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build::<_, Body>(sockets);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}

fn connector(config: &kube::Config) -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_connect_timeout(config.connect_timeout);
    // After a quiet spell a write needs a new connection. Nagle's algorithm would hold it until the server
    // acknowledged the end of the handshake, which that puts off for 40 ms.
    connector.set_nodelay(true);
    connector
}

/// Offers X25519 first. ring's own first choice is P-384, which costs each end milliseconds.
pub(crate) fn prefer_cheap_handshakes() {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider built in")]
    let mut provider = ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    // This fails only if the process has made its choice already.
    let _ = provider.install_default();
}

#[cfg(test)]
mod tests {
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn small_writes_are_not_held_back() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = kube::Config::new(format!("https://{}", server.local_addr().unwrap()).parse().unwrap());
        let socket = connector(&config).oneshot(config.cluster_url.clone()).await.unwrap();
        assert!(socket.inner().nodelay().unwrap());
    }

    #[test]
    fn a_proxy_is_refused_and_not_gone_around() {
        let mut config = kube::Config::new("https://127.0.0.1:6443".parse().unwrap());
        config.proxy_url = Some("http://127.0.0.1:3128".parse().unwrap());
        assert!(client(&config).err().unwrap().to_string().starts_with("proxies are not supported"));
    }
}
