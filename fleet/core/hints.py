"""Ranks Constellations for a question, and says why."""

from collections.abc import Iterable
from itertools import islice

from fleet.core.candidate import Outlook
from fleet.core.exclusions import Miss, room_miss
from fleet.core.hint_request import Ask
from orbit_api.model.hints import Answer, Hint, Rejection
from orbit_api.model.reports import Health, backlog

_ALTERNATIVES = 3
_MOST_REASONS = 32
_OTHER_LABELS = Miss("its labels do not match the selector")


class Adviser:
    """Answers one question, at one time."""

    def __init__(self, ask: Ask, now_s: float, stale_after_s: float) -> None:
        self._ask = ask
        self._now_s = now_s
        self._stale_after_s = stale_after_s

    def answer(self, least_utilised_first: Iterable[Outlook], *, warming_up: bool) -> Answer:
        """It stops once it has enough, unless it was asked to explain."""
        ask, explain = self._ask, self._ask.question.explain
        hints: list[Hint] = []
        barred: list[tuple[Outlook, Miss]] = []
        full: list[Outlook] = []
        for outlook in least_utilised_first:
            if miss := self._bar(outlook):
                barred.append((outlook, miss))
            elif not outlook.free.holds(ask.parts):
                full.append(outlook)
            elif len(hints) <= _ALTERNATIVES:
                hints.append(outlook.hint(ask.judged_on, self._now_s))
                if len(hints) > _ALTERNATIVES and not explain:
                    break

        rejections: tuple[Rejection, ...] = ()
        if not hints or explain:
            rejections = _tally([*barred, *((each, room_miss(each.free, ask.parts)) for each in full)])
        if hints:
            return Answer(hint=hints[0], alternatives=tuple(hints[1:]), rejections=rejections, warming_up=warming_up)
        nobody = Rejection(reason="no Constellation has reported to this plane", count=0)
        return Answer(rejections=rejections or (nobody,), queues=self._queues(full), warming_up=warming_up)

    def _bar(self, outlook: Outlook) -> Miss | None:
        """What rules a Constellation out whatever its room."""
        summary, selector, age_s = outlook.summary, self._ask.question.selector, self._now_s - outlook.heard_s
        if selector and not selector.match(summary.labels):
            return _OTHER_LABELS
        if age_s <= self._stale_after_s and summary.health is Health.HEALTHY:
            return outlook.quota_miss(self._ask) if summary.quotas else None
        if age_s > self._stale_after_s or summary.health is Health.UNREACHABLE:
            return Miss("unreachable", f"last heard from {age_s:.0f}s ago", age_s)
        return Miss("degraded", summary.health_reason)

    def _queues(self, full: list[Outlook]) -> tuple[Hint, ...]:
        least_backlogged = sorted(full, key=lambda each: backlog(each.summary.pending, each.summary.capacity))
        able = (each for each in least_backlogged if each.could_ever_hold(self._ask))
        return tuple(each.queue(self._ask.judged_on, self._now_s) for each in islice(able, _ALTERNATIVES))


def _tally(misses: Iterable[tuple[Outlook, Miss]]) -> tuple[Rejection, ...]:
    by_reason: dict[str, list[tuple[float, str, str]]] = {}
    for outlook, miss in misses:
        by_reason.setdefault(miss.reason, []).append((miss.distance, outlook.summary.name, miss.detail))
    rejections = [
        Rejection(reason=reason, count=len(each), nearest_miss=": ".join(filter(None, min(each)[1:])))
        for reason, each in by_reason.items()
    ]
    return tuple(sorted(rejections, key=lambda each: (-each.count, each.reason))[:_MOST_REASONS])
