//! The running kubelet's own account of its configuration, flags included.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::{KubeletPaths, config};
use crate::base::input::InputError;
use crate::model::cluster::Node;
use crate::model::kubelet::KubeletConfig;
use crate::sources::cluster::{Api, ApiError, KubeletTrust, paths};
use crate::sources::files;

/// How to ask a kubelet for `/configz`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Configz {
    /// The kubelet's address, if not the one in its Node.
    pub url: Option<http::Uri>,
    /// The kubelet's certificate or its authority, besides the cluster's and the kubelet's own file.
    pub ca_file: Option<PathBuf>,
    /// The token to show, instead of the cluster connection's credentials.
    pub token_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigzError {
    #[error("its address is unknown, as no Node with an InternalIP was read")]
    NoAddress,
    #[error("it was sent no credential, since neither the cluster's authority nor pki/kubelet.crt vouches for it: {0}")]
    Unverified(ApiError),
    #[error("it does not answer")]
    Silent,
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("{0:#}")]
    Setup(anyhow::Error),
}

impl ConfigzError {
    pub(crate) fn fix(&self) -> Option<&'static str> {
        match self {
            Self::NoAddress => Some("Name it with --kubelet-url"),
            Self::Unverified(_) => Some("Name its certificate with --kubelet-ca, or the chart's kubelet.certificate"),
            Self::Api(error) if error.is_forbidden() => Some("Grant nodes/configz, which a kubelet knows from 1.33"),
            Self::Api(error) => error.fix(),
            _ => None,
        }
    }
}

impl Configz {
    /// A publication may wait for the answer.
    pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

    /// Asks the kubelet itself, which needs `nodes/configz` and not the far wider `nodes/proxy`.
    pub(crate) async fn fetch(
        &self,
        api: &Api,
        node: Option<&Node>,
        paths: &KubeletPaths,
    ) -> Result<KubeletConfig, ConfigzError> {
        let url = self.url(node).ok_or(ConfigzError::NoAddress)?;
        let of_cluster = api.authorities().iter().cloned().map(CertificateDer::from);
        let trust = Arc::new(KubeletTrust::new(of_cluster.chain(self.certificates(paths)?).collect()));
        let kubelet = api.for_kubelet(url, trust.clone(), self.token_file.as_deref()).map_err(ConfigzError::Setup)?;
        match tokio::time::timeout(Self::PATIENCE, kubelet.get("/configz")).await {
            Ok(Err(error)) if trust.has_refused() => Err(ConfigzError::Unverified(error)),
            Ok(reply) => parse(reply?),
            Err(_) => Err(ConfigzError::Silent),
        }
    }

    /// Asks through the API server, which needs `nodes/proxy`.
    pub(crate) async fn fetch_by_proxy(api: &Api, node_name: &str) -> Result<KubeletConfig, ConfigzError> {
        parse(api.get(&format!("{}/proxy/configz", paths::node(node_name))).await?)
    }

    /// For a person's credentials, which may work either way. The error is that of the direct way.
    pub(crate) async fn fetch_either_way(
        &self,
        api: &Api,
        node: &Node,
        paths: &KubeletPaths,
    ) -> Result<KubeletConfig, ConfigzError> {
        match self.fetch(api, Some(node), paths).await {
            Err(direct) if !matches!(direct, ConfigzError::Input(_)) => {
                Self::fetch_by_proxy(api, &node.metadata.name).await.or(Err(direct))
            }
            settled => settled,
        }
    }

    pub(crate) fn url(&self, node: Option<&Node>) -> Option<http::Uri> {
        self.url.clone().or_else(|| address(node?))
    }

    /// Those in the kubelet's own file, if we may read it, and in `ca_file`. A key beside them is passed over.
    pub(crate) fn certificates(&self, paths: &KubeletPaths) -> Result<Vec<CertificateDer<'static>>, InputError> {
        let mut certificates = read_certificates(&paths.certificate()).unwrap_or_default();
        certificates.extend(self.ca_file.as_deref().map(read_certificates).transpose()?.into_iter().flatten());
        Ok(certificates)
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, InputError> {
    let text = files::read_text(path, files::CONFIG_LIMIT)?;
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| InputError::malformed(path, "expected certificates in PEM"))
}

fn address(node: &Node) -> Option<http::Uri> {
    let mut internal = node.status.addresses.iter().filter(|address| address.r#type == "InternalIP");
    let ip = internal.find_map(|address| address.address.parse::<IpAddr>().ok())?;
    let port = node.status.daemon_endpoints.kubelet_endpoint.port;
    format!("https://{}", SocketAddr::new(ip, if port == 0 { 10250 } else { port })).parse().ok()
}

fn parse(mut reply: Value) -> Result<KubeletConfig, ConfigzError> {
    let origin = Path::new("configz");
    let keys = reply.get_mut("kubeletconfig").filter(|keys| keys.is_object());
    let keys = keys.ok_or_else(|| InputError::malformed(origin, "the reply has no `kubeletconfig`"))?;
    Ok(config::from_keys(origin, keys.take())?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ipv6_address_is_bracketed() {
        let status =
            json!({"addresses": [{"type": "Hostname", "address": "n"}, {"type": "InternalIP", "address": "fd00::1"}]});
        let node = serde_json::from_value(json!({"status": status})).unwrap();
        assert_eq!(address(&node).unwrap(), "https://[fd00::1]:10250/");
    }
}
