"""A whole small cluster: kubelets with agents, controllers, and schedulers with and without us."""

import json
from collections import Counter
from collections.abc import Sequence

from lab.agent import Agent
from lab.api import Json, pod_path, says_ready
from lab.cluster import Cluster, agent_pod_path
from lab.kubelet import Kubelet
from lab.machine import Machine
from lab.process import Closing
from lab.programs import numawatch
from lab.scheduler import NAME, NO_ELECTION, Extender, Scheduler, why_pending
from lab.verdicts import PODS, is_bound, refusal
from lab.waiting import wait_until

CONTROLLERS = ("deployment", "replicaset", "statefulset", "disruption")
KINDS = [f"/apis/apps/v1/namespaces/default/{name}s" for name in CONTROLLERS[:3]]
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
STOCK: Json = NO_ELECTION | {"profiles": [{"schedulerName": "default-scheduler"}]}
DAEMONSET: Json = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "numawatch", "uid": "0"}
OF_DAEMONSET: Json = {"metadata": {"ownerReferences": [DAEMONSET | {"controller": True}]}}


def app_of(pod: Json) -> str:
    return str(pod["metadata"]["labels"]["app"])


def is_ready(pod: Json) -> bool:
    return says_ready(pod) and "deletionTimestamp" not in pod["metadata"]


class Town(Closing):
    """Each workload is in the default namespace, and its pods have its name as the label `app`."""

    def __init__(self, cluster: Cluster, nodes: Sequence[tuple[Machine, Json]]) -> None:
        super().__init__()
        self.cluster, self.api = cluster, cluster.api
        self.replicas: dict[str, int] = {}
        self.agents: dict[str, Agent] = {}
        enter = self.cleanup.enter_context
        with self.closing_on_error():
            self.cleanup.callback(self._remove_all)
            self.kubelets = [
                enter(Kubelet(cluster, machine, config, name=f"worker-{number}", start=False))
                for number, (machine, config) in enumerate(nodes)
            ]
            for kubelet in self.kubelets:
                kubelet.start(wait=False)
            enter(cluster.controllers(*CONTROLLERS))
            extender = enter(Extender(cluster))
            schedulers = [
                enter(Scheduler(cluster, each, config))
                for each, config in ((extender, NO_ELECTION), (None, STOCK))
            ]
            for kubelet in self.kubelets:
                kubelet.wait_until_ready()
                self.agents[kubelet.name] = enter(Agent(kubelet, "--detail-listen=off"))
                self.agents[kubelet.name].wait_for_nrt()
                self.api.patch(agent_pod_path(kubelet.name), OF_DAEMONSET)
            for service in (extender, *schedulers):
                service.wait_until_ready()

    @staticmethod
    def workload(kind: str, name: str, replicas: int, spec: Json) -> Json:
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": {"schedulerName": NAME} | spec}
        return {
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": labels},
                "template": template,
            },
        }

    def apply(self, workloads: Sequence[Json]) -> None:
        for workload in workloads:
            self.api.create(workload)
            self.replicas[workload["metadata"]["name"]] = workload["spec"]["replicas"]

    def add_what_fits(self, workloads: Sequence[Json]) -> None:
        self.apply(workloads)

        def tried() -> bool:
            pods = self.pods()
            # A StatefulSet makes no more pods while one waits.
            waiting = {app_of(pod) for pod in pods if not is_bound(pod)}
            made = Counter(map(app_of, pods))
            assert made.keys() == self.replicas.keys()
            assert all(app in waiting or made[app] == self.replicas[app] for app in made)
            return all(is_bound(pod) or why_pending(pod) for pod in pods)

        wait_until(tried, "the scheduler to try each pod")
        self.remove(*{app_of(pod) for pod in self.pods() if not is_bound(pod)})

    def guard(self, name: str) -> None:
        """Lets only one of the workload's pods be down at a time."""
        spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": name}}}
        self.api.post(BUDGETS, {"metadata": {"name": name}, "spec": spec})

    def has_budget(self, name: str) -> bool:
        """Whether one of the workload's pods may be evicted now."""
        budget = self.api.find(f"{BUDGETS}/{name}")
        return not budget or budget["status"]["disruptionsAllowed"] > 0

    def remove(self, *names: str) -> None:
        for name in set(names):
            # Its pods can outlive a workload that was removed before.
            self.replicas.pop(name, None)
            for kind in (BUDGETS, *KINDS):
                self.api.delete(f"{kind}?fieldSelector=metadata.name={name}")

    def pods(self, node: str = "") -> list[Json]:
        return self.api.items(f"{PODS}?fieldSelector=spec.nodeName={node}" if node else PODS)

    def settle(self) -> list[Json]:
        """Waits until every pod is ready, and the objects and budgets agree. Returns the pods."""

        def settled() -> list[list[Json]]:
            self._collect_garbage()
            pods = self.pods()
            if refused := [pod["status"] for pod in pods if refusal(pod)]:
                raise RuntimeError(f"a kubelet refused a pod: {refused}")
            assert len(pods) == sum(self.replicas.values()), f"{len(pods)} pods, of {self.replicas}"
            for pod in pods:
                assert is_ready(pod), f"{pod['metadata']['name']} waits: {why_pending(pod)}"
            assert all(each["status"]["disruptionsAllowed"] for each in self.api.items(BUDGETS))
            for kubelet in self.kubelets:
                self._assert_published(kubelet)
            return [pods]

        return wait_until(settled, "the town to settle")[0]

    def _assert_published(self, kubelet: Kubelet) -> None:
        """Its object counts the pods that hold something, and none of them is still starting."""
        assert is_ready(self.api.get(agent_pod_path(kubelet.name))), "its agent is not ready"
        published = {each["name"]: each["value"] for each in (kubelet.nrt() or {})["attributes"]}
        counted = json.loads(published["numawatch.io/managers"])["pods"]
        uids = {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in self.pods(kubelet.name)}
        holding = {
            uids.get(pod["name"])
            for pod in kubelet.listed().values()
            if any(
                each["cpu_ids"] or each["memory"] or each["devices"] for each in pod["containers"]
            )
        }
        assert {pod.get("uid") for pod in counted} == holding, f"{kubelet.name}'s object lags"
        assert not any("initMemory" in pod for pod in counted)

    def plan(self, *args: str, stdin: str = "") -> Json:
        """The town must have settled."""
        flags = ("--kubeconfig", self.cluster.kubeconfig, "-o", "json")
        done = numawatch("plan", *args, *flags, stdin=stdin, check=False)
        assert done.stdout, done.stderr
        answer: Json = json.loads(done.stdout)
        return answer

    def _collect_garbage(self) -> None:
        """Kubernetes' own collector takes half a minute to start."""
        for item in (*self.api.items(KINDS[1]), *self.pods()):
            metadata = item["metadata"]
            name = metadata.get("labels", {}).get("app", metadata["name"])
            if name not in self.replicas and "deletionTimestamp" not in metadata:
                is_pod = "containers" in item["spec"]
                self.api.delete(
                    pod_path(metadata["name"]) if is_pod else f"{KINDS[1]}/{metadata['name']}"
                )

    def _remove_all(self) -> None:
        for kind in (BUDGETS, *KINDS):
            self.api.delete(kind)
