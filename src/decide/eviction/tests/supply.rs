//! The supply, at a share of one half to keep the figures short.

use std::sync::Arc;

use serde_json::json;

use crate::base::units::{MEMORY, NodeId};
use crate::decide::eviction::lending::MissingInput;
use crate::decide::eviction::testing::{Lender, MI, reclaimed, settings};
use crate::decide::eviction::{Lending, Lent};
use crate::testing::{GI, cpus, nothing, parsed, pod_object};

fn supply(node: &Lender, lent: Lent) -> Vec<u64> {
    let figures = node.lending("").figures(&settings("--reclaimed-share 0.5").policy);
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
fn the_memory_of_a_pod_that_has_gone_does_not_shrink_it_wherever_it_lingers() {
    let mut node = Lender::new().with(reclaimed("forced", 1, 1), [0, 3000]);
    node.snapshot.pods = Some(Vec::new());
    assert_eq!(supply(&node, Lent::Memory), [4096, 4096]);

    let by_zone = node.group("forced").counters.zones.take();
    node.group("forced").counters.memory.unreclaimable = 3000 * MI;
    assert_eq!(supply(&node, Lent::Memory), [4096, 4096]);

    let all_pods = node.cgroups.all_pods.as_mut().unwrap();
    (all_pods.pods, all_pods.counters.zones) = (Default::default(), by_zone);
    assert_eq!(supply(&node, Lent::Memory), [4096, 4096]);
}

#[test]
fn a_static_pod_is_an_owner_even_without_a_mirror_and_until_the_kubelet_drops_it() {
    let mut static_pod = pod_object("etcd-worker-0", json!({}));
    static_pod.metadata.uid = "5f0e".into();
    let mut node = Lender::new().with(static_pod, [96, 0]);
    let groups = &mut node.cgroups.all_pods.as_mut().unwrap().pods;
    *groups = groups.pop_first().map(|(_, group)| ("5f0e".into(), group)).into_iter().collect();
    node.snapshot.pods = Some(Vec::new());
    assert_eq!(supply(&node, Lent::Memory), [4000, 4096]);
    node.snapshot.listed.clear();
    assert_eq!(supply(&node, Lent::Memory), [4096, 4096]);
}

#[test]
fn what_a_leaving_owner_holds_is_not_lent_and_is_no_pressure() {
    let mut node = Lender::new().pinning(1, 6144);
    node.pod("owner-1").metadata.deletion_timestamp = Some(Default::default());
    let lending = node.lending("--reclaimed-share 0.5");
    assert_eq!(lending.lendable[&(NodeId(1), Lent::Memory)], GI);
    assert_eq!((supply(&node, Lent::Memory), lending.guarded.len()), (vec![4096, 4096], 0));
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
    assert!(node.lending("").offers.is_empty());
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
    assert_eq!(Lending::of(&node.snapshot, None, &policy).unwrap_err(), MissingInput::Cgroups);
    node.cgroups.all_pods = None;
    assert_eq!(Lending::of(&node.snapshot, Some(&node.cgroups), &policy).unwrap_err(), MissingInput::PodCgroups);
    node.snapshot.pods = None;
    assert_eq!(Lending::of(&node.snapshot, Some(&node.cgroups), &policy).unwrap_err(), MissingInput::Pods);
}
