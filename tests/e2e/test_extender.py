"""The chart's scheduler and the extender, with the chart's rights, before one real kubelet.

Its zones have 7 and 8 CPUs to give.
"""

import json
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from lab import Agent, Kubelet, available, guaranteed, pod, pod_path, wait_equal, wait_until
from lab.faults import EVENTS
from lab.scheduler import LEASE, Extender, Scheduler, scheduled, why_pending
from lab.verdicts import PODS, is_bound, refusal

UNALIGNED = "1 numawatch: no NUMA alignment for the pod (TopologyAffinityError)"


@pytest.fixture(scope="module")
def shared_site(shared_cluster):
    cluster = shared_cluster
    cluster.reset()
    cluster.install_manifests()
    cluster.api.delete(LEASE)
    with ExitStack() as stack:
        extender = stack.enter_context(Extender(cluster))
        scheduler = stack.enter_context(Scheduler(cluster, extender, {}))
        kubelet = stack.enter_context(Kubelet(cluster))
        agent = stack.enter_context(Agent(kubelet, "--detail-listen=off"))
        extender.wait_until_ready()
        kubelet.wait_for_agent_pod()
        # A pod that fits nowhere is not woken, and so keeps the first reason that it is given.
        probe = cluster.api.post(f"{PODS}?dryRun=All", scheduled(guaranteed("probe", cpu=9)))
        wait_until(
            lambda: "no NUMA alignment" in json.dumps(extender.filter(probe, kubelet.name)),
            "the extender to judge the node",
        )
        yield SimpleNamespace(
            api=cluster.api, kubelet=kubelet, agent=agent, extender=extender, scheduler=scheduler
        )


@pytest.fixture
def site(shared_site):
    shared_site.api.delete(PODS, grace=0)
    wait_equal(lambda: available(shared_site.kubelet.nrt()), [7, 8])
    yield shared_site
    print(shared_site.extender.process.tail(), shared_site.scheduler.process.tail(), sep="\n")


def submit(site, name, cpu, **spec):
    manifest = scheduled(guaranteed(name, cpu))
    manifest["spec"] |= spec
    return site.api.create(manifest)


def wait_until_turned_away(site, name, message=UNALIGNED):
    def is_turned_away():
        assert message in why_pending(site.api.get(pod_path(name)))
        return True

    wait_until(is_turned_away, f"{name} to be turned away")


def test_the_charts_scheduler_places_what_fits_a_zone_and_says_why_the_rest_waits(site):
    submit(site, "wide", cpu=9)
    # Once "narrow" is placed, the scheduler itself refuses "wide" before the extender is asked.
    wait_until_turned_away(site, "wide")
    submit(site, "narrow", cpu=8)
    site.api.create(scheduled(pod("plain")))

    site.kubelet.wait_for_phase("narrow", "Running")
    site.kubelet.wait_for_phase("plain", "Running")
    assert not is_bound(site.api.get(pod_path("wide")))
    assert site.api.get(LEASE)["spec"]["holderIdentity"]
    assert "forbidden" not in site.scheduler.process.log()
    wait_until(
        lambda: any(UNALIGNED in event.get("message", "") for event in site.api.items(EVENTS)),
        "the scheduler's Event",
    )
    assert site.extender.metric("numawatch_extender_binds_total", result="unjudged") == 1


def test_a_deployment_that_does_not_fit_makes_no_failed_pod(site, cleanup):
    template = scheduled(guaranteed("", cpu=5))
    template["spec"]["restartPolicy"] = "Always"
    labels = {"app": "wide"}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "wide"},
        "spec": {
            "replicas": 3,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": template["spec"]},
        },
    }
    for kind in ("replicasets", "deployments"):
        cleanup.callback(site.api.delete, f"/apis/apps/v1/namespaces/default/{kind}")
    cleanup.enter_context(site.kubelet.cluster.controllers("deployment", "replicaset"))

    site.api.create(deployment)

    def fates():
        pods = site.api.items(PODS)
        return sorted((p["status"]["phase"], UNALIGNED in why_pending(p)) for p in pods)

    wait_equal(fates, [("Pending", True), ("Running", False), ("Running", False)])


@pytest.mark.parametrize("restarts", [False, True])
def test_a_pod_is_woken_when_the_object_shows_room_after_the_schedulers_own_retry(site, restarts):
    site.kubelet.run(guaranteed("first", cpu=4), guaranteed("second", cpu=5))
    wait_equal(lambda: available(site.kubelet.nrt()), [3, 3])
    submit(site, "waiting", cpu=6)
    wait_until_turned_away(site, "waiting")

    def filters():
        return site.extender.metric("numawatch_extender_unplaced_total")

    with site.agent.process.frozen():
        before = filters()
        site.kubelet.delete("first", grace=0)
        wait_until(lambda: filters() > before and site.scheduler.asleep(), "a retry in vain")
        if restarts:
            site.extender.process.kill()
    if restarts:
        wait_equal(lambda: available(site.kubelet.nrt()), [7, 3])
        site.extender.process.start()

    woken = site.kubelet.wait_for_phase("waiting", "Running")
    assert "numawatch.io/woken-at" in woken["metadata"]["annotations"]


def test_a_bind_that_waits_is_dropped_when_the_scheduler_hangs_up(site):
    """A scheduler that lost its Lease must bind nothing behind the new leader's back."""
    elsewhere = {"schedulerName": "none"}
    first, second = submit(site, "first", 7, **elsewhere), submit(site, "second", 8, **elsewhere)
    third = submit(site, "third", 2, **elsewhere)

    def assumed():
        return site.extender.metric("numawatch_extender_assumed_pods")

    with site.agent.process.frozen():
        assert site.extender.bind(first, site.kubelet.name) == ""
        assert site.extender.bind(second, site.kubelet.name) == ""
        names = {"PodName": "third", "PodNamespace": "default", "Node": site.kubelet.name}
        body = json.dumps(names | {"PodUID": third["metadata"]["uid"]})
        with socket.create_connection(("127.0.0.1", site.extender.verbs_port)) as connection:
            head = f"POST /bind HTTP/1.1\r\nHost: lab\r\nContent-Length: {len(body)}\r\n\r\n"
            connection.sendall((head + body).encode())
            wait_equal(assumed, 3)
        wait_equal(assumed, 2)

    assert site.extender.metric("numawatch_extender_binds_total", result="timed_out") == 0
    assert "TopologyAffinityError" in site.extender.bind(third, site.kubelet.name)
    assert not is_bound(site.api.get(pod_path("third")))


@pytest.fixture
def crowded(site, cleanup):
    """Each zone has a small pod of the lowest priority, and a large one of a higher."""
    for name, value in (("low", 1), ("middle", 2), ("high", 3)):
        kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        created = site.api.create(kind | {"metadata": {"name": name}, "value": value})
        cleanup.callback(site.api.delete, site.api.path_of(kind | created))
    pods = [("low-0", 3), ("middle-0", 4), ("low-1", 3), ("middle-1", 5)]
    for name, cpu in pods:
        manifest = guaranteed(name, cpu)
        manifest["spec"]["priorityClassName"] = name.partition("-")[0]
        site.kubelet.run(manifest)
    wait_equal(lambda: available(site.kubelet.nrt()), [0, 0])
    return site


def survivors(site):
    pods = site.api.items(PODS)
    assert not any(map(refusal, pods))
    return {p["metadata"]["name"] for p in pods if "deletionTimestamp" not in p["metadata"]}


def test_preemption_kills_nobody_if_no_zone_can_be_freed(crowded):
    """The two small pods make room on the node, and in no zone."""
    before = survivors(crowded)

    submit(crowded, "preemptor", cpu=6, priorityClassName="middle")

    wait_until_turned_away(crowded, "preemptor", "no candidate node for preemption")
    assert survivors(crowded) == before | {"preemptor"}


def test_preemption_frees_a_whole_zone_unless_a_budget_may_forbid_it(crowded):
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "guard"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}},
    }
    crowded.api.create(budget)
    submit(crowded, "held", cpu=6, priorityClassName="high")
    wait_until_turned_away(crowded, "held", "no candidate node for preemption")
    crowded.api.delete(pod_path("held"))
    crowded.api.delete(crowded.api.path_of(budget))

    submit(crowded, "preemptor", cpu=6, priorityClassName="high")

    crowded.kubelet.wait_for_phase("preemptor", "Running")
    assert len(survivors(crowded) & {"middle-0", "middle-1"}) == 1
