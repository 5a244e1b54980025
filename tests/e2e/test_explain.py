"""`explain` from a laptop: the real API server relays what stand-ins for its sources answer."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lab import MIB, NODES, container, numawatch, pod, wait_until
from lab.access import user_with
from lab.network import node_address

METRICS = "/apis/metrics.k8s.io/v1beta1"


def explain(kubeconfig, *args):
    return json.loads(numawatch("explain", *args, "--kubeconfig", kubeconfig, "-o", "json").stdout)


def lines(explained):
    return {item["name"]: item["bytes"] // MIB for item in explained["memory"]["items"]}


@pytest.fixture
def create(bare_cluster, cleanup):
    """Creates an object that goes when the test ends."""

    def created(api_version, kind, name, namespace=None, **fields):
        metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
        manifest = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
        cleanup.callback(bare_cluster.api.delete, bare_cluster.api.path_of(manifest))
        bare_cluster.api.create(manifest)

    return created


@pytest.fixture
def user_who_reads(bare_cluster, cleanup):
    return lambda *kinds: cleanup.enter_context(user_with(bare_cluster, ["get", "list"], kinds))


@pytest.fixture
def serve(bare_cluster, cleanup):
    """Starts an HTTPS server that answers from a dictionary of paths, and returns its port."""

    def start(address, replies):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                reply = replies.get(self.path.partition("?")[0])
                self.send_response(200 if reply else 404)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_):
                pass

        server = cleanup.enter_context(ThreadingHTTPServer((address, 0), Handler))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*bare_cluster.authority.issue("stand-in", "/CN=stand-in", (address,)))
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cleanup.callback(server.shutdown)
        return server.server_port

    return start


@pytest.fixture
def metrics_api(bare_cluster, create, serve, cleanup):
    """What the metrics API answers, by path."""
    replies = {METRICS: {"kind": "APIResourceList", "apiVersion": "v1", "resources": []}}
    port = serve("127.0.0.1", replies)
    external = {"type": "ExternalName", "externalName": "localhost"}
    create("v1", "Service", "metrics", "default", spec=external)
    spec = {
        "group": "metrics.k8s.io",
        "version": "v1beta1",
        "service": {"namespace": "default", "name": "metrics", "port": port},
        "insecureSkipTLSVerify": True,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    name = "v1beta1.metrics.k8s.io"

    def ask():
        return bare_cluster.kubectl("get", "--raw", METRICS, check=False)

    # The route outlasts the delete for a moment, and the next test would get a 503 from it.
    cleanup.callback(wait_until, lambda: "NotFound" in ask().stderr, f"{name} to go")
    create("apiregistration.k8s.io/v1", "APIService", name, spec=spec)
    wait_until(lambda: ask().stdout, name)
    return replies


def add_node(cluster, name, system="linux", **more):
    status = {
        "capacity": {"memory": "3Gi", "cpu": "2"},
        "allocatable": {"memory": "2160Mi", "cpu": "1900m"},
        "nodeInfo": {"operatingSystem": system},
    }
    cluster.api.post(NODES, {"metadata": {"name": name}, "status": status | more})


@pytest.fixture
def busy_node(bare_cluster, metrics_api):
    """A node at 94% with limits of 69%. The metrics API has dropped the pod `quiet`."""

    def start(system="linux"):
        add_node(bare_cluster, "busy", system)
        bare_cluster.create_namespace("explained")
        apps = {
            "web": container(limits={"memory": "1500Mi"}),
            "logs": container(),
            "quiet": container(requests={"memory": "700Mi"}),
        }
        for name, app in apps.items():
            manifest = pod(name, app, namespace="explained", spec={"nodeName": "busy"})
            path = bare_cluster.api.path_of(bare_cluster.api.create(manifest))
            bare_cluster.api.patch(f"{path}/status", {"status": {"phase": "Running"}})
        metrics_api[f"{METRICS}/nodes/busy"] = {"usage": {"memory": "2040Mi", "cpu": "950m"}}
        metrics_api[f"{METRICS}/namespaces/explained/pods"] = {
            "items": [
                {
                    "metadata": {"name": name, "namespace": "explained"},
                    "containers": [{"name": "app", "usage": {"memory": used, "cpu": "5m"}}],
                }
                for name, used in {"web": "1400Mi", "logs": "200Mi", "elsewhere": "1Gi"}.items()
            ]
        }

    return start


def test_the_reservations_are_a_real_kubelets_and_its_zero_is_no_total(kubelet, metrics_api):
    # A lab kubelet measures the host's cgroup, or reports 0 if the host is on cgroup v1.
    metrics_api[f"{METRICS}/nodes/{kubelet.name}"] = {"usage": {"memory": "2040Mi"}}

    explained = explain(kubelet.cluster.kubeconfig)

    memory = explained["memory"]
    assert explained["node"] == kubelet.name
    assert sum(item["bytes"] for item in memory["items"]) == memory["total"] > 0
    assert memory["reservations"] == {"hugepages": 2048 * MIB, "systemReserved": 256 * MIB}
    assert memory["capacity"] - sum(memory["reservations"].values()) == memory["allocatable"]
    assert memory["kubectlTop"] == 2040 * MIB
    assert any("no numawatch agent" in gap for gap in explained["gaps"])


@pytest.mark.parametrize(
    ("system", "gap"), [("linux", "no numawatch agent"), ("windows", "Windows has no cgroups")]
)
def test_the_summary_itemises_a_node_that_is_1gi_above_its_pods(bare_cluster, serve, system, gap):
    def used(mebibytes, **fields):
        return {"memory": {"workingSetBytes": mebibytes * MIB}, **fields}

    system_containers = {"pods": 1530, "kubelet": 120, "windows-global-commit-memory": 2900}
    db = {"podRef": {"namespace": "shop", "name": "db"}, "containers": [used(1505, name="app")]}
    summary = {
        "node": used(
            2529, systemContainers=[used(m, name=n) for n, m in system_containers.items()]
        ),
        "pods": [used(1520, **db)],
    }
    reserved = {"kubeReserved": {"memory": "812Mi"}, "evictionHard": {"memory.available": "100Mi"}}
    config = {"kubeletconfig": reserved}
    address = node_address()
    port = serve(address, {"/stats/summary": summary, "/configz": config})
    add_node(
        bare_cluster,
        "busy",
        system,
        addresses=[{"type": "InternalIP", "address": address}],
        daemonEndpoints={"kubeletEndpoint": {"Port": port}},
    )

    explained = explain(bare_cluster.kubeconfig, "busy")
    page = numawatch("explain", "busy", "--kubeconfig", bare_cluster.kubeconfig).stdout

    assert lines(explained) == {
        "shop/db/app": 1505,
        "shop/db remainder": 15,
        "departed pods": 10,
        "kubelet": 120,
        "not seen": 879,
    }
    for said in (
        "Memory: 2.4Gi, 117% of allocatable, 82% of capacity",
        "capacity 3Gi - evictionHard 100Mi - kubeReserved 812Mi = allocatable 2.1Gi",
        "The node is 1Gi above its containers' sum",
        "Use exceeds allocatable because it includes the host",
        "is metrics-server installed?",
        gap,
    ):
        assert said in page


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_without_the_proxy_right_the_metrics_api_serves_and_the_right_is_named(
    busy_node, user_who_reads, system
):
    busy_node(system)

    explained = explain(user_who_reads("nodes", "pods"), "busy")

    assert lines(explained) == {
        "explained/web/app": 1400,
        "explained/logs/app": 200,
        "not seen, with unmeasured explained/quiet": 440,
    }
    assert explained["memory"]["percentOfAllocatable"] == 94
    assert explained["memory"]["limits"]["worstCase"] == 2140 * MIB
    assert explained["cpu"]["percentOfAllocatable"] == 50
    assert (explained["victims"]["kernel"] is None) == (system == "windows")
    assert any("not allowed" in gap and "nodes/proxy" in gap for gap in explained["gaps"])


def test_pods_that_may_not_be_listed_are_unknown_and_not_absent(busy_node, user_who_reads):
    busy_node()
    kubeconfig = user_who_reads("nodes")

    explained = explain(kubeconfig, "busy")

    assert lines(explained) == {"not seen": 2040}
    assert explained["memory"]["limits"] is None
    assert any("list on pods" in gap for gap in explained["gaps"])
    offer = numawatch("explain", "--limit-range", "--kubeconfig", kubeconfig, check=False)
    assert (offer.returncode, offer.stdout) == (2, "")


def test_kubectl_applies_the_offer_and_it_reaches_only_new_pods(busy_node, bare_cluster, cleanup):
    busy_node()
    offer = numawatch("explain", "--limit-range", "--kubeconfig", bare_cluster.kubeconfig).stdout
    assert "per container" in offer and "recreated" in offer

    cleanup.callback(bare_cluster.api.delete, "/api/v1/namespaces/explained/limitranges")
    bare_cluster.kubectl("apply", "-f", "-", stdin=offer)

    def resources_of_new(app):
        manifest = pod("new", app, namespace="explained")
        created = bare_cluster.api.post("/api/v1/namespaces/explained/pods?dryRun=All", manifest)
        return created["spec"]["containers"][0]["resources"]

    defaulted = wait_until(lambda: resources_of_new(container()), "the LimitRange to apply")
    assert defaulted == {"limits": {"memory": "704Mi"}, "requests": {"memory": "208Mi"}}
    assert resources_of_new(container(requests={"memory": "700Mi"}))["limits"]["memory"] == "704Mi"
    assert len(explain(bare_cluster.kubeconfig)["memory"]["limits"]["unlimited"]) == 2


def test_a_node_that_is_missing_ambiguous_or_unmeasured_is_an_error_that_says_so(bare_cluster):
    for name in ("a", "b"):
        add_node(bare_cluster, name)

    for args, message in (
        ([], "2 nodes; name one"),
        (["c"], 'no node "c"'),
        (["a"], "nothing tells what node a uses"),
    ):
        done = numawatch("explain", *args, "--kubeconfig", bare_cluster.kubeconfig, check=False)
        assert (done.returncode, done.stdout) == (2, "")
        assert message in done.stderr
