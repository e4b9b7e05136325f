"""The intents that recently arrived with Missions. Summaries list them, so that planes stop counting them."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from orbit_api.model.keys import MissionKey
from orbit_api.primitives import limits

_BYTES = 20 * limits.KIB  # The intents' share of a summary: over a thousand ids from `orbit submit`.
_TOLD_FOR_S = 120.0


@dataclass(slots=True)
class _Settled:
    intent_id: str
    mission: MissionKey
    told_s: float | None = None


class SettledIntents:
    """The most recent intent ids, in memory only. An id that a restart forgets simply expires at the plane."""

    def __init__(self) -> None:
        self._recent: deque[_Settled] = deque()
        self._bytes = 0
        self.bytes_ever = 0

    def add(self, intent_id: str, mission: MissionKey) -> None:
        self._recent.append(_Settled(intent_id, mission))
        self._bytes += _size(intent_id)
        self.bytes_ever += _size(intent_id)
        while self._bytes > _BYTES:
            self._bytes -= _size(self._recent.popleft().intent_id)

    def listed(self, has_tried: Callable[[MissionKey], bool], now_s: float) -> tuple[str, ...]:
        """Returns the ids to report, repeated per arrival, because a Mission has the same id on every submission.

        An id is left out until the scheduler has tried its work, because until then the summary's shapes do not reflect
        that work.
        """
        recent = self._recent
        while recent and recent[0].told_s is not None and now_s - recent[0].told_s > _TOLD_FOR_S:
            self._bytes -= _size(recent.popleft().intent_id)
        for each in recent:
            if each.told_s is None and has_tried(each.mission):
                each.told_s = now_s
        return tuple(each.intent_id for each in recent if each.told_s is not None)

    def crowded_since(self, bytes_then: int) -> bool:
        """Whether ids would soon be dropped unreported. `bytes_then` is `bytes_ever` at the last report."""
        return self.bytes_ever - bytes_then > _BYTES // 4


def _size(intent_id: str) -> int:
    return len(intent_id.encode()) + 3
