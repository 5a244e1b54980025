"""Where the repository, the product and the Kubernetes programs are."""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("NUMAWATCH_LAB_CACHE") or Path.home() / ".cache/numawatch-lab")
K8S_BIN = Path(os.environ.get("NUMAWATCH_K8S_BIN") or CACHE / "k8s/bin").resolve()
THRIFTY_GO = {"GOGC": "300"}
"""For Kubernetes' own programs: they collect garbage less often, which saves the tests CPU."""


def program(name: str) -> Path:
    """etcd, kubectl, or another of Kubernetes' programs."""
    own_kubelet = os.environ.get("NUMAWATCH_KUBELET") if name == "kubelet" else None
    path = Path(own_kubelet).resolve() if own_kubelet else K8S_BIN / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: `tests/run install` installs it")
    return path


def numawatch_binary() -> Path:
    """$NUMAWATCH_BIN, or else cargo's debug build."""
    given = os.environ.get("NUMAWATCH_BIN")
    return Path(given).resolve(strict=True) if given else built("numawatch")


@functools.cache
def built(name: str) -> Path:
    """A program of cargo's debug build."""
    query = ["cargo", "metadata", "--format-version=1", "--no-deps", "--offline"]
    metadata = json.loads(subprocess.check_output(query, cwd=REPOSITORY))
    path = Path(metadata["target_directory"], "debug", name)
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: run `cargo build --bins --examples`")
    return path


def numawatch(
    *args: str | Path,
    check: bool = True,
    stdin: str = "",
    env: dict[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs the product to its end."""
    return run(numawatch_binary(), *args, check=check, stdin=stdin, env=env)


def run(
    *command: str | Path,
    check: bool = True,
    stdin: str = "",
    env: dict[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end. With `check`, a failure raises and shows its standard error."""
    done = subprocess.run(
        command,
        input=stdin,
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    if check and done.returncode != 0:
        words = " ".join(map(str, command))
        raise RuntimeError(f"`{words}` ended with status {done.returncode}:\n{done.stderr}")
    return done


def in_container(
    root: Path,
    mounts: Sequence[tuple[str, Path, bool]],
    command: Sequence[str],
    capabilities: bool = False,
) -> list[str | Path]:
    """The command line that runs `command` on nothing but these mounts. See container.py."""
    plan = {"root": root, "mounts": mounts, "command": command, "capabilities": capabilities}
    script = Path(__file__).with_name("container.py")
    return [sys.executable, "-S", script, json.dumps(plan, default=str)]


def environment(extra: dict[str, str] | None = None) -> dict[str, str]:
    """Ours, less whatever could point a program at the developer's own cluster or settings."""
    personal = ("KUBE", "NUMAWATCH_", "NODE_NAME", "RUST_LOG", "COLUMNS", "NO_COLOR", "CLICOLOR")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(personal) and not name.lower().endswith("_proxy")
    }
    return kept | {"KUBECONFIG": "/nonexistent/kubeconfig"} | (extra or {})
