"""The reclaimed resources on the Node, with the real scheduler and kubelet."""

import pytest

from lab import GIB, Process, guaranteed, numawatch, pod_path, program, quantity, wait_equal
from lab.lending import (
    RECLAIMED_CPU,
    RECLAIMED_MEMORY,
    SHORT_TIMERS,
    Usage,
    chart_rights,
    reclaimed,
)

IDLE = [12_000, int(14.75 * GIB * 0.8) + 12 * GIB]


def advertised(node):
    status = node.api.get(node.path)["status"]
    capacity, allocatable = (
        [quantity(amounts[name]) for name in (RECLAIMED_CPU, RECLAIMED_MEMORY) if name in amounts]
        for amounts in (status["capacity"], status["allocatable"])
    )
    return capacity if capacity == allocatable else (capacity, allocatable)


def schedule(node, manifest):
    """The new pod's phase once it has one, or why the scheduler found no node for it."""
    node.api.create(manifest)
    return lambda: fate(node, manifest["metadata"]["name"])


def fate(node, name):
    status = node.api.get(pod_path(name))["status"]
    refusals = (condition.get("message", "") for condition in status.get("conditions", []))
    is_short = any(f"Insufficient {RECLAIMED_MEMORY}" in refusal for refusal in refusals)
    return "no room" if is_short else status.get("reason", status["phase"])


@pytest.fixture
def start_advertiser(kubelet, start_agent, cluster):
    usage = Usage(kubelet)
    with chart_rights(cluster, advertise=True):
        yield lambda: start_agent(kubelet, "--advertise-reclaimed", *usage.flags, *SHORT_TIMERS)


@pytest.fixture
def scheduler(cluster, cleanup):
    flags = [f"--kubeconfig={cluster.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    process = Process(cluster.dir / "scheduler.log", [program("kube-scheduler"), *flags])
    cleanup.callback(process.kill)
    process.start()


def test_pods_are_scheduled_while_there_is_supply_and_outlive_the_agent(
    scheduler, kubelet, start_advertiser
):
    first = schedule(kubelet, reclaimed("first", memory="20Gi"))
    wait_equal(first, "no room")

    agent = start_advertiser()
    wait_equal(lambda: advertised(kubelet), IDLE)
    wait_equal(first, "Running")

    # The supply falls to 15Gi, which is less than what has been promised.
    kubelet.run(guaranteed("owner", cpu=8, memory="11Gi"))
    wait_equal(lambda: advertised(kubelet), [5600, 20 * GIB])
    # The scheduler may trail: the label keeps it from judging by an older Node.
    kubelet.api.patch(kubelet.path, {"metadata": {"labels": {"supply": "fallen"}}})
    second = reclaimed("second")
    second["spec"]["nodeSelector"] = {"supply": "fallen"}
    wait_equal(schedule(kubelet, second), "no room")

    assert agent.process.stop() == 0
    wait_equal(lambda: advertised(kubelet), [])
    kubelet.restart()
    kubelet.run(guaranteed("after-the-restart", cpu=1))
    assert (first(), fate(kubelet, "second")) == ("Running", "no room")


def test_the_offer_is_restored_when_zeroed_and_withdrawn_while_unknown(kubelet, start_advertiser):
    agent = start_advertiser()
    wait_equal(lambda: advertised(kubelet), IDLE)
    kubelet.run(reclaimed("job"))

    zeros = {RECLAIMED_CPU: "0", RECLAIMED_MEMORY: "0"}
    kubelet.api.patch(f"{kubelet.path}/status", {"status": {"capacity": zeros}})
    wait_equal(lambda: advertised(kubelet), IDLE)

    kubelet.process.kill()
    wait_equal(lambda: advertised(kubelet), [])
    kubelet.start()
    wait_equal(lambda: advertised(kubelet), IDLE)
    assert fate(kubelet, "job") == "Running"

    agent.process.kill()
    said = numawatch("unadvertise", "--kubeconfig", kubelet.cluster.kubeconfig).stdout
    assert said == "worker-0: withdrew the reclaimed resources\n"
    wait_equal(lambda: advertised(kubelet), [])
