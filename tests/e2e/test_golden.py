"""The JSON outputs that need a cluster, whole. UPDATE_GOLDEN=1 rewrites the files in tests/golden.

The others are in tests/cli/golden.rs.
"""

import json
import os
import re

import pytest

from lab import NODES, REPOSITORY, Cluster, container, numawatch, pod, pod_path, wait_until

DATA, GOLDEN = REPOSITORY / "tests/data", REPOSITORY / "tests/golden"
SNAPSHOT = DATA / "snapshot-v1-full.json"
VARYING = {
    r"\d{4}-\d\d-\d\dT[\d:.]+Z": "TIME",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "UID",
    r"127\.0\.0\.1:\d+": "ADDRESS",
    r'(?<="resourceVersion": ")\d+': "NUMBER",
    r'(?<="ServerVersion": ")[^"]+': "VERSION",
    r'(?<="version": ")\d+\.\d+\.\d[^"]*': "VERSION",
    r'(?<="TargetPort": )"?\d+"?': '"PORT"',
}


def running(saved):
    """A snapshot's pod, with the fields put back that the API server insists on."""
    containers, init = (
        [container(each["name"]) | each for each in saved["spec"].get(kind, [])]
        for kind in ("containers", "initContainers")
    )
    return pod(saved["metadata"]["name"], *containers, init=init, spec={"nodeName": "worker-0"})


@pytest.fixture(scope="module")
def replayed():
    """A cluster with the snapshot's Node, pods and object, and a Node that has no object."""
    text = SNAPSHOT.read_text()
    snapshot = json.loads(text)
    with Cluster() as cluster:
        cluster.install_crd()
        node = snapshot["node"]
        metadata = {key: node["metadata"][key] for key in ("name", "labels")}
        cluster.api.post(NODES, {"metadata": metadata, "status": node["status"]})
        cluster.api.patch(f"{NODES}/worker-0", {"spec": {"taints": None}})
        cluster.api.post(NODES, {"metadata": {"name": "worker-1"}})
        for saved in snapshot["pods"]:
            uid = cluster.api.create(running(saved))["metadata"]["uid"]
            text = text.replace(saved["metadata"]["uid"], uid)
            status = {"status": {"phase": "Running", "startTime": saved["status"]["startTime"]}}
            cluster.api.patch(f"{pod_path(saved['metadata']['name'])}/status", status)
        scanned = numawatch("scan", "--from", "-", "-o", "json", stdin=text)
        cluster.api.apply(json.loads(scanned.stdout))
        # The API server makes these in its own time, and the report has them.
        wait_until(lambda: cluster.api.find("/api/v1/namespaces/default/services/kubernetes"))
        wait_until(lambda: len(cluster.api.items("/api/v1/namespaces")) == 4)
        yield cluster


COMMANDS = {
    "top-cluster": ["top"],
    "fit-cluster": ["fit", "-A", DATA / "workloads.yaml"],
    "doctor-cluster": ["doctor", "cluster"],
    "report": ["report", "--zones"],
    "version-cluster": ["version"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_output_is_the_golden_file(replayed, name):
    flags = ("-o", "json", "--kubeconfig", replayed.kubeconfig)
    done = numawatch(*COMMANDS[name], *flags, check=False)
    assert done.returncode in (0, 1), done.stderr
    printed = done.stdout
    for pattern, placeholder in VARYING.items():
        printed = re.sub(pattern, placeholder, printed)

    file = GOLDEN / f"{name}.json"
    if os.environ.get("UPDATE_GOLDEN"):
        file.write_text(printed)
    assert printed == file.read_text()
