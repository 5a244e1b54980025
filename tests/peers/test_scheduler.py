"""The real NodeResourceTopologyMatch plugin, with the shipped configuration, on our objects.

NUMAWATCH_SCHEDULER=PROGRAM tests/run e2e tests/peers/test_scheduler.py
"""

import json
import os

import pytest

from lab import (
    REPOSITORY,
    Machine,
    Process,
    attributes,
    available,
    guaranteed,
    load_manifests,
    pod_path,
    wait_equal,
    wait_until,
)
from lab.lending import SHORT_TIMERS, Usage, chart_rights, reclaimed, supply
from lab.verdicts import PODS

EXAMPLE = REPOSITORY / "manifests/scheduler"
PATIENCE = 240


class Scheduler:
    """The example in manifests/scheduler, with its account and configuration, as a process."""

    def __init__(self, kubelet, strategy=None):
        program = os.environ.get("NUMAWATCH_SCHEDULER")
        assert program, "set NUMAWATCH_SCHEDULER to a kube-scheduler that has the plugin"
        (config,) = load_manifests(EXAMPLE / "config.yaml")
        (profile,) = config["profiles"]
        self.name = profile["schedulerName"]
        self.api = kubelet.api

        cluster = kubelet.cluster
        cluster.kubectl("apply", "--kustomize", EXAMPLE)
        self.api.delete(f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{self.name}")
        token = cluster.token(self.name, "kube-system")
        kubeconfig = cluster.write_kubeconfig(kubelet.root / "scheduler.kubeconfig", token)
        config["clientConnection"] = {"kubeconfig": str(kubeconfig)}
        if strategy:
            profile["pluginConfig"][0]["args"]["scoringStrategy"]["type"] = strategy
        file = kubelet.root / "scheduler.json"
        file.write_text(json.dumps(config))

        flags = ["--secure-port=0", "--pod-max-in-unschedulable-pods-duration=5s", "-v=4"]
        self.process = Process(kubelet.root / "scheduler.log", [program, "--config", file, *flags])
        self.process.start()

    def submit(self, name, cpu):
        manifest = guaranteed(name, cpu)
        manifest["spec"]["schedulerName"] = self.name
        self.api.create(manifest)

    def fates(self):
        """For each pod: its phase, or why the kubelet or the plugin turned it away."""
        assert self.process.running, self.process.tail()
        return {pod["metadata"]["name"]: fate(pod["status"]) for pod in self.api.items(PODS)}

    def wait_for(self, **fates):
        wait_equal(self.fates, fates, timeout=PATIENCE)


def fate(status):
    refusals = (condition.get("message", "") for condition in status.get("conditions", []))
    if any("cannot align container" in refusal for refusal in refusals):
        return "fits no zone"
    return status.get("reason", status["phase"])


@pytest.fixture
def start_scheduler(start_agent, cleanup):
    """Once each node's object exists: the plugin's cache would never load a later one."""

    def start(*kubelets, strategy=None):
        for kubelet in kubelets:
            start_agent(kubelet, "--detail-listen=off").wait_for_nrt()
        scheduler = Scheduler(kubelets[0], strategy)
        cleanup.callback(scheduler.process.kill)
        return scheduler

    return start


def test_a_pod_that_fits_the_node_but_no_zone_stays_pending(kubelet, start_scheduler):
    scheduler = start_scheduler(kubelet)

    scheduler.submit("wide", cpu=9)
    scheduler.submit("narrow", cpu=6)

    scheduler.wait_for(wide="fits no zone", narrow="Running")
    assert "nodeName" not in kubelet.api.get(pod_path("wide"))["spec"]


def test_a_burst_fills_both_zones_and_the_kubelet_rejects_none(kubelet, start_scheduler):
    """The node has 15 CPUs, so a scheduler blind to zones sends a fifth pod to its rejection."""
    scheduler = start_scheduler(kubelet)

    for number in range(6):
        scheduler.submit(f"burst-{number}", cpu=3)

    settled = ["Running"] * 4 + ["fits no zone"] * 2
    wait_equal(lambda: sorted(scheduler.fates().values()), settled, timeout=PATIENCE)
    wait_equal(lambda: available(kubelet.nrt()), [1, 2])
    # The rest have now been judged on the final figures too, if this one has.
    scheduler.submit("last", cpu=2)
    wait_equal(lambda: available(kubelet.nrt()), [1, 0], timeout=PATIENCE)
    assert sum("nodeName" in pod["spec"] for pod in kubelet.api.items(PODS)) == 5


def test_the_cache_resyncs_on_our_fingerprint(kubelet, start_scheduler):
    """Until it does, the cache charges the first pod to both zones and the second fits neither."""
    scheduler = start_scheduler(kubelet)
    scheduler.submit("first", cpu=7)
    scheduler.wait_for(first="Running")
    wait_equal(lambda: available(kubelet.nrt()), [0, 8])
    fingerprint = attributes(kubelet.nrt())["nodeTopologyPodsFingerprint"]

    scheduler.submit("second", cpu=8)

    scheduler.wait_for(first="Running", second="Running")
    log = scheduler.process.log()
    assert f'fingerprint="{fingerprint}" onlyExclusiveResources=true' in log
    assert 'reason="resynced"' in log


@pytest.mark.parametrize("strategy", [None, "LeastNUMANodes"])
def test_scoring_survives_a_machine_with_sparse_node_ids(start_kubelet, start_scheduler, strategy):
    """Both strategies index by zone number. Scores are only computed when two nodes fit."""
    sparse = start_kubelet(Machine.uniform([0, 8], cpus=16), name="sparse")
    dense = start_kubelet(name="dense")
    scheduler = start_scheduler(sparse, dense, strategy=strategy)
    assert [attributes(zone)["kernelNodeId"] for zone in sparse.nrt()["zones"]] == ["0", "8"]

    scheduler.submit("anywhere", cpu=2)
    scheduler.wait_for(anywhere="Running")
    assert "feasibleNodes=2" in scheduler.process.log()

    scheduler.submit("only-zone-8", cpu=16)
    scheduler.wait_for(anywhere="Running", **{"only-zone-8": "Running"})
    wait_equal(lambda: available(sparse.nrt())[1], 0)


def test_an_object_that_is_newer_than_the_scheduler_needs_a_restart(kubelet, start_agent, cleanup):
    """The plugin's limit, which docs/scheduler.md warns of."""
    early = Scheduler(kubelet)
    cleanup.callback(early.process.kill)
    early.submit("started", cpu=1)
    early.wait_for(started="Running")
    start_agent(kubelet).wait_for_nrt()

    early.submit("before", cpu=9)
    early.wait_for(started="Running", before="TopologyAffinityError")

    early.process.kill()
    restarted = Scheduler(kubelet)
    cleanup.callback(restarted.process.kill)
    restarted.submit("after", cpu=9)
    restarted.wait_for(started="Running", before="TopologyAffinityError", after="fits no zone")


def test_lending_disturbs_neither_the_filter_nor_the_cache(kubelet, start_agent, cleanup):
    """The zones carry their supply, and a running pod has resources that no zone lists."""
    usage = Usage(kubelet)
    cleanup.enter_context(chart_rights(kubelet.cluster, advertise=True))
    start_agent(kubelet, "--eviction=dry-run", "--advertise-reclaimed", *usage.flags, *SHORT_TIMERS)
    wait_until(lambda: supply(kubelet.nrt()), "the supply")
    scheduler = Scheduler(kubelet)
    cleanup.callback(scheduler.process.kill)
    borrower = reclaimed("borrower", memory="20Gi")  # more than either zone lends
    borrower["spec"]["schedulerName"] = scheduler.name

    kubelet.api.create(borrower)
    scheduler.submit("wide", cpu=9)
    scheduler.wait_for(borrower="Running", wide="fits no zone")
    kubelet.api.delete(pod_path("wide"))
    scheduler.submit("first", cpu=7)
    scheduler.wait_for(borrower="Running", first="Running")
    scheduler.submit("second", cpu=8)

    scheduler.wait_for(borrower="Running", first="Running", second="Running")
    assert 'reason="resynced"' in scheduler.process.log()
    wait_equal(lambda: supply(kubelet.nrt(), "reclaimedMillicpu"), [0, 0])
