"""What the queue promises: a bound on waits, starts that hold, true estimates, and no needless victim."""

import random

import pytest

from constellation.core.scheduler.cycle.promotions import OVERDUE_S
from constellation.core.scheduler.queue.order import QueueOrder
from orbit_api import Kind, Proposal, Ref
from orbit_api.client.files.job_logs.log import LoggedJob
from orbit_api.model.reasons import Reason
from tests.constellation.core.scheduler.test_properties import after_each_settle, random_log, random_nodes, replay_of
from tests.harness.making import Bench, job, mission, node, share

HOUR_S = 3600


def logged(name, at_h, cpu, run_h, **fields):
    return LoggedJob(job(name, cpu, run_h * HOUR_S, **fields), at_h * HOUR_S, run_h * HOUR_S)


@pytest.mark.parametrize("user", ["", "another"])
def test_a_large_job_of_a_busy_team_starts_though_the_others_never_stop(user):
    jobs = [logged("long", 0, 12, 600, team="a"), logged("large", 3, 16, 1, team="a", user=user)]
    jobs += [logged(f"nightly{day}", 24 * day, 1, 1 / 6, team="a") for day in range(20)]
    jobs += [logged(f"{team}{n}", 6 * n, 4, 12, team=team) for team in "bc" for n in range(80)]
    large = replay_of([node("n", 32)], QueueOrder.FAIR)[0].run(jobs)[1]
    assert large.start_s - large.job.submit_s <= OVERDUE_S + 2 * 12 * HOUR_S


def test_overdue_work_that_a_service_blocks_does_not_keep_other_work_from_its_promotion():
    bench = Bench(node("n", 8), mission("service", 2), job("running", 4, 2 * OVERDUE_S, team="c"))
    bench.put_all(*(job(f"never{n}", 7, 60 + n, team=f"t{n}") for n in range(5)))
    bench.now_s = 10
    bench.put_all(job("large", 6, 60, team="a"), job("tick", 1, OVERDUE_S + 20, team="c"))
    bench.finish("tick", OVERDUE_S + 20)
    assert [each.mission for each in bench.queue() if each.reserved] == ["large"]


def test_nor_does_it_take_the_reservation_if_it_was_promoted_first():
    ticks = [job(f"tick{hours}", 1, hours * HOUR_S, node_name="small") for hours in (31, 33)]
    bench = Bench(node("n", 8), node("small", 2), *ticks, mission("service", 2), job("running", 6, 60 * HOUR_S))
    bench.put(job("huge", 8, HOUR_S, team="a"))
    bench.now_s = 2 * HOUR_S
    bench.put(job("large", 6, HOUR_S, team="b"))
    for hours in (31, 33):
        bench.finish(f"tick{hours}", hours * HOUR_S)
    assert bench.finish("running", 60 * HOUR_S) == ["large"]


@pytest.mark.parametrize("seed", range(6))
def test_guarantees_of_different_resources_never_preempt_in_a_circle(seed):
    rng = random.Random(seed)
    shares = share("a", 1, {"cpu": rng.choice([4, 16])}), share("b", 1, {"gpu": 2}), share("c", 1, {"memory": "16Gi"})
    for _ in range(40):
        bench = Bench(*(node(f"n{n}", rng.choice([4, 8]), "8Gi", rng.choice([1, 2])) for n in range(2)), *shares)
        for number in range(8):
            size = {"memory": rng.choice([None, "5Gi"]), "gpu": rng.choice([None, 1, 2]), "replicas": rng.randint(1, 2)}
            bench.apply([Proposal(job(f"j{number}", rng.randint(1, 4), team=rng.choice("abc"), gang=True, **size))])
            assert not all(bench.step(0) for _ in range(50))


@pytest.mark.parametrize("order", QueueOrder)
@pytest.mark.parametrize("seed", range(6))
def test_a_start_that_is_shown_as_reserved_holds(seed, order, monkeypatch):
    monkeypatch.setattr("constellation.core.scheduler.cycle.promotions.OVERDUE_S", 200)
    rng, promised_s = random.Random(seed), {}
    replay, cluster = replay_of(random_nodes(rng), order, [share("a", 3), share("b", 1, most={"cpu": 12})])

    def note():
        for row in Bench.queue(cluster, limit=3) if cluster.scheduler.reservations.promoted else ():
            if row.reserved:
                promised_s.setdefault(row.mission, row.estimated_start.timestamp())

    cluster.now_s = 0
    after_each_settle(cluster, note)
    jobs = random_log(rng, "abc", "uv", count=60)
    starts_s = {fate.job.mission.name: fate.start_s - jobs[0].submit_s for fate in replay.run(jobs) if not fate.reason}
    assert len(promised_s) > 1
    assert [name for name, promise_s in promised_s.items() if starts_s[name] > promise_s] == []


@pytest.mark.parametrize("order", QueueOrder)
def test_only_priority_and_guarantees_take_room_that_is_shown_as_reserved(order):
    def start_after(*specs):
        bench = Bench(node("n", 4), job("running", 2, 2 * OVERDUE_S), job("tick", 1, OVERDUE_S), order=order)
        bench.put(job("large", 4, 60))
        assert bench.queue()[0].reserved == (order is QueueOrder.FIFO)
        bench.finish("tick", OVERDUE_S)
        assert bench.queue()[0].reserved
        bench.put_all(*specs)
        return bench.queue(mission="large")[0].estimated_start.timestamp() / OVERDUE_S

    other = {"name": "other", "cpu": 2, "limit_s": 2 * OVERDUE_S, "team": "b"}
    assert [start_after(job(**other)), start_after(job(**other, node_name="n"))] == [2, 2]
    assert [start_after(job(**other, priority=1)), start_after(share("b", 1, {"cpu": 2}), job(**other))] == [3, 3]


def test_an_estimate_counts_backfilling():
    bench = Bench(node("n", 4), job("a", 4, 40), order=QueueOrder.FIFO)
    for name, cpu, limit_s in (("b", 2, 1200), ("c", 4, 3600), ("d", 2, 600)):
        bench.put(job(name, cpu, limit_s))
    assert {each.mission: each.estimated_start.timestamp() for each in bench.queue()} == {"b": 40, "c": 1240, "d": 40}


@pytest.mark.parametrize("nodes", [1, 12])
@pytest.mark.parametrize("seed", range(6))
def test_estimates_are_the_real_starts_when_all_work_runs_to_its_limit(seed, nodes):
    rng, limits_s = random.Random(seed), {}
    bench = Bench(*(node(f"n{n}", 12 // nodes) for n in range(nodes)), order=QueueOrder.FIFO)
    for name in map("j{}".format, range(40)):
        limits_s[name] = rng.choice([10, 70, 300, 2000]) + rng.random()
        bench.put(job(name, 1, limits_s[name], replicas=rng.choice([1, 1, 2, 3, 5, 8, 12]), gang=True))
    estimated_s = {each.mission: each.estimated_start.timestamp() for each in bench.queue()}
    ends_s, starts_s = {name: limits_s[name] for name in bench.running()}, {}
    while ends_s:
        ending = min(ends_s, key=ends_s.get)
        for name in bench.finish(ending, ends_s.pop(ending)):
            starts_s[name], ends_s[name] = bench.now_s, bench.now_s + limits_s[name]
    assert estimated_s == pytest.approx(starts_s)


@pytest.mark.parametrize("seed", range(8))
def test_no_victim_could_have_been_spared(seed):
    rng, checked = random.Random(seed), 0

    def random_job(name, **fields):
        size = {"memory": rng.choice([None, "1Gi", "3Gi"]), "gpu": rng.choice([None, None, 0.3, 0.6, 1, 2])}
        replicas = rng.choice([1, 1, 2, 3])
        return job(name, rng.choice([0.5, 1, 2, 3]), replicas=replicas, gang=replicas > 1, **size, **fields)

    for _ in range(25):
        bench = Bench(*(node(f"n{n}", rng.choice([4, 8]), "8Gi", rng.choice([2, 4])) for n in range(rng.randint(1, 3))))
        for number in range(16):
            bench.put(random_job(f"j{number}", priority=rng.randint(0, 2), preempts=False), only_if_fits=True)
        before, urgent, plans = bench.ledger.fork(), random_job("urgent", priority=9), []
        bench.ledger.follow(lambda changes, plans=plans: plans.append(changes.capsules))
        bench.put(urgent)
        records = (event.record for events in plans for event in events)
        victims = {each.mission for each in records if getattr(each, "reason_code", "") == Reason.PREEMPTED}
        for spared in victims:
            trial = Bench(ledger=before.fork())
            for name in victims - {spared}:
                trial.delete(Ref(Kind.MISSION, name))
            assert not trial.fits_now(urgent), (spared, victims, urgent)
            checked += 1
    assert checked > 10
