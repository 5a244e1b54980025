"""Three schedulers before one real kubelet. Exits with 1 if a bound is missed.

NUMAWATCH_BIN=$(release/static-binary) tests/run python benches/scheduler/placement.py --help
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

from lab import (
    GIB,
    MIB,
    NIC,
    REPOSITORY,
    Agent,
    Cluster,
    Json,
    Kubelet,
    Machine,
    available,
    guaranteed,
    load_manifests,
    pod_path,
    wait_equal,
    wait_until,
)
from lab.kubelet import is_judged
from lab.measure import (
    Bounds,
    Changes,
    duration,
    installed_cluster,
    print_table,
    progress,
    spread,
    verdict,
)
from lab.scheduler import NAME, NO_ELECTION, Extender, Scheduler, scheduled, why_pending
from lab.verdicts import PODS, is_bound, refusal, wait_until_settled, would_admit

STOCK, PLUGIN, OURS = "kube-scheduler", "with the NRT plugin", "with numawatch"
BURSTS, PODS_A_BURST = 4, 7
PLUGIN_RESYNC_SECONDS = 5
UNTHROTTLED = {"kubeAPIQPS": 1000, "kubeAPIBurst": 1000}


@contextmanager
def site(
    cluster: Cluster, machine: Machine, config: Json, which: str, plugin: Path | None = None
) -> Iterator[tuple[Kubelet, Scheduler]]:
    """A new node with its agent, and then a scheduler: the plugin would load no later object."""
    cluster.reset()
    with ExitStack() as stack:
        kubelet = stack.enter_context(Kubelet(cluster, machine, config | UNTHROTTLED))
        stack.enter_context(Agent(kubelet, "--detail-listen=off")).wait_for_nrt()
        extender = stack.enter_context(Extender(cluster)) if which == OURS else None
        if which == PLUGIN:
            (shipped,) = load_manifests(REPOSITORY / "manifests/scheduler/config.yaml")
            profiles = [shipped["profiles"][0] | {"schedulerName": NAME}]
            settings = NO_ELECTION | {"profiles": profiles}
            scheduler = Scheduler(cluster, None, settings, plugin, cluster.admin_token)
        else:
            scheduler = Scheduler(cluster, extender)
        stack.enter_context(scheduler).wait_until_ready()
        if extender:
            extender.wait_until_ready()
        yield kubelet, scheduler


def random_pods(seed: int) -> Iterator[Json]:
    """A zone has 16 CPUs and 3 NICs. One pod in nine is wider than that."""
    rng = Random(seed)
    for number in range(BURSTS * PODS_A_BURST):
        cpus, nics = rng.choice([1, 1, 2, 2, 3, 4, 6, 9, 18]), rng.choice([0, 0, 0, 1, 2])
        memory = f"{rng.randint(1, 10) * 512}Mi"
        yield scheduled(guaranteed(f"pod-{number}", cpus, memory, {NIC: nics} if nics else {}))


def fates(kubelet: Kubelet, scheduler: Scheduler, seed: int, patience: float) -> list[int]:
    """Running, refused, and how many more the kubelet then takes when they are offered in turn."""
    for number, pod in enumerate(random_pods(seed), 1):
        kubelet.api.create(pod)
        if number % PODS_A_BURST == 0:
            time.sleep(1)
    pods = wait_until_settled(scheduler, [kubelet], seconds=patience)
    scheduler.process.kill()
    bound = [pod for pod in pods if is_bound(pod)]
    refused = sum(refusal(pod) is not None for pod in bound)
    fitting = sum(would_admit(kubelet, pod, keep=True) for pod in pods if not is_bound(pod))
    return [len(bound) - refused, refused, fitting]


def table(cluster: Cluster, options: argparse.Namespace) -> Bounds:
    machine = Machine.uniform(3, cpus=16, memory=24 * GIB, hugepages={2 * MIB: 512}, nics=3)
    rows, bounds = [], {}
    for policy in ("single-numa-node", "restricted"):
        for which in (STOCK, PLUGIN, OURS) if options.plugin else (STOCK, OURS):
            progress(f"{which}, {policy}")
            config = {"topologyManagerPolicy": policy}
            with site(cluster, machine, config, which, options.plugin) as (kubelet, scheduler):
                patience = 2 * PLUGIN_RESYNC_SECONDS if which == PLUGIN else 2
                counts = fates(kubelet, scheduler, options.seed, patience)
            rows.append([which, policy, *map(str, counts)])
            if which == OURS:
                bounds[f"under {policy} none is refused or left out"] = counts[1:] == [0, 0]
    headings = ["Running", "Refused by the kubelet", "Left Pending, though they fit"]
    print_table(["Scheduler", "Policy", *headings], rows)
    return bounds


def time_one_wake(kubelet: Kubelet, events: list[Json], number: int) -> float:
    """The node has room for the pod all along, and no zone has until the holder is forced out."""
    holder, waiting = f"pod-{number}", f"pod-{number + 1}"
    kubelet.api.create(scheduled(guaranteed(waiting, cpu=4)))
    wait_until(lambda: why_pending(kubelet.api.get(pod_path(waiting))), "a refusal")
    start = time.monotonic()
    kubelet.api.delete(pod_path(holder), grace=0)

    def bound_at() -> float | None:
        ours = (e for e in events if e["object"]["metadata"]["name"] == waiting)
        return next((event["time"] for event in ours if is_bound(event["object"])), None)

    delay = wait_until(bound_at, f"{waiting} to be bound") - start
    kubelet.wait_for_phase(waiting, "Running")
    return delay


def waking(cluster: Cluster, options: argparse.Namespace) -> Bounds:
    with site(cluster, Machine.uniform(), {}, OURS) as (kubelet, _):
        kubelet.run(guaranteed("pod-0", cpu=4), guaranteed("neighbour", cpu=5))
        wait_equal(lambda: available(kubelet.nrt()), [3, 3])
        with cluster.api.watch(PODS) as watch:
            delays = [time_one_wake(kubelet, watch.events, n) for n in range(options.wakes)]
    print_table(["From room coming free to the bind: median (p99; n)"], [[spread(delays)]])
    return {f"a pod is bound {duration(median(delays))} later, under 1 s": median(delays) < 1}


def time_a_burst(kubelet: Kubelet, scheduler: Scheduler, count: int) -> tuple[float, float, int]:
    """Seconds until the last is bound, and until the last is judged; and how many were refused."""
    with scheduler.process.frozen():
        for number in range(count):
            kubelet.api.create(scheduled(guaranteed(f"pod-{number}", 1 + number % 3, "256Mi")))
        watch, start = Changes(kubelet.api, PODS), time.monotonic()

    def when_all(has_reached: Callable[[Json], bool]) -> float | None:
        reached = (event for event in reversed(watch.events()) if has_reached(event["object"]))
        times = {event["object"]["metadata"]["name"]: event["time"] for event in reached}
        return max(times.values()) if len(times) == count else None

    with watch:
        ends = [wait_until(partial(when_all, stage)) for stage in (is_bound, is_judged)]
    return ends[0] - start, ends[1] - start, sum(map(bool, map(refusal, kubelet.api.items(PODS))))


def burst(cluster: Cluster, options: argparse.Namespace) -> Bounds:
    machine = Machine.uniform(2, cpus=options.burst + 4, memory=64 * GIB)
    rows = []
    for which in (STOCK, OURS):
        with site(cluster, machine, {}, which) as (kubelet, scheduler):
            bound, judged, refused = time_a_burst(kubelet, scheduler, options.burst)
        rows.append([which, duration(bound), duration(judged), str(refused)])
    print_table([f"{options.burst} pods onto one node", "All bound", "All judged", "Refused"], rows)
    return {"none of the burst is refused": refused == 0}


def main() -> int:
    parts = {"table": table, "waking": waking, "burst": burst}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--plugin", type=Path, help="a kube-scheduler built with the NRT plugin")
    parser.add_argument("--seed", type=int, default=0, help="of the table's pods")
    parser.add_argument("--wakes", type=int, default=20)
    parser.add_argument("--burst", type=int, default=50, help="pods, at most 100")
    options = parser.parse_args()
    bounds: Bounds = {}
    with installed_cluster() as (cluster, _):
        for name in options.only or parts:
            bounds |= parts[name](cluster, options)
    return verdict(bounds)


if __name__ == "__main__":
    sys.exit(main())
