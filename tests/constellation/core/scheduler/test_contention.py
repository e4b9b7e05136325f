import itertools

import pytest

from constellation.core.changes.capsules import Finish
from constellation.core.changes.missions import DeleteMission, Scale
from constellation.core.changes.nodes import Drain
from constellation.core.scheduler.placement.policies.catalogue import POLICIES
from fleet.core.plane import Plane, PlaneTiming
from orbit_api import AffinityTerm, Cause, Mission, Question, Requirement, Spread
from orbit_api.model.keys import MissionKey
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.summary import summarise
from tests.harness.making import Bench, all_capsules, mission, module, node, question


def pending(bench):
    return sorted(capsule.mission for capsule in all_capsules(bench.state) if capsule.pending)


def filled(**by_node):
    """Each node has 4 CPUs, and capsules of these (cpu, priority)."""
    bench = Bench(policy="first-fit")
    for name, capsules in by_node.items():
        bench.put(node(name))
        for number, (cpu, priority) in enumerate(capsules):
            bench.put(mission(f"{name}{number}", cpu, priority=priority))
    return bench


def test_preemption_takes_the_lowest_victims_even_if_they_are_more():
    bench = filled(a=[(4, 5)], b=[(2, 1), (2, 2)])
    bench.put(mission("urgent", 4, priority=9))
    assert pending(bench) == ["b0", "b1"]
    assert bench.reason("b0").endswith("(preempted by default/urgent, which has a higher priority)")


def test_among_equals_preemption_takes_the_fewest():
    bench = filled(a=[(1, 0)] * 4, b=[(1, 0), (2, 0), (1, 0)])
    bench.put(mission("urgent", 2, priority=9))
    assert pending(bench) == ["b1"]


@pytest.mark.parametrize(
    "work", [mission("m", 4, priority=5), mission("m", 5, priority=9), mission("m", 1, priority=9, preempts=False)]
)
def test_nothing_is_preempted_in_vain_or_by_an_equal(work):
    bench = filled(a=[(2, 0), (2, 5)])
    bench.put(work)
    assert pending(bench) == ["m"]


def test_a_victim_goes_elsewhere_if_it_can():
    bench = Bench(node("big", 4), mission("low", 2))
    bench.put_all(node("small", 2), mission("urgent", 4, priority=1))
    assert (bench.nodes_of("low"), bench.nodes_of("urgent")) == (["small"], ["big"])


def test_a_gang_is_placed_whole_or_not_at_all_and_blocks_nothing():
    gang = Mission(name="gang", gang=True, modules=(module(1, name="lead"), module(3, name="work", replicas=3)))
    bench = Bench(node("a"), node("b"), gang)
    assert bench.nodes_of("gang") == [""] * 4
    assert bench.reason("gang").startswith("only 2 of 4 capsules fit together; for the next, 0 of 2 nodes fit")
    bench.put(mission("small"))
    bench.put(node("c"))
    assert pending(bench) == []


def test_a_gang_leaves_whole_when_one_member_is_preempted_drained_or_added():
    for disturb in (
        lambda bench: bench.put(mission("urgent", 4, priority=1)),
        lambda bench: bench.do(Drain("a")),
        lambda bench: bench.do(Scale(MissionKey("default", "gang"), "", 3)),
    ):
        bench = Bench(node("a"), node("b"), mission("gang", 4, replicas=2, gang=True))
        disturb(bench)
        assert set(bench.nodes_of("gang")) == {""}


def test_a_gang_preempts_only_if_all_of_it_then_fits():
    bench = filled(a=[(4, 0)], b=[(4, 0)], c=[(4, 9)])
    bench.put(mission("gang", 4, replicas=3, gang=True, priority=5))
    assert pending(bench) == ["gang"] * 3
    bench.do(Scale(MissionKey("default", "gang"), "", 2))
    assert pending(bench) == ["a0", "b0"]


def stream(big, nodes, reserve_after_s, immortal=(), seconds=600):
    """Each second the oldest 1-GPU job ends and another comes. Gives the time at which `big` was placed."""
    bench = Bench(
        *(node(f"n{number}", 64, gpu=8) for number in range(nodes)), reserve_after_s=reserve_after_s, policy="spread"
    )
    names = (f"job{number}" for number in itertools.count())
    for each in immortal:
        bench.put(each)
    for _ in range(8 * nodes):
        bench.put(mission(next(names), gpu=1))
    bench.put(big)
    for bench.now_s in range(seconds):
        running = [each for each in all_capsules(bench.state) if each.holds_room and each.mission.startswith("job")]
        bench.do(Finish(running[0].key, succeeded=True))
        bench.put(mission(next(names), gpu=1))
        if "" not in bench.nodes_of(big.name):
            return bench.now_s
    return None


@pytest.mark.parametrize("big", [mission("big", gpu=8), mission("big", gpu=8, replicas=2, gang=True)])
def test_an_8_gpu_job_is_not_starved_by_a_stream_of_1_gpu_jobs(big):
    assert stream(big, nodes=4, reserve_after_s=10**6, seconds=200) is None
    assert 30 <= stream(big, nodes=4, reserve_after_s=30) <= 30 + 32


def test_a_hold_that_is_stuck_behind_a_service_widens():
    service = mission("service", gpu=1, node_selector={"kubernetes.io/hostname": "n0"})
    assert stream(mission("big", gpu=8), nodes=2, reserve_after_s=30, immortal=[service]) is not None


def test_room_is_kept_only_for_work_that_could_ever_fit_and_only_while_it_waits():
    bench = Bench(node("n"), mission("a", 2), mission("b", 2), reserve_after_s=10)
    bench.put(mission("never", 5))
    bench.put(mission("big", 4))
    bench.now_s = 11
    bench.do(DeleteMission(MissionKey("default", "a")))
    bench.put(mission("small", 1))
    assert bench.reason("small") == "0 of 1 nodes fit: 1 kept for default/big, which has waited longer"
    assert bench.put(mission("hinted", 1), only_if_fits=True).refusal.cause is Cause.NO_ROOM
    bench.put(mission("urgent", 1, priority=1))
    assert bench.nodes_of("urgent") == ["n"]
    bench.do(DeleteMission(MissionKey("default", "big")))
    assert pending(bench) == ["never"]


def test_no_room_is_kept_where_none_frees_up():
    bench = Bench(node("n"), mission("a", 2), reserve_after_s=10)
    bench.put(mission("big", 4))
    bench.now_s = 1000
    bench.put(node("tiny", 0))
    bench.put(mission("small", 1))
    assert pending(bench) == ["big"]


def gang_of(*modules, **fields):
    return Mission(name="gang", gang=True, modules=modules, **fields)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("ssd", ["a", "b"])
def test_a_gangs_most_constrained_members_are_placed_first_and_hints_agree(policy, ssd):
    gang = gang_of(module(8, name="worker"), module(2, name="head", node_selector={"disk": "ssd"}))
    bench = Bench(*(node(name, 8, labels={"disk": "ssd"} if name == ssd else {}) for name in "ab"), policy=policy)
    plane = Plane(PlaneTiming(), started_s=0)
    plane.register(summarise(bench.read.inventory(), Identity(name="c"), 0), 0)
    assert plane.hint(Question.about([gang], intent_id="i"), 0).hint
    assert not plane.hint(question(7), 0).hint
    assert bench.fits_now(gang)
    bench.put(gang)
    assert {each.module: each.node == ssd for each in bench.capsules("gang")} == {"head": True, "worker": False}


@pytest.mark.parametrize("policy", POLICIES)
def test_a_gang_is_placed_where_each_members_first_choice_would_shut_out_another(policy):
    def on(name, *zones):
        return module(4, name=name, node_affinity=(AffinityTerm((Requirement("zone", values=zones),)),))

    bench = Bench(*(node(zone, labels={"zone": zone}) for zone in "abc"), policy=policy)
    bench.put(gang_of(on("p", "a", "c"), on("q", "a", "b"), on("r", "a", "b")))
    assert bench.nodes_of("gang") == ["a", "b", "c"]


def test_a_gang_that_frees_enough_is_the_only_victim():
    bench = Bench(node("n"), mission("gang", 1.5, replicas=2, gang=True), mission("job", 1))
    bench.put(mission("urgent", 2.5, priority=9))
    assert pending(bench) == ["gang", "gang"]


def test_a_victim_is_spared_once_a_later_one_has_freed_enough():
    bench = Bench(node("a"), node("b"), policy="first-fit")
    bench.put(mission("lowest", 2, priority=-1))
    bench.put(mission("pair", 2, replicas=2, gang=True))
    bench.put(mission("fixed", 2, priority=9, node_name="b"))
    bench.put(mission("urgent", 2, replicas=2, gang=True, priority=5, spread=(Spread(at_most=1),)))
    assert pending(bench) == ["pair", "pair"]


def test_a_gang_whose_spread_can_never_hold_says_so():
    gang = mission("gang", replicas=4, gang=True, spread=(Spread(key="zone", at_most=1),))
    bench = Bench(*(node(f"n{n}", labels={"zone": f"z{n % 3}"}) for n in range(6)))
    refusal = bench.put(gang, only_if_fits=True).refusal
    assert refusal.cause is Cause.NEVER_FITS
    bench.put(gang)
    for text in (refusal.message, bench.reason("gang")):
        assert "the spread of Module main can never hold: these nodes allow 3 of 4 replicas" in text
    bench.put(node("n6", labels={"zone": "z3"}))
    assert pending(bench) == []


@pytest.mark.parametrize(("policy", "nodes_used"), [("pack", 5), ("spread", 10)])
def test_a_large_gang_is_packed_or_spread_as_the_policy_would(policy, nodes_used):
    bench = Bench(*(node(f"n{n}", 16) for n in range(10)), mission("gang", replicas=80, gang=True), policy=policy)
    assert len(set(bench.nodes_of("gang"))) == nodes_used
    assert not pending(bench)
