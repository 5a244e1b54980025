"""`top` on the objects that RTE and NFD publish for a real kubelet.

NUMAWATCH_RTE=PROGRAM NUMAWATCH_NFD=PROGRAM tests/run e2e tests/peers/test_top_on_peers.py
"""

import json
import os
from pathlib import Path

import pytest

from contenders import Nfd, Rte
from lab import NIC, guaranteed, numawatch, wait_equal

PATIENCE = 240  # the peers' timers tick once a minute


def shown(*flags):
    (node,) = json.loads(numawatch("top", *flags, "-o", "json").stdout)["nodes"]
    zones = [(zone["numaNode"], zone["resources"]) for zone in node["zones"]]
    return node["policy"], node["scope"], zones


@pytest.mark.parametrize("peer", [Rte, Nfd])
def test_a_peers_object_gives_the_zones_that_the_node_itself_does(cluster, start_kubelet, peer):
    variable = f"NUMAWATCH_{peer.name}"
    assert os.environ.get(variable), f"set {variable} to the program of {peer.name}"
    kubelet = start_kubelet(name=peer.name.lower())
    peer(Path(os.environ[variable])).start(kubelet)
    remote = ("--kubeconfig", cluster.kubeconfig)

    kubelet.run(guaranteed("db", cpu=4, memory="2Gi", extra={NIC: 1, "hugepages-2Mi": "64Mi"}))
    kubelet.run(guaranteed("cache", cpu=6))

    wait_equal(lambda: shown(*remote), shown(*kubelet.flags), timeout=PATIENCE)
    one_node = numawatch("top", kubelet.name, *remote)
    assert all(free in one_node.stdout for free in ("3/7", "2/8", "960Mi/1Gi", "1/2"))
    assert "pods are not shown: no numawatch agent runs" in one_node.stderr
