use super::*;
use crate::decide::fleet::node::STALE_AFTER;

#[test]
fn a_pod_that_fits_the_node_and_no_zone_is_barred() {
    let mut scene = Scene::new(kubelet(&[4, 4]));
    assert_eq!(scene.obstacle(&pod("wide", 5)), Some(Obstacle::Unaligned));
    assert_eq!(scene.obstacle(&pod("narrow", 4)), None);
}

#[test]
fn only_guaranteed_pods_and_those_with_devices_have_a_demand() {
    let asking = |limits: Value| pod_of("p", json!({"containers": [{"resources": {"limits": limits}}]}));
    let mut fleet = Fleet::default();
    assert!(fleet.demand_of(&asking(json!({"cpu": 8}))).is_none());
    assert!(fleet.demand_of(&asking(json!({"example.com/nic": 1}))).is_some());
    let [first, twin, other] = [pod("a", 2), bound(pod("b", 2)), pod("c", 3)].map(|pod| fleet.demand_of(&pod).unwrap());
    assert!(first.id == twin.id && first.id != other.id);
}

#[test]
fn a_pod_that_somebody_else_bound_counts_before_the_object_shows_it() {
    let mut scene = Scene::new(kubelet(&[4, 2]));
    scene.fleet.set_pod(&bound(pod("foreign", 3)), false);
    assert_eq!(scene.obstacle(&pod("ours", 3)), Some(Obstacle::Unaligned));

    scene.fleet.retain_pods(|uid| uid != "foreign");
    assert_eq!(scene.woken().as_deref(), Some("ours"));
}

#[test]
fn a_static_pod_is_matched_by_its_hash() {
    let mut mirror = pod("mirror", 4);
    for key in ["kubernetes.io/config.hash", "kubernetes.io/config.mirror"] {
        mirror.metadata.annotations.insert(key.into(), "hash".into());
    }
    let mut scene = Scene::new(kubelet(&[4, 4]));
    scene.run(mirror);
    assert_eq!(scene.fleet.census().assumed_pods, 0);
    assert_eq!(scene.filter_on(&pod("wide", 5), &[NODE]), [Outlook::Barred(Obstacle::Unaligned)]);
    assert_eq!(scene.obstacle(&pod("next", 4)), None);
}

#[test]
fn a_terminating_pod_holds_its_cpus_until_the_object_lets_go() {
    let mut scene = Scene::new(kubelet(&[4]));
    scene.run(pod("old", 4));
    scene.fleet.set_pod(&terminating(pod("old", 4)), false);
    assert_eq!(scene.filter_on(&pod("new", 4), &[NODE]), [Outlook::Clearing(Obstacle::Unaligned)]);

    scene.fleet.remove_pod("old");
    assert_eq!(scene.woken(), None);
    scene.end("old");
    assert_eq!([scene.woken(), scene.woken()], [Some("new".into()), None]);
}

#[test]
fn a_pod_is_barred_if_room_that_is_coming_free_would_lead_it_astray() {
    let mut scene = Scene::new(kubelet(&[2, 4]));
    scene.run(pod("old", 2));
    let tied = pod_with_init("tied", 2, 4);
    assert_eq!(scene.obstacle(&tied), None);

    scene.fleet.set_pod(&terminating(pod("old", 2)), false);
    assert_eq!(scene.obstacle(&tied), Some(Obstacle::Unaligned));
    scene.end("old");
    assert!(!scene.admit(&tied));
}

#[test]
fn a_node_without_an_object_is_barred_only_if_an_agent_is_there() {
    let mut scene = Scene::new(kubelet(&[4]));
    scene.fleet.remove_object(NODE);
    assert_eq!(scene.filter_on(&pod("p", 1), &[NODE, "unheard-of"]), [Outlook::Unwatched; 2]);

    scene.fleet.set_pod(&bound(pod_of("agent", json!({"containers": [{}]}))), true);
    assert_eq!(scene.obstacle(&pod("p", 1)), Some(Obstacle::Unpublished));
    assert_eq!(scene.filter_on(&with_priority(2_000_001_000, pod("network", 1)), &[NODE]), [Outlook::Open]);
    scene.publish();
    assert_eq!(scene.woken().as_deref(), Some("p"));
}

#[test]
fn an_object_is_stale_once_it_has_missed_a_pod_for_long_and_never_by_age() {
    let mut scene = Scene::new(kubelet(&[4]));
    scene.fleet.advance_to(STALE_AFTER * 100);
    scene.fleet.set_pod(&bound(pod("missed", 1)), false);
    scene.fleet.advance_to(STALE_AFTER * 101);
    assert_eq!(scene.obstacle(&pod("p", 1)), None);

    scene.fleet.advance_to(STALE_AFTER * 102);
    assert_eq!(scene.obstacle(&pod("p", 1)), Some(Obstacle::Stale));
    scene.run(pod("missed", 1));
    assert_eq!(scene.woken().as_deref(), Some("p"));
}

#[test]
fn an_open_verdict_passes_only_if_no_node_is_certain_and_never_when_strict() {
    let mut scene = Scene::new(kubelet(&[4]));
    scene.fleet.set_object("other", published(json!([])));
    let uncertain = Outlook::Barred(Obstacle::Uncertain);
    assert_eq!(scene.filter_on(&pod("fits", 4), &[NODE, "other"])[1], uncertain);
    assert_eq!(scene.filter_on(&pod("wide", 5), &[NODE, "other"])[1], Outlook::Open);

    scene.fleet = Fleet::new(true);
    scene.fleet.set_object("other", published(json!([])));
    scene.sieve = Sieve::default();
    assert_eq!(scene.filter_on(&pod("wide", 5), &["other"]), [uncertain]);
}

#[test]
fn pods_are_woken_by_priority_and_only_while_there_is_room() {
    let mut scene = Scene::new(kubelet(&[4]));
    scene.run(pod("old", 4));
    let waiting = [pod("low", 4), with_priority(5, pod("high", 3)), pod("hopeless", 5)];
    assert!(waiting.iter().all(|pod| scene.obstacle(pod).is_some()));

    scene.end("old");
    assert_eq!(scene.woken().as_deref(), Some("high"));
    assert_eq!(scene.bind(&waiting[1]), Ok(Clearance::Certain));
    assert_eq!(scene.woken(), None);
    scene.end("high");
    assert_eq!([scene.woken(), scene.woken()], [Some("low".into()), None]);
}

#[test]
fn aligned_nodes_come_first_and_then_the_tightest_or_the_emptiest() {
    let mut scene = Scene::new(kubelet(&[4]));
    let nodes = [("split", [3, 3, 8]), ("tight", [4, 4, 4]), ("roomy", [16, 4, 4])];
    for (name, zones) in nodes {
        scene.kubelet = kubelet_with(&zones, TopologyPolicy::BestEffort, Scope::Container);
        assert!(name != "split" || scene.admit(&pod("filler", 8)));
        scene.fleet.set_object(name, scene.kubelet.clone());
    }
    let outlooks = scene.filter_on(&pod("p", 4), &["split", "tight", "roomy", "agentless"]);
    assert_eq!(Vec::from_iter(scores(&outlooks, Scoring::Pack)), [3, 10, 7, 5]);
    assert_eq!(Vec::from_iter(scores(&outlooks, Scoring::Spread)), [3, 7, 10, 5]);
}

#[test]
fn a_sample_goes_on_until_enough_nodes_pass_and_the_next_starts_there() {
    let mut scene = Scene::new(kubelet(&[4]));
    let names = ["a", "b", "c", "d", "e", "f"];
    for (name, cpus) in names.into_iter().zip([4, 2, 2, 4, 4, 4]) {
        scene.fleet.set_object(name, kubelet(&[cpus]));
    }
    let mut sample = |cpus| {
        let (demand, mut nodes) = (scene.fleet.demand_of(&pod("p", cpus)), names.to_vec());
        scene.sieve.sample(&scene.fleet, demand.as_ref(), &mut nodes, 2);
        nodes.concat()
    };
    assert_eq!([sample(4), sample(4), sample(5)], ["abcd", "ef", "abcdef"]);
}

#[test]
fn nothing_is_kept_of_pods_and_nodes_that_have_gone() {
    let mut scene = Scene::new(kubelet(&[4]));
    scene.run(pod("ran", 4));
    scene.obstacle(&pod("waited", 4));
    scene.fleet.retain_pods(|_| false);
    scene.fleet.retain_objects(|_| false);
    scene.fleet.advance_to(Duration::from_secs(100));
    scene.sieve.tidy(&scene.fleet);
    assert!(scene.fleet.pods.is_empty() && scene.fleet.slots.is_empty());
    assert_eq!(scene.woken(), None);

    scene.fleet.set_object("successor", kubelet(&[8]));
    assert_eq!(scene.fleet.nodes.len(), 1);
    assert!(scene.filter_on(&pod("waited", 4), &["successor"])[0].is_certain());
}

#[test]
fn a_resize_that_was_not_granted_asks_for_nothing_new() {
    let mut fleet = Fleet::default();
    let mut resized = bound(pod("resized", 2));
    let granted = json!([{"name": "app", "allocatedResources": {"cpu": "1500m", "memory": "100Mi"}}]);
    resized.status.container_statuses = serde_json::from_value(granted).unwrap();

    assert_eq!(fleet.demand_of(&resized).unwrap().pod.spec.containers[0].whole_cpus(), 0);
}
