//! What a refused pod is told: the cause, and the change that would let it in.

use super::*;

fn with_four_nics(policy: &str) -> Snapshot {
    base_node().under(policy).with_nics(&[&[0], &[0], &[1], &[1]])
}

fn asking(cpus: u32, memory: &str, nics: u32) -> Candidate {
    pod_of(&[], &[with(container("app", cpus, memory), NIC, nics)])
}

#[test]
fn one_request_is_lowered_if_that_is_enough() {
    assert_eq!(base_node().would_fit(&pod(6, "1Gi")), "app cpu=4");
    assert_eq!(base_node().would_fit(&pod(2, "9Gi")), "app memory=8Gi");
    assert_eq!(base_node().would_fit(&pod("1e12", "8Ei")), "app cpu=4, app memory=8Gi");
    assert_eq!(base_node().running("all", cpus("1-7")).would_fit(&pod(2, "1Gi")), "");
}

#[test]
fn an_init_container_gives_up_its_own_cpus_before_the_app_gives_up_any() {
    let inits = [container("setup", 1, "1Gi"), container("small", "500m", "1Gi")];
    assert_eq!(base_node().would_fit(&pod_of(&inits, &[container("app", 4, "1Gi")])), "setup cpu=999m");
    assert_eq!(base_node().would_fit(&pod_of(&inits, &[container("app", 5, "1Gi")])), "setup cpu=999m, app cpu=4");
}

#[test]
fn so_does_a_sidecar_but_only_if_the_init_containers_are_not_enough() {
    let inits = [container("sidecar", 1, "1Gi"), container("setup", 1, "1Gi")];
    let pod = &pod_of(&inits, &[container("app", 4, "1Gi")]);
    assert_eq!(base_node().would_fit(pod), "setup cpu=999m");
    assert_eq!(base_node().in_pod_scope().would_fit(pod), "sidecar cpu=999m");
}

#[test]
fn under_restricted_a_pod_asks_for_more_rather_than_give_up_devices_or_cpus() {
    for node in [with_four_nics("restricted"), with_four_nics("restricted").in_pod_scope()] {
        assert_eq!(node.would_fit(&asking(3, "6Gi", 4)), "app cpu=5, app memory=9Gi");
        assert_eq!(node.would_fit(&pod(6, "1Gi")), "app memory=9Gi");
        assert_eq!(node.would_fit(&asking(9, "6Gi", 4)), "app cpu=7, app memory=9Gi");
    }
}

#[test]
fn it_is_never_told_to_ask_for_more_devices_or_for_what_is_not_free() {
    assert_eq!(with_four_nics("restricted").would_fit(&asking(6, "1Gi", 1)), "app cpu=4");
    let pinned_alone = with_four_nics("restricted").running("db", memory(1, &[0]));
    assert_eq!(pinned_alone.would_fit(&asking(3, "6Gi", 4)), "app example.com/nic=2");
}

#[test]
fn cpus_go_before_devices() {
    let node = base_node().with_nics(&[&[0], &[0], &[0], &[0], &[1], &[1], &[1]]).running("db", cpus("1-2"));
    assert_eq!(node.would_fit(&asking(4, "1Gi", 4)), "app cpu=1");
}

#[test]
fn a_cause_names_every_resource_that_is_short() {
    let all = "container app needs 6 CPUs in one zone; node-0 has 3 free, node-1 has 4; \
               it also needs 4 example.com/nic in one zone; node-0 has 2 free, node-1 has 2; \
               it also needs 12Gi of memory in one zone; node-0 has 8Gi free, node-1 has 8Gi";
    assert_eq!(with_four_nics("single-numa-node").cause(&asking(6, "12Gi", 4)), all);
    for policy in ["restricted", "best-effort", "none"] {
        let cause = with_four_nics(policy).cause(&asking(8, "17Gi", 5));
        assert!(["8 CPUs", "17Gi of memory", "5 example.com/nic"].iter().all(|each| cause.contains(each)), "{cause}");
    }
    let shared =
        from_spec(json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": 8, "memory": "17Gi"}}}]}));
    let cause = base_node().with_node(json!({})).cause(&shared);
    assert!(cause.starts_with("needs 8 CPUs") && cause.contains("also, needs 17Gi of memory"), "{cause}");
}

#[test]
fn a_brief_cause_is_the_same_on_every_node() {
    let brief = |node: Snapshot| match node.kubelet().screen(&pod(5, "1Gi"), &Budget::default()) {
        Verdict::Refused(refusal) => refusal.cause.brief(),
        other => panic!("{other:?}"),
    };
    let briefs = [base_node(), base_node().running("db", cpus("4"))].map(brief);
    assert_eq!(briefs, ["container app cannot be aligned to NUMA zones"; 2]);
}
