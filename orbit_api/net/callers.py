"""Who is calling, and what each method allows."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from orbit_api.primitives import limits
from orbit_api.primitives.errors import Denied
from orbit_api.primitives.version import PROTOCOL

ROLE_PREFIX = "orbit:"  # In a certificate's O. A company's CA may well have issued an O=operator for other ends.


class Role(StrEnum):
    OPERATOR = "operator"
    TEAM = "team"
    READER = "reader"
    CONSTELLATION = "constellation"
    NODE = "node"
    PLANE = "plane"


class CallingJob(NamedTuple):
    """The run on whose behalf a node calls. What it submits has the `login` and `verified` user of its own Mission.

    is_confined: what it submits is a team's work. It is not, only if the job already runs under an operator's account.
    """

    mission: str
    slot: str  # Of an array's task. Empty for any other job.
    login: str
    verified: str
    is_confined: bool


class Caller(NamedTuple):
    """With no role it may do anything: it is an operator on loopback, or anyone with --insecure.

    `scope` is the Constellation that its CA is for.
    `user` is set for one member of a team, and `more_teams` if that is an account which is in several.
    `account` is set on loopback, with `advice` for when it is denied something.
    `protocol` is the one that it speaks, which can differ only in a method that serves any.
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
        """Whom its certificate or its group vouches for. Empty with no role."""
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
    OWN_OR_NONE = auto()  # Such tools as grpcurl name none.
    ANY = auto()


@dataclass(frozen=True)
class Rule:
    """`check` is given the caller and each request message, and raises Denied.

    for_jobs: a further check for a job's own credentials, which may call only methods that have one.
    is_public: without TLS every local account may call it, so the kernel need not be asked which one does.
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
