"""Why work waits, has ended or was refused: a code for programs, beside a text for people."""

import re
from enum import StrEnum
from typing import NamedTuple

from orbit_api.model.keys import MissionKey


class Reason(StrEnum):
    """A `reason_code`. `reasons.proto` explains each. A code from a later version of Orbit is read as UNSPECIFIED."""

    UNSPECIFIED = ""

    # The work is waiting for a node.
    NOT_YET_TRIED = "NotYetTried"
    NO_ROOM = "NoRoom"
    RESERVATION = "Reservation"
    PORTS = "Ports"
    SPREAD = "Spread"
    NODES_UNAVAILABLE = "NodesUnavailable"
    NO_MATCHING_NODE = "NoMatchingNode"
    NO_IMAGE_AGENT = "NoImageAgent"
    NEEDS_UPGRADE = "NeedsUpgrade"
    SHARE_LIMIT = "ShareLimit"
    CONCURRENCY_LIMIT = "ConcurrencyLimit"
    DEPENDENCY = "Dependency"
    HELD = "Held"
    MOVING = "Moving"
    SCHEDULER_FAULT = "SchedulerFault"
    AWAITING_STOP = "AwaitingStop"
    DOWNTIME = "Downtime"
    BEGIN_TIME = "BeginTime"

    # The work was taken off its node, and is waiting again.
    PREEMPTED = "Preempted"
    DRAINED = "Drained"
    NODE_LOST = "NodeLost"
    NODE_CHANGED = "NodeChanged"
    EVICTED = "Evicted"
    GANG_CHANGED = "GangChanged"
    GANG_RESTARTED = "GangRestarted"
    RELEASED = "Released"
    RETRYING = "Retrying"
    REQUEUED = "Requeued"

    # The work is on a node.
    PREPARING = "Preparing"
    MISSING_SECRET = "MissingSecret"
    INITIALIZING = "Initializing"
    NOT_READY = "NotReady"
    CRASH_LOOP_BACK_OFF = "CrashLoopBackOff"
    RESTARTED = "Restarted"
    SENDING_RESULTS = "SendingResults"
    WAITING_FOR_RANKS = "WaitingForRanks"
    NODE_SILENT = "NodeSilent"
    NODE_ERROR = "NodeError"
    UNACCOUNTED = "Unaccounted"
    DISRUPTION_BUDGET = "DisruptionBudget"

    # The work has ended.
    COMPLETED = "Completed"
    ERROR = "Error"
    OOM_KILLED = "OOMKilled"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    UNHEALTHY = "Unhealthy"
    START_ERROR = "StartError"
    ERR_IMAGE_PULL = "ErrImagePull"
    UPLOAD_ERROR = "UploadError"
    DOWNLOAD_ERROR = "DownloadError"
    INTERRUPTED = "Interrupted"
    CANCELLED = "Cancelled"
    DEPENDENCY_NEVER_SATISFIED = "DependencyNeverSatisfied"

    # The work was refused, or a cluster was rejected. NO_ROOM and other codes from above occur here too.
    OVER_QUOTA = "OverQuota"
    LIMIT_RANGE = "LimitRange"
    NOT_FOUND = "NotFound"
    CONFLICT = "Conflict"
    NEVER_FITS = "NeverFits"
    LEDGER_FULL = "LedgerFull"
    OVER_BUDGET = "OverBudget"
    SELECTOR = "Selector"
    OMITTED_LABEL = "OmittedLabel"
    UNREACHABLE = "Unreachable"
    DEGRADED = "Degraded"
    NO_CLUSTERS = "NoClusters"
    NOT_MOVABLE = "NotMovable"
    CANNOT_RUN = "CannotRun"

    # Kubernetes or Slurm gave a reason that has no counterpart in Orbit.
    EXTERNAL = "External"


class Why(NamedTuple):
    """A code and a text, for a record's `reason_code` and `reason`. A Why is false if its text is empty."""

    code: Reason = Reason.UNSPECIFIED
    text: str = ""

    def __bool__(self) -> bool:
        return bool(self.text)

    def __str__(self) -> str:
        return self.text

    def reworded(self, text: str) -> "Why":
        return Why(self.code, text)


def cancelled(how: str) -> Why:
    return Why(Reason.CANCELLED, f"Cancelled: {how}")


_PREEMPTOR = re.compile(r"(?<=preempted by )([^/]+)/(.+?)(?=, (?:which has a higher priority|whose team is below))")


def preempted(by: MissionKey, *, has_higher_priority: bool) -> Why:
    cause = "which has a higher priority" if has_higher_priority else "whose team is below its guarantee"
    return Why(Reason.PREEMPTED, f"preempted by {by}, {cause}")


def split_at_preemptor(text: str) -> tuple[str, MissionKey | None, str]:
    """Splits a reason from `preempted` into (text before, preempting Mission, text after), so a page can link it."""
    found = _PREEMPTOR.search(text)
    return (text[: found.start()], MissionKey(found[1], found[2]), text[found.end() :]) if found else (text, None, "")
