"""The manual's worked guides, followed on a real kubelet with the chart's scheduler."""

import re
import textwrap

import pytest
import yaml

from lab import GIB, REPOSITORY, Device, Machine, Zone, numawatch, wait_for_truth
from lab.diagnosis import doctor
from lab.scheduler import LEASE, Extender, Scheduler

FUNCTIONS = [Device("example.com/sriov-vf", f"vf-{n}", (1,)) for n in range(4)]
GPUS = [Device("nvidia.com/gpu", f"gpu-{n}", (n // 2,)) for n in range(4)]
KUBELETS_DEFAULTS = {"evictionHard": {"memory.available": "100Mi"}, "kubeReserved": None}


@pytest.mark.parametrize(
    ("page", "hugepages", "devices"),
    [("dpdk.md", {GIB: 8}, FUNCTIONS), ("gpu.md", {}, GPUS)],
    ids=["dpdk", "gpu"],
)
def test_a_guide_ends_in_a_running_aligned_pod(
    page, hugepages, devices, cluster, cleanup, start_kubelet, start_agent
):
    blocks = re.findall(r"```\w+\n(.*?) *```", (REPOSITORY / "docs" / page).read_text(), re.S)
    config, manifest, session = map(textwrap.dedent, blocks)
    cluster.api.delete(LEASE)
    cleanup.enter_context(Scheduler(cluster, cleanup.enter_context(Extender(cluster)), {}))
    machine = Machine([Zone(n, 16, 64 * GIB, hugepages) for n in (0, 1)], 2, devices)
    kubelet = start_kubelet(machine, KUBELETS_DEFAULTS | yaml.safe_load(config))
    agent, laptop = start_agent(kubelet), ("--kubeconfig", cluster.kubeconfig)
    kubelet.wait_for_agent_pod()
    wait_for_truth(agent)
    agent.wait_until_ready()

    asked = numawatch("fit", "-f", "-", "--node", "worker-0", *laptop, stdin=manifest, check=False)
    pod = yaml.safe_load(manifest)
    (app,) = pod["spec"]["containers"]
    app["resources"]["limits"] |= dict(re.findall(r"(\w+): (\w+) in container app", asked.stdout))
    # The lab mounts no volumes.
    pod["spec"]["volumes"] = app["volumeMounts"] = []
    name = cluster.api.create(pod)["metadata"]["name"]

    kubelet.wait_for_phase(name, "Running")
    wait_for_truth(agent)
    assert "alignment" in doctor("pod", f"default/{name}", *laptop).passed
    assert asked.stdout == session.partition("\n")[2], asked.stdout
