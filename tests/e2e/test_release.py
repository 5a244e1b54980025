"""What a release is made of: images, archives, completions and the kubectl plugin."""

import hashlib
import io
import json
import os
import struct
import tarfile

import pytest
import yaml

from lab import REPOSITORY, numawatch, numawatch_binary, program, run
from lab.chart import by_name, helm, tool

AMD64, ARM64 = 62, 183
PT_LOAD, PT_INTERP = 1, 3
PLATFORMS = ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64", "windows-amd64"]


def elf(machine=AMD64, segment=PT_LOAD):
    """An executable's header and its one segment's type, which is all that the packer reads."""
    return struct.pack("<6s12xH12xQ14xHH6xI", b"\x7fELF\x02\x01", machine, 64, 56, 1, segment)


def pack(folder, binary, busybox=None, check=True):
    (folder / "numawatch").write_bytes(binary)
    options = []
    if busybox:
        (folder / "busybox").write_bytes(busybox)
        options = ["--drop-in", folder / "busybox"]
    packer = REPOSITORY / "release/oci_image.py"
    return run(packer, folder / "numawatch", folder / "image.tar", *options, check=check)


def unpack(folder):
    """The image's configuration, and each file's link target. Checks each digest on the way."""
    with tarfile.open(folder / "image.tar") as archive:

        def blob(descriptor):
            content = archive.extractfile(f"blobs/{descriptor['digest'].replace(':', '/')}").read()
            assert descriptor["digest"] == f"sha256:{hashlib.sha256(content).hexdigest()}"
            return content

        (entry,) = json.load(archive.extractfile("index.json"))["manifests"]
        manifest = json.loads(blob(entry))
        with tarfile.open(fileobj=io.BytesIO(blob(*manifest["layers"]))) as layer:
            files = {file.name: file.linkname for file in layer if not file.isdir()}
        return json.loads(blob(manifest["config"])), files


@pytest.mark.parametrize(("machine", "architecture"), [(AMD64, "amd64"), (ARM64, "arm64")])
def test_the_image_is_the_binary_alone_and_is_reproducible(tmp_path, machine, architecture):
    pack(tmp_path, elf(machine))
    first = (tmp_path / "image.tar").read_bytes()
    pack(tmp_path, elf(machine))

    image, files = unpack(tmp_path)
    assert (image["architecture"], image["config"]["User"]) == (architecture, "65532:65532")
    assert list(files) == ["bin/numawatch"]
    assert (tmp_path / "image.tar").read_bytes() == first


def test_the_drop_in_image_is_root_and_has_the_containerfiles_links(tmp_path):
    pack(tmp_path, elf(), busybox=elf())

    image, files = unpack(tmp_path)
    links = {f"ln -s {target} /drop-in/{path}" for path, target in files.items() if target}
    recipe = (REPOSITORY / "Containerfile").read_text().splitlines()
    assert links == {line.strip(" &\\") for line in recipe if "ln -s" in line}
    assert len(links) == 4
    assert image["config"]["User"] == "0:0"


@pytest.mark.parametrize(
    ("binary", "busybox", "complaint"),
    [
        (elf(segment=PT_INTERP), None, "is linked dynamically"),
        (b"#!/bin/sh\n", None, "is not a Linux program"),
        (elf(ARM64), elf(AMD64), "busybox is for amd64"),
    ],
    ids=["dynamic", "script", "mixed"],
)
def test_a_program_that_could_not_run_in_the_image_is_refused(tmp_path, binary, busybox, complaint):
    refused = pack(tmp_path, binary, busybox, check=False)

    assert refused.returncode == 1
    assert complaint in refused.stderr
    assert not (tmp_path / "image.tar").exists()


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """Made from a script that runs the binary, which is too large to compress twice in a test."""
    folder = tmp_path_factory.mktemp("bundle")
    for platform in PLATFORMS:
        script = folder / platform / ("numawatch.exe" if "windows" in platform else "numawatch")
        script.parent.mkdir()
        script.write_text(f'#!/bin/sh\nexec "{numawatch_binary()}" "$@" # {platform}\n')
        script.chmod(0o755)
    path = f"{tool('helm').parent}:{program('kubectl').parent}:{os.environ['PATH']}"
    arguments = ["Example/numawatch", folder, folder / "dist"]
    run(REPOSITORY / "release/bundle", *arguments, env={"PATH": path})
    return folder / "dist"


def test_the_krew_manifest_describes_the_archives(bundle):
    plugin = yaml.safe_load((bundle / "numa.yaml").read_text())["spec"]
    assert plugin["version"] == "v" + numawatch("--version").stdout.split()[1]

    for platform, built_for in zip(plugin["platforms"], PLATFORMS, strict=True):
        assert "{os}-{arch}".format(**platform["selector"]["matchLabels"]) == built_for
        address, name = platform["uri"].rsplit("/", 1)
        assert address.endswith(f"/Example/numawatch/releases/download/{plugin['version']}")
        assert platform["sha256"] == hashlib.sha256((bundle / name).read_bytes()).hexdigest()
        with tarfile.open(bundle / name) as archive:
            script = archive.extractfile(platform["bin"]).read().decode()
            assert script.split()[-1] == built_for
            assert "LICENSE" in archive.getnames()


def test_the_released_chart_and_manifests_name_the_released_image(bundle):
    (chart,) = bundle.glob("numawatch-*.tgz")

    for documents in (helm("template", chart).stdout, (bundle / "numawatch.yaml").read_text()):
        pod = by_name(documents)["DaemonSet/numawatch"]["spec"]["template"]["spec"]
        assert pod["containers"][0]["image"].startswith("ghcr.io/example/numawatch:")


def test_bash_completes_a_flag_from_the_released_script(bundle, tmp_path):
    run("tar", "-xf", bundle / "numawatch-linux-amd64.tar.gz", "-C", tmp_path)
    typed = "COMP_WORDS=(numawatch agent --status); COMP_CWORD=2"
    script = f'. "$0"; {typed}; _numawatch numawatch --status agent; echo "${{COMPREPLY[@]}}"'

    offered = run("bash", "-c", script, tmp_path / "completions/numawatch.bash")

    assert offered.stdout == "--status-file\n"


def test_kubectl_runs_the_binary_as_a_plugin(tmp_path):
    (tmp_path / "kubectl-numa").symlink_to(numawatch_binary())

    shown = run(program("kubectl"), "numa", "scan", "--help", env={"PATH": str(tmp_path)})

    assert "Usage: kubectl numa scan" in shown.stdout
