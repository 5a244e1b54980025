"""The chart's pod beside a lab kubelet: each container with its own mounts and no others."""

import tempfile
from pathlib import Path

from lab.agent import Daemon
from lab.api import Json
from lab.chart import render
from lab.cluster import AGENT_NAMESPACE
from lab.confine import KUBELET_DIR
from lab.node import Node
from lab.process import Process
from lab.programs import in_container, numawatch_binary, run


class ChartPod(Daemon):
    """Runs from its creation until it is closed. `process` is the agent's."""

    port = 9110

    def __init__(self, node: Node, values: Json | None = None) -> None:
        super().__init__(node)
        self._objects = render(values)
        spec = self._objects["DaemonSet/numawatch"]["spec"]["template"]["spec"]
        self._volumes = {volume["name"]: self._prepare(volume) for volume in spec["volumes"]}
        (self._agent,) = spec["containers"]
        self.sidecars = [self._start(container) for container in spec.get("initContainers", [])]
        self.process = self._start(self._agent)

    def execute(self, *args: str) -> str:
        """The output of `kubectl exec ... numawatch ARGS`."""
        return run(*self._command(self._agent, list(args)), env=self._env(self._agent)).stdout

    def readable_files(self) -> dict[str, bytes]:
        """All that the agent's container has in its volumes."""
        root = Path(f"/proc/{self.process.pid}/root")
        folders = (root / mount["mountPath"].lstrip("/") for mount in self._agent["volumeMounts"])
        files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
        return {f"/{file.relative_to(root)}": file.read_bytes() for file in files}

    def _prepare(self, volume: Json) -> Path:
        """Makes the volume, unless it is the kubelet's. Returns where it is."""
        host_path = Path(volume.get("hostPath", {}).get("path", ""))
        if host_path.is_relative_to(KUBELET_DIR):
            found = self.node.dir / host_path.relative_to(KUBELET_DIR)
            assert found.exists(), f"the host has no {host_path}"
            return found
        cluster, files = self.node.cluster, {}
        if "configMap" in volume:
            files = self._objects[f"ConfigMap/{volume['configMap']['name']}"]["data"]
        elif "projected" in volume:
            files = {"token": cluster.agent_token(self.node.name), "namespace": AGENT_NAMESPACE}
            files["ca.crt"] = cluster.authority.certificate.read_text()
        folder = Path(tempfile.mkdtemp(dir=self.dir))
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder

    def _start(self, container: Json) -> Process:
        command = self._command(container, container["args"])
        process = Process(self.dir / f"{container['name']}.log", command, self._env(container))
        self.cleanup.callback(process.kill)
        process.start()
        return process

    def _command(self, container: Json, args: list[str]) -> list[str | Path]:
        mounts = [("/bin/numawatch", numawatch_binary(), False), ("/sys", self.node.sysfs, False)]
        for mount in container["volumeMounts"]:
            source = self._volumes[mount["name"]]
            mounts.append((mount["mountPath"], source, not mount.get("readOnly")))
        return in_container(Path(tempfile.mkdtemp(dir=self.dir)), mounts, ["numawatch", *args])

    def _env(self, container: Json) -> dict[str, str]:
        own = {each["name"]: each.get("value", self.node.name) for each in container.get("env", [])}
        port = str(self.node.cluster.port)
        return own | {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": port}
