"""The object against a real kubelet's managers: memory over zones, and verdicts from a cluster."""

import json

import pytest
import yaml

from lab import (
    GIB,
    MEMORY_CHECKPOINT,
    MIB,
    NIC,
    Agent,
    Kubelet,
    Machine,
    ScriptedKubelet,
    attributes,
    available,
    container,
    guaranteed,
    listed_pod,
    numawatch,
    pod,
    pod_path,
    stays,
    version,
    wait_equal,
    wait_for_truth,
)
from lab.fit import fit_as_json
from lab.kubelet import UNALIGNED

STATE = "numawatch.io/managers"


def fit(manifest, *flags):
    """The exit status, and the answer for the one node."""
    status, answer = fit_as_json("-", *flags, stdin=yaml.safe_dump(manifest))
    return status, answer["workloads"][0]["nodes"][0]


def advised(manifest, changes):
    spec = json.loads(json.dumps(manifest["spec"]))
    containers = {each["name"]: each for each in spec["initContainers"] + spec["containers"]}
    for change in changes:
        limits = containers[change["container"]]["resources"]["limits"]
        limits[change["resource"]] = change["request"]
    return manifest | {"metadata": {"name": "advised"}, "spec": spec}


@pytest.fixture(scope="class")
def agent(shared_cluster):
    shared_cluster.reset()
    shared_cluster.install_manifests()
    config = {
        "topologyManagerPolicy": "restricted",
        "cpuManagerPolicyOptions": {"full-pcpus-only": "true"},
    }
    machine = Machine.uniform(threads=2)
    with Kubelet(shared_cluster, machine, config) as kubelet, Agent(kubelet) as agent:
        yield agent


@pytest.fixture
def node(agent):
    agent.node.clear()
    return agent.node


class TestUnderRestrictedWithWholeCores:
    """Two zones of 4 cores with 2 threads, 16Gi and 2 NICs. CPU 0 is reserved."""

    def verdict(self, agent, manifest):
        """`fit -A` must say what `fit` on the node says, and then the kubelet must do it."""
        node, cluster = agent.node, ["--kubeconfig", agent.node.cluster.kubeconfig]
        wait_for_truth(agent)
        status, here = fit(manifest, *node.flags, *cluster)
        from_afar = fit(manifest, "-A", *cluster)
        assert (from_afar[0], from_afar[1] | {"wouldFit": here["wouldFit"]}) == (status, here)
        assert node.admit(manifest) == here["reason"]
        return here

    def test_part_of_a_core_is_refused_from_the_cluster(self, agent, node):
        assert self.verdict(agent, guaranteed("odd", cpu=5))["reason"] == "SMTAlignmentError"

    def test_so_is_a_pod_that_would_break_a_memory_group(self, agent, node):
        node.run(guaranteed("wide", cpu="500m", memory="20Gi"))
        assert self.verdict(agent, guaranteed("small"))["reason"] == UNALIGNED

    def test_pods_that_hold_nothing_cause_no_write_and_still_fill_the_node(self, agent, node):
        before = version(wait_for_truth(agent))

        node.run(pod("web", container(requests={"cpu": 14})))

        agent.wait_for_quiet()
        assert version(node.nrt()) == before
        assert self.verdict(agent, guaranteed("late", cpu=4))["reason"] == "OutOfcpu"

    def test_the_state_has_uids_and_what_init_containers_will_give_back(self, agent, node):
        setup = container("setup", {"cpu": 4, "memory": "3Gi"})
        app = container("app", {"cpu": 2, "memory": "1Gi", NIC: 1})
        placed = self.verdict(agent, pod("loader", app, init=[setup]))
        uid = node.api.get(pod_path("loader"))["metadata"]["uid"]

        state = attributes(wait_for_truth(agent))[STATE]

        block = {"resource": "memory", "zones": [0]}
        assert json.loads(state)["pods"] == [
            {
                "uid": uid,
                "cpus": placed["replicas"][0]["containers"][0]["resources"]["cpu"]["cpus"],
                "memory": [block | {"bytes": GIB}],
                "initMemory": [block | {"bytes": 2 * GIB}],
                "devices": [{"resource": NIC, "zones": [0], "count": 1}],
            }
        ]
        flags = [*node.flags, "--kubeconfig", node.cluster.kubeconfig]
        assert (
            attributes(json.loads(numawatch("scan", *flags, "-o", "json").stdout))[STATE] == state
        )

    def test_an_init_container_gives_way_so_that_the_app_keeps_its_cpus(self, agent, node):
        node.run(guaranteed("tenant", cpu=4))
        setup = container("setup", {"cpu": 2, "memory": "1Gi"}, run_seconds=0.2)
        solver = pod("solver", container("app", {"cpu": 8, "memory": "4Gi"}), init=[setup])

        changes = self.verdict(agent, solver)["wouldFit"]

        assert changes == [{"container": "setup", "resource": "cpu", "request": "1999m"}]
        assert self.verdict(agent, advised(solver, changes))["admitted"]

    def test_a_pod_keeps_its_devices_by_asking_for_more(self, agent, node):
        trainer = guaranteed("trainer", cpu=6, memory="12Gi", extra={NIC: 4})

        changes = self.verdict(agent, trainer)["wouldFit"]

        assert {c["resource"]: c["request"] for c in changes} == {"cpu": "10", "memory": "17Gi"}
        assert self.verdict(agent, advised(trainer, changes))["admitted"]


def test_memory_that_spans_zones_is_split_as_the_kubelet_splits_it(start_kubelet, start_agent):
    machine = Machine.uniform(memory=8 * GIB, nics=0)
    kubelet = start_kubelet(machine, {"topologyManagerPolicy": "none"})
    agent = start_agent(kubelet)
    kubelet.run(guaranteed("ten", "500m", "10Gi"), guaranteed("four", "500m", "4Gi"))
    kubelet.delete("four")

    published = wait_for_truth(agent)

    assert available(published, "memory") == [4 * GIB, 2 * GIB - 256 * MIB]
    # Any admission makes the kubelet free the dead block, and so show its own figures.
    kubelet.run(pod("next"))
    tallies = kubelet.checkpoint(MEMORY_CHECKPOINT)["machineState"]
    own = [tallies[zone]["memoryMap"]["memory"]["free"] for zone in "01"]
    assert available(published, "memory") == own
    assert version(wait_for_truth(agent)) == version(published)


def test_a_damaged_state_makes_the_node_unknown(cluster, scripted):
    scanned = json.loads(numawatch("scan", *scripted.flags, "-o", "json").stdout)
    (state,) = (each for each in scanned["attributes"] if each["name"] == STATE)
    state["value"] = state["value"][:100]
    cluster.api.apply(scanned)

    status, answer = fit(guaranteed("any"), "-A", "--kubeconfig", cluster.kubeconfig)

    assert (status, answer["admitted"]) == (2, None)
    assert "is damaged" in answer["cause"]


def test_a_refusal_that_shows_only_as_a_start_time_holds_nothing_back(scripted, start_agent):
    """A newly started kubelet reports its refusals so."""
    app = container("app", {"cpu": 2, "memory": "1Gi"})
    scripted.api.create(pod("refused", app, spec={"nodeName": scripted.name}))
    started = {"phase": "Pending", "startTime": "2025-01-01T00:00:00Z"}
    scripted.api.patch(f"{pod_path('refused')}/status", {"status": started})

    start_agent(scripted, "--configz=off").wait_until_ready()

    scripted.set_pods([listed_pod("refused", cpus=[1, 2]), listed_pod("static", cpus=[8])])
    wait_equal(lambda: available(scripted.nrt()), [7, 7])


def test_with_both_managers_off_plugins_get_their_time_after_the_start(cluster, start_agent):
    with ScriptedKubelet(
        cluster, config={"cpuManagerPolicy": "none", "memoryManagerPolicy": "None"}
    ) as node:
        offered = {"devices": node.replies["GetAllocatableResources"]["devices"]}
        node.replies["GetAllocatableResources"] = offered
        node.api.create(pod("web", spec={"nodeName": node.name}))
        node.api.patch(f"{pod_path('web')}/status", {"status": {"phase": "Running"}})
        node.set_pods([listed_pod("web")])
        agent = start_agent(node, "--poll-interval=200ms", "--configz=off")
        agent.wait_until_ready()
        last_good = version(node.nrt())

        node.stop()
        node.replies |= {"GetAllocatableResources": {}, "List": {}}
        node.start()
        agent.wait_for_errors("kubelet_starting", 1)
        stays(lambda: version(node.nrt()), last_good, seconds=5.5)
        node.set_pods([listed_pod("web")])
        agent.wait_for_scans(2)
        node.replies["GetAllocatableResources"] = offered

        agent.wait_until_ready()
        assert version(node.nrt()) == last_good
