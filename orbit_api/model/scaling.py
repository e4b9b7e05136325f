"""Acting on real usage: Autoscalers, and advice on requests."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Self

from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.mission import Mission, Module
from orbit_api.model.running import Portion
from orbit_api.primitives import limits as most
from orbit_api.primitives.checks import check_name, check_range, check_size, check_text
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import FrozenMap
from orbit_api.rules.resources import CPU, MEMORY, Resources


class Percents(FrozenMap[int]):
    """Whole percents by resource."""

    __slots__ = ()

    @classmethod
    def parse(cls, spelled: Mapping[str, Any]) -> Self:
        for name, value in spelled.items():
            if not re.fullmatch("[0-9]{1,6} ?%?", str(value)):
                raise InvalidInput(f"must be a whole percent, such as 60, not {quoted(value)}", name)
        return cls({name: int(str(spelled[name]).rstrip(" %")) for name in sorted(spelled)})


@dataclass(frozen=True, slots=True, kw_only=True)
class RateLimit:
    """The largest change in a period. A percentage is of the count at the period's start."""

    change: Portion
    period_s: float = 15.0

    def __post_init__(self) -> None:
        Portion(self.change).check("change")
        if not int(self.change.removesuffix("%")):
            raise InvalidInput("must be above 0; `select: Disabled` stops a direction", "change")
        check_range(self.period_s, 0.001, most.SCALING_WINDOW_S, "period_s")


class Select(StrEnum):
    MAX = "Max"
    MIN = "Min"
    DISABLED = "Disabled"


@dataclass(frozen=True, slots=True, kw_only=True)
class Pace:
    """How an Autoscaler scales in one direction. Unset fields take that direction's defaults."""

    window_s: float | None = None
    tolerance: float | None = None
    limits: tuple[RateLimit, ...] = ()
    select: Select = Select.MAX

    def __post_init__(self) -> None:
        check_range(self.window_s or 0, 0, most.SCALING_WINDOW_S, "window_s")
        check_range(self.tolerance or 0, 0, 1000, "tolerance")
        check_size(self.limits, most.RULES, "limits")


@dataclass(frozen=True, slots=True, kw_only=True)
class Autoscaler:
    """Sets one Module's replicas from its usage. With no target, it aims at 80% of the CPU request.

    An Autoscaler is a separate object, so applying only the Mission neither removes it nor resets the replica count.
    """

    name: str
    team: str = DEFAULT_TEAM
    mission: str = ""
    module: str = ""
    min_replicas: int = 1
    max_replicas: int
    utilization: Percents = Percents()
    average: Resources = Resources()
    tolerance: float = 0.1
    up: Pace = Pace()
    down: Pace = Pace()

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        check_name(self.team, "team")
        check_name(self.mission or self.name, "mission")
        check_text(self.module, "module")
        check_range(self.min_replicas, 1, most.CAPSULES_PER_MISSION, "min_replicas")
        check_range(self.max_replicas, self.min_replicas, most.CAPSULES_PER_MISSION, "max_replicas")
        check_range(self.tolerance, 0, 1000, "tolerance")
        for field, targets in (("utilization", self.utilization), ("average", self.average)):
            for resource, target in targets.items():
                if resource not in (CPU, MEMORY):
                    raise InvalidInput(f"Orbit scales on cpu and memory, not on {quoted(resource)}", field)
                if target <= 0:
                    raise InvalidInput("must be above 0", field, resource)

    @property
    def mission_key(self) -> MissionKey:
        return MissionKey(self.team, self.mission or self.name)

    @property
    def percent_targets(self) -> Mapping[str, int]:
        return self.utilization if self.utilization or self.average else {CPU: 80}

    def module_in(self, mission: Mission) -> Module | None:
        if not self.module:
            return None if mission.modules[1:] else mission.modules[0]
        return next((each for each in mission.modules if each.name == self.module), None)


def is_scalable(mission: Mission, module: Module) -> bool:
    return not (mission.gang or module.is_job or module.per_node)


def at_least_replicas(mission: Mission, autoscalers: Iterable[Autoscaler]) -> Mission:
    """The Mission with each Module's replicas raised to its Autoscaler's minimum."""
    for autoscaler in autoscalers:
        module = autoscaler.module_in(mission)
        if module and not module.per_node and module.replicas < autoscaler.min_replicas:
            larger = replace(module, replicas=autoscaler.min_replicas)
            mission = replace(mission, modules=tuple(larger if each is module else each for each in mission.modules))
    return mission


@dataclass(frozen=True, slots=True, kw_only=True)
class AutoscalerStatus:
    team: str
    name: str
    replicas: int | None = None
    decision: str = ""
    last_change: str = ""
    last_change_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Recommendation:
    """Recommended resources for each capsule of one Module. Where advice is missing, `reason` says why."""

    name: str
    team: str = ""
    module: str = ""
    requests: Resources = Resources()
    limits: Resources = Resources()
    current_requests: Resources = Resources()
    current_limits: Resources = Resources()
    waste: Resources = Resources()
    risks: tuple[str, ...] = ()
    reason: str = ""
    history: timedelta = timedelta()
