"""The kubelet and the node's files go wrong. The last good object stays, and the agent runs on."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlretrieve

import pytest

from lab import (
    CPU_CHECKPOINT,
    DEVICE_CHECKPOINT,
    MEMORY_CHECKPOINT,
    MIB,
    NIC,
    Device,
    RpcError,
    available,
    container,
    figures,
    free_port,
    guaranteed,
    listed_pod,
    numawatch,
    pod,
    pod_path,
    rpc,
    run,
    stays,
    version,
    wait_equal,
    wait_for_truth,
    wait_until,
)
from lab.faults import cut_off, throttling
from lab.machine import id_list
from lab.node import LISTER
from lab.scripted import device_entries
from lab.shared_gpus import SharedGpus


def create_running_pod(scripted, name):
    scripted.api.create(pod(name, spec={"nodeName": scripted.name}))
    running = {"phase": "Running", "startTime": "2025-01-01T00:00:00Z"}
    scripted.api.patch(f"{pod_path(name)}/status", {"status": running})


def assert_recovers(agent, last_good):
    """Nothing was written during the fault, and the next change is published."""
    assert version(wait_for_truth(agent)) == last_good
    agent.node.run(guaranteed("next", cpu=6))
    assert available(wait_for_truth(agent)) == [3, 2]


def test_with_no_kubelet_at_the_start_it_waits_and_says_why_once(start_kubelet, start_agent):
    kubelet = start_kubelet(start=False)
    agent = start_agent(kubelet)
    agent.wait_for_errors("kubelet")

    assert agent.times_logged(f"cannot reach the kubelet at {kubelet.socket}") == 1
    assert (agent.get("/readyz")[0], agent.get("/healthz")[0]) == (503, 200)
    assert kubelet.nrt() is None

    kubelet.start()
    assert available(wait_for_truth(agent)) == [7, 8]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_a_kubelet_restart_causes_no_write(kubelet, settled_agent, how):
    last_good = version(kubelet.nrt())

    kubelet.process.stop(how)
    settled_agent.wait_for_errors("kubelet")
    assert settled_agent.times_logged("cannot reach the kubelet") == 1
    assert settled_agent.log_lines("call failed") == []
    assert settled_agent.get("/readyz")[0] == 503
    kubelet.start()

    assert_recovers(settled_agent, last_good)


def test_a_hung_kubelet_makes_the_agent_unready_and_not_unhealthy(kubelet, settled_agent):
    last_good = version(kubelet.nrt())

    with kubelet.process.frozen():
        settled_agent.wait_until_ready(False)
        assert settled_agent.get("/healthz")[0] == 200

    assert_recovers(settled_agent, last_good)
    assert settled_agent.times_logged("did not answer") == 1


@pytest.mark.parametrize("agent_is_new", [False, True], ids=["old agent", "new agent"])
def test_a_restarted_kubelet_that_lists_no_pods_frees_nothing(kubelet, settled_agent, agent_is_new):
    """It lists none for as long as it cannot reach the API server, while the agent still can."""
    last_good = version(kubelet.nrt())
    if agent_is_new:
        settled_agent.process.kill()

    with cut_off(kubelet):
        if agent_is_new:
            settled_agent.process.start()
        settled_agent.wait_for_log("does not list the running pod default/db")
        settled_agent.wait_for_scans(1)

        assert kubelet.listed() == {}
        assert settled_agent.get("/readyz")[0] == 503
        assert settled_agent.times_logged("does not list the running pod") == 1

    assert_recovers(settled_agent, last_good)


def test_an_agent_that_reaches_the_api_server_before_the_kubelet_frees_nothing(
    cluster, kubelet, start_agent
):
    """With a static pod the list is not empty, and with no CPUs held no checkpoint gives a hint."""
    (kubelet.static_pods / "static.json").write_text(json.dumps(pod("static")))
    kubelet.run(pod("router", container("app", {NIC: 2})))

    with cut_off(kubelet):
        agent = start_agent(kubelet, token="not-a-token")
        agent.wait_for_errors("api_server")
        agent.token_file.write_text(cluster.agent_token(kubelet.name))
        agent.wait_for_log("does not list the running pod default/router")
        assert kubelet.nrt() is None

    assert sorted(available(wait_for_truth(agent), NIC)) == [0, 2]


def test_a_reading_that_began_before_the_pods_were_known_is_not_published(
    cluster, scripted, start_agent
):
    create_running_pod(scripted, "db")
    with throttling(cluster, "pods"):
        agent = start_agent(scripted, "--configz=off")
        agent.wait_for_errors("api_server", 1)
        scripted.answering.clear()
        calls = scripted.calls.total()
        wait_until(lambda: scripted.calls.total() > calls, "a call to hang")
    wait_until(lambda: ("watch", "pods") in [(r.verb, r.resource) for r in cluster.requests()])

    scripted.answering.set()

    agent.wait_for_log("does not list the running pod default/db")
    assert scripted.nrt() is None


def test_device_plugins_get_their_time_after_the_managers_have_started(scripted, scripted_agent):
    last_good, offered = version(scripted.nrt()), scripted.replies["GetAllocatableResources"]
    scripted.stop()
    scripted.replies["GetAllocatableResources"] = {}
    scripted.start()
    scripted_agent.wait_for_errors("kubelet_starting", 1)
    stays(lambda: version(scripted.nrt()), last_good, seconds=5.5)

    scripted.replies["GetAllocatableResources"] = offered | {"devices": []}
    scripted_agent.wait_for_scans(2)
    scripted.replies["GetAllocatableResources"] = offered

    scripted_agent.wait_until_ready()
    assert version(scripted.nrt()) == last_good


def test_a_forced_out_pod_that_is_dropped_late_is_not_left_to_the_poll(scripted, start_agent):
    create_running_pod(scripted, "db")
    scripted.set_pods([listed_pod("db", cpus=[1])])
    start_agent(scripted, "--poll-interval=1h", "--configz=off").wait_until_ready()
    scripted.api.delete(pod_path("db"), grace=0)
    stays(lambda: available(scripted.nrt()), [6, 8], seconds=2)

    scripted.set_pods([], signal=False)

    wait_equal(lambda: available(scripted.nrt()), [7, 8])


def test_a_running_pod_that_is_listed_late_and_with_no_signal_is_not_left_to_the_poll(
    scripted, start_agent
):
    create_running_pod(scripted, "late")
    scripted.set_pods([listed_pod("early", cpus=[1])])
    agent = start_agent(scripted, "--poll-interval=1h")
    agent.wait_until_ready()
    agent.wait_for_scans(3)

    scripted.set_pods([listed_pod("early", cpus=[1]), listed_pod("late", cpus=[2])], signal=False)

    wait_equal(lambda: available(scripted.nrt()), [5, 8])


def test_a_kubelet_restart_while_the_api_server_hangs_frees_nothing(
    cluster, kubelet, settled_agent
):
    last_good = version(kubelet.nrt())

    with cluster.apiserver.frozen():
        kubelet.process.kill()
        kubelet.start(wait=False)
        settled_agent.wait_for_errors("kubelet_starting")

    kubelet.wait_until_ready()
    assert_recovers(settled_agent, last_good)


@pytest.mark.parametrize(
    ("method", "reply", "cause", "complaint"),
    [
        ("GetAllocatableResources", {}, "kubelet_starting", "offers no CPUs yet"),
        ("GetAllocatableResources", RpcError("UNIMPLEMENTED"), "kubelet", "too old, or has"),
        ("List", RpcError("RESOURCE_EXHAUSTED"), "kubelet_rate_limit", "over its rate limit"),
        ("List", b"\xff\xff\xff", "kubelet", "List call failed"),
    ],
    ids=["empty allocatable", "unimplemented", "rate limit", "garbage"],
)
def test_a_bad_reply_leaves_the_last_good_object(
    scripted, scripted_agent, method, reply, cause, complaint
):
    last_good, good_reply = version(scripted.nrt()), scripted.replies[method]

    scripted.replies[method] = reply
    scripted_agent.wait_for_errors(cause)

    assert scripted_agent.times_logged(complaint) == 1
    assert version(scripted.nrt()) == last_good
    assert scripted_agent.get("/readyz")[0] == 503
    scripted.replies[method] = good_reply
    scripted.set_pods([listed_pod("db", cpus=[8, 9])])
    wait_equal(lambda: available(scripted.nrt()), [7, 6])
    scripted_agent.wait_until_ready()


def test_a_busy_neighbour_on_the_socket_only_delays_the_agent(kubelet, settled_agent):
    last_good = version(kubelet.nrt())

    def agent_was_refused():
        rpc.flood(kubelet.socket, f"{LISTER}/List", calls=200)
        return settled_agent.metric("numawatch_errors_total", cause="kubelet_rate_limit")

    with ThreadPoolExecutor() as neighbours:
        list(neighbours.map(wait_until, [agent_was_refused] * 4))

    assert_recovers(settled_agent, last_good)


def test_a_gpu_sharing_plugins_ids_are_read_and_survive_a_snapshot(scripted, start_agent, tmp_path):
    # A long name makes the replies large with fewer IDs, which a debug build is slow to sort.
    resource = ".".join(["a" * 60] * 4) + "/" + "b" * 60
    gpus = SharedGpus(scripted, 50_000, resource)
    gpus.grant(greedy=range(7, 49_000), modest=range(49_000, 49_010))
    assert min(map(len, scripted.replies.values())) > 16 * MIB
    detail = f"127.0.0.1:{free_port()}"

    agent = start_agent(scripted, "--poll-interval=1h", f"--detail-listen={detail}")

    assert available(agent.wait_for_nrt(), resource) == [7, 990]
    saved, _ = urlretrieve(f"http://{detail}/snapshot", tmp_path / "node.json")
    replayed = json.loads(numawatch("scan", "--from", saved, "-o", "json").stdout)
    assert available(replayed, resource) == [7, 990]


def test_a_resources_name_stays_text_in_the_metrics(scripted, scripted_agent):
    odd = Device("example.com/a\x1b[2J\r\x00\u202e", "one", (0,))
    offered = scripted.replies["GetAllocatableResources"]
    scripted.replies["GetAllocatableResources"] = offered | {"devices": device_entries([odd])}

    wait_until(lambda: "example.com/a" in scripted_agent.get("/metrics")[1], "the resource")

    assert all(line.isprintable() for line in scripted_agent.get("/metrics")[1].split("\n"))


def test_a_change_that_nothing_signals_is_found_by_the_poll(scripted, scripted_agent):
    scripted_agent.wait_for_scans(8)

    scripted.set_pods([listed_pod("db", cpus=[1])], signal=False)

    wait_equal(lambda: available(scripted.nrt()), [6, 8])


def test_a_torn_or_corrupt_checkpoint_is_named_and_frees_nothing(kubelet, settled_agent):
    last_good = version(kubelet.nrt())
    damages = {
        CPU_CHECKPOINT: lambda whole: whole[: len(whole) // 2],
        MEMORY_CHECKPOINT: lambda _: b"",
        DEVICE_CHECKPOINT: lambda whole: bytes(reversed(whole)) + b"\xff\0",
    }

    for name, damage in damages.items():
        file = kubelet.dir / name
        whole = file.read_bytes()
        file.write_bytes(damage(whole))
        settled_agent.wait_for_log(f"WARN.*{file}")
        settled_agent.wait_for_scans(3)
        assert settled_agent.get("/readyz")[0] == 503
        file.write_bytes(whole)
        settled_agent.wait_until_ready()

    # Writing in place empties the file first, which can earn a line of its own.
    lines = [line.partition("WARN")[2] for line in settled_agent.complaints("WARN")]
    assert len(lines) == len(set(lines))
    assert_recovers(settled_agent, last_good)


def test_a_checkpoint_that_stays_corrupt_does_not_freeze_the_object(kubelet, settled_agent):
    """The kubelet writes this one only for a pod with a device."""
    file = kubelet.dir / DEVICE_CHECKPOINT
    whole = file.read_bytes()
    file.write_bytes(whole[:-9])

    kubelet.run(guaranteed("next", cpu=6))

    wait_equal(lambda: available(kubelet.nrt()), [3, 2])
    settled_agent.wait_until_ready()
    settled_agent.wait_for_log(f"WARN.*{file}")
    assert settled_agent.metric("numawatch_checkpoint_damaged", manager="devices") == 1
    file.write_bytes(whole)
    wait_equal(lambda: settled_agent.metric("numawatch_checkpoint_damaged"), 0)


def test_without_inotify_it_polls_and_says_so_once(scripted, start_agent):
    # The limit belongs to the new user namespace, so the rest of the machine keeps its own.
    no_inotify = 'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "sh", "-c", no_inotify, "sh"]
    agent = start_agent(scripted, "--poll-interval=1h", wrapper=wrapper)
    agent.wait_until_ready()
    agent.wait_for_scans(2)

    scripted.set_pods([listed_pod("db", cpus=[1])])

    wait_equal(lambda: available(scripted.nrt()), [6, 8])
    assert agent.times_logged("cannot watch files for changes") == 1


def test_an_inotify_overflow_is_itself_a_signal(scripted, start_agent):
    agent = start_agent(scripted, "--poll-interval=1h")
    agent.wait_until_ready()
    queue_length = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    ignored = [scripted.dir / ".one", scripted.dir / ".two"]
    agent.wait_for_quiet()

    with agent.process.frozen():
        for n in range(queue_length + 2):
            ignored[n % 2].open("w").close()
        scripted.set_pods([listed_pod("db", cpus=[1])])

    wait_equal(lambda: available(scripted.nrt()), [6, 8])


def test_offline_cpus_and_resized_hugepages_are_followed(kubelet, settled_agent):
    system = kubelet.sysfs / "devices/system"
    pages = system / "node/node1/hugepages/hugepages-2048kB/nr_hugepages"

    def set_machine(last_cpu, page_count):
        for cpu in (14, 15):
            replace(system / f"cpu/cpu{cpu}/online", int(cpu <= last_cpu))
        replace(system / "cpu/online", f"0-{last_cpu}")
        replace(system / "node/node1/cpulist", id_list(range(8, last_cpu + 1)))
        replace(pages, page_count)

    def zone_1():
        zone = figures(kubelet.nrt())["node-1"]
        return zone["cpu"], zone["hugepages-2Mi"]

    set_machine(last_cpu=13, page_count=256)
    wait_equal(zone_1, ((6, 6, 6), (512 * MIB,) * 3))
    settled_agent.wait_for_scans(2)
    assert settled_agent.times_logged("offers CPUs 14-15, which are offline") == 1
    assert settled_agent.times_logged("hugepages-2Mi on NUMA node 1, which has only") == 1

    # The kubelet grants no more than it found at its start.
    set_machine(last_cpu=15, page_count=1024)
    wait_equal(zone_1, ((8, 8, 8), (2048 * MIB, 1024 * MIB, 1024 * MIB)))

    set_machine(last_cpu=15, page_count=512)
    assert available(wait_for_truth(settled_agent), NIC) == [1, 2]


def replace(file, content):
    """As in sysfs, a reader never finds the file empty."""
    draft = file.with_name(".draft")
    draft.write_text(f"{content}\n")
    draft.replace(file)


def test_a_full_disk_under_the_status_file_delays_no_publication(
    scripted, start_agent, cleanup, tmp_path
):
    run("mount", "-t", "tmpfs", "-o", "size=256k", "small", tmp_path)
    cleanup.callback(run, "umount", tmp_path)
    status, ballast = tmp_path / "status.json", tmp_path / "ballast"
    agent = start_agent(scripted, "--status-file", status, "--poll-interval=100ms")
    last_good = wait_until(lambda: status.exists() and status.read_text())
    with pytest.raises(OSError, match="No space left"):
        ballast.write_bytes(bytes(MIB))

    scripted.set_pods([listed_pod("db", cpus=[1])])

    wait_equal(lambda: available(scripted.nrt()), [6, 8])
    agent.wait_for_errors("status_file")
    assert agent.times_logged("cannot write the status file.*No space left") == 1
    assert status.read_text() == last_good
    assert agent.get("/readyz")[0] == 200
    ballast.unlink()
    wait_until(lambda: '"db"' in status.read_text(), "the status file to catch up")
