"""Decides when a silent node is not ready, and when it is lost.

Silence may be the fault of the Constellation or the network, while the machines keep working. So time in which the
Constellation was not listening does not count, and nothing is evicted while much of the cluster is silent. A job stays
on a lost node, and fails only once its time limit has certainly ended it.
"""

import heapq
from collections import OrderedDict
from collections.abc import Iterator

from constellation.core.changes.capsules import Finish, with_gangs
from constellation.core.changes.gangs import failing
from constellation.core.changes.nodes import LoseNode, MarkUnready
from constellation.core.changes.stops import GiveUp
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredCapsule
from constellation.core.timing import Timing
from orbit_api.model.reasons import Reason, Why


class Liveness:
    """A node with an agent is live, then silent, then lost. Live and silent nodes are ordered by last report."""

    def __init__(self, ledger: Ledger, timing: Timing) -> None:
        self._ledger = ledger
        self._observations = ledger.state.observed
        self._timing = timing
        state = ledger.state
        agents = [node for node in state.nodes.values() if node.agent]
        state.observed.start_afresh(
            state.now_s, {each.name for each in agents if each.ready and self._serves(each.name)}
        )
        self._live = OrderedDict((node.name, 0.0) for node in agents if node.ready)
        self._silent = OrderedDict((n.name, 0.0) for n in agents if not n.ready and self._work_on(n.name))
        self._unheard_since_s = dict(self._silent)  # Includes lost nodes.
        self._deadlines = sorted({(each.over_by_s, name) for name in self._silent for each in self._timed_on(name)})
        self._last_tick_s = self._last_loss_s = self._listening_since_s = self._calm_since_s = float("-inf")
        ledger.follow(self._observe)

    @property
    def holding_back(self) -> bool:
        """Whether so many nodes are silent that the fault is likely elsewhere: all, or at least two and half."""
        return bool(self._silent) and (not self._live or len(self._silent) >= max(len(self._live), 2))

    def is_lost(self, name: str, now_s: float) -> bool:
        """Whether the node has been silent long enough to be lost, even if its services are not evicted yet."""
        since_s = self._unheard_since_s.get(name, now_s)
        return now_s - max(since_s, self._listening_since_s) > self._timing.lost_after_s

    def heard(self, name: str, now_s: float) -> None:
        self._silent.pop(name, None)
        self._unheard_since_s.pop(name, None)
        self._live[name] = now_s
        self._live.move_to_end(name)

    def tick(self, now_s: float) -> None:
        timing = self._timing
        if now_s - self._last_tick_s > timing.unready_after_s / 2:  # The server has just started, or was frozen.
            self._listening_since_s = self._calm_since_s = now_s
        self._last_tick_s = now_s
        while name := _overdue(self._live, self._listening_since_s, now_s - timing.unready_after_s):
            self._unheard_since_s[name] = heard_s = self._live.pop(name)
            self._ledger.propose(MarkUnready(name))
            if self._work_on(name):  # An empty node may have been switched off, so it does not count as silent.
                self._silent[name] = heard_s
            for over_by_s in {each.over_by_s for each in self._timed_on(name)}:
                heapq.heappush(self._deadlines, (over_by_s, name))
        while self._deadlines and self._deadlines[0][0] <= now_s:
            if self.is_lost(name := heapq.heappop(self._deadlines)[1], now_s):
                self._fail_overdue(name, now_s)
            elif name in self._unheard_since_s:
                heapq.heappush(self._deadlines, (now_s + timing.collect_every_s, name))
        if self.holding_back:
            self._calm_since_s = now_s
        elif now_s - self._last_loss_s >= timing.collect_every_s and (
            name := _overdue(self._silent, self._calm_since_s, now_s - timing.lost_after_s)
        ):
            del self._silent[name]
            self._last_loss_s = now_s
            self._stop_gangs(name)
            self._ledger.propose(LoseNode(name))

    def _serves(self, name: str) -> bool:
        modules = map(self._ledger.state.module_of, self._ledger.state.capsules_on(name).values())
        return any(each.ports or (each.runs and not each.is_job) for each in modules)

    def _work_on(self, name: str) -> list[StoredCapsule]:
        state = self._ledger.state
        return [*state.capsules_on(name).values(), *(each.capsule for each in state.stopping.on(name))]

    def _timed_on(self, name: str) -> list[StoredCapsule]:
        return [each for each in self._work_on(name) if each.over_by_s]

    def _jobs_on(self, name: str) -> Iterator[StoredCapsule]:
        """Yields the node's capsules that outlast its loss, skipping any that change during the iteration."""
        state = self._ledger.state
        here = list(state.capsules_on(name).values())
        return (each for each in here if state.holds(each) and state.module_of(each).outlasts_loss)

    def _stop_gangs(self, name: str) -> None:
        """Ends or restarts the node's gangs that have members elsewhere, which would otherwise wait in vain."""
        state, why = self._ledger.state, Why(Reason.NODE_LOST, f"NodeLost: node {name} stopped reporting")
        for capsule in self._jobs_on(name):
            if any(each.node != name for each in with_gangs(state, [capsule])):
                self._ledger.propose(failing(capsule, why, is_gone=False))

    def _fail_overdue(self, name: str, now_s: float) -> None:
        why = Why(Reason.NODE_LOST, f"NodeLost: node {name} stopped reporting, and the time limit has passed")
        for capsule in (each for each in self._jobs_on(name) if 0 < each.over_by_s <= now_s):
            self._ledger.propose(failing(capsule, why, is_gone=not capsule.port))
        state = self._ledger.state
        self._ledger.propose(GiveUp(over := [e for e in state.stopping.on(name) if 0 < e.capsule.over_by_s <= now_s]))
        # A drained job's agent never got the order to stop, so the job may have finished. It is failed, not rerun.
        for ran in (
            each.capsule for each in over if each.ended.reason_code is Reason.DRAINED and not each.capsule.port
        ):
            if (now := state.capsule(ran.key)) and now.pending and now.reason_code is Reason.DRAINED:
                self._ledger.propose(Finish(ran.key, succeeded=False, why=why, ran_as=ran))

    def _observe(self, changes: Changes) -> None:
        for write in changes.nodes:
            name = write.record.name
            if write.deleted or not write.record.ready:
                self._observations.unheard.discard(name)
            if write.deleted:
                self._observations.forget(name)
                self._live.pop(name, None)
                self._silent.pop(name, None)
                self._unheard_since_s.pop(name, None)


def _overdue(heard_s: OrderedDict[str, float], counting_from_s: float, before_s: float) -> str:
    name = next(iter(heard_s), "")
    return name if name and max(heard_s[name], counting_from_s) < before_s else ""
