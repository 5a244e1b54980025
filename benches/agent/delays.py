"""How late the object is, on a real kubelet."""

import itertools
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from contenders import Contender
from lab import NIC, Cluster, Kubelet, Machine, guaranteed, pod_path
from lab.measure import (
    Bounds,
    Held,
    Stored,
    at_most,
    installed_cluster,
    print_table,
    progress,
    sleep_until,
    spread,
    writes,
)

MACHINE = Machine.uniform(cpus=16, nics=4)
SIZES = [Held(1, 1, 1), Held(2, 2, 1), Held(4, 4, 1)]
"""Pods take these in turn, so that an object's figures tell which pods it counts."""
WHOLE_PODS = {Held.total(pods) for n in range(4) for pods in itertools.combinations(SIZES, n)}
ROUND = 3.0
"""Seconds for a pod to come and one to go. Any faster would meet RTE's own rate limit."""
SETTLE = 4
"""Seconds from a binding to a delete, so that no scan for the one can notice the other."""
ROUNDS = 100
DELETE_SECONDS = 180


class DelayTrial:
    def __init__(self, contender: Contender, cluster: Cluster) -> None:
        self.contender = contender
        self.node = Kubelet(cluster, MACHINE, name=f"{contender.name.lower()}-real")
        with self.node.closing_on_error():
            self._stored = Stored(self.node)
            self._process = contender.start(self.node)
        self._serial = itertools.count()
        self._pods: dict[str, Held] = {}
        self.bound: list[float] = []
        self.deleted: list[float] = []
        self.writes_per_change = 0.0
        self.stored = self.half_true = 0

    def bind(self) -> float:
        """Binds the next pod, as a scheduler would. Returns the delay."""
        number = next(self._serial)
        name, size = f"{self.node.name}-{number}", SIZES[number % len(SIZES)]
        self.node.api.create(guaranteed(name, size.cpus, f"{size.gib}Gi", {NIC: size.nics}))
        self._pods[name] = size
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": self.node.name}}
        start = time.monotonic()
        self.node.api.post(f"{pod_path(name)}/binding", binding)
        return self._wait_for_truth(start)

    def delete_oldest(self) -> float:
        """A graceful delete, of a container that stops at once. Returns when it was asked for."""
        name = next(iter(self._pods))
        del self._pods[name]
        start = time.monotonic()
        self.node.api.delete(pod_path(name))
        return start

    def time_deletes(self, deadline: float) -> None:
        """Waits out each delete. They fall evenly over the period of the contender's timer."""
        period, tick = self.contender.period, time.monotonic()
        for turn in itertools.count():
            self.bind()
            moment = tick + period * ((0.5 + turn * 0.618) % 1)
            while moment < time.monotonic() + SETTLE:
                moment += period
            if self.deleted and moment > deadline:
                return
            sleep_until(moment)
            start = self.delete_oldest()
            self.deleted.append(self._wait_for_truth(start))
            tick = start + self.deleted[-1]
            time.sleep(ROUND / 2)

    def count_writes(self) -> int:
        return writes(self.contender.requests(self.node))

    def judge_objects(self, start: float) -> None:
        versions = [held for _, held in self._stored.since(start)]
        self.stored = len(versions)
        self.half_true = sum(held not in WHOLE_PODS for held in versions)

    def _wait_for_truth(self, start: float) -> float:
        time.sleep(0.15)  # so that our own polling is no part of the delay
        return self._stored.wait(self._process, start, Held.total(self._pods.values()), 120)


def take_turns(trials: Sequence[DelayTrial], rounds: int) -> None:
    """One kubelet acts at a time. In its turn a node gains a pod and loses the one before."""

    def slot_ends(began: float) -> None:
        sleep_until(began + ROUND / 2 / len(trials))

    for trial in trials:
        trial.bind()
    time.sleep(ROUND)
    start, before = time.monotonic(), [trial.count_writes() for trial in trials]
    for number in range(rounds):
        playing = [trial for trial in trials if number % trial.contender.rounds_per_turn == 0]
        end = time.monotonic() + ROUND
        for trial in playing:
            began = time.monotonic()
            trial.bound.append(trial.bind())
            slot_ends(began)
        sleep_until(end - ROUND / 2)
        for trial in playing:
            slot_ends(trial.delete_oldest())
        sleep_until(end)
    time.sleep(1)
    for trial, earlier in zip(trials, before, strict=True):
        trial.writes_per_change = (trial.count_writes() - earlier) / (2 * len(trial.bound))
        trial.judge_objects(start)


def run(contenders: Sequence[Contender], effort: float) -> Bounds:
    with installed_cluster() as (cluster, stack):
        trials = []
        for contender in contenders:
            trials.append(DelayTrial(contender, cluster))
            stack.enter_context(trials[-1].node)
        progress("binding pods")
        take_turns(trials, max(1, round(ROUNDS * effort)))
        progress("deleting pods")
        deadline = time.monotonic() + DELETE_SECONDS * effort
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda trial: trial.time_deletes(deadline), trials))

    print_table(
        ["Real kubelet", *(contender.name for contender in contenders)],
        [
            ["Pod bound to true object stored", *(spread(t.bound) for t in trials)],
            ["Pod deleted to true object stored", *(spread(t.deleted) for t in trials)],
            ["Writes per change", *(f"{t.writes_per_change:.2f}" for t in trials)],
            ["Half-true objects", *(f"{t.half_true} of {t.stored}" for t in trials)],
        ],
    )
    ours, *peers = trials
    bounds = {
        "one write per change, none half true": (ours.writes_per_change, ours.half_true) == (1, 0)
    }
    if peers:
        bound, deleted = min(median(t.bound) for t in peers), min(median(t.deleted) for t in peers)
        bounds |= at_most("pod bound", median(ours.bound), 1.2, bound, "the faster peer's")
        bounds |= at_most("pod deleted", median(ours.deleted), 0.02, deleted, "the faster peer's")
    return bounds
