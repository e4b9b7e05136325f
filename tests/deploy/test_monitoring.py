"""The alerts, under promtool, and the dashboard's queries, on a real Prometheus."""

import json
import re
import subprocess

import pytest
import yaml

from orbit_cli.demo.processes import wait_for
from tests.harness.lab import ROOT, program
from tests.harness.making import mission, question
from tests.harness.web import HTTP, free_port, get, url_of

pytestmark = pytest.mark.slow
ALERTS = ROOT / "deploy" / "alerts.yaml"
RULES = {each["alert"]: each for each in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
DYING = "1x10 stale"
# Series of one sample a minute: those that must make the alert fire within 90 minutes, and those that must not.
CASES = [
    (
        "OrbitConstellationUnhealthy",
        {'orbit_constellation_healthy{constellation="c",instance="p"}': "0x90"},
        {
            'orbit_constellation_healthy{constellation="c",instance="p"}': "0x90",
            'orbit_constellation_healthy{constellation="c",instance="q"}': "1x90",
        },
    ),
    (
        "OrbitNoLeader",
        {'orbit_leading{constellation="c",instance="a"}': "0x90"},
        {
            'orbit_leading{constellation="c",instance="a"}': DYING,
            'orbit_leading{constellation="c",instance="b"}': "0x10 1x80",
        },
    ),
    (
        "OrbitNoLeader",
        {'orbit_leading{constellation="c"}': DYING, 'orbit_leading{constellation="other"}': "1x90"},
        {'orbit_leading{constellation="c"}': "1x90"},
    ),
    (
        "OrbitProcessDown",
        {'orbit_build_info{job="j",instance="a"}': DYING, 'up{job="j",instance="a"}': "1x10 0x80"},
        {
            'orbit_build_info{job="j",instance="a"}': "1x90",
            'up{job="j",instance="a"}': "1x90",
            'up{job="other"}': "0x90",
        },
    ),
    (
        "OrbitConstellationMissing",
        {'orbit_constellation_missing{constellation="c",instance="p"}': "1x90"},
        {
            'orbit_constellation_missing{constellation="c",instance="p"}': "1x90",
            'orbit_constellation_missing{constellation="c",instance="q"}': "0x90",
        },
    ),
    ("OrbitEvictionsHeld", {"orbit_evictions_held": "1x90"}, {"orbit_evictions_held": "0x87 1x3"}),
    ("OrbitNodesNotReady", {'orbit_nodes{ready="false"}': "2x90"}, {'orbit_nodes{ready="true"}': "2x90"}),
    ("OrbitWorkWaiting", {'orbit_pending{resource="pods"}': "1x90"}, {'orbit_pending{resource="pods"}': "0x45 1x45"}),
    ("OrbitPlaneNotReached", {"orbit_plane_reached": "0x90"}, {"orbit_plane_reached": "1x90"}),
    ("OrbitKubernetesViewStale", {"orbit_view_stale": "1x90"}, {"orbit_view_stale": "0x90"}),
    ("OrbitTeamOverBudget", {'orbit_team_over_budget{team="t"}': "1x90"}, {'orbit_team_over_budget{team="t"}': "0x90"}),
    (
        "OrbitCallsRefused",
        {'orbit_calls_total{outcome="Overloaded"}': "0+1x90"},
        {'orbit_calls_total{outcome="OK"}': "0+1x90", 'orbit_calls_total{outcome="Failed"}': "5x90"},
    ),
]


def test_each_alert_fires_when_it_should_and_only_then(write):
    def case(alert, series, fires):
        firing = {"expr": f'count(ALERTS{{alertname="{alert}",alertstate="firing"}})', "eval_time": "90m"}
        return {
            "name": f"{alert} {'fires' if fires else 'is quiet'}",
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [firing | {"exp_samples": [{"labels": "{}", "value": 1}] * fires}],
        }

    assert {alert for alert, *_ in CASES} == RULES.keys()
    tests = [case(alert, series, fires) for alert, bad, good in CASES for series, fires in ((bad, True), (good, False))]
    path = write("tests.yaml", json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    result = subprocess.run([program("promtool"), "test", "rules", path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_query_of_the_dashboard_has_data_and_the_alerts_metrics_exist(lab, write):
    plane = lab.plane(*HTTP, "--expect", "c", "--budgets", write("b.yaml", "teams: {default: {cpu: 100}}"))
    cluster = lab.constellation("c", *HTTP, "--fleet", plane.address, "--data-dir", lab.directory / "c")
    targets = [url_of(each).removeprefix("http://") for each in (plane, cluster)]
    job = {"job_name": "orbit", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    config, address = write("prometheus.yml", json.dumps({"scrape_configs": [job]})), f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={config}", f"--web.listen-address={address}", f"--storage.tsdb.path={lab.directory}/tsdb"]
    server = lab.adopt(subprocess.Popen([program("prometheus"), *flags], stderr=subprocess.PIPE, text=True, env={}))
    assert any("ready to receive" in line for line in server.stderr)
    client, fleet, names = lab.client(cluster), lab.fleet(plane), (f"m{number}" for number in range(10_000))

    def has_data(query):
        client.apply([mission(next(names), "1m")])
        fleet.hint(question())
        query = query.replace("$resource", "cpu").replace("$__rate_interval", "1m")
        reply = get(f"http://{address}/api/v1/query", params={"query": query}).json()
        return any(each["value"][1] != "NaN" for each in reply["data"]["result"])

    panels = json.loads((ROOT / "deploy" / "grafana-dashboard.json").read_text())["panels"]
    alerted_on = set(re.findall(r"orbit_\w+", ALERTS.read_text())) - {"orbit_view_stale"}  # That is a reporter's.
    for query in (*(target["expr"] for panel in panels for target in panel["targets"]), *alerted_on):
        wait_for(lambda query=query: has_data(query), query)
