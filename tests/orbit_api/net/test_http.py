import subprocess

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from orbit_api import Consumption, Kind, Ref, TeamAmount
from orbit_api.primitives import limits
from orbit_api.primitives.version import VERSION
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import program
from tests.harness.making import amounts, mission, question
from tests.harness.web import HTTP, get, summary, url_of


def metrics(server):
    text = get(url_of(server) + "/metrics").text
    subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)
    return {
        (s.name, *(value for _, value in sorted(s.labels.items()))): s.value
        for family in text_string_to_metric_families(text)
        for s in family.samples
    }


@pytest.mark.slow
def test_both_servers_serve_metrics_and_health(lab, write):
    plane = lab.plane(*HTTP, "--budgets", write("b.yaml", "teams: {ml: {cpu: 1}}"))
    cluster = lab.constellation("c", *HTTP, "--fleet", plane.address)
    lab.client(cluster).apply([mission("a", 1.5, team="ml"), mission("b", 99, team="no-budget")])
    wait_for(lambda: metrics(plane).get(("orbit_constellation_used", "c", "cpu")) == 1.5, "a report")
    lab.fleet(plane).hint(question())
    of_plane, of_cluster = metrics(plane), metrics(cluster)
    assert (
        of_plane.items()
        >= {("orbit_team_over_budget", "ml"): 1, ("orbit_calls_total", "PlacementHint", "OK"): 1}.items()
    )
    assert (
        of_cluster.items()
        >= {("orbit_pending", "pods"): 1, ("orbit_leading", "c"): 1, ("orbit_plane_reached", plane.address): 1}.items()
    )
    teams = {
        key: value
        for key, value in of_plane.items()
        if key[:2] in (("orbit_team_used", "cpu"), ("orbit_team_budget", "cpu"))
    }
    assert {key[::2]: value for key, value in teams.items()} == {
        ("orbit_team_used", "ml"): 1.5,
        ("orbit_team_used", "no-budget"): 99,
        ("orbit_team_budget", "ml"): 1,
    }
    assert (
        of_plane["orbit_hints_total", "hinted"],
        of_plane["orbit_call_duration_seconds_count", "PlacementHint"],
    ) == (1, 1)
    assert of_cluster["orbit_build_info", VERSION] == of_cluster["orbit_queue_wait_seconds_count",] == 1
    assert [get(url_of(each) + path).status_code for each in (plane, cluster) for path in ("/healthz", "/readyz")] == [
        200
    ] * 4


def test_plaintext_is_for_loopback_and_tls_asks_who_reads(lab, issue):
    assert (
        "is not loopback"
        in lab.orbit("fleet", "serve", "--listen", "127.0.0.1:0", "--http", "0.0.0.0:0", code=1).stderr
    )
    plain = url_of(lab.plane(*HTTP))
    assert [get(plain, headers={"Host": host}).status_code for host in ("localhost:1", "[::1]", "rebound.invalid")] == [
        200,
        200,
        403,
    ]

    url, trusted = url_of(lab.plane(*HTTP, "--certs", certs := issue("plane", "p"))), str(certs / "ca.crt")

    def status(path, holder=None):
        files = holder and tuple(str(issue(holder, "x") / name) for name in ("tls.crt", "tls.key"))
        return get(url + path, verify=trusted, cert=files).status_code

    assert [status("/healthz"), status("/"), status("/metrics", "node"), status("/", "reader")] == [200, 403, 403, 200]
    issue("plane", "p", host="renewed.invalid")
    with pytest.raises(requests.exceptions.SSLError, match="mismatch"):
        status("/healthz")


def test_a_standby_is_healthy_and_not_ready(lab, start_etcd):
    flags = (*HTTP, *start_etcd(members=1).flag)
    lab.constellation("c", *flags).await_event("leading")
    standby = lab.constellation("c", *flags)
    assert [get(url_of(standby) + path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert metrics(standby)["orbit_leading", "c"] == 0


@pytest.mark.slow
def test_teams_past_the_bound_share_one_series(lab, write):
    plane = lab.plane(*HTTP, "--budgets", write("b.yaml", "teams: {t0: {gpu: 0}}"))
    count, fleet = limits.TEAMS_IN_METRICS + 3, lab.fleet(plane)
    fleet.register(summary("c"))
    teams = tuple(TeamAmount(team=f"t{number}", amount=amounts(cpu=number + 1)) for number in range(count))
    fleet.record_consumption(Consumption(constellation="c", teams=teams))
    used = {key[2]: value for key, value in metrics(plane).items() if key[:2] == ("orbit_team_used", "cpu")}
    assert (len(used), used["t0"], used["/others"]) == (limits.TEAMS_IN_METRICS + 1, 1, 2 + 3 + 4)


@pytest.mark.slow
def test_preemptions_moves_waits_and_commits_are_counted(lab):
    plane = lab.plane()
    source, target = (
        lab.constellation(n, *HTTP, "--fleet", plane.address, "--data-dir", lab.directory / n, nodes=1, cpu=4)
        for n in "ab"
    )
    lab.client(source).apply([mission("low", 4)])
    lab.client(source).wait([Ref(Kind.MISSION, "low")])
    lab.client(source).apply([mission("high", 4, priority=9), mission("mover", 4, movable=True)])
    wait_for(
        lambda: (
            "moved" in lab.orbit("rebalance", "--fleet", plane.address).stdout
            and lab.client(target).snapshot().missions
        ),
        "a move",
    )
    counted = [
        ("orbit_preemptions_total",),
        ("orbit_moves_total", "out"),
        ("orbit_moves_total", "in"),
        ("orbit_queue_wait_seconds_count",),
    ]
    assert [[figures[key] for key in counted] for figures in map(metrics, (source, target))] == [
        [1, 1, 0, 2],
        [0, 0, 1, 1],
    ]
    assert metrics(source)["orbit_journal_commit_seconds_count",] >= 3


def test_versions_are_listed(lab):
    plane = lab.plane()
    cluster = lab.constellation("c", "--fleet", plane.address)
    lab.agent("n", cluster)
    lab.fleet(plane).register(summary("old"))
    wait_for(lambda: len(lab.fleet(plane).constellations().constellations) == 2, "a report")
    listed = {(each["kind"], each["version"]) for each in lab.json("versions", "--fleet", plane.address)}
    assert listed == {
        ("reporter", "unknown"),
        *((kind, VERSION) for kind in ("client", "plane", "constellation", "agent")),
    }
    assert VERSION in lab.orbit("get", "nodes", "--fleet", plane.address).stdout
    assert VERSION in lab.orbit("get", "constellations", "--fleet", plane.address).stdout
