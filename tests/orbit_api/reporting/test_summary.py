import random
from collections import Counter
from dataclasses import replace

import pytest

from benchmarks import trace
from fleet.core.plane import Plane, PlaneTiming
from orbit_api import (
    AffinityTerm,
    Health,
    Labels,
    Node,
    Operator,
    Proposal,
    Question,
    Requirement,
    Resources,
    Standing,
    Taint,
    Toleration,
    wire,
)
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.summary import consumption_of, summarise
from orbit_api.v1 import fleet_pb2
from tests.harness.making import Bench, amounts, mission, node, question, quota


def summary_of(bench):
    return summarise(bench.read.inventory(), Identity(name="c"), 1)


def plane_over(bench):
    """A plane that has heard the summary as the wire carries it."""
    message = wire.encode(summary_of(bench), fleet_pb2.Summary)
    assert message.ByteSize() < 64 * 1024
    plane = Plane(PlaneTiming(), 0)
    plane.register(wire.decode(type(summary_of(Bench())), message), 0)
    return plane


def promised(plane, asked):
    """The most replicas for which there is a hint."""
    low, high = 0, 1_000_000
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if plane.hint(replace(asked, replicas=middle), 0).hint else (low, middle - 1)
    return low


def held(bench, asked):
    state = bench.state
    return sum(
        state.rooms[name].copies(asked.demand) for name, each in state.nodes.items() if not each.objection(asked)
    )


def varied_cluster(rng, size):
    nodes = [
        node(
            f"n{number}",
            f"{rng.randint(1000, 64000)}m",
            f"{rng.randint(4096, 262144)}Mi",
            *rng.choice([(None, 110), (None, 4), (2, 110), (8, 110)]),
            labels={"zone": rng.choice("abc"), "rack": str(number // 3)},
            taints=rng.choice([(), (), (Taint("spot"),)]),
            gpu_model=rng.choice(["T4", "A10"]),
            cordoned=rng.random() < 0.05,
        )
        for number in range(size)
    ]
    work = [mission(f"m{n}", rng.randint(1, 4), gpu=rng.choice([None, 0.3, 0.45, 0.8, 1])) for n in range(size * 2)]
    return Bench(*nodes, *work, policy="spread")


def varied_question(rng):
    key, operator = rng.choice(["zone", "rack", "absent"]), rng.choice([Operator.IN, Operator.NOT_IN])
    return question(
        rng.choice([0, 0.5, 4, 30]),
        rng.choice([None, "2Gi", "100Gi"]),
        rng.choice([None, None, 0.2, 0.5, 1, 4]),
        gpu_models=rng.choice([(), ("T4",)]),
        tolerations=rng.choice([(), (Toleration("spot", Operator.EXISTS),)]),
        node_affinity=rng.choice([(), (AffinityTerm((Requirement(key, operator, ("a", "1")),)),)]),
    )


@pytest.mark.parametrize(("seed", "size"), list(enumerate([5, 64, 65, 90, 200, 200, 500])))
def test_a_summary_never_promises_more_replicas_than_the_nodes_hold(seed, size):
    rng = random.Random(seed)
    bench = varied_cluster(rng, size)
    plane = plane_over(bench)
    counts = [(promised(plane, asked), held(bench, asked)) for asked in (varied_question(rng) for _ in range(30))]
    assert all(told <= true for told, true in counts)
    assert any(told for told, _ in counts)
    if size <= 64:
        assert all(told == true for told, true in counts)


def test_a_large_varied_cluster_shows_every_single_fit_and_nearly_all_of_its_room():
    rng = random.Random(1)
    sizes = [(rng.randint(2000, 64000), rng.randint(8192, 262144)) for _ in range(5000)]
    bench = Bench(*(node(f"n{n}", f"{cpu}m", f"{memory}Mi") for n, (cpu, memory) in enumerate(sizes)))
    plane = plane_over(bench)
    assert sum(shape.count for shape in summary_of(bench).free_shapes) == 5000
    for cpu, memory in sorted(sizes, key=lambda size: -size[0] * 4 - size[1])[:50] + sorted(sizes)[-20:]:
        assert plane.hint(question(f"{cpu}m", f"{memory}Mi"), 0).hint
    for asked in (question(1, "4Gi"), question(2, "1Gi"), question("500m", "8Gi")):
        assert promised(plane, asked) >= 0.83 * held(bench, asked)


def test_the_trace_half_loaded_shows_nearly_all_of_its_room(data):
    bench = Bench(*trace.gpu_nodes(), *trace.pods("default")[:4500], policy="spread")
    plane = plane_over(bench)
    for module, _ in Counter(each.modules[0] for each in trace.pods("default")).most_common(8):
        asked = Question(needs=module.requests)
        assert 0.85 * held(bench, asked) <= promised(plane, asked) <= held(bench, asked)


def test_labels_unique_to_a_node_are_left_out_and_said_to_be():
    bench = Bench(*(node(f"n{n}", labels={"zone": "abc"[n % 3], "serial": f"{n:060}"}) for n in range(3000)))
    summary, plane = summary_of(bench), plane_over(bench)
    assert (len(summary.node_classes), len(summary.free_shapes)) == (3, 3)
    assert summary.omitted_labels == ("kubernetes.io/hostname", "serial")
    assert promised(plane, question(4, node_selector={"zone": "a"})) == 1000
    answer = plane.hint(question(node_selector={"kubernetes.io/hostname": "n7"}), 0)
    assert answer.rejections[0].reason == "cannot tell: the node label kubernetes.io/hostname is not in the summary"
    assert [each.constellation for each in answer.queues] == ["c"]


def test_a_summary_stays_small_whatever_the_cluster_is_like():
    def awkward(number):
        kinds = {f"example.com/{'k' * 200}{kind}": number + 1 for kind in range(40)}
        labels = Labels({f"{'l' * 200}{key}": "v" * 200 for key in range(40)})
        taints = (Taint(f"{'t' * 200}{number % 90}"),)
        return Node(name=f"n{number}", capacity=Resources(kinds | amounts(cpu=4)), labels=labels, taints=taints)

    bench = Bench(*map(awkward, range(300)), *(quota(f"team-{number}", cpu=number) for number in range(3000)))
    bench.apply([Proposal(mission(f"m{number}", 9), intent_id=f"{number:0128}") for number in range(3000)])
    bench.settle()
    assert plane_over(bench).hint(question(tolerations=(Toleration(operator=Operator.EXISTS),)), 0).hint
    assert summary_of(bench).quotas[0].team == "team-0"


def test_cordoned_and_unready_nodes_give_no_room_and_tainted_ones_only_to_who_tolerates():
    bench = Bench(node("a", cordoned=True), node("b", ready=False), node("c", taints=(Taint("t"),)), node("d"))
    plane = plane_over(bench)
    assert promised(plane, question(1)) == 4
    assert promised(plane, question(1, tolerations=(Toleration("t"),))) == 8
    assert summary_of(bench).capacity["cpu"] == 8000


def test_free_cpu_is_no_room_without_a_pod_slot():
    answer = plane_over(Bench(node("n", 32), mission("idle", 0, replicas=110))).hint(question(1), 0)
    assert not answer.hint
    assert "pods" in answer.rejections[0].reason


def test_two_devices_with_four_tenths_free_have_no_room_for_a_half():
    plane = plane_over(Bench(node("n", gpu=2), mission("m", gpu=0.6, replicas=2)))
    assert (promised(plane, question(gpu=0.5)), promised(plane, question(gpu=0.4))) == (0, 2)


def test_a_quota_that_would_refuse_is_named():
    bench = Bench(node("n", 64), quota("ml", limits_cpu=30), mission("m", team="ml", limits={"cpu": 29.5}))
    plane = plane_over(bench)
    (rejection,) = plane.hint(question("100m", team="ml", limits={"cpu": 1}), 0).rejections
    assert (rejection.reason, rejection.nearest_miss) == (
        "team ml is short of quota for limits.cpu",
        "c: needs limits.cpu 1, with 0.5 left",
    )
    assert plane.hint(question("100m", team="ml", limits={"cpu": 0.5}, intent_id="a"), 0).hint
    assert not plane.hint(question("100m", team="ml", limits={"cpu": 0.5}), 0).hint
    assert plane.hint(question("100m", team="web", limits={"cpu": 1}), 0).hint


def test_consumption_counts_pending_work_and_the_summary_tells_of_it():
    bench = Bench(node("n"), mission("web", 3, team="shop", replicas=2))
    (team,) = consumption_of(bench.read.inventory(), Identity(name="c"), 1).teams
    assert (team.team, team.amount) == ("shop", amounts(cpu=6, pods=2))
    assert summary_of(bench).used == summary_of(bench).pending == amounts(cpu=3, pods=1)


def test_an_intent_is_listed_once_its_work_is_placed_or_refused():
    bench = Bench(node("n"))
    bench.apply(
        [Proposal(mission("a"), intent_id="placed"), Proposal(mission("b", 9), intent_id="refused", only_if_fits=True)]
    )
    assert summary_of(bench).settled_intents == ("refused",)
    bench.settle()
    assert summary_of(bench).settled_intents == ("placed", "refused")


def test_maintenance_or_too_many_unready_nodes_make_it_degraded():
    bench = Bench(node("a"), node("b", ready=False))
    assert summary_of(bench).health is Health.HEALTHY
    bench.put(node("c", ready=False))
    assert (summary_of(bench).health, summary_of(bench).health_reason) == (
        Health.DEGRADED,
        "2 of 3 nodes are not ready",
    )
    bench.set_standing(Standing(maintenance="new switches"))
    assert summary_of(bench).health_reason == "maintenance: new switches"
