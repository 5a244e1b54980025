"""The chart, installed by helm on a real API server of its own. No pod runs."""

import pytest

from lab import (
    AGENT_NAMESPACE,
    NODES,
    NRTS,
    ApiError,
    Cluster,
    load_manifests,
    numawatch,
    pod,
    pod_path,
    wait_until,
)
from lab.api import CRDS
from lab.chart import helm_install, helm_uninstall, render
from lab.cluster import CRD_FILE
from lab.lending import RECLAIMED_CPU

CRD = f"{CRDS}/noderesourcetopologies.topology.node.k8s.io"
VALUES = {
    "config": {"fingerprintMethod": "all"},
    "dashboard": {"enabled": True},
    "eviction": {"mode": "enforce", "namespaces": ["batch"], "advertise": True},
    "kubelet": {"root": "/data/kubelet", "certificate": "/etc/kubelet.crt"},
    "openShift": True,
    "report": {"enabled": True},
}


def another_exporters_crd():
    """Like NFD's, it also serves the older version."""
    (crd,) = load_manifests(CRD_FILE)
    (current,) = crd["spec"]["versions"]
    del current["additionalPrinterColumns"]
    crd["spec"]["versions"].insert(0, current | {"name": "v1alpha1", "storage": False})
    return crd


def topology(node):
    kind = {"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology"}
    return {**kind, "metadata": {"name": node}, "zones": []}


def refusal(action, *args):
    """The API server's reason for answering 403, or an empty one if it did as asked."""
    try:
        action(*args)
    except ApiError as error:
        assert error.status == 403, error
        return error.body
    return ""


def evict(api, name, namespace="batch"):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    return refusal(api.post, f"{pod_path(name, namespace)}/eviction?dryRun=All", eviction)


@pytest.fixture(scope="module")
def installed():
    """Another exporter's CRD is there first. The nodes are `mine` and `theirs`."""
    with Cluster() as cluster:
        cluster.api.create(another_exporters_crd())
        cluster.wait_for_crd()
        cluster.create_namespace("batch")
        for node in ("mine", "theirs"):
            cluster.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}})
            for namespace in ("batch", "default"):
                cluster.api.create(pod(node, namespace=namespace, spec={"nodeName": node}))
        cluster.api.create(topology("theirs"))
        helm_install(cluster, VALUES)
        yield cluster


@pytest.fixture(scope="module")
def agent(installed):
    """The API as the agent of the node `mine` has it, once the policies are loaded."""
    api = installed.api_as(installed.agent_token("mine"))
    wait_until(lambda: "own node" in evict(api, "theirs"), "the eviction policy")
    wait_until(lambda: refusal(api.post, f"{NRTS}?dryRun=All", topology("x")), "the write policy")
    return api


def test_an_agent_writes_its_own_nodes_object_and_no_other(agent):
    change = {"attributes": [{"name": "written", "value": "yes"}]}
    theirs = f"{NRTS}/theirs"

    agent.create(topology("mine"))
    assert agent.patch(f"{NRTS}/mine", change)["attributes"] == change["attributes"]

    assert "the agent of mine may not write to theirs" in refusal(agent.patch, theirs, change)
    assert "may not write to theirs" in refusal(agent.put, theirs, agent.get(theirs) | change)
    assert "may not write to absent" in refusal(agent.create, topology("absent"))
    assert "may not write to absent" in refusal(agent.apply, topology("absent"))
    assert "cannot delete" in refusal(agent.delete, theirs)


def test_a_token_that_names_no_node_writes_nothing(installed, agent):
    unbound = installed.api_as(installed.token("numawatch", AGENT_NAMESPACE))

    assert "names no node" in refusal(unbound.create, topology("absent"))
    assert "own node" in evict(unbound, "mine")


def test_an_agent_advertises_on_its_own_node_and_no_other(agent):
    change = {"status": {"capacity": {"example.com/spare": "1"}}}

    assert refusal(agent.patch, f"{NODES}/mine/status", change) == ""
    assert "may not write to theirs" in refusal(agent.patch, f"{NODES}/theirs/status", change)


def test_an_agent_evicts_only_from_its_own_node_and_the_listed_namespaces(installed, agent):
    assert evict(agent, "mine") == ""
    assert "own node" in evict(agent, "theirs")
    assert "cannot create" in evict(agent, "mine", "default")
    assert evict(installed.api, "theirs") == "", "a drain is none of the policy's business"


def test_the_reports_role_is_enough_for_the_report(installed, tmp_path):
    token = installed.token("numawatch-report", AGENT_NAMESPACE)
    kubeconfig = installed.write_kubeconfig(tmp_path / "kubeconfig", token)

    report = numawatch("report", "--kubeconfig", kubeconfig)

    assert '"theirs"' in report.stdout
    requests = installed.requests(f"system:serviceaccount:{AGENT_NAMESPACE}:numawatch-report")
    assert requests
    assert [request for request in requests if request.status == 403] == []


def test_the_uninstall_hook_has_the_rights_for_its_job(installed, tmp_path):
    hook = {name: item for name, item in render(VALUES).items() if name.endswith("unadvertise")}
    job = hook.pop("Job/numawatch-unadvertise")["spec"]["template"]["spec"]
    for item in hook.values():
        installed.api.apply(item)
    token = installed.token(job["serviceAccountName"], AGENT_NAMESPACE)
    wait_until(lambda: not refusal(installed.api_as(token).items, NODES), "the hook's role")
    installed.api.patch(f"{NODES}/theirs/status", {"status": {"capacity": {RECLAIMED_CPU: "1"}}})
    kubeconfig = installed.write_kubeconfig(tmp_path / "kubeconfig", token)

    numawatch(*job["containers"][0]["args"], "--kubeconfig", kubeconfig)

    assert "capacity" not in installed.api.get(f"{NODES}/theirs")["status"]


def test_an_existing_crd_is_left_alone_by_install_upgrade_and_uninstall(installed):
    helm_install(installed, hooks=False)
    helm_uninstall(installed)

    assert installed.api.items("/apis/apps/v1/daemonsets") == []
    assert installed.api.get(CRD)["spec"]["versions"] == another_exporters_crd()["spec"]["versions"]
    assert installed.nrt("theirs")


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_crd_that_the_chart_brought_outlives_it_too(installed, is_upgraded):
    installed.remove_crd()

    helm_install(installed)
    if is_upgraded:
        helm_install(installed)
    helm_uninstall(installed)

    assert "deletionTimestamp" not in installed.api.get(CRD)["metadata"]
