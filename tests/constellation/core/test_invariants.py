"""Random operations, after each of which everything is counted again from the records alone."""

import random

import pytest

from constellation.core.changes.capsules import Finish
from constellation.core.changes.missions import DeleteMission, Scale
from constellation.core.changes.nodes import Cordon, DeleteNode, Drain
from constellation.core.queries.listing import Selection
from constellation.core.scheduler.explain.reasons import Reasons
from constellation.core.scheduler.placement.policies.catalogue import POLICIES
from constellation.journal.sqlite import SqliteJournal
from orbit_api import Mission, Operator, Spread, Taint, TaintEffect, Toleration
from orbit_api.model.keys import MissionKey
from tests.harness.invariants import TEAMS, charges, check_ledger, stored_part
from tests.harness.making import Bench, OpenCluster, all_capsules, module, node, quota, take_snapshot


def random_node(rng, name):
    taints = rng.choice([(), (), (), (Taint("t", effect=rng.choice(list(TaintEffect))),)])
    labels = {"zone": rng.choice("xy")}
    return node(
        name, rng.choice([2, 4, 8]), "8Gi", rng.choice([None, 1, 4]), rng.choice([3, 110]), labels, taints=taints
    )


def random_mission(rng, team, name):
    gang = rng.random() < 0.3

    def random_module(name):
        kind = rng.choice(
            [{"replicas": rng.randint(0, 4)}] * 6 + ([] if gang else [{"per_node": True}, {"node_name": "n1"}])
        )
        return module(
            rng.choice([0, 0.5, 1, 3]),
            rng.choice([None, "3Gi"]),
            rng.choice([None, None, 0.3, 0.6, 1, 2]),
            name=name,
            node_selector=rng.choice([None, None, {"zone": "x"}]),
            tolerations=rng.choice([(), (Toleration(operator=Operator.EXISTS),)]),
            spread=rng.choice([(), (), (Spread(key="zone"),), (Spread(at_most=1),)]),
            **kind,
        )

    modules = tuple(map(random_module, "pq"[: rng.randint(1, 2)]))
    return Mission(name=name, team=team, modules=modules, gang=gang, priority=rng.choice([0, 0, 1, 2]))


def operate(bench, rng):
    key, name = MissionKey(rng.choice(TEAMS), f"m{rng.randrange(6)}"), f"n{rng.randrange(6)}"
    running = [capsule.key for capsule in all_capsules(bench.state) if capsule.holds_room]
    operations = [
        *[lambda: bench.put(random_mission(rng, *key), only_if_fits=rng.random() < 0.2, request_id=str(rng.random()))]
        * 5,
        *[lambda: bench.put(random_node(rng, name))] * 3,
        lambda: bench.put(quota(key[0], cpu=rng.randint(4, 24), pods=rng.randint(4, 20))),
        lambda: bench.do(Scale(key, "p", rng.randint(0, 6))),
        lambda: bench.do(DeleteMission(key)),
        lambda: bench.do(
            rng.choice([Cordon(name, False), Cordon(name, False), Cordon(name, True), Drain(name), DeleteNode(name)])
        ),
        lambda: running and bench.do(Finish(rng.choice(running), succeeded=True)),
    ]
    bench.now_s += 1
    rng.choice(operations)()


@pytest.mark.parametrize("seed", range(60))
def test_no_sequence_overfills_a_node_a_device_or_a_quota_or_splits_a_gang(seed):
    rng = random.Random(seed)
    bench = Bench(policy=list(POLICIES)[seed % len(POLICIES)], reserve_after_s=rng.choice([3, 1000]))
    for _ in range(150):
        before = charges(bench.state)
        operate(bench, rng)
        check_ledger(bench.state, before)
        for capsule in all_capsules(bench.state):
            assert not capsule.pending or (capsule.node == "" and bench.scheduler.has_tried(capsule.key))
            assert not capsule.pending or "waiting for the scheduler" not in Reasons(bench.scheduler).of(capsule).text


@pytest.mark.parametrize("seed", range(6))
def test_the_journal_gives_back_the_same_state(seed, tmp_path):
    rng = random.Random(seed)
    journal, entries = SqliteJournal(tmp_path, "c"), []
    bench = Bench()
    bench.follow(lambda changes: entries.extend(changes.entries))
    for step in range(1, 151):
        operate(bench, rng)
        if entries and (step % 10 == 0 or rng.random() < 0.3):
            journal.append(entries)
            entries.clear()
        if step % 10 == 0:
            recovered = journal.load()
            assert stored_part(recovered) == stored_part(bench.ledger)
            OpenCluster(recovered).settle()
    journal.close()


def scheduler_state(bench):
    scheduler = bench.scheduler
    heaps = [each.heap for each in scheduler.queue._subqueues.values()]
    return repr(
        (bench.ledger.index, scheduler.table.tick, scheduler.table.rooms, scheduler.queue.blocked.fields.tolist())
    ), [[key for _, key in heap] for heap in heaps]


@pytest.mark.parametrize("seed", range(8))
def test_reads_change_nothing_and_foretell_what_a_write_does(seed):
    rng, bench = random.Random(seed), Bench(reserve_after_s=3)
    for step in range(100):
        operate(bench, rng)
        before, newcomer = scheduler_state(bench), random_mission(rng, "a", f"new{step}")
        take_snapshot(bench, Selection())
        fits = bench.fits_now(newcomer)
        assert scheduler_state(bench) == before
        assert fits == (not bench.put(newcomer, only_if_fits=True).refusal)
        bench.do(DeleteMission(newcomer.key))
