"""Each team's recent use of the cluster. It is stored with the commits that change what the team runs."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from constellation.core.ledger.records import StoredCapsule, Write
from constellation.core.ledger.state import State
from orbit_api.primitives import limits

HALF_LIFE_S = 7 * 86400.0
_DECAY = math.log(2) / HALF_LIFE_S


@dataclass(frozen=True, slots=True)
class TeamUse:
    """A team's use at one time, in seconds of the whole cluster, with each second halved for every half-life since."""

    team: str
    used_s: float
    at_s: float


class RecentUse:
    """Computes a team's current use from its last record, since what the team runs has not changed after that."""

    def __init__(self, state: State, records: Iterable[TeamUse] = ()) -> None:
        self._state = state
        self._records = {each.team: each for each in records}

    def __iter__(self) -> Iterator[TeamUse]:
        return iter(self._records.values())

    def of(self, team: str) -> float:
        state, record = self._state, self._records.get(team)
        if record is None:
            return 0.0
        lost = -math.expm1(-_DECAY * max(state.now_s - record.at_s, 0))
        share = state.running_share(team)
        return record.used_s * (1 - lost) + share * lost / _DECAY

    def bring_up_to_date(self, writes: Iterable[Write], own: list[Write]) -> None:
        """Updates the use of the teams that `writes` affect, and appends to `own`. Call it before applying `writes`."""
        state, team = self._state, None
        for write in writes:
            if type(capsule := write.record) is not StoredCapsule or capsule.key.team == team:
                continue
            if capsule.key.team in state.running or capsule.holds_room:
                record = self._records.get(team := capsule.key.team)
                if record is None or record.at_s != state.now_s:
                    self._records[team] = record = TeamUse(team, self.of(team), state.now_s)
                    own.append(Write(record))
        if len(self._records) > 2 * limits.TEAMS:
            own += (Write(each, deleted=True) for each in self._forget_idlest())

    def _forget_idlest(self) -> list[TeamUse]:
        idle = [team for team in self._records if team not in self._state.charged]
        return [self._records.pop(team) for team in heapq.nsmallest(limits.TEAMS // 2, idle, key=self.of)]
