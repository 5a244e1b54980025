"""`fit` as its users run it: on a node, on a snapshot and on a cluster."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import yaml

from lab import (
    Agent,
    Cluster,
    Json,
    Kubelet,
    available,
    guaranteed,
    numawatch,
    wait_equal,
)
from lab.access import user_with
from lab.fit import fit_as_json
from lab.kubelet import UNALIGNED

NO_SUCH_NODE = 'there is no node "wroker-0"; `kubectl get nodes` lists them'
HELM_OUTPUT = """\
---
# Source: shop/templates/service.yaml
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  template:
    spec:
      containers:
        - name: app
          resources:
            limits: &size {cpu: 3, memory: 1G}  # whole CPUs
            requests: *size
"""


def fit(manifest: Json | str, *flags: str | Path) -> tuple[int, str]:
    text = manifest if isinstance(manifest, str) else yaml.safe_dump(manifest)
    done = numawatch("fit", "-", *flags, stdin=text, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture(scope="class")
def node(shared_cluster: Cluster) -> Iterator[Kubelet]:
    """Zone 0 has 3 CPUs free, and zone 1 has 4."""
    shared_cluster.reset()
    shared_cluster.install_manifests()
    with Kubelet(shared_cluster) as kubelet, Agent(kubelet):
        kubelet.run(guaranteed("cache-0", cpu=4), guaranteed("db-0", cpu=4))
        kubelet.wait_for_agent_pod()
        wait_equal(lambda: available(kubelet.nrt(), "cpu"), [3, 4])
        yield kubelet


@pytest.fixture
def in_cluster(node: Kubelet) -> list[str | Path]:
    return ["--kubeconfig", node.cluster.kubeconfig]


class TestOnABusyNode:
    def test_a_refusal_has_its_cause_and_what_would_fit(
        self, node: Kubelet, in_cluster: list[str | Path]
    ) -> None:
        assert fit(guaranteed("big", cpu=6), *node.flags, *in_cluster) == (
            1,
            "Workload:    Pod big\n"
            "Node:        worker-0 (single-numa-node policy, container scope)\n"
            f"Verdict:     refused with {UNALIGNED}\n"
            "Cause:       container app needs 6 CPUs in one zone; "
            "node-0 has 3 free (cache-0 holds 4), node-1 has 4 (db-0 holds 4)\n"
            "Would fit:   cpu: 4 in container app\n",
        )

    def test_without_a_cluster_it_answers_and_says_what_it_left_out(self, node: Kubelet) -> None:
        status, page = fit(guaranteed("small", cpu=4), *node.flags)
        assert status == 0
        assert re.search(r"^app +cpu +4 +1 +12-15$", page, re.MULTILINE), page
        assert "Not checked: the Node's allocatable" in page

    def test_replicas_of_helm_output_saved_on_windows_are_placed_on_a_snapshot(
        self, node: Kubelet, in_cluster: list[str | Path], tmp_path: Path
    ) -> None:
        chart = tmp_path / "chart.yaml"
        chart.write_text(HELM_OUTPUT, encoding="utf-8-sig", newline="\r\n")
        snapshot = numawatch("capture", *node.flags, *in_cluster).stdout

        status, answer = fit_as_json(chart, "--replicas", "3", "--from", "-", stdin=snapshot)

        assert (status, answer["admitted"], answer["reason"]) == (1, False, UNALIGNED)
        (workload,) = answer["workloads"]
        replicas = workload["nodes"][0]["replicas"]
        assert (workload["name"], workload["fit"]) == ("shop", 2)
        assert [replica["containers"][0]["zones"] for replica in replicas] == [[0], [1]]

    def test_a_broken_manifest_gives_file_line_and_field(
        self, node: Kubelet, tmp_path: Path
    ) -> None:
        chart = tmp_path / "chart.yaml"
        chart.write_text(HELM_OUTPUT.replace("1G", "1GB"))
        done = numawatch("fit", chart, *node.flags, check=False)
        assert (done.returncode, done.stdout) == (2, "")
        field = "spec.template.spec.containers[0].resources.limits.memory"
        assert done.stderr.startswith(f"error: {chart}: line 18: {field}: ")

    def test_the_cluster_gets_a_row_for_each_node(
        self, node: Kubelet, in_cluster: list[str | Path]
    ) -> None:
        node.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "control"}})

        status, page = fit(guaranteed("small", cpu=4), *in_cluster)

        assert status == 0
        assert re.search(r"^worker-0 +yes +1 ", page, re.MULTILINE), page
        assert re.search(r"^control +unknown .* no NRT object$", page, re.MULTILINE), page
        assert fit(guaranteed("big", cpu=6), *in_cluster)[0] == 1

    def test_a_named_node_is_judged_on_its_agents_snapshot(
        self, node: Kubelet, in_cluster: list[str | Path]
    ) -> None:
        big = guaranteed("big", cpu=6)
        assert fit(big, "--node", "worker-0", *in_cluster) == fit(big, *node.flags, *in_cluster)

    def test_a_named_node_whose_agent_is_out_of_reach_is_judged_on_its_object(
        self, node: Kubelet
    ) -> None:
        kinds = ["nodes", "pods", "noderesourcetopologies"]
        with user_with(node.cluster, ["list"], kinds) as viewer:
            status, page = fit(
                guaranteed("big", cpu=6), "--node", node.name, "--kubeconfig", viewer
            )

        assert status == 1
        assert "node-0 has 3 free" in page
        assert "warning: going by the node's NRT object" in page

    def test_a_mistyped_node_or_pod_is_an_error(self, in_cluster: list[str | Path]) -> None:
        status, message = fit(guaranteed("big"), "--node", "wroker-0", *in_cluster)
        assert (status, message) == (2, f"error: {NO_SUCH_NODE}\n")
        done = numawatch("fit", "--pod", "shop/db", *in_cluster, check=False)
        assert (done.returncode, done.stderr) == (2, "error: --pod: there is no pod shop/db\n")

    def test_a_rejected_pod_is_explained(self, node: Kubelet, in_cluster: list[str | Path]) -> None:
        assert node.admit(guaranteed("rejected", cpu=5)) == UNALIGNED

        status, answer = fit_as_json("--pod", "default/rejected", *in_cluster)

        assert (status, answer["reason"]) == (1, UNALIGNED)
        assert "db-0 holds 4" in answer["cause"]
        assert answer["workloads"][0]["status"] == f"Failed with {UNALIGNED} on worker-0"

    def test_a_pending_pod_is_tried_on_every_node(
        self, node: Kubelet, in_cluster: list[str | Path]
    ) -> None:
        node.api.create(guaranteed("pending", cpu=5))
        status, answer = fit_as_json("--pod", "pending", *in_cluster)
        assert status == 1
        assert answer["cause"].startswith("on worker-0, container app needs 5 CPUs in one zone")


def test_memory_over_two_zones_makes_the_kubelet_refuse_a_small_pod_and_fit_says_why(
    start_kubelet: Callable[..., Kubelet],
) -> None:
    kubelet = start_kubelet(config={"topologyManagerPolicy": "restricted"})
    kubelet.run(guaranteed("wide", cpu="500m", memory="20Gi"))
    small = guaranteed("small", cpu="500m")

    status, page = fit(small, *kubelet.flags)

    assert (status, kubelet.admit(small)) == (1, UNALIGNED)
    assert f"refused with {UNALIGNED}" in page
    assert "memory that spans node-0 and node-1 binds them into a group" in page
