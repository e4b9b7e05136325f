"""What the scheduler keeps, groups and samples to be quick must not change where work can go."""

import random

import pytest

from constellation.core.changes.missions import DeleteMission
from constellation.core.changes.nodes import Cordon, DeleteNode
from constellation.core.scheduler.placement.policies import pack
from constellation.core.scheduler.placement.policies.catalogue import POLICIES
from constellation.core.scheduler.placement.policies.workload_mix import WorkloadMix
from constellation.core.scheduler.placement.score_cache import ScoreCache
from orbit_api import Proposal
from tests.harness.making import Bench, all_capsules, mission, module, node


def story(seed, policy):
    """Alike and unlike nodes come, go and are cordoned while work of a few shapes comes and goes."""
    rng = random.Random(seed)

    def any_node():
        labels = {"zone": rng.choice("ab")}
        return node(f"n{rng.randrange(60)}", rng.choice([8, 16]), gpu=rng.choice([None, 2]), labels=labels)

    def any_mission(name):
        shape = {"gpu": rng.choice([None, None, 0.5, 1]), "node_selector": rng.choice([{}, {}, {"zone": "a"}])}
        return mission(name, rng.choice([0, 1, 3]), replicas=rng.choice([1, 1, 5, 40]), **shape)

    bench, seen = Bench(*(any_node() for _ in range(80)), policy=policy), []
    for step in range(50):
        bench.put_all(*(any_mission(f"m{step}-{n}") for n in range(rng.randint(1, 3))))
        name = f"n{rng.randrange(60)}"
        old = DeleteMission(rng.choice(list(bench.state.missions)))
        bench.do(rng.choice([old, old, old, Cordon(name, rng.random() < 0.5), DeleteNode(name)]))
        if rng.random() < 0.2:
            bench.put(any_node())
        seen.append({each.key: (each.node, each.gpus) for each in all_capsules(bench.state)})
    return seen


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(2))
def test_kept_rankings_place_as_scoring_every_node_afresh_does(policy, seed, monkeypatch):
    quick, kept_of = story(seed, policy), ScoreCache.of

    def afresh(rankings, demand, every_node):
        rankings._start_again()
        return kept_of(rankings, demand, every_node=True)

    monkeypatch.setattr(ScoreCache, "of", afresh)
    assert quick == story(seed, policy)


def test_placements_share_commits():
    bench = Bench(*(node(f"n{n}", 16) for n in range(10)))
    before = bench.ledger.index
    bench.put(mission("web", replicas=100))
    assert all(bench.nodes_of("web"))
    assert bench.ledger.index - before < 10


def test_a_step_places_no_more_than_it_is_allowed():
    bench = Bench(node("n", 100))
    bench.apply([Proposal(mission("web", replicas=70))])
    assert [(bench.scheduler.step(2), bench.state.used["pods"]) for _ in range(3)] == [
        (True, 32),
        (True, 64),
        (False, 70),
    ]


def test_nodes_outside_the_sample_are_still_filled(monkeypatch):
    monkeypatch.setattr(pack, "_MOST_APPRAISED", 4)
    bench = Bench(*(node(f"n{n}", 2, f"{n + 1}Gi") for n in range(50)), mission("web", replicas=101))
    assert bench.nodes_of("web").count("") == 1


def test_a_steady_mix_has_no_node_scored_again_and_a_new_one_does():
    rng, mix = random.Random(1), WorkloadMix()
    demands = [module(cpu).envelope.demand for cpu in (1, 2, 4, 8, 16)]

    def editions_over(count, among):
        before = mix.edition
        for demand in rng.choices(among, k=count):
            mix.add(demand)
        return mix.edition - before

    assert editions_over(25_000, demands[:4]) > 20
    assert editions_over(30_000, demands[:4]) == 0
    assert editions_over(10_000, demands[:4] * 10 + demands[4:]) > 0
    assert editions_over(15_000, demands[:2]) > 0
