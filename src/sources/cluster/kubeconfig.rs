//! Finds the cluster and the credentials for it, as kubectl does.

use std::path::Path;

use anyhow::Context;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::proxy;
use crate::base::input::MIB;
use crate::sources::files;

const LIMIT: usize = 16 * MIB;

/// From the given file, `KUBECONFIG`, `~/.kube/config`, then the pod's own account.
pub(super) async fn load(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let mut file = None;
    let mut config = match (path, context) {
        (Some(path), _) => {
            let text = files::read_text(path, LIMIT).context("--kubeconfig")?;
            let named = || format!("cannot use the kubeconfig {}", path.display());
            // Only `read_from` resolves relative paths, and a pipe cannot be read again.
            let read = if path.is_file() { Kubeconfig::read_from(path) } else { Kubeconfig::from_yaml(&text) };
            let read = file.insert(read.with_context(named)?);
            Config::from_custom_kubeconfig(read.clone(), &options).await.with_context(named)?
        }
        (None, Some(name)) => {
            Config::from_kubeconfig(&options).await.with_context(|| format!("cannot use --context {name}"))?
        }
        (None, None) => Config::infer().await.context("no cluster found; pass --kubeconfig or set KUBECONFIG")?,
    };
    if config.proxy_url.is_some() {
        let file = file.map_or_else(Kubeconfig::read, Ok)?;
        config.proxy_url.take_if(|_| proxy::is_waived(&config.cluster_url, &file, context));
    }
    Ok(config)
}
