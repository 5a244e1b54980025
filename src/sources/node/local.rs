//! The node that we run on, read once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::reader::{Depth, MachineSource, NodeReader, Setting};
use super::reading::{Gap, Reading, Use};
use crate::model::cgroups::Cgroups;
use crate::model::cluster::{Node, Pod};
use crate::sources::cluster::{Api, Watched, paths};
use crate::sources::error::{Cause, KubeletError};
use crate::sources::host::cgroup::Roots;
use crate::sources::kubelet::{ConfigLocator, KubeletClient, KubeletPaths};

/// How long to wait for a cluster that was found rather than asked for.
const CLUSTER_PATIENCE: Duration = Duration::from_secs(3);
/// In milliseconds. Other clients can use up the socket's rate limit for a moment.
const RATE_LIMIT_PAUSES: [u64; 5] = [50, 100, 200, 400, 800];

/// This machine: what it is called, and where its sources would be.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub name: String,
    pub roots: Roots,
    pub kubelet: KubeletPaths,
    pub locator: ConfigLocator,
}

#[derive(Clone)]
pub(crate) struct Local {
    pub host: Host,
    pub api: Option<Api>,
    /// A cluster that was only found, not asked for, may fail and leave a gap.
    pub needs_cluster: bool,
}

/// What the API server knows of one node.
#[derive(Default)]
pub(super) struct ApiObjects {
    pub node: Option<Arc<Node>>,
    pub pods: Option<Vec<Arc<Pod>>>,
}

impl Local {
    pub(crate) async fn read(&self, wanted: Use) -> anyhow::Result<Reading> {
        let Host { name, roots, kubelet, locator } = &self.host;
        let mut gaps = Vec::new();
        let objects = match &self.api {
            Some(api) if self.needs_cluster => api_objects(api, name).await?,
            Some(api) => {
                let read = tokio::time::timeout(CLUSTER_PATIENCE, api_objects(api, name)).await;
                let read = read.context("the API server does not answer").flatten();
                read.map_err(|error| gaps.push(Gap::Cluster(error))).unwrap_or_default()
            }
            None => ApiObjects::default(),
        };
        let machine = MachineSource::Sysfs(roots.sysfs.clone());
        let mut reader =
            NodeReader::new(name.clone(), machine, KubeletClient::new(&kubelet.socket), Some(kubelet.clone()));
        let ApiObjects { node, pods } = objects;
        let mut pauses = RATE_LIMIT_PAUSES.into_iter();
        let snapshot = loop {
            let setting = async {
                let ask = async {
                    Some(locator.configz.fetch_either_way(self.api.as_ref()?, node.as_deref()?, kubelet).await)
                };
                let located = locator.locate(kubelet, ask).await?;
                gaps.extend(located.warning().map(Gap::Configz));
                Ok(Setting { kubelet_config: located.config.map(Arc::new), node: node.clone() })
            };
            let read = reader.read(Depth::Everything, pods.clone(), |_| setting).await;
            let is_limited =
                read.as_ref().is_err_and(|error| matches!(error.cause(), Cause::Kubelet(KubeletError::RateLimited)));
            match pauses.next().filter(|_| is_limited) {
                Some(millis) => tokio::time::sleep(Duration::from_millis(millis)).await,
                None => break read?,
            }
        };
        Ok(Reading { snapshot, gaps }.with_use(measure(roots, wanted).await))
    }
}

pub(super) async fn api_objects(api: &Api, name: &str) -> anyhow::Result<ApiObjects> {
    let node = api.get(&paths::node(name)).await;
    let mut node: Node = node.with_context(|| format!("cannot read the Node {name} (see --node-name)"))?;
    let mut pods: Vec<Pod> = api.list(&paths::pods_on(name)).await.context("cannot list the node's pods")?;
    node.slim();
    pods.iter_mut().for_each(Pod::slim);
    Ok(ApiObjects { node: Some(Arc::new(node)), pods: Some(pods.into_iter().map(Arc::new).collect()) })
}

pub(super) async fn measure(roots: &Roots, wanted: Use) -> Option<anyhow::Result<Cgroups>> {
    let measured = match wanted {
        Use::Nothing => return None,
        Use::Zones => roots.sample_zones().await.map(|zones| Cgroups { zones, ..Cgroups::default() }),
        Use::Cgroups(depth) => roots.sample(depth).await,
    };
    Some(measured.map_err(Into::into))
}
