"""The agent has its pods in protobuf, and the commands have them in JSON. The two must agree."""

import json
import urllib.request

from lab import NIC, container, free_port, numawatch, pod, pod_path, wait_equal
from lab.faults import forbidding

SMALL = {"cpu": "100m", "memory": "64Mi"}


def create_pod_with_every_field_read(node, name):
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "o", "uid": "u", "controller": True}
    metadata = {
        "labels": {"numawatch.io/label": "kept", "other": "dropped"},
        "annotations": {"numawatch.io/note": "é\n", "other": "x" * 100_000},
        "ownerReferences": [owner],
        "finalizers": ["example.com/wait"],
    }
    spec = {
        "nodeName": node.name,
        "runtimeClassName": "heavy",
        "priorityClassName": "system-node-critical",
        "terminationGracePeriodSeconds": 77,
        "resources": {"limits": {"cpu": 4}},
        "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}],
    }
    app = container("app", {"cpu": "1.5", "memory": "1e9", NIC: 1}, requests=SMALL)
    init = [container("setup", SMALL), container("proxy", SMALL, sidecar=True)]
    node.api.create(pod(name, app, init=init, metadata=metadata, spec=spec))

    def ran(name):
        return {"name": name, "containerID": f"lab://{name}", "image": "i", "imageID": "i"}

    resizing = {"allocatedResources": {"cpu": 1}, "resources": {"requests": {"cpu": 2}}}
    status = {
        "phase": "Failed",
        "reason": "Evicted",
        "startTime": "2025-01-02T03:04:05Z",
        "containerStatuses": [ran("app") | resizing],
        "initContainerStatuses": [ran("setup"), ran("proxy")],
    }
    node.api.patch(f"{pod_path(name)}/status", {"status": status})
    node.api.delete(pod_path(name))


def test_listed_and_watched_pods_equal_those_read_as_json(cluster, scripted, start_agent, cleanup):
    heavy = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"}}
    cluster.api.apply(heavy | {"handler": "heavy", "overhead": {"podFixed": SMALL}})
    released = {"metadata": {"finalizers": None}}
    create_pod_with_every_field_read(scripted, "listed")
    cleanup.callback(cluster.api.patch, pod_path("listed"), released)
    detail = f"127.0.0.1:{free_port()}"
    start_agent(scripted, "--detail-listen", detail).wait_until_ready()
    create_pod_with_every_field_read(scripted, "watched")
    cleanup.callback(cluster.api.patch, pod_path("watched"), released)

    captured = numawatch("capture", *scripted.flags, "--kubeconfig", cluster.kubeconfig).stdout
    from_json = json.loads(captured)["pods"]

    def agents_pods():
        with urllib.request.urlopen(f"http://{detail}/snapshot") as reply:
            return json.load(reply)["pods"]

    wait_equal(agents_pods, from_json)
    assert [len(from_json[1][part]) for part in ("metadata", "spec", "status")] == [8, 8, 6]
    assert len(from_json[1]["status"]["containerStatuses"][0]) == 4


def test_a_refusal_in_protobuf_is_logged_in_words(cluster, scripted, start_agent):
    agent = start_agent(scripted)
    agent.wait_until_ready()

    with forbidding(cluster, keep=["get", "watch"]):
        cluster.restart()
        agent.wait_for_log(r'WARN pods is forbidden: User ".*" cannot list .* \(HTTP 403\)')
