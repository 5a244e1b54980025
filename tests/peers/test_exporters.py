"""The real RTE and NFD against the product, each in the pod that the peer's manifests give it.

NUMAWATCH_RTE=PROGRAM NUMAWATCH_NFD=PROGRAM tests/run e2e tests/peers/test_exporters.py
"""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from lab import (
    GIB,
    MIB,
    NIC,
    NRTS,
    Machine,
    attributes,
    available,
    container,
    figures,
    guaranteed,
    numawatch,
    numawatch_binary,
    pod,
    run,
    wait_equal,
    wait_until,
)
from lab.oracle import truth
from lab.peers import NFD_0_18, RTE_CONFIG, RTE_ON_KUBERNETES, RTE_ON_OPENSHIFT, RTE_POLICY

RTE = RTE_ON_OPENSHIFT.plus("--sleep-interval=1s")
NFD = NFD_0_18.plus("-sleep-interval=1s")
PEERS = pytest.mark.parametrize("setup", [RTE, NFD], ids=["rte", "nfd"])
DIGEST = "numawatch.io/digest"
PLACEMENT = "topology.node.k8s.io/numaplacement"


def real(setup):
    variable = "NUMAWATCH_RTE" if "resource-topology" in setup.command else "NUMAWATCH_NFD"
    assert os.environ.get(variable), f"set {variable} to the peer's program"
    return Path(os.environ[variable]).resolve()


def substance(nrt):
    """All that the scheduler reads, in a form that ignores order and the spelling of amounts."""

    def read(holder):
        wanted = ("nodeTopologyPods", PLACEMENT, "topologyManagerScope", "topologyManagerPolicy")
        return {key: text for key, text in attributes(holder).items() if key.startswith(wanted)}

    zones = {
        zone["name"]: (zone["type"], {c["name"]: c["value"] for c in zone["costs"]}, read(zone))
        for zone in nrt["zones"]
    }
    return figures(nrt), zones, {"nodeTopologyPodsFingerprintMethod": "all"} | read(nrt)


def diff(kubelet):
    flags = [*kubelet.flags, "--kubeconfig", kubelet.cluster.kubeconfig, "-o", "json"]
    return json.loads(numawatch("scan", "--diff", *flags, check=False).stdout)["differences"]


def remove_object(kubelet):
    kubelet.api.delete(f"{NRTS}/{kubelet.name}")


def published_by_peer(kubelet, start_exporter, setup):
    """The peer's object for the node as it is now."""
    remove_object(kubelet)
    with start_exporter(kubelet, setup, real(setup)) as peer:
        return peer.wait_for_nrt()


def ordinary_pods():
    whole = {"cpu": 1, "memory": "512Mi"}
    return [
        guaranteed("db", cpu=4, memory="4Gi", extra={NIC: 1, "hugepages-2Mi": "256Mi"}),
        guaranteed("cache", cpu=6, memory="1500M"),
        guaranteed("fractional", cpu="500m"),
        pod("pair", container("a", whole), init=[container("proxy", whole, sidecar=True)]),
        pod("burstable", container("app", {NIC: 1}, requests={"cpu": 1})),
        pod("best-effort"),
    ]


@PEERS
@pytest.mark.parametrize(
    "machine",
    [
        Machine.uniform(hugepages={2 * MIB: 512}),
        Machine.uniform(1, cpus=16, hugepages={2 * MIB: 512}),
        Machine.uniform(4, threads=2, hugepages={2 * MIB: 512, GIB: 2}, zones_per_socket=2),
    ],
    ids=["two-zones", "one-zone", "four-zones-smt"],
)
def test_on_ordinary_nodes_the_objects_are_equal(start_kubelet, start_exporter, setup, machine):
    kubelet = start_kubelet(machine)
    kubelet.run(*ordinary_pods())
    theirs = published_by_peer(kubelet, start_exporter, setup)
    assert diff(kubelet) == []

    exporter = start_exporter(kubelet, setup)

    exporter.process.wait_until(lambda: DIGEST in json.dumps(kubelet.nrt()), "our object")
    assert substance(kubelet.nrt()) == substance(theirs)
    assert figures(theirs) == truth(kubelet).figures


@PEERS
def test_we_take_the_object_over_and_the_peer_takes_it_back(kubelet, start_exporter, setup):
    kubelet.run(guaranteed("first", cpu=2))
    timed = setup.plus("--expose-timing") if setup is RTE else setup
    uid = published_by_peer(kubelet, start_exporter, timed)["metadata"]["uid"]

    with start_exporter(kubelet, setup):
        kubelet.run(guaranteed("second", cpu=6))
        wait_equal(lambda: available(kubelet.nrt()), [5, 2])
        taken = kubelet.nrt()
    assert not re.search("k8stopoawareschedwg|topologyPolicies", json.dumps(taken))

    with start_exporter(kubelet, setup, real(setup)):
        kubelet.delete("second", grace=0)
        wait_equal(lambda: available(kubelet.nrt()), [5, 8])
        wait_equal(lambda: diff(kubelet), [])
        returned = kubelet.nrt()
    assert taken["metadata"]["uid"] == returned["metadata"]["uid"] == uid
    assert taken["metadata"].get("ownerReferences") == returned["metadata"].get("ownerReferences")
    assert substance(returned) == substance(published_by_peer(kubelet, start_exporter, setup))

    remove_object(kubelet)
    with start_exporter(kubelet, setup):
        kubelet.run(guaranteed("second", cpu=6))
        wait_equal(lambda: available(kubelet.nrt()), [5, 2])
    for part in ("attributes", "zones"):
        assert taken[part] == kubelet.nrt()[part]
    assert taken["metadata"]["annotations"] == kubelet.nrt()["metadata"]["annotations"]


def with_init_container(kubelet):
    small, large = ({"cpu": count, "memory": "1Gi"} for count in (1, 4))
    kubelet.run(pod("job", container("app", small), init=[container("i", large, run_seconds=0)]))


def with_wide_block(kubelet):
    kubelet.run(guaranteed("big", cpu=1, memory="20Gi"))


CASES = {
    "init-container": (None, {}, with_init_container, "beyond its running containers"),
    "wide-block": (None, {"topologyManagerPolicy": "best-effort"}, with_wide_block, "RTE charges"),
    "memory-manager-off": (None, {"memoryManagerPolicy": None}, None, "memory manager is off"),
    "cpu-manager-off": (None, {"cpuManagerPolicy": None}, None, "CPU manager is off"),
    "id-gaps": (Machine.uniform([0, 8]), {}, None, "IDs have gaps"),
}


@PEERS
@pytest.mark.parametrize("case", CASES)
def test_diff_explains_each_deliberate_difference(start_kubelet, start_exporter, setup, case):
    machine, config, load, reason = CASES[case]
    kubelet = start_kubelet(machine or Machine.uniform(), config)
    if load:
        load(kubelet)
    if (setup, case) == (RTE, "id-gaps"):
        peer = start_exporter(kubelet, setup, real(setup))
        wait_until(lambda: "nil pointer dereference" in peer.log(), "RTE to crash")
        return
    if setup is RTE:
        policy = RTE_POLICY.replace("single-numa-node", kubelet.config["topologyManagerPolicy"])
        setup = setup.plus(files={RTE_CONFIG: policy})
    published_by_peer(kubelet, start_exporter, setup)

    differences = diff(kubelet)

    if (setup, case) == (NFD, "wide-block"):
        assert differences == []
    else:
        assert differences and all(reason in each["reason"] for each in differences), differences


def test_the_operators_rte_ignores_the_kubelets_file_and_we_read_it(kubelet, start_exporter):
    theirs = published_by_peer(kubelet, start_exporter, RTE_ON_KUBERNETES)
    assert attributes(theirs)["topologyManagerPolicy"] == "none"

    start_exporter(kubelet, RTE_ON_KUBERNETES)

    wait_equal(lambda: attributes(kubelet.nrt())["topologyManagerPolicy"], "single-numa-node")


def test_rte_s_exclude_lists_and_history_give_the_same_results(kubelet, start_exporter):
    lists = f"resourceExclude: {{'*': [hugepages-2Mi], worker-0: [memory], other: [{NIC}]}}\n"
    lists += "podExclude: [{namespacePattern: 'def*', namePattern: '[^d]a*e'}]\n"
    setup = RTE.plus(files={RTE_CONFIG: RTE_POLICY + lists})
    kubelet.run(*ordinary_pods())

    def results(program):
        with start_exporter(kubelet, setup, program) as exporter:
            history = exporter.file("/run/pfpstatus/worker-0")
            exporter.process.wait_until(history.exists, "the history")
            exporter.process.wait_until(
                lambda: exporter.conditions().get("Ready") == "True", "Ready"
            )
            wait_until(lambda: (DIGEST in json.dumps(kubelet.nrt())) == (program is None))
            record = json.loads(history.read_text())[-1]
        record["pods"].sort(key=str)
        return substance(kubelet.nrt()), record | {"recordTime": "recordTime" in record}

    theirs = results(real(setup))
    assert results(None) == theirs
    assert "cache" not in str(theirs[1]) and "db" in str(theirs[1])


@PEERS
def test_the_peers_metrics_have_the_same_names_and_labels(kubelet, start_exporter, setup):
    def series(program):
        with start_exporter(kubelet, setup, program) as exporter:
            exporter.wait_for_nrt()
            kubelet.run(guaranteed("db", cpu=4))
            wait_equal(lambda: available(kubelet.nrt()), [3, 8])
            kubelet.delete("db", grace=0)
            wait_equal(lambda: available(kubelet.nrt()), [7, 8])
            samples = [name for name in exporter.metrics() if name.startswith(("rte_", "nfd_"))]
        remove_object(kubelet)
        return {(name.split("{")[0], *sorted(re.findall(r"(\w+)=", name))) for name in samples}

    ours, theirs = series(None), series(real(setup))

    # Under these rights each of RTE's patches fails, and none of our writes does.
    assert ours == {each for each in theirs if "patch_failures" not in each[0]}


@PEERS
def test_every_flag_of_the_peer_is_accepted(tmp_path, setup):
    stand_in = tmp_path / Path(setup.command).name
    stand_in.symlink_to(numawatch_binary())
    flags = re.findall(r"^  (-\S+)", run(real(setup), "-h").stderr, re.MULTILINE)

    assert len(flags) > 20
    assert "numawatch" in run(stand_in, *(f"{flag}=0" for flag in flags), "-version").stdout


def test_rte_s_configuration_dump_is_the_same(kubelet, start_exporter):
    files = {
        "/etc/rte/daemon/config.yaml": "global: {verbose: 3}\ntopologyExporter: {metricsPort: 0}",
        "/etc/rte/daemon/config.yaml.d/9.yaml": "resourceMonitor: {namespace: ran}",
        RTE_CONFIG: RTE_POLICY + "podExclude: [{namespacePattern: a, namePattern: b}]",
    }
    setup = RTE.plus("--dump-config=.andexit", files=files, METRICS_PORT="9000")

    def dump(program):
        exporter = start_exporter(kubelet, setup, program)
        wait_until(lambda: not exporter.process.running, "the dump")
        found = yaml.safe_load(re.search(r"(?ms)^global:.*", exporter.log())[0])
        del found["topologyExporter"]["referenceContainer"]
        return found

    assert dump(None) == dump(real(setup))
