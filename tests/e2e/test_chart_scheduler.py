"""The chart's second scheduler. test_extender.py runs it."""

import json

import pytest

from lab import AGENT_NAMESPACE, NODES, Cluster, numawatch, pod, wait_equal
from lab.chart import CHART, RELEASE, by_name, helm, helm_install
from lab.scheduler import ACCOUNT, NAME, chart_objects, chart_pod, scheduled

ENABLED = {"scheduler": {"enabled": True}}


@pytest.mark.parametrize("version", ["v1.33.4", "v1.33.4-eks-2d98532", "v1.33.4+k3s1"])
def test_the_scheduler_has_the_clusters_version(version):
    text = helm("template", *RELEASE, CHART, "--kube-version", version, values=ENABLED).stdout

    spec = by_name(text)[f"Deployment/{ACCOUNT}"]["spec"]["template"]["spec"]
    assert spec["containers"][0]["image"] == "registry.k8s.io/kube-scheduler:v1.33.4"


def test_beyond_a_schedulers_own_roles_it_may_only_watch_objects_and_hold_its_lease():
    objects = chart_objects().values()
    rules = [rule for item in objects for rule in item.get("rules", [])]
    roles = {item["roleRef"]["name"] for item in objects if "roleRef" in item}

    assert {(*rule["resources"], *rule["verbs"]) for rule in rules} == {
        ("noderesourcetopologies", "list", "watch"),
        ("leases", "get", "update"),
    }
    assert roles == {ACCOUNT, "system:kube-scheduler", "system:volume-scheduler"}
    assert "--listen=127.0.0.1:9120" in chart_pod()["initContainers"][0]["args"]


def diagnosis(cluster):
    arguments = ("doctor", "cluster", "--kubeconfig", cluster.kubeconfig, "-n", AGENT_NAMESPACE)
    findings = json.loads(numawatch(*arguments, "-o", "json", check=False).stdout)["findings"]
    return [(f["status"], f["message"]) for f in findings if f["check"] == "extender"]


def test_a_labelled_namespace_opts_its_pods_in_and_doctor_follows_the_install():
    flags = ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=api/all=true"]
    with Cluster(flags) as cluster:
        cluster.install_crd()
        cluster.api.post(NODES, {"metadata": {"name": "worker"}})
        assert diagnosis(cluster) == []
        cluster.api.create(scheduled(pod("early")))
        for namespace in ("pinned", AGENT_NAMESPACE):
            cluster.create_namespace(namespace)
            label = {"metadata": {"labels": {"numawatch.io/scheduler": "enabled"}}}
            cluster.api.patch(f"/api/v1/namespaces/{namespace}", label)
        (_, waiting), (_, labelled) = sorted(diagnosis(cluster), reverse=True)
        assert "wait for it: early" in waiting and "pinned" in labelled

        helm_install(cluster, ENABLED)

        def scheduler_in(namespace, **spec):
            path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"
            created = cluster.api.post(path, pod("p", namespace=namespace, spec=spec))
            return created["spec"]["schedulerName"]

        wait_equal(lambda: scheduler_in("pinned"), NAME)
        assert scheduler_in("pinned", schedulerName="volcano") == "volcano"
        assert scheduler_in("default") == scheduler_in(AGENT_NAMESPACE) == "default-scheduler"

        ((status, message),) = diagnosis(cluster)
        assert status == "problem" and "no replica" in message
        deployment = cluster.api.path_of(chart_objects()[f"Deployment/{ACCOUNT}"])
        cluster.api.patch(f"{deployment}/status", {"status": {"replicas": 2, "readyReplicas": 2}})
        assert [status for status, _ in diagnosis(cluster)] == ["ok"]
        config = chart_objects()[f"ConfigMap/{ACCOUNT}"]
        loose = config["data"]["config.yaml"].replace("ignorable: false", "ignorable: true")
        cluster.api.patch(cluster.api.path_of(config), {"data": {"config.yaml": loose}})
        ((status, message),) = diagnosis(cluster)
        assert status == "problem" and "bound anyway" in message
