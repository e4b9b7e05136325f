"""The shapes of the work that a scheduler has seen, and how common each has lately been."""

import heapq
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from orbit_api.primitives.memory import bounded_cache, footprint
from orbit_api.rules.fit import Demand
from orbit_api.rules.resources import GPU

_STEPS_PER_DOUBLING = 4  # Requests that differ by less than a fifth or so count as one shape.
_MOST_SHAPES = 2048
_LARGEST_KEY_BYTES = 2048  # Work with a larger key requests so many kinds of resource that it is too rare to plan for.
_HALF_LIFE = 20_000  # In capsules.
# Nodes are rescored only if a shape's share doubles, or if this fraction of the mix changes. The first value applies
# during the first half-life, and the second afterwards.
_EARLY_DRIFT, _DRIFT = 0.01, 0.1
_NEGLIGIBLE = 0.002


class ShapeKey(NamedTuple):
    steps: tuple[tuple[str, int], ...]
    gpu_count: int
    gpu_share: int
    gpu_models: tuple[str, ...]


@dataclass(slots=True)
class SeenShape:
    key: ShapeKey
    weight: float = 0
    mean_amounts: dict[str, float] = field(default_factory=dict)  # Without GPUs, which the key holds.


class WorkloadMix:
    """`edition` increases when the mix has changed enough to be worth rescoring every node."""

    def __init__(self) -> None:
        self.edition = 0
        self._shapes: dict[ShapeKey, SeenShape] = {}
        self._seen = 0
        self._next_edition_at = 1
        self._edition_shares: dict[ShapeKey, float] = {}

    def add(self, demand: Demand, count: int = 1) -> None:
        if (key := _key(demand)) is None:
            return
        shape = self._shapes.get(key) or self._shapes.setdefault(key, SeenShape(key))
        shape.weight += count
        for name, _ in key.steps:
            mean = shape.mean_amounts.get(name, 0)
            shape.mean_amounts[name] = mean + (demand.amounts[name] - mean) * count / shape.weight

        self._seen += count
        if self._seen >= self._next_edition_at:
            self._next_edition_at = self._seen + min(self._seen, _HALF_LIFE) // 4 + 1
            self._consider_edition()
        if halvings := self._seen // _HALF_LIFE - (self._seen - count) // _HALF_LIFE:
            for each in self._shapes.values():
                each.weight /= 2**halvings
        if len(self._shapes) > _MOST_SHAPES:
            self._shapes = {each.key: each for each in self.commonest(_MOST_SHAPES // 2)}

    def commonest(self, count: int) -> list[SeenShape]:
        return heapq.nlargest(count, self._shapes.values(), key=lambda shape: shape.weight)

    def _consider_edition(self) -> None:
        total = sum(shape.weight for shape in self._shapes.values())
        shares = {key: shape.weight / total for key, shape in self._shapes.items()}
        pairs = [(self._edition_shares.get(key, 0), share) for key, share in shares.items()]
        moved = sum(max(now - was, 0) for was, now in pairs)
        drift = _DRIFT if self._seen >= _HALF_LIFE else _EARLY_DRIFT
        if moved > drift or any(now > max(2 * was, _NEGLIGIBLE) for was, now in pairs):
            self.edition += 1
            self._edition_shares = shares


@bounded_cache(4096)
def _key(demand: Demand) -> ShapeKey | None:
    if footprint(demand.amounts) + footprint(demand.constraints.gpu_models) > _LARGEST_KEY_BYTES:
        return None
    steps = tuple(
        (name, round(math.log2(n) * _STEPS_PER_DOUBLING)) for name, n in demand.amounts.items() if name != GPU
    )
    return ShapeKey(steps, demand.gpu_count, demand.gpu_share, demand.constraints.gpu_models)
