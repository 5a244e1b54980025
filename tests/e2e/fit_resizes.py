"""In-place resizes for the differential test of `fit`.

The lab has no pod cgroups, so the kubelet must never apply one to a running container.
"""

from random import Random

from fit_cases import GPU, millis, waits_in_init
from lab import NIC, ApiError, Json, Kubelet, wait_until
from lab.api import pod_path

CONTAINER = "app-0"
MORE_THAN_ANY_MACHINE = 200


class Resizer:
    def __init__(self, kubelet: Kubelet, rng: Random) -> None:
        self.kubelet, self.rng = kubelet, rng
        self.resized: set[str] = set()
        self.deferred: dict[str, Json] = {}
        """The resources that each pod had before."""

    def resize_one(self, live: list[str]) -> str | None:
        """Says what became of the resize, if the pod that it drew allows one."""
        names = [name for name in live if name not in self.resized]
        if not names:
            return None
        name = self.rng.choice(names)
        self.resized.add(name)
        pod = self.kubelet.api.get(pod_path(name))
        is_guaranteed = pod["status"]["qosClass"] == "Guaranteed"
        if "resources" in pod["spec"]:
            return None
        if waits_in_init(pod):
            return None if is_guaranteed or has_devices(pod) else self.shrink_unstarted(name)
        before = pod["spec"]["containers"][0]["resources"]
        if is_guaranteed and self.kubelet.config["cpuManagerPolicy"] == "static":
            step = self.rng.choice([-1, 1]) * millis(before["limits"]["cpu"]) // 2
            cpus = f"{millis(before['limits']['cpu']) + step}m"
        elif len(live) > 1 and not pod["spec"].get("initContainers") and self.rng.random() < 0.7:
            cpus = f"{self.all_that_the_node_has(pod)}m"
            self.deferred[name] = before
        else:
            cpus = str(MORE_THAN_ANY_MACHINE)
        limit = cpus if is_guaranteed else MORE_THAN_ANY_MACHINE + 1  # the class must stay
        self.kubelet.wait_for_phase(name, "Running")
        try:
            self.kubelet.resize(
                name, CONTAINER, {"requests": {"cpu": cpus}, "limits": {"cpu": limit}}
            )
        except ApiError as refusal:
            # From 1.36 the API server itself refuses more than the node has.
            if "enough allocatable resources" not in refusal.body:
                raise
            return "refused by the API server"
        return wait_until(lambda: self.kubelet.pending_resize(name), f"{name}'s resize to wait")

    def withdraw_deferred(self) -> None:
        """The kubelet would grant them once other pods have gone."""
        for name, before in self.deferred.items():
            self.kubelet.resize(name, CONTAINER, before)
        wait_until(lambda: not any(map(self.kubelet.pending_resize, self.deferred)), "no resize")
        self.deferred.clear()

    def shrink_unstarted(self, name: str) -> str:
        """The amount is that of no other container, so the kubelet's record shows the grant."""
        cpus = f"{10 + len(self.resized)}m"
        self.kubelet.resize(name, CONTAINER, {"requests": {"cpu": cpus}})
        record = self.kubelet.dir / "allocated_pods_state"
        wait_until(lambda: f'"{cpus}' in record.read_text(), f"{name}'s resize to be granted")
        return "granted"

    def all_that_the_node_has(self, pod: Json) -> int:
        """Thousandths of a CPU for the first container, with which the pod only fits alone."""
        allocatable = self.kubelet.api.get(self.kubelet.path)["status"]["allocatable"]["cpu"]
        others = (each["resources"]["requests"]["cpu"] for each in pod["spec"]["containers"][1:])
        return millis(allocatable) - sum(map(millis, others))


def has_devices(pod: Json) -> bool:
    containers = pod["spec"]["initContainers"] + pod["spec"]["containers"]
    return any({NIC, GPU} & each["resources"]["limits"].keys() for each in containers)
