"""The plane's decisions in one piece. It has no I/O and no clock: the server and the simulator both drive it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from fleet.core.arrivals import settle_arrivals
from fleet.core.candidate import Candidate
from fleet.core.hint_request import HintRequest
from fleet.core.hints import Fit, HintSearch
from fleet.core.intents import Intent, IntentKey, Intents
from fleet.core.nodes.reading import most_in_label_table
from fleet.core.prefilter import Prefilter
from fleet.core.registry import Registry
from fleet.core.steps import Steps, finished
from fleet.core.utilisation_index import UtilisationIndex
from orbit_api.model.hints import Answer, Question, Rejection
from orbit_api.model.reasons import Reason
from orbit_api.model.reports import Consumption, Member, Share, Summary, TeamConsumption
from orbit_api.primitives.errors import InvalidInput, at
from orbit_api.rules.label_table import LabelTable
from orbit_api.rules.quota import beyond_requests, exceeded
from orbit_api.rules.resources import Resources


@dataclass(frozen=True, kw_only=True)
class PlaneTiming:
    stale_after_s: float = 15.0
    forget_after_s: float = 3600.0
    intent_ttl_s: float = 30.0

    def __post_init__(self) -> None:
        if self.forget_after_s < self.stale_after_s:
            raise InvalidInput("must not be shorter than --stale-after", "--forget-after")


class Plane:
    def __init__(self, timing: PlaneTiming, started_s: float, expected: Collection[str] = ()) -> None:
        self.started_s = started_s
        self.expected = sorted(set(expected))
        self.budgets: Mapping[str, Resources] = {}
        self._registry = Registry(timing.stale_after_s, timing.forget_after_s)
        self._intents = Intents(timing.intent_ttl_s)
        self._index = UtilisationIndex()
        self._sieve = Prefilter()
        self._candidates = self._index.by_name
        self._stale_after_s = timing.stale_after_s
        # By then, every Constellation that is not stale has reported.
        self._warm_s = started_s + timing.stale_after_s

    @property
    def names(self) -> Collection[str]:
        """A live view of the members' names."""
        return self._candidates.keys()

    @property
    def missing(self) -> list[str]:
        """The expected clusters that have not reported, or that the plane has forgotten."""
        return [each for each in self.expected if each not in self._candidates]

    def warming_up(self, now_s: float) -> bool:
        return now_s < self._warm_s

    def register(self, summary: Summary, now_s: float) -> None:
        """Takes a summary. Raises NameTaken, or InvalidInput for a label table that cannot be read."""
        self.tick(now_s)
        candidate = self._candidates.get(summary.name)
        if candidate and candidate.summary.label_table == summary.label_table:
            most = candidate.most_in_label_table
        else:
            with at("summary", "label_table"):
                most = most_in_label_table(LabelTable.unpack(summary.label_table)) if summary.label_table else {}
        if self._registry.register(summary, now_s):
            # Summaries repeat a settled id for a while, and the id may be reused in that time, so only new entries
            # count.
            heard_before = candidate.summary.settled_intents if candidate else ()
            if summary.settled_intents != heard_before:
                self._intents.settle(Counter(summary.settled_intents) - Counter(heard_before), summary.name)
            if summary.retired:
                self._drop(summary.name)
            else:
                self._hear(candidate or Candidate(summary, now_s, most), summary, now_s, most)
        self._refresh()

    def record(self, consumption: Consumption, now_s: float) -> None:
        self.tick(now_s)
        self._registry.record(consumption, now_s)
        self._refresh()

    def tick(self, now_s: float) -> None:
        """Expires old intents, and forgets Constellations that have long been silent. Reads never do this."""
        self._intents.lapse(now_s)
        self._registry.forget_silent(now_s)
        self._refresh()

    def hint(self, question: Question, now_s: float) -> Answer:
        """Answers a question. Only a question with an intent changes the plane's state."""
        return finished(self.hint_in_steps(question, now_s))

    def hint_in_steps(self, question: Question, now_s: float) -> Steps[Answer]:
        """Like `hint`, but other calls may run between the steps. Closing the generator early changes nothing."""
        if not question.intent_id:
            return (yield from self._search(question, now_s, None))[0]
        self.tick(now_s)
        earlier = self._intents.find(key := IntentKey.of(question))
        if earlier and earlier.is_about(question):
            return earlier.answer
        answer, fit = yield from self._search(question, now_s, earlier)
        # The same question was asked concurrently.
        if (earlier := self._intents.find(key)) and earlier.is_about(question):
            return earlier.answer
        if fit:
            if overruns := self._overruns(HintRequest(question, fit.parts), fit.candidate.namespaces, earlier):
                return self._over_budget(overruns, now_s)
            self._intents.add(question, fit.parts, fit.candidate, answer, now_s)
            self._refresh()
        return answer

    def members(self, now_s: float, after: str = "") -> Iterator[Member]:
        """Yields the members in name order, starting after `after`."""
        for name in sorted(name for name in self._candidates if name > after):
            if member := self.member(name, now_s):
                yield member

    def member(self, name: str, now_s: float) -> Member | None:
        if (candidate := self._candidates.get(name)) is None:
            return None
        age = timedelta(milliseconds=int((now_s - candidate.heard_s) * 1000))
        return Member(summary=candidate.summary, health=self._registry.health(candidate.summary, now_s), age=age)

    def consumption(
        self, now_s: float, team: str = "", after: str = "", *, with_idle: bool = False
    ) -> Iterator[TeamConsumption]:
        """Yields each team's consumption in name order, starting after `after`. Open intents are not included."""
        shares: dict[str, list[Share]] = {name: [] for name in self.budgets}
        for name, registration in sorted(self._registry.registrations.items()):
            stale = self._registry.is_stale(registration.teams_heard.at_s, now_s)
            for owner, amount in registration.teams.items():
                if team in ("", owner) and owner > after and (amount or with_idle):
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
        """A team's requests and pods, and any other amounts that its budget limits."""
        unbound = beyond_requests(amounts).keys() - self.budgets.get(team, {}).keys()
        return Resources.total([{key: amount for key, amount in amounts.items() if key not in unbound}])

    def _hear(self, candidate: Candidate, summary: Summary, now_s: float, most: Mapping[str, int]) -> None:
        registration = self._registry.registrations[summary.name]
        before, is_new = candidate.summary, summary.name not in self._candidates
        candidate.hear(summary, now_s, most)
        candidate.namespaces = registration.namespaces
        if (arrivals := registration.take_arrivals()) and candidate.expected.claims:
            settle_arrivals(self._intents, candidate, arrivals)
        if is_new or (summary.used, summary.capacity) != (before.used, before.capacity):
            self._index.put(summary.name, candidate)
        self._sieve.put(summary.name, candidate)

    def _drop(self, name: str) -> None:
        self._index.put(name, None)
        self._sieve.put(name, None)

    def _search(self, question: Question, now_s: float, earlier: Intent | None) -> Steps[tuple[Answer, Fit | None]]:
        request = HintRequest(question)
        overruns = partial(self._overruns, earlier=earlier)
        search = HintSearch(request, self._sieve, now_s, self._stale_after_s, overruns, earlier)
        if search.overruns_as_asked and not self._names_a_labelled_namespace(request):
            return self._over_budget(search.overruns_as_asked, now_s), None
        ranked = self._index.by_utilisation(request.judged_on, fullest_first=question.movable)
        if question.prefer or earlier:
            first = earlier and earlier.candidate

            def rank(each: Candidate) -> tuple[bool, ...]:
                return each is not first, *(not wish.met_by(each.summary.labels) for wish in question.prefer)

            ranked = iter(sorted(ranked, key=rank))
        answer = yield from search.answer(ranked, warming_up=self.warming_up(now_s))
        return answer, next(iter(search.fits), None)

    def _names_a_labelled_namespace(self, request: HintRequest) -> bool:
        """Whether the request names a namespace that some cluster counts against another team's budget."""
        return any(not each.namespaces.keys().isdisjoint(request.charges) for each in self._candidates.values())

    def _over_budget(self, overruns: list[str], now_s: float) -> Answer:
        rejections = tuple(
            Rejection(reason=reason, reason_code=Reason.OVER_BUDGET, count=len(self._candidates)) for reason in overruns
        )
        return Answer(rejections=rejections, over_budget=True, warming_up=self.warming_up(now_s))

    def _overruns(self, request: HintRequest, namespaces: Mapping[str, str], earlier: Intent | None) -> list[str]:
        if not self.budgets or request.question.ignore_budget:
            return []
        reasons = []
        for team, asked in request.budgeted(namespaces).items():
            budget = self.budgets.get(team, Resources())
            sources = self._registry.totals.get(team, {}), self._intents.budgeted(team, but_for=earlier)
            held = {name: sum(source.get(name, 0) for source in sources) for name in budget}
            for name in exceeded(asked, {name: budget[name] - held[name] for name in budget}):
                more, used, most = (Resources.describe(name, n[name]) for n in (asked, held, budget))
                reasons.append(
                    f"team {team} would go over its budget for {name}: needs {more}, with {used} of {most} used"
                )
        return reasons

    def _refresh(self) -> None:
        while self._registry.dropped:
            self._drop(self._registry.dropped.pop())
        while self._intents.changed:
            (candidate := self._intents.changed.pop()).recount()
            if self._candidates.get(name := candidate.summary.name) is candidate:
                self._index.put(name, candidate)
