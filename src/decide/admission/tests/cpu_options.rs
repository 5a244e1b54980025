//! The CPU manager's options. The CPU numbers are a real 1.34.3 kubelet's, unless a test says otherwise.

use super::*;
use crate::model::rules::cpu_option::{ACROSS_CORES, ACROSS_NUMA, BY_CACHE, BY_SOCKET, FULL_CORES};

/// Two zones to a socket, two L3 caches to a zone, and two cores of two threads to a cache. CPU 0 is reserved.
fn chiplets(zones: u32, options: &[&str]) -> Snapshot {
    let cores = zones * 4;
    let units = |size: u32| {
        let unit = move |first: u32| (first..first + size).flat_map(|core| [core, core + cores]).collect::<CpuSet>();
        (0..cores).step_by(size as usize).map(unit)
    };
    let mut node = node_with_zones(&Vec::from_iter(0..zones)).under("restricted").without_memory_manager();
    let machine = Arc::make_mut(&mut node.machine);
    machine.nodes.values_mut().zip(units(4)).for_each(|(zone, cpus)| zone.cpus = cpus);
    (machine.sockets, machine.cores) = ((0..).zip(units(8)).collect(), units(1).collect());
    (machine.l3_groups, machine.l3_ids) = (units(2).collect(), (0..zones * 2).collect());
    node.allocatable.cpus = (1..cores * 2).collect();
    options.iter().fold(node, |node, option| node.set("cpuManagerPolicyOptions", json!({*option: "true"})))
}

fn in_turn(node: &Snapshot, counts: &[u32]) -> String {
    let pods: Vec<_> = counts.iter().map(|cpus| pod(*cpus, "1Gi")).collect();
    node.play(&Vec::from_iter(&pods)).join(" | ").replace(UNALIGNED, "refused")
}

#[test]
fn each_option_gives_the_kubelets_cpus() {
    for (options, expected) in [
        (&[][..], "1,4-7,17,20-23 | 2-3,18-19 | 8-10,24-25 | 12-14,28-29 | refused | 11,27"),
        (&[ACROSS_NUMA], "1-2,4-6,16-18,20-21 | 8-9,24-25 | 12-14,28-29 | refused | refused | 3,19"),
        (&[BY_SOCKET], "1,4-7,17,20-23 | 2-3,18-19 | 8-10,24-25 | 11-12,26-28 | 13-15,29-30 | refused"),
        (&[BY_CACHE], "2,4-7,18,20-23 | 1,3,17,19 | 8-10,24-25 | 12-14,28-29 | refused | 11,27"),
        (&[ACROSS_CORES], "1-2,4-7,20-23 | 3,16-18 | 8-11,24 | 12-15,28 | refused | 25-26"),
    ] {
        assert_eq!(in_turn(&chiplets(4, options), &[10, 4, 5, 5, 5, 2]), expected, "{options:?}");
    }
}

#[test]
fn caches_go_by_their_ids_and_without_those_there_is_no_verdict() {
    let mut node = chiplets(2, &[BY_CACHE]);
    assert_eq!(in_turn(&node, &[7, 2]), "1-3,8-11 | 4,12");
    Arc::make_mut(&mut node.machine).l3_ids = vec![0, 1, 3, 2];
    assert_eq!(in_turn(&node, &[7, 2]), "1-3,8-11 | 6,14");
    Arc::make_mut(&mut node.machine).l3_ids.clear();
    assert!(node.cause(&pod(2, "1Gi")).contains("IDs of the L3 caches"));
}

#[test]
fn aligned_by_socket_cpus_may_leave_the_zone_and_join_wider_memory() {
    let node = base_node().under("restricted").set("cpuManagerPolicyOptions", json!({BY_SOCKET: "true"}));
    assert_eq!(node.judge(&pod(2, "12Gi")), UNALIGNED, "each zone is a socket");
    let mut one_socket = node;
    Arc::make_mut(&mut one_socket.machine).sockets = [(0, (0..8).collect())].into();
    assert_eq!(one_socket.judge(&pod(2, "12Gi")), "1-2 memory@0,1");

    let busy = chiplets(4, &[BY_SOCKET]).running("db", cpus("1-5,17-21")).running("web", cpus("8-13,24-29"));
    assert!(busy.cause(&pod(6, "1Gi")).contains("needs 6 CPUs in one socket"), "{}", busy.cause(&pod(6, "1Gi")));
}

/// From the source: the kubelet deals whole cores in a loop that only ends once enough are dealt.
#[test]
fn a_request_that_would_hang_the_kubelet_gets_no_verdict() {
    let mut node = chiplets(4, &[ACROSS_NUMA, FULL_CORES]).under("none");
    node.allocatable.cpus = "1-3,5-7,9-11,13-31".parse().unwrap();
    assert!(node.cause(&pod(22, "1Gi")).contains("hang"), "{}", node.cause(&pod(22, "1Gi")));
}
