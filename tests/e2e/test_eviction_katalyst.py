"""The Katalyst plugins, called by Go's gRPC client with pods as the API server encodes them."""

import base64
import json
import ssl
from urllib.request import Request, urlopen

import pytest
from google.protobuf.any_pb2 import Any

from lab import GIB, REPOSITORY, guaranteed, pod_path, run, wait_equal, wait_until
from lab.chart import tool
from lab.lending import RECLAIMED_MEMORY, SHORT_TIMERS, Usage, reclaimed

NODE_PLUGIN = "reclaimed-resource-pressure-eviction-plugin"
ZONE_PLUGIN = "reclaimed-numa-resource-pressure-eviction-plugin"
REGISTRATION, EVICTION = "pluginregistration.Registration", "evictionplugin.v1alpha1.EvictionPlugin"
PROTOS = ["-import-path", REPOSITORY / "proto/katalyst"]
PROTOS += ["-proto", "eviction.proto", "-proto", "registration.proto"]
ZONE_1 = f"zone1|{RECLAIMED_MEMORY}"


def call(socket, method, request=None, authority=None):
    """Katalyst's client sends the socket's path as `:authority`."""
    target = ["-plaintext", "-authority", authority or socket, "-d", "@", f"unix://{socket}"]
    done = run(tool("grpcurl"), *PROTOS, *target, method, stdin=json.dumps(request or {}))
    return json.loads(done.stdout)


def encoded(cluster, name):
    accept = {"Accept": "application/vnd.kubernetes.protobuf"}
    headers = accept | {"Authorization": f"Bearer {cluster.admin_token}"}
    tls = ssl.create_default_context(cafile=cluster.authority.certificate)
    with urlopen(Request(cluster.url + pod_path(name), headers=headers), context=tls) as reply:
        # After a magic number comes an envelope whose first two fields are shaped like `Any`.
        envelope = Any.FromString(reply.read().removeprefix(b"k8s\0"))
    return base64.b64encode(envelope.value).decode()


@pytest.fixture
def folder(kubelet):
    (kubelet.root / "socks").mkdir()
    return kubelet.root / "socks"


def test_katalyst_can_register_the_plugins_and_get_a_victim(kubelet, start_agent, folder):
    usage, zones = Usage(kubelet), {"largest": (6, 0), "big": (0, 3), "small": (0, 2)}
    kubelet.run(*map(reclaimed, zones), guaranteed("owner", cpu=8, memory="11Gi"))
    for name, gibibytes in zones.items():
        usage.set(name, *gibibytes)
    flags = ["--katalyst-plugin-dir", folder, *usage.flags, *SHORT_TIMERS]
    agent = start_agent(kubelet, "--eviction=enforce", *flags)
    node, numa = (folder / f"{name}.sock" for name in (NODE_PLUGIN, ZONE_PLUGIN))
    wait_until(numa.exists)
    pods = {name: encoded(kubelet.cluster, name) for name in ("owner", *zones)}
    active = {"activePods": list(pods.values())}
    top = active | {"topN": 1, "evictionScope": ZONE_1}

    for socket, authority in ((node, "localhost"), (numa, None)):
        assert call(socket, f"{REGISTRATION}/GetInfo", authority=authority) == {
            "type": "EvictionPlugin",
            "name": socket.stem,
            "supportedVersions": ["v1alpha1"],
        }
    assert call(numa, f"{EVICTION}/GetToken") == {}
    call(numa, f"{REGISTRATION}/NotifyRegistrationStatus", {"pluginRegistered": True})
    agent.wait_for_log(f"Katalyst registered {ZONE_PLUGIN}")

    assert wait_until(lambda: call(numa, f"{EVICTION}/ThresholdMet", active)) == {
        "thresholdValue": pytest.approx(3.84 * GIB),
        "observedValue": 5 * GIB,
        "thresholdOperator": "GREATER_THAN",
        "metType": "HARD_MET",
        "evictionScope": ZONE_1,
        "gracePeriodSeconds": "1",
    }
    assert call(node, f"{EVICTION}/ThresholdMet", active) == {}
    assert call(numa, f"{EVICTION}/GetEvictPods", active) == {}
    assert call(numa, f"{EVICTION}/GetTopEvictionPods", top) == {
        "targetPods": [pods["big"]],
        "deletionOptions": {"gracePeriodSeconds": "5"},
    }
    with pytest.raises(RuntimeError, match="write it like zone0"):
        call(numa, f"{EVICTION}/GetTopEvictionPods", top | {"evictionScope": "1|memory"})
    with pytest.raises(RuntimeError, match=r"active_pods\[0\] is not a Pod"):
        call(numa, f"{EVICTION}/ThresholdMet", {"activePods": ["/w=="]})

    kubelet.api.patch(pod_path("big"), {"metadata": {"labels": {"numawatch.io/never-evict": ""}}})
    top["activePods"] = [encoded(kubelet.cluster, name) for name in ("big", "small")]
    assert call(numa, f"{EVICTION}/GetTopEvictionPods", top)["targetPods"] == top["activePods"][1:]
    assert not [each for each in kubelet.cluster.requests() if "/eviction" in each.uri]

    numa.unlink()
    wait_until(numa.exists, "the socket to come back")
    assert agent.process.stop() == 0
    assert list(folder.iterdir()) == []

    agent = start_agent(kubelet, "--eviction=dry-run", *flags)
    wait_until(lambda: numa.exists() and call(numa, f"{EVICTION}/ThresholdMet", active))
    assert call(numa, f"{EVICTION}/GetTopEvictionPods", top) == {}
    agent.wait_for_log("would name default/small")

    kubelet.process.kill()
    wait_equal(lambda: call(numa, f"{EVICTION}/ThresholdMet", active), {})
