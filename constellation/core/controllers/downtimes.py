"""Begins and ends downtimes: empties and marks their nodes, and deletes each downtime once it is over."""

import math

from constellation.core.changes.nodes import SetDowntime
from constellation.core.changes.policies import DeletePolicy
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from orbit_api.model.downtime import Downtime
from orbit_api.model.proposals import Ref


class Downtimes:
    """`next_s` is when the next downtime begins or ends."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._state = ledger.state
        self._current: list[Downtime] = []
        self._due = {name: None for name, node in self._state.nodes.items() if node.downtime}
        self.next_s = -math.inf if self._state.downtimes else math.inf
        ledger.follow(self._observe)

    def step(self, most: int) -> bool:
        """Returns whether it did anything."""
        if self._state.now_s >= self.next_s:
            self._review()
        had_any = bool(self._due)
        for _ in range(min(most, len(self._due))):
            if node := self._state.nodes.get(self._due.popitem()[0]):
                name = next((each.name for each in self._current if each.covers(node)), "")
                self._ledger.propose(SetDowntime(node.name, name))
        return had_any

    def _review(self) -> None:
        now_s = self._state.now_s
        for over in [each for each in self._state.downtimes.values() if each.end_s <= now_s]:
            self._ledger.propose(DeletePolicy(Ref.to(over)))
        downtimes = self._state.downtimes.values()
        self.next_s = min(
            (each.end_s if each.start_s <= now_s else each.start_s for each in downtimes), default=math.inf
        )
        if (current := [each for each in downtimes if each.start_s <= now_s]) != self._current:
            self._current, self._due = current, dict.fromkeys(self._state.nodes)

    def _observe(self, changes: Changes) -> None:
        if any(type(each.record) is Downtime for each in changes.others):
            self.next_s = -math.inf
        for write in changes.nodes if self._current else ():
            if not write.before or write.before.all_labels != write.record.all_labels:
                self._due[write.record.name] = None
