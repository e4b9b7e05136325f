"""Jobs listed by id, with a row for each job or array task. `jobs.proto` explains each field."""

from dataclasses import dataclass
from enum import StrEnum

from orbit_api.model.execution import Step
from orbit_api.model.history import JobInfo
from orbit_api.model.job_options import Condition, Streams
from orbit_api.model.keys import MAIN, MissionKey
from orbit_api.model.reasons import Reason
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_size
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import Resources


class JobState(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    STOPPING = "Stopping"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"
    REQUEUED = "Requeued"  # Used only for an earlier attempt.


@dataclass(frozen=True, slots=True, kw_only=True)
class JobFilter:
    """Selects jobs. Each field narrows the result, except the last two, which add rows from history."""

    ids: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    teams: tuple[str, ...] = ()
    since_s: float = 0.0
    until_s: float = 0.0
    only_unended: bool = False
    from_history: bool = False
    earlier_attempts: bool = False

    def __post_init__(self) -> None:
        for name in ("ids", "names", "users", "teams"):
            check_size(getattr(self, name), limits.LISTED_JOB_IDS, name)


@dataclass(frozen=True, slots=True, kw_only=True)
class JobRequest:
    """What a job asked for. `conditions` has only the unmet conditions, each with a job id in its `mission` field."""

    command: str = ""
    streams: Streams | None = None
    conditions: tuple[Condition, ...] = ()
    any_condition: bool = False
    singleton: bool = False
    exclusive: bool = False
    no_requeue: bool = False
    not_before_s: float = 0.0
    priority: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class JobRecord:
    """A job, one `task` of an array, or the array's `tasks` that have not started. `requests` are per capsule."""

    job: JobInfo
    mission: str
    team: str
    user: str
    task: int | None = None
    tasks: str = ""
    state: JobState
    reason: str = ""
    reason_code: Reason = Reason.UNSPECIFIED
    run: int = 0
    nodes: tuple[str, ...] = ()
    requests: Resources = Resources()
    labels: Labels = Labels()
    submitted_s: float = 0.0
    started_s: float = 0.0
    ended_s: float = 0.0
    exit_code: int | None = None
    signal: int = 0
    attempts: int = 0
    peak_memory_bytes: int = 0
    steps: tuple[Step, ...] = ()
    request: JobRequest | None = None  # Set only while the job's Mission is in the ledger.
    module: str = MAIN

    @property
    def id(self) -> int:
        return self.job.id_of(self.task)

    @property
    def key(self) -> MissionKey:
        return MissionKey(self.team, self.mission)

    @property
    def has_ended(self) -> bool:
        return self.state not in (JobState.PENDING, JobState.RUNNING, JobState.STOPPING)


@dataclass(frozen=True, slots=True, kw_only=True)
class CallerInfo:
    """A caller's identity, as a Constellation sees it. `user` is empty unless a certificate or account verifies it."""

    constellation: str
    user: str = ""
    teams: tuple[str, ...] = ()
    is_operator: bool = False
