"""A podresources server that says what a test tells it to, for what a real kubelet will not do."""

import threading
from collections import Counter
from collections.abc import Iterable

import yaml

from lab import rpc
from lab.api import Json
from lab.cluster import Cluster
from lab.device_plugin import topology
from lab.machine import Device, Machine, cpus_in, hugepage_resource
from lab.node import (
    DEFAULT_MACHINE,
    DEFAULT_NAME,
    LISTER,
    RESERVED_CPU,
    RESERVED_MEMORY,
    Node,
    numa_config,
    overridden,
)


def memory_block(size: int, *zones: int, kind: str = "memory") -> Json:
    return {"memory_type": kind, "size": size} | topology(zones)


def device_entries(devices: Iterable[Device]) -> list[Json]:
    """One entry for each device and zone, as the kubelet gives them."""
    return [
        {"resource_name": device.resource, "device_ids": [device.id]} | topology(zones)
        for device in devices
        for zones in [[zone] for zone in device.zones] or [[]]
    ]


def listed_pod(
    name: str,
    cpus: Iterable[int] = (),
    memory: Iterable[Json] = (),
    namespace: str = "default",
) -> Json:
    """An entry of List's reply, with one container."""
    held = {"cpu_ids": list(cpus), "memory": list(memory)}
    return {"name": name, "namespace": namespace, "containers": [{"name": "app"} | held]}


def allocatable_of(machine: Machine) -> Json:
    """What a real kubelet would offer with the lab's default reservations."""
    reserving = next(zone for zone in machine.zones if zone.memory)
    blocks = []
    for zone in machine.zones:
        pages = {hugepage_resource(size): size * count for size, count in zone.hugepages.items()}
        plain = zone.memory - sum(pages.values()) - (RESERVED_MEMORY if zone is reserving else 0)
        sizes = {"memory": plain} | pages
        blocks += [memory_block(size, zone.id, kind=kind) for kind, size in sizes.items() if size]
    return {
        "cpu_ids": sorted(cpus_in(machine.cores) - {RESERVED_CPU}),
        "memory": blocks,
        "devices": device_entries(machine.devices),
    }


class ScriptedKubelet(Node):
    """Registers a Node and serves podresources. It writes no checkpoints and runs no pods."""

    def __init__(
        self,
        cluster: Cluster,
        machine: Machine = DEFAULT_MACHINE,
        config: Json | None = None,
        *,
        name: str = DEFAULT_NAME,
    ) -> None:
        super().__init__(cluster, machine, name)
        self.replies: dict[str, Json | bytes | rpc.RpcError] = {
            "List": {},
            "GetAllocatableResources": allocatable_of(machine),
        }
        """By method: a reply, its encoded bytes, or an error."""
        self.calls: Counter[str] = Counter()
        self.answering = threading.Event()
        """While this is cleared, calls hang."""
        self.answering.set()
        self._server: rpc.Server | None = None
        self.cleanup.callback(self.answering.set)
        self.cleanup.callback(self.stop)

        self.socket.parent.mkdir()
        (self.dir / "device-plugins").mkdir()
        config = overridden(numa_config(machine), config)
        (self.dir / "config.yaml").write_text(yaml.safe_dump(config))
        self.register()
        self.start()

    def register(self) -> None:
        self.api.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.name}})

    def start(self) -> None:
        self._server = rpc.Server(self.socket, self, LISTER)

    def stop(self) -> None:
        if self._server:
            self._server.stop()
            self._server = None

    def set_pods(self, pods: Iterable[Json], signal: bool = True) -> None:
        """Changes List's reply. See `listed_pod`."""
        self.replies["List"] = rpc.encode_reply(f"{LISTER}/List", {"pod_resources": list(pods)})
        if signal:
            self.signal()

    def signal(self) -> None:
        """Replaces the file that a real kubelet replaces whenever a pod comes or goes."""
        draft = self.dir / ".draft"
        draft.write_text("{}")
        draft.replace(self.dir / "dra_manager_state")

    def List(self, _: rpc.Message) -> Json | bytes:
        return self._answer("List")

    def GetAllocatableResources(self, _: rpc.Message) -> Json | bytes:
        return self._answer("GetAllocatableResources")

    def _answer(self, method: str) -> Json | bytes:
        self.calls[method] += 1
        self.answering.wait()
        reply = self.replies[method]
        if isinstance(reply, rpc.RpcError):
            raise rpc.RpcError(reply.code, reply.details)
        return reply
