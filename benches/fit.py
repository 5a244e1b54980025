"""Times `fit` on partly used machines of 34 zones, under every policy. See docs/benchmark.md.

python3 benches/fit.py "$(release/static-binary)"
"""

import itertools
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from typing import Any

Json = dict[str, Any]

ZONES, GIB, GPU, PODS = 34, 1 << 30, "example.com/gpu", 25
MEMORY_PER_ZONE, GPUS_PER_ZONE = 64 * GIB, 2
CPUS_BY_SHAPE = {"CPUs in 2 zones": [72, 72] + [0] * (ZONES - 2), "CPUs in all": [8] * ZONES}
POLICIES = ("single-numa-node", "restricted", "best-effort", "none")


def share(zone: int, cpus: range, memory: int, gpus: int) -> Json:
    return {
        "cpus": ",".join(map(str, cpus)),
        "memory": [{"resource": "memory", "nodes": [zone], "bytes": memory}],
        "devices": {GPU: {f"gpu-{zone}-{number}": [zone] for number in range(gpus)}},
    }


def snapshot(rng: Random, cpu_counts: list[int], policy: str) -> Json:
    nodes, offers, listed = {}, [], []
    for zone, count in enumerate(cpu_counts):
        first = sum(cpu_counts[:zone])
        cpus, gpus = range(first, first + count), GPUS_PER_ZONE if count else 0
        offers.append(share(zone, cpus, MEMORY_PER_ZONE, gpus))
        distances = {
            to: 10 if to == zone else 12 if to // 4 == zone // 4 else 32 for to in range(ZONES)
        }
        nodes[zone] = {
            "cpus": offers[-1]["cpus"],
            "memory": MEMORY_PER_ZONE,
            "distances": distances,
        }
        if rng.random() < 0.5:
            held = share(
                zone, cpus[: rng.randint(0, count)], rng.randint(1, 60) * GIB, rng.randint(0, gpus)
            )
            name = {"namespace": "default", "name": f"pod-{zone}"}
            listed.append({"pod": name, "containers": [{"name": "app", "resources": held}]})
    every_cpu = [str(cpu) for cpu in range(sum(cpu_counts))]
    sockets = {zone: node["cpus"] for zone, node in nodes.items() if node["cpus"]}
    return {
        "version": 1,
        "nodeName": "worker-0",
        "takenAt": "2026-01-01T00:00:00Z",
        "machine": {"nodes": nodes, "cores": every_cpu, "sockets": sockets},
        "allocatable": {
            "cpus": ",".join(every_cpu),
            "memory": [block for offer in offers for block in offer["memory"]],
            "devices": {
                GPU: {name: at for offer in offers for name, at in offer["devices"][GPU].items()}
            },
        },
        "listed": listed,
        "kubeletConfig": {
            "topologyManagerPolicy": policy,
            "topologyManagerScope": rng.choice(["container", "pod"]),
            "topologyManagerPolicyOptions": {
                "prefer-closest-numa-nodes": rng.choice(["true", "false"])
            },
        },
    }


def pod(rng: Random) -> Json:
    width = rng.choice([1, 1, 2, 4, 8, 16])
    limits = {
        "cpu": rng.randint(1, 8 * width),
        "memory": f"{rng.randint(1, 64 * width)}Gi",
        GPU: rng.randint(0, 2 * width),
    }
    containers = [
        {"name": f"app-{n}", "resources": {"limits": limits}} for n in range(rng.randint(1, 2))
    ]
    return {"kind": "Pod", "metadata": {"name": "new"}, "spec": {"containers": containers}}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(binary: str) -> None:
    print("| Machine | Policy | Median | Slowest | No verdict |\n|---|---|---|---|---|")
    for (shape, cpu_counts), policy in itertools.product(CPUS_BY_SHAPE.items(), POLICIES):
        rng, times, unknown = Random(policy), [], 0
        for _ in range(PODS):
            with tempfile.NamedTemporaryFile(suffix=".json") as file:
                Path(file.name).write_text(json.dumps(snapshot(rng, cpu_counts, policy)))
                command = [binary, "fit", "-", "--from", file.name, "-o", "json"]
                before = cpu_seconds()
                done = subprocess.run(
                    command, input=json.dumps(pod(rng)), capture_output=True, text=True
                )
            times.append(1000 * (cpu_seconds() - before))
            assert done.stdout, done.stderr
            unknown += json.loads(done.stdout)["admitted"] is None
        median, slowest = statistics.median(times), max(times)
        print(
            f"| {shape} | `{policy}` | {median:.0f} ms | {slowest:.0f} ms | {unknown} of {PODS} |"
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
