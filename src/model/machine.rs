//! The hardware: NUMA nodes with their CPUs, memory and distances.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::units::{CpuSet, NodeId};
use crate::model::zone::Mask;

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
    /// The kernel's ID of each of the `l3_groups`. Empty where it does not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub l3_ids: Vec<u32>,
    /// Whether the kernel enforces AppArmor. `None` in a copy of sysfs that has no modules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) has_app_armor: Option<bool>,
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
    /// The caches as the CPU manager sees them, in order of ID. `None` if that takes IDs that are not known.
    ///
    /// cadvisor's `addCacheInfo` gives a core no cache that is as large as its zone. It then goes by its socket's ID:
    /// `getUncoreCacheID` in `pkg/kubelet/cm/cpumanager/topology/topology.go`, 1.32 to 1.36.
    pub(crate) fn uncore_caches(&self) -> Option<Vec<CpuSet>> {
        let mut caches = BTreeMap::<u32, CpuSet>::new();
        for zone in self.nodes.values() {
            let cores: Vec<_> = self.cores.iter().filter(|core| core.is_subset(&zone.cpus)).collect();
            for core in &cores {
                let is_its_own = |cache: &CpuSet| core.is_subset(cache) && cache.len() != cores.len() * core.len();
                let id = match self.l3_groups.iter().position(is_its_own) {
                    Some(position) => self.l3_ids.get(position)?,
                    None => self.sockets.iter().find(|(_, cpus)| core.is_subset(cpus))?.0,
                };
                caches.entry(*id).or_default().extend(core.iter());
            }
        }
        Some(caches.into_values().collect())
    }

    /// Leaves out IDs that the machine lacks, and zones past those that the kubelet can align.
    pub(crate) fn mask<'a>(&self, ids: impl IntoIterator<Item = &'a NodeId>) -> Mask {
        ids.into_iter().filter_map(|id| self.nodes.keys().take(Mask::MAX_ZONES).position(|known| known == id)).collect()
    }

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
