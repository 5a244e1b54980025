//! Measured use as the API server relays it: the kubelet's summary, and the metrics API behind `kubectl top`.

use serde::Deserialize;

use super::Metadata;
use crate::base::input::null_as_default;
use crate::base::units::ResourceList;
use crate::model::kubelet::PodName;

/// The kubelet's `/stats/summary`. Any figure in it may be missing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Summary {
    pub node: Stats,
    #[serde(deserialize_with = "null_as_default")]
    pub pods: Vec<Stats>,
}

/// The figures of the node, a pod or a container.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Stats {
    /// A container's name.
    pub name: String,
    pub pod_ref: PodName,
    #[serde(deserialize_with = "null_as_default")]
    pub cpu: CpuStats,
    #[serde(deserialize_with = "null_as_default")]
    pub memory: MemoryStats,
    /// A pod's containers, or the node's `pods`, `kubelet`, `runtime` and `misc`.
    #[serde(alias = "systemContainers", deserialize_with = "null_as_default")]
    pub containers: Vec<Stats>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CpuStats {
    pub usage_nano_cores: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MemoryStats {
    /// A kubelet that cannot read a cgroup's memory reports 0.
    working_set_bytes: Option<u64>,
    pub rss_bytes: Option<u64>,
}

/// The metrics API's figures for a node, a pod or a container. A pod has only its containers'.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Metrics {
    pub metadata: Metadata,
    /// A container's name.
    pub name: String,
    #[serde(deserialize_with = "null_as_default")]
    pub usage: ResourceList,
    #[serde(deserialize_with = "null_as_default")]
    pub containers: Vec<Metrics>,
}

impl MemoryStats {
    pub(crate) fn working_set(self) -> Option<u64> {
        self.working_set_bytes.filter(|bytes| *bytes > 0)
    }
}

impl Summary {
    pub(crate) fn system_container(&self, name: &str) -> Option<&Stats> {
        self.node.containers.iter().find(|group| group.name == name)
    }
}
