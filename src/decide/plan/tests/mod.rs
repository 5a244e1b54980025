//! Small made-up clusters. Every zone has 8Gi and one NIC, and no CPU is reserved.

mod brute_force;
mod examples;
mod rehearsal;

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::base::input::overlay;
use crate::base::units::CpuSet;
use crate::decide::admission::Kubelet;
use crate::model::candidate::Candidate;
use crate::model::cluster::{Node, Pod, Selector};
use crate::model::cluster_snapshot::ClusterSnapshot;
use crate::model::nrt::Nrt;
use crate::sources::cluster::PodReader;
use crate::sources::manifest;
use crate::testing::{GI, parsed};

const NIC: &str = "example.com/nic";
const ZONE_GI: u64 = 8;

#[derive(Clone, Debug, Default)]
struct Town {
    nodes: Vec<MadeUpNode>,
    pods: Vec<Value>,
    budgets: Vec<Value>,
}

#[derive(Clone, Debug)]
struct MadeUpNode {
    node: Value,
    state: Value,
    /// By zone.
    free_cpus: Vec<Vec<u32>>,
    spare_cpus: u64,
}

fn container(name: &str, cpus: u64, gi: u64, nics: u64) -> Value {
    let mut limits = json!({"cpu": cpus, "memory": gi * GI});
    overlay(&mut limits, if nics > 0 { json!({NIC: nics}) } else { json!({}) });
    json!({"name": name, "resources": {"requests": limits, "limits": limits}})
}

/// A Guaranteed pod with 1Gi, of a ReplicaSet of the same name, for the chart's scheduler.
fn pod(name: &str, cpus: u64) -> Value {
    let owner = json!({"kind": "ReplicaSet", "name": name, "controller": true});
    json!({
        "metadata": {"namespace": "default", "name": name, "uid": name, "labels": {"app": name}, "ownerReferences": [owner]},
        "spec": {"schedulerName": "numawatch", "priority": 0, "containers": [container("app", cpus, 1, 0)]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn with(mut value: Value, change: Value) -> Value {
    overlay(&mut value, change);
    value
}

fn burstable(name: &str, cpus: u64) -> Value {
    with(pod(name, 0), json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpus}}}]}}))
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// A new copy, for any node.
fn candidate(pod: &Value) -> Candidate {
    manifest::candidate(&with(pod.clone(), json!({"spec": {"nodeName": ""}}))).unwrap()
}

fn wanted(pod: &Value, replicas: usize) -> Wanted {
    Wanted { kind: "Deployment".into(), namespace: None, name: name_of(pod).into(), pod: candidate(pod), replicas }
}

fn unhurried() -> Effort<'static> {
    Effort::until(&|| true)
}

impl Town {
    fn node(self, name: &str, cpus: &[u32]) -> Self {
        self.node_under(name, cpus, "single-numa-node", "container")
    }

    fn node_under(mut self, name: &str, cpus: &[u32], policy: &str, scope: &str) -> Self {
        let first = |zone: usize| cpus[..zone].iter().sum::<u32>();
        let free_cpus = Vec::from_iter((0..cpus.len()).map(|zone| Vec::from_iter(first(zone)..first(zone + 1))));
        let zones = Vec::from_iter(free_cpus.iter().map(|cpus| CpuSet::from_iter(cpus.iter().copied())));
        let (all, count) = (CpuSet::from_iter(0..first(cpus.len())), cpus.len() as u64);
        let each_zone = |of: &dyn Fn(usize) -> Value| Value::from_iter((0..cpus.len()).map(of));
        let state = json!({
            "version": 1,
            "rules": {"version": "1.34", "policy": policy, "scope": scope},
            "zones": each_zone(&|zone| json!({"id": zone, "cpus": zones[zone]})),
            "cpu": {"sockets": zones, "cores": Vec::from_iter(all.iter().map(|cpu| cpu.to_string())), "l3": [], "allocatable": all},
            "memory": {"zones": each_zone(&|_| json!({"allocatable": {"memory": ZONE_GI * GI}, "held": {"memory": 0}}))},
            "devices": {NIC: {"places": each_zone(&|zone| json!({"zones": [zone], "known": 1, "healthy": 1, "free": 1}))}},
            "pods": [],
        });
        let totals = json!({"cpu": all.len(), "memory": count * ZONE_GI * GI, "pods": 110, NIC: count});
        let node = json!({
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
            "status": {"capacity": totals, "allocatable": totals},
        });
        self.nodes.push(MadeUpNode { node, state, free_cpus, spare_cpus: all.len() as u64 });
        self
    }

    fn and_one_like_the_first(self, name: &str) -> Self {
        let state = self.nodes[0].state.clone();
        let cpus =
            state["zones"].as_array().unwrap().iter().map(|zone| parsed::<CpuSet>(zone["cpus"].clone()).len() as u32);
        let [policy, scope] = ["policy", "scope"].map(|key| state["rules"][key].as_str().unwrap());
        self.node_under(name, &Vec::from_iter(cpus), policy, scope)
    }

    fn grown(self, purchase: &Purchase) -> Self {
        let added = 1..=purchase.nodes.unwrap_or(0);
        added.fold(self, |town, number| town.and_one_like_the_first(&format!("(new {number})")))
    }

    fn queueing(mut self, pod: Value) -> Self {
        self.pods.push(with(pod, json!({"status": {"phase": "Pending"}})));
        self
    }

    /// Changes the last Node.
    fn having(mut self, change: Value) -> Self {
        overlay(&mut self.nodes.last_mut().unwrap().node, change);
        self
    }

    /// On the last node, with all that it has pinned in this zone.
    fn running(mut self, zone: usize, pod: Value) -> Self {
        assert!(self.try_to_run(zone, pod), "the zone has no room");
        self
    }

    fn try_to_run(&mut self, zone: usize, pod: Value) -> bool {
        let MadeUpNode { node, state, free_cpus, spare_cpus } = self.nodes.last_mut().unwrap();
        let requests = parsed::<Pod>(pod.clone()).spec.requests();
        let [cpus, bytes, nics] =
            ["cpu", "memory", NIC].map(|name| requests.get(name).map_or(0, |amount| amount.value()));
        let held = state["memory"]["zones"][zone]["held"]["memory"].as_u64().unwrap() + bytes;
        let free_nics = state["devices"][NIC]["places"][zone]["free"].as_u64().unwrap();
        let is_pinned = bytes > 0;
        if *spare_cpus < cpus
            || is_pinned && (free_cpus[zone].len() < cpus as usize || held > ZONE_GI * GI || free_nics < nics)
        {
            return false;
        } else if is_pinned {
            let counted = json!({
                "uid": name_of(&pod),
                "cpus": CpuSet::from_iter(free_cpus[zone].drain(..cpus as usize)),
                "memory": [{"resource": "memory", "zones": [zone], "bytes": bytes}],
                "devices": Vec::from_iter((nics > 0).then(|| json!({"resource": NIC, "zones": [zone], "count": nics}))),
            });
            state["pods"].as_array_mut().unwrap().push(counted);
            overlay(&mut state["memory"]["zones"][zone], json!({"held": {"memory": held}, "group": [zone]}));
            state["devices"][NIC]["places"][zone]["free"] = (free_nics - nics).into();
        }
        *spare_cpus -= cpus;
        self.pods.push(with(pod, json!({"spec": {"nodeName": name_of(node)}})));
        true
    }

    fn budget(mut self, apps: &[&str], allowed: usize) -> Self {
        self.budgets.push(json!({
            "metadata": {"namespace": "default", "name": "guard"},
            "spec": {"selector": {"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]}},
            "status": {"disruptionsAllowed": allowed},
        }));
        self
    }

    fn parts(&self) -> impl Iterator<Item = (Arc<Node>, Nrt)> {
        self.nodes.iter().map(|MadeUpNode { node, state, free_cpus, .. }| {
            let state = with(state.clone(), json!({"cpu": {"free": CpuSet::from_iter(free_cpus.concat())}}));
            let zone =
                json!({"resources": [{"name": "memory", "capacity": ZONE_GI * GI, "allocatable": 0, "available": 0}]});
            let attributes = json!([{"name": "numawatch.io/managers", "value": state.to_string()}]);
            let object =
                json!({"metadata": node["metadata"], "attributes": attributes, "zones": vec![zone; free_cpus.len()]});
            (Arc::new(parsed(node.clone())), parsed(object))
        })
    }

    /// Made without the code under test.
    fn kubelets(&self) -> Vec<Kubelet> {
        let pods = Vec::from_iter(self.pods.iter().map(|pod| parsed::<Pod>(pod.clone())));
        let kubelet = |(node, object): (Arc<Node>, Nrt)| {
            let mut kubelet = Kubelet::published(&object, Some(node.clone()));
            kubelet.add_pods(pods.iter().filter(|pod| pod.spec.node_name == node.metadata.name));
            kubelet
        };
        self.parts().map(kubelet).collect()
    }

    fn saved(&self) -> ClusterSnapshot {
        let mut reader = PodReader::new(self.budgets.clone());
        self.pods.iter().for_each(|pod| reader.add(&pod.to_string()).unwrap());
        let (nodes, objects) = self.parts().map(|(node, object)| (node, Arc::new(object))).unzip();
        ClusterSnapshot { nodes, objects, ..reader.cluster }
    }

    fn room(&self, wanted: &[Wanted]) -> Plan {
        room(&ground(&self.saved(), wanted), &unhurried())
    }

    fn drain(&self, node: &str) -> Plan {
        drain(&ground(&self.saved(), &[]), &[node.into()], &unhurried()).unwrap()
    }

    fn purchase(&self, wanted: &[Wanted], like: &str) -> Purchase {
        nodes(ground(&self.saved(), wanted), Like::Node(like), &unhurried()).unwrap()
    }

    /// Two or three nodes that are nearly full, with at most `most_pods`, and one or two workloads.
    fn random(seed: u64, most_pods: usize) -> (Self, Vec<Wanted>) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut town, count) = (Self::default(), rng.usize(2..=3));
        for number in 0..count {
            let policy = rng.choice(["single-numa-node", "single-numa-node", "restricted", "best-effort"]).unwrap();
            let (zones, scope) = ([rng.u32(3..=6), rng.u32(3..=6)], rng.choice(["container", "pod"]).unwrap());
            town = town.node_under(&format!("n{number}"), &zones, policy, scope);
            for _ in 0..most_pods * 2 {
                let (name, cpus) = (format!("p{}", town.pods.len()), rng.u64(1..=4));
                let app = container("app", cpus, rng.choice([1, 1, 3, 5]).unwrap(), u64::from(rng.u8(..5) == 0));
                let resident = match rng.u8(..12) {
                    0 => burstable(&name, cpus),
                    1 => with(pod(&name, cpus), json!({"spec": {"priority": 5}})),
                    2 => with(pod(&name, cpus), json!({"metadata": {"ownerReferences": []}})),
                    3 => with(
                        pod(&name, cpus),
                        json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": format!("n{number}")}}}),
                    ),
                    4 => with(pod(&name, cpus), json!({"spec": {"schedulerName": "default-scheduler"}})),
                    _ => with(pod(&name, cpus), json!({"spec": {"containers": [app]}})),
                };
                if town.pods.len() < most_pods * (number + 1) / count {
                    town.try_to_run(rng.usize(..2), resident);
                }
            }
        }
        if rng.u8(..3) == 0 {
            town = town.budget(&["p0", "p1", "p3"], rng.usize(..2));
        }
        let shares = rng.choice([&[1][..], &[1], &[2], &[1, 1], &[2, 1]]).unwrap();
        let workload = |(number, replicas): (usize, &usize)| {
            let (cpus, gi) = (rng.u64(3..=6), rng.choice([1, 1, 4, 6]).unwrap());
            let spec = match rng.u8(..7) {
                0 | 1 => {
                    json!({"initContainers": [container("init", rng.u64(1..=2), 1, 0)], "containers": [container("app", cpus, gi, 0)]})
                }
                2 => {
                    json!({"containers": [container("app", cpus - 1, gi, 0), container("side", rng.u64(1..=3), 1, 0)]})
                }
                3 => json!({"containers": [container("app", cpus, gi, 1)]}),
                4 => json!({"schedulerName": "default-scheduler"}),
                _ => json!({"containers": [container("app", cpus, gi, 0)]}),
            };
            wanted(&with(pod(&format!("new{number}"), cpus), json!({"spec": spec})), *replicas)
        };
        (town, shares.iter().enumerate().map(workload).collect())
    }
}

fn ground<'a>(cluster: &'a ClusterSnapshot, wanted: &[Wanted]) -> Ground<'a> {
    let templates = cluster.templates.iter().map(|template| manifest::candidate(template).unwrap()).collect();
    Ground::new(cluster, templates, wanted.to_vec(), &Selector::default(), &["numawatch".into()])
}

/// `PLAN_SEEDS=5000` makes a long run.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("PLAN_SEEDS").map_or(usual, |count| count.parse().unwrap())
}
