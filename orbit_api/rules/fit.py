"""The one rule for "it fits".

`comparisons` states it. The ledger and the plane apply it to a `Room`, one node at a time, and the
scheduler applies it to arrays of all nodes at once.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.constraints import Constraints
from orbit_api.rules.resources import DEVICE_MILLI, GPU, PODS, Resources

N_co = TypeVar("N_co", covariant=True)
N = TypeVar("N")


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """What one capsule needs on a node: `gpu_share` thousandths on each of `gpu_count` devices, and so on.

    `demand_of` caches its results, so a Demand is compared by identity, which makes it a fast cache key.
    """

    amounts: Resources
    gpu_count: int
    gpu_share: int
    constraints: Constraints

    @property
    def is_gpu_share(self) -> bool:
        return 0 < self.gpu_share < DEVICE_MILLI

    @property
    def is_weightless(self) -> bool:
        """Whether the demand is for a pod slot and nothing else."""
        return len(self.amounts) == 1


@bounded_cache(8192)
def demand_of(requests: Resources, constraints: Constraints) -> Demand:
    if PODS in requests:
        raise InvalidInput("cannot be asked for; each replica takes one slot", PODS)
    gpu_milli = requests.get(GPU, 0)
    count = (constraints.gpu_devices or -(-gpu_milli // DEVICE_MILLI)) if gpu_milli else 0
    share, rest = divmod(gpu_milli, count or 1)
    asked = Resources.describe(GPU, gpu_milli)
    if not constraints.gpu_devices and count > 1 and gpu_milli % DEVICE_MILLI:
        raise InvalidInput(f"{asked} is neither whole devices nor a share of one", GPU)
    if rest or share > DEVICE_MILLI:
        raise InvalidInput(f"{asked} does not split evenly over {count} devices", GPU)
    if count > limits.GPUS_PER_NODE:
        raise InvalidInput(f"{asked} is more than the {limits.GPUS_PER_NODE} devices a node may have", GPU)
    return Demand(Resources.total([requests, {PODS: 1}]), count, share, constraints)


class Space(Protocol[N_co]):
    """Free room, of one node or of many."""

    def free_of(self, resource: str) -> N_co: ...

    def idle_gpu_milli(self) -> N_co:
        """The thousandths on devices that hold nothing."""

    def shared_gpu_milli(self, devices: int) -> N_co:
        """The most that can be taken in equal shares from this many devices."""


def comparisons(space: Space[N], demand: Demand) -> Iterator[tuple[str, int, N]]:
    """Yields (resource, needed, available). A demand fits if no resource needs more than is available."""
    for resource, needed in demand.amounts.items():
        if resource != GPU or not demand.gpu_count:
            yield resource, needed, space.free_of(resource)
        elif demand.gpu_share == DEVICE_MILLI:
            yield resource, needed, space.idle_gpu_milli()
        else:
            yield resource, needed, space.shared_gpu_milli(demand.gpu_count)


class Room(NamedTuple):
    """What is free on one node: in total, and in thousandths on each GPU device."""

    free: Resources
    gpus: tuple[int, ...] = ()

    @classmethod
    def of(cls, free: Resources) -> "Room":
        """A Room whose GPU total is split into whole devices and one partial device."""
        whole, rest = divmod(free.get(GPU, 0), DEVICE_MILLI)
        return cls(free, (DEVICE_MILLI,) * whole + ((rest,) if rest else ()))

    def free_of(self, resource: str) -> int:
        return self.free.get(resource, 0)

    def idle_gpu_milli(self) -> int:
        return self.gpus.count(DEVICE_MILLI) * DEVICE_MILLI

    def shared_gpu_milli(self, devices: int) -> int:
        return sorted(self.gpus)[-devices] * devices if devices <= len(self.gpus) else 0

    def fits(self, demand: Demand) -> bool:
        for _, needed, available in comparisons(self, demand):  # noqa: SIM110 (twice as fast as all())
            if needed > available:
                return False
        return True

    def copies(self, demand: Demand) -> int:
        """How many capsules of this demand fit together."""
        most = min([self.free.get(resource, 0) // needed for resource, needed in demand.amounts.items()])
        if demand.gpu_count and most:
            # A capsule takes each share from a different device, so the emptiest devices may have slots left over.
            slots = sorted(free // demand.gpu_share for free in self.gpus)
            for devices in range(demand.gpu_count, 0, -1):
                most = min(most, sum(slots) // devices)
                del slots[-1:]
        return most

    def pick_gpus(self, demand: Demand, least_free_milli: int = 0) -> tuple[int, ...]:
        """The fullest devices that can take the demand's share and have `least_free_milli` free."""
        least = max(demand.gpu_share, least_free_milli)
        able = sorted((free, device) for device, free in enumerate(self.gpus) if free >= least)
        return tuple(sorted(device for _, device in able[: demand.gpu_count]))

    def holds_on(self, demand: Demand, gpus: Sequence[int]) -> bool:
        """Whether the demand fits with its shares on exactly these devices."""
        return (
            self.fits(demand)
            and len(gpus) == len(set(gpus)) == demand.gpu_count
            and (not gpus or all(0 <= n < len(self.gpus) and self.gpus[n] >= demand.gpu_share for n in gpus))
        )

    @bounded_cache(4096, lambda room, requests, *_: limits.NAME_LENGTH * (len(room.free) + len(requests)))
    def take(self, requests: Resources, gpus: tuple[int, ...], times: int = 1) -> "Room":
        """The room that is left after `times` capsules take these requests, on these devices, and their pod slots."""
        free = dict(self.free)
        free[PODS] = free.get(PODS, 0) - times
        for resource, amount in requests.items():
            if resource != PODS:
                free[resource] = free.get(resource, 0) - amount * times
        if not gpus:
            return Room(Resources(free), self.gpus)
        devices = list(self.gpus)
        for device in gpus:
            devices[device] -= requests[GPU] // len(gpus) * times
        return Room(Resources(free), tuple(devices))

    def take_all(self, capsules: Iterable[tuple[Resources, tuple[int, ...]]]) -> "Room":
        """As `take`, for the requests and devices of many capsules."""
        free, devices = dict(self.free), list(self.gpus)
        for requests, gpus in capsules:
            free[PODS] = free.get(PODS, 0) - 1
            for resource, amount in requests.items():
                free[resource] = free.get(resource, 0) - amount
            for device in gpus:
                devices[device] -= requests[GPU] // len(gpus)
        return Room(Resources(free), tuple(devices))

    def give_back(self, requests: Resources, gpus: tuple[int, ...]) -> "Room":
        return self.take(requests, gpus, -1)
