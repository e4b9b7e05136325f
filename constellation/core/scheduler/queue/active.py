"""Hands out waiting work one item at a time. Each start changes its team's and user's rank, so the order is dynamic."""

import heapq
import itertools
import math
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from constellation.core.scheduler.queue.order import Ranker
from constellation.core.scheduler.queue.subqueue import Candidate, Rank
from constellation.core.scheduler.work import Account

K = TypeVar("K", bound=Hashable)


class ActiveQueue:
    def __init__(self, order: Ranker) -> None:
        self._order = order
        self._pushes = itertools.count()
        self._by_user: dict[Account, list[tuple[Rank, int, Candidate]]] = {}
        self._users: dict[str, _Ranking[Account]] = {}  # By team.
        self._teams = _Ranking[str]()
        self._changed: dict[Account, None] = {}
        self._deferred: dict[str, Iterator[Candidate]] = {}

    def push(self, candidate: Candidate) -> None:
        account = candidate.entry.subqueue.account
        heapq.heappush(self._by_user.setdefault(account, []), (candidate.rank, next(self._pushes), candidate))
        self._changed[account] = None

    def defer(self, team: str, candidates: Iterator[Candidate]) -> None:
        """Holds back candidates until one of the team's candidates leaves the queue.

        Every deferred candidate must rank behind a candidate that is already in the queue.
        """
        self._deferred[team] = candidates

    def drop_deferred(self) -> None:
        self._deferred.clear()

    def rerank(self) -> None:
        """Reranks every user. Call this when teams' usage has changed other than by starting the popped work."""
        self._changed.update(dict.fromkeys(self._by_user))

    def clear(self) -> None:
        self._by_user, self._users, self._teams, self._changed = {}, {}, _Ranking(), {}

    def pop(self) -> Candidate | None:
        while self._by_user:
            if len(self._by_user) == 1:
                (account,) = self._by_user
                if not self._by_user[account]:
                    break
            else:
                self._rank_changed()
                if (team := self._teams.first()) is None or (first := self._users[team].first()) is None:
                    break
                account = first
            self._changed[account] = None
            if not (candidate := self._take(account)).withdrawn:
                return candidate
        self.clear()
        return None

    def next_rank(self) -> tuple[object, ...]:
        """Returns a rank below which more work of the last popped user is certain to be next."""
        if len(self._by_user) != 1:
            return (-math.inf,)
        (heap,) = self._by_user.values()
        return heap[0][0] if heap else (math.inf,)

    def _take(self, account: Account) -> Candidate:
        candidate = heapq.heappop(self._by_user[account])[2]
        if candidate.rest and (following := next(candidate.rest, None)):
            following.rest = candidate.rest
            heapq.heappush(self._by_user[account], (following.rank, next(self._pushes), following))
        for other in self._deferred.pop(account.team, ()):
            self.push(other)
        return candidate

    def _rank_changed(self) -> None:
        teams: dict[str, None] = {}
        while self._changed:
            account, _ = self._changed.popitem()
            teams[account.team] = None
            heap, users = self._by_user[account], self._users.setdefault(account.team, _Ranking())
            while heap and heap[0][2].withdrawn:
                self._take(account)
            if heap:
                users.put(account, self._order.of_user(account, heap[0][0], heap[0][2].reserved))
            else:
                users.remove(account)
                del self._by_user[account]
                self._changed.pop(account, None)
        for team in teams:
            if first := self._users[team].first():
                rank, _, candidate = self._by_user[first][0]
                self._teams.put(team, self._order.of_team(team, rank, candidate.total))
            else:
                self._teams.remove(team)
                del self._users[team]


class _Ranking(Generic[K]):
    """A heap whose members can be ranked again."""

    def __init__(self) -> None:
        self._heap: list[tuple[tuple[object, ...], int, K]] = []
        self._latest: dict[K, int] = {}
        self._puts = itertools.count()

    def put(self, member: K, rank: tuple[object, ...]) -> None:
        self._latest[member] = number = next(self._puts)
        heapq.heappush(self._heap, (rank, number, member))
        if len(self._heap) > 2 * len(self._latest) + 16:
            self._heap = sorted(item for item in self._heap if self._latest.get(item[2]) == item[1])

    def remove(self, member: K) -> None:
        self._latest.pop(member, None)

    def first(self) -> K | None:
        while self._heap and self._latest.get(self._heap[0][2]) != self._heap[0][1]:
            heapq.heappop(self._heap)
        return self._heap[0][2] if self._heap else None
