"""Seeded random machines, kubelet settings and pods for the differential test of `fit`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from lab import GIB, MIB, NIC, Device, Json, Machine, Zone, container, pod

GPU = "example.com/gpu"
HUGEPAGES = "hugepages-2Mi"
POLICIES = ("single-numa-node", "restricted", "best-effort", "none", "best-effort", "restricted")
WHOLE_CORES, BY_SOCKET = "full-pcpus-only", "align-by-socket"
ACROSS_CORES, ACROSS_NUMA = "distribute-cpus-across-cores", "distribute-cpus-across-numa"
BY_CACHE = "prefer-align-cpus-by-uncorecache"
PICKERS = (None, ACROSS_NUMA, BY_CACHE, ACROSS_CORES, None, BY_CACHE, ACROSS_NUMA)
"""They exclude each other."""
REFUSED_ANYWHERE: list[Json] = [
    {"metadata": {"labels": {"kubernetes.io/os": "windows"}}},
    {"spec": {"securityContext": {"supplementalGroupsPolicy": "Strict"}}},
    {"spec": {"securityContext": {"appArmorProfile": {"type": "RuntimeDefault"}}}},
]


@dataclass(frozen=True)
class Case:
    machine: Machine
    config: Json
    resizes: bool

    def __str__(self) -> str:
        zones = ",".join(str(zone.id) for zone in self.machine.zones)
        policy = "{topologyManagerPolicy}/{topologyManagerScope}".format(**self.config)
        options = self.config["cpuManagerPolicyOptions"] or {}
        return ", ".join([policy, f"zones {zones}", f"{self.machine.threads} threads", *options])


def random_case(seed: int, minor: int) -> Case:
    """Consecutive seeds go through every policy, scope and way to pick CPUs."""
    rng = Random(seed)
    policy = POLICIES[seed % len(POLICIES)]
    closest = policy in ("restricted", "best-effort") and rng.random() < 0.4
    machine = random_machine(rng, sparse=not closest and rng.random() < 0.4)
    cpus = sorted(cpu for core in machine.cores for cpu in core.cpus)
    reserved = rng.sample(cpus, rng.randint(1, min(3, len(cpus) // 2)))
    picker = PICKERS[seed % len(PICKERS)]
    chances = {
        WHOLE_CORES: 0.3 * (picker != ACROSS_CORES),
        BY_SOCKET: 0.35 * (policy != "single-numa-node"),
        "strict-cpu-reservation": 0.15,
    } | ({picker: 1} if picker else {})
    resizes = minor >= 35 or (minor >= 33 and rng.random() < 0.4)
    config: Json = {
        "topologyManagerPolicy": policy,
        "topologyManagerScope": "pod" if (seed + seed // len(POLICIES)) % 2 else "container",
        "topologyManagerPolicyOptions": {"prefer-closest-numa-nodes": "true"} if closest else None,
        "reservedSystemCPUs": ",".join(map(str, reserved)),
        "cpuManagerPolicyOptions": {o: "true" for o, p in chances.items() if rng.random() < p},
        "featureGates": {
            "CPUManagerPolicyAlphaOptions": True,
            "InPlacePodVerticalScaling": resizes,
        },
        "maxPods": rng.choice([7, 110, 110, 110]),
        "nodeStatusUpdateFrequency": "3s",
        "kubeAPIQPS": 1000,
        "kubeAPIBurst": 1000,
        "eventRecordQPS": 1,
        "eventBurst": 1,
    }
    if rng.random() < 0.25 and not picker:
        config |= {"cpuManagerPolicy": "none", "cpuManagerPolicyOptions": None}
    elif rng.random() < 0.15:
        config |= {"reservedSystemCPUs": None, "kubeReserved": {"cpu": "1500m"}}
    if rng.random() < 0.25:
        config |= {"memoryManagerPolicy": "None", "reservedMemory": None}
    return Case(machine, config, resizes)


def random_machine(rng: Random, sparse: bool) -> Machine:
    count = rng.choice([1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 6, 7, 8])
    ids = sorted(rng.sample(range(40), count)) if sparse else list(range(count))
    threads, cores, per_socket = rng.choice([1, 2]), rng.choice([4, 4, 6]), rng.choice([1, 2, 2, 4])
    caches = rng.choice([0, 1, 2, 2, 2, 3])
    uneven = rng.random() < 0.25
    zones = [
        Zone(
            zone,
            cpus=threads * (rng.choice([0, 2, 3, 4, 6]) if uneven and rank else cores),
            memory=rng.choice([4, 6, 8]) * GIB,
            hugepages={2 * MIB: rng.choice([0, 256, 512])},
            socket=rank // per_socket,
            l3_groups=caches,
        )
        for rank, zone in enumerate(ids)
    ]
    devices = [Device(NIC, f"nic-{z}-{n}", (z,)) for z in ids for n in range(rng.randint(0, 3))]
    odd_places = [(), (-1,), tuple(ids[:2]), tuple(ids[-2:])]
    for n in range(rng.choice([0, 2, 4])):
        place = rng.choice(odd_places) if rng.random() < 0.35 else (rng.choice(ids),)
        devices.append(Device(GPU, f"gpu-{n}", place))
    apart = {(a, b): rng.choice([11, 12, 20, 32]) for a in ids for b in ids if a < b}
    distances = [[apart.get((min(a, b), max(a, b)), 10) for b in ids] for a in ids]
    return Machine(zones, threads, devices, distances, l3_ids=rng.sample(range(32), 32))


def random_pod(
    rng: Random, name: str, case: Case, init_finishes: bool, others: Sequence[Case] = ()
) -> Json:
    """Sized for `case`. The kubelets of `others` may get it too."""
    guaranteed = rng.random() < 0.82
    extras = [name for name, p in ((NIC, 0.35), (GPU, 0.2), (HUGEPAGES, 0.25)) if rng.random() < p]
    extras = extras[: min(most_extras(each, guaranteed) for each in (case, *others))]

    def some(label: str, share: float, sidecar: bool = False, ends: bool = False) -> Json:
        limits = random_limits(rng, case.machine, extras, share)
        requests = {} if guaranteed else {"cpu": f"{rng.randint(1, 40) * 100}m"}
        if not guaranteed:
            limits["cpu"] = 64
        seconds = 0 if ends else None
        return container(label, limits, requests=requests, sidecar=sidecar, run_seconds=seconds)

    apps = rng.choice([1, 1, 1, 2, 2, 3])
    init = [
        some(f"sidecar-{n}", 0.4, sidecar=True)
        if rng.random() < 0.35
        else some(f"init-{n}", 0.8, ends=init_finishes)
        for n in range(rng.choice([0, 0, 0, 1, 1, 2]))
    ]
    added = rng.choice(REFUSED_ANYWHERE) if rng.random() < 0.02 else {}
    made = pod(name, *(some(f"app-{n}", 1 / apps) for n in range(apps)), init=init, **added)
    if rng.random() < 0.08:
        made["spec"]["resources"] = random_pod_level(rng, made["spec"])
    return made


def random_pod_level(rng: Random, spec: Json) -> Json:
    """Makes the pod BestEffort, Burstable or Guaranteed, whatever its containers are."""
    every = [each["resources"] for each in spec["initContainers"] + spec["containers"]]
    for resources in every:
        resources["limits"]["cpu"] = resources["requests"].get("cpu", resources["limits"]["cpu"])
    cpus = sum(millis(resources["limits"]["cpu"]) for resources in every) + rng.choice([0, 1500])
    sizes = (resources["limits"]["memory"] for resources in every)
    mebibytes = sum(1280 if size == "1.1Gi" else int(size.removesuffix("Mi")) for size in sizes)
    enough = {"cpu": f"{cpus}m", "memory": f"{mebibytes}Mi"}
    choices: list[Json] = [
        {},
        {"limits": {"cpu": 256, "memory": "256Gi"}},
        {"limits": enough},
        {"limits": enough, "requests": enough},
        {"requests": {"cpu": enough["cpu"]}},
    ]
    return rng.choice(choices)


def millis(cpus: int | str) -> int:
    return int(cpus[:-1]) if isinstance(cpus, str) and cpus.endswith("m") else int(cpus) * 1000


def is_plain(init_container: Json) -> bool:
    return "restartPolicy" not in init_container


def waits_in_init(pod: Json) -> bool:
    """Most init containers here never end, which holds the pod still and saves the wait."""
    return any(
        is_plain(each) and all(variable["name"] != "RUN_SECONDS" for variable in each["env"])
        for each in pod["spec"].get("initContainers", [])
    )


def most_extras(case: Case, guaranteed: bool) -> int:
    """The kubelet tries every combination of its resources' masks: four on 8 zones take minutes."""
    if case.config["topologyManagerPolicy"] not in ("restricted", "best-effort"):
        return sys.maxsize
    managers = ("cpuManagerPolicy", "memoryManagerPolicy")
    pinned = sum(guaranteed and manager not in case.config for manager in managers)
    return max(0, 18 // len(case.machine.zones) - pinned)


def random_limits(
    rng: Random, machine: Machine, extras: list[str], share: float
) -> dict[str, int | str]:
    """Mostly within a zone, and often wide in CPUs and memory at once, as `restricted` demands."""
    width = rng.choice([1, 1, 1, 1, 1, 2, 2, 3]) if len(machine.zones) > 1 else 1

    def amount(per_zone: int) -> int:
        zones = width if rng.random() < 0.8 else 1
        return max(1, round(per_zone * share * (zones - 1 + rng.random() ** 2)))

    cpus = amount(machine.zones[0].cpus)
    if rng.random() < 0.7:
        cpus += -cpus % machine.threads
    limits: dict[str, int | str] = {
        "cpu": f"{cpus * 500 - 250}m" if rng.random() < 0.15 else cpus,
        "memory": "1.1Gi" if rng.random() < 0.01 else f"{amount(24) * 256}Mi",
    }
    for name in extras:
        if rng.random() < 0.8:
            count = 0 if rng.random() < 0.05 else amount(2)
            limits[name] = f"{count * 128}Mi" if name == HUGEPAGES else count
    return limits
