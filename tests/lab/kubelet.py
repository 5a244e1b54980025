"""A real kubelet, confined, on a made-up machine."""

import copy
import json
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import yaml

from lab import confine, rpc
from lab.api import Json, pod_path
from lab.cluster import AGENT_NAMESPACE, Cluster
from lab.device_plugin import DevicePlugin
from lab.machine import Device, Machine
from lab.network import node_address
from lab.node import DEFAULT_MACHINE, DEFAULT_NAME, Node, numa_config, overridden
from lab.process import Process
from lab.programs import THRIFTY_GO, program, run
from lab.runtime import SERVICES, Runtime

CPU_CHECKPOINT = "cpu_manager_state"
MEMORY_CHECKPOINT = "memory_manager_state"
DEVICE_CHECKPOINT = "device-plugins/kubelet_internal_checkpoint"
UNALIGNED = "TopologyAffinityError"
PORT = 10250
RESIZING_LOCKED_FROM = 35


def is_judged(pod: Json) -> bool:
    """A newly started kubelet reports a rejection as Pending, with only a start time."""
    return "containerStatuses" in pod["status"] or pod["status"]["phase"] != "Pending"


class Kubelet(Node):
    """Runs from its creation, unless `start` is false, until it is closed.

    `config` replaces top-level KubeletConfiguration fields, and None removes one. It is written
    to `config_file` in `dir`, which the kubelet sees as /var/lib/kubelet.
    """

    _minor: ClassVar[int | None] = None

    def __init__(
        self,
        cluster: Cluster,
        machine: Machine = DEFAULT_MACHINE,
        config: Json | None = None,
        *,
        name: str = DEFAULT_NAME,
        flags: Sequence[str] = (),
        config_file: str = "config.yaml",
        ipv6: bool = False,
        start: bool = True,
    ) -> None:
        super().__init__(cluster, machine, name)
        self.address = node_address(ipv6)
        self.config_file = self.dir / config_file
        self.static_pods = self.dir / "manifests"
        self.plugins: dict[str, DevicePlugin] = {}
        self.runtime = Runtime(self.dir)
        command = [*self._command(config_file), *flags]
        self.process = Process(self.root / "kubelet.log", command, THRIFTY_GO)
        self.cleanup.callback(rpc.Server(self.root / "cri.sock", self.runtime, *SERVICES).stop)
        self.cleanup.callback(self.runtime.forwarder.stop)
        # A container that is slow to stop would keep a thread, and so Python, from ending.
        self.cleanup.callback(self.runtime.containers.clear)
        self.cleanup.callback(self._stop_plugins)
        self.cleanup.callback(self.process.kill)
        with self.closing_on_error():
            self._prepare(config)
            if start:
                self.start()

    @property
    def minor(self) -> int:
        """34 for Kubernetes 1.34."""
        if Kubelet._minor is None:
            answer = run(*self._confined(), "--version").stdout
            Kubelet._minor = int(re.findall(r"v1\.(\d+)", answer)[0])
        return Kubelet._minor

    def start(self, wait: bool = True) -> None:
        """Starts it, or starts it again after `process.stop()` or `process.kill()`."""
        self.process.start()
        if wait:
            self.wait_until_ready()

    def restart(self, config: Json | None = None) -> None:
        """Keeps the pods and checkpoints. `config` changes fields of the present configuration."""
        self.process.stop()
        self.write_config(overridden(self.config, config))
        self.start()

    def reset(self, machine: Machine | None = None, config: Json | None = None) -> None:
        """Comes back as a new Node with no pods or checkpoints, as if it had just been created."""
        self.process.kill()
        self._stop_plugins()
        self._delete_workloads(grace=0)
        self.api.delete(self.path)
        self.runtime.sandboxes.clear()
        self.runtime.containers.clear()
        for entry in self.dir.iterdir():
            if entry.is_file():
                entry.unlink()
            elif entry.name != "pki":  # new keys would cost a good part of the start
                shutil.rmtree(entry)
        if machine:
            self.machine = machine
            machine.write(self.root)
        self._prepare(config)
        self.start()

    def wait_until_ready(self) -> None:
        self.process.wait_until(self._ready, "the kubelet to be ready")

    def add_devices(self, devices: Sequence[Device]) -> DevicePlugin:
        """Starts the plugin for one more resource. It registers in the background."""
        plugin = DevicePlugin(self.dir, devices)
        self.plugins[plugin.resource] = plugin
        return plugin

    def checkpoint(self, name: str) -> Json:
        state: Json = json.loads((self.dir / name).read_text())
        return state

    def wait_for_still_checkpoints(self) -> None:
        """A manager saves a change in two writes. Stopped between them, it cannot start again."""

        def saved() -> list[Json]:
            return [self.checkpoint(CPU_CHECKPOINT), self.checkpoint(MEMORY_CHECKPOINT)]

        self.process.wait_until_still(saved, seconds=1, what="the checkpoints to stay the same")

    def create(self, pod: Json) -> Json:
        """Creates the pod on this node, and returns at once."""
        bound = copy.deepcopy(pod)
        bound["spec"]["nodeName"] = self.name
        return self.api.create(bound)

    def admit(self, pod: Json) -> str | None:
        """Creates the pod and waits for the verdict: None, or the reason for its rejection."""
        return self.verdict_on(self.api.path_of(self.create(pod)))

    def verdict_on(self, path: str) -> str | None:
        def judged() -> Json | None:
            pod = self.api.get(path)
            return pod["status"] if is_judged(pod) else None

        return self.process.wait_until(judged, f"a verdict on {path}").get("reason")

    def run(self, *pods: Json) -> None:
        """Creates the pods in order, and waits until all have started. A rejection raises."""
        for pod in pods:
            if reason := self.admit(pod):
                raise RuntimeError(f"the kubelet rejected {pod['metadata']['name']}: {reason}")
        for pod in pods:
            name, namespace = pod["metadata"]["name"], pod["metadata"].get("namespace", "default")
            self.wait_for_phase(name, "Running", "Succeeded", "Failed", namespace=namespace)

    def finish(self, name: str) -> None:
        """Makes the pod's containers exit, and waits until it has Succeeded or Failed."""
        for container in self.runtime.containers_of(name):
            container.finish_within(0)
        self.wait_for_phase(name, "Succeeded", "Failed")

    def delete(self, name: str, namespace: str = "default", grace: int | None = None) -> None:
        """Deletes the pod, and waits until the API server has dropped it. Grace 0 forces."""
        path = pod_path(name, namespace)
        self.api.delete(path, grace)
        self.process.wait_until(lambda: not self.api.find(path), f"{path} to go")

    def resize(self, name: str, container: str, resources: Json) -> None:
        """Asks for it, and returns at once. If granted for a running container, it crashes."""
        change = {"spec": {"containers": [{"name": container, "resources": resources}]}}
        strategic = "application/strategic-merge-patch+json"
        self.api.request("PATCH", f"{pod_path(name)}/resize", change, strategic)

    def pending_resize(self, name: str) -> str | None:
        """`Deferred` or `Infeasible`, while the kubelet has not granted what the spec asks."""
        conditions = self.api.get(pod_path(name))["status"].get("conditions", [])
        return next((c["reason"] for c in conditions if c["type"] == "PodResizePending"), None)

    def clear(self) -> None:
        """Forces out every pod but the agent's, and waits until their resources are free."""
        self._delete_workloads(grace=0)
        self.process.wait_until(
            lambda: all(pod["namespace"] == AGENT_NAMESPACE for pod in self.listed().values()),
            "an empty node",
        )

    def wait_for_phase(self, name: str, *phases: str, namespace: str = "default") -> Json:
        def reached() -> Json | None:
            pod = self.api.find(pod_path(name, namespace))
            assert pod, "there is no such pod"
            assert pod["status"]["phase"] in phases, pod["status"]
            return pod

        return self.process.wait_until(reached, f"{name} to be {' or '.join(phases)}")

    def wait_for_agent_pod(self) -> None:
        """Commands reach an agent only once its pod is Running, which can trail its object."""
        self.wait_for_phase(f"numawatch-{self.name}", "Running", namespace=AGENT_NAMESPACE)

    def _confined(self) -> list[str | Path]:
        return [sys.executable, "-I", "-S", confine.__file__, self.root, program("kubelet")]

    def _command(self, config_file: str) -> list[str | Path]:
        return [
            *self._confined(),
            f"--config={confine.KUBELET_DIR}/{config_file}",
            f"--kubeconfig={self.cluster.kubeconfig}",
            f"--hostname-override={self.name}",
            f"--node-ip={self.address}",
            "--v=2",
        ]

    def _lab_config(self) -> Json:
        return {
            "address": self.address,
            "port": PORT,
            "healthzPort": 0,
            "authentication": {"x509": {"clientCAFile": str(self.cluster.authority.certificate)}},
            "containerRuntimeEndpoint": f"unix://{self.root}/cri.sock",
            "staticPodPath": f"{confine.KUBELET_DIR}/{self.static_pods.name}",
            "volumePluginDir": f"{confine.KUBELET_DIR}/volume-plugins",
            # Devices reach the Node object with the next status update.
            "nodeStatusUpdateFrequency": "500ms",
            "nodeStatusReportFrequency": "5m",
            # The rest would need a host that it may change.
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "imageGCHighThresholdPercent": 100,
            "localStorageCapacityIsolation": False,
            "makeIPTablesUtilChains": False,
            "oomScoreAdj": 0,
            "resolvConf": "",
        }

    def _prepare(self, config: Json | None) -> None:
        self.static_pods.mkdir()
        self.write_config(overridden(numa_config(self.machine) | self._lab_config(), config))
        for resource in {device.resource for device in self.machine.devices}:
            self.add_devices([d for d in self.machine.devices if d.resource == resource])

    def write_config(self, config: Json) -> None:
        # Without pod cgroups, resizing a running container crashes the kubelet. A pod that is
        # forced out looks resized until the first gate is locked, and under the second one so
        # does any with pod-level resources.
        is_locked = self.minor >= RESIZING_LOCKED_FROM
        off = (
            "InPlacePodLevelResourcesVerticalScaling" if is_locked else "InPlacePodVerticalScaling"
        )
        config = config | {"featureGates": {off: False} | config.get("featureGates", {})}
        self.config = config
        dump = json.dumps if self.config_file.suffix == ".json" else yaml.safe_dump
        self.config_file.parent.mkdir(parents=True, exist_ok=True)
        self.config_file.write_text(dump(config))

    def _ready(self) -> bool:
        status = (self.api.find(self.path) or {}).get("status", {})
        conditions = {c["type"]: c["status"] for c in status.get("conditions", [])}
        assert conditions.get("Ready") == "True", f"the Node's conditions are {conditions}"
        for resource, plugin in self.plugins.items():
            count = status["allocatable"].get(resource)
            assert count == str(len(plugin.healthy())), f"the Node has {count} {resource}"
        # After a restart the Node object is ready long before the kubelet is.
        try:
            listed, offered = self.listed(), self.allocatable()["devices"]
        except rpc.RpcError as error:
            raise AssertionError(error) from None
        healthy = {resource for resource, plugin in self.plugins.items() if plugin.healthy()}
        assert healthy <= {device["resource_name"] for device in offered}, "a plugin is missing"
        running = [pod["metadata"] for pod in self.pods() if pod["status"]["phase"] == "Running"]
        return all(f"{pod['namespace']}/{pod['name']}" in listed for pod in running)

    def _delete_workloads(self, grace: int) -> None:
        for namespace in {pod["metadata"]["namespace"] for pod in self.pods()} - {AGENT_NAMESPACE}:
            pods = f"/api/v1/namespaces/{namespace}/pods?fieldSelector=spec.nodeName={self.name}"
            self.api.delete(pods, grace)

    def _stop_plugins(self) -> None:
        while self.plugins:
            self.plugins.popitem()[1].stop()
