"""What a contender costs a crowded node and the API server."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from statistics import mean, median

from contenders import Contender, Nfd, Rte
from lab import MIB, NRTS, Cluster, Json, wait_until
from lab.measure import (
    Bounds,
    Stored,
    at_most,
    cpu_seconds,
    duration,
    installed_cluster,
    memory_mib,
    print_table,
    progress,
    sleep_until,
    spread,
)
from scripted_node import ScriptedNode

FEW, MANY = 110, 1100
STARTS, START_SECONDS, IDLE_SECONDS, CHANGE_SECONDS = 30, 25, 60, 150
CHANGE_INTERVAL = 1.5
"""Long enough for all that a change sets off, second looks included, to be charged to it."""


class CostTrial:
    def __init__(self, contender: Contender, cluster: Cluster, pods: int) -> None:
        self.contender = contender
        self.pods = pods
        self.node = ScriptedNode(cluster, f"{contender.name.lower()}-{pods}")
        with self.node.closing_on_error():
            self.node.fill(pods)
            self._stored = Stored(self.node)
            self._process = contender.start(self.node)
            self._process.kill()
        self._started = 0.0
        self.starts: list[float] = []
        self._cpu: list[float] = []
        self.idle_requests_a_minute = self.idle_cpu_a_minute = self.peak_mib = 0.0

    @property
    def cpu(self) -> list[float]:
        """A pod's coming costs more than its going, so each sample is the mean of such a pair."""
        return [mean(self._cpu[n : n + 2]) for n in range(0, len(self._cpu), 2)]

    def _clear_node(self) -> None:
        self._process.kill()
        time.sleep(0.5)
        self.node.api.delete(f"{NRTS}/{self.node.name}")

    def launch(self) -> None:
        """Starts it on a node that has no object yet."""
        self._clear_node()
        self.node.calls.clear()
        self._started = time.monotonic()
        self._process.start()
        # NFD does not scan at start. It would wait a minute, unless a checkpoint is touched.
        self._process.wait_until(lambda: self.node.calls.total(), "a call to the kubelet")
        self.node.touch_checkpoint()

    def time_starts(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.starts or (len(self.starts) < STARTS and time.monotonic() < deadline):
            self.launch()
            self.starts.append(self._stored.wait(self._process, self._started, self.node.held))

    def time_bare_creates(self, count: int) -> list[float]:
        """The server's own share of a start: a finished object, sent on an open connection."""
        finished = self._process.wait_until(self.node.nrt, "an object")
        finished["metadata"] = {"name": self.node.name}
        delays = []
        for _ in range(count):
            self._clear_node()
            start = time.monotonic()
            self.node.api.post(NRTS, finished)
            delays.append(wait_until(partial(self._stored.delay, start, self.node.held), "it"))
        return delays

    def charge_changes(self, seconds: float) -> None:
        """A pinned pod comes, and then goes, for as long as there is time."""
        deadline = time.monotonic() + seconds
        extra: Json | None = None
        while time.monotonic() < deadline:
            start, before = time.monotonic(), cpu_seconds(self._process)
            if extra:
                self.node.release(extra)
                self.contender.runtime_hook(self.node)
                self.node.delete(extra)
                extra = None
            else:
                self.node.admit(extra := self.node.create())
                self.contender.runtime_hook(self.node)
                self.node.report_running(extra)
            with suppress(TimeoutError):  # NFD needs minutes for one scan of 1,100 pods
                self._stored.wait(self._process, start, self.node.held, deadline + 10 - start)
                sleep_until(start + CHANGE_INTERVAL)
                self._cpu.append(cpu_seconds(self._process) - before)
        self.peak_mib = memory_mib(self._process, "VmHWM")

    def watch_idle(self, seconds: float) -> None:
        def asked() -> int:
            return sum(request.verb != "watch" for request in self.contender.requests(self.node))

        time.sleep(CHANGE_INTERVAL)
        requests, cpu = asked(), cpu_seconds(self._process)
        time.sleep(seconds)
        self.idle_requests_a_minute = (asked() - requests) * 60 / seconds
        self.idle_cpu_a_minute = (cpu_seconds(self._process) - cpu) * 60 / seconds


def run(contenders: Sequence[Contender], effort: float) -> Bounds:
    with installed_cluster() as (cluster, stack), ThreadPoolExecutor(6) as pool:

        def filled(contender: Contender, pods: int) -> CostTrial:
            trial = CostTrial(contender, cluster, pods)
            stack.enter_context(trial.node)
            return trial

        def live(trial: CostTrial) -> None:
            if not trial.starts:
                trial.time_starts(0)
            if trial.pods == FEW:
                trial.watch_idle(IDLE_SECONDS * min(1, effort))
            trial.charge_changes(CHANGE_SECONDS * effort)

        trials = [filled(contender, pods) for pods in (FEW, MANY) for contender in contenders]
        # NFD waits for its own limit of five requests a second, so its long starts need no quiet.
        slow = [trial for trial in trials if isinstance(trial.contender, Nfd)]
        lives = [pool.submit(live, trial) for trial in slow]
        progress("starting")
        quick = [trial for trial in trials if trial not in slow]
        for trial in quick:
            trial.time_starts(START_SECONDS * effort)
        progress("idling and changing")
        for life in lives + [pool.submit(live, trial) for trial in quick]:
            life.result()
        bare_creates = trials[0].time_bare_creates(max(1, round(STARTS * effort)))

    few, many = trials[: len(contenders)], trials[len(contenders) :]
    _print(few, many)
    print(f"The API server alone takes {spread(bare_creates)} to store a first object.\n")
    return _bounds(few, many)


def _print(few: Sequence[CostTrial], many: Sequence[CostTrial]) -> None:
    def rows(what: str, cell: Callable[[CostTrial], str]) -> list[list[str]]:
        return [[f"{what}, {row[0].pods:,} pods", *map(cell, row)] for row in (few, many)]

    print_table(
        ["Scripted kubelet", *(trial.contender.name for trial in few)],
        [
            *rows("Peak resident memory", lambda t: f"{t.peak_mib:.1f} MiB"),
            *rows("CPU per change", lambda t: spread(t.cpu)),
            *rows("Start to first object", lambda t: spread(t.starts)),
            ["API requests in an idle minute", *(f"{t.idle_requests_a_minute:.0f}" for t in few)],
            ["CPU in an idle minute", *(duration(t.idle_cpu_a_minute) for t in few)],
            ["Stripped binary", *(f"{_binary_mib(t):.1f} MiB" for t in few)],
        ],
    )


def _bounds(few: Sequence[CostTrial], many: Sequence[CostTrial]) -> Bounds:
    ours = few[0]
    bounds = {"no API requests when idle": ours.idle_requests_a_minute == 0}
    bounds |= at_most(
        f"CPU with {MANY} pods", median(many[0].cpu), 10, median(ours.cpu), f"that with {FEW}"
    )
    shares: list[tuple[str, Callable[[CostTrial], float], float]] = [
        ("peak memory", lambda trial: trial.peak_mib, 0.3),
        ("CPU per change", lambda trial: median(trial.cpu), 0.6),
        ("start", lambda trial: median(trial.starts), 0.5),
        ("binary", _binary_mib, 1 / 3),
    ]
    for rte in (trial for trial in few if isinstance(trial.contender, Rte)):
        for what, figure, share in shares:
            bounds |= at_most(what, figure(ours), share, figure(rte), "RTE's")
    return bounds


def _binary_mib(trial: CostTrial) -> float:
    return trial.contender.binary.stat().st_size / MIB
