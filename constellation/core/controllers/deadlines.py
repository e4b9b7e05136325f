"""Fails each Mission that has not ended by its deadline, whether it has been waiting or running."""

import heapq

from constellation.core.changes.jobs import Cancel
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredMission
from orbit_api.model.keys import MissionKey
from orbit_api.model.reasons import Reason, Why

_TRY_AGAIN_S = 5.0
_AT_ONCE = 200


class Deadlines:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._due_s: dict[MissionKey, float] = {}
        self._alarms: list[tuple[float, MissionKey]] = []  # A heap. Entries that do not match `_due_s` are stale.
        for admitted in (each for each in ledger.state.missions.values() if each.template.deadline_s):
            self._note(admitted)
        ledger.follow(self._observe)

    def tick(self, now_s: float) -> None:
        for _ in range(_AT_ONCE):
            if not self._alarms or self._alarms[0][0] > now_s:
                return
            due_s, key = heapq.heappop(self._alarms)
            if self._due_s.get(key) == due_s:
                del self._due_s[key]
                deadline_s = self._ledger.state.missions[key].template.deadline_s
                why = Why(Reason.DEADLINE_EXCEEDED, f"DeadlineExceeded: it had not ended after {deadline_s:g}s")
                if self._ledger.propose(Cancel(key, why)).refusal:  # The Mission is moving.
                    self._set(key, now_s + _TRY_AGAIN_S)

    def _note(self, admitted: StoredMission) -> None:
        if admitted.template.deadline_s and not (admitted.template.schedule or admitted.stop_reason):
            self._set(admitted.key, admitted.queued_s + admitted.template.deadline_s)
        else:
            self._due_s.pop(admitted.key, None)

    def _set(self, key: MissionKey, due_s: float) -> None:
        if self._due_s.get(key) != due_s:
            self._due_s[key] = due_s
            heapq.heappush(self._alarms, (due_s, key))
        if len(self._alarms) > 2 * len(self._due_s) + 16:
            self._alarms = sorted((each_s, each) for each, each_s in self._due_s.items())

    def _observe(self, changes: Changes) -> None:
        for write in changes.missions:
            if write.deleted:
                self._due_s.pop(write.record.key, None)
            elif self._due_s or write.record.template.deadline_s:
                self._note(write.record)
