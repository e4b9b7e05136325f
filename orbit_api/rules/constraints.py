"""Which nodes work may use, whatever their room: selectors, affinity, taints and GPU models."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from operator import attrgetter
from typing import Any, TypeVar

from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_label_key, check_labels, check_range, check_size, check_text
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.resources import GPU

HOSTNAME = "kubernetes.io/hostname"
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class TaintEffect(StrEnum):
    NO_SCHEDULE = "NoSchedule"
    PREFER_NO_SCHEDULE = "PreferNoSchedule"
    NO_EXECUTE = "NoExecute"


class Operator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"
    GT = "Gt"
    LT = "Lt"
    EQUAL = "Equal"


class Ability(StrEnum):
    """How an agent runs work. A declared node runs nothing, so it needs none."""

    IMAGES = "images"
    # The agent runs a Payload's command on the machine, even if the Payload names an image.
    IGNORES_IMAGES = "ignores-images"
    ACCOUNTS = "accounts"  # The agent runs verified users' work under their own Unix accounts.
    SHARED_ACCOUNT = "shared-account"  # The agent is not root, so all work runs under the agent's account.
    OPERATORS_ONLY = "operators-only"  # The agent's account is an operator. The Constellation sets this.


class Objection(IntEnum):
    """Why a node is ruled out before its room is looked at."""

    NONE = 0
    NOT_READY = 1
    CORDONED = 2
    TAINTED = 3
    LABELS = 4
    GPU_MODEL = 5
    NO_IMAGES = 6
    NEEDS_UPGRADE = 7
    OPERATORS_ONLY = 8
    UNHEALTHY = 9
    SET_ASIDE = 10
    DOWNTIME = 11
    ACCOUNT = 12

    def __str__(self) -> str:
        return _OBJECTIONS[self]


_OBJECTIONS = (
    *("", "not ready", "cordoned", "tainted", "with other labels", "without that GPU model"),
    "whose agent runs no images (see `orbit node run --images`)",
    "awaiting an upgrade of Orbit (see `orbit versions`)",
    "whose agent runs work under an operator's account (start it as root)",
    "unhealthy (see `orbit get nodes`)",
    "set aside after failures (see `orbit get nodes`)",
    "in a downtime",
    "whose agent cannot run work under that account (see `orbit node run --user-accounts`)",
)


@dataclass(frozen=True, slots=True, order=True)
class Taint:
    key: str
    value: str = ""
    effect: TaintEffect = TaintEffect.NO_SCHEDULE

    def __post_init__(self) -> None:
        check_label_key(self.key, "key")
        check_text(self.value, "value")

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


MEMORY_PRESSURE = Taint("node.kubernetes.io/memory-pressure")
DISK_PRESSURE = Taint("node.kubernetes.io/disk-pressure")


@dataclass(frozen=True, slots=True)
class Toleration:
    key: str = ""
    operator: Operator = Operator.EQUAL
    value: str = ""
    effect: TaintEffect | None = None

    def __post_init__(self) -> None:
        check_text(self.key, "key", longest=limits.LABEL_KEY_LENGTH)
        check_text(self.value, "value")
        if self.operator not in (Operator.EQUAL, Operator.EXISTS):
            raise InvalidInput("must be Equal or Exists", "operator")
        if self.operator == Operator.EQUAL and not self.key:
            raise InvalidInput("may be empty only with the operator Exists", "key")
        if self.operator == Operator.EXISTS and self.value:
            raise InvalidInput("must be empty with the operator Exists", "value")

    def covers(self, taint: Taint) -> bool:
        return (
            self.effect in (None, taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == Operator.EXISTS or self.value == taint.value)
        )


@dataclass(frozen=True, slots=True)
class Requirement:
    """A condition on one node label."""

    key: str
    operator: Operator = Operator.IN
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_label_key(self.key, "key")
        check_size(self.values, limits.LABEL_VALUES, "values")
        for value in self.values:
            check_text(value, "values")
        if self.operator in (Operator.GT, Operator.LT):
            if len(self.values) != 1 or not _INTEGER.fullmatch(self.values[0]):
                raise InvalidInput(f"must be one whole number with the operator {self.operator}", "values")
        elif (self.operator in (Operator.EXISTS, Operator.DOES_NOT_EXIST)) == bool(self.values):
            must = "must" if self.values else "must not"
            raise InvalidInput(f"{must} be empty with the operator {self.operator}", "values")

    def met_by(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case Operator.IN | Operator.EQUAL:
                return value in self.values
            case Operator.NOT_IN:
                return value not in self.values
            case Operator.EXISTS:
                return value is not None
            case Operator.DOES_NOT_EXIST:
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == Operator.GT else int(value) < bound


@dataclass(frozen=True, slots=True)
class AffinityTerm:
    """Matches a node that meets all the requirements. As in Kubernetes, an empty term matches no node."""

    requirements: tuple[Requirement, ...] = ()

    def __post_init__(self) -> None:
        check_size(self.requirements, limits.RULES, "requirements")

    def met_by(self, labels: Mapping[str, str]) -> bool:
        return bool(self.requirements) and all(each.met_by(labels) for each in self.requirements)


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """What a Module, or a question to the plane, asks of a node besides room."""

    node_selector: Labels = Labels()
    node_affinity: tuple[AffinityTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    gpu_models: tuple[str, ...] = ()
    gpu_devices: int = 0

    def __post_init__(self) -> None:
        check_labels(self.node_selector, "node_selector")
        check_size(self.node_affinity, limits.RULES, "node_affinity")
        check_size(self.tolerations, limits.RULES, "tolerations")
        check_size(self.gpu_models, limits.RULES, "gpu_models")
        for model in self.gpu_models:
            check_text(model, "gpu_models")
        check_range(self.gpu_devices, 0, limits.GPUS_PER_NODE, "gpu_devices")

    def constraints(self) -> "Constraints":
        """A value with only the constraints, so that different Modules with equal constraints share one key."""
        return _shared(_own_fields(self), self.needs_images, self.names_images, self.is_confined, self.needs_account)

    @property
    def needs_images(self) -> bool:
        """Whether a node's agent must be one that runs images."""
        return False

    @property
    def names_images(self) -> bool:
        """Whether a node's agent must either run images or be set to ignore them."""
        return False

    @property
    def is_confined(self) -> bool:
        """Whether the work must avoid nodes that run work under an operator's account."""
        return False

    @property
    def needs_account(self) -> tuple[str, bool]:
        """The Unix account that the work must run under, if any, and whether its sender may use it on any node."""
        return "", False

    @property
    def reads_labels(self) -> bool:
        return bool(self.node_selector or self.node_affinity)

    def tolerates(self, taints: tuple[Taint, ...], *effects: TaintEffect) -> bool:
        """Whether every taint with one of these effects is tolerated."""
        return all(
            any(toleration.covers(taint) for toleration in self.tolerations)
            for taint in taints
            if taint.effect in effects
        )

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.node_selector.match(labels) and (
            not self.node_affinity or any(term.met_by(labels) for term in self.node_affinity)
        )

    def objection(self, labels: Mapping[str, str], taints: tuple[Taint, ...], gpu_model: str) -> Objection:
        if taints and not self.tolerates(taints, TaintEffect.NO_SCHEDULE, TaintEffect.NO_EXECUTE):
            return Objection.TAINTED
        if not self.selects(labels):
            return Objection.LABELS
        if self.gpu_models and gpu_model not in self.gpu_models:
            return Objection.GPU_MODEL
        return Objection.NONE


@dataclass(frozen=True, kw_only=True)
class _OnAgents(Constraints):
    """Constraints that include what a Module requires of a node's agent."""

    of_agent: tuple[bool, bool, bool, tuple[str, bool]]

    @property
    def needs_images(self) -> bool:
        return self.of_agent[0]

    @property
    def names_images(self) -> bool:
        return self.of_agent[1]

    @property
    def is_confined(self) -> bool:
        return self.of_agent[2]

    @property
    def needs_account(self) -> tuple[str, bool]:
        return self.of_agent[3]


C = TypeVar("C", bound=Constraints)


def with_extended_resources_tolerated(constraints: C, requests: Iterable[str]) -> C:
    """Tolerates the taint named after each requested extended resource, like Kubernetes' ExtendedResourceToleration."""
    names = ["nvidia.com/gpu" if name == GPU else name for name in requests]
    extended = [name for name in names if "/" in name and "kubernetes.io/" not in name]
    added = tuple(Toleration(name, Operator.EXISTS, effect=TaintEffect.NO_SCHEDULE) for name in extended)
    return (
        replace(constraints, tolerations=(*constraints.tolerations, *added)[: limits.RULES]) if added else constraints
    )


_own_fields = attrgetter(*Constraints.__dataclass_fields__)


@bounded_cache(1024)
def _shared(values: tuple[Any, ...], *of_agent: Any) -> Constraints:
    fields = dict(zip(Constraints.__dataclass_fields__, values, strict=True))
    return _OnAgents(**fields, of_agent=of_agent) if any(of_agent[:3]) or of_agent[3][0] else Constraints(**fields)


def parse_taint(text: str) -> tuple[str, str | None, TaintEffect | None]:
    """The parts of KEY[=VALUE][:EFFECT]."""
    pair, _, effect = text.partition(":")
    key, equals, value = pair.partition("=")
    if effect and effect not in list(TaintEffect):
        raise InvalidInput(f"{quoted(effect)} is not one of {', '.join(TaintEffect)}")
    return key, value if equals else None, TaintEffect(effect) if effect else None


def parse_toleration(text: str) -> Toleration:
    """Parses KEY[=VALUE][:EFFECT], as for a taint. A part that is left out matches anything."""
    key, value, effect = parse_taint(text)
    return Toleration(key, Operator.EXISTS if value is None else Operator.EQUAL, value or "", effect)


def barring(taints: Iterable[Taint]) -> tuple[Taint, ...]:
    """The taints that keep work off a node, in sorted order."""
    return tuple(sorted(taint for taint in taints if taint.effect != TaintEffect.PREFER_NO_SCHEDULE))
