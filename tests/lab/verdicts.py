"""What real kubelets make of a scheduler's work. Nothing here asks the product."""

import json
from collections.abc import Sequence

from lab.api import Json
from lab.kubelet import Kubelet, is_judged
from lab.nrt import quantity
from lab.scheduler import Scheduler

PODS = "/api/v1/namespaces/default/pods"
STILL_SECONDS = 1.5


def is_bound(pod: Json) -> bool:
    return "nodeName" in pod["spec"]


def refusal(pod: Json) -> str | None:
    """The reason for which the kubelet turned the pod away."""
    reason: str | None = pod["status"].get("reason")
    return reason


def wait_until_settled(
    scheduler: Scheduler,
    kubelets: Sequence[Kubelet],
    gone: Sequence[str] = (),
    seconds: float = STILL_SECONDS,
) -> list[Json]:
    """Returns the pods once each is judged or asleep, and nothing has moved for a while.

    `gone` has the UIDs of pods that were ended, and that the nodes' objects must first let go of.
    """

    def versions() -> list[str]:
        pods = kubelets[0].api.items(PODS)
        objects = [kubelet.nrt() or {} for kubelet in kubelets]
        for pod in pods:
            name = pod["metadata"]["name"]
            assert "deletionTimestamp" not in pod["metadata"], f"{name} is terminating"
            assert is_judged(pod) or not is_bound(pod), f"{name} waits for its kubelet"
        published = json.dumps(objects)
        assert not [uid for uid in gone if uid in published], "an object has a pod that is gone"
        return [item["metadata"]["resourceVersion"] for item in (*pods, *objects)]

    def settled() -> list[list[Json]]:
        scheduler.process.wait_until_still(versions, seconds, "the pods to settle")
        pods = kubelets[0].api.items(PODS)
        asleep, unbound = scheduler.asleep(), sum(not is_bound(pod) for pod in pods)
        assert asleep == unbound, f"{unbound} pods are unbound, and {asleep} asleep"
        assert all(map(is_judged, filter(is_bound, pods))), "another pod was bound"
        return [pods]

    return scheduler.process.wait_until(settled, "the scheduler to rest")[0]


def would_admit(kubelet: Kubelet, pod: Json, keep: bool = False) -> bool:
    """Offers the kubelet a copy of the pod. With `keep`, one that it admits stays."""
    offered = kubelet.api.get(kubelet.path)["status"]["allocatable"]
    for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
        for resource, amount in container["resources"].get("limits", {}).items():
            # A kubelet ignores a request for a device that it lacks. No scheduler may.
            if "/" in resource and quantity(amount) and resource not in offered:
                return False
    metadata = {"name": f"offer-{pod['metadata']['name']}", "namespace": "default"}
    copy = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]}
    reason = kubelet.admit(copy)
    if reason or not keep:
        kubelet.delete(metadata["name"], grace=0)
    return reason is None
