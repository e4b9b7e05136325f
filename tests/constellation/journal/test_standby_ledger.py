"""A warm standby must end with the records, totals and order of one that reads the whole journal afresh."""

import copy
import random

import pytest

from constellation.journal import rows
from constellation.journal.image import Image
from constellation.journal.standby_ledger import StandbyLedger
from tests.constellation.core import test_batch_invariants, test_invariants
from tests.harness.invariants import stored_part
from tests.harness.making import Bench
from tests.harness.pretend import PretendCluster


def changing_nodes():
    return Bench(), test_invariants.operate


def batch_work():
    cluster = PretendCluster(0)
    cluster.machines = PretendCluster(2, cpu=6).machines
    cluster.end_runs(lambda _: (None, 0, 1)[cluster.ledger.index % 3])
    return cluster, test_batch_invariants.operate


@pytest.mark.parametrize("start", [changing_nodes, batch_work])
@pytest.mark.parametrize("seed", range(15))
def test_it_keeps_up_with_any_changes_in_any_groups(start, seed, monkeypatch):
    rng, entries, (cluster, operate) = random.Random(seed), [], start()
    standby = StandbyLedger(Image.of_records(cluster.identity, 0, rows.records_of(cluster.ledger)), "test")
    cluster.ledger.follow(entries.append)
    for _ in range(5):
        standby.warm_up()
        for _ in range(5):
            for _ in range(rng.choice([1, 3, 12])):
                operate(cluster, rng)
            if entries:
                standby.add(Image.of_changes(cluster.identity, entries))
                entries.clear()
        with monkeypatch.context() as patch:
            patch.setattr(rows, "state_of", None)  # It must not read them again.
            warm = standby.take_ledger()
        cold = standby.take_ledger()
        assert stored_part(warm) == stored_part(cold) == stored_part(cluster.ledger)
        assert (list(warm.state.nodes), list(warm.state.missions)) == (
            list(cold.state.nodes),
            list(cold.state.missions),
        )


@pytest.mark.parametrize("seed", range(10))
def test_it_catches_up_with_a_whole_image_after_missing_changes(seed):
    rng, entries, (cluster, operate) = random.Random(seed), [], changing_nodes()
    leader = Image.of_records(cluster.identity, 0, rows.records_of(cluster.ledger))
    standby, stayed_warm = StandbyLedger(copy.deepcopy(leader), "test"), 0
    cluster.ledger.follow(entries.append)
    for _ in range(20):
        standby.warm_up()
        while len(entries) < 4:
            operate(cluster, rng)
        leader.add(Image.of_changes(cluster.identity, entries))
        entries.clear()
        standby.become(copy.deepcopy(leader))
        stayed_warm += standby._state is not None
        assert stored_part(standby.take_ledger()) == stored_part(cluster.ledger)
    assert stayed_warm > 10
