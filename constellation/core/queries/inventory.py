"""Fills the inventory from a Constellation's own ledger, at one index."""

from collections.abc import Iterable

from constellation.core.components import Components
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.quota import hard_limits, remaining
from constellation.core.ledger.state import State
from constellation.core.queries.waiting import load_of
from constellation.core.scheduler.explain.waits import unreserved_rooms
from orbit_api.model.features import Feature
from orbit_api.model.reports import RETIRED, Health, QuotaRoom, TeamAmount
from orbit_api.reporting.inventory import DEFAULT_MAX_UNREADY_PERCENT, Inventory, NodeRoom, health_by_nodes
from orbit_api.rules.quota import beyond_requests, requested


class LedgerSource:
    """Produces inventories. The first is complete, and each later inventory has only the nodes that changed."""

    def __init__(self, parts: Components, max_unready_percent: int = DEFAULT_MAX_UNREADY_PERCENT) -> None:
        self._parts = parts
        self._max_unready_percent = max_unready_percent
        self._changed: dict[str, None] | None = None
        self._kept: set[str] = set()
        self._intent_bytes = 0
        parts.ledger.follow(self._observe)

    @property
    def is_crowded(self) -> bool:
        """Whether more intents have been settled since the last inventory than a summary could soon hold."""
        return self._parts.intents.crowded_since(self._intent_bytes)

    def take(self) -> Inventory:
        self._intent_bytes = self._parts.intents.bytes_ever
        changed, kept = self._changed, set(unreserved_rooms(self._parts.scheduler))
        names = None if changed is None else [*changed, *sorted(kept | self._kept)]
        self._changed, self._kept = {}, kept
        return inventory_of(self._parts, self._max_unready_percent, names)

    def _observe(self, changes: Changes) -> None:
        if self._changed is not None:
            left = (each.before for each in changes.capsules if each.before)
            capsules = *left, *(each.record for each in changes.capsules), *(e.record.capsule for e in changes.stops)
            self._changed |= {each.record.name: None for each in changes.nodes}
            self._changed |= {each.node: None for each in capsules if each.node}


def inventory_of(
    parts: Components, max_unready_percent: int = DEFAULT_MAX_UNREADY_PERCENT, only: Iterable[str] | None = None
) -> Inventory:
    state, kept = parts.state, unreserved_rooms(parts.scheduler)

    def node_room(name: str) -> NodeRoom | None:
        """Returns the node's room, not counting room that is reserved for work already waiting here."""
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
        **load_of(parts)._asdict(),
        mission_count=len(state.missions),
        quotas=tuple(QuotaRoom(team=team, remaining=remaining(state, team)) for team in fullest_first),
        teams=tuple(
            TeamAmount(team=team, amount=requested(used), beyond_requests=beyond_requests(used))
            for team, used in (*state.charged.items(), *((team, {}) for team in idle))
        ),
        limit_ranges={team: tuple(ranges.values()) for team, ranges in state.limit_ranges.items()},
        settled_intents=parts.intents.listed(parts.has_tried, state.now_s),
        cannot_run=_cannot_run(state),
        health=health,
        health_reason=health_reason,
        retired=state.standing.retired,
    )


def _cannot_run(state: State) -> tuple[Feature, ...]:
    """Returns the features that no node can run. A node without an agent takes any work, as it only reserves room."""
    if state.image_agents or not state.agents or state.agents < len(state.nodes):
        return ()
    return (Feature.IMAGES,) if state.agents_ignoring_images else (Feature.IMAGES, Feature.OPTIONAL_IMAGES)


def health_of(state: State, max_unready_percent: int) -> tuple[Health, str]:
    if state.standing.retired:
        return Health.DEGRADED, RETIRED
    if state.standing.maintenance:
        return Health.DEGRADED, f"maintenance: {state.standing.maintenance}"
    return health_by_nodes(state.unready_nodes, len(state.nodes), max_unready_percent)
