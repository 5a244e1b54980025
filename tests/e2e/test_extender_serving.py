"""The extender as a server: who may ask, what it makes of bad requests, and its safe defaults."""

import http.client
import json
import ssl

import pytest

from lab import NRTS, guaranteed, numawatch, pod, wait_equal, wait_until
from lab.access import user_with
from lab.pki import Authority
from lab.scheduler import Extender
from lab.verdicts import PODS, is_bound

PINNED = guaranteed("pinned", cpu=2)
PINNED["spec"]["containers"][0]["resources"]["requests"] = {"cpu": 2, "memory": "1Gi"}


@pytest.fixture
def start_extender(cluster, cleanup):
    def start(*flags):
        extender = cleanup.enter_context(Extender(cluster, *flags))
        extender.wait_until_ready()
        return extender

    return start


def refusals(extender, manifest, *nodes):
    reply = extender.filter(manifest, *nodes)
    assert not reply["Error"]
    refused = reply["FailedAndUnresolvableNodes"]
    assert sorted([*reply["NodeNames"], *refused]) == sorted(nodes)
    return refused


def test_each_kind_of_node_gets_its_safe_default(cluster, start_extender):
    extender, strict = start_extender(), start_extender("--strict")
    cluster.agent_token("new")
    kind = {"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology"}
    cluster.api.create(kind | {"metadata": {"name": "foreign"}, "zones": []})
    nodes = ("agentless", "new", "foreign")

    missing = {"new": "numawatch: the agent has published no NodeResourceTopology"}
    uncertain = {"foreign": "numawatch: the kubelet's verdict cannot be told"}
    wait_equal(lambda: refusals(strict, PINNED, *nodes), missing | uncertain)
    wait_equal(lambda: refusals(extender, PINNED, *nodes), missing)
    assert refusals(strict, pod("plain"), *nodes) == {}

    cluster.api.delete(NRTS)
    wait_equal(lambda: refusals(strict, PINNED, *nodes), missing)


def test_without_the_api_server_it_judges_nothing_and_passes_plain_pods(cluster, start_extender):
    extender = start_extender()

    cluster.apiserver.kill()

    extender.wait_until_ready(False)
    assert "not following" in extender.filter(PINNED, "any")["Error"]
    assert extender.filter(pod("plain"), "any")["NodeNames"] == ["any"]
    assert extender.get("/healthz")[0] == 200
    assert "numawatch_extender_assumed_pods" not in extender.metrics()
    cluster.start()
    extender.wait_until_ready()


def test_without_its_watch_it_binds_only_plain_pods(cluster, cleanup):
    no_watch = cleanup.enter_context(
        user_with(cluster, ["get", "create"], ["pods", "pods/binding"])
    )
    extender = cleanup.enter_context(Extender(cluster, f"--kubeconfig={no_watch}"))
    extender.wait_for_log("cannot follow the pods")

    assert extender.bind(cluster.api.create(pod("plain")), "any") == ""
    assert extender.bind(cluster.api.create(PINNED), "any") != ""
    bound = [each["metadata"]["name"] for each in cluster.api.items(PODS) if is_bound(each)]
    assert bound == ["plain"]


def test_a_bad_request_gets_its_cause_and_ends_nothing(start_extender):
    extender = start_extender()
    absurd = json.loads(json.dumps(PINNED).replace('"1Gi"', '"lots"'))
    bodies = {
        b"": "EOF",
        b"\xff\xfe{}": "expected value",
        b"{}": "missing field",
        b'{"Pod": null, "PodName": null}': "invalid type: null",
        b'{"Pod": {"spec": {"containers": ' + b"[" * 100_000: "request",
        json.dumps({"Pod": absurd, "PodName": 7}).encode(): "request",
    }
    for verb in ("filter", "prioritize", "bind", "preempt"):
        for body, cause in bodies.items():
            status, text = extender.post(verb, body)
            assert status == 400 and cause in json.loads(text)["Error"], (verb, body[:50], text)

    _, text = extender.post("filter", json.dumps({"Pod": PINNED, "Nodes": {"items": []}}).encode())
    assert "nodeCacheCapable: true" in json.loads(text)["Error"]
    oversized = http.client.HTTPConnection("127.0.0.1", extender.verbs_port)
    oversized.request("POST", "/filter", headers={"Content-Length": str(1 << 30)})
    assert oversized.getresponse().status == 413
    assert extender.get("/bind")[0] == 404, "the metrics' port must serve no verb"
    assert extender.filter(PINNED, "any")["NodeNames"] == ["any"]


def test_off_loopback_it_demands_a_client_certificate(cluster, start_extender, tmp_path):
    refused = numawatch("extender", "--listen=:9120", check=False)
    assert refused.returncode == 2 and "--client-ca" in refused.stderr

    (tmp_path / "other").mkdir()
    authority, other = Authority(tmp_path), Authority(tmp_path / "other")
    server = authority.issue("server", "/CN=extender", ("127.0.0.1",))
    flags = [f"--tls-cert={server.certificate}", f"--tls-key={server.key}"]
    extender = start_extender(*flags, f"--client-ca={authority.certificate}")

    def status(client):
        context = ssl.create_default_context(cafile=authority.certificate)
        if client:
            context.load_cert_chain(*client)
        connection = http.client.HTTPSConnection("127.0.0.1", extender.verbs_port, context=context)
        try:
            connection.request("POST", "/filter", json.dumps({"Pod": PINNED, "NodeNames": []}))
            return connection.getresponse().status
        except OSError:
            return None

    scheduler = authority.issue("scheduler", "/CN=scheduler")
    assert wait_until(lambda: status(scheduler)) == 200
    assert status(None) is None
    assert status(other.issue("stranger", "/CN=scheduler")) is None
