"""The instruments: what was stored and when, what a process has used, and how to print it."""

import math
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from lab import GIB, NIC, NRTS, Api, Cluster, Json, Node, Process, figures
from lab.agent_pod import WithSidecar
from lab.cluster import Request
from lab.process import Closing

STARTED = time.monotonic()

Bounds = dict[str, bool]
"""Each bound in words, and whether it holds."""


class Held(NamedTuple):
    """What pods hold on a node, summed over its zones."""

    cpus: int = 0
    gib: int = 0
    nics: int = 0

    @classmethod
    def shown_by(cls, nrt: Json) -> "Held":
        def used(name: str) -> int:
            rows = (zone[name] for zone in figures(nrt).values() if name in zone)
            return sum(row.allocatable - row.available for row in rows)

        return cls(used("cpu"), used("memory") // GIB, used(NIC))

    @classmethod
    def total(cls, parts: Iterable["Held"]) -> "Held":
        return cls(*map(sum, zip(*parts, strict=True)))


class Stored:
    """Every version of one node's object, timed as it arrives on a watch."""

    def __init__(self, node: Node) -> None:
        watch = node.api.watch(f"{NRTS}?fieldSelector=metadata.name={node.name}")
        self._events = node.cleanup.enter_context(watch).events
        self._seen: list[tuple[float, Held | None]] = []

    def since(self, start: float) -> list[tuple[float, Held]]:
        for event in self._events[len(self._seen) :]:
            is_stored = event["type"] in ("ADDED", "MODIFIED")
            self._seen.append(
                (event["time"], Held.shown_by(event["object"]) if is_stored else None)
            )
        return [(at, held) for at, held in self._seen if at >= start and held is not None]

    def delay(self, start: float, truth: Held) -> float | None:
        """Seconds from `start` to the first version that shows `truth`, if one has come."""
        return next((at - start for at, held in self.since(start) if held == truth), None)

    def wait(self, writer: Process, start: float, truth: Held, timeout: float = 600) -> float:
        what = f"an object that shows {truth}"
        return writer.wait_until(lambda: self.delay(start, truth), what, timeout)


class Changes(Closing):
    """A watch that goes on where it ended: the server drops one that falls behind in a burst."""

    def __init__(self, api: Api, collection: str) -> None:
        super().__init__()
        self._api, self._collection, self._lock = api, collection, threading.Lock()
        self._watch = self.cleanup.enter_context(api.watch(collection))
        self._earlier: list[Json] = []

    def events(self) -> list[Json]:
        with self._lock:
            if self._watch.has_ended():
                self._earlier += [e for e in self._watch.events if e["type"] != "ERROR"]
                since = self._earlier[-1]["object"]["metadata"]["resourceVersion"]
                self._watch = self.cleanup.enter_context(self._api.watch(self._collection, since))
            return self._earlier + self._watch.events


@contextmanager
def installed_cluster() -> Iterator[tuple[Cluster, ExitStack]]:
    """A cluster with the shipped CRD and RBAC, and a stack for what must end before it does."""
    with Cluster() as cluster, ExitStack() as stack:
        cluster.install_manifests()
        yield cluster, stack


def cpu_seconds(process: Process) -> float:
    """User and system time of all its threads, to the nanosecond: see clock_getcpuclockid(3)."""
    own = time.clock_gettime(~process.pid << 3 | 2)
    return own + (cpu_seconds(process.sidecar) if isinstance(process, WithSidecar) else 0)


def memory_mib(process: Process, field: str) -> float:
    """VmHWM is the peak of resident memory, VmRSS its present size, and RssAnon its heap.

    A sidecar adds its own, less the pages of the program that the two share.
    """
    mib = _mib(process, "status", field)
    if isinstance(process, WithSidecar):
        mib += _mib(process.sidecar, "status", field)
        if field != "RssAnon":
            mib -= _mib(process.sidecar, "smaps_rollup", "Shared_Clean", "Shared_Dirty")
    return mib


def _mib(process: Process, file: str, *fields: str) -> float:
    text = Path(f"/proc/{process.pid}/{file}").read_text()
    found = re.findall(rf"^(?:{'|'.join(fields)}):\s*(\d+) kB", text, re.MULTILINE)
    assert found, f"{process.log_file.stem} has ended"
    return sum(map(int, found)) / 1024


def writes(requests: Iterable[Request]) -> int:
    changing = (r for r in requests if r.verb in ("create", "update", "patch"))
    return sum(request.resource == "noderesourcetopologies" for request in changing)


def percentile(samples: Sequence[float], percent: int) -> float:
    """By nearest rank, so with fewer than 100 samples the 99th is the largest."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def progress(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {message}", file=sys.stderr, flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def spread(samples: Sequence[float]) -> str:
    """The median, then the 99th percentile and the number of samples."""
    if not samples:
        return "-"
    return f"{duration(median(samples))} ({duration(percentile(samples, 99))}; {len(samples)})"


def at_most(what: str, ours: float, share: float, theirs: float, whose: str) -> Bounds:
    return {f"{what}: {ours / theirs:.3g} of {whose}, at most {share:.3g}": ours <= share * theirs}


def verdict(bounds: Bounds) -> int:
    """Prints each bound, and returns the exit status: 1 if any is missed."""
    for bound, holds in bounds.items():
        print("holds " if holds else "MISSED", bound)
    return int(not all(bounds.values()))
