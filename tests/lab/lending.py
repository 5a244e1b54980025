"""Reclaimed pods, the memory that they seem to use, and the chart's rights to evict them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.api import Json, pod_path
from lab.chart import render
from lab.cluster import AGENT_USER, Cluster
from lab.machine import GIB
from lab.node import Node
from lab.nrt import attributes
from lab.pods import Quantity, container, pod
from lab.waiting import wait_until

RECLAIMED_CPU = "resource.katalyst.kubewharf.io/reclaimed_millicpu"
RECLAIMED_MEMORY = "resource.katalyst.kubewharf.io/reclaimed_memory"
SHORT_TIMERS = (
    "--eviction-interval=200ms",
    "--eviction-toleration=400ms",
    "--eviction-pause=400ms",
    "--eviction-retry=1s",
    "--eviction-warm-up=0",
    "--reclaimed-update-interval=0",
)


def reclaimed(name: str, millicpu: int = 500, memory: Quantity = "1Gi", script: str = "") -> Json:
    """A pod that borrows. Its controller is of a kind that no garbage collector knows."""
    app = container(limits={RECLAIMED_CPU: millicpu, RECLAIMED_MEMORY: memory})
    if script:
        app["command"] = ["sh", "-c", script]
    owner = {"apiVersion": "example.com/v1", "kind": "Batch", "name": name, "uid": name}
    metadata = {"labels": {"app": name}, "ownerReferences": [owner | {"controller": True}]}
    return pod(name, app, metadata=metadata, spec={"terminationGracePeriodSeconds": 5})


def supply(nrt: Json | None, attribute: str = "reclaimedMemory") -> list[int]:
    """What each zone lends, as published."""
    zones = map(attributes, (nrt or {}).get("zones", []))
    return [int(zone[attribute]) for zone in zones if attribute in zone]


def events(cluster: Cluster, reason: str) -> list[Json]:
    return cluster.api.items(f"/api/v1/events?fieldSelector=reason={reason}")


def eviction_requests(cluster: Cluster, dry_run: bool = False) -> list[tuple[str, int]]:
    """The pod and the answer's status for each of the agents' Evictions, from the audit log."""
    sent = [each for each in cluster.requests() if "/eviction" in each.uri]
    return [(e.uri.split("/")[-2], e.status) for e in sent if ("dryRun" in e.uri) == dry_run]


@contextmanager
def chart_rights(cluster: Cluster, **eviction: object) -> Iterator[None]:
    """Adds the objects that the chart renders for these `eviction` values, less its hooks."""
    plain = render()
    added = [
        found
        for name, found in render({"eviction": eviction}).items()
        if name not in plain and "annotations" not in found["metadata"]
    ]
    try:
        for manifest in added:
            cluster.api.apply(manifest)
        for role in (found for found in added if found["kind"] == "ClusterRole"):
            _wait_for_right(cluster, role["rules"][0])
        yield
    finally:
        for manifest in reversed(added):
            cluster.api.delete(cluster.api.path_of(manifest))


def _wait_for_right(cluster: Cluster, rule: Json) -> None:
    resource, _, subresource = rule["resources"][0].partition("/")
    asked = {"verb": rule["verbs"][0], "resource": resource, "subresource": subresource}
    wait_until(lambda: cluster.allows(AGENT_USER, asked | {"namespace": "default"}), str(rule))


class Usage:
    """A made-up cgroup v2 tree, since the lab's kubelet keeps none. No CPU is ever busy in it."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._groups: dict[str, Path] = {}
        self.root = node.root / "made-up-cgroups"
        self.flags: list[str | Path] = ["--cgroup-root", self.root, "--procfs", node.root / "proc"]
        for group in (self.root, self.root / "kubepods"):
            self._write(group, ())
        (self.root / "cgroup.controllers").write_text("cpu memory\n")

    def set(self, name: str, *gibibytes: float) -> None:
        """Gives a pod this much anonymous memory in each zone."""
        uid = self._node.api.get(pod_path(name))["metadata"]["uid"]
        self._groups[name] = self.root / f"kubepods/besteffort/pod{uid}"
        self._write(self._groups[name], tuple(int(amount * GIB) for amount in gibibytes))

    def free(self, name: str) -> None:
        """Removes a pod's cgroup, as a kubelet does once its containers have ended."""
        shutil.rmtree(self._groups.pop(name).rename(self._node.root / "removed-cgroup"))

    def _write(self, group: Path, zones: tuple[int, ...]) -> None:
        cells = " ".join(f"N{zone}={amount}" for zone, amount in enumerate(zones))
        files = {
            "cpu.stat": "usage_usec 0",
            "memory.numa_stat": f"anon {cells}\ninactive_anon {cells}",
            "memory.current": str(sum(zones)),
            "memory.stat": f"anon {sum(zones)}\nfile 0\ninactive_file 0",
        }
        group.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (group / "draft").write_text(text + "\n")
            os.replace(group / "draft", group / name)
