"""`explain` from cgroups: on the node, from a snapshot and through the agent.

The lab's kubelet makes no cgroups, so the kernel's files are written here. tests/vm has real ones.
"""

import json
import shutil

import pytest

from lab import MIB, guaranteed, numawatch, pod_path

KEYS = ("anon", "file", "shmem", "inactive_file", "kernel")
WORKLOAD = {"default/db/app": 390, "default/db remainder": 15, "departed pods": 14}
HOST = {
    "kubelet": 70,
    "runtime (containerd.service)": 50,
    "rest of system.slice": 10,
    "hog (pid 7)": 200,
    "tmpfs": 100,
    "page cache": 120,
    "kernel": -16,
    "unexplained": 3,
}


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


@pytest.fixture
def kernel(kubelet, tmp_path):
    """The flags for a node at 956Mi. `db` is pinned to zone 0, and has 100Mi in zone 1."""
    kubelet.run(guaranteed("db", cpu=2, memory="1Gi"))
    db = kubelet.api.get(pod_path("db"))
    pod = f"kubepods.slice/kubepods-pod{db['metadata']['uid'].replace('-', '_')}.slice"
    container_id = db["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    # In Mi: memory.current, the figures of KEYS, and how much of `anon` is in zone 1.
    for path, (current, *figures, far) in {
        "": (None, 636, 900, 130, 580, 90, 100),
        "kubepods.slice": (569, 301, 250, 30, 150, 16, 100),
        pod: (525, 301, 210, 30, 120, 14, 100),
        f"{pod}/cri-containerd-{container_id}.scope": (510, 300, 200, 20, 120, 10, 100),
        "system.slice": (440, 130, 300, 0, 250, 10, 0),
        "system.slice/kubelet.service": (174, 70, 100, 0, 80, 4, 0),
        "system.slice/containerd.service": (255, 50, 200, 0, 170, 5, 0),
    }.items():
        group, stat = tmp_path / "cgroup" / path, dict(zip(KEYS, figures, strict=True))
        write(group / "memory.stat", "".join(f"{key} {stat[key] * MIB}\n" for key in KEYS))
        zones = {key: (stat[key], 0) for key in KEYS[:-1]} | {"anon": (stat["anon"] - far, far)}
        rows = (f"{key} N0={n0 * MIB} N1={n1 * MIB}\n" for key, (n0, n1) in zones.items())
        write(group / "memory.numa_stat", "".join(rows))
        write(group / "cpu.stat", "usage_usec 1000\n")
        if current:
            write(group / "memory.current", f"{current * MIB}\n")
    write(tmp_path / "cgroup/cgroup.controllers", "cpu memory\n")
    write(tmp_path / "cgroup/cgroup.procs", "7\n")
    write(tmp_path / "proc/7/status", f"Name:\thog\nRssAnon:\t{200 * 1024} kB\n")
    write(tmp_path / "proc/stat", "cpu0 150 0 50 999 0 0 0\ncpu8 300 0 0 999 0 0 0\n")
    for zone, amounts in enumerate(
        ({"AnonPages": 536, "FilePages": 900, "Inactive(file)": 580}, {"AnonPages": 100})
    ):
        with (kubelet.sysfs / f"devices/system/node/node{zone}/meminfo").open("a") as meminfo:
            meminfo.writelines(f"Node {zone} {k}: {mi * 1024} kB\n" for k, mi in amounts.items())
    return ["--cgroup-root", tmp_path / "cgroup", "--procfs", tmp_path / "proc"]


def explain(*args):
    return json.loads(numawatch("explain", *args, "-o", "json").stdout)


def lines(bill):
    return {item["name"]: item["bytes"] / MIB for item in bill["items"]}


def test_the_node_its_snapshot_and_its_agent_give_the_same_bill(
    kubelet, kernel, start_agent, tmp_path
):
    start_agent(kubelet, *kernel).wait_until_ready()
    kubelet.wait_for_agent_pod()
    cluster = ["--kubeconfig", kubelet.cluster.kubeconfig]

    on_node = explain(*kubelet.flags, *kernel, *cluster)

    assert on_node["memory"]["total"] == 956 * MIB
    assert lines(on_node["memory"]) == WORKLOAD | HOST
    assert [zone["total"] / MIB for zone in on_node["zones"]] == [856, 100]
    assert lines(on_node["zones"][1]) == {"default/db/app": 100, "unexplained": 0}
    assert on_node["misplaced"] == [
        {"pod": "default/db", "pinnedTo": [0], "foundOn": [1], "bytes": 100 * MIB}
    ]
    assert on_node["gaps"] == []

    snapshot = tmp_path / "snapshot.json"
    snapshot.write_text(numawatch("capture", *kubelet.flags, *kernel, *cluster).stdout)
    assert explain("--from", snapshot) == on_node
    assert explain(kubelet.name, *cluster) == on_node
    page = numawatch("explain", kubelet.name, *cluster).stdout
    assert "default/db is pinned to NUMA 0, but 100Mi of its memory is on NUMA 1" in page


def test_a_node_whose_kubelet_is_down_is_still_billed(kubelet, kernel):
    kubelet.process.kill()

    alone = explain(*kubelet.flags, *kernel)
    named = explain(*kubelet.flags, *kernel, "--kubeconfig", kubelet.cluster.kubeconfig)

    assert alone["memory"]["total"] == 956 * MIB
    assert lines(alone["memory"]).items() >= HOST.items()
    assert alone["memory"]["limits"] is None
    assert any("--kubeconfig" in gap for gap in alone["gaps"])
    assert lines(named["memory"]) == WORKLOAD | HOST


def test_the_agent_serves_real_use_and_publishes_without_it(kubelet, kernel, start_agent, tmp_path):
    agent = start_agent(kubelet, *kernel)
    agent.wait_until_ready()
    kubelet.wait_for_agent_pod()

    def by_zone(name):
        return [agent.metric(f"numawatch_zone_{name}", zone=f"node-{zone}") for zone in (0, 1)]

    assert by_zone("memory_working_set_bytes") == [856 * MIB, 100 * MIB]
    assert by_zone("memory_free_bytes") == [8192 * MIB, 8192 * MIB]
    assert by_zone("cpu_usage_seconds_total") == [2, 3]
    assert agent.get("/usage")[0] == agent.get("/usage/zones")[0] == 404
    cluster = ["--kubeconfig", kubelet.cluster.kubeconfig]
    snapshot = numawatch("capture", *kubelet.flags, *kernel).stdout
    for source in ([kubelet.name, *cluster], [*kubelet.flags, *kernel], ["--from", "-"]):
        (node,) = json.loads(numawatch("top", *source, "-o", "json", stdin=snapshot).stdout)[
            "nodes"
        ]
        assert [zone["used"] for zone in node["zones"]] == [
            {"memoryBytes": 856 * MIB, "nanocores": 0},
            {"memoryBytes": 100 * MIB, "nanocores": 0},
        ]

    shutil.rmtree(tmp_path / "cgroup")

    # With no metrics API either, whether this ends in a bill depends on the host's cgroups.
    fallback = numawatch("explain", kubelet.name, *cluster, check=False)
    assert "point --cgroup-root at the host's" in fallback.stdout + fallback.stderr
    assert agent.get("/readyz")[0] == 200
