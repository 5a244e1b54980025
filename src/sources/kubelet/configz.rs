//! The running kubelet's own account of its configuration, flags included.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;

use super::config;
use crate::model::cluster::Node;
use crate::model::kubelet::KubeletConfig;
use crate::sources::cluster::{Api, paths};

/// How to ask a kubelet for `/configz`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Configz {
    /// The kubelet's address, if not the one in its Node.
    pub url: Option<http::Uri>,
    /// Most kubelets sign their own certificate, so without this it is not verified.
    pub ca_file: Option<PathBuf>,
    /// The token to show, instead of the cluster connection's credentials.
    pub token_file: Option<PathBuf>,
}

impl Configz {
    /// Asks the kubelet itself, which needs `nodes/configz` and not the far wider `nodes/proxy`.
    pub(crate) async fn fetch(&self, api: &Api, node: Option<&Node>) -> anyhow::Result<KubeletConfig> {
        let url = match &self.url {
            Some(url) => url.clone(),
            None => address(node.context("the Node is unknown, and with it the kubelet's address")?)?,
        };
        parse(api.for_kubelet(url, self.ca_file.as_deref(), self.token_file.as_deref())?.get("/configz").await?)
    }

    /// Asks through the API server, for a person whose credentials a kubelet would not take.
    pub(crate) async fn fetch_by_proxy(api: &Api, node_name: &str) -> anyhow::Result<KubeletConfig> {
        parse(api.get(&format!("{}/proxy/configz", paths::node(node_name))).await?)
    }
}

fn address(node: &Node) -> anyhow::Result<http::Uri> {
    let internal = node.status.addresses.iter().filter(|address| address.r#type == "InternalIP");
    let ip = internal.filter_map(|address| address.address.parse::<IpAddr>().ok()).next();
    let port = node.status.daemon_endpoints.kubelet_endpoint.port;
    let address = SocketAddr::new(ip.context("the Node has no InternalIP")?, if port == 0 { 10250 } else { port });
    Ok(format!("https://{address}").parse()?)
}

fn parse(mut reply: Value) -> anyhow::Result<KubeletConfig> {
    let keys =
        reply.get_mut("kubeletconfig").filter(|keys| keys.is_object()).context("the reply has no `kubeletconfig`")?;
    Ok(config::from_keys(Path::new("configz"), keys.take())?)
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
