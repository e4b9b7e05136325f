"""Waiting replicas are stored as counts. Nothing that a client sees may show that."""

import random
from collections import Counter
from dataclasses import replace

import pytest
from msgspec import structs

from constellation.core.ledger.records import StoredCapsule, Write
from constellation.core.queries.listing import Selection
from orbit_api import Kind, Mission, Proposal, Ref, Restart, Spread
from orbit_api.primitives import limits
from tests.harness.invariants import charges, check_ledger, stored_part
from tests.harness.making import (
    Bench,
    all_capsules,
    entries_of,
    job,
    key,
    mission,
    module,
    node,
    quota,
    take_snapshot,
    work,
)
from tests.harness.pretend import PretendCluster


def with_a_record_for_each(cluster):
    """From now on its ledger stores each replica by itself."""

    def expanded(decision, *arguments, **terms):
        writes = [
            Write(record, each.deleted)
            for each in decision.writes
            for record in (each.record.singles() if type(each.record) is StoredCapsule else [each.record])
        ]
        commit(structs.replace(decision, writes=writes), *arguments, **terms)

    commit, cluster.ledger._commit = cluster.ledger._commit, expanded
    return cluster


def random_mission(name, rng):
    kind = rng.choice(["service", "service", "job", "completions", "array", "gang", "spread", "two"])
    fields = {
        "job": {"restart": Restart.NEVER},
        "completions": {"restart": Restart.NEVER, "completions": rng.choice([4, 15])},
        "array": {"restart": Restart.NEVER, "array": rng.choice(["0-40", "0-5,9-20", "3-30:3"])},
        "gang": {"gang": True},
        "spread": {"spread": (Spread(),)},
    }.get(kind, {})
    own = {"team": "a", "priority": rng.choice([0, 0, 5]), "user": rng.choice("uv"), "held": rng.random() < 0.1}
    made = work(name, rng.choice("xxy"), cpu=rng.choice([1, 1, 2]), replicas=rng.randint(0, 12), **own, **fields)
    if kind == "two":
        return replace(made, modules=(made.modules[0], replace(made.modules[0], name="second", replicas=5)))
    return made


def operate(cluster, rng):
    own, machine = key(f"m{rng.randrange(4)}", "a"), f"n{rng.randrange(3)}"
    codes = [rng.choice([None, None, 0, 0, 1]) for _ in range(5)]
    cluster.end_runs(
        lambda c: codes[int(c.slot) % 5] if cluster.state.module_of(cluster.state.capsule(c.key)).is_job else None
    )
    spec, replicas, tasks = random_mission(own.name, rng), rng.randint(0, 14), rng.getrandbits(20)
    indexes = each.modules[0].indexes if (each := cluster.state.missions.get(own)) else 0
    actions = [
        *[lambda: cluster.apply([Proposal(spec)])] * 4,
        *[lambda: cluster.scale(own, "main", replicas)] * 3,
        lambda: cluster.cancel(own),
        lambda: cluster.cancel(own, tasks=tasks & indexes),
        lambda: cluster.retry(own),
        lambda: cluster.hold(own),
        lambda: cluster.release(own),
        lambda: cluster.delete(Ref(Kind.MISSION, own.name, "a")),
        lambda: cluster.drain(machine, evict_jobs=True),
        lambda: cluster.cordon(machine, False),
    ]
    outcome = rng.choice(actions)()
    cluster.run_for(rng.choice([0, 0.5, 2]))
    return outcome


def seen_by_clients(cluster, since):
    commits = (cluster.read.commit_after(index) for index in range(since, cluster.read.index))
    listed = take_snapshot(cluster, Selection(), cluster.now_s)
    queued = [replace(each, estimated_start=None) for each in cluster.queue()]
    capsules = sorted(listed.capsules, key=lambda each: each.key)
    return replace(listed, capsules=()), capsules, queued, [Counter(each) for each in commits]


@pytest.mark.parametrize("seed", range(30))
def test_listings_watches_and_the_queue_are_as_with_a_record_for_each_replica(seed):
    counted, plain = (PretendCluster(3, cpu=4, policy="first-fit") for _ in range(2))
    dice, had_counts = [random.Random(seed) for _ in range(2)], 0
    for cluster in (counted, with_a_record_for_each(plain)):
        cluster.put(quota("a", pods=40, requests_cpu=1000))
        cluster.stops_at_s = lambda run: run.ended.ended_s + 1
    for _ in range(40):
        since, charged = counted.read.index, charges(counted.state)
        assert operate(counted, dice[0]) == operate(plain, dice[1])
        for mine, theirs in zip(seen_by_clients(counted, since), seen_by_clients(plain, since), strict=True):
            assert mine == theirs
        check_ledger(counted.state, charged)
        had_counts += bool(counted.state.counted)
    assert stored_part(counted.stored()) == stored_part(counted.ledger)
    assert (had_counts > 0, plain.state.counted) == (True, {})


def test_the_widest_mission_costs_a_few_writes_to_make_scale_hold_cancel_retry_and_delete():
    bench, most = Bench(node("n", 3)), limits.CAPSULES_PER_MISSION
    entries = entries_of(bench)
    bench.put(job("wide", replicas=most))
    assert (bench.state.pending["pods"], bench.state.charged["default"]["pods"]) == (most - 3, most)
    for change in (
        lambda: bench.scale(key("wide"), "", 100),
        lambda: bench.scale(key("wide"), "", most),
        lambda: bench.hold(key("wide")),
        lambda: bench.release(key("wide")),
        lambda: bench.cancel(key("wide")),
        lambda: bench.retry(key("wide")),
    ):
        assert change().effect == "changed"
        bench.settle()
        assert bench.read.status(key("wide")).total in (100, most)
    assert [each.slot for each in take_snapshot(bench, Selection()).capsules] == list(map(str, range(most)))
    bench.delete(Ref(Kind.MISSION, "wide"))
    assert (max(len(each.writes) for each in entries) < 15, bench.state.capsule_count) == (True, 0)


def test_alike_missions_share_one_template_even_after_a_restart():
    cluster = PretendCluster(1)
    cluster.put_all(*(mission(f"m{number}", team=f"t{number}") for number in range(5)))
    for state in (cluster.state, cluster.stored().state):
        assert len({id(each.template) for each in state.missions.values()}) == 1
        assert len({id(each.size) for each in all_capsules(state)}) == 1


def test_followers_hear_once_of_many_new_missions_and_each_has_its_own_index():
    bench, heard = Bench(node("n")), []
    bench.follow(lambda changes: heard.append(len(changes.missions)))
    specs = [*(mission(f"m{number}") for number in range(50)), mission("m0", 2), mission("last")]
    outcomes = bench.apply(list(map(Proposal, specs)))
    assert (heard, [each.index for each in outcomes]) == ([50, 1, 1], list(range(2, 54)))


def test_a_restart_keeps_the_order_of_a_missions_waiting_replicas():
    cluster = PretendCluster(0)
    cluster.put_all(
        node("a", cpu=2),
        Mission(name="two", modules=(module(name="first", replicas=5), module(name="second", replicas=3))),
    )
    (again := cluster.restarted()).put(node("b", cpu=2))
    assert sorted(each.name for each in again.capsules("two") if each.node == "b") == ["two-first-2", "two-first-3"]


def test_cancelled_tasks_count_one_by_one_towards_those_that_are_kept():
    bench = Bench(node("n", cpu=1))
    for number in range(100):
        bench.put(job(f"a{number}", array="0-39", replicas=40))
        bench.cancel(key(f"a{number}"))
    bench.settle()
    assert limits.ENDED_TASKS - 250 < sum(1 for _ in all_capsules(bench.state)) <= limits.ENDED_TASKS
