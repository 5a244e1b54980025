"""What real and scripted kubelets have in common: the folders that the product reads."""

import time
from pathlib import Path

from lab import rpc
from lab.api import NODES, Json
from lab.cluster import Cluster
from lab.machine import MIB, Machine
from lab.process import Closing
from lab.waiting import TIMEOUT

DEFAULT_NAME = "worker-0"
DEFAULT_MACHINE = Machine.uniform(hugepages={2 * MIB: 512})
RESERVED_CPU, RESERVED_MEMORY = 0, 256 * MIB
LISTER = "v1.PodResourcesLister"


def numa_config(machine: Machine) -> Json:
    """Both managers on, one zone per container, and a little reserved in the first zone."""
    zone = next(zone.id for zone in machine.zones if zone.memory)
    reserved = {"memory": f"{RESERVED_MEMORY // MIB}Mi"}
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "topologyManagerPolicy": "single-numa-node",
        "topologyManagerScope": "container",
        "cpuManagerPolicy": "static",
        "memoryManagerPolicy": "Static",
        "reservedSystemCPUs": str(RESERVED_CPU),
        "systemReserved": reserved,
        "reservedMemory": [{"numaNode": zone, "limits": dict(reserved)}],
        # Replaces the default thresholds, whose memory would have to be reserved too.
        "evictionHard": {"nodefs.available": "0%"},
    }


def overridden(config: Json, overrides: Json | None) -> Json:
    """Replaces top-level fields. None removes one."""
    return {key: value for key, value in (config | (overrides or {})).items() if value is not None}


class Node(Closing):
    def __init__(self, cluster: Cluster, machine: Machine, name: str) -> None:
        super().__init__()
        self.cluster = cluster
        self.api = cluster.api
        self.name = name
        self.path = f"{NODES}/{name}"
        self.machine = machine
        self.root = self.scratch_folder("node")
        self.sysfs = self.root / "sys"
        self.dir = self.root / "kubelet"
        self.socket = self.dir / "pod-resources/kubelet.sock"
        self.dir.mkdir()
        machine.write(self.root)

    @property
    def flags(self) -> list[str | Path]:
        """The flags that point the product at this node."""
        return ["--node-name", self.name, "--sysfs", self.sysfs, "--kubelet-dir", self.dir]

    def nrt(self) -> Json | None:
        return self.cluster.nrt(self.name)

    def pods(self) -> list[Json]:
        """The API server's pods on this node."""
        return self.api.items(f"/api/v1/pods?fieldSelector=spec.nodeName={self.name}")

    def listed(self) -> dict[str, Json]:
        """The reply to podresources' List, by `namespace/name`."""
        pods = self.podresources("List")["pod_resources"]
        return {f"{pod['namespace']}/{pod['name']}": pod for pod in pods}

    def allocatable(self) -> Json:
        return self.podresources("GetAllocatableResources")

    def podresources(self, method: str) -> Json:
        """Waits out the rate limit, which the lab shares with the product."""
        while True:
            try:
                return rpc.call(self.socket, f"{LISTER}/{method}", timeout=TIMEOUT)
            except rpc.RpcError as error:
                if error.code != "RESOURCE_EXHAUSTED":
                    raise
                time.sleep(0.05)
