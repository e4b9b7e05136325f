"""Jobs as they are listed by id: a row for each, or for each task of an array. `jobs.proto` explains each field."""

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
    REQUEUED = "Requeued"  # Only of an earlier attempt.


@dataclass(frozen=True, slots=True, kw_only=True)
class JobFilter:
    """Each field narrows the answer, but for the last two, which add what only history has."""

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
    """What a job asked for. Each of its `conditions` is yet to be met, and has a job's id as its `mission`."""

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
    """A job, one `task` of an array, or those of its `tasks` that have not started. `requests` are of each capsule."""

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
    request: JobRequest | None = None  # Only while the ledger has its Mission.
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
    """Who a Constellation takes a caller to be. `user` is empty unless a certificate or an account vouches for one."""

    constellation: str
    user: str = ""
    teams: tuple[str, ...] = ()
    is_operator: bool = False
