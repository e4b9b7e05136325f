"""Condenses the free room of any number of nodes into a few shapes that never overstate it.

A shape is the floor of its nodes: the least of each resource, and of each GPU device in descending order. A node that
no other node of its kind beats in every resource keeps its own shape, so that a single capsule is seen to fit wherever
it really fits. The other nodes start as one group for each kind. The group whose split recovers the most room is then
split, until the shapes are used up.
"""

import heapq
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from orbit_api.rules.fit import Room
from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS, Resources

K = TypeVar("K", bound=Hashable)
Rows = NDArray[np.int64]

_FRONTIER_SHARE = 0.7  # The largest share of the shapes that unbeaten nodes may take.
_POD_SLOT_WEIGHT = 0.1  # Slots seldom run out first.
_ALONE = 0.2
_LEANINGS = (1 / 3, 1, 3)  # The memory-to-CPU ratio of typical work, relative to that ratio in the free room.
_BESIDE_GPUS = 4  # GPU work is assumed to use a quarter of its proportional CPU and memory.
_SETTLING_PASSES = 3
_CELLS_AT_ONCE = 2_000_000


class Group(NamedTuple, Generic[K]):
    """Nodes of one kind, each with at least this room."""

    kind: K
    room: Room
    nodes: set[str]
    is_exact: bool = True  # Every node has exactly this room.


def condense(nodes: Mapping[str, tuple[K, Room]], most: int) -> list[Group[K]]:
    """At most `most` groups, none of which mixes kinds. There must be no more kinds than that."""
    alike: dict[tuple[K, Room], set[str]] = {}
    for name, (kind, room) in nodes.items():
        if room.free_of(PODS) > 0:
            alike.setdefault((kind, in_falling_order(room)), set()).add(name)
    groups = [Group(kind, room, names) for (kind, room), names in alike.items()]
    return groups if len(groups) <= most else _Condenser(groups).condense(most)


def in_falling_order(room: Room) -> Room:
    return Room(room.free, tuple(sorted(room.gpus, reverse=True))) if len(room.gpus) > 1 else room


class _Worth:
    """Scores a room by how much typical work it would hold, as a share of what the whole cluster would hold.

    The score counts each resource alone, so that a scarce resource is not traded for a plentiful one. It also counts
    CPU with memory, and GPUs with both, because work is limited by whichever runs out first.
    """

    def __init__(self, names: list[str], rooms: Rows, counts: NDArray[np.float64]) -> None:
        self._devices_from = len(names)
        totals = counts @ rooms
        totals[len(names) :] = totals[len(names) :].sum()
        self._shares = 1 / np.maximum(totals, 1)
        self._alone = self._shares * _ALONE
        self._alone[names.index(PODS)] *= _POD_SLOT_WEIGHT
        self._pair = [names.index(name) for name in (CPU, MEMORY) if name in names]

    def __call__(self, rooms: Rows) -> Any:
        """The last axis holds one room."""
        worth = rooms @ self._alone
        if len(self._pair) < 2:
            return worth
        cpu, memory = (rooms[..., column] * self._shares[column] for column in self._pair)
        for leaning in _LEANINGS:
            worth += np.minimum(cpu * max(leaning, 1), memory / min(leaning, 1)) / len(_LEANINGS)
        devices = rooms[..., self._devices_from :]
        if devices.shape[-1]:
            worth += np.minimum(devices.sum(axis=-1) * self._shares[-1], _BESIDE_GPUS * np.minimum(cpu, memory))
        return worth


class _Condenser(Generic[K]):
    def __init__(self, groups: list[Group[K]]) -> None:
        self._groups = groups
        self._names = sorted({name for group in groups for name in group.room.free} - {GPU}, key=Resources.order)
        devices = max(len(group.room.gpus) for group in groups)
        rooms = (group.room for group in groups)
        self._rooms = np.array(
            [[*map(room.free_of, self._names), *room.gpus, *[0] * (devices - len(room.gpus))] for room in rooms],
            np.int64,
        )
        self._counts = np.array([len(group.nodes) for group in groups], np.float64)
        self._worth = _Worth(self._names, self._rooms, self._counts)

    def condense(self, most: int) -> list[Group[K]]:
        by_kind: dict[K, list[int]] = {}
        for row, group in enumerate(self._groups):
            by_kind.setdefault(group.kind, []).append(row)
        kinds = [np.array(rows) for rows in by_kind.values()]
        allowance = min(int(most * _FRONTIER_SHARE), most - len(kinds))
        kept = self._frontier(kinds, 2 * most)
        # A frontier far larger than its allowance cannot be reported anyway, so spend the shapes on the other nodes.
        kept = kept[: allowance if len(kept) < 2 * most else allowance // 4]
        rests = [rest for rows in kinds if len(rest := np.setdiff1d(rows, kept))]
        parts: dict[K, list[Rows]] = {}
        for rows in self._split(rests, most - len(kept)):
            parts.setdefault(self._groups[rows[0]].kind, []).append(rows)
        merged = [self._floor(rows) for of_kind in parts.values() for rows in self._settle(of_kind)]
        return [self._groups[row] for row in kept] + merged

    def _frontier(self, kinds: list[Rows], most: int) -> list[int]:
        """Up to `most` unbeaten rows. The kinds take turns, so that no kind crowds out the others."""
        kept: list[int] = []
        turns = [self._undominated(rows) for rows in kinds]
        while turns and len(kept) < most:
            turn = turns.pop(0)
            if (row := next(turn, None)) is not None:
                kept.append(row)
                turns.append(turn)
        return kept

    def _undominated(self, rows: Rows) -> Iterator[int]:
        """Yields the unbeaten rows: first the row with the most of each resource, and then the rest by worth."""
        rooms = self._rooms[rows]
        slots = self._names.index(PODS)
        rooms[:, slots] = 1  # One capsule needs only one slot, so more slots do not count.
        order = np.lexsort((*rooms.T, self._worth(rooms)))[::-1]
        rows, rooms = rows[order], rooms[order]
        records = list(dict.fromkeys(rows[rooms.argmax(axis=0)].tolist()))
        while len(rows):
            records = [row for row in records if row in rows]
            at = int((rows == records[0]).argmax()) if records else 0
            yield int(rows[at])
            beyond = (rooms > rooms[at]).any(axis=1)
            rows, rooms = rows[beyond], rooms[beyond]

    def _split(self, parts: list[Rows], most: int) -> list[Rows]:
        heap = [(*self._best_cut(rows), rows) for rows in parts]
        heapq.heapify(heap)
        while len(heap) < most and heap[0][0] < 0:
            _, _, halves, _ = heapq.heappop(heap)
            for rows in halves:
                heapq.heappush(heap, (*self._best_cut(rows), rows))
        return [rows for *_, rows in heap]

    def _best_cut(self, rows: Rows) -> tuple[float, int, tuple[Rows, ...]]:
        """Returns (minus the room recovered, a tie-break, the two halves)."""
        best: tuple[float, int, tuple[Rows, ...]] = (0.0, int(rows.min()), ())
        rooms = self._rooms[rows]
        varying = np.flatnonzero(np.ptp(rooms, axis=0))
        if not len(varying):
            return best
        counts = self._counts[rows]
        whole = self._worth(rooms.min(axis=0)) * counts.sum()
        for axes in np.array_split(varying, min(1 + rooms.size * len(varying) // _CELLS_AT_ONCE, len(varying))):
            orders = np.argsort(rooms[:, axes], axis=0, kind="stable")
            ordered, below = rooms[orders], np.cumsum(counts[orders], axis=0)[:-1]
            low = self._worth(np.minimum.accumulate(ordered[:-1], axis=0))
            high = self._worth(np.minimum.accumulate(ordered[:0:-1], axis=0))[::-1]
            gains = low * below + high * (counts.sum() - below) - whole
            cut, axis = np.unravel_index(gains.argmax(), gains.shape)
            if -gains[cut, axis] < best[0]:
                best = -float(gains[cut, axis]), best[1], tuple(np.split(rows[orders[:, axis]], [cut + 1]))
        return best

    def _settle(self, parts: list[Rows]) -> list[Rows]:
        """Moves each node to the part with the best floor that the node covers, which can only raise the floors."""
        rows = np.concatenate(parts)
        rooms = self._rooms[rows]
        for _ in range(_SETTLING_PASSES):
            floors = sorted((self._rooms[part].min(axis=0) for part in parts), key=self._worth)
            chosen = np.zeros(len(rows), np.int64)
            for number, floor in enumerate(floors):
                chosen[(rooms >= floor).all(axis=1)] = number
            parts = [rows[chosen == number] for number in np.unique(chosen)]
        return parts

    def _floor(self, rows: Rows) -> Group[K]:
        floor = self._rooms[rows].min(axis=0).tolist()
        gpus = tuple(free for free in floor[len(self._names) :] if free)
        free = dict(zip(self._names, floor, strict=False)) | {GPU: sum(gpus)}
        nodes = set[str]().union(*(self._groups[row].nodes for row in rows.tolist()))
        return Group(self._groups[rows[0]].kind, Room(Resources(free), gpus), nodes, is_exact=False)
