//! What the kubelet's CPU, memory and device managers have, and who holds it: all that an exact verdict needs.
//!
//! The ledger makes it and the object carries it, so its serde names are the format that `docs/object.md` describes.

mod encoding;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use encoding::StateError;
use encoding::of_one_machine;
use serde::{Deserialize, Serialize};

use super::rules::Rules;
use super::zone::Mask;
use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId};

/// The most that Linux supports.
pub(crate) const MAX_CPUS: usize = 8192;

/// Bytes by resource name.
pub(crate) type Bytes = BTreeMap<String, u64>;

/// A device's zones: `None` without topology, and empty if it names a node that the machine lacks.
pub(crate) type Place = Option<Mask>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManagerState {
    pub rules: Rules,
    /// By rank.
    #[serde(deserialize_with = "of_one_machine")]
    pub zones: Vec<ZoneLayout>,
    /// `None` with the CPU manager off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu: Option<CpuState>,
    /// With the CPU manager off, what it would find. It has no sets of allocatable and free CPUs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub layout: Option<CpuState>,
    /// `None` with the memory manager off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: Option<MemoryState>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub devices: BTreeMap<String, DeviceState>,
    /// Each admitted pod that a manager has given something.
    #[serde(deserialize_with = "of_one_machine")]
    pub pods: Vec<CountedPod>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gaps: BTreeSet<Gap>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ZoneLayout {
    pub id: NodeId,
    pub cpus: CpuSet,
    /// To each zone, by rank. Empty where the kernel does not say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub distances: Vec<u32>,
}

/// Sockets, cores and caches are in the kubelet's order of ID.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CpuState {
    #[serde(deserialize_with = "of_one_machine")]
    pub sockets: Arc<[CpuSet]>,
    #[serde(deserialize_with = "of_one_machine")]
    pub cores: Arc<[CpuSet]>,
    /// As the CPU manager sees them. Empty if their order is not known.
    #[serde(deserialize_with = "of_one_machine")]
    pub l3: Arc<[CpuSet]>,
    pub allocatable: CpuSet,
    pub free: CpuSet,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MemoryState {
    /// By rank.
    pub zones: Vec<ZoneMemory>,
    /// The hugepage resources that every zone supports, with or without pages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub page_sizes: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ZoneMemory {
    pub allocatable: Bytes,
    #[serde(skip_serializing_if = "is_default")]
    pub held: Bytes,
    /// The zones of the last block put here, which the kubelet calls `cells`. Empty without blocks.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Mask,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeviceState {
    pub places: Vec<DevicesAt>,
    /// Unhealthy ones that nobody holds. No reply says where they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unhealthy: u64,
}

/// Devices in one place are interchangeable, so they are only counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DevicesAt {
    #[serde(default)]
    pub zones: Place,
    /// Healthy ones, and unhealthy ones in use.
    pub known: u64,
    pub healthy: u64,
    pub free: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CountedPod {
    /// As the kubelet knows it. `None` if neither a checkpoint nor the API server has told it.
    #[serde(skip_serializing_if = "is_default")]
    pub uid: Option<Arc<str>>,
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: CpuSet,
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Vec<Block>,
    /// What its init containers give back once they have run.
    #[serde(skip_serializing_if = "is_default")]
    pub init_memory: Vec<Block>,
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<HeldDevices>,
}

/// Memory of one kind, pinned to one or more zones.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Block {
    pub resource: String,
    pub zones: Mask,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct HeldDevices {
    pub resource: String,
    #[serde(default)]
    pub zones: Place,
    pub count: u64,
    /// How many of them will not be free once the pod has gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unhealthy: u64,
}

/// What the state's maker could not find out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Gap {
    #[error("the machine's cores and sockets are not known")]
    Cores,
    #[error("it is not known which zones are bound into a group by memory that spans them")]
    MemoryGroups,
    #[error("it depends on the order in which the kubelet frees the memory of pods that have gone")]
    ReleaseOrder,
    #[error("other pods' init containers may hold {0}, which only the kubelet's checkpoints show")]
    InitContainers(String),
    #[error("some {0} may be in no zone or in several")]
    DevicePlaces(String),
    #[error("the node has more zones than the {} that the kubelet can align", Mask::MAX_ZONES)]
    Zones,
}
