"""The chart and the images, under a real kubelet and containerd.

The images hold $NUMAWATCH_STATIC_BIN, which `tests/run vm` builds unless it is set.
"""

import json
import os

import pytest
import yaml

from lab import (
    AGENT_NAMESPACE,
    MIB,
    NODES,
    REPOSITORY,
    attributes,
    figures,
    numawatch,
    pod,
    run,
    wait_equal,
    wait_until,
)
from lab.chart import helm_install, helm_uninstall
from lab.machine import parse_id_list
from lab.vm import PATIENCE, scripted_pod

PASSWORD = "correct-horse-battery-staple"
AGENTS = (
    f"/api/v1/namespaces/{AGENT_NAMESPACE}/pods?labelSelector=app.kubernetes.io/component=agent"
)
DAEMONSET = f"/apis/apps/v1/namespaces/{AGENT_NAMESPACE}/daemonsets/numawatch"


def load_image(vm, folder, *options):
    archive = folder / "image.tar"
    run(REPOSITORY / "release/oci_image.py", os.environ["NUMAWATCH_STATIC_BIN"], archive, *options)
    vm.load_image(archive)


def pod_with_secret(name, limits=None):
    manifest = scripted_pod(name, "sleep 1000000", limits)
    manifest["spec"]["volumes"] = [{"name": "secret", "secret": {"secretName": "password"}}]
    manifest["spec"]["containers"][0]["volumeMounts"] = [{"name": "secret", "mountPath": "/secret"}]
    return manifest


def install(vm, values=None):
    """Installs or upgrades the chart, and waits for its agent."""
    helm_install(vm.cluster, values)

    def rolled_out():
        daemonset = vm.api.get(DAEMONSET)
        status = daemonset["status"]
        assert status.get("observedGeneration") == daemonset["metadata"]["generation"]
        assert status.get("updatedNumberScheduled") == status["numberReady"] == 1, status
        return len(vm.api.items(AGENTS)) == 1

    wait_until(rolled_out, "the agent to be ready", PATIENCE)


def advertised(vm):
    return [name for name in vm.api.get(f"{NODES}/{vm.name}")["status"]["capacity"] if "/" in name]


@pytest.fixture(scope="module")
def installed(shared_vm, tmp_path_factory):
    """The chart, with the pod `early` started before its agent and the Guaranteed `db` after."""
    vm = shared_vm
    vm.clear()
    secret = {"metadata": {"name": "password"}, "stringData": {"password": PASSWORD}}
    vm.api.apply({"apiVersion": "v1", "kind": "Secret", **secret})
    vm.run(pod_with_secret("early"))
    load_image(vm, tmp_path_factory.mktemp("agent"))
    install(vm)
    vm.run(pod_with_secret("db", {"cpu": 4, "memory": "200Mi"}))
    yield vm
    print(vm.cluster.kubectl("-n", AGENT_NAMESPACE, "logs", "ds/numawatch", check=False).stdout)
    helm_uninstall(vm.cluster)
    wait_equal(lambda: vm.api.items(AGENTS), [], "the agent to go", PATIENCE)


def as_the_agent(vm, script, container="agent"):
    """Runs in that container's own mounts. Its image has no shell, so the guest lends one."""
    find = f"for p in $(pidof numawatch); do grep -qw {container} /proc/$p/cmdline && echo $p; done"
    (pid,) = vm.sh(find, check=False).stdout.split()
    return vm.sh(f"cd /proc/{pid}/root || exit 99; {script}", check=False)


def test_the_object_agrees_with_the_containers_real_cpuset(installed):
    status = yaml.safe_load(
        installed.cluster.kubectl(
            "exec", "db", "--", "grep", "_list", "/proc/1/status"
        ).stdout.replace("\t", " ")
    )
    cpus, zone = parse_id_list(status["Cpus_allowed_list"]), status["Mems_allowed_list"]

    def taken():
        zones = figures(installed.nrt()).values()
        return [[z[r].allocatable - z[r].available for r in ("cpu", "memory")] for z in zones]

    assert len(cpus) == 4
    assert cpus <= installed.machine.cpus_of(zone)
    wait_equal(taken, [[len(cpus), 200 * MIB] if n == zone else [0, 0] for n in (0, 1)])
    assert attributes(installed.nrt())["topologyManagerPolicy"] == "single-numa-node"


def test_top_names_the_pod_by_port_forward(installed):
    shown = numawatch("top", installed.name, "--kubeconfig", installed.cluster.kubeconfig).stdout

    print(shown)
    assert any("default/db" in line and "4-7" in line for line in shown.splitlines()), shown


def test_explain_bills_the_pod_through_the_installed_agent(installed):
    flags = ("--kubeconfig", installed.cluster.kubeconfig, "-o", "json")

    explained = json.loads(numawatch("explain", installed.name, *flags).stdout)

    lines = {item["name"]: item["bytes"] for item in explained["memory"]["items"]}
    assert explained["source"] == "cgroup-v2"
    assert lines["default/db/app"] > 0 and lines["processes in the root cgroup"] > 0
    assert abs(lines["unexplained"]) < 0.05 * explained["memory"]["total"]


def test_the_pods_address_serves_metrics_and_names_no_pod(installed):
    address = installed.api.items(AGENTS)[0]["status"]["podIP"]

    def get(port, route):
        return installed.sh(f"wget -qO- http://{address}:{port}{route}", check=False)

    assert "numawatch_" in get(9110, "/metrics").stdout
    assert '"db"' not in get(9110, "/metrics").stdout
    assert "404" in get(9110, "/snapshot").stderr
    assert "refused" in get(9111, "/snapshot").stderr


def test_the_agent_can_read_neither_secrets_nor_the_kubelets_key(installed):
    installed.sh(f"echo {PASSWORD} > /var/lib/kubelet/bootstrap-kubeconfig")
    search = f"grep -rlE '{PASSWORD}|PRIVATE KEY' var/lib/kubelet"
    on_the_host = installed.sh(search, check=False).stdout.split()
    assert sum(path.endswith("kubernetes.io~secret/secret/password") for path in on_the_host) == 2
    assert "var/lib/kubelet/pki/kubelet.key" in on_the_host

    assert as_the_agent(installed, "cat run/numawatch/kubelet/cpu_manager_state").returncode == 0
    assert as_the_agent(installed, f"{search} run/numawatch").stdout == ""
    assert as_the_agent(installed, "ls var/lib/kubelet").stdout.split() == ["pod-resources"]
    assert as_the_agent(installed, "ls -d proc/[0-9]*").stdout.split() == ["proc/1"]
    account = f"--as=system:serviceaccount:{AGENT_NAMESPACE}:numawatch"
    asked = installed.cluster.kubectl(account, "get", "secret", "password", check=False)
    assert "Forbidden" in asked.stderr


def test_the_handover_has_no_token_and_sees_no_pods_secret(installed):
    token = "cat var/run/secrets/kubernetes.io/serviceaccount/token"

    assert as_the_agent(installed, token).returncode == 0
    assert "No such file" in as_the_agent(installed, token, "handover").stderr
    assert as_the_agent(installed, "ls var/lib/kubelet/pods", "handover").stdout == ""
    assert "Read-only" in as_the_agent(installed, "mkdir var/lib/kubelet/probe", "handover").stderr


def test_the_agent_has_no_capability_and_cannot_write_to_the_host(installed):
    status = as_the_agent(installed, "cat proc/1/status").stdout
    assert "CapBnd:\t0000000000000000" in status
    for folder in (
        "bin",
        "var/lib/kubelet/pod-resources",
        "run/numawatch/kubelet",
        "host/sys/fs/cgroup",
    ):
        assert "Read-only" in as_the_agent(installed, f"mkdir {folder}/probe").stderr


def test_doctor_is_content_inside_the_agents_pod(installed):
    doctor = ("exec", "ds/numawatch", "--", "numawatch", "doctor")

    done = installed.cluster.kubectl("-n", AGENT_NAMESPACE, *doctor, check=False)

    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_reports_job_writes_the_report_to_its_log(installed):
    install(installed, {"report": {"enabled": True, "schedule": "@yearly"}})

    def kubectl(*args):
        return installed.cluster.kubectl("-n", AGENT_NAMESPACE, *args).stdout

    kubectl("create", "job", "once", "--from=cronjob/numawatch-report")
    kubectl("wait", "job/once", "--for=condition=Complete", "--timeout=5m")

    report = json.loads(kubectl("logs", "job/once"))
    assert [node["Name"] for node in report["Nodes"]] == [installed.name]


@pytest.mark.parametrize("end", [helm_install, helm_uninstall], ids=["switched-off", "uninstalled"])
def test_advertising_ends_cleanly(installed, end):
    install(installed, {"eviction": {"advertise": True}})
    wait_equal(lambda: len(advertised(installed)), 2, timeout=PATIENCE)

    end(installed.cluster)

    assert advertised(installed) == []
    roles = installed.cluster.kubectl("get", "clusterroles", "-o", "name").stdout
    assert "advertise" not in roles


def test_the_drop_in_image_runs_what_the_peers_manifests_run(shared_vm, tmp_path):
    name = "localhost/drop-in:test"
    load_image(shared_vm, tmp_path, "--drop-in", shared_vm.busybox, "--name", name)
    loop = ["/bin/sh", "-c", "--", "while true; do sleep 30s; done"]

    shared_vm.run(pod("drop-in", {"name": "app", "image": name, "command": loop}))

    def inside(*command):
        done = shared_vm.cluster.kubectl("exec", "drop-in", "--", *command)
        return done.stdout + done.stderr

    assert inside("sh", "-c", "sleep 0 && echo $(busybox id -u)") == "0\n"
    assert "numawatch" in inside("/bin/resource-topology-exporter", "-version")
    assert "numawatch" in inside("nfd-topology-updater", "-version")
