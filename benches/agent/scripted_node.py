"""A scripted kubelet whose pods exist as on a real one: in the API, in List and in checkpoints."""

import itertools
import json
import random
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from lab import (
    CPU_CHECKPOINT,
    GIB,
    MEMORY_CHECKPOINT,
    Cluster,
    Json,
    Machine,
    ScriptedKubelet,
    container,
    listed_pod,
    memory_block,
    pod,
    pod_path,
    rpc,
)
from lab.machine import id_list
from lab.measure import Held
from lab.node import LISTER, RESERVED_CPU

LARGE_MACHINE = Machine.uniform(cpus=128, memory=512 * GIB, threads=2, nics=0)
PINNED_SHARE = 5
"""One pod in this many is Guaranteed, with a CPU and 1 GiB of its own."""
RUNNING = {"phase": "Running", "startTime": "2025-01-01T00:00:00Z"}


class Placed(NamedTuple):
    uid: str
    cpu: int | None
    entry: bytes
    """A List reply of this pod alone. Protobuf joins such replies by concatenation."""


class ScriptedNode(ScriptedKubelet):
    def __init__(
        self, cluster: Cluster, name: str, machine: Machine = LARGE_MACHINE, *, bulky: bool = True
    ) -> None:
        self._entries: list[bytes] = []
        super().__init__(cluster, machine, name=name)
        self._bulky = bulky
        self._zone_of = {cpu: core.zone for core in machine.cores for cpu in core.cpus}
        self._free = sorted(self._zone_of.keys() - {RESERVED_CPU})
        self._serial = itertools.count()
        self._placed: dict[str, Placed] = {}
        self.announce()

    @property
    def held(self) -> Held:
        pinned = len(self._pinned())
        return Held(pinned, pinned)

    def fill(self, count: int) -> None:
        with ThreadPoolExecutor(3) as pool:
            pods = list(pool.map(self.create, (n % PINNED_SHARE == 0 for n in range(count))))
            self.admit(*pods)
            list(pool.map(self.report_running, pods))

    def create(self, pinned: bool = True) -> Json:
        """Binds a new pod to the node. No name is used twice."""
        name = f"{self.name}-{next(self._serial)}"
        app = container("app", {"cpu": 1, "memory": "1Gi"} if pinned else None)
        manifest = pod(name, app, spec={"nodeName": self.name})
        return self.api.create(_bulked(manifest) if self._bulky else manifest)

    def invent(self) -> Json:
        """A pinned pod that the API server never hears of."""
        metadata = {"name": f"{self.name}-{next(self._serial)}", "uid": str(uuid.uuid4())}
        return {"metadata": metadata, "status": {"qosClass": "Guaranteed"}}

    def admit(self, *pods: Json) -> None:
        for admitted in pods:
            name = admitted["metadata"]["name"]
            cpus = [self._free.pop(0)] if admitted["status"]["qosClass"] == "Guaranteed" else []
            listed = listed_pod(name, cpus, [memory_block(GIB, self._zone_of[cpu]) for cpu in cpus])
            entry = rpc.encode_reply(f"{LISTER}/List", {"pod_resources": [listed]})
            self._placed[name] = Placed(admitted["metadata"]["uid"], next(iter(cpus), None), entry)
        self.announce()

    def report_running(self, running: Json) -> None:
        self.api.patch(f"{pod_path(running['metadata']['name'])}/status", {"status": RUNNING})

    def release(self, gone: Json) -> None:
        if (cpu := self._placed.pop(gone["metadata"]["name"]).cpu) is not None:
            self._free.append(cpu)
        self.announce()

    def delete(self, gone: Json) -> None:
        self.api.delete(pod_path(gone["metadata"]["name"]), grace=0)

    def announce(self) -> None:
        """Brings List and the checkpoints up to date."""
        pinned = self._pinned()
        cpus = {
            "policyName": "static",
            "defaultCpuSet": id_list([RESERVED_CPU, *self._free]),
            "entries": {uid: {"app": str(cpu)} for uid, cpu in pinned.items()},
        }
        zones = {uid: self._zone_of[cpu] for uid, cpu in pinned.items()}
        memory = {
            "policyName": "Static",
            "machineState": {
                zone.id: _memory_state(zone.id, list(zones.values())) for zone in self.machine.zones
            },
            "entries": {
                uid: {"app": [{"numaAffinity": [zone], "type": "memory", "size": GIB}]}
                for uid, zone in zones.items()
            },
        }
        self._entries = [placed.entry for placed in self._placed.values()]
        self._save(MEMORY_CHECKPOINT, memory)
        self._save(CPU_CHECKPOINT, cpus)

    def List(self, _: rpc.Message) -> bytes:
        """In a new order each time, as a real kubelet's is."""
        self.calls["List"] += 1
        entries = self._entries
        return b"".join(random.sample(entries, len(entries)))

    def touch_checkpoint(self) -> None:
        (self.dir / CPU_CHECKPOINT).touch()

    def _save(self, name: str, state: Json) -> None:
        draft = self.dir / ".checkpoint"
        draft.write_text(json.dumps(state, separators=(",", ":")))
        draft.replace(self.dir / name)

    def _pinned(self) -> dict[str, int]:
        return {p.uid: p.cpu for p in self._placed.values() if p.cpu is not None}


def _memory_state(zone: int, blocks: Sequence[int]) -> Json:
    return {"memoryMap": {"memory": {"reserved": blocks.count(zone) * GIB}}, "cells": [zone]}


def _bulked(manifest: Json) -> Json:
    """Adds what a chart and a few webhooks would, up to about 15 kB as the API server sends it."""
    settings = {f"SERVICE_{n}_URL": f"https://service-{n}.example:8443/api/v1" for n in range(64)}
    manifest["spec"]["containers"][0]["env"] = [
        {"name": k, "value": v} for k, v in settings.items()
    ]
    manifest["metadata"] |= {
        "labels": {f"example.com/label-{n}": f"value-{n}" for n in range(10)},
        "annotations": {"example.com/last-applied": json.dumps(settings)},
    }
    return manifest
