"""The agent's memory on a node whose GPU sharing plugin lists a million device IDs."""

import time
from urllib.error import HTTPError
from urllib.request import urlopen

from lab import MIB, Agent, ScriptedKubelet, available, free_port, wait_equal
from lab.measure import Bounds, duration, installed_cluster, memory_mib, print_table, progress
from lab.shared_gpus import SHARED_GPU, SharedGpus

IDS, PODS = 1_000_000, 100
CHART_LIMIT_MIB = 128
PATIENCE = 600


def run(effort: float) -> Bounds:
    each = round(IDS * effort / PODS)
    count = each * PODS
    many = {f"pod-{n}": range(n * each, (n + 1) * each) for n in range(PODS)}
    phases: list[tuple[str, dict[str, range], list[int]]] = [
        ("None held", {}, [count // 2] * 2),
        (f"{PODS} pods hold all", many, [0, 0]),
        ("One pod holds all but one", {"greedy": range(1, count)}, [1, 0]),
    ]
    with installed_cluster() as (cluster, stack):
        node = stack.enter_context(ScriptedKubelet(cluster))
        gpus, detail = SharedGpus(node, count), f"127.0.0.1:{free_port()}"
        agent = stack.enter_context(Agent(node, f"--detail-listen={detail}"))
        rows = []
        for name, pods, free in phases:
            gpus.grant(**pods)
            start = time.monotonic()
            wait_equal(lambda: available(node.nrt(), SHARED_GPU), free, name, PATIENCE)
            took = duration(time.monotonic() - start)
            size = agent.process.wait_until(lambda: _snapshot_mib(detail), "a snapshot", PATIENCE)
            peak = memory_mib(agent.process, "VmHWM")
            progress(f"{name}: {peak:.1f} MiB")
            rows.append([name, took, f"{size:.1f} MiB", f"{peak:.1f} MiB"])
    print_table([f"{count:,} device IDs", "Until stored", "Snapshot", "Peak memory so far"], rows)
    return {f"{count:,} device IDs fit in {CHART_LIMIT_MIB} MiB": peak < CHART_LIMIT_MIB}


def _snapshot_mib(address: str) -> float | None:
    """None while the agent cannot read the node, as when the scripted kubelet is slow to answer."""
    try:
        with urlopen(f"http://{address}/snapshot", timeout=PATIENCE) as snapshot:
            return len(snapshot.read()) / MIB
    except HTTPError as refusal:
        progress(refusal.read().decode().strip())
        return None
