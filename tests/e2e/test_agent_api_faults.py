"""The API server goes wrong, or others touch the object. The agent runs on and puts it right."""

import pytest

from lab import (
    NRTS,
    ApiError,
    attributes,
    available,
    guaranteed,
    listed_pod,
    stays,
    version,
    wait_equal,
    wait_for_truth,
    wait_until,
)
from lab.cluster import agent_pod_path
from lab.faults import expire_watches, forbidding, throttling
from lab.oracle import content

OBJECT = f"{NRTS}/worker-0"


def test_what_changed_while_the_api_server_was_down_is_published_after(
    cluster, kubelet, settled_agent
):
    uid, _ = version(kubelet.nrt())

    cluster.apiserver.kill()
    settled_agent.wait_until_ready(False)
    for container in kubelet.runtime.containers_of("db"):
        container.finish_within(0)
    settled_agent.wait_for_errors("api_server")
    settled_agent.wait_for_log("WARN.*Connection refused")
    assert settled_agent.get("/healthz")[0] == 200
    cluster.start()

    wait_equal(lambda: (version(kubelet.nrt()), available(kubelet.nrt())), ((uid, 2), [7, 8]))
    settled_agent.wait_until_ready()
    assert settled_agent.times_logged("WARN.*Connection refused") == 1


def test_an_agent_that_starts_while_the_api_server_is_down_waits(cluster, scripted, start_agent):
    token = cluster.agent_token(scripted.name)
    cluster.apiserver.kill()

    agent = start_agent(scripted, token=token)
    agent.wait_for_log(f"cannot reach {cluster.url}")
    cluster.start()

    assert available(agent.wait_for_nrt()) == [7, 8]
    assert agent.log_lines("Pass --kubeconfig") == []


def test_a_hung_api_server_gets_the_last_state_when_it_wakes(cluster, scripted, scripted_agent):
    with cluster.apiserver.frozen():
        scripted.set_pods([listed_pod("first", cpus=[1])])
        scripted_agent.wait_until_ready(False)
        scripted.set_pods([listed_pod("last", cpus=[8, 9])])
        assert scripted_agent.get("/healthz")[0] == 200

    wait_equal(lambda: available(scripted.nrt()), [7, 6])
    scripted_agent.wait_until_ready()
    assert available(scripted.nrt()) == [7, 6]
    assert scripted_agent.times_logged("did not answer") == 1


def test_an_idle_agent_notices_a_hung_api_server_without_a_request(cluster, scripted_agent):
    wait_equal(lambda: [r.verb for r in cluster.requests()].count("watch"), 3)
    asked = cluster.requests()
    scripted_agent.wait_for_scans(12)
    assert cluster.requests() == asked

    with cluster.apiserver.frozen():
        scripted_agent.wait_until_ready(False)

    scripted_agent.wait_until_ready()


@pytest.mark.parametrize(("refusing", "status"), [(throttling, 429), (forbidding, 403)])
def test_a_refused_write_is_retried_slowly_and_logged_once(
    cluster, scripted, scripted_agent, refusing, status
):
    last_good = version(scripted.nrt())

    with refusing(cluster):
        for cpu in range(1, 8):
            scripted.set_pods([listed_pod("db", cpus=range(1, cpu + 1))])
            scripted_agent.wait_for_scans(2)
        scripted_agent.wait_until_ready(False)
        assert version(scripted.nrt()) == last_good

    wait_equal(lambda: available(scripted.nrt()), [0, 8])
    scripted_agent.wait_until_ready()
    refused = [r for r in cluster.requests() if r.status == status and r.node == scripted.name]
    assert 0 < len(refused) < scripted_agent.metric("numawatch_scans_total")
    assert scripted_agent.times_logged(f"WARN.*HTTP {status}") == 1


def test_an_expired_watch_is_replaced_by_a_new_list(cluster, scripted, scripted_agent):
    true = content(scripted.nrt())

    def reads():
        return [r.verb for r in cluster.requests() if NRTS in r.uri and "fieldSelector" in r.uri]

    with scripted_agent.process.frozen():
        expire_watches(cluster)
        cluster.api.patch(OBJECT, {"zones": []})

    wait_equal(lambda: content(scripted.nrt()), true)
    wait_equal(lambda: reads()[-3:], ["watch", "list", "watch"])
    assert reads()[:3] == ["list", "watch", "watch"]
    assert scripted_agent.log_lines("too old|HTTP 410") == []


def test_a_passing_403_on_a_list_is_an_outage_and_not_a_lost_right(
    cluster, scripted, scripted_agent
):
    """A starting API server forbids everything until it has loaded its roles."""
    with forbidding(cluster, keep=["get"]):
        expire_watches(cluster)
        scripted_agent.wait_for_log("HTTP 403")
        assert scripted_agent.get("/readyz")[0] == 503

    cluster.api.delete(OBJECT)
    scripted_agent.wait_for_nrt()
    assert scripted_agent.log_lines("listing noderesourcetopologies is forbidden") == []


def test_a_rotated_token_is_picked_up(cluster, scripted, scripted_agent):
    old_token = scripted_agent.token_file.read_text()
    scripted_agent.token_file.write_text(cluster.agent_token(scripted.name, "successor"))
    cluster.api.delete(agent_pod_path(scripted.name), grace=0)

    def is_revoked():
        try:
            return not cluster.api_as(old_token).get(OBJECT)
        except ApiError as error:
            return error.status == 401

    wait_until(is_revoked, "the API server to forget the old token")
    scripted.set_pods([listed_pod("db", cpus=[1])])

    wait_equal(lambda: available(scripted.nrt()), [6, 8])
    scripted_agent.wait_until_ready()


def test_a_deleted_object_is_made_again_and_an_edit_is_undone(cluster, scripted, start_agent):
    agent = start_agent(scripted, "--poll-interval=1h")
    true = content(agent.wait_for_nrt())
    agent.wait_for_quiet()

    cluster.api.delete(OBJECT)
    wait_equal(lambda: content(scripted.nrt()), true)

    uid, _ = version(scripted.nrt())
    theirs = {"labels": {"team": "ran"}, "annotations": {"note": "mine"}}
    cluster.api.patch(OBJECT, {"metadata": theirs, "zones": [], "attributes": []})
    wait_equal(lambda: content(scripted.nrt()), true)

    metadata = scripted.nrt()["metadata"]
    assert (metadata["uid"], metadata["labels"]) == (uid, theirs["labels"])
    assert metadata["annotations"]["note"] == "mine"
    wait_equal(lambda: [write.verb for write in cluster.writes()], ["create", "create", "patch"])


def test_a_conflict_never_leads_to_a_new_object(cluster, scripted, scripted_agent):
    uid, _ = version(scripted.nrt())
    offered = scripted.replies["GetAllocatableResources"]

    # The agent has noted the object's version, and is waiting for the kubelet when it changes.
    scripted.answering.clear()
    calls = scripted.calls.total()
    wait_until(lambda: scripted.calls.total() > calls, "a call")
    cluster.api.patch(OBJECT, {"metadata": {"labels": {"team": "ran"}}})
    scripted.replies["GetAllocatableResources"] = offered | {"cpu_ids": offered["cpu_ids"][1:]}
    scripted.answering.set()

    wait_equal(lambda: available(scripted.nrt()), [6, 8])
    assert version(scripted.nrt())[0] == uid
    writes = [("create", 201), ("patch", 409), ("patch", 200)]
    wait_equal(lambda: [(write.verb, write.status) for write in cluster.writes()], writes)


def test_it_waits_for_the_crd_and_says_why_once(cluster, scripted, start_agent):
    cluster.remove_crd()
    agent = start_agent(scripted)
    agent.wait_for_errors("api_server")
    assert agent.get("/readyz")[0] == 503

    cluster.install_crd()

    assert available(agent.wait_for_nrt()) == [7, 8]
    agent.wait_until_ready()
    assert agent.times_logged("CRD is not installed") == 1


def test_the_object_goes_with_its_node_and_returns_with_it(cluster, kubelet, settled_agent):
    with cluster.garbage_collector():
        cluster.api.delete(kubelet.path)
        wait_equal(kubelet.nrt, None)
        settled_agent.wait_for_scans(2)
        assert kubelet.nrt() is None
        assert settled_agent.times_logged("there is no Node named worker-0") == 1

        kubelet.restart()

        (owner,) = wait_for_truth(settled_agent)["metadata"]["ownerReferences"]
        assert owner["uid"] == cluster.api.get(kubelet.path)["metadata"]["uid"]


def test_an_object_that_outlived_its_node_gets_the_new_one_as_owner(scripted, scripted_agent):
    scripted.api.delete(scripted.path)
    scripted.register()

    uid = scripted.api.get(scripted.path)["metadata"]["uid"]
    wait_equal(lambda: [o["uid"] for o in scripted.nrt()["metadata"]["ownerReferences"]], [uid])


def test_two_agents_that_agree_store_each_change_once(cluster, kubelet, settled_agent, start_agent):
    uid, _ = version(kubelet.nrt())
    token = cluster.agent_token(kubelet.name, "successor")
    successor = start_agent(kubelet, "--detail-listen=off", token=token)
    wait_for_truth(successor)

    kubelet.run(guaranteed("during", cpu=2))
    wait_for_truth(successor)
    settled_agent.process.stop()
    kubelet.delete("during")

    assert version(wait_for_truth(successor)) == (uid, 3)
    assert sum(write.status < 300 for write in cluster.writes()) <= 3


def test_two_agents_that_disagree_wage_no_write_war(cluster, scripted, scripted_agent, start_agent):
    successor = start_agent(scripted, "--detail-listen=off", "--fingerprint-method=all")
    successor.wait_until_ready()
    scripted_agent.wait_for_log("another agent publishes different figures")

    scripted.set_pods([listed_pod("db", cpus=[1])])
    wait_equal(lambda: available(scripted.nrt()), [6, 8])
    stays(lambda: available(scripted.nrt()), [6, 8], seconds=2)

    assert version(scripted.nrt())[1] <= 6
    scripted_agent.process.stop()
    wait_equal(lambda: attributes(scripted.nrt())["nodeTopologyPodsFingerprintMethod"], "all")
