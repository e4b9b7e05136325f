"""A Constellation's free room, kept up with its open intents as they come and go."""

from collections.abc import Hashable

from fleet.core.expected import Expected
from fleet.core.nodes.groups import NodeGroups, Taken


class FreeRoom:
    """`groups` lack what the intents take, once `expected` lists no shape as changed."""

    def __init__(self, groups: NodeGroups, expected: Expected) -> None:
        self.groups = groups
        self._expected = expected
        self._taken: dict[Hashable, tuple[int, list[Taken]]] = {}  # By shape, with how many replicas.
        self._without_room: dict[Hashable, None] = {}
        expected.changed = dict.fromkeys(reversed(expected.replicas))

    def place_one_shape(self) -> None:
        """Replicas that found no room get any that another shape gives back."""
        shape, _ = self._expected.changed.popitem()
        claim, wanted = self._expected.replicas.get(shape, (None, 0))
        placed, taken = self._taken.pop(shape, (0, []))
        self._without_room.pop(shape, None)
        if wanted < placed:
            self._expected.changed.update(self._without_room)
        if wanted < placed or (claim and claim.part.spread):
            while taken:
                self.groups.give_back(taken.pop())
            placed = 0
        if claim is None:
            return
        if wanted > placed:
            # Nodes that have yet to start are taken last, but they would change how replicas spread.
            more = self.groups.take(claim.part, wanted - placed, grown=claim.needs_new_nodes or not claim.part.spread)
            placed += sum(each.replicas for each in more)
            taken += more
        self._taken[shape] = placed, taken
        if placed < wanted:
            self._without_room[shape] = None
