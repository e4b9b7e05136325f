"""Who is calling, and what each method allows."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from orbit_api.primitives import limits
from orbit_api.primitives.errors import Denied
from orbit_api.primitives.version import PROTOCOL

# The prefix of a role in a certificate's O. A company's CA may have issued O=operator for other purposes.
ROLE_PREFIX = "orbit:"


class Role(StrEnum):
    OPERATOR = "operator"
    TEAM = "team"
    READER = "reader"
    CONSTELLATION = "constellation"
    NODE = "node"
    PLANE = "plane"


class CallingJob(NamedTuple):
    """The run on whose behalf a node calls. Work that it submits has the `login` and `verified` user of its Mission.

    is_confined: work that it submits counts as a team's work. False only if the job runs under an operator's account.
    """

    mission: str
    slot: str  # The index of an array's task. Empty for any other job.
    login: str
    verified: str
    is_confined: bool


class Caller(NamedTuple):
    """A caller's identity. With no role it may do anything: it is an operator on loopback, or anyone with --insecure.

    `scope` is the Constellation that the caller's CA is limited to.
    `user` is set for one member of a team, and `more_teams` if that member is an account in several teams.
    `account` is set on loopback, with `advice` to show when a call is denied.
    `protocol` is the caller's version, which can differ from the server's only in a method that serves any version.
    """

    role: Role | None = None
    name: str = ""
    scope: str = ""
    user: str = ""
    protocol: int = PROTOCOL
    more_teams: tuple[str, ...] = ()
    account: str = ""
    advice: str = ""
    job: CallingJob | None = None

    def __str__(self) -> str:
        if self.job:
            return f"job {self.name}/{self.job.mission}"
        if self.account:
            return f"account {self.account}"
        return f"{self.role} {self.name}{f' ({self.user})' * bool(self.user)}" if self.role else "anyone (plaintext)"

    @property
    def person(self) -> str:
        """The user that the caller's certificate or group verifies. Empty if the caller has no role."""
        return self.user or self.name

    def owns(self, team: str) -> bool:
        return self.role in (None, Role.OPERATOR) or (self.role is Role.TEAM and team in (self.name, *self.more_teams))

    def must_own(self, team: str, doing: str) -> None:
        if not self.owns(team):
            advice = f" (--team {self.name} names its own)" if self.role is Role.TEAM else ""
            raise Denied(f"{self} may not {doing} of team {team[:253]}{advice}")

    def must_count_in(self, constellation: str) -> None:
        if constellation and self.scope not in ("", constellation):
            raise Denied(f"the certificate of {self} is from the CA of Constellation {self.scope}")

    def must_be(self, name: str) -> None:
        if self.name != name:
            raise Denied(f"{self} may speak only for itself; --name must be the name in its certificate")


class Protocols(Enum):
    """Which protocol versions a method serves."""

    OWN = auto()
    OWN_OR_NONE = auto()  # Tools such as grpcurl send no version.
    ANY = auto()


@dataclass(frozen=True)
class Rule:
    """Who may call a method. `check` is given the caller and each request message, and raises Denied.

    for_jobs: a further check for a job's own credentials. Jobs may call only the methods that have this check.
    is_public: without TLS, every local account may call the method, so the kernel need not be asked who is calling.
    """

    roles: frozenset[Role]
    check: Callable[[Caller, Any], None] = lambda _caller, _request: None
    at_once: int = limits.CALLS_AT_ONCE
    protocols: Protocols = Protocols.OWN_OR_NONE
    is_public: bool = False
    for_jobs: Callable[[Caller, Any], None] | None = None


NO_ONE = Rule(frozenset())
OPERATORS = frozenset({Role.OPERATOR})
WRITERS = OPERATORS | {Role.TEAM}
READERS = WRITERS | {Role.READER}
