#!/usr/bin/env python3
"""Packs a static numawatch binary into an OCI image archive, with no container engine.

The result has the files of the Containerfile's stage of the same name, and the same input gives
the same bytes. `ctr images import`, `podman load`, `docker load` and `skopeo copy` read it.
"""

import argparse
import hashlib
import io
import json
import struct
import sys
import tarfile
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

PACKAGE = tomllib.loads((Path(__file__).resolve().parents[1] / "Cargo.toml").read_text())["package"]
ARCHITECTURES = {62: "amd64", 183: "arm64"}  # by the ELF header's e_machine
PT_INTERP = 3


@dataclass(frozen=True)
class Link:
    """A symbolic link."""

    target: str


Files = Mapping[str, bytes | Link]
Json = dict[str, object]


def agent_files(numawatch: bytes) -> Files:
    return {"bin/numawatch": numawatch}


def drop_in_files(numawatch: bytes, busybox: bytes) -> Files:
    """Adds the peers' command names, and what RTE's operator runs in a second container."""
    return {
        **agent_files(numawatch),
        "bin/resource-topology-exporter": Link("numawatch"),
        "bin/nfd-topology-updater": Link("numawatch"),
        "bin/busybox": busybox,
        "bin/sh": Link("busybox"),
        "bin/sleep": Link("busybox"),
    }


def settings(user: str) -> Json:
    """How a container of either variant starts."""
    labels = {f"org.opencontainers.image.{key}": PACKAGE[key] for key in ("version", "description")}
    return {"Entrypoint": ["/bin/numawatch"], "Env": ["PATH=/bin"], "User": user, "Labels": labels}


def image(name: str, files: Files, config: Json, architecture: str = "amd64") -> bytes:
    """An OCI layout of one image with one layer, as a tar archive."""
    blobs: dict[str, bytes] = {}

    def add(kind: str, content: bytes) -> Json:
        digest = hashlib.sha256(content).hexdigest()
        blobs[f"blobs/sha256/{digest}"] = content
        return {
            "mediaType": f"application/vnd.oci.image.{kind}",
            "digest": f"sha256:{digest}",
            "size": len(content),
        }

    platform = {"architecture": architecture, "os": "linux"}
    layer = add("layer.v1.tar", _tar(files))
    rootfs = {"type": "layers", "diff_ids": [layer["digest"]]}
    configuration = add("config.v1+json", _json({**platform, "config": config, "rootfs": rootfs}))
    media_type = "application/vnd.oci.image.manifest.v1+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": media_type,
        "config": configuration,
        "layers": [layer],
    }
    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name}
    entry = {**add("manifest.v1+json", _json(manifest)), "platform": platform, "annotations": names}
    index = {"schemaVersion": 2, "manifests": [entry]}
    return _tar(
        {"oci-layout": _json({"imageLayoutVersion": "1.0.0"}), "index.json": _json(index), **blobs}
    )


def static_program(path: Path) -> tuple[bytes, str]:
    """A program's bytes and architecture. It may not need a loader, since the image has none."""
    program = path.read_bytes()
    try:
        magic, machine, table, entry_size, entries = struct.unpack_from("<6s12xH12xQ14xHH", program)
        segments = [
            struct.unpack_from("<I", program, table + n * entry_size)[0] for n in range(entries)
        ]
    except (struct.error, OverflowError):
        magic = None
    if magic != b"\x7fELF\x02\x01" or machine not in ARCHITECTURES:
        raise ValueError(f"{path} is not a Linux program for amd64 or arm64")
    if PT_INTERP in segments:
        raise ValueError(
            f"{path} is linked dynamically; use release/static-binary, or Debian's busybox-static"
        )
    return program, ARCHITECTURES[machine]


def _json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _tar(files: Files) -> bytes:
    folders = {str(parent) for path in files for parent in PurePosixPath(path).parents[:-1]}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path in sorted({*folders, *files}):
            entry, content = tarfile.TarInfo(path), files.get(path)
            entry.mode = 0o755
            if isinstance(content, bytes):
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
            else:
                entry.type, entry.linkname = (
                    (tarfile.SYMTYPE, content.target) if content else (tarfile.DIRTYPE, "")
                )
                tar.addfile(entry)
    return archive.getvalue()


def _build(binary: Path, busybox: Path | None, name: str | None) -> bytes:
    numawatch, architecture = static_program(binary)
    default_name = f"localhost/numawatch:{PACKAGE['version']}"
    if busybox is None:
        return image(
            name or default_name, agent_files(numawatch), settings("65532:65532"), architecture
        )
    shell, shell_architecture = static_program(busybox)
    if shell_architecture != architecture:
        raise ValueError(
            f"{busybox} is for {shell_architecture}, but {binary} is for {architecture}"
        )
    return image(
        name or f"{default_name}-drop-in",
        drop_in_files(numawatch, shell),
        settings("0:0"),
        architecture,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="what release/static-binary built")
    parser.add_argument("archive", type=Path, help="the file to write")
    parser.add_argument(
        "--name", help="the image's full name (localhost/numawatch:VERSION, or VERSION-drop-in)"
    )
    parser.add_argument(
        "--drop-in",
        type=Path,
        metavar="BUSYBOX",
        help="the variant that replaces RTE's or NFD's image",
    )
    args = parser.parse_args()
    try:
        archive = _build(args.binary, args.drop_in, args.name)
        args.archive.parent.mkdir(parents=True, exist_ok=True)
        args.archive.write_bytes(archive)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
