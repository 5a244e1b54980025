use super::rehearsal::rehearse;
use super::*;
use crate::model::cluster_snapshot::SavedPod;
use crate::model::kubelet::{KubeletConfig, PodLimit};

fn moves(plan: &Plan) -> Vec<String> {
    plan.moves.iter().map(|each| format!("{} {}>{}", each.pod.name, each.from, each.to)).collect()
}

fn actions(plan: &Plan) -> String {
    let action = |step| serde_json::to_value(step).unwrap()["action"].as_str().unwrap().to_owned();
    Vec::from_iter(plan.steps.iter().map(action)).join(" ")
}

/// Node `a` has 2 and 1 CPUs free, and `b` has 3.
fn fragmented(first: Value) -> Town {
    Town::default().node("a", &[4, 4]).running(0, first).running(1, pod("large", 3)).node("b", &[3])
}

#[test]
fn what_fits_needs_no_move() {
    let plan = fragmented(pod("small", 2)).room(&[wanted(&pod("new", 3), 1)]);
    assert_eq!((plan.found, plan.proven, plan.moves.len(), actions(&plan).as_str()), (true, true, 0, "apply wait"));
}

#[test]
fn the_smaller_pod_moves_while_its_node_is_closed() {
    let plan = fragmented(pod("small", 2)).room(&[wanted(&pod("new", 4), 1)]);
    assert_eq!((moves(&plan), plan.proven), (vec!["small a>b".into()], true));
    assert_eq!(actions(&plan), "close evict wait open apply wait");
    let cpus =
        plan.zones.iter().filter(|zone| zone.resource == "cpu").map(|zone| (zone.before.unwrap(), zone.after.unwrap()));
    assert_eq!(Vec::from_iter(cpus), [(2, 0), (1, 1), (3, 1)]);
}

#[test]
fn pods_that_must_stay_do() {
    let owned_by =
        |kind: &str| json!({"metadata": {"ownerReferences": [{"kind": kind, "name": "x", "controller": true}]}});
    let changes = [
        owned_by("DaemonSet"),
        owned_by("Job"),
        json!({"metadata": {"ownerReferences": []}}),
        json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}}),
        json!({"spec": {"priority": 1}}),
        json!({"spec": {"tolerations": [{"operator": "Exists"}]}}),
    ];
    let towns = changes.map(|change| fragmented(with(pod("small", 2), change)));
    for town in towns.into_iter().chain([fragmented(pod("small", 2)).budget(&["small"], 0)]) {
        let new = [wanted(&pod("new", 4), 1)];
        assert_eq!(moves(&town.room(&new)), ["large a>b"], "{}", town.pods[0]);
        let plan = town.clone().budget(&["large"], 0).room(&new);
        assert_eq!((plan.found, plan.proven, plan.held.values().sum()), (false, true, 2), "{}", town.pods[0]);
    }
}

#[test]
fn a_moved_pod_must_match_its_new_node() {
    let tainted = json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}});
    for change in [tainted, json!({"spec": {"unschedulable": true}}), json!({"status": {"allocatable": {"pods": 0}}})] {
        assert!(!fragmented(pod("small", 2)).having(change).room(&[wanted(&pod("new", 4), 1)]).found);
    }
}

#[test]
fn a_pod_waits_for_the_new_one_to_take_its_zone() {
    let town = Town::default().node("a", &[4, 4]).running(0, pod("one", 2)).running(1, pod("other", 2));
    let new = [wanted(&pod("new", 4), 1)];
    let plan = town.room(&new);
    assert_eq!((moves(&plan), plan.proven), (vec!["one a>a".into()], true));
    assert_eq!(actions(&plan), "close evict apply pass wait open wait");
    rehearse(&town, &new, &plan);
}

#[test]
fn a_pod_that_already_waits_does_not_get_the_room() {
    let (town, new) = (fragmented(pod("small", 2)).queueing(pod("queued", 4)), [wanted(&pod("new", 4), 1)]);
    let plan = town.room(&new);
    assert!(actions(&plan).contains("pass"));
    rehearse(&town, &new, &plan);
}

#[test]
fn a_waiting_pod_is_kept_from_preempting() {
    let lesser = with(pod("lesser", 4), json!({"spec": {"priority": -1}, "metadata": {"ownerReferences": []}}));
    let town = Town::default().node("a", &[4, 4]).running(0, pod("one", 2)).running(1, pod("other", 2));
    let plan = town.node("b", &[4]).running(0, lesser).room(&[wanted(&pod("new", 4), 1)]);
    assert!(matches!(&plan.steps[0], Step::Close { nodes } if *nodes == ["a", "b"]), "{plan:#?}");
}

#[test]
fn a_large_cluster_is_left_open_and_its_plan_is_proven() {
    let full = |town: Town, node: usize| {
        let pods = (0..6).map(|number| (number % 2, pod(&format!("p{node}-{number}"), 1)));
        pods.fold(town.node(&format!("n{node}"), &[5, 5]), |town, (zone, pod)| town.running(zone, pod))
    };
    let (town, new) = ((0..20).fold(Town::default(), full), [wanted(&pod("new", 4), 1)]);
    let plan = town.room(&new);
    assert_eq!((plan.moves.len(), plan.proven), (2, true));
    assert_eq!(actions(&plan), "close evict evict wait open apply wait");
    assert!(matches!(&plan.steps[0], Step::Close { nodes } if nodes.len() == 1));
    assert_eq!(actions(&town.drain("n3")), "cordon drain wait");
    let hurried = room(&ground(&town.saved(), &new), &Effort::until(&|| false));
    assert_eq!((hurried.found, hurried.why_unproven.as_deref()), (false, Some("the search ran out")));
}

#[test]
fn a_node_that_cannot_be_judged_spoils_a_proof_and_is_closed() {
    let mut cluster = fragmented(pod("small", 2)).node("unwatched", &[8]).saved();
    cluster.objects.pop();
    let plan = room(&ground(&cluster, &[wanted(&pod("new", 4), 1)]), &unhurried());
    assert_eq!(plan.why_unproven.unwrap(), "unwatched could not be judged: it has no NodeResourceTopology object");
    assert!(matches!(&plan.steps[0], Step::Close { nodes } if *nodes == ["a", "unwatched"]));
}

#[test]
fn what_is_not_modelled_is_named_and_avoided() {
    let claim = json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "secret"}}]}});
    let town = fragmented(with(pod("small", 2), claim));
    assert_eq!(moves(&town.room(&[wanted(&pod("new", 4), 1)])), ["large a>b"]);
    let plan = town.node("c", &[2]).drain("a");
    assert_eq!(
        serde_json::to_value(&plan.unmodelled).unwrap(),
        json!({"persistent volumes": ["ReplicaSet default/small"]})
    );
}

#[test]
fn a_pod_that_tolerates_the_cordon_is_kept_off_its_drained_node() {
    let bold = json!({"spec": {"tolerations": [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]}});
    let town = Town::default().node("a", &[4]).running(0, with(pod("bold", 1), bold)).node("b", &[4]);
    assert_eq!(actions(&town.drain("a")), "cordon close drain wait open");
}

#[test]
fn a_new_node_has_the_daemons_of_its_pattern() {
    let daemon = with(
        pod("daemon", 1),
        json!({"metadata": {"ownerReferences": [{"kind": "DaemonSet", "name": "x", "controller": true}]}}),
    );
    let town = Town::default().node("a", &[4, 4]).running(0, daemon).running(1, burstable("other", 4));
    assert_eq!(town.purchase(&[wanted(&pod("new", 4), 3)], "a").nodes, Some(3));
    assert_eq!(town.purchase(&[wanted(&pod("new", 5), 1)], "a").nodes, None);
}

fn configuration(change: Value) -> KubeletConfig {
    let keys =
        json!({"topologyManagerPolicy": "single-numa-node", "cpuManagerPolicy": "static", "reservedSystemCPUs": "8"});
    let memory = json!({"memoryManagerPolicy": "Static", "evictionHard": {"memory.available": "0%"}});
    parsed(with(with(keys, memory), change))
}

fn under(town: &Town, change: Value) -> ConfigAnswer {
    config(&ground(&town.saved(), &[]), &configuration(change.clone()), parsed(change), &unhurried())
}

#[test]
fn a_configuration_is_held_against_the_checkpoints_and_each_order_of_return() {
    let town = Town::default().node("a", &[4, 5]).running(0, pod("p", 3)).running(1, pod("q", 2));
    let town = town.running(0, pod("r", 1)).running(1, pod("s", 2));
    let gist = |answer: ConfigAnswer| {
        let node = &answer.nodes[0];
        (
            answer.admitted,
            node.refuses_file.len(),
            Vec::from_iter(node.refuses_checkpoints.keys().copied()),
            node.depends_on_order,
        )
    };
    assert_eq!(gist(under(&town, json!({}))), (Some(true), 0, vec![], Some(true)));
    assert_eq!(gist(under(&town, json!({"topologyManagerPolicy": "none"}))), (Some(true), 0, vec![], Some(false)));
    assert_eq!(
        gist(under(&town, json!({"reservedSystemCPUs": "0-1"}))),
        (Some(false), 0, vec!["cpu_manager_state"], Some(true))
    );
    assert_eq!(gist(under(&town, json!({"memoryManagerPolicy": "None"}))).2, ["memory_manager_state"]);
    assert_eq!(gist(under(&town, json!({"reservedSystemCPUs": "9"}))), (Some(false), 1, vec![], None));
}

#[test]
fn nothing_is_proven_of_a_node_whose_object_is_stale() {
    let fixed = with(pod("fixed", 1), json!({"metadata": {"ownerReferences": []}}));
    let town = Town::default().node("a", &[4, 5]).running(0, pod("gone", 4)).running(1, fixed);
    let (mut with_a_ghost, mut with_a_stranger) = (town.saved(), town.saved());
    with_a_ghost.pods.remove(0);
    with_a_stranger.pods.push(SavedPod { uid: "stranger".into(), ..with_a_stranger.pods[1].clone() });
    with_a_stranger.pods[0].controller = None;
    let new = [wanted(&with(pod("new", 1), json!({"spec": {"containers": [container("app", 1, ZONE_GI, 0)]}})), 1)];
    for cluster in [with_a_ghost, with_a_stranger] {
        let plan = room(&ground(&cluster, &new), &unhurried());
        assert_eq!((plan.verdict(), plan.proven), (None, false), "{plan:#?}");
        let bought = nodes(ground(&cluster, &new), Like::Node("a"), &unhurried()).unwrap();
        assert_eq!((bought.nodes, bought.plan.proven), (Some(1), false));
        let answer = config(&ground(&cluster, &[]), &configuration(json!({})), PodLimit::default(), &unhurried());
        assert!(answer.admitted.is_none() && answer.nodes[0].unjudged.is_some());
    }
}

#[test]
fn a_full_node_needs_only_a_restart_unless_it_would_refuse_a_pod() {
    let with_nic = with(pod("p", 4), json!({"spec": {"containers": [container("app", 4, ZONE_GI, 1)]}}));
    let picky = with(pod("picky", 4), json!({"spec": {"nodeSelector": {"a": "b"}}}));
    let town = Town::default().node("a", &[4, 5]).running(0, with_nic).running(1, picky);
    let gist = |answer: ConfigAnswer| (answer.admitted, answer.nodes[0].must_drain, answer.pods[1].reason.clone());
    let labelled = town.clone().having(json!({"metadata": {"labels": {"a": "b"}}}));
    assert_eq!(gist(under(&labelled, json!({}))), (Some(true), false, None));
    assert_eq!(gist(under(&town, json!({}))), (Some(false), true, Some("NodeAffinity".into())));
}

#[test]
fn pods_beyond_the_limit_are_not_admitted_again() {
    let town =
        (0..10).fold(Town::default().node("a", &[4, 5]), |town, at| town.running(0, burstable(&format!("p{at}"), 0)));
    let admitted = |change| under(&town, change).pods.iter().filter(|pod| pod.admitted == Some(true)).count();
    let changes = [json!({"maxPods": 0}), json!({"maxPods": 2, "podsPerCore": 1}), json!({"podsPerCore": 1})];
    assert_eq!(changes.map(admitted), [10, 2, 9]);
}

#[test]
fn every_drain_names_the_anti_affinity_of_other_pods() {
    let aloof =
        json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}}}});
    let town =
        Town::default().node("a", &[4]).running(0, pod("p", 1)).node("b", &[4]).running(0, with(pod("q", 1), aloof));
    let any_one = drain_any_one(&ground(&town.saved(), &[]), &unhurried());
    for plan in [&town.drain("a"), &any_one.nodes[0].plan] {
        assert_eq!(json!(plan.unmodelled), json!({"other pods' anti-affinity": ["Node b"]}));
    }
}

#[test]
fn a_budget_holds_only_the_pods_that_the_api_server_would_hold() {
    let drains = |status: &Value, budget: Value| {
        let town = Town::default().node("a", &[4]).running(0, with(burstable("p", 1), json!({"status": status})));
        let mut town = town.node("b", &[4]).budget(&["p"], 0);
        overlay(&mut town.budgets[0], budget);
        town.drain("a").found
    };
    let health = |healthy: u32, desired: u32| json!({"status": {"currentHealthy": healthy, "desiredHealthy": desired}});
    let lenient = json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}});
    for (status, expected) in [
        (json!({}), [false; 4]),
        (json!({"conditions": []}), [false, false, true, true]),
        (json!({"phase": "Pending"}), [true; 4]),
        (json!({"phase": "Pending", "containerStatuses": [{"name": "app"}]}), [true; 4]),
    ] {
        let budgets = [health(0, 0), health(1, 2), health(2, 2), lenient.clone()];
        assert_eq!(budgets.map(|budget| drains(&status, budget)), expected, "{status}");
    }
}

fn of_the_set(pod: Value) -> Value {
    with(pod, json!({"metadata": {"ownerReferences": [{"kind": "StatefulSet", "name": "q", "controller": true}]}}))
}

#[test]
fn a_pod_of_a_stateful_set_stays_while_a_sibling_is_not_ready() {
    let new = [wanted(&pod("new", 4), 1)];
    let town = Town::default().node("a", &[4]).running(0, of_the_set(pod("q-1", 2))).node("b", &[3]);
    let beside = |status| town.clone().running(0, with(of_the_set(burstable("q-0", 0)), json!({"status": status})));
    let ready = beside(json!({}));
    assert!(ready.room(&new).found && ready.drain("a").unmodelled.is_empty());
    let namesake = |namespace: Option<&str>| Wanted {
        kind: "StatefulSet".into(),
        namespace: namespace.map(Into::into),
        ..wanted(&pod("q", 4), 1)
    };
    assert_eq!(
        [None, Some("default"), Some("shop")].map(|its| ready.room(&[namesake(its)]).found),
        [false, false, true]
    );
    for town in [beside(json!({"conditions": []})), town.clone().queueing(of_the_set(pod("q-0", 9)))] {
        assert_eq!(json!(town.room(&new).held), json!({"of a StatefulSet with a pod yet to be ready": 1}));
        assert!(json!(town.drain("a").unmodelled).to_string().contains("StatefulSet default/q"));
    }
}

#[test]
fn room_moves_one_pod_of_a_stateful_set_at_most() {
    let town =
        |other| Town::default().node("a", &[4]).running(0, of_the_set(pod("q-0", 1))).running(0, other).node("b", &[3]);
    let found = |other| town(other).room(&[wanted(&pod("new", 4), 1)]).found;
    assert_eq!([pod("p", 1), of_the_set(pod("q-1", 1))].map(found), [true, false]);
}

#[test]
fn a_pod_with_an_empty_dir_is_moved_last_and_named() {
    let town = fragmented(with(pod("small", 2), json!({"spec": {"volumes": [{"name": "tmp", "emptyDir": {}}]}})));
    assert_eq!(moves(&town.room(&[wanted(&pod("new", 4), 1)])), ["large a>b"]);
    let plan = town.node("c", &[2]).drain("a");
    assert!(plan.moves.iter().all(|each| each.loses_empty_dir == (each.pod.name == "small")));
    assert!(plan.steps.iter().any(|step| matches!(step, Step::Drain { deletes_empty_dirs: true, .. })));
}

#[test]
fn pending_pods_that_would_take_a_new_node_are_counted() {
    let gated = with(pod("queued-gated", 4), json!({"spec": {"schedulingGates": [{"name": "x"}]}}));
    let town = Town::default().node("a", &[4]).running(0, pod("p", 2));
    let town = town.queueing(pod("queued0", 4)).queueing(pod("queued1", 4)).queueing(pod("queued-wide", 5));
    let new = [wanted(&pod("new", 4), 1)];
    let bought = town.purchase(&new, "a");
    assert_eq!((bought.nodes, bought.pending, bought.plan.proven), (Some(3), 2, true));
    rehearse(&town.clone().grown(&bought), &new, &bought.plan);
    assert_eq!(town.purchase(&[wanted(&pod("new", 2), 1)], "a").nodes, Some(0));
    assert_eq!(town.queueing(gated).purchase(&new, "a").pending, 2);
}

#[test]
fn a_node_that_joins_closed_needs_its_daemon_sets_to_tolerate_that() {
    let daemon = |name: &str, tolerations: Value| {
        let owner = json!({"kind": "DaemonSet", "name": name, "controller": true});
        with(
            burstable(name, 0),
            json!({"metadata": {"ownerReferences": [owner]}, "spec": {"tolerations": tolerations}}),
        )
    };
    let town = Town::default().node("a", &[4]).running(0, pod("p", 2));
    let town =
        town.running(0, daemon("plugin", json!([]))).running(0, daemon("agent", json!([{"operator": "Exists"}])));
    let shut_out = |town: Town| json!(town.purchase(&[wanted(&pod("new", 4), 1)], "a").plan.steps[0])["shutOut"].take();
    assert_eq!(shut_out(town.clone()), json!([]));
    assert_eq!(
        shut_out(town.queueing(pod("queued", 4))),
        json!([{"kind": "DaemonSet", "namespace": "default", "name": "plugin"}])
    );
}

#[test]
fn packing_and_steering_end_with_the_time_and_leave_a_sound_answer() {
    let town = Town::default().node("a", &[4, 4]).running(0, pod("p", 2));
    let new = [wanted(&pod("one", 4), 2), wanted(&pod("other", 4), 2)];
    let mut endings = std::collections::BTreeSet::new();
    for overtime in (0..60).step_by(3) {
        let effort = Effort::until(&|| false);
        effort.overtime.set(overtime);
        let bought = nodes(ground(&town.saved(), &new), Like::Node("a"), &effort).unwrap();
        assert!(!bought.plan.proven);
        if bought.plan.found {
            rehearse(&town.clone().grown(&bought), &new, &bought.plan);
        }
        endings.insert((bought.plan.found, actions(&bought.plan) == "add apply wait"));
    }
    assert_eq!(Vec::from_iter(endings), [(false, false), (true, false), (true, true)]);
}
