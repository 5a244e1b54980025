"""A container runtime that runs nothing. The kubelet's decisions about it are real."""

import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from lab.api import Json
from lab.confine import KUBELET_DIR
from lab.port_forward import PortForwarder
from lab.rpc import Message, RpcError

T = TypeVar("T")

SERVICES = ("runtime.v1.RuntimeService", "runtime.v1.ImageService")
READY, NOT_READY = 0, 1
CREATED, RUNNING, EXITED = 0, 1, 2
LOGS = "container-logs"


class Described:
    """Protobuf crashes when threads make and drop views of one message, so these are made once."""

    config: Message

    def __post_init__(self) -> None:
        self.metadata = self.config.metadata
        self.labels, self.annotations = dict(self.config.labels), dict(self.config.annotations)


@dataclass
class Sandbox(Described):
    config: Message
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created_at: int = field(default_factory=time.time_ns)
    state: int = READY

    def summary(self) -> Json:
        return _summary(self)


@dataclass
class Container(Described):
    """Its environment is its script: see `lab.pods.container`."""

    sandbox: Sandbox
    config: Message
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created_at: int = field(default_factory=time.time_ns)
    started_at: int = 0
    finished_at: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.image = self.config.image

    @property
    def name(self) -> tuple[str, str, str]:
        """Namespace, pod and container."""
        pod = self.sandbox.metadata
        return pod.namespace, pod.name, self.metadata.name

    @property
    def resources(self) -> Message:
        """Has `cpuset_cpus` and `cpuset_mems`, as the kubelet last set them."""
        return self.config.linux.resources

    @property
    def state(self) -> int:
        if self.finished_at is not None and self.finished_at <= time.time_ns():
            return EXITED
        return RUNNING if self.started_at else CREATED

    def setting(self, name: str) -> float | None:
        return next((float(env.value) for env in self.config.envs if env.key == name), None)

    def finish_within(self, seconds: float) -> None:
        end = time.time_ns() + int(seconds * 1e9)
        self.finished_at = min(end, self.finished_at or end)

    def summary(self) -> Json:
        return _summary(self) | {"image": self.image, "image_ref": self.image.id}


class Runtime:
    """Methods in CamelCase are the CRI calls of those names."""

    def __init__(self, kubelet_dir: Path) -> None:
        self.sandboxes: dict[str, Sandbox] = {}
        self.containers: dict[str, Container] = {}
        self.hooks: list[Callable[[str, Container], None]] = []
        """Each is called with "start" or "stop", as a runtime's own hooks are."""
        self.forwarder = PortForwarder()
        self._logs = kubelet_dir / LOGS

    def containers_of(self, pod: str, namespace: str = "default") -> list[Container]:
        return [c for c in list(self.containers.values()) if c.name[:2] == (namespace, pod)]

    def Version(self, _: Message) -> Json:
        return {
            "version": "0.1.0",
            "runtime_name": "lab",
            "runtime_version": "1.0.0",
            "runtime_api_version": "v1",
        }

    def Status(self, _: Message) -> Json:
        conditions = [{"type": kind, "status": True} for kind in ("RuntimeReady", "NetworkReady")]
        return {"status": {"conditions": conditions}}

    def RunPodSandbox(self, request: Message) -> Json:
        sandbox = Sandbox(request.config)
        self.sandboxes[sandbox.id] = sandbox
        return {"id": sandbox.id}

    def StopPodSandbox(self, request: Message) -> None:
        if sandbox := self.sandboxes.get(request.id):
            sandbox.state = NOT_READY
            for container in list(self.containers.values()):
                if container.sandbox is sandbox:
                    container.finish_within(0)

    def RemovePodSandbox(self, request: Message) -> None:
        self.sandboxes.pop(request.id, None)

    def PodSandboxStatus(self, request: Message) -> Json:
        sandbox = _existing(self.sandboxes, request.id)
        options = sandbox.config.linux.security_context.namespace_options
        details = {"network": {"ip": "198.51.100.1"}, "linux": {"namespaces": {"options": options}}}
        return {"status": sandbox.summary() | details}

    def ListPodSandbox(self, request: Message) -> Json:
        sandboxes = list(self.sandboxes.values())
        return {"items": [s.summary() for s in sandboxes if _matches(request.filter, s)]}

    def CreateContainer(self, request: Message) -> Json:
        container = Container(_existing(self.sandboxes, request.sandbox_id), request.config)
        self._logs.mkdir(exist_ok=True)
        (self._logs / f"{container.id}.log").touch()
        self.containers[container.id] = container
        return {"id": container.id}

    def StartContainer(self, request: Message) -> None:
        container = _existing(self.containers, request.id)
        container.started_at = time.time_ns()
        if (seconds := container.setting("RUN_SECONDS")) is not None:
            container.finish_within(seconds)
        self._run_hooks("start", container)

    def StopContainer(self, request: Message) -> None:
        if container := self.containers.get(request.id):
            container.finish_within(min(container.setting("STOP_SECONDS") or 0, request.timeout))
            while container.state != EXITED and request.id in self.containers:
                time.sleep(0.01)
            self._run_hooks("stop", container)

    def RemoveContainer(self, request: Message) -> None:
        self.containers.pop(request.id, None)

    def ContainerStatus(self, request: Message) -> Json:
        container = _existing(self.containers, request.id)
        status = container.summary() | {
            "started_at": container.started_at,
            "resources": {"resources": container.resources},
            # The kubelet deletes this file with the container, so it must be the lab's own.
            "log_path": f"{KUBELET_DIR}/{LOGS}/{container.id}.log",
        }
        if status["state"] == EXITED:
            code = int(container.setting("EXIT_CODE") or 0)
            reason = "Error" if code else "Completed"
            status |= {"finished_at": container.finished_at, "exit_code": code, "reason": reason}
        return {"status": status}

    def ListContainers(self, request: Message) -> Json:
        query = request.filter
        items = [
            container.summary() | {"sandbox_id": container.sandbox.id}
            for container in list(self.containers.values())
            if _matches(query, container) and query.sandbox_id in ("", container.sandbox.id)
        ]
        return {"items": items}

    def UpdateContainerResources(self, request: Message) -> None:
        _existing(self.containers, request.id).resources.MergeFrom(request.resources)

    def PortForward(self, request: Message) -> Json:
        _existing(self.sandboxes, request.sandbox_id)
        if len(request.ports) != 1:
            raise RpcError("UNIMPLEMENTED", "the lab forwards one port, over a WebSocket")
        return {"url": self.forwarder.url(request.ports[0])}

    def ImageStatus(self, request: Message) -> Json:
        return {"image": {"id": request.image.id, "size": 1}}

    def PullImage(self, request: Message) -> Json:
        return {"id": request.image.id}

    def ImageFsInfo(self, _: Message) -> Json:
        usage = {
            "timestamp": time.time_ns(),
            "mountpoint": {"id": KUBELET_DIR},
            "bytes": {"value": 1},
            "inodes": {"value": 1},
        }
        return {"images": [usage], "containers": [usage]}

    def _accept(self, _: Message) -> None:
        """An empty reply is a complete answer."""

    UpdateRuntimeConfig = UpdatePodSandboxResources = ReopenContainerLog = _accept
    ListContainerStats = ListImages = ExecSync = _accept

    def _run_hooks(self, stage: str, container: Container) -> None:
        for hook in self.hooks:
            hook(stage, container)


def _summary(item: Sandbox | Container) -> Json:
    return {
        "id": item.id,
        "metadata": item.metadata,
        "state": item.state,
        "created_at": item.created_at,
        "labels": item.labels,
        "annotations": item.annotations,
    }


def _matches(query: Message, item: Sandbox | Container) -> bool:
    return (
        query.id in ("", item.id)
        and (not query.HasField("state") or query.state.state == item.state)
        and all(item.labels.get(key) == value for key, value in query.labels.items())
    )


def _existing(items: Mapping[str, T], key: str) -> T:
    try:
        return items[key]
    except KeyError:
        raise RpcError("NOT_FOUND", f"{key} does not exist") from None
