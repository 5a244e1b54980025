//! A node whose sources are missing or malformed.

use crate::program::{Scratch, TWO_SOCKETS, numawatch};

#[test]
fn with_no_kubelet_scan_says_which_socket_it_tried_and_what_to_do() {
    let empty = Scratch::new();
    let sysfs = format!("{TWO_SOCKETS}/sys");

    numawatch(&["scan", "--sysfs", &sysfs, "--kubelet-dir", empty.path()]).fails_with(&[
        &format!("{}/pod-resources/kubelet.sock", empty.path()),
        "--kubelet-dir",
        "--from",
    ]);
}

#[test]
fn each_malformed_file_of_a_node_is_named() {
    for (file, content) in [
        ("sys/devices/system/node/node1/cpumap", "xyz"),
        ("sys/devices/system/node/node1/distance", "21 ten"),
        ("sys/devices/system/node/node1/meminfo", "Node 1 MemTotal: much kB"),
        ("sys/devices/system/node/node0/hugepages/hugepages-1048576kB/nr_hugepages", "-1"),
        ("sys/devices/system/cpu/online", "0-4294967295"),
        ("config.yaml", "topologyManagerPolicy: strict"),
        ("list.json", r#"{"podResources": 3}"#),
    ] {
        let node = Scratch::copy_of(TWO_SOCKETS);
        let path = node.write(file, content);

        numawatch(&["scan", "--from", node.path()]).fails_with(&[&path]);
    }
}

#[test]
fn a_malformed_checkpoint_is_named_and_the_scan_goes_on() {
    for (file, content) in [
        ("cpu_manager_state", r#"{"policyName":"static","entr"#),
        ("memory_manager_state", ""),
        ("device-plugins/kubelet_internal_checkpoint", "[]"),
    ] {
        let node = Scratch::copy_of(TWO_SOCKETS);
        let path = node.write(file, content);

        let run = numawatch(&["scan", "--from", node.path()]);

        assert!(run.stderr.contains(&path) && run.stderr.contains("going on without it"), "{}", run.stderr);
        assert!(run.text().contains("node-1"));
    }
}

#[test]
fn a_path_that_leads_nowhere_is_named() {
    let empty = Scratch::new();
    let absent = format!("{}/absent", empty.path());

    numawatch(&["scan", "--from", &absent]).fails_with(&[&absent]);
    numawatch(&["scan", "--from", empty.path()]).fails_with(&[empty.path(), "not a fixture folder"]);
    numawatch(&["scan", "--from", TWO_SOCKETS, "--config", &absent]).fails_with(&[&absent]);
    for flag in ["--sysfs", "--kubelet-config", "--kubeconfig"] {
        numawatch(&["scan", "--kubelet-dir", empty.path(), flag, &absent]).fails_with(&[&absent]);
    }
}
