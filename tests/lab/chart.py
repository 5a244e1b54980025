"""The Helm chart, rendered or installed by the real helm."""

import json
import shutil
import subprocess
from pathlib import Path

import yaml

from lab.api import Json
from lab.cluster import AGENT_NAMESPACE, Cluster
from lab.programs import CACHE, REPOSITORY, run

CHART = REPOSITORY / "manifests/chart"
RELEASE = ("numawatch", "--namespace", AGENT_NAMESPACE)


def tool(name: str) -> Path:
    """helm, promtool or grpcurl: the one that `tests/run` installed, or else the system's."""
    found = shutil.which(name, path=CACHE / "tools/bin") or shutil.which(name)
    if not found:
        raise FileNotFoundError(f"{name} is missing: `tests/run install` installs it")
    return Path(found)


def helm(
    *args: str | Path, values: Json | None = None, check: bool = True
) -> subprocess.CompletedProcess[str]:
    given = ["--values", "-"] if values else []
    return run(tool("helm"), *args, *given, stdin=json.dumps(values), check=check)


def render(values: Json | None = None) -> dict[str, Json]:
    """The chart's objects, its CRD included, by `Kind/name`."""
    text = helm("template", *RELEASE, CHART, values=values).stdout
    return by_name(text)


def by_name(documents: str) -> dict[str, Json]:
    found = filter(None, yaml.safe_load_all(documents))
    return {f"{item['kind']}/{item['metadata']['name']}": item for item in found}


def helm_install(cluster: Cluster, values: Json | None = None, hooks: bool = True) -> None:
    """Installs or upgrades. A hook's Job can only end where containers really run."""
    options = ("--install", "--reset-values", "--create-namespace", f"--no-hooks={not hooks}")
    helm("upgrade", *RELEASE, CHART, *options, "--kubeconfig", cluster.kubeconfig, values=values)


def helm_uninstall(cluster: Cluster) -> None:
    helm("uninstall", *RELEASE, "--ignore-not-found", "--kubeconfig", cluster.kubeconfig)
