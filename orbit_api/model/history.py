"""The record of work that has ended, and its totals."""

from dataclasses import dataclass
from enum import StrEnum

from orbit_api.model.execution import Step
from orbit_api.model.job_options import Allocation
from orbit_api.model.keys import capsule_name
from orbit_api.model.reasons import Reason
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_label_key, check_range, check_size, check_text
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import Resources

_LAST_S = 1e11


class RunEnd(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"  # Also used for work that was deleted or replaced.
    REQUEUED = "Requeued"  # The capsule went back to the queue, for example after preemption.


@dataclass(frozen=True, slots=True, kw_only=True)
class JobInfo:
    """What all the runs of one job have in common. `history.proto` explains each field."""

    id: int
    name: str
    account: str = ""
    comment: str = ""
    priority_class: str = ""
    time_limit_s: float = 0.0
    capsules: int = 0
    working_dir: str = ""
    has_script: bool = False
    allocation: Allocation | None = None
    is_array: bool = False
    at_once: int = 0
    task_ids: int = 0
    submitted_s: float = 0.0

    def id_of(self, task: int | None) -> int:
        """The job id of one task. A task that was added to its array later has the array's id."""
        return self.id + task + 1 if task is not None and task < self.task_ids else self.id


@dataclass(frozen=True, slots=True, kw_only=True)
class EndedRun:
    """One ended run of a capsule or, with no `slot`, all the capsules of a stopped Mission that had not started.

    `index` identifies the commit that ended the run, and `position` orders the runs of that commit. Times are in
    seconds since 1970. `started_s` is 0 if the run never started.
    """

    index: int
    position: int = 0
    team: str
    mission: str
    module: str = ""
    slot: str = ""
    run: int = 0
    user: str = ""
    user_verified: bool = False
    node: str = ""
    end: RunEnd
    reason: str = ""
    queued_s: float = 0.0
    started_s: float = 0.0
    ended_s: float
    exit_code: int | None = None
    restarts: int = 0
    restarted_after: str = ""
    requests: Resources = Resources()
    peak_cpu_milli: int = 0
    peak_memory_bytes: int = 0
    reason_code: Reason = Reason.UNSPECIFIED
    mean_gpu_milli: int | None = None
    peak_gpu_memory_bytes: int | None = None
    labels: Labels = Labels()
    job: JobInfo | None = None
    tasks: str = ""
    signal: int = 0
    steps: tuple[Step, ...] = ()

    @property
    def name(self) -> str:
        return capsule_name(self.mission, self.module, self.slot) if self.slot else self.mission

    @property
    def run_s(self) -> float:
        return self.ended_s - self.started_s if self.started_s else 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryFilter:
    """Selects ended runs. Each field narrows the result.

    A run matches if it overlaps the period from `since_s` to `until_s`. `limit` keeps the latest runs.
    """

    team: str = ""
    user: str = ""
    mission: str = ""
    slot: str = ""
    ends: tuple[RunEnd, ...] = ()
    since_s: float = 0.0
    until_s: float = 0.0
    after_index: int = 0
    limit: int = 0
    by_labels: tuple[str, ...] = ()  # For totals: the label keys to group by.

    def __post_init__(self) -> None:
        for name in ("team", "user", "mission", "slot"):
            check_text(getattr(self, name), name)
        check_range(self.since_s, 0, _LAST_S, "since_s")
        check_range(self.until_s, 0, _LAST_S, "until_s")
        check_size(self.by_labels, limits.RULES, "by_labels")
        for key in self.by_labels:
            check_label_key(key, "by_labels")


@dataclass(frozen=True, slots=True, kw_only=True)
class UsageTotal:
    """What one user's work in one team requested, times how long it ran within a period."""

    team: str
    user: str
    runs: int
    cpu_hours: float
    gpu_hours: float
    memory_gib_hours: float
    labels: Labels = Labels()
