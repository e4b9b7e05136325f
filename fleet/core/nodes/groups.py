"""A Constellation's free room as groups of alike nodes, from which replicas can be taken and given back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fleet.core.nodes.kinds import NodeKinds
from fleet.core.nodes.spreading import SpreadRule, shared_out
from orbit_api.model.hints import Need
from orbit_api.rules.constraints import HOSTNAME, Constraints
from orbit_api.rules.fit import Demand, Room
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources
from orbit_api.rules.room_arrays import Ints, Mask, RoomArrays

# The table has a column for each group. These rows come first, then each resource's, and then each GPU device's.
NODES, FIRST_NODE, KIND, IS_UNSTARTED, FREE = range(5)
_MOST_ROOMIEST = 32


class Layout(NamedTuple):
    """What all of the groups from one summary share. Taking room does not change it.

    `by_totals` means that the summary has no shapes, so it is judged as one node that takes any work. Without
    `counts_devices`, GPUs are an amount like any other. `is_whole` means that every node is in some group, even if it
    has no room.
    """

    kinds: NodeKinds
    resources: Sequence[str]
    by_totals: bool
    counts_devices: bool
    is_whole: bool


class Taken(NamedTuple):
    """Room that was taken, recorded by ranges of node numbers so that it can be given back after groups split."""

    first_nodes: Ints
    stop_nodes: Ints
    amounts: Ints  # What each node in each range gave, by the table's rows from FREE on.
    replicas: int


class NodeGroups:
    """With `grown`, a method answers as if the cluster's autoscaler had added all the nodes that it could."""

    def __init__(self, layout: Layout, table: Ints) -> None:
        self.layout = layout
        self._rows = {name: row for row, name in enumerate(layout.resources)}
        # By constraints, and by whether GPUs are wanted.
        self._roomiest: dict[tuple[Constraints, bool], tuple[Room, int]] = {}
        self._is_as_reported = True
        self._lay_out(table)

    def copy(self) -> "NodeGroups":
        copy = NodeGroups(self.layout, self._table.copy())
        copy._is_as_reported = False
        return copy

    def demand_of(self, part: Need) -> Demand:
        demand = part.demand
        return (
            replace(demand, gpu_count=0, gpu_share=0) if demand.gpu_count and not self.layout.counts_devices else demand
        )

    def allowed(self, part: Need, *, grown: bool = False) -> Mask:
        """The groups that the part may use, regardless of their room."""
        if self.layout.by_totals:
            return np.ones(1, bool)
        allowed: Mask = self.layout.kinds.allowed(part.demand.constraints, grown=grown)[self.kinds]
        return allowed

    def room_for(self, part: Need, most: int, *, grown: bool = False) -> int:
        """How many of the part's replicas fit, up to `most`."""
        if self.roomiest_holds(part, most):
            return most
        if part.spread:
            return sum(count for _, count in self._shares(part, self._copies(part, most, grown), most, grown))
        fits = self.rooms.fits(self.demand_of(part)) & self.allowed(part, grown=grown)
        if (nodes := int(self._table[NODES] @ fits)) >= most or not nodes:
            return min(nodes, most)
        return min(int(self._table[NODES] @ self._copies(part, most, grown)), most)

    def roomiest_holds(self, part: Need, replicas: int) -> bool:
        """Whether the roomiest group alone holds the replicas. This answers most questions in a tenth of the time."""
        if not self._is_as_reported or part.spread:
            return False
        demand = self.demand_of(part)
        if (roomiest := self._roomiest.get(key := (demand.constraints, GPU in demand.amounts))) is None:
            if len(self._roomiest) == _MOST_ROOMIEST:
                self._roomiest.clear()
            free = self.rooms.free_of
            score = free(CPU).astype(float) * free(MEMORY) * self.allowed(part) * (free(GPU) if key[1] else 1)
            roomiest = self._roomiest[key] = (
                self._room_of(int(score.argmax())) if score.any() else (Room(Resources()), 0)
            )
        room, nodes = roomiest
        return nodes > 0 and (room.fits(demand) if replicas <= nodes else nodes * room.copies(demand) >= replicas)

    def in_total(self, name: str, *, grown: bool) -> float:
        nodes = self._table[NODES] if grown else self._table[NODES] * (1 - self._table[IS_UNSTARTED])
        return float(self.rooms.free_of(name) @ nodes.astype(float))

    def take(self, part: Need, replicas: int, *, grown: bool) -> list[Taken]:
        """Takes room for as many replicas as fit, from the tightest nodes first and from unstarted nodes last."""
        demand, self._is_as_reported = self.demand_of(part), False
        if replicas == 1 and not part.spread:
            groups = (self.rooms.fits(demand) & self.allowed(part, grown=grown)).nonzero()[0]
            return [self._take_one(demand, groups)] if len(groups) else []
        copies = self._copies(part, replicas, grown)
        shares = self._shares(part, copies, replicas, grown)
        return [self._take_many(demand, groups, copies[groups], count) for groups, count in shares]

    def give_back(self, taken: Taken) -> None:
        firsts = self._table[FIRST_NODE]
        runs = taken.first_nodes.searchsorted(firsts, side="right") - 1
        groups = ((runs >= 0) & (firsts < taken.stop_nodes[runs])).nonzero()[0]
        self._table[FREE:, groups] += taken.amounts[:, runs[groups]]

    def _room_of(self, group: int) -> tuple[Room, int]:
        """The room on each of a group's nodes, and the number of nodes."""
        column, devices_from = self._table[:, group].tolist(), FREE + len(self._rows)
        return Room(Resources(zip(self._rows, column[FREE:], strict=False)), tuple(column[devices_from:])), column[
            NODES
        ]

    def _lay_out(self, table: Ints) -> None:
        self._table, self.kinds, devices_from = table, table[KIND], FREE + len(self._rows)
        self.rooms = RoomArrays(dict(zip(self._rows, table[FREE:devices_from], strict=True)), table[devices_from:])

    def _copies(self, part: Need, most: int, grown: bool) -> Ints:
        """How many replicas each node of each group has room for."""
        copies: Ints = self.rooms.copies(self.demand_of(part), most) * self.allowed(part, grown=grown)
        spreads = [each for each in part.spread if each.required and not self.layout.by_totals]
        for spread in (each for each in spreads if each.key != HOSTNAME and grown):
            copies *= ~self.layout.kinds.pools_without(spread.key)[self.kinds]
        for spread in (each for each in spreads if each.key == HOSTNAME):
            # Replicas on the emptiest node. With other rules, or nodes missing from the summary, it may be 0.
            least = 0
            if not spread.at_most and len(spreads) == 1 and self.layout.is_whole:
                least = copies[self.layout.kinds.selected(part, grown=grown)[self.kinds]].min(initial=most)
            copies = np.minimum(copies, spread.at_most or least + spread.max_skew)
        return copies

    def _shares(self, part: Need, copies: Ints, replicas: int, grown: bool) -> list[tuple[Ints, int]]:
        """Sets of groups, each with how many replicas go there."""
        kinds, groups = self.layout.kinds, copies.nonzero()[0]
        room = np.minimum(copies[groups] * self._table[NODES, groups], replicas)
        spreads = [each for each in part.spread if each.required and each.key != HOSTNAME and not self.layout.by_totals]
        if not len(groups) or any(kinds.is_untold(each.key) for each in spreads):
            return []
        if not spreads:
            return [(groups, min(int(room.sum()), replicas))]
        selected, by_kind = kinds.selected(part, grown=grown), np.array([kinds.domains(each.key) for each in spreads])
        cells, cell_of = np.unique(by_kind[:, self.kinds[groups]], axis=1, return_inverse=True)
        counted = [np.unique(each[selected & (each > 0)]) for each in by_kind]
        rules = list(map(SpreadRule, spreads, cells, counted))
        shares = shared_out(rules, np.bincount(cell_of := cell_of.ravel(), room).astype(np.int64), replicas)
        return [(groups[cell_of == cell], shares.item(cell)) for cell in shares.nonzero()[0].tolist()]

    def _tightest_first(self, groups: Ints) -> Ints:
        keys = [self.rooms.free[name][groups] for name in (MEMORY, CPU, GPU) if name in self._rows]
        return np.lexsort((*keys, self._table[IS_UNSTARTED, groups]))

    def _take_one(self, demand: Demand, groups: Ints) -> Taken:
        self._split(group := groups.item(self._tightest_first(groups)[0]), 1)
        return self._take(demand, np.array([group]), np.ones(1, np.int64))

    def _take_many(self, demand: Demand, groups: Ints, copies: Ints, replicas: int) -> Taken:
        groups, copies = groups[order := self._tightest_first(groups)], copies[order]
        held = (copies * self._table[NODES, groups]).cumsum()
        last = int(held.searchsorted(replicas))
        used, each = groups[:last].tolist(), copies[:last].tolist()
        filled, rest = divmod(replicas - (held.item(last - 1) if last else 0), copies.item(last))
        group = groups.item(last)
        for nodes, count in ((filled, copies.item(last)), (min(rest, 1), rest)):
            if nodes:
                used.append(group)
                each.append(count)
                group = self._split(group, nodes)
        by_node = self._table[FIRST_NODE, used].argsort()
        return self._take(demand, np.array(used)[by_node], np.array(each)[by_node])

    def _split(self, group: int, nodes: int) -> int:
        """Splits a group so that it keeps `nodes` nodes. Returns the group that has the rest."""
        if self._table[NODES, group] > nodes:
            others = self._table[:, group : group + 1].copy()
            others[NODES, 0] -= nodes
            others[FIRST_NODE, 0] += nodes
            self._table[NODES, group] = nodes
            self._lay_out(np.concatenate([self._table, others], axis=1))
        return self.rooms.width - 1

    def _take(self, demand: Demand, groups: Ints, each: Ints) -> Taken:
        amounts = np.zeros((len(self._table) - FREE, len(groups)), np.int64)
        for name, amount in demand.amounts.items():
            amounts[self._rows[name]] = amount * each
        if demand.gpu_count:
            amounts[len(self._rows) :] = _from_fullest_devices(self.rooms.devices[:, groups], demand, each)
        self._table[FREE:, groups] -= amounts
        firsts, nodes = self._table[FIRST_NODE, groups], self._table[NODES, groups]
        return Taken(firsts, firsts + nodes, amounts, int(each @ nodes))


def _from_fullest_devices(devices: Ints, demand: Demand, each: Ints) -> Ints:
    """How much each GPU gives, fullest first. A capsule takes each of its shares from a different device."""
    order, columns = devices.argsort(axis=0, kind="stable"), np.arange(len(each))
    slots = np.minimum(devices[order, columns] // demand.gpu_share, each)
    given = np.zeros_like(devices)
    given[order, columns] = np.minimum(np.maximum(each * demand.gpu_count - slots.cumsum(axis=0) + slots, 0), slots)
    return given * demand.gpu_share
