"""Checks the sysfs reader against ten real machines, captured by the hwloc project.

usage: tests/run python tests/check_machines.py FOLDER

FOLDER holds the .tar.bz2 files of hwloc's tests/hwloc/linux. See docs/testing.md.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lab.machine import parse_id_list
from lab.programs import numawatch


class Expected(NamedTuple):
    cpus: dict[int, str]
    kib: list[int | None]
    sockets: list[int]
    l3_groups: int
    last_distances: list[int]
    """The row of the node with the highest ID."""
    hugepages: dict[int, int]
    """Of the first node: pages by their size in KiB."""
    cores: int


GIB_PAGE, MIB_PAGE = 1 << 20, 2 << 10
EMPTY_POOLS = {MIB_PAGE: 0, GIB_PAGE: 0}
SPARSE_IDS = [0, 1, 2, 33, 34, 45, 72, 73]
MACHINES = {
    "32intel64-2p8co2t+8ve": Expected(
        cpus={0: "0-7,16-23", 1: "8-15,24-31"},
        kib=[47925628, 49519964],
        sockets=[0, 1],
        l3_groups=2,
        last_distances=[21, 10],
        hugepages={MIB_PAGE: 2048, GIB_PAGE: 0},
        cores=16,
    ),
    "memorysidecaches": Expected(
        cpus={node: ",".join(map(str, range(node, 80, 4))) for node in range(4)},
        kib=[388492316, 390163848, 390163840, 390162812],
        sockets=[0, 1],
        l3_groups=2,
        last_distances=[21, 11, 21, 10],
        hugepages=EMPTY_POOLS,
        cores=40,
    ),
    "128arm-2pa2n8cluster4co": Expected(
        cpus={0: "0-31", 1: "32-63", 2: "64-95", 3: "96-127"},
        kib=[131732940, 132117940, 132117936, 131062408],
        sockets=[36, 8442],
        l3_groups=4,
        last_distances=[33, 32, 16, 10],
        hugepages=EMPTY_POOLS | {64: 0, 32768: 0},
        cores=128,
    ),
    "48amd64-4pa2n6c-sparse": Expected(
        cpus={node: f"{6 * rank}-{6 * rank + 5}" for rank, node in enumerate(SPARSE_IDS)},
        kib=[8386460, 16777216, *[8388608, 16777216] * 3],
        sockets=[0, 1, 2, 3],
        l3_groups=8,
        last_distances=[22, 16, 16, 22, 22, 16, 16, 10],
        hugepages={MIB_PAGE: 0},
        cores=48,
    ),
    "nvidiagpunumanodes": Expected(
        cpus={0: "0-15", 8: "88-103"} | dict.fromkeys(range(250, 256), ""),
        kib=[129839104, 133952000, *[15728640] * 6],
        sockets=[0, 8],
        l3_groups=4,
        last_distances=[*[80] * 7, 10],
        hugepages=EMPTY_POOLS,
        cores=8,
    ),
    "offline-cpu0-node0": Expected(
        cpus={1: "5,7,9,11,13,15,17,19"},
        kib=[67108864],
        sockets=[1],
        l3_groups=1,
        last_distances=[10],
        hugepages=EMPTY_POOLS,
        cores=8,
    ),
    "fakememinitiators-1np2c+1npp+gi": Expected(
        cpus={0: "0-1", 1: "2-3", 2: "4-5", 3: "6-7"} | dict.fromkeys(range(4, 11), ""),
        kib=[0, 0, 0, 0, 0, 97447340, 99090348, 778043392, 97542052, 99051020, 780140544],
        sockets=[0, 1],
        l3_groups=0,
        last_distances=[28, 17, 28, 17, 13, 28, 28, 28, 17, 17, 10],
        hugepages={},
        cores=8,
    ),
    "16em64t-4s2c2t-offlines": Expected(
        cpus={0: "0-1,3-4,6-12,15"},
        kib=[16772456],
        sockets=[0, 1, 2, 3],
        l3_groups=4,
        last_distances=[10],
        hugepages={},
        cores=7,
    ),
    "20em64t-hybrid-1p6c2t+2ca4co1t": Expected(
        cpus={0: "0-19"},
        kib=[32489480],
        sockets=[0],
        l3_groups=1,
        last_distances=[10],
        hugepages=EMPTY_POOLS,
        cores=14,
    ),
    "2arm-2c": Expected(
        cpus={3: "0-1"},
        kib=[None],
        sockets=[3],
        l3_groups=0,
        last_distances=[],
        hugepages={},
        cores=2,
    ),
}


def read(sysfs: Path) -> Any:
    return json.loads(numawatch("capture", "--from", sysfs).stdout)["machine"]


def differences(sysfs: Path, expected: Expected) -> Iterator[str]:
    machine = read(sysfs)
    nodes = sorted((int(key), node) for key, node in machine["nodes"].items())
    cpus = {key: parse_id_list(text) for key, text in expected.cpus.items()}
    distances = sorted((int(to), far) for to, far in nodes[-1][1]["distances"].items())
    comparisons: dict[str, tuple[object, object]] = {
        "CPUs": ({key: parse_id_list(node["cpus"]) for key, node in nodes}, cpus),
        "memory": ([node["memory"] and node["memory"] // 1024 for _, node in nodes], expected.kib),
        "sockets": (sorted(map(int, machine["sockets"])), expected.sockets),
        "L3 groups": (len(machine["l3Groups"]), expected.l3_groups),
        "distances": ([far for _, far in distances], expected.last_distances),
        "hugepages": (
            {int(size) // 1024: pages for size, pages in nodes[0][1]["hugepages"].items()},
            expected.hugepages,
        ),
        "cores": (len(machine["cores"]), expected.cores),
    }
    for what, (found, wanted) in comparisons.items():
        if found != wanted:
            yield f"{what}: found {found}, expected {wanted}"


def check(archive: Path, expected: Expected) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        unpack = ["tar", "xf", str(archive), "--strip-components=1", "-C", folder]
        subprocess.run([*unpack, "--wildcards", "*/sys/devices/system"], check=True)
        wrong = list(differences(Path(folder, "sys"), expected))
    print("WRONG" if wrong else "right", archive.name, *(f"\n  {line}" for line in wrong))
    return not wrong


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    results = [check(Path(sys.argv[1], f"{name}.tar.bz2"), it) for name, it in MACHINES.items()]
    sys.exit(not all(results))
