"""Deletes Missions whose jobs all finished long enough ago."""

from collections import OrderedDict
from collections.abc import Iterable

from constellation.core.ledger.ledger import Entry, Ledger
from constellation.core.ledger.missions import DeleteMission
from orbit_api import limits
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Module
from orbit_api.model.records import AdmittedMission, Capsule


class Retention:
    def __init__(self, ledger: Ledger, keep_s: float) -> None:
        self._ledger = ledger
        self._keep_s = keep_s
        self._now_s = 0.0
        # Only after a restart does it go by the nodes' clocks, which may be wrong.
        recovered = [(self._finished_s(key), key) for key in ledger.state.missions if self._is_over(key)]
        self._over_since_s = OrderedDict((key, since_s) for since_s, key in sorted(recovered))
        ledger.follow(self._observe)

    def tick(self, now_s: float) -> None:
        if not self._now_s:
            self._over_since_s.update({key: min(since_s, now_s) for key, since_s in self._over_since_s.items()})
        self._now_s = now_s

    def step(self) -> bool:
        """Deletes one Mission. Returns whether one was due."""
        for key, since_s in self._over_since_s.items():
            if self._now_s - since_s < self._keep_s and len(self._over_since_s) <= limits.FINISHED_MISSIONS:
                break
            self._ledger.propose(DeleteMission(key))
            return True
        return False

    def _is_over(self, key: MissionKey) -> bool:
        capsules = self._ledger.state.capsules.get(key, {})
        for each in reversed(capsules.values()):  # The newest is the likeliest to be running.
            if not each.finished:
                return False
        return bool(capsules) and all(_is_done(module, capsules) for module in self._ledger.state.missions[key].modules)

    def _finished_s(self, key: MissionKey) -> float:
        executions = [each.execution for each in self._ledger.state.capsules_of(key).values() if each.execution]
        return max((each.finished_at.timestamp() for each in executions if each.finished_at), default=float("inf"))

    def _observe(self, entry: Entry) -> None:
        touched: dict[MissionKey, None] = {}
        for event, before in zip(entry.commit.events, entry.replaced, strict=True):
            if isinstance(record := event.record, Capsule):
                if record.finished or self._over_since_s:
                    touched[record.mission_key] = None
            elif isinstance(record, AdmittedMission) and before:  # A new one has finished nothing.
                touched[record.key] = None
        for key in touched:
            if self._is_over(key):
                self._over_since_s.setdefault(key, self._now_s or float("inf"))
            else:
                self._over_since_s.pop(key, None)


def _is_done(module: Module, finished: Iterable[CapsuleKey]) -> bool:
    """A job that was scaled to 0 with work left is only paused."""
    if not module.is_job:
        return False
    return bool(module.replicas) or sum(each.module == module.name for each in finished) >= max(module.completions, 1)
