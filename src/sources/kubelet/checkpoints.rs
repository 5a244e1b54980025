//! The CPU, memory and device managers' checkpoints. They know what `List` hides: what init containers hold.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read, Take};
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::input::{self, InputError, null_as_default};
use crate::base::units::{CpuSet, NodeId};
use crate::model::kubelet::{Checkpoints, DeviceIds, IdSet, Manager, MemoryBlock, Resources};

/// From Kubernetes 1.37 the whole state is repeated, with more in it, as a string under `data`.
fn parse_state<T: DeserializeOwned>(path: &Path, mut file: Take<impl Read>) -> Result<T, InputError> {
    #[derive(Deserialize)]
    struct Envelope {
        data: Option<String>,
    }
    let mut bytes = vec![0; file.limit() as usize];
    file.read_exact(&mut bytes).map_err(|cause| InputError::unreadable(path, cause))?;
    let text = str::from_utf8(&bytes).map_err(|problem| InputError::malformed(path, problem))?;
    let inner = if text.contains("\"data\"") { parse_json::<Envelope>(path, text)?.data } else { None };
    parse_json(path, inner.as_deref().filter(|inner| !inner.is_empty()).unwrap_or(text))
}

/// Keeping track of the field for an error's sake doubles the cost, so only a failure pays for that.
fn parse_json<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, InputError> {
    serde_json::from_str(text).or_else(|_| input::parse_json(path, text))
}

/// As a stream, since it names every device.
fn parse_devices(path: &Path, file: impl Read) -> Result<DeviceFile, InputError> {
    serde_json::from_reader(BufReader::new(file)).map_err(|error| match error.is_io() {
        true => InputError::unreadable(path, error.into()),
        false => InputError::malformed(path, error),
    })
}

impl Checkpoints {
    /// Adds all of a manager's file, or nothing.
    pub(super) fn add(&mut self, manager: Manager, path: &Path, file: Take<impl Read>) -> Result<(), InputError> {
        match manager {
            Manager::Cpu => parse_state(path, file).map(|state| self.add_cpus(state)),
            Manager::Memory => parse_state(path, file).map(|state| self.add_memory(state)),
            Manager::Devices => parse_devices(path, file).map(|file| self.add_devices(file.data)),
        }
    }

    fn entry(&mut self, uid: String, container: String) -> &mut Resources {
        self.pods.entry(uid).or_default().entry(container).or_default()
    }

    fn add_cpus(&mut self, state: CpuState) {
        self.cpu_policy = Some(state.policy_name);
        let whole_pods = state.pod_entries.into_iter().map(|(uid, entry)| (uid, String::new(), entry.cpu_set));
        for (uid, container, cpus) in flatten(state.entries).chain(whole_pods) {
            self.entry(uid, container).cpus = cpus;
        }
    }

    fn add_memory(&mut self, state: MemoryState) {
        let is_between_steps = state.is_between_steps();
        self.memory_policy = Some(state.policy_name);
        let whole_pods = state.pod_entries.into_iter().map(|(uid, entry)| (uid, String::new(), entry.memory_blocks));
        for (uid, container, blocks) in flatten(state.entries).chain(whole_pods) {
            let block =
                |block: Block| MemoryBlock { resource: block.r#type, nodes: block.numa_affinity, bytes: block.size };
            let memory = &mut self.entry(uid, container).memory;
            memory.extend(blocks.into_iter().map(block));
            memory.sort();
        }
        for (node, state) in state.machine_state.into_iter().filter(|_| !is_between_steps) {
            if state.number_of_assignments > 0 {
                self.memory_groups.insert(node, state.cells);
            }
            for (resource, table) in state.memory_map.into_iter().filter(|(_, table)| table.reserved > 0) {
                self.memory_held.entry(node).or_default().insert(resource, table.reserved);
            }
        }
    }

    fn add_devices(&mut self, state: DeviceState) {
        self.registered_devices = state.registered_devices;
        for entry in state.pod_device_entries {
            let on_node = |(node, ids)| (u32::try_from(node).into_iter().map(NodeId).collect(), ids);
            let held: DeviceIds = entry.device_ids.into_iter().map(on_node).collect();
            if held != DeviceIds::default() {
                self.entry(entry.pod_uid, entry.container_name).devices.insert(entry.resource_name, held);
            }
        }
    }
}

impl MemoryState {
    /// The manager saves a block and its tallies in two writes. After the first, the tallies cannot be used.
    fn is_between_steps(&self) -> bool {
        let blocks = || self.entries.values().flat_map(BTreeMap::values).flatten();
        let blocks_on = |node| blocks().filter(|block| block.numa_affinity.contains(node)).count() as i64;
        self.machine_state.iter().any(|(node, state)| state.number_of_assignments != blocks_on(node))
    }
}

type ByContainer<T> = BTreeMap<String, BTreeMap<String, T>>;

fn flatten<T>(entries: ByContainer<T>) -> impl Iterator<Item = (String, String, T)> {
    entries.into_iter().flat_map(|(uid, held)| held.into_iter().map(move |(name, value)| (uid.clone(), name, value)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CpuState {
    policy_name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    entries: ByContainer<CpuSet>,
    #[serde(default, deserialize_with = "null_as_default")]
    pod_entries: BTreeMap<String, PodEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MemoryState {
    policy_name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    machine_state: BTreeMap<NodeId, NodeState>,
    #[serde(default, deserialize_with = "null_as_default")]
    entries: ByContainer<Vec<Block>>,
    #[serde(default, deserialize_with = "null_as_default")]
    pod_entries: BTreeMap<String, PodEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodEntry {
    #[serde(default)]
    cpu_set: CpuSet,
    #[serde(default, deserialize_with = "null_as_default")]
    memory_blocks: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeState {
    #[serde(default)]
    number_of_assignments: i64,
    #[serde(default, deserialize_with = "null_as_default")]
    cells: BTreeSet<NodeId>,
    #[serde(default, deserialize_with = "null_as_default")]
    memory_map: BTreeMap<String, MemoryTable>,
}

#[derive(Deserialize)]
struct MemoryTable {
    reserved: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block {
    numa_affinity: BTreeSet<NodeId>,
    r#type: String,
    size: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DeviceFile {
    data: DeviceState,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DeviceState {
    #[serde(default, deserialize_with = "null_as_default")]
    pod_device_entries: Vec<DeviceEntry>,
    #[serde(default, deserialize_with = "null_as_default")]
    registered_devices: BTreeMap<String, IdSet>,
}

/// `AllocResp` is left unread: it holds the container's environment.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DeviceEntry {
    #[serde(rename = "PodUID")]
    pod_uid: String,
    container_name: String,
    resource_name: String,
    #[serde(rename = "DeviceIDs", default, deserialize_with = "null_as_default")]
    device_ids: BTreeMap<i64, IdSet>,
}
