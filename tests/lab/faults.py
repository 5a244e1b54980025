"""Ways to make the real API server refuse. Each is in force once it is entered."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from http import HTTPStatus

from lab.api import CRDS, NRTS, Api, ApiError, Json, load_manifests
from lab.cluster import AGENT_ACCOUNT, AGENT_NAMESPACE, CRD_FILE, RBAC_FILE, Cluster
from lab.kubelet import Kubelet
from lab.waiting import stays, wait_until

FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"
EVENTS = "/api/v1/namespaces/default/events"


@contextmanager
def throttling(cluster: Cluster, resource: str = "*") -> Iterator[None]:
    """New requests for the resource and for Events get 429, since their level's one seat is taken.

    The server frees that seat after a minute.
    """
    no_seats = {
        "nominalConcurrencyShares": 0,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    }
    level = _flow_control("PriorityLevelConfiguration", {"type": "Limited", "limited": no_seats})
    account = {"namespace": AGENT_NAMESPACE, "name": AGENT_ACCOUNT}
    everything = {key: ["*"] for key in ("verbs", "apiGroups", "namespaces")}
    resources = ["*"] if resource == "*" else [resource, "events"]
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
        "resourceRules": [everything | {"resources": resources, "clusterScope": True}],
    }
    to_that_level = {"priorityLevelConfiguration": {"name": "no-seats"}, "matchingPrecedence": 2}
    schema = _flow_control("FlowSchema", to_that_level | {"rules": [rule]})
    agent = _as_agent(cluster)
    with ExitStack() as undo:
        for manifest in (level, schema):
            cluster.api.apply(manifest)
            undo.callback(cluster.api.delete, cluster.api.path_of(manifest))

        def is_refused() -> bool:
            undo.callback(agent.stall(EVENTS).close)
            # An answered write keeps its seat for a moment, so one refusal proves nothing.
            answer = partial(_answer_to_a_write, agent, EVENTS)
            stays(answer, int(HTTPStatus.TOO_MANY_REQUESTS), seconds=0.2)
            return True

        wait_until(is_refused, "the seat to be taken")
        yield


@contextmanager
def forbidding(cluster: Cluster, keep: Sequence[str] = ("get", "list", "watch")) -> Iterator[None]:
    """The agent's role loses all verbs but these, so that by default every write gets 403."""
    (role,) = (found for found in load_manifests(RBAC_FILE) if found["kind"] == "ClusterRole")
    narrowed = [rule | {"verbs": list(keep)} for rule in role["rules"]]
    agent = _as_agent(cluster)
    try:
        cluster.api.apply(role | {"rules": narrowed})
        refusals = (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS)  # throttling comes first
        wait_until(lambda: _answer_to_a_write(agent) in refusals, "the right to go")
        yield
    finally:
        cluster.api.apply(role)


@contextmanager
def cut_off(kubelet: Kubelet) -> Iterator[None]:
    """Restarts the kubelet with a bad token, so that it knows only its static pods."""
    kubeconfig = kubelet.cluster.write_kubeconfig(kubelet.root / "cut-off", "not-a-token")
    kubelet.process.kill()
    kubelet.process.command.append(f"--kubeconfig={kubeconfig}")
    kubelet.start(wait=False)
    yield
    kubelet.process.kill()
    kubelet.process.command.pop()
    kubelet.start()


def expire_watches(cluster: Cluster) -> None:
    """Ends every watch of NRT objects cleanly, and drops their history, as a changed CRD does."""
    (crd,) = load_manifests(CRD_FILE)
    path = f"{CRDS}/{crd['metadata']['name']}"
    with cluster.api.watch(NRTS) as witness:
        generation = cluster.api.get(path)["metadata"]["generation"]
        cluster.api.patch(path, {"spec": {"names": {"categories": [f"after-{generation}"]}}})
        wait_until(witness.has_ended, "the server to end its watches")
    cluster.api.watch(NRTS).close()  # waits for the new cache


def _flow_control(kind: str, spec: Json) -> Json:
    metadata = {"name": "no-seats"}
    return {"apiVersion": FLOW_CONTROL, "kind": kind, "metadata": metadata, "spec": spec}


def _as_agent(cluster: Cluster) -> Api:
    return cluster.api_as(cluster.token(AGENT_ACCOUNT, AGENT_NAMESPACE))


def _answer_to_a_write(api: Api, collection: str = NRTS) -> int:
    try:
        api.patch(f"{collection}/no-such-name", {})
    except ApiError as error:
        return error.status
    return HTTPStatus.OK
