"""What is remembered of each user: their last turn, and how long their last jobs ran."""

import itertools
import math
from collections import OrderedDict
from typing import NamedTuple

from constellation.core.scheduler.work import Account
from orbit_api.primitives import limits

_RUNS_KEPT = 2


class _User(NamedTuple):
    turn: int = 0
    runs_s: tuple[float, ...] = ()


_NEWCOMER = _User()


class Users:
    """Per-user history, kept in memory only. A user who has been dropped from it counts as new."""

    def __init__(self) -> None:
        self._users = OrderedDict[Account, _User]()
        self._turns = itertools.count(1)

    def turn(self, account: Account) -> int:
        """Returns the number of the user's last start. A lower number means longer ago."""
        return self._users.get(account, _NEWCOMER).turn

    def typical_run_s(self, account: Account) -> float:
        """Returns the mean run time of the user's last jobs, or infinity if none has ended yet."""
        runs_s = self._users.get(account, _NEWCOMER).runs_s
        return sum(runs_s) / len(runs_s) if runs_s else math.inf

    def note_start(self, account: Account) -> None:
        self._put(account, _User(next(self._turns), self._users.get(account, _NEWCOMER).runs_s))

    def note_end(self, account: Account, run_s: float) -> None:
        user = self._users.get(account, _NEWCOMER)
        self._put(account, _User(user.turn, (*user.runs_s, run_s)[-_RUNS_KEPT:]))

    def copy(self) -> "Users":
        copy = Users()
        copy._users = self._users.copy()
        copy._turns = itertools.count(max((each.turn for each in self._users.values()), default=0) + 1)
        return copy

    def _put(self, account: Account, user: _User) -> None:
        self._users[account] = user
        self._users.move_to_end(account)
        if len(self._users) > limits.REMEMBERED_USERS:
            self._users.popitem(last=False)
