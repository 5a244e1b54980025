"""`plan` beside `fit -A`, on large clusters of made-up nodes. Exits with 1 if a bound is missed.

NUMAWATCH_BIN=$(release/static-binary) tests/run python benches/scheduler/plans.py --help
"""

import argparse
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import NamedTuple

from lab import GIB, NODES, NRTS, Api, Cluster, guaranteed, numawatch_binary
from lab.measure import Bounds, at_most, duration, installed_cluster, print_table, progress, verdict
from lab.scheduler import scheduled
from made_up_nodes import MadeUpNode, Zone

RUNS = 7
CORES, CPUS = 16, 32
"""In each of a node's two zones."""
WORKLOADS = 200
"""The pods belong to this many ReplicaSets, each with a size of its own."""
FIT, REPLICAS, ROOM, DRAIN = "fit -A", "fit -A --replicas 100", "plan room", "plan drain"


class Cost(NamedTuple):
    seconds: float
    mib: float


def create_node(api: Api, number: int, pods: int) -> None:
    """Every zone gets pods, so none has all its CPUs free."""
    rng = Random(number)
    zones: list[Zone] = []
    for firsts in (range(CORES), range(CORES, 2 * CORES)):
        cpus = [cpu for first in firsts for cpu in (first, first + 2 * CORES)]
        zones.append(Zone(cpus, cpus[0 if zones else 2 :], 0, 0))
    rules = {"policy": "single-numa-node", "scope": "container", "version": "1.34"}
    node = MadeUpNode(f"node-{number}", rules, 128 * GIB, zones)
    totals = {"cpu": 2 * CPUS - 2, "memory": 256 * GIB, "pods": 110}
    api.post(NODES, {"metadata": {"name": node.name}, "status": {"capacity": totals}})
    for count in range(pods):
        workload = rng.randrange(WORKLOADS)
        size = 1 + workload % max(1, CPUS // pods // 2)
        pod = scheduled(guaranteed(f"{node.name}-{count}", size, f"{1024 + workload}Mi"))
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True}
        pod["metadata"]["ownerReferences"] = [
            owner | {"name": f"w{workload}", "uid": str(workload)}
        ]
        pod["spec"]["nodeName"] = node.name
        node.hold(api.create(pod), rng, zones[count % 2])
    api.post(NRTS, node.object())


def measure(cluster: Cluster, words: list[str], expected: str) -> Cost:
    """`expected` must be in what it prints. The peak is polled, as rusage's includes Python's."""
    command = [str(numawatch_binary()), *words, f"--kubeconfig={cluster.kubeconfig}"]
    output, peak_kib, start = cluster.dir / "output", 0, time.monotonic()
    with output.open("w") as file, subprocess.Popen(command, stdout=file) as child:
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.003)
    cost = Cost(time.monotonic() - start, peak_kib / 1024)
    assert expected in output.read_text(), output.read_text()[:2000]
    return cost


def fill(cluster: Cluster, size: int, pods: int) -> None:
    progress(f"making {size} nodes")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: create_node(cluster.api, number, pods), range(size)))


def manifest(folder: Path, cpus: int) -> str:
    file = folder / f"{cpus}.json"
    file.write_text(json.dumps(scheduled(guaranteed("new", cpus))))
    return str(file)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="a tenth of them is measured too")
    parser.add_argument(
        "--pods-per-node", type=int, default=2, choices=range(2, 31), metavar="2-30"
    )
    options = parser.parse_args()
    sizes = (options.nodes // 10, options.nodes)
    with installed_cluster() as (lesser, _), installed_cluster() as (cluster, _):
        small, whole_zone = (manifest(cluster.dir, cpus) for cpus in (1, CPUS))
        questions = {
            FIT: (["fit", "-A", small], "admitted by"),
            REPLICAS: (["fit", "-A", small, "--replicas=100"], "100 of 100 replicas fit"),
            ROOM: (["plan", "room", whole_zone], "it fits after"),
            DRAIN: (["plan", "drain", "node-0"], "every pod finds a place"),
            "plan drain --any-one": (["plan", "drain", "--any-one"], "can be drained"),
            "plan nodes": (
                ["plan", "nodes", whole_zone, "--like=node-0", "--replicas=100"],
                "100 more nodes",
            ),
        }
        clusters = (lesser, cluster)
        for each, size in zip(clusters, sizes, strict=True):
            fill(each, size, options.pods_per_node)
        # The sizes take turns, since the host's speed drifts.
        runs = [
            {
                name: [measure(each, *asked) for each in clusters]
                for name, asked in questions.items()
            }
            for _ in range(RUNS)
        ]
    costs = [
        {name: sorted(run[name][at] for run in runs)[RUNS // 2] for name in questions}
        for at in (0, 1)
    ]
    rows = (
        [name, *(f"{duration(at[name].seconds)}, {at[name].mib:.0f} MiB" for at in costs)]
        for name in questions
    )
    print_table(["Command", *(f"{size} nodes" for size in sizes)], rows)
    few, many = ({name: cost.seconds for name, cost in at.items()} for at in costs)
    bounds: Bounds = {}
    for name in (ROOM, DRAIN):
        bounds |= at_most(name, many[name], 12, few[name], "its time on a tenth of the nodes")
    for name in (ROOM, DRAIN, REPLICAS):
        for size, times in zip(sizes, (few, many), strict=True):
            bounds |= at_most(f"{name} on {size} nodes", times[name], 3, times[FIT], FIT)
    return verdict(bounds)


if __name__ == "__main__":
    sys.exit(main())
