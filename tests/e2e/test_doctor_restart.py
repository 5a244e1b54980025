"""`doctor` says beforehand what will stop a real kubelet, and its fix gets it going again.

CI stages the first few obstacles. `--all-obstacles` stages them all.
"""

import json
from dataclasses import replace

from lab import CPU_CHECKPOINT, MEMORY_CHECKPOINT, MIB, guaranteed, wait_until
from lab.diagnosis import doctor

CONFIGURATION = "its configuration"
STRICT = {"cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}
PAGES = {"hugepages-2Mi": "128Mi"}


def change_zones(kubelet, *changes):
    zones = [
        replace(zone, **each) for zone, each in zip(kubelet.machine.zones, changes, strict=True)
    ]
    changed, scratch = replace(kubelet.machine, zones=zones), kubelet.root / "changed"
    changed.write(scratch)
    # The running kubelet has the folder mounted, so only what is in it may be replaced.
    (kubelet.sysfs / "devices").rename(scratch / "before")
    (scratch / "sys/devices").rename(kubelet.sysfs / "devices")
    (scratch / "proc/cpuinfo").replace(kubelet.root / "proc/cpuinfo")


def configure(**changes):
    return lambda kubelet: kubelet.config_file.write_text(json.dumps(kubelet.config | changes))


def rewrite(name, change):
    return lambda kubelet: (kubelet.dir / name).write_text(change((kubelet.dir / name).read_text()))


def memory_moves(kubelet):
    sizes = [zone.memory for zone in kubelet.machine.zones]
    change_zones(kubelet, {"memory": sizes[0] - 40 * MIB}, {"memory": sizes[1] + 40 * MIB})


def reserving(zone, amount, **more):
    return [{"numaNode": zone, "limits": {"memory": amount, **more}}]


def reserving_anew(reserved):
    def change(kubelet):
        kubelet.process.stop()
        (kubelet.dir / MEMORY_CHECKPOINT).unlink()
        configure(reservedMemory=reserved)(kubelet)

    return change


def fill_strictly(kubelet):
    """On the way it tries the cheaper fix."""
    kubelet.clear()
    kubelet.wait_for_still_checkpoints()
    kubelet.process.stop()
    (kubelet.dir / CPU_CHECKPOINT).unlink()
    kubelet.restart(STRICT)
    kubelet.run(guaranteed("a", cpu=7), guaranteed("b", cpu=8))
    assert "Move a pinned pod away" in doctor("node", *kubelet.flags).about("restart")
    kubelet.delete("b")
    wait_until(lambda: "restart" in doctor("node", *kubelet.flags).passed, "the CPUs to be shared")
    kubelet.run(guaranteed("b", cpu=8))
    kubelet.wait_for_still_checkpoints()


# What changes, the file that is then at fault, and what `doctor` says of it.
OBSTACLES = {
    "memory-moves": (memory_moves, MEMORY_CHECKPOINT, "NUMA 0 has 40Mi less memory"),
    "reserved-cpus": (
        configure(reservedSystemCPUs="0-1"),
        CPU_CHECKPOINT,
        "1 are now reserved",
    ),
    "edited": (
        rewrite(MEMORY_CHECKPOINT, lambda text: text.replace('"app"', '"other"')),
        MEMORY_CHECKPOINT,
        "checksum",
    ),
    "emptied": (rewrite(CPU_CHECKPOINT, lambda _: ""), CPU_CHECKPOINT, "damaged"),
    "dra-state": (
        lambda kubelet: (kubelet.dir / "dra_manager_state").write_text("{"),
        "dra_manager_state",
        "damaged",
    ),
    "more-hugepages": (
        lambda kubelet: change_zones(kubelet, {}, {"hugepages": {2 * MIB: 1024}}),
        MEMORY_CHECKPOINT,
        "NUMA 1 has 1Gi more hugepages-2Mi",
    ),
    "cpus-offline": (
        lambda kubelet: change_zones(kubelet, {}, {"cpus": 6}),
        CPU_CHECKPOINT,
        "CPUs 14-15 are in it and no longer online",
    ),
    "cpu-policy": (configure(cpuManagerPolicy="none"), CPU_CHECKPOINT, "cpuManagerPolicy: none"),
    "memory-policy": (configure(memoryManagerPolicy="None"), MEMORY_CHECKPOINT, "Policy: None"),
    "strict-reservation": (
        configure(**STRICT),
        CPU_CHECKPOINT,
        "strict-cpu-reservation now keeps them out",
    ),
    "no-shared-cpu": (fill_strictly, CPU_CHECKPOINT, "pods hold every CPU"),
    "reservation-moves": (
        configure(reservedMemory=reserving(1, "256Mi")),
        MEMORY_CHECKPOINT,
        "it reserves 256Mi of memory on NUMA 0",
    ),
    "unequal-reservation": (configure(evictionHard=None), CONFIGURATION, "must equal the 356Mi"),
    "absent-cpu": (configure(reservedSystemCPUs="0,99"), CONFIGURATION, "has 99"),
    "hugepages-for-the-system": (
        configure(systemReserved={"memory": "256Mi", **PAGES}),
        CONFIGURATION,
        "systemReserved cannot reserve hugepages-2Mi",
    ),
    "hugepages-in-a-zone": (
        reserving_anew(reserving(0, "256Mi", **PAGES)),
        CONFIGURATION,
        "reservedMemory cannot reserve hugepages-2Mi",
    ),
    "zero-reservation": (
        configure(reservedMemory=reserving(0, "256Mi") + reserving(1, "0")),
        CONFIGURATION,
        "may not have 0 memory",
    ),
}


def pytest_generate_tests(metafunc):
    if "obstacle" in metafunc.fixturenames:
        most = None if metafunc.config.getoption("all_obstacles") else 3
        metafunc.parametrize("obstacle", list(OBSTACLES)[:most])


def test_an_obstacle_is_named_before_and_after_the_restart_and_its_fix_works(kubelet, obstacle):
    change, culprit, words = OBSTACLES[obstacle]
    kubelet.run(guaranteed("db", cpu=2))
    kubelet.wait_for_still_checkpoints()

    def assert_named():
        found = doctor("node", *kubelet.flags)
        assert ("problem", "restart") in found.faults
        (line,) = found.about("restart").splitlines()
        assert f"refuse to start on {culprit}" in line and words in line

    change(kubelet)
    assert_named()
    kubelet.process.stop()
    kubelet.start(wait=False)
    wait_until(lambda: not kubelet.process.running, "the kubelet to give up")
    assert_named()

    kubelet.process.kill()
    if culprit == CONFIGURATION:
        configure()(kubelet)
    else:
        kubelet.api.delete("/api/v1/namespaces/default/pods", 0)
        (kubelet.dir / culprit).unlink()
    kubelet.start()
    wait_until(lambda: "restart" in doctor("node", *kubelet.flags).passed, "a clean bill")


def test_a_stopped_kubelet_and_a_harmless_change_and_a_flag_are_no_obstacle(start_kubelet):
    kubelet = start_kubelet(
        config={"cpuManagerPolicy": "none"}, flags=["--cpu-manager-policy=static"]
    )
    kubelet.run(guaranteed("db", cpu=2))
    assert "restart" in doctor("node", *kubelet.flags).passed

    configure(cpuManagerPolicy="static", reservedSystemCPUs="0,15")(kubelet)
    assert "restart" in doctor("node", *kubelet.flags).passed
    kubelet.wait_for_still_checkpoints()
    kubelet.process.stop()
    found = doctor("node", *kubelet.flags)
    assert "restart" in found.passed and ("problem", "socket") in found.faults
    kubelet.start()
