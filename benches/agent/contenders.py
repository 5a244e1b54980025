"""The programs under test, and how each is started on a node."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from lab import KIB, Cluster, Kubelet, Node, Process, free_port, numawatch_binary
from lab.agent_pod import AgentPod
from lab.cluster import Request


class Contender(ABC):
    name: str
    period: float
    """Seconds between the ticks of the timer that its notice of a deleted pod depends on."""
    rounds_per_turn = 1
    """How many rounds of pod changes it needs for one turn, so that none meets its rate limit."""

    def __init__(self, binary: Path) -> None:
        self.binary = binary

    @abstractmethod
    def start(self, node: Node) -> Process:
        """Runs it until the node is closed."""

    @abstractmethod
    def requests(self, node: Node) -> list[Request]:
        """All that it has asked of the API server from this node."""

    def runtime_hook(self, node: Node) -> None:  # noqa: B027
        """What the container runtime does for it when a container starts or stops."""


class Numawatch(Contender):
    name = "numawatch"
    period = 1  # the kubelet's own look at its containers

    def __init__(self) -> None:
        super().__init__(numawatch_binary())

    def start(self, node: Node) -> Process:
        binary = _unpack(self.binary, node.root / "numawatch")
        return node.cleanup.enter_context(AgentPod(node, binary)).process

    def requests(self, node: Node) -> list[Request]:
        return [request for request in node.cluster.requests() if request.node == node.name]


class Peer(Contender):
    """Peers read /sys or /host-sys whatever they are told, so the node's folder is their root."""

    def requests(self, node: Node) -> list[Request]:
        return node.cluster.requests(f"system:serviceaccount:default:{node.name}")

    def _start_confined(self, node: Node, flags: Sequence[str]) -> Process:
        _unpack(self.binary, node.root / "peer")
        (node.root / "host-sys").symlink_to("sys")
        node.cluster.write_kubeconfig(node.root / "kubeconfig", _account(node.cluster, node.name))
        command = ["chroot", str(node.root), "/peer", "--kubeconfig=/kubeconfig", *flags]
        env = {"NODE_NAME": node.name, "KUBERNETES_NAMESPACE": "default", "HOME": "/"}
        process = Process(node.root / "peer.log", command, env)
        node.cleanup.callback(process.kill)
        process.start()
        return process


class Rte(Peer):
    name = "RTE"
    period = 60  # its own scan

    def start(self, node: Node) -> Process:
        (node.root / "run/rte").mkdir(parents=True, exist_ok=True)
        if isinstance(node, Kubelet):
            node.runtime.hooks.append(lambda _stage, _container: self.runtime_hook(node))
        flags = [
            "--podresources-socket=unix:///kubelet/pod-resources/kubelet.sock",
            "--topology-manager-policy=single-numa-node",
            "--topology-manager-scope=container",
            "--notify-file=/run/rte/notify",
            "--podreadiness=false",
        ]
        return self._start_confined(node, flags)

    def runtime_hook(self, node: Node) -> None:
        (node.root / "run/rte/notify").touch()


class Nfd(Peer):
    name = "NFD"
    period = 10  # the CPU manager's tidying of its checkpoint
    rounds_per_turn = 3  # it scans for each file event, at five requests a second

    def start(self, node: Node) -> Process:
        flags = [
            "--podresources-socket=/kubelet/pod-resources/kubelet.sock",
            "--kubelet-state-dir=/kubelet",
            "--kubelet-config-uri=file:///kubelet/config.yaml",
            f"--port={free_port()}",
        ]
        return self._start_confined(node, flags)


def _unpack(program: Path, copy: Path) -> Path:
    """Copies in small writes, as when an image is unpacked from a stream.

    Large writes leave large folios in the page cache, which are mapped whole. Resident memory
    would then depend on the tool that last wrote the program.
    """
    with program.open("rb") as source, copy.open("wb", buffering=0) as target:
        shutil.copyfileobj(source, target, 32 * KIB)
    copy.chmod(0o755)
    return copy


def _account(cluster: Cluster, name: str) -> str:
    """The token of a new account that may do anything, and that the audit log records."""
    metadata = {"name": name, "namespace": "default"}
    cluster.api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    cluster.api.create(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", **metadata}],
        }
    )
    return cluster.token(name)
