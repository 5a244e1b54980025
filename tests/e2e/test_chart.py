"""What the chart renders. Nothing here needs a cluster."""

import json
import tomllib

import pytest

from lab import REPOSITORY, program, run
from lab.chart import CHART, by_name, helm, render

HELMS_LABELS = [f"app.kubernetes.io/{name}" for name in ("instance", "version", "managed-by")]
ENFORCE = {"mode": "enforce", "namespaces": ["batch", "ci"]}


def agent_pod(values=None):
    return render(values)["DaemonSet/numawatch"]["spec"]["template"]["spec"]


def host_paths(pod, container):
    """The type of each of the host's paths that the container mounts."""
    volumes = {volume["name"]: volume.get("hostPath") for volume in pod["volumes"]}
    mounted = filter(None, (volumes[mount["name"]] for mount in container["volumeMounts"]))
    return {volume["path"]: volume["type"] for volume in mounted}


def is_hook(item):
    return "helm.sh/hook" in item["metadata"].get("annotations", {})


def granted(values=None):
    """The rights that last: a hook's go when it ends."""
    lasting = (item for item in render(values).values() if not is_hook(item))
    roles = (item for item in lasting if item["kind"].endswith("Role"))
    rules = [rule for role in roles for rule in role["rules"]]
    return {f"{v} {r}" for rule in rules for v in rule["verbs"] for r in rule["resources"]}


def test_the_charts_defaults_equal_the_plain_manifests():
    plain = by_name(run(program("kubectl"), "kustomize", REPOSITORY / "manifests").stdout)
    del plain["Namespace/numawatch"]  # helm --create-namespace
    chart = render()
    for item in chart.values():
        for label in HELMS_LABELS:
            item["metadata"].get("labels", {}).pop(label, None)
        item["metadata"].get("annotations", {}).pop("helm.sh/resource-policy", None)

    assert chart == plain


def test_the_chart_passes_lint_and_has_the_crates_version():
    version = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["package"]["version"]

    helm("lint", "--strict", CHART)

    assert f"\nversion: {version}" in helm("show", "chart", CHART).stdout
    assert agent_pod()["containers"][0]["image"].endswith(f":{version}")


def test_by_default_the_agent_may_write_only_its_object_and_events():
    writes = {right for right in granted() if right.split()[0] not in ("get", "list", "watch")}

    assert writes == {
        *(f"{verb} noderesourcetopologies" for verb in ("create", "update", "patch")),
        "create events",
    }
    assert not any("proxy" in right or "secrets" in right or "*" in right for right in granted())


@pytest.mark.parametrize(
    ("eviction", "flags", "rights"),
    [
        ({"mode": False}, [], set()),  # `mode: off`, unquoted
        ({**ENFORCE, "mode": "dry-run"}, ["--eviction=dry-run"], set()),
        (ENFORCE, ["--eviction=enforce"], {"create pods/eviction"}),
        ({"advertise": True}, ["--advertise-reclaimed"], {"patch nodes/status"}),
        (
            {"mode": "enforce", "katalystPluginDir": "/socks"},
            ["--eviction=enforce", "--katalyst-plugin-dir=/socks"],
            set(),
        ),
    ],
)
def test_each_eviction_switch_brings_its_flag_and_only_its_right(eviction, flags, rights):
    values = {"eviction": eviction}

    assert agent_pod(values)["containers"][0]["args"][2:] == flags
    assert granted(values) - granted() == rights


def test_uninstalling_withdraws_the_resources_that_were_advertised():
    names = {"reclaimedMemoryResource": "example.com/spare"}

    job = render({"eviction": {"advertise": True}, "config": names})["Job/numawatch-unadvertise"]

    assert job["metadata"]["annotations"]["helm.sh/hook"] == "post-delete"
    arguments = job["spec"]["template"]["spec"]["containers"][0]["args"]
    assert arguments == ["unadvertise", "--reclaimed-memory-resource=example.com/spare"]


def test_both_containers_are_confined():
    pod = agent_pod({"config": {"logLevel": "debug"}, "kubelet": {"root": "/data/kubelet"}})
    (handover,), (agent,) = pod["initContainers"], pod["containers"]

    assert not {"hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"} & set(pod)
    assert agent["securityContext"] == handover["securityContext"]
    assert agent["securityContext"]["readOnlyRootFilesystem"]
    assert agent["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert all(mount["readOnly"] for mount in agent["volumeMounts"])
    writable = [mount["name"] for mount in handover["volumeMounts"] if not mount.get("readOnly")]
    assert writable == ["handed-over", "handed-over-devices"]


def test_only_the_container_with_no_token_sees_the_kubelets_folder_and_nothing_is_created():
    pod = agent_pod({"kubelet": {"root": "/data/kubelet/", "certificate": "/etc/kubelet.crt"}})
    (handover,), (agent,) = pod["initContainers"], pod["containers"]

    assert host_paths(pod, agent) == {
        "/sys/fs/cgroup": "Directory",
        "/data/kubelet/pod-resources": "Directory",
    }
    assert host_paths(pod, handover) == {
        "/data/kubelet": "Directory",
        "/var/lib/kubelet": "Directory",
        "/etc/kubelet.crt": "File",
    }
    assert pod["automountServiceAccountToken"] is False
    assert "account" not in [mount["name"] for mount in handover["volumeMounts"]]
    assert "ports" not in handover


def test_placement_options_reach_the_pod():
    values = {"tolerations": [{"key": "gpu", "operator": "Exists"}], "priorityClassName": "high"}

    assert values.items() <= agent_pod(values).items()
    assert not set(values) & set(agent_pod({"tolerations": [], "priorityClassName": ""}))


def test_a_changed_configuration_restarts_the_agents():
    first, second = (render({"config": {"logLevel": level}}) for level in ("info", "debug"))

    assert second["ConfigMap/numawatch"]["data"] == {"config.yaml": "logLevel: debug"}
    assert first["DaemonSet/numawatch"] != second["DaemonSet/numawatch"]


def test_a_users_text_stays_text():
    note = 'a: "b"\n---\n{{ .Values }} # c'

    daemonset = render({"podAnnotations": {"note": note}})["DaemonSet/numawatch"]

    assert daemonset["spec"]["template"]["metadata"]["annotations"] == {"note": note}


def test_the_reports_role_only_lists_and_has_room_for_owner_kinds():
    owners = [{"apiGroup": "argoproj.io", "resources": ["rollouts"]}]

    chart = render({"report": {"enabled": True, "ownerKinds": owners}})

    rules = chart["ClusterRole/numawatch-report"]["rules"]
    assert all(rule["verbs"] == ["list"] for rule in rules)
    assert rules[-1] == {"apiGroups": ["argoproj.io"], "resources": ["rollouts"], "verbs": ["list"]}
    assert "CronJob/numawatch-report" in chart
    assert "CronJob/numawatch-report" not in render({"report": {"enabled": True, "schedule": ""}})


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"tolerance": []}, "tolerance"),
        ({"kubelet": {"root": "var/lib/kubelet"}}, "/kubelet/root"),
        ({"kubelet": {"certificate": "kubelet.crt"}}, "/kubelet/certificate"),
        ({"eviction": {"mode": "on"}}, "/eviction/mode"),
        ({"eviction": {"mode": "enforce"}}, "eviction.namespaces"),
        ({"config": {"eviction": "enforce"}}, "/config/eviction"),
        ({"report": {"ownerKinds": [{"apiGroup": "*", "resources": ["*"]}]}}, "/report/ownerKinds"),
    ],
    ids=json.dumps,
)
def test_a_bad_value_is_refused_by_name(values, named):
    refused = helm("template", CHART, values=values, check=False)

    assert refused.returncode != 0
    assert named in refused.stderr
