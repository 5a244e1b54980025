"""The extender on a large cluster of made-up nodes. Exits with 1 if a bound is missed.

NUMAWATCH_BIN=$(release/static-binary) tests/run python benches/scheduler/many_nodes.py --help
"""

import argparse
import itertools
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from lab import Cluster, Json, guaranteed, wait_until
from lab.measure import (
    Bounds,
    Changes,
    cpu_seconds,
    duration,
    installed_cluster,
    memory_mib,
    print_table,
    progress,
    verdict,
)
from lab.scheduler import NO_ELECTION, Extender, Scheduler, scheduled
from lab.verdicts import is_bound
from made_up_nodes import Agents, MadeUpNode

FILTERS, TURNS = 12, 9
REPLICAS = 50
"""Pods come in workloads of this many, and each workload asks for something new."""
UNTHROTTLED: Json = NO_ELECTION | {"clientConnection": {"qps": 5000, "burst": 5000}}
_workloads = itertools.count()


def new_workload(number: int) -> Json:
    pod = guaranteed("probe", (2, 4, 1, 8, 6, 16)[number % 6], f"{1024 + next(_workloads)}Mi")
    resources = pod["spec"]["containers"][0]["resources"]
    resources["requests"] = resources["limits"]
    return scheduled(pod)


class Site(NamedTuple):
    nodes: dict[str, MadeUpNode]
    extender: Extender
    """It passes every node that fits."""
    start: float

    @classmethod
    def grown(cls, cluster: Cluster, stack: ExitStack, size: int, pods: int) -> "Site":
        progress(f"making {size} nodes")
        nodes = [MadeUpNode.random(number) for number in range(size)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda node: node.create(cluster.api, pods), nodes))
        began = time.monotonic()
        extender = stack.enter_context(Extender(cluster, f"--enough-nodes={size}"))
        extender.wait_until_ready()
        start = time.monotonic() - began
        assert extender.metric("numawatch_extender_nodes", object="exact") == size
        return cls({node.name: node for node in nodes}, extender, start)


def time_filters(extender: Extender, names: list[str]) -> tuple[float, float]:
    """The median for a pod unlike any before, and for its next replica."""

    def timed(body: bytes) -> float:
        start = time.monotonic()
        _, text = extender.post("filter", body)
        took = time.monotonic() - start
        assert json.loads(text)["NodeNames"] and "cannot be told" not in text, text[:500]
        return took

    requests = ({"Pod": new_workload(n), "NodeNames": names} for n in range(FILTERS))
    pairs = [(timed(body), timed(body)) for body in (json.dumps(r).encode() for r in requests)]
    return median(first for first, _ in pairs), median(again for _, again in pairs)


def compare_filters(*sites: Site) -> float:
    """The larger growth of the two times. The sizes take turns, since the host's speed drifts."""
    turns = [
        [time_filters(site.extender, list(site.nodes)) for site in sites] for _ in range(TURNS)
    ]
    times = [[median(turn[at][kind] for turn in turns) for kind in (0, 1)] for at in (0, 1)]
    rows = [
        [
            str(len(site.nodes)),
            *map(duration, (*own, site.start)),
            f"{memory_mib(site.extender.process, 'VmHWM'):.0f} MiB",
        ]
        for site, own in zip(sites, times, strict=True)
    ]
    print_table(["Nodes", "Filter, new pod", "Next replica", "Start", "Peak memory"], rows)
    return max(large / small for small, large in zip(times[0], times[1], strict=True))


def pods_per_second(
    cluster: Cluster, nodes: dict[str, MadeUpNode], scheduler: Scheduler, count: int
) -> float:
    """From the first bind to the last. All the pods are there before the scheduler sees one."""
    namespace = f"run-{next(_workloads)}"
    cluster.create_namespace(namespace)
    workloads = [new_workload(number) for number in range(count // REPLICAS + 1)]
    with scheduler:
        scheduler.wait_until_ready()
        with scheduler.process.frozen():
            for number in range(count):
                pod = workloads[number // REPLICAS]
                metadata = {"name": f"pod-{number}", "namespace": namespace}
                cluster.api.create(pod | {"metadata": metadata})
            watch = Changes(cluster.api, f"/api/v1/namespaces/{namespace}/pods")

        def bind_times() -> list[float]:
            times = [event["time"] for event in watch.events() if is_bound(event["object"])]
            assert len(times) == count, f"{len(times)} of {count} are bound"
            return times

        with watch, Agents(cluster.api, nodes, watch):
            times = wait_until(bind_times, "the pods to be bound", timeout=300)
    return (count - 1) / (times[-1] - times[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="a tenth of them is measured too")
    parser.add_argument("--pods-per-node", type=int, default=3, help="pinned pods, at the start")
    parser.add_argument("--pods", type=int, default=400, help="for each scheduler to place")
    options = parser.parse_args()
    few = options.nodes // 10
    with installed_cluster() as (cluster, stack):
        with installed_cluster() as (small_cluster, small_stack):
            small = Site.grown(small_cluster, small_stack, few, options.pods_per_node)
            large = Site.grown(cluster, stack, options.nodes, options.pods_per_node)
            growth = compare_filters(small, large)
        nodes, extender = large.nodes, large.extender

        def rate(with_extender: Extender | None, config: Json) -> float:
            progress(f"placing {options.pods} pods")
            scheduler = Scheduler(cluster, with_extender, UNTHROTTLED | config)
            return pods_per_second(cluster, nodes, scheduler, options.pods)

        passing_all = rate(extender, {})
        peak = memory_mib(extender.process, "VmHWM")
        extender.close()
        with Extender(cluster) as extender:
            extender.wait_until_ready()
            before = cpu_seconds(extender.process)
            ours = rate(extender, {})
            used = cpu_seconds(extender.process) - before
        alone, sampling = rate(None, {}), rate(None, {"percentageOfNodesToScore": None})
    rates = {
        "With the extender, as the chart sets it up": ours,
        "With the extender passing every node that fits": passing_all,
        "Alone, with the same configuration": alone,
        "Alone, looking only at its default sample of nodes": sampling,
    }
    print_table(["kube-scheduler", "Pods a second"], [[k, f"{v:.1f}"] for k, v in rates.items()])
    print(f"The chart's extender used {duration(used / options.pods)} of CPU a pod.\n")
    kept = ours / alone
    bounds: Bounds = {
        f"ten times the nodes take {growth:.1f} times as long, at most 12": growth <= 12,
        f"memory peaks at {peak:.0f} MiB, at most 256": peak <= 256,
        f"the scheduler keeps {kept:.0%} of its rate, at least 80%": kept >= 0.8,
    }
    return verdict(bounds)


if __name__ == "__main__":
    sys.exit(main())
