import random
from dataclasses import replace

import pytest

from constellation.core.changes.missions import DeleteMission
from constellation.core.changes.nodes import Cordon, DeleteNode
from orbit_api import AffinityTerm, Operator, Requirement
from orbit_api.model.keys import MissionKey
from orbit_api.reporting import shape_groups
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.shape_cache import ShapeCache
from orbit_api.reporting.summary import summarise
from tests.fleet.core.test_plane import plane_with
from tests.harness.making import Bench, mission, node, question
from tests.orbit_api.reporting.test_summary import held, promised, varied_cluster, varied_question


def reporter_of(bench):
    taker, cache = bench.read.inventories(), ShapeCache()
    return lambda: summarise(taker.take(), Identity(name="c"), 1, cache)


@pytest.fixture
def condensed(monkeypatch):
    """The sizes of the clusters that have been condensed afresh."""
    sizes, condense = [], shape_groups.condense
    monkeypatch.setattr(shape_groups, "condense", lambda rooms, most: sizes.append(len(rooms)) or condense(rooms, most))
    return sizes


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_patched_summary_never_overstates_and_stays_close_to_a_fresh_one(seed, condensed):
    rng = random.Random(seed)
    bench = varied_cluster(rng, 1200)
    report, patched, shares = reporter_of(bench), 0, []
    for step in range(60):
        name = rng.choice(sorted(bench.state.nodes))
        rng.choice(
            [
                lambda: bench.put(mission(f"more{step}", rng.randint(1, 8), gpu=rng.choice([None, 0.3, 1]))),  # noqa: B023
                lambda: bench.do(DeleteMission(rng.choice(sorted(bench.state.missions)))),
                lambda: bench.do(Cordon(name, cordoned=not bench.state.nodes[name].cordoned)),  # noqa: B023
                lambda: bench.do(DeleteNode(name)),  # noqa: B023
                lambda: bench.put(replace(bench.state.nodes[name], name=f"new{step}")),  # noqa: B023
            ]
        )()
        before, summary = len(condensed), report()
        patched += len(condensed) == before
        assert summary.node_count == len(bench.state.nodes)
        if step % 6 == 5:
            plane, fresh = plane_with(summary), plane_with(summarise(bench.read.inventory(), Identity(name="c"), 1))
            questions = [varied_question(rng) for _ in range(8)]
            assert all(promised(plane, asked) <= held(bench, asked) for asked in questions)
            shares.append(promised(plane, question(1, "2Gi")) / promised(fresh, question(1, "2Gi")))
    assert patched >= 20, "too few summaries were patched for this to test anything"
    assert sum(shares) / len(shares) >= 0.95


def varied_sizes():
    return [node(f"n{n}", f"{2000 + n * 7 % 1999}m", f"{4096 + n * 13 % 1999}Mi") for n in range(2000)]


def test_one_more_capsule_condenses_nothing(condensed):
    bench = Bench(*varied_sizes())
    report = reporter_of(bench)
    told = promised(plane_with(report()), question(2))
    bench.put(mission("m", 2))
    assert (promised(plane_with(report()), question(2)), condensed) == (told - 1, [2000, 2000])


def test_the_roomiest_nodes_are_never_hidden():
    bench = Bench(*varied_sizes(), node("large", 64, "1Ti"), node("larger", 96, "1Ti"), mission("m", 96))
    report = reporter_of(bench)
    assert promised(plane_with(report()), question(64)) == 1
    bench.do(DeleteMission(MissionKey("default", "m")))
    assert promised(plane_with(report()), question(96)) == 1
    bench.put(mission("m", 96))
    assert promised(plane_with(report()), question(64)) == 1


def test_room_that_a_large_job_frees_is_told_though_one_node_was_roomier_all_along():
    large = [node(f"large{n}", 64, "256Gi") for n in range(36)]
    bench = Bench(
        *large, node("spare", 96, "512Gi"), *varied_sizes(), mission("m", 60, replicas=36), policy="first-fit"
    )
    report = reporter_of(bench)
    assert promised(plane_with(report()), question(60)) == 1
    bench.do(DeleteMission(MissionKey("default", "m")))
    assert promised(plane_with(report()), question(60)) == 37


def test_a_label_that_appears_later_is_not_taken_for_absent():
    bench = Bench(*varied_sizes())
    report = reporter_of(bench)
    report()
    bench.put(node("n0", 64, labels={"spot": "yes"}))
    not_spot = (AffinityTerm((Requirement("spot", Operator.DOES_NOT_EXIST),)),)
    assert promised(plane_with(report()), question(64, node_affinity=not_spot)) == 0
