"""The two containers of the chart's scheduler pod, as processes with the chart's own rights."""

import functools
import http.client
import json
import ssl
from pathlib import Path

import yaml

from lab.api import NRTS, Api, Json
from lab.chart import render
from lab.cluster import AGENT_NAMESPACE, Cluster
from lab.network import free_port
from lab.node import overridden
from lab.pods import container, pod
from lab.process import Process
from lab.programs import numawatch_binary, program
from lab.service import Service
from lab.waiting import TIMEOUT, wait_until

NAME = "numawatch"
"""What a pod gives as its `schedulerName`."""
ACCOUNT = "numawatch-scheduler"
USER = f"system:serviceaccount:{AGENT_NAMESPACE}:{ACCOUNT}"
LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{AGENT_NAMESPACE}/leases/{ACCOUNT}"
NO_ELECTION: Json = {"leaderElection": {"leaderElect": False}}


@functools.cache
def chart_objects() -> dict[str, Json]:
    objects = render({"scheduler": {"enabled": True}})
    return {key: item for key, item in objects.items() if ACCOUNT in key}


def chart_pod() -> Json:
    pod: Json = chart_objects()[f"Deployment/{ACCOUNT}"]["spec"]["template"]["spec"]
    return pod


def chart_config() -> Json:
    config: Json = yaml.safe_load(chart_objects()[f"ConfigMap/{ACCOUNT}"]["data"]["config.yaml"])
    return config


def chart_token(cluster: Cluster) -> str:
    """Installs the scheduler's account and roles, which stay, and returns its token."""
    cluster.create_namespace(AGENT_NAMESPACE)
    for item in chart_objects().values():
        if item["kind"] not in ("Deployment", "ConfigMap"):
            cluster.api.apply(item)
    _, _, group, _, resource = NRTS.split("/")
    watch = {"verb": "watch", "group": group, "resource": resource}
    wait_until(lambda: cluster.allows(USER, watch), "the roles to apply")
    return cluster.token(ACCOUNT, AGENT_NAMESPACE)


class Extender(Service):
    """Runs from its creation until it is closed. `flags` replace the chart's of the same name."""

    def __init__(self, cluster: Cluster, *flags: str) -> None:
        super().__init__()
        self.dir = self.scratch_folder("extender")
        self.verbs_port, self.port = free_port(), free_port()
        kubeconfig = cluster.write_kubeconfig(self.dir / "kubeconfig", chart_token(cluster))
        command, *shipped = chart_pod()["initContainers"][0]["args"]
        ours = [
            f"--listen=127.0.0.1:{self.verbs_port}",
            f"--metrics-listen=127.0.0.1:{self.port}",
            f"--kubeconfig={kubeconfig}",
        ]
        last = {flag.partition("=")[0]: flag for flag in (*shipped, *ours, *flags)}
        self.process = Process(
            self.dir / "extender.log", [numawatch_binary(), command, *last.values()]
        )
        self.cleanup.callback(self.process.kill)
        self.process.start()

    def post(self, verb: str, body: bytes) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.verbs_port, timeout=TIMEOUT)
        try:
            connection.request("POST", f"/{verb}", body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    def filter(self, pod: Json, *nodes: str) -> Json:
        return self._ask("filter", {"Pod": pod, "Nodes": None, "NodeNames": nodes})

    def bind(self, pod: Json, node: str) -> str:
        """The error, which is empty if the pod was bound."""
        name, namespace, uid = (pod["metadata"][key] for key in ("name", "namespace", "uid"))
        request = {"PodName": name, "PodNamespace": namespace, "PodUID": uid, "Node": node}
        return str(self._ask("bind", request)["Error"])

    def _ask(self, verb: str, request: Json) -> Json:
        status, text = self.post(verb, json.dumps(request).encode())
        assert status == http.HTTPStatus.OK, text
        reply: Json = json.loads(text)
        return reply


class Scheduler(Service):
    """A kube-scheduler with the chart's configuration. Without an extender it is blind to zones.

    `config` replaces top-level fields, and None removes one.
    """

    def __init__(
        self,
        cluster: Cluster,
        extender: Extender | None,
        config: Json = NO_ELECTION,
        binary: Path | None = None,
        token: str = "",
    ) -> None:
        super().__init__()
        self.dir = self.scratch_folder("scheduler")
        self.port = free_port()
        kubeconfig = cluster.write_kubeconfig(
            self.dir / "kubeconfig", token or chart_token(cluster)
        )
        settings = overridden(chart_config(), config)
        settings["clientConnection"] = settings.get("clientConnection", {}) | {
            "kubeconfig": str(kubeconfig)
        }
        if extender:
            settings["extenders"][0]["urlPrefix"] = f"http://127.0.0.1:{extender.verbs_port}"
        else:
            del settings["extenders"]
        file = self.dir / "config.json"
        file.write_text(json.dumps(settings))
        name, *shipped = chart_pod()["containers"][0]["command"]
        flags = [
            *shipped,
            f"--config={file}",
            f"--secure-port={self.port}",
            "--authorization-always-allow-paths=/readyz,/metrics",
        ]
        self.process = Process(self.dir / "scheduler.log", [binary or program(name), *flags])
        self.cleanup.callback(self.process.kill)
        self.process.start()

    def connect(self) -> http.client.HTTPConnection:
        unverified = (
            ssl.create_default_context()
        )  # it makes its own certificate, and we send no secret
        unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
        return http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=TIMEOUT, context=unverified
        )

    def wait_until_it_hears(self, api: Api) -> None:
        """After an outage it renews its watch late, and until then counts pods that have gone."""
        nowhere = {"nodeSelector": {"no": "node"}}
        path = api.path_of(api.create(scheduled(pod("ping", container("app"), spec=nowhere))))
        self.process.wait_until(lambda: why_pending(api.get(path)), "it to see a new pod")
        api.delete(path, grace=0)

    def asleep(self) -> int:
        """How many pods it has given up on, until some event wakes them."""
        return int(self.metric("scheduler_pending_pods", queue="unschedulable"))


def scheduled(pod: Json) -> Json:
    """The same pod, for the chart's scheduler."""
    return pod | {"spec": pod["spec"] | {"schedulerName": NAME}}


def why_pending(pod: Json) -> str:
    """The scheduler's message, as `kubectl describe pod` shows it; empty if there is none."""
    conditions = pod["status"].get("conditions", [])
    return "".join(c.get("message", "") for c in conditions if c["type"] == "PodScheduled")
