"""Answers "why does this wait?" without changing the scheduler's state."""

from constellation.core.ledger.records import StoredCapsule
from constellation.core.scheduler.queue.subqueue import SubQueue
from constellation.core.scheduler.scheduler import Scheduler
from orbit_api.model.advice import command_for
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.status import why_held

_NOT_YET_TRIED = Why(Reason.NOT_YET_TRIED, "waiting for the scheduler")
_AWAITS_STOP = Why(Reason.AWAITING_STOP, "an earlier copy of it, or work that it follows, is still stopping")
_GANG_HELD = Why(Reason.HELD, "Held: another capsule of its gang is held")


class Reasons:
    """The reasons for one query. Capsules of one subqueue share a reason, which is computed on first use."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._known: dict[SubQueue, Why] = {}

    def of(self, capsule: StoredCapsule) -> Why:
        """Why a capsule is Pending, or was when the query began."""
        if capsule.unaccounted:
            return Why(Reason.HELD, f"{capsule.reason}; {command_for('release', capsule.mission_key)} runs it again")
        if capsule.awaits_stop:
            node = next(iter(self._scheduler.ledger.state.restored_nodes), "")
            text = f"node {node} has not reported since the restore, and could be running this job"
            return _AWAITS_STOP.reworded(text) if node else _AWAITS_STOP
        queue = self._scheduler.queue
        entry = queue.entries.get((self._scheduler.ledger.state.record_for(capsule.key) or capsule).key)
        if entry and entry.admitted.is_held:
            return why_held(entry.admitted.public())
        if entry is None or (entry.subqueue.row is None and queue.is_due(entry.subqueue)):
            return capsule.why or _NOT_YET_TRIED
        if (subqueue := entry.subqueue).fault:
            return Why(Reason.SCHEDULER_FAULT, subqueue.fault)
        if subqueue not in self._known:
            why = _GANG_HELD if subqueue.is_held() else self._scheduler.why_not(subqueue.work())
            self._known[subqueue] = why or _NOT_YET_TRIED
        why = self._known[subqueue]
        return why.reworded(f"{why} ({capsule.reason})") if capsule.reason else why
