"""Runs `fit`, and reads its answer."""

import json
from pathlib import Path

from lab.api import Json
from lab.programs import numawatch


def fit_as_json(*arguments: str | Path, stdin: str = "") -> tuple[int, Json]:
    """The exit status and the answer, which there must be."""
    done = numawatch("fit", *arguments, "-o", "json", stdin=stdin, check=False)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)
