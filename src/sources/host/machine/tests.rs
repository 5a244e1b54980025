use std::path::PathBuf;
use std::sync::Arc;

use super::*;
use crate::base::text::join;
use crate::base::units::NodeId;
use crate::testing::{GI, folder};

fn fixture(name: &str) -> Machine {
    let fixtures = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("sysfs-fixtures");
    Machine::from_sysfs(fixtures.join(name).join("sys")).unwrap()
}

fn cpus_by_node(machine: &Machine) -> String {
    join(machine.nodes.iter().map(|(id, node)| format!("{id}:{}", node.cpus)), " ")
}

fn sockets(machine: &Machine) -> String {
    join(machine.sockets.iter().map(|(id, cpus)| format!("{id}:{cpus}")), " ")
}

fn distances(machine: &Machine, from: u32) -> String {
    join(machine.nodes[&NodeId(from)].distances.iter().map(|(to, distance)| format!("{to}:{distance}")), " ")
}

/// Two nodes of two CPUs, whose files a test can change.
struct Sysfs(tempfile::TempDir);

impl Sysfs {
    const PAGES: &str = "node/node0/hugepages/hugepages-2048kB/nr_hugepages";

    fn new() -> Self {
        let sysfs = Self(folder(&[]));
        sysfs.write("cpu/online", "0-3");
        sysfs.write("cpu/cpu0/topology/thread_siblings_list", "0-1");
        sysfs.write("node/node0/cpulist", "0-1");
        sysfs.write("node/node0/distance", "10 20");
        sysfs.write("node/node1/cpumap", "c");
        sysfs.write(Self::PAGES, "1");
        sysfs
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join("devices/system").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    fn read(&self) -> Result<Machine, crate::Error> {
        Machine::from_sysfs(&self.0)
    }
}

#[test]
fn an_ordinary_server_has_a_node_and_a_cache_for_each_socket() {
    let machine = fixture("two-sockets");
    assert_eq!(cpus_by_node(&machine), "0:0-11,24-35 1:12-23,36-47");
    assert_eq!(sockets(&machine), cpus_by_node(&machine));
    assert_eq!(join(&machine.l3_groups, " "), "0-11,24-35 12-23,36-47");
    assert_eq!((machine.cores.len(), machine.cores[1].to_string()), (24, "1,25".into()));
    assert_eq!(machine.nodes[&NodeId(1)].memory, Some(128 * GI));
    assert_eq!(machine.nodes[&NodeId(1)].hugepages, [(GI, 32)].into());
}

#[test]
fn sub_numa_nodes_share_their_socket_and_its_cache() {
    let machine = fixture("sub-numa");
    assert_eq!(cpus_by_node(&machine), "0:0 1:1 2:2 3:3");
    assert_eq!(sockets(&machine), "0:0,2 1:1,3");
    assert_eq!(join(&machine.l3_groups, " "), "0,2 1,3");
    assert_eq!(distances(&machine, 1), "0:21 1:10 2:21 3:11");
}

#[test]
fn arm_page_sizes_get_the_kubelets_names_and_nul_bytes_do_no_harm() {
    let machine = fixture("arm-page-sizes");
    assert_eq!(sockets(&machine), "60:0-1 7020:2-3");
    let pools = machine.nodes[&NodeId(0)].hugepage_bytes().map(|(name, bytes)| format!("{name}={}", bytes >> 20));
    assert_eq!(join(pools, " "), "hugepages-64Ki=64 hugepages-32Mi=128 hugepages-512Mi=1024 hugepages-16Gi=16384");
    assert!(machine.nodes[&NodeId(1)].hugepages.is_empty());
}

#[test]
fn a_distance_column_is_a_position_and_not_an_id() {
    let machine = fixture("sparse-gpu-nodes");
    assert_eq!(cpus_by_node(&machine), "0:0-3 8:40-43 252: 253:");
    assert_eq!(distances(&machine, 8), "0:40 8:10 252:80 253:80");
    assert_eq!(join(&machine.cores, " "), "0-3 40-43");
}

#[test]
fn cpus_in_no_node_and_the_columns_of_absent_nodes_are_left_out() {
    let machine = fixture("no-node-zero");
    assert_eq!(cpus_by_node(&machine), "1:3,5");
    assert_eq!(join(&machine.cores, " "), "3 5");
    assert_eq!(distances(&machine, 1), "1:10");
}

#[test]
fn nodes_may_lack_memory_or_cpus_and_come_in_numeric_order() {
    let machine = fixture("memoryless-nodes");
    assert_eq!(cpus_by_node(&machine), "0:0-1 1:2-3 2: 10:");
    assert_eq!(Vec::from_iter(machine.nodes.values().flat_map(|node| node.memory)), [0, 0, 0, 32 * GI]);
    assert_eq!(distances(&machine, 0), "0:10 1:20 2:20 10:17");
    assert_eq!(join(&machine.cores, " "), "0-1 2-3");
}

#[test]
fn an_old_kernel_tells_offline_cpus_one_by_one() {
    let machine = fixture("old-kernel");
    assert_eq!(cpus_by_node(&machine), "0:0-1,3");
    assert_eq!(join(&machine.cores, " "), "0 1,3");
}

#[test]
fn cores_may_differ_in_threads() {
    assert_eq!(join(&fixture("hybrid-cores").cores, " "), "0-1 2-3 4 5");
}

#[test]
fn without_numa_the_socket_is_the_node_and_its_memory_is_unknown() {
    let machine = fixture("no-numa");
    assert_eq!(cpus_by_node(&machine), "3:0-1");
    assert_eq!(machine.nodes[&NodeId(3)].memory, None);
}

#[test]
fn a_malformed_file_is_named() {
    let too_long = "0,".repeat(50_000);
    for (name, text) in [
        ("cpu/online", "all"),
        ("cpu/online", ""),
        ("cpu/cpu0/topology/thread_siblings_list", "1-0"),
        ("cpu/cpu0/topology/physical_package_id", "first"),
        ("cpu/cpu0/cache/index3/level", "L3"),
        ("node/node0/cpulist", "0-4000000000"),
        ("node/node0/cpulist", &too_long),
        ("node/node1/cpumap", "xyz"),
        ("node/node0/meminfo", "Node 0 MemFree: 1 kB"),
        ("node/node0/meminfo", "Node 0 MemTotal: 18446744073709551615 kB"),
        ("node/node0/distance", "10 far"),
        ("node/node0/distance", "10 20 30"),
        (Sysfs::PAGES, "-1"),
    ] {
        let sysfs = Sysfs::new();
        sysfs.write(name, text);
        let error = sysfs.read().unwrap_err().to_string();
        assert!(error.contains(name), "{error}");
    }
}

#[test]
fn a_cpu_in_two_nodes_is_refused() {
    let sysfs = Sysfs::new();
    sysfs.write("node/node0/cpulist", "0-2");
    assert!(sysfs.read().unwrap_err().to_string().ends_with("node1: CPUs 2 are in another node too"));
}

#[test]
fn a_folder_that_is_not_sysfs_says_which_flag_to_check() {
    assert!(Machine::from_sysfs(folder(&[])).unwrap_err().to_string().contains("--sysfs"));
}

#[test]
fn a_refresh_sees_every_change_that_a_full_read_does() {
    let sysfs = Sysfs::new();
    let mut known = Arc::new(sysfs.read().unwrap());
    for changes in [
        [(Sysfs::PAGES, "7")].as_slice(),
        &[("node/node1/meminfo", "Node 1 MemTotal: 4 kB")],
        &[("cpu/online", "0,2-3")],
        &[("node/node2/cpulist", ""), ("node/node0/distance", "10 20 30")],
    ] {
        changes.iter().for_each(|(name, text)| sysfs.write(name, text));
        let refreshed = refresh(&known, sysfs.0.path()).unwrap();
        assert_ne!(refreshed, known);
        assert_eq!(*refreshed, sysfs.read().unwrap());
        known = refreshed;
    }
}

#[test]
fn a_refresh_leaves_cores_and_distances_unread() {
    let sysfs = Sysfs::new();
    let known = Arc::new(sysfs.read().unwrap());
    sysfs.write("cpu/cpu0/topology/thread_siblings_list", "unread");
    sysfs.write("node/node0/distance", "unread");
    assert!(Arc::ptr_eq(&refresh(&known, sysfs.0.path()).unwrap(), &known));
}
