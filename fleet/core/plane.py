"""The plane's decisions in one piece. It has no I/O and no clock: the server and the simulator both drive it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

from fleet.core.candidate import Candidate
from fleet.core.hint_request import HintRequest
from fleet.core.hints import HintSearch
from fleet.core.intents import Intents
from fleet.core.registry import Registry
from fleet.core.utilisation_index import UtilisationIndex
from orbit_api.errors import InvalidInput
from orbit_api.model.hints import Answer, Question, Rejection
from orbit_api.model.reports import Consumption, Member, Share, Summary, TeamConsumption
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
        self.tick(now_s)
        if self._registry.register(summary, now_s):
            self._refresh({summary.name} | self._intents.settle(summary.settled_intents))

    def record(self, consumption: Consumption, now_s: float) -> None:
        self.tick(now_s)
        self._registry.record(consumption, now_s)

    def tick(self, now_s: float) -> None:
        """Lets old intents lapse, and forgets Constellations that have long been silent. Reads never do that."""
        self._refresh(self._intents.lapse(now_s).union(self._registry.forget_silent(now_s)))

    def hint(self, question: Question, now_s: float) -> Answer:
        """Only a question with an intent changes anything."""
        if question.intent_id:
            self.tick(now_s)
        if answer := self._intents.answer_to(question.intent_id):
            return answer
        request = HintRequest(question)
        if self.budgets and not question.ignore_budget and (overruns := tuple(self._overruns(request))):
            return Answer(rejections=overruns, over_budget=True, warming_up=self.warming_up(now_s))
        ranked = self._index.least_utilised_first(request.judged_on)
        answer = HintSearch(request, now_s, self._stale_after_s).answer(ranked, warming_up=self.warming_up(now_s))
        if question.intent_id and answer.hint:
            name = answer.hint.constellation
            self._intents.add(request, name, answer, now_s)
            self._candidates[name].expect(request)
            self._index.put(name, self._candidates[name])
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

    def _overruns(self, request: HintRequest) -> Iterator[Rejection]:
        for team, asked in request.budgeted.items():
            budget = self.budgets.get(team, Resources())
            sources = self._registry.totals.get(team, {}), self._intents.by_team.get(team, {})
            held = {name: sum(source.get(name, 0) for source in sources) for name in budget}
            for name in exceeded(asked, {name: budget[name] - held[name] for name in budget}):
                more, used, most = (Resources.describe(name, n[name]) for n in (asked, held, budget))
                reason = f"team {team} would go over its budget for {name}: needs {more}, with {used} of {most} used"
                yield Rejection(reason=reason, count=len(self._candidates))

    def _refresh(self, names: set[str]) -> None:
        for name in names:
            registration = self._registry.registrations.get(name)
            if registration and registration.summary:
                self._index.put(
                    name, Candidate(registration.summary, registration.summary_heard.at_s, self._intents.open_in(name))
                )
            else:
                self._index.put(name, None)
