use serde_json::json;

use super::*;
use crate::decide::ledger::Ledger;
use crate::decide::nrt;
use crate::model::cluster::{Phase, Pod};
use crate::model::nrt::Nrt;
use crate::model::snapshot::Snapshot;
use crate::testing::{base_node, cpus, parsed, pod_name, pod_object};

const SHARED: SchedulerCache = SchedulerCache::On(InformerMode::Shared);
const DEDICATED: SchedulerCache = SchedulerCache::On(InformerMode::Dedicated);

fn published(snapshot: &Snapshot) -> Nrt {
    nrt::render(snapshot, &Ledger::of(snapshot), &nrt::Options::default()).object
}

fn pinned(name: &str, phase: Phase) -> Pod {
    let mut pod = pod_object(name, json!({"cpu": 1, "memory": "1Gi"}));
    pod.status.phase = phase;
    pod
}

fn agent(ready: &str) -> Pod {
    let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
    parsed(json!({"metadata": {"namespace": "numawatch", "name": "agent-x"}, "status": status}))
}

/// A node with a ready agent, whose object stands for `covered` while the API server has `pods`.
fn facts(kubelet: &str, covered: &[&str], pods: &[Pod]) -> NodeFacts {
    let object = published(&covered.iter().fold(base_node(), |node, pod| node.running(pod, cpus("1"))));
    NodeFacts {
        node: Some(parsed(json!({"status": {"nodeInfo": {"kubeletVersion": kubelet}}}))),
        pods: pods.iter().map(|pod| PodFacts::new(pod, Some(&object))).collect(),
        object: Some(object.into()),
        agents: vec![agent("True")],
        clues: Some(Clues::default()),
        ..NodeFacts::default()
    }
}

fn findings(facts: NodeFacts, scheduler: SchedulerCache) -> Vec<Finding> {
    let nodes = [("worker-0".to_owned(), facts)].into();
    cluster::diagnose(
        &Survey { nodes, knows_nodes: true, knows_pods: true, has_agents: true, ..Survey::default() },
        scheduler,
    )
}

fn verdicts(findings: &[Finding]) -> Vec<(Status, &str)> {
    findings.iter().filter(|each| each.status != Status::Ok).map(|each| (each.status, each.check)).collect()
}

fn stale_because(facts: NodeFacts) -> String {
    assert!(facts.has_other_pods());
    let findings = findings(facts, SHARED);
    assert_eq!(verdicts(&findings), [(Status::Problem, "stale")]);
    findings[0].message.split_once(": ").unwrap().1.to_owned()
}

#[test]
fn an_object_that_stands_for_the_running_exclusive_pods_is_current() {
    let facts = facts("v1.34.3", &["db"], &[pinned("db", Phase::Running), pod_object("shared", json!({}))]);
    assert!(!facts.has_other_pods());
    assert_eq!(findings(facts, SHARED), []);
}

#[test]
fn the_pods_that_differ_are_named() {
    let pods = [pinned("new", Phase::Running), pinned("kept", Phase::Running), pinned("done", Phase::Succeeded)];
    let mut facts = facts("v1.34.3", &["kept", "done", "deleted"], &pods);
    facts.clues = Some(Clues { departed: ["deleted", "unrelated"].map(pod_name).into(), fingerprinted: None });
    assert_eq!(stale_because(facts), "it lacks default/new; it counts default/deleted (gone), default/done (finished)");
}

#[test]
fn any_number_of_pods_that_came_after_the_last_write_are_named() {
    let names: Vec<String> = (10..70).map(|number| format!("p{number}")).collect();
    let mut pods: Vec<Pod> = names.iter().map(|name| pinned(name, Phase::Running)).collect();
    for (age, pod) in (0..).zip(&mut pods) {
        pod.metadata.creation_timestamp = jiff::Timestamp::from_second(-age).ok();
    }
    let oldest: Vec<&str> = names[30..].iter().map(String::as_str).collect();
    let why = stale_because(facts("v1.34.3", &oldest, &pods));
    assert!(why.starts_with("it lacks default/p10, default/p11") && why.ends_with("default/p19 and 20 more"), "{why}");
}

#[test]
fn a_deleted_pod_is_named_by_the_agent_and_never_guessed() {
    let stale = || facts("v1.34.3", &["db", "forced"], &[pinned("db", Phase::Running)]);
    assert!(stale_because(stale()).ends_with("default/db, and which pods it does stand for could not be worked out"));
    let clues = Clues { fingerprinted: Some(["db", "forced"].map(pod_name).into()), ..Clues::default() };
    assert_eq!(stale_because(NodeFacts { clues: Some(clues), ..stale() }), "it counts default/forced (gone)");
}

#[test]
fn an_object_that_is_being_rewritten_is_not_called_stale() {
    let busy = NodeFacts { is_changing: true, ..facts("v1.34.3", &[], &[pinned("db", Phase::Running)]) };
    assert_eq!(verdicts(&findings(busy, SHARED)), [(Status::Warning, "fingerprint")]);
}

#[test]
fn a_pending_pod_holds_up_the_scheduler_and_is_not_staleness() {
    let pods = [pinned("pulling", Phase::Pending), pinned("unadmitted", Phase::Pending)];
    let findings = findings(facts("v1.34.3", &["pulling"], &pods), SHARED);
    assert_eq!(verdicts(&findings), [(Status::Warning, "pending")]);
    assert!(findings[0].message.ends_with(": default/pulling"));
}

#[test]
fn the_informer_mode_must_match_what_the_kubelet_does_with_finished_pods() {
    let done = [pinned("job", Phase::Succeeded)];
    let new = || facts("v1.34.3", &[], &done);
    let old = || facts("v1.33.1-eks-1", &["job"], &done);
    for (facts, scheduler, expected) in [
        (new(), SHARED, None),
        (new(), SchedulerCache::Off, None),
        (new(), DEDICATED, Some((Status::Problem, "informerMode: Shared"))),
        (new(), SchedulerCache::Unknown, Some((Status::Warning, "informerMode: Shared"))),
        (facts("v1.34.3", &[], &[]), DEDICATED, Some((Status::Warning, "informerMode: Shared"))),
        (new(), SchedulerCache::Absent, None),
        (facts("v1.34.3", &[], &[]), SchedulerCache::Unknown, None),
        (old(), DEDICATED, None),
        (old(), SHARED, Some((Status::Problem, "informerMode: Dedicated"))),
    ] {
        match (findings(facts, scheduler).as_slice(), expected) {
            ([], None) => {}
            ([only], Some((status, fix))) if only.status == status && only.fix.as_ref().unwrap().contains(fix) => {}
            (found, _) => panic!("{scheduler:?}: expected {expected:?}, found {found:?}"),
        }
    }
}

#[test]
fn the_schedulers_cache_is_read_from_its_configuration() {
    let with = |args: &str| {
        let text =
            format!("profiles:\n- {{}}\n- pluginConfig:\n  - {{name: NodeResourceTopologyMatch, args: {{{args}}}}}");
        SchedulerCache::configured_in(&text)
    };
    assert_eq!(with(""), Some(SchedulerCache::Off));
    assert_eq!(with("cacheResyncPeriodSeconds: 5"), Some(DEDICATED));
    assert_eq!(with("cacheResyncPeriodSeconds: 5, cache: {informerMode: Shared}"), Some(SHARED));
    assert_eq!(with("cacheResyncPeriodSeconds: 5, discardReservedNodes: true"), Some(SchedulerCache::Off));
    assert_eq!(SchedulerCache::configured_in("a note on NodeResourceTopologyMatch"), None);
}

#[test]
fn an_object_that_no_ready_agent_keeps_is_stale_whatever_its_fingerprint() {
    let kept_by = |agents| findings(NodeFacts { agents, ..facts("v1.34.3", &[], &[]) }, SHARED);
    assert_eq!(kept_by(vec![agent("False")])[0].fix.as_deref(), Some("Read `kubectl logs -n numawatch agent-x`"));
    assert_eq!(verdicts(&kept_by(vec![])), [(Status::Problem, "stale")]);
    assert_eq!(kept_by(vec![agent("False"), agent("True")]), []);
}

#[test]
fn objects_that_would_hurt_the_scheduler_are_pointed_out() {
    let mut facts = facts("v1.34.3", &[], &[]);
    let zones = &mut std::sync::Arc::make_mut(facts.object.as_mut().unwrap()).zones;
    zones[1].name = "node-8".into();
    zones.iter_mut().for_each(|zone| zone.resources.retain(|each| each.name != "memory"));
    assert_eq!(verdicts(&findings(facts, SHARED)), [(Status::Warning, "zones"), (Status::Problem, "zones")]);
}

#[test]
fn a_fault_of_many_nodes_is_one_finding() {
    let bare = |number| (format!("n{number}"), NodeFacts { node: Some(Default::default()), ..NodeFacts::default() });
    let findings = cluster::diagnose(&Survey { nodes: (0..5000).map(bare).collect(), ..Survey::default() }, SHARED);
    assert_eq!(verdicts(&findings), [(Status::Problem, "missing")]);
    assert_eq!(findings[0].nodes.len(), 5000);

    let failing = |(name, facts)| (name, NodeFacts { agents: vec![agent("False")], ..facts });
    let findings =
        cluster::diagnose(&Survey { nodes: (0..5000).map(bare).map(failing).collect(), ..Survey::default() }, SHARED);
    let fixes = Vec::from_iter(findings.iter().filter_map(|finding| finding.fix.as_deref()));
    assert_eq!(fixes, ["Read `kubectl logs -n numawatch agent-x`. Do the same for the other nodes"]);
}

#[test]
fn dra_claims_are_said_to_be_uncounted() {
    let mut snapshot = base_node().running("trainer", cpus("1"));
    std::sync::Arc::make_mut(&mut snapshot.listed[0]).containers[0].claims.push("gpu".into());
    let findings = node::diagnose(&snapshot, &Ledger::of(&snapshot));
    assert_eq!(verdicts(&findings), [(Status::Warning, "dra")]);
    assert!(findings.last().unwrap().message.ends_with("default/trainer"));
}

#[test]
fn every_shortfall_of_a_node_comes_with_a_fix() {
    let mut snapshot = base_node().offering_device("a.io/x", "far", &[9]).offering_device("a.io/y", "nowhere", &[]);
    snapshot.allocatable.cpus.extend([99]);
    snapshot.allocatable.memory.clear();
    (snapshot.checkpoints, snapshot.kubelet_config) = (None, None);
    let findings = node::diagnose(&snapshot, &Ledger::of(&snapshot));
    let checks: Vec<&str> = verdicts(&findings).into_iter().map(|(_, check)| check).collect();
    assert_eq!(checks, ["memory-manager", "checkpoints", "policy", "machine", "machine", "devices"]);
    assert!(
        findings.iter().all(|each| each.status == Status::Ok || each.fix.as_ref().is_some_and(|fix| !fix.is_empty()))
    );
}

#[test]
fn figures_that_the_kubelet_no_longer_has_are_named() {
    let (before, now) = (published(&base_node()), base_node().running("db", cpus("4-5")));
    let finding = node::wrong_figures(&Ledger::of(&now), &before).unwrap();
    assert_eq!(finding.message, "the object shows 4 cpu free on NUMA node 1 where there is 2");
    assert_eq!(node::wrong_figures(&Ledger::of(&now), &published(&now)), None);
}
