//! The flags that say where a node's sources are, and the one-time reading of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::args::ClusterArgs;
use super::output;
use crate::decide::ledger::{self, Ledger, Trust};
use crate::model::cluster::{Node, Pod};
use crate::model::kubelet::{Scope, TopologyPolicy};
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{Api, Watched, paths};
use crate::sources::error::Cause;
use crate::sources::host::cgroup::{self, Roots};
use crate::sources::kubelet::{
    ConfigLocator, Configz, ConfigzUse, KubeletClient, KubeletError, KubeletPaths, SavedReplies,
};
use crate::sources::node::read_snapshot;
use crate::sources::node::reader::{Depth, MachineSource, Reader, default_node_name};

const DEFAULT_KUBELET_DIR: &str = "/var/lib/kubelet";
const SYSFS: &str = "/sys";
const CGROUP_ROOT: &str = "/sys/fs/cgroup";
/// How long to wait for a cluster that was found rather than asked for.
const CLUSTER_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Node")]
pub(crate) struct NodeArgs {
    /// This node's name [default: NODE_NAME, then the host name]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub node_name: Option<String>,

    /// Where sysfs is mounted
    #[arg(long, value_name = "DIR", default_value = SYSFS)]
    pub sysfs: PathBuf,

    /// Where the cgroup tree is mounted
    #[arg(long, value_name = "DIR", default_value = CGROUP_ROOT)]
    pub cgroup_root: PathBuf,

    /// Where procfs is mounted
    #[arg(long, value_name = "DIR", default_value = "/proc")]
    pub procfs: PathBuf,

    /// The kubelet's folder, with its socket, checkpoints and config.yaml
    #[arg(long, value_name = "DIR", default_value = DEFAULT_KUBELET_DIR)]
    pub kubelet_dir: PathBuf,

    /// The podresources socket [default: pod-resources/kubelet.sock in --kubelet-dir]
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    pub podresources_socket: Option<PathBuf>,

    /// The kubelet's configuration file [default: config.yaml in --kubelet-dir]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub kubelet_config: Option<PathBuf>,

    /// The kubelet's drop-in folder [default: the file's name with .d, or kubelet.conf.d in --kubelet-dir]
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    pub kubelet_config_dir: Option<PathBuf>,

    /// When to ask the running kubelet for its configuration
    #[arg(long, value_name = "WHEN", value_enum, default_value_t, hide_short_help = true)]
    pub configz: ConfigzUse,

    /// Where to ask, such as https://10.0.0.7:10250 [default: the Node's internal address]
    #[arg(long, value_name = "URL", hide_short_help = true)]
    pub kubelet_url: Option<http::Uri>,

    /// Also trust this certificate or authority, besides the cluster's and the kubelet's pki/kubelet.crt
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub kubelet_ca: Option<PathBuf>,

    /// Take this as the kubelet's topology policy, whatever its configuration says
    #[arg(long, value_name = "POLICY", value_enum, hide_short_help = true)]
    pub topology_manager_policy: Option<TopologyPolicy>,

    /// Take this as the kubelet's topology scope, whatever its configuration says
    #[arg(long, value_name = "SCOPE", value_enum, hide_short_help = true)]
    pub topology_manager_scope: Option<Scope>,
}

impl NodeArgs {
    pub(crate) fn node_name(&self) -> String {
        self.node_name.clone().unwrap_or_else(default_node_name)
    }

    pub(crate) fn roots(&self) -> Roots {
        Roots { cgroup: self.cgroup_root.clone(), procfs: self.procfs.clone(), sysfs: self.sysfs.clone() }
    }

    /// Whether the user said where a kubelet is, and so means the node that we run on.
    pub(crate) fn names_kubelet(&self) -> bool {
        self.kubelet_dir != Path::new(DEFAULT_KUBELET_DIR) || self.podresources_socket.is_some()
    }

    pub(crate) fn has_own_cgroup_root(&self) -> bool {
        self.cgroup_root != Path::new(CGROUP_ROOT)
    }

    pub(crate) fn kubelet_paths(&self) -> anyhow::Result<KubeletPaths> {
        let mut paths = KubeletPaths::under(&self.kubelet_dir);
        if let Some(socket) = &self.podresources_socket {
            paths.socket =
                socket.to_str().and_then(|url| url.strip_prefix("unix://")).map_or(socket.clone(), PathBuf::from);
        }
        Ok(paths.with_config(self.kubelet_config.clone(), self.kubelet_config_dir.clone())?)
    }

    pub(crate) fn config_locator(&self) -> ConfigLocator {
        ConfigLocator {
            configz_use: self.configz,
            configz: Configz { url: self.kubelet_url.clone(), ca_file: self.kubelet_ca.clone(), token_file: None },
            policy: self.topology_manager_policy,
            scope: self.topology_manager_scope,
        }
    }
}

type ClusterView = (Api, Node, Vec<Arc<Pod>>);

/// A live node, or a saved one.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct SourceArgs {
    /// Read a snapshot or a fixture folder instead of the live node; - is standard input
    #[arg(long, value_name = "PATH")]
    pub from: Option<PathBuf>,

    #[command(flatten)]
    pub node: NodeArgs,

    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl SourceArgs {
    pub(crate) async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        match &self.from {
            Some(folder) if folder.join("snapshot.json").is_file() => Ok(read_snapshot(&folder.join("snapshot.json"))?),
            Some(folder) if folder.is_dir() => self.fixture(folder).await,
            Some(file) => Ok(read_snapshot(file)?),
            None => self.live(self.cluster_view(&self.node.node_name()).await?).await,
        }
    }

    /// The snapshot with the node's real use, if that can be read. A fixture folder has it in `sys/fs/cgroup`.
    pub(crate) async fn measured_snapshot(&self, depth: cgroup::Depth) -> anyhow::Result<Snapshot> {
        let mut snapshot = self.snapshot().await?;
        let roots = match &self.from {
            None => self.node.roots(),
            Some(folder) if folder.join("sys/fs/cgroup").is_dir() => {
                Roots { cgroup: folder.join("sys/fs/cgroup"), procfs: folder.join("proc"), sysfs: folder.join("sys") }
            }
            Some(_) => return Ok(snapshot),
        };
        match roots.sample(depth).await {
            Ok(cgroups) => snapshot.cgroups = Some(Arc::new(cgroups)),
            Err(error) => output::warn(format!("going on without the node's real use: {error}")),
        }
        Ok(snapshot)
    }

    /// Whether there is a kubelet here, or the flags say that there should be.
    pub(crate) fn is_on_a_node(&self) -> anyhow::Result<bool> {
        Ok(self.node.names_kubelet() || self.node.kubelet_paths()?.socket.exists())
    }

    /// The ledger, with a warning for each thing that makes it less than sure.
    pub(crate) fn ledger(&self, snapshot: &Snapshot) -> Ledger {
        let ledger = Ledger::of(snapshot);
        doubts(snapshot, &ledger).iter().for_each(output::warn);
        ledger
    }

    /// The node's sysfs root. A snapshot has none.
    pub(super) fn sysfs(&self) -> Option<PathBuf> {
        let Some(folder) = &self.from else { return Some(self.node.sysfs.clone()) };
        [folder.join("sys"), folder.clone()].into_iter().find(|root| root.join("devices/system").is_dir())
    }

    async fn fixture(&self, folder: &Path) -> anyhow::Result<Snapshot> {
        let sysfs = self.sysfs();
        anyhow::ensure!(
            sysfs.is_some() || folder.join("allocatable.json").exists(),
            "--from: {} is not a fixture folder; it has no snapshot.json, sys/ or allocatable.json",
            folder.display()
        );
        if sysfs.is_none() && self.node.sysfs == Path::new(SYSFS) {
            let folder = folder.display();
            output::warn(format!("{folder} has no sys/, so this machine stands in; name the right one with --sysfs"));
        }
        let machine = MachineSource::Sysfs(sysfs.unwrap_or_else(|| self.node.sysfs.clone()));
        let paths = KubeletPaths::saved_in(folder);
        let named_after_folder = || Some(std::path::absolute(folder).ok()?.file_name()?.to_string_lossy().into_owned());
        let name = self.node.node_name.clone().or_else(named_after_folder).unwrap_or_else(default_node_name);
        let mut snapshot =
            Reader::new(name, machine, SavedReplies(folder), Some(paths.clone())).read(Depth::Everything).await?;
        snapshot.kubelet_config = self.node.config_locator().locate(&paths, async { None }).await?.config.map(Arc::new);
        Ok(snapshot)
    }

    /// The live node as it reads with no API server to ask.
    pub(crate) async fn snapshot_without_cluster(&self) -> anyhow::Result<Snapshot> {
        self.live(None).await
    }

    async fn live(&self, cluster: Option<ClusterView>) -> anyhow::Result<Snapshot> {
        let (name, paths) = (self.node.node_name(), self.node.kubelet_paths()?);
        let machine = MachineSource::Sysfs(self.node.sysfs.clone());
        let mut reader = Reader::new(name.clone(), machine, KubeletClient::new(&paths.socket), Some(paths.clone()));
        let mut snapshot = read_patiently(&mut reader).await?;

        let locator = self.node.config_locator();
        let ask = async {
            let (api, node, _) = cluster.as_ref()?;
            Some(locator.configz.fetch_either_way(api, node, &paths).await)
        };
        let located = locator.locate(&paths, ask).await?;
        located.warning().iter().for_each(output::warn);
        snapshot.kubelet_config = located.config.map(Arc::new);
        if let Some((_, node, pods)) = cluster {
            (snapshot.node, snapshot.pods) = (Some(Arc::new(node)), Some(pods));
        }
        Ok(snapshot)
    }

    /// The Node and its pods. A cluster that was only found, not asked for, may fail with a warning.
    async fn cluster_view(&self, name: &str) -> anyhow::Result<Option<ClusterView>> {
        let read = async |api: Api| {
            let mut node: Node = api
                .get(&paths::node(name))
                .await
                .with_context(|| format!("cannot read the Node {name} (see --node-name)"))?;
            let mut pods: Vec<Pod> = api.list(&paths::pods_on(name)).await.context("cannot list the node's pods")?;
            node.slim();
            pods.iter_mut().for_each(Pod::slim);
            anyhow::Ok((api, node, pods.into_iter().map(Arc::new).collect()))
        };
        if self.cluster.is_explicit() {
            return read(self.cluster.connect().await?).await.map(Some);
        }
        let Ok(api) = self.cluster.connect().await else { return Ok(None) };
        let view =
            tokio::time::timeout(CLUSTER_PATIENCE, read(api)).await.context("the API server does not answer").flatten();
        Ok(view.inspect_err(|error| output::warn(format!("going on without the cluster: {error:#}"))).ok())
    }
}

/// Each thing that makes a ledger less than sure.
pub(crate) fn doubts(snapshot: &Snapshot, ledger: &Ledger) -> Vec<String> {
    let unready = ledger::readiness(snapshot, ledger, Trust::ONE_READING).err();
    let unready = unready.map(|doubt| format!("{doubt}; these figures may be wrong, so try again in a few seconds"));
    ledger.warnings().chain(unready).collect()
}

/// Other clients can use up the socket's rate limit for a moment.
async fn read_patiently(reader: &mut Reader<KubeletClient>) -> Result<Snapshot, crate::Error> {
    for pause in [50, 100, 200, 400, 800].map(Duration::from_millis) {
        match reader.read(Depth::Everything).await {
            Err(error) if matches!(error.cause(), Cause::Kubelet(KubeletError::RateLimited)) => {
                tokio::time::sleep(pause).await
            }
            settled => return settled,
        }
    }
    reader.read(Depth::Everything).await
}
