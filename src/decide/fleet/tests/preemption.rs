use super::*;

fn on_node(uids: &[&str]) -> Victims {
    [(NODE.to_owned(), uids.iter().map(ToString::to_string).collect())].into()
}

fn asking(demand: &Demand) -> Preemptor<'_> {
    Preemptor { uid: "preemptor", demand }
}

fn nominee(uid: &str) -> Pod {
    let mut nominee = with_priority(3, pod(uid, 4));
    nominee.status.nominated_node_name = NODE.into();
    nominee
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
    assert_eq!(scene.fleet.sufficient(asking(&preemptor), &on_node(&["c", "a"])), Victims::new());
    assert_eq!(scene.fleet.sufficient(asking(&preemptor), &on_node(&["b", "a"])), on_node(&["b", "a"]));
}

#[test]
fn only_needed_pods_of_a_lower_priority_are_added() {
    let (scene, preemptor) = full_node();
    assert_eq!(scene.fleet.widened(asking(&preemptor), &on_node(&["c", "a"]), |_| true), on_node(&["c", "b", "a"]));
    assert_eq!(scene.fleet.widened(asking(&preemptor), &on_node(&["d"]), |_| true), on_node(&["d", "b", "a"]));
    assert_eq!(scene.fleet.widened(asking(&preemptor), &on_node(&["c", "a"]), |_| false), Victims::new());

    let (mut scene, _) = full_node();
    let modest = scene.fleet.demand_of(&with_priority(1, pod("modest", 4))).unwrap();
    assert_eq!(scene.fleet.widened(asking(&modest), &on_node(&["a"]), |_| true), Victims::new());
}

#[test]
fn the_room_is_kept_for_the_nominee_against_all_but_a_higher_priority() {
    let (mut scene, demand) = full_node();
    let preemptor = nominee("preemptor");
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

#[test]
fn a_replica_does_not_count_on_the_room_of_its_nominated_twin() {
    let (mut scene, demand) = full_node();
    scene.fleet.set_pod(&nominee("twin"), false);
    ["a", "b"].into_iter().for_each(|victim| scene.fleet.remove_pod(victim));

    assert_eq!(scene.fleet.sufficient(asking(&demand), &on_node(&["c"])), Victims::new());
    assert_eq!(scene.fleet.sufficient(asking(&demand), &on_node(&["d", "c"])), on_node(&["d", "c"]));
}

#[test]
fn the_room_is_kept_for_a_while_after_the_scheduler_clears_the_nomination() {
    let (mut scene, _) = full_node();
    scene.fleet.set_pod(&nominee("preemptor"), false);
    scene.fleet.set_pod(&with_priority(3, pod("preemptor", 4)), false);
    ["a", "b"].into_iter().for_each(|victim| scene.end(victim));
    assert_eq!(scene.obstacle(&pod("thief", 2)), Some(Obstacle::Promised));

    scene.fleet.advance_to(2 * pods::CLAIM_OUTLASTS_NOMINATION);

    assert_eq!(scene.woken().as_deref(), Some("thief"));
}

#[test]
fn nobody_dies_for_an_open_verdict() {
    let (mut scene, demand) = full_node();
    scene.fleet.set_object(NODE, published(json!([])));

    assert_eq!(scene.fleet.sufficient(asking(&demand), &on_node(&["b", "a"])), Victims::new());
}
