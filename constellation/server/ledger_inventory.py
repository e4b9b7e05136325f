"""Fills the inventory from a Constellation's own ledger, at one index."""

from collections.abc import Iterable

from constellation.core.cluster import Cluster
from constellation.core.ledger.ledger import Entry
from constellation.core.ledger.quota import hard_limits, remaining
from constellation.core.ledger.state import State
from constellation.core.queries import load_of
from constellation.core.scheduler.waits import unreserved_rooms
from orbit_api.model.node import Node
from orbit_api.model.records import Capsule, StoppingRun
from orbit_api.model.reports import Health, QuotaRoom, TeamAmount
from orbit_api.reporting.inventory import DEFAULT_MAX_UNREADY_PERCENT, Inventory, NodeRoom, health_by_nodes
from orbit_api.rules.quota import beyond_requests, requested


class LedgerSource:
    """Its first inventory is whole. Each later one has only the nodes that changed."""

    def __init__(self, cluster: Cluster, max_unready_percent: int = DEFAULT_MAX_UNREADY_PERCENT) -> None:
        self._cluster = cluster
        self._max_unready_percent = max_unready_percent
        self._changed: dict[str, None] | None = None
        self._kept: set[str] = set()
        cluster.ledger.follow(self._observe)

    def take(self) -> Inventory:
        changed, kept = self._changed, set(unreserved_rooms(self._cluster.scheduler))
        names = None if changed is None else [*changed, *sorted(kept | self._kept)]
        self._changed, self._kept = {}, kept
        return inventory_of(self._cluster, self._max_unready_percent, names)

    def _observe(self, entry: Entry) -> None:
        if self._changed is None:
            return
        for event, before in zip(entry.commit.events, entry.replaced, strict=True):
            for record in (event.record, before):
                if isinstance(record, Capsule) and record.node:
                    self._changed[record.node] = None
                elif isinstance(record, StoppingRun):
                    self._changed[record.capsule.node] = None
                elif isinstance(record, Node):
                    self._changed[record.name] = None


def inventory_of(
    cluster: Cluster, max_unready_percent: int = DEFAULT_MAX_UNREADY_PERCENT, only: Iterable[str] | None = None
) -> Inventory:
    state, kept = cluster.state, unreserved_rooms(cluster.scheduler)

    def node_room(name: str) -> NodeRoom | None:
        """Room that is kept for work which is already here is no room."""
        node = state.nodes.get(name)
        return NodeRoom(node, kept.get(name) or state.rooms[name]) if node else None

    health, health_reason = health_of(state, max_unready_percent)

    def fullness(team: str) -> float:
        used = state.charged.get(team, {})
        return max((used.get(key, 0) / n if n else 1 for key, n in hard_limits(state, team).items()), default=0)

    idle = sorted({key.team for key in state.missions} - state.charged.keys())
    fullest_first = sorted(state.quotas, key=fullness, reverse=True)
    return Inventory(
        nodes={name: node_room(name) for name in (state.nodes if only is None else only)},
        is_whole=only is None,
        **load_of(cluster)._asdict(),
        mission_count=len(state.missions),
        quotas=tuple(QuotaRoom(team=team, remaining=remaining(state, team)) for team in fullest_first),
        teams=tuple(
            TeamAmount(team=team, amount=requested(used), beyond_requests=beyond_requests(used))
            for team, used in (*state.charged.items(), *((team, {}) for team in idle))
        ),
        limit_ranges={team: tuple(ranges.values()) for team, ranges in state.limit_ranges.items()},
        settled_intents=cluster.intents.listed(cluster.has_tried, state.now_s),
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
