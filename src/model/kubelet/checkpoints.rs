//! What the CPU, memory and device managers have saved.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{IdSet, Resources};
use crate::base::input::is_default;
use crate::base::units::{CPU, NodeId, is_memory};

/// The three checkpoints as one. Entries outlive their pods, so one counts only if its pod is live.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Checkpoints {
    /// `none` or `static`; `None` without that checkpoint.
    pub cpu_policy: Option<String>,
    /// `None` or `Static`; `None` without that checkpoint.
    pub memory_policy: Option<String>,
    /// By pod UID, then container name. What a pod holds as a whole is under the empty name.
    pub pods: BTreeMap<String, BTreeMap<String, Resources>>,
    /// Bytes that pods, dead ones included, hold on each node. Only this shows how a block over several nodes is split.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_held: BTreeMap<NodeId, BTreeMap<String, u64>>,
    /// For each node that has blocks, the nodes of the last one put on it. The kubelet calls these its cells.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_groups: BTreeMap<NodeId, BTreeSet<NodeId>>,
    /// The healthy device IDs of each resource when the checkpoint was last written.
    #[serde(skip_serializing_if = "is_default")]
    pub registered_devices: BTreeMap<String, IdSet>,
    /// Why a manager's file could not be parsed. Nothing else here is from that file.
    #[serde(skip_serializing_if = "is_default")]
    pub damaged: BTreeMap<Manager, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Manager {
    Cpu,
    Memory,
    Devices,
}

impl Manager {
    /// The one that would hand this resource out.
    pub(crate) fn of(resource: &str) -> Self {
        match resource {
            CPU => Self::Cpu,
            _ if is_memory(resource) => Self::Memory,
            _ => Self::Devices,
        }
    }
}
