"""Sends bursts of random pods through a real scheduler and the extender, to real kubelets.

No kubelet may refuse a pod, and each must refuse the pods that stay Pending. See docs/scheduler.md.

cargo build && tests/run python tests/e2e/extender_bursts.py [--faults]
"""

import argparse
import json
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from random import Random

from fit_cases import random_case, random_pod
from lab import Agent, Cluster, Json, Kubelet, Process, pod_path, wait_until
from lab.scheduler import LEASE, NO_ELECTION, Extender, Scheduler, chart_config, scheduled
from lab.verdicts import PODS, is_bound, refusal, wait_until_settled, would_admit

FAULTS = ("extender", "scheduler", "agent", "leader", "apiserver")
BURST = 14
MOST_LEFT_WAITING = 4
HOUSEKEEPING_SECONDS = 2
"""Until its first housekeeping, a kubelet takes 10 s to report a rejection."""


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    mistakes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{dict(sorted(self.counts.items()))}, {len(self.mistakes)} mistakes"


class Run:
    """One seed: a few kubelets with different machines and policies, under one scheduler."""

    def __init__(
        self, cluster: Cluster, seed: int, nodes: int, stack: ExitStack, elects: bool
    ) -> None:
        self.cluster, self.seed, self.rng = cluster, seed, Random(f"bursts {seed}")
        self.tally = Tally()
        self.kubelets = [
            stack.enter_context(Kubelet(cluster, name=f"worker-{number}", start=False))
            for number in range(nodes)
        ]
        self.cases = [random_case(seed + 101 * n, k.minor) for n, k in enumerate(self.kubelets)]
        for kubelet, case in zip(self.kubelets, self.cases, strict=True):
            kubelet.reset(case.machine, case.config)
        ready_at = time.monotonic() + HOUSEKEEPING_SECONDS
        self.agents = [stack.enter_context(Agent(k, "--detail-listen=off")) for k in self.kubelets]
        self.replicas: list[tuple[Scheduler, Extender]] = []
        """The leader comes first."""
        cluster.api.delete(LEASE)
        election = {"leaderElection": chart_config()["leaderElection"]} if elects else NO_ELECTION
        for _ in range(2 if elects else 1):
            extender = stack.enter_context(Extender(cluster))
            scheduler = stack.enter_context(Scheduler(cluster, extender, election))
            self.replicas.append((scheduler, extender))
            extender.wait_until_ready()
            scheduler.wait_until_ready()
            if elects:
                wait_until(lambda: cluster.api.find(LEASE), "a leader")
        for agent in self.agents:
            agent.wait_for_nrt()
        time.sleep(max(0, ready_at - time.monotonic()))
        self.gone: list[str] = []
        self.seen: set[str] = set()

    def burst(self, fault: str | None) -> None:
        """The scheduler is held until all the pods are there. Pods end while it works."""
        api, before = self.cluster.api, self.cluster.api.items(PODS)
        with self.replicas[0][0].process.frozen():
            for _ in range(BURST):
                api.create(self.new_pod())
        for pod in filter(is_bound, before):
            if self.rng.random() < 0.6:
                self.end(pod)
        if fault:
            self.inflict(fault, {pod["metadata"]["uid"] for pod in before})
        self.check(wait_until_settled(self.replicas[0][0], self.kubelets, self.gone))

    def new_pod(self) -> Json:
        rng = self.rng
        self.tally.counts["pods"] += 1
        name = f"p{self.seed}-{self.tally.counts['pods']}"
        case = rng.choice(self.cases)
        pod = random_pod(rng, name, case, init_finishes=rng.random() < 0.5, others=self.cases)
        # Some pods are made to be refused by any kubelet, for their OS label or their security.
        pod["metadata"].pop("labels", None)
        pod["spec"].pop("securityContext", None)
        for variable in pod["spec"]["containers"][0]["env"]:
            if variable["name"] == "STOP_SECONDS":
                variable["value"] = str(rng.choice([0, 0, 1]))
        return scheduled(pod)

    def end(self, pod: Json) -> None:
        grace = 0 if self.rng.random() < 0.4 else None
        self.cluster.api.delete(pod_path(pod["metadata"]["name"]), grace)
        self.gone.append(pod["metadata"]["uid"])
        self.tally.counts["deleted"] += 1

    def inflict(self, fault: str, older: set[str]) -> None:
        """Strikes as soon as the scheduler has dealt with one of the new pods."""

        def untried() -> int:
            new = [p for p in self.cluster.api.items(PODS) if p["metadata"]["uid"] not in older]
            return sum("conditions" not in pod["status"] for pod in new)

        left = wait_until(lambda: [n] if (n := untried()) < BURST else None, "a first pod")[0]
        self.tally.counts[f"{fault} killed {'in mid-burst' if left else 'after the burst'}"] += 1
        scheduler, extender = self.replicas[0]
        if fault == "apiserver":
            self.cluster.restart()
            scheduler.wait_until_it_hears(self.cluster.api)
        elif fault == "leader":
            # It hands the Lease over at once. Its extender lives on, with binds that still wait.
            former = self.leader()
            scheduler.process.stop()
            self.replicas.reverse()
            wait_until(lambda: self.leader() not in (former, ""), "the other replica to lead")
            scheduler.process.start()
        else:
            alone = {"extender": [extender.process], "scheduler": [scheduler.process]}
            restart(alone.get(fault) or [agent.process for agent in self.agents])

    def leader(self) -> str:
        return str(self.cluster.api.get(LEASE)["spec"].get("holderIdentity", ""))

    def check(self, pods: list[Json]) -> None:
        api = self.cluster.api
        logs = "".join(extender.log() for _, extender in self.replicas).splitlines()
        open_verdicts = "\n".join(line for line in logs if "without a certain verdict" in line)
        for pod in filter(is_bound, pods):
            name = pod["metadata"]["name"]
            if name in self.seen:
                continue
            self.seen.add(name)
            outcome = "refused" if refusal(pod) else "admitted"
            if f'"default/{name}"' in open_verdicts:
                outcome += " on an open verdict"
            elif refusal(pod):
                self.note(pod, f"{pod['spec']['nodeName']} refused it: {pod['status']['message']}")
            self.tally.counts[outcome] += 1

        waiting = [pod for pod in pods if not is_bound(pod)]
        for pod in waiting:
            self.tally.counts["pending pods offered"] += 1
            takers = [kubelet.name for kubelet in self.kubelets if would_admit(kubelet, pod)]
            # An offer wakes every pod, so one that we had failed to wake is bound by now.
            if takers or is_bound(api.get(pod_path(pod["metadata"]["name"]))):
                self.note(pod, f"it was left Pending, and {takers or 'a node'} would admit it")
                break
        self.rng.shuffle(waiting)
        for pod in waiting[MOST_LEFT_WAITING:]:
            api.delete(pod_path(pod["metadata"]["name"]), grace=0)

    def note(self, pod: Json, mistake: str) -> None:
        self.tally.mistakes.append(f"{pod['metadata']['name']}: {mistake}")
        objects = [kubelet.nrt() for kubelet in self.kubelets]
        print(mistake, json.dumps(pod), json.dumps(objects), sep="\n", file=sys.stderr)


def restart(processes: Sequence[Process]) -> None:
    for process in processes:
        process.kill()
    for process in processes:
        process.start()


def play(cluster: Cluster, seed: int, nodes: int, faults: Sequence[str | None]) -> Tally:
    """One burst for each fault. The cluster must be empty, and have the CRD and the roles."""
    with ExitStack() as stack:
        run = Run(cluster, seed, nodes, stack, elects="leader" in faults)
        for fault in faults:
            run.burst(fault)
        cases = "; ".join(map(str, run.cases))
        print(f"seed {seed} ({cases}): {run.tally}", *run.tally.mistakes, sep="\n", flush=True)
        return run.tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=15, help=f"{5 * BURST} pods each")
    parser.add_argument("--faults", action="store_true", help="kill something in each burst")
    options = parser.parse_args()
    total = Tally()
    with Cluster() as cluster:
        cluster.install_manifests()
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            cluster.reset()
            faults: Sequence[str | None] = [None] * 5
            if options.faults:
                # With an election, a scheduler that is killed or cut off is a change of leader.
                faults = (
                    ["leader"] * 5 if seed % 2 else [None, *(f for f in FAULTS if f != "leader")]
                )
            tally = play(cluster, seed, (1, 2, 1, 2, 3)[seed % 5], faults)
            total.counts += tally.counts
            total.mistakes += tally.mistakes
    print(total, *total.mistakes, sep="\n")
    return bool(total.mistakes)


if __name__ == "__main__":
    sys.exit(main())
