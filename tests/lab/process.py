"""Long-running programs, and the scratch folders they work in."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import Self, TypeVar

from lab.programs import environment
from lab.waiting import TIMEOUT, stays, wait_until

T = TypeVar("T")


class Closing:
    """Something that `with` closes. What it pushes on `cleanup` is undone in reverse order."""

    def __init__(self) -> None:
        self.cleanup = ExitStack()

    def scratch_folder(self, purpose: str) -> Path:
        # Not pytest's tmp_path, which is too long for a unix socket's address.
        folder = Path(tempfile.mkdtemp(prefix=f"lab-{purpose}-", dir="/tmp"))
        if not os.environ.get("NUMAWATCH_LAB_KEEP"):
            self.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    @contextmanager
    def closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()


class Process:
    """A program that can be started, frozen, stopped and started again, with one log file."""

    def __init__(
        self, log_file: Path, command: Sequence[str | Path], env: dict[str, str] | None = None
    ) -> None:
        self.log_file = log_file
        self.command = list(command)
        self.env = env
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int:
        assert self._child, "never started"
        return self._child.pid

    def start(self) -> None:
        assert not self.running, f"{self.log_file.stem} is already running"
        with self.log_file.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                env=environment(self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def send(self, number: signal.Signals) -> None:
        """Signals the program and its children."""
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def stop(self, number: signal.Signals = signal.SIGTERM) -> int | None:
        """Returns the exit status, once the program and its children are gone."""
        if not self._child:
            return None
        if self.running:
            self.send(number)
            self.thaw()
            self._child.wait(TIMEOUT)
            wait_until(self._group_is_gone, f"the children of {self.log_file.stem} to end")
        return self._child.returncode

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def freeze(self) -> None:
        """From now on its sockets accept connections and never answer."""
        self.send(signal.SIGSTOP)

    def thaw(self) -> None:
        self.send(signal.SIGCONT)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.freeze()
        try:
            yield
        finally:
            self.thaw()

    def log(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def tail(self) -> str:
        return "\n".join(line[:500] for line in self.log().splitlines()[-25:])

    def wait_until(self, probe: Callable[[], T | None], what: str, timeout: float = TIMEOUT) -> T:
        """Like the plain `wait_until`, but gives up when the program ends, and shows its log."""

        def while_running() -> T | None:
            if not self.running:
                raise ChildProcessError(f"ended during the wait for {what}")
            return probe()

        try:
            return wait_until(while_running, what, timeout)
        except (TimeoutError, ChildProcessError) as error:
            error.add_note(f"--- {self.log_file.name}\n{self.tail()}")
            raise

    def wait_until_still(self, probe: Callable[[], object], seconds: float, what: str) -> None:
        """Waits for a spell of these seconds in which the probe's result does not change."""

        def is_still() -> bool:
            stays(probe, probe(), seconds)
            return True

        self.wait_until(is_still, what)

    def _group_is_gone(self) -> bool:
        try:
            os.killpg(self.pid, 0)
        except ProcessLookupError:
            return True
        return False
