import random
from collections import Counter

import pytest

from constellation.core.changes.missions import DeleteMission
from constellation.core.changes.nodes import Cordon, DeleteNode, Drain, JoinNode
from constellation.core.scheduler.placement.policies.catalogue import POLICIES
from orbit_api import (
    AffinityTerm,
    Mission,
    Module,
    Node,
    Operator,
    Requirement,
    Spread,
    Taint,
    TaintEffect,
    Toleration,
    read_files,
)
from orbit_api.client.files.tables import Table
from orbit_api.model.keys import MissionKey
from orbit_api.model.secrets import EnvSource
from orbit_api.rules.constraints import Ability
from tests.harness.making import Bench, amounts, mission, node, quota, task

ZONE = "topology.kubernetes.io/zone"
every_policy = pytest.mark.parametrize("policy", POLICIES)


@pytest.mark.parametrize(("policy", "chosen"), [("first-fit", "middle"), ("best-fit", "small"), ("spread", "large")])
def test_each_plain_policy_takes_its_own_node(policy, chosen):
    bench = Bench(node("middle", 8), node("large", 16), node("small", 2), mission("web"), policy=policy)
    assert bench.nodes_of("web") == [chosen]


@every_policy
def test_shares_go_on_one_device_and_whole_devices_must_be_idle(policy):
    bench = Bench(node("n", gpu=3), policy=policy)
    for work in (
        mission("a", gpu=0.6),
        mission("b", gpu=0.6),
        mission("two", gpu=2),
        mission("one", gpu=1),
        mission("c", gpu=0.5),
    ):
        bench.put(work)
    assert sorted(bench.capsules(name)[0].gpus for name in ("a", "b", "one")) == [(0,), (1,), (2,)]
    assert bench.reason("c") == "0 of 1 nodes fit: 1 short of gpu (needs 0.5, most free 0.4)"
    assert bench.nodes_of("two") == [""]


def test_only_an_allowed_gpu_model_is_used():
    bench = Bench(node("t4", gpu=1, gpu_model="T4"), node("a10", gpu=1, gpu_model="A10"))
    bench.put(mission("web", gpu=1, gpu_models=("A10", "V100"), replicas=2))
    assert bench.nodes_of("web") == ["", "a10"]
    assert "1 without that GPU model" in bench.reason("web")


def test_pod_slots_and_named_resources_run_out_too():
    fpga = Node(name="f", capacity=amounts(pods=3, **{"example.com/fpga": 1}))
    wants_fpga = Mission(name="fpga", modules=(Module(replicas=2, requests=amounts(**{"example.com/fpga": 1})),))
    bench = Bench(fpga, wants_fpga)
    bench.put(mission("tiny", 0, replicas=3))
    assert (bench.nodes_of("fpga"), bench.nodes_of("tiny")) == (["", "f"], ["", "f", "f"])
    assert "short of pods (needs 1, most free 0)" in bench.reason("tiny")


def test_a_pending_capsule_says_why_in_one_tallied_line():
    plain = [node(f"n{number}", cpu=2.5 if number else 1) for number in range(31)]
    tainted = [node(f"t{number}", cpu=8, taints=(Taint("gpu"),)) for number in range(9)]
    bench = Bench(*plain, *tainted, mission("web", 4))
    assert bench.reason("web") == "0 of 40 nodes fit: 31 short of cpu (needs 4, most free 2.5), 9 tainted"
    assert Bench(mission("web")).reason("web") == "0 of 0 nodes fit: the Constellation has no nodes"


def test_other_work_goes_past_and_pending_work_is_tried_again_when_room_appears():
    bench = Bench(node("a", 4), mission("first", 3))
    bench.put_all(mission("big", 4, replicas=3), mission("small", 1))
    assert (bench.nodes_of("big"), bench.nodes_of("small")) == (["", "", ""], ["a"])
    bench.put(node("b", 4))
    bench.put(node("c", 4, cordoned=True))
    assert bench.nodes_of("big") == ["", "", "b"]
    bench.do(Cordon("c", cordoned=False))
    bench.do(DeleteMission(MissionKey("default", "first")))
    bench.do(DeleteMission(MissionKey("default", "small")))
    assert bench.nodes_of("big") == ["a", "b", "c"]


def test_across_batches_the_oldest_of_a_priority_goes_first():
    bench = Bench()
    for work in (mission("old", 2), mission("larger", 4), mission("alike", 2), mission("urgent", 2, priority=1)):
        bench.put(work)
    bench.put(node("n", 4))
    assert [name for name in ("old", "larger", "alike", "urgent") if bench.nodes_of(name) == ["n"]] == ["old", "urgent"]


@pytest.mark.parametrize(
    ("requirement", "nodes"),
    [
        (Requirement("size", Operator.IN, ("1", "9")), ["one"]),
        (Requirement("size", Operator.NOT_IN, ("1",)), ["bare", "five"]),
        (Requirement("size", Operator.EXISTS), ["five", "one"]),
        (Requirement("size", Operator.DOES_NOT_EXIST), ["bare"]),
        (Requirement("size", Operator.GT, ("1",)), ["five"]),
        (Requirement("size", Operator.LT, ("5",)), ["one"]),
        (Requirement("kubernetes.io/hostname", Operator.IN, ("bare",)), ["bare"]),
    ],
)
def test_node_affinity(requirement, nodes):
    bench = Bench(node("bare"), node("one", labels={"size": "1"}), node("five", labels={"size": "5"}))
    bench.put(
        mission(
            "web",
            4,
            replicas=3,
            node_affinity=(AffinityTerm((requirement,)),),
            node_selector={"kubernetes.io/os": "linux"},
        )
    )
    assert list(filter(None, bench.nodes_of("web"))) == nodes


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        (Toleration("use", value="ml"), True),
        (Toleration("use", value="web"), False),
        (Toleration("use", Operator.EXISTS, effect=TaintEffect.NO_EXECUTE), False),
        (Toleration(operator=Operator.EXISTS), True),
    ],
)
def test_tolerations(toleration, tolerated):
    bench = Bench(node("n", taints=(Taint("use", "ml"),)), mission("web", tolerations=(toleration,)))
    assert bench.nodes_of("web") == ["n" if tolerated else ""]


def test_prefer_no_schedule_is_the_last_resort_and_no_execute_evicts():
    bench = Bench(
        node("shy", taints=(Taint("t", effect=TaintEffect.PREFER_NO_SCHEDULE),)), node("plain"), mission("web", 3)
    )
    assert bench.nodes_of("web") == ["plain"]
    bench.put(node("plain", taints=(Taint("t", effect=TaintEffect.NO_EXECUTE),)))
    assert bench.nodes_of("web") == ["shy"]


@every_policy
def test_replicas_spread_over_zones_and_nodes(policy):
    nodes = [node(f"{zone}{number}", 16, labels={ZONE: zone}) for zone in "abc" for number in (1, 2)]
    bench = Bench(*nodes, node("zoneless", 16), policy=policy)
    bench.put(mission("web", replicas=6, spread=(Spread(key=ZONE), Spread(required=False))))
    assert bench.nodes_of("web") == ["a1", "a2", "b1", "b2", "c1", "c2"]


def test_a_required_spread_leaves_replicas_pending_and_a_preferred_one_does_not():
    bench = Bench(node("big", 16), node("small", 1))
    bench.put(mission("skew", replicas=5, spread=(Spread(),)))
    bench.put(mission("apart", 0, replicas=3, spread=(Spread(at_most=1),)))
    bench.put(mission("soft", replicas=3, spread=(Spread(required=False),)))
    assert bench.nodes_of("skew") == ["", "", "big", "big", "small"]
    assert bench.nodes_of("apart") == ["", "big", "small"]
    assert bench.nodes_of("soft") == ["big"] * 3
    assert bench.reason("apart") == "0 of 2 nodes fit: 2 crowded by its own replicas"


@every_policy
def test_capsules_with_no_requests_go_by_count_except_under_first_fit(policy):
    bench = Bench(node("a", 2), node("b", 8), node("c", 64), mission("idle", 0, replicas=9), policy=policy)
    assert Counter(bench.nodes_of("idle")) == ({"a": 9} if policy == "first-fit" else {"a": 3, "b": 3, "c": 3})


def test_a_per_node_module_follows_the_eligible_nodes():
    bench = Bench(node("a"), node("tainted", taints=(Taint("t"),)), mission("agent", per_node=True))
    bench.put(mission("greedy", 4))
    bench.put(node("b", cordoned=True))
    bench.put(node("c"))
    assert (bench.nodes_of("agent"), bench.nodes_of("greedy")) == (["a", "b", "c"], [""])
    bench.do(DeleteNode("a"))
    assert bench.nodes_of("agent") == ["b", "c"]


def test_a_per_node_module_is_held_to_quota_until_that_is_raised():
    bench = Bench(node("a"), quota(cpu=1), mission("agent", per_node=True))
    bench.put(node("b"))
    assert bench.nodes_of("agent") == ["a"]
    bench.put(quota(cpu=2))
    assert bench.nodes_of("agent") == ["a", "b"]


def test_drain_moves_all_but_what_is_tied_to_the_node():
    bench = Bench(node("a", 8), mission("web", 2, replicas=3), mission("agent", per_node=True))
    bench.put(node("b", 5))
    bench.do(Drain("a"))
    assert (bench.nodes_of("web"), bench.nodes_of("agent")) == (["", "b", "b"], ["a", "b"])
    assert (
        bench.reason("web")
        == "0 of 2 nodes fit: 1 cordoned, 1 short of cpu (needs 2, most free 0) (node a was drained)"
    )


def test_the_default_policy_orders_a_batch_so_that_all_18_fit(data):
    folder = data / "requests-model"
    nodes, work = (
        read_files(folder / "nodes.csv", table=Table.NODES).specs,
        read_files(folder / "declared-100.csv").specs,
    )
    assert Bench(*nodes, *work).state.used["pods"] == 18
    assert Bench(*nodes, *work, policy="first-fit").state.used["pods"] == 17


def test_pack_keeps_gpus_usable_where_best_fit_strands_them():
    def gpus_used(policy):
        bench = Bench(node("gpus", 8, gpu=2), node("plain", 32), node("huge", 64, gpu=2, cordoned=True), policy=policy)
        bench.put(node("plain", 64))
        for work in (mission("train", 4, gpu=1), mission("batch", 4), mission("again", 4, gpu=1)):
            bench.put(work)
        return bench.state.used["gpu"]

    assert (gpus_used("pack"), gpus_used("best-fit")) == (2000, 1000)


@pytest.mark.parametrize("shapes", [4, 30, 1000])
def test_pack_does_no_worse_than_best_fit_without_gpus(shapes):
    def allocated(policy, seed):
        rng = random.Random(seed)
        sizes = [(f"{rng.randint(100, 6000)}m", f"{rng.randint(128, 24000)}Mi") for _ in range(shapes)]
        bench = Bench(
            *(node(f"n{n}", rng.choice([8, 16, 32]), rng.choice(["32Gi", "128Gi"])) for n in range(30)), policy=policy
        )
        for number, (cpu, memory) in enumerate(rng.choices(sizes, k=260)):
            bench.put(mission(f"m{number}", cpu, memory=memory))
        return sum(bench.state.used[name] / bench.state.capacity[name] for name in ("cpu", "memory"))

    assert sum(allocated("pack", seed) for seed in range(3)) >= sum(allocated("best-fit", seed) for seed in range(3))


def test_under_one_account_work_that_holds_a_secret_has_no_other_team_beside_it():
    secret = {"payload": {"env_from": (EnvSource(secret="s"),)}}
    bench = Bench()
    bench.do(JoinNode(node("shared", 8, agent="x", abilities=(Ability.SHARED_ACCOUNT,))))
    bench.put(task("first", team="b"))
    bench.put_all(task("plain", team="a"), task("holder", team="a", **secret))
    assert (bench.running(), "share a Unix account" in bench.reason("holder")) == (["first", "plain"], True)
    assert bench.finish("first") == ["holder"]
    bench.put(task("later", team="b"))
    assert bench.finish("holder") == ["later"]
