"""The placed capsules as arrays, for computing the room there would be once some of them had gone."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from constellation.core.ledger.records import StoredCapsule, StoredMission, StoredStop
from constellation.core.scheduler.placement.node_table import Floats, NodeTable
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.placement.row_table import Numbering, RowTable
from constellation.core.scheduler.work import limit_of
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Module
from orbit_api.rules.constraints import Constraints
from orbit_api.rules.fit import Demand, demand_of
from orbit_api.rules.room_arrays import Ints, Mask

NO_PRIORITY = np.iinfo(np.int64).max


class Releases(NamedTuple):
    """Room that capsules would give back. An item is a capsule's amounts, or its share of one GPU device."""

    column: Ints
    end_s: Floats
    device: Ints
    share: Ints
    amounts: dict[str, Ints]

    def give_back(self, rooms: Rooms, items: slice = slice(None)) -> None:
        columns = self.column[items]
        for name, amounts in self.amounts.items():
            np.add.at(rooms.free[name], columns, amounts[items])
        if (shares := self.share[items]).any():
            np.add.at(rooms.devices, (self.device[items], columns), shares)


class Running:
    """A capsule has one main row, and one more for each of its GPU devices. `revision` rises with every change."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        narrow = dict.fromkeys(("column", "team", "device", "share", "main"), np.int32)
        self._rows = RowTable(np.int64, end_s=float, priority=int, run=int, added=int, **narrow, per_node=bool)
        self._teams, self._priorities = Numbering[str](), Numbering[int]()
        self._main_rows: dict[CapsuleKey, int] = {}
        self._device_rows: dict[int, list[int]] = {}  # By main row.
        self.revision = self.with_limits = 0

    @property
    def lowest_priority(self) -> int:
        return min(self._priorities.numbers, default=NO_PRIORITY)

    def add_all(self, capsules: Sequence[StoredCapsule], missions: Mapping[MissionKey, StoredMission]) -> None:
        alike: dict[tuple[object, ...], tuple[Module, int, list[int]]] = {}
        for position, capsule in enumerate(capsules):
            module = (admitted := missions[capsule.mission_key]).module_of(capsule)
            if (known := alike.get(key := (id(module), admitted.priority))) is None:
                known = alike[key] = module, admitted.priority, []
            known[2].append(position)
        for module, priority, positions in alike.values():
            some = list(map(capsules.__getitem__, positions))
            added = np.add(positions, self.revision)
            self._add(some, module.envelope.demand, priority, limit_of(module), module.per_node, added)
        self.revision += len(capsules)

    def add_stopping(self, run: StoredStop) -> None:
        """Adds a stopping run, so that reservations can count on its room. It has no team and cannot be evicted."""
        demand = demand_of(run.capsule.requests, Constraints(gpu_devices=len(run.capsule.gpus)))
        self._add([run.capsule.but(key=_key_of(run), placed_s=0.0)], demand, NO_PRIORITY, run.due_s, True, 0)
        self.revision += 1

    def remove_stopping(self, run: StoredStop) -> float:
        return self.remove([key])[0] if (key := _key_of(run)) in self._main_rows else math.inf

    def remove(self, keys: Sequence[CapsuleKey]) -> list[float]:
        """Removes the capsules, and returns when their time limits would have ended them."""
        rows, ends_s = [self._main_rows.pop(key) for key in keys], []
        for key, row in zip(keys, rows, strict=True):
            end_s, priority, *_ = self._rows.fields.item(row)
            self._teams.give_back(key.team)
            self._priorities.give_back(priority)
            self.with_limits -= end_s < math.inf
            ends_s.append(end_s)
        self._rows.remove(rows + [each for row in rows if self._device_rows for each in self._device_rows.pop(row, ())])
        self.revision += len(keys)
        return ends_s

    def _add(
        self,
        capsules: list[StoredCapsule],
        demand: Demand,
        priority: int,
        limit_s: float,
        per_node: bool,
        added: Ints | int,
    ) -> None:
        table, columns, keys = self._rows, self._table.columns, [each.key for each in capsules]
        self._main_rows.update(zip(keys, numbers := table.new_rows(len(keys)), strict=True))
        self._priorities.take(priority, len(keys))
        self.with_limits += len(keys) * (limit_s < math.inf)
        teams = [self._teams.take(each.team) for each in keys]
        table.fields[rows := np.array(numbers)] = [
            (each.placed_s + limit_s, priority, each.run, 0, columns[each.node], team, 0, 0, -1, per_node)
            for each, team in zip(capsules, teams, strict=True)
        ]
        table.fields["added"][rows], table.live[rows] = added, True
        for name, amount in demand.amounts.items():
            table.amounts_of(name)[rows] = amount
        for row, capsule in zip(numbers, capsules, strict=True) if demand.gpu_count else ():
            main = table.fields.item(row)[:6]
            shares = ((*main, device, demand.gpu_share, row, per_node) for device in capsule.gpus)
            self._device_rows[row] = [table.add(each, {}) for each in shares]

    def priorities(self, columns: Mask) -> Ints:
        """Returns the distinct priorities of the capsules on these nodes, in ascending order."""
        fields = self._rows.fields
        return np.unique(fields["priority"][self._rows.live & columns[fields["column"]]])

    def below(self, priority: int) -> Mask:
        below: Mask = self._rows.live & (self._rows.fields["priority"] < priority)
        return below

    def borrowed(self, priority: int, guarantees_left: Mapping[str, Mapping[str, int]]) -> Mask:
        """The rows, of this priority or lower, of the capsules that a guarantee may not cover."""
        rows, fields = self._rows, self._rows.fields
        covered, beyond = np.zeros(len(rows.live), bool), np.zeros(len(rows.live), bool)
        for name in {name for left in guarantees_left.values() for name in left} & rows.amounts.keys():
            by_team = {team: left[name] for team, left in guarantees_left.items() if name in left}
            left = np.where(rows.amounts[name] > 0, self._teams.array_of(by_team, np.nan)[fields["team"]], np.nan)
            covered |= left >= 0
            beyond |= (rows.amounts[name] > 0) & ~(left >= 0)
        borrowed = (beyond | ~covered) & ~fields["per_node"]
        as_main: Mask = np.where(fields["main"] < 0, borrowed, borrowed[fields["main"]])
        return as_main & self.below(priority + 1)

    def placed_through(self, capsule: StoredCapsule, resource: str) -> int:
        """Returns the team's use of the resource, counting only this capsule and the capsules placed before it."""
        fields = self._rows.fields
        own = fields[self._main_rows[capsule.key]]
        before = (fields["run"] < own["run"]) | ((fields["run"] == own["run"]) & (fields["added"] <= own["added"]))
        return int(self._rows.amounts[resource][before & (fields["team"] == own["team"])].sum(dtype=float))

    def held_by(self, team: str, resource: str) -> list[tuple[float, int]]:
        """For each of the team's capsules that has some of the resource: when its limit ends it, and how much."""
        fields, amounts = self._rows.fields, self._rows.amounts.get(resource)
        if amounts is None:
            return []
        rows = (amounts > 0) & (fields["team"] == self._teams.numbers.get(team, -1))
        return list(zip(fields["end_s"][rows].tolist(), amounts[rows].tolist(), strict=True))

    def lowest_priorities(self, rows: Mask) -> Ints:
        """Returns the lowest priority among these rows, for each node."""
        lowest = np.full(self._table.width, NO_PRIORITY)
        np.minimum.at(lowest, self._rows.fields["column"][rows], self._rows.fields["priority"][rows])
        return lowest

    def rooms_without(self, rows: Mask) -> Rooms:
        rooms = Rooms.of(self._table).copy()
        self._releases(rows.nonzero()[0], self._rows.fields["end_s"]).give_back(rooms)
        return rooms

    def rooms_at_last(self) -> Rooms:
        """Returns the room once every capsule with a time limit has ended."""
        return self.rooms_without(self._rows.live & (self._rows.fields["end_s"] < np.inf))

    def by_time_limit(self, at_once: Mask | None = None) -> Releases:
        """What time limits will free, the earliest first. The rows `at_once` count as having ended already."""
        ends = self._rows.fields["end_s"] if at_once is None else np.where(at_once, 0, self._rows.fields["end_s"])
        rows = (self._rows.live & (ends < np.inf)).nonzero()[0]
        return self._releases(rows[ends[rows].argsort()], ends)

    def _releases(self, rows: Ints, ends: Floats) -> Releases:
        fields, amounts = self._rows.fields, {name: each[rows] for name, each in self._rows.amounts.items()}
        return Releases(fields["column"][rows], ends[rows], fields["device"][rows], fields["share"][rows], amounts)


def _key_of(run: StoredStop) -> CapsuleKey:
    return CapsuleKey("", run.team, str(run.capsule.run), "/".join(run.capsule.key))
