"""The product under each peer's command name, arguments, mounts and rights."""

import json
import re
import socket
import ssl
from dataclasses import replace
from datetime import datetime
from functools import partial

import grpc
import pytest

from lab import (
    NIC,
    NRTS,
    attributes,
    available,
    figures,
    guaranteed,
    numawatch,
    wait_equal,
    wait_until,
)
from lab.oracle import FINGERPRINT, content, fingerprint, truth
from lab.peers import (
    NFD_0_18,
    NFD_CONFIG,
    NFD_MASTER,
    NFD_WITHOUT_STATE,
    NRT,
    RTE_CONFIG,
    RTE_ON_KUBERNETES,
    RTE_ON_OPENSHIFT,
    RTE_POLICY,
    RTE_UPSTREAM,
)

ALL_PODS = "nodeTopologyPodsFingerprintMethod", "all"
NO_POD_LIST = "listing pods is forbidden"
NO_CHECKPOINTS = "checkpoints cannot be read"
NO_OBJECT_WATCH = "watching noderesourcetopologies is forbidden"
NO_OBJECT_LIST = "listing noderesourcetopologies is forbidden"
NO_NODE_WATCH = "watching nodes is forbidden"
NO_PATCH = "patching noderesourcetopologies is forbidden"
LOSSES = (NO_POD_LIST, NO_CHECKPOINTS, NO_OBJECT_WATCH, NO_OBJECT_LIST, NO_NODE_WATCH)


def wait_for_true_object(exporter):
    def check():
        nrt, wanted = exporter.node.nrt(), truth(exporter.node)
        if ALL_PODS in attributes(nrt).items():
            everyone = (name.split("/") for name in exporter.node.listed())
            wanted = wanted._replace(fingerprint=fingerprint(everyone))
        assert content(nrt) == wanted
        return nrt

    return exporter.process.wait_until(check, "a true object")


def peers_object(name):
    """All that either peer can leave behind, and something of a third party's."""
    stale = {"name": "example.com/gone", "capacity": "1k", "allocatable": "1k", "available": "1"}
    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {
            "name": name,
            "labels": {"team": "ran"},
            "annotations": {"k8stopoawareschedwg/rte-update": "periodic"},
        },
        "topologyPolicies": ["None"],
        "attributes": [{"name": "cpu_atom", "value": "0-3"}],
        "zones": [{"name": "node-7", "type": "Node", "resources": [stale]}],
    }


@pytest.mark.parametrize(
    ("setup", "owner", "losses"),
    [
        (RTE_ON_OPENSHIFT, None, {NO_POD_LIST, NO_OBJECT_WATCH, NO_CHECKPOINTS}),
        (RTE_ON_KUBERNETES, None, {NO_POD_LIST, NO_OBJECT_WATCH}),
        (RTE_UPSTREAM, "Node", {NO_POD_LIST, NO_OBJECT_WATCH, NO_CHECKPOINTS}),
        (NFD_0_18, "Namespace", {NO_POD_LIST, NO_OBJECT_LIST, NO_NODE_WATCH}),
        (NFD_MASTER, "Namespace", {NO_OBJECT_LIST, NO_NODE_WATCH}),
        (NFD_WITHOUT_STATE, "Namespace", {*LOSSES} - {NO_OBJECT_WATCH}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_it_takes_over_follows_pods_and_says_once_what_it_lost(
    cluster, kubelet, start_exporter, setup, owner, losses
):
    cluster.api.create(peers_object(kubelet.name))
    exporter = start_exporter(kubelet, setup)

    wait_for_true_object(exporter)
    wait_equal(lambda: attributes(kubelet.nrt()).get("topologyManagerPolicy"), "single-numa-node")
    nrt = kubelet.nrt()
    assert not re.search("cpu_atom|rte-update|topologyPolicies", json.dumps(nrt))
    assert nrt["metadata"]["labels"] == {"team": "ran"}
    owners = [each["kind"] for each in nrt["metadata"].get("ownerReferences", [])]
    assert owners == ([owner] if owner else [])

    kubelet.run(guaranteed("db", cpu=4, extra={NIC: 1}))
    assert available(wait_for_true_object(exporter)) == [3, 8]
    cluster.api.delete(f"{NRTS}/{kubelet.name}")
    kubelet.delete("db", grace=0)
    assert available(wait_for_true_object(exporter)) == [7, 8]

    wait_equal(lambda: exporter.conditions().get("Ready"), "True")
    assert exporter.get("/healthz")[0] == 200
    assert not exporter.complaints("cannot ask the kubelet")
    wait_until(lambda: len(exporter.log_lines('(lost|regained)="configz"')) % 2 == 0, "configz")
    said = {loss: len(exporter.log_lines(loss)) for loss in LOSSES}
    assert said == {loss: int(loss in losses) for loss in LOSSES}


def test_without_watch_or_patch_it_says_so_and_recreates_an_object_that_no_list_ever_showed(
    cluster, kubelet, start_exporter
):
    exporter = start_exporter(kubelet, RTE_ON_KUBERNETES)
    wait_for_true_object(exporter)
    kubelet.run(guaranteed("db"))
    deleted = wait_for_true_object(exporter)["metadata"]["uid"]

    cluster.api.delete(f"{NRTS}/{kubelet.name}")

    assert wait_for_true_object(exporter)["metadata"]["uid"] != deleted
    assert len(exporter.log_lines(NO_PATCH)) == 1


def test_rte_s_conditions_and_metrics_follow_failures_and_recover(kubelet, start_exporter):
    exporter = start_exporter(kubelet, RTE_UPSTREAM)
    fetched, updated = RTE_UPSTREAM.gates
    wait_equal(lambda: exporter.conditions().get("Ready"), "True")
    kubelet.run(guaranteed("db"))
    good = content(wait_for_true_object(exporter))

    kubelet.process.kill()
    wait_equal(lambda: exporter.conditions()[fetched], "ScanFailed")
    assert content(kubelet.nrt()) == good
    kubelet.start()
    wait_equal(lambda: exporter.conditions()[fetched], "True")

    exporter.grant({**RTE_UPSTREAM.rights, NRT: "get list"})
    kubelet.run(guaranteed("cache"))
    wait_equal(lambda: exporter.conditions()[updated], "UpdateFailed")
    exporter.grant(RTE_UPSTREAM.rights)
    wait_equal(lambda: exporter.conditions()[updated], "True")

    for name, labels in [
        ("rte_noderesourcetopology_writes_total", {"operation": "create", "trigger": "reactive"}),
        ("rte_noderesourcetopology_writes_total", {"operation": "update"}),
        ("rte_podresource_api_call_failures_total", {"function_name": "list"}),
        ("rte_noderesourcetopology_patch_failures_total", {"trigger": "send_patch"}),
        ("rte_noderesourcetopology_patch_size_ratio_count", {}),
    ]:
        assert exporter.metric(name, node=kubelet.name, **labels) > 0, name
    # A gauge of the last gap alone. Once the node is quiet, that is the one-second poll.
    gap = partial(exporter.metric, "rte_wakeup_delay_milliseconds", node=kubelet.name)
    wait_until(lambda: 1000 <= gap(trigger="periodic") < 2000, "a gap of one poll")
    assert exporter.process.stop() == 0


def test_rte_s_exclude_lists_notify_file_and_status_dumps(cluster, kubelet, start_exporter):
    lists = f"resourceExclude: {{{kubelet.name}: [{NIC}], elsewhere: [cpu]}}\n"
    lists += "podExclude: [{namespacePattern: 'def*', namePattern: 'hidden-*'}]\n"
    setup = RTE_ON_KUBERNETES.plus(
        "--notify-file=/run/rte/hooks/notify",
        "--pods-fingerprint-status-file=/run/rte/status.json",
        "--expose-timing",
        "--patch-resync=3",
        files={RTE_CONFIG: RTE_POLICY + lists},
    )
    # With pods to watch it has no need of its one-second poll, so a scan can be traced to a touch.
    rights = {**setup.rights, "pods": "list watch"}
    setup = replace(setup, name="rte-watching", rights=rights)
    exporter = start_exporter(kubelet, setup.plus(NUMAWATCH_POLL_INTERVAL="1h"))
    exporter.wait_for_nrt()
    kubelet.run(guaranteed("hidden-1", cpu=1), guaranteed("db", cpu=2))

    wanted = fingerprint([("default", "db")])
    wait_equal(lambda: attributes(kubelet.nrt())[FINGERPRINT], wanted)
    nrt = kubelet.nrt()
    assert available(nrt) == [5, 8] and NIC not in figures(nrt)["node-0"]
    assert "k8stopoawareschedwg/sleep-duration" in nrt["metadata"]["annotations"]
    assert exporter.times_logged("--patch-resync has no effect") == 1

    exporter.wait_for_quiet()
    record = json.loads(exporter.file("/run/rte/status.json").read_text())
    *earlier, last = json.loads(exporter.file(f"/run/pfpstatus/{kubelet.name}").read_text())
    assert datetime.fromisoformat(last.pop("recordTime")) and last == record
    assert record["fingerprintComputed"] == wanted
    assert [each["fingerprintComputed"] for each in earlier] == [fingerprint([])]

    scans = exporter.metric("numawatch_scans_total")
    exporter.file("/run/rte/hooks/notify").touch()
    wait_until(lambda: exporter.metric("numawatch_scans_total") > scans, "a scan")


def handshake(exporter, most=ssl.TLSVersion.TLSv1_3):
    """The server's name and the cipher suite, verified against the cluster's authority."""
    context = ssl.create_default_context(cafile=exporter.node.cluster.authority.certificate)
    context.maximum_version = most
    with (
        socket.create_connection(("127.0.0.1", exporter.port)) as plain,
        context.wrap_socket(plain, server_hostname="localhost") as secure,
    ):
        return secure.getpeercert()["subject"][0][0][1], secure.cipher()[0]


def test_rte_s_tls_options_and_a_renewed_certificate(cluster, kubelet, start_exporter):
    suites = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_RSA_WITH_AES_128_CBC_SHA"
    narrowed = RTE_ON_OPENSHIFT.plus(f"--metrics-tls-cipher-suites={suites}")
    with start_exporter(kubelet, narrowed) as exporter:
        exporter.wait_until_ready()
        assert exporter.times_logged("self-signed") == 1
        assert exporter.times_logged("not served: TLS_RSA_WITH_AES_128_CBC_SHA") == 1
        for name in ("first", "renewed"):
            exporter.install_certificate(name)
            served = handshake(exporter, ssl.TLSVersion.TLSv1_2)
            assert served == (name, "ECDHE-ECDSA-AES128-GCM-SHA256")
        exporter.file("/etc/secrets/rte/tls.key").write_text("halfway")
        assert handshake(exporter)[0] == "renewed"

    strict = RTE_ON_OPENSHIFT.plus(
        "--metrics-tls-min-version=VersionTLS13",
        "--metrics-want-cli-auth",
        SSL_CERT_FILE="/var/run/secrets/kubernetes.io/serviceaccount/ca.crt",
    )
    exporter = start_exporter(kubelet, strict)
    exporter.install_certificate("strict")
    exporter.wait_for_log("serving metrics")
    with pytest.raises(ssl.SSLError, match=r"PROTOCOL_VERSION|HANDSHAKE_FAILURE"):
        handshake(exporter, ssl.TLSVersion.TLSv1_2)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        exporter.get("/metrics")
    exporter.tls.load_cert_chain(*cluster.authority.issue("prometheus", "/CN=prometheus"))
    wait_until(lambda: "rte_operation_delay_milliseconds{" in exporter.get("/metrics")[1])


def test_nfd_s_options_and_a_restart_that_kills_its_socket_file(start_kubelet, start_exporter):
    kubelet = start_kubelet(flags=["--topology-manager-policy=restricted"])
    lists = {NFD_CONFIG: "excludeList:\n  '*': [hugepages-2Mi]\n"}
    exporter = start_exporter(kubelet, NFD_MASTER.plus("-grpc-health=8082", files=lists))
    assert list(figures(exporter.wait_for_nrt())["node-0"]) == ["cpu", "memory", NIC]
    wait_equal(lambda: attributes(kubelet.nrt()).get("topologyManagerPolicy"), "restricted")
    unaided = start_exporter(kubelet, NFD_WITHOUT_STATE.plus("-no-publish", "-port=8081"))
    unaided.wait_for_log('"kind":"NodeResourceTopology"')

    kubelet.restart({"topologyManagerScope": "pod"})
    kubelet.run(guaranteed("db", cpu=4))

    wait_equal(lambda: available(kubelet.nrt()), [3, 8])
    wait_equal(lambda: attributes(kubelet.nrt())["topologyManagerScope"], "pod")
    assert exporter.metric("nfd_topology_updater_scan_errors_total") > 0
    assert exporter.metric("nfd_topology_updater_build_info") > 1e9
    with grpc.insecure_channel("127.0.0.1:8082") as channel:
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
    wait_until(lambda: not unaided.process.running, "the one with only the dead socket to exit")
    assert unaided.process.stop() == 2 and "replaced the socket" in unaided.log()


def test_diff_explains_a_stale_object_and_writes_nothing(cluster, kubelet, start_exporter):
    def diff(*flags):
        where = [*kubelet.flags, "--kubeconfig", cluster.kubeconfig]
        return numawatch("scan", *where, "--diff", *flags, check=False)

    assert "no NodeResourceTopology named worker-0" in diff().stderr
    kubelet.run(guaranteed("old", cpu=1))
    once = start_exporter(kubelet, RTE_ON_OPENSHIFT.plus("--oneshot"))
    wait_until(lambda: not once.process.running, "the one-shot run to end")
    assert (once.process.stop(), diff().returncode) == (0, 0)

    published = kubelet.nrt()
    kubelet.run(guaranteed("new", cpu=4))
    found = diff("-o", "json")

    differences = json.loads(found.stdout)["differences"]
    (cpu,) = (each for each in differences if each.get("resource") == "cpu")
    assert (found.returncode, cpu["zone"], cpu["ours"], cpu["published"]) == (1, "node-0", 2, 6)
    assert cpu["reason"].startswith("it lacks default/new")
    saved = kubelet.root / "saved.yaml"
    saved.write_text(cluster.kubectl("get", "noderesourcetopologies", "-o", "yaml").stdout)
    assert diff(saved, "-o", "json").stdout == found.stdout
    assert kubelet.nrt() == published
