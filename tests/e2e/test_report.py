"""`report` on a real API server that holds every kind it reads. The objects are in report_seed."""

import json
import random
import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import yaml

from lab import (
    NODES,
    NRTS,
    Cluster,
    Process,
    container,
    numawatch,
    numawatch_binary,
    pod,
    wait_until,
)
from lab.chart import render
from lab.nrt import SUFFIXES
from report_seed import LAST_APPLIED, SECRET, Seed, owner_reference, report, section

ACCOUNT, HOME = "numawatch-report", "numawatch"
USER = f"system:serviceaccount:{HOME}:{ACCOUNT}"
CUSTOM_OWNERS = [{"apiGroup": "example.com", "resources": ["tenants", "pipelines"]}]
SPARE = "spare"


@pytest.fixture(scope="module")
def seed():
    with Cluster() as cluster:
        cluster.install_crd()
        for name in (HOME, SPARE):
            cluster.create_namespace(name)
        yield Seed(cluster)


@pytest.fixture(scope="module")
def whole(seed):
    """The administrator's report."""
    return report(seed.cluster.kubeconfig)


@pytest.fixture
def add(seed, cleanup):
    """Creates an object for one test."""

    def create(manifest):
        cleanup.callback(seed.cluster.api.delete, seed.cluster.api.path_of(manifest), grace=0)
        return seed.cluster.api.create(manifest)

    return create


@pytest.fixture
def reporter(seed):
    """Gives the chart's account the chart's role, less some resources. Returns its kubeconfig."""
    cluster = seed.cluster

    def grant(owner_kinds=CUSTOM_OWNERS, without=()):
        chart = render({"report": {"enabled": True, "ownerKinds": owner_kinds}})
        role = chart[f"ClusterRole/{ACCOUNT}"]
        for rule in role["rules"]:
            rule["resources"] = [name for name in rule["resources"] if name not in without]
        role["rules"] = [rule for rule in role["rules"] if rule["resources"]]
        for kind in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding"):
            cluster.api.apply(chart[f"{kind}/{ACCOUNT}"])
        token = cluster.token(ACCOUNT, HOME)
        wait_until(lambda: listable(cluster.api_as(token)) == resources_of(role["rules"]))
        return cluster.write_kubeconfig(cluster.dir / "reporter", token)

    return grant


def listable(api):
    review = {"spec": {"namespace": "default"}}
    answer = api.post("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", review)
    return resources_of(answer["status"]["resourceRules"])


def resources_of(rules):
    return {name for rule in rules if rule["verbs"] == ["list"] for name in rule["resources"]}


def timeless(parsed):
    return parsed | {"CreationTime": None}


def complaints(done):
    """Standard error without its progress lines."""
    return [line for line in done.stderr.splitlines() if line.startswith(("warning:", "error:"))]


def named(entries, name):
    (only,) = (entry for entry in entries if entry["Name"] == name)
    return only


def described(cluster, node):
    """The quantities that `kubectl describe node` prints, under the report's keys."""
    text = cluster.kubectl("describe", "node", node).stdout

    def block(heading):
        return re.search(rf"^{heading}:.*\n((?:  .*\n)+)", text, re.MULTILINE)[1]

    rows = re.findall(r"  (\S+) +(\d\S*)(?: \(\d+%\))? +(\d\S*)", block("Allocated resources"))
    pods = re.search(r"Non-terminated Pods: +\((\d+) in total\)", text)[1]
    return {
        "Capacity": dict(re.findall(r"(\S+): +(\S+)", block("Capacity"))),
        "Allocatable": dict(re.findall(r"(\S+): +(\S+)", block("Allocatable"))),
        "AllocatedRequests": {name: request for name, request, _ in rows} | {"pods": pods},
        "AllocatedLimits": {name: limit for name, _, limit in rows} | {"pods": pods},
    }


def exact(quantity):
    number, suffix = re.fullmatch(r"([\d.]+(?:e-?\d+)?)([a-zA-Z]*)", quantity).groups()
    return Decimal(number) * SUFFIXES[suffix]


def test_the_top_level_names_the_cluster_and_the_moment(seed, whole):
    age = datetime.now(UTC) - datetime.fromisoformat(whole["CreationTime"])

    assert {key: value for key, value in timeless(whole).items() if isinstance(value, str)} == {
        "ServerVersion": "{major}.{minor}".format(**seed.cluster.api.get("/version")),
        "SourceName": seed.cluster.url,
        "SourceType": "Cluster",
    }
    assert 0 <= age.total_seconds() < 600


def test_every_array_has_exactly_the_expected_entries_in_order(seed, whole):
    def arrays(holder, path=""):
        for key, value in holder.items():
            if isinstance(value, list):
                yield path + key
            elif isinstance(value, dict):
                yield from arrays(value, f"{path}{key}/")

    assert set(arrays(whole)) == {*seed.expected, "Namespaces", "NamespaceCounts", "Images"}
    for path, entries in seed.expected.items():
        assert section(whole, path) == entries, path


def test_namespaces_are_as_served_and_count_pods_of_every_phase(seed, whole):
    served = seed.cluster.api.items("/api/v1/namespaces")
    for namespace in served:
        for key in ("managedFields", "annotations"):
            namespace["metadata"].pop(key, None)
    kinds = ("Pod", "Service", "Ingress", "ResourceQuota", "LimitRange", "NetworkPolicy")
    counts = {
        "batch": (4, 0, 0, 1, 0, 0),
        "default": (0, 1, 0, 0, 0, 0),
        "shop": (6, 2, 1, 0, 0, 1),
        "shop-eu": (5, 0, 1, 0, 1, 0),
    }

    assert whole["Namespaces"] == served
    assert whole["NamespaceCounts"] == [
        {"Name": name}
        | {f"{kind}Count": n for kind, n in zip(kinds, counts.get(name, [0] * 6), strict=True)}
        for name in (namespace["metadata"]["name"] for namespace in served)
    ]


def test_images_are_those_of_running_pods_and_of_jobs(whole):
    def image(name, image_id, pull_ref, *owners):
        return {"Name": name, "ID": image_id, "PullRef": pull_ref, "Owners": list(owners)}

    def owner(namespace, kind, name, container="app"):
        return {"Namespace": namespace, "Kind": kind, "Name": name, "Container": container}

    hidden_job = owner("batch", "Job", "train-1") | {
        "Labels": {"step": "one"},
        "Annotations": {"run": "7"},
        "PodLabels": {"job": "train"},
        "PodAnnotations": {"attempt": "1"},
    }
    jobs = (owner("", "Tenant", "research"), owner("batch", "CronJob", "nightly"), hidden_job)
    web, db = owner("shop", "Deployment", "web"), ("shop", "StatefulSet", "db")

    assert whole["Images"] == [
        image("app", "app@sha256:bb", "app@sha256:bb", *jobs),
        image("migrate:1", "sha256:dd", "migrate:1", owner(*db, "migrate")),
        image("proxy@sha256:cc", "proxy@sha256:cc", "proxy@sha256:cc", owner(*db, "proxy")),
        image("shell:1", "shell@sha256:ee", "shell@sha256:ee", owner(*db, "debug")),
        image("shop/web:2", "shop/web@sha256:aa", "index.docker.io/shop/web@sha256:aa", web),
    ]


def test_nothing_that_can_hold_a_secret_is_copied(whole):
    assert SECRET not in json.dumps(whole)
    assert [name for name in LAST_APPLIED if name in json.dumps(whole)] == []


@pytest.mark.parametrize("node", ["gpu", "idle"])
def test_a_nodes_quantities_are_spelled_as_kubectl_describe_spells_them(seed, whole, node):
    ours = named(whole["Nodes"], node)

    for key, theirs in described(seed.cluster, node).items():
        assert {name: ours[key].get(name, "0") for name in theirs} == theirs, key


def test_the_sums_over_random_pods_equal_those_of_kubectl_describe(seed, add):
    dice = random.Random(1)
    choices = {
        "cpu": ["0", "1", "0.25", "333m", "2e0"],
        "memory": ["64Mi", "1.5Gi", "100M", "129e6", "1234567", "0.1Gi"],
        "ephemeral-storage": ["1G", "10Gi"],
    }

    def sized(name, sidecar=False):
        requests, limits = {}, {}
        for resource, amounts in choices.items():
            low, high = sorted(dice.choices(amounts, k=2), key=exact)
            requests |= {resource: low} if dice.random() < 0.6 else {}
            limits |= {resource: high} if dice.random() < 0.6 else {}
        limits |= {"nvidia.com/gpu": dice.randint(1, 3)} if dice.random() < 0.3 else {}
        return container(name, limits, requests=requests, sidecar=sidecar)

    status = {"capacity": {"cpu": 999, "memory": "999Gi", "nvidia.com/gpu": 99}}
    add({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "dice"}, "status": status})
    for number in range(60):
        apps = [sized(f"app-{n}") for n in range(dice.randint(1, 3))]
        init = [sized(f"init-{n}", dice.random() < 0.5) for n in range(dice.randint(0, 3))]
        spec = {"nodeName": "dice", "runtimeClassName": dice.choice(["sandbox", None])}
        add(pod(f"pod-{number}", *apps, init=init, namespace=SPARE, spec=spec))

    ours = named(report(seed.cluster.kubeconfig)["Nodes"], "dice")

    for key, theirs in described(seed.cluster, "dice").items():
        found = {name: exact(ours[key].get(name, "0")) for name in theirs}
        assert found == {name: exact(amount) for name, amount in theirs.items()}, key


def test_a_cycle_of_owners_ends_at_its_lowest_uid(seed, add):
    def pipeline(name, *owners):
        metadata = {"name": name, "namespace": SPARE, "ownerReferences": list(owners)}
        return {"apiVersion": "example.com/v1", "kind": "Pipeline", "metadata": metadata}

    hen = add(pipeline("hen"))
    egg = add(pipeline("egg", owner_reference(hen)))
    seed.cluster.api.patch(seed.cluster.api.path_of(hen), pipeline("hen", owner_reference(egg)))
    for name, owner in (("a", hen), ("b", egg)):
        add(pod(name, namespace=SPARE, metadata={"ownerReferences": [owner_reference(owner)]}))

    controllers = report(seed.cluster.kubeconfig, "-n", SPARE)["Controllers"]

    assert [top["UID"] for top in controllers] == [min(o["metadata"]["uid"] for o in (hen, egg))]


def test_an_owner_that_cannot_be_listed_does_not_cost_the_report(seed, add):
    group = {"group": "down.example.com", "version": "v1"}
    missing = {"service": {"namespace": SPARE, "name": "none"}, "insecureSkipTLSVerify": True}
    add(
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": "v1.down.example.com"},
            "spec": group | missing | {"groupPriorityMinimum": 1, "versionPriority": 1},
        }
    )
    owners = {"down": "down.example.com/v1/Thing", "review": "authentication.k8s.io/v1/TokenReview"}
    for name, owner in owners.items():
        version, kind = owner.rsplit("/", 1)
        reference = {"apiVersion": version, "kind": kind, "name": name, "uid": name}
        add(pod(name, namespace=SPARE, metadata={"ownerReferences": [reference]}))
    wait_until(lambda: group["group"] in seed.cluster.api.request("GET", "/apis"))
    route = ("get", "--raw", "/apis/down.example.com/v1")
    wait_until(lambda: "Unavailable" in seed.cluster.kubectl(*route, check=False).stderr, "a 503")

    found = report(seed.cluster.kubeconfig, "-n", SPARE)

    assert [top["Name"] for top in found["Controllers"]] == list(owners)
    assert list(found["Unlisted"]) == [
        "Thing.down.example.com",
        "tokenreviews.authentication.k8s.io",
    ]


def test_the_charts_role_gives_the_whole_report_with_one_list_of_each_kind(seed, whole, reporter):
    kubeconfig = reporter()
    before = len(seed.cluster.requests(USER))

    done = numawatch("report", "--kubeconfig", kubeconfig)

    assert timeless(json.loads(done.stdout)) == timeless(whole)
    assert complaints(done) == []
    asked = seed.cluster.requests(USER)[before:]
    lists = [request for request in asked if request.resource]
    assert len({request.uri for request in asked}) == len(asked)
    assert all(request.verb == "list" and request.uri.endswith("?limit=500") for request in lists)
    assert "secrets" not in {request.resource for request in lists}


def test_a_forbidden_list_is_named_and_never_shown_as_empty(whole, reporter):
    kubeconfig = reporter(owner_kinds=[], without=("services", "limitranges", "nodepools"))
    forbidden = ["limitranges", "nodepools.karpenter.sh", "pipelines.example.com", "services"]

    done = numawatch("report", "--kubeconfig", kubeconfig)

    found = json.loads(done.stdout)
    assert list(found["Unlisted"]) == forbidden
    assert all(name in line for name, line in zip(forbidden, complaints(done), strict=True))
    assert "Services" not in found
    assert list(found["Karpenter"]) == ["EC2NodeClasses", "NodeClaims"]
    assert not {"ServiceCount", "LimitRangeCount"} & set(found["NamespaceCounts"][0])
    assert named(found["Controllers"], "train-1")["ParentUID"] != ""
    assert found["Ingresses"] == whole["Ingresses"]


def test_without_the_right_to_list_nodes_there_is_no_report(reporter):
    done = numawatch("report", "--kubeconfig", reporter(without=["nodes"]), check=False)

    assert (done.returncode, done.stdout) == (2, "")
    assert "needs the right to list nodes" in done.stderr


def test_a_namespace_narrows_the_workloads_and_leaves_the_nodes_whole(seed, whole):
    found = report(seed.cluster.kubeconfig, "-n", "shop-eu")
    mistyped = numawatch("report", "--kubeconfig", seed.cluster.kubeconfig, "-n", "x", check=False)

    for key in ("Controllers", "Ingresses", "Services"):
        assert found[key] == [entry for entry in whole[key] if entry["Namespace"] == "shop-eu"]
    assert found["NamespaceCounts"] == [named(whole["NamespaceCounts"], "shop-eu")]
    assert found["Nodes"] == whole["Nodes"]
    assert (mistyped.returncode, mistyped.stdout) == (2, "")
    assert 'there is no namespace "x"' in mistyped.stderr


def test_zones_come_on_request_with_what_is_stranded(seed, whole, reporter, cleanup):
    def zone(number, free):
        cpu = {"name": "cpu", "capacity": "4", "allocatable": "4", "available": free}
        return {"name": f"node-{number}", "type": "Node", "resources": [cpu]}

    def entry(number, free):
        cpu = {"Capacity": "4", "Allocatable": "4", "Available": free}
        return {"Name": f"node-{number}", "NUMANode": number, "Resources": {"cpu": cpu}}

    cleanup.callback(seed.cluster.api.delete, NRTS)
    seed.cluster.api.create(
        {
            "apiVersion": "topology.node.k8s.io/v1alpha2",
            "kind": "NodeResourceTopology",
            "metadata": {"name": "gpu"},
            "attributes": [{"name": "topologyManagerPolicy", "value": "single-numa-node"}],
            "zones": [zone(1, "3"), zone(0, "2")],
        }
    )
    kubeconfig = reporter()

    gpu, idle = report(kubeconfig, "--zones")["Nodes"]

    assert gpu == named(whole["Nodes"], "gpu") | {
        "TopologyPolicy": "single-numa-node",
        "Zones": [entry(0, "2"), entry(1, "3")],
        "Fragmentation": {"cpu": {"Available": "5", "LargestFit": "3", "Stranded": "2"}},
    }
    assert idle == named(whole["Nodes"], "idle")
    assert report(kubeconfig)["Nodes"] == whole["Nodes"]
    table = numawatch("report", "--kubeconfig", kubeconfig, "--zones", "-o", "table").stdout
    assert re.search(r"^gpu .* 2  2 cpu$", table, re.MULTILINE), table


def test_the_table_and_yaml_show_the_same_report(seed, whole):
    flags = ("report", "--kubeconfig", seed.cluster.kubeconfig, "-o")

    rows = [" ".join(line.split()) for line in numawatch(*flags, "table").stdout.splitlines()]

    assert "gpu 4 2700m (34%) 1500m (19%) 4Gi (25%) 5Gi (31%) 75%" in rows
    assert "shop 6 2 1 0 0 1" in rows
    assert "shop Deployment web 3 1 1 web:2" in rows
    assert timeless(yaml.safe_load(numawatch(*flags, "yaml").stdout)) == timeless(whole)


def test_the_cronjobs_log_is_the_report_alone_and_still_names_what_it_lacks(reporter):
    job = render({"report": {"enabled": True}})[f"CronJob/{ACCOUNT}"]["spec"]["jobTemplate"]
    (only,) = job["spec"]["template"]["spec"]["containers"]

    done = numawatch(*only["args"], "--kubeconfig", reporter(owner_kinds=[]))

    assert done.stderr == ""
    assert list(json.loads(done.stdout)["Unlisted"]) == ["pipelines.example.com"]


def test_the_report_can_go_to_a_file(seed, whole, tmp_path):
    flags = ("report", "--kubeconfig", seed.cluster.kubeconfig, "--output-file")

    done = numawatch(*flags, tmp_path / "report.json")
    nowhere = numawatch(*flags, tmp_path / "no/report.json", check=False)

    assert done.stdout == ""
    assert timeless(json.loads((tmp_path / "report.json").read_text())) == timeless(whole)
    assert nowhere.returncode == 2
    assert f"--output-file: cannot write {tmp_path}/no/report.json" in nowhere.stderr


def test_a_cluster_without_the_optional_kinds_gives_a_report_without_them(bare_cluster):
    bare_cluster.api.post(NODES, {"metadata": {"name": "plain"}})

    done = numawatch("report", "--kubeconfig", bare_cluster.kubeconfig)

    found = json.loads(done.stdout)
    assert [node["Name"] for node in found["Nodes"]] == ["plain"]
    assert not {"Karpenter", "GatewayAPI", "Unlisted"} & set(found)
    assert (found["Images"], complaints(done)) == ([], [])


def test_a_slow_run_shows_progress_and_reads_every_page(bare_cluster, cleanup):
    for number in range(501):
        bare_cluster.api.create(pod(f"pod-{number}"))
    command = [numawatch_binary(), "report", "--kubeconfig", bare_cluster.kubeconfig]
    process = Process(bare_cluster.dir / "report.log", command)
    cleanup.callback(process.kill)

    with bare_cluster.apiserver.frozen():
        process.start()
        process.wait_until(lambda: "waiting for the API server" in process.log(), "progress")
    wait_until(lambda: not process.running, "the report to end")

    found = json.loads(process.log()[process.log().index("{") :])
    assert named(found["NamespaceCounts"], "default")["PodCount"] == 501
