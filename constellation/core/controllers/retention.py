"""Deletes Missions that ended or moved long enough ago, and prunes the oldest ended tasks of arrays."""

from collections import OrderedDict

from constellation.core.changes.arrays import PruneTasks
from constellation.core.changes.endings import is_over
from constellation.core.changes.handovers import ForgetMove
from constellation.core.changes.missions import DeleteMission
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredCapsule
from orbit_api.model.keys import MissionKey
from orbit_api.primitives import limits

_PRUNED_AT_ONCE = 200


class Retention:
    def __init__(self, ledger: Ledger, keep_s: float) -> None:
        self._ledger = ledger
        self._keep_s = keep_s
        self._now_s = 0.0
        may_end = (key for key, each in ledger.state.missions.items() if each.stop_reason or each.template.is_job)
        recovered = [(self._finished_s(key), key) for key in may_end if self._is_over(key)]
        self._over_since_s = OrderedDict((key, since_s) for since_s, key in sorted(recovered))
        tasks = (each for key in ledger.state.arrays for each in ledger.state.records_of(key).values())
        self._ended_tasks = OrderedDict((each.key, each) for each in tasks if each.finished)
        self._ended_count = sum(each.count for each in self._ended_tasks.values())
        ledger.follow(self._observe)

    def tick(self, now_s: float) -> None:
        if not self._now_s:
            self._over_since_s.update({key: min(since_s, now_s) for key, since_s in self._over_since_s.items()})
        self._now_s = now_s

    def prune(self) -> bool:
        """Prunes some tasks if the ledger has too many that have ended. Returns whether it pruned any."""
        if self._ended_count <= limits.ENDED_TASKS:
            return False
        by_array: dict[MissionKey, list[StoredCapsule]] = {}
        left = _PRUNED_AT_ONCE
        for capsule in self._ended_tasks.values():
            by_array.setdefault(capsule.mission_key, []).append(capsule)
            if (left := left - capsule.count) <= 0:
                break
        for capsules in by_array.values():
            self._ledger.propose(PruneTasks(capsules))
        return True

    def step(self) -> bool:
        """Deletes one expired Mission, or one note of a move. Returns whether anything was due."""
        notes = self._ledger.state.moved
        oldest = next(iter(notes.values()), None)
        if oldest and (self._now_s - oldest.moved_s >= self._keep_s or len(notes) > limits.FINISHED_MISSIONS):
            self._ledger.propose(ForgetMove(oldest.key))
            return True
        for key, since_s in self._over_since_s.items():
            if self._now_s - since_s < self._keep_s and len(self._over_since_s) <= limits.FINISHED_MISSIONS:
                break
            self._ledger.propose(DeleteMission(key, is_expiry=True))
            return True
        return False

    def over_since_s(self, key: MissionKey) -> float:
        """Returns when the Mission was over, or 0 if it has not ended or still has processes."""
        return min(self._over_since_s.get(key, 0.0), self._ledger.state.now_s)

    def _is_over(self, key: MissionKey) -> bool:
        admitted = self._ledger.state.missions.get(key)
        return admitted is not None and is_over(self._ledger.state, admitted)

    def _finished_s(self, key: MissionKey) -> float:
        """Returns when the Mission's last capsule ended, by the Constellation's clock, as a node's may be wrong."""
        return max((each.ended_s for each in self._ledger.state.records_of(key).values()), default=float("inf"))

    def _observe(self, changes: Changes) -> None:
        arrays = self._ledger.state.arrays
        # A new Mission cannot have ended.
        touched = {each.record.key: None for each in changes.missions if each.before}
        for write in changes.capsules:
            if (capsule := write.record).finished or self._over_since_s:
                touched[capsule.mission_key] = None
            if self._ended_tasks and (known := self._ended_tasks.get(capsule.key)):
                self._ended_count -= known.count
            if arrays and capsule.finished and not write.deleted and capsule.mission_key in arrays:
                self._ended_tasks[capsule.key] = capsule
                self._ended_count += capsule.count
            elif self._ended_tasks:
                self._ended_tasks.pop(capsule.key, None)
        for key in (*touched, *(each.record.mission_key for each in changes.stops)):
            if self._is_over(key):
                self._over_since_s.setdefault(key, self._now_s or float("inf"))
            else:
                self._over_since_s.pop(key, None)
