"""What a job can ask for beyond room and a command. `objects.proto` explains each field."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_id, check_name, check_range, check_size, check_text
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import Labels


class Milestone(StrEnum):
    STARTED = "Started"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    ENDED = "Ended"
    EACH_TASK = "EachTask"


@dataclass(frozen=True, slots=True, kw_only=True)
class Condition:
    """Makes a job wait until another Mission of its team, or one `task` of that Mission, reaches a milestone."""

    mission: str
    until: Milestone = Milestone.SUCCEEDED
    task: int | None = None
    delay_s: float = 0.0

    def __post_init__(self) -> None:
        check_name(self.mission, "mission")
        check_range(self.task or 0, 0, limits.ARRAY_TASKS - 1, "task")
        check_range(self.delay_s, 0, limits.DURATION_S, "delay_s")
        if self.task is not None and self.until is Milestone.EACH_TASK:
            raise InvalidInput("cannot go with until: EachTask", "task")


class NoticeEvent(StrEnum):
    START = "start"
    END = "end"
    FAIL = "fail"
    REQUEUE = "requeue"
    TIME_LIMIT = "time_limit"


@dataclass(frozen=True, slots=True, kw_only=True)
class Notify:
    """The job events for which the Constellation runs its --notify command. `to` is passed to that command."""

    events: tuple[NoticeEvent, ...] = (NoticeEvent.END,)
    to: str = ""
    each_task: bool = False

    def __post_init__(self) -> None:
        check_size(self.events, limits.RULES, "events")
        check_text(self.to, "to")


def pack_variables(variables: Mapping[bytes, bytes]) -> bytes:
    return b"".join(b"%s=%s\0" % each for each in variables.items())


def unpack_variables(data: bytes) -> dict[bytes, bytes]:
    return {name: value for name, _, value in (each.partition(b"=") for each in data.split(b"\0")) if name}


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class PrivateEnvironment:
    """Environment variables that are protected like a Secret. Pass `variables`, which are moved into `data`."""

    variables: Labels = Labels()
    data: bytes = b""
    sealed_by: str = ""

    def __post_init__(self) -> None:
        check_id(self.sealed_by, "sealed_by")
        if any(not name or "=" in name or "\0" in name + value for name, value in self.variables.items()):
            raise InvalidInput("has a name that is empty or has an equals sign, or a NUL character", "variables")
        if self.variables:
            text = "".join(f"{name}={value}\0" for name, value in self.variables.items())
            object.__setattr__(self, "data", self.data + text.encode(errors="surrogateescape"))
            object.__setattr__(self, "variables", Labels())


@dataclass(frozen=True, slots=True, kw_only=True)
class JobOptions:
    """Options that only a job's Mission can have. Unlike the Mission's own name, `name` need not be unique.

    begin: the job does not start before this time.
    conditions: all must be met or, with `any_condition`, at least one.
    singleton: the job waits until its owner's earlier jobs with the same `name` and team have ended.
    """

    name: str = ""
    comment: str = ""
    begin: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    any_condition: bool = False
    singleton: bool = False
    notify: Notify | None = None
    environment: PrivateEnvironment | None = None

    def __post_init__(self) -> None:
        check_text(self.name, "name", longest=limits.JOB_TEXT_LENGTH)
        check_text(self.comment, "comment", longest=limits.JOB_TEXT_LENGTH)
        check_size(self.conditions, limits.DEPENDENCIES, "conditions")
        if self.begin and not self.begin.tzinfo:
            raise InvalidInput("needs a time zone, as in 2027-01-31T09:00:00Z", "begin")
        if self.singleton and not self.name:
            raise InvalidInput("is required with singleton", "name")
        if self.any_condition and (self.singleton or any(e.until is Milestone.EACH_TASK for e in self.conditions)):
            raise InvalidInput("cannot go with singleton, or with a condition on each task", "any_condition")

    @property
    def begin_s(self) -> float:
        return max(self.begin.timestamp(), 0.0) if self.begin else 0.0

    @property
    def defers(self) -> bool:
        return bool(self.begin or self.conditions or self.singleton)


@dataclass(frozen=True, slots=True, kw_only=True)
class Streams:
    """Files for a process's standard streams, which are opened under its own uid. `error` goes to `output` by default.

    Unless `append` is given, a job's first attempt empties the files and later attempts append to them.
    """

    input: str = ""
    output: str = ""
    error: str = ""
    append: bool | None = None

    def __post_init__(self) -> None:
        for name in ("input", "output", "error"):
            check_text(getattr(self, name), name, longest=limits.PATH_LENGTH)


@dataclass(frozen=True, slots=True, kw_only=True)
class Allocation:
    """Makes a job an allocation: as in Slurm, only the first capsule runs the command, which may start steps on all.

    tasks, cpus_per_task: the defaults for a step. 0 means one task on each node, and one CPU per task.
    idle: no capsule runs the command. The job lasts until a client finishes it.
    """

    tasks: int = 0
    cpus_per_task: int = 0
    idle: bool = False

    def __post_init__(self) -> None:
        check_range(self.tasks, 0, limits.STEP_TASKS, "tasks")
        check_range(self.cpus_per_task, 0, limits.STEP_TASKS, "cpus_per_task")
