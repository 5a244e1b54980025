"""Where kubelets differ. Each test holds on every version unless it says otherwise."""

import json
from collections.abc import Iterator

import pytest

from fit_differential import compare_on
from lab import (
    Agent,
    Cluster,
    Json,
    Kubelet,
    Node,
    attributes,
    container,
    guaranteed,
    pod,
    pod_path,
    wait_equal,
    wait_until,
)
from lab.fit import fit_as_json
from lab.kubelet import UNALIGNED
from lab.oracle import fingerprint

WIDER_THAN_A_ZONE = container("app", {"cpu": 9, "memory": "1Gi"})


def api_minor(node: Node) -> int:
    return int(node.api.get("/version")["gitVersion"].split(".")[1])


def predicted(kubelet: Node, manifest: Json) -> str | None:
    flags = (*kubelet.flags, "--kubeconfig", kubelet.cluster.kubeconfig)
    status, answer = fit_as_json("-", *flags, stdin=json.dumps(manifest))
    assert status in (0, 1), answer
    return answer["reason"]


def verdicts(kubelet: Kubelet, manifest: Json) -> tuple[str | None, str | None]:
    """What `fit` predicts, and what the kubelet then does: a reason, or None to admit."""
    return predicted(kubelet, manifest), kubelet.admit(manifest)


@pytest.fixture(scope="class")
def shared_kubelet(shared_cluster: Cluster) -> Iterator[Kubelet]:
    shared_cluster.reset()
    shared_cluster.install_manifests()
    with Kubelet(shared_cluster) as kubelet, Agent(kubelet):
        yield kubelet


@pytest.fixture
def node(shared_kubelet: Kubelet) -> Kubelet:
    shared_kubelet.clear()
    return shared_kubelet


class TestWithDefaultGates:
    def test_empty_pod_level_resources_make_a_pod_best_effort_from_1_34(self, node):
        expected = None if api_minor(node) >= 34 else UNALIGNED

        assert verdicts(node, pod("empty", WIDER_THAN_A_ZONE, spec={"resources": {}})) == (
            expected,
            expected,
        )

    def test_the_fingerprint_goes_by_the_class_in_the_status(self, node):
        empty = guaranteed("empty")
        empty["spec"]["resources"] = {}

        node.run(empty, guaranteed("pinned"))

        counted = [p["metadata"] for p in node.pods() if p["status"]["qosClass"] == "Guaranteed"]
        assert len(counted) == (1 if api_minor(node) >= 34 else 2)
        wait_equal(
            lambda: attributes(node.nrt() or {}).get("nodeTopologyPodsFingerprint"),
            fingerprint((each["namespace"], each["name"]) for each in counted),
        )

    def test_pod_level_limits_keep_the_managers_away_only_from_1_34(self, node):
        limits = {"resources": {"limits": {"cpu": 9, "memory": "1Gi"}}}
        expected = None if node.minor >= 34 else UNALIGNED

        assert verdicts(node, pod("whole", WIDER_THAN_A_ZONE, spec=limits)) == (expected, expected)

    def test_a_pod_labelled_for_windows_is_refused(self, node):
        labelled = pod("windows", metadata={"labels": {"kubernetes.io/os": "windows"}})

        assert verdicts(node, labelled) == ("PodOSSelectorNodeLabelDoesNotMatch",) * 2

    def test_strict_groups_need_the_runtimes_support_from_1_33(self, node):
        strict = pod("strict", spec={"securityContext": {"supplementalGroupsPolicy": "Strict"}})
        expected = "SupplementalGroupsPolicyNotSupported" if node.minor >= 33 else None

        assert verdicts(node, strict) == (expected, expected)

    def test_an_app_armor_profile_needs_app_armor(self, node):
        key = "container.apparmor.security.beta.kubernetes.io/app"

        def annotated(name: str, profile: str) -> Json:
            return pod(name, metadata={"annotations": {key: profile}})

        assert verdicts(node, annotated("confined", "runtime/default")) == ("AppArmor",) * 2
        assert verdicts(node, annotated("free", "unconfined")) == (None, None)

    def test_a_request_that_dra_serves_is_not_counted_where_the_status_can_say_so(self, node):
        gpu, path = "example.com/gpu", pod_path("train")
        node.api.patch(f"{node.path}/status", {"status": {"capacity": {gpu: "0"}}})
        wait_until(lambda: gpu in node.api.get(node.path)["status"]["allocatable"])
        node.api.create(pod("train", container("app", {gpu: 1})))
        mapping = {"containerName": "app", "resourceName": gpu, "requestName": "request-0"}
        claim = {"resourceClaimName": "train-gpu", "requestMappings": [mapping]}
        stored = node.api.patch(
            f"{path}/status", {"status": {"extendedResourceClaimStatus": claim}}
        )
        expected = None if "extendedResourceClaimStatus" in stored["status"] else f"OutOf{gpu}"
        stored["spec"]["nodeName"] = node.name

        assert predicted(node, stored) == expected
        binding = {"metadata": {"name": "train"}, "target": {"name": node.name}}
        node.api.post(f"{path}/binding", binding)
        assert node.verdict_on(path) == expected


def test_a_resize_that_is_not_granted_is_not_charged(start_kubelet):
    """From 1.33."""
    kubelet = start_kubelet(config={"featureGates": {"InPlacePodVerticalScaling": True}})
    kubelet.run(guaranteed("db", cpu=2))

    kubelet.resize("db", "app", {"requests": {"cpu": 14}, "limits": {"cpu": 14}})
    assert wait_until(lambda: kubelet.pending_resize("db")) == "Infeasible"

    assert verdicts(kubelet, pod("web", container(requests={"cpu": 13}))) == (None, None)
    assert verdicts(kubelet, pod("more", container(requests={"cpu": 1}))) == ("OutOfcpu",) * 2


def test_a_device_class_serves_what_the_node_lacks(scripted, cleanup):
    """From 1.34, whose API server has DeviceClasses. The Node only says that it is newer."""
    name = "deviceclass.resource.kubernetes.io/gpu"
    status = {"nodeInfo": {"kubeletVersion": "v1.36.2"}, "allocatable": {"pods": "110"}}
    scripted.api.patch(f"{scripted.path}/status", {"status": status})
    training = pod("train", container("app", {name: 1}))
    assert predicted(scripted, training) == f"OutOf{name}"

    gpus = {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "gpu"}}
    scripted.api.create(gpus | {"spec": {}})
    cleanup.callback(scripted.api.delete, scripted.api.path_of(gpus))
    assert predicted(scripted, training) is None


@pytest.mark.parametrize("seeds", [range(1, 4), range(4, 10)], ids=["each_picker", "more_machines"])
def test_fit_and_the_kubelet_agree_on_random_pods(cluster, seeds):
    tally = compare_on(cluster, seeds, pods=12, kubelets=3)

    assert tally.disagreements == []
    assert tally.agreed["admitted"] >= 2 * len(seeds)
    assert tally.agreed.total() - tally.agreed["admitted"] >= 2 * len(seeds)
