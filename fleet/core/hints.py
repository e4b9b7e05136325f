"""Ranks Constellations for a question, and says why."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from fleet.core.candidate import Candidate
from fleet.core.exclusions import Exclusion, exclusion_for
from fleet.core.hint_request import HintRequest
from fleet.core.nodes.fitting import Shortage, Steps, arranged
from orbit_api.model.hints import Answer, Hint, Need, Rejection
from orbit_api.model.reports import Health
from orbit_api.rules.selectors import Selector
from orbit_api.rules.waits import likely_wait_s

_ALTERNATIVES = 3
_MOST_REASONS = 32
_LOOKED_AT_CLOSELY = 16  # Once this many have had no room, the rest get a quick test first.
_OTHER_LABELS = Exclusion("its labels do not match the selector")

Overruns = Callable[[HintRequest, Mapping[str, str]], list[str]]  # The budgets that it would pass, by these namespaces.


class Fit(NamedTuple):
    """`parts` are as the Constellation would admit them, in an order in which they fit."""

    candidate: Candidate
    parts: Sequence[Need]
    version: int
    hint: Hint


class HintSearch:
    """Answers one question, at one time. `fits` are the Constellations with room, the best first."""

    def __init__(self, request: HintRequest, now_s: float, stale_after_s: float, overruns: Overruns | None) -> None:
        question = request.question
        self.fits: list[Fit] = []
        self._request = request
        self._selector = Selector(question.selector, question.selector_requirements)
        self._now_s = now_s
        self._stale_after_s = stale_after_s
        self._overruns = overruns
        self._passed: dict[Candidate, Exclusion | Shortage] = {}
        self._full: dict[Candidate, HintRequest] = {}

    def answer(self, best_first: Iterable[Candidate], *, warming_up: bool) -> Steps[Answer]:
        """It stops once it has enough, unless it was asked to explain. Room now ranks above room that must be added."""
        explain = self._request.question.explain
        for candidate in best_first:
            yield from self._try(candidate)
            if len(self.fits) > _ALTERNATIVES and not explain:
                break
            yield
        for candidate in [each for each in self._full if each.summary.pools]:
            if len(self.fits) <= _ALTERNATIVES:
                yield from self._try_grown(candidate)
        rejections = () if self.fits and not explain else (yield from self._rejections())
        if hints := [each.hint for each in self.fits[: 1 + _ALTERNATIVES]]:
            return Answer(hint=hints[0], alternatives=tuple(hints[1:]), rejections=rejections, warming_up=warming_up)
        return Answer(
            rejections=rejections or (Rejection(reason="no Constellation has reported to this plane", count=0),),
            queues=(yield from self._queues()),
            warming_up=warming_up,
            over_budget=any(isinstance(each, Exclusion) and each.is_over_budget for each in self._passed.values()),
        )

    def _try(self, candidate: Candidate) -> Steps[None]:
        request = self._bar(candidate) or self._admitted(candidate)
        if isinstance(request, Exclusion):
            self._passed[candidate] = request
            return
        if len(self._full) >= _LOOKED_AT_CLOSELY and (short := candidate.plainly_short(request)):
            self._passed[candidate], self._full[candidate] = short, request
            return
        groups, version = (yield from candidate.free()), candidate.version
        if isinstance(found := (yield from arranged(groups, request)), Shortage):
            self._passed[candidate], self._full[candidate] = found, request
        else:
            self.fits.append(Fit(candidate, found, version, candidate.hint(self._request.judged_on, self._now_s)))

    def _try_grown(self, candidate: Candidate) -> Steps[None]:
        groups, version = (yield from candidate.free()), candidate.version
        if not isinstance(found := (yield from arranged(groups, self._full[candidate], grown=True)), Shortage):
            del self._passed[candidate], self._full[candidate]
            hint = candidate.hint_once_grown(self._request.judged_on, self._now_s)
            self.fits.append(Fit(candidate, found, version, hint))
        yield

    def _bar(self, candidate: Candidate) -> Exclusion | None:
        """What rules a Constellation out whatever the work."""
        summary, age_s = candidate.summary, self._now_s - candidate.heard_s
        if any(self._selector) and not self._selector.match(summary.labels):
            return _OTHER_LABELS
        if age_s > self._stale_after_s or summary.health is Health.UNREACHABLE:
            return Exclusion("unreachable", f"last heard from {age_s:.0f}s ago", age_s)
        return None if summary.health is Health.HEALTHY else Exclusion("degraded", summary.health_reason)

    def _admitted(self, candidate: Candidate) -> HintRequest | Exclusion:
        """Its defaults, or the team that it takes a namespace for, may take the work past a budget."""
        found = candidate.admitted(self._request)
        if self._overruns and (candidate.namespaces or found is not self._request):
            for reason in self._overruns(
                found if isinstance(found, HintRequest) else self._request, candidate.namespaces
            ):
                return Exclusion(reason, is_over_budget=True)
        return found

    def _rejections(self) -> Steps[tuple[Rejection, ...]]:
        by_reason: dict[tuple[str, str], list[tuple[float, str, str]]] = {}
        for candidate, why in self._passed.items():
            if isinstance(why, Shortage):
                why = self._passed[candidate] = exclusion_for(why)
                yield
            misses = by_reason.setdefault((why.reason, why.omitted_label), [])
            misses.append((why.distance, candidate.summary.name, why.detail))
        rejections = [
            Rejection(
                reason=reason, count=len(each), nearest_miss=": ".join(filter(None, min(each)[1:])), omitted_label=key
            )
            for (reason, key), each in by_reason.items()
        ]
        return tuple(sorted(rejections, key=lambda each: (-each.count, each.reason))[:_MOST_REASONS])

    def _queues(self) -> Steps[tuple[Hint, ...]]:
        waits_s, queues = {}, list[Hint]()
        for candidate, request in self._full.items():
            if not candidate.plainly_too_small(request):
                waits_s[candidate] = likely_wait_s(candidate.summary, request.total)
            yield
        for candidate in sorted(waits_s, key=waits_s.__getitem__):
            if (yield from candidate.could_ever_hold(self._full[candidate])):
                why = self._passed[candidate]
                is_unknown = isinstance(why, Exclusion) and bool(why.omitted_label)
                queues.append(candidate.queue(self._request.judged_on, self._now_s, is_unknown=is_unknown))
            if len(queues) == _ALTERNATIVES:
                break
            yield
        return tuple(queues)
