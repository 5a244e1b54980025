"""`plan` on real kubelets, with controllers and the extender. plan_runs.py is the long run."""

import json
import re
from contextlib import ExitStack

import yaml

from lab import Machine, container, numawatch, program, run, wait_until
from lab.cluster import agent_pod_path
from lab.node import overridden
from lab.scheduler import why_pending
from lab.town import Town, app_of, is_ready
from lab.verdicts import is_bound
from plan_runs import QUESTIONS, Run

SECRET = "hunter2"


def workload(name, cpus, replicas=1):
    app = container("app", {"cpu": cpus, "memory": "1Gi"}) | {"args": [SECRET], "image": SECRET}
    app["env"].append({"name": "PASSWORD", "value": SECRET})
    volume = {"name": SECRET, "secret": {"secretName": SECRET, "optional": True}}
    manifest = Town.workload(
        "Deployment", name, replicas, {"containers": [app], "volumes": [volume]}
    )
    manifest["spec"]["template"]["metadata"]["annotations"] = {"note": SECRET}
    return manifest


def test_a_plan_of_each_kind_ends_as_promised(cluster):
    with ExitStack() as stack:
        played = Run(cluster, 0, stack)
        for seed in range(len(QUESTIONS)):
            played.play(seed)
    assert all(played.counts[question] == 1 for question in QUESTIONS)


def test_the_printed_commands_move_a_pod_within_its_node(cluster, tmp_path):
    file, saved = tmp_path / "new.yaml", tmp_path / "cluster.json"
    file.write_text(yaml.safe_dump(workload("new", 7)))
    flags = ["--kubeconfig", cluster.kubeconfig]
    with Town(cluster, [(Machine.uniform(), {})]) as town:
        for name, cpus in (("first", 2), ("filler", 4), ("second", 3)):
            town.apply([workload(name, cpus)])
            town.settle()
        town.remove("filler")
        town.settle()
        saved.write_text(numawatch("capture", "-A", *flags).stdout)
        page = numawatch("plan", "room", file, *flags).stdout
        assert SECRET not in saved.read_text()
        assert numawatch("plan", "room", file, "--from", saved).stdout == page
        assert "it fits after 1 move; no plan is shorter (proven)" in page

        def pending():
            pods = (pod for pod in town.pods() if app_of(pod) == "new" and not is_bound(pod))
            return next(filter(why_pending, pods), None)

        for line in page.partition("Steps:\n")[2].splitlines():
            command = re.sub(r"^ *(\d+\.)? *", "", line)
            if " POD " in command and command.startswith("kubectl"):
                command = command.replace("POD", wait_until(pending)["metadata"]["name"])
            if command.startswith("kubectl"):
                shell = command.replace("kubectl", f"{program('kubectl')} {flags[0]} {flags[1]}")
                run("sh", "-c", shell)
            elif command.startswith("Wait until a new pod of Deployment new"):
                wait_until(lambda: any(app_of(p) == "new" and is_ready(p) for p in town.pods()))
        town.replicas["new"] = 1
        assert sorted(map(app_of, town.settle())) == ["first", "new", "second"]

        # What `config` says of a file, the kubelet must say too.
        [kubelet] = town.kubelets
        bad = overridden(kubelet.config, {"cpuManagerPolicyOptions": {"align-by-socket": "true"}})
        answer = town.plan("config", "-", stdin=yaml.safe_dump(bad))
        assert "CPUManagerPolicyAlphaOptions" in json.dumps(answer["nodes"][0]["refusesFile"])
        kubelet.process.stop()
        kubelet.write_config(bad)
        kubelet.start(wait=False)
        wait_until(lambda: not kubelet.process.running, "the kubelet to refuse the file")
        assert "Alpha-level Options not enabled" in kubelet.process.log()

        unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        town.api.patch(f"{agent_pod_path(kubelet.name)}/status", unready)
        answer = town.plan("config", "-", stdin=yaml.safe_dump(bad))
        assert "the agent is not ready" in answer["nodes"][0]["unjudged"]
