"""The fleet as arrays, to rule out all the Constellations that plainly lack room at once."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np

from fleet.core.candidate import Candidate
from fleet.core.exclusions import OTHER_LABELS, Passed
from fleet.core.hint_request import HintRequest
from orbit_api.model.reports import Health
from orbit_api.rules.resources import CPU, GPU, MEMORY
from orbit_api.rules.selectors import Selector

_RESOURCES = (CPU, MEMORY, GPU)
_HEARD, _FREE, _EMPTY = 0, 1, 1 + len(_RESOURCES)  # Column numbers in the table.


class Sifted(NamedTuple):
    """`passed` has the nearest miss for each reason. Those that `may_queue` could have room later."""

    ruled_out: frozenset[Candidate] = frozenset()
    passed: tuple[Passed, ...] = ()
    may_queue: tuple[Candidate, ...] = ()


class Prefilter:
    """Never rules out for lack of room a Constellation that is silent or degraded, or that could add nodes."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = {}
        self._members = np.empty(16, object)
        self._table = np.zeros((16, _EMPTY + len(_RESOURCES)))

    def __len__(self) -> int:
        return len(self._rows)

    def put(self, name: str, candidate: Candidate | None) -> None:
        """Updates a Constellation's row. Call it after each summary. None removes the row."""
        if candidate is None:
            if (row := self._rows.pop(name, None)) is not None and row != (last := len(self._rows)):
                self._members[row], self._table[row] = self._members[last], self._table[last]
                self._rows[self._members[row].summary.name] = row
            self._members[len(self._rows) :] = None
            return
        if (row := self._rows.setdefault(name, len(self._rows))) == len(self._members):
            self._members, self._table = (np.concatenate([each, each]) for each in (self._members, self._table))
        is_plain = candidate.summary.health is Health.HEALTHY and not candidate.summary.pools
        most = *map(candidate.most_free, _RESOURCES), *map(candidate.most_when_empty, _RESOURCES)
        self._members[row], self._table[row] = candidate, (candidate.heard_s if is_plain else -np.inf, *most)

    def sift(
        self, request: HintRequest, selector: Selector, heard_since_s: float, but_for: Collection[Candidate]
    ) -> Sifted:
        members, table = self._members[: len(self._rows)], self._table[: len(self._rows)]
        is_open = np.ones(len(members), bool)
        is_open[[row for each in but_for if (row := self._rows.get(each.summary.name)) is not None]] = False
        is_other, passed = np.zeros_like(is_open), []
        if any(selector):
            matches = cache(selector.match)
            is_other = is_open & ~np.array([matches(each.summary.labels) for each in members.tolist()], bool)
            if count := int(is_other.sum()):
                passed.append(
                    Passed(OTHER_LABELS, min(each.summary.name for each in members[is_other].tolist()), count)
                )
        needed = np.array([request.largest.get(name, 0) for name in _RESOURCES], float)
        shares = np.where(needed, table[:, _FREE:_EMPTY] / np.maximum(needed, 1), np.inf)
        least, scarcest = shares.min(axis=1), shares.argmin(axis=1)
        is_short = is_open & ~is_other & (table[:, _HEARD] >= heard_since_s) & (least < 1)
        for resource in np.unique(scarcest[is_short]):
            alike = is_short & (scarcest == resource)
            nearest = min(members[alike & (least == least[alike].max())].tolist(), key=lambda each: each.summary.name)
            passed.append(Passed(nearest.plain_shortage(request), nearest.summary.name, int(alike.sum())))
        may_queue = is_short & (table[:, _EMPTY:] >= needed).all(axis=1)
        return Sifted(
            frozenset(members[is_short | is_other].tolist()), tuple(passed), tuple(members[may_queue].tolist())
        )
