"""A seeded random schedule of faults and pod churn. See --chaos-steps and --chaos-seed."""

import random
import signal
import time
from contextlib import ExitStack, contextmanager

import pytest

from lab import (
    CPU_CHECKPOINT,
    NIC,
    NRTS,
    Agent,
    container,
    figures,
    guaranteed,
    pod,
    wait_equal,
    wait_for_truth,
)
from lab.faults import expire_watches, forbidding, throttling

PAGES = "hugepages-2Mi"


class Chaos:
    """A fault is a context. A change is a plain method, and works whatever the kubelet's state."""

    def __init__(self, agent, dice):
        self.agent, self.kubelet, self.cluster = agent, agent.node, agent.node.cluster
        self.dice = dice
        self.pods = []
        self.created = 0

    def step(self):
        faults = self.dice.sample(self.FAULTS, self.dice.randint(0, 2))
        changes = self.dice.choices(self.CHANGES, k=self.dice.randint(1, 3))
        outage = self.dice.choice([*self.OUTAGES, *[None] * 8])
        print(*(each.__name__ for each in (*faults, *changes, outage) if each), flush=True)
        if Chaos.kubelet_down in faults:
            self.kubelet.wait_for_still_checkpoints()
        with ExitStack() as in_force:
            for fault in faults:
                in_force.enter_context(fault(self))
            for change in changes:
                change(self)
                self.pause()
            if outage:
                with outage(self):
                    self.pause()

    def pause(self):
        time.sleep(self.dice.choice([0, 0.005, 0.03, 0.3]))

    def create_pod(self):
        self.created += 1
        name = f"pod-{self.created}"
        limits = {
            "cpu": self.dice.choice([1, 2, 3, "500m"]),
            "memory": self.dice.choice(["512Mi", "3Gi"]),
            **self.dice.choice([{}, {NIC: 1}, {PAGES: "128Mi"}]),
        }
        init = container("init", {"cpu": 4, "memory": "1Gi"}, run_seconds=0)
        containers = [container(f"app-{n}", limits) for n in range(self.dice.randint(1, 2))]
        self.pods.append(pod(name, *containers, init=self.dice.choice([[], [], [init]])))
        self.kubelet.create(self.pods[-1])

    def delete_pod(self):
        if self.pods:
            victim = self.pods.pop(self.dice.randrange(len(self.pods)))
            self.cluster.api.delete(self.cluster.api.path_of(victim), self.dice.choice([0, 30]))

    def finish_pod(self):
        if self.pods:
            name = self.dice.choice(self.pods)["metadata"]["name"]
            for running in self.kubelet.runtime.containers_of(name):
                running.finish_within(0)

    def delete_object(self):
        self.cluster.api.delete(f"{NRTS}/{self.kubelet.name}")

    def edit_object(self):
        kind = {"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology"}
        self.cluster.api.apply(kind | {"metadata": {"name": self.kubelet.name}, "zones": []})

    def replace_node(self):
        node = self.cluster.api.get(self.kubelet.path)
        self.cluster.api.delete(self.kubelet.path)
        self.cluster.api.create(node | {"metadata": {"name": self.kubelet.name}})

    def expire_watch(self):
        expire_watches(self.cluster)

    def restart_agent(self):
        self.agent.process.stop(self.dice.choice([signal.SIGTERM, signal.SIGKILL]))
        self.agent.process.start()

    def second_agent(self):
        return Agent(self.kubelet, "--detail-listen=off")

    @contextmanager
    def kubelet_down(self):
        self.kubelet.process.stop(self.dice.choice([signal.SIGTERM, signal.SIGKILL]))
        yield
        self.kubelet.start()

    def kubelet_hung(self):
        return self.kubelet.process.frozen()

    def agent_hung(self):
        return self.agent.process.frozen()

    def writes_forbidden(self):
        return forbidding(self.cluster)

    def throttled(self):
        return throttling(self.cluster)

    @contextmanager
    def api_server_down(self):
        self.cluster.apiserver.kill()
        yield
        self.cluster.start()

    def api_server_hung(self):
        return self.cluster.apiserver.frozen()

    def etcd_hung(self):
        return self.cluster.etcd.frozen()

    @contextmanager
    def checkpoint_torn(self):
        file = self.kubelet.dir / CPU_CHECKPOINT
        # Frozen, or the kubelet might write a newer checkpoint for us to overwrite.
        with self.kubelet.process.frozen():
            whole = file.read_bytes()
            file.write_bytes(whole[:-9])
            yield
            file.write_bytes(whole)

    CHANGES = (
        *[create_pod] * 4,
        *[delete_pod] * 4,
        finish_pod,
        delete_object,
        edit_object,
        replace_node,
        expire_watch,
        restart_agent,
    )
    FAULTS = (kubelet_down, kubelet_hung, agent_hung, second_agent, writes_forbidden, throttled)
    OUTAGES = (api_server_down, api_server_hung, etcd_hung, checkpoint_torn)
    """Faults during which no change can be made."""


@pytest.mark.timeout(0)
def test_any_schedule_of_faults_and_churn_converges(cluster, kubelet, start_agent, pytestconfig):
    kubelet.run(guaranteed("constant", cpu=2))
    agent = start_agent(kubelet)
    wait_for_truth(agent)
    chaos = Chaos(agent, random.Random(pytestconfig.getoption("--chaos-seed")))

    def is_owned_by_the_node():
        owners = (kubelet.nrt() or {}).get("metadata", {}).get("ownerReferences", [])
        return [owner["uid"] for owner in owners] == [
            cluster.api.get(kubelet.path)["metadata"]["uid"]
        ]

    for _ in range(pytestconfig.getoption("--chaos-steps")):
        with cluster.api.watch(NRTS) as history:
            chaos.step()
            wait_for_truth(agent)
            wait_equal(is_owned_by_the_node, True)

        # At no moment were the constant pod's CPUs free.
        published = [figures(nrt) for nrt in history.objects() if nrt["zones"]]
        assert all(zones["node-0"]["cpu"].available <= 5 for zones in published)
