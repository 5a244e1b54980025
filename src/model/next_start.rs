//! What a kubelet would find on its disk if it started now. It can be read while the kubelet is down.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::base::input::{is_default, null_as_default};
use crate::base::units::{CpuSet, NodeId};
use crate::model::kubelet::KubeletConfig;

pub(crate) const CPU_STATE: &str = "cpu_manager_state";
pub(crate) const MEMORY_STATE: &str = "memory_manager_state";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NextStart {
    /// The configuration files, unless the running kubelet has started from them. Flags may still override them.
    #[serde(skip_serializing_if = "is_default")]
    pub untried_config: Option<KubeletConfig>,
    pub cpu: Option<CpuState>,
    pub memory: Option<MemoryState>,
    /// The files that the kubelet could not read, each with what is wrong.
    #[serde(skip_serializing_if = "is_default")]
    pub damaged: BTreeMap<String, String>,
    /// The files that we could not judge, each with why.
    #[serde(skip_serializing_if = "is_default")]
    pub unread: BTreeMap<String, String>,
    /// A manager saves one change in two writes, so a file that was just written may not add up yet.
    #[serde(skip_serializing_if = "is_default")]
    pub is_changing: bool,
}

/// By pod UID, then container name.
pub(crate) type Entries<T> = BTreeMap<String, BTreeMap<String, T>>;

/// `cpu_manager_state`, in its own format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CpuState {
    pub policy_name: String,
    /// The CPUs that no container has to itself.
    #[serde(default)]
    pub default_cpu_set: CpuSet,
    #[serde(default, deserialize_with = "null_as_default")]
    pub entries: Entries<CpuSet>,
}

/// `memory_manager_state`, in its own format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MemoryState {
    pub policy_name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub machine_state: BTreeMap<NodeId, ZoneState>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub entries: Entries<Vec<Block>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ZoneState {
    pub number_of_assignments: i64,
    pub memory_map: BTreeMap<String, Table>,
    /// The zones that it is grouped with, itself included.
    pub cells: BTreeSet<NodeId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Table {
    pub total: u64,
    pub system_reserved: u64,
    pub allocatable: u64,
    /// What pods hold.
    pub reserved: u64,
    pub free: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Block {
    pub numa_affinity: BTreeSet<NodeId>,
    pub r#type: String,
    pub size: u64,
}
