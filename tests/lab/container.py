"""Runs a program as a container would: on a read-only root that has only the given mounts.

usage: container.py PLAN

PLAN is JSON with `root`, an empty folder; `mounts`, each [target, source, writable]; `command`;
and `capabilities`, which is false to drop them all.

This file is run as a program.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

from confine import (  # type: ignore[import-not-found]
    CLONE_NEWNS,
    MS_BIND,
    MS_PRIVATE,
    MS_REC,
    checked,
    libc,
    mount,
    set_read_only,
)

PR_CAPBSET_DROP = 24
# A debug build is linked to the host's libraries.
SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/proc", "/dev/null", "/dev/urandom")


def enter(root: Path, mounts: list[tuple[str, str, bool]]) -> None:
    checked(libc.unshare(CLONE_NEWNS), "unshare")
    mount("none", "/", flags=MS_REC | MS_PRIVATE)
    mount("container", root, "tmpfs")
    everything = [(path, path, False) for path in SYSTEM if os.path.exists(path)] + mounts
    for target, source, _ in everything:
        place = root / target.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        if os.path.isdir(source):
            place.mkdir(exist_ok=True)
        else:
            place.touch()
        mount(source, place, flags=MS_BIND | MS_REC)
    set_read_only(root)
    for target in (target for target, _, writable in mounts if writable):
        set_read_only(root / target.lstrip("/"), False)
    os.chroot(root)
    os.chdir("/")


def drop_capabilities() -> None:
    for number in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        checked(libc.prctl(PR_CAPBSET_DROP, ctypes.c_ulong(number)), "drop a capability")


if __name__ == "__main__":
    plan = json.loads(sys.argv[1])
    enter(Path(plan["root"]), plan["mounts"])
    if not plan["capabilities"]:
        drop_capabilities()
    os.execv(f"/bin/{Path(plan['command'][0]).name}", plan["command"])
