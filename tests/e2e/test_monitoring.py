"""The chart's alerts and dashboard, judged by promtool against a real agent's metrics."""

import json
import re

import pytest

from lab import run, wait_until
from lab.chart import CHART, render, tool
from lab.lending import SHORT_TIMERS, Usage, reclaimed

ALERTS = CHART / "files/alerts.yaml"
MONITORED = {option: {"enabled": True} for option in ("serviceMonitor", "alerts", "dashboard")}
WORKING_SET = ("AnonPages", "FilePages", "Inactive(file)")
TARGET = 'job="numawatch",node="worker-0"'


@pytest.fixture(scope="module")
def chart():
    return render(MONITORED)


def rules(chart):
    groups = chart["PrometheusRule/numawatch"]["spec"]["groups"]
    return [rule for group in groups for rule in group["rules"]]


def panel_queries(chart):
    dashboard = json.loads(chart["ConfigMap/numawatch-dashboard"]["data"]["numawatch.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            metric, label = re.fullmatch(
                r"label_values\((\w+), (\w+)\)", variable["query"]
            ).groups()
            queries.append(f'{metric}{{{label}!=""}}')
    return [query.replace("$node", ".*").replace("$__rate_interval", "5m") for query in queries]


def scraped(sample):
    """A sample's name and labels, with those that the ServiceMonitor adds."""
    name, _, labels = sample.removesuffix("}").partition("{")
    return f"{name}{{{TARGET},{labels}}}"


def promtool_test(folder, series, **expectations):
    inputs = [{"series": scraped(sample), "values": values} for sample, values in series.items()]
    case = {"interval": "1m", "input_series": inputs, **expectations}
    (folder / "test.json").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [case]}))
    done = run(tool("promtool"), "test", "rules", folder / "test.json", check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def gives(query, *samples):
    return {"expr": query, "eval_time": "45m", "exp_samples": list(samples)}


def test_the_rendered_rules_pass_promtool(chart, tmp_path):
    (tmp_path / "rules.json").write_text(json.dumps(chart["PrometheusRule/numawatch"]["spec"]))

    checked = run(tool("promtool"), "check", "rules", "--lint-fatal", tmp_path / "rules.json")

    assert f"SUCCESS: {len(rules(chart))} rules found" in checked.stdout


def test_every_query_finds_data_in_a_real_agents_metrics(chart, kubelet, start_agent, tmp_path):
    usage = Usage(kubelet)
    kubelet.run(reclaimed("borrower"))
    usage.set("borrower", 1, 0)
    (kubelet.root / "proc/stat").write_text("cpu0 1 0 1 1 0 0 0\n")
    with (kubelet.sysfs / "devices/system/node/node0/meminfo").open("a") as meminfo:
        meminfo.writelines(f"Node 0 {key}: 4 kB\n" for key in WORKING_SET)
    agent = start_agent(kubelet, "--eviction=dry-run", *usage.flags, *SHORT_TIMERS)
    wait_until(lambda: "numawatch_eviction_pressure{" in agent.get("/metrics")[1], "a verdict")
    wait_until(lambda: agent.metric("numawatch_writes_total"), "a write")
    rising = dict.fromkeys([*agent.metrics(), "up"], "1+1x60")
    measured_by_alerts = [re.sub(r" (>|==) \d+$", "", rule["expr"]) for rule in rules(chart)]

    checks = [
        gives(f"count({query}) > bool 0", {"labels": "{}", "value": 1})
        for query in panel_queries(chart) + measured_by_alerts
    ]

    promtool_test(tmp_path, rising, promql_expr_test=checks)


def delays(bound):
    """One write a minute, each in the bucket that ends at `bound` seconds."""
    return {
        f'numawatch_publish_delay_seconds_bucket{{le="{le}"}}': f"0+{int(float(le) >= bound)}x60"
        for le in ("0.064", "8.192", "16.384", "+Inf")
    }


HEALTHY = {
    "up": "1x60",
    "numawatch_ready": "1x42 0 0 1x15",  # a kubelet's restart
    "numawatch_findings": "0x60",
    'numawatch_errors_total{cause="contested"}': "0x40 3x20",  # a takeover from another exporter
    "numawatch_misaligned_containers": "0x40 1 1 1 1 1 0x15",
    "numawatch_admission_mispredictions_total": "0x60",
    "numawatch_eviction_judging": "0 0 1x58",
    "numawatch_eviction_pressure": "1x41 2 2 2 2 1x15",
    **delays(0.064),
}
FAULTS = {
    "NumawatchAgentDown": {"up": "0x60"},
    "NumawatchObjectStale": {"numawatch_ready": "0x60"},
    "NumawatchObjectContested": {'numawatch_errors_total{cause="overwritten"}': "0+1x60"},
    "NumawatchPublishSlow": delays(16.384),
    "NumawatchFiguresIncomplete": {"numawatch_findings": "1x60"},
    "NumawatchContainersMisaligned": {"numawatch_misaligned_containers": "1x60"},
    "NumawatchRejectionMispredicted": {"numawatch_admission_mispredictions_total": "0x20 1x40"},
    "NumawatchEvictionBlind": {"numawatch_eviction_judging": "0x60"},
    "NumawatchPressureLasts": {"numawatch_eviction_pressure": "2x60"},
}


def test_each_alert_fires_on_its_own_fault_and_none_on_a_healthy_node(chart, tmp_path):
    firing = 'count by (alertname, node) (ALERTS{alertstate="firing"})'
    assert set(FAULTS) == {rule["alert"] for rule in rules(chart)}

    promtool_test(tmp_path, HEALTHY, promql_expr_test=[gives(firing)])
    for alert, fault in FAULTS.items():
        alone = {"labels": f'{{alertname="{alert}",node="worker-0"}}', "value": 1}
        promtool_test(tmp_path, HEALTHY | fault, promql_expr_test=[gives(firing, alone)])


def test_the_service_monitor_leads_to_the_agents_port(chart):
    monitor, service = chart["ServiceMonitor/numawatch"]["spec"], chart["Service/numawatch"]
    agent = chart["DaemonSet/numawatch"]["spec"]["template"]
    (port,) = service["spec"]["ports"]

    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= agent["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == port["name"]
    assert port["targetPort"] == agent["spec"]["containers"][0]["ports"][0]["name"]
