"""What a GPU sharing plugin makes of a kubelet's replies and checkpoint: an ID for each share."""

import json
import random
import uuid
from collections.abc import Iterable

from lab import Json, rpc
from lab.kubelet import DEVICE_CHECKPOINT
from lab.node import LISTER
from lab.scripted import ScriptedKubelet, allocatable_of

SHARED_GPU = "example.com/gpu-memory"
GPUS = 8


def field(number: int, value: bytes) -> bytes:
    """A protobuf field with a length. The library takes minutes to build a million entries."""
    head, length = bytearray([number << 3 | 2]), len(value)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes(head) + bytes([length]) + value


class SharedGpus:
    """The first half of the shares is in zone 0. They come in no order, as from a Go map."""

    def __init__(self, node: ScriptedKubelet, count: int, resource: str = SHARED_GPU) -> None:
        self._node, self._resource, self._half = node, resource, count // 2
        chance = random.Random(1)
        gpus = [f"GPU-{uuid.UUID(int=chance.getrandbits(128))}" for _ in range(GPUS)]
        self._ids = [f"{gpus[n * GPUS // count]}::{n}" for n in range(count)]
        self._order = chance.sample(range(count), count)
        rest: Json = allocatable_of(node.machine) | {"devices": []}
        node.replies["GetAllocatableResources"] = self._entries(1, self._order) + rpc.encode_reply(
            f"{LISTER}/GetAllocatableResources", rest
        )

    def grant(self, **pods: range) -> None:
        """From now on these pods hold these shares, in List and in the checkpoint."""
        entries, listed = [], []
        for name, numbers in pods.items():
            held = random.Random(name).sample(numbers, len(numbers))
            by_zone = {z: [self._ids[n] for n in held if (n >= self._half) == z] for z in (0, 1)}
            holder = {"PodUID": f"uid-{name}", "ContainerName": "app"}
            entries.append(holder | {"ResourceName": self._resource, "DeviceIDs": by_zone})
            container = field(1, b"app") + self._entries(2, held)
            pod = field(1, name.encode()) + field(2, b"default") + field(3, container)
            listed.append(field(1, pod))
        registered = {self._resource: [self._ids[n] for n in self._order]}
        data = {"PodDeviceEntries": entries, "RegisteredDevices": registered}
        draft = self._node.dir / ".checkpoint"
        draft.write_text(json.dumps({"Data": data}, separators=(",", ":")))
        self._node.replies["List"] = b"".join(listed)
        draft.replace(self._node.dir / DEVICE_CHECKPOINT)

    def _entries(self, number: int, shares: Iterable[int]) -> bytes:
        """One ContainerDevices for each share, as this field of their parent."""
        resource = field(1, self._resource.encode())
        zones = [field(3, field(1, node)) for node in (b"", b"\x08\x01")]
        return b"".join(
            field(number, resource + field(2, self._ids[n].encode()) + zones[n >= self._half])
            for n in shares
        )
