"""Finds the nodes where work fits after evicting the lowest-priority capsules, and then the fewest.

Disruption budgets affect the choice but never prevent an eviction. A firm budget outweighs priority, and priority
outweighs any other budget.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import NamedTuple

import numpy as np

from constellation.core.changes.capsules import with_gangs
from constellation.core.changes.disruptions import Disruptions
from constellation.core.changes.readiness import is_ready
from constellation.core.ledger.records import StoredCapsule
from constellation.core.ledger.state import State
from constellation.core.scheduler.placement.node_table import NodeTable
from constellation.core.scheduler.placement.rooms import Rooms
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.rules.fit import Demand, Room
from orbit_api.rules.resources import GPU, PODS, Resources, add_to
from orbit_api.rules.room_arrays import Ints, Mask

_CANDIDATES = 100  # The search stops after finding this many suitable nodes, over all replicas.
_LEAST_CANDIDATES = 2  # For each replica.
_PATIENCE = 5  # The search looks at up to this many times more nodes while the options would break a firm budget.


class Unit(NamedTuple):
    """One capsule, or all placed members of a gang, which are evicted together. `amounts` is what they hold."""

    capsules: list[StoredCapsule]
    amounts: Mapping[str, int]


class Preemptible(NamedTuple):
    """What some work may evict.

    `rooms` is the room if all of it were evicted, and `lowest` is its lowest priority on each node. `may_evict` takes a
    unit, what the unit's team already loses, and the resources that the node lacks. Units with a priority above
    `highest` are never evictable, so the call can be skipped.
    """

    rooms: Rooms
    lowest: Ints
    highest: int
    may_evict: Callable[[Unit, Mapping[str, int], Set[str]], bool]


class _Option(NamedTuple):
    harm: tuple[int, ...]
    victims: list[StoredCapsule]  # With the rest of their gangs.


class Preemption:
    """Chooses the victims for one draft. It evicts nothing to make room on `reserved_nodes`."""

    def __init__(
        self, state: State, table: NodeTable, preemptible: Preemptible, reserved_nodes: Mask, replicas: int
    ) -> None:
        self.victims: dict[CapsuleKey, StoredCapsule] = {}
        self._state = state
        self._table = table
        self._preemptible = preemptible
        self._disruptions = Disruptions(state)
        self._reserved_nodes = reserved_nodes
        self._candidates = max(_CANDIDATES // replicas, _LEAST_CANDIDATES)
        self._lost: dict[str, dict[str, int]] = {}  # By team.
        self._gangs: dict[MissionKey, Unit] = {}
        self._hopeful: dict[Demand, Mask] = {}
        self._options: dict[int, tuple[Demand, _Option]] = {}

    def clear_room(self, rooms: Rooms, able: Mask, demand: Demand) -> int | None:
        """Picks victims on one node so that the demand fits, adds their room to `rooms`, and returns the column."""
        if demand not in self._hopeful:
            self._hopeful[demand] = self._preemptible.rooms.fits(demand) & ~self._reserved_nodes
        hopeful, options, within_budgets = self._hopeful[demand], {}, 0
        columns = (able & hopeful).nonzero()[0]
        for column in columns[np.lexsort((rooms.missing_share(demand)[columns], self._preemptible.lowest[columns]))]:
            if option := self._option(int(column), rooms, demand):
                options[int(column)] = option
                within_budgets += not option.harm[0]
                if within_budgets == self._candidates or len(options) == self._candidates * _PATIENCE:
                    break
            else:
                hopeful[column] = False
        if not options:
            return None
        best = min(options, key=lambda column: options[column].harm)
        for victim in options[best].victims:
            self.victims[victim.key] = victim
            add_to(self._lost.setdefault(victim.team, {}), victim.size.amounts)
            self._move(victim, rooms, -1)
            self._options.pop(self._table.columns[victim.node], None)
            # The cached options may be stale: the victim's team is now less far over its guarantee, or its service can
            # spare fewer replicas.
            share = self._state.fair_shares.get(victim.team)
            if (share and share.guaranteed) or self._disruptions.guards(victim):
                self._options.clear()
        return best

    def spare(self, rooms: Rooms, fits: Callable[[Rooms], bool]) -> dict[CapsuleKey, StoredCapsule]:
        """Returns only the victims that are needed under any assignment of the work.

        `rooms` is the room before any eviction. The room of the needed victims is added to it.
        """
        needed = dict(self.victims)
        for victim in needed.values():
            self._move(victim, rooms, -1)
        for together in self._by_claim_to_stay(self.victims.values(), lambda _: 0, {}):
            for victim in together:
                self._move(victim, rooms, 1)
            is_spared = fits(rooms)
            for victim in together:
                if is_spared:
                    del needed[victim.key]
                else:
                    self._move(victim, rooms, -1)
        return needed

    def _option(self, column: int, rooms: Rooms, demand: Demand) -> _Option | None:
        if (known := self._options.get(column)) and known[0] is demand:
            return known[1]
        victims = with_gangs(self._state, self._victims(column, rooms.room(column), demand))
        if not victims:
            return None
        priorities = [self._state.missions[each.mission_key].priority for each in victims]
        breaches = list(self._breaches(victims).values())
        harm = sum(breaches), max(priorities), len(breaches), len(victims), sum(priorities)
        self._options[column] = demand, _Option(harm, victims)
        return self._options[column][1]

    def _breaches(self, going: Iterable[StoredCapsule]) -> dict[CapsuleKey, bool]:
        """Maps each capsule that would exceed a disruption budget, after earlier victims, to whether it is firm."""
        if not self._state.agents and not self._state.disruption_budgets:
            return {}
        breaches = self._disruptions.breaches([*self.victims.values(), *going])
        return {capsule.key: budget.firm for capsule, budget in breaches if capsule.key not in self.victims}

    def _victims(self, column: int, room: Room, demand: Demand) -> list[StoredCapsule]:
        """Returns the capsules to evict from a node, or an empty list if evicting all that is allowed is not enough.

        It removes every evictable capsule, and then puts back each capsule that still leaves room for the demand.
        """

        def size(capsule: StoredCapsule) -> float:
            return sum(capsule.requests.get(name, 0) / n for name, n in demand.amounts.items() if name != PODS)

        lacking = {name for name, amount in demand.amounts.items() if room.free_of(name) < amount}
        lacking |= {GPU} if demand.gpu_count > sum(each >= demand.gpu_share for each in room.gpus) else set()
        evictable = list(self._evictable(column, lacking))[::-1]
        for capsule in evictable:
            room = room.give_back(capsule.requests, capsule.gpus)
        if not room.fits(demand):
            return []
        victims = []
        for together in self._by_claim_to_stay(evictable, size, self._breaches(reversed(evictable))):
            spared = room
            for capsule in together:
                spared = spared.take(capsule.requests, capsule.gpus)
            if spared.fits(demand):
                room = spared
            else:
                victims += together
        return victims

    def _evictable(self, column: int, lacking: Set[str]) -> Iterator[StoredCapsule]:
        """Yields a node's evictable capsules, youngest first, because those took their team past its guarantee."""
        lost: dict[str, dict[str, int]] = {}
        goes: dict[CapsuleKey, bool] = {}  # By each unit's first capsule.
        missions, highest = self._state.missions, self._preemptible.highest
        for key, capsule in reversed(list(self._state.capsules_on(self._table.node(column).name).items())):
            if missions[capsule.mission_key].priority > highest or key in self.victims:
                continue
            if capsule.team not in lost:
                lost[capsule.team] = dict(self._lost.get(capsule.team, {}))
            if (first := (unit := self._unit(capsule)).capsules[0].key) not in goes:
                goes[first] = self._preemptible.may_evict(unit, lost[capsule.team], lacking)
                add_to(lost[capsule.team], unit.amounts if goes[first] else {})
            if goes[first]:
                yield capsule

    def _unit(self, capsule: StoredCapsule) -> Unit:
        if not self._state.missions[key := capsule.mission_key].template.gang:
            return Unit([capsule], capsule.size.amounts)
        if key not in self._gangs:
            members = with_gangs(self._state, [capsule])
            self._gangs[key] = Unit(members, Resources.total(each.size.amounts for each in members))
        return self._gangs[key]

    def _by_claim_to_stay(
        self,
        capsules: Iterable[StoredCapsule],
        size: Callable[[StoredCapsule], float],
        breaches: Mapping[CapsuleKey, bool],
    ) -> list[list[StoredCapsule]]:
        """Groups capsules by gang, and sorts the groups with the strongest claim to stay first.

        Sparing small capsules first means that a few large ones are evicted.
        """
        groups: dict[MissionKey | CapsuleKey, list[StoredCapsule]] = {}
        for capsule in capsules:
            is_gang = self._state.missions[capsule.mission_key].template.gang
            groups.setdefault(capsule.mission_key if is_gang else capsule.key, []).append(capsule)

        def claim(together: list[StoredCapsule]) -> tuple[float, ...]:
            admitted = self._state.missions[together[0].mission_key]
            members = len(self._state.records_of(admitted.key)) if admitted.template.gang else 1
            broken = [breaches[each.key] for each in together if each.key in breaches]
            ready = is_ready(self._state, together[0])
            return -any(broken), -admitted.priority, -bool(broken), -members, -ready, sum(map(size, together))

        return sorted(groups.values(), key=claim)

    def _move(self, victim: StoredCapsule, rooms: Rooms, times: int) -> None:
        if not self._reserved_nodes[column := self._table.columns[victim.node]]:
            rooms.take(column, victim.size.amounts, victim.gpus, times)
