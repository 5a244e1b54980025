"""The product's agent, run as the DaemonSet would run it."""

import re
from collections.abc import Sequence
from pathlib import Path

from lab.api import Json
from lab.network import free_port
from lab.node import Node
from lab.process import Process
from lab.programs import numawatch_binary
from lab.service import Service

SLOW_HOST = "its configuration: it does not answer|over its rate limit"


class Daemon(Service):
    """A program that publishes a node's object, and serves metrics and probes on `port`."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.node = node
        self.dir = self.scratch_folder("agent")

    def complaints(self, pattern: str = "WARN|ERROR") -> list[str]:
        """The matching lines, less those that a right program writes when the host is slow."""
        return [line for line in self.log_lines(pattern) if not re.search(SLOW_HOST, line)]

    def times_logged(self, pattern: str) -> int:
        """How many lines match, once one does."""
        self.wait_for_log(pattern)
        return len(self.log_lines(pattern))

    def wait_for_errors(self, cause: str, count: int = 3) -> None:
        """Waits until it has met a fault this often."""
        self.process.wait_until(
            lambda: self.metric("numawatch_errors_total", cause=cause) >= count,
            f"{count} errors of cause {cause}",
        )

    def wait_for_scans(self, count: int) -> None:
        """Waits until it has read the node this many more times."""
        wanted = self._scans() + count
        self.process.wait_until(lambda: self._scans() >= wanted, "scans")

    def wait_for_quiet(self) -> None:
        """Waits for a spell with no scan, which outlasts the scans that follow a signal."""
        self.process.wait_until_still(self._scans, seconds=1.2, what="a spell with no scan")

    def wait_for_nrt(self) -> Json:
        return self.process.wait_until(self.node.nrt, "the first object")

    def _scans(self) -> float:
        return self.metric("numawatch_scans_total")


class Agent(Daemon):
    """Runs from its creation until it is closed. The cluster needs the shipped RBAC.

    It uses the token of the DaemonSet's pod on that node, unless given another. `wrapper` is a
    command that goes in front of it, such as `prlimit`.
    """

    def __init__(
        self,
        node: Node,
        *args: str | Path,
        token: str | None = None,
        env: dict[str, str] | None = None,
        wrapper: Sequence[str | Path] = (),
        start: bool = True,
    ) -> None:
        super().__init__(node)
        self.port = free_port()
        self.token_file = self.dir / "token"
        self.token_file.write_text(token or node.cluster.agent_token(node.name))
        self.kubeconfig = node.cluster.write_kubeconfig(self.dir / "kubeconfig", self.token_file)
        usual = [*node.flags, "--kubeconfig", self.kubeconfig, "--listen", f"127.0.0.1:{self.port}"]
        pairs = zip(usual[::2], usual[1::2], strict=True)
        flags = [word for pair in pairs if pair[0] not in args for word in pair]
        command = [*wrapper, numawatch_binary(), "agent", *flags, *args]
        self.process = Process(self.dir / "agent.log", command, env)
        self.cleanup.callback(self.process.kill)
        if start:
            self.process.start()
