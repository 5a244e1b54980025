//! Flags that several commands share.

use std::fmt;
use std::path::PathBuf;

use tokio::sync::OnceCell;

use crate::decide::nrt::{self, Exclusion, PodPattern};
use crate::model::kubelet::PodName;
use crate::model::nrt::FingerprintMethod;
use crate::sources::cluster::{Api, Selection};

/// kubectl's flags for finding a cluster.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig file [default: KUBECONFIG, ~/.kube/config, then the pod's own account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,

    /// Only this namespace's pods
    #[arg(long, short = 'n', value_name = "NAME")]
    pub namespace: Option<String>,

    #[arg(skip)]
    connection: Connection,
}

/// Made once, since the kubeconfig may be a pipe.
#[derive(Clone, Default)]
struct Connection(OnceCell<Api>);

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.0.get().map(Api::server)).finish()
    }
}

impl ClusterArgs {
    pub(crate) async fn connect(&self) -> anyhow::Result<Api> {
        let connect = || Api::connect(self.kubeconfig.as_deref(), self.context.as_deref());
        self.connection.0.get_or_try_init(connect).await.cloned()
    }

    /// Reads `NAME` or `NAMESPACE/NAME`.
    pub(crate) fn pod_name(&self, typed: &str, api: Option<&Api>) -> anyhow::Result<PodName> {
        let default_namespace = self.namespace.as_deref().or(api.map(Api::default_namespace)).unwrap_or("default");
        let (namespace, name) = typed.split_once('/').unwrap_or((default_namespace, typed));
        anyhow::ensure!(
            !namespace.is_empty() && !name.is_empty(),
            "{typed:?} names no pod; expected NAME or NAMESPACE/NAME"
        );
        Ok(PodName { namespace: namespace.into(), name: name.into() })
    }

    /// Whether the user asked for a cluster, as against one being found.
    pub(crate) fn is_explicit(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }
}

#[derive(Clone, Debug, clap::Args)]
pub(super) struct SelectorArgs {
    /// Only the nodes with these labels, as in kubectl
    #[arg(long, short = 'l', value_name = "SELECTOR", conflicts_with = "node", help_heading = None)]
    pub selector: Option<String>,
}

impl SelectorArgs {
    pub(super) fn selection(&self) -> Selection {
        Selection::labelled(self.selector.as_deref())
    }
}

/// What goes into the NodeResourceTopology object.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Object")]
pub(crate) struct ObjectArgs {
    /// Leave a resource out, on every node or on one; repeat it, or separate with commas
    #[arg(long, value_name = "[NODE=]RESOURCE", value_delimiter = ',')]
    pub exclude: Vec<Exclusion>,

    /// Leave matching pods out of the figures and the fingerprint, so that what they hold shows as free
    #[arg(long, value_name = "NAMESPACE/NAME", hide_short_help = true)]
    pub exclude_pod: Vec<PodPattern>,

    /// Include the pod-set fingerprint, which the scheduler's cache needs
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub fingerprint: bool,

    /// Which pods go into the fingerprint
    #[arg(long, value_name = "METHOD", value_enum, default_value_t)]
    pub fingerprint_method: FingerprintMethod,

    /// Leave memory and hugepages out while the memory manager is off, as the KAI scheduler wants
    #[arg(long)]
    pub omit_unmanaged_memory: bool,
}

impl ObjectArgs {
    pub(crate) fn options(&self, cluster: &ClusterArgs) -> nrt::Options {
        nrt::Options {
            namespace: cluster.namespace.clone().filter(|namespace| !namespace.is_empty()),
            exclusions: self.exclude.clone(),
            hidden_pods: self.exclude_pod.clone(),
            placement: true,
            managers: true,
            fingerprint: self.fingerprint.then_some(self.fingerprint_method),
            omit_unmanaged_memory: self.omit_unmanaged_memory,
        }
    }
}
