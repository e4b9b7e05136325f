"""A full Constellation, as the commands show it."""

import getpass
import re
from datetime import UTC, datetime

import pytest

from orbit_api import Kind, Ref
from orbit_cli.demo.processes import wait_for
from tests.harness.making import job, node, share


@pytest.fixture
def full(rig):
    """ml fills 2 CPUs for an hour and queues two more jobs. Then bio queues one."""
    rig.apply(node("n", cpu=2), share("ml", weight=3, most={"cpu": 10}), job("busy", 2, 3600, team="ml"))
    rig.client.wait([Ref(kind=Kind.MISSION, name="busy", team="ml")])
    rig.apply(*(job(name, 2, 600, team="ml", user="ada") for name in ("a", "b")))
    rig.client.wait([Ref(kind=Kind.MISSION, name="b", team="ml")])
    return rig


def in_minutes(item):
    return round((datetime.fromisoformat(item["estimated_start"]) - datetime.now(UTC)).total_seconds() / 600) * 10


def test_the_queue_lists_work_in_order_with_reasons_and_estimates(full, lab):
    work = "{kind: Mission, name: c, team: bio, modules: [{requests: {cpu: 2}, restart: Never, time_limit_s: 1200}]}"
    full.orbit("apply", "-f", "-", "--wait", stdin=work, code=None)
    listed = lab.json("queue", *full.at)
    assert [(each["position"], each["name"], each["user"], in_minutes(each)) for each in listed] == [
        (1, "c", getpass.getuser(), 60),
        (2, "a", "ada", 80),
        (3, "b", "ada", 90),
    ]
    assert [each["reserved"] for each in listed] == [False] * 3
    assert all("short of cpu" in each["reason"] for each in listed)
    assert [each["position"] for each in lab.json("queue", *full.at, "--user", "ada", "--limit", 1)] == [2]
    assert full.orbit("queue").stdout.split()[:4] == ["POSITION", "NAME", "TEAM", "USER"]
    assert "position 3; estimated start in 1h" in full.orbit("describe", "b", "--team", "ml").stdout


@pytest.mark.slow
def test_shares_are_listed_described_and_deleted(full, lab):
    (ml,) = lab.json("get", "shares", *full.at)
    assert (ml["team"], ml["weight"], ml["running_share"], ml["backlog"], ml["most"]) == ("ml", 3, 1, 2, {"cpu": "10"})
    assert [each["team"] for each in lab.json("get", "shares", "ml", *full.at)] == ["ml"]
    for words in (("default", "--team", "ml"), ("ml",)):
        assert lab.json("describe", "share", *words, *full.at)["weight"] == 3
    assert (
        "write `team: bio`" in full.orbit("apply", "-f", "-", "--dry-run", stdin="{kind: FairShare, name: bio}").stderr
    )
    full.orbit("delete", "share", "ml")
    assert [each["weight"] for each in lab.json("get", "shares", *full.at)] == [1]


def test_use_and_places_in_the_queue_outlast_a_restart(full, lab):
    full.client.delete(Ref(kind=Kind.MISSION, name="busy", team="ml"))
    wait_for(lambda: [each.mission for each in full.client.queue()] == ["b"], "a to start")
    (before,), (waiting,) = full.client.snapshot(Kind.FAIR_SHARE).team_shares, full.client.queue()
    full.restart()
    wait_for(lambda: full.client.queue()[0].estimated_start, "the scheduler")
    (after,), (still,) = full.client.snapshot(Kind.FAIR_SHARE).team_shares, full.client.queue()
    assert after.used_s > before.used_s > 0
    assert still.waited > waiting.waited
    assert abs((still.estimated_start - waiting.estimated_start).total_seconds()) < 1


@pytest.mark.parametrize(("order", "first"), [("fair", "second"), ("fifo", "sweep")])
def test_the_order_is_the_operators_choice(lab, order, first):
    client = lab.client(lab.constellation("c", "--order", order, nodes=1))
    for each in (job("sweep", replicas=100, team="a"), job("second", replicas=4, team="b")):
        client.apply([each])
        client.wait([Ref.to(each)])
    assert client.queue()[0].mission == first


@pytest.mark.slow
def test_run_tells_its_position_and_estimate_while_it_waits(rig):
    rig.agent("n1", "--cpu", 1, "--daemon-reserved", "cpu=0", "--system-reserved", "cpu=0")
    rig.orbit("run", "--detach", "--name", "first", "--cpu", 1, "--time-limit", "2h", "sleep", "600")
    waiting = rig.start("run", "--cpu", 1, "--time-limit", "1m", "echo", "second")
    said = "".join(waiting.stderr.readline() for _ in range(2))
    assert re.search("position 1; estimated start in [12]h", said)
    rig.orbit("delete", "mission", "first")
    assert (waiting.stdout.read(), waiting.wait(30)) == ("second\n", 0)


@pytest.mark.parametrize("through", ["plane", "no plane"])
def test_submit_queues_behind_much_short_work_and_not_behind_one_long_job(lab, write, through):
    plane = lab.plane()
    servers = [lab.constellation(name, "--fleet", plane.address, nodes=1) for name in ("long", "short")]
    lab.client(servers[0]).apply([job("week", 8, 7 * 86400)])
    lab.client(servers[1]).apply([job("minutes", 8, 600, replicas=5)])
    fleet = lab.fleet(plane)
    wait_for(
        lambda: [each.summary.used.get("cpu") for each in fleet.constellations().constellations] == [8000] * 2,
        "reports",
    )
    where = (
        ("--fleet", plane.address) if through == "plane" else ("--constellation", ",".join(s.address for s in servers))
    )
    (result,) = lab.json("submit", "-f", write("w.csv", "name,cpu_milli,memory_mib\nnew,4000,1\n"), *where)
    assert result["constellation"] == "short"
