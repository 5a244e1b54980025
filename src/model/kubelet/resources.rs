//! What the kubelet's managers hand out, as plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId};
use crate::model::machine::Machine;

/// Resource name, then device ID, then the NUMA nodes that the device is on (none if it has no topology).
pub type Devices = BTreeMap<String, BTreeMap<String, BTreeSet<NodeId>>>;

/// Exclusive CPUs, pinned memory and devices: what one container holds, or all that the kubelet can grant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Resources {
    /// Exclusive CPUs.
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: CpuSet,
    /// Blocks of memory and hugepages.
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Vec<MemoryBlock>,
    /// Devices from device plugins.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Devices,
    /// The resource and ID of each device whose plugin says node -1. Unlike one without topology, no zone can serve it.
    #[serde(rename = "devicesOnNoNode", skip_serializing_if = "is_default")]
    pub(crate) devices_on_no_node: BTreeSet<(String, String)>,
}

/// Memory of one type, pinned to one or more NUMA nodes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MemoryBlock {
    /// `memory`, or a name like `hugepages-2Mi`.
    pub resource: String,
    /// The nodes that it lies on.
    pub nodes: BTreeSet<NodeId>,
    /// Its whole size, over all those nodes.
    pub bytes: u64,
}

/// A pod's namespace and name. It prints as `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PodName {
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub name: String,
}

/// A pod in the kubelet's `List` reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListedPod {
    /// Which pod it is. The reply has no UID.
    pub pod: PodName,
    /// Its sidecars and app containers. Plain init containers are never listed.
    #[serde(default)]
    pub containers: Vec<ListedContainer>,
    /// What the pod holds as a whole, its containers' share included. Kubelets fill this from 1.37.
    #[serde(default, rename = "podLevel", skip_serializing_if = "is_default")]
    pub pod_level: Resources,
}

/// A container in the kubelet's `List` reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListedContainer {
    /// The container's name.
    pub name: String,
    /// What it holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
    /// The names of its DRA claims, which belong to no zone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: Vec<String>,
}

impl Resources {
    pub(crate) fn is_empty(&self) -> bool {
        self.cpus.is_empty() && self.memory.is_empty() && self.devices.is_empty()
    }

    /// Every device as resource name, ID and nodes.
    pub(crate) fn each_device(&self) -> impl Iterator<Item = (&String, &String, &BTreeSet<NodeId>)> {
        self.devices.iter().flat_map(|(resource, ids)| ids.iter().map(move |(id, nodes)| (resource, id, nodes)))
    }

    /// The NUMA nodes on which any of this lies.
    pub(crate) fn nodes(&self, machine: &Machine) -> BTreeSet<NodeId> {
        let of_cpus = self.cpus.iter().filter_map(|cpu| machine.node_of_cpu(cpu));
        let of_memory = self.memory.iter().flat_map(|block| &block.nodes);
        of_cpus.chain(of_memory.chain(self.each_device().flat_map(|(_, _, nodes)| nodes)).copied()).collect()
    }

    pub(crate) fn add_device(&mut self, resource: &str, id: &str, nodes: impl IntoIterator<Item = NodeId>) {
        self.devices.entry(resource.to_owned()).or_default().entry(id.to_owned()).or_default().extend(nodes);
    }

    /// CPUs and devices are sets, so shared ones count once. Memory blocks add up.
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.cpus.extend(other.cpus.iter());
        self.memory.extend(other.memory.iter().cloned());
        for (resource, id, nodes) in other.each_device() {
            self.add_device(resource, id, nodes.iter().copied());
        }
    }
}

impl fmt::Display for PodName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
