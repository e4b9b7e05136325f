"""What passes between a Constellation and its node agents."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta

from orbit_api.model.execution import Execution, Usage
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import Capsule, CapsuleState
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_digest, check_id, check_range, check_size, check_text
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import MEMORY

_RUN_ID = re.compile(r"[0-9a-f]{20}")


def as_reason(text: str) -> str:
    """Converts any program's text to one printable line that is short enough for a RunReport."""
    words = " ".join(text.split())[: limits.REASON_LENGTH]
    return "".join(each if each.isprintable() and each != "\ufffd" else "?" for each in words)


@dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    """One capsule that a node should be running.

    `images` maps each image to its digest, or to "" until the digest is resolved. `user` is the name in the certificate
    that the work was submitted with, if there was a certificate.
    """

    run_id: str
    capsule: Capsule
    module: Module
    priority: int
    images: Labels = Labels()
    user: str = ""
    may_retry_elsewhere: bool = False
    cores: tuple[int, ...] = ()
    devices: tuple[str, ...] = ()
    job_id: int = 0
    nodes: tuple[str, ...] = ()
    access: str = ""

    def __post_init__(self) -> None:
        if not _RUN_ID.fullmatch(self.run_id):  # The id is used to name a folder and a cgroup.
            raise InvalidInput(f"{quoted(self.run_id)} is not the id of a run", "run_id")
        for digest in filter(None, self.images.values()):
            check_digest(digest, "images")

    def whole_limit(self, resource: str = MEMORY) -> int:
        """The capsule's limit, or 0 for no limit. If the Module sets none, every Payload must have a limit."""
        limited = self.module.limits.get(resource) or all(p.limits.get(resource) for p in self.module.all_payloads)
        return self.capsule.limits.get(resource, 0) if limited else 0


@dataclass(frozen=True, slots=True, kw_only=True)
class RunReport:
    """One run's status. Placed means that the run has not started yet, and Pending that it was evicted or stopped."""

    run_id: str
    state: CapsuleState = CapsuleState.PLACED
    reason: str = ""
    execution: Execution = Execution()
    unknown: bool = False  # The capsule is unaccounted for, and the agent has no record of the run.
    images: Labels = Labels()  # The digests that the agent resolved, where the order had none.
    reason_code: Reason = Reason.UNSPECIFIED
    over_in_s: float | None = None  # The time limit and grace period will end the run within this time.
    log: bytes = b""  # A short log is sent with the job's final report, which saves a call.

    def __post_init__(self) -> None:
        check_text(self.reason, "reason", longest=limits.REASON_LENGTH)
        check_text(self.execution.restarted_after, "execution", "restarted_after", longest=limits.REASON_LENGTH)
        check_size(self.execution.steps, limits.STEPS_KEPT, "execution", "steps")
        check_range(self.over_in_s or 0, 0, 3 * limits.DURATION_S, "over_in_s")
        for digest in self.images.values():
            check_digest(digest, "images")

    @property
    def why(self) -> Why:
        return Why(self.reason_code, self.reason)

    def because(self, why: Why) -> "RunReport":
        return replace(self, reason_code=why.code, reason=why.text)

    @property
    def ended(self) -> bool:
        return self.state not in (CapsuleState.PLACED, CapsuleState.RUNNING, CapsuleState.STOPPING)

    @property
    def has_verdict(self) -> bool:
        return self.state in (CapsuleState.SUCCEEDED, CapsuleState.FAILED)


@dataclass(frozen=True, slots=True, kw_only=True)
class LedgerPosition:
    """A point in one ledger's history.

    A ledger with no journal has no `lineage`. `term` identifies the period in which one process was the writer.
    """

    lineage: str = ""
    ledger_id: str = ""
    term: str = ""
    epoch: int = 0
    index: int = 0

    def __post_init__(self) -> None:
        for name in ("lineage", "ledger_id", "term"):
            check_id(getattr(self, name), name)
        for name in ("epoch", "index"):
            check_range(getattr(self, name), 0, 2**62, name)


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeReport:
    """A node's state, as its agent reports it.

    `constellation` is set while the node holds work. `obeyed` is the ledger position of its last orders, and `left` has
    its last position in each other lineage that it has followed. `unchanged` has the ids of the runs that have not
    changed since the previous report, and `runs` has the other runs.
    """

    node: Node
    session: str = ""
    sequence: int = 0
    ledger_id: str = ""
    constellation: str = ""
    runs: tuple[RunReport, ...] = ()
    usage: Usage | None = None
    notes: tuple[str, ...] = ()
    obeyed: LedgerPosition = LedgerPosition()
    retired: bool = False
    account: str = ""
    unchanged: tuple[str, ...] = ()
    left: tuple[LedgerPosition, ...] = ()

    def __post_init__(self) -> None:
        if not self.node.agent:
            raise InvalidInput("is required", "node", "agent")
        check_id(self.session, "session")
        check_text(self.constellation, "constellation")
        check_size(self.runs, limits.RUNS_PER_NODE, "runs")
        check_size(self.unchanged, limits.RUNS_PER_NODE, "unchanged")
        check_size(self.left, limits.LINEAGES_LEFT, "left")
        check_size(self.notes, limits.RULES, "notes")
        for note in self.notes:
            check_text(note, "notes")


@dataclass(frozen=True, slots=True, kw_only=True)
class Welcome:
    """The Constellation's reply to a NodeReport."""

    constellation: str
    ledger_id: str
    report_every: timedelta
    keep_finished: timedelta
    standby: bool = False
    keep_files: timedelta = timedelta()
    logs_refused: tuple[str, ...] = ()
    remembers: bool = False
