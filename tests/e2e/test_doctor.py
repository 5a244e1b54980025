"""`doctor` on a real kubelet's node, and on a real API server's cluster."""

import os

import pytest

from lab import (
    NODES,
    NRTS,
    REPOSITORY,
    RpcError,
    attributes,
    container,
    guaranteed,
    listed_pod,
    numawatch,
    pod,
    pod_path,
    wait_for_truth,
    wait_until,
)
from lab.access import user_with
from lab.api import says_ready
from lab.cluster import agent_pod_path
from lab.diagnosis import doctor
from lab.faults import forbidding
from lab.oracle import FINGERPRINT

SCHEDULER_CONFIG = (REPOSITORY / "manifests/scheduler/config.yaml").read_text()
READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def on_cluster(cluster, *flags):
    return doctor("cluster", "--kubeconfig", cluster.kubeconfig, *flags)


def on_node(agent):
    """As it runs in the agent's pod."""
    return doctor(*agent.node.flags, "--kubeconfig", agent.kubeconfig)


def set_status(api, path, status):
    api.patch(f"{path}/status", {"status": status})


@pytest.fixture
def agent(settled_agent):
    """A real kubelet's agent, whose pod is ready."""
    kubelet = settled_agent.node
    wait_until(
        lambda: says_ready(kubelet.api.get(agent_pod_path(kubelet.name))),
        "the agent's pod to be ready",
    )
    return settled_agent


@pytest.fixture
def ready_agent(scripted_agent):
    """A scripted kubelet's agent, whose pod is ready."""
    set_status(scripted_agent.node.api, agent_pod_path(scripted_agent.node.name), READY)
    return scripted_agent


@pytest.fixture
def configure_scheduler(cluster, cleanup):
    """Stores the shipped scheduler configuration, with this informerMode."""

    def configure(mode):
        config = SCHEDULER_CONFIG.replace("informerMode: Shared", f"informerMode: {mode}")
        metadata = {"name": "topology-aware-scheduler", "namespace": "kube-system"}
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        cluster.api.apply(manifest | {"data": {"config.yaml": config}})
        cleanup.callback(cluster.api.delete, cluster.api.path_of(manifest))

    return configure


def test_a_sound_node_passes_every_check_and_a_claim_is_said_to_be_uncounted(agent, cluster):
    kubelet = agent.node

    node, whole = on_node(agent), on_cluster(cluster, "--strict")

    assert node.faults == whole.faults == set()
    assert node.passed == {
        *("sysfs", "socket", "cpu-manager", "memory-manager"),
        *("policy", "checkpoints", "permissions", "objects", "alignment", "restart"),
    }
    assert "not checked" in node.about("cpuset") and "db" not in node.about("pages")
    assert doctor(*kubelet.flags).faults == {("warning", "cluster")}
    assert doctor(*kubelet.flags, "--strict").code == 1

    claims = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}
    kubelet.create(pod("trainer", spec=claims))
    snapshot = numawatch("capture", *kubelet.flags, "--kubeconfig", cluster.kubeconfig).stdout

    for found in (on_node(agent), on_cluster(cluster), doctor("--from", "-", stdin=snapshot)):
        assert found.faults == {("warning", "dra")}
        assert "not counted" in found.about("dra") and "default/trainer" in found.about("dra")


def test_managers_that_are_off_and_a_loose_policy_come_with_their_settings(
    start_kubelet, start_agent
):
    off = ("cpuManagerPolicy", "memoryManagerPolicy", "reservedMemory", "topologyManagerPolicy")
    kubelet = start_kubelet(config=dict.fromkeys(off))

    start_agent(kubelet).wait_for_nrt()

    assert doctor(*kubelet.flags).code == 0
    for found in (doctor(*kubelet.flags), on_cluster(kubelet.cluster)):
        assert "Set cpuManagerPolicy: static" in found.about("cpu-manager")
        assert "Set memoryManagerPolicy: Static" in found.about("memory-manager")
        assert "Set topologyManagerPolicy: single-numa-node" in found.about("policy")

    edited = kubelet.config_file.read_text() + "cpuManagerPolicy: static\n"
    kubelet.config_file.write_text(edited)
    assert "the running manager is off" in doctor(*kubelet.flags).about("cpu-manager")

    kubelet.config_file.unlink()
    assert ("problem", "policy") in doctor(*kubelet.flags).faults

    kubelet.process.kill()
    assert ("problem", "socket") in doctor(*kubelet.flags).faults


def test_each_way_in_which_the_socket_fails_has_its_own_fix(scripted):
    def socket_fault(**options):
        found = doctor(*scripted.flags, **options)
        assert ("problem", "socket") in found.faults and "sysfs" in found.passed
        return found.about("socket")

    scripted.replies["GetAllocatableResources"] = RpcError("UNIMPLEMENTED")
    assert "too old" in socket_fault()

    os.chown(scripted.socket, 1, 1)
    scripted.socket.chmod(0o700)
    assert "run as root" in socket_fault(wrapper=["setpriv", "--bounding-set=-all"])

    scripted.socket.unlink()
    assert "--kubelet-dir" in socket_fault()


def test_missing_rights_are_named_and_hide_no_other_check(ready_agent, cluster):
    scripted = ready_agent.node

    with forbidding(cluster, keep=("get", "list", "watch", "create", "update")):
        found = on_node(ready_agent)
    assert ("problem", "permissions") in found.faults and "objects" in found.passed
    assert "may not patch noderesourcetopologies" in found.about("permissions")

    with user_with(cluster, ["get"], ["secrets"]) as stranger:
        found = doctor(*scripted.flags, "--kubeconfig", stranger)
    assert {"cpu-manager", "policy"} <= found.passed
    assert "cluster" not in {check for _, check in found.faults}
    for resource in ("noderesourcetopologies", "pods", "nodes", "nodes/configz", "events"):
        assert f" {resource}, so an agent" in found.about("permissions")

    with user_with(cluster, ["list"], ["nodes", "noderesourcetopologies"]) as viewer:
        found = doctor("--kubeconfig", viewer)
    assert (found.faults, found.passed) == ({("warning", "permissions")}, set())


def test_a_node_is_checked_while_the_api_server_is_down(scripted, cluster):
    cluster.apiserver.kill()

    found = doctor(*scripted.flags, "--kubeconfig", cluster.kubeconfig)
    whole = numawatch("doctor", "cluster", "--kubeconfig", cluster.kubeconfig, check=False)

    assert {"socket", "cpu-manager", "memory-manager", "policy"} <= found.passed
    assert {check for status, check in found.faults if status == "problem"} == {"cluster"}
    assert (whole.returncode, whole.stdout) == (2, "")


def test_a_stale_fingerprint_names_the_pods_that_differ(agent, cluster):
    kubelet = agent.node
    kubelet.run(guaranteed("kept", cpu=1), guaranteed("job", cpu=1))
    wait_for_truth(agent)

    agent.process.kill()
    kubelet.delete("db")
    kubelet.finish("job")
    kubelet.run(guaranteed("new", cpu=2), pod("shared"))
    killing = "/api/v1/events?fieldSelector=reason=Killing,involvedObject.name=db"
    wait_until(lambda: cluster.api.items(killing), "the Event that remembers db")

    whole, node = on_cluster(cluster), doctor(*kubelet.flags, "--kubeconfig", cluster.kubeconfig)

    differences = "it lacks default/new; it counts default/db (gone), default/job (finished)"
    assert whole.faults == {("problem", "stale")}
    assert differences in whole.about("stale") and differences in node.about("stale")
    assert f"kubectl logs -n numawatch numawatch-{kubelet.name}" in whole.about("stale")
    assert "cpu free on NUMA node 0" in node.about("figures")
    # Only its Event remembers `db`, and the agent's account may not list those.
    assert "it should stand for default/kept, default/new" in on_node(agent).about("stale")


def test_missing_and_orphaned_objects_are_found_in_a_few_requests(ready_agent, cluster):
    nrt = ready_agent.node.nrt()
    cluster.api.create(nrt | {"metadata": {"name": "gone"}})
    for number in range(30):
        cluster.api.post(NODES, {"metadata": {"name": f"new-{number}", "labels": {"pool": "new"}}})
    windows = {"nodeInfo": {"operatingSystem": "windows"}}
    cluster.api.post(NODES, {"metadata": {"name": "windows"}, "status": windows})

    with user_with(cluster, ["list"], ["*"]) as viewer:
        found = doctor("--kubeconfig", viewer)
        requests = cluster.requests(f"system:serviceaccount:default:{viewer.name}")

    assert found.faults == {("problem", "missing"), ("problem", "orphaned")}
    assert {f["check"]: len(f["nodes"]) for f in found.findings} == {"missing": 30, "orphaned": 1}
    assert "tolerations" in found.about("missing")
    assert len([request for request in requests if request.verb == "list"]) == 7

    cluster.kubectl(*found.about("orphaned").split("`")[1].split()[1:])
    assert on_cluster(cluster, "-l", "pool!=new").faults == set()
    assert not cluster.api.find(f"{NRTS}/gone")

    cluster.remove_crd()
    assert on_cluster(cluster).faults == {("problem", "crd")}


def test_an_object_that_no_agent_keeps_is_stale_though_its_fingerprint_holds(ready_agent, cluster):
    scripted = ready_agent.node
    ready_agent.process.kill()

    unready = {"conditions": [{"type": "Ready", "status": "False"}]}
    set_status(cluster.api, agent_pod_path(scripted.name), unready)
    assert "the agent is not ready" in on_cluster(cluster).about("stale")

    cluster.api.delete(scripted.path)
    scripted.register()
    assert "an earlier Node of this name" in on_cluster(cluster).about("stale")


def test_a_kubelet_that_hides_finished_pods_needs_the_shared_informer(
    agent, cluster, configure_scheduler
):
    agent.node.finish("db")
    wait_for_truth(agent)
    assert on_cluster(cluster).faults == set()

    configure_scheduler("Dedicated")
    found = on_cluster(cluster)
    assert found.faults == {("problem", "informer-mode")}
    assert "default/db. Set `cache.informerMode: Shared`" in found.about("informer-mode")
    assert on_cluster(cluster, "--informer-mode=Shared").faults == set()

    configure_scheduler("Shared")
    assert on_cluster(cluster).faults == set()


def test_a_kubelet_that_lists_finished_pods_needs_the_dedicated_informer(
    ready_agent, cluster, configure_scheduler
):
    scripted = ready_agent.node
    set_status(cluster.api, scripted.path, {"nodeInfo": {"kubeletVersion": "v1.33.4"}})
    app = container(limits={"cpu": 1, "memory": "1Gi"})
    cluster.api.create(pod("job", app, spec={"nodeName": scripted.name}))
    set_status(cluster.api, pod_path("job"), {"phase": "Succeeded"})
    before = attributes(scripted.nrt())[FINGERPRINT]
    scripted.set_pods([listed_pod("job", cpus=[1])])
    wait_until(lambda: attributes(scripted.nrt())[FINGERPRINT] != before, "the pod to be hashed")

    configure_scheduler("Shared")
    found = on_cluster(cluster)
    assert found.faults == {("problem", "informer-mode")}
    assert "default/job. Set `cache.informerMode: Dedicated`" in found.about("informer-mode")

    configure_scheduler("Dedicated")
    assert on_cluster(cluster).faults == set()
