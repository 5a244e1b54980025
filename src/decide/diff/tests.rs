use std::sync::Arc;

use super::*;
use crate::base::units::{MEMORY, Quantity};
use crate::model::cluster::Phase;
use crate::testing::{GI, base_node, cpus, node_with_zones, nothing, pod_object};

/// What an exporter that knows only the kubelet's two replies would publish.
fn from_list_alone(snapshot: &Snapshot) -> Nrt {
    let snapshot = Snapshot { checkpoints: None, pods: None, ..snapshot.clone() };
    let mut object = nrt::render(&snapshot, &Ledger::of(&snapshot), &Default::default()).object;
    object.attributes.retain(|attribute| attribute.name != names::PLACEMENT);
    object.zones.iter_mut().for_each(|zone| zone.attributes.clear());
    object
}

fn told(snapshot: &Snapshot, published: &Nrt) -> Vec<String> {
    let line = |each: Difference| {
        let place = text::join([each.zone, each.resource, Some(each.field.into())].into_iter().flatten(), " ");
        format!("{place}: {}", each.reason)
    };
    compare(snapshot, &Ledger::of(snapshot), &Default::default(), published).into_iter().map(line).collect()
}

#[test]
fn order_and_our_own_attributes_are_no_differences() {
    let node = base_node().running("db", cpus("1-2"));
    let mut published = from_list_alone(&node);
    published.zones.reverse();
    published.zones[0].resources.reverse();
    published.zones[0].costs.reverse();
    assert_eq!(told(&node, &published), [""; 0]);
}

#[test]
fn a_pod_that_came_later_is_named_from_the_fingerprint() {
    let before = base_node().running("old", cpus("1"));
    let lacks = "it lacks default/new, which came after it was written or is on its exclude list";
    assert_eq!(
        told(&before.clone().running("new", cpus("4-5")), &from_list_alone(&before)),
        [format!("{}: {lacks}", names::FINGERPRINT), format!("node-1 cpu available: {lacks}")]
    );
}

#[test]
fn a_pod_that_left_is_only_guessed_at() {
    let told = told(&base_node(), &from_list_alone(&base_node().running("gone", cpus("1-2"))));
    assert!(told[1].starts_with("node-0 cpu available: it shows 2 in use that no pod holds; most likely"), "{told:?}");
}

#[test]
fn what_an_init_container_keeps_is_named() {
    let node = base_node()
        .listing("job", &[("app", cpus("1"))])
        .checkpointing("uid-job", &[("app", cpus("1")), ("setup", cpus("1-3"))])
        .with_object(pod_object("job", json!({})));
    assert_eq!(
        told(&node, &from_list_alone(&node)),
        ["node-0 cpu available: default/job holds 2 beyond its running containers, which the kubelet does not list"]
    );
}

#[test]
fn a_finished_pod_that_an_old_kubelet_lists_is_named() {
    let mut node = base_node().running("done", cpus("1-2"));
    Arc::make_mut(&mut node.pods.as_mut().unwrap()[0]).status.phase = Phase::Succeeded;
    assert_eq!(
        told(&node, &from_list_alone(&node)),
        ["node-0 cpu available: it counts default/done, which has finished"]
    );
}

#[test]
fn a_block_that_is_charged_to_each_zone_is_named() {
    let node = base_node().running("big", nothing().with_memory(MEMORY, 10 * GI, &[0, 1]));
    let mut published = from_list_alone(&node);
    published.zones[1].resources[1].available = Quantity::whole(0);
    assert_eq!(
        told(&node, &published),
        ["node-1 memory available: default/big has a block over several zones, and RTE charges all of it to each"]
    );
}

#[test]
fn gaps_in_the_node_ids_explain_the_zones_after_them() {
    let node = node_with_zones(&[0, 8]);
    let mut published = from_list_alone(&node);
    published.zones[1].resources.truncate(1);
    assert_eq!(told(&node, &published), [format!("node-1 memory available: {ID_GAPS}")]);
}

#[test]
fn an_empty_object_differs_in_everything() {
    let fields: Vec<_> =
        told(&base_node(), &Nrt::default()).iter().map(|line| line[..line.find(':').unwrap()].to_owned()).collect();
    assert_eq!(fields, [names::POLICY, names::SCOPE, names::FINGERPRINT, "node-0 zone", "node-1 zone"]);
}
