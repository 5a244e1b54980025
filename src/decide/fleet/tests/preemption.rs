use super::*;

fn on_node(uids: &[&str]) -> Victims {
    [(NODE.to_owned(), uids.iter().map(ToString::to_string).collect())].into()
}

/// Two full zones: `a` and `b` in the first, `c` and `d` in the second. Their priorities rise in that order.
fn full_node() -> (Scene, Arc<Demand>) {
    let mut scene = Scene::new(kubelet(&[4, 4]));
    (0..).zip(["a", "b", "c", "d"]).for_each(|(priority, uid)| scene.run(with_priority(priority, pod(uid, 2))));
    let preemptor = scene.fleet.demand_of(&with_priority(3, pod("preemptor", 4))).unwrap();
    (scene, preemptor)
}

#[test]
fn victims_that_free_no_zone_are_spared() {
    let (scene, preemptor) = full_node();
    assert_eq!(scene.fleet.sufficient(&preemptor, &on_node(&["c", "a"])), Victims::new());
    assert_eq!(scene.fleet.sufficient(&preemptor, &on_node(&["b", "a"])), on_node(&["b", "a"]));
}

#[test]
fn only_needed_pods_of_a_lower_priority_are_added() {
    let (scene, preemptor) = full_node();
    assert_eq!(scene.fleet.widened(&preemptor, &on_node(&["c", "a"]), |_| true), on_node(&["c", "b", "a"]));
    assert_eq!(scene.fleet.widened(&preemptor, &on_node(&["d"]), |_| true), on_node(&["d", "b", "a"]));
    assert_eq!(scene.fleet.widened(&preemptor, &on_node(&["c", "a"]), |_| false), Victims::new());

    let (mut scene, _) = full_node();
    let modest = scene.fleet.demand_of(&with_priority(1, pod("modest", 4))).unwrap();
    assert_eq!(scene.fleet.widened(&modest, &on_node(&["a"]), |_| true), Victims::new());
}

#[test]
fn the_room_is_kept_for_the_nominee_against_all_but_a_higher_priority() {
    let (mut scene, demand) = full_node();
    let mut preemptor = with_priority(3, pod("preemptor", 4));
    preemptor.status.nominated_node_name = NODE.into();
    scene.fleet.set_pod(&preemptor, false);
    scene.end("a");
    scene.fleet.remove_pod("b");
    assert!(scene.fleet.is_making_room(NODE, &demand));

    assert_eq!(scene.obstacle(&pod("thief", 2)), Some(Obstacle::Promised));
    assert_eq!(scene.obstacle(&with_priority(4, pod("superior", 2))), None);
    scene.end("b");
    assert_eq!(scene.obstacle(&preemptor), None);
    scene.fleet.remove_pod("preemptor");
    assert_eq!(scene.woken().as_deref(), Some("thief"));
}
