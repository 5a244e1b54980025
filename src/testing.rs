//! What the unit tests share: a small node to build on, and the project's test data.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::base::units::{MEMORY, NodeId};
use crate::model::cluster::Pod;
use crate::model::kubelet::{DeviceIds, ListedContainer, ListedPod, MemoryBlock, PodName, Resources};
use crate::model::machine::{Machine, NumaNode};
use crate::model::snapshot::{self, Snapshot};

pub(crate) const GI: u64 = 1 << 30;

/// The same cases on every run.
pub(crate) fn seeded() -> Config {
    Config { cases: 256, rng_seed: RngSeed::Fixed(0x6e75_6d61), failure_persistence: None, ..Config::default() }
}

pub(crate) fn parsed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub(crate) fn vectors<T: DeserializeOwned>(group: &str) -> T {
    parsed(serde_json::from_str::<Value>(include_str!("../tests/data/vectors.json")).unwrap()[group].take())
}

/// A temporary folder with these files in it.
pub(crate) fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

/// An idle node whose zones have four CPUs and 8Gi each. CPU 0 is reserved, both managers are on, and the policy is `single-numa-node`.
pub(crate) fn node_with_zones(ids: &[u32]) -> Snapshot {
    let mut machine = Machine::default();
    let mut allocatable = Resources::default();
    for (rank, &id) in (0..).zip(ids) {
        let cpus = rank * 4..rank * 4 + 4;
        let distances = ids.iter().map(|&to| (NodeId(to), if to == id { 10 } else { 20 })).collect();
        machine.nodes.insert(
            NodeId(id),
            NumaNode { cpus: cpus.clone().collect(), memory: Some(8 * GI), distances, ..NumaNode::default() },
        );
        machine.sockets.insert(rank, cpus.clone().collect());
        machine.cores.extend(cpus.clone().map(|cpu| [cpu].into_iter().collect()));
        allocatable.cpus.extend(cpus.filter(|cpu| *cpu != 0));
        allocatable = allocatable.with_memory(MEMORY, 8 * GI, &[id]);
    }
    let config = json!({"topologyManagerPolicy": "single-numa-node", "cpuManagerPolicy": "static", "memoryManagerPolicy": "Static", "reservedSystemCPUs": "0"});
    Snapshot {
        version: snapshot::VERSION,
        node_name: "worker-0".into(),
        machine: Arc::new(machine),
        allocatable,
        checkpoints: Some(Arc::default()),
        kubelet_config: Some(Arc::new(parsed(config))),
        pods: Some(Vec::new()),
        ..Snapshot::default()
    }
}

/// Zone 0 has CPUs 0-3 and zone 1 has CPUs 4-7.
pub(crate) fn base_node() -> Snapshot {
    node_with_zones(&[0, 1])
}

pub(crate) fn cpus(list: &str) -> Resources {
    Resources { cpus: list.parse().unwrap(), ..Resources::default() }
}

pub(crate) fn nothing() -> Resources {
    Resources::default()
}

pub(crate) fn pod_name(name: &str) -> PodName {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    PodName { namespace: namespace.into(), name: name.into() }
}

/// A running pod's object. Its UID is `uid-NAME`, and its one container `app` has these requests and limits.
pub(crate) fn pod_object(name: &str, resources: Value) -> Pod {
    let PodName { namespace, name } = pod_name(name);
    parsed(json!({
        "metadata": {"namespace": namespace, "name": name, "uid": format!("uid-{name}")},
        "spec": {"containers": [{"name": "app", "resources": {"requests": resources, "limits": resources}}]},
        "status": {"phase": "Running"},
    }))
}

impl Resources {
    pub(crate) fn with_memory(mut self, resource: &str, bytes: u64, nodes: &[u32]) -> Self {
        self.memory.push(MemoryBlock {
            resource: resource.into(),
            bytes,
            nodes: nodes.iter().copied().map(NodeId).collect(),
        });
        self
    }

    pub(crate) fn with_device(mut self, resource: &str, id: &str, nodes: &[u32]) -> Self {
        let all = self.devices.entry(resource.into()).or_default();
        *all = DeviceIds::union([all, &parsed(json!({id: nodes}))]);
        self
    }
}

impl Snapshot {
    /// Adds a pod to the `List` reply alone.
    pub(crate) fn listing(mut self, pod: &str, containers: &[(&str, Resources)]) -> Self {
        let container = |(name, held): &(&str, Resources)| ListedContainer {
            name: (*name).into(),
            resources: held.clone(),
            ..ListedContainer::default()
        };
        self.listed.push(Arc::new(ListedPod {
            pod: pod_name(pod),
            containers: containers.iter().map(container).collect(),
            pod_level: nothing(),
        }));
        self
    }

    /// Adds a pod's entries to the checkpoints alone.
    pub(crate) fn checkpointing(mut self, uid: &str, containers: &[(&str, Resources)]) -> Self {
        let entries = containers.iter().map(|(name, held)| ((*name).to_owned(), held.clone())).collect();
        Arc::make_mut(self.checkpoints.get_or_insert_default()).pods.insert(uid.into(), entries);
        self
    }

    /// Adds a pod to the API server's view alone.
    pub(crate) fn with_object(mut self, pod: Pod) -> Self {
        self.pods.get_or_insert_default().push(Arc::new(pod));
        self
    }

    /// Adds a pod that all three sources agree on.
    pub(crate) fn running(self, pod: &str, held: Resources) -> Self {
        let object = pod_object(pod, json!({}));
        let containers = [("app", held)];
        self.listing(pod, &containers).checkpointing(&object.metadata.uid.clone(), &containers).with_object(object)
    }

    pub(crate) fn offering_device(mut self, resource: &str, id: &str, nodes: &[u32]) -> Self {
        self.allocatable = self.allocatable.with_device(resource, id, nodes);
        self
    }
}
