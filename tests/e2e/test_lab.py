"""The lab itself: its confinement, and the parts that other tests take on trust."""

import subprocess
import sys

import pytest

from lab import (
    GIB,
    NIC,
    ApiError,
    Machine,
    RpcError,
    confine,
    guaranteed,
    listed_pod,
    run,
    wait_equal,
)

# Each refusal is tried with `echo` in the kubelet's place, so a broken check harms nothing.
CONFINE_THEN = """
import os, sys
from pathlib import Path
sys.path.append({folder!r})
from confine import *
node = Path(sys.argv[1])
{steps}
execute_if_confined(node, ["echo", "started"])
"""


@pytest.fixture
def node_folder(tmp_path):
    Machine.uniform().write(tmp_path)
    (tmp_path / "kubelet").mkdir()
    return tmp_path


def start_after(steps, node_folder) -> subprocess.CompletedProcess[str]:
    script = CONFINE_THEN.format(folder=confine.__file__.rpartition("/")[0], steps=steps)
    return run(sys.executable, "-I", "-B", "-c", script, node_folder, check=False)


def test_a_confined_program_starts(node_folder):
    assert start_after("confine(node)", node_folder).stdout == "started\n"


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ("", "/ is writable"),
        ("", "/dev is the host's"),
        ("", "other processes are in reach"),
        ("confine(node); set_read_only('/sys', False)", "/sys/fs/cgroup is writable"),
        ("confine(node); set_read_only('/proc/sys', False)", "/proc/sys is writable"),
        ("confine(node); mount('other', '/etc', 'tmpfs')", "/etc is writable"),
        ("confine(node); mount('other', '/dev', 'tmpfs')", "/dev is the host's"),
        ("confine(node); mount('other', KUBELET_DIR, 'tmpfs')", "kubelet is not the lab's"),
    ],
)
def test_nothing_starts_with_a_gap_in_its_confinement(node_folder, steps, complaint):
    done = start_after(steps, node_folder)

    assert (done.returncode, done.stdout) == (1, "")
    assert "refusing to start echo" in done.stderr
    assert complaint in done.stderr


def test_a_confined_program_writes_only_to_its_own_folder(node_folder):
    script = f"touch {node_folder}/outside; touch /var/lib/kubelet/inside; ls /dev"

    done = run(sys.executable, "-I", confine.__file__, node_folder, "sh", "-c", script)

    assert done.stdout.split() == ["kmsg", "null", "urandom"]
    assert (node_folder / "kubelet/inside").exists()
    assert not (node_folder / "outside").exists()


def test_the_kubelet_places_pods_on_the_made_up_machine(start_kubelet):
    machine = Machine.uniform([0, 2, 5, 7], cpus=4, threads=2, zones_per_socket=2, memory=4 * GIB)
    kubelet = start_kubelet(machine)

    kubelet.run(guaranteed("whole-zone", cpu=4, extra={NIC: 1}))

    (held,) = kubelet.listed()["default/whole-zone"]["containers"]
    assert set(held["cpu_ids"]) == machine.cpus_of(2) == {2, 3, 10, 11}
    assert held["memory"][0]["topology"] == held["devices"][0]["topology"] == {"nodes": [{"ID": 2}]}
    assert kubelet.admit(guaranteed("too-wide", cpu=5)) == "TopologyAffinityError"

    kubelet.reset(Machine.uniform(1, nics=0), {"cpuManagerPolicy": "none"})
    kubelet.run(guaranteed("shared", cpu=5))
    assert kubelet.listed()["default/shared"]["containers"][0]["cpu_ids"] == []


def test_the_scripted_kubelet_offers_what_the_real_one_does(start_kubelet, scripted):
    def offer(node):
        return {key: sorted(map(str, entries)) for key, entries in node.allocatable().items()}

    real = start_kubelet(name="real")
    wait_equal(lambda: offer(real), offer(scripted))

    scripted.set_pods([listed_pod("db", cpus=[4, 5])])
    assert scripted.listed()["default/db"]["containers"][0]["cpu_ids"] == [4, 5]
    scripted.replies["List"] = RpcError("UNIMPLEMENTED")
    with pytest.raises(RpcError, match="UNIMPLEMENTED"):
        scripted.listed()


def test_pods_and_tokens_outlast_restarts_of_the_kubelet_and_the_api_server(cluster, kubelet):
    agent = cluster.api_as(cluster.agent_token(kubelet.name))
    kubelet.run(guaranteed("kept", extra={NIC: 1}), guaranteed("done"))
    kubelet.finish("done")

    cluster.restart()
    kubelet.restart({"topologyManagerScope": "pod"})

    assert set(kubelet.listed()) == {"default/kept", "numawatch/numawatch-worker-0"}
    configz = cluster.api.get(f"{kubelet.path}/proxy/configz")
    assert configz["kubeletconfig"]["topologyManagerScope"] == "pod"
    with pytest.raises(ApiError, match="403"):
        agent.get(f"{kubelet.path}/proxy/configz")
    wait_equal(lambda: [(r.verb, r.status) for r in cluster.requests()], [("get", 403)])
