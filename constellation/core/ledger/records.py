"""Missions and capsules as the ledger stores them. `public` returns each in the form that clients see.

There can be millions, so they are msgspec structs and share their templates. `objects.proto` explains the fields that
they have in common with the public forms.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, Generic, NamedTuple, Self

from msgspec import Struct, structs
from typing_extensions import TypeVar

from constellation.core.ledger.templates import Size, Template, size_of
from orbit_api.model.execution import Execution
from orbit_api.model.history import EndedRun
from orbit_api.model.indexes import SlotSets
from orbit_api.model.keys import CapsuleKey, MissionKey, ModuleKey, capsule_name, new_key
from orbit_api.model.mission import Mission, Module
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import (
    AdmittedMission,
    AdmittedTerms,
    Capsule,
    CapsuleState,
    Handover,
    PrunedTasks,
    Revision,
    StoppingRun,
)
from orbit_api.model.services import ServiceVersion
from orbit_api.primitives.frozen import FrozenMap, Labels
from orbit_api.rules.resources import Resources

R = TypeVar("R", default=Any)

# Looking up an enum member is as slow as a call, and these are checked many times for every capsule.
_PENDING = CapsuleState.PENDING
_FINISHED = frozenset({CapsuleState.SUCCEEDED, CapsuleState.FAILED})
_HOLDING_ROOM = frozenset({CapsuleState.PLACED, CapsuleState.RUNNING, CapsuleState.STOPPING})


class _Record(Struct, frozen=True, gc=False):
    def but(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return structs.replace(self, **changes)


class StoredCapsule(_Record, frozen=True):
    """One capsule, or a counted record: `count` identical unplaced replicas in consecutive slots from this slot."""

    key: CapsuleKey
    mission_key: MissionKey
    size: Size
    batch: int
    queued_s: float = 0.0
    revision: int = 0
    count: int = 1
    attempts: int = 0
    state: CapsuleState = _PENDING
    node: str = ""
    gpus: tuple[int, ...] = ()
    run: int = 0
    placed_s: float = 0.0
    reason: str = ""
    reason_code: Reason = Reason.UNSPECIFIED
    execution: Execution | None = None
    unaccounted: bool = False
    port: int = 0
    gang_restarts: int = 0
    ports: tuple[int, ...] = ()
    awaits_stop: bool = False
    ended_s: float = 0.0
    over_by_s: float = 0.0
    failed_on: tuple[str, ...] = ()
    earlier_restarts: int = 0

    @classmethod
    def of(cls, capsule: Capsule) -> Self:
        size = size_of(capsule.requests, capsule.limits, capsule.qos, capsule.holds_secret)
        return cls(capsule.key, capsule.mission_key, size, **_common(capsule, _OF_CAPSULES))

    def public(self) -> Capsule:
        """Returns the public form of the record's first capsule."""
        (team, mission, module, slot), size = self.key, self.size
        return Capsule(
            team=team,
            mission=mission,
            module=module,
            slot=slot,
            requests=size.requests,
            limits=size.limits,
            qos=size.qos,
            holds_secret=size.holds_secret,
            **_common(self, _OF_CAPSULES),
        )

    @property
    def slots(self) -> range:
        """The slots that the record covers. Like `bits`, it is valid only if the slot is an ordinal."""
        return range(first := int(self.key.slot), first + self.count)

    @property
    def bits(self) -> int:
        return (1 << self.count) - 1 << int(self.key.slot)

    def part(self, slots: range) -> Self:
        return structs.replace(self, key=new_key(CapsuleKey, (*self.key[:3], str(slots.start))), count=len(slots))

    def shared_with(self, other: Self) -> int:
        """Returns how many slots this record shares with `other`, which must begin at one of this record's slots."""
        return 1 if self.count == 1 else min(other.count, self.slots.stop - int(other.key.slot))

    def first(self) -> Self:
        return self if self.count == 1 else structs.replace(self, count=1)

    def singles(self) -> Iterator[Self]:
        """Yields a separate record for each capsule that this record counts."""
        if self.count == 1:
            yield self
            return
        (team, mission, module, _), first = self.key, self.first()
        for slot in map(str, self.slots):
            yield structs.replace(first, key=new_key(CapsuleKey, (team, mission, module, slot)))

    def because(self, why: Why) -> Self:
        return structs.replace(self, reason_code=why.code, reason=why.text)

    @property
    def why(self) -> Why:
        return Why(self.reason_code, self.reason)

    @property
    def team(self) -> str:
        return self.key.team

    @property
    def mission(self) -> str:
        return self.key.mission

    @property
    def module(self) -> str:
        return self.key.module

    @property
    def slot(self) -> str:
        return self.key.slot

    @property
    def module_key(self) -> ModuleKey:
        return new_key(ModuleKey, self.key[:3])

    @property
    def name(self) -> str:
        return capsule_name(*self.key[1:])

    @property
    def requests(self) -> Resources:
        return self.size.requests

    @property
    def limits(self) -> Resources:
        return self.size.limits

    @property
    def holds_secret(self) -> bool:
        return self.size.holds_secret

    @property
    def pending(self) -> bool:
        return self.state is _PENDING

    @property
    def finished(self) -> bool:
        return self.state in _FINISHED

    @property
    def holds_room(self) -> bool:
        return self.state in _HOLDING_ROOM


class StoredMission(_Record, AdmittedTerms, frozen=True):
    """A Mission together with what was decided at admission."""

    key: MissionKey
    template: Template
    version: int
    priority: int
    preempts: bool
    defaulted: tuple[Module, ...] = ()
    submitted_by: str = ""
    verified_user: str = ""
    by_team: bool = False
    id_offset: int = 0
    revisions: FrozenMap[int] = FrozenMap()
    outgoing: tuple[Revision, ...] = ()
    images: Labels = Labels()
    first_version: int = 0
    deferred: bool = False
    awaits: tuple[str, ...] = ()
    queued_s: float = 0.0
    stop_reason: str = ""
    stop_reason_code: Reason = Reason.UNSPECIFIED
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
    attempts: SlotSets = SlotSets()
    passed_from_s: float = 0.0
    passed_to_s: float = 0.0
    task_ids: int = 0
    submitted_s: float = 0.0
    not_before_s: float = 0.0

    @classmethod
    def of(cls, admitted: AdmittedMission) -> Self:
        return cls(admitted.key, Template.of(admitted.mission), **_common(admitted, _OF_MISSIONS))

    def public(self) -> AdmittedMission:
        return AdmittedMission(mission=self.mission, **_common(self, _OF_MISSIONS))

    @property
    def mission(self) -> Mission:
        """The Mission, rebuilt on each access. Read single fields from `template` instead."""
        return self.template.named(self.key)

    @property
    def modules(self) -> tuple[Module, ...]:
        """Its Modules, with any LimitRange defaults."""
        return self.defaulted or self.template.modules

    @property
    def is_held(self) -> bool:
        return self.template.held or self.may_have_moved or self.handover is not None

    @property
    def user(self) -> str:
        return self.user_for(self.key.team, self.template.user)

    @property
    def current_version(self) -> ServiceVersion:
        number, user = self.past_versions[-1].number + 1 if self.past_versions else 1, self.verified_user
        return ServiceVersion(number=number, modules=self.template.modules, user=user or self.submitted_by)

    def verified_user_of(self, module: str, revision: int) -> str:
        """Returns the verified user who sent a Module's revision. A teammate's change to other Modules keeps it."""
        return self.earlier_users.get(f"{module}/{revision}", self.verified_user)

    def runs_for(self, capsule: StoredCapsule) -> str:
        """Returns the verified user under whose account an agent with --user-accounts runs the capsule."""
        module = self.module_of(capsule)
        if module.account and module.account_verified:
            return module.account
        return self.verified_user_of(capsule.module, capsule.revision)

    def id_of(self, capsule: StoredCapsule) -> int:
        """Returns the capsule's job id or, in an array, its task's id."""
        is_numbered = self.task_ids and self.modules[0].array and int(capsule.slot) < self.task_ids
        return self.job_id + (int(capsule.slot) + 1 if is_numbered else 0)

    def revision(self, module: str) -> int:
        return self.revisions.get(module, 0)

    def module_of(self, capsule: StoredCapsule) -> Module:
        """The definition that the capsule runs, which during a rollout may be an earlier one."""
        modules = self.defaulted or self.template.modules
        if len(modules) == 1 and not self.outgoing:
            return modules[0]
        return self.module_at(capsule.key.module, capsule.revision)


class StoredStop(_Record, frozen=True, kw_only=True):
    """A run that has been taken off its node, until its processes are gone."""

    capsule: StoredCapsule
    agent: str
    index: int
    ended: EndedRun
    due_s: float
    outlasts_loss: bool = False
    scheduled_by: str = ""

    @classmethod
    def of(cls, run: StoppingRun) -> Self:
        return cls(capsule=StoredCapsule.of(run.capsule), **_common(run, _OF_STOPS))

    def public(self) -> StoppingRun:
        return StoppingRun(capsule=self.capsule.public(), **_common(self, _OF_STOPS))

    @property
    def key(self) -> tuple[CapsuleKey, int]:
        return self.capsule.key, self.capsule.run

    @property
    def team(self) -> str:
        return self.capsule.key.team

    @property
    def mission_key(self) -> MissionKey:
        return self.capsule.mission_key

    @property
    def shown(self) -> StoredCapsule:
        ended = self.ended
        return self.capsule.but(state=CapsuleState.STOPPING, reason=ended.reason, reason_code=ended.reason_code)


@dataclass(frozen=True, slots=True)
class IdOffset:
    """How many job ids arrays' tasks have taken. A job's id is the index at which it is admitted, plus this."""

    value: int = 0


class Author(NamedTuple):
    """Who sent a Mission: `login` as claimed, and `verified` by certificate or account. An operator is not a team."""

    login: str = ""
    verified: str = ""
    is_team: bool = False

    @classmethod
    def of(cls, admitted: AdmittedTerms) -> "Author":
        return cls(admitted.submitted_by, admitted.verified_user, admitted.by_team)


class Write(Struct, Generic[R], gc=False):
    """A record's new value or, if it is deleted, its last value. The ledger fills in `before`.

    A capsule's write may cover only some slots of a counted record. The ledger then adds a write for each range of the
    other slots, with the whole record as `split_from`. The capsules in those writes have not changed.
    """

    record: R
    deleted: bool = False
    before: R | None = None
    split_from: R | None = None


def _reader(public: type, stored: type[Struct], *others: str) -> tuple[list[str], Any]:
    names = [each.name for each in fields(public) if each.name in stored.__struct_fields__ and each.name not in others]
    return names, attrgetter(*names)


def _common(value: object, reader: tuple[list[str], Any]) -> dict[str, Any]:
    """The fields that are the same in both forms."""
    return dict(zip(reader[0], reader[1](value), strict=True))


_OF_CAPSULES = _reader(Capsule, StoredCapsule)
_OF_MISSIONS = _reader(AdmittedMission, StoredMission)
_OF_STOPS = _reader(StoppingRun, StoredStop, "capsule")
