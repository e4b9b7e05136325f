"""A cluster's nodes and teams at one moment. A source fills it, and summaries are made from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from orbit_api.model.features import Feature
from orbit_api.model.node import Node
from orbit_api.model.policy import LimitRange
from orbit_api.model.reports import Arrival, Health, Pool, QuotaRoom, TeamAmount
from orbit_api.primitives.checks import check_labels, check_name
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import FrozenMap, Labels
from orbit_api.rules.fit import Room
from orbit_api.rules.resources import Resources
from orbit_api.rules.waits import ResourceWait

DEFAULT_MAX_UNREADY_PERCENT = 50
_MOST_LABEL_CHARACTERS = 4096  # They go into every summary.


class NodeRoom(NamedTuple):
    node: Node
    room: Room


@dataclass(frozen=True, kw_only=True)
class Identity:
    name: str
    id: str = ""
    epoch: int = 0
    address: str = ""
    labels: Labels = Labels()
    standbys: tuple[str, ...] = ()
    absent_standbys: tuple[str, ...] = ()
    context: str = ""
    takes_work_by: str = ""
    page_url: str = ""


def check_identity(name: str, labels: Labels) -> None:
    check_name(name, "--name")
    check_labels(labels, "--label")
    if sum(len(key) + len(value) for key, value in labels.items()) > _MOST_LABEL_CHARACTERS:
        raise InvalidInput(f"all labels together may have {_MOST_LABEL_CHARACTERS} characters", "--label")


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """An Inventory shares no mutable state, so the slow work of summarising can run while the ledger changes."""

    nodes: Mapping[str, NodeRoom | None]  # None for a node that has gone.
    is_whole: bool  # If not, `nodes` has only the nodes that changed since the inventory before.
    capacity: Resources
    used: Resources
    pending: Resources
    mission_count: int
    quotas: tuple[QuotaRoom, ...]  # The fullest first: a summary may not have room for all.
    teams: tuple[TeamAmount, ...]
    settled_intents: tuple[str, ...]
    health: Health
    health_reason: str
    retired: bool
    waits: tuple[ResourceWait, ...] = ()
    limit_ranges: Mapping[str, tuple[LimitRange, ...]] = FrozenMap()  # By team.
    cannot_run: tuple[Feature, ...] = ()
    # The remaining fields are as in `fleet.proto`. A Constellation sets none of them.
    pools: tuple[Pool, ...] = ()
    namespaces: Labels = Labels()
    arrivals: tuple[Arrival, ...] = ()
    whole_gpus_only: bool = False
    tolerates_extended_resources: bool = False


def health_by_nodes(unready: int, nodes: int, max_unready_percent: int) -> tuple[Health, str]:
    if unready * 100 > nodes * max_unready_percent:
        return Health.DEGRADED, f"{unready} of {nodes} nodes are not ready"
    return Health.HEALTHY, ""
