"""Finding the kubelet's configuration, wherever a distribution keeps it."""

import json

import pytest

from lab import (
    NIC,
    attributes,
    available,
    container,
    guaranteed,
    numawatch,
    pod,
    wait_equal,
    wait_for_truth,
)

HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
UNSET = {"topologyManagerPolicy": None, "topologyManagerScope": None}
AS_FLAGS = ["--topology-manager-policy=restricted", "--topology-manager-scope=pod"]


def policy_and_scope(node):
    found = attributes(node.nrt())
    return found.get("topologyManagerPolicy"), found.get("topologyManagerScope")


def write_drop_in(file, **fields):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(HEADER | fields))


def running_policy_and_scope(kubelet):
    config = kubelet.api.get(f"{kubelet.path}/proxy/configz")["kubeletconfig"]
    return config["topologyManagerPolicy"], config["topologyManagerScope"]


@pytest.mark.parametrize("configz", ["off", "prefer"])
def test_the_attributes_follow_a_restart_and_not_an_edit(kubelet, start_agent, configz):
    agent = start_agent(kubelet, f"--configz={configz}", "--poll-interval=100ms")
    wait_for_truth(agent)

    kubelet.config_file.write_text(json.dumps(kubelet.config | {"topologyManagerScope": "pod"}))
    agent.wait_for_scans(5)
    assert policy_and_scope(kubelet) == ("single-numa-node", "container")

    kubelet.restart({"topologyManagerPolicy": "best-effort", "topologyManagerScope": "pod"})
    wait_equal(lambda: policy_and_scope(kubelet), ("best-effort", "pod"))

    kubelet.restart(UNSET)
    wait_equal(lambda: policy_and_scope(kubelet), ("none", "container"))


def test_json_with_a_drop_in_folder_as_on_eks(start_kubelet, start_agent):
    # Merging drop-ins loses the lab's empty list for the second setting.
    flags = ["--config-dir=/var/lib/kubelet/config.json.d", "--enforce-node-allocatable="]
    kubelet = start_kubelet(config_file="config.json", flags=flags, start=False)
    write_drop_in(kubelet.dir / "config.json.d/10.conf", topologyManagerPolicy="best-effort")
    write_drop_in(kubelet.dir / "config.json.d/20.conf", topologyManagerPolicy="restricted")
    kubelet.start()

    wait_for_truth(start_agent(kubelet, "--configz=off", "--kubelet-config", kubelet.config_file))

    assert policy_and_scope(kubelet) == ("restricted", "container")
    assert policy_and_scope(kubelet) == running_policy_and_scope(kubelet)


def test_drop_ins_alone_as_on_k3s(start_kubelet, start_agent):
    flags = ["--config=", "--config-dir=/var/lib/kubelet/kubelet.conf.d"]
    kubelet = start_kubelet(config_file="kubelet.conf.d/00-defaults.conf", flags=flags, start=False)
    write_drop_in(kubelet.dir / "kubelet.conf.d/10-numa.conf", topologyManagerScope="pod")
    kubelet.start()

    wait_for_truth(start_agent(kubelet, "--configz=off"))

    assert policy_and_scope(kubelet) == ("single-numa-node", "pod")


@pytest.mark.parametrize("ipv6", [False, True], ids=["IPv4", "IPv6"])
def test_flags_alone_are_found_by_configz(start_kubelet, start_agent, ipv6):
    kubelet = start_kubelet(config=UNSET, config_file="unseen/file", flags=AS_FLAGS, ipv6=ipv6)

    agent = start_agent(kubelet)

    wait_for_truth(agent)
    wait_equal(lambda: policy_and_scope(kubelet), ("restricted", "pod"))
    # A slow first answer also leaves the configuration unknown for a moment.
    assert agent.complaints("WARN(?!.*configuration was not found)") == []


def test_by_default_all_go_by_the_flags_that_override_the_file(start_kubelet, start_agent):
    kubelet = start_kubelet(config={"topologyManagerPolicy": "best-effort"}, flags=AS_FLAGS)
    here = [*kubelet.flags, "--kubeconfig", kubelet.cluster.kubeconfig]

    def scanned():
        found = attributes(json.loads(numawatch("scan", *here, "-o", "json").stdout))
        return found["topologyManagerPolicy"], found["topologyManagerScope"]

    wait_for_truth(start_agent(kubelet))

    wait_equal(lambda: policy_and_scope(kubelet), ("restricted", "pod"))
    assert scanned() == ("restricted", "pod")
    assert "best-effort" not in numawatch("doctor", *here, check=False).stdout
    wide = json.dumps(guaranteed("wide", cpu=10))
    assert "TopologyAffinityError" in numawatch("fit", "-", *here, stdin=wide, check=False).stdout

    # With nothing here to vouch for the kubelet, a command asks through the API server.
    (kubelet.dir / "pki/kubelet.crt").unlink()
    assert scanned() == ("restricted", "pod")


def test_an_unknown_policy_is_left_out_and_the_log_says_so(start_kubelet, start_agent):
    kubelet = start_kubelet(config={"enableDebuggingHandlers": False}, config_file="unseen/file")

    agent = start_agent(kubelet, "--poll-interval=100ms")

    wait_for_truth(agent)
    agent.wait_for_scans(10)
    assert policy_and_scope(kubelet) == (None, None)
    assert agent.times_logged("configuration was not found") == 1


def test_a_moved_root_leaves_the_device_checkpoint_behind_as_on_microk8s(
    start_kubelet, start_agent
):
    moved = "/var/lib/kubelet/moved"
    kubelet = start_kubelet(flags=[f"--root-dir={moved}"], start=False)
    kubelet.socket = kubelet.dir / "moved/pod-resources/kubelet.sock"
    kubelet.start()
    # The agent gets the kubelet's own view of /var/lib/kubelet, in a mount namespace of its own.
    mounts = (
        "mount -t tmpfs lab /var/lib && mkdir /var/lib/kubelet && "
        f'mount --bind -o ro {kubelet.dir} /var/lib/kubelet && exec "$@"'
    )
    wrapper = ["unshare", "--mount", "sh", "-c", mounts, "sh"]
    start_agent(kubelet, "--kubelet-dir", moved, wrapper=wrapper).wait_until_ready()

    init = container("init", {NIC: 2}, run_seconds=0)
    kubelet.run(pod("only-init-asks", init=[init]))

    wait_equal(lambda: available(kubelet.nrt(), NIC), [0, 2])
    assert policy_and_scope(kubelet) == ("single-numa-node", "container")
