"""What work may evict: capsules of lower priority and, within its team's guarantee, other teams' borrowed room."""

from collections.abc import Mapping, Set

from constellation.core.ledger.state import State
from constellation.core.scheduler.placement.node_table import NodeTable
from constellation.core.scheduler.placement.preemption import Preemptible, Unit
from constellation.core.scheduler.placement.running import Running
from constellation.core.scheduler.shares import Shares
from constellation.core.scheduler.work import Work
from orbit_api.model.reasons import Reason


class PreemptionRules:
    def __init__(self, state: State, table: NodeTable, running: Running, shares: Shares) -> None:
        self._state = state
        self._table = table
        self._running = running
        self._shares = shares
        self._latest: tuple[object, Preemptible | None] = None, None

    def of(self, work: Work) -> Preemptible | None:
        """Returns what the work may evict, or None if it may evict nothing."""
        if not work.preempts:
            return None
        if self._shares.is_guaranteed(work.account.team, work.total):
            return self._preemptible(work.priority, work)
        if self._running.lowest_priority >= work.priority:
            return None
        basis = work.priority, self._running.revision, self._table.node_tick
        if self._latest[0] != basis:
            self._latest = basis, self._preemptible(work.priority, None)
        return self._latest[1]

    def _preemptible(self, priority: int, reclaimer: Work | None) -> Preemptible | None:
        def may_evict(unit: Unit, lost: Mapping[str, int], lacking: Set[str]) -> bool:
            admitted = self._state.missions[(capsule := unit.capsules[0]).mission_key]
            if admitted.priority != priority or reclaimer is None or reclaimer.account.team == capsule.team:
                return admitted.priority < priority
            if admitted.module_of(capsule).per_node:
                return False
            return self._is_borrowed(unit, lost) or self._holds_unnamed(unit, lacking, reclaimer)

        rows = self._running.below(priority)
        if reclaimer is not None:
            rows |= self._running.borrowed(priority, self._shares.guarantees_left())
        if not rows.any():
            return None
        highest = priority if reclaimer else priority - 1
        return Preemptible(self._running.rooms_without(rows), self._running.lowest_priorities(rows), highest, may_evict)

    def _is_borrowed(self, unit: Unit, lost: Mapping[str, int]) -> bool:
        """Whether the unit runs on room beyond its team's guarantee.

        That is so if the team, after losing `lost`, still has its guarantee without the unit, or if placing the unit
        took the team past its guarantee.
        """
        last = unit.capsules[-1]
        guaranteed = {name: n for name, n in self._shares.of(last.team).guaranteed.items() if unit.amounts.get(name)}
        for name, amount in guaranteed.items():
            over = self._shares.running(last.team)[name] - lost.get(name, 0) - amount
            if over >= unit.amounts[name] or (over > 0 and self._running.placed_through(last, name) > amount):
                return True
        return not guaranteed

    def _holds_unnamed(self, unit: Unit, lacking: Set[str], reclaimer: Work) -> bool:
        """Whether the unit holds a lacking resource that the reclaimer is guaranteed, and none that its own team is.

        Work that was itself preempted may not use this rule, or teams could take room from one another for ever.
        """
        needed = {name for name in lacking if unit.amounts.get(name)}
        own, theirs = (self._shares.of(team).guaranteed for team in (unit.capsules[0].team, reclaimer.account.team))
        was_preempted = reclaimer.sets[0].capsules[0].reason_code is Reason.PREEMPTED
        return not was_preempted and needed.isdisjoint(own) and not needed.isdisjoint(theirs)
