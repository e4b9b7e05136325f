"""The latest commits, from which a watch can resume."""

from collections import deque

from constellation.core.ledger.commits import Entry
from orbit_api.primitives import limits
from orbit_api.primitives.errors import HistoryGone


class RecentCommits:
    """Drops the oldest commits to stay within its limits, but always keeps the latest commit."""

    def __init__(self, index: int) -> None:
        self._last_index = index
        self._entries = deque[Entry]()
        self._writes = self._bytes = 0

    def add(self, entry: Entry) -> None:
        self._last_index = entry.index
        self._entries.append(entry)
        self._writes += len(entry.writes) or 1
        self._bytes += entry.size_bytes
        while (self._writes > limits.WATCH_EVENTS or self._bytes > limits.WATCH_BYTES) and len(self._entries) > 1:
            oldest = self._entries.popleft()
            self._writes -= len(oldest.writes) or 1
            self._bytes -= oldest.size_bytes

    def after(self, index: int) -> Entry | None:
        if index == self._last_index:
            return None
        if not (oldest := self._last_index - len(self._entries)) <= index < self._last_index:
            raise HistoryGone(f"a watch can start from index {oldest} to {self._last_index}, not from {index}")
        return self._entries[index - oldest]
