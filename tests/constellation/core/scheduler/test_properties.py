"""Seeded logs of unlike jobs on unlike nodes, replayed through the real core."""

import random
import re
from dataclasses import replace

import pytest

from constellation.core.changes.nodes import Cordon
from constellation.core.scheduler.explain.reasons import Reasons
from constellation.core.scheduler.queue.order import QueueOrder
from orbit_api import Mission, Restart, Spread
from orbit_api.client.files.job_logs.log import LoggedJob
from orbit_api.rules.fit import Room
from orbit_cli.simulator.scenario import Scenario
from orbit_cli.simulator.timed.replay import Replay
from tests.harness.making import Bench, OpenCluster, all_capsules, module, node, share

SEEDS = range(12)


def random_nodes(rng):
    return [
        node(f"n{n}", rng.choice([4, 8]), "8Gi", rng.choice([None, 2, 4]), labels={"zone": "xy"[n % 2]})
        for n in range(rng.randint(3, 6))
    ]


def random_log(rng, teams="a", users="u", priorities=(0,), limits_s=(20, 50, 200, 600), count=90):
    def random_module(name, limit_s, replicas):
        return module(
            rng.choice([0.5, 1, 2, 4, 7]),
            rng.choice([None, "1Gi", "5Gi"]),
            rng.choice([None, None, None, 0.3, 0.6, 1, 2]),
            name=name,
            replicas=replicas,
            restart=Restart.NEVER,
            time_limit_s=limit_s,
            node_selector=rng.choice([None, None, None, {"zone": "x"}]),
            spread=rng.choice([(), (), (), (Spread(at_most=1),), (Spread(key="zone"),)]),
        )

    jobs, now_s = [], 0
    for number in range(count):
        now_s, limit_s, gang = now_s + rng.choice([0, 1, 10, 40]), rng.choice(limits_s), rng.random() < 0.4
        names = "pq"[: rng.randint(1, 2)] if gang else "p"
        modules = tuple(random_module(name, limit_s, rng.randint(1, 3) if gang else 1) for name in names)
        who = {"team": rng.choice(teams), "user": rng.choice(users), "priority": rng.choice(priorities)}
        mission = Mission(name=f"j{number}", modules=modules, gang=gang, **who)
        jobs.append(LoggedJob(mission, now_s, (limit_s or 400) * rng.choice([0.05, 0.5, 1, 1])))
    return jobs


def replay_of(nodes, order, policies=(), constellations=1):
    replay = Replay(Scenario(nodes=nodes, missions=[], policies=list(policies)), "pack", order, constellations)
    cluster = next(iter(replay.clusters.values()))
    cluster.__class__ = OpenCluster
    return replay, cluster


def after_each_settle(cluster, check):
    settle = cluster.settle

    def settle_and_check(now_s):
        settle(now_s)
        check()

    cluster.settle = settle_and_check


@pytest.mark.parametrize("order", QueueOrder)
@pytest.mark.parametrize("seed", SEEDS)
def test_one_users_work_starts_no_later_than_it_was_first_promised(seed, order):
    rng, promised_s = random.Random(seed), {}
    replay, cluster = replay_of(random_nodes(rng), order)

    def note():
        for first in list(cluster.scheduler.reservations)[:1]:
            name = first.work.sets[0].capsules[0].mission
            assert first.start_s <= promised_s.setdefault(name, first.start_s)

    after_each_settle(cluster, note)
    jobs = random_log(rng)
    starts_s = {fate.job.mission.name: fate.start_s - jobs[0].submit_s for fate in replay.run(jobs) if not fate.reason}
    assert len(promised_s) > 5
    assert [name for name, promise_s in promised_s.items() if starts_s[name] > promise_s] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_among_many_teams_backfilling_leaves_each_reservation_its_room(seed):
    """Counted from the ledger alone, each time that work starts behind a reservation."""
    rng, checks = random.Random(seed), []
    replay, cluster = replay_of(random_nodes(rng), QueueOrder.FAIR)
    state, scheduler = cluster.state, cluster.scheduler

    def check(changes):
        if not any(each.record.run == changes.entries[-1].index for each in changes.capsules):
            return
        for reservation in (each for each in scheduler.reservations.made.values() if each.is_timed):
            rooms = {name: Room.of(each.allocatable) for name, each in state.nodes.items()}
            for each in (each for each in all_capsules(state) if each.holds_room):
                if each.placed_s + (state.module_of(each).time_limit_s or 1e18) > reservation.start_s:
                    rooms[each.node] = rooms[each.node].take(each.requests, each.gpus)
            for seat in reservation.assignments:
                name = scheduler.table.node(seat.column).name
                checks.append(rooms[name].holds_on(seat.demand, seat.gpus))
                rooms[name] = rooms[name].take(seat.capsule.requests, seat.gpus)

    cluster.ledger.follow(check)
    replay.run(random_log(rng, "abc", "uv", limits_s=(0, 20, 50, 200, 600, 600)))
    assert checks
    assert all(checks)


@pytest.mark.slow
@pytest.mark.parametrize("order", QueueOrder)
@pytest.mark.parametrize("seed", SEEDS)
def test_all_work_that_can_fit_starts_in_the_end_and_none_waits_without_a_reason(seed, order):
    rng = random.Random(seed)
    nodes, shares = random_nodes(rng), [share("a", 2, {"cpu": 6}), share("b", 1, {"gpu": 1}, {"cpu": 9, "gpu": 3})]
    jobs = random_log(rng, "abc", "uv", (0, 0, 0, 1), (0, 20, 200, 600))
    replay, cluster = replay_of(nodes, order, shares)

    def check():
        reasons = Reasons(cluster.scheduler)
        assert not [c for c in all_capsules(cluster.state) if c.pending and "the scheduler" in reasons.of(c).text]
        assert cluster.state.running.get("b", {}).get("cpu", 0) <= 9000
        if rng.random() < 0.05:
            cluster.ledger.propose(Cordon("n0", True)), cluster.step(0), cluster.ledger.propose(Cordon("n0", False))
            cluster.settle(0)

    after_each_settle(cluster, check)
    empty = Bench(*nodes, *shares)
    assert [
        fate.job.mission.name for fate in replay.run(jobs) if fate.reason and empty.fits_now(fate.job.mission)
    ] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_trying_all_parked_work_again_starts_nothing_that_was_missed(seed):
    rng = random.Random(seed)
    shares = [share("a", 2, {"cpu": 6}), share("b", 1, {"gpu": 1}, {"cpu": 9})]
    replay, cluster = replay_of(random_nodes(rng), QueueOrder.FIFO, shares)
    queue, commits = cluster.scheduler.queue, []
    cluster.follow(lambda changes: commits.extend(changes.entries))

    def check():
        """Trying again may change who is first in line, so work that waits for another's sake does not count."""
        reasons = Reasons(cluster.scheduler)
        pending = [each for each in all_capsules(cluster.state) if each.pending]
        stuck = {each.key for each in pending if not re.search("reserved for|kept for|is next", reasons.of(each).text)}
        commits.clear()
        for entry in list(queue.entries.values()):
            queue.retry(entry.subqueue)
        while cluster.step(0):
            pass
        assert not [event for first in commits[:1] for event in first.writes if event.record.key in stuck]

    after_each_settle(cluster, check)
    replay.run(random_log(rng, "abc", "uv", (0, 0, 1, 2), (0, 20, 200, 600), count=50))


@pytest.mark.parametrize(("order", "constellations"), [("fair", 1), ("fifo", 1), ("fair", 2)])
@pytest.mark.parametrize("seed", range(3))
def test_the_run_times_of_jobs_that_have_not_ended_change_no_earlier_decision(seed, order, constellations):
    rng = random.Random(seed)
    nodes, jobs = random_nodes(rng), random_log(rng, "abc", "uv")

    def fates_of(jobs):
        return replay_of(nodes, QueueOrder(order), constellations=constellations)[0].run(jobs)

    def decided(fates):
        return [(f.job.mission.name, f.constellation, f.start_s) for f in fates if not f.reason and f.start_s <= cut_s]

    def otherwise(fate):
        """Any run time that also ends after the cut."""
        if fate.reason or fate.start_s + fate.run_s <= cut_s:
            return fate.job
        least_s = min(max(cut_s - fate.start_s, 0) + 0.01, fate.run_s)
        return fate.job._replace(run_s=rng.choice([least_s, fate.job.mission.modules[0].time_limit_s]))

    cut_s, fates = jobs[60].submit_s, fates_of(jobs)
    changed = fates_of(list(map(otherwise, fates)))
    assert decided(changed) == decided(fates)
    assert [replace(each, job=None) for each in changed] != [replace(each, job=None) for each in fates]
