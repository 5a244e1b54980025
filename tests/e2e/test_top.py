"""`top` on a real API server, through a real kubelet's port-forward, and on a real terminal."""

import json
import os
import pty
import re
import select
import subprocess
import termios

import pytest

from lab import (
    GIB,
    NIC,
    NODES,
    NRTS,
    Process,
    container,
    guaranteed,
    numawatch,
    numawatch_binary,
    pod,
    wait_equal,
    wait_for_truth,
    wait_until,
)
from lab.access import user_with
from lab.faults import throttling
from lab.oracle import truth
from lab.programs import environment

CLEAR_SCREEN = "\x1b[H\x1b[J"


def top(cluster, *flags, **options):
    return numawatch("top", "--kubeconfig", cluster.kubeconfig, *flags, **options)


def nodes_in(done):
    return json.loads(done.stdout)["nodes"]


def free_cpus(nodes):
    return {n["name"]: [zone["resources"][0]["available"] for zone in n["zones"]] for n in nodes}


def zone_figures(node):
    """In the shape of the lab's `figures`."""
    keys = ("capacity", "allocatable", "available")
    return {
        f"node-{zone['numaNode']}": {
            resource["name"]: tuple(resource[key] for key in keys) for resource in zone["resources"]
        }
        for zone in node["zones"]
    }


def publish(cluster, name, *free):
    def zone(number, cpus):
        amounts = {"cpu": (8, cpus), "memory": (16 * GIB, 4 * GIB), NIC: (2, 1)}
        resources = [
            {"name": resource, "capacity": whole, "allocatable": whole, "available": left}
            for resource, (whole, left) in amounts.items()
        ]
        return {"name": f"node-{number}", "type": "Node", "resources": resources}

    cluster.api.apply(
        {
            "apiVersion": "topology.node.k8s.io/v1alpha2",
            "kind": "NodeResourceTopology",
            "metadata": {"name": name},
            "zones": [zone(number, cpus) for number, cpus in enumerate(free)],
        }
    )


@pytest.fixture
def fleet(cluster):
    """Two nodes that have published their zones, and one that has not."""
    for name, pool in (("a", "fast"), ("b", "slow"), ("new", "fast")):
        cluster.api.post(NODES, {"metadata": {"name": name, "labels": {"pool": pool}}})
    publish(cluster, "a", 1, 8)
    publish(cluster, "b", 4)
    return cluster


class Background:
    """`top -o json`, left running."""

    def __init__(self, cleanup, kubeconfig, *flags):
        command = [numawatch_binary(), "top", "--kubeconfig", kubeconfig, "-o", "json", *flags]
        self.process = Process(kubeconfig.with_name("top.log"), command)
        cleanup.callback(self.process.log_file.unlink)
        cleanup.callback(self.process.kill)
        self.process.start()

    def results(self):
        found = re.findall(r"^\{$.*?^\}$", self.process.log(), re.MULTILINE | re.DOTALL)
        return [json.loads(text)["nodes"] for text in found]

    def latest(self):
        assert self.results(), self.process.tail()
        return self.results()[-1]

    def wait_for(self, **free):
        wait_equal(lambda: free_cpus(self.latest()), free)


class Screen:
    """`top` on a pseudo-terminal."""

    def __init__(self, cleanup, cluster, *flags, size=(24, 120), env=None):
        self._ours, self._theirs = pty.openpty()
        self._shown = b""
        self.resize(size)
        self.child = subprocess.Popen(
            [numawatch_binary(), "top", "--kubeconfig", cluster.kubeconfig, *flags],
            stdout=self._theirs,
            env=environment() | {"TERM": "xterm"} | (env or {}),
        )
        for descriptor in (self._ours, self._theirs):
            cleanup.callback(os.close, descriptor)
        cleanup.callback(self.child.wait)
        cleanup.callback(self.child.kill)

    def resize(self, rows_and_columns):
        termios.tcsetwinsize(self._theirs, rows_and_columns)

    def frame(self):
        """All that was written since the screen was last cleared."""
        while select.select([self._ours], [], [], 0)[0]:
            self._shown += os.read(self._ours, 65536)
        return self._shown.decode(errors="replace").split(CLEAR_SCREEN)[-1].replace("\r", "")

    def final(self):
        assert self.child.wait() == 0
        return self.frame()


def test_a_real_nodes_zones_and_holders_are_the_kubelets(cluster, kubelet, start_agent, cleanup):
    cluster.create_namespace("shop")
    halves = (container(name, {"cpu": 3, "memory": "1Gi"}) for name in ("left", "right"))
    db = guaranteed("db", cpu=4, memory="2Gi", extra={NIC: 1}, namespace="shop")
    kubelet.run(db, pod("wide", *halves), pod("shared"))
    agent = start_agent(kubelet)
    wait_for_truth(agent)
    kubelet.wait_for_agent_pod()

    (overview,) = nodes_in(top(cluster, "-o", "json"))
    (node,) = nodes_in(top(cluster, kubelet.name, "-o", "json"))

    assert zone_figures(overview) == zone_figures(node) == truth(kubelet).figures
    assert [(held["name"], held["straddles"]) for held in node["pods"]] == [
        ("wide", True),
        ("db", False),
    ]
    for held in node["pods"]:
        running = kubelet.runtime.containers_of(held["name"], held["namespace"])
        assert {c["name"]: (c["cpus"], c["numaNodes"]) for c in held["containers"]} == {
            c.name[2]: (c.resources.cpuset_cpus, [int(c.resources.cpuset_mems)]) for c in running
        }
    (listed,) = kubelet.listed()["shop/db"]["containers"]
    (nic,) = listed["devices"][0]["device_ids"]
    page = top(cluster, kubelet.name).stdout
    assert re.search(rf"^shop/db +app +0 +\S+ +2Gi +{NIC}={nic}$", page, re.MULTILINE), page
    assert "default/wide straddles NUMA nodes 0,1\n" in page

    (narrowed,) = nodes_in(top(cluster, kubelet.name, "-n", "shop", "-o", "json"))
    assert (narrowed["pods"], zone_figures(narrowed)) == (node["pods"][1:], zone_figures(node))

    snapshot = numawatch("capture", *kubelet.flags).stdout
    for source in (kubelet.flags, ["--from", "-"]):
        (local,) = nodes_in(numawatch("top", *source, "-o", "json", stdin=snapshot))
        assert (local["pods"], zone_figures(local)) == (node["pods"], zone_figures(node))

    watching = Background(cleanup, cluster.kubeconfig, kubelet.name, "--watch")
    watching.wait_for(**{kubelet.name: [0, 5]})
    kubelet.delete("wide", grace=0)
    watching.wait_for(**{kubelet.name: [3, 8]})
    wait_for_truth(agent)

    agent.process.kill()
    without_agent = top(cluster, kubelet.name, "-o", "json")
    assert "pods are not shown" in without_agent.stderr
    assert "pods" not in nodes_in(without_agent)[0]
    assert free_cpus(nodes_in(without_agent)) == {kubelet.name: [3, 8]}


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("", ["a", "b", "new"]),
        ("pool=fast", ["a", "new"]),
        ("pool notin (fast, other),!absent", ["b"]),
        ("pool=none", []),
    ],
)
def test_a_selector_picks_nodes_by_their_labels(fleet, selector, names):
    done = top(fleet, "-l", selector, "-o", "json")

    everything = {"a": [1, 8], "b": [4], "new": []}
    assert free_cpus(nodes_in(done)) == {name: everything[name] for name in names}
    assert done.stderr == ("" if names else "warning: no node matches --selector\n")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["-l", "pool=a&watch=true"], "--selector: cannot list the nodes"),
        (["../pods"], 'there is no node "../pods"'),
        (["new"], "node new has no NodeResourceTopology object: no numawatch agent runs"),
        (["a", "-l", "pool"], "cannot be used with"),
    ],
)
def test_a_question_that_has_no_answer_is_an_error(fleet, flags, complaint):
    done = top(fleet, *flags, check=False)

    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_a_cluster_with_nothing_published_says_what_to_do(cluster):
    assert "`numawatch doctor` says why" in top(cluster).stderr

    cluster.remove_crd()

    assert "has no NodeResourceTopology CRD; install" in top(cluster, check=False).stderr


def test_the_right_to_read_the_objects_is_enough(fleet, cleanup):
    viewer = user_with(fleet, ["list", "watch"], ["noderesourcetopologies"])
    kubeconfig = cleanup.enter_context(viewer)

    watching = Background(cleanup, kubeconfig, "--watch")
    watching.wait_for(a=[1, 8], b=[4])
    publish(fleet, "b", 2)

    watching.wait_for(a=[1, 8], b=[2])
    assert watching.process.log().count("were not checked for being current") == 1


def test_a_busy_server_is_waited_for(fleet, cleanup):
    kubeconfig = fleet.write_kubeconfig(fleet.dir / "busy", fleet.agent_token("a"))

    with throttling(fleet):
        running = Background(cleanup, kubeconfig)
        wait_until(lambda: any(r.verb == "list" and r.status == 429 for r in fleet.requests()))

    assert free_cpus(wait_until(running.latest))["a"] == [1, 8]


def test_a_watch_gives_one_result_for_each_change_and_outlives_the_server(fleet, cleanup):
    watching = Background(cleanup, fleet.kubeconfig, "--watch", "-l", "pool=fast")
    watching.wait_for(a=[1, 8], new=[])

    publish(fleet, "b", 3)
    publish(fleet, "new", 8)
    watching.wait_for(a=[1, 8], new=[8])
    fleet.api.patch(f"{NODES}/b", {"metadata": {"labels": {"pool": "fast"}}})
    watching.wait_for(a=[1, 8], b=[3], new=[8])
    fleet.api.delete(f"{NRTS}/a")
    watching.wait_for(a=[], b=[3], new=[8])
    assert len(watching.results()) == 4

    fleet.apiserver.kill()
    wait_until(lambda: "warning: these figures may be out of date" in watching.process.log())
    fleet.start()
    publish(fleet, "b", 0)
    watching.wait_for(a=[], b=[0], new=[8])


def test_a_watch_redraws_a_terminal_in_place_and_follows_its_size(fleet, cleanup):
    screen = Screen(cleanup, fleet, "--watch", env={"NO_COLOR": "1"})
    wait_equal(screen.frame, top(fleet).stdout)

    publish(fleet, "b", 2)
    wait_equal(screen.frame, top(fleet).stdout)

    screen.resize((5, 50))
    lines = top(fleet, env={"COLUMNS": "50"}).stdout.splitlines(keepends=True)
    wait_equal(screen.frame, "".join(lines[:3]) + f"({len(lines) - 3} more lines)\n")


def test_only_a_terminal_gets_colour_and_no_color_takes_it_away(fleet, cleanup):
    piped = top(fleet).stdout
    coloured = Screen(cleanup, fleet).final()

    assert "\x1b" not in piped
    assert coloured != piped
    assert re.sub(r"\x1b\[\d+m", "", coloured).split() == piped.split()
    for env in ({"NO_COLOR": "1"}, {"TERM": "dumb"}, {"TERM": "dumb", "CI": "true"}):
        assert Screen(cleanup, fleet, env=env).final() == piped


@pytest.mark.parametrize("columns", [80, 60, 40, 24])
def test_a_narrow_terminal_loses_no_figure(fleet, cleanup, columns):
    page = Screen(cleanup, fleet, size=(24, columns), env={"NO_COLOR": "1"}).final()

    assert max(map(len, page.splitlines())) <= columns, page
    assert re.findall(r"\d\S*/\d\S*", page) == re.findall(r"\d\S*/\d\S*", top(fleet).stdout)
