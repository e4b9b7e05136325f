"""A FairShare's `most_per_user` bounds each of its users, and holds up no teammate."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from orbit_api import Cause, Kind, Ref
from tests.harness.making import Bench, all_capsules, amounts, job, node, share


def bounded(cpu, **others):
    return replace(share("ml", **others), most_per_user=amounts(cpu=cpu))


def of(user, name, cpu=1, **fields):
    return replace(job(name, cpu, team="ml", **fields), user=user)


def test_each_user_has_their_own_bound_and_an_estimate():
    bench = Bench(node("n", cpu=16), bounded(2, most={"cpu": 4}), of("ada", "a", replicas=2, limit_s=600))
    bench.put(of("ada", "more", 2, limit_s=60))
    bench.put(of("bo", "b", replicas=2, limit_s=900))
    assert bench.running() == ["a", "b"]
    bench.finish("b")
    (row,) = bench.queue()
    assert (row.reason, row.estimated_start.timestamp()) == (
        "each user of team ml may run cpu 2 at most, and ada runs 2",
        600,
    )
    assert bench.finish("a") == ["more"]
    assert bench.put(of("ada", "huge", 3), only_if_fits=True).refusal.cause is Cause.NEVER_FITS


def test_it_counts_what_ran_before_it_was_set_or_before_a_restart():
    bench = Bench(node("n", cpu=16), of("ada", "a", 2))
    bench.put_all(bounded(2), of("ada", "b"))
    assert bench.running() == Bench(ledger=bench.ledger.fork()).running() == ["a"]
    bench.delete(Ref(Kind.FAIR_SHARE, "default", "ml"))
    bench.settle()
    assert bench.running() == ["a", "b"]


@pytest.mark.parametrize("seed", range(10))
def test_no_user_passes_it_and_nothing_waits_that_could_start(seed):
    rng, bench = random.Random(seed), Bench(node("n", cpu=64), bounded(4))
    for number in range(60):
        if rng.random() < 0.6 or not bench.running():
            bench.put(of(rng.choice("abc"), f"j{number}", rng.randint(1, 4), replicas=rng.randint(1, 2)))
        else:
            bench.finish(rng.choice(bench.running()))
        capsules, used = (
            [(bench.state.missions[each.mission_key].user, each) for each in all_capsules(bench.state)],
            Counter(),
        )
        for user, capsule in capsules:
            used[user] += capsule.requests["cpu"] * capsule.holds_room
        assert max(used.values()) <= 4000
        assert not any(each.pending and used[user] + each.requests["cpu"] <= 4000 for user, each in capsules)
