//! The keys of the kubelet's configuration that bear on NUMA.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId, ResourceList};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct KubeletConfig {
    pub topology_manager_policy: TopologyPolicy,
    pub topology_manager_scope: Scope,
    #[serde(skip_serializing_if = "is_default")]
    pub topology_manager_policy_options: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_manager_policy: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_manager_policy_options: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub memory_manager_policy: Option<String>,
    #[serde(rename = "reservedSystemCPUs", skip_serializing_if = "is_default")]
    pub reserved_system_cpus: CpuSet,
    #[serde(skip_serializing_if = "is_default")]
    pub reserved_memory: Vec<ReservedMemory>,
    #[serde(skip_serializing_if = "is_default")]
    pub kube_reserved: ResourceList,
    #[serde(skip_serializing_if = "is_default")]
    pub system_reserved: ResourceList,
    /// Values are quantities or percentages.
    #[serde(skip_serializing_if = "is_default")]
    pub eviction_hard: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub feature_gates: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ReservedMemory {
    pub numa_node: NodeId,
    pub limits: ResourceList,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TopologyPolicy {
    #[default]
    None,
    BestEffort,
    Restricted,
    SingleNumaNode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Scope {
    #[default]
    Container,
    Pod,
}

impl TopologyPolicy {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::BestEffort => "best-effort",
            Self::Restricted => "restricted",
            Self::SingleNumaNode => "single-numa-node",
        }
    }
}

impl Scope {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Container => "container",
            Self::Pod => "pod",
        }
    }
}

impl KubeletConfig {
    /// The most NUMA nodes on which the topology manager agrees to start.
    pub(crate) fn max_numa_nodes(&self) -> u32 {
        self.topology_manager_policy_options
            .get("max-allowable-numa-nodes")
            .and_then(|most| most.parse().ok())
            .unwrap_or(8)
    }
}
