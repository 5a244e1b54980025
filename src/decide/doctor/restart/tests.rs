//! The faults that are costly to stage. `tests/e2e/test_doctor_restart.py` holds the others against a real kubelet.

use serde_json::{Value, json};

use super::*;
use crate::base::input::overlay;
use crate::testing::{GI, base_node, parsed};

/// The base node's files, with one pod on CPU 4 and 1Gi of zone 1, and then this change.
fn faults(change: Value) -> Vec<(Status, String)> {
    let zone = |id: u32, system: u64, held: u64| {
        let table = json!({"total": 8 * GI, "systemReserved": system, "reserved": held});
        json!({"numberOfAssignments": held / GI, "memoryMap": {"memory": table}, "cells": [id]})
    };
    let mut next = json!({
        "untriedConfig": {
            "cpuManagerPolicy": "static", "memoryManagerPolicy": "Static", "reservedSystemCPUs": "0",
            "evictionHard": {"nodefs.available": "0%"},
            "systemReserved": {"memory": "1Gi"}, "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}],
        },
        "cpu": {"policyName": "static", "defaultCpuSet": "0-3,5-7", "entries": {"u": {"app": "4"}}},
        "memory": {
            "policyName": "Static", "machineState": {"0": zone(0, GI, 0), "1": zone(1, 0, GI)},
            "entries": {"u": {"app": [{"numaAffinity": [1], "type": "memory", "size": GI}]}},
        },
    });
    overlay(&mut next, change);
    let findings = diagnose(&parsed(next), &base_node().machine, None).into_iter();
    findings.filter(|finding| finding.status != Status::Ok).map(|finding| (finding.status, finding.message)).collect()
}

/// Go reads more than `true` as true.
fn strict() -> Value {
    json!({"cpuManagerPolicyOptions": {"strict-cpu-reservation": "True"}})
}

#[test]
fn sound_files_are_no_fault() {
    assert_eq!(faults(json!({})), []);
    assert_eq!(faults(json!({"untriedConfig": strict(), "cpu": {"defaultCpuSet": "1-3,5-7"}})), []);
}

#[test]
fn each_obstacle_is_named() {
    let zone_1 = |zone: Value| json!({"memory": {"machineState": {"1": zone}}});
    let config = |config: Value| json!({"untriedConfig": config});
    let by_amount = json!({"reservedSystemCPUs": "", "kubeReserved": {"cpu": "1500m"}});
    for (change, words) in [
        (json!({"cpu": {"defaultCpuSet": "0-3,5-6"}}), "CPUs 7 are online and not in it"),
        (json!({"cpu": {"defaultCpuSet": "0-7"}}), "CPUs 4 are in it both as shared and"),
        (json!({"cpu": {"defaultCpuSet": "1-3,5-7"}}), "strict-cpu-reservation is now off"),
        (
            json!({"untriedConfig": by_amount, "cpu": {"defaultCpuSet": "0,2-7", "entries": {"u": {"app": "1"}}}}),
            "CPUs 1 are now reserved and a pod holds them",
        ),
        (
            json!({"untriedConfig": strict(), "cpu": {"defaultCpuSet": "", "entries": {"u": {"app": "1-7"}}}}),
            "pods hold every CPU",
        ),
        (config(json!({"reservedSystemCPUs": "0,9"})), "reservedSystemCPUs has 9"),
        (config(json!({"kubeReserved": {"pid": "9", "hugepages-2Mi": "2Mi"}})), ": kubeReserved cannot reserve huge"),
        (json!({"memory": {"machineState": {"2": {}}}}), "it has NUMA 0,1,2 and the machine has NUMA 0,1"),
        (zone_1(json!({"cells": [0, 1]})), "NUMA 1 are pinned to different groups"),
        (zone_1(json!({"numberOfAssignments": 2})), "its tally of NUMA 1"),
        (zone_1(json!({"memoryMap": {"memory": {"reserved": 0}}})), "its tally of NUMA 1"),
    ] {
        let found = faults(change);
        assert!(matches!(&found[..], [(Status::Problem, message)] if message.contains(words)), "{words}: {found:?}");
    }
}

#[test]
fn reserved_memory_takes_memory_alone_and_once() {
    for (limits, words) in [
        (json!({"hugepages-2Mi": "2Mi"}), "cannot reserve hugepages-2Mi"),
        (json!({"cpu": "1"}), "cannot reserve cpu"),
        (json!({"hugepages-2Mi": "0"}), "may not have 0 hugepages-2Mi"),
        (json!({"memory": "1"}), "has memory twice"),
    ] {
        let reserved = [json!({"memory": "1Gi"}), limits].map(|limits| json!({"numaNode": 0, "limits": limits}));
        let found = faults(json!({"untriedConfig": {"reservedMemory": reserved}}));
        assert!(matches!(&found[..], [(_, message)] if message.contains(words)), "{words}: {found:?}");
    }
}

#[test]
fn a_file_between_two_writes_is_not_judged_on_its_sums() {
    let torn = json!({"cpu": {"entries": {"u": {"app": ""}}}, "memory": {"entries": {"u": {"app": []}}}});
    assert_eq!(faults(torn.clone()).len(), 2);
    assert_eq!(faults(json!({"isChanging": true, "cpu": torn["cpu"], "memory": torn["memory"]})), []);
}

#[test]
fn one_sound_checkpoint_does_not_vouch_for_the_other() {
    let next = json!({"cpu": {"policyName": "none"}, "unread": {MEMORY_STATE: "denied"}});
    let findings = diagnose(&parsed(next), &base_node().machine, None);
    assert!(matches!(&findings[..], [only] if only.message == "not checked: memory_manager_state: denied"));
}

#[test]
fn a_key_that_the_files_lack_may_be_a_flag() {
    let found = faults(json!({"untriedConfig": {"cpuManagerPolicy": null}}));
    assert!(matches!(&found[..], [(Status::Warning, message)] if message.starts_with("unless its flags")), "{found:?}");
}
