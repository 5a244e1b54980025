mod binding;
mod filtering;
mod preemption;
mod simulation;

use serde_json::{Value, json};

use super::*;
use crate::base::units::{CpuSet, NodeId};
use crate::model::kubelet::{Scope, TopologyPolicy};
use crate::model::managers::{CpuState, ManagerState, MemoryState, ZoneLayout, ZoneMemory};
use crate::model::nrt::{Nrt, names};
use crate::model::rules::Rules;

const NODE: &str = "worker";

/// An idle kubelet whose zones have these many CPUs, and 8Gi each.
fn kubelet_with(zone_cpus: &[u32], policy: TopologyPolicy, scope: Scope) -> Kubelet {
    let mut cpus = 0..;
    let zone = |(id, count): (usize, &u32)| ZoneLayout {
        id: NodeId(id as u32),
        cpus: cpus.by_ref().take(*count as usize).collect(),
        distances: Vec::new(),
    };
    let zones = Vec::from_iter(zone_cpus.iter().enumerate().map(zone));
    let all: CpuSet = zones.iter().flat_map(|zone| zone.cpus.iter()).collect();
    let memory = ZoneMemory { allocatable: [("memory".into(), 8 << 30)].into(), ..ZoneMemory::default() };
    let state = ManagerState {
        rules: Rules { policy: Some(policy), scope: Some(scope), ..Rules::default() },
        cpu: Some(CpuState {
            sockets: zones.iter().map(|zone| zone.cpus.clone()).collect(),
            cores: all.iter().map(|cpu| CpuSet::from_iter([cpu])).collect(),
            allocatable: all.clone(),
            free: all,
            ..CpuState::default()
        }),
        memory: Some(MemoryState { zones: vec![memory; zones.len()], ..MemoryState::default() }),
        zones,
        ..ManagerState::default()
    };
    published(json!([{"name": names::MANAGERS, "value": state.encode()}])).managers_only()
}

fn kubelet(zone_cpus: &[u32]) -> Kubelet {
    kubelet_with(zone_cpus, TopologyPolicy::SingleNumaNode, Scope::Container)
}

fn published(attributes: Value) -> Kubelet {
    let object: Nrt = serde_json::from_value(json!({"metadata": {}, "attributes": attributes, "zones": []})).unwrap();
    Kubelet::published(&object, None)
}

fn container(name: &str, cpus: u32, memory_mib: u32) -> Value {
    let amounts = json!({"cpu": cpus, "memory": format!("{memory_mib}Mi")});
    json!({"name": name, "resources": {"requests": amounts, "limits": amounts}})
}

fn pod_of(uid: &str, spec: Value) -> Pod {
    serde_json::from_value(json!({"metadata": {"name": uid, "namespace": "default", "uid": uid}, "spec": spec}))
        .unwrap()
}

fn pod(uid: &str, cpus: u32) -> Pod {
    pod_of(uid, json!({"containers": [container("app", cpus, 100)]}))
}

/// The init container's CPUs tie the app to their zone.
fn pod_with_init(uid: &str, init_cpus: u32, cpus: u32) -> Pod {
    let (init, app) = (container("init", init_cpus, 100), container("app", cpus, 100));
    pod_of(uid, json!({"initContainers": [init], "containers": [app]}))
}

fn bound(mut pod: Pod) -> Pod {
    pod.spec.node_name = NODE.into();
    pod
}

fn terminating(mut pod: Pod) -> Pod {
    pod.metadata.deletion_timestamp = Some(jiff::Timestamp::UNIX_EPOCH);
    bound(pod)
}

fn with_priority(priority: i32, mut pod: Pod) -> Pod {
    pod.spec.priority = Some(priority);
    pod
}

/// A fleet, and the true kubelet of its node [`NODE`].
struct Scene {
    fleet: Fleet,
    sieve: Sieve,
    kubelet: Kubelet,
}

impl Scene {
    fn new(kubelet: Kubelet) -> Self {
        let mut scene = Self { fleet: Fleet::default(), sieve: Sieve::default(), kubelet };
        scene.publish();
        scene
    }

    fn publish(&mut self) {
        self.fleet.set_object(NODE, self.kubelet.clone());
    }

    fn admit(&mut self, pod: &Pod) -> bool {
        let demand = self.fleet.demand_of(pod).unwrap();
        self.kubelet.place(pod.kubelet_uid(), &demand.pod, &Budget::default()).is_admitted()
    }

    /// Binds, admits, starts and publishes it.
    fn run(&mut self, pod: Pod) {
        assert!(self.admit(&pod));
        self.kubelet.start(pod.kubelet_uid());
        self.fleet.set_pod(&bound(pod), false);
        self.publish();
    }

    /// It is gone from the kubelet, its object and the API server.
    fn end(&mut self, uid: &str) {
        self.kubelet.release(uid).unwrap();
        self.fleet.remove_pod(uid);
        self.publish();
    }

    fn filter_on(&mut self, pod: &Pod, nodes: &[&str]) -> Vec<Outlook> {
        self.fleet.set_pod(pod, false);
        let demand = self.fleet.demand_of(pod).unwrap();
        self.sieve.filter(&mut self.fleet, pod, &demand, nodes)
    }

    fn obstacle(&mut self, pod: &Pod) -> Option<Obstacle> {
        self.filter_on(pod, &[NODE])[0].obstacle()
    }

    fn bind(&mut self, pod: &Pod) -> Result<Clearance, Holdup> {
        self.fleet.set_pod(pod, false);
        self.fleet.clear_to_bind(&pod.metadata.uid, NODE)
    }

    fn woken(&mut self) -> Option<String> {
        self.sieve.next_to_wake(&mut self.fleet).map(|sleeper| sleeper.name.name)
    }
}
