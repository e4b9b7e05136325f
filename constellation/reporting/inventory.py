"""What a summary is made from, copied out of the ledger at one index."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from constellation.core.cluster import Cluster
from constellation.core.ledger.ledger import Entry
from constellation.core.ledger.quota import hard_limits, remaining
from constellation.core.ledger.state import State
from constellation.reporting.shape_cache import NodeRoom
from orbit_api.checks import check_labels, check_name
from orbit_api.errors import InvalidInput
from orbit_api.frozen import Labels
from orbit_api.model.node import Node
from orbit_api.model.records import Capsule
from orbit_api.model.reports import Health, QuotaRoom, TeamAmount
from orbit_api.rules.fit import Room
from orbit_api.rules.quota import requested
from orbit_api.rules.resources import Resources

DEFAULT_MAX_UNREADY_PERCENT = 50
_MOST_LABEL_CHARACTERS = 4096  # They go into every summary.
_NO_ROOM = Room(Resources())


@dataclass(frozen=True, kw_only=True)
class Identity:
    name: str
    id: str = ""
    epoch: int = 0
    address: str = ""
    labels: Labels = Labels()
    standbys: tuple[str, ...] = ()


def check_identity(name: str, labels: Labels) -> None:
    check_name(name, "--name")
    check_labels(labels, "--label")
    if sum(len(key) + len(value) for key, value in labels.items()) > _MOST_LABEL_CHARACTERS:
        raise InvalidInput(f"all labels together may have {_MOST_LABEL_CHARACTERS} characters", "--label")


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """It shares nothing that changes, so the slow work of summarising can go on beside the ledger."""

    nodes: Mapping[str, NodeRoom | None]  # None for a node that has gone.
    is_whole: bool  # If not, `sites` has only the nodes that changed since the census before.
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


class LedgerSource:
    """Its first census is whole. Each later one has only the nodes that changed."""

    def __init__(self, cluster: Cluster, max_unready_percent: int = DEFAULT_MAX_UNREADY_PERCENT) -> None:
        self._cluster = cluster
        self._max_unready_percent = max_unready_percent
        self._changed: dict[str, None] | None = None
        self._kept: set[str] = set()
        cluster.ledger.follow(self._observe)

    def take(self) -> Inventory:
        changed, kept = self._changed, self._cluster.scheduler.reserved_nodes()
        names = None if changed is None else [*changed, *sorted(kept ^ self._kept)]
        self._changed, self._kept = {}, kept
        return inventory_of(self._cluster, self._max_unready_percent, names)

    def _observe(self, entry: Entry) -> None:
        if self._changed is None:
            return
        for event, before in zip(entry.commit.events, entry.replaced, strict=True):
            for record in (event.record, before):
                if isinstance(record, Capsule) and record.node:
                    self._changed[record.node] = None
                elif isinstance(record, Node):
                    self._changed[record.name] = None


def inventory_of(
    cluster: Cluster, max_unready_percent: int = DEFAULT_MAX_UNREADY_PERCENT, only: Iterable[str] | None = None
) -> Inventory:
    state, kept = cluster.state, cluster.scheduler.reserved_nodes()

    def node_room(name: str) -> NodeRoom | None:
        """Room that is kept for work which is already here is no room."""
        node = state.nodes.get(name)
        return NodeRoom(node, _NO_ROOM if name in kept else state.rooms[name]) if node else None

    health, health_reason = health_of(state, max_unready_percent)

    def fullness(team: str) -> float:
        used = state.charged.get(team, {})
        return max((used.get(key, 0) / n if n else 1 for key, n in hard_limits(state, team).items()), default=0)

    fullest_first = sorted(state.quotas, key=fullness, reverse=True)
    return Inventory(
        nodes={name: node_room(name) for name in (state.nodes if only is None else only)},
        is_whole=only is None,
        capacity=Resources.total([state.capacity]),
        used=Resources.total([state.used]),
        pending=Resources.total([state.pending]),
        mission_count=len(state.missions),
        quotas=tuple(QuotaRoom(team=team, remaining=remaining(state, team)) for team in fullest_first),
        teams=tuple(TeamAmount(team=team, amount=requested(used)) for team, used in state.charged.items()),
        settled_intents=cluster.intents.listed(cluster.has_tried),
        health=health,
        health_reason=health_reason,
        retired=state.standing.retired,
    )


def health_of(state: State, max_unready_percent: int) -> tuple[Health, str]:
    if state.standing.retired:
        return Health.DEGRADED, "retired"
    if state.standing.maintenance:
        return Health.DEGRADED, f"maintenance: {state.standing.maintenance}"
    return health_by_nodes(state.unready_nodes, len(state.nodes), max_unready_percent)


def health_by_nodes(unready: int, nodes: int, max_unready_percent: int) -> tuple[Health, str]:
    if unready * 100 > nodes * max_unready_percent:
        return Health.DEGRADED, f"{unready} of {nodes} nodes are not ready"
    return Health.HEALTHY, ""
