"""What operators set for teams: quotas, fair shares, limit ranges and priority classes."""

from dataclasses import dataclass

from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import LOWEST_PRIORITY
from orbit_api.primitives.checks import check_name, check_range
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.limits import DURATION_S, MIB
from orbit_api.rules.quota import REQUESTS, QuotaAmounts
from orbit_api.rules.resources import LIMITS, MEMORY, Resources, Unit

DEFAULT_NAME = "default"
BUILT_IN_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
HIGHEST_OWN_PRIORITY = 1_000_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Quota:
    """A team's hard limit in one Constellation. A team may have several Quotas, and all of them apply."""

    team: str = DEFAULT_TEAM
    name: str = DEFAULT_NAME
    hard: QuotaAmounts

    def __post_init__(self) -> None:
        check_name(self.team, "team")
        check_name(self.name, "name")


class Ratios(Resources):
    """Plain numbers by resource, kept in thousandths."""

    __slots__ = ()

    @classmethod
    def unit(cls, name: str) -> Unit:
        return Unit.MILLI


def _check_rising(*steps: tuple[str, Resources]) -> None:
    for position, (lower_name, lower) in enumerate(steps):
        for upper_name, upper in steps[position + 1 :]:
            for name, amount in lower.items():
                if amount > upper.get(name, amount):
                    low, high = lower.spelled()[name], upper.spelled()[name]
                    raise InvalidInput(f"the {lower_name} of {name}, {low}, is above the {upper_name}, {high}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Bounds:
    min: Resources = Resources()
    max: Resources = Resources()
    max_ratio: Ratios = Ratios()

    def __post_init__(self) -> None:
        _check_rising(("min", self.min), ("max", self.max))
        for name, ratio_milli in self.max_ratio.items():
            if ratio_milli < 1000:
                raise InvalidInput("must be at least 1", "max_ratio", name)


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitRange:
    """Defaults for a team's Payloads, and bounds on each Payload and each capsule. Time limits are for its jobs."""

    team: str = DEFAULT_TEAM
    name: str = DEFAULT_NAME
    default_requests: Resources = Resources()
    default_limits: Resources = Resources()
    payload: Bounds = Bounds()
    capsule: Bounds = Bounds()
    default_time_limit_s: float = 0.0
    max_time_limit_s: float = 0.0

    def __post_init__(self) -> None:
        check_name(self.team, "team")
        check_name(self.name, "name")
        _check_rising(
            ("min", self.payload.min),
            ("default request", self.default_requests),
            ("default limit", self.default_limits),
            ("max", self.payload.max),
        )
        check_range(self.max_time_limit_s, 0, DURATION_S, "max_time_limit_s")
        check_range(self.default_time_limit_s, 0, self.max_time_limit_s or DURATION_S, "default_time_limit_s")

    @property
    def has_time_limits(self) -> bool:
        return bool(self.default_time_limit_s or self.max_time_limit_s)

    @property
    def has_only_time_limits(self) -> bool:
        amounts = self.default_requests, self.default_limits, self.payload, self.capsule
        return self.has_time_limits and amounts == ({}, {}, Bounds(), Bounds())


@dataclass(frozen=True, slots=True, kw_only=True)
class FairShare:
    """A team's share of a Constellation that is full. A team without a FairShare has a weight of 1.

    weight: the team's share is this weight divided by the total weight of all teams that have work.
    guaranteed: what the team may always run, by preempting work that other teams run beyond their guarantees.
    most: the most that the team may run at once. Further work waits, whereas a Quota would refuse it.
    most_per_user: the same limit for each of the team's users.
    """

    team: str = DEFAULT_TEAM
    name: str = DEFAULT_NAME
    weight: float = 1.0
    guaranteed: Resources = Resources()
    most: Resources = Resources()
    most_per_user: Resources = Resources()

    def __post_init__(self) -> None:
        check_name(self.team, "team")
        check_name(self.name, "name")
        check_range(self.weight, 0.001, 1_000_000, "weight")
        _check_rising(("guaranteed amount", self.guaranteed), ("most", self.most))
        for field, amounts in (
            ("guaranteed", self.guaranteed),
            ("most", self.most),
            ("most_per_user", self.most_per_user),
        ):
            if 0 < (size := amounts.get(MEMORY, 0)) < MIB:
                raise InvalidInput(f"{size} is in bytes; did you mean {size}Mi?", field, MEMORY)
            for name in amounts:
                if name.startswith((REQUESTS, LIMITS)):
                    raise InvalidInput(f"counts requests, so write {name.partition('.')[2]}", field, name)


@dataclass(frozen=True, slots=True, kw_only=True)
class PriorityClass:
    name: str
    value: int
    global_default: bool = False
    preempts: bool = True

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        if self.name not in BUILT_IN_PRIORITIES:
            check_range(self.value, LOWEST_PRIORITY, HIGHEST_OWN_PRIORITY, "value")
        elif self.value != BUILT_IN_PRIORITIES[self.name]:
            raise InvalidInput(f"{self.name} is built in, as {BUILT_IN_PRIORITIES[self.name]}", "value")
