"""How long new work is likely to wait in a cluster, for choosing where to queue it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from orbit_api.primitives.checks import check_range, check_size, check_text
from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS, Resources, highest_share

UNLIMITED_S = 86400.0  # The time limit that is assumed for work that has none.
WAITED_FOR = (CPU, MEMORY, GPU, PODS)
_MOVABLE_QUEUE_WEIGHT = 0.01  # Work queued ahead of movable work mostly moves away, so the queue only breaks near ties.
_MOST_HALVINGS = 64
_LONGEST_S = 1e30


@dataclass(frozen=True, slots=True, kw_only=True)
class ResourceWait:
    """The wait for one resource, if all work ran to its time limit.

    queued_s: how long the waiting work would occupy the whole capacity.
    free_in_s: the time until running work frees the whole capacity, then half of it, a quarter, and so on.
    """

    resource: str
    queued_s: float = 0.0
    free_in_s: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        check_text(self.resource, "resource")
        check_size(self.free_in_s, _MOST_HALVINGS, "free_in_s")
        for seconds in (self.queued_s, *self.free_in_s):
            check_range(seconds, 0, _LONGEST_S)

    def for_share(self, share: float, queue_weight: float = 1.0) -> float:
        """The wait of work that asks for this share of the capacity."""
        halvings = min(max(math.floor(-math.log2(share)), 0), len(self.free_in_s) - 1)
        return queue_weight * self.queued_s + (self.free_in_s[halvings] if self.free_in_s else 0)


class Load(Protocol):
    """A summary or a status."""

    @property
    def capacity(self) -> Resources: ...

    @property
    def pending(self) -> Resources: ...

    @property
    def waits(self) -> tuple[ResourceWait, ...]: ...


def likely_wait_s(load: Load, asked: Mapping[str, int], *, movable: bool = False) -> float:
    """The likely wait of work with these total requests. If a cluster reports no waits, assumes no time limits."""
    if not load.waits:
        return UNLIMITED_S * (1 + highest_share(load.pending, load.capacity, WAITED_FOR))
    shares = {name: n / load.capacity[name] for name, n in asked.items() if n and load.capacity.get(name)}
    weight, waits = _MOVABLE_QUEUE_WEIGHT if movable else 1.0, (each for each in load.waits if each.resource in shares)
    return max((each.for_share(shares[each.resource], weight) for each in waits), default=0.0)
