"""What a Constellation reports to the plane, and what the plane lists."""

import re
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from orbit_api.model.features import Feature
from orbit_api.model.policy import LimitRange
from orbit_api.primitives import limits
from orbit_api.primitives.address import check_address
from orbit_api.primitives.checks import (
    check_id,
    check_labels,
    check_name,
    check_range,
    check_size,
    check_text,
    check_unique,
)
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import Taint
from orbit_api.rules.fit import Room
from orbit_api.rules.quota import QuotaAmounts
from orbit_api.rules.resources import DEVICE_MILLI, GPU, PODS, Resources, Unit
from orbit_api.rules.waits import ResourceWait

ANY_OTHER_LABEL = "*"
_PAGE_URL = re.compile(r"https?://([\w.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\]):[0-9]{1,5}/", re.ASCII)
_MOST = 2**31 - 1

RETIRED = "retired"  # The health reason of a cluster that has left the fleet permanently.


class Health(StrEnum):
    HEALTHY = "healthy"
    DEGRADED = "degraded"
    UNREACHABLE = "unreachable"


class WorkInterface(StrEnum):
    """The interface through which a cluster that is not a Constellation accepts work."""

    KUBERNETES = "kubernetes"
    SLURM = "slurm"


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeClass:
    labels: Labels = Labels()
    taints: tuple[Taint, ...] = ()

    def __post_init__(self) -> None:
        check_labels(self.labels, "labels")
        check_size(self.taints, limits.RULES, "taints")


@dataclass(frozen=True, slots=True, kw_only=True)
class Shape:
    """A group of nodes that each have at least this much room."""

    count: int
    free: Resources
    gpus_free_milli: tuple[int, ...] = ()
    gpu_model: str = ""
    node_class: int | None = None

    def __post_init__(self) -> None:
        check_range(self.count, 0, _MOST, "count")
        if self.gpu_model:
            check_text(self.gpu_model, "gpu_model")
        if devices := self.gpus_free_milli:
            check_size(devices, limits.GPUS_PER_NODE, "gpus_free_milli")
            check_range(min(devices) if min(devices) < 0 else max(devices), 0, DEVICE_MILLI, "gpus_free_milli")
        if self.free.get(GPU, 0) > limits.GPUS_PER_NODE * DEVICE_MILLI:
            raise InvalidInput(f"is more than the {limits.GPUS_PER_NODE} devices a node may have", "free", GPU)

    @property
    def room(self) -> Room:
        free, devices = self.free, self.gpus_free_milli
        if PODS not in free or (devices and GPU not in free):
            free = Resources({PODS: Unit.COUNT.value} | ({GPU: sum(devices)} if devices else {}) | free)
        return Room(free, devices) if devices or GPU not in free else Room.of(free)


@dataclass(frozen=True, slots=True, kw_only=True)
class QuotaRoom:
    team: str
    remaining: QuotaAmounts

    def __post_init__(self) -> None:
        check_name(self.team, "team")


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    """Identical nodes that a cluster's autoscaler could add."""

    name: str = ""
    count: int
    free: Resources
    gpu_model: str = ""
    labels: Labels = Labels()
    taints: tuple[Taint, ...] = ()

    def __post_init__(self) -> None:
        check_text(self.name, "name")
        _ = self.shape, NodeClass(labels=self.labels, taints=self.taints)  # Constructing these validates the fields.

    @property
    def shape(self) -> Shape:
        return Shape(count=self.count, free=self.free, gpu_model=self.gpu_model)


@dataclass(frozen=True, slots=True, kw_only=True)
class TeamRanges:
    """LimitRanges that are the same for several teams."""

    teams: tuple[str, ...]
    ranges: tuple[LimitRange, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """A Constellation as it describes itself. `fleet.proto` explains each field."""

    name: str
    id: str = ""
    epoch: int = 0
    sequence: int = 0
    address: str = ""
    health: Health
    health_reason: str = ""
    retired: bool = False
    labels: Labels = Labels()
    capacity: Resources
    used: Resources = Resources()
    pending: Resources = Resources()
    node_count: int = 0
    mission_count: int = 0
    free_shapes: tuple[Shape, ...] = ()
    empty_shapes: tuple[Shape, ...] = ()
    node_classes: tuple[NodeClass, ...] = ()
    omitted_labels: tuple[str, ...] = ()
    quotas: tuple[QuotaRoom, ...] = ()
    settled_intents: tuple[str, ...] = ()
    standbys: tuple[str, ...] = ()
    waits: tuple[ResourceWait, ...] = ()
    label_table: bytes = b""
    pools: tuple[Pool, ...] = ()
    limit_ranges: tuple[TeamRanges, ...] = ()
    whole_gpus_only: bool = False
    tolerates_extended_resources: bool = False
    context: str = ""
    takes_work_by: str = ""
    version: str = ""
    page_url: str = ""
    cannot_run: tuple[Feature, ...] = ()

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        check_id(self.id, "id")
        if self.address:
            check_address(self.address, "address")
        check_size(self.standbys, limits.PROCESSES, "standbys")
        for standby in self.standbys:
            check_address(standby, "standbys")
        check_size(self.waits, limits.RESOURCE_KINDS, "waits")
        check_size(self.pools, limits.POOLS, "pools")
        check_size(self.cannot_run, limits.RULES, "cannot_run")
        check_text(self.context, "context", longest=limits.CONTEXT_LENGTH)
        check_id(self.takes_work_by, "takes_work_by")
        check_id(self.version, "version")
        if self.page_url and not _PAGE_URL.fullmatch(self.page_url):
            raise InvalidInput(f"{quoted(self.page_url)} is not http(s)://HOST:PORT/", "page_url")
        check_text(self.health_reason, "health_reason")
        check_labels(self.labels, "labels")
        check_range(self.node_count, 0, _MOST, "node_count")
        check_range(self.mission_count, 0, _MOST, "mission_count")
        known = {None, *range(len(self.node_classes))}
        for field, shapes in (("free_shapes", self.free_shapes), ("empty_shapes", self.empty_shapes)):
            check_size(shapes, limits.SHAPES, field)
            if not known.issuperset(classes := [each.node_class for each in shapes]):
                position = next(position for position, each in enumerate(classes) if each not in known)
                raise InvalidInput("is not an index into node_classes", field, position, "node_class")


@dataclass(frozen=True, slots=True, kw_only=True)
class TeamAmount:
    """A team's consumption. `amount` has requests and pods. `beyond_requests` has limits and Missions, by quota key."""

    team: str
    amount: Resources
    beyond_requests: Resources = Resources()

    def __post_init__(self) -> None:
        check_name(self.team, "team")


@dataclass(frozen=True, slots=True, kw_only=True)
class Arrival:
    """Identical pods that recently appeared in a Kubernetes cluster. `count` never falls while it is reported."""

    namespace: str
    requests: Resources
    intent_id: str = ""
    count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Consumption:
    """The requests of each team's admitted, unfinished work in one Constellation."""

    constellation: str
    id: str = ""
    epoch: int = 0
    sequence: int = 0
    teams: tuple[TeamAmount, ...] = ()
    namespaces: Labels = Labels()
    arrivals: tuple[Arrival, ...] = ()

    def __post_init__(self) -> None:
        check_name(self.constellation, "constellation")
        check_id(self.id, "id")
        check_size(self.teams, limits.TEAMS, "teams")
        check_size(self.namespaces, limits.TEAMS, "namespaces")
        for team in set(self.namespaces.values()):
            check_name(team, "namespaces")
        check_size(self.arrivals, limits.ARRIVALS, "arrivals")
        check_unique((each.team for each in self.teams), "teams")


@dataclass(frozen=True, slots=True, kw_only=True)
class Member:
    """A Constellation as a plane sees it."""

    summary: Summary
    health: Health
    age: timedelta


@dataclass(frozen=True, slots=True, kw_only=True)
class Roster:
    """The fleet as a plane knows it. A plane that is warming up may not have heard from every cluster."""

    constellations: tuple[Member, ...]
    warming_up: bool
    version: str = ""
    missing: tuple[str, ...] = ()  # Clusters that the plane was told to expect and has not heard from.


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """One Constellation's part of a team's consumption. If `stale`, it is the last report before contact was lost."""

    constellation: str
    amount: Resources
    stale: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class TeamConsumption:
    team: str
    amount: Resources
    budget: Resources
    over_budget: bool
    constellations: tuple[Share, ...]
