"""A hint weighs the rules by which a cluster would admit and place the work, and names the one that is in the way."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from constellation.core.changes.nodes import JoinNode
from orbit_api import (
    AffinityTerm,
    Bounds,
    Consumption,
    Labels,
    LimitRange,
    Mission,
    Module,
    Need,
    Operator,
    Payload,
    Pool,
    Question,
    Requirement,
    Restart,
    Spread,
    Taint,
    Toleration,
)
from orbit_api.model.features import Feature
from orbit_api.model.node import Ability
from tests.fleet.core.test_plane import consumption, hinted, plane_with, summary
from tests.harness.making import Bench, amounts, mission, node, question, quota
from tests.orbit_api.reporting.test_summary import plane_over, summary_of


def reasons(plane, asked):
    return [each.reason for each in plane.hint(asked, 0).rejections]


def about(*missions):
    return Question.about(missions)


def test_four_replicas_with_one_to_a_zone_do_not_fit_in_three_zones():
    plane = plane_over(Bench(*(node(f"n{n}", labels={"zone": "abc"[n % 3]}) for n in range(9))))
    three, four = (mission(f"m{n}", replicas=n, spread=(Spread(key="zone", at_most=1),)) for n in (3, 4))
    assert hinted(plane, about(three, replace(three, name="other")))
    (rejection,) = plane.hint(about(four), 0).rejections
    assert (rejection.reason, rejection.nearest_miss) == (
        "too little room to spread over zone",
        "c: room for 3 of 4 replicas",
    )
    assert plane.hint(about(four), 0).queues == ()


def verdicts_on_spreading(seed):
    """For each of some Missions: how many rules it has, whether it is hinted, and whether it fits."""
    rng = random.Random(seed)
    nodes = [
        node(
            f"n{n}",
            rng.choice([1, 2, 5]),
            labels={key: rng.choice("abc") for key in ("zone", "kind") if rng.random() < 0.9},
            taints=(Taint("t"),) * (rng.random() < 0.1),
            cordoned=rng.random() < 0.1,
        )
        for n in range(rng.randint(2, 10))
    ]
    plane = plane_over(bench := Bench(*nodes))
    for _ in range(15):
        keys = rng.sample(["zone", "kind", "kubernetes.io/hostname"], rng.choice([1, 1, 2]))
        rules = tuple(Spread(key=key, **{rng.choice(["max_skew", "at_most"]): rng.randint(1, 2)}) for key in keys)
        selector = rng.choice([None, {"kind": "a"}])
        work = mission("m", replicas=rng.randint(1, 8), spread=rules, node_selector=selector)
        yield len(rules), bool(hinted(plane, about(work))), bench.fits_now(work)


def test_hints_agree_with_a_constellation_on_spreading():
    """Under two rules, whether all replicas are placed can rest on where the scheduler puts the first."""
    verdicts = Counter(each for seed in range(60) for each in verdicts_on_spreading(seed))
    assert verdicts[1, True, False] == verdicts[1, False, True] == 0
    assert min(verdicts[1, True, True], verdicts[1, False, False], verdicts[2, True, True]) > 50
    assert verdicts[2, True, False] <= 0.02 * verdicts[2, True, True]


def test_under_two_rules_both_hold():
    cells = [("a", "spot"), ("a", "reserved"), ("b", "spot")]
    plane = plane_over(Bench(*(node(f"{z}-{k}", 9, labels={"zone": z, "kind": k}) for z, k in cells)))
    rules = Spread(key="zone", at_most=3), Spread(key="kind", at_most=2)
    assert [bool(hinted(plane, about(mission("m", replicas=n, spread=rules)))) for n in (3, 5)] == [True, False]


def payloads(*each):
    parts = tuple(Payload(name=f"p{n}", requests=amounts(**fields)) for n, fields in enumerate(each))
    return Mission(name="m", team="ml", modules=(Module(payloads=parts),))


@pytest.mark.parametrize(
    ("policies", "work", "reason"),
    [
        ([quota("ml", memory="9Gi")], payloads({"cpu": 1}), "a quota needs its CPU or memory to be stated"),
        ([quota("ml", cpu=9)], payloads({"cpu": 1}, {}), "a quota needs its CPU or memory to be stated"),
        ([quota("ml", cpu=9)], payloads({"cpu": 0}), ""),
        ([quota("ml", cpu=9), LimitRange(team="ml", default_requests=amounts(cpu=2))], payloads({}, {}), ""),
        ([LimitRange(team="ml", default_requests=amounts(cpu=2))], payloads({}, {}, {}), "short of cpu"),
        ([LimitRange(team="web", default_requests=amounts(cpu=2))], payloads({}, {}, {}), ""),
        (
            [quota("ml", limits_cpu=3), LimitRange(team="ml", default_limits=amounts(cpu=2))],
            payloads({"cpu": 1}, {"cpu": 1}),
            "team ml is short of quota for limits.cpu",
        ),
        (
            [LimitRange(team="ml", payload=Bounds(max=amounts(cpu=2)))],
            payloads({"cpu": 3}),
            "a LimitRange would refuse it",
        ),
    ],
)
def test_quotas_and_limit_ranges_are_weighed_as_the_ledger_would(policies, work, reason):
    bench = Bench(node("n", 4), *policies)
    assert (reasons(plane_over(bench), about(work)), bench.fits_now(work)) == ([reason] * bool(reason), not reason)


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        (question(gpu=1), "only tainted nodes have room"),
        (question(node_selector={"pool": "gpu"}), "only tainted nodes"),
        (question(replicas=6), "only tainted nodes have room"),
        (question(gpu=2), "short of gpu"),
        (question(9, node_selector={"pool": "gpu"}), "short of cpu"),
        (question(node_selector={"pool": "none"}), "only nodes with other labels"),
        (question(gpu=1, gpu_models=("H100",)), "only nodes without that GPU model"),
    ],
)
def test_a_taint_is_named_only_when_it_is_the_reason(asked, reason):
    bench = Bench(node("plain"), node("g", gpu=1, labels={"pool": "gpu"}, taints=(Taint("nvidia.com/gpu"),)))
    (rejection,) = plane_over(bench).hint(asked, 0).rejections
    assert (rejection.reason, "nvidia.com/gpu:NoSchedule" in rejection.nearest_miss) == (reason, "tainted" in reason)


def test_where_the_cluster_adds_the_toleration_only_work_for_gpus_has_it():
    told = summary_of(Bench(node("g", gpu=1, taints=(Taint("nvidia.com/gpu", "present"),))))
    plane = plane_with(replace(told, tolerates_extended_resources=True, whole_gpus_only=True))
    assert [reasons(plane, each) for each in (question(gpu=1), question(), question(gpu=0.5))] == [
        [],
        ["only tainted nodes"],
        ["it gives only whole GPUs"],
    ]


def test_preferences_rank_in_their_order_and_rule_nothing_out():
    sites = {"cloud": (0, 8), "partner": (50, 8), "own": (90, 2)}
    plane = plane_with(*(summary(n, (1, free), used=u, labels=Labels(site=n)) for n, (u, free) in sites.items()))
    prefer = Requirement("site", values=("own",)), Requirement("site", Operator.NOT_IN, ("cloud",))
    assert [hinted(plane, question(cpu, prefer=prefer)) for cpu in (2, 3)] == ["own", "partner"]
    assert hinted(plane, question(selector_requirements=prefer[1:])) == "partner"


def test_a_cluster_that_can_grow_ranks_after_those_with_room_and_says_so():
    pool = Pool(name="p", count=2, free=amounts(cpu=8), labels=Labels(pool="p"), taints=(Taint("t"),))
    plane = plane_with(summary("grows", (1, 1), pools=(pool,)), summary("ready", (1, 4), used=90))
    tolerant = {"tolerations": (Toleration("t"),)}
    answer = plane.hint(question(4, **tolerant), 0)
    assert [(each.constellation, each.nodes_must_start) for each in (answer.hint, *answer.alternatives)] == [
        ("ready", False),
        ("grows", True),
    ]
    assert "nodes must start first" in answer.alternatives[0].reason
    assert hinted(plane, question(8)) is None
    asked = [question(8, node_selector={"pool": "p"}, intent_id=str(n), **tolerant) for n in range(3)]
    assert [hinted(plane, each) for each in asked] == ["grows", "grows", None]


def test_work_for_a_namespace_counts_against_the_budget_of_its_team():
    plane = plane_with()
    plane.budgets = {"ml": amounts(cpu=10)}
    plane.record(replace(consumption("k8s", 6), namespaces=Labels(training="ml")), 0)
    plane.register(summary("k8s"), 0)
    assert hinted(plane, question(3, team="training", intent_id="x")) == "k8s"
    assert [plane.hint(question(2, team=team), 0).over_budget for team in ("training", "ml", "web")] == [1, 1, 0]
    plane.record(Consumption(constellation="k8s"), 0)
    plane.register(summary("k8s"), 0)
    assert hinted(plane, question(20, team="training")) == "k8s"


def test_a_label_that_a_pool_does_not_list_is_not_taken_to_be_absent():
    plane = plane_with(
        summary("c", (1, 1), pools=(Pool(name="p", count=9, free=amounts(cpu=8), labels=Labels(a="b")),))
    )
    for key, expected in (("a", "c"), ("capacity-type", None)):
        not_spot = AffinityTerm((Requirement(key, Operator.NOT_IN, ("spot",)),))
        assert hinted(plane, about(mission("m", cpu=4, node_affinity=(not_spot,)))) == expected
    assert not hinted(plane, about(mission("m", cpu=4, replicas=2, spread=(Spread(key="zone", at_most=1),))))


def test_an_intent_that_spreads_over_running_nodes_takes_their_room_and_not_a_pools():
    pool = Pool(name="p", count=9, free=amounts(cpu=4), labels=Labels(zone="b"))
    plane = plane_with(replace(summary_of(Bench(node("n", 4, labels={"zone": "a"}))), pools=(pool,)))
    work = mission("m", cpu=2, replicas=2, spread=(Spread(key="zone", max_skew=1),))
    assert not plane.hint(Question.about([work], intent_id="x"), 0).hint.nodes_must_start
    assert plane.hint(question(2), 0).hint.nodes_must_start


def test_a_taint_is_not_named_when_another_module_fits_nowhere():
    plane = plane_over(Bench(node("n", 8, taints=(Taint("t"),))))
    modules = Need(needs=amounts(cpu=4)), Need(needs=amounts(memory="9Ti"), tolerations=(Toleration("t"),))
    assert reasons(plane, Question(modules=modules)) == ["short of memory"]


def test_work_for_a_label_that_no_node_has_is_not_told_that_it_could_wait():
    plane = plane_over(Bench(*(node(f"n{n}", 2, labels={"type": f"t{n}"}) for n in range(40))))
    asked = (
        question(2, replicas=1, node_selector={"type": kind}, intent_id=str(n))
        for n, kind in enumerate(["t1", "t1", "no"])
    )
    assert [len(plane.hint(each, 0).queues) for each in asked] == [0, 1, 0]


def test_a_namespace_and_its_team_share_one_quota_and_only_the_teams_budget():
    plane = plane_with()
    plane.budgets = {"training": amounts(cpu=1)}
    plane.record(Consumption(constellation="c", namespaces=Labels(training="ml")), 0)
    bench = Bench(node("n", 64), *(quota(team, cpu=4) for team in ("ml", "training")))
    plane.register(summary_of(bench), 0)
    assert hinted(plane, question(3, team="training", intent_id="x")) == "c"
    assert reasons(plane, question(3, team="ml")) == ["team ml is short of quota for requests.cpu"]


@pytest.mark.parametrize(
    ("feature", "fields"),
    [
        (Feature.IMAGES, {"payloads": (Payload(image="a"),)}),
        (Feature.OPTIONAL_IMAGES, {"payloads": (Payload(image="a", command=("b",)),)}),
        (Feature.PLAIN_COMMANDS, {"payloads": (Payload(command=("b",)),)}),
        (Feature.FILES, {"downloads": ("out",)}),
        (Feature.GANGS, {"gang": True}),
        (Feature.GPU_SHARES, {"gpu": "500m"}),
        (Feature.SERVICES, {"payloads": (Payload(image="a"),), "restart": Restart.ALWAYS}),
    ],
)
def test_no_hint_or_queue_names_a_cluster_that_cannot_run_the_work(feature, fields):
    silent = summary_of(Bench(node("n", gpu=1)))
    asked = about(mission("m", **{"restart": Restart.NEVER} | fields))
    assert hinted(plane_with(silent), asked)
    plane = plane_with(replace(silent, cannot_run=(feature,)))
    assert hinted(plane, about(mission("plain")))
    assert (reasons(plane, asked), plane.hint(asked, 0).queues) == ([f"it cannot run {feature}"], ())


def test_a_constellation_says_when_none_of_its_agents_runs_images():
    def cannot_run(*abilities, more=()):
        (bench := Bench(*more)).do(JoinNode(node("n", agent="x", abilities=abilities)))
        return set(summary_of(bench).cannot_run)

    assert cannot_run() == {Feature.IMAGES, Feature.OPTIONAL_IMAGES}
    assert cannot_run(Ability.IGNORES_IMAGES) == {Feature.IMAGES}
    assert cannot_run(Ability.IMAGES) == cannot_run(more=[node("declared")]) == set()
