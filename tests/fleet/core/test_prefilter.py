"""Ruling Constellations out in bulk must give the answer that a look at each would."""

import random

import pytest

from fleet.core import hints
from fleet.core.plane import Plane, PlaneTiming
from orbit_api import Health, Labels, Summary
from orbit_api.model.reports import QuotaRoom, Shape
from orbit_api.rules.quota import QuotaAmounts
from tests.harness.making import amounts, question


def random_summary(rng, name):
    cpus, gpus = rng.choice([8, 16, 64]), rng.choice([0, 0, 4])
    whole = amounts(cpu=cpus, memory=f"{4 * cpus}Gi", gpu=gpus)
    free = amounts(cpu=rng.randint(1, cpus // 2), memory=f"{rng.randint(1, 2 * cpus)}Gi", gpu=rng.randint(0, gpus // 2))
    return Summary(
        name=name,
        health=rng.choices([Health.HEALTHY, Health.DEGRADED], [20, 1])[0],
        retired=rng.random() < 0.1,
        labels=Labels({"region": rng.choice("ab")}),
        capacity=whole.times(10),
        used=whole.times(rng.randint(1, 9)),
        pending=amounts(cpu=f"{rng.randint(1, 10**6)}m"),
        free_shapes=(Shape(count=2, free=free),) * (rng.random() < 0.98),
        empty_shapes=(Shape(count=10, free=whole),),
    )


@pytest.mark.parametrize("seed", range(5))
def test_it_changes_no_answer(seed, monkeypatch):
    rng, plane, sifted = random.Random(seed), Plane(PlaneTiming(), 0), []
    for number in range(900):
        plane.register(random_summary(rng, f"c{rng.randrange(400)}"), number / 40)
    sift = hints.HintSearch._sift
    monkeypatch.setattr(hints.HintSearch, "_sift", lambda search: sifted.append(sift(search)))
    for _ in range(40):
        needs = rng.choice([4, 30, 33, 700]), f"{rng.choice([1, 120, 200])}Gi", rng.choice([None, None, 2, 3])
        asked = question(*needs, selector=rng.choice([None, {"region": "a"}]))
        with monkeypatch.context() as patch:
            patch.setattr(hints, "_SIFT_AFTER", 10**9)
            one_by_one = plane.hint(asked, 23)
        assert plane.hint(asked, 23) == one_by_one
    assert len(sifted) > 20


def test_one_that_was_ruled_out_is_not_named_to_queue_at_if_its_quota_bars_the_work():
    plane, none_left = Plane(PlaneTiming(), 0), (QuotaRoom(team="default", remaining=QuotaAmounts.parse({"cpu": 1})),)
    shapes = {
        "free_shapes": (Shape(count=1, free=amounts(cpu=1)),),
        "empty_shapes": (Shape(count=1, free=amounts(cpu=8)),),
    }
    for number in range(200):
        terms = {"capacity": amounts(cpu=8), "quotas": none_left * (number != 150), **shapes}
        plane.register(Summary(name=f"c{number:03}", health=Health.HEALTHY, **terms), 0)
    assert [each.constellation for each in plane.hint(question(4), 1).queues] == ["c150"]
