"""The settings for a running Module: ports, probes, warning signals and rollouts."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_range
from orbit_api.primitives.errors import InvalidInput, quoted

if TYPE_CHECKING:
    from pydantic_core import CoreSchema

WARNING_SIGNALS = ("HUP", "INT", "QUIT", "USR1", "USR2", "ALRM", "TERM", "CONT", "URG", "XCPU")
_PORTION = re.compile(r"[0-9]{1,6}%?")
_SURROGATE = re.compile("[\ud800-\udfff]")
_PORT_NAME = re.compile(r"[a-z0-9-]{1,63}")
_PATH = re.compile(r"/[!-~]{0,2000}")


def check_command(command: tuple[str, ...], *place: str | int) -> None:
    if any("\0" in word for word in command):
        raise InvalidInput("must not hold a NUL character", *place)
    if any(_SURROGATE.search(word) for word in command):
        raise InvalidInput("has bytes that are not UTF-8", *place)


@dataclass(frozen=True, slots=True, kw_only=True)
class Port:
    """A port that a Payload listens on. With no `number`, Orbit chooses a number for each capsule."""

    name: str = "main"
    number: int = 0

    def __post_init__(self) -> None:
        if not _PORT_NAME.fullmatch(self.name):
            raise InvalidInput(f"{quoted(self.name)} must be 1 to 63 small letters, digits and hyphens", "name")
        check_range(self.number, 0, 65535, "number")

    @property
    def variable(self) -> str:
        return "PORT_" + self.name.upper().replace("-", "_")


@dataclass(frozen=True, slots=True, kw_only=True)
class Probe:
    """Passes when its command exits 0, or its port accepts a connection, or a GET of `path` there succeeds.

    `port_name` names one of the Module's ports, in place of a number.
    """

    command: tuple[str, ...] = ()
    port: int = 0
    path: str = ""
    initial_delay_s: float = 0.0
    period_s: float = 2.0
    timeout_s: float = 1.0
    failures: int = 3
    port_name: str = ""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.port or self.port_name or self.path):
            raise InvalidInput("must have a command or a port, and not both")
        if self.port and self.port_name:
            raise InvalidInput("cannot go with port", "port_name")
        check_command(self.command, "command")
        check_range(self.port, 0 if self.command or self.port_name else 1, 65535, "port")
        if self.path and not _PATH.fullmatch(self.path):
            raise InvalidInput(f"{quoted(self.path)} must start with / and be percent-encoded", "path")
        check_range(self.initial_delay_s, 0, limits.DURATION_S, "initial_delay_s")
        check_range(self.period_s, 0.05, limits.DURATION_S, "period_s")
        check_range(self.timeout_s, 0.05, limits.DURATION_S, "timeout_s")
        check_range(self.failures, 1, 1_000_000, "failures")


@dataclass(frozen=True, slots=True, kw_only=True)
class WarningSignal:
    """A signal sent `before_s` before the time limit, to each Payload's first process or, with `to_steps`, to steps."""

    signal: str = "USR1"
    before_s: float = 60.0
    to_steps: bool = False

    def __post_init__(self) -> None:
        if self.signal not in WARNING_SIGNALS:
            raise InvalidInput(f"{quoted(self.signal)} is not one of {', '.join(WARNING_SIGNALS)}", "signal")
        check_range(self.before_s, 0.001, limits.DURATION_S, "before_s")


class Portion(str):
    """A count, or a share such as 25%."""

    __slots__ = ()

    def check(self, *place: str | int) -> None:
        if not _PORTION.fullmatch(self):
            raise InvalidInput(f"must be a count, or a share such as 25%, not {quoted(self)}", *place)

    def of(self, whole: int, *, round_up: bool) -> int:
        hundredths = int(self.removesuffix("%")) * (whole if self.endswith("%") else 100)
        return (hundredths + 99 * round_up) // 100

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> "CoreSchema":
        from pydantic_core import core_schema  # Only the file readers pay for this import.

        return core_schema.no_info_plain_validator_function(cls)


@dataclass(frozen=True, slots=True, kw_only=True)
class Rollout:
    """How a service's capsules are replaced.

    The default is no surge, because two replicas on one node may both need a port that they do not declare.

    min_ready_s: how long a capsule must stay ready to count as available. Default: 5, or 0 with a readiness probe.
    progress_deadline_s: how long a rollout may make no progress before it counts as failed.
    in_place: a capsule stops before its replacement is created, even in a drain. The replacement takes its ordinal.
    """

    max_surge: Portion = Portion("0")
    max_unavailable: Portion = Portion("25%")
    min_ready_s: float | None = None
    progress_deadline_s: float = 600.0
    in_place: bool = False

    def __post_init__(self) -> None:
        Portion(self.max_surge).check("max_surge")
        Portion(self.max_unavailable).check("max_unavailable")
        check_range(self.min_ready_s or 0, 0, limits.DURATION_S, "min_ready_s")
        check_range(self.progress_deadline_s, 0.001, 2**31, "progress_deadline_s")

    @property
    def wants_all_ready(self) -> bool:
        """Whether `max_unavailable` is written as 0, and is not merely rounded down to that."""
        return not self.unavailable(100)

    @property
    def recreates(self) -> bool:
        """Whether all old capsules stop before any new capsule is created."""
        return self.in_place and self.max_unavailable == "100%"

    def surge(self, replicas: int) -> int:
        return Portion(self.max_surge).of(replicas, round_up=True)

    def unavailable(self, replicas: int) -> int:
        return Portion(self.max_unavailable).of(replicas, round_up=False)
