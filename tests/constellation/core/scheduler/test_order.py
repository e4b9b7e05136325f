import random
from collections import Counter

import pytest

from constellation.core.scheduler.cycle.promotions import OVERDUE_S
from constellation.core.scheduler.queue import queue
from constellation.core.scheduler.queue.order import QueueOrder
from tests.harness.making import Bench, job, mission, node, share

DAY_S = 86400
both_orders = pytest.mark.parametrize("order", QueueOrder)


def next_starts(bench, count, every_s=1):
    """Ends the oldest running job, again and again. Gives the jobs that took the slots."""
    return [name for _ in range(count) for name in bench.finish(bench.running()[0], bench.now_s + every_s)]


@pytest.mark.parametrize("waited_s", [0, 600, 3 * DAY_S])
@pytest.mark.parametrize(("first_limit_s", "second_limit_s"), [(0, 0), (60, 60), (60, 0), (0, 60), (60, DAY_S)])
def test_a_team_that_comes_second_to_a_sweep_gets_the_next_slots(waited_s, first_limit_s, second_limit_s):
    bench = Bench(node("n", 8), *(job(f"a{n}", 1, first_limit_s, team="a") for n in range(100)))
    bench.now_s = waited_s
    bench.put_all(*(job(f"b{n}", 1, second_limit_s, team="b") for n in range(4)))
    for names in ([each.mission for each in bench.queue()[:5]], next_starts(bench, 5, every_s=0)):
        assert names.index("a8") == 4 or waited_s > OVERDUE_S  # Its next is then promoted, and the rest are not.
        assert [each for each in names if each != "a8"] == ["b0", "b1", "b2", "b3"]


def test_an_old_backlog_of_gangs_leaves_turns_to_a_new_team():
    bench = Bench(node("n", 8), *(job(f"a{n}", 1, 60, team="a", gang=True) for n in range(100)))
    bench.now_s = 3 * DAY_S
    bench.put_all(*(job(f"b{n}", 1, 60, team="b") for n in range(4)))
    assert "".join(name[0] for name in next_starts(bench, 9)) == "aabaabaab"


def test_fifo_serves_them_as_they_came():
    bench = Bench(node("n", 2), *(job(f"a{n}", team="a") for n in range(4)), order=QueueOrder.FIFO)
    bench.put(job("b", team="b"))
    assert next_starts(bench, 3) == ["a2", "a3", "b"]


@both_orders
def test_priority_comes_first(order):
    bench = Bench(node("n", 1), share("b", 1000, {"cpu": 1}), job("a0", team="a", priority=1), order=order)
    bench.put_all(job("b", team="b"), job("a1", team="a", priority=1))
    assert next_starts(bench, 2) == ["a1", "b"]


@both_orders
@pytest.mark.parametrize("seed", range(3))
def test_one_users_work_without_limits_starts_in_order_of_arrival(order, seed):
    rng, bench = random.Random(seed), Bench(node("n", 4), job("first", 4), order=order)
    for number in range(60):
        bench.now_s += rng.choice([0, 1, 5000])
        bench.put(job(f"j{number}", f"{rng.randint(2001, 4000)}m"))
    assert next_starts(bench, 60, every_s=3000) == [f"j{number}" for number in range(60)]


@pytest.mark.parametrize("slots", [1, 8])
def test_teams_with_endless_work_run_in_proportion_to_their_weights(slots):
    bench = Bench(node("n", slots), share("a", 3))
    bench.put_all(*(job(f"{team}{n}", 1, 100, team=team) for n in range(200) for team in "ba"))
    starts = Counter(name[0] for name in next_starts(bench, 160, every_s=100 / slots))
    assert starts["a"] == pytest.approx(120, abs=4)


def test_recent_use_counts_against_a_team_and_fades():
    def first_after(idle_s):
        bench = Bench(node("n", 1), job("heavy", team="a"))
        bench.finish("heavy", 10_000)
        bench.now_s += idle_s
        bench.put(job("light", team="b"))
        bench.put_all(job("b", team="b"), job("a", team="a"))
        return bench.finish("light", bench.now_s + 1000)

    assert (first_after(0), first_after(60 * DAY_S)) == (["b"], ["a"])


@pytest.mark.parametrize("limit_s", [0, 100])
def test_users_of_one_team_take_turns(limit_s):
    bench = Bench(node("n", 2), *(job(f"x{n}", 1, limit_s, user="x") for n in range(10)))
    bench.put_all(*(job(f"{user}{n}", 1, limit_s, user=user) for user in "yz" for n in range(2)))
    assert [each.mission for each in bench.queue()[:7]] == ["y0", "z0", "x2", "y1", "z1", "x3", "x4"]
    assert next_starts(bench, 7) == ["y0", "z0", "x2", "y1", "z1", "x3", "x4"]


def test_more_users_do_not_win_a_team_more_room():
    bench = Bench(node("n", 8), job("blocker", 8))
    bench.put_all(
        *(job(f"a{n}", team="a", user=f"u{n}") for n in range(8)), *(job(f"b{n}", team="b") for n in range(8))
    )
    assert Counter(name[0] for name in bench.finish("blocker", 5)) == {"a": 4, "b": 4}


def test_the_sender_is_the_user_unless_the_mission_names_one():
    bench = Bench(node("n", 0))
    bench.put_all(job("plain"), job("named", user="grace"), user="ada")
    assert bench.put(job("plain"), user="another").effect == "unchanged"
    assert {each.mission: each.user for each in bench.queue()} == {"plain": "ada", "named": "grace"}


def test_short_and_small_work_goes_first_until_other_work_is_overdue():
    def first_after(wait_s):
        bench = Bench(node("n", 4), job("blocker", 4, 10 * DAY_S, team="c"))
        bench.put(job("long", 4, DAY_S, team="a"))
        bench.now_s = wait_s
        bench.put(job("short", 1, 60, team="b"))
        return bench.finish("blocker", wait_s + 1)

    assert (first_after(OVERDUE_S - 10), first_after(OVERDUE_S)) == (["short"], ["long"])


def test_a_user_whose_jobs_end_early_is_expected_to_be_quick_again():
    def first_if_they_ran(run_s):
        bench = Bench(node("n", 1), node("other", 0))
        for team in "ab":
            bench.put(job(f"{team}-past", 0, DAY_S, team=team))
            bench.finish(f"{team}-past", bench.now_s + run_s[team])
        bench.put(job("blocker", 1, DAY_S, team="c"))
        bench.put_all(job("a", 1, DAY_S, team="a"), job("b", 1, DAY_S, team="b"))
        return bench.finish("blocker", bench.now_s + 3600)

    assert (first_if_they_ran({"a": 20, "b": 60}), first_if_they_ran({"a": 60, "b": 20})) == (["a"], ["b"])


@pytest.mark.parametrize("seed", range(3))
def test_ranking_as_arrays_gives_the_same_order_as_one_by_one(seed, monkeypatch):
    def starts():
        rng, bench = random.Random(seed), Bench(node("n", 8), mission("blocker", 8))
        for number in range(120):
            bench.now_s += rng.choice([0, 10, 5000])
            who = {"team": rng.choice("abc"), "user": rng.choice("xy"), "priority": rng.choice([0, 0, -1])}
            bench.put(job(f"j{number}", f"{rng.randint(1, 40) * 100}m", rng.choice([0, 60, 9000]), **who))
        return next_starts(bench, 100, every_s=700)

    monkeypatch.setattr(queue, "_FEW", 0)
    as_arrays = starts()
    monkeypatch.setattr(queue, "_FEW", 1000)
    assert as_arrays == starts()
