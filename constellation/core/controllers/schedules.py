"""Creates each schedule's runs when they are due, and deletes ended runs beyond the number that it keeps."""

import heapq
from collections import OrderedDict

from constellation.core.changes.endings import has_succeeded, is_over
from constellation.core.changes.missions import DeleteMission
from constellation.core.changes.schedules import RunSchedule
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from orbit_api.model.keys import MissionKey
from orbit_api.model.reasons import Why
from orbit_api.model.schedule import Schedule

_TRY_AGAIN_S = 5.0


class Schedules:
    """`notes` say why a run that is due has not been made."""

    def __init__(self, ledger: Ledger) -> None:
        self.notes: dict[MissionKey, Why] = {}
        self._ledger = ledger
        self._state = ledger.state
        self._due = OrderedDict.fromkeys(key for key, each in ledger.state.missions.items() if each.template.schedule)
        self._alarms: list[tuple[float, MissionKey]] = []  # A heap. Entries that do not match `_alarm_s` are stale.
        self._alarm_s: dict[MissionKey, float] = {}
        ledger.follow(self._observe)

    def tick(self, now_s: float) -> None:
        while self._alarms and self._alarms[0][0] <= now_s:
            at_s, key = heapq.heappop(self._alarms)
            if self._alarm_s.get(key) == at_s:
                self._due[key] = None

    def step(self) -> bool:
        """Handles one schedule. Returns whether any schedule was due."""
        if not self._due:
            return False
        key, _ = self._due.popitem(last=False)
        self.notes.pop(key, None)
        if not (admitted := self._state.missions.get(key)) or not (schedule := admitted.template.schedule):
            self._alarm_s.pop(key, None)
            return True
        self._delete_old_runs(key, schedule)
        next_s = schedule.next_s(self._state.now_s, admitted.scheduled_s)
        if refusal := self._ledger.propose(RunSchedule(key)).refusal:
            self.notes[key] = refusal.why.reworded(f"a run is due, and waits: {refusal.message}")
            next_s = min(next_s, self._state.now_s + _TRY_AGAIN_S)
        self._set_alarm(key, next_s)
        return True

    def _set_alarm(self, key: MissionKey, at_s: float) -> None:
        if self._alarm_s.get(key) != at_s:
            self._alarm_s[key] = at_s
            heapq.heappush(self._alarms, (at_s, key))
        if len(self._alarms) > 2 * len(self._alarm_s) + 16:
            self._alarms = sorted((each_s, each) for each, each_s in self._alarm_s.items())

    def _delete_old_runs(self, key: MissionKey, schedule: Schedule) -> None:
        state = self._state
        for succeeded, keep in ((True, schedule.keep_succeeded), (False, schedule.keep_failed)):
            runs = [state.missions[each] for each in state.scheduled_runs.get(key, ())] if keep is not None else []
            ended = [each.key for each in runs if is_over(state, each) and has_succeeded(state, each) == succeeded]
            for old in sorted(ended, reverse=True)[keep:]:  # Their names end with their times.
                self._ledger.propose(DeleteMission(old, is_expiry=True))

    def _observe(self, changes: Changes) -> None:
        state, ending = self._state, dict[MissionKey, None]()
        for write in changes.missions:
            if (record := write.record).template.schedule or (self._alarm_s and record.key in self._alarm_s):
                self._due[record.key] = None
            if record.scheduled_by and record.stop_reason:
                ending[record.key] = None
        if state.scheduled_runs:
            ending |= {each.record.mission_key: None for each in changes.capsules if each.record.finished}
        for admitted in filter(None, map(state.missions.get, ending)):
            if admitted.scheduled_by and is_over(state, admitted):
                self._due[MissionKey(admitted.key.team, admitted.scheduled_by)] = None
