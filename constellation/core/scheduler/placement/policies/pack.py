"""The fragmentation-aware policy: place each capsule where it wastes the least room for future capsules.

The worth of a node's free room is how much of it the work seen so far could use. For each shape of work,
the worth is a blend of

- its reach: the free GPU on devices that the shape could use, if one copy fits at all. This is the
  complement of the fragmentation measure in Weng et al., "Beware of Fragmentation" (USENIX ATC 2023);
- its fill: the GPU that copies of the shape would take before anything ran out, which detects a node about
  to strand GPUs for lack of CPU or memory;
- the same fill in all other resources. That is the whole measure in a cluster without GPUs.

The cost of a node, and of a device on it, is the worth that the capsule would take away. Where thousands of unlike
nodes have room, only a sample is appraised, and the rest are a last resort.
"""

import numpy as np

from constellation.core.scheduler.placement.node_table import Floats, NodeSlice, NodeTable
from constellation.core.scheduler.placement.policies.scoring import BestFit, Scores
from constellation.core.scheduler.placement.policies.workload_mix import SeenShape, WorkloadMix
from orbit_api.rules.fit import Demand
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, PODS
from orbit_api.rules.room_arrays import Ints

_SHAPES = 96
_REACH = 0.6
_PART_COPY = 0.5  # The weight of a partial copy. It counts because a smaller shape may use the room.
_BESIDE_GPUS = 0.05  # The weight of other resources in a cluster with GPUs.
_TIE_BREAK = 0.001
_UNLIMITED = 1e9
_MOST_APPRAISED = 1500
_UNAPPRAISED_COST = 500.0


class Pack(BestFit):
    def __init__(self) -> None:
        self._mix = WorkloadMix()
        self._appraisal: tuple[tuple[int, int, int], _Appraisal] | None = None

    def learn(self, demand: Demand, count: int = 1) -> None:
        if not demand.is_weightless:
            self._mix.add(demand, count)
            self.revision = self._mix.edition

    def batch_order(self, demand: Demand, table: NodeTable) -> float:
        """Orders the largest first, while there is still a choice of nodes. Identical demands stay together."""
        return -table.size_of(demand) - demand.amounts.get(CPU, 0) / table.largest.get(CPU, 1) * 1e-9

    def score(self, nodes: NodeSlice, demand: Demand) -> Scores:
        tightness = super().score(nodes, demand)
        if not self.revision:
            return tightness
        table = nodes.table
        basis = self.revision, table.generation, len(table.models)
        if self._appraisal is None or self._appraisal[0] != basis:
            self._appraisal = basis, _Appraisal(self._mix.commonest(_SHAPES), table)
        appraisal = self._appraisal[1]
        if (count := len(tightness.costs)) <= _MOST_APPRAISED:
            losses, least_free_milli = appraisal.losses(nodes, demand)
        else:
            losses, least_free_milli, sample = np.full(count, _UNAPPRAISED_COST), nodes.zeros(), _sample(nodes)
            losses[sample], least_free_milli[sample] = appraisal.losses(nodes.part(sample), demand)
        return Scores(losses + _TIE_BREAK * appraisal.others_weight * tightness.costs, least_free_milli)


def _sample(nodes: NodeSlice) -> Ints:
    """Samples empty and used nodes separately and evenly, because one empty node represents thousands."""
    empty = nodes.free_of(PODS) == nodes.allocatable_of(PODS)
    groups = empty.nonzero()[0], (~empty).nonzero()[0]
    return np.concatenate([group[:: 1 + 2 * len(group) // _MOST_APPRAISED] for group in groups])


class _Appraisal:
    """Computes the worth of free room for one workload mix, in arrays whose last axis is the shape."""

    def __init__(self, shapes: list[SeenShape], table: NodeTable) -> None:
        self._names = sorted({name for shape in shapes for name in shape.mean_amounts})
        needs = np.array([[shape.mean_amounts.get(name, 0) for shape in shapes] for name in self._names])
        self._per_unit = 1 / np.maximum(needs, 1 / _UNLIMITED**2)
        self._allowed = np.array(
            [[not shape.key.gpu_models or model in shape.key.gpu_models for shape in shapes] for model in table.models]
        )

        # Indexed by a device's free thousandths: how many copies of each shape the device holds, and the shape's reach.
        shares = np.array([shape.key.gpu_share for shape in shapes])
        counts = np.array([shape.key.gpu_count for shape in shapes])
        free = np.arange(DEVICE_MILLI + 1)[:, None]
        self._slots = np.where(shares, free // np.maximum(shares, 1) / np.maximum(counts, 1) + 1e-9, _UNLIMITED)
        self._reach = np.where((shares > 0) & (free >= shares), free / DEVICE_MILLI, 0)

        # Small shapes get extra weight, because only they can use the last of a node's room.
        gpus = shares * counts / DEVICE_MILLI
        weights = np.array([shape.weight for shape in shapes]) / np.sqrt(np.where(gpus, gpus, 1))
        weights /= weights.sum()
        sizes = np.array([0 if name == PODS else 1 / table.largest.get(name, np.inf) for name in self._names]) @ needs
        self.others_weight = _BESIDE_GPUS if GPU in table.largest and gpus.any() else 1.0
        fill = weights * (1 - _REACH) * gpus
        self._reach_worth = weights * _REACH
        self._part_copy_worth = fill * _PART_COPY
        self._whole_copy_worth = fill * (1 - _PART_COPY) + weights * sizes * self.others_weight

    def losses(self, nodes: NodeSlice, demand: Demand) -> tuple[Floats, Ints]:
        """Returns, per node, the least worth lost by placing the demand, and the free amount of the device to use."""
        devices = nodes.gpus()
        free = np.array([nodes.free_of(name) for name in self._names], np.float64)
        allowed = self._allowed[nodes.table.model[nodes.columns]]
        slots, reach = self._slots[devices].sum(axis=0), self._reach[devices].sum(axis=0)
        before = self._worth(free, slots, reach, allowed)
        free -= np.array([demand.amounts.get(name, 0) for name in self._names])[:, None]

        count, share = demand.gpu_count, demand.gpu_share
        if count != 1 or share == DEVICE_MILLI:
            slots -= count * (self._slots[share] - self._slots[0])
            after = self._worth(free, slots, reach - count * self._reach[share], allowed)
            return before - after, nodes.zeros()

        # A share of one device: try each distinct device that can take it.
        options = devices >= share
        options[1:] &= devices[1:] != devices[:-1]
        device, node = options.nonzero()
        was = devices[device, node]
        slots = slots[node] - self._slots[was] + self._slots[was - share]
        reach = reach[node] - self._reach[was] + self._reach[was - share]
        losses = np.full(devices.shape, np.inf)
        fuller_first = was * 1e-9
        losses[device, node] = before[node] - self._worth(free[:, node], slots, reach, allowed[node]) + fuller_first
        best = losses.argmin(axis=0), np.arange(len(before))
        return losses[best], devices[best]

    def _worth(self, free: Floats, slots: Floats, reach: Floats, allowed: Floats) -> Floats:
        copies = slots
        for amounts, per_unit in zip(free, self._per_unit, strict=True):
            # The half unit stops an exact fit from rounding down, and stops a used-up resource from limiting a shape
            # that does not need it.
            copies = np.minimum(copies, (amounts[:, None] + 0.5) * per_unit)
        copies = copies * allowed
        whole = np.floor(copies)
        fill = whole @ self._whole_copy_worth + copies @ self._part_copy_worth
        worth: Floats = fill + ((whole > 0) * reach) @ self._reach_worth
        return worth
