"""The main job: the object follows a real kubelet's pods."""

import json

from lab import (
    AGENT_NAMESPACE,
    GIB,
    MIB,
    NIC,
    NRTS,
    REPOSITORY,
    Agent,
    Device,
    Machine,
    Zone,
    attributes,
    available,
    container,
    figures,
    guaranteed,
    load_manifests,
    pod,
    stays,
    version,
    wait_equal,
    wait_for_truth,
    wait_until,
)
from lab.cluster import RBAC_FILE
from lab.oracle import content

PAGES = "hugepages-2Mi"
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]
# With this, whatever the agent notices it has noticed by a signal.
NO_POLL = "--poll-interval=1h"


def left(nrt):
    """CPUs, GiB of memory, MiB of hugepages and NICs, for each zone."""
    units = {"cpu": 1, "memory": GIB, PAGES: MIB, NIC: 1}
    zones = figures(nrt).values()
    return [tuple(zone[name].available / unit for name, unit in units.items()) for zone in zones]


def test_the_object_follows_pods_as_they_start_finish_and_are_deleted(
    cluster, kubelet, start_agent
):
    agent = start_agent(kubelet, NO_POLL, wrapper=NO_CAPABILITIES)
    idle = [(7, 14.75, 1024, 2), (8, 15, 1024, 2)]
    assert left(wait_for_truth(agent)) == idle

    kubelet.run(guaranteed("du", cpu=5, memory="4Gi", extra={PAGES: "256Mi", NIC: 1}))
    assert left(wait_for_truth(agent)) == [(2, 10.75, 768, 1), idle[1]]

    kubelet.run(guaranteed("job", cpu=6, memory="2Gi", extra={PAGES: "1Gi", NIC: 2}))
    assert left(wait_for_truth(agent)) == [(2, 10.75, 768, 1), (2, 13, 0, 0)]

    kubelet.finish("job")
    assert left(wait_for_truth(agent)) == [(2, 10.75, 768, 1), idle[1]]

    kubelet.delete("job")
    kubelet.delete("du")
    assert left(wait_for_truth(agent)) == idle

    shown = cluster.kubectl("get", "noderesourcetopology", kubelet.name, "--output=json")
    assert left(json.loads(shown.stdout)) == idle
    assert agent.complaints() == []
    assert agent.metric("numawatch_errors_total", cause="kubelet_rate_limit") <= 2


def test_kubectl_apply_k_installs_all_that_the_daemonsets_command_needs(
    bare_cluster, kubelet, cleanup
):
    for manifest in load_manifests(RBAC_FILE):
        if manifest["kind"] != "Namespace":  # no controller would finish deleting it
            bare_cluster.api.delete(bare_cluster.api.path_of(manifest))
    bare_cluster.remove_crd()

    applied = bare_cluster.kubectl("apply", "-k", REPOSITORY / "manifests")

    assert "daemonset.apps/numawatch created" in applied.stdout
    bare_cluster.wait_for_crd()
    path = f"/apis/apps/v1/namespaces/{AGENT_NAMESPACE}/daemonsets/numawatch"
    cleanup.callback(bare_cluster.api.delete, path)
    command, *flags = bare_cluster.api.get(path)["spec"]["template"]["spec"]["containers"][0][
        "args"
    ]
    assert command == "agent"
    flags = [flag for flag in flags if not flag.startswith("--listen")]
    kubelet.run(guaranteed("db", cpu=4))
    agent = cleanup.enter_context(Agent(kubelet, *flags, wrapper=NO_CAPABILITIES))
    assert available(wait_for_truth(agent)) == [3, 8]
    assert agent.complaints() == []


def test_the_object_names_its_owner_costs_and_the_kubelets_settings(start_kubelet, start_agent):
    machine = Machine(
        [Zone(0, hugepages={GIB: 2}), Zone(8, cpus=4, memory=8 * GIB)],
        threads=2,
        distances=[[10, 32], [31, 10]],
    )
    settings = {
        "topologyManagerPolicy": "restricted",
        "topologyManagerScope": "pod",
        "topologyManagerPolicyOptions": {"max-allowable-numa-nodes": "16"},
        "cpuManagerPolicyOptions": {"full-pcpus-only": "true"},
    }
    kubelet = start_kubelet(machine, settings)
    kubelet.run(guaranteed("first", cpu=6), guaranteed("second", cpu=2))

    nrt = wait_for_truth(start_agent(kubelet))

    assert available(nrt) == [1, 2]
    zones = {zone["name"]: zone for zone in nrt["zones"]}
    assert attributes(zones["node-1"])["kernelNodeId"] == "8"
    assert zones["node-1"]["costs"] == [
        {"name": "node-0", "value": 31},
        {"name": "node-1", "value": 10},
    ]
    settings = attributes(nrt)
    assert json.loads(settings.pop("numawatch.io/managers"))["rules"]["scope"] == "pod"
    assert nrt["metadata"]["annotations"]["numawatch.io/kubelet-version"] == f"1.{kubelet.minor}"
    assert settings == {
        "topologyManagerPolicy": "restricted",
        "topologyManagerScope": "pod",
        "topologyManagerPolicyOptions": "max-allowable-numa-nodes=16",
        "topologyManagerMaxNUMANodes": "16",
        "cpuManagerPolicy": "static",
        "cpuManagerPolicyOptions": "full-pcpus-only=true",
        "memoryManagerPolicy": "Static",
        "nodeTopologyPodsFingerprint": content(nrt).fingerprint,
        "nodeTopologyPodsFingerprintMethod": "with-exclusive-resources",
    }
    uid = kubelet.api.get(kubelet.path)["metadata"]["uid"]
    assert nrt["metadata"]["ownerReferences"] == [
        {"apiVersion": "v1", "kind": "Node", "name": kubelet.name, "uid": uid}
    ]


def test_each_change_is_one_whole_write_and_an_idle_node_costs_no_request(
    cluster, kubelet, start_agent, cleanup
):
    history = cleanup.enter_context(cluster.api.watch(NRTS))
    agent = start_agent(kubelet, "--poll-interval=200ms", "--timing-annotations")
    truths = [wait_for_truth(agent)]
    limits = {"cpu": 1, "memory": "1Gi", PAGES: "2Mi", NIC: 1}
    for name in ("a", "b"):
        kubelet.run(pod(name, container("one", limits), container("two", limits)))
        truths.append(wait_for_truth(agent))
    for name, grace in (("a", None), ("b", 0)):
        kubelet.delete(name, grace=grace)
        truths.append(wait_for_truth(agent))

    wait_equal(lambda: [*map(content, history.objects())], [*map(content, truths)])
    wait_equal(lambda: [write.verb for write in cluster.writes()], ["create", *["patch"] * 4])
    before = cluster.requests()
    kubelet.run(pod("best-effort"))
    agent.wait_for_scans(10)
    assert cluster.requests() == before
    assert "k8stopoawareschedwg/rte-update" in truths[-1]["metadata"]["annotations"]


def test_the_agent_asks_only_about_its_own_node_and_never_about_one_pod(
    cluster, kubelet, settled_agent
):
    kubelet.run(*(guaranteed(f"pod-{n}", cpu=1) for n in range(5)))
    wait_for_truth(settled_agent)

    reads = [request for request in cluster.requests() if request not in cluster.writes()]
    assert sorted((read.resource, read.verb) for read in reads) == [
        (resource, verb)
        for resource in ("noderesourcetopologies", "nodes", "pods")
        for verb in ("list", "watch")
    ]
    assert all("fieldSelector=" in read.uri and kubelet.name in read.uri for read in reads)


def test_what_an_init_container_took_stays_taken(kubelet, start_agent):
    agent = start_agent(kubelet, NO_POLL)
    init = container("init", {"cpu": 6, "memory": "4Gi", NIC: 2}, run_seconds=0)

    kubelet.run(pod("big-init", container("app", {"cpu": 2, "memory": "1Gi", NIC: 1}), init=[init]))

    assert len(kubelet.listed()["default/big-init"]["containers"][0]["cpu_ids"]) == 2
    assert left(wait_for_truth(agent))[0] == (1, 13.75, 1024, 0)
    # The kubelet agrees: once zone 1 is full, one more CPU fits and two do not.
    kubelet.run(guaranteed("filler", cpu=8))
    assert kubelet.admit(guaranteed("two", cpu=2)) == "TopologyAffinityError"
    assert kubelet.admit(guaranteed("one", cpu=1)) is None
    assert available(wait_for_truth(agent)) == [0, 0]


def test_a_pod_that_is_rejected_halfway_never_shows(kubelet, settled_agent):
    before = version(kubelet.nrt())
    fits = container("fits", {"cpu": 2, "memory": "1Gi", NIC: 1})
    too_wide = container("too-wide", {"cpu": 9, "memory": "1Gi"})

    for attempt in range(5):
        assert kubelet.admit(pod(f"half-{attempt}", fits, too_wide)) == "TopologyAffinityError"

    settled_agent.wait_for_scans(3)
    assert version(wait_for_truth(settled_agent)) == before


def test_a_stopping_pod_holds_its_cpus_unless_it_is_forced_out(start_kubelet, start_agent):
    kubelet = start_kubelet(start=False)
    # With this gate off, no file changes when a pod goes away. From 1.35 it is locked.
    kubelet.reset(config={"featureGates": {"DynamicResourceAllocation": kubelet.minor >= 35}})
    agent = start_agent(kubelet, NO_POLL)
    slow = container("app", {"cpu": 4, "memory": "1Gi"}, stop_seconds=600)
    kubelet.run(pod("slow", slow, spec={"terminationGracePeriodSeconds": 600}))
    wait_for_truth(agent)

    kubelet.api.delete(kubelet.api.path_of(pod("slow")))
    stays(lambda: available(kubelet.nrt()), [3, 8], seconds=1.5)

    kubelet.delete("slow", grace=0)
    assert available(wait_for_truth(agent)) == [7, 8]


def test_a_static_pod_counts(kubelet, start_agent):
    agent = start_agent(kubelet, NO_POLL)
    wait_for_truth(agent)
    manifest = kubelet.static_pods / "pinned.json"

    manifest.write_text(json.dumps(guaranteed("pinned", cpu=3)))
    kubelet.wait_for_phase(f"pinned-{kubelet.name}", "Running")
    assert available(wait_for_truth(agent)) == [4, 8]

    manifest.unlink()
    wait_equal(lambda: available(kubelet.nrt()), [7, 8])


def test_devices_come_late_fall_ill_and_go(kubelet, start_agent):
    gpu = "example.com/gpu"
    agent = start_agent(kubelet, NO_POLL)
    wait_for_truth(agent)

    plugin = kubelet.add_devices([Device(gpu, "gpu-0", (0,)), Device(gpu, "gpu-1", (0,))])
    assert available(wait_for_truth(agent), gpu) == [2]

    kubelet.wait_until_ready()
    kubelet.run(pod("train", container("app", {gpu: 1})))
    assert available(wait_for_truth(agent), gpu) == [1]

    (in_use,) = kubelet.listed()["default/train"]["containers"][0]["devices"][0]["device_ids"]
    plugin.set_health(in_use, healthy=False)
    wait_equal(lambda: figures(kubelet.nrt())["node-0"][gpu][1:], (1, 1))

    kubelet.plugins.pop(gpu).stop()
    wait_until(lambda: sum(available(kubelet.nrt(), gpu)) == 0, "no GPU to be offered")


def test_memory_over_two_zones_is_charged_once(start_kubelet, start_agent):
    kubelet = start_kubelet(config={"topologyManagerPolicy": "restricted"})
    agent = start_agent(kubelet)

    kubelet.run(guaranteed("wide", cpu=10, memory="20Gi"))

    assert available(wait_for_truth(agent), "memory") == [0, 9.75 * GIB]


def test_a_finished_pod_that_an_older_kubelet_still_lists_holds_nothing(start_kubelet, start_agent):
    kubelet = start_kubelet(start=False)
    gates = {"KubeletPodResourcesListUseActivePods": False} if kubelet.minor >= 34 else {}
    kubelet.reset(config={"featureGates": gates})
    start_agent(kubelet, NO_POLL)
    kubelet.run(guaranteed("job", cpu=4, memory="4Gi"))
    wait_equal(lambda: available(kubelet.nrt()), [3, 8])

    kubelet.finish("job")

    wait_equal(lambda: left(kubelet.nrt())[0], (7, 14.75, 1024, 2))
    assert "default/job" in kubelet.listed()
