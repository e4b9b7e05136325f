"""The kinds of node in one summary, by labels, taints and GPU model, and which kinds work may use."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from orbit_api.model.hints import Need
from orbit_api.model.reports import ANY_OTHER_LABEL, NodeClass
from orbit_api.rules.constraints import HOSTNAME, Constraints, Operator, Requirement, Taint, TaintEffect
from orbit_api.rules.label_table import Column, LabelTable
from orbit_api.rules.room_arrays import Ints, Mask

_MOST_CONSTRAINTS = 32


class NodeKind(NamedTuple):
    node_class: NodeClass
    gpu_model: str
    is_unstarted: bool = False  # Its nodes are those that an autoscaler could add.


class NodeKinds:
    """Kinds are numbered: first the rows of the label table, if there is one, and then the `listed` kinds."""

    def __init__(
        self, label_table: LabelTable | None, listed: Sequence[NodeKind], omitted_labels: Sequence[str]
    ) -> None:
        self._label_table = label_table
        self._listed = listed
        self._omitted = omitted_labels
        self.first_listed = label_table.rows if label_table else 0
        self._count = self.first_listed + len(listed)
        self._allowed: dict[tuple[Constraints, bool], Mask] = {}

    def allowed(self, constraints: Constraints, *, grown: bool) -> Mask:
        """The kinds that meet the constraints.

        Cached, because questions differ far more in size than in constraints.
        """
        if (allowed := self._allowed.get((constraints, grown))) is None:
            if len(self._allowed) == _MOST_CONSTRAINTS:
                self._allowed.clear()
            allowed = self.selected(constraints, grown=grown) & self._tolerated(constraints)
            if models := constraints.gpu_models:
                allowed &= _where(self._column("gpu_model", lambda kind: kind.gpu_model), models.__contains__)
            self._allowed[constraints, grown] = allowed
        return allowed

    def selected(self, constraints: Constraints, *, grown: bool) -> Mask:
        """The kinds whose labels match. Unstarted kinds are included only with `grown`."""
        selected = np.ones(self._count, bool)
        if not grown:
            selected[self.first_listed :] = [not kind.is_unstarted for kind in self._listed]
        for key, value in constraints.node_selector.items():
            selected &= self._meeting(Requirement(key, Operator.IN, (value,)))
        if constraints.node_affinity:
            terms = [term.requirements for term in constraints.node_affinity if term.requirements]
            selected &= np.logical_or.reduce([np.logical_and.reduce(list(map(self._meeting, t))) for t in terms])
        return selected

    def domains(self, key: str) -> Ints:
        """Numbers each kind by its value of the label, from 1. A kind without the label has 0."""
        column, numbers = self._label(key), dict[str | None, int]({None: 0})
        domains: Ints = np.array([numbers.setdefault(each, len(numbers)) for each in column.values])[column.codes]
        return domains

    def untold_labels(self, part: Need) -> list[str]:
        """The labels that the part depends on and the summary omits. Spreading over nodes needs no label."""
        keys = [*part.node_selector, *(each.key for term in part.node_affinity for each in term.requirements)]
        keys += [each.key for each in part.spread if each.required and each.key != HOSTNAME]
        is_partial = (
            self._label_table and self._label_table.partial
        )  # The nodes that a partial table omits might have any label.
        return keys if is_partial else list(filter(self.is_untold, keys))

    def is_untold(self, key: str) -> bool:
        if ANY_OTHER_LABEL not in self._omitted:
            return key in self._omitted
        if self._label_table:
            return key not in self._label_table.labels
        return not any(key in kind.node_class.labels for kind in self._listed if not kind.is_unstarted)

    def barring_taint(self, constraints: Constraints, kind: int) -> Taint | None:
        taints = self._taints()
        return next((each for each in taints.values[taints.codes[kind]] if not _tolerates(constraints, (each,))), None)

    def pools_without(self, key: str) -> Mask:
        """The unstarted kinds that do not list the label. Their nodes may still get it, with any value."""
        return self._of_listed([kind.is_unstarted and key not in kind.node_class.labels for kind in self._listed])

    def _meeting(self, requirement: Requirement) -> Mask:
        """The kinds that are known to meet a requirement. A label that is omitted counts as not meeting it."""
        met = _where_met(self._label(key := requirement.key), requirement) & ~self.pools_without(key)
        if self.is_untold(key):
            met &= self._of_listed([kind.is_unstarted for kind in self._listed])
        return met

    def _of_listed(self, holds: list[bool]) -> Mask:
        return np.append(np.zeros(self.first_listed, bool), np.array(holds, bool))

    def _tolerated(self, constraints: Constraints) -> Mask:
        return _where(self._taints(), lambda taints: not taints or _tolerates(constraints, taints))

    def _taints(self) -> Column:
        return self._column("taints", lambda kind: kind.node_class.taints)

    def _column(self, name: str, of_listed: Callable[[NodeKind], object]) -> Column:
        return self._joined(getattr(self._label_table, name, None), list(map(of_listed, self._listed)))

    def _label(self, key: str) -> Column:
        counted = None
        if self._label_table:
            counted = self._label_table.label(key) or Column([None], np.zeros(self.first_listed, np.int64))
        return self._joined(counted, [kind.node_class.labels.get(key) for kind in self._listed])

    def _joined(self, counted: Column | None, listed: list[Any]) -> Column:
        if counted is None:
            return Column(listed, np.arange(len(listed)))
        return Column(counted.values + listed, np.append(counted.codes, np.arange(len(listed)) + len(counted.values)))


def _where(column: Column, holds: Callable[[Any], bool]) -> Mask:
    where: Mask = np.fromiter(map(holds, column.values), bool, len(column.values))[column.codes]
    return where


def _where_met(column: Column, requirement: Requirement) -> Mask:
    """A label may have a different value on each node, so the common operators use a set lookup."""
    match requirement.operator:
        case Operator.IN | Operator.EQUAL:
            return _where(column, set(requirement.values).__contains__)
        case Operator.NOT_IN:
            return ~_where(column, set(requirement.values).__contains__)
    return _where(column, lambda value: requirement.met_by({} if value is None else {requirement.key: value}))


def _tolerates(constraints: Constraints, taints: tuple[Taint, ...]) -> bool:
    return constraints.tolerates(taints, TaintEffect.NO_SCHEDULE, TaintEffect.NO_EXECUTE)
