"""The placement policy interface, and the three simple policies."""

from typing import NamedTuple

import numpy as np

from constellation.core.scheduler.placement.node_table import Floats, NodeSlice, NodeTable
from orbit_api.rules.fit import Demand
from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS
from orbit_api.rules.room_arrays import Ints


class Scores(NamedTuple):
    """One score per node. The lowest cost wins, and ties go to the first node.

    Costs must differ by less than 1,000, or they would outweigh a preference for spreading. The capsule takes the
    fullest devices that have `least_free_milli` free.
    """

    costs: Floats
    least_free_milli: Ints | int = 0


class Policy:
    """Scores nodes on which a demand is known to fit.

    A score must depend only on the demand, the node's own state and `revision`, because scores are kept
    until one of those changes, and alike nodes are scored once.
    """

    revision = 0
    fills_nodes = True  # Whether the policy tends to keep choosing a node until the node is full.

    def score(self, nodes: NodeSlice, demand: Demand) -> Scores:
        raise NotImplementedError

    def score_weightless(self, nodes: NodeSlice, demand: Demand) -> Scores:
        """Scores by capsule count, for capsules that request nothing. A packing policy would pile them on one node."""
        count = nodes.allocatable_of(PODS) - nodes.free_of(PODS)
        return Scores(count / (count + 1))

    def learn(self, demand: Demand, count: int = 1) -> None:
        """Called for the capsules that arrive, so that the policy can learn the workload."""

    def batch_order(self, demand: Demand, table: NodeTable) -> float:
        """Returns a sort key for capsules that arrived together. Lower goes first, and ties keep their order."""
        return 0


class FirstFit(Policy):
    """The first node with room, in the order in which they were added."""

    def score(self, nodes: NodeSlice, demand: Demand) -> Scores:
        return Scores(nodes.zeros().astype(np.float64))

    score_weightless = score


class BestFit(Policy):
    """The node with the least left: of CPU and GPU, or of CPU and memory in a cluster with no GPUs."""

    def score(self, nodes: NodeSlice, demand: Demand) -> Scores:
        largest = nodes.table.largest
        other = GPU if GPU in largest else MEMORY
        return Scores(nodes.free_of(CPU) / largest.get(CPU, 1) + nodes.free_of(other) / largest.get(other, 1))


class LeastUtilised(Policy):
    """The node that would be least full, on average over the resources that are asked for."""

    fills_nodes = False

    def score(self, nodes: NodeSlice, demand: Demand) -> Scores:
        left = [
            (nodes.free_of(name) - amount) / nodes.allocatable_of(name)
            for name, amount in demand.amounts.items()
            if name != PODS
        ]
        return Scores(1 - np.mean(left, axis=0))
