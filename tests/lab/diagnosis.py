"""Runs `doctor`, and reads what it finds."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.api import Json
from lab.programs import numawatch_binary, run


@dataclass
class Diagnosis:
    code: int
    findings: list[Json]

    @property
    def faults(self) -> set[tuple[str, str]]:
        """Less that the cgroups of a node's pods were not checked, since the lab has none."""
        faults = {(f["status"], f["check"]) for f in self.findings if f["status"] != "ok"}
        return faults - {("warning", "cpuset"), ("warning", "pages")}

    @property
    def problems(self) -> set[str]:
        return {check for status, check in self.faults if status == "problem"}

    @property
    def passed(self) -> set[str]:
        return {f["check"] for f in self.findings if f["status"] == "ok"}

    def about(self, check: str) -> str:
        """The messages and fixes of one check's faults."""
        return "\n".join(
            f"{f['message']}. {f['fix']}" for f in self.findings if f["check"] == check and f["fix"]
        )


def doctor(*flags: str | Path, wrapper: Sequence[str] = (), stdin: str = "") -> Diagnosis:
    """Checks what holds of every run: each fault has a fix, and the exit code tells."""
    command: tuple[str | Path, ...] = (*wrapper, numawatch_binary(), "doctor", *flags, "-o", "json")
    done = run(*command, check=False, stdin=stdin)
    assert done.returncode in (0, 1), done.stderr
    findings = json.loads(done.stdout)["findings"]
    assert all(bool(f["fix"]) == (f["status"] != "ok") for f in findings), findings
    failing = ("problem", "warning") if "--strict" in flags else ("problem",)
    assert done.returncode == any(f["status"] in failing for f in findings)
    return Diagnosis(done.returncode, findings)
