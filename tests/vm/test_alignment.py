"""`doctor pod` against a real kernel's cpusets, pages, PCI devices and interrupts."""

import json
import re

from lab import MIB, NRTS, pod_path, wait_until
from lab.vm import PATIENCE, scripted_pod
from lab.waiting import TIMEOUT

# dd fills its buffer, then blocks on a pipe that is never read.
HOLDING = "dd if=/dev/zero bs=60M count=1 | sleep 100000"
# Interrupts that the kernel manages itself refuse the write.
ROUTE_ALL_TO_CPU_0 = "for irq in /proc/irq/*/smp_affinity_list; do echo 0 >$irq; done; true"


def diagnose(vm, *words):
    done = vm.sh(f"numawatch doctor {' '.join(words)} -o json", check=False)
    outcome = json.loads(done.stdout)
    assert done.returncode == (outcome["status"] == "problem"), done.stderr
    return outcome


def said(outcome, status):
    """The messages of that status, by check."""
    found = {}
    for finding in outcome["findings"]:
        if finding["status"] == status:
            found[finding["check"]] = found.get(finding["check"], "") + finding["message"]
    return found


def once_it_has_pages(vm, name, zone):
    def filled():
        outcome = diagnose(vm, "pod", name)
        assert outcome["containers"][0]["real"]["pages"]["memory"].get(str(zone), 0) > 55 * MIB
        return outcome

    return wait_until(filled, f"{name} to have its pages in zone {zone}", PATIENCE)


def test_one_pod_is_right_and_one_has_its_cpuset_pages_and_interrupts_wrong(vm):
    # No agent runs here, and `doctor` would name every pod that an earlier one's object lacks.
    vm.api.delete(NRTS)
    vm.run(
        scripted_pod("right", HOLDING, {"cpu": 2, "memory": "200Mi"}),
        scripted_pod("wrong", HOLDING, {"cpu": 3, "memory": "200Mi"}),
    )
    vm.sh(ROUTE_ALL_TO_CPU_0, check=False)
    once_it_has_pages(vm, "right", 0)
    before = once_it_has_pages(vm, "wrong", 1)
    assert said(before, "problem") == {} and before["containers"][0]["cpus"] == "4-6"

    status = vm.api.get(pod_path("wrong"))["status"]
    container = status["containerStatuses"][0]["containerID"].partition("://")[2]
    # On cgroup v2 the pages move with the cpuset.
    vm.sh(f"echo 0 >$(echo /sys/fs/cgroup/kubepods/pod*/{container})/cpuset.mems")
    (irq,) = vm.sh("awk -F: '/virtio0-input/ {print $1 + 0}' /proc/interrupts").stdout.split()
    vm.sh(f"echo 5 >/proc/irq/{irq}/smp_affinity_list")
    once_it_has_pages(vm, "wrong", 0)

    def is_interrupted():
        outcome = diagnose(vm, "pod", "wrong")
        # How busy it is, and so whether it is a problem, depends on the emulator's speed.
        named = (said(outcome, "warning") | said(outcome, "problem")).get("interrupts", "")
        assert re.search(f"IRQ {irq} virtio0-input.0 on CPU 5 at [1-9]", named)
        return outcome

    with vm.background("ping -q -A 10.96.0.1"):
        wrong = wait_until(is_interrupted, "a busy interrupt", TIMEOUT)
        right, node = diagnose(vm, "pod", "right"), diagnose(vm, "node")
        for name in ("right", "wrong"):
            print(vm.sh(f"numawatch doctor pod {name}", check=False).stdout)

    faults = said(wrong, "problem")
    assert set(faults) - {"interrupts"} == {"cpuset", "pages"}
    assert "granted memory of NUMA 1 and its cgroup allows memory of NUMA 0" in faults["cpuset"]
    assert "of its memory is on NUMA 0, and it belongs on NUMA 1" in faults["pages"]
    assert said(right, "problem") == {}
    assert {"alignment", "cpuset", "pages", "interrupts", "cores"} <= set(said(right, "ok"))
    assert "default/wrong" in said(node, "problem")["pages"]
    assert "default/right" not in json.dumps(node) and "restart" in said(node, "ok")

    # The fixes.
    vm.sh(f"echo 0 >/proc/irq/{irq}/smp_affinity_list")
    vm.delete("wrong")
    vm.run(scripted_pod("wrong", HOLDING, {"cpu": 3, "memory": "200Mi"}))
    assert said(once_it_has_pages(vm, "wrong", 1), "problem") == {}

    devices = json.loads(vm.sh("numawatch capture").stdout)["locality"]["pci"].values()
    (nic,) = (device for device in devices if int(irq) in device.get("interrupts", []))
    assert nic["root"] == "pci0000:00"
