"""Decides when a silent node is not ready, and when it is lost.

Silence may be the Constellation's own fault, or the network's, while the machines work on. So time in which the
Constellation was not listening does not count, and nothing is evicted while much of the cluster is silent.
"""

from collections import OrderedDict

from constellation.core.ledger.ledger import Entry, Ledger
from constellation.core.ledger.nodes import LoseNode, MarkUnready
from constellation.core.timing import Timing
from orbit_api.model.node import Node


class Liveness:
    """A node with an agent is live, then silent, then lost. The first two are ordered by when it was last heard."""

    def __init__(self, ledger: Ledger, timing: Timing) -> None:
        self._ledger = ledger
        self._timing = timing
        state = ledger.state
        agents = [node for node in state.nodes.values() if node.agent]
        self._live = OrderedDict((node.name, 0.0) for node in agents if node.ready)
        self._silent = OrderedDict((n.name, 0.0) for n in agents if not n.ready and state.capsules_on(n.name))
        self._last_tick_s = self._last_loss_s = self._listening_since_s = self._calm_since_s = float("-inf")
        ledger.follow(self._observe)

    @property
    def holding_back(self) -> bool:
        """Whether too many are silent at once for it to be their fault: all, or two and at least half."""
        return bool(self._silent) and (not self._live or len(self._silent) >= max(len(self._live), 2))

    def heard(self, name: str, now_s: float) -> None:
        self._silent.pop(name, None)
        self._live[name] = now_s
        self._live.move_to_end(name)

    def tick(self, now_s: float) -> None:
        timing = self._timing
        if now_s - self._last_tick_s > timing.unready_after_s / 2:  # It has just started, or was frozen.
            self._listening_since_s = self._calm_since_s = now_s
        self._last_tick_s = now_s
        while name := _overdue(self._live, self._listening_since_s, now_s - timing.unready_after_s):
            heard_s = self._live.pop(name)
            if self._ledger.state.capsules_on(name):  # One that was drained and switched off says nothing of the rest.
                self._silent[name] = heard_s
            self._ledger.propose(MarkUnready(name))
        if self.holding_back:
            self._calm_since_s = now_s
        elif now_s - self._last_loss_s >= timing.collect_every_s and (
            name := _overdue(self._silent, self._calm_since_s, now_s - timing.lost_after_s)
        ):
            del self._silent[name]
            self._last_loss_s = now_s
            self._ledger.propose(LoseNode(name))

    def _observe(self, entry: Entry) -> None:
        for event in entry.commit.events:
            if event.deleted and isinstance(event.record, Node):
                self._live.pop(event.record.name, None)
                self._silent.pop(event.record.name, None)


def _overdue(heard_s: OrderedDict[str, float], counting_from_s: float, before_s: float) -> str:
    name = next(iter(heard_s), "")
    return name if name and max(heard_s[name], counting_from_s) < before_s else ""
