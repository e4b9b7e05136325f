"""Sorts nodes into the few kinds that a summary can tell apart: by taints, GPU model and some labels."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from orbit_api.model.node import Node
from orbit_api.model.reports import ANY_OTHER_LABEL, NodeClass
from orbit_api.primitives import limits
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import Taint, barring

# Every kind needs shapes of its own, so in a large cluster labels may make only this many.
_KINDS_BY_LABELS = 16
_FIRST_KEYS = ("kubernetes.io/os", "kubernetes.io/arch", "topology.kubernetes.io/zone")
_OMITTED_KEYS = 16
# After more than one change per this many nodes, other labels might be the best to report.
_NODES_FOR_EACH_CHANGE = 100


class NodeKind(NamedTuple):
    labels: Labels
    taints: tuple[Taint, ...]
    gpu_model: str

    @property
    def node_class(self) -> NodeClass:
        return NodeClass(labels=self.labels, taints=self.taints)


class Classification:
    def __init__(self, kinds: dict[str, NodeKind], told_labels: set[str], all_labels: set[str]) -> None:
        self.kinds = kinds  # By node name. A node is left out if its kind is too rare to report.
        omitted = tuple(sorted(all_labels - told_labels))
        self.omitted_labels = omitted if len(omitted) <= _OMITTED_KEYS else (ANY_OTHER_LABEL,)
        self._told_labels = told_labels
        self._all_labels = all_labels
        self._known = set(kinds.values())
        self._changes_left = len(kinds) // _NODES_FOR_EACH_CHANGE

    def follow(self, name: str, node: Node | None) -> bool:
        """Records that a node changed or was removed. Returns False if its kind is new, or many nodes have changed."""
        self._changes_left -= 1
        self.kinds.pop(name, None)
        if node:
            kind = self.kinds[name] = _Traits.of(node).kind(self._told_labels)
            if kind not in self._known or not node.all_labels.keys() <= self._all_labels:
                return False
        return self._changes_left >= 0


class _Traits(NamedTuple):
    taints: tuple[Taint, ...]
    gpu_model: str
    labels: Labels

    @classmethod
    def of(cls, node: Node) -> "_Traits":
        return cls(barring(node.taints), node.gpu_model, node.all_labels)

    def kind(self, keys: set[str]) -> NodeKind:
        return NodeKind(self.with_only(keys).labels, self.taints, self.gpu_model)

    def with_only(self, keys: set[str]) -> "_Traits":
        return self._replace(labels=Labels({key: value for key, value in self.labels.items() if key in keys}))


def classify_nodes(nodes: Sequence[Node], most_kinds: int, label_bytes: int) -> Classification:
    traits = {node.name: _Traits.of(node) for node in nodes}
    commonest = dict(Counter(each[:2] for each in traits.values()).most_common(most_kinds))
    traits = {name: each for name, each in traits.items() if each[:2] in commonest}
    if len(nodes) > most_kinds:
        most_kinds = max(len(commonest), min(_KINDS_BY_LABELS, most_kinds))

    values: dict[str, set[str]] = {}
    for each in traits.values():
        for key, value in each.labels.items():
            values.setdefault(key, set()).add(value)
    few_valued = {key for key in values if len(values[key]) <= most_kinds}
    traits = {name: each.with_only(few_valued) for name, each in traits.items()}
    candidates = sorted(few_valued, key=lambda key: (key not in _FIRST_KEYS, len(values[key]), key))
    distinct = list(dict.fromkeys(traits.values()))
    told = _choose_keys(distinct, candidates[: limits.LABELS], most_kinds, label_bytes)

    kinds = {each: each.kind(told) for each in distinct}
    return Classification({name: kinds[each] for name, each in traits.items()}, told, set(values))


def _choose_keys(distinct: list[_Traits], candidates: list[str], most_kinds: int, most_bytes: int) -> set[str]:
    """Takes each key in turn, unless it would make too many kinds or too many bytes."""
    told: set[str] = set()
    numbers: dict[object, int] = {}
    kind_of = [numbers.setdefault(each[:2], len(numbers)) for each in distinct]
    bytes_of = [0] * len(distinct)
    for key in candidates:
        numbers = {}
        labels = [each.labels.get(key) for each in distinct]
        kinds = [numbers.setdefault(pair, len(numbers)) for pair in zip(kind_of, labels, strict=True)]
        sizes = [
            size if value is None else size + len(key) + len(value) + 8
            for size, value in zip(bytes_of, labels, strict=True)
        ]
        if len(numbers) <= most_kinds and sum(dict(zip(kinds, sizes, strict=True)).values()) <= most_bytes:
            told.add(key)
            kind_of, bytes_of = kinds, sizes
    return told
