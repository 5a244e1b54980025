"""A made-up NUMA machine, and the sysfs and procfs files that describe it."""

import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
NIC = "example.com/nic"

# The kubelet leaves these alone if they already have the values it wants.
SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


@dataclass(frozen=True)
class Device:
    resource: str
    id: str
    zones: tuple[int, ...] = ()
    """Kernel node IDs; none for a device without topology."""


@dataclass(frozen=True)
class Zone:
    id: int
    """The kernel's node ID."""
    cpus: int = 8
    """Logical CPUs."""
    memory: int = 16 * GIB
    """Bytes, hugepages included."""
    hugepages: Mapping[int, int] = field(default_factory=dict)
    """Page size in bytes, to the number of pages."""
    socket: int | None = None
    """By default each zone is a socket."""
    l3_groups: int = 1
    """How many L3 caches its cores are split over. With 0 it shares its socket's."""


class Core(NamedTuple):
    zone: int
    socket: int
    id: int
    l3_group: tuple[int, int]
    cpus: tuple[int, ...]


@dataclass(frozen=True)
class Machine:
    """CPUs are numbered zone by zone, with second threads after all the first, as on x86."""

    zones: Sequence[Zone]
    threads: int = 1
    devices: Sequence[Device] = ()
    distances: Sequence[Sequence[int]] | None = None
    """A row for each zone. By default 10 to itself, 12 within a socket and 21 across."""
    l3_ids: Sequence[int] = range(1024)
    """The sysfs ID of each L3 cache, in order of CPU."""

    @classmethod
    def uniform(
        cls,
        zones: int | Sequence[int] = 2,
        *,
        cpus: int = 8,
        memory: int = 16 * GIB,
        hugepages: Mapping[int, int] | None = None,
        nics: int = 2,
        threads: int = 1,
        zones_per_socket: int = 1,
        l3_groups: int = 1,
    ) -> Self:
        """Equal zones, given by their number or by their node IDs. Amounts are per zone."""
        ids = range(zones) if isinstance(zones, int) else zones
        return cls(
            [
                Zone(zone, cpus, memory, hugepages or {}, rank // zones_per_socket, l3_groups)
                for rank, zone in enumerate(ids)
            ],
            threads,
            [Device(NIC, f"nic-{zone}-{n}", (zone,)) for zone in ids for n in range(nics)],
        )

    @cached_property
    def cores(self) -> list[Core]:
        total = sum(zone.cpus for zone in self.zones) // self.threads
        cores: list[Core] = []
        for zone in self.zones:
            count, socket = zone.cpus // self.threads, self._socket_of(zone)
            for n in range(count):
                core_id = sum(core.socket == socket for core in cores)
                cpus = tuple(range(len(cores), total * self.threads, total))
                own_cache = (zone.id, n * zone.l3_groups // count)
                l3_group = own_cache if zone.l3_groups else (-1, socket)
                cores.append(Core(zone.id, socket, core_id, l3_group, cpus))
        return cores

    def cpus_of(self, zone: int) -> set[int]:
        return cpus_in(core for core in self.cores if core.zone == zone)

    def distances_from(self, zone: Zone) -> Sequence[int]:
        if self.distances:
            return self.distances[self.zones.index(zone)]
        home = self._socket_of(zone)
        return [
            10 if other == zone else 12 if self._socket_of(other) == home else 21
            for other in self.zones
        ]

    def write(self, root: Path) -> None:
        """Replaces `root`/sys and `root`/proc."""
        for folder in ("sys", "proc"):
            shutil.rmtree(root / folder, ignore_errors=True)
        for folder in ("fs/cgroup", "block", "class/net", "bus/node/devices", "module"):
            (root / "sys" / folder).mkdir(parents=True)
        for name, content in (*self._node_files(), *self._cpu_files(), *self._proc_files()):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{content}\n")
        for core in self.cores:
            for cpu in core.cpus:
                link = root / f"sys/devices/system/node/node{core.zone}/cpu{cpu}"
                link.symlink_to(f"../../cpu/cpu{cpu}")
        for zone in self.zones:
            link = root / f"sys/bus/node/devices/node{zone.id}"
            link.symlink_to(f"../../../devices/system/node/node{zone.id}")

    def _socket_of(self, zone: Zone) -> int:
        return self.zones.index(zone) if zone.socket is None else zone.socket

    def _node_files(self) -> Iterator[tuple[str, object]]:
        nodes = "sys/devices/system/node"
        sizes = {2 * MIB, GIB}.union(*(zone.hugepages for zone in self.zones))
        yield "sys/devices/system/memory/block_size_bytes", f"{128 * MIB:x}"
        yield f"{nodes}/online", id_list(zone.id for zone in self.zones)
        yield f"{nodes}/possible", id_list(zone.id for zone in self.zones)
        yield f"{nodes}/has_cpu", id_list(zone.id for zone in self.zones if zone.cpus)
        yield f"{nodes}/has_memory", id_list(zone.id for zone in self.zones if zone.memory)
        for zone in self.zones:
            node, kib = f"{nodes}/node{zone.id}", zone.memory // KIB
            yield f"{node}/cpulist", id_list(self.cpus_of(zone.id))
            yield f"{node}/cpumap", id_mask(self.cpus_of(zone.id))
            yield f"{node}/distance", " ".join(map(str, self.distances_from(zone)))
            amounts = {"MemTotal": kib, "MemFree": kib // 2, "MemUsed": kib - kib // 2}
            lines = (f"Node {zone.id} {key}: {value:>14} kB" for key, value in amounts.items())
            yield f"{node}/meminfo", "\n".join(lines)
        for size in sizes:
            for counter in ("nr_hugepages", "free_hugepages"):
                file = f"hugepages/hugepages-{size // KIB}kB/{counter}"
                pages = {zone.id: zone.hugepages.get(size, 0) for zone in self.zones}
                yield f"sys/kernel/mm/{file}", sum(pages.values())
                yield from ((f"{nodes}/node{zone}/{file}", n) for zone, n in pages.items())

    def _cpu_files(self) -> Iterator[tuple[str, object]]:
        cpus = "sys/devices/system/cpu"
        l3_groups = list(dict.fromkeys(core.l3_group for core in self.cores))
        for state in ("online", "possible", "present"):
            yield f"{cpus}/{state}", id_list(cpus_in(self.cores))
        for core in self.cores:
            package = cpus_in(other for other in self.cores if other.socket == core.socket)
            l3 = cpus_in(other for other in self.cores if other.l3_group == core.l3_group)
            files = {
                "online": 1,
                "topology/core_id": core.id,
                "topology/physical_package_id": core.socket,
                "topology/thread_siblings": id_mask(core.cpus),
                "topology/thread_siblings_list": id_list(core.cpus),
                "topology/core_cpus": id_mask(core.cpus),
                "topology/core_cpus_list": id_list(core.cpus),
                "topology/core_siblings": id_mask(package),
                "topology/package_cpus": id_mask(package),
                "cache/index3/id": self.l3_ids[l3_groups.index(core.l3_group)],
                "cache/index3/level": 3,
                "cache/index3/type": "Unified",
                "cache/index3/size": "32768K",
                "cache/index3/shared_cpu_map": id_mask(l3),
                "cache/index3/shared_cpu_list": id_list(l3),
            }
            for cpu in core.cpus:
                yield from ((f"{cpus}/cpu{cpu}/{name}", value) for name, value in files.items())

    def _proc_files(self) -> Iterator[tuple[str, object]]:
        processors = (
            f"processor\t: {cpu}\nvendor_id\t: GenuineIntel\ncpu MHz\t\t: 2400.000\n"
            f"physical id\t: {core.socket}\ncore id\t\t: {core.id}\n"
            for cpu, core in sorted((cpu, core) for core in self.cores for cpu in core.cpus)
        )
        yield "proc/cpuinfo", "\n".join(processors)
        kib = sum(zone.memory for zone in self.zones) // KIB
        host = Path("/proc/meminfo").read_text().rstrip()
        yield "proc/meminfo", re.sub(r"(?m)^(Mem\w+):.*", rf"\1: {kib} kB", host)
        yield from ((f"proc/sys/{name}", value) for name, value in SYSCTLS.items())


def cpus_in(cores: Iterable[Core]) -> set[int]:
    return {cpu for core in cores for cpu in core.cpus}


def id_list(ids: Iterable[int]) -> str:
    return ",".join(map(str, sorted(ids)))


def parse_id_list(text: str) -> set[int]:
    """The kernel's list format: `0-3,8`."""
    ranges = (part.split("-") for part in text.strip().split(",") if part)
    return {n for ends in ranges for n in range(int(ends[0]), int(ends[-1]) + 1)}


def id_mask(ids: Iterable[int]) -> str:
    """The kernel's mask format: 32-bit words in hexadecimal, the highest first."""
    bits = sum(1 << n for n in ids)
    return bits.to_bytes(max(1, (bits.bit_length() + 31) // 32) * 4).hex(",", 4)


def hugepage_resource(size: int) -> str:
    """The kubelet's name for pages of this many bytes."""
    unit, suffix = next(u for u in ((GIB, "Gi"), (MIB, "Mi"), (KIB, "Ki")) if size % u[0] == 0)
    return f"hugepages-{size // unit}{suffix}"
