"""Finds a node for every replica of some work in given rooms: those of now for a plan, later ones for a reservation."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from constellation.core.ledger.records import StoredCapsule
from constellation.core.scheduler.node_table import Floats, Ints, Mask
from constellation.core.scheduler.parts import Part
from constellation.core.scheduler.preemption import Preemption
from constellation.core.scheduler.rooms import Rooms
from orbit_api.model.keys import new_key
from orbit_api.rules.fit import Demand, Room
from orbit_api.rules.search import first_to_fit

_ONE_BY_ONE = 32  # More replicas than this are seated by one ranking of the nodes.
_WANTED_COST = 1e5  # Above any policy's score, and any likely preference for spreading.


class Seat(NamedTuple):
    capsule: StoredCapsule
    demand: Demand
    column: int
    gpus: tuple[int, ...]


class Chooser:
    """Says which node and devices are best. This one takes the first node, and the fullest devices."""

    fills_nodes = True

    def trial(self) -> AbstractContextManager[None]:
        """Whatever `note` is told in the block is forgotten after it."""
        return nullcontext()

    def costs(self, demand: Demand, columns: Ints) -> Floats:
        """Of these nodes, on each of which the demand fits."""
        return np.zeros(len(columns))

    def gpus(self, demand: Demand, column: int, room: Room) -> tuple[int, ...]:
        return room.pick_gpus(demand)

    def note(self, seat: Seat) -> None:
        """Is told of a seat that later costs should allow for."""


class Draft:
    """One try at seating all parts. If it fails, `stuck` is the part that found no room."""

    def __init__(self, rooms: Rooms, chooser: Chooser, preemption: Preemption | None = None) -> None:
        self.rooms = rooms.copy()
        self.seats: list[Seat] = []
        self.preemption = preemption
        self.stuck: Part | None = None
        self.crowded: Mask | None = None  # The nodes that the stuck part's own replicas rule out.
        self._chooser = chooser
        self._ports: dict[int, Mask] = {}  # The nodes on which each has been given away.

    def seat_all(self, parts: Sequence[Part], *, considerate: bool) -> None:
        """If `considerate`, each part keeps off the nodes that later ones have most need of."""
        rescore = 1 < sum(part.count for part in parts) <= _ONE_BY_ONE
        needs = [self._need_of(part) for part in parts] if considerate else []
        wanted = sum(needs, np.zeros(self.rooms.width))
        with self._chooser.trial():
            for position, part in enumerate(parts):
                if considerate:
                    wanted = wanted - needs[position]
                if not self._seat(part, np.round(wanted, 6) * _WANTED_COST if considerate else wanted, rescore):
                    self.stuck = part
                    return

    def _need_of(self, part: Part) -> Floats:
        copies = part.copies(self.rooms)
        need: Floats = (copies > 0) * part.count / max(copies.sum(), 1)
        return need

    def _seat(self, part: Part, extra_costs: Floats, rescore: bool) -> bool:
        demand, capsules = part.demand, part.replicas.capsules
        if part.siblings is None and part.ports is None:
            copies = part.copies(self.rooms)
            if not rescore or copies.max(initial=0) <= 1:
                capsules = capsules[self._seat_many(part, copies, extra_costs) :]
        siblings = part.siblings and part.siblings._replace(peers=part.siblings.peers.copy())
        for capsule in capsules:
            able, costs = part.open, extra_costs
            if siblings:
                self.crowded, crowding_costs = part.crowding(siblings)
                able, costs = able & ~self.crowded, costs + crowding_costs
            if part.ports:
                able = able & ~part.ports.barred(self._ports)
                self.crowded = part.able & ~able
            if (column := self._node_for(demand, able, costs)) is None:
                return False
            gpus = self._chooser.gpus(demand, column, self.rooms.room(column)) if demand.gpu_count else ()
            self._take(seat := Seat(capsule, demand, column, gpus))
            if siblings:
                siblings.peers[column] += 1
            for number in part.ports.numbers_on(column) if part.ports else ():
                self._ports.setdefault(number, np.zeros(len(able), bool))[column] = True
            if rescore:
                self._chooser.note(seat)
        self.crowded = None
        return True

    def _node_for(self, demand: Demand, able: Mask, extra_costs: Floats) -> int | None:
        if len(columns := (self.rooms.fits(demand) & able).nonzero()[0]):
            return int(columns[(self._chooser.costs(demand, columns) + extra_costs[columns]).argmin()])
        return self.preemption.clear_room(self.rooms, able, demand) if self.preemption else None

    def _seat_many(self, part: Part, copies: Ints, extra_costs: Floats) -> int:
        """Seats as many as have free room, the cheapest nodes first. Returns their number."""
        demand, capsules = part.demand, part.replicas.capsules
        columns = copies.nonzero()[0]
        counts = copies[columns]
        if len(columns) > 1 and counts.sum() > part.count:
            costs = self._chooser.costs(demand, columns) + extra_costs[columns]
            columns = columns[costs.argsort(kind="stable")]
            counts = copies[columns]
            if demand.is_weightless or not self._chooser.fills_nodes:
                level = bisect_left(range(part.count), part.count, key=lambda n: np.minimum(counts, n).sum())
                counts = np.minimum(counts, level)
        enough = int(counts.cumsum().searchsorted(len(capsules))) + 1
        columns = columns[:enough].repeat(counts[:enough])[: len(capsules)]
        seated = list(zip(capsules, columns.tolist(), strict=False))
        if demand.gpu_count:
            left = Counter(column for _, column in seated)
            for capsule, column in seated:
                left[column] -= 1
                self._take(Seat(capsule, demand, column, self._gpus_before(left[column], demand, column)))
        elif seated:
            self.seats += [new_key(Seat, (capsule, demand, column, ())) for capsule, column in seated]
            for name, amount in demand.amounts.items():
                np.subtract.at(self.rooms.free[name], columns, amount)
        return len(seated)

    def _gpus_before(self, others: int, demand: Demand, column: int) -> tuple[int, ...]:
        """The chooser's devices, unless only the emptiest leave room for the `others` that are to follow."""
        room = self.rooms.room(column)
        gpus = self._chooser.gpus(demand, column, room)
        if demand.gpu_count > 1 and others and room.take(demand.amounts, gpus).copies(demand) < others:
            return tuple(sorted(np.argsort(room.gpus)[-demand.gpu_count :].tolist()))
        return gpus

    def _take(self, seat: Seat) -> None:
        self.rooms.take(seat.column, seat.demand.amounts, seat.gpus)
        self.seats.append(seat)


def arrange(
    parts: Sequence[Part], rooms: Rooms, chooser: Chooser, preemption: Callable[[], Preemption | None] = lambda: None
) -> Draft:
    """The first draft that seats all parts, the most constrained first, or else the first that failed."""
    drafts: list[Draft] = []

    def stuck_at(order: Sequence[Part]) -> Part | None:
        draft = Draft(rooms, chooser, preemption())
        draft.seat_all(order, considerate=bool(drafts))
        drafts.append(draft)
        return draft.stuck

    def slack(part: Part) -> float:
        return float((rooms.copies(part.demand, 2**31) * part.able).sum()) / part.count

    return drafts[-1] if first_to_fit(parts, slack, stuck_at) else drafts[0]
