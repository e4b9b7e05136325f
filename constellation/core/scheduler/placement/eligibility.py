"""Which nodes a set of constraints allows, kept up to date as nodes change."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from constellation.core.scheduler.placement.node_table import NodeTable, widened
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.constraints import Constraints, TaintEffect
from orbit_api.rules.room_arrays import Ints, Mask

VACANT = -1
_KEPT = 256


@dataclass
class FilterResults:
    """The result of checking one set of constraints against each node, by column."""

    objection: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    selected: Mask = field(default_factory=lambda: np.zeros(0, bool))  # By labels alone.
    avoided: Mask = field(default_factory=lambda: np.zeros(0, bool))  # By a PreferNoSchedule taint.
    lasting: Mask = field(default_factory=lambda: np.zeros(0, bool))  # Allowed, if temporary conditions are ignored.
    tick: int = 0


class Eligibility:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._results: Callable[[Constraints], FilterResults] = bounded_cache(_KEPT)(lambda _: FilterResults())
        self._domains = lru_cache(_KEPT)(self._number_domains)

    def of(self, constraints: Constraints) -> FilterResults:
        table, results = self._table, self._results(constraints)
        if results.tick == table.node_tick:
            return results
        results.objection = widened(results.objection, table.width, VACANT)
        results.selected = widened(results.selected, table.width)
        results.avoided = widened(results.avoided, table.width)
        results.lasting = widened(results.lasting, table.width)
        for column in np.flatnonzero(table.node_stamp > results.tick).tolist():
            node = table.nodes[column]
            results.objection[column] = node.objection(constraints) if node else VACANT
            results.selected[column] = node is not None and constraints.selects(node.all_labels)
            results.avoided[column] = node is not None and not constraints.tolerates(
                node.taints, TaintEffect.PREFER_NO_SCHEDULE
            )
            results.lasting[column] = node is not None and not constraints.objection(
                node.all_labels, node.lasting_taints, node.gpu_model
            )
        results.tick = table.node_tick
        return results

    def domains(self, label: str) -> Ints:
        """Each node's value of a label, numbered from 1. 0 is a node without the label."""
        return self._domains(label, self._table.node_tick)

    def _number_domains(self, label: str, _node_tick: int) -> Ints:
        values = [node and node.all_labels.get(label) for node in self._table.nodes]
        numbers = {value: number for number, value in enumerate(dict.fromkeys([None, *values]))}
        return np.array([numbers[value] for value in values], np.int64)
