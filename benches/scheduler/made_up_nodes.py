"""Nodes with no kubelet: each a Node, its pinned pods, and an object as the agent would write it.

No machine can run thousands of kubelets. These measure cost, and never whether a verdict is right.
"""

import json
import threading
from dataclasses import dataclass, field
from random import Random

from lab import GIB, NIC, NODES, NRTS, Api, Json, guaranteed, quantity
from lab.measure import Changes
from lab.process import Closing

POLICIES = ("single-numa-node", "restricted", "best-effort", "none")


@dataclass
class Zone:
    cpus: list[int]
    free: list[int]
    nics: int
    free_nics: int
    held_bytes: int = 0


@dataclass
class MadeUpNode:
    name: str
    rules: Json
    zone_bytes: int
    zones: list[Zone]
    pods: list[Json] = field(default_factory=list)
    version: str = ""

    @classmethod
    def random(cls, number: int) -> "MadeUpNode":
        """2, 4 or 8 zones, and 32 to 256 CPUs of two threads a core."""
        rng = Random(number)
        count, cores = rng.choice([(2, 8), (2, 16), (2, 24), (2, 32), (4, 12), (4, 16), (8, 16)])
        nics, zones = rng.choice([0, 0, 2, 4]), []
        for rank in range(count):
            firsts = range(rank * cores, (rank + 1) * cores)
            cpus = [cpu for first in firsts for cpu in (first, first + count * cores)]
            zones.append(Zone(cpus, cpus[0 if rank else 2 :], nics, nics))
        rules = {"policy": rng.choice(POLICIES), "scope": rng.choice(["container", "pod"])}
        return cls(f"node-{number}", rules | {"version": "1.34"}, cores * 8 * GIB, zones)

    def create(self, api: Api, pods: int) -> None:
        rng, size = Random(self.name), len(self.zones[0].cpus)
        totals = {"cpu": size * len(self.zones) - 2, "memory": self.zone_bytes * len(self.zones)}
        totals |= {"pods": 110, NIC: sum(zone.nics for zone in self.zones)}
        api.post(NODES, {"metadata": {"name": self.name}, "status": {"capacity": totals}})
        for number in range(pods):
            cpus = rng.randint(1, max(1, totals["cpu"] // (pods + 1) // 2))
            pod = guaranteed(f"{self.name}-{number}", cpus, f"{rng.choice([1, 2, 4])}Gi")
            pod["spec"]["nodeName"] = self.name
            self.hold(api.create(pod), rng)
        self.version = api.post(NRTS, self.object())["metadata"]["resourceVersion"]

    def hold(self, pod: Json, rng: Random, zone: Zone | None = None) -> None:
        """By default in any zone that has the CPUs, or else in what there is of the emptiest."""
        limits = pod["spec"]["containers"][0]["resources"]["limits"]
        cpus, size = quantity(limits["cpu"]), quantity(limits["memory"])
        roomy = [zone] if zone else [zone for zone in self.zones if len(zone.free) >= cpus]
        zone = rng.choice(roomy) if roomy else max(self.zones, key=lambda zone: len(zone.free))
        taken, zone.free = zone.free[:cpus], zone.free[cpus:]
        size = min(size, self.zone_bytes - zone.held_bytes)
        zone.held_bytes += size
        block = {"resource": "memory", "zones": [self.zones.index(zone)], "bytes": size}
        self.pods.append({"uid": pod["metadata"]["uid"], "cpus": listed(taken), "memory": [block]})

    def object(self) -> Json:
        def row(name: str, whole: int, free: int) -> Json:
            return {"name": name, "capacity": whole, "allocatable": whole, "available": free}

        zones = [
            {
                "name": f"node-{rank}",
                "type": "Node",
                "resources": [
                    row("cpu", len(zone.cpus), len(zone.free)),
                    row("memory", self.zone_bytes, self.zone_bytes - zone.held_bytes),
                ],
            }
            for rank, zone in enumerate(self.zones)
        ]
        return {
            "apiVersion": "topology.node.k8s.io/v1alpha2",
            "kind": "NodeResourceTopology",
            "metadata": {"name": self.name, "resourceVersion": self.version},
            "attributes": [{"name": "numawatch.io/managers", "value": json.dumps(self._state())}],
            "zones": zones,
        }

    def _state(self) -> Json:
        """The format of docs/object.md."""
        ranked = list(enumerate(self.zones))
        cpus = [cpu for zone in self.zones for cpu in zone.cpus]
        memory = [
            {
                "allocatable": {"memory": self.zone_bytes},
                "held": {"memory": zone.held_bytes},
                "group": [rank] if zone.held_bytes else [],
            }
            for rank, zone in ranked
        ]
        places = [
            {"zones": [rank], "known": zone.nics, "healthy": zone.nics, "free": zone.free_nics}
            for rank, zone in ranked
        ]
        return {
            "version": 1,
            "rules": self.rules,
            "zones": [{"id": rank, "cpus": listed(zone.cpus)} for rank, zone in ranked],
            "cpu": {
                "sockets": [listed(zone.cpus) for zone in self.zones],
                "cores": [listed(cpus[first : first + 2]) for first in range(0, len(cpus), 2)],
                "l3": [],
                "allocatable": listed(cpus[2:]),
                "free": listed([cpu for zone in self.zones for cpu in zone.free]),
            },
            "memory": {"zones": memory},
            "devices": {NIC: {"places": places}} if self.zones[0].nics else {},
            "pods": self.pods,
        }


def listed(cpus: list[int]) -> str:
    return ",".join(map(str, sorted(cpus)))


class Agents(Closing):
    """Stands in for all the agents: a pod that the watch shows bound goes into its object."""

    def __init__(self, api: Api, nodes: dict[str, MadeUpNode], pods: Changes) -> None:
        super().__init__()
        self._api, self._nodes, self._pods = api, nodes, pods
        self._is_over = threading.Event()
        worker = threading.Thread(target=self._run)
        worker.start()
        self.cleanup.callback(worker.join)
        self.cleanup.callback(self._is_over.set)

    def _run(self) -> None:
        done, rng = 0, Random(0)
        while not self._is_over.wait(0.01) or done < len(self._pods.events()):
            news = self._pods.events()[done:]
            done += len(news)
            changed = set()
            for pod in (event["object"] for event in news):
                node = self._nodes.get(pod["spec"].get("nodeName"))
                if node and all(held["uid"] != pod["metadata"]["uid"] for held in node.pods):
                    node.hold(pod, rng)
                    changed.add(node.name)
            for node in map(self._nodes.__getitem__, changed):
                stored = self._api.put(f"{NRTS}/{node.name}", node.object())
                node.version = stored["metadata"]["resourceVersion"]
