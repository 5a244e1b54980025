"""A DRA driver for made-up devices. It also does the scheduler's part, and allocates claims."""

import threading
from collections.abc import Mapping

from lab import rpc
from lab.api import Json
from lab.kubelet import Kubelet
from lab.process import Closing

DRIVER = "gpu.example.com"
VERSION = "resource.k8s.io/v1"
SERVICES = ("pluginregistration.Registration", "k8s.io.kubelet.pkg.apis.dra.v1beta1.DRAPlugin")


class DraDriver(Closing):
    """`devices` has each device's attributes, by name. It needs Kubernetes 1.34 or later."""

    def __init__(self, kubelet: Kubelet, devices: Mapping[str, Mapping[str, int | str]]) -> None:
        super().__init__()
        self._kubelet = kubelet
        self._registered = threading.Event()
        socket = kubelet.dir / "plugins_registry/dra.sock"
        self.cleanup.callback(rpc.Server(socket, self, *SERVICES).stop)
        with self.closing_on_error():
            # The kubelet deletes the slices of a driver that it does not know.
            kubelet.process.wait_until(self._registered.is_set, "the DRA driver to register")
            pool = {"name": kubelet.name, "generation": 1, "resourceSliceCount": 1}
            listed = [{"name": name, "attributes": _typed(each)} for name, each in devices.items()]
            spec = {"driver": DRIVER, "nodeName": kubelet.name, "pool": pool, "devices": listed}
            self._create("resourceslices", "ResourceSlice", kubelet.name, spec)

    def run(self, pod: Json, device: str, admin_access: bool = False) -> None:
        """Gives the device to the first container of a pod in `default`, and starts the pod."""
        name, kubelet = pod["metadata"]["name"], self._kubelet
        access = {"adminAccess": True} if admin_access else {}
        if admin_access:
            labels = {"resource.kubernetes.io/admin-access": "true"}
            kubelet.api.patch("/api/v1/namespaces/default", {"metadata": {"labels": labels}})
        request = {"name": "gpu", "exactly": {"deviceClassName": DRIVER, **access}}
        spec = {"devices": {"requests": [request]}}
        claim = self._create("namespaces/default/resourceclaims", "ResourceClaim", name, spec)
        pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
        pod["spec"]["containers"][0]["resources"]["claims"] = [{"name": "gpu"}]
        created = kubelet.api.create(pod)
        result = {"request": "gpu", "driver": DRIVER, "pool": kubelet.name, "device": device}
        user = {"resource": "pods", "name": name, "uid": created["metadata"]["uid"]}
        status = {"allocation": {"devices": {"results": [result | access]}}, "reservedFor": [user]}
        kubelet.api.patch(f"{claim}/status", {"status": status})
        binding = {"metadata": {"name": name}, "target": {"name": kubelet.name}}
        kubelet.api.post(f"{kubelet.api.path_of(created)}/binding", binding)
        kubelet.wait_for_phase(name, "Running")

    def GetInfo(self, _: rpc.Message) -> Json:
        return {"type": "DRAPlugin", "name": DRIVER, "versions": ["v1beta1.DRAPlugin"]}

    def NotifyRegistrationStatus(self, _: rpc.Message) -> None:
        self._registered.set()

    def NodePrepareResources(self, request: rpc.Message) -> Json:
        def prepared(claim: rpc.Message) -> Json:
            path = f"/apis/{VERSION}/namespaces/{claim.namespace}/resourceclaims/{claim.name}"
            results = self._kubelet.api.get(path)["status"]["allocation"]["devices"]["results"]
            return {"devices": [{"pool": each["pool"], "name": each["device"]} for each in results]}

        return {"claims": {claim.uid: prepared(claim) for claim in request.claims}}

    def NodeUnprepareResources(self, request: rpc.Message) -> Json:
        return {"claims": {claim.uid: {} for claim in request.claims}}

    def _create(self, collection: str, kind: str, name: str, spec: Json) -> str:
        manifest = {"apiVersion": VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
        path = f"/apis/{VERSION}/{collection}"
        self._kubelet.api.post(path, manifest)
        self.cleanup.callback(self._kubelet.api.delete, f"{path}/{name}")
        return f"{path}/{name}"


def _typed(attributes: Mapping[str, int | str]) -> Json:
    return {
        name: {"int" if isinstance(value, int) else "string": value}
        for name, value in attributes.items()
    }
