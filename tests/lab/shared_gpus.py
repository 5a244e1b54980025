"""What a GPU sharing plugin makes of a kubelet's replies and checkpoint: an ID for each share."""

import json
import random
import uuid
from collections.abc import Iterable

from lab import rpc
from lab.kubelet import DEVICE_CHECKPOINT
from lab.machine import Device
from lab.node import LISTER
from lab.scripted import ScriptedKubelet, allocatable_of, device_entries, listed_pod

SHARED_GPU = "example.com/gpu-memory"
GPUS = 8


class SharedGpus:
    """The first half of the shares is in zone 0. They come in no order, as from a Go map."""

    def __init__(self, node: ScriptedKubelet, count: int, resource: str = SHARED_GPU) -> None:
        self._node, self._resource = node, resource
        self._chance = random.Random(1)
        gpus = [f"GPU-{uuid.UUID(int=self._chance.getrandbits(128))}" for _ in range(GPUS)]
        self._shares = [
            Device(resource, f"{gpus[n * GPUS // count]}::{n}", (n * 2 // count,))
            for n in range(count)
        ]
        offered = {"devices": device_entries(self._shuffled(range(count)))}
        node.replies["GetAllocatableResources"] = rpc.encode_reply(
            f"{LISTER}/GetAllocatableResources", allocatable_of(node.machine) | offered
        )

    def grant(self, **pods: Iterable[int]) -> None:
        """From now on these pods hold these shares, in List and in the checkpoint."""
        held = {name: self._shuffled(numbers) for name, numbers in pods.items()}
        entries = [
            {
                "PodUID": f"uid-{name}",
                "ContainerName": "app",
                "ResourceName": self._resource,
                "DeviceIDs": {zone: [d.id for d in shares if zone in d.zones] for zone in (0, 1)},
            }
            for name, shares in held.items()
        ]
        registered = {self._resource: [d.id for d in self._shuffled(range(len(self._shares)))]}
        data = {"PodDeviceEntries": entries, "RegisteredDevices": registered}
        draft = self._node.dir / ".checkpoint"
        draft.write_text(json.dumps({"Data": data}, separators=(",", ":")))
        listed = (listed_pod(name, devices=shares) for name, shares in held.items())
        self._node.set_pods(listed, signal=False)
        draft.replace(self._node.dir / DEVICE_CHECKPOINT)

    def _shuffled(self, numbers: Iterable[int]) -> list[Device]:
        shares = [self._shares[n] for n in numbers]
        self._chance.shuffle(shares)
        return shares
