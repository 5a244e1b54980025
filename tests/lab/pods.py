"""Pod manifests for the lab's runtime, which accepts any image and runs nothing."""

from collections.abc import Mapping, Sequence

from lab.api import Json

Quantity = int | str


def container(
    name: str = "app",
    limits: Mapping[str, Quantity] | None = None,
    *,
    requests: Mapping[str, Quantity] | None = None,
    sidecar: bool = False,
    run_seconds: float | None = None,
    exit_code: int = 0,
    stop_seconds: float = 0,
) -> Json:
    """Runs until it is stopped, or for `run_seconds`. Requests default to the limits."""
    script = {"RUN_SECONDS": run_seconds, "EXIT_CODE": exit_code, "STOP_SECONDS": stop_seconds}
    return {
        "name": name,
        "image": "lab/nothing:1",
        "resources": {"limits": dict(limits or {}), "requests": dict(requests or {})},
        "env": [{"name": key, "value": str(v)} for key, v in script.items() if v is not None],
        **({"restartPolicy": "Always"} if sidecar else {}),
    }


def pod(
    name: str,
    *containers: Json,
    init: Sequence[Json] = (),
    namespace: str = "default",
    metadata: Json | None = None,
    spec: Json | None = None,
) -> Json:
    """Never restarts, and is BestEffort if given no container. `metadata` and `spec` add fields."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, **(metadata or {})},
        "spec": {
            "restartPolicy": "Never",
            "initContainers": list(init),
            "containers": list(containers) or [container()],
            **(spec or {}),
        },
    }


def guaranteed(
    name: str,
    cpu: Quantity = 2,
    memory: Quantity = "1Gi",
    extra: Mapping[str, Quantity] | None = None,
    namespace: str = "default",
) -> Json:
    """A Guaranteed pod of one container. `extra` asks for hugepages and devices."""
    limits = {"cpu": cpu, "memory": memory, **(extra or {})}
    return pod(name, container("app", limits), namespace=namespace)
