"""Caches each demand's cost on each node, so that a placement rescores only the nodes that changed.

Equivalent nodes cost the same, and ties go to the first. So unless labels or other capsules distinguish them, only the
first node of each group is ranked, and thousands of empty nodes count as one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from constellation.core.scheduler.placement.eligibility import Eligibility
from constellation.core.scheduler.placement.node_table import Floats, NodeTable
from constellation.core.scheduler.placement.policies.scoring import Policy, Scores
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.constraints import Objection
from orbit_api.rules.fit import Demand
from orbit_api.rules.room_arrays import Ints

_KEPT_COSTS = 32_000_000  # Over all demands: 320 MB at most, which is 500 demands on 50,000 nodes.
_KEPT_DEMANDS = 1024
_KNOWN_STATES = 256  # For each demand.
_FEW = 4  # Up to this many columns are quicker to rescore one by one than as arrays.
_WORTH_GROUPING = 24
_AVOIDED_COST = 1e9  # Above any preference for spreading, and far above any policy's score.


Known = dict[int, tuple[float, int]]  # A cost and a `least_free_milli`, by a node's fingerprint.


@dataclass
class NodeScores:
    """Costs by column. A cost is infinite if the node is not allowed, lacks room, or follows an equivalent node."""

    demand: Demand
    only_firsts: bool
    costs: Floats
    least_free_milli: NDArray[np.int16]
    tick: int = 0
    basis: tuple[int, int] = (-1, -1)
    known: Known = field(default_factory=dict)


class ScoreCache:
    def __init__(self, table: NodeTable, eligibility: Eligibility, policy: Policy) -> None:
        self._table = table
        self._eligibility = eligibility
        self._policy = policy
        self._start_again()

    def of(self, demand: Demand, *, every_node: bool) -> NodeScores:
        """Returns up-to-date scores. Pass `every_node` if the caller will bar some nodes or add to their costs."""
        table = self._table
        if self._width != table.width:
            self._start_again()
        scores = self._kept(demand, not every_node and not demand.constraints.reads_labels)
        basis = (table.generation, self._policy.revision)
        if scores.basis != basis:
            scores.basis, scores.tick = basis, 0
            scores.known.clear()
        changed = table.changed_since(scores.tick)
        if changed is None:
            self._rescore(scores, (table.room_stamp > scores.tick).nonzero()[0] if scores.tick else None)
        elif len(changed) > _FEW:
            self._rescore(scores, np.fromiter(changed, np.int64))
        else:
            for column in changed:
                self._rescore_one(scores, column)
        scores.tick = table.tick
        return scores

    def _start_again(self) -> None:
        self._width = width = self._table.width
        self._kept: Callable[[Demand, bool], NodeScores] = bounded_cache(
            min(_KEPT_COSTS // max(width, 1), _KEPT_DEMANDS)
        )(lambda demand, only_firsts: NodeScores(demand, only_firsts, np.empty(width), np.zeros(width, np.int16)))

    def _rescore_one(self, scores: NodeScores, column: int) -> None:
        table = self._table
        if scores.only_firsts and not table.is_first[column]:
            scores.costs[column] = np.inf
        elif known := scores.known.get(fingerprint := table.fingerprint.item(column)):
            scores.costs[column], scores.least_free_milli[column] = known
        elif not table.rooms[column].fits(scores.demand):
            scores.costs[column] = np.inf
        else:
            self._rescore(scores, np.array([column]))
            if scores.only_firsts and len(scores.known) < _KNOWN_STATES:  # Otherwise labels count too.
                scores.known[fingerprint] = scores.costs.item(column), scores.least_free_milli.item(column)

    def _rescore(self, scores: NodeScores, changed: Ints | None) -> None:
        """Rescores the `changed` columns, or every column if `changed` is None."""
        table, demand = self._table, scores.demand
        nodes, results = table.slice_of(changed), self._eligibility.of(demand.constraints)
        scores.costs[nodes.columns] = np.inf
        fits = nodes.fits(demand)
        if scores.only_firsts:
            fits &= table.is_first[nodes.columns]
        able = fits.nonzero()[0] if changed is None else changed[fits]
        able = able[results.objection[able] == int(Objection.NONE)]
        if len(able):
            costs, least_free_milli = self._score(able, demand, distinct=scores.only_firsts)
            scores.costs[able] = costs + results.avoided[able] * _AVOIDED_COST
            scores.least_free_milli[able] = least_free_milli

    def _score(self, columns: Ints, demand: Demand, *, distinct: bool) -> Scores:
        score = self._policy.score_weightless if demand.is_weightless else self._policy.score
        if distinct or len(columns) < _WORTH_GROUPING:
            return score(self._table.slice_of(columns), demand)
        _, first, group = np.unique(self._table.fingerprint[columns], return_index=True, return_inverse=True)
        costs, least = score(self._table.slice_of(columns[first]), demand)
        return Scores(costs[group], least if isinstance(least, int) else least[group])
