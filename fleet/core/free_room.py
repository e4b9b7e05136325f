"""A Constellation's free room, updated as its intents open and close."""

from collections.abc import Hashable

from fleet.core.expected import Expected
from fleet.core.nodes.groups import NodeGroups, Taken


class FreeRoom:
    """`groups` is the free room minus the intents, once `expected.changed` is empty."""

    def __init__(self, groups: NodeGroups, expected: Expected) -> None:
        self.groups = groups
        self._expected = expected
        # By shape: how many replicas were placed, and what they took.
        self._taken: dict[Hashable, tuple[int, list[Taken]]] = {}
        self._without_room: dict[Hashable, None] = {}
        expected.changed = dict.fromkeys(reversed(expected.replicas))

    def place_one_shape(self) -> None:
        """Updates the placement of one changed shape. If it frees room, the shapes that found none are tried again."""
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
            # Unstarted nodes are taken last. Work that spreads avoids them unless it needs them, as they would change
            # the spread.
            more = self.groups.take(claim.part, wanted - placed, grown=claim.needs_new_nodes or not claim.part.spread)
            placed += sum(each.replicas for each in more)
            taken += more
        self._taken[shape] = placed, taken
        if placed < wanted:
            self._without_room[shape] = None
