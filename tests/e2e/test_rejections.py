"""The agent's record of the pods that a kubelet rejects, and the commands that read it."""

import json

import pytest

from lab import (
    ApiError,
    container,
    guaranteed,
    numawatch,
    pod,
    pod_path,
    stays,
    wait_equal,
    wait_until,
)
from lab.diagnosis import doctor
from lab.kubelet import UNALIGNED

REJECTIONS = "numawatch_admission_rejections_total"
MISPREDICTIONS = "numawatch_admission_mispredictions_total"
THEN = "needs 5 CPUs in one zone; node-0 had 3 free"


def events(cluster):
    """Ours on pods, by the pod's name."""
    selector = "reportingComponent=numawatch,involvedObject.kind=Pod"
    ours = cluster.api.items(f"/api/v1/events?fieldSelector={selector}")
    by_pod = {event["involvedObject"]["name"]: event for event in ours}
    assert len(by_pod) == len(ours)
    return by_pod


def replica(number):
    manifest = guaranteed(f"web-{number}", cpu=4)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web"}
    manifest["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return manifest


@pytest.fixture
def agent(kubelet, cluster, start_agent):
    """Its node has 3 CPUs free in zone 0, and 2 in zone 1."""
    cluster.create_namespace("bank")
    cluster.create_namespace("shop")
    started = start_agent(kubelet)
    kubelet.wait_for_agent_pod()
    kubelet.run(guaranteed("vault", cpu=4, namespace="bank"), guaranteed("db", cpu=6))
    started.wait_until_ready()
    return started


def test_a_rejection_keeps_the_figures_of_its_moment_after_room_comes_free(agent, cluster):
    kubelet, laptop = agent.node, ("--kubeconfig", cluster.kubeconfig)
    assert kubelet.admit(guaranteed("late", cpu=5, namespace="shop")) == UNALIGNED
    kubelet.delete("db", grace=0)
    wait_until(lambda: "default/db" not in kubelet.listed(), "room to come free")
    kubelet.run(guaranteed("admitted", cpu=1))
    wait_equal(lambda: agent.metric(REJECTIONS, reason=UNALIGNED), 1)

    ((name, event),) = events(cluster).items()
    assert (name, event["metadata"]["namespace"], event["type"]) == ("late", "shop", "Warning")
    assert event["message"] == f"{UNALIGNED}: container app {THEN}, node-1 had 2"
    assert agent.metric(MISPREDICTIONS) == 0

    saved = numawatch("capture", "--pod", "shop/late", *laptop).stdout
    for found in (
        doctor("pod", "shop/late", *laptop),
        doctor("pod", "late", "-n", "shop", *kubelet.flags, "--kubeconfig", agent.kubeconfig),
        doctor("pod", "shop/late", "--from", "-", stdin=saved),
    ):
        assert found.faults == {("problem", "rejected")}
        assert f"{THEN} (bank/vault held 4), node-1 had 2 (db held 6)" in found.about("rejected")
    fit = numawatch("fit", "--pod", "shop/late", *laptop, "-o", "json", check=False)
    (answer,) = json.loads(fit.stdout)["workloads"]
    assert (fit.returncode, answer["reason"]) == (1, UNALIGNED)
    assert "node-1 has 2" in answer["cause"] and answer["admittedNow"] and answer["asOf"]
    assert numawatch("fit", "--pod", "shop/late", "-A", *laptop, check=False).returncode != 1

    kubelet.delete("late", "shop")
    assert THEN in doctor("pod", "shop/late", "--node", kubelet.name, *laptop).about("rejected")
    assert agent.get("/rejections/shop/late")[0] == 404


def test_in_a_burst_the_figures_count_just_the_pods_that_came_before(agent, cluster):
    for name, cpus in (("a", 1), ("b", 1), ("c", 1), ("late", 5), ("d", 1)):
        agent.node.create(guaranteed(name, cpu=cpus))
    wait_until(lambda: "late" in events(cluster), "the Event")
    assert events(cluster)["late"]["message"].endswith("node-0 had 0 free, node-1 had 2")


def test_a_storm_is_counted_in_full_and_once_and_doctor_names_its_owner(
    agent, cluster, start_agent
):
    kubelet, laptop = agent.node, ("--kubeconfig", cluster.kubeconfig)
    kubelet.run(pod("crashed", container(run_seconds=0, exit_code=1)))
    kubelet.wait_for_phase("crashed", "Failed")
    for number in range(60):
        kubelet.create(replica(number))
    wait_equal(lambda: agent.metric(REJECTIONS), 60)
    assert len(events(cluster)) == 10 and agent.metric(MISPREDICTIONS) == 0

    agent.process.kill()
    assert kubelet.admit(guaranteed("unseen", cpu=5)) == UNALIGNED
    successor = start_agent(kubelet)
    wait_until(lambda: "unseen" in events(cluster), "the Event for the time between")
    successor.wait_until_ready()
    assert kubelet.admit(guaranteed("seen", cpu=5)) == UNALIGNED
    wait_until(lambda: "seen" in events(cluster), "the next Event")
    wait_equal(lambda: successor.metric(REJECTIONS), 2)
    assert len(events(cluster)) == 12 and "no figures" in events(cluster)["unseen"]["message"]
    assert ("warning", "cause") in doctor("pod", "web-0", *laptop).faults

    pile = f"{kubelet.name} rejected 60 pods of ReplicaSet default/web with {UNALIGNED}"
    for found in (doctor("cluster", *laptop), doctor("node", *kubelet.flags, *laptop)):
        assert ("problem", "rejected") in found.faults
        assert found.about("rejected").count(pile) == 1 and "crashed" not in found.about("rejected")
    cluster.kubectl(*found.about("rejected").split("`")[3].split()[1:], "--wait=false")
    wait_until(lambda: not doctor("cluster", *laptop).about("rejected"), "the fix to work")


def test_agents_that_overlap_or_follow_each_other_count_a_storm_once(agent, cluster, start_agent):
    kubelet, second = agent.node, start_agent(agent.node)
    second.wait_until_ready()
    for number in range(30):
        kubelet.create(replica(number))
    wait_equal(lambda: agent.metric(REJECTIONS), 30)
    stays(lambda: second.metric(REJECTIONS), 0, 0.5)

    agent.process.kill()
    assert kubelet.admit(replica(30)) == UNALIGNED
    wait_equal(lambda: second.metric(REJECTIONS), 1)

    second.process.kill()
    for name in events(cluster):
        kubelet.delete(name, grace=0)
    third = start_agent(kubelet)
    third.wait_until_ready()
    assert kubelet.admit(guaranteed("seen", cpu=5)) == UNALIGNED
    wait_until(lambda: "seen" in events(cluster), "the next Event")
    wait_equal(lambda: third.metric(REJECTIONS), 1)
    assert len(events(cluster)) == 11


def test_a_rejection_that_the_model_would_not_have_made_is_reported(scripted, start_agent, cluster):
    """No real kubelet will do this on request."""
    api = cluster.api
    allocatable = {"cpu": "15", "memory": "30Gi", "pods": "110"}
    api.patch(f"{scripted.path}/status", {"status": {"allocatable": allocatable}})
    agent = start_agent(scripted)
    agent.wait_until_ready()
    for name, reason in (("picky", "NodeAffinity"), ("small", UNALIGNED)):
        manifest = guaranteed(name, cpu=1)
        api.create(manifest | {"spec": manifest["spec"] | {"nodeName": scripted.name}})
        status = {"phase": "Failed", "reason": reason, "message": "Pod was rejected: no"}
        api.patch(f"{pod_path(name)}/status", {"status": status})
    # A DaemonSet's controller is as quick.
    api.delete(pod_path("picky"), 0)

    wait_equal(lambda: agent.metric(REJECTIONS), 2)

    assert agent.metric(MISPREDICTIONS) == 1, events(cluster)["small"]["message"]
    agent.wait_for_log("WARN.*default/small .*would have admitted it")
    on_the_node = doctor("pod", "small", *scripted.flags, "--kubeconfig", agent.kubeconfig)
    assert ("warning", "model") in on_the_node.faults

    as_agent = cluster.api_as(agent.token_file.read_text())
    forged = events(cluster)["small"] | {"metadata": {"generateName": "forged-"}}

    def is_refused():
        try:
            as_agent.post("/api/v1/namespaces/default/events", forged | {"source": {"host": "b"}})
        except ApiError as error:
            return "only in its own name" in str(error)

    wait_until(is_refused, "the policy to refuse an Event in another node's name")
