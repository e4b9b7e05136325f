"""Only jobs that will end before a downtime start on its nodes, and the others start as soon as it is over."""

import random
import re
from datetime import UTC, datetime

import pytest

from constellation.core.changes.capsules import RetryElsewhere
from constellation.core.scheduler.queue.order import QueueOrder
from orbit_api import Downtime, Kind, Labels, Proposal, Reason, Ref
from orbit_api.client.files.job_logs.log import LoggedJob
from orbit_api.model.reasons import Why
from orbit_cli.simulator.scenario import Scenario
from orbit_cli.simulator.timed.replay import Replay
from tests.harness.making import Bench, job, mission, node, share

HOUR_S = 3600


def downtime(name="cut", start_h=10, hours=2, **labels):
    start = datetime.fromtimestamp(start_h * HOUR_S, UTC)
    return Downtime(name=name, start=start, duration_s=hours * HOUR_S, node_selector=Labels(labels))


def go_to(bench, hours):
    bench.now_s = hours * HOUR_S
    bench.settle(bench.now_s)


def test_what_would_cross_it_waits_and_what_runs_is_drained():
    bench = Bench(node("n", cpu=8), job("early"), downtime())
    bench.put_all(
        job("short", limit_s=10 * HOUR_S), job("long", limit_s=10 * HOUR_S + 1), job("unlimited"), mission("web")
    )
    bench.put(job("tied", node_name="n"))
    assert sorted(bench.running()) == ["short", "web"]
    for row in bench.queue():
        assert (row.reason_code, "downtime cut" in row.reason) == (Reason.DOWNTIME, True)
        assert row.estimated_start.timestamp() == 12 * HOUR_S
    go_to(bench, 10)
    assert (bench.running(), "in downtime cut" in bench.reason("web")) == ([], True)
    go_to(bench, 12)
    assert (len(bench.running()), bench.state.downtimes, bench.state.nodes["n"].downtime) == (6, {}, "")


def test_a_job_with_no_limit_counts_as_a_day():
    assert [Bench(node("n"), downtime(start_h=hours), job("j")).running() for hours in (24, 23.9)] == [["j"], []]


@pytest.mark.parametrize("at_h", [1, 11])
def test_deleting_it_lets_work_start(at_h):
    bench = Bench(node("n"), downtime(), job("j"))
    go_to(bench, at_h)
    bench.delete(Ref(Kind.DOWNTIME, "cut"))
    bench.settle()
    assert bench.running() == ["j"]


def test_it_closes_only_its_own_nodes_and_those_that_join_it():
    bench = Bench(
        node("a", labels={"rack": "a"}), node("b", labels={"rack": "b"}), downtime(rack="a"), job("j", replicas=6)
    )
    assert bench.nodes_of("j") == ["", "", "b", "b", "b", "b"]
    go_to(bench, 11)
    bench.put(node("a2", labels={"rack": "a"}))
    assert (bench.state.nodes["a2"].downtime, bench.nodes_of("j").count("")) == ("cut", 2)


def test_no_room_is_reserved_for_a_start_that_would_cross_it():
    bench = Bench(node("n", cpu=4), downtime(), job("runs", 2, limit_s=5 * HOUR_S))
    bench.put(job("wide", 4, limit_s=6 * HOUR_S))
    bench.put(job("narrow", 2, limit_s=9 * HOUR_S))
    assert bench.running() == ["runs", "narrow"]
    assert bench.queue()[0].estimated_start.timestamp() == 12 * HOUR_S


def test_hints_see_no_room_on_its_nodes_and_a_wait_until_it_ends():
    bench = Bench(node("a", labels={"rack": "a"}), node("b"), downtime(hours=20, rack="a"))
    inventory = bench.read.inventory()
    assert {name: each.room.free_of("cpu") for name, each in inventory.nodes.items()} == {"a": 0, "b": 4000}
    assert inventory.waits[0].free_in_s[0] == 30 * HOUR_S


def test_one_that_is_over_is_refused():
    go_to(bench := Bench(), 13)
    assert "over already" in bench.apply([Proposal(downtime())])[0].refusal.message


@pytest.mark.parametrize("order", QueueOrder)
@pytest.mark.parametrize("seed", range(6))
def test_a_replay_starts_no_job_that_would_cross_one_and_starts_every_job(seed, order):
    rng, origin_h = random.Random(seed), 1000
    nodes = [node(f"n{number}", labels={"rack": "ab"[number % 2]}) for number in range(4)]
    downtimes = [downtime("all", origin_h + 20, 3), downtime("rack", origin_h + rng.randrange(5, 60), 9, rack="a")]

    def logged(number):
        limit_s, wide = (
            rng.randrange(1, 12) * HOUR_S,
            {"replicas": rng.randint(2, 4), "gang": True} if rng.random() < 0.3 else {},
        )
        spec = job(f"j{number}", rng.randint(1, 4), limit_s=limit_s, team=rng.choice("xyz"), **wide)
        return LoggedJob(
            mission=spec, submit_s=(origin_h + rng.uniform(0, 50)) * HOUR_S, run_s=rng.uniform(0.2, 1) * limit_s
        )

    jobs, placings = list(map(logged, range(80))), []
    replay = Replay(Scenario(nodes=nodes, missions=[], downtimes=downtimes), "pack", order, 1)
    (cluster,) = replay.clusters.values()
    cluster.follow(lambda changes: placings.extend(each.record for each in changes.capsules if each.record.holds_room))
    fates = {each.job.mission.name: each for each in replay.run(jobs)}
    assert [each for each in fates.values() if each.start_s is None or each.preemptions] == []
    for capsule in placings:
        fate, on = fates[capsule.mission], next(each for each in nodes if each.name == capsule.node)
        limit_s = fate.job.mission.modules[0].time_limit_s
        assert not any(each.covers(on) and each.is_met_by(fate.start_s + 1e-3, limit_s - 2e-3) for each in downtimes)
    assert any(abs(each.start_s - downtimes[0].end_s) < 1e-3 for each in fates.values())


def test_simulate_takes_one_among_its_nodes_on_the_logs_clock(lab, write):
    nodes = write("nodes.yaml", "kind: Node\nname: n\ncapacity: {cpu: 4}\n")
    cut = write("cut.yaml", "kind: Downtime\nname: cut\nstart: 2026-03-01T12:00:00Z\nduration_s: 7200\n")
    rows = "JobID|User|Account|Submit|Start|End|Timelimit|ReqCPUS|State\n" + "".join(
        f"{number}|u|a|2026-03-01T09:00:00|2026-03-01T09:00:00|2026-03-01T10:00:00|{limit}|1|COMPLETED\n"
        for number, limit in enumerate(("02:00:00", "04:00:00"), start=1)
    )
    flags = "--timed", "--nodes", nodes, "--nodes", cut, "--workload", write("jobs.txt", rows)
    result = lab.orbit("simulate", *flags, "-o", "json", TZ="UTC")
    assert (re.findall(r'"max_wait_s": ([0-9]+)', result.stdout)[0], result.stderr) == (str(5 * HOUR_S), "")


def test_a_job_that_it_shuts_out_holds_up_none_of_its_teams():
    bench = Bench(node("n", cpu=8), share("default", most={"cpu": 4}), job("runs", 2, limit_s=9 * HOUR_S))
    bench.put(job("big", 4, limit_s=20 * HOUR_S))
    bench.put(job("small", 1, limit_s=HOUR_S))
    assert bench.running() == ["runs"]
    bench.put(downtime())
    assert bench.running() == ["runs", "small"]


def test_a_retry_goes_back_to_its_node_once_it_has_closed_the_others():
    bench = Bench(node("a", cpu=1), job("retried", limit_s=5 * HOUR_S))
    bench.put_all(node("b", cpu=1, labels={"rack": "b"}), mission("fills"), downtime(rack="b"))
    bench.do(RetryElsewhere(bench.capsules("retried")[0], 0, Why(Reason.RETRYING, "Retrying")))
    assert bench.nodes_of("retried") == [""]
    go_to(bench, 6)
    assert bench.nodes_of("retried") == ["a"]
