//! A running pod's findings, on made-up snapshots.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::base::units::{MEMORY, NodeId};
use crate::decide::alignment::Layout;
use crate::decide::doctor::{Finding, Status, node, pod};
use crate::decide::ledger::Ledger;
use crate::model::kubelet::Resources;
use crate::model::snapshot::Snapshot;
use crate::testing::{GI, base_node, cpus, node_with_zones, nothing, parsed, pod_name, pod_object};

const NIC: &str = "a.com/nic";
const GPU: &str = "a.com/gpu";
const ADDRESS: &str = "0000:3b:00.0";

fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let ledger = Ledger::of(snapshot);
    pod::running(&Layout::of(snapshot, &ledger, &pod_name("db")).unwrap(), snapshot, &ledger)
}

/// The worst finding of one check.
fn said(snapshot: &Snapshot, check: &str) -> (Status, String) {
    let worst = findings(snapshot).into_iter().filter(|finding| finding.check == check).max().unwrap();
    (worst.status, worst.message)
}

fn pinned(list: &str, zones: &[u32]) -> Resources {
    cpus(list).with_memory(MEMORY, GI, zones)
}

/// The pod `db`, whose container has the ID `c`, on a node of which the kernel says this.
fn inspected(held: Resources, locality: Value) -> Snapshot {
    let mut object = pod_object("db", json!({}));
    object.status.container_statuses = parsed(json!([{"name": "app", "containerID": "containerd://c"}]));
    Snapshot { locality: Some(parsed(locality)), ..base_node().listing("db", &[("app", held)]).with_object(object) }
}

#[test]
fn the_resource_that_lies_apart_is_named() {
    let node = || node_with_zones(&[0, 1, 8]).offering_device(NIC, "n", &[8]).offering_device(GPU, "g", &[0, 1]);
    for (held, apart) in [
        (pinned("1-2", &[0]).with_device(GPU, "g", &[0, 1]), None),
        (pinned("1-5", &[1]), None),
        (cpus("4").with_memory(MEMORY, 9 * GI, &[0, 1]), None),
        (pinned("1-2", &[1]), Some("memory on NUMA 1 lies apart from the rest, on NUMA 0")),
        (pinned("1-2", &[0, 1]), Some("memory on NUMA 1 lies apart from the rest, on NUMA 0")),
        (pinned("2-4", &[1]), Some("cpu on NUMA 0 lies apart from the rest, on NUMA 1")),
        (
            pinned("1-5", &[1]).with_device(NIC, "n", &[8]),
            Some("a.com/nic on NUMA 8 lies apart from the rest, on NUMA 0,1"),
        ),
        (
            nothing().with_device(NIC, "n", &[8]).with_device(GPU, "g", &[0, 1]),
            Some("a.com/nic on NUMA 8 lies apart from the rest, on NUMA 0"),
        ),
    ] {
        let (status, message) = said(&node().running("db", held), "alignment");
        let problem = (status == Status::Problem).then_some(message);
        assert_eq!(problem, apart.map(|words| format!("default/db, container app: {words}")));
    }
}

#[test]
fn containers_belong_together_only_under_pod_scope() {
    let status = |scope: &str, second: &str| {
        let mut node = base_node().listing("db", &[("a", pinned("1", &[0])), ("b", pinned(second, &[1]))]);
        node.kubelet_config = Some(parsed(json!({"topologyManagerScope": scope})));
        said(&node, "alignment").0
    };
    assert_eq!(
        [status("container", "4"), status("pod", "4"), status("pod", "4-7")],
        [Status::Ok, Status::Problem, Status::Ok]
    );
}

#[test]
fn the_kernel_overrules_a_plugin_and_an_unknown_zone_is_not_checked() {
    let held = |zones: &[u32]| pinned("1", &[0]).with_device(NIC, ADDRESS, zones);
    let pci = |zone: Value| json!({"pci": {ADDRESS: {"numaNode": zone}}});
    for (zones, kernel, status) in [
        (&[0][..], json!(1), Status::Problem),
        (&[], json!(1), Status::Problem),
        (&[], json!(0), Status::Ok),
        (&[], json!(null), Status::Warning),
    ] {
        assert_eq!(said(&inspected(held(zones), pci(kernel)), "alignment").0, status);
    }
}

#[test]
fn a_dra_device_counts_beside_exclusive_cpus_unless_the_pod_only_watches_it() {
    let status = |held: Resources, admin_access: bool| {
        let id = json!({"driver": "d", "pool": "p", "device": "far"});
        let allocation = json!({"id": id, "pods": ["uid-db"], "adminAccess": admin_access});
        let dra = json!({"devices": [{"id": id, "numaNode": 1}], "allocations": [allocation]});
        said(&Snapshot { dra: Some(parsed(dra)), ..base_node().running("db", held) }, "alignment").0
    };
    let shared = nothing().with_memory(MEMORY, GI, &[0]);
    assert_eq!(
        [status(cpus("1"), false), status(cpus("1"), true), status(shared, false)],
        [Status::Problem, Status::Ok, Status::Ok]
    );
}

#[test]
fn a_dra_device_whose_claim_was_not_read_is_not_checked() {
    let id = json!({"driver": "d", "pool": "p", "device": "far"});
    let dra = Some(parsed(json!({"devices": [{"id": id, "numaNode": 1}]})));
    let mut node = Snapshot { dra, ..base_node().running("db", cpus("1")) };
    Arc::make_mut(&mut node.listed[0]).containers[0].claimed = vec![parsed(id)];
    assert!(said(&node, "alignment").1.starts_with("not checked: its DRA claims"));
}

#[test]
fn the_partitions_of_a_gpu_are_no_more_gpus() {
    let status = |gpus: &[u32]| {
        let id = |name: String| json!({"driver": "d", "pool": "p", "device": name});
        let cut = |gpu: u32, part| json!({"id": id(format!("{gpu}{part}")), "numaNode": gpu / 2, "counterSets": [format!("g{gpu}")]});
        let devices = Vec::from_iter((0..4).flat_map(|gpu| ["", "a", "b"].map(|part| cut(gpu, part))));
        let allocations = Vec::from_iter(gpus.iter().map(|gpu| json!({"id": id(gpu.to_string()), "pods": ["uid-db"]})));
        let dra = Some(parsed(json!({"devices": devices, "allocations": allocations})));
        said(&Snapshot { dra, ..base_node().running("db", cpus("1")) }, "alignment").0
    };
    assert_eq!([status(&[0, 1, 2, 3]), status(&[0, 2])], [Status::Ok, Status::Problem]);
}

#[test]
fn what_was_not_read_is_never_ok() {
    let held = pinned("4-5", &[1]).with_memory("hugepages-2Mi", GI, &[1]).with_device(NIC, "n", &[1]).with_device(
        GPU,
        "g",
        &[1],
    );
    let unread = findings(&base_node().running("db", held.clone())).into_iter().filter(Finding::is_not_checked);
    let checks: Vec<_> = unread.map(|finding| finding.check).collect();
    assert_eq!(checks, ["cpuset", "pages", "cache", "interrupts", "pcie", "device-interrupts"]);

    let old_kernel = inspected(held, json!({"cpusets": {"c": {"pages": {"memory": {"1": GI}}}}}));
    assert!(said(&old_kernel, "pages").1.starts_with("not checked: where the hugepages-2Mi"));
}

#[test]
fn a_node_says_once_what_was_not_read_and_names_no_pod() {
    let node = inspected(pinned("4-5", &[1]), json!({})).running("web", pinned("6", &[1]));
    let node = Snapshot { node: Some(Arc::default()), ..node };
    let unread: Vec<_> =
        node::diagnose(&node, &Ledger::of(&node)).into_iter().filter(Finding::is_not_checked).collect();
    assert_eq!(Vec::from_iter(unread.iter().map(|finding| finding.check)), ["memory", "restart", "cpuset", "pages"]);
    assert_eq!(unread[2].message, "not checked: the cpuset of 2 of the running pods; `doctor pod` says why");
}

#[test]
fn a_kernel_without_numa_has_no_free_memory_to_check() {
    let mut node = Snapshot { node: Some(Arc::default()), ..inspected(nothing(), json!({})) };
    Arc::make_mut(&mut node.machine).nodes.values_mut().for_each(|zone| zone.memory = None);
    assert!(node::diagnose(&node, &Ledger::of(&node)).iter().all(|finding| finding.check != "memory"));
}

#[test]
fn the_cgroup_is_held_against_the_grant() {
    let real = |cpus: &str, zone: u32, astray: u64| {
        let cpuset = json!({"cpus": cpus, "numaNodes": [zone], "pages": {"memory": {"0": astray, "1": GI}}});
        inspected(pinned("4-5", &[1]), json!({"cpusets": {"c": cpuset}}))
    };
    let named = |snapshot: &Snapshot| {
        let problems =
            node::diagnose(snapshot, &Ledger::of(snapshot)).into_iter().filter(|each| each.status == Status::Problem);
        problems.map(|finding| finding.message.replace("default/db, container app: ", "")).collect::<Vec<_>>()
    };
    assert_eq!(named(&real("4-5", 1, 20 << 20)), [""; 0]);
    assert_eq!(named(&real("0-7", 1, 0)), ["it was granted CPUs 4-5 and its cgroup allows CPUs 0-7"]);
    assert_eq!(named(&real("4-5", 0, 0)), ["it was granted memory of NUMA 1 and its cgroup allows memory of NUMA 0"]);
    assert_eq!(named(&real("4-5", 1, GI)), ["1Gi of its memory is on NUMA 0, and it belongs on NUMA 1"]);
}

#[test]
fn half_a_core_and_a_needless_second_cache_are_warnings() {
    let statuses = |list: &str| {
        let mut node = base_node().running("db", cpus(list));
        let machine = Arc::make_mut(&mut node.machine);
        machine.cores = parsed(json!(["0-1", "2-3", "4-5", "6-7"]));
        machine.l3_groups = machine.cores.clone();
        ["cores", "cache"].map(|check| said(&node, check).0)
    };
    assert_eq!(["4-5", "4-7", "5-6"].map(statuses), [[Status::Ok; 2], [Status::Ok; 2], [Status::Warning; 2]]);
}

#[test]
fn a_gpu_and_its_nic_are_seen_to_share_a_root() {
    let under = |root: &str| {
        let held = nothing().with_device(NIC, ADDRESS, &[1]).with_device(GPU, "GPU-1", &[1]);
        let pci = json!({ADDRESS: {"root": "pci0000:3a"}, "0000:3c:00.0": {"root": root, "alias": "GPU-1"}});
        said(&inspected(held, json!({"pci": pci})), "pcie")
    };
    let shared = "the a.com/gpu and a.com/nic of container app share the PCIe root pci0000:3a";
    assert_eq!(under("pci0000:3a"), (Status::Ok, shared.into()));
    assert_eq!(under("pci0000:5d").0, Status::Warning);
}

#[test]
fn an_interrupt_is_judged_by_whose_it_is_where_it_lands_and_how_often() {
    use Status::{Ok, Problem, Warning};
    let (own, disks, others) = (1, 2, 3);
    // Whose it is, where it is routed, and the CPU on which it has fired.
    for (number, cpu, fired_on, per_second, expected) in [
        (others, "0", Some("0"), 5000, [Ok, Ok]),
        (others, "4", Some("4"), 5000, [Problem, Ok]),
        (others, "4", Some("4"), 0, [Warning, Ok]),
        (others, "4", None, 0, [Ok, Ok]),
        (others, "0-7", Some("0"), 5000, [Ok, Ok]),
        (disks, "4", Some("4"), 5000, [Ok, Ok]),
        (disks, "4,6", Some("4"), 5000, [Problem, Ok]),
        (own, "4", Some("4"), 5000, [Ok, Ok]),
        (own, "0", Some("0"), 0, [Ok, Problem]),
        (own, "0", None, 0, [Ok, Warning]),
        (own, "0-7", Some("4"), 5000, [Ok, Warning]),
    ] {
        let by_cpu = |count: u64| Value::from_iter(fired_on.map(|cpu| (cpu, count)));
        let interrupt = json!({"allowed": cpu, "cpus": cpu, "counts": by_cpu(9), "perSecond": by_cpu(per_second)});
        let locality = json!({
            "pci": {ADDRESS: {"interrupts": [own]}, "0000:01:00.0": {"isDisk": true, "interrupts": [disks]}},
            "interrupts": {number.to_string(): interrupt},
        });
        let node = inspected(cpus("4-5").with_device(NIC, ADDRESS, &[1]), locality);
        assert_eq!(
            ["interrupts", "device-interrupts"].map(|check| said(&node, check).0),
            expected,
            "{number} on {cpu}"
        );
    }
}

/// Each zone has four pages, of which the pod was granted some and uses some, whichever container touched them.
fn lacks_pages(granted: u64, zones: &[u32], used: u64, free: [u64; 2]) -> bool {
    const PAGES: &str = "hugepages-1Gi";
    let locality = json!({
        "reallyFree": {PAGES: {"0": free[0] * GI, "1": free[1] * GI}},
        "cpusets": {"c": {"pages": {PAGES: {}}}},
        "podHugepages": {"uid-db": {PAGES: used * GI}},
    });
    let mut node = inspected(nothing().with_memory(PAGES, granted * GI, zones), locality);
    for zone in [0, 1] {
        Arc::make_mut(&mut node.machine).nodes.get_mut(&NodeId(zone)).unwrap().hugepages.insert(GI, 4);
        node.allocatable = node.allocatable.with_memory(PAGES, 4 * GI, &[zone]);
    }
    node::diagnose(&node, &Ledger::of(&node)).iter().any(|finding| finding.check == "hugepages")
}

#[test]
fn pages_that_a_pinned_pod_has_yet_to_touch_hide_no_shortage() {
    assert_eq!([1, 0].map(|used| lacks_pages(1, &[0], used, [3, 4])), [false, true]);
}

#[test]
fn a_pod_on_two_zones_may_take_the_pages_of_either() {
    assert_eq!([[2, 0], [0, 2], [1, 0]].map(|free| lacks_pages(6, &[0, 1], 6, free)), [false, false, true]);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_container_within_one_zone_is_never_misaligned(
        zone in 0..3u32, count in 0..4u32, bytes in 0..8 * GI, others in prop::collection::btree_set(0..3u32, 0..3),
    ) {
        let near: Vec<u32> = others.into_iter().chain([zone]).collect();
        let held = Resources { cpus: (zone * 4 + 1..zone * 4 + 1 + count).collect(), ..nothing() };
        let held = held.with_memory(MEMORY, bytes, &[zone]).with_device(NIC, "n", &near).with_device(GPU, "g", &[zone]);
        let node = node_with_zones(&[0, 1, 2]).offering_device(NIC, "n", &near).offering_device(GPU, "g", &[zone]);
        prop_assert_eq!(said(&node.running("db", held), "alignment").0, Status::Ok);
    }
}
