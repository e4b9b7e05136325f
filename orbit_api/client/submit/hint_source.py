"""Asks the plane for hints, without letting it delay a submission for long."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from orbit_api.client.submit.dialer import Dialer, Tell
from orbit_api.model.hints import Answer, Question
from orbit_api.model.reports import Roster
from orbit_api.primitives.errors import OrbitError, Unreachable

_PATIENCE_S = 1.0
_REST_S = 10.0  # The pause after a failure, so that a hung plane costs a large file only one second in eleven.


class HintSource:
    def __init__(self, planes: Sequence[str], dialer: Dialer, tell: Tell) -> None:
        self._tell = tell
        self._fleet = dialer.fleet(*planes, timeout_s=_PATIENCE_S / len(planes)) if planes else None
        self._failure: OrbitError | None = None
        self._rests_until_s = 0.0
        self._with_work: dict[str, set[str]] = {}

    @cached_property
    def roster(self) -> Roster | None:
        try:
            return self._fleet.constellations(brief=True) if self._fleet else None
        except OrbitError as error:
            if isinstance(error, Unreachable):
                self._failure, self._rests_until_s = error, time.monotonic() + _REST_S
            return None

    def ask(self, question: Question, *, is_for_a_place: bool = True) -> Answer | None:
        if self._fleet and time.monotonic() >= self._rests_until_s:
            try:
                return self._fleet.hint(question)
            except OrbitError as error:
                self._failure, self._rests_until_s = error, time.monotonic() + _REST_S
        if self._failure and is_for_a_place:
            cause = self._failure if isinstance(self._failure, Unreachable) else f"said: {self._failure}"
            self._tell(f"no hint: the fleet plane {cause}; trying Constellations directly")
        self._failure = None
        return None

    def clusters_with_work(self, team: str) -> set[str]:
        """The names of the clusters that last reported work of this team. Empty if the plane does not answer."""
        if team not in self._with_work:
            self._with_work[team] = set()
            with suppress(OrbitError):
                totals = self._fleet.consumption(team, with_idle=True) if self._fleet and self.roster else ()
                self._with_work[team] = {each.constellation for total in totals for each in total.constellations}
        return self._with_work[team]

    def close(self) -> None:
        if self._fleet:
            self._fleet.close()
