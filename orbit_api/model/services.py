"""Services' disruption budgets, rollout status and endpoints."""

from dataclasses import dataclass

from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import Module
from orbit_api.model.reasons import Reason
from orbit_api.model.running import Portion
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_name, check_size
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.constraints import Requirement

RESTARTED_AT = "orbit/restartedAt"  # The annotation that a restart sets.


@dataclass(frozen=True, slots=True, kw_only=True)
class DisruptionBudget:
    """How many replicas of some services must stay ready, counted together. Percentages are rounded up.

    The budget covers the `mission`, or the Modules whose labels match the `selector`, or `every_service` of its team.
    With none of these, it covers the Mission that has the budget's name.
    """

    team: str = DEFAULT_TEAM
    name: str
    mission: str = ""
    selector: tuple[Requirement, ...] = ()
    every_service: bool = False
    min_available: Portion | None = None
    max_unavailable: Portion | None = None

    def __post_init__(self) -> None:
        check_name(self.team, "team")
        check_name(self.name, "name")
        check_name(self.mission or self.name, "mission")
        check_size(self.selector, limits.LABELS, "selector")
        if bool(self.mission) + bool(self.selector) + self.every_service > 1:
            raise InvalidInput("may have only one of mission, selector and every_service")
        if (self.min_available is None) == (self.max_unavailable is None):
            raise InvalidInput("must have min_available or max_unavailable, and not both")
        field = "max_unavailable" if self.min_available is None else "min_available"
        (portion := Portion(getattr(self, field))).check(field)
        if portion.endswith("%") and portion.of(100, round_up=True) > 100:
            raise InvalidInput(f"must be 100% at most, not {portion}", field)

    @property
    def only_mission(self) -> str:
        """The name of the one Mission that the budget covers. Empty if it may cover several."""
        return "" if self.selector or self.every_service else self.mission or self.name

    def covers(self, mission: str, module: Module) -> bool:
        is_selected = all(each.met_by(module.labels) for each in self.selector)
        return is_selected and not module.is_job and self.only_mission in ("", mission)

    @property
    def least_count(self) -> int:
        """`min_available` if it is a count, or else 0, since any other budget shrinks with its services."""
        return int(self.min_available) if self.min_available and self.min_available.isdecimal() else 0

    def least_ready(self, replicas: int) -> int:
        if self.min_available is not None:
            return min(Portion(self.min_available).of(replicas, round_up=True), replicas)
        return max(replicas - Portion(self.max_unavailable).of(replicas, round_up=True), 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class DisruptionStatus:
    """A DisruptionBudget covers `replicas` replicas, of which `available` are available and `least` must be."""

    team: str
    name: str
    replicas: int = 0
    available: int = 0
    least: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class ServiceVersion:
    """What a service ran until `replaced_s`, in seconds since 1970. `replaced_s` is 0 for the current version."""

    number: int
    modules: tuple[Module, ...]
    user: str = ""
    replaced_s: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class RolloutStatus:
    """The rollout status of one Module. `available` counts only `updated` capsules, and `old` ones are yet to stop.

    `waiting_for` is empty once the rollout is complete. `has_failed` means no progress within the progress deadline.
    """

    module: str
    version: int = 0
    replicas: int = 0
    updated: int = 0
    available: int = 0
    old: int = 0
    waiting_for: str = ""
    has_failed: bool = False
    waiting_code: Reason = Reason.UNSPECIFIED


@dataclass(frozen=True, slots=True, kw_only=True, order=True)
class ServiceEndpoint:
    """One port of a capsule that is ready."""

    team: str
    mission: str
    module: str
    port_name: str
    capsule: str
    node: str
    host: str
    port: int

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
