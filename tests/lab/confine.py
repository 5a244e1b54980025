"""Runs a kubelet where it can write to its own folder and nowhere else.

usage: confine.py NODE_FOLDER COMMAND...

A kubelet runs as root, and deletes or rewrites whatever it believes it owns: told that a
container logs to /dev/null, it removes /dev/null. So `confine` builds it a view in which the
host is read-only, and `execute_if_confined` refuses to start it unless that view really holds.

This file is run as a program, and imports only the standard library.
"""

import ctypes
import fcntl
import os
import re
import signal
import socket
import stat
import struct
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

KUBELET_DIR = "/var/lib/kubelet"
SCRATCH = ("/dev", "/run", "/var/lib", "/var/log")
SCRATCH_SOURCE = "numawatch-lab"
DEVICES = {"null": (1, 3), "urandom": (1, 9), "kmsg": (1, 3)}  # its kmsg is another null
KERNEL_CONTROLS = ("acpi", "bus", "fs", "irq", "sys", "sysrq-trigger")

CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWIPC, CLONE_NEWPID = 0x20000, 1 << 25, 1 << 27, 1 << 29
MS_BIND, MS_MOVE, MS_REC, MS_PRIVATE = 0x1000, 0x2000, 0x4000, 0x40000
MNT_DETACH = 2
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
PR_SET_PDEATHSIG = 1

libc = ctypes.CDLL(None, use_errno=True)


class Mount(NamedTuple):
    target: str
    kind: str
    source: str
    shared: bool


def mounts() -> dict[str, Mount]:
    """The topmost mount at each mount point."""
    found = {}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        place, filesystem = (half.split(" ") for half in line.split(" - "))
        target = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), place[4])
        shared = any(tag.startswith("shared:") for tag in place[6:])
        found[target] = Mount(target, filesystem[0], filesystem[1], shared)
    return found


def checked(result: int, action: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"cannot {action}: {os.strerror(ctypes.get_errno())}")


def mount(source: Path | str, target: Path | str, kind: str = "", flags: int = 0) -> None:
    result = libc.mount(
        os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None
    )
    checked(result, f"mount {source} on {target}")


def set_read_only(target: Path | str, read_only: bool = True) -> None:
    """Changes a mount and all below it, in this mount namespace only."""
    add, remove = (MOUNT_ATTR_RDONLY, 0) if read_only else (0, MOUNT_ATTR_RDONLY)
    change = struct.pack("4Q", add, remove, 0, 0)
    call = (SYS_MOUNT_SETATTR, AT_FDCWD, os.fsencode(target), AT_RECURSIVE, change, len(change))
    words = [ctypes.c_long(part) if isinstance(part, int) else part for part in call]
    checked(libc.syscall(*words), f"change the mount at {target}")


def continue_in_new_namespaces() -> None:
    """Returns as process 1 of new namespaces. The caller stays behind to pass on its status."""
    checked(libc.unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWCGROUP | CLONE_NEWIPC), "unshare")
    mount("none", "/", flags=MS_REC | MS_PRIVATE)
    if child := os.fork():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the lab signals the whole group
        sys.exit(abs(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
    checked(libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)), "follow the parent")


def confine(node: Path) -> None:
    """Shows this process the made-up machine in `node`, on a read-only host."""
    continue_in_new_namespaces()
    cgroups = [found.target for found in mounts().values() if found.kind == "cgroup2"]
    if not cgroups:
        sys.exit("the kubelet needs a cgroup2 filesystem to read, and none is mounted")

    # The host's /sys has to go altogether: the kubelet finds cgroups in the mount table.
    mount(node / "sys", node / "sys", flags=MS_BIND)
    mount(cgroups[0], node / "sys/fs/cgroup", flags=MS_BIND)
    checked(libc.umount2(b"/sys", MNT_DETACH), "unmount /sys")
    mount(node / "sys", "/sys", flags=MS_MOVE)
    set_read_only("/")

    mount("proc", "/proc", "proc")
    for control in (Path("/proc", name) for name in KERNEL_CONTROLS):
        if control.exists():
            mount(control, control, flags=MS_BIND)
            set_read_only(control)
    for file in (node / "proc").rglob("*"):
        if file.is_file():
            mount(file, "/" / file.relative_to(node), flags=MS_BIND)

    for folder in SCRATCH:
        mount(SCRATCH_SOURCE, folder, "tmpfs")
    for name, numbers in DEVICES.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR | 0o666, os.makedev(*numbers))
    os.mkdir(KUBELET_DIR)
    mount(node / "kubelet", KUBELET_DIR, flags=MS_BIND)
    set_read_only(KUBELET_DIR, False)
    os.chdir("/")


def only_loopback() -> bool:
    """Whether no interface but `lo` is up. Tunnel modules leave idle ones in every namespace."""
    get_flags, up = 0x8913, 1
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            reply = fcntl.ioctl(probe, get_flags, struct.pack("16s24x", name.encode()))
            if name != "lo" and struct.unpack_from("H", reply, 16)[0] & up:
                return False
    return True


def writable(path: str) -> bool:
    return os.path.exists(path) and not os.statvfs(path).f_flag & os.ST_RDONLY


def breaches(node: Path) -> list[str]:
    """Every way in which this process could touch the host, from what the kernel reports."""
    table = mounts()
    guarded = [*table, "/etc", "/usr", "/tmp", *(f"/proc/{name}" for name in KERNEL_CONTROLS)]
    own = {*SCRATCH, KUBELET_DIR, "/proc"}
    found = [f"{path} is writable" for path in guarded if path not in own and writable(path)]
    for folder in SCRATCH:
        if folder not in table or table[folder].source != SCRATCH_SOURCE:
            found.append(f"{folder} is the host's")
    if not (os.path.exists(KUBELET_DIR) and os.path.samefile(KUBELET_DIR, node / "kubelet")):
        found.append(f"{KUBELET_DIR} is not the lab's")
    if any(entry.shared for entry in table.values()):
        found.append("mounts would spread to the host")
    if os.getpid() != 1:
        found.append("other processes are in reach")
    if not only_loopback():
        found.append("the network is in reach")
    return list(dict.fromkeys(found))


def execute_if_confined(node: Path, command: list[str]) -> NoReturn:
    if found := breaches(node):
        sys.exit(f"refusing to start {command[0]}: {'; '.join(found)}")
    os.execvp(command[0], command)


if __name__ == "__main__":
    node_folder = Path(sys.argv[1]).resolve()
    confine(node_folder)
    execute_if_confined(node_folder, sys.argv[2:])
