"""The parts of the virtual machine that never change: QEMU, a kernel and a root folder.

All come from Debian's packages, unpacked into a folder. Nothing is installed on the host.
Downloading needs a network, which the lab lacks, so `tests/run vm` first runs this file by itself.

usage: vm_parts.py FOLDER
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

EMULATOR_PACKAGES = [
    "qemu-system-x86",
    "qemu-system-common",
    "qemu-system-data",
    "seabios",
    "e2fsprogs",
]
GUEST_PACKAGES = [
    *["containerd", "runc", "containernetworking-plugins", "busybox-static"],
    # The kubelet passes options that busybox's mount lacks.
    *["mount", "libmount1", "libblkid1", "libselinux1", "libpcre2-8-0"],
    *["libc6", "libgcc-s1", "libseccomp2"],
]
KERNEL_METAPACKAGE = "linux-image-cloud-amd64"
MODULES = ["virtio_pci", "virtio_net", "overlay", "veth"]


@dataclass(frozen=True)
class Parts:
    """The unpacked packages in `folder`."""

    folder: Path

    @property
    def emulator(self) -> Path:
        return self.folder / "emulator"

    @property
    def root(self) -> Path:
        return self.folder / "root"

    @property
    def kernel(self) -> Path:
        return self.folder / "vmlinuz"

    @property
    def busybox(self) -> Path:
        return self.root / "bin/busybox"

    def environment(self) -> dict[str, str]:
        """The environment in which the unpacked QEMU and mke2fs run."""
        libraries = [
            self.emulator / "usr/lib/x86_64-linux-gnu",
            self.emulator / "lib/x86_64-linux-gnu",
        ]
        programs = [
            self.emulator / "usr/bin",
            self.emulator / "usr/sbin",
            self.emulator / "sbin",
            os.environ["PATH"],
        ]
        return {
            "PATH": ":".join(map(str, programs)),
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "QEMU_MODULE_DIR": str(libraries[0] / "qemu"),
        }

    def applets(self) -> list[str]:
        return _output(self.busybox, "--list").split()


def fetch(folder: Path) -> None:
    """Downloads the parts unless `folder` has them. An interruption leaves nothing there."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            parts = Parts(Path(scratch, "parts"))
            _output("apt-get", "update")
            _unpack_emulator(parts, Path(scratch, "emulator-packages"))
            _unpack_root(parts, Path(scratch, "guest-packages"))
            parts.folder.rename(folder)


def _unpack_emulator(parts: Parts, downloads: Path) -> None:
    # `install` rather than `download`, to get the libraries that this host lacks as well.
    (downloads / "partial").mkdir(parents=True)
    options = [
        "--yes",
        "--download-only",
        "--reinstall",
        "--no-install-recommends",
        f"-oDir::Cache={downloads}",
    ]
    _output(
        "apt-get",
        "install",
        *options,
        "-oDir::Cache::archives=.",
        "-oAPT::Sandbox::User=root",
        *EMULATOR_PACKAGES,
    )
    _unpack(downloads, parts.emulator)


def _unpack_root(parts: Parts, downloads: Path) -> None:
    downloads.mkdir()
    kernel = _output("apt-cache", "depends", KERNEL_METAPACKAGE).partition("Depends:")[2].split()[0]
    _output(
        "apt-get", "download", "-oAPT::Sandbox::User=root", kernel, *GUEST_PACKAGES, cwd=downloads
    )

    root = parts.root
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for name in ("dev", "proc", "run", "sys", "tmp", "var/log"):
        (root / name).mkdir(parents=True)
    _unpack(downloads, root)

    next(root.glob("boot/vmlinuz-*")).rename(parts.kernel)
    shutil.rmtree(root / "usr/share")
    for applet in parts.applets():
        if not (root / "bin" / applet).exists():
            (root / "bin" / applet).symlink_to("busybox")
    _keep_needed_modules(parts)


def _keep_needed_modules(parts: Parts) -> None:
    """The rest would double the disk that every boot builds."""
    (modules,) = (parts.root / "lib/modules").iterdir()
    for module in modules.rglob("*.ko*"):
        if not module.name.startswith(("virtio", "failover", "net_failover", *MODULES)):
            module.unlink()
    _output(parts.busybox, "depmod", "-b", parts.root, modules.name)


def _unpack(downloads: Path, into: Path) -> None:
    into.mkdir(parents=True, exist_ok=True)
    for package in downloads.glob("*.deb"):
        archive = subprocess.run(
            ["dpkg-deb", "--fsys-tarfile", package], check=True, stdout=subprocess.PIPE
        ).stdout
        subprocess.run(
            ["tar", "--extract", "--keep-directory-symlink", "-C", into], check=True, input=archive
        )


def _output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=cwd).stdout


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
