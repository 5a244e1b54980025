"""An emulated two-zone machine with a real kernel, containerd and kubelet.

The control plane runs outside it. It needs a Debian amd64 host, and no KVM.
Zone 0 has CPUs 0-3 and zone 1 has CPUs 4-7, with 2 GiB each. CPU 0 and 256 MiB are reserved.

    vm.install(numawatch_binary())                # into /usr/local/bin
    vm.sh("numawatch scan -o json").stdout        # as root, with NODE_NAME and KUBECONFIG set
    with vm.background("numawatch agent"): ...    # ended on leaving the block
    vm.run(guaranteed("db", 2, "200Mi"), scripted_pod("hog", "sleep 600"))
    vm.cluster.kubectl("exec", "db", "--", "cat", "/proc/self/status")
    vm.api.apply(manifest)

Emulation is slow: a boot takes a minute or more, and a pod ten seconds.
"""

import http.client
import itertools
import json
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import oci_image
from lab.api import NODES, Json, pod_path, says_ready
from lab.cluster import SERVICE_ADDRESS, Cluster
from lab.kubelet import PORT as KUBELET_PORT
from lab.machine import GIB, MIB, Machine, id_list
from lab.network import free_port
from lab.node import DEFAULT_NAME, numa_config
from lab.pods import Quantity, container, pod
from lab.process import Closing, Process
from lab.programs import CACHE, program, run
from lab.vm_parts import Parts
from lab.waiting import TIMEOUT

MACHINE = Machine.uniform(cpus=4, memory=2 * GIB, nics=0)
PATIENCE = 10 * TIMEOUT
# The image that the lab's pods name is a busybox here, which sleeps unless given a command.
IMAGE = f"docker.io/{container()['image']}"
# The guest's network is the cluster's service range, and its gateway leads to this side's loopback.
# So pods find the API server at its usual address, with no kube-proxy.
NETWORK, ADDRESS, API_PORT = "10.96.0.0/24", "10.96.0.15", 443
GUEST_FILES = Path(__file__).with_name("vm_guest")
KUBECONFIG = "etc/kubernetes/kubeconfig"


def scripted_pod(
    name: str, script: str, limits: Mapping[str, Quantity] | None = None, spec: Json | None = None
) -> Json:
    """A pod that runs a shell script. CPU and memory limits make it Guaranteed."""
    app = container(limits=limits) | {"command": ["sh", "-c", script]}
    return pod(name, app, spec={"terminationGracePeriodSeconds": 1, **(spec or {})})


class VirtualMachine(Closing):
    """Runs, with a cluster of its own, from its creation until it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self.name = DEFAULT_NAME
        self.machine = MACHINE
        self._parts = Parts(CACHE / "vm-parts")
        if not self._parts.folder.exists():
            raise FileNotFoundError(f"{self._parts.folder} is missing: `tests/run vm` fetches it")
        self._command_port = free_port()
        self._jobs = itertools.count()
        self._dir = self.scratch_folder("vm")
        self.process = Process(
            self._dir / "console.log", self._emulator_command(), self._parts.environment()
        )
        self.busybox = self._parts.busybox
        with self.closing_on_error():
            self.cluster = self.cleanup.enter_context(Cluster(port=API_PORT, controllers=True))
            self.api = self.cluster.api
            self._write_disk()
            # The API server calls the kubelet at its own address, which the emulator forwards.
            # The call must come from another address, or the guest would answer itself.
            run("ip", "route", "replace", "local", ADDRESS, "dev", "lo", "src", "127.0.0.1")
            self.cleanup.callback(self.process.kill)
            self.process.start()
            self.process.wait_until(self._ready, "the guest's Node to be ready", PATIENCE)

    def sh(
        self, script: str, check: bool = True, stdin: bytes = b""
    ) -> subprocess.CompletedProcess[str]:
        """Runs a busybox shell script in the guest, to its end."""
        link = http.client.HTTPConnection("127.0.0.1", self._command_port, timeout=PATIENCE)
        with closing(link):
            link.request("POST", f"/cgi-bin/run?{quote(script, safe='')}", stdin)
            reply = link.getresponse()
            body = reply.read()
        status, split = int(reply.headers["Exit-Status"]), int(reply.headers["Output-Length"])
        stdout, stderr = (part.decode(errors="replace") for part in (body[:split], body[split:]))
        if check and status != 0:
            raise RuntimeError(f"`{script}` ended with status {status} in the guest:\n{stderr}")
        return subprocess.CompletedProcess(script, status, stdout, stderr)

    @contextmanager
    def background(self, script: str) -> Iterator[str]:
        """Runs a script until the block ends, and yields the guest's path of its log."""
        job = f"/var/log/job-{next(self._jobs)}"
        self.write(f"{job}.sh", script.encode())
        group = self.sh(f"setsid sh {job}.sh >{job}.log 2>&1 </dev/null & echo $!").stdout.strip()
        try:
            yield f"{job}.log"
        except BaseException as error:
            error.add_note(self.sh(f"tail -n 25 {job}.sh {job}.log").stdout)
            raise
        finally:
            self.sh(f"kill -KILL -{group}", check=False)

    def write(self, path: str, content: bytes) -> None:
        self.sh(f"head -c {len(content)} >{path}", stdin=content)

    def install(self, executable: Path, name: str = "numawatch") -> None:
        """Puts a program on the guest's PATH. It may need the C library, but no other."""
        path = f"/usr/local/bin/{name}"
        self.write(f"{path}.new", executable.read_bytes())
        self.sh(f"chmod +x {path}.new && mv {path}.new {path}")

    def load_image(self, archive: Path) -> None:
        self.write("/tmp/image.tar", archive.read_bytes())
        self.sh("ctr --namespace k8s.io images import /tmp/image.tar && rm /tmp/image.tar")

    def run(self, *pods: Json) -> None:
        """Creates the pods on this node, in order, and waits until each runs."""
        for manifest in pods:
            self.wait_for_account(manifest["metadata"].get("namespace", "default"))
            created = self.api.create(
                manifest | {"spec": manifest["spec"] | {"nodeName": self.name}}
            )
            self._wait_until_running(self.api.path_of(created))

    def delete(self, name: str, namespace: str = "default") -> None:
        """Deletes a pod, and waits until its containers are gone."""
        path = pod_path(name, namespace)
        self.api.delete(path, grace=1)
        self.process.wait_until(lambda: not self.api.find(path), f"{path} to go", PATIENCE)

    def clear(self) -> None:
        """Deletes the pods of the default namespace."""
        for found in self.api.items("/api/v1/namespaces/default/pods"):
            self.delete(found["metadata"]["name"])

    def nrt(self) -> Json | None:
        return self.cluster.nrt(self.name)

    def wait_for_account(self, namespace: str) -> None:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/default"
        self.process.wait_until(lambda: self.api.find(path), path, PATIENCE)

    def _wait_until_running(self, path: str) -> None:
        def started() -> Json:
            status: Json = self.api.get(path)["status"]
            assert status["phase"] != "Pending", status
            return status

        status = self.process.wait_until(started, f"{path} to start", PATIENCE)
        if status["phase"] == "Failed":
            raise RuntimeError(f"{path} failed: {status}")

    def _ready(self) -> bool:
        return says_ready(self.api.find(f"{NODES}/{self.name}") or {})

    def _write_disk(self) -> None:
        root = self._dir / "root"
        run("cp", "--archive", self._parts.root, root)
        for name, content in self._configuration().items():
            file = root / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content if isinstance(content, str) else json.dumps(content))
        for source, name in (
            (program("kubelet"), "usr/local/bin/kubelet"),
            (self.cluster.authority.certificate, "etc/kubernetes/ca.crt"),
            (GUEST_FILES / "init", "init"),
            (GUEST_FILES / "run", "srv/cgi-bin/run"),
        ):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / name)
        (root / "srv/image.tar").write_bytes(self._busybox_image())
        layout: list[str | Path] = ["-t", "ext4", "-O", "^has_journal", "-d", root]
        run("mke2fs", *layout, self._dir / "disk", "4G", env=self._parts.environment())
        shutil.rmtree(root)

    def _configuration(self) -> Mapping[str, str | Json]:
        kubeconfig = self.cluster.kubeconfig.read_text()
        addresses = {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": NETWORK}]}
        return {
            KUBECONFIG: kubeconfig.replace("127.0.0.1", SERVICE_ADDRESS),
            "etc/passwd": "root:x:0:0::/:/bin/sh\n",
            "etc/hosts": f"127.0.0.1 localhost\n{ADDRESS} {self.name}\n",
            "etc/resolv.conf": "",
            "etc/machine-id": f"{1:032x}\n",
            "etc/os-release": "PRETTY_NAME=lab\n",
            "etc/containerd/config.toml": (
                'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\n'
                f'sandbox_image = "{IMAGE}"\ncni.bin_dir = "/usr/lib/cni"\n'
            ),
            "etc/cni/net.d/pods.conflist": {
                "cniVersion": "1.0.0",
                "name": "pods",
                "plugins": [{"type": "ptp", "ipam": addresses}],
            },
            "var/lib/kubelet/config.yaml": numa_config(self.machine)
            | {
                "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ca.crt"}},
                "imageGCHighThresholdPercent": 100,
                "makeIPTablesUtilChains": False,
                "runtimeRequestTimeout": "10m",
            },
        }

    def _busybox_image(self) -> bytes:
        files: dict[str, bytes | oci_image.Link] = {
            f"bin/{applet}": oci_image.Link("busybox") for applet in self._parts.applets()
        }
        files["bin/busybox"] = self.busybox.read_bytes()
        idle = ["sh", "-c", "trap exit TERM; sleep 1000000 & wait"]
        return oci_image.image(IMAGE, files, {"Env": ["PATH=/bin"], "Cmd": idle})

    def _emulator_command(self) -> list[str | Path]:
        zones = self.machine.zones
        forwards = (f"{ADDRESS}:{KUBELET_PORT}", f"127.0.0.1:{self._command_port}")
        network = ",".join(
            f"hostfwd=tcp:{host}-{ADDRESS}:{host.split(':')[1]}" for host in forwards
        )
        kernel_line = (
            "console=ttyS0 quiet panic=-1 mitigations=off root=/dev/nvme0n1 rw init=/init "
            f"NODE_NAME={self.name} NODE_ADDRESS={ADDRESS} COMMAND_PORT={self._command_port}"
        )
        options: list[tuple[str, object]] = [
            ("L", self._parts.emulator / "usr/share/qemu"),
            ("L", self._parts.emulator / "usr/share/seabios"),
            ("machine", "q35"),
            ("accel", "tcg,thread=multi"),
            ("cpu", "Nehalem"),
            ("smp", f"sockets={len(zones)},cores={zones[0].cpus},threads=1"),
            ("m", sum(zone.memory for zone in zones) // MIB),
            ("display", "none"),
            ("serial", "stdio"),
            ("kernel", self._parts.kernel),
            ("append", kernel_line),
            ("drive", f"id=disk,file={self._dir}/disk,format=raw,if=none,cache=unsafe"),
            ("device", "nvme,drive=disk,serial=lab"),
            ("netdev", f"user,id=net,net={NETWORK},host={SERVICE_ADDRESS},{network}"),
            ("device", "virtio-net-pci,netdev=net,romfile="),
        ]
        for zone in zones:
            cpus = id_list(self.machine.cpus_of(zone.id)).replace(",", ",cpus=")
            options += [
                ("object", f"memory-backend-ram,id=zone{zone.id},size={zone.memory // MIB}M"),
                ("numa", f"node,nodeid={zone.id},memdev=zone{zone.id},cpus={cpus}"),
            ]
        words = [word for name, value in options for word in (f"-{name}", str(value))]
        return [
            self._parts.emulator / "usr/bin/qemu-system-x86_64",
            "-nodefaults",
            "-no-reboot",
            *words,
        ]
