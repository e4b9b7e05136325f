"""Asking a ledger for a change, and what it answers."""

from dataclasses import KW_ONLY, dataclass
from enum import StrEnum

from orbit_api.model.downtime import Downtime
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import Mission
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare, LimitRange, PriorityClass, Quota
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.services import DisruptionBudget
from orbit_api.primitives.checks import check_id, check_name, check_text
from orbit_api.primitives.errors import InvalidInput, OrbitError
from orbit_api.rules.quota import QuotaAmounts

Spec = (
    Node
    | Quota
    | LimitRange
    | PriorityClass
    | Autoscaler
    | FairShare
    | Secret
    | ConfigMap
    | DisruptionBudget
    | Downtime
    | Mission
)


class Kind(StrEnum):
    NODE = "Node"
    QUOTA = "Quota"
    LIMIT_RANGE = "LimitRange"
    PRIORITY_CLASS = "PriorityClass"
    MISSION = "Mission"
    CAPSULE = "Capsule"
    AUTOSCALER = "Autoscaler"
    FAIR_SHARE = "FairShare"
    SECRET = "Secret"
    CONFIG_MAP = "ConfigMap"
    DISRUPTION_BUDGET = "DisruptionBudget"
    DOWNTIME = "Downtime"


_KINDS = {each.value: each for each in Kind}
_TEAMLESS = (Kind.NODE, Kind.PRIORITY_CLASS, Kind.DOWNTIME)


@dataclass(frozen=True, slots=True)
class Ref:
    """Names one object. `team` is ignored for kinds that do not belong to a team."""

    kind: Kind
    name: str
    team: str = DEFAULT_TEAM

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        check_name(self.team, "team")

    @classmethod
    def to(cls, spec: Spec) -> "Ref":
        return cls(_KINDS[type(spec).__name__], spec.name, getattr(spec, "team", DEFAULT_TEAM))

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" if self.kind in _TEAMLESS else f"{self.kind} {self.team}/{self.name}"


def label_of(spec: Spec) -> str:
    """The same as `str(Ref.to(spec))`, but faster for a Mission because the names are not validated again."""
    return f"Mission {spec.team}/{spec.name}" if type(spec) is Mission else str(Ref.to(spec))


@dataclass(frozen=True, slots=True)
class Proposal:
    """An object to create or change, and the conditions for doing so.

    request_id: a retry with the same id gets the first answer and changes nothing more.
    if_version: apply only if this is the Mission's version; 0 means that the Mission must not exist.
    only_if_fits: admit a new Mission only if all of it can be placed at once.
    intent_id: the intent under which the plane gave its hint.
    user: the sender. A new Mission that names no user takes this user's turn in the team's queue.
    """

    spec: Spec
    _: KW_ONLY
    request_id: str = ""
    if_version: int | None = None
    only_if_fits: bool = False
    intent_id: str = ""
    user: str = ""

    def __post_init__(self) -> None:
        if self.request_id or self.intent_id:
            check_id(self.request_id, "request_id")
            check_id(self.intent_id, "intent_id")
        check_text(self.user, "user")
        if (self.if_version is not None or self.only_if_fits) and not isinstance(self.spec, Mission):
            raise InvalidInput("if_version and only_if_fits are for Missions")


class Effect(StrEnum):
    CREATED = "created"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    DELETED = "deleted"
    REFUSED = "refused"


class Cause(StrEnum):
    OVER_QUOTA = "over quota"
    LIMIT_RANGE = "limit range"
    NOT_FOUND = "not found"
    CONFLICT = "conflict"
    NO_ROOM = "no room"
    NEVER_FITS = "never fits"
    LEDGER_FULL = "ledger full"


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why nothing was changed. For a quota, `asked`, `remaining` and `hard` hold the numbers."""

    cause: Cause
    message: str
    asked: QuotaAmounts = QuotaAmounts()
    remaining: QuotaAmounts = QuotaAmounts()
    hard: QuotaAmounts = QuotaAmounts()
    reason_code: Reason = Reason.UNSPECIFIED  # Set if it is more specific than `cause`.

    @property
    def why(self) -> Why:
        return Why(self.reason_code or Reason[self.cause.name], self.message)


class Refused(OrbitError):
    """A ledger refused a request, and changed nothing."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of a proposal, and the ledger index at which it took effect."""

    effect: Effect
    index: int
    refusal: Refusal | None = None


def refused(cause: Cause, message: str, code: Reason = Reason.UNSPECIFIED) -> Refused:
    return Refused(Refusal(cause, message, reason_code=code))
