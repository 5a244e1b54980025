"""What a real kubelet's node should publish, worked out without the product or podresources.

Totals come from the made-up machine. Holdings come from the kubelet's checkpoints, for the pods
that the API server says are alive.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

import xxhash

from lab.agent import Daemon
from lab.api import Json
from lab.kubelet import CPU_CHECKPOINT, DEVICE_CHECKPOINT, MEMORY_CHECKPOINT, Kubelet
from lab.machine import Zone, hugepage_resource, parse_id_list
from lab.nrt import Amounts, Figures, attributes, figures

FINGERPRINT = "nodeTopologyPodsFingerprint"


class Content(NamedTuple):
    figures: Figures
    fingerprint: str | None


def content(nrt: Json | None) -> Content:
    return Content(figures(nrt), attributes(nrt).get(FINGERPRINT))


def truth(kubelet: Kubelet) -> Content:
    """For a kubelet with both managers on, and the default fingerprint method."""
    live = {
        _kubelet_uid(pod): (pod["metadata"]["namespace"], pod["metadata"]["name"])
        for pod in kubelet.pods()
        if pod["status"]["phase"] not in ("Succeeded", "Failed")
    }
    holdings = Holdings(kubelet, set(live))
    zones = {
        f"node-{rank}": holdings.cpus(zone) | holdings.memory(zone) | holdings.devices(zone)
        for rank, zone in enumerate(kubelet.machine.zones)
    }
    return Content(zones, fingerprint(live[uid] for uid in holdings.holders()))


def wait_for_truth(agent: Daemon) -> Json:
    """Returns the object once it is true and the agent is ready. Fails if the agent has ended."""
    kubelet = agent.node
    assert isinstance(kubelet, Kubelet)

    def true_object() -> Json | None:
        nrt = kubelet.nrt()
        found, wanted = content(nrt), truth(kubelet)
        assert found == wanted, f"\n  published {found}\n  true      {wanted}"
        assert agent.get("/readyz") == (200, "ok\n"), "the agent is not ready"
        return nrt

    return agent.process.wait_until(true_object, "a true object")


def fingerprint(pods: Iterable[tuple[str, str]]) -> str:
    """Of (namespace, name) pairs."""
    hashes = sorted(
        xxhash.xxh64_intdigest(name.encode(), xxhash.xxh64_intdigest(namespace.encode()))
        for namespace, name in pods
    )
    return "pfp0v001" + xxhash.xxh64_hexdigest(struct.pack(f"<{len(hashes)}Q", *hashes))


class Holdings:
    """The three checkpoints, less their dead pods."""

    def __init__(self, kubelet: Kubelet, live: set[str]) -> None:
        def of_live_pods(checkpoint: Json) -> Json:
            return {uid: held for uid, held in checkpoint.get("entries", {}).items() if uid in live}

        self._kubelet = kubelet
        memory = kubelet.checkpoint(MEMORY_CHECKPOINT)
        self._memory_totals = memory["machineState"]
        self._memory = of_live_pods(memory)
        self._dead_blocks = [
            block
            for uid, containers in memory.get("entries", {}).items()
            for blocks in containers.values()
            for block in blocks
            if uid not in live
        ]
        self._cpus = of_live_pods(kubelet.checkpoint(CPU_CHECKPOINT))
        self._devices = []
        if kubelet.plugins:
            grants = kubelet.checkpoint(DEVICE_CHECKPOINT)["Data"]["PodDeviceEntries"] or []
            self._devices = [grant for grant in grants if grant["PodUID"] in live]

    def holders(self) -> set[str]:
        in_a_zone = (grant for grant in self._devices if set(grant["DeviceIDs"]) != {"-1"})
        return {*self._cpus, *self._memory, *(grant["PodUID"] for grant in in_a_zone)}

    def cpus(self, zone: Zone) -> dict[str, Amounts]:
        present = self._kubelet.machine.cpus_of(zone.id)
        offered = present - parse_id_list(self._kubelet.config["reservedSystemCPUs"])
        held = (parse_id_list(cpus) for pod in self._cpus.values() for cpus in pod.values())
        return {"cpu": Amounts(len(present), len(offered), len(offered.difference(*held)))}

    def memory(self, zone: Zone) -> dict[str, Amounts]:
        pages = {hugepage_resource(size): size * n for size, n in zone.hugepages.items() if n}
        return {
            kind: Amounts(capacity, self._offered(zone.id, kind), self._free(zone.id, kind))
            for kind, capacity in ({"memory": zone.memory} | pages).items()
        }

    def devices(self, zone: Zone) -> dict[str, Amounts]:
        rows = {}
        for resource, plugin in self._kubelet.plugins.items():
            offered = {device.id for device in plugin.healthy() if zone.id in device.zones}
            grants = (grant for grant in self._devices if grant["ResourceName"] == resource)
            held = (ids for grant in grants for ids in grant["DeviceIDs"].values())
            if offered:
                rows[resource] = Amounts(len(offered), len(offered), len(offered.difference(*held)))
        return rows

    def _offered(self, zone: int, kind: str) -> int:
        return int(self._memory_totals[str(zone)]["memoryMap"][kind]["allocatable"])

    def _free(self, zone: int, kind: str) -> int:
        """The manager's own tally, once it has freed dead pods' blocks at the next admission.

        It gives each back to the lowest of its zones that has anything reserved.
        """
        tables = {int(id): state["memoryMap"] for id, state in self._memory_totals.items()}
        reserved = {id: table[kind]["reserved"] for id, table in tables.items() if kind in table}
        for block in (block for block in self._dead_blocks if block["type"] == kind):
            owed = block["size"]
            for other in block["numaAffinity"]:
                back = min(owed, reserved[other])
                reserved[other] -= back
                owed -= back
        return self._offered(zone, kind) - int(reserved[zone])


def _kubelet_uid(pod: Json) -> str:
    """A static pod is known to the kubelet by its hash, not by its mirror's UID."""
    metadata = pod["metadata"]
    return str(metadata.get("annotations", {}).get("kubernetes.io/config.hash", metadata["uid"]))
