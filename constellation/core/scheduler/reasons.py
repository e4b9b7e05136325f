"""Answers "why does this wait?" and "would this fit?" without touching the scheduler's state."""

from collections.abc import Callable
from functools import cached_property

from constellation.core.scheduler.planner import Planner, PlanRequest
from constellation.core.scheduler.queue import Queue, SubQueue
from orbit_api.model.records import Capsule

_NOT_YET_TRIED = "waiting for the scheduler"


class Reasons:
    """One query's view. Capsules of one subqueue share a reason, so make a new one after the ledger has changed."""

    def __init__(self, queue: Queue, planner: Planner, request_for: Callable[[SubQueue], PlanRequest]) -> None:
        self._queue = queue
        self._planner = planner
        self._request_for = request_for
        self._known: dict[SubQueue, str] = {}

    def of(self, capsule: Capsule) -> str:
        """Why a capsule is Pending, as things stand now."""
        if capsule.unaccounted:
            return f"{capsule.reason}; `orbit release {capsule.mission}` runs it again"
        subqueue = self._queue.entries[capsule.key].subqueue
        if not self._queue.is_parked(subqueue):
            return capsule.reason or _NOT_YET_TRIED
        if subqueue.fault:
            return subqueue.fault
        if subqueue not in self._known and subqueue.is_held():
            self._known[subqueue] = "Held: another capsule of its gang is held"
        if subqueue not in self._known:
            self._known[subqueue] = self.why_not(self._request_for(subqueue)) or _NOT_YET_TRIED
        return f"{self._known[subqueue]} ({capsule.reason})" if capsule.reason else self._known[subqueue]

    def why_not(self, request: PlanRequest) -> str:
        """Why the capsules do not fit together in free room, or "" if they do."""
        if len(request.replicas) == 1:
            return self._planner.why_no_room(request.replicas[0], request.barred)
        plan = self._scratch.plan_or_explain(request)
        return plan if isinstance(plan, str) else ""

    @cached_property
    def _scratch(self) -> Planner:
        return self._planner.on_a_copy()
