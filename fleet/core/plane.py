"""The plane's decisions in one piece. It has no I/O and no clock: the server and the simulator both drive it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from fleet.core.arrivals import settle_arrivals
from fleet.core.candidate import Candidate
from fleet.core.hint_request import HintRequest
from fleet.core.hints import Fit, HintSearch
from fleet.core.intents import Intent, IntentKey, Intents
from fleet.core.nodes.fitting import Steps, finished
from fleet.core.nodes.reading import most_in_census
from fleet.core.registry import Registry
from fleet.core.utilisation_index import UtilisationIndex
from orbit_api.errors import InvalidInput, at
from orbit_api.model.hints import Answer, Question, Rejection
from orbit_api.model.reports import Consumption, Member, Share, Summary, TeamConsumption
from orbit_api.rules.census import Census
from orbit_api.rules.quota import beyond_requests, exceeded
from orbit_api.rules.resources import Resources

_SEARCHES = 2  # For one intent, if its room is taken while it pauses.


@dataclass(frozen=True, kw_only=True)
class PlaneTiming:
    stale_after_s: float = 15.0
    forget_after_s: float = 3600.0
    intent_ttl_s: float = 30.0

    def __post_init__(self) -> None:
        if self.forget_after_s < self.stale_after_s:
            raise InvalidInput("must not be shorter than --stale-after", "--forget-after")


class Plane:
    def __init__(self, timing: PlaneTiming, started_s: float) -> None:
        self.budgets: Mapping[str, Resources] = {}
        self._registry = Registry(timing.stale_after_s, timing.forget_after_s)
        self._intents = Intents(timing.intent_ttl_s)
        self._index = UtilisationIndex()
        self._candidates = self._index.by_name
        self._stale_after_s = timing.stale_after_s
        # By then every Constellation that does not count as silent has been heard.
        self._warm_s = started_s + timing.stale_after_s

    @property
    def names(self) -> Collection[str]:
        """Those of its members, as they come and go."""
        return self._candidates.keys()

    def warming_up(self, now_s: float) -> bool:
        return now_s < self._warm_s

    def register(self, summary: Summary, now_s: float) -> None:
        """Raises NameTaken, or InvalidInput for a census that cannot be read."""
        self.tick(now_s)
        candidate = self._candidates.get(summary.name)
        if candidate and candidate.summary.census == summary.census:
            most = candidate.most_in_census
        else:
            with at("summary", "census"):
                most = most_in_census(Census.unpack(summary.census)) if summary.census else {}
        if self._registry.register(summary, now_s):
            self._intents.settle(summary.settled_intents, summary.name)
            if summary.retired:
                self._index.put(summary.name, None)
            else:
                self._hear(candidate or Candidate(summary, now_s, most), summary, now_s, most)
        self._refresh()

    def record(self, consumption: Consumption, now_s: float) -> None:
        self.tick(now_s)
        self._registry.record(consumption, now_s)
        self._refresh()

    def tick(self, now_s: float) -> None:
        """Lets old intents lapse, and forgets Constellations that have long been silent. Reads never do that."""
        self._intents.lapse(now_s)
        self._registry.forget_silent(now_s)
        self._refresh()

    def hint(self, question: Question, now_s: float) -> Answer:
        """Only a question with an intent changes anything."""
        return finished(self.hint_in_steps(question, now_s))

    def hint_in_steps(self, question: Question, now_s: float) -> Steps[Answer]:
        """The plane may take other calls between the steps. Closing them part of the way changes nothing."""
        if not question.intent_id:
            return (yield from self._search(question, now_s))[0]
        self.tick(now_s)
        earlier = self._intents.find(key := IntentKey.of(question))
        if earlier and earlier.is_about(question):
            return earlier.answer
        with self._without(earlier):
            for _ in range(_SEARCHES):
                answer, fit = yield from self._search(question, now_s, earlier.candidate if earlier else None)
                if not fit or fit.version == fit.candidate.version:  # If not, another intent has come meanwhile.
                    break
            if (rival := self._intents.find(key)) and rival.is_about(question):
                return rival.answer
            if fit and (
                overrun := self._over_budget(HintRequest(question, fit.parts), now_s, fit.candidate.namespaces)
            ):
                return overrun
            if fit:
                self._intents.add(question, fit.parts, fit.candidate, answer, now_s)
        return answer

    def members(self, now_s: float, after: str = "") -> Iterator[Member]:
        """By name, from the first one after `after`."""
        for name in sorted(name for name in self._candidates if name > after):
            summary = self._candidates[name].summary
            age = timedelta(milliseconds=int((now_s - self._candidates[name].heard_s) * 1000))
            yield Member(summary=summary, health=self._registry.health(summary, now_s), age=age)

    def consumption(self, now_s: float, team: str = "", after: str = "") -> Iterator[TeamConsumption]:
        """By team, from the first one after `after`. Open intents are not consumption, and are left out."""
        shares: dict[str, list[Share]] = {name: [] for name in self.budgets}
        for name, registration in sorted(self._registry.registrations.items()):
            stale = self._registry.is_stale(registration.teams_heard.at_s, now_s)
            for owner, amount in registration.teams.items():
                if team in ("", owner) and owner > after:
                    shares.setdefault(owner, []).append(
                        Share(constellation=name, amount=self._shown(owner, amount), stale=stale)
                    )
        for owner in sorted(name for name in shares if team in ("", name) and name > after):
            total, budget = self._registry.totals.get(owner, {}), self.budgets.get(owner, Resources())
            yield TeamConsumption(
                team=owner,
                amount=self._shown(owner, total),
                budget=budget,
                over_budget=bool(exceeded(total, budget)),
                constellations=tuple(shares[owner]),
            )

    def _shown(self, team: str, amounts: Mapping[str, int]) -> Resources:
        """A team's requests and pods, and whatever else its budget binds."""
        unbound = beyond_requests(amounts).keys() - self.budgets.get(team, {}).keys()
        return Resources.total([{key: amount for key, amount in amounts.items() if key not in unbound}])

    def _hear(self, candidate: Candidate, summary: Summary, now_s: float, most: Mapping[str, int]) -> None:
        registration = self._registry.registrations[summary.name]
        candidate.hear(summary, now_s, most)
        candidate.namespaces = registration.namespaces
        if (arrivals := registration.take_arrivals()) and candidate.expected.claims:
            settle_arrivals(self._intents, candidate, arrivals)
        self._index.put(summary.name, candidate)

    @contextmanager
    def _without(self, intent: Intent | None) -> Iterator[None]:
        """It counts again afterwards, unless it has been replaced or has lapsed."""
        awaited = [claim.awaited for claim in intent.claims] if intent else []
        if intent:
            self._intents.close(intent)
            self._refresh()
        try:
            yield
        finally:
            if intent and self._intents.find(intent.key) is intent:
                self._intents.set_awaited(intent, awaited)
            self._refresh()

    def _search(
        self, question: Question, now_s: float, first: Candidate | None = None
    ) -> Steps[tuple[Answer, Fit | None]]:
        request = HintRequest(question)
        if overrun := self._over_budget(request, now_s, {}):
            return overrun, None
        ranked: Iterable[Candidate] = self._index.least_utilised_first(request.judged_on)
        if question.prefer or first:
            ranked = sorted(
                ranked,
                key=lambda each: (
                    each is not first,
                    *(not wish.met_by(each.summary.labels) for wish in question.prefer),
                ),
            )
        overruns = self._overruns if self.budgets and not question.ignore_budget else None
        search = HintSearch(request, now_s, self._stale_after_s, overruns)
        answer = yield from search.answer(ranked, warming_up=self.warming_up(now_s))
        return answer, next(iter(search.fits), None)

    def _over_budget(self, request: HintRequest, now_s: float, namespaces: Mapping[str, str]) -> Answer | None:
        if not self.budgets or request.question.ignore_budget or not (reasons := self._overruns(request, namespaces)):
            return None
        rejections = tuple(Rejection(reason=reason, count=len(self._candidates)) for reason in reasons)
        return Answer(rejections=rejections, over_budget=True, warming_up=self.warming_up(now_s))

    def _overruns(self, request: HintRequest, namespaces: Mapping[str, str]) -> list[str]:
        reasons = []
        for team, asked in request.budgeted(namespaces).items():
            budget = self.budgets.get(team, Resources())
            sources = self._registry.totals.get(team, {}), self._intents.by_team.get(team, {})
            held = {name: sum(source.get(name, 0) for source in sources) for name in budget}
            for name in exceeded(asked, {name: budget[name] - held[name] for name in budget}):
                more, used, most = (Resources.describe(name, n[name]) for n in (asked, held, budget))
                reasons.append(
                    f"team {team} would go over its budget for {name}: needs {more}, with {used} of {most} used"
                )
        return reasons

    def _refresh(self) -> None:
        while self._registry.dropped:
            self._index.put(self._registry.dropped.pop(), None)
        while self._intents.changed:
            (candidate := self._intents.changed.pop()).recount()
            if self._candidates.get(name := candidate.summary.name) is candidate:
                self._index.put(name, candidate)
