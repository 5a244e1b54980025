"""Running the agent: signals, metrics, probes, logs and Events."""

import json
import re
import signal
import socket
import time

import pytest

from lab import (
    CPU_CHECKPOINT,
    GIB,
    MIB,
    REPOSITORY,
    RpcError,
    available,
    figures,
    guaranteed,
    listed_pod,
    numawatch_binary,
    run,
    version,
    wait_equal,
    wait_for_truth,
    wait_until,
)
from lab.faults import throttling
from lab.shared_gpus import field

MEMORY_CAP = ["prlimit", f"--data={64 * MIB}"]


@pytest.mark.parametrize("busy_with", ["nothing", "a hung kubelet", "a hung API server"])
def test_sigterm_ends_it_without_waiting_for_anything(
    cluster, scripted, scripted_agent, cleanup, busy_with
):
    last_good = version(scripted.nrt())
    if busy_with == "a hung kubelet":
        scripted.answering.clear()
    elif busy_with == "a hung API server":
        cleanup.enter_context(cluster.apiserver.frozen())
        scripted.set_pods([listed_pod("db", cpus=[1])])
    if busy_with != "nothing":
        scripted_agent.wait_for_quiet()

    assert scripted_agent.process.stop(signal.SIGTERM) == 0

    assert scripted_agent.log_lines("did not answer") == []
    cluster.apiserver.thaw()
    assert version(scripted.nrt())[0] == last_good[0]


def test_sigkill_loses_nothing_and_a_new_agent_rewrites_nothing(cluster, kubelet, settled_agent):
    kubelet.create(guaranteed("unseen", cpu=6))
    settled_agent.process.kill()
    kubelet.delete("db", grace=0)
    kubelet.wait_for_phase("unseen", "Running")

    settled_agent.process.start()
    caught_up = wait_for_truth(settled_agent)
    settled_agent.process.kill()
    settled_agent.process.start()

    assert sorted(available(caught_up)) in ([2, 7], [1, 8])
    assert wait_for_truth(settled_agent) == caught_up


def test_a_burst_is_coalesced_and_its_last_state_lands(cluster, scripted, scripted_agent):
    started = time.monotonic()
    for n in range(199):
        scripted.set_pods([listed_pod(f"pod-{n}", cpus=[1 + n % 7])])
        time.sleep(max(0, started + n / 200 - time.monotonic()))
    scripted.set_pods([listed_pod("last", cpus=[8, 9, 10])])

    wait_equal(lambda: available(scripted.nrt()), [7, 5])
    # Forty readings a second is the most that the agent makes, however slow this machine is.
    assert len(cluster.writes()) <= 6 + 40 * (time.monotonic() - started)


def test_metrics_match_the_object_and_name_no_pod(cluster, kubelet, settled_agent):
    kubelet.run(guaranteed("private-name", cpu=5))
    nrt = wait_for_truth(settled_agent)
    metric = settled_agent.metric

    for zone, resources in figures(nrt).items():
        for resource, amounts in resources.items():
            for figure, value in amounts._asdict().items():
                assert metric(f"numawatch_zone_{figure}", zone=zone, resource=resource) == value
    wait_equal(lambda: metric("numawatch_writes_total"), 2)
    assert metric("numawatch_publish_delay_seconds_count") == 2
    assert metric("numawatch_scans_total") >= 2
    assert metric("numawatch_ready") == 1
    assert metric("numawatch_errors_total", cause="kubelet") == 0
    for route in ("/metrics", "/readyz", "/healthz", "/snapshot"):
        assert "private-name" not in settled_agent.get(route)[1]

    kubelet.process.kill()
    wait_until(lambda: metric("numawatch_last_good_scan_age_seconds") > 2, "the scan to age")
    assert metric("numawatch_ready") == 0
    assert metric("numawatch_zone_available", resource="cpu") == 6


def test_the_manual_lists_every_metric_and_cause(scripted, scripted_agent):
    with (scripted.sysfs / "devices/system/node/node0/meminfo").open("a") as meminfo:
        meminfo.write("Node 0 AnonPages: 1024 kB\n")  # without it there is no working set
    (scripted.dir / CPU_CHECKPOINT).write_text('{"policyName": "static"}')
    wait_until(lambda: "checkpoint_damaged" in scripted_agent.get("/metrics")[1], "the checkpoint")
    manual = (REPOSITORY / "docs/operating.md").read_text()
    page = scripted_agent.get("/metrics")[1]

    families = re.findall(r"# TYPE numawatch_(\w+) (\w+)", page)
    served = {name + "_total" * (kind == "counter") for name, kind in families}
    served |= set(re.findall(r'cause="(\w+)"', page))

    section = manual.partition("## Metrics")[2].partition("## Logs")[0]
    assert served == set(re.findall(r"^\| `(\w+)`", section, re.M)) - {"numawatch_", "cause"}


def test_a_reply_past_the_limit_is_refused_under_a_memory_cap(scripted, start_agent):
    agent = start_agent(scripted, wrapper=MEMORY_CAP)
    last_good = version(agent.wait_for_nrt())

    scripted.replies["List"] = field(1, field(1, bytes(80 * MIB)))  # a pod with an endless name
    scripted.signal()

    agent.wait_for_errors("kubelet")
    assert agent.times_logged("reply is over the limit of 16 MiB") == 1
    assert version(scripted.nrt()) == last_good
    scripted.set_pods([listed_pod("db", cpus=[1])])
    wait_equal(lambda: available(scripted.nrt()), [6, 8])


@pytest.mark.parametrize(
    ("flag", "limit"), [("--config", "1Mi"), ("--kubelet-config", "1Mi"), ("--from", "32Mi")]
)
def test_a_file_past_the_limit_is_refused_under_a_memory_cap(scripted, tmp_path, flag, limit):
    huge = tmp_path / "huge"
    with huge.open("wb") as sparse:
        sparse.truncate(64 * GIB)

    node = [] if flag == "--from" else scripted.flags
    done = run(*MEMORY_CAP, numawatch_binary(), "scan", *node, flag, huge, check=False)

    assert done.returncode == 2
    assert f"{huge} is over the limit of {limit}" in done.stderr


def test_idle_connections_do_not_keep_the_probes_out(scripted_agent, cleanup):
    address = ("127.0.0.1", scripted_agent.port)
    idle = [cleanup.enter_context(socket.create_connection(address)) for _ in range(200)]

    assert scripted_agent.get("/healthz") == (200, "ok\n")

    # The probe got in by closing the oldest, not by outwaiting them all.
    assert idle[0].recv(1) == b""
    idle[100].sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
    assert b"200 OK" in idle[100].recv(100)


def test_an_event_that_was_refused_is_posted_later(cluster, scripted, start_agent):
    agent = start_agent(scripted, "--event-after=300ms")
    agent.wait_until_ready()

    with throttling(cluster):
        scripted.stop()
        scripted.signal()
        attempt = ("events", scripted.name)
        wait_until(lambda: attempt in [(r.resource, r.node) for r in cluster.requests()])

    (event,) = wait_until(lambda: cluster.api.items("/api/v1/events"), "an Event")
    assert "NodeScanFailing" in cluster.kubectl("describe", "node", scripted.name).stdout
    assert str(scripted.socket) in event["message"]


def test_lasting_trouble_becomes_one_event_and_one_json_log_line(cluster, scripted, start_agent):
    flags = ["--event-after=300ms", "--poll-interval=100ms", "--log-format=json"]
    agent = start_agent(scripted, *flags)
    agent.wait_until_ready()

    scripted.replies["List"] = RpcError("INTERNAL", "out of order")
    wait_until(lambda: cluster.api.items("/api/v1/events"), "an Event")
    agent.wait_for_scans(2)
    scripted.replies["List"] = {}
    agent.wait_until_ready()

    (event,) = cluster.api.items("/api/v1/events")
    assert (event["type"], event["reason"]) == ("Warning", "NodeScanFailing")
    assert (event["involvedObject"]["kind"], event["involvedObject"]["name"]) == (
        "Node",
        "worker-0",
    )
    assert "out of order" in event["message"]
    lines = [json.loads(line) for line in agent.log().splitlines()]
    about_scans = [(line["level"], line["message"]) for line in lines if line.get("area") == "scan"]
    assert about_scans == [("WARN", event["message"]), ("INFO", "recovered")]
