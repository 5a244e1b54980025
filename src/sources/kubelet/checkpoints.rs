//! The CPU, memory and device managers' checkpoints. They know what `List` hides: what init containers hold.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::KubeletPaths;
use crate::base::input::{self, InputError, MIB, null_as_default};
use crate::base::units::{CpuSet, NodeId};
use crate::model::kubelet::{Checkpoints, MemoryBlock, Resources};
use crate::sources::files;

const LIMIT: usize = 16 * MIB;

/// The files' text at one moment, cheap to compare with another moment's.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct CheckpointFiles([(PathBuf, Option<String>); 3]);

impl CheckpointFiles {
    pub(crate) const NAMES: [&str; 3] = ["cpu_manager_state", "memory_manager_state", "kubelet_internal_checkpoint"];

    pub(crate) fn paths(kubelet: &KubeletPaths) -> [PathBuf; 3] {
        let [cpu, memory, devices] = Self::NAMES;
        [kubelet.root.join(cpu), kubelet.root.join(memory), kubelet.device_plugins().join(devices)]
    }

    pub(crate) fn read(paths: &KubeletPaths) -> Result<Self, InputError> {
        let read = |path: PathBuf| files::optional(files::read_text(&path, LIMIT)).map(|text| (path, text));
        let [cpu, memory, devices] = Self::paths(paths);
        Ok(Self([read(cpu)?, read(memory)?, read(devices)?]))
    }

    /// `None` if none of the files is there.
    pub(crate) fn parse(&self) -> Result<Option<Checkpoints>, InputError> {
        let [cpu, memory, devices] = &self.0;
        let mut checkpoints = Checkpoints::default();
        if let (path, Some(text)) = cpu {
            checkpoints.add_cpus(parse_state(path, text)?);
        }
        if let (path, Some(text)) = memory {
            checkpoints.add_memory(parse_state(path, text)?);
        }
        if let (path, Some(text)) = devices {
            checkpoints.add_devices(parse_json::<DeviceFile>(path, text)?.data);
        }
        Ok(self.0.iter().any(|(_, text)| text.is_some()).then_some(checkpoints))
    }
}

/// From Kubernetes 1.37 the whole state is repeated, with more in it, as a string under `data`.
fn parse_state<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, InputError> {
    #[derive(Deserialize)]
    struct Envelope {
        data: Option<String>,
    }
    let inner = if text.contains("\"data\"") { parse_json::<Envelope>(path, text)?.data } else { None };
    parse_json(path, inner.as_deref().filter(|inner| !inner.is_empty()).unwrap_or(text))
}

/// Keeping track of the field for an error's sake doubles the cost, so only a failure pays for that.
fn parse_json<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, InputError> {
    serde_json::from_str(text).or_else(|_| input::parse_json(path, text))
}

impl Checkpoints {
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
        self.memory_policy = Some(state.policy_name);
        let whole_pods = state.pod_entries.into_iter().map(|(uid, entry)| (uid, String::new(), entry.memory_blocks));
        for (uid, container, blocks) in flatten(state.entries).chain(whole_pods) {
            let block =
                |block: Block| MemoryBlock { resource: block.r#type, nodes: block.numa_affinity, bytes: block.size };
            let memory = &mut self.entry(uid, container).memory;
            memory.extend(blocks.into_iter().map(block));
            memory.sort();
        }
        for (node, state) in state.machine_state {
            if state.number_of_assignments > 0 {
                self.memory_groups.insert(node, state.cells);
            }
            for (resource, table) in state.memory_map.into_iter().filter(|(_, table)| table.reserved > 0) {
                self.memory_held.entry(node).or_default().insert(resource, table.reserved);
            }
        }
    }

    fn add_devices(&mut self, state: DeviceState) {
        self.registered_devices =
            state.registered_devices.into_iter().map(|(name, ids)| (name, ids.unwrap_or_default())).collect();
        for entry in state.pod_device_entries {
            let resources = self.entry(entry.pod_uid, entry.container_name);
            for (node, ids) in entry.device_ids {
                for id in ids {
                    resources.add_device(&entry.resource_name, &id, u32::try_from(node).ok().map(NodeId));
                }
            }
        }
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
    registered_devices: BTreeMap<String, Option<BTreeSet<String>>>,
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
    device_ids: BTreeMap<i64, Vec<String>>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(texts: [Option<&str>; 3]) -> Result<Option<Checkpoints>, InputError> {
        let file = |i: usize| (PathBuf::from(CheckpointFiles::NAMES[i]), texts[i].map(str::to_owned));
        CheckpointFiles([file(0), file(1), file(2)]).parse()
    }

    #[test]
    fn the_three_files_merge_by_pod_and_container() {
        let cpu = r#"{"policyName":"static","defaultCpuSet":"0-3","entries":{"u":{"c":"4-7"}},"checksum":1}"#;
        let memory = r#"{"policyName":"Static","machineState":{"1":{"memoryMap":{"memory":{"reserved":2}}}},
            "entries":{"u":{"c":[{"numaAffinity":[1],"type":"memory","size":2}]}}}"#;
        let devices = r#"{"Data":{"PodDeviceEntries":[{"PodUID":"u","ContainerName":"c","ResourceName":"a.com/gpu",
            "DeviceIDs":{"0":["g0"],"1":["g0"],"-1":["g1"]},"AllocResp":"c2VjcmV0"}],"RegisteredDevices":{"a.com/gpu":null}}}"#;

        let checkpoints = parse([Some(cpu), Some(memory), Some(devices)]).unwrap().unwrap();

        let held = json!({"cpus": "4-7", "memory": [{"resource": "memory", "nodes": [1], "bytes": 2}],
            "devices": {"a.com/gpu": {"g0": [0, 1], "g1": []}}});
        assert_eq!(json!(checkpoints.pods), json!({"u": {"c": held}}));
        assert_eq!(checkpoints.memory_held[&NodeId(1)]["memory"], 2);
    }

    #[test]
    fn the_data_string_of_newer_kubelets_wins() {
        let inner = r#"{"policyName":"static","podEntries":{"u":{"cpuSet":"4-7"}}}"#;
        let cpu = json!({"policyName": "static", "data": inner}).to_string();
        assert_eq!(parse([Some(&cpu), None, None]).unwrap().unwrap().pods["u"][""].cpus.len(), 4);
    }

    #[test]
    fn no_files_is_no_checkpoints_and_a_broken_one_is_named() {
        assert_eq!(parse([None; 3]).unwrap(), None);
        for broken in ["", "{}", r#"{"policyName":"sta"#, r#"{"policyName":"static","entries":{"u":{"c":"7-4"}}}"#] {
            assert!(parse([Some(broken), None, None]).unwrap_err().to_string().starts_with("cpu_manager_state: "));
        }
    }
}
