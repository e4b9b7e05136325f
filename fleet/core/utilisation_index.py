"""Keeps the Constellations sorted by utilisation as reports arrive, so that a search can stop at the first few."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping

from fleet.core.candidate import Candidate

_FIRST_FEW = (8, 32, 256)
_MOST_RANKINGS = 16  # One for each set of resources that questions have lately named.


class UtilisationIndex:
    def __init__(self) -> None:
        self._candidates: dict[str, Candidate] = {}
        self._rankings: dict[tuple[str, ...], _Ranking] = {}

    @property
    def by_name(self) -> Mapping[str, Candidate]:
        return self._candidates

    def put(self, name: str, candidate: Candidate | None) -> None:
        """Adds or reranks a candidate. Call it whenever the candidate's usage changes. None removes the name."""
        if candidate:
            self._candidates[name] = candidate
        else:
            self._candidates.pop(name, None)
        for ranking in self._rankings.values():
            ranking.put(name, candidate)

    def by_utilisation(self, judged_on: tuple[str, ...], *, fullest_first: bool) -> Iterator[Candidate]:
        ranking = self._rankings.pop(judged_on, None) or _Ranking(judged_on, self._candidates)
        self._rankings[judged_on] = ranking
        if len(self._rankings) > _MOST_RANKINGS:
            del self._rankings[next(iter(self._rankings))]
        return _as_they_stand(ranking.rows[::-1] if fullest_first else ranking.rows)


def _as_they_stand(rows: list[tuple[float, str, Candidate]]) -> Iterator[Candidate]:
    """Yields each candidate once, even if reports reorder them during a pause.

    Most searches need only the first few.
    """
    given: set[Candidate] = set()
    for count in (*_FIRST_FEW, None):
        more = [row[2] for row in rows[:count] if row[2] not in given]
        given.update(more)
        yield from more


class _Ranking:
    def __init__(self, judged_on: tuple[str, ...], candidates: Mapping[str, Candidate]) -> None:
        self._judged_on = judged_on
        self.rows = sorted((each.utilisation(judged_on), name, each) for name, each in candidates.items())
        self._listed_at = {name: utilisation for utilisation, name, _ in self.rows}

    def put(self, name: str, candidate: Candidate | None) -> None:
        if name in self._listed_at:
            del self.rows[bisect_left(self.rows, (self._listed_at.pop(name), name))]
        if candidate:
            self._listed_at[name] = utilisation = candidate.utilisation(self._judged_on)
            insort(self.rows, (utilisation, name, candidate))
