"""An event tries only the work that it can have helped. These count the tries, and time nothing."""

import random
from collections import Counter

import numpy as np
import pytest

from constellation.core.changes.nodes import Cordon
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.planner import Planner
from orbit_api import Kind, Proposal, Ref, Spread
from tests.harness.making import Bench, job, mission, module, node, share

NODES, WAITING = 6, 300


@pytest.fixture
def tries(monkeypatch):
    counts = Counter()

    def counting(name, real):
        def counted(*arguments):
            counts[name] += 1
            return real(*arguments)

        return counted

    for name in ("claims", "plan", "plan_by_preemption"):
        monkeypatch.setattr(Planner, name, counting(name, getattr(Planner, name)))
    return counts


def full(limit_s=0):
    """Each node has one job of 15 CPUs and high priority, and one of 1 CPU and low priority."""
    bench = Bench(*(node(f"n{n}", 16, labels={"rack": str(n)}) for n in range(NODES)), policy="first-fit")
    bench.put_all(*(job(f"big{n}", 15, limit_s, priority=9, preempts=False) for n in range(NODES)))
    bench.put_all(*(job(f"small{n}", 1, limit_s, priority=-5) for n in range(NODES)))
    return bench


BACKLOGS = {
    "too large": lambda n: job(f"w{n}", f"{1001 + n}m", priority=-5),
    "all but one too late": lambda n: job(f"w{n}", f"{700 + n}m", priority=-5, team=f"t{n % 10}"),
    "beyond preemption": lambda n: job(f"w{n}", f"{1001 + n}m", priority=5),
    "of many priorities": lambda n: job(f"w{n}", f"{1001 + n}m", priority=-n - 5),
    "short of memory": lambda n: job(f"w{n}", f"{1 + n}m", memory="17Gi", priority=-5),
    "for other nodes": lambda n: job(f"w{n}", f"{1 + n}m", priority=-5, node_selector={"rack": "5"}),
    "each for other nodes": lambda n: job(f"w{n}", "1m", priority=-5, node_selector={"rack": f"x{n}"}),
    "gangs": lambda n: job(f"w{n}", f"{600 + n}m", priority=-5, replicas=2, gang=True),
    "with limits": lambda n: job(f"w{n}", f"{1001 + n}m", 60 + n, priority=-5),
    "past their team's most": lambda n: job(f"w{n}", f"{101 + n}m", priority=-5, team="capped"),
}


@pytest.mark.parametrize("limit_s", [0, 1000])
@pytest.mark.parametrize("backlog", BACKLOGS)
def test_a_capsule_that_ends_wakes_only_what_can_use_its_room(backlog, limit_s, tries):
    bench = full(limit_s)
    bench.put_all(share("capped", most={"cpu": "100m"}), *map(BACKLOGS[backlog], range(WAITING)))
    tries.clear()
    bench.finish("small0", 1)
    bench.do(Cordon("n1", True))
    bench.put(node("tiny", 0))
    assert tries.total() <= 4


def test_work_that_would_delay_a_reservation_is_not_woken_for_its_room(tries):
    bench = full(1000)
    bench.put(job("whole", 16, 10, priority=-5, replicas=NODES, gang=True))
    bench.put_all(*(job(f"w{n}", f"{1 + n}m", 5000, priority=-5) for n in range(WAITING)))
    tries.clear()
    assert bench.finish("small0", 1) == []
    assert tries.total() <= 2


def test_replicas_that_their_spread_rules_out_are_not_woken(tries):
    bench = Bench(*(node(f"n{n}", 64, pods=1000) for n in range(2)), job("ends"))
    bench.put_all(*(mission(f"s{n}", "1m", replicas=3, spread=(Spread(at_most=1),)) for n in range(100)))
    tries.clear()
    bench.finish("ends", 1)
    assert not tries


def test_a_gang_that_can_never_fit_is_not_planned_again_until_nodes_change(tries):
    bench = full()
    bench.put(mission("gang", 9, replicas=NODES + 1, gang=True, priority=99))
    tries.clear()
    for number in range(NODES):
        bench.finish(f"big{number}")
    assert not tries
    bench.put(node("more", 9))
    assert all(bench.nodes_of("gang"))


def test_urgent_work_is_tried_before_a_backlog_that_came_first():
    bench = full()
    bench.apply([Proposal(job(f"w{n}", f"{1001 + n}m", priority=5)) for n in range(WAITING)])
    bench.step(0)
    urgent = Proposal(job("urgent", 1, priority=8), only_if_fits=True)
    assert bench.has_tried_ahead_of([urgent])
    assert not bench.has_tried_ahead_of([Proposal(job("later"))])
    bench.apply([Proposal(urgent.spec)])
    bench.step(0)
    assert "urgent" in bench.running()


@pytest.mark.parametrize("seed", range(5))
def test_counting_copies_on_all_nodes_at_once_agrees_with_the_fit_rule(seed):
    rng = random.Random(seed)
    bench = Bench(*(node(f"n{n}", 32, gpu=rng.choice([None, 1, 3, 8])) for n in range(12)), policy="spread")
    bench.put_all(*(mission(f"m{n}", gpu=rng.choice([0.2, 0.3, 0.7, 1])) for n in range(30)))
    table = bench.scheduler.table
    for gpu, devices in ((None, 0), (0.25, 0), (1, 0), (2, 0), (0.6, 2), (1.2, 3), (9, 0)):
        demand = module(rng.choice([1, 3]), gpu=gpu, gpu_devices=devices).envelope.demand
        one_by_one = [room.copies(demand) for room in table.rooms]
        assert Rooms.of(table).copies(demand, 1000).tolist() == one_by_one
        assert Rooms.of(table).fits(demand).tolist() == (np.array(one_by_one) > 0).tolist()


def test_gangs_that_fit_in_total_but_not_in_whole_members_are_not_woken(tries):
    bench = Bench(*(node(f"n{n}", 16) for n in range(10)), job("fill", 13, 1000, replicas=10), job("tiny", "10m", 1000))
    bench.put_all(*(job(f"g{n}", f"{1600 + n}m", 60, replicas=11, gang=True) for n in range(50)))
    tries.clear()
    assert bench.finish("tiny") == []
    assert tries.total() <= 3


def test_a_long_queue_may_be_deleted_in_the_middle_of_a_pass():
    waiting = [job(f"w{n}", f"{100 + n}m") for n in range(1100)]
    bench = Bench(node("n", 64), job("fill", 64))
    bench.put_all(*waiting)
    bench.delete(Ref(Kind.MISSION, "fill"))
    assert bench.step(0)
    for each in waiting:
        bench.delete(Ref.to(each))
    assert bench.put(job("after", 64)).refusal is None
    assert bench.running() == ["after"]
