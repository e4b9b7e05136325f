"""Under any faults, a movable Mission runs once unless it is cancelled. Planted mistakes show that this can fail."""

from collections import Counter

import pytest

from constellation.core import moves
from constellation.core.changes import handovers, holds, jobs
from orbit_api.client.moves import handover
from orbit_api.model.moves import Taken, TargetAnswer
from orbit_api.primitives import limits
from tests.faults.moving import simulate

LEAST_SEEDS = 100  # Fewer do not reach the rare outcomes often enough.


def test_a_few_seeds_move_work():
    assert sum(map(simulate, range(8)), Counter())["moved"] > 8


@pytest.mark.slow
@pytest.mark.parametrize("request_ids", [limits.REQUEST_IDS, 2])
def test_no_mission_runs_twice_or_vanishes(request, monkeypatch, request_ids):
    monkeypatch.setattr(limits, "REQUEST_IDS", request_ids)
    seen = Counter()
    for seed in range(max(LEAST_SEEDS, request.config.getoption("--seeds") // 2)):
        seen += simulate(seed)
    assert all(seen[each] > 5 for each in ("moved", "in_doubt", "in doubt", "restored", "released", "cancelled")), seen


MISTAKES = {
    "silence counts as a refusal": (handover, "TargetAnswer", lambda _, *why: TargetAnswer(Taken.NO, *why)),
    "silence counts as a yes": (handover, "TargetAnswer", lambda _, *why: TargetAnswer(Taken.YES, *why)),
    "a restored target decides again": (moves.Moves, "_why_unknown", lambda *_: ""),
    "a restore holds nothing": (holds.MarkUnaccounted, "decide", lambda *_: holds.UNCHANGED),
    "a second mover replaces the handover": (handovers, "check_not_moving", lambda _: None),
    "a cancel does not wait for the handover": (jobs, "check_not_moving", lambda _: None),
}


@pytest.mark.slow
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_caught(monkeypatch, mistake):
    monkeypatch.setattr(*MISTAKES[mistake])
    with pytest.raises(AssertionError, match=r"ran twice|ran . times|after it was cancelled"):
        list(map(simulate, range(600)))
