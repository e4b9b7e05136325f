import asyncio
import gc
import logging
import random
from collections import Counter
from types import SimpleNamespace

import pytest
import structlog

from constellation.core.ledger.records import StoredCapsule
from orbit_api import Resources
from orbit_api.v1 import fleet_pb2
from tests.faults.simulation import World
from tests.faults.stand_ins import ANYONE
from tests.faults.virtual_time import VirtualLoop
from tests.harness.invariants import charges, check_ledger
from tests.harness.making import all_capsules, inside

SEEDS_A_TEST = 10
COMPARE_EVERY = 5  # These seeds run a second time, with the plane down or lying.


def pytest_generate_tests(metafunc):
    if "first_seed" in metafunc.fixturenames:
        metafunc.parametrize("first_seed", range(0, metafunc.config.getoption("--seeds"), SEEDS_A_TEST))


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    monkeypatch.setattr(
        "fleet.server.service.time", SimpleNamespace(monotonic=lambda: asyncio.get_running_loop().time())
    )
    monkeypatch.setattr(
        "constellation.journal.opening.time",
        SimpleNamespace(time_ns=lambda: int((1e9 + asyncio.get_running_loop().time()) * 1e9)),
    )
    monkeypatch.setattr(
        "constellation.journal.interface.secrets",
        SimpleNamespace(token_hex=lambda _: f"{asyncio.get_running_loop().time()}"),
    )
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    yield
    structlog.reset_defaults()


def invariants(_world, cluster):
    charged = charges(cluster.state)

    def check(changes):
        check_ledger(cluster.state, charged)
        charged.update(charges(cluster.state))
        for event in changes.capsules:
            if (before := event.before) and before.finished and not event.deleted:
                assert event.record.finished or event.record.revision != before.revision, "a finished job runs again"

    return check


async def check_settled(world):
    cluster = world.term.cluster
    state = inside(cluster).state
    assert (len(state.nodes), state.unready_nodes, state.restored_nodes) == (5, 0, {})
    assert all(state.now_s - each.ended.ended_s < 15 for each in state.stopping.all()), "a run never stopped"
    for machine in world.machines:
        assert machine.runs.keys() == set(map(cluster.run_id, state.capsules_on(machine.node.name).values()))
    for capsule in all_capsules(state):
        admitted, demand = state.missions[capsule.mission_key], state.module_of(capsule).envelope.demand
        assert not (capsule.holds_room and state.module_of(capsule).is_job), "a job never finished"
        assert not capsule.awaits_stop or state.stopping, "work waits for nothing"
        if capsule.pending and not admitted.mission.gang and not state.module_of(capsule).spread:
            assert not any(room.fits(demand) for room in state.rooms.values()), "work waits beside room"
    for admitted in state.missions.values():
        waits = any(each.pending for each in state.capsules_of(admitted.key).values())
        held_back = inside(cluster).rollouts.under_way.get(admitted.key, {}).get("main", "")
        assert not admitted.outgoing or waits or "quota" in held_back, "a rollout is stuck"
    if world.plane_is == "up":
        (member,) = (await world.plane.ListConstellations(fleet_pb2.ListConstellationsRequest(), ANYONE)).constellations
        assert Resources.parse(member.summary.used) == Resources.total([state.used])
    index = cluster.read.index
    await asyncio.sleep(1)  # Commits never stop, and the last may be on its way to the disk.
    assert world.image.index >= index


def simulate(seed, plane_is):
    async def main():
        random.seed(seed)  # The reporter's jitter.
        world = World(seed, plane_is, invariants)
        await world.run()
        await check_settled(world)
        return list(world.commits), world.faults

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(main())


@pytest.mark.slow
def test_the_invariants_hold_all_settles_and_the_plane_makes_no_difference(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + SEEDS_A_TEST):
        print("seed", seed)
        gc.collect()  # Loading a ledger puts all objects in the oldest generation, where earlier worlds would pile up.
        commits, faults = simulate(seed, "up")
        seen += faults
        if seed % COMPARE_EVERY == 0:
            others, _ = simulate(seed, "lying" if seed % 2 else "down")
            for commit, other in zip(commits, others, strict=True):  # A diff of whole logs is too long to read.
                assert (commit.index, commit.writes) == (other.index, other.writes)
        records = [event.record for commit in commits for event in commit.writes]
        seen.update(each.reason.split()[-1] for each in records if isinstance(each, StoredCapsule) and each.reason)
        seen.update("finished" for each in records if isinstance(each, StoredCapsule) and each.finished)
        seen.update("rollout" for each in records if getattr(each, "outgoing", None))
    assert all(
        seen[each] for each in ("lost", "full", "finished", "rollout", "released", "restore", "wrong ledger", "noticed")
    ), seen


def test_a_snapshot_is_noticed_by_an_agent_that_joined_a_wrong_ledger_meanwhile():
    _, faults = simulate(456, "up")
    assert faults["wrong ledger"]
    assert faults["noticed"] == faults["snapshot"] > 0
