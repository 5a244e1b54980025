"""A real etcd and kube-apiserver. No scheduler or controller runs unless asked for."""

import base64
import json
import secrets
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from lab.api import CRDS, NODES, NRTS, Api, ApiError, Json, load_manifests, pod_path
from lab.network import free_port, require_isolation
from lab.pki import Authority
from lab.pods import container, pod
from lab.process import Closing, Process
from lab.programs import REPOSITORY, THRIFTY_GO, program, run
from lab.waiting import wait_until

CRD_FILE = REPOSITORY / "manifests/crd.yaml"
RBAC_FILE = REPOSITORY / "manifests/rbac.yaml"
POLICY_FILE = REPOSITORY / "manifests/policy.yaml"
AGENT_NAMESPACE = AGENT_ACCOUNT = "numawatch"
AGENT_USER = f"system:serviceaccount:{AGENT_NAMESPACE}:{AGENT_ACCOUNT}"
AGENT_LABELS = {"app.kubernetes.io/name": "numawatch", "app.kubernetes.io/component": "agent"}
NODE_CLAIM = "authentication.kubernetes.io/node-name"
REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
SERVICE_ADDRESS = "10.96.0.1"
CONTROLLERS = "daemonset,garbagecollector,job,root-ca-cert-publisher,serviceaccount"

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "userGroups": ["system:masters"]}, {"level": "Metadata"}],
}


def agent_pod_path(node: str) -> str:
    """Of the pod that `Cluster.agent_token` creates."""
    return pod_path(f"numawatch-{node}", AGENT_NAMESPACE)


class Request(NamedTuple):
    """A request that the API server answered, from its audit log."""

    user: str
    verb: str
    resource: str
    uri: str
    status: int
    node: str
    """The node that the token is bound to, if any."""
    time: float
    """When it arrived, in seconds since the epoch."""


class Cluster(Closing):
    """Runs from its creation until it is closed. `api` and `kubeconfig` are the administrator's."""

    def __init__(
        self, flags: Sequence[str] = (), port: int | None = None, controllers: bool = False
    ) -> None:
        super().__init__()
        require_isolation()
        self.dir = self.scratch_folder("cluster")
        self.port = port or free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.authority = Authority(self.dir)
        self.admin_token = secrets.token_hex()
        self.api = self.api_as(self.admin_token)
        self.kubeconfig = self.write_kubeconfig(self.dir / "kubeconfig", self.admin_token)
        self._audit_log = self.dir / "audit.log"
        self._audit_start = 0
        self._reset_at = 0.0

        self.etcd_url = etcd_url = f"http://127.0.0.1:{free_port()}"
        self.etcd = Process(self.dir / "etcd.log", self._etcd_command(etcd_url), THRIFTY_GO)
        if not controllers:
            # This admission plugin waits for accounts that a controller makes.
            flags = ["--disable-admission-plugins=ServiceAccount", *flags]
        self.apiserver = Process(
            self.dir / "apiserver.log", [*self._apiserver_command(etcd_url), *flags], THRIFTY_GO
        )
        self.cleanup.callback(self.etcd.kill)
        self.cleanup.callback(self.apiserver.kill)
        with self.closing_on_error():
            self.start()
            if controllers:
                self._start_controllers()

    def start(self) -> None:
        """Starts or thaws whichever of `etcd` and `apiserver` needs it, and waits for both."""
        for process in (self.etcd, self.apiserver):
            process.thaw()
            if not process.running:
                process.start()
        self.apiserver.wait_until(self._ready, "the API server to be ready")

    def restart(self) -> None:
        """Kills the API server and starts it again, with the same address and objects."""
        self.apiserver.kill()
        self.start()

    def reset(self) -> None:
        """Removes every pod, Node, NodeResourceTopology and Event, and forgets past requests."""
        self.start()
        for kind in ("pods", "events"):
            found = self.api.items(f"/api/v1/{kind}")
            for namespace in {item["metadata"]["namespace"] for item in found}:
                self.api.delete(f"/api/v1/namespaces/{namespace}/{kind}", grace=0)
        self.api.delete(NODES)
        self.api.delete(NRTS)
        self._audit_start = self._audit_log.stat().st_size
        self._reset_at = time.time()

    def install_manifests(self) -> None:
        """All that an agent needs: the shipped CRD, RBAC and admission policy."""
        self.install_crd()
        self.install_rbac()

    def install_crd(self) -> None:
        self.api.apply_file(CRD_FILE)
        self.wait_for_crd()

    def wait_for_crd(self) -> None:
        """Until its cache has filled, the server answers this list, and every watch, with 429."""

        def listed() -> Json | None:
            try:
                return self.api.find(f"{NRTS}?resourceVersion=0")
            except ApiError as refusal:
                assert refusal.status != 429, refusal
                raise

        wait_until(listed, "the CRD to be served")

    def remove_crd(self) -> None:
        path = f"{CRDS}/{load_manifests(CRD_FILE)[0]['metadata']['name']}"
        self.api.delete(path)
        wait_until(lambda: not self.api.find(path) and not self.api.find(NRTS), "the CRD to go")

    def install_rbac(self) -> None:
        """The agent's account and rights, and the policy that keeps it to its own node."""
        self.api.apply_file(RBAC_FILE)
        self.api.apply_file(POLICY_FILE)
        write = {"verb": "patch", "group": NRTS.split("/")[2], "resource": NRTS.split("/")[-1]}
        wait_until(lambda: self.allows(AGENT_USER, write), "the role to apply")

    def allows(self, user: str, request: Json) -> bool:
        """The server's present verdict on these `resourceAttributes`, which trails a new role."""
        review = {"spec": {"user": user, "resourceAttributes": request}}
        return bool(self.api.post(REVIEWS, review)["status"]["allowed"])

    def garbage_collector(self) -> AbstractContextManager[None]:
        """Runs the one controller that deletes objects whose owner has gone."""
        return self.controllers("garbagecollector")

    @contextmanager
    def controllers(self, *names: str) -> Iterator[None]:
        """Runs a controller manager with only these controllers."""
        flags = (f"--controllers={','.join(names)}", "--leader-elect=false", "--secure-port=0")
        command = (program("kube-controller-manager"), f"--kubeconfig={self.kubeconfig}", *flags)
        controller = Process(self.dir / "controller-manager.log", command)
        controller.start()
        try:
            yield
        finally:
            controller.kill()

    def create_namespace(self, name: str) -> None:
        if not self.api.find(f"/api/v1/namespaces/{name}"):
            self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def token(self, account: str, namespace: str = "default", bound_to: Json | None = None) -> str:
        """A service account's token. One that is bound to a pod also names that pod's node."""
        spec: Json = {"expirationSeconds": 24 * 3600}
        if bound_to:
            identity = {key: bound_to["metadata"][key] for key in ("name", "uid")}
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", **identity}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return str(self.api.post(path, {"spec": spec})["status"]["token"])

    def agent_token(self, node: str, pod_name: str = "") -> str:
        """The token that the DaemonSet's pod on `node` gets. Creates that pod, as BestEffort."""
        name = pod_name or f"numawatch-{node}"
        spec = {"nodeName": node, "serviceAccountName": AGENT_ACCOUNT}
        metadata = {"labels": AGENT_LABELS}
        own_pod = self.api.find(pod_path(name, AGENT_NAMESPACE)) or self.api.create(
            pod(name, container("agent"), namespace=AGENT_NAMESPACE, metadata=metadata, spec=spec)
        )
        return self.token(AGENT_ACCOUNT, AGENT_NAMESPACE, own_pod)

    def api_as(self, token: str) -> Api:
        return Api(self.port, self.authority.certificate, token)

    def write_kubeconfig(self, file: Path, token: str | Path) -> Path:
        """`token` is the token itself, or the file that holds it."""
        authority = base64.b64encode(self.authority.certificate.read_bytes()).decode()
        server = {"server": self.url, "certificate-authority-data": authority}
        user = {"tokenFile": str(token)} if isinstance(token, Path) else {"token": token}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [{"name": "lab", "cluster": server}],
            "users": [{"name": "lab", "user": user}],
        }
        file.write_text(json.dumps(config))
        return file

    def kubectl(
        self, *args: str | Path, check: bool = True, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        env = {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.dir / "kubectl")}
        return run(program("kubectl"), *args, check=check, stdin=stdin, env=env)

    def nrt(self, node: str) -> Json | None:
        return self.api.find(f"{NRTS}/{node}")

    def requests(self, user: str = AGENT_USER) -> list[Request]:
        """What a user other than the administrator has asked. A watch counts when it opens."""
        with self._audit_log.open("rb") as log:
            log.seek(self._audit_start)
            entries = [json.loads(line) for line in log if line.endswith(b"\n")]
        opened = {entry["auditID"]: entry for entry in reversed(entries)}
        requests = [
            Request(
                user,
                entry["verb"],
                entry.get("objectRef", {}).get("resource", ""),
                entry["requestURI"],
                entry.get("responseStatus", {}).get("code", 0),
                "".join(entry["user"].get("extra", {}).get(NODE_CLAIM, [])),
                datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp(),
            )
            for entry in entries
            if opened[entry["auditID"]] is entry and entry["user"].get("username") == user
        ]
        # The end of an earlier test's watch can be logged after the reset.
        return [request for request in requests if request.time >= self._reset_at]

    def writes(self) -> list[Request]:
        """The agent's writes of NodeResourceTopology objects, refused ones included."""
        reads = ("get", "list", "watch")
        return [r for r in self.requests() if NRTS in r.uri and r.verb not in reads]

    def _ready(self) -> bool:
        try:
            self.api.request("GET", "/readyz")
            return bool(self.api.find("/api/v1/namespaces/default"))
        except (OSError, ApiError):
            return False

    def _start_controllers(self) -> None:
        shared = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        manager = [f"--controllers={CONTROLLERS}", f"--root-ca-file={self.authority.certificate}"]
        for name, flags in (("kube-controller-manager", manager), ("kube-scheduler", [])):
            process = Process(self.dir / f"{name}.log", [program(name), *shared, *flags])
            self.cleanup.callback(process.kill)
            process.start()

    def _etcd_command(self, url: str) -> list[str | Path]:
        return [
            program("etcd"),
            f"--data-dir={self.dir}/etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        ]

    def _apiserver_command(self, etcd_url: str) -> list[str | Path]:
        serving = self.authority.issue("apiserver", "/CN=apiserver", ("127.0.0.1", SERVICE_ADDRESS))
        client = self.authority.issue("kubelet-client", "/O=system:masters/CN=apiserver")
        signing_key = self.dir / "service-accounts.key"
        run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", signing_key)
        (self.dir / "tokens.csv").write_text(f"{self.admin_token},admin,admin,system:masters\n")
        (self.dir / "audit.json").write_text(json.dumps(AUDIT_POLICY))
        return [
            program("kube-apiserver"),
            f"--etcd-servers={etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={serving.certificate}",
            f"--tls-private-key-file={serving.key}",
            f"--client-ca-file={self.authority.certificate}",
            f"--token-auth-file={self.dir}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            f"--kubelet-client-certificate={client.certificate}",
            f"--kubelet-client-key={client.key}",
            "--kubelet-preferred-address-types=InternalIP",
            f"--audit-policy-file={self.dir}/audit.json",
            f"--audit-log-path={self._audit_log}",
            "--audit-log-maxsize=100000",
            "--allow-privileged",
            # No controller would take the taints off again.
            "--disable-admission-plugins=TaintNodesByCondition",
        ]
