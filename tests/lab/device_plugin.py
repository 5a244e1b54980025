"""A device plugin for made-up devices."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from lab import rpc
from lab.api import Json
from lab.machine import Device


def topology(zones: Iterable[int]) -> Json:
    """The `topology` field that device plugins and podresources share; none without zones."""
    nodes = [{"ID": zone} for zone in zones]
    return {"topology": {"nodes": nodes}} if nodes else {}


class DevicePlugin:
    """Offers one resource, and registers again whenever the kubelet restarts."""

    def __init__(self, kubelet_dir: Path, devices: Sequence[Device]) -> None:
        (self.resource,) = {device.resource for device in devices}
        self.devices = list(devices)
        self._unhealthy: frozenset[str] = frozenset()
        self._changed = threading.Condition()
        self._socket = kubelet_dir / "device-plugins" / f"{self.resource.replace('/', '_')}.sock"
        self._stopping = threading.Event()
        self._registrar = threading.Thread(target=self._stay_registered, daemon=True)
        self._registrar.start()

    def healthy(self) -> list[Device]:
        return [device for device in self.devices if device.id not in self._unhealthy]

    def set_health(self, device_id: str, healthy: bool) -> None:
        with self._changed:
            self._unhealthy = self._unhealthy - {device_id} | (set() if healthy else {device_id})
            self._changed.notify_all()

    def stop(self) -> None:
        self._stopping.set()
        self._registrar.join()

    def GetDevicePluginOptions(self, _: rpc.Message) -> None:
        """It needs none of the optional calls."""

    def ListAndWatch(self, _: rpc.Message, connected: Callable[[], bool]) -> Iterator[Json]:
        sent = None
        while connected():
            with self._changed:
                if sent == self._unhealthy:
                    self._changed.wait(0.5)
                    continue
                sent = self._unhealthy
            devices = [
                {"id": d.id, "health": "Unhealthy" if d.id in sent else "Healthy"}
                | topology(d.zones)
                for d in self.devices
            ]
            yield {"devices": devices}

    def Allocate(self, request: rpc.Message) -> Json:
        return {"containers": [{} for _ in request.containers]}

    def _stay_registered(self) -> None:
        # A starting kubelet deletes every plugin's socket, which is the cue to register.
        registry = self._socket.with_name("kubelet.sock")
        plugin = {
            "version": "v1beta1",
            "endpoint": self._socket.name,
            "resource_name": self.resource,
        }
        server = None
        while not self._stopping.wait(0.05):
            if self._socket.exists() or not registry.exists():
                continue
            if server:
                server.stop()
            try:
                server = rpc.Server(self._socket, self, "v1beta1.DevicePlugin")
                rpc.call(registry, "v1beta1.Registration/Register", plugin)
            except (rpc.RpcError, FileNotFoundError):
                self._socket.unlink(missing_ok=True)
        if server:
            server.stop()
        self._socket.unlink(missing_ok=True)
