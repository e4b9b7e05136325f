"""Finds the node where the lowest, and then the fewest, capsules must make way."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from constellation.core.ledger.capsules import with_gangs
from constellation.core.ledger.state import State
from constellation.core.scheduler.node_table import Mask, NodeTable
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.records import Capsule
from orbit_api.rules.fit import Demand, Room
from orbit_api.rules.resources import PODS

_CANDIDATES = 100  # The search stops at this many nodes that would do, taken in order of promise.


class Preemption(NamedTuple):
    column: int
    victims: list[Capsule]  # With the rest of their gangs.


def clear_room(
    state: State, table: NodeTable, able: Mask, demand: Demand, priority: int, gone: Container[CapsuleKey]
) -> Preemption | None:
    """`able` marks the nodes to consider, and `gone` the capsules already chosen as victims."""

    def priority_of(capsule: Capsule) -> int:
        return state.missions[capsule.mission_key].priority

    columns = np.flatnonzero(able & (table.lowest_priority < priority))
    order = np.lexsort((table.slice_of(columns).missing_share(demand), table.lowest_priority[columns]))
    options: list[tuple[tuple[int, int, int], Preemption]] = []
    for column in columns[order].tolist():
        here = state.capsules_on(table.node(column).name).values()
        table.lowest_priority[column] = min(map(priority_of, here), default=priority)
        lower = [capsule for capsule in here if priority_of(capsule) < priority and capsule.key not in gone]
        if victims := with_gangs(state, _victims(state, table.rooms[column], demand, lower)):
            priorities = list(map(priority_of, victims))
            options.append(((max(priorities), len(victims), sum(priorities)), Preemption(column, victims)))
            if len(options) == _CANDIDATES:
                break
    return min(options, key=lambda option: option[0])[1] if options else None


def _victims(state: State, room: Room, demand: Demand, lower: list[Capsule]) -> list[Capsule]:
    """Takes them all away, then lets back each that still leaves room. Empty if even that is not enough."""
    for capsule in lower:
        room = room.give_back(capsule.requests, capsule.gpus)
    if not room.fits(demand):
        return []

    def claim_to_stay(capsule: Capsule) -> tuple[int, int, float]:
        # Sparing small capsules first leaves a few large ones to go. A gang goes whole, so it counts as many.
        admitted = state.missions[capsule.mission_key]
        together = len(state.capsules_of(admitted.key)) if admitted.mission.gang else 1
        size = sum(capsule.requests.get(name, 0) / n for name, n in demand.amounts.items() if name != PODS)
        return -admitted.priority, -together, size

    victims = []
    for capsule in sorted(lower, key=claim_to_stay):
        spared = room.take(capsule.requests, capsule.gpus)
        if spared.fits(demand):
            room = spared
        else:
            victims.append(capsule)
    return victims
