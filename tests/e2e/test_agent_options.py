"""The agent's options, and the commands that read a node once."""

import json

import pytest
import yaml

from lab import (
    GIB,
    NIC,
    attributes,
    available,
    figures,
    guaranteed,
    listed_pod,
    memory_block,
    numawatch,
    pod,
    wait_equal,
    wait_for_truth,
)
from lab.oracle import FINGERPRINT, content, fingerprint, truth


def test_scan_and_a_replayed_capture_print_what_the_agent_publishes(
    cluster, kubelet, settled_agent, tmp_path
):
    secret = guaranteed("other", cpu=5)
    secret["spec"]["containers"][0] |= {"args": ["hunter2"], "env": [{"name": "hunter2"}]}
    secret["metadata"]["annotations"] = {"note": "hunter2"}
    kubelet.run(secret)
    published = wait_for_truth(settled_agent)
    live = [*kubelet.flags, "--kubeconfig", cluster.kubeconfig]
    snapshot = tmp_path / "snapshot.json"
    snapshot.write_text(numawatch("capture", *live).stdout)
    scans = [numawatch("scan", *flags, "-o", "json") for flags in (live, kubelet.flags)]
    table = numawatch("scan", *live).stdout

    kubelet.process.kill()
    scans.append(numawatch("scan", "--from", snapshot, "-o", "yaml"))

    for scan in scans:
        printed = yaml.safe_load(scan.stdout)
        assert printed["zones"] == published["zones"]
        assert printed["attributes"] == published["attributes"]
        assert scan.stderr == ""
    assert numawatch("scan", "--from", snapshot).stdout == table
    assert "hunter2" not in snapshot.read_text()

    refused = numawatch("scan", *kubelet.flags, check=False)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert str(kubelet.socket) in refused.stderr


def test_one_shot_publishes_once_and_ends(cluster, kubelet, tmp_path):
    kubelet.run(guaranteed("db", cpu=4))
    kubeconfig = cluster.write_kubeconfig(tmp_path / "config", cluster.agent_token(kubelet.name))
    one_shot = ["agent", "--one-shot", *kubelet.flags, "--kubeconfig", kubeconfig]

    numawatch(*one_shot)
    numawatch(*one_shot)

    assert content(kubelet.nrt()) == truth(kubelet)
    assert len(cluster.writes()) == 1
    kubelet.process.kill()
    assert numawatch(*one_shot, check=False).returncode == 2


def test_no_publish_prints_each_new_object_and_writes_nothing(cluster, scripted, start_agent):
    agent = start_agent(scripted, "--no-publish")
    agent.wait_until_ready()

    scripted.set_pods([listed_pod("db", cpus=[8, 9])])

    def printed():
        return [available(json.loads(line)) for line in agent.log_lines(r"^\{")]

    wait_equal(printed, [[7, 8], [7, 6]])
    assert (scripted.nrt(), cluster.writes()) == (None, [])


def test_no_publish_needs_no_cluster(scripted):
    done = numawatch("agent", "--one-shot", "--no-publish", *scripted.flags)

    assert available(json.loads(done.stdout)) == [7, 8]


def test_one_namespace_changes_the_figures_and_not_the_fingerprint(cluster, kubelet, start_agent):
    cluster.create_namespace("radio")
    kubelet.run(guaranteed("du", cpu=2, namespace="radio"), guaranteed("db", cpu=4))

    nrt = start_agent(kubelet, "--namespace=radio").wait_for_nrt()

    assert available(nrt) == [5, 8]
    assert attributes(nrt)[FINGERPRINT] == fingerprint([("radio", "du"), ("default", "db")])


def test_the_method_all_hashes_every_pod(kubelet, start_agent):
    start_agent(kubelet, "--fingerprint-method=all")

    kubelet.run(pod("best-effort"))

    pods = [("default", "best-effort"), ("numawatch", "numawatch-worker-0")]
    wait_equal(lambda: attributes(kubelet.nrt()).get(FINGERPRINT), fingerprint(pods))
    assert attributes(kubelet.nrt())[f"{FINGERPRINT}Method"] == "all"


def test_switching_the_fingerprint_off_removes_attribute_and_annotation(
    scripted, scripted_agent, start_agent
):
    annotation = "topology.node.k8s.io/fingerprint"
    assert scripted.nrt()["metadata"]["annotations"][annotation] == fingerprint([])
    scripted_agent.close()

    start_agent(scripted, "--fingerprint=false").wait_until_ready()

    assert FINGERPRINT not in attributes(scripted.nrt())
    assert annotation not in scripted.nrt()["metadata"]["annotations"]


@pytest.mark.parametrize("given_by", ["flag", "environment", "file"])
def test_the_exclude_list_applies_to_this_node_and_to_all(
    scripted, start_agent, tmp_path, given_by
):
    listed = f"hugepages-2Mi,worker-0={NIC},worker-1=memory"
    by_node = {"*": ["hugepages-2Mi"], "worker-0": [NIC], "worker-1": ["memory"]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"exclude": by_node}))
    flags, env = {
        "flag": (["--exclude", listed], {}),
        "environment": ([], {"NUMAWATCH_EXCLUDE": listed}),
        "file": (["--config", tmp_path / "config.yaml"], {}),
    }[given_by]

    nrt = start_agent(scripted, *flags, env=env).wait_for_nrt()

    assert [set(zone) for zone in figures(nrt).values()] == [{"cpu", "memory"}] * 2


def test_without_an_owner_it_needs_no_node(scripted, start_agent):
    scripted.api.delete(scripted.path)

    nrt = start_agent(scripted, "--owner=false").wait_for_nrt()

    assert "ownerReferences" not in nrt["metadata"]


def test_the_status_file_is_replaced_with_each_new_fingerprint(scripted, start_agent, tmp_path):
    file = tmp_path / "status.json"
    start_agent(scripted, "--status-file", file)
    wait_equal(file.exists, True)

    with file.open() as earlier:
        scripted.set_pods([listed_pod("db", [8], [memory_block(GIB, 1)], namespace="shop")])
        record = {
            "fingerprintComputed": fingerprint([("shop", "db")]),
            "pods": [{"Namespace": "shop", "Name": "db"}],
            "nodeName": "worker-0",
        }
        wait_equal(lambda: json.loads(file.read_text()), record)
        assert json.load(earlier)["fingerprintComputed"] == fingerprint([])
    assert list(tmp_path.iterdir()) == [file]
