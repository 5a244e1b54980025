"""The agent with its handover, as two plain processes that a benchmark can restart and measure."""

import shutil
import tempfile
import time
from pathlib import Path

from lab.agent import Agent
from lab.node import Node
from lab.process import Process
from lab.programs import numawatch_binary


class WithSidecar(Process):
    """An agent's process that starts after its handover's, and ends with it."""

    def __init__(self, agent: Process, sidecar: Process, copy: Path) -> None:
        super().__init__(agent.log_file, agent.command, agent.env)
        self.sidecar = sidecar
        self._copy = copy

    def start(self) -> None:
        self._copy.mkdir()
        devices = Path(tempfile.mkdtemp(dir=self.log_file.parent))
        (self._copy / "device-plugins").symlink_to(devices)
        self.sidecar.start()
        while not (self._copy / "pod-resources").is_symlink():
            assert self.sidecar.running, self.sidecar.tail()
            time.sleep(0.0005)
        super().start()

    def kill(self) -> None:
        super().kill()
        self.sidecar.kill()
        shutil.rmtree(self._copy, ignore_errors=True)


class AgentPod(Agent):
    """`binary` stands in for the product's own path."""

    def __init__(self, node: Node, binary: Path | None = None) -> None:
        # As in the chart, the copy is in memory but for the device checkpoint.
        copy = Path("/dev/shm") / node.root.name
        super().__init__(node, "--kubelet-dir", copy, start=False)
        program = self.process.command[0] = binary or numawatch_binary()
        command: list[str | Path] = [program, "handover", "--kubelet-dir", node.dir, "--to", copy]
        self.process = WithSidecar(self.process, Process(self.dir / "handover.log", command), copy)
        self.cleanup.callback(self.process.kill)
        self.process.start()
