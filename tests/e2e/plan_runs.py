"""Carries out seeded plans on real kubelets, with the extender and real controllers.

Each must end as it promised. See docs/plan.md.

cargo build && tests/run python tests/e2e/plan_runs.py [--first-seed N] [--seeds N]
"""

import argparse
import json
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from random import Random

import yaml

from lab import GIB, NIC, Cluster, Json, Machine, container
from lab.measure import installed_cluster
from lab.node import RESERVED_MEMORY, overridden
from lab.steps import Operator, app_named
from lab.town import Town, app_of

QUESTIONS = ("room", "drain", "nodes", "config")
SEEDS_ON_ONE_TOWN = 12
FEWEST_PODS = 4
POLICIES = ("single-numa-node", "single-numa-node", "restricted", "best-effort")


class Run:
    """Two nodes and a spare like the first. Each plan finds them as the last one left them."""

    def __init__(self, cluster: Cluster, seed: int, stack: ExitStack) -> None:
        rng = Random(f"town {seed}")
        first, second = (
            (
                Machine.uniform(
                    cpus=rng.choice([6, 8]), memory=8 * GIB, threads=rng.choice([1, 2])
                ),
                {
                    "topologyManagerPolicy": rng.choice(POLICIES[: 2 + 2 * number]),
                    "topologyManagerScope": rng.choice(["container", "pod"]),
                },
            )
            for number in range(2)
        )
        self.town = stack.enter_context(Town(cluster, [first, second, first]))
        self.home, self.other, self.spare = self.town.kubelets
        self.operator = Operator(self.town)
        self.operator.cordon([self.spare.name])
        self.rng, self.made = rng, 0
        self.counts: Counter[str] = Counter()

    def play(self, seed: int) -> None:
        self.rng = Random(f"plan {seed}")
        question = QUESTIONS[seed % len(QUESTIONS)]
        getattr(self, question)()
        self.counts[question] += 1

    def room(self) -> None:
        self.carry_out(*self.first_plan(lambda plan: bool(plan["moves"]), "room"))

    def drain(self) -> None:
        node = self.rng.choice([self.home, self.other]).name
        self.stir_if_bare()
        self.operator.cordon([self.spare.name], False)
        while not (plan := self.town.plan("drain", node))["found"]:
            self.town.remove(app_named(plan["stranded"][0]["name"]))
            self.town.settle()
        self.carry_out(plan, [])
        assert not self.town.pods(node)
        self.operator.cordon([node], False)
        self.clear_spare()

    def nodes(self) -> None:
        like = ("--like", self.spare.name)
        plan, workloads = self.first_plan(lambda plan: plan["nodes"] == 1, "nodes", *like)
        self.carry_out(json.loads(json.dumps(plan).replace("(new 1)", self.spare.name)), workloads)
        self.clear_spare()

    def config(self) -> None:
        self.stir_if_bare()
        kubelet, selector = self.other, f"kubernetes.io/hostname={self.other.name}"
        config = overridden(kubelet.config, self.change())
        answer = self.town.plan("config", "-", "-l", selector, stdin=yaml.safe_dump(config))
        [node] = answer["nodes"]
        print(json.dumps(node), flush=True)
        assert not node["refusesFile"] and answer["admitted"] is not None, answer
        self.counts["config, drained" if node["mustDrain"] else "config, restarted"] += 1
        self.counts["config, with a refusal"] += not answer["admitted"]
        self.counts["config, in any order"] += node["mustDrain"] and node["dependsOnOrder"] is False
        self.operator.reconfigure(kubelet, config, answer)

    def change(self) -> Json:
        rng, reserved = self.rng, {"memory": RESERVED_MEMORY * self.rng.choice([1, 8, 16])}
        limits = {"memory": str(reserved["memory"])}
        whole_cores = rng.choice([None, {"full-pcpus-only": "true"}])
        changes: list[Json] = [
            {"topologyManagerPolicy": rng.choice(["none", *POLICIES])},
            {"topologyManagerScope": rng.choice(["container", "pod"])},
            {"reservedSystemCPUs": rng.choice(["0", "0-1", "0,5", "0-3"])},
            {
                "systemReserved": limits,
                "reservedMemory": [{"numaNode": rng.choice([0, 1]), "limits": limits}],
            },
            {"cpuManagerPolicy": "static", "cpuManagerPolicyOptions": whole_cores},
            {"cpuManagerPolicy": "none", "cpuManagerPolicyOptions": None},
            {"memoryManagerPolicy": rng.choice(["None", "Static"])},
        ]
        # What an earlier plan turned off is mostly turned on again.
        managers = {"cpuManagerPolicy": "static", "memoryManagerPolicy": "Static"}
        return managers | rng.choice(changes) | rng.choice(changes[:2])

    def first_plan(self, will_do: Callable[[Json], bool], *words: str) -> tuple[Json, list[Json]]:
        """Tries new workloads until one needs such a plan."""
        self.stir_if_bare()
        for attempt in range(1, 100):
            workloads = self.workloads()
            plan = self.town.plan(*words, "-", stdin=yaml.safe_dump_all(workloads))
            if will_do(plan):
                return plan, workloads
            if attempt % 10 == 0:
                self.stir()
        raise AssertionError(f"no workload needed a plan of {words}")

    def stir_if_bare(self) -> None:
        if len(self.town.settle()) < FEWEST_PODS:
            self.stir()

    def carry_out(self, plan: Json, workloads: list[Json]) -> None:
        actions = [step["action"] for step in plan["steps"]]
        print(*actions, flush=True)
        self.counts["moves"] += len(plan["moves"])
        self.counts["moves within a node"] += sum(m["from"] == m["to"] for m in plan["moves"])
        self.counts["plans that pass a pod"] += "pass" in actions
        self.operator.carry_out(plan, workloads)
        self.town.remove(*(workload["metadata"]["name"] for workload in workloads))

    def stir(self) -> None:
        """Fills the nodes with small workloads and ends some, which leaves gaps."""
        added = [self.workload(self.rng.randint(1, 3)) for _ in range(6)]
        self.town.add_what_fits(added[: max(0, 9 - len(self.town.pods()))])
        self.town.remove(*(name for name in self.town.replicas if self.rng.random() < 0.3))
        if (name := added[0]["metadata"]["name"]) in self.town.replicas:
            self.town.guard(name)
        self.town.settle()

    def workloads(self) -> list[Json]:
        count = self.rng.choice([1, 1, 2])
        return [self.workload(self.rng.randint(3, 7), is_new=True) for _ in range(count)]

    def workload(self, cpus: int, is_new: bool = False) -> Json:
        rng, self.made = self.rng, self.made + 1
        limits: Json = {"cpu": cpus, "memory": f"{rng.choice([1, 1, 2, 3])}Gi"}
        app = container("app", limits | ({NIC: 1} if rng.random() < 0.2 else {}))
        small: Json = {"cpu": 1, "memory": "256Mi"}
        specs: list[Json] = [
            {"containers": [container("app", requests={"cpu": cpus})]},
            {"containers": [app, container("side", small)]},
            {"containers": [app], "initContainers": [container("init", small, run_seconds=0)]},
            {"containers": [app], **({"schedulerName": "default-scheduler"} if is_new else {})},
            *[{"containers": [app]}] * 4,
        ]
        kind = rng.choice(["Deployment", "ReplicaSet", "StatefulSet"])
        replicas, spec = rng.choice([1, 1, 2]), rng.choice(specs)
        scratch: Json = {"volumes": [{"name": "tmp", "emptyDir": {}}]} if self.made % 2 else {}
        return self.town.workload(kind, f"w{self.made}", replicas, spec | scratch)

    def clear_spare(self) -> None:
        self.operator.cordon([self.spare.name])
        self.town.remove(*map(app_of, self.town.pods(self.spare.name)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=108, help="a plan each")
    options = parser.parse_args()
    seeds = list(range(options.first_seed, options.first_seed + options.seeds))
    total: Counter[str] = Counter()
    failures = []
    with installed_cluster() as (cluster, _):
        while seeds:
            cluster.reset()
            with ExitStack() as stack:
                run = Run(cluster, seeds[0], stack)
                for _ in range(min(SEEDS_ON_ONE_TOWN, len(seeds))):
                    seed, start = seeds.pop(0), time.monotonic()
                    try:
                        run.play(seed)
                    except (AssertionError, RuntimeError, TimeoutError):
                        traceback.print_exc()
                        failures.append(seed)
                        break
                    print(f"seed {seed} held, in {time.monotonic() - start:.0f} s", flush=True)
                total += run.counts
    print(dict(sorted(total.items())), f"failed: {failures}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
