"""The latest reports from each Constellation, and each team's total consumption over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from orbit_api.model.reports import Arrival, Consumption, Health, Summary, TeamAmount
from orbit_api.primitives import limits
from orbit_api.primitives.errors import NameTaken, Overloaded
from orbit_api.rules.resources import Resources, add_to

_SWEEP_EVERY_S = 0.25  # The shortest time between sweeps.


class Version(NamedTuple):
    """Orders one Constellation's reports. A sequence of 0 means that the sender does not number them."""

    epoch: int
    sequence: int


class Heard(NamedTuple):
    version: Version
    at_s: float


NEVER = Heard(Version(0, 0), float("-inf"))


@dataclass(slots=True)
class Registration:
    id: str = ""
    summary: Summary | None = None
    summary_heard: Heard = NEVER
    teams: Mapping[str, Resources] = field(default_factory=dict)
    teams_heard: Heard = NEVER
    retired: bool = False
    namespaces: Mapping[str, str] = field(default_factory=dict)
    arrivals: Sequence[Arrival] = ()
    arrivals_shown: tuple[int, Sequence[Arrival]] | None = None  # The epoch and the arrivals as of the last summary.

    def take_arrivals(self) -> list[Arrival]:
        """The pods that this summary includes and the previous summary did not. Call it once for each summary."""
        version, shown = self.teams_heard.version, self.arrivals_shown
        if version > self.summary_heard.version:
            return []
        self.arrivals_shown = version.epoch, self.arrivals
        return _new_arrivals(shown[1] if shown[0] == version.epoch else (), self.arrivals) if shown else []

    @property
    def heard_s(self) -> float:
        return max(self.summary_heard.at_s, self.teams_heard.at_s)


class Registry:
    """Reports by Constellation name. They are stamped with the plane's own time, so senders' clocks never matter.

    `dropped` collects the names that the registry has forgotten.
    """

    def __init__(self, stale_after_s: float, forget_after_s: float) -> None:
        self._stale_after_s = stale_after_s
        self._forget_after_s = forget_after_s
        self._next_sweep_s = float("-inf")
        self.registrations: dict[str, Registration] = {}
        self.totals: dict[str, dict[str, int]] = {}
        self.dropped: list[str] = []
        self._names: dict[str, str] = {}  # By id.

    def register(self, summary: Summary, now_s: float) -> bool:
        """Stores a summary, unless it is older than the last. Returns whether it was stored. Raises NameTaken."""
        registration = self._registration(summary.name, summary.id, now_s)
        heard = Heard(Version(summary.epoch, summary.sequence), now_s)
        if not self._is_news(heard, registration.summary_heard):
            return False
        registration.summary, registration.summary_heard, registration.retired = summary, heard, summary.retired
        if summary.retired:
            # The emptied entry stays for a while, so that a delayed report cannot bring the cluster back.
            registration.summary, registration.teams_heard = None, heard
            self._set_teams(registration, {})
        return True

    def record(self, consumption: Consumption, now_s: float) -> None:
        registration = self._registration(consumption.constellation, consumption.id, now_s)
        heard = Heard(Version(consumption.epoch, consumption.sequence), now_s)
        if self._is_news(heard, registration.teams_heard):
            registration.teams_heard = heard
            registration.namespaces, registration.arrivals = consumption.namespaces, consumption.arrivals
            if (teams := {each.team: _budgeted(each) for each in consumption.teams}) != registration.teams:
                self._set_teams(registration, teams)

    def is_stale(self, heard_s: float, now_s: float) -> bool:
        return now_s - heard_s > self._stale_after_s

    def health(self, summary: Summary, now_s: float) -> Health:
        stale = self.is_stale(self.registrations[summary.name].summary_heard.at_s, now_s)
        return Health.UNREACHABLE if stale else summary.health

    def forget_silent(self, now_s: float) -> None:
        if now_s < self._next_sweep_s:
            return
        names = [
            name
            for name, registration in self.registrations.items()
            if now_s - registration.heard_s > self._forget_after_s
        ]
        for name in names:
            self._drop(name)
        oldest_s = min((registration.heard_s for registration in self.registrations.values()), default=now_s)
        self._next_sweep_s = max(oldest_s + self._forget_after_s, now_s + _SWEEP_EVERY_S)

    def _registration(self, name: str, claimed_id: str, now_s: float) -> Registration:
        if (other := self._names.get(claimed_id, name)) != name:
            self._rename(other, name, now_s)
        registration = self.registrations.get(name)
        if registration is None:
            if len(self.registrations) >= limits.CONSTELLATIONS:
                raise Overloaded(f"the plane already knows {limits.CONSTELLATIONS:,} Constellations")
            registration = self.registrations[name] = Registration()
        elif claimed_id and registration.id and claimed_id != registration.id:
            if not registration.retired and not self.is_stale(registration.heard_s, now_s):
                raise NameTaken(f"a Constellation named {name}, with another id, is still reporting")
            # The old reports stay until they are replaced, but new reports are not compared with their versions.
            registration.summary_heard = registration.summary_heard._replace(version=NEVER.version)
            registration.teams_heard = registration.teams_heard._replace(version=NEVER.version)
            registration.retired = False
        if claimed_id and claimed_id != registration.id:
            self._names.pop(registration.id, None)
            registration.id, self._names[claimed_id] = claimed_id, name
        return registration

    def _rename(self, old: str, new: str, now_s: float) -> None:
        """Handles an id that reports under a new name. Raises NameTaken while the old name is still reporting."""
        if self.registrations[old].retired or self.is_stale(self.registrations[old].heard_s, now_s):
            self._drop(old)
            return
        if new in self.registrations and not self.registrations[new].id:  # It reported before it knew its id.
            self._drop(new)
        raise NameTaken(f"this cluster is already reporting as {old}, with the same id, and counts only once")

    def _drop(self, name: str) -> None:
        registration = self.registrations.pop(name)
        self._names.pop(registration.id, None)
        self._set_teams(registration, {})
        self.dropped.append(name)

    def _is_news(self, heard: Heard, last: Heard) -> bool:
        unordered = not heard.version.sequence
        return unordered or heard.version > last.version or self.is_stale(last.at_s, heard.at_s)

    def _set_teams(self, registration: Registration, teams: Mapping[str, Resources]) -> None:
        for amounts, sign in ((registration.teams, -1), (teams, 1)):
            for team, amount in amounts.items():
                add_by_team(self.totals, team, amount, sign)
        registration.teams = teams


def _new_arrivals(before: Sequence[Arrival], now: Sequence[Arrival]) -> list[Arrival]:
    """The arrivals added since the previous report. A count that has fallen was reset, and counts from zero."""
    counts = {(each.namespace, each.requests, each.intent_id): each.count for each in before}
    earlier = ((each, counts.get((each.namespace, each.requests, each.intent_id), 0)) for each in now)
    return [replace(each, count=each.count - n * (n < each.count)) for each, n in earlier if n != each.count]


def _budgeted(reported: TeamAmount) -> Resources:
    """All of the amounts that a budget can limit, in one map."""
    return Resources(reported.beyond_requests | reported.amount) if reported.beyond_requests else reported.amount


def add_by_team(totals: dict[str, dict[str, int]], team: str, amount: Mapping[str, int], sign: int) -> None:
    add_to(totals.setdefault(team, {}), amount, sign)
    if not totals[team]:
        del totals[team]
