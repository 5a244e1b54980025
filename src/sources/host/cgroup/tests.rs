use std::collections::BTreeMap;

use super::testing::{FakeNode, Figures, MI};
use super::*;
use crate::base::units::NodeId;
use crate::model::cgroups::{PodGroup, Process, Version};

const SOME: Figures = [110, 60, 40, 5, 30, 10];
const BOTH: [Version; 2] = [Version::V1, Version::V2];

fn node_with(version: Version, groups: &[&str]) -> FakeNode {
    let node = FakeNode::new(version);
    for path in groups {
        for ancestor in std::path::Path::new(path).ancestors() {
            node.group(ancestor.to_str().unwrap(), SOME);
        }
    }
    node
}

fn pod(cgroups: &Cgroups) -> &PodGroup {
    &cgroups.all_pods.as_ref().unwrap().pods["1-2"]
}

#[test]
fn pods_and_containers_are_found_in_every_layout() {
    for container in [
        "kubepods/pod1-2/abc",
        "kubepods/besteffort/pod1-2/crio-abc",
        "moved/root/kubepods/burstable/pod1-2/abc",
        "kubepods.slice/kubepods-pod1_2.slice/crio-abc.scope",
        "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice/cri-containerd-abc.scope",
        "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-pod1_2.slice/docker-abc.scope",
    ] {
        for version in BOTH {
            let cgroups = node_with(version, &[container]).read();
            assert_eq!(cgroups.version, version);
            assert_eq!(pod(&cgroups).containers["abc"].working_set(), 80 * MI, "{container}");
            assert!(cgroups.host.keys().all(|path| !path.contains("kubepods")), "{container}");
        }
    }
}

#[test]
fn conmon_is_not_the_container_whose_id_it_carries() {
    let node = node_with(Version::V2, &["kubepods/pod1-2/crio-conmon-abc"]);
    assert!(pod(&node.read()).containers.is_empty());
}

#[test]
fn the_tree_left_by_another_driver_is_not_taken_for_the_pods() {
    let node = node_with(Version::V2, &["kubepods/pod1-2"]);
    node.group("kubepods.slice", [500, 0, 500, 0, 0, 0]);
    assert_eq!(node.read().all_pods.unwrap().path, "kubepods");
}

#[test]
fn no_cgroup_for_pods_is_unknown_and_not_empty() {
    assert_eq!(node_with(Version::V2, &["system.slice/docker-a.scope/kubepods/pod1-2"]).read().all_pods, None);
}

#[test]
fn the_cheap_reading_stops_at_pods() {
    let node = node_with(Version::V2, &["kubepods/pod1-2/abc", "system.slice"]);
    node.write("cgroup/kubepods/pod1-2/cpuset.cpus.effective", "0-3\n").processes(&[(7, "hog", 1)]);
    let cgroups = node.roots().read(Depth::Pods).unwrap();
    assert_eq!(pod(&cgroups).cpus, "0-3".parse().ok());
    assert_eq!((pod(&cgroups).containers.len(), cgroups.host.len(), cgroups.processes), (0, 0, None));
}

#[test]
fn a_pod_is_pinned_where_a_container_has_fewer_zones_than_the_pod() {
    let node = node_with(Version::V2, &["kubepods/pod1-2/abc", "kubepods/pod1-2/sandbox"]);
    for group in ["", "abc", "sandbox"] {
        node.memory_file(&format!("kubepods/pod1-2/{group}"), "cpuset.mems.effective", "0-1\n");
    }
    assert_eq!(pod(&node.read()).pinned_to, [].into());
    assert_eq!(
        pod(&node.memory_file("kubepods/pod1-2/abc", "cpuset.mems.effective", "1\n").read()).pinned_to,
        [NodeId(1)].into()
    );
}

#[test]
fn pages_of_any_size_on_v1_and_bytes_on_v2_are_the_same_bytes() {
    for (version, page_bytes, stat) in [
        (
            Version::V1,
            4096,
            "anon=9 N0=9 N8=0\nhierarchical_anon=48 N0=0 N8=48\nhierarchical_unevictable=16 N0=0 N8=16\n",
        ),
        (
            Version::V1,
            65536,
            "hierarchical_file=7 N0=7 N8=0\nhierarchical_anon=3 N0=0 N8=3\nhierarchical_unevictable=1 N0=0 N8=1\n",
        ),
        (Version::V2, 65536, "active_anon N0=0 N8=65536\ninactive_anon N0=0 N8=131072\nunevictable N0=0 N8=65536\n"),
    ] {
        let node = node_with(version, &["kubepods/pod1-2"]);
        node.memory_file("kubepods/pod1-2", "memory.numa_stat", stat);
        let cgroups = Roots { page_bytes, ..node.roots() }.read(Depth::Pods).unwrap();
        let zones = pod(&cgroups).counters.zones.iter().flatten().map(|(id, memory)| (id.0, memory.unreclaimable));
        assert_eq!(zones.collect::<Vec<_>>(), [(8, 256 * 1024)]);
    }
}

#[test]
fn a_missing_or_empty_numa_stat_is_unknown_and_not_zero() {
    let node = node_with(Version::V2, &["kubepods/pod1-2"]);
    assert_eq!(pod(&node.read()).counters.zones, None);
    assert_eq!(pod(&node.memory_file("kubepods/pod1-2", "memory.numa_stat", "").read()).counters.zones, None);
    assert_eq!(pod(&node.spread("kubepods/pod1-2", [0, 0]).read()).counters.zones, Some(BTreeMap::new()));
}

#[test]
fn a_kernel_without_numa_has_one_zone() {
    let node = node_with(Version::V2, &["kubepods/pod1-2"]);
    std::fs::remove_dir_all(node.roots().sysfs).unwrap();
    let cgroups = node
        .write("proc/meminfo", "MemTotal: 9 kB\nBuffers: 1 kB\nCached: 2 kB\nSwapCached: 5 kB\nAnonPages: 4 kB\n")
        .read();
    assert_eq!(cgroups.zones[&NodeId(0)].memory.working_set(), 7 * 1024);
    assert_eq!(pod(&cgroups).counters.zones.as_ref().unwrap()[&NodeId(0)].anon, 60 * MI);
}

#[test]
fn older_kernels_add_up_their_kernel_memory() {
    let node = FakeNode::new(Version::V2);
    node.memory_file(
        "",
        "memory.stat",
        "anon 0\nfile 0\ninactive_file 0\nslab 1\nkernel_stack 2\npagetables 4\npercpu 8\nsock 16\n",
    );
    assert_eq!(node.read().root.kernel, 31);
}

#[test]
fn a_rate_needs_two_readings_and_a_counter_that_rose() {
    for version in BOTH {
        let node = node_with(version, &["kubepods/pod1-2"]);
        let earlier = node.cpu("", 1000).cpu("kubepods/pod1-2", 900).read();
        let later = node.cpu("", 4000).cpu("kubepods", 50).cpu("kubepods/pod1-2", 10).read();
        let later = later.with_rates_since(&earlier, Duration::from_secs(2));
        assert_eq!(later.root.cpu.nanocores, Some(1_500_000_000));
        assert_eq!(pod(&later).counters.cpu.nanocores, None);
        assert_eq!(later.all_pods.unwrap().counters.cpu.nanocores, None);
    }
}

#[test]
fn a_zone_is_busy_for_as_long_as_its_cpus() {
    let node = FakeNode::new(Version::V2);
    node.zone(1, [0; 4])
        .write("proc/stat", "cpu  9 9 9 9\ncpu0 5 0 0 99\ncpu2 1 2 4 99 99 8 16 99 99 99\ncpu3 69 0 0 99\nintr 1 2\n");
    assert_eq!(node.roots().zones().unwrap()[&NodeId(1)].cpu.nanoseconds, Some(1_000_000_000));
}

#[test]
fn processes_of_another_pid_namespace_are_unknown_and_not_absent() {
    let node = node_with(Version::V2, &[""]);
    node.processes(&[(7, "", 0)]).write("proc/7/status", b"Name:\th\xffg\nRssAnon:\t2048 kB\n");
    assert_eq!(node.read().processes, Some(vec![Process { pid: 7, name: "h\u{fffd}g".into(), anon: 2 * MI }]));
    for hidden in ["0\n0\n7\n", "", "404\n"] {
        assert_eq!(node.memory_file("", "cgroup.procs", hidden).read().processes, None);
    }
}

#[test]
fn a_group_removed_during_the_walk_is_left_out() {
    let node = node_with(Version::V2, &["kubepods/pod1-2"]);
    std::fs::remove_file(node.roots().cgroup.join("kubepods/pod1-2/memory.current")).unwrap();
    assert!(node.read().all_pods.unwrap().pods.is_empty());
}

#[test]
fn errors_name_the_file_or_the_flag() {
    let error = |node: &FakeNode| node.roots().read(Depth::Pods).unwrap_err().to_string();
    assert!(error(&FakeNode::new(Version::V1)).contains("--cgroup-root"));
    assert!(error(&FakeNode::new(Version::V2)).contains("memory controller is off"));
    let node = node_with(Version::V2, &["kubepods"]);
    assert!(
        error(node.memory_file("kubepods", "memory.current", "-1"))
            .contains("kubepods/memory.current: expected a whole number")
    );
    assert!(error(node.memory_file("", "memory.numa_stat", "anon 5")).contains("memory.numa_stat: expected a cell"));
    assert!(error(node.memory_file("", "memory.stat", "anon 5")).contains("memory.stat: it has no `file` line"));
}

#[test]
fn a_reading_survives_json() {
    let node = node_with(Version::V1, &["kubepods/pod1-2/abc", "system.slice/a.service"]);
    let cgroups = node.spread("kubepods", [1, 2]).cpu("", 5).processes(&[(7, "hog", 1)]).read();
    assert_eq!(serde_json::from_str::<Cgroups>(&serde_json::to_string(&cgroups).unwrap()).unwrap(), cgroups);
}
