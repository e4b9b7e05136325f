"""Chooses which labels a label table includes, and finds the labels that other labels determine."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orbit_api.model.node import Node
from orbit_api.model.reports import ANY_OTHER_LABEL
from orbit_api.primitives import limits
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import HOSTNAME, Taint, barring
from orbit_api.rules.label_table import Column
from orbit_api.rules.room_arrays import Ints

# The keys that work most often selects on. They rank after any keys that the operator named.
_USUAL_KEYS = (
    *("kubernetes.io/os", "kubernetes.io/arch", "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type"),
    *("karpenter.sh/capacity-type", "karpenter.sh/nodepool", "eks.amazonaws.com/capacityType"),
    *("eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool", "cloud.google.com/gke-spot"),
)
_OMITTED_CHARACTERS = 4096


class Traits(NamedTuple):
    """Everything that a question can ask of a node, except its name and its room."""

    labels: Labels
    taints: tuple[Taint, ...]
    gpu_model: str

    @classmethod
    def of(cls, node: Node) -> "Traits":
        labels = Labels({key: value for key, value in node.all_labels.items() if key != HOSTNAME})
        return cls(labels, barring(node.taints), node.gpu_model)


class Choice(NamedTuple):
    """`classes` has a number for each node. Nodes that the included labels do not distinguish share a number."""

    classes: Ints
    follows: dict[str, str]  # For each included key: the key that determines it, or "".
    omitted: tuple[str, ...]


class NodeColumns:
    """Each column has a code for each node."""

    def __init__(self, nodes: Sequence[Node], traits: Sequence[Traits], kept: Sequence[str]) -> None:
        kinds = column_of(traits)

        def by_node(values: Iterable[Hashable]) -> Column:
            column = column_of(values)
            return Column(column.values, column.codes[kinds.codes])

        self.taints = by_node(each.taints for each in kinds.values)
        self.gpu_model = by_node(each.gpu_model for each in kinds.values)
        self._keys = {HOSTNAME, *(key for each in kinds.values for key in each.labels)}
        self._kept = [key for key in kept if key in self._keys]
        keys = sorted(self._keys - {HOSTNAME}, key=lambda key: (key not in kept, key not in _USUAL_KEYS, key))
        self.labels = {key: by_node(each.labels.get(key) for each in kinds.values) for key in keys[: 2 * limits.LABELS]}
        self.labels[HOSTNAME] = column_of(node.all_labels[HOSTNAME] for node in nodes)
        self._choices: dict[tuple[int, int], Choice] = {}

    def choice(self, most_classes: int, most_characters: int) -> Choice:
        """Includes each label in turn, unless it makes too many classes or is too long. Kept labels are always in."""
        if (bounds := (most_classes, most_characters)) not in self._choices:
            self._choices[bounds] = self._choose(most_classes, most_characters)
        return self._choices[bounds]

    def _choose(self, most_classes: int, characters_left: int) -> Choice:
        classes, told = _refined(self.taints.codes.astype(np.int64), self.gpu_model), []
        by_worth = sorted(self.labels, key=lambda key: (key not in _USUAL_KEYS, len(self.labels[key].values), key))
        for key in dict.fromkeys([*self._kept, *by_worth]):
            column = self.labels[key]
            if len(column.values) > most_classes and key not in self._kept:
                continue
            finer, length = _refined(classes, column), len(key) + sum(len(each or "") + 3 for each in column.values)
            is_affordable = finer.max() < max(most_classes, classes.max() + 1) and length <= characters_left
            if is_affordable or key in self._kept:
                classes, characters_left = finer, characters_left - length
                told.append(key)
        omitted = tuple(sorted(self._keys - set(told)))
        is_listed = sum(map(len, omitted)) <= min(_OMITTED_CHARACTERS, max(characters_left, 0) + 256)
        return Choice(classes, self._followed(told, classes), omitted if is_listed else (ANY_OTHER_LABEL,))

    def _followed(self, told: list[str], classes: Ints) -> dict[str, str]:
        samples = np.unique(classes, return_index=True)[1]
        follows: dict[str, str] = {}
        leaders: list[str] = []
        for key in sorted(told, key=lambda key: -len(self.labels[key].values)):
            own = self.labels[key].codes[samples]
            follows[key] = next((each for each in leaders if _decides(self.labels[each].codes[samples], own)), "")
            if not follows[key] and 2 * len(self.labels[key].values) <= len(samples):
                leaders.insert(0, key)
        return follows


def column_of(values: Iterable[Hashable]) -> Column:
    numbers: dict[Hashable, int] = {}
    codes = np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)
    return Column(list(numbers), codes)


def _refined(classes: Ints, column: Column) -> Ints:
    return np.unique(classes * len(column.values) + column.codes, return_inverse=True)[1]


def _decides(leader: NDArray[Any], follower: NDArray[Any]) -> bool:
    """Whether nodes with the same code in `leader` also have the same code in `follower`."""
    by_code = np.zeros(int(leader.max()) + 1, np.int64)
    by_code[leader] = follower
    return bool((by_code[leader] == follower).all())
