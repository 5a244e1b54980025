"""Measures `report` and `top` on a large cluster. Exits with 1 if a bound is missed.

NUMAWATCH_BIN=$(release/static-binary) tests/run python benches/cluster.py [report] [top]
"""

import json
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from lab import GIB, NIC, NODES, NRTS, Api, Cluster, Json, container, numawatch_binary, pod
from lab.measure import Bounds
from lab.programs import environment
from report_seed import owner_reference

PAGE = 500
REPLICAS, PODS_PER_NODE, PODS_PER_NAMESPACE = 9, 50, 100
RUNS = 7
QUIET = {"NUMAWATCH_QUIET": "true"}
USER = "system:serviceaccount:default:bench"


class Cost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_mib: float
    requests: int
    output: str


def measure_once(cluster: Cluster, *arguments: str) -> Cost:
    """The peak is read as the output arrives, since rusage's would include Python's own memory."""
    kubeconfig = cluster.write_kubeconfig(cluster.dir / "bench", cluster.token("bench"))
    command = [str(numawatch_binary()), *arguments, "--kubeconfig", str(kubeconfig)]
    asked, started = len(cluster.requests(USER)), time.monotonic()
    chunks, peak_kib = [], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment(QUIET)) as child:
        assert child.stdout
        while chunk := os.read(child.stdout.fileno(), 4096):
            chunks.append(chunk)
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
        _, ending, usage = os.wait4(child.pid, 0)
    wall = time.monotonic() - started
    assert ending == 0, f"{command} failed"
    assert peak_kib, f"{command} ended before its memory could be read"
    requests = len(cluster.requests(USER)) - asked
    output = b"".join(chunks).decode()
    return Cost(usage.ru_utime + usage.ru_stime, wall, peak_kib / 1024, requests, output)


def measure(cluster: Cluster, size: str, *arguments: str) -> Cost:
    return median([measure_once(cluster, *arguments) for _ in range(RUNS)], size, *arguments)


def median(runs: Iterable[Cost], size: str, *arguments: str) -> Cost:
    """Prints and returns the run with the median CPU time."""
    cost = sorted(runs)[RUNS // 2]
    times = f"{cost.cpu_seconds:.2f} s | {cost.wall_seconds:.2f} s"
    row = f"`{' '.join(arguments)}` | {size} | {times} | {cost.peak_mib:.0f} MiB | {cost.requests}"
    print(f"| {row} |", flush=True)
    return cost


@contextmanager
def new_cluster() -> Iterator[Cluster]:
    """The audit log leaves the administrator out, so it has an account whose requests count."""
    account = {"name": "bench", "namespace": "default"}
    binding = {
        "metadata": {"name": "bench"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", **account}],
    }
    with Cluster() as cluster:
        cluster.api.post("/api/v1/namespaces/default/serviceaccounts", {"metadata": account})
        cluster.api.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
        yield cluster


def for_each(numbers: Iterable[int], add: Callable[[int], None]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, numbers))


def add_node(api: Api, number: int) -> None:
    images = [{"names": [f"example.com/image@sha256:{n:064x}"], "sizeBytes": n} for n in range(30)]
    metadata = {"name": f"node-{number}", "labels": {"half": str(number % 2)}}
    status = {"capacity": {"cpu": 64, "memory": "256Gi", "pods": 110}, "images": images}
    api.post(NODES, {"metadata": metadata, "status": status})


def add_application(api: Api, first_pod: int) -> None:
    """A Deployment with its ReplicaSet, Service and running pods, and one pod with no owner."""
    name, namespace = f"app-{first_pod}", f"team-{first_pod // PODS_PER_NAMESPACE}"
    labels = {"app": name, "team": namespace, "tier": "web", "version": "1.2.3"}
    tags = {"labels": labels, "annotations": {"example.com/checksum": f"{first_pod:064x}"}}
    size = {"cpu": "500m", "memory": "512Mi"}
    containers = [container(n, size) | {"image": f"example.com/{name}-{n}:1"} for n in "ab"]
    template = {"metadata": tags, "spec": {"containers": containers}}
    metadata = {"name": name, "namespace": namespace, **tags}

    owners: list[Json] = []
    for kind in ("Deployment", "ReplicaSet"):
        spec = {"selector": {"matchLabels": labels}, "template": template}
        head = {"apiVersion": "apps/v1", "kind": kind}
        owned = metadata | {"ownerReferences": owners}
        owners = [owner_reference(api.create(head | {"metadata": owned, "spec": spec}))]
    service = {"clusterIP": "None", "selector": labels, "ports": [{"port": 80}]}
    api.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service})

    applied = {"ready": True, "resources": {"requests": size, "limits": size}}
    statuses = [
        applied
        | {"name": c["name"], "image": c["image"], "imageID": f"{c['image']}@sha256:{0:064}"}
        for c in containers
    ]
    conditions = [{"type": kind, "status": "True"} for kind in ("Initialized", "Ready")]
    status = {"phase": "Running", "conditions": conditions, "containerStatuses": statuses}
    for replica in range(REPLICAS + 1):
        manifest = pod(
            f"{name}-{replica}",
            *containers,
            namespace=namespace,
            metadata=tags | {"ownerReferences": owners if replica < REPLICAS else []},
            spec={"nodeName": f"node-{first_pod // PODS_PER_NODE}"},
        )
        api.patch(f"{api.path_of(api.create(manifest))}/status", {"status": status})


def add_pods(cluster: Cluster, pods: int) -> None:
    for number in range(pods // PODS_PER_NAMESPACE):
        cluster.create_namespace(f"team-{number}")
    for_each(range(pods // PODS_PER_NODE), lambda number: add_node(cluster.api, number))
    for_each(range(0, pods, REPLICAS + 1), lambda number: add_application(cluster.api, number))


def pages(pods: int) -> int:
    """Of pods, Deployments, ReplicaSets and Services, the API server's own included."""
    applications = pods // (REPLICAS + 1)
    return sum(math.ceil(n / PAGE) for n in (pods, applications, applications, applications + 1))


def report() -> Bounds:
    with new_cluster() as cluster, new_cluster() as little:
        add_pods(cluster, 10_000)
        add_pods(little, 1_000)
        # In turns, since the host's speed drifts by more than the bound allows.
        turns = [[measure_once(each, "report") for each in (little, cluster)] for _ in range(RUNS)]
        small = median([run for run, _ in turns], "1,000 pods", "report")
        large = median([run for _, run in turns], "10,000 pods", "report")
        for number in range(10_000 // PODS_PER_NAMESPACE):
            cluster.api.delete(f"/apis/apps/v1/namespaces/team-{number}/replicasets")
        ownerless = measure(cluster, "10,000 pods, each its own controller", "report")
        as_yaml = measure(cluster, "The same", "report", "-o", "yaml")
    for cost, pods in ((large, 10_000), (ownerless, 10_000), (small, 1_000)):
        assert sum(top["PodCount"] for top in json.loads(cost.output)["Controllers"]) == pods
    ratio = large.cpu_seconds / small.cpu_seconds
    peak = max(large.peak_mib, ownerless.peak_mib, as_yaml.peak_mib)
    more, more_pages = large.requests - small.requests, pages(10_000) - pages(1_000)
    return {
        f"ten times the pods take {ratio:.1f} times the CPU, at most 12": ratio <= 12,
        f"they take {more} more requests, for {more_pages} more pages": more == more_pages,
        f"the report's memory peaks at {peak:.0f} MiB, under 150": peak < 150,
    }


def add_topology(api: Api, number: int) -> None:
    amounts = {"cpu": 32, "memory": 128 * GIB, "hugepages-1Gi": 16 * GIB, NIC: 8}
    resources = [
        {"name": name, "capacity": whole, "allocatable": whole, "available": whole // 2}
        for name, whole in amounts.items()
    ]
    zones = [{"name": f"node-{n}", "type": "Node", "resources": resources} for n in range(2)]
    head = {"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology"}
    api.post(NRTS, head | {"metadata": {"name": f"node-{number}"}, "zones": zones})


def top() -> Bounds:
    with new_cluster() as cluster:
        cluster.install_crd()
        for_each(range(5_000), lambda number: add_node(cluster.api, number))
        for_each(range(5_000), lambda number: add_topology(cluster.api, number))
        table, half, as_json = (
            measure(cluster, "5,000 nodes", "top", *flags)
            for flags in ((), ("-l", "half=1"), ("-o", "json"))
        )
    zones = [cost.output.count("16/32") for cost in (table, half)]
    zones.append(sum(len(node["zones"]) for node in json.loads(as_json.output)["nodes"]))
    return {
        f"top shows {zones} zones, of 10,000, 5,000 and 10,000": zones == [10_000, 5_000, 10_000],
        f"top makes {table.requests} requests, for 21 pages": table.requests == 21,
    }


def main() -> bool:
    parts = {"report": report, "top": top}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    print("| Command | Cluster | CPU time | Wall time | Peak memory | Requests |")
    print("|---|---|---|---|---|---|")
    bounds: Bounds = {}
    for name in sys.argv[1:] or parts:
        bounds |= parts[name]()
    print()
    for bound, holds in bounds.items():
        print("holds " if holds else "MISSED", bound)
    return all(bounds.values())


if __name__ == "__main__":
    sys.exit(not main())
