"""Random batch work with random mistakes. Afterwards history, the journal and each status must agree with what ran."""

import random
from collections import Counter

import pytest

from constellation.core.changes.endings import has_ended, has_succeeded, is_over
from constellation.journal.image import Image
from orbit_api import (
    Allocation,
    Condition,
    JobFilter,
    JobOptions,
    Kind,
    Milestone,
    Overlap,
    Ref,
    Restart,
    Schedule,
    wire,
)
from orbit_api.model.agents import Order
from orbit_api.model.indexes import parse_indexes
from orbit_api.model.status import MissionState
from orbit_api.primitives import limits
from orbit_api.v1 import agents_pb2
from tests.harness.invariants import charges, check_ledger, stored_part
from tests.harness.making import key, quota, task, work
from tests.harness.pretend import PretendCluster

NAMES = "pqrstu"


def random_work(rng, name):
    others = [each for each in NAMES if each != name]
    kind = rng.choice(
        [
            {},
            {"replicas": 2, "completions": 4},
            {"array": rng.choice(["0-9", "0-19", "3-30:3"]), "replicas": rng.randint(1, 6)},
            {"array": "0-9", "replicas": 10},
            {"replicas": 3, "gang": True},
            {"replicas": 3, "gang": True, "distributed": True},
            {"replicas": 2, "gang": True, "distributed": True, "restart": Restart.ON_FAILURE, "max_restarts": 1},
            {"per_node": True},
            {"no_requeue": True},
            {"array": "0-9", "replicas": 3, "allocation": Allocation()},
            {"replicas": 2, "gang": True, "distributed": True, "allocation": Allocation(tasks=3)},
        ]
    )
    timing = rng.choice(
        [
            *[{}] * 3,
            {"after": tuple(rng.sample(others, rng.randint(1, 2)))},
            {"after_any": (rng.choice(others),)},
            {"held": True},
            {"job": JobOptions(name="alone", singleton=True)},
            {"job": JobOptions(conditions=(Condition(mission=rng.choice(others), until=rng.choice(list(Milestone))),))},
            {"job": JobOptions(conditions=tuple(Condition(mission=each) for each in others[:2]), any_condition=True)},
            {"schedule": Schedule(cron="* * * * *", overlap=rng.choice(list(Overlap)), keep_succeeded=1)},
        ]
    )
    terms = {"team": "a", "priority": rng.choice([0, 0, 1]), "time_limit_s": rng.choice([0, 0, 100])}
    if rng.random() < 0.1:
        return work(name, rng.choice("xy"), cpu=1, replicas=2, team="a")
    return task(name, rng.choice([1, 1, 3]), **kind, **timing, **terms)


def operate(cluster, rng):
    name = rng.choice(NAMES)
    own = key(name, "a")
    rng.choice(
        [
            *[lambda: cluster.put(random_work(rng, name), only_if_fits=rng.random() < 0.3)] * 4,
            lambda: cluster.put(quota("a", cpu=rng.randint(9, 20), pods=20)),
            lambda: cluster.cancel(own, "ada", parse_indexes("3-6") * (rng.random() < 0.3)),
            lambda: cluster.retry(own),
            lambda: cluster.requeue(own, "ada", parse_indexes("2-4") * (rng.random() < 0.3)),
            lambda: cluster.hold(own),
            lambda: cluster.release(own),
            lambda: cluster.delete(Ref(Kind.MISSION, name, "a")),
            lambda: own in cluster.state.arrays and cluster.scale(own, "", rng.randint(1, 4)),
            lambda: cluster.drain("n0", evict_jobs=True) and cluster.cordon("n0", cordoned=False),
            *[lambda: cluster.run_for(rng.choice([0.5, 0.5, 4]))] * 4,
        ]
    )()


def check_jobs(cluster, owners):
    """An agent can read each order, and an id never passes to another job."""
    for order in cluster.all_orders():
        assert wire.decode(Order, wire.encode(order, agents_pb2.Order)).run_id == order.run_id
    rows = list(filter(None, cluster.read.jobs(JobFilter()).live()))
    assert len({(each.job.id, each.task, each.tasks) for each in rows}) == len(rows)
    for row in rows:
        assert owners.setdefault(row.id, (row.job.id, row.key)) == (row.job.id, row.key)


@pytest.mark.parametrize("seed", range(40))
def test_history_has_each_run_once_and_all_work_can_end(seed, monkeypatch):
    monkeypatch.setattr(limits, "ENDED_TASKS", 7)
    rng, cluster, entries = random.Random(seed), PretendCluster(0), []
    cluster.follow(lambda changes: entries.extend(changes.entries))
    cluster.machines = PretendCluster(2, cpu=6).machines
    cluster.end_runs(lambda _: rng.choice([None, None, 0, 0, 0, 1]))
    owners = {}
    for _ in range(150):
        before = charges(cluster.state)
        operate(cluster, rng)
        check_ledger(cluster.state, before)
        check_jobs(cluster, owners)
        for (team, name), admitted in cluster.state.missions.items():
            status = cluster.status(name, team)
            if admitted.mission.is_job and status.total:
                assert status.has_ended == is_over(cluster.state, admitted), status
                assert (status.state is MissionState.SUCCEEDED) == (
                    status.has_ended and has_succeeded(cluster.state, admitted)
                )
    image = Image.of_changes(cluster.identity, entries)
    assert stored_part(image.load("test")) == stored_part(cluster.ledger)

    cluster.put(quota("a", cpu=99, pods=99))
    for own, admitted in list(cluster.state.missions.items()):
        cluster.release(own) if admitted.mission.is_job and not admitted.mission.schedule else cluster.cancel(own)
    cluster.end_runs(lambda _: 0)
    cluster.run_for(40)
    assert [own for own, each in cluster.state.missions.items() if not has_ended(cluster.state, each)] == []
    assert (cluster.scheduler.backlog.by_team, cluster.queue()) == ({}, [])
    records = (event.record for entry in entries for event in entry.writes)
    placed = {(*each.key, each.run) for each in records if getattr(each, "holds_room", False)}
    assert Counter((e.team, e.mission, e.module, e.slot, e.run) for e in cluster.ended() if e.slot) == Counter(placed)
