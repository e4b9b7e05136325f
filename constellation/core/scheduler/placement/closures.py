"""Finds the nodes that downtimes close to work, given the work's start time and duration."""

import math
from collections.abc import Iterator

import numpy as np

from constellation.core.ledger.state import State
from constellation.core.scheduler.placement.eligibility import Eligibility
from constellation.core.scheduler.placement.node_table import Floats
from orbit_api.model.downtime import Downtime
from orbit_api.rules.room_arrays import Mask


class Closures:
    """The nodes that downtimes close. An instance is false while there is no downtime."""

    def __init__(self, state: State, eligibility: Eligibility) -> None:
        self._downtimes = state.downtimes
        self._eligibility = eligibility

    def __bool__(self) -> bool:
        return bool(self._downtimes)

    def nodes_of(self, downtime: Downtime) -> Mask:
        return self._eligibility.of(downtime.nodes).selected

    def met_by(self, start_s: float, span_s: float) -> list[Downtime]:
        """Returns the downtimes that overlap this period, earliest first."""
        met = (each for each in self._downtimes.values() if each.is_met_by(start_s, span_s))
        return sorted(met, key=lambda each: each.start)

    def at(self, start_s: float, span_s: float) -> Mask | None:
        masks = list(map(self.nodes_of, self.met_by(start_s, span_s))) if self._downtimes else []
        return np.logical_or.reduce(masks) if masks else None

    def next_end_s(self, after_s: float) -> float:
        return min((each.end_s for each in self._downtimes.values() if each.end_s > after_s), default=math.inf)

    def split(self, spans_s: Floats, now_s: float, columns: Mask) -> Iterator[tuple[Mask, Mask]]:
        """Groups work by the downtimes that it would overlap. Each group comes with the `columns` still open to it."""
        left = np.ones(len(spans_s), bool)
        for downtime in self.met_by(now_s, math.inf):
            if (in_time := left & (now_s + spans_s <= downtime.start_s)).any():
                yield in_time, columns
            left, columns = left & ~in_time, columns & ~self.nodes_of(downtime)
        if left.any() and columns.any():
            yield left, columns
