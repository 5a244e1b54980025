"""The commands as they run away from a real kubelet's node, through the API server."""

import json
import re

import pytest

from lab import (
    NODES,
    Agent,
    Kubelet,
    Machine,
    container,
    guaranteed,
    numawatch,
    pod,
    wait_for_truth,
    wait_until,
)
from lab.access import user_with
from lab.api import says_ready
from lab.cluster import agent_pod_path
from lab.kubelet import UNALIGNED
from lab.lending import Usage
from lab.peers import RTE_ON_OPENSHIFT

AGENT_POD = agent_pod_path("worker-0")


def ask(node, *arguments, manifest=None, kubeconfig=None):
    """The exit status, the JSON result and standard error."""
    flags = ["--kubeconfig", kubeconfig or node.cluster.kubeconfig]
    flags += [] if arguments[0] == "capture" else ["-o", "json"]
    flags += ["-f", "-"] if manifest else []
    done = numawatch(*arguments, *flags, stdin=json.dumps(manifest), check=False)
    return done.returncode, json.loads(done.stdout or "null"), done.stderr


def fit(node, manifest, *flags, **options):
    """The exit status and the result. The manifest is named as version 0.1 took it too."""
    flags = ("--kubeconfig", options.get("kubeconfig", node.cluster.kubeconfig), *flags)
    done = numawatch("fit", "-", *flags, "-o", "json", stdin=json.dumps(manifest), check=False)
    return done.returncode, json.loads(done.stdout) if done.stdout else done.stderr


def top(node, *flags):
    return numawatch("top", "--kubeconfig", node.cluster.kubeconfig, *flags)


@pytest.fixture(scope="class")
def agent(shared_cluster):
    """Two pods of 6 CPUs run, so zone 0 has 1 free and zone 1 has 2."""
    shared_cluster.reset()
    shared_cluster.install_manifests()
    with Kubelet(shared_cluster) as kubelet, Agent(kubelet, *Usage(kubelet).flags) as started:
        kubelet.run(guaranteed("first", cpu=6))
        kubelet.run(guaranteed("second", cpu=6))
        kubelet.api.patch(kubelet.path, {"metadata": {"labels": {"pool": "fast"}}})
        kubelet.api.post(NODES, {"metadata": {"name": "control"}})
        wait_until(lambda: says_ready(kubelet.api.get(AGENT_POD)), "the agent's pod to be ready")
        wait_for_truth(started)
        yield started


class TestOnOneCluster:
    """The last two tests fill the node and end its agent."""

    @pytest.fixture
    def node(self, agent):
        return agent.node

    def test_every_command_takes_a_node_by_the_same_flag(self, node):
        def both(*command, **options):
            places = (["--node", node.name], node.flags)
            return [ask(node, *command, *place, **options)[:2] for place in places]

        remote, local = both("scan")
        assert remote == local and remote[0] == 0
        remote, local = both("fit", manifest=guaranteed("new", cpu=3))
        assert remote == local and remote[0] == 1
        (_, remote), (_, local) = both("capture")
        assert all(remote[part] == local[part] for part in ("machine", "listed", "checkpoints"))
        assert remote["pods"] and remote["node"] and remote["cgroups"]

        results = {
            command: ask(node, command, "--node", node.name)
            for command in ("top", "doctor", "explain", "evict")
        }
        assert [status for status, _, _ in results.values()] == [0] * 4, results
        assert len(results["top"][1]["nodes"][0]["pods"]) == 2
        assert {"cpu-manager", "objects"} <= {f["check"] for f in results["doctor"][1]["findings"]}
        assert results["explain"][1]["source"] == "cgroup-v2"
        assert (results["evict"][1]["node"], results["evict"][1]["hold"]) == (node.name, None)
        assert ask(node, "scan", "--node", node.name, "--diff")[0] == 0

    @pytest.mark.parametrize("command", ["scan", "capture", "top", "doctor", "explain", "evict"])
    def test_a_mistyped_node_is_an_error(self, node, command):
        status, result, message = ask(node, command, "--node", "wroker-0")

        assert (status, result) == (2, None)
        assert 'there is no node "wroker-0"' in message

    @pytest.mark.parametrize(
        "words",
        [
            "scan --node other --kubelet-dir /elsewhere",
            "top --namespace shop",
            "top --topology-manager-policy restricted",
            "doctor cluster --configz off",
            "fit --pod first -A --sysfs /elsewhere",
        ],
    )
    def test_a_flag_that_means_nothing_from_afar_is_refused(self, node, words):
        *_, flag, _ = arguments = words.split()

        status, _, message = ask(node, *arguments)

        assert status == 2 and f"{flag} has no effect" in message

    def test_a_selector_picks_the_nodes_that_fit_asks(self, node):
        status, answer = fit(node, guaranteed("new", cpu=2), "-l", "pool=fast")

        assert status == 0
        assert [each["name"] for each in answer["workloads"][0]["nodes"]] == [node.name]

    def test_version_shows_each_agents(self, node):
        ours = numawatch("--version").stdout.split()[1]

        status, result, _ = ask(node, "version")

        assert (status, result["version"]) == (0, ours)
        assert result["agents"] == [{"version": ours, "nodes": [node.name]}]
        assert ask(node, "version", "-l", "pool!=fast")[1]["agents"] == []

    def test_a_running_pod_keeps_its_cpus_from_a_new_copy(self, node):
        status, answer, _ = ask(node, "fit", "--pod", "second")

        assert (status, answer["reason"]) == (1, UNALIGNED)
        assert answer["workloads"][0]["status"] == "Running on worker-0, in NUMA 1 with CPUs 8-13"

    @pytest.mark.parametrize("place", [["--node", "worker-0"], ["-A"]])
    def test_another_policy_changes_the_verdict(self, node, place):
        split = guaranteed("new", cpu=3)

        assert fit(node, split, *place)[0] == 1
        assert fit(node, split, *place, "--topology-manager-policy=best-effort")[0] == 0

    def test_a_reservation_that_the_kubelet_does_not_have_is_refused(self, node, tmp_path):
        file = tmp_path / "config.yaml"
        reserving = "reservedSystemCPUs: 0-3,8-11"
        file.write_text(re.sub("reservedSystemCPUs.*", reserving, node.config_file.read_text()))

        for place in (node.flags, ["--node", node.name], ["-A"]):
            status, message = fit(node, guaranteed("new"), *place, "--kubelet-config", file)
            assert status == 2 and "error: --kubelet-config" in message, message

    def test_without_the_pods_there_is_no_yes(self, node):
        with user_with(node.cluster, ["list"], ["nodes", "noderesourcetopologies"]) as viewer:
            status, answer = fit(node, guaranteed("new", cpu=2), kubeconfig=viewer)
            refused = fit(node, guaranteed("new", cpu=9), kubeconfig=viewer)[0]

        assert (status, answer["admitted"], refused) == (2, None, 1)

    def test_top_shows_what_is_stranded(self, node):
        (shown,) = ask(node, "top", "-l", "pool=fast")[1]["nodes"]

        assert shown["stranded"]["cpu"] == 1
        assert re.search(r"^worker-0 +stranded +1 ", top(node).stdout, re.MULTILINE)

    def test_a_node_full_of_burstable_pods_is_full(self, node):
        node.run(pod("web", container(requests={"cpu": 3})))
        new = guaranteed("new", cpu=2)

        status, answer = fit(node, new, "-A")
        pages = [top(node, *flags).stdout for flags in ([], [node.name])]

        assert (status, answer["reason"], node.admit(new)) == (1, "OutOfcpu", "OutOfcpu")
        assert all(re.search(r"all +(cpu +)?█{10} +0/15", page) for page in pages), pages
        node.delete("web")

    def test_a_dead_agents_object_is_never_current(self, node, agent):
        small = guaranteed("small", cpu=2)
        wait_until(lambda: fit(node, small, "-A")[0] == 0, "room for the pod")
        agent.process.kill()
        node.run(guaranteed("unseen", cpu=2))

        for place in (["-A"], ["--node", node.name]):
            status, answer = fit(node, guaranteed("new", cpu=1), *place)
            assert (status, answer["admitted"]) == (2, None)
            assert "out of date" in answer["cause"]
        for flags in ([], [node.name]):
            assert "stale" in top(node, *flags).stdout

        node.delete("unseen")
        node.api.patch(AGENT_POD, {"metadata": {"labels": None}})
        assert "no agent" in top(node).stderr


def test_a_drop_in_pod_answers_for_its_node(kubelet, start_exporter):
    """RTE's rights show it no pods, so the command adds them with its own."""
    kubelet.run(guaranteed("db", cpu=4), pod("web", container(requests={"cpu": 10})))
    start_exporter(kubelet, RTE_ON_OPENSHIFT).wait_for_nrt()

    (shown,) = ask(kubelet, "top", kubelet.name)[1]["nodes"]
    status, answer = fit(kubelet, guaranteed("new", cpu=2), "--node", kubelet.name)

    assert [held["name"] for held in shown["pods"]] == ["db"]
    assert (status, answer["reason"]) == (1, "OutOfcpu")


def test_part_of_a_core_is_refused_on_the_cluster_too(start_kubelet, start_agent):
    options = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
    kubelet = start_kubelet(Machine.uniform(threads=2), options)
    wait_for_truth(start_agent(kubelet))
    wait_until(lambda: says_ready(kubelet.api.get(AGENT_POD)), "the agent's pod to be ready")
    odd = guaranteed("odd", cpu=5)

    status, answer = fit(kubelet, odd, "-A")

    assert (status, answer["reason"]) == (1, kubelet.admit(odd))
