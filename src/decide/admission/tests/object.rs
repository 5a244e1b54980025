//! Verdicts from the published object: exact with the managers' state, and cautious without.

use proptest::prelude::*;

use super::*;
use crate::decide::nrt;
use crate::model::cluster::{Phase, Pod};
use crate::model::managers::ManagerState;
use crate::model::nrt::{Nrt, names};
use crate::testing::seeded;

fn object_of(node: &Snapshot) -> Nrt {
    parsed(json!(nrt::render(node, &Ledger::of(node), &nrt::Options::default()).object))
}

fn without(mut object: Nrt, attributes: &[&str]) -> Nrt {
    object.attributes.retain(|attribute| !attributes.contains(&attribute.name.as_str()));
    object
}

fn older_agents(node: &Snapshot) -> Nrt {
    without(object_of(node), &[names::MANAGERS])
}

/// Such an exporter knows neither the checkpoints nor the CPU manager's options.
fn other_exporters(node: &Snapshot) -> Nrt {
    let listed = Snapshot { checkpoints: None, pods: None, ..node.clone() };
    without(object_of(&listed), &[names::MANAGERS, names::CPU_POLICY, names::CPU_POLICY_OPTIONS, names::MEMORY_POLICY])
}

fn on_the_cluster(object: &Nrt, node: &Snapshot) -> Kubelet {
    let mut kubelet = Kubelet::published(object, node.node.clone());
    kubelet.add_pods(node.pods.iter().flatten().map(Arc::as_ref));
    kubelet
}

fn with_state(node: &Snapshot, edit: impl FnOnce(&str) -> String) -> Nrt {
    let mut object = object_of(node);
    let state = object.attributes.iter_mut().find(|attribute| attribute.name == names::MANAGERS).unwrap();
    state.value = edit(&state.value);
    object
}

fn with_threads(mut node: Snapshot) -> Snapshot {
    let cpus = node.machine.nodes.len() as u32 * 4;
    Arc::make_mut(&mut node.machine).cores = (0..cpus).step_by(2).map(|cpu| (cpu..cpu + 2).collect()).collect();
    node
}

fn random_pod(random: &mut fastrand::Rng) -> Candidate {
    let is_burstable = random.u8(..8) == 0;
    let mut random_container = |name: &str| {
        let cpus = ["500m", "1", "2", "2", "4", "6"][random.usize(..6)];
        let mut container = container(name, cpus, ["1Gi", "1Gi", "3Gi", "10Gi"][random.usize(..4)]);
        if is_burstable {
            container["resources"]["requests"] = json!({"cpu": "400m"});
        }
        let container = if random.u8(..4) == 0 { with(container, NIC, random.u8(1..3)) } else { container };
        (name == "app" || random.u8(..4) == 0).then_some(container)
    };
    let inits: Vec<_> = ["sidecar", "init"].into_iter().filter_map(&mut random_container).collect();
    pod_of(&inits, &Vec::from_iter(["app", "second"].into_iter().filter_map(random_container)))
}

/// Random settings, and the pods that the model admits out of some random ones.
fn random_node(random: &mut fastrand::Rng) -> (Snapshot, Kubelet) {
    let ids: &[u32] = [&[0, 1][..], &[0, 1, 2], &[0, 2, 8, 9]][random.usize(..3)];
    let places: Vec<&[u32]> = ids.chunks(1).flat_map(|zone| [zone; 2]).collect();
    let allocatable = json!({"cpu": ids.len() * 4 - 1, "memory": ids.len() as u64 * 8 * GI, NIC: places.len()});
    let mut node = with_threads(node_with_zones(ids))
        .with_nics(&places)
        .under(["none", "best-effort", "restricted", "single-numa-node"][random.usize(..4)])
        .set("topologyManagerScope", ["container", "pod"][random.usize(..2)])
        .set("cpuManagerPolicyOptions", json!({"full-pcpus-only": (random.u8(..3) == 0).to_string()}))
        .with_node(json!({"status": {"allocatable": allocatable}}));
    let mut placed = node.kubelet();
    for name in ["a", "b", "c"].into_iter().take(random.usize(..4)) {
        let mut pod = random_pod(random);
        // Which devices a pod gets is up to chance, so these ask for none.
        for container in pod.spec.init_containers.iter_mut().chain(&mut pod.spec.containers) {
            container.resources.requests.remove(NIC);
            container.resources.limits.remove(NIC);
        }
        if let Verdict::Admitted(placements) = placed.place(&format!("uid-{name}"), &pod, &Budget::default()) {
            placed.start(&format!("uid-{name}"));
            node = with_running(node, name, &pod, &placements);
        }
    }
    (node, placed)
}

fn with_running(node: Snapshot, name: &str, pod: &Candidate, placements: &[Placement]) -> Snapshot {
    let held = |placement: &Placement| {
        let cpus = Resources {
            cpus: placement.resources.get("cpu").and_then(|share| share.cpus.clone()).unwrap_or_default(),
            ..nothing()
        };
        match placement.resources.get(MEMORY).filter(|_| placement.name != "init") {
            Some(share) => cpus.with_memory(MEMORY, share.amount, &Vec::from_iter(share.zones.iter().map(|id| id.0))),
            None => cpus,
        }
    };
    let entries: Vec<_> = placements.iter().map(|placement| (placement.name.as_str(), held(placement))).collect();
    let listed: Vec<_> = entries.iter().filter(|(name, _)| *name != "init").cloned().collect();
    let entries: Vec<_> = entries.into_iter().filter(|(_, held)| !held.is_empty()).collect();
    let object = Pod { spec: pod.spec.clone(), ..pod_object(name, json!({})) };
    node.listing(name, &listed).checkpointing(&format!("uid-{name}"), &entries).with_object(object)
}

fn in_full(kubelet: &Kubelet, pod: &Candidate) -> String {
    let forecast = forecast(kubelet, pod, 2);
    let stop = forecast.stop.map(|stop| match stop {
        Stop::Refused(refusal) => format!("{} {:?} {}", refusal.reason, refusal.other_reasons, refusal.cause),
        Stop::Unknown(why) => why.to_string(),
    });
    format!("{:?} {stop:?} {:?}", forecast.admitted, unchecked(kubelet, pod))
}

#[test]
fn the_object_gives_the_same_answer_as_the_node_down_to_cpu_numbers_and_causes() {
    for seed in 0..100 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (node, placed) = random_node(random);
        let (observed, published) = (node.kubelet(), on_the_cluster(&object_of(&node), &node));
        assert!(published.is_exact() && published.counted().all(|uid| placed.counts(uid)));
        for pod in [(); 5].map(|()| random_pod(random)) {
            assert_eq!(in_full(&published, &pod), in_full(&observed, &pod), "seed {seed}");
        }
    }
}

#[test]
fn an_object_with_only_counts_never_contradicts_the_node() {
    let (mut admitted, mut refused) = (0, 0);
    for seed in 0..300 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (node, _) = random_node(random);
        let exact = node.kubelet();
        let coarse = [older_agents(&node), other_exporters(&node)].map(|object| on_the_cluster(&object, &node));
        for pod in [(); 5].map(|()| random_pod(random)) {
            let [truth, older, other] =
                [&exact, &coarse[0], &coarse[1]].map(|kubelet| kubelet.screen(&pod, &Budget::default()));
            for verdict in [older, other] {
                match (&verdict, &truth) {
                    (Verdict::Admitted(_), Verdict::Admitted(_)) => admitted += 1,
                    (Verdict::Refused(_), Verdict::Refused(_)) => refused += 1,
                    (Verdict::Unknown(_), _) => {}
                    _ => panic!("seed {seed}: {} for {}: {:?}", summary(verdict), summary(truth), pod.spec),
                }
            }
        }
    }
    assert!(admitted > 500 && refused > 500, "{admitted} admitted, {refused} refused");
}

#[test]
fn part_of_a_core_and_a_memory_group_are_refused_or_left_open() {
    let whole_cores = with_threads(base_node()).set("cpuManagerPolicyOptions", json!({"full-pcpus-only": "true"}));
    let grouped = base_node().under("restricted").running("wide", memory(10, &[0, 1]));
    for (node, pod, reason) in [(whole_cores, pod(3, "1Gi"), "SMTAlignmentError"), (grouped, pod(2, "1Gi"), UNALIGNED)]
    {
        let node = node.with_node(json!({}));
        let verdicts = [object_of, older_agents, other_exporters]
            .map(|object| judged(&on_the_cluster(&object(&node), &node), &pod));
        assert_eq!(verdicts, [reason, "unknown", "unknown"]);
    }
}

#[test]
fn the_object_alone_has_the_kubelets_version_and_its_attributes_need_no_node() {
    let node = base_node().with_node(json!({"status": {"nodeInfo": {"kubeletVersion": "v1.33.4"}}}));
    assert!(node.rules().version.is_some() && *Kubelet::published(&object_of(&node), None).rules() == node.rules());
    assert_eq!(object_of(&node).attributes, object_of(&base_node()).attributes);
}

#[test]
fn there_is_no_yes_without_the_pods_that_share_cpus() {
    let node = base_node().with_node(json!({})).running("db", cpus("4-5"));
    let full = node.clone().listing("web", &[]).with_object(pod_object("web", json!({"cpu": 6})));
    for object in [object_of(&full), older_agents(&full)] {
        assert_eq!(judged(&on_the_cluster(&object, &full), &pod(2, "1Gi")), "OutOfcpu");
        let alone = Kubelet::published(&object, node.node.clone());
        assert_eq!([2.0, 4.0, 5.5].map(|cpus| judged(&alone, &pod(cpus, "1Gi"))), ["unknown", UNALIGNED, "OutOfcpu"]);
        assert!(alone.managers_only().screen(&pod(2, "1Gi"), &Budget::default()).is_admitted());
    }
}

#[test]
fn an_object_that_counts_other_pods_than_run_is_out_of_date() {
    let idle = base_node().with_node(json!({}));
    let db = pod_object("db", json!({"cpu": 2, "memory": "1Gi"}));
    let busy =
        idle.clone().listing("db", &[("app", cpus("4-5").with_memory(MEMORY, GI, &[1]))]).with_object(db.clone());
    for (object, now) in [(object_of(&idle), &busy), (older_agents(&idle), &busy), (object_of(&busy), &idle)] {
        assert!(matches!(
            on_the_cluster(&object, now).screen(&pod(2, "1Gi"), &Budget::default()),
            Verdict::Unknown(Unknown::Stale)
        ));
    }
    let mut just_bound = db;
    just_bound.status.phase = Phase::Pending;
    assert_eq!(
        judged(&on_the_cluster(&object_of(&idle), &idle.clone().with_object(just_bound)), &pod(2, "1Gi")),
        "1-2 memory@0"
    );
}

#[test]
fn another_exporters_policy_is_read_from_the_old_field_and_never_assumed() {
    let zone = |name: &str| json!({"name": name, "type": "Node", "resources": [{"name": "cpu", "capacity": 4, "allocatable": 4, "available": 3}]});
    let judge = |policies: Value| {
        let object = parsed(json!({"topologyPolicies": policies, "zones": [zone("node-0"), zone("node-1")]}));
        judged(
            &Kubelet::published(&object, None).managers_only(),
            &pod_of(&[], &[container("a", 2, "1Gi"), container("b", 2, "1Gi")]),
        )
    };
    assert_eq!(judge(json!(["SingleNUMANodeContainerLevel"])), "cpu@0 | cpu@1");
    assert_eq!(judge(json!(["SingleNUMANodePodLevel"])), UNALIGNED);
    assert_eq!(judge(json!([])), "unknown");
}

#[test]
fn a_negative_amount_is_zero_and_an_unreadable_one_makes_the_node_unknown() {
    let verdicts = ["-2", "lots"].map(|available| {
        let mut object = json!(older_agents(&base_node()));
        object["zones"][1]["resources"][0]["available"] = available.into();
        judged(&Kubelet::published(&parsed(object), None).managers_only(), &pod(4, "1Gi"))
    });
    assert_eq!(verdicts, [UNALIGNED, "unknown"]);
}

#[test]
fn a_newer_damaged_or_oversized_state_makes_the_node_unknown() {
    let many_cpus = format!("\"cores\":[{}", "\"0-65535\",".repeat(20_000));
    for (from, to, why) in [
        ("\"version\":1", "\"version\":2", "has version 2"),
        ("\"version\":1", "\"version\":1,\"tooLarge\":true", "is larger than 256Ki"),
        ("}", "", "is damaged"),
        ("\"free\":\"1-7\"", "\"free\":\"1-9\"", "more free than there is"),
        (
            "\"pods\":[",
            "\"pods\":[{\"memory\":[{\"resource\":\"memory\",\"zones\":[2],\"bytes\":1}]}",
            "a zone that it lacks",
        ),
        ("\"cores\":[", &many_cpus, "more than 8192 CPUs"),
    ] {
        let kubelet =
            Kubelet::published(&with_state(&base_node(), |state| state.replace(from, to)), None).managers_only();
        let Verdict::Unknown(unknown) = kubelet.judge(&pod(1, "1Gi"), &Budget::default()) else { panic!("{to}") };
        assert!(unknown.to_string().contains(why) && !kubelet.is_exact(), "{unknown}");
    }
}

#[test]
fn the_manuals_example_has_the_format_that_is_written() {
    let manual = include_str!("../../../../docs/object.md");
    let example = manual.split("```").find_map(|block| block.strip_prefix("json")).unwrap();
    let written = ManagerState::decode(example).unwrap().encode();
    assert_eq!(written.parse::<Value>().unwrap(), example.parse::<Value>().unwrap());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_change_to_the_states_numbers_causes_a_panic(seed: u64) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (node, _) = random_node(random);
        let object = with_state(&node, |state| {
            let odd = ["0", "1", "3", "63", "64", "18446744073709551615", ""];
            let runs = state.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| str::from_utf8(run).unwrap());
            runs.map(|run| if run.starts_with(|c: char| c.is_ascii_digit()) && random.u8(..40) == 0 { odd[random.usize(..7)] } else { run }).collect()
        });
        let mut kubelet = on_the_cluster(&object, &node);
        let pod = random_pod(random);
        prop_assert!(!in_full(&kubelet, &pod).is_empty());
        for uid in ["uid-a", "uid-b"] {
            kubelet.release(uid).unwrap();
            kubelet.place(uid, &pod, &Budget::default());
            kubelet.start(uid);
        }
    }
}
