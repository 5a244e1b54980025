//! The supply, at a share of one half to keep the figures short.

use std::sync::Arc;

use serde_json::json;

use crate::base::units::{MEMORY, NodeId};
use crate::decide::eviction::survey::Blind;
use crate::decide::eviction::testing::{Lender, MI, reclaimed, settings};
use crate::decide::eviction::{Lent, Survey};
use crate::testing::{GI, cpus, nothing, parsed, pod_object};

fn supply(node: &Lender, lent: Lent) -> Vec<u64> {
    let figures = node.survey("").figures(&settings("--reclaimed-share 0.5").policy);
    let unit = if lent == Lent::Memory { MI } else { 1 };
    figures.into_iter().filter(|(key, _)| key.1 == lent).map(|(_, supply)| supply / unit).collect()
}

#[test]
fn what_an_owner_has_pinned_is_never_lent_and_its_use_is_not_counted_again() {
    let node =
        Lender::new().pinning(1, 6144).holding(pod_object("db", json!({})), cpus("4-5"), [0, 0]).busy(Some("db"), 2000);
    assert_eq!(supply(&node, Lent::Memory), [4096, 1024]);
    assert_eq!(supply(&node, Lent::Cpu), [1500, 1000]);
}

#[test]
fn borrowing_does_not_shrink_the_supply() {
    let pinned = cpus("1-2").with_memory(MEMORY, GI, &[0]);
    let node =
        Lender::new().with(reclaimed("loose", 1, 1), [3000, 3000]).holding(reclaimed("pinned", 1, 1), pinned, [900, 0]);
    let node = node.busy(Some("loose"), 4000).busy(Some("pinned"), 2000);
    assert_eq!(supply(&node, Lent::Memory), [4096, 4096]);
    assert_eq!(supply(&node, Lent::Cpu), [1500, 2000]);
}

#[test]
fn the_cpu_time_of_a_borrower_that_has_just_gone_does_not_shrink_it_either() {
    let mut node = Lender::new().busy(Some("evicted"), 6000);
    node.cgroups.all_pods.as_mut().unwrap().pods.clear();
    assert_eq!(supply(&node, Lent::Cpu), [1500, 2000]);
}

#[test]
fn owners_that_are_not_pinned_take_from_the_zone_where_their_memory_is() {
    let node = Lender::new().with(pod_object("web", json!({})), [96, 5000]);
    assert_eq!(supply(&node, Lent::Memory), [4000, 0]);
}

#[test]
fn the_system_counts_only_beyond_its_reserve_and_hugepages_are_no_reserve() {
    let mut node = Lender::new().with_system([1120, 96]).busy(None, 1800);
    Arc::make_mut(&mut node.snapshot.machine).nodes.get_mut(&NodeId(0)).unwrap().hugepages.insert(GI, 1);
    node.snapshot.allocatable.memory[0].bytes = 6 * GI;
    assert_eq!(supply(&node, Lent::Memory), [3072 - 96, 4000]);
    assert_eq!(supply(&node, Lent::Cpu), [1500 - 400, 2000 - 400]);
}

#[test]
fn cpu_use_is_spread_over_the_cpus_that_a_pod_can_really_run_on() {
    let node = Lender::new().holding(pod_object("db", json!({})), cpus("4-5"), [0, 0]);
    let mut node = node.with(pod_object("web", json!({})), [0, 0]).busy(Some("web"), 600);
    assert_eq!(supply(&node, Lent::Cpu), [1500 - 400, 1000 - 200]);
    node.group("web").cpus = "4-7".parse().ok();
    assert_eq!(supply(&node, Lent::Cpu), [1500, 1000 - 600]);
}

#[test]
fn a_pod_without_numa_stat_does_not_pass_for_the_system() {
    let mut node = Lender::new().pinning(1, 2048).with(reclaimed("job", 0, 1000), [1000, 0]);
    for pod in ["job", "owner-1"] {
        node.group(pod).counters.zones = None;
    }
    assert_eq!(supply(&node, Lent::Memory), [4096, 3072]);
}

#[test]
fn with_the_managers_off_the_nodes_allocatable_is_split_and_without_a_node_nothing_is_known() {
    let mut node = Lender::new();
    (node.snapshot.allocatable, node.snapshot.kubelet_config) = (nothing(), None);
    assert!(node.survey("").offers.is_empty());
    node.snapshot.node = Some(parsed(json!({"status": {"allocatable": {"cpu": "7500m", "memory": "12Gi"}}})));
    assert_eq!(supply(&node, Lent::Memory), [3072, 3072]);
    assert_eq!(supply(&node, Lent::Cpu), [1875, 1875]);
}

#[test]
fn what_was_not_measured_is_unknown_and_leaves_the_nodes_sum_unknown() {
    let mut node = Lender::new().with(reclaimed("job", 99_000, 99_000), [0, 0]);
    node.cgroups.root.cpu.nanocores = None;
    node.cgroups.zones.remove(&NodeId(1));
    assert_eq!((supply(&node, Lent::Cpu), supply(&node, Lent::Memory)), (vec![], vec![4096]));
    assert!(node.plan("").loads.is_empty());
}

#[test]
fn a_missing_input_is_named() {
    let (mut node, policy) = (Lender::new(), settings("").policy);
    assert_eq!(Survey::of(&node.snapshot, None, &policy).unwrap_err(), Blind::Cgroups);
    node.cgroups.all_pods = None;
    assert_eq!(Survey::of(&node.snapshot, Some(&node.cgroups), &policy).unwrap_err(), Blind::PodCgroups);
    node.snapshot.pods = None;
    assert_eq!(Survey::of(&node.snapshot, Some(&node.cgroups), &policy).unwrap_err(), Blind::Pods);
}
