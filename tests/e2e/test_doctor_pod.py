"""`doctor pod` on running and Pending pods, and what the other commands make of them.

The lab has no real cgroups or interrupts. tests/vm/test_alignment.py has those.
"""

import json
from collections import Counter

from lab import (
    MIB,
    NIC,
    Device,
    Machine,
    container,
    guaranteed,
    numawatch,
    pod,
    pod_path,
    stays,
    wait_equal,
    wait_for_truth,
    wait_until,
)
from lab.diagnosis import doctor
from lab.dra_driver import DRIVER, VERSION, DraDriver

MISALIGNED = "numawatch_misaligned_containers"
NIC_ADDRESS, GPU_ADDRESS = "0000:b1:00.0", "0000:b2:00.0"
HUGEPAGES = "hugepages-2Mi"


def add_pci_device(node, address, zone):
    folder = node.sysfs / f"devices/pci0000:{zone}0/{address}"
    folder.mkdir(parents=True)
    (folder / "numa_node").write_text(f"{zone}\n")
    link = node.sysfs / "bus/pci/devices" / address
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(f"../../../{folder.relative_to(node.sysfs)}")


def test_a_split_pod_is_named_and_one_that_is_too_large_for_a_zone_is_not(
    start_kubelet, start_agent, cluster
):
    machine = Machine(Machine.uniform().zones, devices=[Device(NIC, NIC_ADDRESS, (1,))])
    kubelet = start_kubelet(machine, {"topologyManagerPolicy": "best-effort"})
    add_pci_device(kubelet, NIC_ADDRESS, 1)
    agent, laptop = start_agent(kubelet), ("--kubeconfig", cluster.kubeconfig)
    kubelet.wait_for_agent_pod()
    kubelet.run(guaranteed("wide", cpu=10))
    wait_for_truth(agent)
    assert agent.metrics()[MISALIGNED] == 0
    assert doctor("pod", "wide", *laptop).code == 0

    kubelet.clear()
    kubelet.run(guaranteed("whole", cpu=8), pod("shared"))
    kubelet.run(guaranteed("split", cpu=2, extra={NIC: 1}))
    wait_equal(lambda: agent.metric(MISALIGNED), 1)

    split, whole = (doctor("pod", f"default/{name}", *laptop) for name in ("split", "whole"))
    assert split.problems == {"alignment"} and not whole.problems
    assert f"{NIC} on NUMA 1 lies apart from the rest, on NUMA 0" in split.about("alignment")
    assert "alignment" in whole.passed and not {"cpuset", "pages"} & whole.passed
    assert "not checked" in whole.about("cpuset") and "not checked" in whole.about("pages")
    assert doctor("pod", "shared", *laptop, "--strict").code == 0
    page = numawatch("doctor", "pod", "split", *laptop, check=False).stdout
    assert f"{NIC} {NIC_ADDRESS} under pci0000:10" in page.splitlines()[2]

    saved = numawatch("capture", *kubelet.flags).stdout
    for found in (
        doctor("node", *kubelet.flags),
        doctor("node", "--node", kubelet.name, *laptop),
        doctor("node", "--from", "-", stdin=saved),
        doctor("pod", "split", *kubelet.flags),
    ):
        assert "default/split" in found.about("alignment")
        assert "whole" not in found.about("alignment")

    cluster.api.create(guaranteed("waiting", cpu=6))
    cluster.api.create(guaranteed("small", cpu=1))
    wait_until(lambda: doctor("pod", "waiting", *laptop).problems == {"pending", "fit"})
    assert "fit" in doctor("pod", "small", *laptop).passed
    missing = numawatch("doctor", "pod", "default/nobody", *laptop, check=False)
    assert (missing.returncode, missing.stdout) == (2, "") and "no pod" in missing.stderr

    # The fix: there is room beside the device now.
    kubelet.delete("split")
    kubelet.delete("whole")
    kubelet.run(guaranteed("split", cpu=2, extra={NIC: 1}))
    assert doctor("pod", "split", *kubelet.flags).code == 0
    wait_equal(lambda: agent.metric(MISALIGNED), 0)


def test_a_dra_device_is_judged_by_its_zone_and_stays_out_of_the_object(
    kubelet, start_agent, cluster, cleanup
):
    add_pci_device(kubelet, GPU_ADDRESS, 1)
    devices = {
        "near": {"resource.kubernetes.io/numaNode": 0},
        "far": {"resource.kubernetes.io/pciBusID": GPU_ADDRESS},
        "nowhere": {"dra.net/numaNode": -1},
        "spare": {"resource.kubernetes.io/pcieRoot": "pci0000:10"},
    }
    driver = cleanup.enter_context(DraDriver(kubelet, devices))
    agent, laptop = start_agent(kubelet), ("--kubeconfig", cluster.kubeconfig)
    kubelet.wait_for_agent_pod()
    for name in ("near", "far", "nowhere"):
        driver.run(guaranteed(name, cpu=1), device=name)
    wait_equal(lambda: agent.metric(MISALIGNED), 1)

    near, far, nowhere = (doctor("pod", name, *laptop) for name in ("near", "far", "nowhere"))
    assert "alignment" in near.passed and "not checked" in nowhere.about("alignment")
    assert far.problems == {"alignment"} and f"{DRIVER} on NUMA 1" in far.about("alignment")
    node = doctor("node", *kubelet.flags, *laptop)
    assert "default/far" in node.about("alignment") and "default/nowhere" in node.about("dra")
    assert "default/near" not in json.dumps(node.findings)

    (shown,) = json.loads(numawatch("top", kubelet.name, *laptop, "-o", "json").stdout)["nodes"]
    assert {each["id"]: (each["numaNodes"], each["pods"]) for each in shown["draDevices"]} == {
        "near": ([0], ["default/near"]),
        "far": ([1], ["default/far"]),
        "nowhere": ([], ["default/nowhere"]),
        "spare": ([1], []),
    }
    assert DRIVER in numawatch("top", kubelet.name, *laptop).stdout
    assert DRIVER not in json.dumps(kubelet.nrt()["zones"])

    def reads_after_a_scrape():
        assert agent.metrics()[MISALIGNED] == 1
        ours = cluster.requests()
        return Counter(each.resource for each in ours if each.resource.startswith("resource"))

    driver.run(guaranteed("monitor", cpu=1), device="far", admin_access=True)
    wait_for_truth(agent)
    reads_after_a_scrape()
    wait_equal(lambda: reads_after_a_scrape()["resourceclaims"], 4)
    stays(reads_after_a_scrape, reads_after_a_scrape(), 0.5)
    as_agent = doctor("node", *kubelet.flags, "--kubeconfig", agent.kubeconfig).about("alignment")
    assert "default/far" in as_agent and "monitor" not in as_agent

    half = {"spec": {"pool": {"resourceSliceCount": 2}}}
    cluster.api.patch(f"/apis/{VERSION}/resourceslices/{kubelet.name}", half)
    assert "lacks slices" in numawatch("top", kubelet.name, *laptop).stdout


def test_the_gauge_goes_by_the_kernel_where_a_plugin_tells_no_zone(start_kubelet, start_agent):
    kubelet = start_kubelet(
        Machine(Machine.uniform().zones, devices=[Device(NIC, NIC_ADDRESS, ())])
    )
    add_pci_device(kubelet, NIC_ADDRESS, 1)
    kubelet.run(guaranteed("split", cpu=2, extra={NIC: 1}))
    agent = start_agent(kubelet)
    agent.wait_until_ready()
    wait_equal(lambda: agent.metric(MISALIGNED), 1)


def test_hugepages_that_the_kubelet_promises_and_devices_that_it_has_lost(
    kubelet, cluster, tmp_path
):
    here = (*kubelet.flags, "--kubeconfig", cluster.kubeconfig)
    free = kubelet.sysfs / "devices/system/node/node0/hugepages/hugepages-2048kB/free_hugepages"
    forwarder = tmp_path / "forwarder.json"
    forwarder.write_text(json.dumps(guaranteed("forwarder", extra={HUGEPAGES: "512Mi"})))

    def cache(**limits):
        asked = {"cpu": "100m", "memory": "128Mi", HUGEPAGES: "768Mi"}
        return pod("cache", container(limits=limits | {HUGEPAGES: "768Mi"}, requests=asked))

    def fit():
        (answer,) = json.loads(numawatch("fit", forwarder, *here, "-o", "json").stdout)["workloads"]
        return " ".join(answer["nodes"][0]["warnings"])

    kubelet.run(cache())
    free.write_text("128\n")
    found = doctor("node", *here).about("hugepages")
    assert f"1Gi of {HUGEPAGES} on NUMA 0, where only 256Mi" in found and "default/cache" in found
    assert f"only 256Mi of {HUGEPAGES} is really free" in fit()
    assert "256Mi really free" in numawatch("top", *here).stdout
    (shown,) = json.loads(numawatch("top", *here, "-o", "json").stdout)["nodes"]
    assert [each.get("reallyFree") for each in shown["zones"][0]["resources"]][2] == 256 * MIB

    # The fix: the same pages, held by a Guaranteed pod.
    kubelet.delete("cache")
    kubelet.run(cache(cpu="100m", memory="128Mi"), guaranteed("db", extra={NIC: 2}))
    assert not doctor("node", *here).about("hugepages") and not fit()

    kubelet.plugins[NIC].set_health("nic-0-0", False)
    wait_until(lambda: "only 3 of 4" in doctor("node", *here).about("devices"), "the Node's status")
    assert f"default/db ({NIC} nic-0-0)" in doctor("node", *kubelet.flags).about("devices")
    assert "only 3 of 4" in doctor("cluster", "--kubeconfig", cluster.kubeconfig).about("devices")
    kubelet.plugins[NIC].set_health("nic-0-0", True)
    wait_until(lambda: not doctor("node", *here).about("devices"), "the device to come back")

    kubelet.plugins.pop(NIC).stop()
    gone = f"had 4 {NIC} and now offers none"
    wait_until(lambda: gone in doctor("node", *kubelet.flags).about("devices"), "the plugin to go")
    assert cluster.api.get(pod_path("db"))["status"]["phase"] == "Running"
