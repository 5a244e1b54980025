//! The published object against the Go libraries' vectors and the field cases.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::base::units::{CPU, MEMORY};
use crate::decide::ledger::{Discrepancy, Ledger};
use crate::model::cluster::Phase;
use crate::model::kubelet::PodName;
use crate::model::nrt::{FingerprintMethod, Nrt, Zone, names};
use crate::model::snapshot::Snapshot;
use crate::testing::*;

const NIC: &str = "example.com/nic";

fn rendered(snapshot: &Snapshot, options: &Options) -> Rendered {
    render(snapshot, &Ledger::of(snapshot), options)
}

fn object(snapshot: &Snapshot) -> Nrt {
    rendered(snapshot, &Options::default()).object
}

fn hashed(snapshot: &Snapshot, options: &Options) -> Vec<String> {
    rendered(snapshot, options).fingerprinted.into_iter().map(|pod| pod.name).collect()
}

fn pod_names(pairs: Value) -> Vec<PodName> {
    parsed::<Vec<(String, String)>>(pairs).into_iter().map(|(namespace, name)| PodName { namespace, name }).collect()
}

#[test]
fn fingerprints_match_the_go_library() {
    for case in vectors::<Vec<Value>>("fingerprint") {
        let pods = match case["count"].as_u64() {
            Some(count) => (0..count).map(|i| pod_name(&format!("ns-{}/pod-{i}", i % 7))).collect(),
            None => pod_names(case["pods"].clone()),
        };
        assert_eq!(fingerprint::of(&pods), case["fingerprint"], "{}", case["name"]);
    }
}

#[test]
fn status_records_match_the_go_library() {
    for case in vectors::<Vec<Value>>("fingerprintStatus") {
        assert_eq!(fingerprint::status_record("worker-0", &pod_names(case["pods"].clone())), case["json"]);
    }
}

#[test]
fn placements_match_the_go_library() {
    for (number, text) in vectors::<Vec<(usize, String)>>("leb89") {
        assert_eq!(placement::leb89(number), text);
    }
    for case in vectors::<Vec<Value>>("numaplacement") {
        let rows = match case["count"].as_u64() {
            Some(90) => {
                (0..90).map(|i| json!(["lab", format!("pod-{}", i / 2), format!("c{}", i % 2), i % 4])).collect()
            }
            Some(count) => (0..count)
                .map(|i| json!([format!("ns-{}", i % 7), format!("pod-{i}"), "app", u8::from(i % 100 == 0)]))
                .collect(),
            None => case["containers"].clone(),
        };
        let rows = parsed::<Vec<(String, String, String, usize)>>(rows).into_iter();
        let rows: Vec<_> =
            rows.map(|(namespace, name, container, zone)| (PodName { namespace, name }, container, zone)).collect();
        let encoded = placement::encode(
            parsed(case["numaNodes"].clone()),
            rows.iter().map(|(pod, name, zone)| (pod, name.as_str(), *zone)),
        );
        let expected = case.get("metadata").map(|metadata| placement::Placement {
            metadata: parsed(metadata.clone()),
            vectors: parsed::<BTreeMap<usize, String>>(case["vectors"].clone()),
        });
        assert_eq!(encoded, expected, "{}", case["name"]);
    }
}

#[test]
fn sparse_nodes_are_named_by_rank_and_keep_their_kernel_ids() {
    let object = object(&node_with_zones(&[0, 8]).running("radio/du-0", cpus("4-5").with_memory(MEMORY, GI, &[8])));
    let expected = json!({
        "name": "node-1",
        "type": "Node",
        "attributes": [{"name": "kernelNodeId", "value": "8"}],
        "costs": [{"name": "node-0", "value": 20}, {"name": "node-1", "value": 10}],
        "resources": [
            {"name": "cpu", "capacity": "4", "allocatable": "4", "available": "2"},
            {"name": "memory", "capacity": "8589934592", "allocatable": "8589934592", "available": "7516192768"},
        ],
    });
    assert_eq!(json!(object.zones[1]), expected);
    assert_eq!(object.attribute(names::PLACEMENT), Some("npv0v001::ve=leb89::cc=1::nn=2::bn=1"));
    assert_eq!(object.attribute(names::FINGERPRINT), Some("pfp0v00133585377f592c3cf"));
}

#[test]
fn zones_are_in_numeric_order_and_stop_at_64() {
    let node = node_with_zones(&Vec::from_iter(0..70));
    let object = object(&node);
    assert!(object.zones.iter().map(|zone| zone.name.clone()).eq((0..64).map(|rank| format!("node-{rank}"))));
    assert_eq!(object.zones[0].costs.len(), 64);
    assert_eq!(Ledger::of(&node).findings, [Discrepancy::TooManyZones(70)].into());
}

#[test]
fn an_idle_node_has_the_empty_fingerprint_and_every_attribute() {
    let mut node = base_node();
    let config = Arc::make_mut(node.kubelet_config.as_mut().unwrap());
    config.topology_manager_policy_options =
        parsed(json!({"prefer-closest-numa-nodes": "true", "max-allowable-numa-nodes": "16"}));
    config.cpu_manager_policy_options = parsed(json!({"full-pcpus-only": "true"}));
    let object = object(&node);
    let attributes: Vec<String> =
        object.attributes.iter().map(|each| format!("{} {}", each.name, each.value)).collect();
    let expected = [
        "nodeTopologyPodsFingerprint pfp0v001ef46db3751d8e999",
        "nodeTopologyPodsFingerprintMethod with-exclusive-resources",
        "topology.node.k8s.io/numaplacement-metadata npv0v001::ve=leb89::cc=0::nn=2::bn=0",
        "topologyManagerScope container",
        "topologyManagerPolicy single-numa-node",
        "topologyManagerMaxNUMANodes 16",
        "topologyManagerPolicyOptions max-allowable-numa-nodes=16,prefer-closest-numa-nodes=true",
        "cpuManagerPolicyOptions full-pcpus-only=true",
        "cpuManagerPolicy static",
        "memoryManagerPolicy Static",
    ];
    assert_eq!(attributes[..expected.len()], expected);
    assert_eq!(Vec::from_iter(object.attributes[expected.len()..].iter().map(|each| &each.name)), [names::MANAGERS]);
    assert_eq!(object.metadata.annotations[names::FINGERPRINT_ANNOTATION], "pfp0v001ef46db3751d8e999");
}

#[test]
fn with_the_fingerprint_off_its_attributes_and_annotation_are_gone() {
    let object = rendered(&base_node(), &Options { fingerprint: None, ..Options::default() }).object;
    assert_eq!(
        [names::FINGERPRINT, names::FINGERPRINT_METHOD, names::PLACEMENT].map(|name| object.attribute(name)),
        [None; 3]
    );
    assert!(object.metadata.annotations.is_empty());
}

#[test]
fn the_exclusive_method_takes_the_pods_that_the_scheduler_takes() {
    let device = |resource, nodes: &[u32]| nothing().with_device(resource, "d", nodes);
    let asking = |node: Snapshot, name, resources, held| {
        node.listing(name, &[("app", held)]).with_object(pod_object(name, resources))
    };
    let mut node = base_node().offering_device(NIC, "a", &[0]).offering_device("example.com/fuse", "d", &[]);
    node = asking(node, "shared", json!({"cpu": 1}), nothing());
    node = asking(node, "only-init-has-a-nic", json!({}), nothing())
        .checkpointing("uid-only-init-has-a-nic", &[("init", device(NIC, &[0]))]);
    node = asking(node, "kind-in-no-zone", json!({"example.com/fuse": 1}), device("example.com/fuse", &[]));
    node = asking(node, "nic-in-no-zone", json!({NIC: 1}), device(NIC, &[]));
    node = asking(node, "unpinned-guaranteed", json!({"cpu": "500m", "memory": "1Gi"}), nothing());

    assert_eq!(hashed(&node, &Options::default()), ["nic-in-no-zone", "unpinned-guaranteed"]);
    assert_eq!(
        hashed(&node, &Options { exclusions: vec![NIC.parse().unwrap()], ..Options::default() }),
        ["unpinned-guaranteed"]
    );
    assert_eq!(hashed(&node, &Options { fingerprint: Some(FingerprintMethod::All), ..Options::default() }).len(), 5);
}

#[test]
fn a_finished_pod_is_hashed_while_listed_and_a_half_admitted_one_is_not() {
    let mut node = base_node();
    for (name, phase) in [("done", Phase::Succeeded), ("new", Phase::Pending)] {
        let mut pod = pod_object(name, json!({"cpu": 1, "memory": "1Gi"}));
        pod.status.phase = phase;
        node = node.listing(name, &[("app", nothing())]).with_object(pod);
    }
    assert_eq!(hashed(&node, &Options::default()), ["done"]);
}

#[test]
fn a_namespace_narrows_the_figures_and_never_the_fingerprint() {
    let node = base_node().running("radio/du", cpus("4")).running("ml/train", cpus("5-6"));
    let narrowed = rendered(&node, &Options { namespace: Some("radio".into()), ..Options::default() }).object;
    assert_eq!(narrowed.zones[1].counts(CPU).unwrap().available, 3);
    assert_eq!(narrowed.attributes, object(&node).attributes);
}

fn resource_names(snapshot: &Snapshot, options: &Options) -> Vec<String> {
    rendered(snapshot, options).object.zones.remove(0).resources.into_iter().map(|resource| resource.name).collect()
}

#[test]
fn exclusions_apply_to_their_own_node_or_to_all() {
    let exclusions = ["worker-0=memory", "worker-1=cpu", "*=example.com/nic"].map(|text| text.parse().unwrap()).into();
    assert_eq!(
        resource_names(&base_node().offering_device(NIC, "a", &[0]), &Options { exclusions, ..Options::default() }),
        [CPU]
    );
}

#[test]
fn unmanaged_memory_is_listed_unless_the_setting_says_not() {
    let unmanaged = Snapshot { allocatable: cpus("1-7"), kubelet_config: None, ..base_node() };
    let omit = Options { omit_unmanaged_memory: true, ..Options::default() };
    assert_eq!(resource_names(&unmanaged, &Options::default()), [CPU, MEMORY]);
    assert_eq!(resource_names(&unmanaged, &omit), [CPU]);
    assert_eq!(resource_names(&base_node(), &omit), [CPU, MEMORY]);
}

#[test]
fn a_peers_object_reads_with_suffixes_integers_and_negative_amounts() {
    let resource = json!({"name": "cpu", "capacity": "1k", "allocatable": 8, "available": "-2"});
    let zone: Zone = parsed(json!({"name": "node-3", "type": "Node", "resources": [resource]}));
    assert_eq!(zone.counts(CPU), Some(crate::Counts { capacity: 1000, allocatable: 8, available: 0 }));
    assert_eq!(zone.kernel_id(), Some(crate::NodeId(3)));
}
