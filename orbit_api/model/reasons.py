"""Why work waits, has ended or was refused: a code for programs, beside a text for people."""

import re
from enum import StrEnum
from typing import NamedTuple

from orbit_api.model.keys import MissionKey


class Reason(StrEnum):
    """A `reason_code`. `reasons.proto` explains each. One from a later version of Orbit is read as UNSPECIFIED."""

    UNSPECIFIED = ""

    # It waits for a node.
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

    # It was taken off its node, and waits again.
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

    # It is on a node.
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

    # It has ended.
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

    # It was refused, or a cluster was passed over. NO_ROOM and others from above occur here too.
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

    # Elsewhere.
    EXTERNAL = "External"


class Why(NamedTuple):
    """A reason on its way to a record's `reason_code` and `reason`. It is false when there is none."""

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
    """For a page to make a link of: the words before the Mission that `preempted` named, it, and the words after."""
    found = _PREEMPTOR.search(text)
    return (text[: found.start()], MissionKey(found[1], found[2]), text[found.end() :]) if found else (text, None, "")
