//! The base node has CPUs 0-3 in zone 0 and 4-7 in zone 1, with CPU 0 reserved, and 8Gi in each zone.

mod advice;
mod cpu_options;
mod object;
mod value;
mod versions;

use std::sync::Arc;

use serde_json::{Value, json};

use super::verdict::Share;
use super::*;
use crate::base::units::{CpuSet, MEMORY, NodeId};
use crate::base::{input, text};
use crate::decide::ledger::Ledger;
use crate::model::candidate::Candidate;
use crate::model::kubelet::{KubeletConfig, Resources};
use crate::model::snapshot::Snapshot;
use crate::sources::manifest;
use crate::testing::{GI, base_node, cpus, node_with_zones, nothing, parsed, pod_object};

const NIC: &str = "example.com/nic";
const UNALIGNED: &str = "TopologyAffinityError";
const UNEXPECTED: &str = "UnexpectedAdmissionError";

impl Snapshot {
    pub(crate) fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        let mut keys = serde_json::to_value(self.kubelet_config.as_deref()).unwrap();
        input::overlay(&mut keys, json!({key: value.into()}));
        self.kubelet_config = Some(Arc::new(parsed::<KubeletConfig>(keys)));
        self
    }

    pub(crate) fn under(self, policy: &str) -> Self {
        self.set("topologyManagerPolicy", policy)
    }

    pub(crate) fn in_pod_scope(self) -> Self {
        self.set("topologyManagerScope", "pod")
    }

    pub(crate) fn without_memory_manager(mut self) -> Self {
        self.allocatable.memory.clear();
        self.set("memoryManagerPolicy", "None")
    }

    /// Adds a Node with 7 CPUs and 16Gi allocatable, and these fields over that.
    pub(crate) fn with_node(mut self, fields: Value) -> Self {
        let allocatable = json!({"cpu": 7, "memory": "16Gi", "pods": 110});
        let mut node = json!({"metadata": {"name": "worker-0"}, "status": {"allocatable": allocatable}});
        input::overlay(&mut node, fields);
        self.node = Some(Arc::new(parsed(node)));
        self
    }

    pub(crate) fn with_nics(self, places: &[&[u32]]) -> Self {
        (0..).zip(places).fold(self, |node, (number, zones)| node.offering_device(NIC, &format!("nic-{number}"), zones))
    }

    pub(crate) fn kubelet(&self) -> Kubelet {
        Kubelet::observed(self, &Ledger::of(self))
    }

    fn judge(&self, pod: &Candidate) -> String {
        judged(&self.kubelet(), pod)
    }

    /// The verdict on each pod, with those admitted before it left running.
    fn play(&self, pods: &[&Candidate]) -> Vec<String> {
        let mut kubelet = self.kubelet();
        let mut place = |pod| {
            let verdict = kubelet.place("pod", pod, &Budget::default());
            kubelet.start("pod");
            summary(verdict)
        };
        pods.iter().map(|pod| place(pod)).collect()
    }

    fn cause(&self, pod: &Candidate) -> String {
        match forecast(&self.kubelet(), pod, 1).stop.unwrap() {
            Stop::Refused(refusal) => refusal.cause.to_string(),
            Stop::Unknown(why) => why.to_string(),
        }
    }

    fn would_fit(&self, pod: &Candidate) -> String {
        let changes = advise(&self.kubelet(), pod);
        text::join(
            changes.iter().map(|change| format!("{} {}={}", change.container, change.resource, change.request)),
            ", ",
        )
    }

    fn warnings(&self, pod: &Candidate) -> String {
        let node = self.kubelet();
        warnings(&node, pod, forecast(&node, pod, 1).admitted.first().map_or(&[], Vec::as_slice)).join("\n")
    }
}

/// The reason, or for each container its CPUs and the zones of the rest: `4-7 memory@1`, with `?` if not certain.
fn summary(verdict: Verdict) -> String {
    let share = |(resource, share): (&String, &Share)| match &share.cpus {
        Some(cpus) => cpus.to_string(),
        None => format!(
            "{}@{}{}",
            resource.trim_start_matches("example.com/"),
            text::join(&share.zones, ","),
            if share.certain { "" } else { "?" }
        ),
    };
    match verdict.into_result() {
        Ok(containers) => {
            text::join(containers.iter().map(|each| text::join(each.resources.iter().map(share), " ")), " | ")
        }
        Err(Stop::Refused(refusal)) => text::join([&refusal.reason].into_iter().chain(&refusal.other_reasons), " or "),
        Err(Stop::Unknown(_)) => "unknown".into(),
    }
}

/// Also checks that the quick way agrees.
fn judged(kubelet: &Kubelet, pod: &Candidate) -> String {
    let verdict = kubelet.judge(pod, &Budget::default());
    let mut without_numbers = verdict.clone();
    if let Verdict::Admitted(containers) = &mut without_numbers {
        containers.iter_mut().flat_map(|each| each.resources.values_mut()).for_each(|share| share.cpus = None);
    }
    assert_eq!(summary(kubelet.screen(pod, &Budget::default())), summary(without_numbers));
    summary(verdict)
}

pub(crate) fn container(name: &str, cpu: impl Into<Value>, memory: &str) -> Value {
    let policy = name.starts_with("sidecar").then_some("Always");
    json!({"name": name, "restartPolicy": policy, "resources": {"limits": {"cpu": cpu.into(), "memory": memory}}})
}

fn with(mut container: Value, resource: &str, amount: impl Into<Value>) -> Value {
    container["resources"]["limits"][resource] = amount.into();
    container
}

fn from_spec(spec: Value) -> Candidate {
    manifest::candidate(&json!({"spec": spec})).unwrap()
}

pub(crate) fn pod_of(init: &[Value], apps: &[Value]) -> Candidate {
    from_spec(json!({"initContainers": init, "containers": apps}))
}

pub(crate) fn pod(cpu: impl Into<Value>, memory: &str) -> Candidate {
    pod_of(&[], &[container("app", cpu, memory)])
}

fn nics(name: &str, count: u64) -> Value {
    json!({"name": name, "resources": {"limits": {NIC: count}}})
}

fn memory(gibibytes: u64, zones: &[u32]) -> Resources {
    nothing().with_memory(MEMORY, gibibytes * GI, zones)
}

mod cpus_and_policies {
    use super::*;

    #[test]
    fn a_pod_takes_the_lowest_zone_that_has_room_and_the_next_is_refused() {
        let four = &pod(4, "1Gi");
        assert_eq!(base_node().play(&[four, four]), ["4-7 memory@1", UNALIGNED]);
        assert_eq!(base_node().under("best-effort").play(&[four, four]), ["4-7 memory@1", UNEXPECTED]);
    }

    #[test]
    fn restricted_refuses_a_pod_that_is_wide_in_one_resource_alone() {
        let six = &pod(6, "1Gi");
        let cause = "container app needs 2 zones for 6 CPUs but one zone for 1Gi of memory; \
                     restricted admits it only if all take the same number of zones";
        assert_eq!(base_node().under("restricted").cause(six), cause);
        assert_eq!(base_node().under("restricted").without_memory_manager().judge(six), "1-2,4-7");
        assert_eq!(base_node().under("best-effort").judge(six), "1-2,4-7 memory@0,1");
    }

    #[test]
    fn a_cause_names_what_is_free_and_who_holds_the_rest() {
        let node = base_node().running("db-0", cpus("4-5")).running("kube-system/dns", cpus("1"));
        let cause = "container app needs 3 CPUs in one zone; node-0 has 2 free (kube-system/dns holds 1), node-1 has 2 (db-0 holds 2)";
        assert_eq!(node.cause(&pod(3, "1Gi")), cause);
    }

    #[test]
    fn an_init_container_ties_the_app_to_its_zone_unless_the_scope_is_pod() {
        let pod = &pod_of(&[container("init", 2, "1Gi")], &[container("app", 4, "1Gi")]);
        assert_eq!(base_node().judge(pod), UNALIGNED);
        assert!(base_node().cause(pod).ends_with("node-1 has 4; its init container's CPUs tie it to node-0"));
        assert_eq!(base_node().in_pod_scope().judge(pod), "4-5 memory@1 | 4-7 memory@1");
        assert!(!base_node().running("db", cpus("4")).cause(pod).contains("tie"), "no other zone would do either");
    }

    #[test]
    fn a_sidecar_lends_nothing() {
        let pod = &pod_of(&[container("sidecar", 2, "1Gi")], &[container("app", 3, "1Gi")]);
        assert_eq!(base_node().judge(pod), "1-2 memory@0 | 4-6 memory@1");
        assert_eq!(base_node().in_pod_scope().judge(pod), UNALIGNED);
    }

    #[test]
    fn another_pods_init_container_keeps_its_cpus() {
        let held = [("app", cpus("4")), ("init", cpus("4-7"))];
        let node = base_node()
            .listing("db", &held[..1])
            .checkpointing("uid-db", &held)
            .with_object(pod_object("db", json!({})));
        assert_eq!(node.running("web", cpus("1-3")).judge(&pod(1, "1Gi")), UNALIGNED);
    }

    #[test]
    fn full_pcpus_only_refuses_part_of_a_core_but_only_after_the_topology_manager() {
        let mut node = base_node().set("cpuManagerPolicyOptions", json!({"full-pcpus-only": "True"}));
        Arc::make_mut(&mut node.machine).cores = ["0-1", "2-3", "4-5", "6-7"].map(|core| core.parse().unwrap()).into();
        let verdicts = [2, 3, 5].map(|count| node.judge(&pod(count, "1Gi")));
        assert_eq!(verdicts, ["2-3 memory@0", "SMTAlignmentError", UNALIGNED]);
        assert_eq!(node.would_fit(&pod(5, "1Gi")), "app cpu=4");
    }

    #[test]
    fn prefer_closest_picks_the_nearest_pair_over_the_lowest() {
        let mut node = node_with_zones(&[0, 1, 2, 3]).under("restricted").without_memory_manager();
        for (from, to) in [(1, 3), (3, 1)] {
            Arc::make_mut(&mut node.machine).nodes.get_mut(&NodeId(from)).unwrap().distances.insert(NodeId(to), 12);
        }
        assert_eq!(node.judge(&pod(6, "1Gi")), "1-2,4-7");
        let node = node.set("topologyManagerPolicyOptions", json!({"prefer-closest-numa-nodes": "true"}));
        assert_eq!(node.judge(&pod(6, "1Gi")), "4-7,12-13");
    }

    #[test]
    fn a_placement_has_kernel_ids_and_a_cause_has_the_objects_zone_names() {
        assert_eq!(node_with_zones(&[0, 8]).judge(&pod(4, "1Gi")), "4-7 memory@8");
        assert!(node_with_zones(&[0, 8]).cause(&pod(5, "1Gi")).ends_with("node-0 has 3 free, node-1 has 4"));
    }

    #[test]
    fn thirty_four_zones_get_an_answer_under_every_policy() {
        let ids: Vec<u32> = (0..34).collect();
        let places: Vec<_> = ids.chunks(1).collect();
        let node = node_with_zones(&ids)
            .with_nics(&places)
            .set("topologyManagerPolicyOptions", json!({"prefer-closest-numa-nodes": "true"}));
        let even = &pod_of(&[], &[with(container("app", 68, "136Gi"), NIC, 17)]);
        let uneven = &pod_of(&[], &[with(container("app", 68, "20Gi"), NIC, 30)]);
        let zones = text::join(1..=17, ",");
        assert_eq!(node.clone().under("restricted").judge(even), format!("4-71 nic@{zones} memory@{zones}"));
        assert_eq!(node.clone().under("restricted").judge(uneven), UNALIGNED);
        assert!(
            node.clone().under("best-effort").judge(uneven).ends_with(&format!("memory@{}", text::join(0..30, ",")))
        );
        assert!(node.cause(even).contains("node-8 has 4, 26 others have at most 4; it also needs 17 example.com/nic"));
        assert_eq!(node.would_fit(even), "app cpu=4, app example.com/nic=1, app memory=8Gi");
    }
}

mod memory_groups {
    use super::*;

    #[test]
    fn memory_that_no_zone_can_give_fails_late_and_under_another_name() {
        let node = base_node().running("a", memory(5, &[0])).running("b", memory(5, &[1]));
        assert_eq!(node.judge(&pod(1, "4Gi")), UNEXPECTED);
        assert!(node.cause(&pod(1, "4Gi")).ends_with("where some is pinned alone, as in node-0 and node-1"));
        let halves = pod_of(&[], &[container("a", "500m", "2Gi"), container("b", "500m", "2Gi")]);
        assert_eq!(node.in_pod_scope().judge(&halves), "memory@0 | memory@1");
    }

    #[test]
    fn a_block_over_two_zones_makes_restricted_refuse_a_small_pod() {
        let node = base_node().running("wide", memory(10, &[0, 1]));
        let small = &pod("500m", "1Gi");
        let verdicts = ["restricted", "best-effort", "none"].map(|policy| node.clone().under(policy).judge(small));
        assert_eq!(verdicts, [UNALIGNED, "memory@0,1", "memory@0,1"]);
        assert!(
            node.under("restricted")
                .cause(small)
                .contains("memory that spans node-0 and node-1 binds them into a group")
        );
    }

    #[test]
    fn a_dead_pods_block_is_freed_and_its_group_with_it() {
        let mut node = base_node().checkpointing("gone", &[("app", memory(10, &[0, 1]))]);
        Arc::make_mut(node.checkpoints.as_mut().unwrap()).memory_held =
            parsed(json!({"0": {"memory": 8 * GI}, "1": {"memory": 2 * GI}}));
        assert_eq!(node.judge(&pod(1, "8Gi")), "1 memory@0");
    }

    #[test]
    fn a_group_stays_broken_after_the_block_that_broke_it_has_gone() {
        let mut node = base_node().under("best-effort").running("wide", memory(10, &[0, 1]));
        let checkpoints = Arc::make_mut(node.checkpoints.as_mut().unwrap());
        checkpoints.memory_held = parsed(json!({"0": {"memory": 8 * GI}, "1": {"memory": 2 * GI}}));
        checkpoints.memory_groups = parsed(json!({"0": [0, 1], "1": [1]}));
        assert_eq!(node.judge(&pod("500m", "1Gi")), "memory@1");
    }

    #[test]
    fn an_init_containers_memory_is_reused_and_then_given_back() {
        let first = &pod_of(&[container("init", "500m", "8Gi")], &[container("app", "500m", "2Gi")]);
        assert_eq!(base_node().play(&[first, &pod("500m", "6Gi")]), ["memory@0 | memory@0", "memory@0"]);
    }

    #[test]
    fn hugepages_and_memory_come_from_the_same_zone() {
        let mut node = base_node();
        for (id, zone) in &mut Arc::make_mut(&mut node.machine).nodes {
            zone.hugepages.insert(GI, id.0.into());
        }
        node.allocatable = node.allocatable.with_memory("hugepages-1Gi", GI, &[1]);
        let asking = |size: &str, amount: &str| pod_of(&[], &[with(container("app", 1, "1Gi"), size, amount)]);
        assert_eq!(node.judge(&asking("hugepages-1Gi", "1Gi")), "4 hugepages-1Gi@1 memory@1");
        assert_eq!(node.would_fit(&asking("hugepages-1Gi", "3Gi")), "app hugepages-1Gi=1Gi");
        assert_eq!(node.judge(&asking("hugepages-32Mi", "32Mi")), "unknown");
    }

    #[test]
    fn a_cause_never_rounds_the_request() {
        let node = base_node().running("a", memory(8, &[0])).running("b", memory(7, &[1]));
        for request in ["1025Mi", "1.5Gi", "2G"] {
            assert!(node.cause(&pod(1, request)).starts_with(&format!("container app needs {request} of memory")));
        }
    }

    #[test]
    fn a_fraction_of_a_byte_is_refused() {
        assert_eq!(base_node().judge(&pod(1, "1.1Gi")), UNEXPECTED);
        assert_eq!(base_node().would_fit(&pod(1, "1.1Gi")), "app memory=1126Mi");
        assert_eq!(base_node().judge(&pod(1, "1.5Gi")), "1 memory@0");
    }
}

mod device_choice {
    use super::*;

    #[test]
    fn a_device_draws_the_cpus_to_its_zone() {
        let pod = &pod_of(&[], &[with(container("app", 2, "1Gi"), NIC, 1)]);
        let node = base_node().with_nics(&[&[1]]);
        assert_eq!(node.judge(pod), "4-5 nic@1 memory@1");
        assert!(
            node.running("db", cpus("4-6"))
                .cause(pod)
                .starts_with("container app needs 2 CPUs, 1Gi of memory and 1 example.com/nic in one zone; cpu: ")
        );
    }

    #[test]
    fn no_topology_is_aligned_with_anything_and_node_minus_1_with_nothing() {
        let (mut node, pod) = (base_node().with_nics(&[&[]]), &pod_of(&[], &[nics("app", 1)]));
        assert_eq!(node.judge(pod), "nic@");
        assert!(node.warnings(pod).contains("the plugin for example.com/nic reports no topology"));
        node.allocatable.devices_on_no_node = crate::testing::parsed(serde_json::json!([[NIC, "nic-0"]]));
        assert_eq!(
            node.cause(pod),
            "container app needs 1 example.com/nic in one zone; node-0 has 0 free, node-1 has 0, and 1 in no zone"
        );
    }

    #[test]
    fn an_open_choice_of_devices_is_reported_and_not_guessed() {
        let node = base_node().with_nics(&[&[0], &[0, 1], &[1]]);
        assert_eq!(node.judge(&pod_of(&[], &[nics("app", 1)])), "nic@0,1?");
        assert_eq!(node.judge(&pod_of(&[], &[nics("a", 1), nics("b", 2)])), "unknown");
        assert_eq!(node.under("none").judge(&pod_of(&[], &[nics("a", 1), nics("b", 2)])), "nic@0,1? | nic@0,1?");
    }

    #[test]
    fn an_init_containers_devices_are_reused() {
        let pod = &pod_of(&[nics("init", 2)], &[nics("app", 1)]);
        let node = base_node().with_nics(&[&[0], &[1], &[1]]);
        assert_eq!(node.play(&[pod, &pod_of(&[], &[nics("app", 1)]), pod]), ["nic@1 | nic@1", "nic@0", UNALIGNED]);
    }

    #[test]
    fn unhealthy_devices_out_of_sight_leave_a_wide_request_open() {
        let node = base_node().under("restricted").with_nics(&[&[0], &[1]]);
        let with_capacity =
            |count: u64| node.clone().with_node(json!({"status": {"capacity": {NIC: count}, "allocatable": {NIC: 2}}}));
        let pod = &pod_of(&[], &[nics("app", 2)]);
        assert_eq!([2, 3].map(|count| with_capacity(count).judge(pod)), ["nic@0,1", "unknown"]);
    }
}

mod whole_node {
    use super::*;

    fn burstable(fields: Value) -> Candidate {
        let mut spec = json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "2500m"}}}]});
        input::overlay(&mut spec, fields);
        from_spec(spec)
    }

    #[test]
    fn other_pods_requests_count_though_nothing_is_pinned_for_them() {
        let node =
            base_node().with_node(json!({})).listing("web", &[]).with_object(pod_object("web", json!({"cpu": 5})));
        let pod = &burstable(json!({}));
        assert_eq!(node.judge(pod), "OutOfcpu");
        assert_eq!(node.cause(pod), "needs 2.5 CPUs; the node has 7 allocatable, and other pods request 5");
        assert_eq!(node.would_fit(pod), "app cpu=2");
        assert_eq!(node.judge(&burstable(json!({"priorityClassName": "system-node-critical"}))), "unknown");
    }

    #[test]
    fn without_the_node_only_the_impossible_is_refused() {
        let pod = &burstable(json!({}));
        assert_eq!(base_node().play(&[pod, pod, pod]), ["", "", "OutOfcpu"]);
        assert_eq!(
            unchecked(&base_node().kubelet(), pod),
            ["the Node's allocatable, labels and taints, as there was no API server to ask"]
        );
    }

    #[test]
    fn the_kubelets_other_checks_give_its_reasons() {
        let tainted = json!({"spec": {"taints": [{"key": "a", "effect": "NoExecute"}]}});
        let labelled = json!({"metadata": {"labels": {"gen": "5"}}});
        let newer_than = |generation: &str| {
            let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "gen", "operator": "Gt", "values": [generation]}]}]});
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
        };
        let under = |pressure: &str| json!({"status": {"conditions": [{"type": pressure, "status": "True"}]}});
        for (node, pod, verdict) in [
            (json!({"status": {"allocatable": {"pods": 0, "cpu": 1}}}), json!({}), "OutOfpods"),
            (json!({}), json!({"overhead": {"cpu": 5}}), "OutOfcpu"),
            (under("DiskPressure"), json!({}), "Evicted"),
            (under("MemoryPressure"), json!({}), ""),
            (tainted.clone(), json!({}), "TaintToleration"),
            (tainted, json!({"tolerations": [{"operator": "Exists"}]}), ""),
            (labelled.clone(), json!({"nodeSelector": {"gen": "4"}}), "NodeAffinity"),
            (labelled.clone(), newer_than("5"), "NodeAffinity"),
            (labelled, newer_than("4"), ""),
            (json!({}), json!({"nodeName": "other"}), "NodeName"),
            (json!({}), json!({"os": {"name": "windows"}}), "PodOSNotSupported"),
        ] {
            assert_eq!(base_node().with_node(node.clone()).judge(&burstable(pod.clone())), verdict, "{node} {pod}");
        }
    }

    #[test]
    fn the_kubelet_admits_a_request_for_a_device_it_lacks_and_the_scheduler_does_not() {
        let (node, pod) = (base_node().with_node(json!({})), &pod_of(&[], &[nics("app", 1)]));
        assert_eq!(node.judge(pod), "");
        assert_eq!(why_unschedulable(&node.kubelet(), pod).unwrap(), "the node has no example.com/nic");
    }
}

mod replicas_and_warnings {
    use super::*;

    #[test]
    fn replicas_fill_zone_after_zone() {
        let forecast = forecast(&base_node().kubelet(), &pod(2, "1Gi"), 5);
        let zones: Vec<_> = forecast.admitted.iter().map(|containers| text::join(&containers[0].zones, ",")).collect();
        assert_eq!(zones, ["0", "1", "1"]);
        assert!(matches!(forecast.stop, Some(Stop::Refused(refusal)) if refusal.reason == Reason::TopologyAffinity));
    }

    #[test]
    fn each_silent_way_to_lose_alignment_has_its_warning() {
        let app = container("app", 1, "1Gi");
        let mut shared_cpus = base_node().set("cpuManagerPolicy", "none");
        shared_cpus.allocatable.cpus = CpuSet::default();
        let mut with_claim = base_node().running("trainer", nothing());
        std::sync::Arc::make_mut(&mut with_claim.listed[0]).containers[0].claims.push(Default::default());
        assert_eq!(base_node().warnings(&pod(1, "1Gi")), "");
        for (node, pod, warning) in [
            (
                base_node(),
                pod_of(&[json!({"name": "init"})], std::slice::from_ref(&app)),
                "container init has no cpu limit",
            ),
            (base_node(), pod(1.5, "1Gi"), "asks for 1500m CPU, not a whole number"),
            (with_claim, pod(1, "1Gi"), "other pods here have DRA claims"),
            (shared_cpus, pod(1, "1Gi"), "the CPU manager is off"),
            (base_node().without_memory_manager(), pod(1, "1Gi"), "the memory manager is off"),
            (base_node().under("none"), pod(1, "1Gi"), "the topology manager is off"),
            (
                base_node(),
                from_spec(json!({"containers": [app], "resources": {"limits": {"cpu": 2}}})),
                "pod-level resources",
            ),
            (
                base_node(),
                from_spec(json!({"containers": [app], "resourceClaims": [{"name": "gpu"}]})),
                "ignores DRA claims",
            ),
        ] {
            let warnings = node.warnings(&pod);
            assert!(warnings.contains(warning) && warnings.lines().count() == 1, "{warnings}");
        }
    }

    #[test]
    fn an_option_that_is_not_modelled_gives_no_verdict_on_the_pods_it_affects() {
        let with_option = |value: &str| base_node().set("cpuManagerPolicyOptions", json!({"align-by-moon": value}));
        assert_eq!(
            with_option("true").cause(&pod(1, "1Gi")),
            "the CPU manager's option align-by-moon is on, and numawatch does not model it"
        );
        assert_eq!(with_option("true").judge(&pod("500m", "1Gi")), "memory@0");
        assert_eq!(with_option("false").judge(&pod(1, "1Gi")), "1 memory@0");

        let gaps = node_with_zones(&[0, 8])
            .under("restricted")
            .set("topologyManagerPolicyOptions", json!({"prefer-closest-numa-nodes": "1"}));
        assert_eq!(gaps.judge(&pod(1, "1Gi")), "unknown");
        assert_eq!(Snapshot { kubelet_config: None, ..base_node() }.judge(&pod(1, "1Gi")), "unknown");
    }
}
