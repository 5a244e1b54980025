"""Eviction with a real kubelet and API server, made-up cgroups and short timers.

The owner pins 11Gi of zone 1's 15Gi. That zone then lends 3.2Gi, and its hard line is at 3.84Gi.
"""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlopen

import pytest

from lab import (
    GIB,
    NRTS,
    free_port,
    guaranteed,
    numawatch,
    pod,
    pod_path,
    stays,
    wait_equal,
    wait_until,
)
from lab.lending import (
    RECLAIMED_MEMORY,
    SHORT_TIMERS,
    Usage,
    chart_rights,
    events,
    eviction_requests,
    reclaimed,
    supply,
)

OWNER = guaranteed("owner", cpu=8, memory="11Gi")
ZONE_1 = f"zone1|{RECLAIMED_MEMORY}"
IDLE_SUPPLY = [int(14.75 * GIB * 0.8), 12 * GIB]
# Several times the toleration and the pause together.
A_WHILE = 2.0


class Scene:
    """`largest` has 6Gi in zone 0. `big` has 3Gi and `small` 2Gi in zone 1."""

    def __init__(self, kubelet, start_agent):
        self.kubelet, self.cluster, self.api = kubelet, kubelet.cluster, kubelet.api
        self.usage = Usage(kubelet)
        self._start_agent = start_agent
        self.borrow(largest=(6, 0), big=(0, 3), small=(0, 2))

    def borrow(self, **pods):
        self.kubelet.run(*map(reclaimed, pods))
        for name, zones in pods.items():
            self.usage.set(name, *zones)

    def agent(self, mode, *flags):
        """Starts one, and waits until it judges. A later flag of the same name wins."""
        timers = {flag.split("=")[0]: flag for flag in (*SHORT_TIMERS, *flags)}.values()
        agent = self._start_agent(self.kubelet, f"--eviction={mode}", *self.usage.flags, *timers)
        wait_until(lambda: pressure(agent) is not None, "the first verdict")
        return agent

    def staying(self):
        pods = (each["metadata"] for each in self.api.items("/api/v1/namespaces/default/pods"))
        return {each["name"] for each in pods if "deletionTimestamp" not in each} - {"owner"}

    def see_off(self, name):
        wait_until(lambda: not self.api.find(pod_path(name)), f"{name} to be evicted")
        self.usage.free(name)

    def history(self):
        annotations = self.kubelet.nrt()["metadata"]["annotations"]
        return json.loads(annotations.get("numawatch.io/evictions", "[]"))


def pressure(agent, scope=RECLAIMED_MEMORY):
    return agent.metrics().get(f'numawatch_eviction_pressure{{scope="{scope}"}}')


@pytest.fixture
def scene(kubelet, start_agent):
    return Scene(kubelet, start_agent)


@pytest.fixture
def may_evict(cluster):
    with chart_rights(cluster, mode="enforce", namespaces=["default"]):
        yield


def test_only_the_pod_that_crowds_the_owners_zone_is_evicted(scene, may_evict):
    agent = scene.agent("enforce")
    assert supply(scene.kubelet.nrt()) == IDLE_SUPPLY
    uid = scene.api.get(pod_path("big"))["metadata"]["uid"]
    with scene.api.watch("/api/v1/namespaces/default/pods") as pods:
        scene.kubelet.run(OWNER)
        scene.see_off("big")
        wait_until(lambda: "DELETED" in [event["type"] for event in pods.events], "the watch")
        graces = [each["metadata"].get("deletionGracePeriodSeconds") for each in pods.objects()]

    wait_equal(lambda: pressure(agent, ZONE_1), 0)
    stays(scene.staying, {"largest", "small"}, A_WHILE)
    assert eviction_requests(scene.cluster) == [("big", 201)]
    assert next(grace for grace in graces if grace is not None) == 5
    wait_equal(lambda: supply(scene.kubelet.nrt()), [IDLE_SUPPLY[0], int(3.2 * GIB)])
    assert supply(scene.kubelet.nrt(), "reclaimedMillicpu") == [5600, 0]
    (event,) = events(scene.cluster, "ReclaimedEvicted")
    assert event["involvedObject"]["uid"] == uid
    assert event["message"] == (
        "It holds 3Gi; zone 1: reclaimed pods take 5Gi of memory, over the hard threshold of 3.8Gi "
        f"(1.2 times the supply of 3.1Gi) [{ZONE_1}: 5368709120 > 4123168603]"
    )
    assert [(each["podUid"], each["reason"]) for each in scene.history()] == [
        (uid, event["message"])
    ]


@pytest.fixture
def budget(scene, cleanup):
    """The status of a budget for `big`, which no disruption controller writes."""
    manifest = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "big", "namespace": "default"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "big"}}},
    }
    path = scene.api.path_of(scene.api.create(manifest))
    cleanup.callback(scene.api.delete, path)
    wait_until(
        lambda: scene.api.get(pod_path("big"))["status"]["containerStatuses"][0]["ready"], "Ready"
    )
    return lambda **status: scene.api.patch(f"{path}/status", {"status": status})


def test_a_budget_sends_it_to_the_next_pod_and_back_to_this_one_later(scene, may_evict, budget):
    budget(observedGeneration=1, currentHealthy=1, desiredHealthy=1, disruptionsAllowed=0)
    agent = scene.agent("enforce")

    scene.kubelet.run(OWNER)
    scene.see_off("small")
    assert eviction_requests(scene.cluster, dry_run=True)[0] == ("big", 429)
    scene.usage.set("big", 0, 5)
    agent.wait_for_log("would not end this")
    assert (scene.staying(), len(scene.history())) == ({"largest", "big"}, 1)

    budget(disruptionsAllowed=1)
    scene.see_off("big")
    wait_equal(lambda: eviction_requests(scene.cluster), [("small", 201), ("big", 201)])


def test_a_budget_that_lags_or_has_a_backlog_costs_no_other_pod(scene, may_evict, budget):
    def wait_for_answers(status):
        def count():
            return eviction_requests(scene.cluster, dry_run=True).count(("big", status))

        wait_until(lambda: count() >= 3, f"three answers of {status}")
        assert scene.staying() == {"largest", "big", "small"}

    scene.agent("enforce")
    scene.kubelet.run(OWNER)
    wait_for_answers(429)

    unconfirmed = {f"pod-{n}": "2025-01-01T00:00:00Z" for n in range(2001)}
    budget(observedGeneration=1, disruptionsAllowed=1, disruptedPods=unconfirmed)
    wait_for_answers(403)

    budget(disruptedPods=None)
    scene.see_off("big")
    wait_equal(lambda: eviction_requests(scene.cluster), [("big", 201)])


def test_memory_on_its_way_out_costs_no_other_pod(scene, may_evict):
    scene.usage.set("big", 0, 2)
    scene.usage.set("small", 0, 1.7)
    scene.kubelet.run(OWNER, pod("web", metadata={"finalizers": ["example.com/slow"]}))
    agent = scene.agent("enforce")

    scene.api.delete(pod_path("big"), grace=0)
    stays(scene.staying, {"largest", "small", "web"}, A_WHILE)
    assert supply(scene.kubelet.nrt()) == [IDLE_SUPPLY[0], int(3.2 * GIB)]

    scene.api.delete(pod_path("web"))
    scene.usage.set("web", 0, 3)
    stays(scene.staying, {"largest", "small"}, A_WHILE)
    assert pressure(agent, ZONE_1) == 0
    scene.api.patch(pod_path("web"), {"metadata": {"finalizers": None}})


def test_only_the_named_namespace_loses_pods(scene, may_evict):
    def victims(namespace):
        live = [*scene.kubelet.flags, *scene.usage.flags, "--kubeconfig", scene.cluster.kubeconfig]
        plan = json.loads(numawatch("evict", "-n", namespace, "-o", "json", *live).stdout)
        return [each["name"] for each in plan["victims"]]

    scene.kubelet.run(OWNER)
    assert (victims("batch"), victims("default")) == ([], ["big"])

    scene.agent("enforce", "--namespace=batch").wait_for_log("would not end this")
    assert scene.staying() == {"largest", "big", "small"}
    scene.agent("enforce", "--namespace=default")
    scene.see_off("big")


def test_unadvertise_refuses_a_namespace(cluster):
    refused = numawatch("unadvertise", "-n", "a", "--kubeconfig", cluster.kubeconfig, check=False)

    assert (refused.returncode, "namespace" in refused.stderr) == (2, True)


def test_a_dry_run_names_the_victim_everywhere_but_on_the_public_port(scene, tmp_path):
    detail = f"127.0.0.1:{free_port()}"
    agent = scene.agent("dry-run", f"--detail-listen={detail}")
    scene.kubelet.run(OWNER)

    (event,) = wait_until(lambda: events(scene.cluster, "ReclaimedWouldEvict"))
    assert event["message"].startswith("dry run: would evict default/big. It holds 3Gi; zone 1:")
    assert (pressure(agent, ZONE_1), pressure(agent)) == (2, 0)
    assert agent.metric("numawatch_eviction_victims") == 1
    assert agent.metric("numawatch_eviction_pod_resource", type="used", zone="1") == 5 * GIB
    assert '"big"' not in agent.get("/metrics")[1]
    with urlopen(f"http://{detail}/metrics") as page:
        assert 'namespace="default",name="big",zone="1"' in page.read().decode()

    live = [*scene.kubelet.flags, *scene.usage.flags, "--kubeconfig", scene.cluster.kubeconfig]
    saved = tmp_path / "node.json"
    saved.write_text(numawatch("capture", *live).stdout)
    plan = json.loads(numawatch("evict", "-o", "json", *live).stdout)
    assert [(each["namespace"], each["name"]) for each in plan["victims"]] == [("default", "big")]
    assert json.loads(numawatch("evict", "-o", "json", "--from", saved).stdout) == plan

    assert scene.staying() == {"largest", "big", "small"}
    assert not [each for each in scene.cluster.requests() if "/eviction" in each.uri]
    assert len(agent.log_lines("would evict")) == 1


def test_only_a_real_change_of_supply_is_written_even_with_two_agents_and_a_restart(scene):
    scene.kubelet.run(pod("web"))
    scene.usage.set("web", 2, 0)
    first = scene.agent("dry-run")

    with scene.api.watch(NRTS) as watch:
        scene.usage.set("web", 2.5, 0.5)
        second = scene.agent("dry-run")
        first.process.stop()
        stays(lambda: len(watch.objects()), 0, 1.0)
        scene.agent("dry-run")
        scene.usage.set("web", 5, 0.5)
        wanted = [IDLE_SUPPLY[0] - 5 * GIB, IDLE_SUPPLY[1] - GIB // 2]
        wait_equal(lambda: [supply(each) for each in watch.objects()], [wanted])
        stays(lambda: len(watch.objects()), 1, 1.0)
    assert not second.log_lines("another agent")


def test_no_one_goes_for_a_breach_until_the_object_shows_it(scene, may_evict):
    scene.usage.set("big", 0, 1.7)
    scene.kubelet.run(OWNER, pod("web"))
    slow = scene.agent("enforce", "--reclaimed-update-interval=1h")

    # Less than a tenth of the supply, and yet the hard line falls to 3.54Gi.
    scene.usage.set("web", 0, 0.25)
    stays(scene.staying, {"largest", "big", "small", "web"}, A_WHILE)
    slow.process.kill()
    scene.agent("enforce")

    wait_equal(scene.staying, {"largest", "big", "web"})
    assert "(1.2 times the supply of 2.9Gi)" in scene.history()[0]["reason"]


def test_two_agents_and_a_restart_keep_to_one_at_a_time_and_to_the_limit(scene, may_evict):
    scene.borrow(second=(0, 2.5), third=(0, 2.25))
    agents = [scene.agent("enforce", "--eviction-limit=2/1h") for _ in range(2)]

    scene.kubelet.run(OWNER)
    for agent in agents:
        agent.wait_for_log("has not gone yet")
    stays(scene.staying, {"largest", "second", "third", "small"}, A_WHILE)
    scene.see_off("big")
    scene.see_off("second")
    for agent in agents:
        agent.wait_for_log("limit is reached")
        agent.process.kill()
    scene.agent("enforce", "--eviction-limit=2/1h").wait_for_log("limit is reached")

    assert eviction_requests(scene.cluster) == [("big", 201), ("second", 201)]
    assert len(scene.history()) == len(events(scene.cluster, "ReclaimedEvicted")) == 2


def test_nothing_is_evicted_while_an_input_is_stale_or_missing(scene, may_evict):
    everyone = {"largest", "big", "small"}
    scene.usage.set("big", 0, 1)
    scene.kubelet.run(OWNER)
    agent = scene.agent("enforce")
    last_good = supply(scene.kubelet.nrt())

    # A kubelet that hangs raises no alarm until a call to it has timed out.
    scene.kubelet.process.freeze()
    scene.usage.set("big", 0, 3)
    stays(scene.staying, everyone, A_WHILE)
    scene.kubelet.process.kill()
    agent.wait_for_log("evicting nothing: the node cannot be read")
    stays(scene.staying, everyone, A_WHILE)

    moved = scene.usage.root.rename(scene.usage.root.with_name("moved"))
    scene.kubelet.start()
    agent.wait_for_log("evicting nothing: .*made-up-cgroups")
    stays(scene.staying, everyone, 1.0)
    assert agent.metric("numawatch_eviction_judging") == 0
    assert supply(scene.kubelet.nrt()) == last_good
    agent.wait_until_ready()

    moved.rename(scene.usage.root)
    scene.see_off("big")


def test_a_pod_that_takes_the_victims_name_at_the_last_moment_stays(scene, may_evict):
    def replace_the_victim():
        scene.api.delete(pod_path("big"), grace=0)
        scene.usage.free("big")
        scene.kubelet.create(reclaimed("big"))

    agent = scene.agent("enforce")
    with before_each_eviction(scene.cluster, replace_the_victim):
        scene.kubelet.run(OWNER)
        agent.wait_for_log("gone or been replaced")

    wait_equal(lambda: eviction_requests(scene.cluster), [("big", 409)])
    assert scene.staying() == {"largest", "big", "small"}
    assert not events(scene.cluster, "ReclaimedEvicted")


@pytest.mark.parametrize("flag", ["--one-shot", "--no-publish"])
def test_it_is_refused_for_an_agent_that_does_not_keep_publishing(flag):
    refused = numawatch("agent", "--eviction=enforce", flag, check=False)

    assert (refused.returncode, flag in refused.stderr) == (2, True)


@contextmanager
def before_each_eviction(cluster, action):
    """Runs the action from an admission webhook, while the API server holds the request."""
    asked = threading.Event()

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            asked.set()
            if not request["dryRun"]:
                action()
            self.send_response(200)
            self.end_headers()
            response = {"uid": request["uid"], "allowed": True}
            self.wfile.write(json.dumps(review | {"response": response}).encode())

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*cluster.authority.issue("webhook", "/CN=webhook", ("127.0.0.1",)))
    server = HTTPServer(("127.0.0.1", 0), Webhook)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    everything = {key: ["*"] for key in ("apiGroups", "apiVersions", "operations")}
    webhook = {
        "name": "evictions.example.com",
        "rules": [everything | {"resources": ["pods/eviction"]}],
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_port}",
            "caBundle": base64.b64encode(cluster.authority.certificate.read_bytes()).decode(),
        },
        "sideEffects": "NoneOnDryRun",
        "admissionReviewVersions": ["v1"],
    }
    configuration = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "evictions"},
        "webhooks": [webhook],
    }

    def is_in_force():
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "small"}}
        cluster.api.post(f"{pod_path('small')}/eviction?dryRun=All", eviction)
        return asked.is_set()

    try:
        cluster.api.create(configuration)
        wait_until(is_in_force, "the webhook to be called")
        yield
    finally:
        cluster.api.delete(cluster.api.path_of(configuration))
        server.shutdown()
        server.server_close()
