//! The keys of the kubelet's configuration that bear on NUMA.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::input::is_default;
use crate::base::units::{CPU, CpuSet, MEMORY, NodeId, Quantity, ResourceList};

const DEFAULT_EVICTION_THRESHOLD: u64 = 100 << 20;
const DEFAULT_MAX_PODS: u32 = 110;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct KubeletConfig {
    /// `None` is not known: nothing was read of the kubelet, and our own flags gave only the scope. Likewise below.
    #[serde(default = "known_default")]
    pub topology_manager_policy: Option<TopologyPolicy>,
    #[serde(default = "known_default")]
    pub topology_manager_scope: Option<Scope>,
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

/// Two more keys, which only a plan reads. Zero means the default.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodLimit {
    max_pods: u32,
    pods_per_core: u32,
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

impl PodLimit {
    /// `MachineInfo` in `pkg/kubelet/nodestatus/setters.go`, 1.32 to 1.36. To it, each thread is a core.
    pub(crate) fn on(self, cpus: u64) -> u64 {
        let most = u64::from(if self.max_pods == 0 { DEFAULT_MAX_PODS } else { self.max_pods });
        if self.pods_per_core == 0 { most } else { most.min(cpus.saturating_mul(self.pods_per_core.into())) }
    }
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

/// A key that a configuration leaves out has the kubelet's default.
fn known_default<T: Default>() -> Option<T> {
    Some(T::default())
}

impl KubeletConfig {
    pub(crate) fn pins_cpus(&self) -> bool {
        self.cpu_manager_policy.as_deref() == Some("static")
    }

    pub(crate) fn pins_memory(&self) -> bool {
        self.memory_manager_policy.as_deref() == Some("Static")
    }

    /// What it keeps from pods of a node's CPU or memory, by the key that says so.
    ///
    /// `GetNodeAllocatableReservation` in `pkg/kubelet/cm/node_container_manager_linux.go`, 1.32 to 1.36.
    pub(crate) fn withheld(&self, resource: &str, capacity: Quantity) -> Vec<(&'static str, Quantity)> {
        if resource == CPU && !self.reserved_system_cpus.is_empty() {
            return vec![("reservedSystemCPUs", Quantity::whole(self.reserved_system_cpus.len() as u64))];
        }
        let lists = [("kubeReserved", &self.kube_reserved), ("systemReserved", &self.system_reserved)];
        let reserved = lists.into_iter().map(|(key, list)| (key, list.get(resource).copied().unwrap_or_default()));
        reserved.chain((resource == MEMORY).then(|| ("evictionHard", self.eviction_threshold(capacity)))).collect()
    }

    /// The `memory.available` below which the kubelet evicts. Setting any signal switches the others' defaults off.
    fn eviction_threshold(&self, capacity: Quantity) -> Quantity {
        let Some(threshold) = self.eviction_hard.get("memory.available") else {
            return Quantity::whole(if self.eviction_hard.is_empty() { DEFAULT_EVICTION_THRESHOLD } else { 0 });
        };
        let Some(percent) = threshold.strip_suffix('%') else { return threshold.parse().unwrap_or_default() };
        // 100% is how a signal is switched off. The kubelet's share is a float32, and to match it to the byte so is ours.
        let percent = percent.parse::<f32>().ok().filter(|percent| (0.0..100.0).contains(percent));
        Quantity::whole(percent.map_or(0, |percent| (capacity.value() as f64 * f64::from(percent / 100.0)) as u64))
    }

    pub(crate) fn has_policy_and_scope(&self) -> bool {
        self.topology_manager_policy.is_some() && self.topology_manager_scope.is_some()
    }

    /// The most NUMA nodes on which the topology manager agrees to start.
    pub(crate) fn max_numa_nodes(&self) -> u32 {
        self.topology_manager_policy_options
            .get("max-allowable-numa-nodes")
            .and_then(|most| most.parse().ok())
            .unwrap_or(8)
    }
}
