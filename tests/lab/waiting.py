"""Waiting on conditions. Timeouts are generous: they only decide how long a failure takes."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

TIMEOUT = float(os.environ.get("NUMAWATCH_LAB_TIMEOUT", "90"))


def wait_until(probe: Callable[[], T | None], what: str = "", timeout: float = TIMEOUT) -> T:
    """Returns the probe's first true result. A failed `assert` in the probe means "not yet"."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        try:
            if result := probe():
                return result
            last = f"the last result was {result!r}"
        except AssertionError as failure:
            last = str(failure)
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or 'a condition'}: {last}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.2)


def wait_equal(probe: Callable[[], T], wanted: T, what: str = "", timeout: float = TIMEOUT) -> None:
    """Waits until the probe returns `wanted`, and shows both values if it never does."""

    def matches() -> bool:
        found = probe()
        assert found == wanted, f"\n  found  {found!r}\n  wanted {wanted!r}"
        return True

    wait_until(matches, what, timeout)


def stays(probe: Callable[[], T], wanted: T, seconds: float) -> None:
    """Fails if the probe returns anything but `wanted` during the coming seconds."""
    deadline = time.monotonic() + seconds
    while True:
        over = time.monotonic() > deadline
        found = probe()
        assert found == wanted, f"it changed\n  to   {found!r}\n  from {wanted!r}"
        if over:
            return
        time.sleep(0.05)
