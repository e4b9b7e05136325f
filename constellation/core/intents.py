"""The intents that lately came with Missions. Summaries list them, so that planes stop counting them."""

from collections import deque
from collections.abc import Callable

from orbit_api import limits
from orbit_api.model.keys import MissionKey

_BYTES = 20 * limits.KIB  # Their share of a summary: over a thousand of the ids that `orbit submit` makes.


class SettledIntents:
    """The most recent intent ids. They are in memory only: one that a restart forgets just lapses at the plane."""

    def __init__(self) -> None:
        self._recent: deque[tuple[str, MissionKey]] = deque()
        self._bytes = 0
        self.bytes_ever = 0

    def add(self, intent_id: str, mission: MissionKey) -> None:
        self._recent.append((intent_id, mission))
        self._bytes += _size(intent_id)
        self.bytes_ever += _size(intent_id)
        while self._bytes > _BYTES:
            self._bytes -= _size(self._recent.popleft()[0])

    def listed(self, has_tried: Callable[[MissionKey], bool]) -> tuple[str, ...]:
        """The ids to report. One is left out until the scheduler has tried its work, which no shape shows till then."""
        return tuple(dict.fromkeys(intent_id for intent_id, mission in self._recent if has_tried(mission)))

    def crowded_since(self, bytes_then: int) -> bool:
        """Whether ids would soon drop out unreported, if the last report was made at `bytes_ever` == this."""
        return self.bytes_ever - bytes_then > _BYTES // 4


def _size(intent_id: str) -> int:
    return len(intent_id.encode()) + 3
