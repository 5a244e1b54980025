"""Eviction by real `memory.numa_stat` figures, from a real kernel and container runtime."""

import json

from lab import MIB, pod_path, stays, wait_until
from lab.lending import RECLAIMED_MEMORY, events, reclaimed
from lab.vm import PATIENCE, scripted_pod

HOG = 400
TIMERS = "--eviction-interval=1s --eviction-toleration=3s --eviction-pause=1s --eviction-warm-up=0"
# On a busy host the emulated system alone can seem to use up every CPU.
MEMORY_ONLY = "--eviction-skip-zero=cpu --eviction-hard=cpu=1000 --eviction-soft=cpu=1000"


def hog(name, cpu):
    """Memory comes from the zone of the CPU that first touches it. `dd` waits on a full pipe."""
    touch = f"taskset -c {cpu} dd if=/dev/zero bs={HOG}M count=1"
    return reclaimed(name, 100, f"{HOG}Mi", script=f"{touch} | sleep 1000000")


def plan(vm):
    return json.loads(vm.sh(f"numawatch evict -o json {MEMORY_ONLY}").stdout)


def has_landed(vm, **zones):
    charges = {each["name"]: each["charges"] for each in plan(vm)["pods"]}
    found = [charges[name][f"zone{zone}|{RECLAIMED_MEMORY}"] for name, zone in zones.items()]
    assert min(found) > 0.95 * HOG * MIB, charges
    return True


def test_the_hog_in_the_pinned_pods_zone_is_evicted_and_its_twin_lives(vm):
    flags = f"--eviction=enforce --reclaimed-update-interval=1s {TIMERS} {MEMORY_ONLY}"
    with vm.background(f"numawatch agent {flags}"):
        vm.run(hog("twin", cpu=1), hog("hog", cpu=5))
        wait_until(lambda: has_landed(vm, twin=0, hog=1), "the hogs' memory", PATIENCE)
        assert plan(vm)["victims"] == []

        # Only zone 1 has four CPUs to give. About 300Mi of its memory stays unpinned.
        vm.run(scripted_pod("owner", "sleep 1000000", {"cpu": 4, "memory": "1700Mi"}))
        wait_until(lambda: not vm.api.find(pod_path("hog")), "the eviction", PATIENCE)

        stays(lambda: "deletionTimestamp" in vm.api.get(pod_path("twin"))["metadata"], False, 15)
        assert has_landed(vm, twin=0)
        assert {load["state"] for load in plan(vm)["loads"]} == {"none"}
        (event,) = events(vm.cluster, "ReclaimedEvicted")
        assert event["involvedObject"]["name"] == "hog"
        assert f"[zone1|{RECLAIMED_MEMORY}: " in event["message"]
