"""Work that was hinted and that no summary shows yet. It reserves nothing: it only changes later hints."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass

from fleet.core.hint_request import HintRequest
from fleet.core.registry import add_by_team
from orbit_api import limits
from orbit_api.memory import footprint
from orbit_api.model.hints import Answer


@dataclass(frozen=True, slots=True)
class _Intent:
    constellation: str
    answer: Answer
    lapses_s: float
    size_bytes: int


class Intents:
    """The intents of the last `ttl_s` seconds. One that is settled no longer counts, but a retry gets its answer."""

    def __init__(self, ttl_s: float) -> None:
        self._ttl_s = ttl_s
        self._all: OrderedDict[str, _Intent] = OrderedDict()
        self._open: dict[str, dict[str, HintRequest]] = {}
        self._bytes = 0
        self.by_team: dict[str, dict[str, int]] = {}

    def answer_to(self, intent_id: str) -> Answer | None:
        intent = self._all.get(intent_id)
        return intent.answer if intent else None

    def open_in(self, constellation: str) -> Iterable[HintRequest]:
        return self._open.get(constellation, {}).values()

    def add(self, request: HintRequest, constellation: str, answer: Answer, now_s: float) -> None:
        self._all[request.question.intent_id] = intent = _Intent(
            constellation, answer, now_s + self._ttl_s, footprint(request.question)
        )
        self._bytes += intent.size_bytes
        self._open.setdefault(constellation, {})[request.question.intent_id] = request
        self._count(request, 1)

    def settle(self, intent_ids: Iterable[str]) -> set[str]:
        """Returns the Constellations whose open intents changed."""
        changed = set()
        for intent_id in intent_ids:
            intent = self._all.get(intent_id)
            if intent and (request := self._open.get(intent.constellation, {}).pop(intent_id, None)):
                self._count(request, -1)
                changed.add(intent.constellation)
                if not self._open[intent.constellation]:
                    del self._open[intent.constellation]
        return changed

    def lapse(self, now_s: float) -> set[str]:
        """Drops those that are too old, or too many. Returns the Constellations whose open intents changed."""
        changed: set[str] = set()
        while self._all:
            intent_id, oldest = next(iter(self._all.items()))
            if oldest.lapses_s > now_s and len(self._all) < limits.INTENTS and self._bytes <= limits.INTENT_BYTES:
                break
            changed |= self.settle([intent_id])
            self._bytes -= self._all.pop(intent_id).size_bytes
        return changed

    def _count(self, request: HintRequest, sign: int) -> None:
        for team, amount in request.budgeted.items():
            add_by_team(self.by_team, team, amount, sign)
