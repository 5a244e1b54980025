//! Field cases and properties of the ledger. Figures are capacity, allocatable and available.

use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::base::units::{CPU, MEMORY, NodeId};
use crate::model::cluster::{Container, Phase, Pod};
use crate::model::kubelet::Manager;
use crate::model::kubelet::NotReady;
use crate::model::kubelet::Resources;
use crate::model::snapshot::Snapshot;
use crate::testing::*;

const GPU: &str = "example.com/gpu";

/// One resource's figures in each zone that lists it.
fn figures(snapshot: &Snapshot, resource: &str) -> Vec<[u64; 3]> {
    let of_zone = |zone: &Zone| {
        zone.counts().find(|(name, _)| *name == resource).map(|(_, c)| [c.capacity, c.allocatable, c.available])
    };
    Ledger::of(snapshot).zones.iter().filter_map(of_zone).collect()
}

fn available(snapshot: &Snapshot, resource: &str) -> Vec<u64> {
    figures(snapshot, resource).iter().map(|figures| figures[2]).collect()
}

fn in_phase(mut pod: Pod, phase: Phase) -> Pod {
    pod.status.phase = phase;
    pod
}

fn memory(bytes: u64, nodes: &[u32]) -> Resources {
    nothing().with_memory(MEMORY, bytes, nodes)
}

fn gpu(id: &str, nodes: &[u32]) -> Resources {
    nothing().with_device(GPU, id, nodes)
}

#[test]
fn a_pinned_pod_takes_only_from_its_own_zone() {
    let node = base_node().running("db", cpus("4-6").with_memory(MEMORY, GI, &[1]));
    assert_eq!(figures(&node, CPU), [[4, 3, 3], [4, 4, 1]]);
    assert_eq!(available(&node, MEMORY), [8 * GI, 7 * GI]);
    assert_eq!(Ledger::of(&node).findings, [].into());
}

#[test]
fn a_finished_pod_that_is_still_listed_holds_nothing() {
    let held = [("app", cpus("4-6").with_memory(MEMORY, GI, &[1]))];
    let job = in_phase(pod_object("job", json!({})), Phase::Succeeded);
    let node =
        base_node().listing("job", &held).checkpointing("uid-job", &held).with_object(job).running("next", cpus("4-5"));
    assert_eq!(available(&node, CPU), [3, 2]);
    assert_eq!(available(&node, MEMORY), [8 * GI, 8 * GI]);
}

#[test]
fn cpus_listed_twice_count_once() {
    let node =
        base_node().listing("a", &[("sidecar", cpus("4-5")), ("app", cpus("5-6"))]).listing("b", &[("app", cpus("4"))]);
    assert_eq!(available(&node, CPU), [3, 1]);
}

fn after_a_big_init_container() -> Snapshot {
    let app = ("app", cpus("4-5").with_device(GPU, "a", &[1]));
    let init = ("init", cpus("4-7").with_device(GPU, "a", &[1]).with_device(GPU, "b", &[1]));
    let node = base_node().offering_device(GPU, "a", &[1]).offering_device(GPU, "b", &[1]);
    node.listing("du", std::slice::from_ref(&app)).checkpointing("uid-du", &[init, app])
}

#[test]
fn what_an_init_container_took_stays_taken() {
    let node = after_a_big_init_container().with_object(pod_object("du", json!({})));
    assert_eq!((available(&node, CPU), available(&node, GPU)), (vec![3, 0], vec![0]));
}

#[test]
fn without_the_api_a_pod_is_matched_to_its_checkpoint_by_what_it_holds() {
    let node = Snapshot { pods: None, ..after_a_big_init_container() };
    assert_eq!(available(&node, CPU), [3, 0]);
    assert_eq!(Ledger::of(&node).findings, [Discrepancy::NoApiPods].into());
}

#[test]
fn a_finished_namesake_in_a_stale_api_view_does_not_free_a_new_pods_cpus() {
    let mut earlier = in_phase(pod_object("du", json!({})), Phase::Failed);
    earlier.metadata.uid = "uid-earlier".into();
    assert_eq!(available(&after_a_big_init_container().with_object(earlier), CPU), [3, 0]);
}

#[test]
fn a_static_pod_is_found_by_its_hash_even_if_only_its_init_container_holds_anything() {
    let mut mirror = pod_object("etcd", json!({}));
    mirror.metadata.annotations =
        parsed(json!({"kubernetes.io/config.hash": "abc", "kubernetes.io/config.mirror": "abc"}));
    let node = base_node()
        .listing("etcd", &[("app", nothing())])
        .checkpointing("abc", &[("init", cpus("1-2"))])
        .with_object(mirror);
    assert_eq!(available(&node, CPU), [1, 4]);
}

#[test]
fn a_running_init_containers_memory_is_held() {
    let app = ("app", memory(GI, &[0]));
    let node = base_node()
        .listing("a", std::slice::from_ref(&app))
        .checkpointing("uid-a", &[("init", memory(3 * GI, &[0])), app]);
    assert_eq!(available(&node, MEMORY), [4 * GI, 8 * GI]);
}

#[test]
fn a_dead_pods_checkpoint_entry_holds_nothing() {
    let node = base_node()
        .running("live", cpus("1"))
        .checkpointing("uid-dead", &[("app", cpus("4-7").with_memory(MEMORY, GI, &[1]))]);
    assert_eq!((available(&node, CPU), available(&node, MEMORY)), (vec![2, 4], vec![8 * GI; 2]));
}

#[test]
fn a_half_admitted_pod_holds_nothing_until_it_has_everything() {
    let pending = in_phase(pod_object("new", json!({"cpu": 2, "memory": "1Gi"})), Phase::Pending);
    let given = |held| base_node().listing("new", &[("app", held)]).with_object(pending.clone());
    assert_eq!(available(&given(cpus("4-5")), CPU), [3, 4]);
    assert_eq!(available(&given(cpus("4-5").with_memory(MEMORY, GI, &[1])), CPU), [3, 2]);
}

#[test]
fn a_half_admitted_pod_is_not_taken_for_the_dead_pod_whose_device_it_got() {
    let pending = in_phase(pod_object("new", json!({"cpu": 2, "memory": "1Gi", GPU: 1})), Phase::Pending);
    let node = base_node().offering_device(GPU, "a", &[0]).checkpointing("uid-dead", &[("app", gpu("a", &[0]))]);
    let node = node.listing("new", &[("app", gpu("a", &[0]))]).with_object(pending);
    assert_eq!(figures(&node, GPU), [[1, 1, 1]]);
}

#[test]
fn a_device_that_turns_unhealthy_in_use_leaves_the_other_free() {
    assert_eq!(figures(&base_node().offering_device(GPU, "b", &[0]).running("a", gpu("a", &[0])), GPU), [[2, 1, 1]]);
}

#[test]
fn a_device_on_no_node_or_an_unknown_one_is_in_no_zone() {
    let node =
        base_node().offering_device(GPU, "a", &[]).offering_device(GPU, "b", &[7]).offering_device(GPU, "c", &[7]);
    let node = node.offering_device(GPU, "d", &[1]);
    assert_eq!(figures(&node, GPU), [[1, 1, 1]]);
    assert_eq!(Ledger::of(&node).findings, [Discrepancy::UnknownNode { resource: GPU.into(), node: NodeId(7) }].into());
}

#[test]
fn memory_of_a_kind_that_no_zone_has_is_not_dropped_in_silence() {
    let node = base_node().running("a", nothing().with_memory("MEMORY", GI, &[0]));
    assert_eq!(Ledger::of(&node).findings, [Discrepancy::UnknownMemory("MEMORY".into())].into());
}

#[test]
fn a_device_on_two_nodes_is_used_up_in_both() {
    assert_eq!(
        figures(&base_node().offering_device(GPU, "a", &[0, 1]).running("a", gpu("a", &[0, 1])), GPU),
        [[1, 1, 0]; 2]
    );
}

#[test]
fn a_block_over_two_nodes_is_charged_once() {
    assert_eq!(available(&base_node().running("big", memory(10 * GI, &[0, 1])), MEMORY), [0, 6 * GI]);
}

/// Blocks of 10Gi and then 4Gi were put on both zones, and the second has ended.
fn after_a_block_in_a_group_has_ended(tallies: [u64; 2], is_freed: bool) -> Snapshot {
    let node = base_node().running("big", memory(10 * GI, &[0, 1]));
    let mut node = if is_freed { node } else { node.checkpointing("uid-gone", &[("app", memory(4 * GI, &[0, 1]))]) };
    Arc::make_mut(node.checkpoints.as_mut().unwrap()).memory_held =
        parsed(json!({"0": {MEMORY: tallies[0] * GI}, "1": {MEMORY: tallies[1] * GI}}));
    node
}

#[test]
fn a_dead_block_is_credited_to_the_lowest_zone_and_the_kubelets_doing_so_changes_nothing() {
    let [before, after] =
        [after_a_block_in_a_group_has_ended([8, 6], false), after_a_block_in_a_group_has_ended([4, 6], true)];
    assert_eq!(available(&before, MEMORY), [4 * GI, 2 * GI]);
    assert_eq!(Ledger::of(&before).manager_state(&before), Ledger::of(&after).manager_state(&after));
    let shares = Ledger::of(&after).memory_shares(&memory(10 * GI, &[0, 1]).memory[0]);
    assert_eq!(Vec::from_iter(shares.into_values()), [4 * GI, 6 * GI]);
}

#[test]
fn a_pod_that_is_not_counted_is_taken_out_of_the_tallies_too() {
    let ledger = Ledger::counting(&after_a_block_in_a_group_has_ended([8, 6], false), |_| false);
    assert!(ledger.zones.iter().all(|zone| zone.memory[MEMORY].available == 8 * GI));
}

#[test]
fn tallies_that_do_not_cover_the_blocks_are_not_used() {
    assert_eq!(available(&after_a_block_in_a_group_has_ended([4, 2], true), MEMORY), [0, 6 * GI]);
}

#[test]
fn the_state_stays_the_same_while_the_figures_do() {
    let state = |node: Snapshot| Ledger::of(&node).manager_state(&node).encode();
    let app = ("app", cpus("4-5").with_memory(MEMORY, GI, &[1]));
    let node = base_node().running("db", app.1.clone());
    let with_spent_init_block = node.clone().checkpointing("uid-db", &[("init", memory(0, &[1])), app]);
    let with_dead_entry = node.clone().checkpointing("uid-gone", &[("app", cpus("1"))]);
    let others = [with_spent_init_block, with_dead_entry, node.clone().running("web", nothing())];
    assert_eq!(others.map(state), [(); 3].map(|()| state(node.clone())));
}

#[test]
fn the_state_names_no_pod_or_device_and_says_only_so_when_it_is_too_large() {
    let state = |node: &Snapshot| Ledger::of(node).manager_state(node);
    let mut named = pod_object("shop/secret", json!({}));
    named.metadata.uid = "6f1c".into();
    let node = base_node()
        .offering_device(GPU, "secret", &[0])
        .listing("shop/secret", &[("secret", gpu("secret", &[0]))])
        .with_object(named);
    let mut state = state(&node);
    assert!(state.encode().contains("6f1c") && !state.encode().contains("secret") && !state.encode().contains("shop"));
    state.pods = vec![state.pods[0].clone(); 5000];
    assert_eq!(state.encode(), r#"{"version":1,"tooLarge":true}"#);
}

/// The app has CPU 4, 1Gi and one of three GPUs. Its init container asks for 2 CPUs, 3Gi and two GPUs.
fn with_a_damaged_checkpoint(manager: Manager, phase: Phase) -> Snapshot {
    let mut object = in_phase(pod_object("du", json!({"cpu": 1, "memory": "1Gi", GPU: 1})), phase);
    object.spec.init_containers = pod_object("du", json!({"cpu": 2, "memory": "3Gi", GPU: 2})).spec.containers;
    object.spec.init_containers[0].name = "init".into();
    let node = ["a", "b", "c"].iter().fold(base_node(), |node, id| node.offering_device(GPU, id, &[1]));
    let mut node = node
        .listing("du", &[("app", cpus("4").with_memory(MEMORY, GI, &[1]).with_device(GPU, "a", &[1]))])
        .with_object(object);
    Arc::make_mut(node.checkpoints.as_mut().unwrap()).damaged.insert(manager, "a file is torn".into());
    node
}

#[test]
fn what_a_damaged_checkpoint_may_hide_is_withheld_wherever_it_could_be() {
    let mut node = with_a_damaged_checkpoint(Manager::Cpu, Phase::Running);
    assert_eq!((available(&node, CPU), available(&node, GPU)), (vec![3, 1], vec![2]));
    assert_eq!(Ledger::of(&node).findings, [Discrepancy::DamagedCheckpoint("a file is torn".into())].into());
    node.kubelet_config = None;
    assert_eq!(available(&node, CPU), [1, 1], "only single-numa-node ties them to the app's zone");
    assert_eq!(available(&with_a_damaged_checkpoint(Manager::Devices, Phase::Running), GPU), [1]);
    let memory = [Phase::Pending, Phase::Running]
        .map(|phase| available(&with_a_damaged_checkpoint(Manager::Memory, phase), MEMORY));
    assert_eq!(memory, [[5 * GI, 4 * GI], [8 * GI, 7 * GI]]);
}

#[test]
fn a_pod_is_not_counted_until_its_last_init_container_has_its_cpus() {
    let mut pending = in_phase(pod_object("new", json!({"cpu": "500m", "memory": "1Gi"})), Phase::Pending);
    let init = pod_object("new", json!({"cpu": 1, "memory": "1Gi"})).spec.containers.remove(0);
    pending.spec.init_containers = ["a", "b"].map(|name| Container { name: name.into(), ..init.clone() }).into();
    let mut node = base_node().listing("new", &[("app", nothing())]).with_object(pending);
    node.allocatable.memory.clear();
    Arc::make_mut(node.checkpoints.as_mut().unwrap()).memory_policy = Some("None".into());
    let entries = [("a", cpus("1")), ("b", cpus("1"))];
    assert_eq!(
        [1, 2].map(|given| available(&node.clone().checkpointing("uid-new", &entries[..given]), CPU)),
        [[3, 4], [2, 4]]
    );
}

#[test]
fn a_start_time_alone_does_not_make_a_pod_admitted() {
    let mut refused = in_phase(pod_object("new", json!({"cpu": 2, "memory": "1Gi"})), Phase::Pending);
    refused.status.start_time = Some(Default::default());
    let node = base_node().with_object(refused.clone());
    assert_eq!(verdict(&node, just_connected(None)), Ok(()));
    assert_eq!(available(&node.listing("new", &[("app", cpus("4-5"))]), CPU), [3, 4]);
    refused.status.container_statuses.push(Default::default());
    assert_eq!(
        verdict(&base_node().with_object(refused), just_connected(None)),
        Err(NotReady::PodMissing(pod_name("new")))
    );
}

#[test]
fn with_both_managers_off_the_plugins_time_begins_when_a_pod_is_listed() {
    let bare = Snapshot { allocatable: nothing(), kubelet_config: Some(Arc::default()), ..base_node() };
    let running = bare.clone().running("a", nothing());
    assert!(managers_are_starting(&Snapshot { listed: Vec::new(), ..running.clone() }));
    assert!(!managers_are_starting(&running) && !managers_are_starting(&bare));
    // On a node with no pod nothing tells, so they get longer.
    let before = bare.clone().offering_device(GPU, "a", &[0]);
    let after = |node, seconds| {
        verdict(node, Trust::Unproven { connected_for: Duration::from_secs(seconds), last_good: Some(&before) }).is_ok()
    };
    assert_eq!([after(&running, 5), after(&bare, 5), after(&bare, 15)], [true, false, true]);
}

fn with_hugepages(pages: u64) -> Snapshot {
    let mut node = base_node();
    Arc::make_mut(&mut node.machine).nodes.get_mut(&NodeId(0)).unwrap().hugepages = [(2 << 20, pages), (GI, 0)].into();
    node.allocatable = node.allocatable.with_memory("hugepages-2Mi", GI, &[0]);
    node
}

#[test]
fn hugepages_are_bytes_and_an_empty_size_has_no_row() {
    let node = with_hugepages(512).running("dpdk", nothing().with_memory("hugepages-2Mi", GI / 4, &[0]));
    assert_eq!(figures(&node, "hugepages-2Mi"), [[GI, GI, GI / 4 * 3]]);
    assert!(figures(&node, "hugepages-1Gi").is_empty());
}

#[test]
fn hugepages_given_back_since_the_kubelet_started_are_not_offered() {
    assert_eq!(figures(&with_hugepages(256), "hugepages-2Mi"), [[GI / 2; 3]]);
    assert_eq!(figures(&with_hugepages(0), "hugepages-2Mi"), [[0; 3]]);
    assert!(matches!(Ledger::of(&with_hugepages(0)).findings.first(), Some(Discrepancy::Shrunk { .. })));
}

#[test]
fn cpus_taken_offline_are_not_offered() {
    let mut node = base_node();
    Arc::make_mut(&mut node.machine).nodes.get_mut(&NodeId(1)).unwrap().cpus = cpus("4-5").cpus;
    assert_eq!(figures(&node, CPU)[1], [2, 2, 2]);
    assert_eq!(Ledger::of(&node).findings, [Discrepancy::UnknownCpus(cpus("6-7").cpus)].into());
}

#[test]
fn a_zone_whose_cpus_are_all_reserved_stays() {
    let mut node = base_node();
    node.allocatable.cpus = cpus("4-7").cpus;
    assert_eq!(figures(&node, CPU), [[4, 0, 0], [4, 4, 4]]);
}

#[test]
fn pod_level_resources_count_once() {
    let mut node = base_node().listing("a", &[("app", cpus("4-5").with_memory(MEMORY, GI, &[1]))]);
    Arc::make_mut(&mut node.listed[0]).pod_level = cpus("4-6").with_memory(MEMORY, 2 * GI, &[1]);
    assert_eq!((available(&node, CPU), available(&node, MEMORY)), (vec![3, 1], vec![8 * GI, 6 * GI]));
}

#[test]
fn dra_claims_are_not_counted() {
    let mut node = base_node().listing("a", &[("app", nothing())]);
    Arc::make_mut(&mut node.listed[0]).containers[0].claims = vec!["gpu".into()];
    assert_eq!(Ledger::of(&node).zones, Ledger::of(&base_node()).zones);
}

#[test]
fn with_the_managers_off_the_figures_come_from_the_machine() {
    let config = parsed(json!({"reservedSystemCPUs": "0-1"}));
    let node = Snapshot { allocatable: nothing(), kubelet_config: Some(Arc::new(config)), ..with_hugepages(512) };
    assert_eq!(figures(&node, CPU), [[4, 2, 2], [4, 4, 4]]);
    assert_eq!(figures(&node, MEMORY), [[8 * GI, 7 * GI, 7 * GI], [8 * GI; 3]]);
    assert_eq!(verdict(&node, just_connected(None)), Ok(()));
}

fn just_connected(last_good: Option<&Snapshot>) -> Trust<'_> {
    Trust::Unproven { connected_for: Duration::ZERO, last_good }
}

fn verdict(snapshot: &Snapshot, trust: Trust<'_>) -> Result<(), NotReady> {
    readiness(snapshot, &Ledger::of(snapshot), trust)
}

#[test]
fn a_kubelet_that_offers_nothing_with_its_managers_on_is_starting() {
    let node = Snapshot { allocatable: nothing(), ..base_node() };
    assert_eq!(verdict(&node, Trust::Proven), Err(NotReady::NothingOffered("CPUs".into())));
}

#[test]
fn a_restarted_kubelet_is_not_believed_until_it_lists_every_holder_however_long_that_takes() {
    let whole = base_node().running("a", cpus("1")).running("b", cpus("2"));
    let after_an_hour = Trust::Unproven { connected_for: Duration::from_secs(3600), last_good: None };
    for (listed, missing) in [(0, "a"), (1, "b")] {
        let partial = Snapshot { listed: whole.listed[..listed].to_vec(), ..whole.clone() };
        assert_eq!(verdict(&partial, after_an_hour), Err(NotReady::PodMissing(pod_name(missing))));
        // Where no checkpoint is mounted, the pod's spec is the evidence.
        let pods = ["a", "b"].map(|name| Arc::new(pod_object(name, json!({"cpu": 1, "memory": "1Gi"}))));
        let blind = Snapshot { checkpoints: None, pods: Some(pods.into()), ..partial };
        assert_eq!(verdict(&blind, after_an_hour), Err(NotReady::PodMissing(pod_name(missing))));
    }
    assert_eq!(verdict(&whole, after_an_hour), Ok(()));
}

#[test]
fn a_proven_kubelet_is_believed_when_a_pod_ends_before_the_api_knows() {
    let mut node = base_node().running("a", cpus("1")).running("b", cpus("2"));
    node.listed.pop();
    assert_eq!(verdict(&node, Trust::Proven), Ok(()));
}

#[test]
fn one_reading_does_not_take_a_leaving_pod_for_a_start() {
    let mut node = base_node().running("a", cpus("1")).running("leaving", cpus("2"));
    Arc::make_mut(&mut node.pods.as_mut().unwrap()[1]).metadata.deletion_timestamp = Some(Default::default());
    node.listed.pop();
    assert_eq!(verdict(&node, Trust::ONE_READING), Ok(()));
    assert_eq!(verdict(&node, just_connected(None)), Err(NotReady::PodMissing(pod_name("leaving"))));
}

#[test]
fn without_the_api_the_checkpoint_or_the_last_reading_shows_a_start() {
    let before = Snapshot { pods: None, ..base_node().running("a", cpus("1")) };
    let empty = Snapshot { listed: Vec::new(), ..before.clone() };
    assert_eq!(verdict(&empty, just_connected(None)), Err(NotReady::HoldersMissing));
    let blind = Snapshot { checkpoints: None, ..empty };
    assert_eq!(verdict(&blind, just_connected(Some(&before))), Err(NotReady::PodMissing(pod_name("a"))));
    let with_dead_entry = before.checkpointing("uid-dead", &[("app", cpus("2"))]);
    assert_eq!(verdict(&with_dead_entry, just_connected(None)), Ok(()));
}

#[test]
fn devices_get_a_few_seconds_to_register_again() {
    let before = base_node().offering_device(GPU, "a", &[0]);
    assert_eq!(verdict(&base_node(), just_connected(Some(&before))), Err(NotReady::NothingOffered(GPU.into())));
    assert_eq!(
        verdict(&base_node(), Trust::Unproven { connected_for: Duration::from_secs(5), last_good: Some(&before) }),
        Ok(())
    );
}

/// Resources as a confused kubelet might report them: overlapping, oversized, on nodes that do not exist.
fn any_resources() -> impl Strategy<Value = Resources> {
    let nodes = || prop::collection::vec(0u32..4, 0..3);
    let bytes = prop_oneof![9 => 0..12 * GI, 1 => Just(u64::MAX)];
    let blocks = prop::collection::vec((prop::sample::select(&[MEMORY, "hugepages-2Mi"]), bytes, nodes()), 0..4);
    (prop::collection::vec(0u32..16, 0..6), blocks, prop::collection::vec((0..6, nodes()), 0..4)).prop_map(
        |(ids, blocks, devices)| {
            let held = Resources { cpus: ids.into_iter().collect(), ..nothing() };
            let held =
                blocks.iter().fold(held, |held, (resource, bytes, nodes)| held.with_memory(resource, *bytes, nodes));
            devices.iter().fold(held, |held, (id, nodes)| held.with_device(GPU, &format!("d{id}"), nodes))
        },
    )
}

fn any_node() -> impl Strategy<Value = Snapshot> {
    (any_resources(), prop::collection::vec((any_resources(), any_resources()), 0..6)).prop_map(
        |(allocatable, pods)| {
            let node = Snapshot { allocatable, ..node_with_zones(&[0, 1, 3]) };
            pods.into_iter().enumerate().fold(node, |node, (i, (init, app))| {
                node.running(&format!("p{i}"), app.clone())
                    .checkpointing(&format!("uid-p{i}"), &[("init", init), ("app", app)])
            })
        },
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn available_is_within_allocatable_is_within_capacity(node in any_node()) {
        for zone in Ledger::of(&node).zones {
            for (name, counts) in zone.counts() {
                prop_assert!(counts.available <= counts.allocatable && counts.allocatable <= counts.capacity, "{name}: {counts:?}");
            }
        }
    }

    #[test]
    fn the_order_of_the_input_makes_no_difference(node in any_node(), seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut shuffled = node.clone();
        random.shuffle(&mut shuffled.listed);
        random.shuffle(shuffled.pods.as_mut().unwrap());
        random.shuffle(&mut shuffled.allocatable.memory);
        for container in shuffled.listed.iter_mut().flat_map(|pod| &mut Arc::make_mut(pod).containers) {
            random.shuffle(&mut container.resources.memory);
        }
        let object = |node: &Snapshot| crate::decide::nrt::render(node, &Ledger::of(node), &Default::default()).object;
        prop_assert_eq!(object(&shuffled), object(&node));
    }
}
