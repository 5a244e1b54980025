"""A kubelet's files read here as the kubelet itself says that it has read them."""

import json

import pytest
import yaml

from lab import numawatch

HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
ODDITIES = """\
topologyManagerPolicy: best-effort
topologyManagerPolicy: restricted
featureGates: {MemoryQoS: yes, InPlacePodVerticalScaling: GATE}
kubeReserved: {cpu: "1", <<: {cpu: 500m, memory: 1Mi}}
---
topologyManagerScope: pod
"""
DISK = "evictionHard: {nodefs.available: 1%}\n"
MANAGERS = ["cpuManagerPolicy", "memoryManagerPolicy"]
# Reserved memory would fix the thresholds, and reserved CPUs would rewrite kubeReserved.
PLAIN = dict.fromkeys([*MANAGERS, "evictionHard", "reservedMemory", "reservedSystemCPUs"])


def captured(kubelet, configz):
    flags = [*kubelet.flags, "--kubeconfig", kubelet.cluster.kubeconfig, f"--configz={configz}"]
    done = numawatch("capture", *flags)
    assert "cannot ask" not in done.stderr
    config = json.loads(done.stdout)["kubeletConfig"]
    threshold = config.pop("evictionHard").get("memory.available", "0")
    return {key: value for key, value in config.items() if key not in MANAGERS}, threshold


@pytest.mark.parametrize(
    ("main", "drop_in", "threshold"),
    [
        ("evictionHard: {}\n" + ODDITIES, "", "0"),
        ("", DISK, "100Mi"),
        (DISK + "mergeDefaultEvictionSettings: on\n", "", "100Mi"),
        (DISK, "mergeDefaultEvictionSettings: true\n", "0"),
    ],
    ids=["odd YAML", "thresholds in a drop-in", "merged defaults", "merged too late"],
)
def test_the_files_say_what_the_kubelet_says(start_kubelet, main, drop_in, threshold):
    # Merging drop-ins loses the lab's empty list for the second setting.
    flags = ["--config-dir=/var/lib/kubelet/config.yaml.d", "--enforce-node-allocatable="]
    kubelet = start_kubelet(config=PLAIN, flags=flags if drop_in else [], start=False)
    if kubelet.minor < 33 and "merge" in main:
        pytest.skip("this kubelet does not know that key")
    resizes = kubelet.config["featureGates"].get("InPlacePodVerticalScaling", True)
    main = main.replace("GATE", "on" if resizes else "off")
    kubelet.config_file.write_text(yaml.safe_dump(kubelet.config) + main)
    if drop_in:
        (kubelet.dir / "config.yaml.d").mkdir()
        (kubelet.dir / "config.yaml.d/10.conf").write_text(HEADER + drop_in)
    kubelet.start()

    from_kubelet = captured(kubelet, "prefer")

    assert captured(kubelet, "off") == from_kubelet
    assert from_kubelet[1] == threshold
