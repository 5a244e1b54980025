"""Does what a plan says, as an operator would, and checks that it ends as promised."""

from collections import Counter
from collections.abc import Mapping, Sequence

from lab.api import NODES, NRTS, Json, pod_path
from lab.kubelet import Kubelet
from lab.programs import program, run
from lab.scheduler import why_pending
from lab.town import Town, app_of, is_ready
from lab.verdicts import is_bound, refusal, would_admit
from lab.waiting import wait_until

HOLD = "numawatch.io/plan"


def app_named(name: str) -> str:
    """The workload of a pod or a controller. Its own name has no dash."""
    return name.partition("-")[0]


class Operator:
    def __init__(self, town: Town) -> None:
        self.town, self.api = town, town.api
        self._older: set[str] = set()
        self._awaited: Counter[tuple[str, str]] = Counter()

    def carry_out(self, plan: Json, workloads: Sequence[Json]) -> None:
        before = self._begin()
        for step in plan["steps"]:
            self._take(step, workloads)
        after = {pod["metadata"]["uid"] for pod in self.town.settle()}
        gone = {pod["metadata"]["name"] for pod in before if pod["metadata"]["uid"] not in after}
        assert gone == {move["name"] for move in plan["moves"]}, f"{gone} have gone: {plan}"
        promised: Counter[tuple[str, str]] = Counter()
        for landing in (*plan["moves"], *plan["placed"]):
            if not landing["mayGoElsewhere"]:
                promised[app_named(landing["name"]), landing["to"]] += landing.get("replicas", 1)
        assert promised <= self._landed(), f"they are at {self._landed()}: {plan}"
        assert not [node for node in self.api.items(NODES) if HOLD in str(node["spec"])]

    def reconfigure(self, kubelet: Kubelet, config: Json, answer: Json) -> None:
        """The other nodes are closed meanwhile, so that the pods return to this one."""
        [node], before = answer["nodes"], {pod["metadata"]["name"]: pod for pod in self._begin()}
        if not node["mustDrain"]:
            self._restart(kubelet, config, {})
            assert {pod["metadata"]["uid"] for pod in self.town.settle()} == self._older
            return
        fates = [fate for fate in answer["pods"] if fate["namespace"] == "default"]
        names = [each.name for each in self.town.kubelets]
        self.taint(names, "")
        # The answer is about today's checkpoints. A drain may empty one until it passes.
        kubelet.wait_for_still_checkpoints()
        refused = {name: (kubelet.dir / name).read_bytes() for name in node["refusesCheckpoints"]}
        for fate in fates:
            self.api.delete(pod_path(fate["name"]))
        wait_until(lambda: not self.town.pods(kubelet.name), "the node to be empty")
        self._restart(kubelet, config, refused)
        in_any_order = node["dependsOnOrder"] is False
        if in_any_order:
            self.taint([kubelet.name], None)
        for number, fate in enumerate(fates):
            if fate["admitted"] and not in_any_order:
                self._pass(app_named(fate["name"]), kubelet.name, f"turn-{number}")
            if fate["admitted"]:
                self._wait_on(app_named(fate["name"]), kubelet.name)
            else:
                spec = before[fate["name"]]["spec"]
                assert not would_admit(kubelet, {"metadata": fate, "spec": spec}), fate
        self.town.remove(*{app_named(f["name"]) for f in fates if not f["admitted"]})
        self.town.settle()
        self.taint(names, None)

    def cordon(self, nodes: Sequence[str], is_cordoned: bool = True) -> None:
        for node in nodes:
            self.api.patch(f"{NODES}/{node}", {"spec": {"unschedulable": is_cordoned}})

    def taint(self, nodes: Sequence[str], value: str | None) -> None:
        taints = [] if value is None else [{"key": HOLD, "value": value, "effect": "NoSchedule"}]
        for node in nodes:
            self.api.patch(f"{NODES}/{node}", {"spec": {"taints": taints}})

    def _begin(self) -> list[Json]:
        pods = self.town.pods()
        self._older, self._awaited = {pod["metadata"]["uid"] for pod in pods}, Counter()
        return pods

    def _take(self, step: Json, workloads: Sequence[Json]) -> None:
        match step["action"]:
            case "add" | "cordon" as action:
                self.taint(step["nodes"] if step.get("closed") else [], "")
                self.cordon(step["nodes"], action == "cordon")
            case "close" | "open" as action:
                self.taint(step["nodes"], "" if action == "close" else None)
            case "evict":
                self._evict(step["name"])
            case "apply":
                self.town.apply(workloads)
            case "drain":
                data = f"--delete-emptydir-data={step['deletesEmptyDirs']}"
                flags = ("--ignore-daemonsets", data, "--pod-selector=app", "--kubeconfig")
                run(
                    program("kubectl"),
                    "drain",
                    *step["nodes"],
                    *flags,
                    self.town.cluster.kubeconfig,
                )
            case "pass":
                self._pass(app_named(step["owner"]["name"]), step["node"], step["token"])
            case "wait" if step["node"]:
                self._wait_on(app_named(step["owners"][0]["name"]), step["node"])
            case "wait":
                for owner in step["owners"]:
                    self._wait_for_all(app_named(owner["name"]))
            case other:
                raise ValueError(f"unknown action {other}")

    def _evict(self, name: str) -> None:
        """By the eviction API, which fails if a budget forbids it."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        uid = self.api.get(pod_path(name))["metadata"]["uid"]
        wait_until(lambda: self.town.has_budget(app_named(name)), "its budget to be counted again")
        self.api.post(f"{pod_path(name)}/eviction", eviction)
        wait_until(lambda: uid not in str(self.api.find(pod_path(name))), f"{name} to go")

    def _pass(self, app: str, node: str, token: str) -> None:
        """The scheduler first gets its chance to send the pod astray."""

        def turned_away() -> Json | None:
            pending = (p for p in self.town.pods() if app_of(p) == app and not is_bound(p))
            return next(filter(why_pending, pending), None)

        path = pod_path(wait_until(turned_away, f"a Pending pod of {app}")["metadata"]["name"])
        self.taint([node], token)
        change = {
            "op": "add",
            "path": "/spec/tolerations/-",
            "value": {"key": HOLD, "value": token},
        }
        self.api.request("PATCH", path, [change], "application/json-patch+json")

    def _wait_on(self, app: str, node: str) -> None:
        self._awaited[app, node] += 1
        wait_until(lambda: self._landed() >= self._awaited, f"{app} to be ready on {node}")

    def _wait_for_all(self, app: str) -> None:
        def ready() -> int:
            return sum(app_of(pod) == app and is_ready(pod) for pod in self.town.pods())

        wait_until(lambda: ready() == self.town.replicas[app], f"all of {app} to be ready")

    def _landed(self) -> Counter[tuple[str, str]]:
        new = [pod for pod in self.town.pods() if pod["metadata"]["uid"] not in self._older]
        if refused := [pod["status"] for pod in new if refusal(pod)]:
            raise RuntimeError(f"a kubelet refused a pod: {refused}")
        return Counter((app_of(pod), pod["spec"]["nodeName"]) for pod in new if is_ready(pod))

    def _restart(self, kubelet: Kubelet, config: Json, refused: Mapping[str, bytes]) -> None:
        """Where the plan names a checkpoint, the kubelet must really refuse to start on it."""
        kubelet.wait_for_still_checkpoints()
        kubelet.process.stop()
        kubelet.write_config(config)
        for name, content in refused.items():
            (kubelet.dir / name).write_bytes(content)
        if refused:
            kubelet.start(wait=False)
            wait_until(
                lambda: not kubelet.process.running, f"the kubelet to refuse {list(refused)}"
            )
        for name in refused:
            (kubelet.dir / name).unlink()
        # Then any object is known to be of the new kubelet.
        agent = self.town.agents[kubelet.name].process
        agent.kill()
        self.api.delete(f"{NRTS}/{kubelet.name}")
        kubelet.start()
        agent.start()
        wait_until(kubelet.nrt, "the new object")
