use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::limit_range::{Defaults, Effect, effect};
use super::*;
use crate::model::cgroups::{AllPods, Counters, Memory, PodGroup};
use crate::sources::host::cgroup::testing::{FakeNode, Figures};
use crate::testing::{base_node, cpus, parsed, pod_name, seeded};

const MI: i128 = 1 << 20;
const POD: &str = "kubepods.slice/kubepods-pod1_2.slice";
const APP: &str = "kubepods.slice/kubepods-pod1_2.slice/cri-containerd-abc.scope";
const SMALL_NODE: [(&str, Figures); 7] = [
    ("", [0, 636, 900, 130, 580, 90]),
    ("kubepods.slice", [569, 301, 250, 30, 150, 16]),
    (POD, [525, 301, 210, 30, 120, 14]),
    (APP, [510, 300, 200, 20, 120, 10]),
    ("system.slice", [440, 130, 300, 0, 250, 10]),
    ("system.slice/kubelet.service", [174, 70, 100, 0, 80, 4]),
    ("system.slice/containerd.service", [255, 50, 200, 0, 170, 5]),
];

fn small_node(version: Version) -> FakeNode {
    let node = FakeNode::new(version);
    for (path, figures) in SMALL_NODE {
        node.group(path, figures);
    }
    node.processes(&[(7, "hog", 200)]);
    node
}

/// A running pod with the UID `1-2`, whose container `app` has the ID `abc`.
fn pod(name: &str, spec: Value) -> Arc<Pod> {
    let PodName { namespace, name } = pod_name(name);
    parsed(json!({
        "metadata": {"namespace": namespace, "name": name, "uid": "1-2"},
        "spec": spec,
        "status": {"phase": "Running", "containerStatuses": [{"name": "app", "containerID": "containerd://abc"}]},
    }))
}

/// A container with a memory request and limit in Mi, where 0 is none.
fn container(name: &str, request: u64, limit: u64) -> Value {
    let list = |mebibytes| if mebibytes == 0 { json!({}) } else { json!({"memory": format!("{mebibytes}Mi")}) };
    json!({"name": name, "resources": {"requests": list(request), "limits": list(limit)}})
}

fn simple_pod(name: &str, request: u64, limit: u64) -> Arc<Pod> {
    pod(name, json!({"containers": [container("app", request, limit)]}))
}

fn evidence(capacity: &str, allocatable: &str, pods: Vec<Arc<Pod>>) -> Evidence {
    let status = json!({"capacity": {"memory": capacity, "cpu": 4}, "allocatable": {"memory": allocatable, "cpu": 3}});
    Evidence { node: Some(parsed(json!({"status": status}))), pods: Some(pods), ..Evidence::default() }
}

fn from_cgroups(cgroups: Cgroups) -> Explanation {
    explain(&Measurement::Cgroups(Arc::new(cgroups)), &evidence("8Gi", "7Gi", vec![simple_pod("db", 0, 0)])).unwrap()
}

fn stats(name: &str, mebibytes: i128) -> Value {
    json!({"name": name, "memory": {"workingSetBytes": mebibytes * MI}})
}

/// A summary in Mi. Each pod has the one container `app`, and nothing beside it.
fn summary(node: i128, system: &[(&str, i128)], pods: &[(&str, i128)]) -> Measurement {
    let pods = pods.iter().map(|(name, used)| json!({"podRef": pod_name(name), "memory": stats("", *used)["memory"], "containers": [stats("app", *used)]}));
    let system = Value::from_iter(system.iter().map(|(name, used)| stats(name, *used)));
    Measurement::Summary(parsed(
        json!({"node": {"memory": stats("", node)["memory"], "systemContainers": system}, "pods": Value::from_iter(pods)}),
    ))
}

fn metrics(node: Value, pods: impl IntoIterator<Item = (String, Value)>) -> Measurement {
    let pod = |(name, usage): (String, Value)| {
        parsed(json!({"metadata": pod_name(&name), "containers": [{"name": "app", "usage": usage}]}))
    };
    Measurement::MetricsApi { node: parsed(json!({"usage": node})), pods: pods.into_iter().map(pod).collect() }
}

fn lines(bill: &Bill) -> Vec<(&str, i128)> {
    bill.items.iter().map(|item| (item.name.as_str(), item.amount / MI)).collect()
}

#[test]
fn a_containers_working_set_is_split_by_kind_alike_on_v1_and_v2() {
    for version in [Version::V1, Version::V2] {
        let node = small_node(version);
        let (path, _) = SMALL_NODE.into_iter().find(|(path, _)| path.contains("abc")).unwrap();
        let bill = from_cgroups(node.group(path, [500, 300, 190, 40, 100, 10]).read()).memory.bill;
        let parts = json!({"anon": 300 * MI, "tmpfs": 40 * MI, "pageCache": 50 * MI, "kernel": 10 * MI});
        assert_eq!((bill.items[0].amount, json!(bill.items[0].parts)), (400 * MI, parts));
    }
}

#[test]
fn the_gap_between_node_and_containers_is_itemised_alike_on_v1_and_v2() {
    for version in [Version::V1, Version::V2] {
        let bill = from_cgroups(small_node(version).read()).memory.bill;
        assert_eq!(bill.total, 956 * MI);
        assert_eq!(
            lines(&bill),
            [
                ("default/db/app", 390),
                ("default/db remainder", 15),
                ("departed pods", 14),
                ("kubelet", 70),
                ("runtime (containerd.service)", 50),
                ("rest of system.slice", 10),
                ("hog (pid 7)", 200),
                ("tmpfs", 100),
                ("page cache", 120),
                ("kernel", -16),
                ("unexplained", 3),
            ]
        );
    }
}

#[test]
fn each_cgroup_version_has_the_kubelets_own_formula() {
    let v1 = small_node(Version::V1);
    v1.memory_file("", "memory.usage_in_bytes", (1540 * MI).to_string());
    assert_eq!(from_cgroups(v1.read()).memory.bill.total, 960 * MI);
    let v2 = small_node(Version::V2);
    v2.group(APP, [10, 0, 10, 0, 11, 0]);
    assert_eq!(lines(&from_cgroups(v2.read()).memory.bill)[0], ("default/db/app", 0));
}

#[test]
fn a_node_that_is_a_container_counts_its_kernel_memory() {
    let node = small_node(Version::V2);
    let bill = from_cgroups(node.memory_file("", "memory.current", (1626 * MI).to_string()).read()).memory.bill;
    assert_eq!([bill.total, bill.sum_of(Kind::Kernel), bill.sum_of(Kind::Unexplained)], [1046 * MI, 74 * MI, 3 * MI]);
}

#[test]
fn without_host_pids_the_roots_processes_are_one_line() {
    let explanation = from_cgroups(small_node(Version::V2).memory_file("", "cgroup.procs", "0\n").read());
    assert!(lines(&explanation.memory.bill).contains(&("processes in the root cgroup", 205)));
    assert!(explanation.gaps[0].contains("PIDs"));
}

#[test]
fn without_systemd_the_kubelet_and_runtime_are_found_among_processes() {
    let node = FakeNode::new(Version::V2);
    node.group("", [0, 100, 0, 0, 0, 0]).processes(&[
        (3, "kubelet", 60),
        (4, "containerd", 30),
        (5, "sh", 4),
        (6, "sh", 5),
    ]);
    let bill = from_cgroups(node.read()).memory.bill;
    assert_eq!(
        lines(&bill),
        [("kubelet", 60), ("runtime (containerd)", 30), ("sh (2 processes)", 9), ("unexplained", 1)]
    );
}

#[test]
fn pods_under_a_moved_root_are_not_billed_twice() {
    let node = FakeNode::new(Version::V2);
    for (path, anon) in [("", 100), ("k.slice", 100), ("k.slice/k-kubepods.slice", 70), ("k.slice/kubelet.service", 30)]
    {
        node.group(path, [anon, anon, 0, 0, 0, 0]);
    }
    assert_eq!(
        lines(&from_cgroups(node.read()).memory.bill),
        [("departed pods", 70), ("kubelet", 30), ("unexplained", 0)]
    );
}

#[test]
fn a_static_pod_is_matched_by_its_hash_and_an_unknown_one_keeps_its_uid() {
    let measurement = Measurement::Cgroups(Arc::new(small_node(Version::V2).read()));
    let first_line = |pods| {
        explain(&measurement, &Evidence { pods, ..Evidence::default() }).unwrap().memory.bill.items.remove(0).name
    };
    let mut mirror = Pod::clone(&simple_pod("etcd", 0, 0));
    mirror.metadata = parsed(
        json!({"namespace": "kube-system", "name": "etcd", "uid": "other", "annotations": {"kubernetes.io/config.mirror": "1-2", "kubernetes.io/config.hash": "1-2"}}),
    );
    assert_eq!(first_line(Some(vec![Arc::new(mirror)])), "kube-system/etcd/app");
    assert_eq!(first_line(None), "pod 1-2/abc");
}

#[test]
fn a_cpu_counter_that_resets_gives_no_negative_or_huge_rate() {
    let node = small_node(Version::V2);
    let read = |counters: [u64; 5]| {
        for (path, milliseconds) in
            ["", "kubepods.slice", POD, APP, "system.slice/kubelet.service"].into_iter().zip(counters)
        {
            node.cpu(path, milliseconds);
        }
        node.read()
    };
    let before = read([9000, 5000, 5000, 5000, 100]);
    let cpu_after = |counters| from_cgroups(read(counters).with_rates_since(&before, Duration::from_secs(1))).cpu;
    let cpu = cpu_after([10000, 5600, 5600, 20, 200]).unwrap();
    let millicores = cpu.bill.items.iter().map(|item| (item.kind, item.amount / 1_000_000));
    assert_eq!(Vec::from_iter(millicores)[..2], [(Kind::PodRemainder, 600), (Kind::Kubelet, 100)]);
    assert_eq!((cpu.capacity.percent_of_allocatable, cpu.capacity.percent_of_capacity), (Some(33), Some(25)));
    assert!(cpu_after([5, 0, 0, 0, 0]).is_none());
}

#[test]
fn each_zone_has_a_bill_and_a_pinned_pod_with_memory_elsewhere_is_named() {
    for version in [Version::V1, Version::V2] {
        let node = small_node(version);
        node.zone(0, [536, 0, 0, 0]).zone(1, [100, 300, 0, 280]);
        node.spread("kubepods.slice", [201, 100]).spread(POD, [201, 100]).spread(APP, [200, 100]);
        let measurement = Measurement::Cgroups(Arc::new(node.read()));
        let pinned_to = |held| {
            let pinned = Evidence::from_snapshot(&base_node().listing("db", &[("app", held)])).pinned;
            explain(&measurement, &Evidence { pinned, pods: Some(vec![simple_pod("db", 0, 0)]), ..Evidence::default() })
                .unwrap()
        };
        let explanation = pinned_to(cpus("1-2"));
        let bill = &explanation.zones[1].bill;
        assert_eq!(
            [bill.total, bill.sum_of(Kind::Container), bill.sum_of(Kind::PageCache), bill.sum_of(Kind::Unexplained)],
            [120 * MI, 100 * MI, 20 * MI, 0]
        );
        let expected = Misplaced {
            pod: "default/db".into(),
            pinned_to: [NodeId(0)].into(),
            found_on: [NodeId(1)].into(),
            bytes: 100 * MI,
        };
        assert_eq!(explanation.misplaced, [expected]);
        assert_eq!(pinned_to(cpus("1-2").with_memory("memory", 1, &[1])).misplaced[0].bytes, 201 * MI);
        assert_eq!(pinned_to(cpus("3-4")).misplaced, []);
        assert_eq!(pinned_to(cpus("")).misplaced, []);
    }
}

#[test]
fn a_node_1gi_above_its_pods_is_explained_from_the_summary_on_linux_and_windows() {
    let system = [("pods", 1530), ("kubelet", 120), ("runtime", 300), ("windows-global-commit-memory", 2000)];
    for (system_name, kills) in [("linux", Some(1)), ("windows", None)] {
        let mut evidence = evidence("8Gi", "7Gi", vec![simple_pod("db", 0, 0)]);
        Arc::make_mut(evidence.node.as_mut().unwrap()).status.node_info.operating_system = system_name.into();
        let explanation = explain(&summary(2529, &system, &[("db", 1505)]), &evidence).unwrap();
        let bill = &explanation.memory.bill;
        assert_eq!(bill.total - bill.sum_of(Kind::Container), 1024 * MI);
        assert_eq!(
            lines(bill),
            [("default/db/app", 1505), ("departed pods", 25), ("kubelet", 120), ("runtime", 300), ("not seen", 579)]
        );
        assert_eq!(explanation.victims.unwrap().kernel.map(|kills| kills.len()), kills);
    }
}

#[test]
fn system_containers_that_overlap_are_counted_once_or_not_at_all() {
    let services = |system: &[(&str, i128)]| {
        let explanation = explain(&summary(1000, system, &[]), &Evidence::default()).unwrap();
        let named =
            explanation.memory.bill.items.into_iter().filter(|item| matches!(item.kind, Kind::Kubelet | Kind::Runtime));
        named.map(|item| item.name).collect::<Vec<_>>()
    };
    assert_eq!(services(&[("pods", 5), ("kubelet", 998), ("runtime", 50)]), ["runtime"]);
    assert_eq!(services(&[("pods", 600), ("kubelet", 700)]), [""; 0]);
    assert_eq!(services(&[("pods", 600), ("kubelet", 300), ("runtime", 300)]), ["kubelet and runtime"]);
}

#[test]
fn the_kubelets_zeros_are_unknown() {
    assert!(explain(&summary(0, &[], &[]), &Evidence::default()).is_err());
    let just_started = json!({"node": {"memory": {"workingSetBytes": 5}, "cpu": {"usageNanoCores": 0}}});
    assert!(explain(&Measurement::Summary(parsed(just_started)), &Evidence::default()).unwrap().cpu.is_none());
    let evidence = evidence("8Gi", "7Gi", vec![simple_pod("quiet", 0, 0)]);
    let bill = explain(&summary(900, &[], &[("quiet", 0)]), &evidence).unwrap().memory.bill;
    assert_eq!(lines(&bill), [("not seen, with unmeasured default/quiet", 900)]);
}

#[test]
fn the_root_is_not_taken_for_departed_pods_and_a_full_node_keeps_its_own() {
    let departed = |in_pod| {
        let explanation = explain(&summary(1000, &[("pods", 990)], &[("db", in_pod)]), &Evidence::default());
        explanation.unwrap().memory.bill.sum_of(Kind::DepartedPods) / MI
    };
    assert_eq!([departed(100), departed(980)], [0, 10]);
}

#[test]
fn pods_that_exceed_the_node_leave_a_negative_line() {
    let explanation = explain(&summary(1000, &[], &[("db", 1040)]), &Evidence::default()).unwrap();
    assert_eq!(lines(&explanation.memory.bill), [("default/db/app", 1040), ("not seen", -40)]);
}

#[test]
fn raw_values_are_added_and_only_those_of_this_nodes_pods() {
    // Rounded one by one, as `kubectl top pod` prints them, these come to 195m and 1491Mi.
    let mut usages = vec![json!({"cpu": "6500000n", "memory": "56832Ki"}); 26];
    usages.push(json!({"cpu": "12000001n", "memory": "63487Ki"}));
    let names = (0..27).map(|number| format!("p{number}"));
    let elsewhere = ("elsewhere".to_owned(), json!({"cpu": "1", "memory": "1Gi"}));
    let measurement = metrics(json!({"cpu": "1", "memory": "2529Mi"}), names.clone().zip(usages).chain([elsewhere]));
    let explanation =
        explain(&measurement, &evidence("8Gi", "7Gi", names.map(|name| simple_pod(&name, 0, 0)).collect())).unwrap();
    assert_eq!(explanation.memory.bill.sum_of(Kind::Container), 1505 * MI - 1024);
    assert_eq!(explanation.cpu.unwrap().bill.sum_of(Kind::Container), 181_000_001);
}

#[test]
fn a_pod_that_the_metrics_api_dropped_is_named() {
    let measurement = metrics(json!({"memory": "900Mi"}), [("db".to_owned(), json!({"memory": "100Mi"}))]);
    let explanation =
        explain(&measurement, &evidence("8Gi", "7Gi", vec![simple_pod("db", 0, 0), simple_pod("quiet", 0, 0)]))
            .unwrap();
    assert_eq!(
        lines(&explanation.memory.bill),
        [("default/db/app", 100), ("not seen, with unmeasured default/quiet", 800)]
    );
    assert_eq!(explanation.victims.unwrap().kubelet.len(), 1);
}

#[test]
fn use_can_be_128_percent_of_allocatable_and_74_of_capacity() {
    let mut evidence = evidence("968424Ki", "559848Ki", Vec::new());
    let mut capacity_under = |config: Value| {
        evidence.kubelet_config = parsed(config);
        explain(&metrics(json!({"memory": "717664Ki"}), []), &evidence).unwrap().memory.capacity
    };
    let capacity = capacity_under(json!({"kubeReserved": {"memory": "299Mi"}}));
    assert_eq!((capacity.percent_of_allocatable, capacity.percent_of_capacity), (Some(128), Some(74)));
    assert_eq!(capacity.reservations, [("evictionHard", 100 * MI), ("kubeReserved", 299 * MI)].into());
    assert_eq!(
        capacity_under(json!({"evictionHard": {"memory.available": "25%"}})).reservations["evictionHard"],
        968_424 * 256
    );
    for unusable in [Value::Null, json!({"systemReserved": {"memory": "1Gi"}})] {
        assert_eq!(capacity_under(unusable).reservations, [("other", 399 * MI)].into());
    }
}

/// Limits of 1500Mi on 2160Mi allocatable, and four system pods with none.
fn node_with_open_limits(node_use: i128) -> Explanation {
    let used = [
        ("web-0", 480),
        ("web-1", 470),
        ("big", 450),
        ("kube-system/a", 140),
        ("kube-system/b", 100),
        ("monitoring/c", 90),
        ("monitoring/d", 10),
    ];
    let pods =
        used.map(|(name, _)| if name.contains('/') { simple_pod(name, 0, 0) } else { simple_pod(name, 500, 500) });
    explain(&summary(node_use, &[], &used), &evidence("3Gi", "2160Mi", pods.into())).unwrap()
}

#[test]
fn limits_of_69_percent_do_not_stop_a_node_at_94_or_106() {
    for (node_use, percent) in [(2040, 94), (2300, 106)] {
        let memory = node_with_open_limits(node_use).memory;
        let limits = memory.limits.unwrap();
        assert_eq!(memory.capacity.share_of_allocatable(limits.total), Some(69));
        assert_eq!(memory.capacity.percent_of_allocatable, Some(percent));
        assert_eq!(limits.worst_case, (node_use + 100) * MI);
        let unlimited = limits.unlimited.iter().map(|each| (each.pod.as_str(), each.used.unwrap() / MI));
        assert_eq!(Vec::from_iter(unlimited), [("a", 140), ("b", 100), ("c", 90), ("d", 10)]);
    }
}

#[test]
fn a_default_is_per_container_and_does_not_bound_the_host() {
    let limits = node_with_open_limits(2040).memory.limits.unwrap();
    let with_default = |mebibytes: i128| {
        let defaults = Defaults { default: mebibytes * MI, default_request: mebibytes * MI };
        effect(&limits, &["default", "kube-system", "monitoring"].map(|name| (name.to_owned(), defaults)).into())
    };
    assert_eq!(with_default(1000).added_requests, 4000 * MI);
    assert_eq!(
        with_default(150),
        Effect { limits: 2100 * MI, added_requests: 600 * MI, worst_case: (2100 + 300) * MI }
    );
}

#[test]
fn the_offer_lies_above_both_use_and_requests() {
    let offer = node_with_open_limits(2040).limit_range.unwrap();
    assert_eq!(Vec::from_iter(offer.namespaces.keys()), ["kube-system", "monitoring"]);
    assert_eq!(offer.namespaces["kube-system"], Defaults { default: 288 * MI, default_request: 112 * MI });
    let migrating =
        pod("db", json!({"initContainers": [container("migrate", 1000, 0)], "containers": [container("app", 0, 0)]}));
    let offer = explain(&summary(500, &[], &[("db", 20)]), &evidence("8Gi", "7Gi", vec![migrating]))
        .unwrap()
        .limit_range
        .unwrap();
    let manifest = offer.namespaces["default"].manifest("default");
    assert_eq!(
        manifest["spec"]["limits"],
        json!([{"type": "Container", "default": {"memory": "1008Mi"}, "defaultRequest": {"memory": "32Mi"}}])
    );
}

#[test]
fn no_limit_range_is_offered_for_a_static_pod() {
    let mut mirror = Pod::clone(&simple_pod("etcd", 0, 0));
    mirror.metadata.annotations.insert("kubernetes.io/config.mirror".into(), "1-2".into());
    let explained =
        explain(&summary(500, &[], &[("etcd", 20)]), &evidence("8Gi", "7Gi", vec![Arc::new(mirror)])).unwrap();
    assert!(explained.limit_range.is_none());
    assert_eq!(explained.memory.limits.unwrap().unlimited[0].used, Some(20 * MI));
}

#[test]
fn a_pod_level_limit_covers_its_containers() {
    let shared =
        pod("db", json!({"resources": {"limits": {"memory": "300Mi"}}, "containers": [container("app", 0, 0)]}));
    let limits = explain(&summary(500, &[], &[("db", 20)]), &evidence("8Gi", "7Gi", vec![shared]))
        .unwrap()
        .memory
        .limits
        .unwrap();
    assert_eq!((limits.unlimited.len(), limits.worst_case), (0, 780 * MI));
}

#[test]
fn the_kubelet_ranks_by_excess_and_priority_and_not_by_class() {
    let ranked = [
        ("no-figures", 0, 9, None),
        ("low", 0, -1, Some(1)),
        ("far-over", 100, 0, Some(900)),
        ("best-effort", 0, 0, Some(50)),
        ("at-request", 500, -5, Some(500)),
        ("within", 500, -5, Some(20)),
        ("critical", 0, 2_000_000_000, Some(900)),
    ];
    let pods = ranked.iter().rev().map(|(name, request, priority, _)| {
        pod(name, json!({"priority": priority, "containers": [container("app", *request, 0)]}))
    });
    let used = Vec::from_iter(ranked.iter().filter_map(|(name, _, _, used)| Some((*name, (*used)?))));
    let victims =
        explain(&summary(4000, &[], &used), &evidence("8Gi", "7Gi", pods.collect())).unwrap().victims.unwrap();
    assert_eq!(
        Vec::from_iter(victims.kubelet.iter().map(|each| each.pod.as_str())),
        ranked.map(|(name, ..)| name)[..6]
    );
}

#[test]
fn the_kernel_ranks_by_size_and_the_kubelets_adjustment() {
    let full = json!({"cpu": 1, "memory": "4Gi"});
    let mut sidecar = container("app", 1, 0);
    sidecar["restartPolicy"] = "Always".into();
    let ranked = [
        ("within-its-request", 3000, 625, json!({"containers": [container("app", 3072, 0)]})),
        ("1gi-of-8gi", 2000, 875, json!({"containers": [container("app", 1024, 0)]})),
        ("best-effort", 10, 1000, json!({"containers": [container("app", 0, 0)]})),
        ("tiny-request", 10, 999, json!({"containers": [container("app", 1, 0)]})),
        (
            "pod-level",
            10,
            750,
            json!({"resources": {"requests": {"memory": "4Gi"}}, "containers": [container("app", 0, 0), container("b", 0, 0)]}),
        ),
        ("sidecar", 10, 500, json!({"initContainers": [sidecar], "containers": [container("main", 4096, 0)]})),
        ("whole-node", 10, 3, json!({"containers": [container("app", 8192, 0)]})),
        (
            "guaranteed",
            4000,
            -997,
            json!({"containers": [{"name": "app", "resources": {"requests": full, "limits": full}}]}),
        ),
        ("node-critical", 10, -997, json!({"priority": 2_000_001_000, "containers": [container("app", 0, 0)]})),
    ];
    let pods = ranked.iter().map(|(name, _, _, spec)| pod(name, spec.clone())).collect();
    let used = ranked.each_ref().map(|(name, used, ..)| (*name, *used));
    let kills =
        explain(&summary(8000, &[], &used), &evidence("8Gi", "7Gi", pods)).unwrap().victims.unwrap().kernel.unwrap();
    let expected = [1, 2, 3, 0, 4, 5, 6, 7, 8].map(|row| (ranked[row].0, ranked[row].2));
    assert_eq!(Vec::from_iter(kills.iter().map(|each| (each.pod.as_str(), each.oom_score_adj))), expected);
}

fn any_counters() -> impl Strategy<Value = Counters> {
    any::<[u64; 7]>().prop_map(|[usage, kernel, anon, file, shmem, inactive_file, nanocores]| {
        let memory = Memory { anon, file, shmem, inactive_file, unreclaimable: anon };
        Counters {
            usage,
            kernel,
            memory,
            zones: Some([(NodeId(0), memory)].into()),
            cpu: parsed(json!({"nanocores": nanocores})),
        }
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_bill_sums_exactly_whatever_the_counters([root, all, pod, app, slice, service] in proptest::array::uniform6(any_counters())) {
        let pods = [("1-2".into(), PodGroup { counters: pod, containers: [("abc".into(), app)].into(), ..PodGroup::default() })].into();
        let explanation = from_cgroups(Cgroups {
            zones: [(NodeId(0), crate::model::cgroups::Zone { memory: root.memory, ..Default::default() })].into(),
            root,
            all_pods: Some(AllPods { path: "kubepods".into(), counters: all, pods }),
            host: [("a.slice".into(), slice), ("a.slice/b.service".into(), service)].into(),
            ..Cgroups::default()
        });
        for bill in [&explanation.memory.bill, &explanation.cpu.as_ref().unwrap().bill, &explanation.zones[0].bill] {
            prop_assert_eq!(bill.items.iter().map(|item| item.amount).sum::<i128>(), bill.total);
        }
        prop_assert!(serde_json::to_string(&explanation).is_ok());
    }
}
