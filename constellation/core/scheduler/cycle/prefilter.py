"""Finds the blocked work that might start, testing all rows at once. It allows false positives only."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from constellation.core.scheduler.cycle.context import Context
from constellation.core.scheduler.placement.node_table import Floats
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.queue.blocked import GPU_SHARE, IDLE_GPUS, LEAST, TOTAL
from constellation.core.scheduler.reservations.reservation import BackfillRoom, Reservation
from orbit_api.rules.resources import CPU, PODS
from orbit_api.rules.room_arrays import Ints, Mask

_FEW = 32  # Up to this many rows go straight to the node filters, without narrowing first.
_MOST_LEVELS = 8  # The most priority levels that are distinguished.
_MOST_SWEEPS = 32  # The most passes over the rows. There is one pass per node or per node filter.
_FEW_GANGS = 2  # Up to this many gangs are quicker to plan than to count places for.
_MOST_CELLS = 2_000_000  # Gangs times nodes.
_ROUNDING = 1 - 1e-12  # Amounts are floats here.


class Prefilter:
    def __init__(self, context: Context) -> None:
        self._table, self._blocked = context.table, context.queue.blocked
        self._running, self._shares = context.running, context.shares
        self._closures = context.feasibility.closures

    def might_start(
        self, rows: Ints, freed: Collection[int], reservations: Sequence[Reservation], now_s: float
    ) -> Ints:
        """Returns the rows that might now fit on the `freed` nodes, given the reservations ahead of them."""
        rows = self.within_users_most(rows[self.within_most(rows)]) if self._shares.has_any else rows
        if not len(rows := self._within_all_room(rows)):
            return rows
        anywhere, found, mask = self._blocked.fields["anywhere"][rows], [rows[:0]], self._table.mask_of(freed)
        searches = [(rows[~anywhere], mask), (rows[anywhere], np.ones_like(mask))] if anywhere.any() else [(rows, mask)]
        if self._closures:
            searches = [each for some, columns in searches for each in self._by_downtime(some, columns, now_s)]
        for some, columns in (each for each in searches if len(each[0])):
            for peers, binding in self._by_guarantee(some, reservations):
                for alike, preemptible in self._by_victims(peers, columns):
                    for same, rooms in self._by_end(alike, preemptible, binding, now_s):
                        found.append(self.with_a_fit(same, rooms, columns, whole_gangs=True))
        return np.concatenate(found)

    def with_a_fit(self, rows: Ints, rooms: Rooms, columns: Mask, *, whole_gangs: bool = False) -> Ints:
        """Returns the rows with a capsule that might fit on one of the `columns`.

        With `whole_gangs`, all members of a gang must also fit, across all nodes.
        """
        nodes = (columns & (rooms.free_of(PODS) > 0)).nonzero()[0]
        least = self._blocked.amounts(LEAST)
        has = {name: _measure(rooms, name) for name in least}
        if len(rows) > _FEW:
            rows = _within(rows, least, has, nodes)
        rows = self._on_allowed_nodes(rows, least, has, nodes) if len(rows) and len(nodes) else rows[:0]
        if whole_gangs and (gangs := self._blocked.fields["gang"][rows]).any():
            return np.concatenate(
                [rows[~gangs], self._with_places(self._in_total(rows[gangs], least, has), least, has)]
            )
        return rows

    def may_run(self, rows: Ints, now_s: float) -> Ints:
        """Returns the rows that are blocked neither by a downtime nor by their user's maximum."""
        if self._closures:
            some = [each for each, _ in self._by_downtime(rows, self._table.schedulable, now_s)]
            rows = np.sort(np.concatenate([rows[:0], *some]))
        return self.within_users_most(rows) if self._shares.has_any else rows

    def within_users_most(self, rows: Ints) -> Ints:
        blocked, left = self._blocked, self._shares.users_most_left()
        totals = blocked.amounts(TOTAL)
        for name in {name for each in left.values() for name in each} & totals.keys():
            by_user = blocked.accounts.array_of({who: each[name] for who, each in left.items() if name in each}, np.inf)
            asked = totals[name][rows]
            rows = rows[(asked == 0) | (asked * _ROUNDING <= by_user[blocked.fields["account"][rows]])]
        return rows

    def _by_downtime(self, rows: Ints, columns: Mask, now_s: float) -> Iterator[tuple[Ints, Mask]]:
        for alike, left in self._closures.split(self._blocked.fields["span_s"][rows], now_s, columns):
            yield rows[alike], left

    def within_most(self, rows: Ints) -> Mask:
        blocked, within = self._blocked, np.ones(len(rows), bool)
        if not (most_left := self._shares.most_left()):
            return within
        firsts, teams = self._shares.first_in_line, blocked.fields["team"][rows]
        priorities = blocked.teams.array_of({team: each.priority for team, each in firsts.items()}, -np.inf)
        is_behind = blocked.fields["priority"][rows] <= priorities[teams]
        for name, asked, left in self._against(rows, most_left):
            kept = blocked.teams.array_of({team: each.total.get(name, 0) for team, each in firsts.items()}, 0)
            within &= (asked == 0) | ~(asked * _ROUNDING > left - kept[teams] * is_behind)
        return within

    def _within_all_room(self, rows: Ints) -> Ints:
        """Drops rows that need more CPU than is free in total. This quick test applies only without preemption."""
        asked = self._blocked.amounts(TOTAL).get(CPU)
        if asked is None or CPU not in self._table.free or self._shares.has_any or not len(rows):
            return rows
        if self._running.lowest_priority < self._blocked.fields["priority"][rows].max():
            return rows
        return rows.compress(asked[rows] * _ROUNDING <= self._table.free[CPU].sum(dtype=float))

    def _guaranteed(self, rows: Ints, guarantees_left: Mapping[str, Mapping[str, int]]) -> Mask:
        covered, beyond = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        for _, asked, left in self._against(rows, guarantees_left):
            covered |= (asked > 0) & (asked * _ROUNDING <= left)
            beyond |= (asked > 0) & (asked * _ROUNDING > left)
        return covered & ~beyond

    def _against(self, rows: Ints, left: Mapping[str, Mapping[str, int]]) -> Iterator[tuple[str, Floats, Floats]]:
        """For each resource: what each row asks for, and what its team has left, or NaN if it has no bound."""
        totals, teams = self._blocked.amounts(TOTAL), self._blocked.fields["team"][rows]
        for name in {name for each in left.values() for name in each} & totals.keys():
            by_team = {team: each[name] for team, each in left.items() if name in each}
            yield name, totals[name][rows], self._blocked.teams.array_of(by_team, np.nan)[teams]

    def _by_guarantee(self, rows: Ints, made: Sequence[Reservation]) -> list[tuple[Ints, Sequence[Reservation]]]:
        """Splits off the rows within their team's guarantee. Each group comes with the reservations that bind it."""
        if not made or not (left := self._shares.guarantees_left()):
            return [(rows, made)]
        within, top = self._guaranteed(rows, left), self._blocked.fields["priority"][rows].max()
        binding = [
            each
            for each in made
            if each.work.priority > top or self._shares.is_guaranteed(each.work.account.team, each.work.total)
        ]
        return [(some, ahead) for some, ahead in ((rows[~within], made), (rows[within], binding)) if len(some)]

    def _by_victims(self, rows: Ints, columns: Mask) -> Iterator[tuple[Ints, Rooms]]:
        """Groups rows by what they may evict from these nodes. Each group comes with the room after those evictions."""
        fields, running = self._blocked.fields, self._running
        priorities, preempts = fields["priority"][rows], fields["preempts"][rows]
        guarantees_left = self._shares.guarantees_left()
        if not guarantees_left and running.lowest_priority >= priorities.max():
            yield rows, Rooms.of(self._table)
            return
        reclaims = preempts & self._guaranteed(rows, guarantees_left)
        levels = running.priorities(columns)
        above = levels.searchsorted(priorities + reclaims) * preempts
        coarse = -(-above // -(-max(len(levels), 1) // _MOST_LEVELS))
        groups = 2 * coarse + reclaims
        for group in np.bincount(groups).nonzero()[0].tolist():
            alike = groups == group
            highest = int(priorities[alike & preempts].max(initial=-(2**32)))
            evictable = running.below(highest)
            if group % 2:
                evictable |= running.borrowed(highest, guarantees_left)
            yield rows[alike], running.rooms_without(evictable) if evictable.any() else Rooms.of(self._table)

    def _by_end(
        self, rows: Ints, preemptible: Rooms, reservations: Sequence[Reservation], now_s: float
    ) -> Iterator[tuple[Ints, Rooms]]:
        """Groups rows by the reservations that they would overlap.

        Each group comes with the room that is left to it.
        """
        if not reservations:
            yield rows, preemptible
            return
        ends_s = now_s + self._blocked.fields["limit_s"][rows]
        outlasted = np.searchsorted(sorted(each.open_until_s for each in reservations), ends_s)
        for count in np.bincount(outlasted).nonzero()[0].tolist():
            same = outlasted == count
            if count:
                backfill = BackfillRoom.of(Rooms.of(self._table), reservations, ends_s[same].min())
                yield rows[same], preemptible.with_least_of(backfill.columns, backfill.rooms, backfill.rooms)
            else:
                yield rows[same], preemptible

    def _on_allowed_nodes(self, rows: Ints, least: dict[str, Floats], has: dict[str, Ints], nodes: Ints) -> Ints:
        filters = self._blocked.fields["filter"][rows]
        numbers = np.bincount(filters).nonzero()[0].tolist()
        masks = {number: self._blocked.allowed(number)[nodes] for number in numbers}
        if len(numbers) <= _MOST_SWEEPS:
            return np.concatenate([_within(rows[filters == n], least, has, nodes[mask]) for n, mask in masks.items()])
        allowed = np.zeros((numbers[-1] + 1, min(len(nodes), _MOST_SWEEPS)), bool)
        if len(nodes) > _MOST_SWEEPS:
            allowed[numbers, 0] = [mask.any() for mask in masks.values()]
            return np.extract(allowed[filters, 0], rows)
        allowed[numbers] = list(masks.values())
        by_node = [_within(rows[allowed[filters, n]], least, has, nodes[n : n + 1]) for n in range(len(nodes))]
        return np.unique(np.concatenate(by_node))

    def _in_total(self, gangs: Ints, least: dict[str, Floats], has: dict[str, Ints]) -> Ints:
        """Keeps the gangs whose total of each resource fits on the nodes that have enough of it for one member."""
        for name, total in self._blocked.amounts(TOTAL).items():
            if name in has and len(gangs):
                rising = np.sort(np.maximum(has[name], 0))
                from_each = np.zeros(len(rising) + 1)
                rising[::-1].cumsum(out=from_each[-2::-1])
                gangs = gangs[total[gangs] * _ROUNDING <= from_each[rising.searchsorted(least[name][gangs])]]
        return gangs

    def _with_places(self, gangs: Ints, least: dict[str, Floats], has: dict[str, Ints]) -> Ints:
        """Keeps the gangs whose allowed nodes can hold as many copies of the smallest member as there are members."""
        if len(gangs) <= _FEW_GANGS:
            return gangs
        totals = self._blocked.amounts(TOTAL)
        sizes = {name: least[name][gangs] for name in least.keys() & totals.keys() if least[name][gangs].any()}
        nodes = np.logical_and.reduce(
            [np.maximum(has[name], 0) >= size.min() * _ROUNDING for name, size in sizes.items()]
        ).nonzero()[0]
        if len(gangs) * len(nodes) > _MOST_CELLS:
            return gangs
        numbers, filters = np.unique(self._blocked.fields["filter"][gangs], return_inverse=True)
        places = np.where([self._blocked.allowed(number)[nodes] for number in numbers.tolist()], np.inf, 0)[filters]
        for name, size in sizes.items():
            asks = size > 0
            places[asks] = np.minimum(places[asks], np.floor(has[name][nodes] / (size[asks, None] * _ROUNDING)))
        return np.extract(np.maximum(places, 0).sum(axis=1) >= totals[PODS][gangs], gangs)


def _measure(rooms: Rooms, name: str) -> Ints:
    if name == IDLE_GPUS:
        return rooms.idle_gpu_milli()
    return rooms.shared_gpu_milli(1) if name == GPU_SHARE else rooms.free_of(name)


def _within(rows: Ints, least: dict[str, Floats], has: dict[str, Ints], nodes: Ints) -> Ints:
    """Returns the rows for which, for each measure, some node has enough of both that measure and CPU."""
    if not len(nodes):
        return rows[:0]
    if len(nodes) == 1 or CPU not in least:
        for name, amounts in least.items():
            rows = rows[amounts[rows] <= has[name][nodes].max()]
        return rows
    nodes = nodes[(-has[CPU][nodes]).argsort()]
    rows = rows[least[CPU][rows] <= has[CPU][nodes[0]]]
    last = (-has[CPU][nodes]).searchsorted(-least[CPU][rows], side="right") - 1  # The last node with enough CPU.
    fits = np.ones(len(rows), bool)
    for name in least.keys() - {CPU, PODS}:
        fits &= least[name][rows] <= np.maximum.accumulate(has[name][nodes])[last]
    return np.extract(fits, rows)
