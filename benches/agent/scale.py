"""500 whole agents against one API server: at rest, under churn, and through its restart."""

import random
import re
import resource
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lab import NRTS, Agent, Cluster, Json, Machine, wait_until
from lab.cluster import Request
from lab.measure import (
    Bounds,
    Held,
    duration,
    installed_cluster,
    print_table,
    progress,
    sleep_until,
    spread,
    writes,
)
from scripted_node import ScriptedNode

AGENTS = 500
SMALL_MACHINE = Machine.uniform(nics=0)
IDLE_SECONDS = CHURN_SECONDS = 25
OUTAGE_SECONDS = 20
"""Long enough for every agent's pause between retries to reach its limit."""


class Fleet:
    def __init__(self, cluster: Cluster, nodes: Sequence[ScriptedNode]) -> None:
        self.cluster = cluster
        self.nodes = nodes
        self.rows: list[list[str]] = []
        self.requests: dict[str, list[Request]] = {}
        self._passing = {node.name: deque([node.create(), node.create()]) for node in nodes}
        for node in nodes:
            node.fill(1)
            node.admit(*self._passing[node.name])
        self._other_watches = self._watches()
        self.watches = 0

    @contextmanager
    def phase(self, name: str) -> Iterator[list[float]]:
        """Makes a row of what the agents asked meanwhile. The caller adds the times to converge."""
        progress(name)
        earlier, start = len(self.cluster.requests()), time.monotonic()
        delays: list[float] = []
        yield delays
        seconds = time.monotonic() - start
        asked = self.requests[name] = self.cluster.requests()[earlier:]
        busiest = max(Counter(int(request.time) for request in asked).values(), default=0)
        self.watches = self._watches() - self._other_watches
        counts = [len(asked), writes(asked), round(len(asked) / seconds), busiest, self.watches]
        self.rows.append([name, duration(seconds), *(f"{n:,}" for n in counts), spread(delays)])

    def converge(self, start: float) -> list[float]:
        """Seconds from `start` until each node's object is true, to within about half a second."""
        behind = {node.name: node.held for node in self.nodes}
        delays = []
        while behind:
            assert time.monotonic() < start + 600, f"{len(behind)} objects are still wrong"
            time.sleep(0.5)
            for nrt in self.cluster.api.items(NRTS):
                if behind.get(nrt["metadata"]["name"]) == Held.shown_by(nrt):
                    del behind[nrt["metadata"]["name"]]
                    delays.append(time.monotonic() - start)
        return delays

    def wait_for_watches(self) -> None:
        wanted = self._other_watches + 3 * len(self.nodes)
        wait_until(lambda: self._watches() >= wanted, "every agent's watches")

    def churn(self) -> list[float]:
        """Each node in turn gains or loses a pod. Returns each change's delay."""
        chance = random.Random(1)
        changed: dict[str, tuple[float, Held]] = {}
        with self.cluster.api.watch(NRTS) as watch:
            start = time.monotonic()
            for number, node in enumerate(chance.sample(self.nodes, len(self.nodes))):
                sleep_until(start + CHURN_SECONDS * number / len(self.nodes))
                moment = time.monotonic()
                if chance.random() < 0.5:
                    node.admit(node.create())
                else:
                    node.delete(self.end_a_pod(node))
                changed[node.name] = moment, node.held
            self.converge(start)
        delays = []
        for event in watch.events:
            moment, truth = changed[event["object"]["metadata"]["name"]]
            if Held.shown_by(event["object"]) == truth:
                delays.append(event["time"] - moment)
        return delays

    def end_a_pod(self, node: ScriptedNode) -> Json:
        ended = self._passing[node.name].popleft()
        node.release(ended)
        return ended

    def _watches(self) -> int:
        kinds = "pods|nodes|noderesourcetopologies"
        series = rf'apiserver_longrunning_requests{{.*resource="(?:{kinds})".*"WATCH".*}} (\d+)'
        return sum(map(int, re.findall(series, self.cluster.api.request("GET", "/metrics"))))


def run(effort: float) -> Bounds:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with installed_cluster() as (cluster, stack):
        nodes = [
            stack.enter_context(ScriptedNode(cluster, f"node-{n}", SMALL_MACHINE, bulky=False))
            for n in range(max(1, round(AGENTS * effort)))
        ]
        tokens = [cluster.agent_token(node.name) for node in nodes]
        fleet = Fleet(cluster, nodes)
        with fleet.phase("All start") as delays:
            start = time.monotonic()
            agents = [
                stack.enter_context(Agent(node, "--detail-listen=off", token=token))
                for node, token in zip(nodes, tokens, strict=True)
            ]
            delays += fleet.converge(start)
            fleet.wait_for_watches()
        with fleet.phase("Idle"):
            time.sleep(IDLE_SECONDS)
        with fleet.phase("Churn") as delays:
            delays += fleet.churn()

        cluster.apiserver.kill()
        for node in nodes:
            fleet.end_a_pod(node)
        time.sleep(OUTAGE_SECONDS)
        with fleet.phase("API server restart") as delays:
            cluster.start()
            delays += fleet.converge(time.monotonic())
            fleet.wait_for_watches()
        all_ran = all(agent.process.running for agent in agents)

    headings = ["Took", "Requests", "Writes", "A second", "Busiest second", "Watches", "Until true"]
    print_table([f"{len(nodes)} agents", *headings], fleet.rows)
    reads = [r for asked in fleet.requests.values() for r in asked if r.verb in ("list", "watch")]
    own_only = all(re.search(rf"(%3D|=){r.node}(&|$)", r.uri) for r in reads)
    return {
        "each agent has three watches, all on its own node": own_only
        and fleet.watches == 3 * len(nodes),
        "an idle fleet asks nothing": not fleet.requests["Idle"],
        "a fleet writes once per change": writes(fleet.requests["Churn"]) == len(nodes),
        "every agent outlives the API server's restart": all_ran,
    }
