"""The queue order: priority first, then teams below their guarantee, promoted work, and work tied to one node.

After that, `fifo` is the order of arrival. `fair` decides at three levels:

- among one user's work: work with a reservation, then by urgency;
- among a team's users: whoever had their turn longest ago;
- among teams: teams that run less than their share, then by urgency divided by the team's recent use.

Urgency is the slowdown that the work would have if it started now, (wait + run) / run, divided by its size. The run
time is a prediction. Only the queue order depends on that prediction.
"""

import math
from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from constellation.core.ledger.state import State
from constellation.core.scheduler.placement.node_table import Floats
from constellation.core.scheduler.queue.blocked import Blocked
from constellation.core.scheduler.queue.subqueue import QueueEntry, Rank, Reserved
from constellation.core.scheduler.queue.users import Users
from constellation.core.scheduler.shares import Shares
from constellation.core.scheduler.work import Account
from orbit_api.rules.room_arrays import Ints

_SHORTEST_RUN_S = 10.0  # As in bounded slowdown.
_UNLIMITED_RUN_S = 3600.0  # Work with no limit counts as using one node for this long, so it stays in arrival order.
_LEAST_USE = 0.01  # A fraction of the teams' mean use. It bounds the advantage of a team that has run nothing.

N = TypeVar("N", float, Floats)


class QueueOrder(StrEnum):
    FAIR = "fair"
    FIFO = "fifo"


class Ranker:
    """Computes ranks as of `now_s`, which stays fixed while a queue is in use so that ranks are comparable."""

    def __init__(self, kind: QueueOrder, state: State, shares: Shares, users: Users) -> None:
        self.is_fair = kind is QueueOrder.FAIR
        self.now_s = state.now_s
        self._state = state
        self._shares = shares
        self._users = users
        self._node_share = 1 / max(len(state.nodes), 1)

    def move_to(self, now_s: float) -> None:
        self.now_s, self._node_share = now_s, 1 / max(len(self._state.nodes), 1)

    def recount_teams(self) -> None:
        vars(self).pop("_totals", None)

    def size_of(self, total: Mapping[str, int]) -> float:
        return self._state.dominant_share(total) or 1.0

    def of_work(self, entry: QueueEntry, total: Mapping[str, int], limit_s: float, *, is_next: bool = True) -> Rank:
        """Ranks one piece of work. A subqueue's reservation and promotion apply only to its next work (`is_next`)."""
        arrival, subqueue = entry.sort_key, entry.subqueue
        tier = arrival.minus_priority, subqueue.promotion if is_next else math.inf, arrival.can_move
        if not self.is_fair:
            return Rank(*tier, math.inf, True, 0.0, arrival)
        number = subqueue.reserved.number if subqueue.reserved and is_next else math.inf
        if number < math.inf and limit_s == math.inf:  # It has waited `--reserve-after`.
            return Rank(*tier, number, False, entry.since_s, arrival)
        run_s, size = _UNLIMITED_RUN_S, self._node_share
        if limit_s < math.inf:
            run_s = max(min(self._users.typical_run_s(subqueue.account), limit_s), _SHORTEST_RUN_S)
            size = self.size_of(total)
        return Rank(*tier, number, True, -_urgency(max(self.now_s - entry.since_s, 0.0), run_s, size), arrival)

    def of_rows(self, blocked: Blocked, rows: Ints) -> list[NDArray[Any]]:
        """Like `of_work`, for blocked rows, ignoring reservations and promotions. The most significant key is first."""
        fields = blocked.fields
        keys = [-fields["priority"][rows], fields["can_move"][rows]]
        if self.is_fair:
            since_s, limit_s = fields["since_s"][rows], fields["limit_s"][rows]
            typical = {account: self._users.typical_run_s(account) for account in blocked.accounts.numbers}
            typical_s = blocked.accounts.array_of(typical, np.inf)[fields["account"][rows]]
            limited, wait_s = limit_s < np.inf, np.maximum(self.now_s - since_s, 0.0)
            run_s = np.where(limited, np.maximum(np.minimum(typical_s, limit_s), _SHORTEST_RUN_S), _UNLIMITED_RUN_S)
            size = np.where(limited, blocked.sizes(rows, self._state.capacity), self._node_share)
            keys.append(-_urgency(wait_s, run_s, size))
        return [*keys, fields["batch"][rows], fields["within_batch"][rows], fields["arrival"][rows]]

    def of_user(self, account: Account, first: Rank, reserved: Reserved | None) -> tuple[object, ...]:
        """Ranks a user. A user with a reservation keeps that turn, even if their other work is backfilled meanwhile."""
        turn = reserved.turn if reserved else self._users.turn(account)
        return first.minus_priority, first.promotion, first.can_move, turn if self.is_fair else 0, first.arrival

    def of_users_rows(self, blocked: Blocked, rows: Ints) -> list[NDArray[Any]]:
        """`of_user` for users whose first work is in these rows."""
        fields = blocked.fields[rows]
        turns = {account: self._users.turn(account) for account in blocked.accounts.numbers} if self.is_fair else {}
        turn = blocked.accounts.array_of(turns, 0)[fields["account"]]
        return [
            -fields["priority"],
            fields["can_move"],
            turn,
            fields["batch"],
            fields["within_batch"],
            fields["arrival"],
        ]

    def of_team(self, team: str, first: Rank, total: Mapping[str, int]) -> tuple[object, ...]:
        shares = self._shares
        tier = first.minus_priority, not shares.is_guaranteed(team, total), first.promotion, first.can_move
        if not self.is_fair:
            return *tier, first.arrival
        weights, mean_use = self._totals
        has_its_share = shares.running_share(team) * weights >= shares.of(team).weight * (1 - 1e-9)
        use = _LEAST_USE + shares.weighted_use(team) / mean_use if first.is_in_time else 1
        return *tier, has_its_share, first.is_in_time, first.lateness / use, first.arrival

    @cached_property
    def _totals(self) -> tuple[float, float]:
        """Returns the sum of the weights, and the mean use, of the teams that have work."""
        teams = self._shares.teams_with_work()
        mean_use = sum(map(self._shares.weighted_use, teams)) / max(len(teams), 1)
        return sum(self._shares.of(team).weight for team in teams), mean_use or 1e-9


def _urgency(wait_s: N, run_s: N, size: N) -> N:
    return (wait_s + run_s) / run_s / size
