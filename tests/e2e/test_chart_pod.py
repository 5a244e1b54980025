"""The chart's two containers, each with only its own mounts, beside a real kubelet."""

import json
import shutil

from lab import NIC, attributes, available, container, guaranteed, pod, wait_equal, wait_for_truth
from lab.daemonset import ChartPod

SECRET = "correct-horse-battery-staple"


def policy(kubelet):
    return attributes(kubelet.nrt() or {}).get("topologyManagerPolicy")


def test_the_agent_has_all_that_it_needs_and_no_secret(cluster, start_kubelet, cleanup):
    config = {"staticPodURLHeader": {"Authorization": [SECRET]}}
    kubelet = start_kubelet(config=config, flags=["--topology-manager-policy=restricted"])
    for name in ("kubeconfig", "bootstrap-kubeconfig", "config.json", "pki/client.pem"):
        (kubelet.dir / name).write_text(SECRET)
    with (kubelet.dir / "pki/kubelet.crt").open("a") as certificate:
        certificate.write((kubelet.dir / "pki/kubelet.key").read_text())

    agent = cleanup.enter_context(ChartPod(kubelet))

    wait_for_truth(agent)
    wait_equal(lambda: policy(kubelet), "restricted")
    # Only the checkpoints show what an init container holds.
    kubelet.run(pod("only-init-asks", init=[container("init", {NIC: 2}, run_seconds=0)]))
    wait_equal(lambda: available(kubelet.nrt(), NIC), [0, 2])
    scanned = json.loads(agent.execute("scan", "-o", "json"))
    assert available(scanned, NIC) == [0, 2]
    assert attributes(scanned)["topologyManagerPolicy"] == "restricted"
    files = agent.readable_files()
    assert "/run/numawatch/kubelet/cpu_manager_state" in files
    assert [n for n, text in files.items() if SECRET.encode() in text or b"PRIVATE" in text] == []

    kubelet.restart({"topologyManagerScope": "pod"})
    wait_equal(lambda: attributes(kubelet.nrt())["topologyManagerScope"], "pod")


def test_with_no_pki_it_goes_by_the_named_file_and_never_by_a_stale_copy(
    cluster, start_kubelet, cleanup
):
    kubelet = start_kubelet(config_file="config.json")
    shutil.rmtree(kubelet.dir / "pki")
    values = {"config": {"kubeletConfig": "/var/lib/kubelet/config.json"}}
    agent = cleanup.enter_context(ChartPod(kubelet, values))
    (handover,) = agent.sidecars
    wait_for_truth(agent)
    assert policy(kubelet) == "single-numa-node"

    handover.kill()
    kubelet.run(guaranteed("db", cpu=4))
    agent.wait_until_ready(False)
    agent.wait_for_log("handover")

    handover.start()
    wait_for_truth(agent)
    agent.wait_until_ready()
