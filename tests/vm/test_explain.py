"""`explain` against a real kernel's cgroups, and the kubelet's own figures for them."""

import json

import pytest

from lab import MIB, NODES, numawatch, pod_path, wait_until
from lab.cluster import AGENT_LABELS
from lab.vm import PATIENCE, scripted_pod


def holding(mebibytes):
    """dd fills its buffer, then blocks on a pipe that is never read."""
    return f"dd if=/dev/zero bs={mebibytes}M count=1 | sleep 100000"


def on_node(vm):
    return json.loads(vm.sh("numawatch explain -o json").stdout)


def line(bill, name):
    """In Mi. 0 if there is no such line."""
    return sum(item["bytes"] for item in bill["items"] if item["name"].startswith(name)) / MIB


def once_it_holds(vm, name, mebibytes):
    def filled():
        explained = on_node(vm)
        # The kernel counts in batches, so a figure can lag by some pages.
        assert line(explained["memory"], name) > mebibytes - 1
        assert explained["gaps"] == []
        return explained

    return wait_until(filled, f"{name} to fill its memory", PATIENCE)


def summary(vm):
    return vm.api.get(f"{NODES}/{vm.name}/proxy/stats/summary")


def next_working_set(vm):
    """The kubelet serves its last sample, which can be many seconds old."""
    last = summary(vm)["node"]["memory"]["time"]

    def newer():
        memory = summary(vm)["node"]["memory"]
        return memory["time"] != last and memory["workingSetBytes"]

    return wait_until(newer, "the kubelet's next sample", PATIENCE)


@pytest.fixture
def tmpfs(vm):
    vm.sh("dd if=/dev/zero of=/dev/shm/ballast bs=1M count=100")
    yield
    vm.sh("rm /dev/shm/ballast")


def test_the_bill_names_a_stray_process_and_tmpfs_and_agrees_with_the_kubelet(vm, tmpfs):
    vm.run(scripted_pod("db", holding(50), {"cpu": 2, "memory": "200Mi"}))
    once_it_holds(vm, "default/db/app", 50)

    with vm.background(holding(200)):
        once_it_holds(vm, "dd (pid", 200)
        kubelets, explained = next_working_set(vm), on_node(vm)
        print(vm.sh("numawatch explain").stdout)

    memory = explained["memory"]
    print(f"total {memory['total']}, kubelet {kubelets}, unexplained {memory['items'][-1]}")
    assert sum(item["bytes"] for item in memory["items"]) == memory["total"]
    assert line(memory, "dd (pid") == pytest.approx(200, abs=1)
    assert line(memory, "tmpfs") == pytest.approx(100, abs=1)
    assert line(memory, "kubelet") > 0 and line(memory, "runtime") > 0
    assert memory["total"] == pytest.approx(kubelets, rel=0.02)
    assert abs(line(memory, "unexplained")) * MIB < 0.05 * memory["total"]
    assert sum(zone["total"] for zone in explained["zones"]) == pytest.approx(kubelets, rel=0.05)


def test_a_pinned_pod_is_billed_to_its_zone_and_named_once_it_strays(vm):
    vm.run(scripted_pod("wide", holding(50), {"cpu": 4, "memory": "300Mi"}))
    explained = once_it_holds(vm, "default/wide/app", 50)
    assert [line(zone, "default/wide/app") > 49 for zone in explained["zones"]] == [False, True]
    assert explained["misplaced"] == []

    uid = vm.api.get(pod_path("wide"))["metadata"]["uid"]
    helper = f"/sys/fs/cgroup/kubepods/pod{uid}/helper"
    join = f"mkdir {helper} && echo 0 >{helper}/cpuset.mems && echo $$ >{helper}/cgroup.procs"
    with vm.background(f"{join} && {holding(60)}"):
        [stray] = once_it_holds(vm, "default/wide remainder", 60)["misplaced"]

    assert (stray["pod"], stray["pinnedTo"], stray["foundOn"]) == ("default/wide", [1], [0])
    assert stray["bytes"] == pytest.approx(60 * MIB, rel=0.05)


def test_the_adjustments_are_the_kernels_and_a_laptop_sees_the_same_containers(vm):
    vm.run(
        scripted_pod("guaranteed", holding(30), {"cpu": "100m", "memory": "100Mi"}),
        scripted_pod("burstable", holding(40), {"memory": "500Mi"}),
        scripted_pod("best-effort", holding(20)),
    )
    local = once_it_holds(vm, "default/best-effort/app", 20)

    kills = [kill for kill in local["victims"]["kernel"] if kill["namespace"] == "default"]
    assert [kill["pod"] for kill in kills] == ["best-effort", "burstable", "guaranteed"]
    for kill in kills:
        actual = vm.cluster.kubectl("exec", kill["pod"], "--", "cat", "/proc/1/oom_score_adj")
        assert kill["oomScoreAdj"] == int(actual.stdout)

    def agrees():
        flags = ("--kubeconfig", vm.cluster.kubeconfig, "-o", "json")
        remote = json.loads(numawatch("explain", vm.name, *flags).stdout)
        for name in (f"default/{kill['pod']}/app" for kill in kills):
            assert line(remote["memory"], name) == pytest.approx(line(local["memory"], name), abs=2)
        return remote

    remote = wait_until(agrees, "the kubelet to sample the containers", PATIENCE)
    assert remote["source"] == "kubelet-summary"
    # Here the kubelet runs in the root cgroup, and reports the whole node as its own use.
    assert line(remote["memory"], "kubelet") == 0
    assert "other" not in remote["memory"]["reservations"]


def test_the_agent_shows_a_laptop_the_bill_and_each_zones_real_use(vm):
    # The agent runs on the host. A port-forward to a pod on the host's network reaches it.
    door = scripted_pod("door", "sleep 100000", spec={"hostNetwork": True})
    door["metadata"]["labels"] = AGENT_LABELS
    spinning = f"{holding(300)} & while :; do :; done"
    vm.run(door, scripted_pod("wide", spinning, {"cpu": 4, "memory": "1Gi"}))
    local = once_it_holds(vm, "default/wide/app", 300)
    flags = (vm.name, "--kubeconfig", vm.cluster.kubeconfig)

    def through_the_agent():
        explained = json.loads(numawatch("explain", *flags, "-o", "json").stdout)
        assert (explained["source"], explained["gaps"]) == ("cgroup-v2", [])
        cpu = {item["name"]: item["nanocores"] for item in explained["cpu"]["items"]}
        assert cpu["default/wide/app"] == pytest.approx(1e9, rel=0.3)
        return explained

    with vm.background("numawatch agent --listen 127.0.0.1:9110"):
        remote = wait_until(through_the_agent, "the agent to answer", PATIENCE)
        (node,) = json.loads(numawatch("top", *flags, "-o", "json").stdout)["nodes"]
        metrics = vm.sh("wget -qO- http://127.0.0.1:9110/metrics").stdout
        print(numawatch("top", *flags).stdout, numawatch("explain", *flags).stdout, sep="\n")

    name = "default/wide/app"
    assert line(remote["memory"], name) == pytest.approx(line(local["memory"], name), abs=1)
    in_zone = pytest.approx(remote["zones"][1]["total"], rel=0.05)
    assert node["zones"][1]["used"]["memoryBytes"] == in_zone
    assert node["zones"][1]["used"]["nanocores"] > 0.5e9
    series = 'numawatch_zone_memory_working_set_bytes{zone="node-1",numa_node="1"} '
    assert int(metrics.partition(series)[2].split()[0]) == in_zone
