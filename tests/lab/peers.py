"""How RTE's and NFD's own manifests run them: arguments, environment, mounts and rights.

An `Exporter` runs any program that way, so the product and the real peer get the same pod.
"""

import http.client
import shutil
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab.agent import Daemon
from lab.api import Json, pod_path
from lab.kubelet import Kubelet
from lab.pods import container, pod
from lab.process import Process
from lab.programs import in_container, numawatch_binary
from lab.waiting import TIMEOUT, wait_equal

NAMESPACE = "exporter"
POD = "exporter"
ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
RTE_CONFIG = "/etc/resource-topology-exporter/config.yaml"
RTE_SECRET = "/etc/secrets/rte"
NFD_CONFIG = "/etc/kubernetes/node-feature-discovery/nfd-topology-updater.conf"
RBAC = "rbac.authorization.k8s.io"
NRT = "noderesourcetopologies.topology.node.k8s.io"
CRD = "customresourcedefinitions.apiextensions.k8s.io"

Rights = Mapping[str, str]
"""By `resource.group`: the verbs, with spaces between them."""


@dataclass(frozen=True)
class Setup:
    name: str
    command: str
    args: Sequence[str]
    rights: Rights
    host_mounts: Mapping[str, str]
    """By target: the source, within the node's folder."""
    port: int
    namespace_rights: Rights = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """ConfigMaps' files, by path."""
    scratch: Sequence[str] = ()
    """Writable folders."""
    gates: Sequence[str] = ()
    capabilities: bool = True

    def plus(self, *args: str, files: Mapping[str, str] | None = None, **env: str) -> "Setup":
        more = {**self.files, **(files or {})}
        return replace(self, args=[*self.args, *args], files=more, env={**self.env, **env})


_RTE = Setup(
    "rte",
    "/bin/resource-topology-exporter",
    [
        "--sleep-interval=10s",
        "--sysfs=/host-sys",
        "--podresources-socket=unix:///host-podresources/kubelet.sock",
    ],
    rights={NRT: "get list create update", "nodes": "list watch"},
    namespace_rights={"pods": "get", "pods/status": "update"},
    host_mounts={"/host-sys": "sys", "/host-podresources": "kubelet/pod-resources"},
    port=2112,
    env={
        "REFERENCE_NAMESPACE": NAMESPACE,
        "REFERENCE_POD_NAME": POD,
        "REFERENCE_CONTAINER_NAME": "shared-pool-container",
    },
    gates=["PodresourcesFetched", "NodeTopologyUpdated"],
)
_OPERATOR = replace(_RTE, scratch=["/run/pfpstatus", "/run/rte", RTE_SECRET]).plus(
    "-v=2",
    "--pods-fingerprint",
    "--metrics-mode=httptls",
    "--refresh-node-resources",
    "--pods-fingerprint-method=with-exclusive-resources",
    "--add-nrt-owner=false",
    METRICS_PORT="2112",
    PFP_STATUS_DUMP="/run/pfpstatus",
)
RTE_POLICY = (
    "kubelet:\n  topologyManagerPolicy: single-numa-node\n  topologyManagerScope: container\n"
)

RTE_ON_OPENSHIFT = replace(_OPERATOR, name="rte-openshift", files={RTE_CONFIG: RTE_POLICY})
RTE_ON_KUBERNETES = replace(
    _OPERATOR.plus("--kubelet-config-file=/host-var-lib-kubelet/config.yaml"),
    name="rte-kubernetes",
    host_mounts={**_RTE.host_mounts, "/host-var-lib-kubelet": "kubelet"},
)
RTE_UPSTREAM = replace(
    _RTE.plus("--metrics-mode=http", files={RTE_CONFIG: RTE_POLICY}),
    name="rte-upstream",
    rights={**_RTE.rights, NRT: "get list create update patch"},
    scratch=["/run/rte"],
)

_NFD_SOCKET = "/host-var/lib/kubelet-podresources/kubelet.sock"
_NFD_MOUNTS = {"/host-sys": "sys", _NFD_SOCKET: "kubelet/pod-resources/kubelet.sock"}
_NFD_RIGHTS = {"nodes": "get list", "namespaces": "get"}

NFD_0_18 = Setup(
    "nfd-0-18",
    "nfd-topology-updater",
    [
        f"-podresources-socket={_NFD_SOCKET}",
        "-sleep-interval=60s",
        "-watch-namespace=*",
        "-port=8080",
    ],
    rights={**_NFD_RIGHTS, NRT: "create get update", "nodes/proxy": "get", "pods": "get"},
    host_mounts={**_NFD_MOUNTS, "/host-var/lib/kubelet": "kubelet"},
    port=8080,
    files={NFD_CONFIG: "#excludeList:\n#  node1: [cpu]\n"},
    capabilities=False,
)
NFD_MASTER = replace(
    NFD_0_18,
    name="nfd-master",
    rights={
        **_NFD_RIGHTS,
        NRT: "create patch",
        "nodes/configz": "get",
        "pods": "get list watch",
        CRD: "get list watch",
    },
)
NFD_WITHOUT_STATE = replace(
    NFD_0_18.plus("-kubelet-state-dir=", "-kubelet-config-uri=file:///host-var/kubelet-config"),
    name="nfd-without-state",
    host_mounts={**_NFD_MOUNTS, "/host-var/kubelet-config": "kubelet/config.yaml"},
)


class Exporter(Daemon):
    """Runs from its creation until it is closed. `program` is the product, unless given."""

    node: Kubelet

    def __init__(self, node: Kubelet, setup: Setup, program: Path | None = None) -> None:
        super().__init__(node)
        self.setup = setup
        self.port = setup.port
        self.user = f"system:serviceaccount:{NAMESPACE}:{setup.name}"
        self.tls: ssl.SSLContext | None = None
        if "--metrics-mode=httptls" in setup.args:
            self.tls = ssl.create_default_context(cafile=node.cluster.authority.certificate)
            self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE

        files = {**setup.files, **self._account_files()}
        for path, text in files.items():
            self.file(path).parent.mkdir(parents=True, exist_ok=True)
            self.file(path).write_text(text)
        for folder in (*setup.scratch, "/root"):
            self.file(folder).mkdir(parents=True)
        mounts = [
            (f"/bin/{Path(setup.command).name}", program or numawatch_binary(), False),
            ("/sys", node.sysfs, False),
            *((target, node.root / source, False) for target, source in setup.host_mounts.items()),
            *((path, self.file(path), False) for path in files),
            *((folder, self.file(folder), True) for folder in setup.scratch),
        ]
        words = [setup.command, *setup.args]
        command = in_container(self.file("/root"), mounts, words, setup.capabilities)
        env = {
            "NODE_NAME": node.name,
            "NODE_ADDRESS": node.address,
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(node.cluster.port),
            "SSL_CERT_FILE": "",
            **setup.env,
        }
        self.process = Process(self.dir / f"{setup.name}.log", command, env)
        self.cleanup.callback(self.process.kill)
        self.process.start()

    def file(self, path: str) -> Path:
        """Where a file of a ConfigMap or a writable folder is, outside the container."""
        return self.dir / path.lstrip("/")

    def install_certificate(self, name: str) -> None:
        """Fills RTE's Secret with a new certificate from the cluster's authority."""
        pair = self.node.cluster.authority.issue(name, f"/CN={name}", ("127.0.0.1",))
        shutil.copy(pair.key, self.file(RTE_SECRET) / "tls.key")
        shutil.copy(pair.certificate, self.file(RTE_SECRET) / "tls.crt")

    def conditions(self) -> dict[str, str]:
        """Its own pod's: the reason if there is one, or else the status."""
        status = self.node.api.get(pod_path(POD, NAMESPACE))["status"]
        return {c["type"]: c.get("reason", c["status"]) for c in status.get("conditions", [])}

    def grant(self, rights: Rights) -> None:
        """Replaces its cluster-wide rights, and waits until the API server goes by them."""
        self._grant("ClusterRole", {"name": self.setup.name}, rights)
        resource, _, group = NRT.partition(".")
        request = {"verb": "create", "group": group, "resource": resource}
        wait_equal(lambda: self.node.cluster.allows(self.user, request), "create" in rights[NRT])

    def connect(self) -> http.client.HTTPConnection:
        if not self.tls:
            return super().connect()
        return http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=TIMEOUT, context=self.tls
        )

    def _account_files(self) -> dict[str, str]:
        """Creates the account, its rights and its pod."""
        cluster, name = self.node.cluster, self.setup.name
        cluster.create_namespace(NAMESPACE)
        own = {"name": name, "namespace": NAMESPACE}
        cluster.api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": own})
        self._grant("Role", own, self.setup.namespace_rights)
        self.grant(self.setup.rights)

        if not cluster.api.find(pod_path(POD, NAMESPACE)):
            gates = [{"conditionType": gate} for gate in self.setup.gates]
            spec = {"readinessGates": gates}
            exporter = container() | {"command": [self.setup.command]}
            sidecar = container("shared-pool-container")
            self.node.run(pod(POD, exporter, sidecar, namespace=NAMESPACE, spec=spec))
        files = {"token": cluster.token(name, NAMESPACE), "namespace": NAMESPACE}
        files["ca.crt"] = cluster.authority.certificate.read_text()
        return {f"{ACCOUNT_FOLDER}/{file}": text for file, text in files.items()}

    def _grant(self, kind: str, metadata: Json, rights: Rights) -> None:
        def rule(name: str, verbs: str) -> Json:
            resource, _, group = name.partition(".")
            return {"apiGroups": [group], "resources": [resource], "verbs": verbs.split()}

        common = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
        rules = [rule(*right) for right in rights.items()]
        binding = {
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": metadata["name"]},
            "subjects": [
                {"kind": "ServiceAccount", "name": metadata["name"], "namespace": NAMESPACE}
            ],
        }
        self.node.api.apply({**common, "kind": kind, "rules": rules})
        self.node.api.apply({**common, "kind": f"{kind}Binding", **binding})
