import random
from collections import Counter
from dataclasses import replace

import pytest

from fleet.core.nodes.groups import NodeGroups
from fleet.core.steps import finished
from orbit_api import Arrival, Consumption, Labels, NameTaken, Need, Question, Shape
from tests.fleet.core.test_plane import consumption, hinted, plane_with, summary, totals
from tests.harness.making import amounts, question
from tests.orbit_api.reporting.test_summary import promised


def test_an_id_with_another_question_is_judged_afresh_at_the_same_cluster_first():
    plane = plane_with(summary("a", (1, 8)), summary("b", (1, 16), used=1))
    assert [hinted(plane, question(cpu, intent_id="x")) for cpu in (6, 9000, 8)] == ["a", None, "a"]
    assert promised(plane, question()) == 16
    assert hinted(plane, question(12, intent_id="x")) == "b"
    assert promised(plane, question()) == 8


def test_a_question_that_gets_no_hint_leaves_the_ids_earlier_intent_standing():
    plane = plane_with(summary("a", (1, 8)))
    assert [hinted(plane, question(cpu, intent_id="x")) for cpu in (6, 9000)] == ["a", None]
    assert promised(plane, question()) == 2


def test_an_id_belongs_to_its_team():
    plane = plane_with(summary("a", (1, 4)), summary("b", (1, 4), used=1))
    assert [hinted(plane, question(4, team=team, intent_id="1")) for team in "xyz"] == ["a", "b", None]
    plane.register(summary("a", (1, 4), settled_intents=("1",)), 0)
    assert promised(plane, question()) == 4
    assert hinted(plane, question(4)) == "a"


class Kubernetes:
    """A cluster with 30 CPUs, as its reporter tells of it."""

    def __init__(self):
        self.plane, self.counts, self.sequence = plane_with(), {}, 0
        self.report()

    def report(self, namespace="default", cpu=1, pods=0, intent_id=""):
        self.counts[namespace, cpu, intent_id] = self.counts.get((namespace, cpu, intent_id), 0) + pods
        arrivals = tuple(
            Arrival(namespace=n, requests=amounts(cpu=cpu, memory="1Gi"), intent_id=i, count=count)
            for (n, cpu, i), count in self.counts.items()
            if count
        )
        self.sequence += 1
        numbered = {"epoch": 1, "sequence": self.sequence}
        report = Consumption(constellation="k", arrivals=arrivals, namespaces=Labels(training="ml"), **numbered)
        self.plane.record(report, 0)
        self.plane.register(summary("k", (1, 30 - sum(key[1] * n for key, n in self.counts.items())), **numbered), 0)
        return promised(self.plane, question())


def test_pods_settle_intents_of_their_team_and_size_one_replica_at_a_time():
    cluster = Kubernetes()
    assert hinted(cluster.plane, question(2, replicas=3, team="ml", intent_id="x"))
    assert cluster.report("web", cpu=2, pods=1) == 22
    assert cluster.report("training", cpu=1, pods=1) == 21
    assert [cluster.report("training", cpu=2, pods=n) for n in (1, 0, 2, 1)] == [21, 21, 21, 19]


def test_pods_from_before_an_intent_do_not_settle_it():
    cluster = Kubernetes()
    cluster.report(pods=5)
    assert hinted(cluster.plane, question(intent_id="x"))
    assert cluster.report() == 24


def test_an_annotation_settles_its_own_intent_whatever_the_pods_size():
    cluster = Kubernetes()
    assert all(hinted(cluster.plane, question(2, intent_id=each)) for each in ("x", "y/0a1b"))
    assert cluster.report(cpu=2, pods=1, intent_id="lapsed") == 24
    assert cluster.report("web", cpu=2, pods=1, intent_id="x") == 22
    assert cluster.report(cpu=3, pods=1, intent_id="y") == 21


@pytest.mark.parametrize("seed", range(20))
def test_intents_that_come_and_go_leave_all_of_the_room_and_never_more(seed):
    rng = random.Random(seed)
    shapes = (Shape(count=rng.randint(1, 9), free=amounts(cpu=rng.randint(2, 9), gpu=2)) for _ in range(5))
    plane = plane_with(told := replace(summary("a"), free_shapes=tuple(shapes)))
    probes = question("500m"), question(None, gpu=0.1)
    whole, held = [promised(plane, each) for each in probes], {}
    for number in range(60):
        asked = question(rng.choice([0.5, 1, 2]), gpu=rng.choice([None, 0.3, 1]), replicas=rng.choice([1, 1, 7]))
        if hinted(plane, replace(asked, intent_id=str(number))):
            held[str(number)] = asked.needs.times(asked.replicas)
        settled = tuple(each for each in list(held) if rng.random() < 0.2 and held.pop(each))
        plane.register(replace(told, settled_intents=settled), 0)
        taken = [sum(each.get(name, 0) for each in held.values()) // n for name, n in (("cpu", 500), ("gpu", 100))]
        assert [promised(plane, each) + n for each, n in zip(probes, taken, strict=True)] == whole


def test_a_report_with_the_same_room_places_no_intent_again_and_another_places_alike_ones_together(monkeypatch):
    plane, takes, take = plane_with(summary("a", (100, 64))), [], NodeGroups.take
    for number in range(300):
        plane.hint(question(1 + number % 3, intent_id=str(number)), 0)
    plane.hint(question(), 0)
    monkeypatch.setattr(NodeGroups, "take", lambda *given, **named: takes.append(1) or take(*given, **named))
    for nodes, expected in ((100, 0), (99, 3)):
        plane.register(summary("a", (nodes, 64)), 0)
        assert (promised(plane, question()), len(takes)) == (nodes * 64 - 600, expected)


def test_a_module_that_fits_nowhere_rules_out_each_cluster_without_placing_the_others(monkeypatch):
    plane, takes, take = (
        plane_with(
            *(summary(f"c{n}", (50, 8), empty_shapes=(Shape(count=50, free=amounts(cpu=8)),)) for n in range(100))
        ),
        [],
        NodeGroups.take,
    )
    monkeypatch.setattr(NodeGroups, "take", lambda *given, **named: takes.append(1) or take(*given, **named))
    modules = (*(Need(needs=amounts(cpu=f"{1000 + n}m")) for n in range(50)), Need(node_selector=Labels(no="ne")))
    assert not plane.hint(Question(modules=modules), 0).hint
    assert len(takes) == 50  # Those of the first cluster.


def test_a_search_that_pauses_sees_intents_that_came_meanwhile_and_one_that_is_closed_changes_nothing():
    plane = plane_with(summary("a", (1, 8)))
    assert hinted(plane, question(2, intent_id="x"))
    next(dropped := plane.hint_in_steps(question(3, intent_id="x"), 0))
    dropped.close()
    assert promised(plane, question()) == 6
    next(paused := plane.hint_in_steps(question(4, intent_id="slow"), 0))
    assert hinted(plane, question(4, intent_id="quick"))
    assert finished(paused).hint is None


def in_step(searches):
    """The answers of searches that each take one step in turn."""
    answers, left = [], dict.fromkeys(searches)
    while left:
        for search in list(left):
            try:
                next(search)
            except StopIteration as stop:
                answers.append(stop.value)
                del left[search]
    return answers


@pytest.mark.parametrize("explain", [False, True])
def test_a_burst_of_searches_that_all_pause_gets_all_of_the_room_and_no_more(explain):
    plane = plane_with(*(summary(f"c{n}", (1, 8)) for n in range(10)))
    asked = (replace(question(4, intent_id=str(n)), explain=explain) for n in range(30))
    answers = in_step([plane.hint_in_steps(each, 0) for each in asked])
    assert Counter(each.hint.constellation for each in answers if each.hint) == {f"c{n}": 2 for n in range(10)}


def test_an_intent_keeps_its_room_and_budget_from_others_while_its_id_is_judged_afresh():
    plane = plane_with(summary("a", (1, 8)))
    plane.budgets = {"ml": amounts(cpu=8)}
    assert hinted(plane, question(6, team="ml", intent_id="x"))
    afresh = plane.hint_in_steps(question(8, team="ml", intent_id="x"), 0)
    for _ in afresh:
        assert not hinted(plane, question(3))
        assert plane.hint(question(3, team="ml"), 0).over_budget
    assert promised(plane, question()) == 0


def test_an_id_that_a_cluster_goes_on_listing_settles_only_once():
    plane = plane_with(summary("a", (1, 8)))
    for cpu, left in ((2, 8), (3, 5)):
        assert hinted(plane, question(cpu, intent_id="x"))
        plane.register(summary("a", (1, 8), settled_intents=("x",)), 0)
        assert promised(plane, question()) == left


def test_an_intent_whose_room_has_gone_takes_what_another_gives_back():
    plane = plane_with(summary("a", (1, 9)))
    assert all(hinted(plane, question(cpu, intent_id=str(cpu))) for cpu in (5, 4))
    plane.register(summary("a", (1, 6)), 0)
    assert promised(plane, question()) == 1
    plane.register(summary("a", (1, 6), settled_intents=("5",)), 0)
    assert promised(plane, question()) == 2


def test_one_cluster_under_two_names_counts_once_and_may_be_renamed():
    plane = plane_with(summary("first", id="same"), summary("second"))
    plane.record(consumption("first", 5, id="same"), 0)
    with pytest.raises(NameTaken, match="already reporting as first"):
        plane.record(consumption("second", 5, id="same"), 1)
    plane.tick(1)
    assert (totals(plane), list(plane.names)) == ({"ml": 5}, ["first"])
    plane.record(consumption("second", 5, id="same"), 16)
    plane.register(summary("second", id="same"), 16)
    assert (totals(plane, 16), list(plane.names)) == ({"ml": 5}, ["second"])
