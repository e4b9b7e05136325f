"""Work that was hinted and that no summary shows yet. It reserves nothing: it only changes later hints."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fleet.core.candidate import Candidate
from fleet.core.expected import Claim
from fleet.core.hint_request import as_budgeted
from fleet.core.registry import add_by_team
from orbit_api.model.hints import Answer, Need, Question
from orbit_api.primitives import limits
from orbit_api.primitives.memory import footprint
from orbit_api.rules.resources import add_to


class IntentKey(NamedTuple):
    """An intent's id is unique only within the teams that its question names."""

    id: str
    teams: frozenset[str]

    @classmethod
    def of(cls, question: Question) -> "IntentKey":
        return cls(question.intent_id, frozenset(map(question.team_of, question.parts)))


@dataclass(frozen=True, slots=True, eq=False)
class Intent:
    key: IntentKey
    question: Question
    answer: Answer
    candidate: Candidate
    claims: list[Claim]
    lapses_s: float
    size_bytes: int

    def is_about(self, question: Question) -> bool:
        """Whether `question` is this intent's question, apart from `explain` and `ignore_budget`."""
        own = self.question
        return own in (question, replace(question, explain=own.explain, ignore_budget=own.ignore_budget))


class Intents:
    """The intents of the last `ttl_s` seconds. A settled intent no longer counts, but a retry gets its answer.

    `changed` collects the Constellations whose intents have changed.
    """

    def __init__(self, ttl_s: float) -> None:
        self._ttl_s = ttl_s
        self._all: OrderedDict[IntentKey, Intent] = OrderedDict()
        self._by_id: dict[str, set[Intent]] = {}
        self._bytes = 0
        self._by_team: dict[str, dict[str, int]] = {}
        self.changed: set[Candidate] = set()

    def find(self, key: IntentKey) -> Intent | None:
        return self._all.get(key)

    def budgeted(self, team: str, *, but_for: Intent | None) -> dict[str, int]:
        """What the open intents, except `but_for`, count against the team's budget."""
        held = dict(self._by_team.get(team, {}))
        for claim in (each for each in (but_for.claims if but_for else ()) if each.owner == team):
            add_to(held, as_budgeted(claim.charge(claim.awaited)), -1)
        return held

    def add(
        self, question: Question, parts: Sequence[Need], candidate: Candidate, answer: Answer, now_s: float
    ) -> None:
        """Adds an intent, replacing any with the same key. `parts` are in an order in which they fit."""
        if before := self._all.get(key := IntentKey.of(question)):
            self._drop(before)
        claims, teams, needs_new_nodes = [], set(), bool(answer.hint and answer.hint.nodes_must_start)
        for part in parts:
            team = question.team_of(part)
            owner = candidate.namespaces.get(team, team)
            claims.append(Claim(part, team, owner, bears_mission=team not in teams, needs_new_nodes=needs_new_nodes))
            teams.add(team)
        intent = Intent(key, question, answer, candidate, claims, now_s + self._ttl_s, footprint(question))
        self._all[key] = intent
        self._by_id.setdefault(key.id, set()).add(intent)
        self._bytes += intent.size_bytes
        candidate.version += 1
        self.set_awaited(intent, [part.replicas for part in parts])

    def set_awaited(self, intent: Intent, replicas: Iterable[int]) -> None:
        """Sets the awaited replicas of each of the intent's claims. An intent that awaits none is settled."""
        expected = intent.candidate.expected
        for claim, awaited in reversed(list(zip(intent.claims, replicas, strict=True))):
            if awaited != claim.awaited:
                add_by_team(self._by_team, claim.owner, expected.set_awaited(claim, awaited), 1)
                self.changed.add(intent.candidate)
        if any(claim.awaited for claim in intent.claims):
            expected.claims[intent] = intent.claims
        else:
            expected.claims.pop(intent, None)

    def close(self, intent: Intent) -> None:
        self.set_awaited(intent, [0] * len(intent.claims))

    def settle(self, intent_ids: Iterable[str], reporter: str) -> None:
        """Settles intents by id, wherever they were hinted. If teams share an id, settles only the reporter's."""
        for intent_id in self._by_id.keys() & intent_ids:
            for intent in (namesakes := self._by_id[intent_id]):
                candidate = intent.candidate
                if intent in candidate.expected.claims and (len(namesakes) == 1 or candidate.summary.name == reporter):
                    self.close(intent)

    def lapse(self, now_s: float) -> None:
        """Drops the intents that have expired, and the oldest while there are too many."""
        while self._all:
            oldest = next(iter(self._all.values()))
            if oldest.lapses_s > now_s and len(self._all) < limits.INTENTS and self._bytes <= limits.INTENT_BYTES:
                break
            self._drop(oldest)

    def _drop(self, intent: Intent) -> None:
        self.close(intent)
        del self._all[intent.key]
        self._bytes -= intent.size_bytes
        self._by_id[intent.key.id].remove(intent)
        if not self._by_id[intent.key.id]:
            del self._by_id[intent.key.id]
