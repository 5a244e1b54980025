//! Who goes. With 6Gi pinned, zone 1 lends 1638Mi, and its hard line is at 1966Mi.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::base::units::MEMORY;
use crate::decide::eviction::pacing::{Breaches, Fate};
use crate::decide::eviction::reclaimed::{BOUND_ZONE, OPT_OUT, QOS_LEVEL, grace_seconds};
use crate::decide::eviction::testing::{Lender, MI, reclaimed, settings};
use crate::decide::eviction::{Spared, describe_exactly};
use crate::decide::pressure::Met;
use crate::model::cgroups::Version;
use crate::model::cluster::{Phase, Pod};
use crate::sources::host::cgroup::Depth;
use crate::sources::host::cgroup::testing::FakeNode;
use crate::testing::{GI, nothing, parsed, pod_object};

const NO_ONE: [&str; 0] = [];

fn crowded() -> Lender {
    Lender::new().pinning(1, 6144).with(reclaimed("big", 0, 100), [0, 1500]).with(reclaimed("small", 0, 100), [0, 1000])
}

fn annotate(pod: &mut Pod, key: &str, value: &str) {
    pod.metadata.annotations.insert(key.into(), value.into());
}

#[test]
fn the_largest_pod_is_no_victim_if_it_uses_only_the_other_zone() {
    let node = crowded().with(reclaimed("largest", 0, 5000), [5000, 0]);
    assert_eq!(node.victims(""), ["big"]);
    assert_eq!(
        describe_exactly(&node.plan("").victims[0].load, &settings("").policy),
        "zone 1: reclaimed pods take 2.4Gi of memory, over the hard threshold of 1.9Gi (1.2 times the supply of 1.5Gi) \
         [zone1|resource.katalyst.kubewharf.io/reclaimed_memory: 2621440000 > 2061584301]"
    );
}

#[test]
fn both_cgroup_versions_give_the_same_charge() {
    for version in [Version::V1, Version::V2] {
        let (files, mut node) = (FakeNode::new(version), crowded());
        files.zone(1, [2500, 0, 0, 0]).group("", [0; 6]).group("kubepods", [0; 6]);
        for (pod, used) in [("big", 1500), ("small", 1000), ("owner-1", 0)] {
            let path = format!("kubepods/poduid-{pod}");
            files.group(&path, [0; 6]).spread(&path, [0, used]);
        }
        node.cgroups = files.roots().read(Depth::Pods).unwrap();
        let victim = node.plan("").victims.remove(0);
        assert_eq!(victim.borrower.charge(&victim.load.scope), (1500 * MI) as f64, "{version:?}");
    }
}

#[test]
fn a_zone_without_a_pinned_owner_is_left_to_the_kernel() {
    assert_eq!(Lender::new().pinning(0, 64).with(reclaimed("hog", 0, 100), [0, 8000]).victims(""), NO_ONE);
}

#[test]
fn the_lowest_priority_goes_first_unless_it_would_not_be_enough_or_needed() {
    let mut node = crowded().with(reclaimed("tiny", 0, 100), [0, 100]);
    node.pod("small").spec.priority = Some(-5);
    node.pod("tiny").spec.priority = Some(-9);
    assert_eq!(node.victims(""), ["small"]);
}

#[test]
fn an_assignment_counts_rather_than_where_the_memory_is() {
    let held = nothing().with_memory(MEMORY, 2 * GI, &[1]);
    assert_eq!(Lender::new().pinning(1, 6144).holding(reclaimed("pinned", 1, 0), held, [0, 1]).victims(""), ["pinned"]);

    let mut node = crowded();
    annotate(node.pod("big"), BOUND_ZONE, "0");
    assert_eq!(node.victims(""), NO_ONE);
}

#[test]
fn charging_requests_alone_ties_no_loose_pod_to_a_zone() {
    assert_eq!(crowded().victims("--eviction-charge requests"), NO_ONE);
}

#[test]
fn cpu_is_judged_by_requests_for_the_node_as_a_whole() {
    let node = Lender::new().with(reclaimed("a", 5000, 0), [0, 0]).with(reclaimed("b", 3400, 0), [0, 0]);
    assert_eq!(node.busy(Some("b"), 7000).with(reclaimed("c", 0, 1), [0, 0]).victims(""), NO_ONE);
    let node = Lender::new().with(reclaimed("a", 5000, 0), [0, 0]).with(reclaimed("b", 3401, 0), [0, 0]);
    assert_eq!(node.victims(""), ["a"]);
}

#[test]
fn a_pod_that_only_katalysts_annotation_marks_is_charged_its_use() {
    let mut node = Lender::new().with(reclaimed("marked", 0, 0), [0, 0]).busy(Some("marked"), 1000);
    assert!(node.lending("").borrowers.is_empty());
    annotate(node.pod("marked"), QOS_LEVEL, "reclaimed_cores");
    assert_eq!(node.victims("--eviction-hard cpu=0.1"), ["marked"]);
}

#[test]
fn a_protected_pod_counts_and_the_next_one_goes() {
    type Protect = fn(&mut Pod);
    let protections: [(Protect, Spared); 7] = [
        (|pod| annotate(pod, "kubernetes.io/config.mirror", "x"), Spared::Static),
        (|pod| pod.metadata.owner_references[0].kind = "DaemonSet".into(), Spared::DaemonSet),
        (|pod| pod.spec.priority = Some(2_000_000_000), Spared::Critical),
        (|pod| annotate(pod, OPT_OUT, "true"), Spared::OptedOut),
        (|pod| annotate(pod, OPT_OUT, "yes please"), Spared::OptedOut),
        (|pod| pod.metadata.labels = [(OPT_OUT.into(), String::new())].into(), Spared::OptedOut),
        (|pod| pod.metadata.owner_references.clear(), Spared::NoController),
    ];
    for (protect, reason) in protections {
        let mut node = crowded();
        protect(node.pod("big"));
        assert_eq!((node.lending("").borrowers[0].spared, node.victims("")), (Some(reason), vec!["small".into()]));
    }
}

#[test]
fn a_bare_pod_goes_only_when_that_is_allowed() {
    let mut node = crowded();
    node.pod("big").metadata.owner_references.clear();
    assert_eq!(node.victims("--evict-bare-pods"), ["big"]);
}

#[test]
fn a_pod_outside_the_named_namespace_counts_and_stays() {
    let node = Lender::new().pinning(1, 6144).with(reclaimed("big", 0, 100), [0, 1500]);
    let node = node.with(reclaimed("batch/job", 0, 100), [0, 600]);
    assert_eq!((node.victims(""), node.victims("-n batch")), (vec!["big".into()], vec!["job".into()]));
    assert_eq!((node.victims("-n other").len(), node.plan("-n other").stuck.len()), (0, 1));
}

#[test]
fn no_one_goes_when_the_protected_pods_alone_are_too_much() {
    let mut node = crowded().with(reclaimed("huge", 0, 100), [0, 2000]);
    annotate(node.pod("huge"), OPT_OUT, "true");
    assert_eq!((node.victims("").len(), node.plan("").stuck.len()), (0, 1));
}

#[test]
fn a_few_stray_pages_make_no_candidate() {
    let mut node = Lender::new().pinning(1, 6144).with(reclaimed("big", 0, 100), [0, 1960]);
    node = node.with(reclaimed("stray", 0, 100), [4000, 63]);
    node.pod("stray").spec.priority = Some(-1);
    assert_eq!(node.victims(""), ["big"]);
}

#[test]
fn a_pod_on_its_way_out_is_neither_charged_nor_taken_for_an_owner() {
    let mut node = crowded();
    node.pod("big").metadata.deletion_timestamp = Some(jiff::Timestamp::UNIX_EPOCH);
    assert_eq!(node.plan("").loads[0].met(), Met::Not);
}

#[test]
fn a_pod_that_has_ended_or_was_deleted_by_force_is_leaving_until_its_memory_is_free() {
    let mut node = crowded();
    assert_eq!(node.lending("").fate("uid-big"), Fate::Untouched);
    node.pod("big").status.phase = Phase::Failed;
    assert_eq!(node.lending("").fate("uid-big"), Fate::Leaving);
    node.snapshot.pods.as_mut().unwrap().retain(|pod| pod.metadata.name != "big");
    assert_eq!(node.lending("").fate("uid-big"), Fate::Leaving);
    node.group("big").counters.zones = None;
    assert_eq!(node.lending("").fate("uid-big"), Fate::Gone);
}

#[test]
fn a_zone_with_nothing_to_lend_is_skipped_only_on_request() {
    let node = Lender::new().pinning(1, 8192).with(reclaimed("job", 0, 100), [0, 100]);
    assert_eq!(node.victims(""), ["job"]);
    assert_eq!(node.victims("--eviction-skip-zero memory"), NO_ONE);
}

#[test]
fn the_grace_period_is_the_pods_own_within_the_limit_and_never_zero() {
    let mut pod = reclaimed("job", 1, 1);
    let graces = [None, Some(7), Some(0), Some(3600)].map(|own| {
        pod.spec.termination_grace_period_seconds = own;
        grace_seconds(&pod, settings("").max_grace)
    });
    assert_eq!(graces, [30, 7, 1, 60]);
}

#[test]
fn another_evictors_daemon_is_noticed() {
    let mut daemon = pod_object("koordlet-x", json!({}));
    daemon.metadata.owner_references = parsed(json!([{"kind": "DaemonSet", "name": "koordlet"}]));
    assert_eq!(crowded().lending("").rival, None);
    assert_eq!(crowded().with(daemon, [0, 0]).lending("").rival.unwrap().0, "koordlet");
}

#[test]
fn a_breach_must_last_at_its_own_line_and_a_break_starts_the_wait_again() {
    let loads = |used| Lender::new().pinning(1, 6144).with(reclaimed("job", 0, 100), [0, used]).plan("").loads;
    let (scope, start, mut breaches) = (loads(2000).remove(0).scope, Instant::now(), Breaches::default());
    let lasting = [(0, 1700), (30, 2000), (60, 2000), (90, 2000), (91, 100), (92, 2000)].map(|(second, used)| {
        let now = start + Duration::from_secs(second);
        breaches.update(&loads(used), now);
        breaches.lasting(&scope, Duration::from_secs(60), now)
    });
    assert_eq!(lasting, [Met::Not, Met::Not, Met::Soft, Met::Hard, Met::Not, Met::Not]);
}
