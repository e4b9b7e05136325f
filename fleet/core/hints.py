"""Ranks Constellations for a question, and says why."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from fleet.core.candidate import Candidate
from fleet.core.exclusions import OTHER_LABELS, Exclusion, Passed, exclusion_for
from fleet.core.hint_request import HintRequest
from fleet.core.intents import Intent
from fleet.core.nodes.fitting import Shortage, arranged
from fleet.core.prefilter import Prefilter, Sifted
from fleet.core.steps import Steps, finished
from orbit_api.model.hints import Answer, Hint, Need, Rejection
from orbit_api.model.reasons import Reason
from orbit_api.model.reports import Health
from orbit_api.rules.selectors import Selector
from orbit_api.rules.waits import likely_wait_s

_ALTERNATIVES = 3
_MOST_REASONS = 32
_NO_CLUSTERS = Rejection(reason="no Constellation has reported to this plane", reason_code=Reason.NO_CLUSTERS, count=0)
_LOOKED_AT_CLOSELY = 16  # After this many Constellations had no room, the quick test's reason is used for the rest.
_SIFT_AFTER = 64  # After this many are plainly short, the prefilter rules out all other short ones at once.
_SIFTED_A_LOOK = 8  # Examining one Constellation takes about as long as sifting this many.
_QUICK_A_STEP = 32  # How many quick tests or wait estimates run between pauses.

# Returns the budgets that a request would exceed, given a map of namespaces to teams.
Overruns = Callable[[HintRequest, Mapping[str, str]], list[str]]


class Fit(NamedTuple):
    """`parts` are as the Constellation would admit them, in an order in which they fit."""

    candidate: Candidate
    parts: Sequence[Need]
    version: int
    hint: Hint


class HintSearch:
    """Answers one question at one point in time. `fits` are the Constellations with room, best first.

    If the answer would replace an `earlier` intent, only this search treats that intent's room as free.
    """

    def __init__(
        self,
        request: HintRequest,
        prefilter: Prefilter,
        now_s: float,
        stale_after_s: float,
        overruns: Overruns,
        earlier: Intent | None,
    ) -> None:
        question = request.question
        self.fits: list[Fit] = []
        self.overruns_as_asked = overruns(request, {})
        self._request = request
        self._selector = Selector(question.selector, question.selector_requirements)
        self._has_selector = any(self._selector)
        self._now_s = now_s
        self._stale_after_s = stale_after_s
        self._overruns = overruns
        self._earlier = earlier
        self._passed: dict[Candidate, Exclusion | Shortage] = {}
        self._full: dict[Candidate, HintRequest] = {}
        self._seen: dict[Candidate, None] = {}  # The best first.
        # Candidates that plainly have no room. Their reasons are worked out only if no candidate has room.
        self._put_off = deque[Candidate]()
        self._prefilter = prefilter
        self._sifted = Sifted()

    def answer(self, best_first: Iterator[Candidate], *, warming_up: bool) -> Steps[Answer]:
        """Runs the search. For an intent, the first fit is still valid on return, despite intents made in pauses."""
        question = self._request.question
        yield from self._look_through(best_first)
        while question.intent_id and self.fits and not (yield from self._confirm_first()):
            yield from self._look_through(best_first)
        if hints := [each.hint for each in self.fits[: 1 + _ALTERNATIVES]]:
            rejections = finished(self._rejections()) if question.explain else ()
            return Answer(hint=hints[0], alternatives=tuple(hints[1:]), rejections=rejections, warming_up=warming_up)
        rejections = yield from self._rejections()
        return Answer(
            rejections=rejections or (_NO_CLUSTERS,),
            queues=(yield from self._queues()),
            warming_up=warming_up,
            over_budget=any(
                isinstance(each, Exclusion) and each.code is Reason.OVER_BUDGET for each in self._passed.values()
            ),
        )

    def _look_through(self, best_first: Iterator[Candidate]) -> Steps[None]:
        """Collects fits until there are enough, or all with `explain`.

        Free room ranks above room that must be added.
        """
        explain, sift_after = self._request.question.explain, max(_SIFT_AFTER, len(self._prefilter) // _SIFTED_A_LOOK)
        for candidate in best_first:
            if candidate in self._sifted.ruled_out:
                continue
            self._seen[candidate] = None
            if not explain and self._is_plainly_out(candidate):
                self._put_off.append(candidate)
                if len(self._put_off) == sift_after and not self._sifted.ruled_out:
                    self._sift()
                if len(self._put_off) % _QUICK_A_STEP:
                    continue
            elif fit := self._plain_fit(candidate) or (yield from self._try(candidate, grown=False)):
                self.fits.append(fit)
                if len(self.fits) > _ALTERNATIVES and not explain:
                    break
            yield
        yield from self._look_again()

    def _look_again(self) -> Steps[None]:
        for candidate in [each for each in self._full if each.summary.pools]:
            if len(self.fits) <= _ALTERNATIVES and (fit := (yield from self._try(candidate, grown=True))):
                self.fits.append(fit)
            yield
        while self._put_off and not self.fits:
            # It may have sent a new summary meanwhile.
            if fit := (yield from self._try(self._put_off.popleft(), grown=False)):
                self.fits.append(fit)
            yield
        if self._request.question.explain:
            yield from self._word_shortages()

    def _sift(self) -> None:
        for each in list(self._put_off)[_LOOKED_AT_CLOSELY:]:
            del self._seen[each]
        self._sifted = self._prefilter.sift(
            self._request, self._selector, self._now_s - self._stale_after_s, self._seen
        )
        self._put_off = deque(each for each in self._put_off if each not in self._sifted.ruled_out)
        self._seen |= dict.fromkeys(self._put_off)

    def _is_plainly_out(self, candidate: Candidate) -> bool:
        if candidate.is_plainly_short(self._request) and not candidate.summary.pools:
            return True
        return self._has_selector and not self._selector.match(candidate.summary.labels)

    def _plain_fit(self, candidate: Candidate) -> Fit | None:
        request = self._request
        if self.overruns_as_asked or not candidate.plainly_holds(request) or self._bar(candidate):
            return None
        return Fit(candidate, request.parts, candidate.version, candidate.hint(request.judged_on, self._now_s))

    def _confirm_first(self) -> Steps[bool]:
        """Drops fits whose room has gone, until the first fit is valid. There is no pause after it is confirmed."""
        while self.fits:
            candidate, _, version, hint = self.fits[0]
            if version == candidate.version:
                return True
            yield from candidate.free()
            if fit := finished(self._try(candidate, grown=hint.nodes_must_start)):
                self.fits[0] = fit
            else:
                del self.fits[0]
                yield
        return False

    def _try(self, candidate: Candidate, *, grown: bool) -> Steps[Fit | None]:
        if not self._earlier or self._earlier.candidate is not candidate:
            return self._fit(candidate, grown)
        return self._fit_in_place_of(self._earlier, grown)

    def _fit_in_place_of(self, earlier: Intent, grown: bool) -> Steps[Fit | None]:
        yield from (candidate := earlier.candidate).free()
        with candidate.without(earlier.claims):
            fit = finished(self._fit(candidate, grown))
            if isinstance(why := self._passed.get(candidate), Shortage):
                self._passed[candidate] = why._replace(groups=why.groups.copy())
        return fit

    def _fit(self, candidate: Candidate, grown: bool) -> Steps[Fit | None]:
        version, request = candidate.version, self._bar(candidate) or (yield from self._admitted(candidate))
        if isinstance(request, Exclusion):
            self._passed[candidate] = request
            self._full.pop(candidate, None)
            return None
        found: Exclusion | Shortage | Sequence[Need]
        if len(self._full) >= _LOOKED_AT_CLOSELY and not grown and candidate.is_plainly_short(request):
            found = candidate.plain_shortage(request)
        else:
            found = yield from arranged((yield from candidate.free()), request, grown=grown)
        if isinstance(found, Exclusion | Shortage):
            self._passed.setdefault(candidate, found)
            self._full[candidate] = request
            return None
        self._passed.pop(candidate, None)
        self._full.pop(candidate, None)
        name_it = candidate.hint_once_grown if grown else candidate.hint
        return Fit(candidate, found, version, name_it(self._request.judged_on, self._now_s))

    def _bar(self, candidate: Candidate) -> Exclusion | None:
        """What rules a Constellation out regardless of its room: the selector, or its health."""
        summary, age_s = candidate.summary, self._now_s - candidate.heard_s
        if self._has_selector and not self._selector.match(summary.labels):
            return OTHER_LABELS
        if age_s > self._stale_after_s or summary.health is Health.UNREACHABLE:
            return Exclusion(Reason.UNREACHABLE, "unreachable", f"last heard from {age_s:.0f}s ago", age_s)
        return (
            None if summary.health is Health.HEALTHY else Exclusion(Reason.DEGRADED, "degraded", summary.health_reason)
        )

    def _admitted(self, candidate: Candidate) -> Steps[HintRequest | Exclusion]:
        """Applies a Constellation's admission rules, then budgets, which its defaults or namespaces may affect."""
        found, overruns = (yield from candidate.admitted(self._request)), self.overruns_as_asked
        if candidate.namespaces or found is not self._request:
            overruns = self._overruns(found if isinstance(found, HintRequest) else self._request, candidate.namespaces)
        return Exclusion(Reason.OVER_BUDGET, overruns[0]) if overruns else found

    def _word_shortages(self) -> Steps[dict[Candidate, Exclusion]]:
        exclusions = {}
        for candidate, why in self._passed.items():
            if isinstance(why, Shortage):
                why = self._passed[candidate] = yield from exclusion_for(why, self._full[candidate].parts)
                yield
            exclusions[candidate] = why
        return exclusions

    def _rejections(self) -> Steps[tuple[Rejection, ...]]:
        exclusions, by_reason = (yield from self._word_shortages()), dict[tuple[str, str], list[Passed]]()
        for each in (*(Passed(why, each.summary.name) for each, why in exclusions.items()), *self._sifted.passed):
            by_reason.setdefault((each.why.reason, each.why.omitted_label), []).append(each)
        rejections = []
        for (reason, key), alike in by_reason.items():
            why, name, _ = min(alike, key=lambda each: (each.why.distance, each.name))
            count, nearest = sum(each.times for each in alike), ": ".join(filter(None, (name, why.detail)))
            rejections.append(
                Rejection(reason=reason, reason_code=why.code, count=count, nearest_miss=nearest, omitted_label=key)
            )
        return tuple(sorted(rejections, key=lambda each: (-each.count, each.reason))[:_MOST_REASONS])

    def _queues(self) -> Steps[tuple[Hint, ...]]:
        full, waits_s, queues = self._full, dict[Candidate, float](), list[Hint]()
        looked_at = [each for each in self._seen if each in full and not each.is_plainly_too_small(full[each])]
        for position, candidate in enumerate((*looked_at, *self._sifted.may_queue)):
            request = full.get(candidate, self._request)
            waits_s[candidate] = likely_wait_s(candidate.summary, request.total, movable=request.question.movable)
            if position % _QUICK_A_STEP == 0:
                yield
        for candidate in sorted(waits_s, key=waits_s.__getitem__):
            if candidate not in full:  # The prefilter ruled it out for room, but its quota may also bar the work.
                yield from self._try(candidate, grown=False)
            if candidate in full and (yield from candidate.could_ever_hold(full[candidate])):
                why = self._passed[candidate]
                is_unknown = isinstance(why, Exclusion) and bool(why.omitted_label)
                queues.append(candidate.queue(self._request.judged_on, self._now_s, is_unknown=is_unknown))
            if len(queues) == _ALTERNATIVES:
                break
            yield
        return tuple(queues)
