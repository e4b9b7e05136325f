"""What a ledger stores beyond the declared objects, and the types in which clients read it."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING

from orbit_api.model.downtime import Downtime
from orbit_api.model.execution import Execution, Usage
from orbit_api.model.history import EndedRun
from orbit_api.model.indexes import SlotSets, has_slot, packed
from orbit_api.model.keys import CapsuleKey, MissionKey, ModuleKey, capsule_name, new_key
from orbit_api.model.mission import Mission, Module
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare, LimitRange, PriorityClass, Quota
from orbit_api.model.queue import TeamShare
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.reports import Health, WorkInterface
from orbit_api.model.scaling import Autoscaler, AutoscalerStatus
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.services import DisruptionBudget, DisruptionStatus, ServiceVersion
from orbit_api.primitives import limits
from orbit_api.primitives.address import check_address
from orbit_api.primitives.checks import check_id, check_name, check_range, check_size, check_text, check_token
from orbit_api.primitives.frozen import FrozenMap, Labels
from orbit_api.rules.envelope import Qos
from orbit_api.rules.quota import QuotaAmounts
from orbit_api.rules.resources import Resources
from orbit_api.rules.waits import ResourceWait


@dataclass(frozen=True, slots=True, kw_only=True)
class Revision:
    """An earlier definition of a Module, kept while a rollout replaces its capsules."""

    number: int
    module: Module


@dataclass(frozen=True, slots=True)
class PrunedTasks:
    """An array's ended tasks whose capsules have been removed. Each field has a bit for each index."""

    succeeded: bytes = b""
    failed: bytes = b""

    @classmethod
    def of(cls, succeeded: int, failed: int) -> "PrunedTasks | None":
        return cls(packed(succeeded), packed(failed)) if succeeded or failed else None


class HandoverStage(StrEnum):
    """`objects.proto` explains each stage. A move between two Constellations uses UNSPECIFIED."""

    UNSPECIFIED = ""
    FROZEN = "frozen"
    WON = "won"
    ARRIVING = "arriving"


@dataclass(frozen=True, slots=True, kw_only=True)
class Handover:
    """A move that has begun. It identifies the other cluster, and that cluster's state before the move."""

    request_id: str
    constellation: str
    ledger_id: str
    index: int
    addresses: tuple[str, ...] = ()
    doubt: str = ""  # Why the target could not say whether it has the Mission.
    stage: HandoverStage = HandoverStage.UNSPECIFIED
    copy: str = ""
    queued_s: float = 0.0

    def __post_init__(self) -> None:
        check_token(self.request_id, "request_id")
        check_name(self.constellation, "constellation")
        check_id(self.ledger_id, "ledger_id")
        check_id(self.copy, "copy")
        check_range(self.queued_s, 0, 2**40, "queued_s")
        check_size(self.addresses, limits.PROCESSES + 1, "addresses")
        for address in self.addresses:
            if address.partition("://")[0] in list(WorkInterface):
                check_text(address, "addresses", longest=2048)
            else:
                check_address(address, "addresses")

    @property
    def is_arrival(self) -> bool:
        return self.stage is HandoverStage.ARRIVING

    def __str__(self) -> str:
        return f"moving {'here from' if self.is_arrival else 'to'} {self.constellation}"


@dataclass(frozen=True, slots=True, kw_only=True)
class MovedMission:
    """The record that a moved Mission leaves behind, which names the cluster that it went to."""

    team: str
    name: str
    constellation: str
    addresses: tuple[str, ...] = ()
    moved_s: float = 0.0

    @property
    def key(self) -> MissionKey:
        return MissionKey(self.team, self.name)


class AdmittedTerms:
    """Properties derived from an admitted Mission's fields, shared by AdmittedMission and the ledger's own form."""

    __slots__ = ()

    if TYPE_CHECKING:
        version: int
        first_version: int
        outgoing: tuple[Revision, ...]
        submitted_by: str
        verified_user: str
        by_team: bool
        stop_reason: str
        stop_reason_code: Reason
        pruned: PrunedTasks | None
        id_offset: int

    @property
    def modules(self) -> tuple[Module, ...]:
        raise NotImplementedError

    @property
    def user(self) -> str:
        raise NotImplementedError

    @property
    def why_stopped(self) -> Why:
        return Why(self.stop_reason_code, self.stop_reason)

    @property
    def owner(self) -> str:
        """The user that the work belongs to. Only `verified_user` is verified; otherwise this is the client's claim."""
        return self.verified_user or self.user

    @property
    def created(self) -> int:
        """The ledger index at which it was admitted."""
        return self.first_version or self.version

    @property
    def job_id(self) -> int:
        """The job id, which is never reused within a Constellation."""
        return (self.first_version or self.version) + self.id_offset

    @property
    def pruned_indexes(self) -> tuple[int, int]:
        """The pruned tasks that succeeded and the pruned tasks that did not, as two bit sets."""
        if self.pruned is None:
            return 0, 0
        return int.from_bytes(self.pruned.succeeded, "little"), int.from_bytes(self.pruned.failed, "little")

    def has_pruned(self, slot: str) -> bool:
        return self.pruned is not None and (has_slot(self.pruned.succeeded, slot) or has_slot(self.pruned.failed, slot))

    def user_for(self, team: str, named: str) -> str:
        """The user whose turn the Mission takes in its team. `named` is the user that the Mission names, if any.

        A verified team member cannot take another user's turn.
        """
        if self.by_team and self.verified_user not in ("", team):
            return self.verified_user
        return named or self.submitted_by or self.verified_user

    def module(self, name: str) -> Module:
        for module in self.modules:
            if module.name == name:
                return module
        raise KeyError(name)

    def module_at(self, name: str, revision: int) -> Module:
        for earlier in self.outgoing:
            if (earlier.number, earlier.module.name) == (revision, name):
                return earlier.module
        return self.module(name)


@dataclass(frozen=True, slots=True, kw_only=True)
class AdmittedMission(AdmittedTerms):
    """A Mission with the values that admission decided. `objects.proto` explains each field."""

    mission: Mission
    version: int
    priority: int
    preempts: bool
    defaulted: tuple[Module, ...] = ()
    revisions: FrozenMap[int] = FrozenMap()
    outgoing: tuple[Revision, ...] = ()
    submitted_by: str = ""
    images: Labels = Labels()  # Each image's digest when an agent first resolved it.
    verified_user: str = ""
    first_version: int = 0
    deferred: bool = False
    awaits: tuple[str, ...] = ()
    queued_s: float = 0.0
    stop_reason: str = ""
    pruned: PrunedTasks | None = None
    scheduled_s: float = 0.0
    scheduled_by: str = ""
    earlier_users: Labels = Labels()
    may_move: bool = False
    handover: Handover | None = None
    may_have_moved: bool = False
    moved_from: str = ""
    handover_id: str = ""
    past_versions: tuple[ServiceVersion, ...] = ()
    stop_reason_code: Reason = Reason.UNSPECIFIED
    attempts: SlotSets = SlotSets()
    passed_from_s: float = 0.0
    passed_to_s: float = 0.0
    by_team: bool = False
    id_offset: int = 0
    task_ids: int = 0
    submitted_s: float = 0.0
    not_before_s: float = 0.0
    service_version: int = 0

    @property
    def key(self) -> MissionKey:
        return self.mission.key

    @property
    def modules(self) -> tuple[Module, ...]:
        """Its Modules, with any LimitRange defaults."""
        return self.defaulted or self.mission.modules

    @property
    def is_held(self) -> bool:
        """Whether no capsule may start, because a user or a restore holds the Mission, or it is being moved."""
        return self.mission.held or self.may_have_moved or self.handover is not None

    @property
    def user(self) -> str:
        return self.user_for(self.mission.team, self.mission.user)

    def module_of(self, capsule: "Capsule") -> Module:
        """The definition that the capsule runs, which during a rollout may be an earlier one."""
        return self.module_at(capsule.module, capsule.revision)


class CapsuleState(StrEnum):
    PENDING = "Pending"
    PLACED = "Placed"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    STOPPING = "Stopping"


@dataclass(frozen=True, slots=True, kw_only=True)
class Capsule:
    """One replica of a Module. `slot` is its ordinal, or its node's name in a per-node Module.

    `run` is the ledger index at which it was last placed. Each placement starts its processes afresh.
    An `unaccounted` job was placed before a restore, and may have run since. If it is Pending, it is held.
    `queued_s` and `placed_s` are when it began to wait and was last placed, in seconds since 1970.
    In a distributed job, `port` is where the ranks meet, and `gang_restarts` counts the restarts of all ranks.
    `ports` has a number for each port that its Module takes on its node. `objects.proto` explains the other fields.
    """

    team: str
    mission: str
    module: str
    slot: str
    state: CapsuleState = CapsuleState.PENDING
    node: str = ""
    gpus: tuple[int, ...] = ()
    requests: Resources
    limits: Resources
    qos: Qos
    reason: str = ""
    batch: int
    revision: int = 0
    run: int = 0
    execution: Execution | None = None
    unaccounted: bool = False
    queued_s: float = 0.0
    placed_s: float = 0.0
    port: int = 0
    gang_restarts: int = 0
    ports: tuple[int, ...] = ()
    reason_code: Reason = Reason.UNSPECIFIED
    awaits_stop: bool = False
    attempts: int = 0
    ended_s: float = 0.0
    over_by_s: float = 0.0
    holds_secret: bool = False
    failed_on: tuple[str, ...] = ()
    earlier_restarts: int = 0

    @property
    def why(self) -> Why:
        return Why(self.reason_code, self.reason)

    def because(self, why: Why) -> "Capsule":
        return replace(self, reason_code=why.code, reason=why.text)

    @property
    def key(self) -> CapsuleKey:
        return new_key(CapsuleKey, (self.team, self.mission, self.module, self.slot))

    @property
    def mission_key(self) -> MissionKey:
        return new_key(MissionKey, (self.team, self.mission))

    @property
    def module_key(self) -> ModuleKey:
        return ModuleKey(self.team, self.mission, self.module)

    @property
    def name(self) -> str:
        return capsule_name(self.mission, self.module, self.slot)

    @property
    def pending(self) -> bool:
        return self.state is CapsuleState.PENDING

    @property
    def finished(self) -> bool:
        return self.state in (CapsuleState.SUCCEEDED, CapsuleState.FAILED)

    @property
    def holds_room(self) -> bool:
        return not (self.pending or self.finished)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoppingRun:
    """A run that has been taken off its node, until its processes are gone. `objects.proto` explains each field."""

    capsule: Capsule
    agent: str
    index: int
    ended: EndedRun
    due_s: float
    outlasts_loss: bool = False
    scheduled_by: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Standing:
    """A Constellation's status in the fleet. `maintenance` is the reason why it is out of service, if it is."""

    maintenance: str = ""
    retired: bool = False

    def __post_init__(self) -> None:
        check_text(self.maintenance, "maintenance", longest=200)


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeUsage:
    node: str
    requested: Resources
    gpus_free_milli: tuple[int, ...]
    usage: Usage | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class ModuleNote:
    """A controller's latest status message about a Module."""

    team: str
    mission: str
    module: str
    rollout: str = ""
    waiting: str = ""  # Why missing capsules, or a scheduled run, cannot be created yet.
    waiting_code: Reason = Reason.UNSPECIFIED


@dataclass(frozen=True, slots=True, kw_only=True)
class TeamUsage:
    team: str
    used: QuotaAmounts


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """The ledger at one index."""

    index: int
    nodes: tuple[Node, ...] = ()
    node_usage: tuple[NodeUsage, ...] = ()
    quotas: tuple[Quota, ...] = ()
    team_usage: tuple[TeamUsage, ...] = ()
    limit_ranges: tuple[LimitRange, ...] = ()
    priority_classes: tuple[PriorityClass, ...] = ()
    missions: tuple[AdmittedMission, ...] = ()
    capsules: tuple[Capsule, ...] = ()
    module_notes: tuple[ModuleNote, ...] = ()
    autoscalers: tuple[Autoscaler, ...] = ()
    autoscaler_statuses: tuple[AutoscalerStatus, ...] = ()
    fair_shares: tuple[FairShare, ...] = ()
    team_shares: tuple[TeamShare, ...] = ()
    secrets: tuple[Secret, ...] = ()
    config_maps: tuple[ConfigMap, ...] = ()
    moved_missions: tuple[MovedMission, ...] = ()
    disruption_budgets: tuple[DisruptionBudget, ...] = ()
    disruption_statuses: tuple[DisruptionStatus, ...] = ()
    downtimes: tuple[Downtime, ...] = ()


PublicRecord = (
    Node
    | Quota
    | LimitRange
    | PriorityClass
    | Autoscaler
    | FairShare
    | Secret
    | ConfigMap
    | DisruptionBudget
    | AdmittedMission
    | MovedMission
    | Capsule
    | StoppingRun
    | Standing
    | Downtime
)


@dataclass(frozen=True, slots=True)
class Event:
    """A record's new value or, if it was deleted, its last."""

    record: PublicRecord
    deleted: bool = False


@dataclass(frozen=True, slots=True)
class Commit:
    """Everything that one change did."""

    index: int
    events: tuple[Event, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """How many capsules of some Missions were placed, and how many are Pending, by reason."""

    placed: int
    pending: FrozenMap[int]
    pending_by_code: FrozenMap[int] = FrozenMap()


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """A Constellation's name, health and totals, as it reports them to a client."""

    name: str
    id: str
    index: int
    health: Health
    health_reason: str
    labels: Labels
    capacity: Resources
    used: Resources
    pending: Resources
    standbys: tuple[str, ...] = ()
    waits: tuple[ResourceWait, ...] = ()
    agents: int = 0
    image_agents: int = 0
    version: str = ""
    protocol: int = 0
    absent_standbys: tuple[str, ...] = ()
