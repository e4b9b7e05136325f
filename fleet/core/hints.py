"""Ranks Constellations for a question, and says why."""

from collections.abc import Iterable
from itertools import islice

from fleet.core.candidate import Candidate
from fleet.core.exclusions import Exclusion, exclusion_for_room
from fleet.core.hint_request import HintRequest
from orbit_api.model.hints import Answer, Hint, Rejection
from orbit_api.model.reports import Health
from orbit_api.rules.waits import likely_wait_s

_ALTERNATIVES = 3
_MOST_REASONS = 32
_OTHER_LABELS = Exclusion("its labels do not match the selector")


class HintSearch:
    """Answers one question, at one time."""

    def __init__(self, request: HintRequest, now_s: float, stale_after_s: float) -> None:
        self._request = request
        self._now_s = now_s
        self._stale_after_s = stale_after_s

    def answer(self, least_utilised_first: Iterable[Candidate], *, warming_up: bool) -> Answer:
        """It stops once it has enough, unless it was asked to explain."""
        request, explain = self._request, self._request.question.explain
        hints: list[Hint] = []
        barred: list[tuple[Candidate, Exclusion]] = []
        full: list[Candidate] = []
        for candidate in least_utilised_first:
            if exclusion := self._bar(candidate):
                barred.append((candidate, exclusion))
            elif not candidate.free.holds(request.parts):
                full.append(candidate)
            elif len(hints) <= _ALTERNATIVES:
                hints.append(candidate.hint(request.judged_on, self._now_s))
                if len(hints) > _ALTERNATIVES and not explain:
                    break

        rejections: tuple[Rejection, ...] = ()
        if not hints or explain:
            rejections = _tally([*barred, *((each, exclusion_for_room(each.free, request.parts)) for each in full)])
        if hints:
            return Answer(hint=hints[0], alternatives=tuple(hints[1:]), rejections=rejections, warming_up=warming_up)
        nobody = Rejection(reason="no Constellation has reported to this plane", count=0)
        return Answer(rejections=rejections or (nobody,), queues=self._queues(full), warming_up=warming_up)

    def _bar(self, candidate: Candidate) -> Exclusion | None:
        """What rules a Constellation out whatever its room."""
        summary, selector, age_s = candidate.summary, self._request.question.selector, self._now_s - candidate.heard_s
        if selector and not selector.match(summary.labels):
            return _OTHER_LABELS
        if age_s <= self._stale_after_s and summary.health is Health.HEALTHY:
            return candidate.exclusion_for_quota(self._request) if summary.quotas else None
        if age_s > self._stale_after_s or summary.health is Health.UNREACHABLE:
            return Exclusion("unreachable", f"last heard from {age_s:.0f}s ago", age_s)
        return Exclusion("degraded", summary.health_reason)

    def _queues(self, full: list[Candidate]) -> tuple[Hint, ...]:
        soonest_first = sorted(full, key=lambda each: likely_wait_s(each.summary, self._request.total))
        able = (each for each in soonest_first if each.could_ever_hold(self._request))
        return tuple(each.queue(self._request.judged_on, self._now_s) for each in islice(able, _ALTERNATIVES))


def _tally(exclusions: Iterable[tuple[Candidate, Exclusion]]) -> tuple[Rejection, ...]:
    by_reason: dict[str, list[tuple[float, str, str]]] = {}
    for candidate, exclusion in exclusions:
        by_reason.setdefault(exclusion.reason, []).append(
            (exclusion.distance, candidate.summary.name, exclusion.detail)
        )
    rejections = [
        Rejection(reason=reason, count=len(each), nearest_miss=": ".join(filter(None, min(each)[1:])))
        for reason, each in by_reason.items()
    ]
    return tuple(sorted(rejections, key=lambda each: (-each.count, each.reason))[:_MOST_REASONS])
