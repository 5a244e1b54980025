//! What the kubelet's managers hand out, as plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{DeviceIds, IdSet, OnNoNode};
use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId};
use crate::model::dra::DraId;
use crate::model::machine::Machine;

/// Exclusive CPUs, pinned memory and devices: what one container holds, or all that the kubelet can grant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Resources {
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: CpuSet,
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Vec<MemoryBlock>,
    /// From device plugins, by resource.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: BTreeMap<String, DeviceIds>,
    #[serde(rename = "devicesOnNoNode", skip_serializing_if = "is_default")]
    pub devices_on_no_node: OnNoNode,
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
pub(crate) struct ListedPod {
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
pub(crate) struct ListedContainer {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
    /// The names of its DRA claims, which belong to no zone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: Vec<String>,
    /// The devices of those claims.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claimed: Vec<DraId>,
}

impl Resources {
    pub(crate) fn is_empty(&self) -> bool {
        self.cpus.is_empty() && self.memory.is_empty() && self.devices.is_empty()
    }

    /// Each resource's devices, in groups that are on the same NUMA nodes (none without topology).
    pub(crate) fn device_groups(&self) -> impl Iterator<Item = (&String, &IdSet, &BTreeSet<NodeId>)> {
        self.devices.iter().flat_map(|(resource, all)| all.groups().map(move |(nodes, ids)| (resource, ids, nodes)))
    }

    /// The NUMA nodes on which any of this lies.
    pub(crate) fn nodes(&self, machine: &Machine) -> BTreeSet<NodeId> {
        let of_cpus = self.cpus.iter().filter_map(|cpu| machine.node_of_cpu(cpu));
        let of_memory = self.memory.iter().flat_map(|block| &block.nodes);
        of_cpus.chain(of_memory.chain(self.device_groups().flat_map(|(_, _, nodes)| nodes)).copied()).collect()
    }
}

impl fmt::Display for PodName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
