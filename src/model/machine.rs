//! The hardware: NUMA nodes with their CPUs, memory and distances.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::units::{CpuSet, NodeId};

/// A machine's NUMA layout, as the kubelet counts it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Machine {
    /// The NUMA nodes, by the kernel's ID.
    pub nodes: BTreeMap<NodeId, NumaNode>,
    /// The online CPUs of each physical core, ordered by lowest CPU.
    #[serde(default)]
    pub cores: Vec<CpuSet>,
    /// The online CPUs of each socket, by package ID.
    #[serde(default)]
    pub sockets: BTreeMap<u32, CpuSet>,
    /// The online CPUs that share each level-3 cache, ordered by lowest CPU.
    #[serde(default)]
    pub l3_groups: Vec<CpuSet>,
}

/// One NUMA node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NumaNode {
    /// Its online CPUs.
    pub cpus: CpuSet,
    /// Its memory in bytes, hugepages included. `None` where the kernel does not say.
    pub memory: Option<u64>,
    /// The number of hugepages, by page size in bytes.
    #[serde(default)]
    pub hugepages: BTreeMap<u64, u64>,
    /// The distance to each node, itself included. Empty where the kernel does not say.
    #[serde(default)]
    pub distances: BTreeMap<NodeId, u32>,
}

impl Machine {
    pub(crate) fn node_of_cpu(&self, cpu: u32) -> Option<NodeId> {
        self.nodes.iter().find(|(_, node)| node.cpus.contains(cpu)).map(|(id, _)| *id)
    }
}

impl NumaNode {
    /// Bytes of hugepages under the kubelet's resource names, for the sizes that have pages.
    pub(crate) fn hugepage_bytes(&self) -> impl Iterator<Item = (String, u64)> + '_ {
        let in_use = self.hugepages.iter().filter(|(_, pages)| **pages > 0);
        in_use.map(|(size, pages)| (crate::base::units::hugepages_name(*size), size.saturating_mul(*pages)))
    }
}
