//! The kubelet as a value: placing pods on it, and letting them start and go.

use super::*;
use crate::base::units::CPU;

fn place(kubelet: &mut Kubelet, uid: &str, pod: &Candidate) -> String {
    summary(kubelet.place(uid, pod, &Budget::default()))
}

fn free(kubelet: &Kubelet, resource: &str) -> Vec<u64> {
    kubelet.supply(resource).map(|(_, free, _)| free).collect()
}

#[test]
fn a_clone_can_go_to_another_thread_and_changes_alone() {
    let kubelet = base_node().kubelet();
    let mut clone = kubelet.clone();
    let clone = std::thread::spawn(move || (place(&mut clone, "a", &pod(4, "1Gi")), clone).1).join().unwrap();
    assert_eq!([free(&kubelet, CPU), free(&clone, CPU)], [[3, 4], [3, 0]]);
    assert_eq!([&kubelet, &clone].map(|each| each.counts("a")), [false, true]);
}

#[test]
fn a_refused_pod_changes_nothing() {
    let mut kubelet = base_node().kubelet();
    let two = pod_of(&[], &[container("a", 4, "1Gi"), container("b", 4, "1Gi")]);
    assert_eq!(place(&mut kubelet, "a", &two), UNALIGNED);
    assert_eq!((free(&kubelet, CPU), kubelet.counted().count()), (vec![3, 4], 0));
}

#[test]
fn releasing_frees_cpus_memory_devices_and_the_nodes_totals() {
    let mut kubelet =
        base_node().with_nics(&[&[1]]).with_node(json!({"status": {"allocatable": {"pods": 1}}})).kubelet();
    let pod = &pod_of(&[], &[with(container("app", 4, "8Gi"), NIC, 1)]);
    assert_eq!([place(&mut kubelet, "a", pod), place(&mut kubelet, "b", pod)], ["4-7 nic@1 memory@1", UNALIGNED]);
    kubelet.release("a").unwrap();
    assert_eq!(place(&mut kubelet, "b", pod), "4-7 nic@1 memory@1");
}

#[test]
fn releasing_credits_the_lowest_zone_and_so_does_not_undo_placing() {
    let mut kubelet = base_node().under("none").kubelet();
    place(&mut kubelet, "a", &pod("500m", "10Gi"));
    place(&mut kubelet, "b", &pod("500m", "4Gi"));
    kubelet.release("b").unwrap();
    assert_eq!(free(&kubelet, MEMORY), [4 * GI, 2 * GI]);
}

#[test]
fn an_unhealthy_device_is_not_free_once_its_pod_has_gone() {
    let held = nothing().with_device(NIC, "broken", &[0]).with_device(NIC, "nic-0", &[0]);
    let mut kubelet = base_node().with_nics(&[&[0]]).running("db", held).kubelet();
    kubelet.release("uid-db").unwrap();
    assert_eq!(free(&kubelet, NIC), [1, 0]);
}

#[test]
fn a_pod_whose_devices_were_left_to_chance_cannot_be_released() {
    let mut kubelet = base_node().with_nics(&[&[0], &[0, 1]]).kubelet();
    place(&mut kubelet, "a", &pod_of(&[], &[nics("app", 1)]));
    assert!(matches!(kubelet.release("a"), Err(Unknown::DevicesHeld)) && kubelet.counts("a"));
}

#[test]
fn zones_are_certain_if_every_choice_of_devices_has_the_same() {
    let node = base_node().with_nics(&[&[0], &[0], &[1], &[1]]);
    let asking = |count| pod_of(&[], &[nics("app", count)]);
    assert_eq!(node.clone().under("restricted").judge(&asking(3)), "nic@0,1");
    assert_eq!([2, 3].map(|count| node.clone().under("none").judge(&asking(count))), ["nic@0,1?", "nic@0,1"]);
    assert_eq!(free(&node.under("none").kubelet(), NIC), [2, 2]);
}

#[test]
fn a_pod_that_shares_cpus_can_be_removed_too() {
    let web = pod_object("web", json!({"cpu": 5}));
    let mut kubelet = base_node().with_node(json!({})).listing("web", &[]).with_object(web.clone()).kubelet();
    assert_eq!(judged(&kubelet, &pod(4, "1Gi")), "OutOfcpu");
    assert_eq!(judged(&kubelet.clone().managers_only(), &pod(4, "1Gi")), "4-7 memory@1");
    kubelet.remove_pod(&web).unwrap();
    assert_eq!(judged(&kubelet, &pod(4, "1Gi")), "4-7 memory@1");
}

#[test]
fn an_init_container_holds_its_memory_until_its_pod_starts() {
    let mut kubelet = base_node().kubelet();
    place(&mut kubelet, "a", &pod_of(&[container("init", "500m", "8Gi")], &[container("app", "500m", "2Gi")]));
    assert_eq!((free(&kubelet, MEMORY), kubelet.starting().count()), (vec![0, 8 * GI], 1));
    kubelet.start("a");
    assert_eq!((free(&kubelet, MEMORY), kubelet.starting().count()), (vec![6 * GI, 8 * GI], 0));
}

#[test]
fn an_emptied_kubelet_has_no_pods_and_follows_the_new_rules() {
    let node = base_node()
        .with_nics(&[&[1]])
        .running("db", cpus("4-7").with_memory(MEMORY, GI, &[1]).with_device(NIC, "nic-0", &[1]));
    let emptied = node.kubelet().emptied(base_node().under("best-effort").rules());
    assert_eq!(judged(&emptied, &pod_of(&[], &[with(container("app", 7, "16Gi"), NIC, 1)])), "1-7 nic@1 memory@0,1");
}

#[test]
fn a_pod_is_sensitive_if_a_manager_would_give_it_something() {
    let kubelet = base_node().without_memory_manager().with_nics(&[&[]]).kubelet();
    let pods = [
        pod(1, "1Gi"),
        pod("500m", "1Gi"),
        pod_of(&[nics("init", 1)], &[nics("app", 0)]),
        pod_of(&[], &[nics("app", 0)]),
    ];
    assert_eq!(pods.map(|pod| kubelet.is_sensitive(&pod.spec, pod.spec.qos())), [true, false, true, false]);
}

#[test]
fn a_spent_budget_gives_no_verdict() {
    let verdict = base_node().kubelet().judge(&pod(1, "1Gi"), &Budget::new(10));
    assert!(matches!(verdict, Verdict::Unknown(Unknown::OverBudget)));
}

#[test]
fn a_kubelet_that_is_starting_gives_no_verdict() {
    let mut unlisted = base_node().running("db", cpus("4-7"));
    unlisted.listed.clear();
    for node in [unlisted, Snapshot { allocatable: nothing(), ..base_node() }] {
        assert!(matches!(
            node.kubelet().judge(&pod(4, "1Gi"), &Budget::default()),
            Verdict::Unknown(Unknown::Starting)
        ));
    }
}

#[test]
fn without_a_checkpoint_only_what_init_containers_may_hold_is_in_doubt() {
    let mut db = pod_object("db", json!({"cpu": 1, "memory": "1Gi"}));
    let running =
        |pod| Snapshot { checkpoints: None, ..base_node().listing("db", &[("app", cpus("4"))]).with_object(pod) };
    assert_eq!(running(db.clone()).judge(&pod(3, "1Gi")), "1-3 memory@0");
    db.spec.init_containers = db.spec.containers.clone();
    assert_eq!([3.0, 0.5].map(|cpus| running(db.clone()).judge(&pod(cpus, "1Gi"))), ["unknown", "memory@0"]);
}
