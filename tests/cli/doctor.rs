//! `doctor` on saved nodes.

use crate::program::{FULL_SNAPSHOT, TWO_SOCKETS, in_repository, numawatch};

#[test]
fn no_fixture_has_a_pod_or_a_checkpoint_at_fault() {
    let folders = in_repository("sysfs-fixtures").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let fixtures: Vec<_> = folders.filter(|path| path.is_dir()).chain([in_repository(FULL_SNAPSHOT)]).collect();
    assert!(fixtures.len() >= 10);
    for fixture in fixtures {
        let outcome = numawatch(&["doctor", "node", "--from", fixture.to_str().unwrap(), "-o", "json"]);
        let outcome: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
        // Most are a machine with no kubelet, and say so.
        let of_the_setup = ["cpu-manager", "memory-manager", "policy", "checkpoints", "dra"];
        for finding in outcome["findings"].as_array().unwrap() {
            let is_sound = finding["status"] == "ok" || of_the_setup.iter().any(|check| finding["check"] == *check);
            assert!(is_sound, "{}: {finding}", fixture.display());
        }
    }
}

#[test]
fn each_pod_of_a_sound_node_passes() {
    let node = numawatch(&["top", "--from", TWO_SOCKETS, "-o", "json"]).json();
    let pods = node["nodes"][0]["pods"].as_array().unwrap();
    assert_eq!(pods.len(), 4);
    for pod in pods {
        let name = format!("{}/{}", pod["namespace"].as_str().unwrap(), pod["name"].as_str().unwrap());
        let page = numawatch(&["doctor", "pod", &name, "--from", TWO_SOCKETS]).text();
        assert!(page.starts_with("CONTAINER") && page.contains("cpuset: not checked"), "{page}");
    }
}

#[test]
fn a_pod_must_be_named_and_be_there() {
    numawatch(&["doctor", "pod", "--from", TWO_SOCKETS]).fails_with(&["NAME"]);
    numawatch(&["doctor", "pod", "a/", "--from", TWO_SOCKETS]).fails_with(&["NAMESPACE/NAME"]);
    numawatch(&["doctor", "pod", "a/b", "--from", TWO_SOCKETS]).fails_with(&["runs no pod a/b"]);
    numawatch(&["doctor", "node", "a/b", "--from", TWO_SOCKETS]).fails_with(&["--node"]);
}
