import random
from dataclasses import replace

import pytest

from fleet.core.plane import Plane, PlaneTiming
from orbit_api import Consumption, Health, Labels, NameTaken, Need, Overloaded, Question, Shape, Summary, TeamAmount
from orbit_api.primitives import limits
from tests.harness.making import amounts, mission, question


def summary(name, *shapes, cpu=100, used=0, **fields):
    """Each shape is (count, free CPUs)."""
    defaults = {"health": Health.HEALTHY, "capacity": amounts(cpu=cpu, memory="100Gi"), "used": amounts(cpu=used)}
    free_shapes = tuple(Shape(count=count, free=amounts(cpu=free)) for count, free in shapes)
    return Summary(name=name, free_shapes=free_shapes, **defaults | fields)


def consumption(name, cpu, **fields):
    return Consumption(constellation=name, teams=(TeamAmount(team="ml", amount=amounts(cpu=cpu)),), **fields)


def plane_with(*summaries):
    plane = Plane(PlaneTiming(), started_s=0)
    for each in summaries:
        plane.register(each, 0)
    return plane


def hinted(plane, asked, now_s=0):
    answer = plane.hint(asked, now_s)
    return answer.hint and answer.hint.constellation


def totals(plane, now_s=0):
    return {team.team: team.amount.get("cpu", 0) // 1000 for team in plane.consumption(now_s)}


def test_the_hint_is_the_least_utilised_with_three_alternatives_and_ties_go_by_name():
    plane = plane_with(*(summary(name, used=used) for name, used in zip("edcba", (25, 25, 50, 60, 70), strict=True)))
    answer = plane.hint(question(), 2)
    ranked = [(each.constellation, each.score) for each in (answer.hint, *answer.alternatives)]
    assert ranked == [("d", 0.75), ("e", 0.75), ("c", 0.5), ("b", pytest.approx(0.4))]
    assert answer.hint.reason.startswith("25% utilised (cpu 25 of 100, memory 0 of 100Gi)")
    assert "judged by totals" in answer.hint.reason
    assert (answer.hint.age.total_seconds(), answer.rejections) == (2, ())


def test_a_resource_counts_towards_utilisation_only_if_the_question_names_it():
    capacity = amounts(cpu=100, gpu=100)
    plane = plane_with(
        replace(summary("a"), capacity=capacity, used=amounts(cpu=10, gpu=90)),
        replace(summary("b"), capacity=capacity, used=amounts(cpu=50)),
    )
    assert (hinted(plane, question()), hinted(plane, question(gpu=1))) == ("a", "b")


def test_fragmentation_outweighs_utilisation():
    plane = plane_with(summary("a", (10, 8), used=20), summary("b", (2, 16), used=68))
    answer = plane.hint(question(12, explain=True), 0)
    assert answer.hint.constellation == "b"
    assert [(each.reason, each.count, each.nearest_miss) for each in answer.rejections] == [
        ("short of cpu", 1, "a: needs cpu 12, with 8 free on one node")
    ]


def test_with_no_fit_rejections_are_tallied_with_the_nearest_miss():
    plane = plane_with(
        summary("a", (1, 2)),
        summary("b", (1, 3)),
        summary("c", (2, 4)),
        summary("d", health=Health.DEGRADED, health_reason="moving"),
    )
    assert [
        (each.reason, each.count, each.nearest_miss) for each in plane.hint(question(4, replicas=3), 0).rejections
    ] == [
        ("short of cpu", 2, "b: needs cpu 4, with 3 free on one node"),
        ("degraded", 1, "d: moving"),
        ("room for too few replicas", 1, "c: room for 2 of 3 replicas"),
    ]


def test_several_modules_must_fit_together():
    plane = plane_with(summary("a", (1, 8), (1, 2)), summary("b", (2, 6), used=50))
    asked = Question(modules=(Need(needs=amounts(cpu=5)), Need(needs=amounts(cpu=6))))
    assert hinted(plane, asked) == "b"
    assert hinted(plane, Question.about([mission("x", 2), mission("y", 8), mission("z", 99, replicas=0)])) == "a"


def test_the_selector_is_on_constellation_labels():
    plane = plane_with(summary("a", labels=Labels(region="us")), summary("b", used=50, labels=Labels(region="eu")))
    assert hinted(plane, question(selector={"region": "eu"})) == "b"


def test_a_burst_of_intents_takes_the_room_there_is_and_no_more():
    plane = plane_with(summary("b", (5, 2), cpu=10), summary("c", (5, 1), cpu=5))
    hints = [hinted(plane, question(intent_id=str(number))) for number in range(16)]
    assert (hints.count("b"), hints.count("c"), hints[-1]) == (10, 5, None)


def test_a_plain_question_changes_nothing():
    plane = plane_with(summary("a", (1, 1)))
    assert {plane.hint(question(), 0) for _ in range(100)} == {plane.hint(question(intent_id="x"), 0)}


def test_the_same_intent_gets_the_same_hint_and_no_hint_is_not_remembered():
    plane = plane_with(summary("a", (1, 1)))
    assert [hinted(plane, question(intent_id=each)) for each in "xxy"] == ["a", "a", None]
    plane.register(summary("a", (2, 1)), 0)
    assert [hinted(plane, question(intent_id=each)) for each in "yz"] == ["a", None]


def test_work_is_not_counted_twice_once_a_summary_shows_it():
    plane = plane_with(summary("a", (2, 1)))
    assert hinted(plane, question(intent_id="x"))
    plane.register(summary("a", (1, 1), used=1, settled_intents=("x",)), 1)
    assert plane.hint(question(), 1).hint.score == 0.99


def test_an_unused_intent_lapses():
    plane = plane_with(summary("a", (1, 1)))
    plane.hint(question(intent_id="x"), 0)
    plane.register(summary("a", (1, 1)), 29)
    assert hinted(plane, question(), 29) is None
    plane.tick(31)
    assert hinted(plane, question(), 31) == "a"


def test_a_read_changes_nothing_however_late_it_comes():
    plane = plane_with(summary("a", (1, 1)))
    plane.hint(question(intent_id="x"), 0)
    before = list(plane.members(1)), plane.hint(question(), 1)
    for read in (plane.members, plane.consumption, lambda now_s: [plane.hint(question(), now_s)]):
        list(read(10_000))
    assert (list(plane.members(1)), plane.hint(question(), 1)) == before


def test_intents_are_bounded_and_the_oldest_go_first(monkeypatch):
    monkeypatch.setattr(limits, "INTENTS", 10)
    plane = plane_with(summary("a"))
    for number in range(50):
        plane.hint(question(intent_id=str(number)), 0)
    plane.tick(0)
    assert "with 9 open intents" in plane.hint(question(), 0).hint.reason


def test_with_no_room_it_names_the_least_backlogged_that_could_ever_hold_it():
    def full(name, node_cpu, pending):
        return summary(
            name, (1, 0), empty_shapes=(Shape(count=1, free=amounts(cpu=node_cpu)),), pending=amounts(cpu=pending)
        )

    plane = plane_with(full("busy", 16, 50), full("calm", 16, 10), full("small", 8, 0))
    assert [each.constellation for each in plane.hint(question(12), 0).queues] == ["calm", "busy"]


def test_silence_is_judged_on_the_planes_own_clock():
    plane = plane_with(summary("a", epoch=10**15, sequence=1))
    plane.register(summary("b", used=90, epoch=10**15 - 3600 * 10**6, sequence=1), 10)
    assert (hinted(plane, question(), 15), hinted(plane, question(), 16)) == ("a", "b")
    assert [member.health for member in plane.members(16)] == [Health.UNREACHABLE, Health.HEALTHY]


def test_a_plane_warms_up_and_answers_meanwhile():
    plane = plane_with(summary("a"))
    assert (plane.hint(question(), 1).warming_up, hinted(plane, question(), 1)) == (True, "a")
    assert not plane.hint(question(), 15).warming_up


def test_a_second_cluster_cannot_take_a_live_name_and_the_first_can_restart():
    plane = plane_with(summary("a", id="first", epoch=1, sequence=9))
    with pytest.raises(NameTaken):
        plane.register(summary("a", id="second", epoch=5, sequence=1), 1)
    with pytest.raises(NameTaken):
        plane.record(consumption("a", 9, id="second"), 1)
    plane.register(summary("a", used=7, id="first", epoch=2, sequence=1), 2)
    assert (next(plane.members(2)).summary.used["cpu"], totals(plane, 2)) == (7000, {})


@pytest.mark.parametrize("restored_id", ["same", "new"])
def test_a_lower_epoch_is_heard_once_the_old_entry_is_stale(restored_id):
    plane = plane_with(summary("a", id="same", epoch=9, sequence=9))
    plane.record(consumption("a", 9, id="same", epoch=9, sequence=9), 0)
    plane.register(summary("a", id="same", epoch=2, sequence=1), 14)
    assert next(plane.members(14)).age.total_seconds() == 14
    plane.record(consumption("a", 1, id=restored_id, epoch=2, sequence=2), 16)
    plane.register(summary("a", id=restored_id, epoch=2, sequence=2), 16)
    assert (next(plane.members(16)).summary.epoch, totals(plane, 16)) == (2, {"ml": 1})


def test_late_and_repeated_reports_do_no_harm_and_one_with_no_sequence_always_replaces():
    plane = plane_with()
    plane.record(consumption("b", 100), 0)
    for sequence in (7, 8, 7, 8):
        plane.record(consumption("a", sequence, sequence=sequence), 0)
    assert totals(plane) == {"ml": 108}
    plane.record(consumption("a", 1), 0)
    assert totals(plane) == {"ml": 101}


def test_a_budget_may_be_reached_but_not_passed_and_intents_count():
    plane = plane_with(summary("a"))
    plane.budgets = {"ml": amounts(cpu=10)}
    plane.record(consumption("a", 6), 0)
    assert hinted(plane, question(2, replicas=2, team="ml", intent_id="x")) == "a"
    answer = plane.hint(question("1m", team="ml"), 0)
    assert (answer.hint, answer.over_budget) == (None, True)
    assert answer.rejections[0].reason == "team ml would go over its budget for cpu: needs 0.001, with 10 of 10 used"
    assert hinted(plane, question(team="web")) == hinted(plane, question(team="ml", ignore_budget=True)) == "a"
    plane.register(summary("a", settled_intents=("x",)), 0)
    assert hinted(plane, question(4, team="ml")) == "a"


def test_a_silent_constellations_consumption_stays_flagged_until_it_is_forgotten():
    plane = plane_with(summary("a"))
    plane.budgets = {"ml": amounts(cpu=5)}
    plane.record(consumption("a", 6), 0)
    (team,) = plane.consumption(100)
    assert (team.over_budget, team.constellations[0].stale) == (True, True)
    plane.tick(3601)
    assert (totals(plane, 3601), list(plane.members(3601))) == ({"ml": 0}, [])


def test_a_last_report_removes_a_constellation_and_a_late_one_does_not_bring_it_back():
    plane = plane_with(summary("a", id="x", sequence=1))
    plane.record(consumption("a", 6, id="x", sequence=1), 0)
    plane.register(summary("a", id="x", sequence=3, retired=True), 1)
    plane.record(consumption("a", 6, id="x", sequence=2), 1)
    plane.register(summary("a", id="x", sequence=2), 1)
    assert (list(plane.members(1)), totals(plane, 1)) == ([], {})
    plane.register(summary("a", id="successor", sequence=1), 2)
    assert hinted(plane, question(), 2) == "a"


def test_the_number_of_constellations_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "CONSTELLATIONS", 1)
    with pytest.raises(Overloaded):
        plane_with(summary("a"), summary("a"), summary("b"))


def test_stopping_early_gives_the_order_of_a_full_sort_as_reports_come_and_go():
    rng, plane, latest = random.Random(1), plane_with(), {}
    for _ in range(1500):
        name, cpu, gpu, free = f"c{rng.randrange(30)}", rng.randrange(10), rng.randrange(10), rng.randrange(8)
        shapes = (Shape(count=1, free=amounts(cpu=free, gpu=1)),)
        fields = {"capacity": amounts(cpu=10, gpu=10), "used": amounts(cpu=cpu, gpu=gpu), "free_shapes": shapes}
        retired = rng.random() < 0.1
        plane.register(Summary(name=name, health=Health.HEALTHY, retired=retired, **fields), 0)
        latest[name] = cpu, gpu, 0 if retired else free

        needs, gpus = rng.randint(1, 7), rng.choice([None, 1])
        able = sorted((max(cpu, gpu * bool(gpus)), name) for name, (cpu, gpu, free) in latest.items() if free >= needs)
        answer = plane.hint(question(needs, gpu=gpus), 0)
        named = [each.constellation for each in (answer.hint, *answer.alternatives) if each]
        assert named == [name for _, name in able[:4]]
