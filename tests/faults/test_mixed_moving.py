"""Among all kinds of cluster, movable work runs in one and never vanishes. Planted mistakes show that this can fail."""

from collections import Counter

import pytest

from orbit_api.client.connections import external_site
from orbit_api.client.kubernetes.adapter import freezing
from orbit_api.client.moves import held_copy, locate
from tests.faults.mixed_moving import simulate
from tests.faults.pretend_clusters import SlurmScripts


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setattr(external_site, "REST_AFTER_MOVE_S", 0)
    monkeypatch.setattr(locate, "PAUSE_S", 0)


def test_a_few_seeds_move_work():
    assert sum(count for what, count in sum(map(simulate, range(2)), Counter()).items() if " to " in what) > 2


@pytest.mark.slow
def test_no_mission_runs_in_two_clusters_or_vanishes(request):
    seen = sum(map(simulate, range(request.config.getoption("--seeds") // 4)), Counter())
    pairs = (f"{source} to {target}" for source in "cks" for target in "cks")
    assert all(seen[each] > 2 for each in (*pairs, "in_doubt", "cancelled", "started in a freeze")), seen


MISTAKES = {
    "a Job with no pods has never started": (freezing, "has_never_started", lambda *_: True),
    "no one looks for a start": (freezing, "_is_bound", lambda _: False),
    "the copy wins without the claim": (SlurmScripts, "decide", lambda _, __, handover: handover.copy),
    "a copy is deleted without asking its source": (
        held_copy,
        "_resume_at_target",
        lambda site, key, arrival, *_, **__: (
            site.discard(key, arrival.request_id) or held_copy.TargetAnswer(held_copy.Taken.NO)
        ),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_caught(monkeypatch, mistake):
    monkeypatch.setattr(*MISTAKES[mistake])
    with pytest.raises(AssertionError, match=r"ran twice|ran . times|is stuck|after it was cancelled"):
        list(map(simulate, range(300)))
