"""The nodes that a cluster's autoscaler could add, as its operator describes them in a file."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orbit_api.client.files.documents import read_documents
from orbit_api.client.files.text import read_text
from orbit_api.client.files.validation import validated
from orbit_api.model.node import Node
from orbit_api.model.reports import Pool
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_name, check_range, check_size, check_unique
from orbit_api.primitives.errors import InvalidInput, at
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import HOSTNAME, Constraints, Taint, barring
from orbit_api.rules.resources import Resources

Waiting = Mapping[tuple[Resources, Constraints], int]  # How many pods have these needs, their slot included.


@dataclass(frozen=True, kw_only=True)
class NodePool:
    """A pool's nodes are those with all of its `labels`. `allocatable` is what a new node would have for work."""

    name: str
    max_nodes: int
    allocatable: Resources
    labels: Labels
    taints: tuple[Taint, ...] = ()
    gpu_model: str = ""

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        check_range(self.max_nodes, 0, limits.NODES, "max_nodes")
        if not self.labels:
            raise InvalidInput("must not be empty: they tell the pool's nodes from others", "labels")
        with at("allocatable"):
            self.new_node()

    def new_node(self) -> Node:
        return Node(
            name=self.name, capacity=self.allocatable, labels=self.labels, taints=self.taints, gpu_model=self.gpu_model
        )


@dataclass(frozen=True)
class _PoolsFile:
    pools: tuple[NodePool, ...]

    def __post_init__(self) -> None:
        check_size(self.pools, limits.POOLS, "pools")
        check_unique((each.name for each in self.pools), "pools")


def read_pools(path: Path) -> tuple[NodePool, ...]:
    documents = list(read_documents(read_text(path), str(path)))
    if len(documents) != 1:
        raise InvalidInput("must be one YAML document, with a list of `pools`", source=str(path))
    with documents[0].locating():
        return validated(_PoolsFile, documents[0].value).pools


def left_to_add(pools: Sequence[NodePool], nodes: Sequence[Node], waiting: Waiting) -> Iterator[Pool]:
    """The nodes that each pool could still add, after the pods that already wait take new nodes for each kind."""
    left = Counter(waiting)
    for pool in pools:
        new, count = pool.new_node(), pool.max_nodes - sum(pool.labels.match(node.labels) for node in nodes)
        for (needs, constraints), pods in left.items():
            each = min(new.allocatable.get(name, 0) // amount for name, amount in needs.items())
            if pods > 0 and count > 0 and each and not new.objection(constraints):
                taken = min(-(-pods // each), count)
                left[needs, constraints], count = pods - taken * each, count - taken
        if count > 0:
            yield Pool(
                name=pool.name,
                count=count,
                free=new.allocatable,
                gpu_model=pool.gpu_model,
                labels=Labels({key: value for key, value in new.all_labels.items() if key != HOSTNAME}),
                taints=barring(pool.taints),
            )
