//! All that a plan reads of a cluster, live or saved by `capture -A`.
//!
//! Of a pod it has the name, the controller and what bears on placing it, so it is safe in a bug report.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::input::{self, InputError, MIB, is_default};
use crate::model::cluster::{Metadata, Node, PodStatus};
use crate::model::kubelet::PodName;
use crate::model::nrt::{Nrt, names};

pub(crate) const KIND: &str = "Cluster";
/// Rises only when an older program would misread a newer file. Adding an optional field does not raise it.
pub(crate) const VERSION: u32 = 1;
/// Kubernetes' own limits, 5,000 nodes and 150,000 pods, come to about 150 MiB.
pub(crate) const LIMIT: usize = 512 * MIB;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterSnapshot {
    pub kind: String,
    pub version: u32,
    pub taken_at: Timestamp,
    pub nodes: Vec<Arc<Node>>,
    pub objects: Vec<Arc<Nrt>>,
    /// By node, why nobody keeps its object true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub neglected: BTreeMap<String, String>,
    /// Each a Pod with only the fields that bear on placing it. Replicas share one.
    pub templates: Vec<Value>,
    /// Those that have not finished.
    pub pods: Vec<SavedPod>,
    pub budgets: Vec<DisruptionBudget>,
    pub priority_classes: Vec<PriorityClass>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SavedPod {
    #[serde(flatten)]
    pub name: PodName,
    /// As the kubelet knows it.
    pub uid: String,
    pub created: Option<Timestamp>,
    /// Empty while it waits for the scheduler.
    pub node: String,
    pub stage: Stage,
    /// A static pod's is its Node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub controller: Option<Controller>,
    /// A position in `templates`.
    pub template: usize,
    /// Positions in `budgets`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub budgets: Vec<usize>,
    /// What the kubelet has granted, where that may not be what the template asks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sizes: Option<Box<PodStatus>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    /// No kubelet has reported on it yet.
    Arriving,
    /// Admitted, and still in the phase Pending.
    Starting,
    Unready,
    #[default]
    Running,
    Leaving,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Controller {
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DisruptionBudget {
    pub name: String,
    /// How many of its pods may be evicted now.
    pub allowed: usize,
    /// Whether one that is not ready may go besides.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lets_unready_go: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PriorityClass {
    pub name: String,
    pub value: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_default: bool,
}

impl ClusterSnapshot {
    /// What this returns is safe to index by its positions.
    pub(crate) fn parse(origin: &Path, text: &str) -> Result<Self, InputError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Header {
            kind: String,
            version: u32,
        }
        let malformed = |problem: String| Err(InputError::malformed(origin, problem));
        let Header { kind, version } = input::parse_json(origin, text)?;
        if kind != KIND {
            return malformed("this is not a saved cluster, which `numawatch capture -A` writes".into());
        } else if version != VERSION {
            return malformed(format!("version {version} is not {VERSION}, which this numawatch reads; upgrade it"));
        }
        let cluster: Self = input::parse_json(origin, text)?;
        let is_dangling = |pod: &&SavedPod| {
            pod.template >= cluster.templates.len() || pod.budgets.iter().any(|at| *at >= cluster.budgets.len())
        };
        match cluster.pods.iter().find(is_dangling) {
            Some(pod) => malformed(format!("the pod {} has a template or a budget that the file lacks", pod.name)),
            None => Ok(cluster),
        }
    }

    /// Drops what no plan reads of the objects' metadata.
    pub(crate) fn strip_objects(&mut self) {
        for metadata in self.objects.iter_mut().map(|object| &mut Arc::make_mut(object).metadata) {
            let Metadata { name, mut annotations, .. } = std::mem::take(metadata);
            annotations.retain(|key, _| key == names::KUBELET_VERSION);
            *metadata = Metadata { name, annotations, ..Metadata::default() };
        }
    }

    /// What the API server would give a new pod. `None` if there is no such class.
    ///
    /// `admitPod` in `plugin/pkg/admission/priority/admission.go`, 1.32 to 1.36.
    pub(crate) fn priority_of(&self, class: Option<&str>) -> Option<i32> {
        let classes = self.priority_classes.iter();
        match class.filter(|name| !name.is_empty()) {
            Some(name) => classes.filter(|class| class.name == name).map(|class| class.value).min(),
            None => classes.filter(|class| class.is_default).map(|class| class.value).min().or(Some(0)),
        }
    }
}

impl SavedPod {
    pub(crate) fn is_queued(&self) -> bool {
        self.node.is_empty() && self.stage != Stage::Leaving
    }

    /// The namespace and name of its StatefulSet.
    pub(crate) fn stateful_set(&self) -> Option<(&str, &str)> {
        let set = self.controller.as_ref().filter(|controller| controller.kind == "StatefulSet")?;
        Some((&self.name.namespace, &set.name))
    }

    /// Whether it belongs to its node, and stays through a drain.
    pub(crate) fn is_of_its_node(&self) -> bool {
        self.controller.as_ref().is_some_and(|controller| matches!(controller.kind.as_str(), "DaemonSet" | "Node"))
    }
}
