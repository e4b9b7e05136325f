"""The latest commits, from which a watch can resume."""

from collections.abc import Iterable

from orbit_api.model.records import AdmittedMission, Capsule, Commit, Event, StoppingRun
from orbit_api.primitives import limits
from orbit_api.primitives.errors import HistoryGone
from orbit_api.primitives.memory import footprint

_RECORD_BYTES = 400  # Of a capsule, whose maps are its Module's, or of a Mission apart from its Modules.


def footprint_of(events: Iterable[Event]) -> int:
    """Roughly the bytes of memory that they hold."""
    size = _RECORD_BYTES
    for event in events:
        record = event.record
        if isinstance(record, Capsule | StoppingRun):
            size += _RECORD_BYTES
        elif isinstance(record, AdmittedMission):
            for module in record.mission.modules + record.defaulted:
                size += module.footprint
            for each in record.outgoing:
                size += each.module.footprint
        else:
            size += footprint(record)
    return size


class RecentCommits:
    """It drops the oldest to stay within its limits, and always keeps the last."""

    def __init__(self, index: int) -> None:
        self._last_index = index
        self._commits: dict[int, tuple[Commit, int]] = {}  # With their bytes.
        self._events = self._bytes = 0

    def add(self, commit: Commit, size_bytes: int) -> None:
        self._last_index, self._commits[commit.index] = commit.index, (commit, size_bytes)
        self._events += len(commit.events) or 1
        self._bytes += size_bytes
        while (self._events > limits.WATCH_EVENTS or self._bytes > limits.WATCH_BYTES) and len(self._commits) > 1:
            oldest, oldest_bytes = self._commits.pop(commit.index - len(self._commits) + 1)
            self._events -= len(oldest.events) or 1
            self._bytes -= oldest_bytes

    def after(self, index: int) -> Commit | None:
        if index == self._last_index:
            return None
        if index + 1 not in self._commits:
            oldest = self._last_index - len(self._commits)
            raise HistoryGone(f"a watch can start from index {oldest} to {self._last_index}, not from {index}")
        return self._commits[index + 1][0]
