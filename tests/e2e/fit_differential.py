"""Has `fit` predict many random pods, and a real kubelet judge each. See docs/benchmark.md.

cargo build && tests/run python tests/e2e/fit_differential.py
"""

import argparse
import copy
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from fit_cases import Case, is_plain, random_case, random_pod, waits_in_init
from fit_resizes import Resizer
from lab import (
    CPU_CHECKPOINT,
    DEVICE_CHECKPOINT,
    MEMORY_CHECKPOINT,
    Agent,
    Cluster,
    Json,
    Kubelet,
    RpcError,
    attributes,
    figures,
    numawatch,
    wait_until,
)
from lab.api import pod_path
from lab.diagnosis import doctor
from lab.kubelet import RESIZING_LOCKED_FROM
from lab.machine import parse_id_list

PODS_PER_MACHINE = 36
HOUSEKEEPING_SECONDS = 2
"""Until its first housekeeping, a kubelet takes 10 s to report a rejection."""


@dataclass
class Tally:
    agreed: Counter[str] = field(default_factory=Counter)
    """The pods on which `fit` gave one answer and was right, by the kubelet's verdict."""
    narrowed: Counter[str] = field(default_factory=Counter)
    """Those on which its verdict was right, and it named several reasons or zones, rightly too."""
    no_verdict: Counter[str] = field(default_factory=Counter)
    resizes: Counter[str] = field(default_factory=Counter)
    disagreements: list[str] = field(default_factory=list)
    objects_checked: int = 0
    nodes_diagnosed: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})

    def __str__(self) -> str:
        return (
            f"{self.agreed.total()} agree, {self.narrowed.total()} narrowed, "
            f"{self.no_verdict.total()} with no verdict, {len(self.disagreements)} disagree"
        )


@dataclass(frozen=True)
class Held:
    """What the checkpoints give one container of one resource."""

    uid: str
    container: str
    resource: str
    zones: frozenset[int]
    ids: frozenset[int | str] = frozenset()
    size: int = 0


def checkpointed(kubelet: Kubelet) -> list[Held]:
    held = []
    zone_of = {cpu: core.zone for core in kubelet.machine.cores for cpu in core.cpus}
    for uid, containers in kubelet.checkpoint(CPU_CHECKPOINT).get("entries", {}).items():
        for name, text in containers.items():
            cpus = parse_id_list(text)
            held.append(
                Held(uid, name, "cpu", frozenset(map(zone_of.__getitem__, cpus)), frozenset(cpus))
            )
    for uid, containers in kubelet.checkpoint(MEMORY_CHECKPOINT).get("entries", {}).items():
        for name, blocks in containers.items():
            held += [
                Held(uid, name, b["type"], frozenset(b["numaAffinity"]), size=b["size"])
                for b in blocks
            ]
    devices = kubelet.checkpoint(DEVICE_CHECKPOINT)["Data"] if kubelet.plugins else {}
    for entry in devices.get("PodDeviceEntries") or []:
        zones = frozenset(map(int, entry["DeviceIDs"])) - {-1}
        ids = frozenset(device for listed in entry["DeviceIDs"].values() for device in listed)
        held.append(
            Held(entry["PodUID"], entry["ContainerName"], entry["ResourceName"], zones, ids)
        )
    return held


class Run:
    """One machine's sequence of pods."""

    def __init__(self, kubelet: Kubelet, case: Case, seed: int, tally: Tally) -> None:
        self.kubelet, self.case, self.seed, self.tally = kubelet, case, seed, tally
        self.rng = Random(f"pods {seed}")
        self.live: dict[str, str] = {}
        """UIDs by pod name."""
        self.started: set[str] = set()
        self.resizer = Resizer(kubelet, self.rng)
        offered = kubelet.allocatable()
        self.offered_cpus = set(map(int, offered["cpu_ids"]))
        self.offered_memory = {
            (block["memory_type"], int(block["topology"]["nodes"][0]["ID"])): int(block["size"])
            for block in offered["memory"]
        }

    def play(self, pods: int) -> None:
        suggested = None
        for number in range(pods):
            name, init_finishes = f"p{self.seed}-{number}", self.rng.random() < 0.2
            if suggested and self.rng.random() < 0.3:
                suggested["metadata"]["name"] = name
                suggested = self.judge(suggested, must_fit=True)
            else:
                while self.rng.random() < len(self.live) / (len(self.live) + 6):
                    self.remove(self.rng.choice(sorted(self.live)))
                if self.kubelet.plugins and self.rng.random() < 0.03:
                    self.flip_a_device()
                if self.case.resizes and self.rng.random() < 0.3:
                    self.resize()
                suggested = self.judge(random_pod(self.rng, name, self.case, init_finishes))

    def judge(self, pod: Json, must_fit: bool = False) -> Json | None:
        """Compares the verdicts on a pod, and returns the smaller pod that `fit` suggests."""
        kubelet, name = self.kubelet, pod["metadata"]["name"]
        pod["spec"]["nodeName"] = kubelet.name
        snapshot = numawatch("capture", *kubelet.flags, "--kubeconfig", kubelet.cluster.kubeconfig)
        self.check_health(snapshot.stdout)
        (kubelet.root / "pod.json").write_text(json.dumps(pod))
        arguments = ("fit", str(kubelet.root / "pod.json"), "--from", "-", "-o", "json")
        fit = numawatch(*arguments, stdin=snapshot.stdout, check=False)
        assert fit.stdout, fit.stderr
        (answer,) = json.loads(fit.stdout)["workloads"][0]["nodes"]

        if "would hang the kubelet" in (answer["cause"] or ""):
            self.tally.no_verdict[answer["cause"]] += 1
            return None
        reason = kubelet.admit(pod)
        if reason:
            kubelet.api.delete(kubelet.api.path_of(pod), grace=0)
        else:
            self.live[name] = kubelet.api.get(kubelet.api.path_of(pod))["metadata"]["uid"]
        if problem := self.compare(pod, answer, reason, must_fit):
            folder = Path(tempfile.mkdtemp(prefix=f"fit-{name}-"))
            (folder / "snapshot.json").write_text(snapshot.stdout)
            (folder / "pod.json").write_text(json.dumps(pod))
            self.tally.disagreements.append(f"{name} ({self.case}): {problem}; see {folder}")
        if not reason and not waits_in_init(pod):
            self.started.add(name)
            if any(map(is_plain, pod["spec"]["initContainers"])):
                # Their memory goes back as the app starts, which must not race the next pod.
                kubelet.wait_for_phase(name, "Running")
        self.check_object()
        return with_changes(pod, answer["wouldFit"]) if answer["wouldFit"] else None

    def check_health(self, snapshot: str) -> None:
        """Under single-numa-node no pod is misaligned, and `doctor` must not cry wolf."""
        if self.case.config["topologyManagerPolicy"] == "single-numa-node":
            found = doctor("node", "--from", "-", stdin=snapshot)
            self.tally.nodes_diagnosed += 1
            # The sequence makes devices unhealthy and has pods rejected on purpose.
            staged = {"devices", "rejected"}
            if "pods hold every CPU" in found.about("restart"):  # under strict-cpu-reservation
                staged.add("restart")
            for check in found.problems - staged:
                self.tally.disagreements.append(f"seed {self.seed}: {found.about(check)}")

    def compare(self, pod: Json, answer: Json, reason: str | None, must_fit: bool) -> str | None:
        if must_fit and not answer["admitted"]:
            return "the request that fit suggested does not fit"
        if answer["admitted"] is None:
            self.tally.no_verdict[answer["cause"].partition(";")[0]] += 1
            return None
        reasons = [answer["reason"], *answer.get("otherReasons", [])]
        if reason not in reasons:
            return f"the kubelet says {reason}, and fit {reasons}: {answer['cause']}"
        shares = {
            (container["name"], resource): share
            for replica in answer["replicas"]
            for container in replica["containers"]
            for resource, share in container["resources"].items()
        }
        if not reason and (problem := self.compare_zones(pod, shares)):
            return problem
        if len(reasons) > 1:
            self.tally.narrowed["the reason is one of those named"] += 1
        elif not all(share["certain"] for share in shares.values()):
            self.tally.narrowed["the zones are among those named"] += 1
        else:
            self.tally.agreed[reason or "admitted"] += 1
        return None

    def compare_zones(self, pod: Json, shares: dict[tuple[str, str], Json]) -> str | None:
        uid = self.live[pod["metadata"]["name"]]
        given = {(h.container, h.resource): h for h in checkpointed(self.kubelet) if h.uid == uid}
        for key in given.keys() | shares.keys():
            held, share = given.get(key), shares.get(key)
            is_memory = key[1] == "memory" or key[1].startswith("hugepages-")
            if not held and is_memory and key[0].startswith("init") and not waits_in_init(pod):
                continue  # it has already been given back
            if not held or not share:
                return f"{key}: the kubelet gave {held}, and fit said {share}"
            zones = set(share["zones"])
            zones_agree = held.zones == zones if share["certain"] else held.zones <= zones
            if not zones_agree or ("cpus" in share and parse_id_list(share["cpus"]) != held.ids):
                return f"{key}: the kubelet gave {held}, and fit said {share}"
        return None

    def remove(self, name: str) -> None:
        self.resizer.withdraw_deferred()
        way = self.rng.random()
        if way < 0.1 and name in self.started:
            self.kubelet.wait_for_phase(name, "Running")
            self.kubelet.finish(name)
        else:
            looks_resized = (
                self.kubelet.minor < RESIZING_LOCKED_FROM or name in self.resizer.resized
            )
            would_crash = self.case.resizes and looks_resized
            self.kubelet.delete(name, grace=None if way > 0.95 or would_crash else 0)
        if self.kubelet.minor >= 34 or not self.kubelet.api.find(pod_path(name)):
            wait_until(lambda: f"default/{name}" not in self.kubelet.listed(), f"{name} to go")
        del self.live[name]
        self.check_object()

    def resize(self) -> None:
        if outcome := self.resizer.resize_one(sorted(self.live)):
            self.tally.resizes[outcome] += 1
            self.check_object()

    def flip_a_device(self) -> None:
        plugin = self.kubelet.plugins[self.rng.choice(sorted(self.kubelet.plugins))]
        device = self.rng.choice(list(plugin.devices))
        plugin.set_health(device.id, device not in plugin.healthy())
        self.kubelet.wait_until_ready()
        self.check_object()

    def check_object(self) -> None:
        """The published object must equal what is offered, less the live pods' entries."""
        held = [h for h in checkpointed(self.kubelet) if h.uid in self.live.values()]
        expected: dict[tuple[str, frozenset[int]], int] = {}
        for zone in self.kubelet.machine.zones:
            here = frozenset([zone.id])
            pools: dict[str, set[int | str]] = {
                resource: {device.id for device in plugin.healthy() if zone.id in device.zones}
                for resource, plugin in self.kubelet.plugins.items()
            }
            if self.offered_cpus:
                pools["cpu"] = {*(self.offered_cpus & self.kubelet.machine.cpus_of(zone.id))}
            for resource, ids in pools.items():
                taken = {each for h in held if h.resource == resource for each in h.ids}
                expected[resource, here] = len(ids - taken)
        # An entry does not say how a block is split, so zones that share one are summed.
        for resource, zone_id in self.offered_memory:
            blocks = [h for h in held if h.resource == resource]
            group = frozenset([zone_id]).union(*(h.zones for h in blocks if zone_id in h.zones))
            offered = sum(self.offered_memory.get((resource, member), 0) for member in group)
            expected[resource, group] = offered - sum(h.size for h in blocks if h.zones <= group)

        def is_published() -> bool:
            differences = self.published(expected).items() ^ expected.items()
            assert not differences, differences
            return True

        wait_until(is_published, "the object to equal the checkpoints")
        self.tally.objects_checked += 1

    def published(
        self, keys: Iterable[tuple[str, frozenset[int]]]
    ) -> dict[tuple[str, frozenset[int]], int]:
        nrt = self.kubelet.nrt() or {}
        names = {int(attributes(z)["kernelNodeId"]): z["name"] for z in nrt.get("zones", [])}
        amounts = figures(nrt)

        def available(resource: str, zone: int) -> int:
            found = amounts.get(names.get(zone, ""), {}).get(resource)
            return found.available if found else 0

        return {(name, zones): sum(available(name, zone) for zone in zones) for name, zones in keys}


def with_changes(pod: Json, changes: list[Json]) -> Json:
    pod = copy.deepcopy(pod)
    containers = {c["name"]: c for c in pod["spec"]["initContainers"] + pod["spec"]["containers"]}
    for change in changes:
        resources = containers[change["container"]]["resources"]
        written = "requests" if change["resource"] in resources["requests"] else "limits"
        resources[written][change["resource"]] = change["request"]
    return pod


def compare_in_turn(cluster: Cluster, seeds: range, pods: int) -> Tally:
    total = Tally()
    with Kubelet(cluster, name=f"worker-{seeds.start}", start=False) as kubelet:
        for seed in seeds:
            case, tally = random_case(seed, kubelet.minor), Tally()
            kubelet.reset(case.machine, case.config)
            with Agent(kubelet, "--detail-listen", "off"):
                time.sleep(HOUSEKEEPING_SECONDS)
                try:
                    Run(kubelet, case, seed, tally).play(pods)
                except (TimeoutError, ChildProcessError, RpcError) as error:
                    tally.disagreements.append(f"seed {seed}: {error}\n{kubelet.process.tail()}")
            print(f"seed {seed} ({case}): {tally}", *tally.disagreements, sep="\n", file=sys.stderr)
            total += tally
    return total


def compare_on(cluster: Cluster, seeds: range, pods: int, kubelets: int) -> Tally:
    """Most of the time goes in waiting for pods to stop, so several kubelets share the seeds."""
    shares = [seeds[first::kubelets] for first in range(min(kubelets, len(seeds)))]
    with ThreadPoolExecutor(len(shares)) as pool:
        return sum(pool.map(lambda share: compare_in_turn(cluster, share, pods), shares), Tally())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--machines", type=int, default=28, help=f"{PODS_PER_MACHINE} pods each")
    parser.add_argument("--kubelets", type=int, default=4, help="how many run at once")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.machines)
    with Cluster() as cluster:
        cluster.install_manifests()
        tally = compare_on(cluster, seeds, PODS_PER_MACHINE, options.kubelets)
    print(tally, json.dumps(vars(tally), indent=2), sep="\n")
    return bool(tally.disagreements)


if __name__ == "__main__":
    sys.exit(main())
