"""Makes the capsules of deferred Missions and of arrays, as their dependencies end and their team's quota allows."""

import heapq
import itertools
from collections import OrderedDict

from constellation.core.changes.arrays import MakeCapsules
from constellation.core.changes.conditions import SettleDependencies
from constellation.core.changes.endings import has_succeeded, is_over
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.quota import remaining_but_for_arrays
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from orbit_api.model.job_options import Milestone
from orbit_api.model.keys import MissionKey
from orbit_api.model.policy import Quota
from orbit_api.model.proposals import Cause, Refusal
from orbit_api.model.reasons import Why
from orbit_api.rules.quota import exceeded

# How many of a team's Missions that wait for quota are woken at once. They take turns, which bounds the cost.
_WOKEN_AT_ONCE = 16


class Starts:
    """`deferred` holds the Missions that have no capsules yet, in arrival order."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._state = state = ledger.state
        self.deferred = {key: None for key, each in state.missions.items() if each.deferred and not each.stop_reason}
        self._due = OrderedDict.fromkeys([*self.deferred, *state.arrays])
        self._refused: dict[str, OrderedDict[MissionKey, Refusal]] = {}  # By team, with why.
        self._verdicts: dict[MissionKey, bool | None] = {}  # Whether each awaited Mission succeeded. None if not ended.
        # By Mission: the dependents that may start before it has ended.
        self._watchers: dict[MissionKey, dict[MissionKey, None]] = {}
        self._alarms: list[tuple[float, MissionKey]] = []  # A heap, of the times that Missions are deferred until.
        self._alarmed: dict[MissionKey, float] = {}
        ledger.follow(self._observe)

    def is_due(self, key: MissionKey) -> bool:
        return key in self._due

    def note(self, key: MissionKey) -> Why:
        """Returns why the Mission was last refused capsules, or an empty Why."""
        refusal = self._refused[key.team].get(key) if key.team in self._refused else None
        return refusal.why.reworded(f"waiting for quota: {refusal.message}") if refusal else Why()

    def tick(self) -> None:
        while self._alarms and self._alarms[0][0] <= self._state.now_s:
            if self._alarmed.pop(key := heapq.heappop(self._alarms)[1], None):
                self._due[key] = None
        for team in self._refused:
            self._wake(team)

    def step(self, most: int) -> bool:
        """Looks at up to `most` Missions. Returns whether there are more."""
        for _ in range(most):
            if not self._due:
                break
            self._visit(self._due.popitem(last=False)[0])
        return bool(self._due)

    def _visit(self, key: MissionKey) -> None:
        was_refused = self._forget_refusal(key)
        if key not in self._state.missions or self._state.missions[key].stop_reason:
            return
        if awaited := [MissionKey(key.team, name) for name in self._state.missions[key].awaits]:
            verdicts = {each: verdict for each in awaited if (verdict := self._verdict(each)) is not None}
            self._ledger.propose(SettleDependencies(key, verdicts))
        admitted = self._state.missions[key]
        if admitted.template.job:
            self._watch(admitted)
        if admitted.awaits and not admitted.template.job:
            return
        if refusal := self._giving_way(key) or self._ledger.propose(MakeCapsules(key)).refusal:
            self._refused.setdefault(key.team, OrderedDict())[key] = refusal
        elif was_refused:
            self._wake(key.team)  # There may be quota for more.

    def _watch(self, admitted: StoredMission) -> None:
        key, job = admitted.key, admitted.template.job
        for each in job.conditions if job and not admitted.stop_reason else ():
            is_early = each.task is not None or each.until in (Milestone.STARTED, Milestone.EACH_TASK)
            if is_early and each.mission in admitted.awaits:
                self._watchers.setdefault(key._replace(name=each.mission), {})[key] = None
        if admitted.not_before_s > self._state.now_s and self._alarmed.get(key) != admitted.not_before_s:
            self._alarmed[key] = admitted.not_before_s
            heapq.heappush(self._alarms, (admitted.not_before_s, key))
        if len(self._alarms) > 2 * len(self._alarmed) + 16:
            self._alarms = sorted((at_s, each) for each, at_s in self._alarmed.items())

    def _verdict(self, key: MissionKey) -> bool | None:
        """Returns whether the Mission succeeded, or None if it is not over. Cached, as it reads every capsule."""
        if key not in self._verdicts:
            state, admitted = self._state, self._state.missions[key]
            self._verdicts[key] = has_succeeded(state, admitted) if is_over(state, admitted) else None
        return self._verdicts[key]

    def _giving_way(self, key: MissionKey) -> Refusal | None:
        """Returns a refusal if an array should pause for other work that its tasks' quota would admit.

        Otherwise the array would take the quota back as fast as its tasks free it.
        """
        state = self._state
        if key not in state.arrays or key.team not in self._refused:
            return None
        for other, refusal in itertools.islice(self._refused[key.team].items(), _WOKEN_AT_ONCE):
            waiting = None if other in state.arrays else state.missions.get(other)
            is_ahead = waiting and waiting.priority >= state.missions[key].priority
            if is_ahead and refusal.asked and not exceeded(refusal.asked, remaining_but_for_arrays(state, key.team)):
                return Refusal(Cause.OVER_QUOTA, f"it makes no more tasks until {other.name} has had its turn")
        return None

    def _forget_refusal(self, key: MissionKey) -> bool:
        refused = self._refused.get(key.team)
        if not refused or refused.pop(key, None) is None:
            return False
        if not refused:
            del self._refused[key.team]
        return True

    def _wake(self, team: str) -> None:
        self._due.update(dict.fromkeys(itertools.islice(self._refused.get(team, ()), _WOKEN_AT_ONCE)))

    def _observe(self, changes: Changes) -> None:
        state = self._state
        for write in changes.missions:
            if self.deferred or write.record.deferred:
                self._note_mission(write.record, deleted=write.deleted)
        for other in changes.others:
            if type(other.record) is Quota:
                self._wake(other.record.team)
        if (self._verdicts or self._watchers) and not state.dependents:
            self._verdicts.clear()
            self._watchers.clear()
        if state.arrays or state.dependents or self._refused:
            self._note_ends(changes)

    def _note_ends(self, changes: Changes) -> None:
        state, touched = self._state, {each.record.key: None for each in changes.missions}
        writes: list[Write] = [*changes.capsules, *changes.stops]
        for each in writes:
            touched[(record := each.record).mission_key] = None
            if record.team in self._refused and (each.deleted or (type(record) is StoredCapsule and record.finished)):
                self._wake(record.team)  # Before the task's own array, which would take the quota straight back.
        for key in touched:
            self._verdicts.pop(key, None)
            if self._watchers:
                self._due.update(self._watchers.pop(key, {}))
            if key in state.arrays:
                self._due[key] = None
            if key in state.dependents and self._verdict(key) is not None:
                self._due.update(state.dependents[key])

    def _note_mission(self, admitted: StoredMission, *, deleted: bool) -> None:
        if admitted.deferred and not admitted.stop_reason and not deleted:
            self.deferred[admitted.key] = self._due[admitted.key] = None
        elif self.deferred:
            self.deferred.pop(admitted.key, None)
            self._alarmed.pop(admitted.key, None)
