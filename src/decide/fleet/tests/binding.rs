use super::*;

#[test]
fn a_bind_judges_again_once_the_pods_before_it_are_confirmed() {
    let mut scene = Scene::new(kubelet(&[4, 2]));
    let (first, second) = (pod("first", 3), pod("second", 3));
    assert_eq!([scene.obstacle(&first), scene.obstacle(&second)], [None; 2]);

    assert_eq!(scene.bind(&first), Ok(Clearance::Certain));
    assert_eq!(scene.bind(&second), Err(Holdup::Behind));
    scene.run(first);
    assert_eq!(scene.bind(&second), Err(Holdup::Barred(Obstacle::Unaligned)));
}

#[test]
fn pods_go_together_only_if_every_order_admits_them() {
    let mut scene = Scene::new(kubelet(&[4, 2]));
    // In this order both fit. The other way round, the small one would take from the large one's zone.
    let (large, small) = (pod("large", 4), pod("small", 2));
    assert_eq!(scene.bind(&large), Ok(Clearance::Certain));
    assert_eq!(scene.obstacle(&small), None);
    assert_eq!(scene.bind(&small), Err(Holdup::Behind));
    scene.run(large);
    assert_eq!(scene.bind(&small), Ok(Clearance::Certain));

    let mut scene = Scene::new(kubelet(&[4, 4]));
    let cleared = (0..6).map(|number| scene.bind(&pod(&number.to_string(), 1)).is_ok());
    assert_eq!(Vec::from_iter(cleared), [true, true, true, true, false, false]);
}

#[test]
fn a_queued_pod_keeps_its_turn_and_its_room_until_it_leaves() {
    let mut scene = Scene::new(kubelet(&[4, 2]));
    let (large, small, late) = (pod("large", 4), pod("small", 2), pod("late", 1));
    scene.bind(&large).unwrap();
    assert_eq!([scene.bind(&small), scene.bind(&late)], [Err(Holdup::Behind); 2]);
    scene.run(large);
    assert_eq!(scene.bind(&late), Err(Holdup::Behind));
    assert_eq!(scene.obstacle(&pod("other", 1)), Some(Obstacle::Unaligned));

    scene.fleet.leave_queue("small");
    assert_eq!(scene.bind(&late), Ok(Clearance::Certain));
    assert_eq!(scene.woken().as_deref(), Some("other"));
}

#[test]
fn an_assumption_outlives_older_news_of_the_pod_and_ends_when_it_is_known_unbound() {
    let mut scene = Scene::new(kubelet(&[4]));
    let sent = pod("sent", 4);
    scene.bind(&sent).unwrap();
    scene.fleet.leave_queue("sent");
    assert_eq!(scene.bind(&sent), Err(Holdup::UnderWay));
    assert_eq!(scene.obstacle(&pod("next", 4)), Some(Obstacle::Unaligned));

    scene.fleet.unassume("sent");
    assert_eq!(scene.obstacle(&pod("next", 4)), None);
}

#[test]
fn a_pod_without_a_demand_never_waits_and_an_unknown_one_does() {
    let mut scene = Scene::new(kubelet(&[4]));
    scene.fleet.set_pod(&bound(pod("foreign", 4)), false);
    assert_eq!(scene.bind(&pod_of("plain", json!({"containers": [{}]}))), Ok(Clearance::Unjudged));
    assert_eq!(scene.fleet.clear_to_bind("unheard-of", NODE), Err(Holdup::NoSuchPod));
}

#[test]
fn a_verdict_that_was_certain_and_has_become_open_sends_the_pod_back() {
    let mut scene = Scene::new(kubelet(&[4]));
    let pod = pod("p", 1);
    scene.obstacle(&pod);
    scene.fleet.set_object(NODE, published(json!([])));
    assert_eq!(scene.bind(&pod), Err(Holdup::Barred(Obstacle::Uncertain)));

    scene.obstacle(&pod);
    assert_eq!(scene.bind(&pod), Ok(Clearance::Open));
}
