"""All queries on a Cluster. They return values or read-only views.

An iterator may be read over several turns, while the ledger changes. A None item marks a point at which to pause.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from constellation.core.changes.endings import has_ended
from constellation.core.components import Components
from constellation.core.ledger.records import StoredCapsule, StoredMission, StoredStop
from constellation.core.ledger.state import in_order
from constellation.core.queries import services, waiting
from constellation.core.queries.inventory import LedgerSource, health_of, inventory_of
from constellation.core.queries.jobs import JobListing
from constellation.core.queries.listing import (
    Listing,
    Selection,
    as_seen,
    as_watched,
    mission_status,
    module_notes,
    node_usage,
    read_ledger,
)
from constellation.core.queries.provisions import Unseal, provisions_for
from constellation.core.scheduler.explain.forecast import QueueFilter
from orbit_api.model.downtime import Downtime
from orbit_api.model.history import EndedRun
from orbit_api.model.job_options import PrivateEnvironment
from orbit_api.model.jobs import JobFilter
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare, PriorityClass
from orbit_api.model.queue import QueuedWork, TeamShare
from orbit_api.model.reasons import Why
from orbit_api.model.records import Capsule, Event, ModuleNote, NodeUsage, Standing
from orbit_api.model.reports import Health
from orbit_api.model.scaling import Recommendation
from orbit_api.model.secrets import Provision
from orbit_api.model.services import RolloutStatus, ServiceEndpoint
from orbit_api.model.status import MissionStatus
from orbit_api.reporting.inventory import DEFAULT_MAX_UNREADY_PERCENT, Inventory
from orbit_api.rules.resources import Resources


class Totals(NamedTuple):
    """`capacity` and `used` cover schedulable nodes. `pending` counts only work that already has capsules."""

    capacity: Mapping[str, int]
    used: Mapping[str, int]
    pending: Mapping[str, int]
    unready_nodes: int
    agents: int
    image_agents: int
    movable: int
    holds_back_evictions: bool


class Reads:
    def __init__(self, parts: Components) -> None:
        self._parts = parts
        self._ledger = parts.ledger
        self._state = state = parts.state
        self.nodes: Mapping[str, Node] = state.nodes
        self.missions: Mapping[MissionKey, StoredMission] = state.missions
        self.priority_classes: Mapping[str, PriorityClass] = state.priority_classes
        self.fair_shares: Mapping[str, FairShare] = state.fair_shares
        self.downtimes: Mapping[str, Downtime] = state.downtimes
        self.unarchived: Sequence[EndedRun] = parts.ledger.history.unarchived

    @property
    def index(self) -> int:
        return self._ledger.index

    @property
    def now_s(self) -> float:
        return self._state.now_s

    @property
    def standing(self) -> Standing:
        return self._state.standing

    def totals(self) -> Totals:
        state, holds_back = self._state, self._parts.liveness.holding_back
        counts = state.unready_nodes, state.agents, state.image_agents, len(state.movable)
        return Totals(state.capacity, state.used, state.pending, *counts, holds_back)

    def pending(self) -> Resources:
        """Returns the total requests of waiting work, as in a summary, including array tasks with no capsule yet."""
        return waiting.pending_in(self._parts)

    def records(self) -> list[object]:
        """Returns every record that a journal or a backup holds."""
        return self._ledger.records()

    def commit_after(self, index: int) -> Iterator[Event] | None:
        """What a watch shows of the next commit, or None if `index` is the latest. Raises HistoryGone."""
        return as_watched(entry) if (entry := self._ledger.commit_after(index)) else None

    # Single objects.

    def by_team(self, kind: type) -> Mapping[str, Mapping[str, Any]]:
        """Returns the objects of one per-team kind, by team and then by name."""
        return self._state.by_team(kind)

    def capsule(self, key: CapsuleKey) -> StoredCapsule | None:
        return self._state.capsule(key)

    def capsules_of(self, mission: MissionKey) -> Collection[StoredCapsule]:
        """Returns a Mission's capsule records. One record may count many capsules that have not been placed."""
        return in_order(self._state.records_of(mission).values())

    def capsules_on(self, node: str) -> Collection[StoredCapsule]:
        return self._state.capsules_on(node).values()

    def stopping_runs(self, key: CapsuleKey) -> Collection[StoredStop]:
        return self._state.stopping.of_capsule(key)

    def holds(self, capsule: StoredCapsule) -> bool:
        return self._state.holds(capsule)

    def module_of(self, capsule: StoredCapsule) -> Module:
        return self._state.module_of(capsule)

    def has_ended(self, admitted: StoredMission) -> bool:
        return has_ended(self._state, admitted)

    def provisions(self, capsule: StoredCapsule, unseal: Unseal) -> list[Provision]:
        return provisions_for(self._state, capsule, unseal)

    # Listings.

    def listing(self, selection: Selection) -> Listing:
        return read_ledger(self._parts, selection, self.now_s)

    def as_seen(self, capsules: Iterable[StoredCapsule]) -> Iterator[Capsule]:
        return as_seen(self._parts, capsules, self.now_s)

    def node_usage(self, name: str) -> NodeUsage:
        return node_usage(self._parts, name, self.now_s)

    def status(self, mission: MissionKey) -> MissionStatus | None:
        return mission_status(self._parts, mission)

    def module_notes(self, mission: MissionKey) -> list[ModuleNote]:
        return list(module_notes(self._parts, [mission] if mission in self.missions else []))

    def jobs(self, wanted: JobFilter) -> JobListing:
        return JobListing(self._parts, wanted)

    def teams(self) -> list[str]:
        """Returns the teams that have work, a quota or a FairShare."""
        return sorted({*self._state.charged, *self._state.quotas, *self.fair_shares})

    def environments(self) -> list[tuple[MissionKey, PrivateEnvironment]]:
        jobs = ((key, self.missions[key].template.job) for key in self._state.jobs.values())
        return [(key, job.environment) for key, job in jobs if job and job.environment]

    def runs_so_far(self) -> Iterator[EndedRun]:
        """The records that the runs on nodes would have, if they ended now."""
        state = self._state
        running = [(state.missions[c.mission_key], c) for here in state.on_node.values() for c in here.values()]
        stopping = [replace(each.ended, ended_s=state.now_s) for each in state.stopping.all()]
        return itertools.chain(itertools.starmap(self._ledger.history.so_far, running), stopping)

    def measured_missions(self, team: str, name: str) -> list[MissionKey]:
        """Returns the Missions that have a usage history, filtered by `team` and `name` if they are given."""
        return self._parts.recommender.missions(team, name)

    def recommendations(self, mission: MissionKey, now_s: float, risk_percent: float) -> Iterator[Recommendation]:
        return self._parts.recommender.recommendations(mission, now_s, risk_percent)

    # The queue.

    def queue(self, wanted: QueueFilter) -> Iterator[QueuedWork | None]:
        return waiting.queue_rows(self._parts, wanted)

    def reasons(self, missions: Iterable[MissionKey]) -> Iterator[tuple[Why, int]]:
        return waiting.reasons_of(self._parts, missions)

    def team_shares(self, team: str = "") -> Iterator[TeamShare]:
        return waiting.team_shares(self._parts, team)

    def reserved_nodes(self) -> dict[str, waiting.ReservedNode]:
        return waiting.reserved_nodes(self._parts)

    def load(self) -> waiting.ClusterLoad:
        return waiting.load_of(self._parts)

    # Services.

    def rollout(self, mission: MissionKey) -> list[RolloutStatus]:
        admitted = self.missions.get(mission)
        return list(services.rollout_statuses(self._parts, admitted)) if admitted else []

    def endpoints(self, wanted: services.EndpointFilter) -> Iterator[ServiceEndpoint | None]:
        return services.endpoints(self._parts, wanted)

    # For the fleet plane.

    def health(self, max_unready_percent: int) -> tuple[Health, str]:
        return health_of(self._state, max_unready_percent)

    def inventory(self, max_unready_percent: int = DEFAULT_MAX_UNREADY_PERCENT) -> Inventory:
        return inventory_of(self._parts, max_unready_percent)

    def inventories(self, max_unready_percent: int = DEFAULT_MAX_UNREADY_PERCENT) -> LedgerSource:
        return LedgerSource(self._parts, max_unready_percent)
