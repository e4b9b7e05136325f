"""What agents see of running capsules."""

from dataclasses import dataclass
from datetime import datetime, timedelta

QUICK_FAILURE_S = 60.0  # A job that fails sooner than this may have failed because of a faulty node.
TIMED_OUT = 124  # The exit code of work that was stopped at its time limit, as `timeout` exits.


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """One usage sample. The mean CPU and peak memory are since the previous sample. `throttled` is cumulative."""

    cpu_milli: int = 0
    memory_bytes: int = 0
    peak_memory_bytes: int = 0
    throttled: timedelta = timedelta()
    sample: int = 0
    age: timedelta = timedelta()
    warming_up: bool = False
    gpu_milli: int | None = None
    gpu_memory_bytes: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """Tasks that a job has started within its allocation. `nodes` is a host list, and `ended_s` is 0 while it runs."""

    number: int = 0
    name: str = ""
    nodes: str = ""
    tasks: int = 0
    cpus: int = 0
    started_s: float = 0.0
    ended_s: float = 0.0
    exit_code: int = 0
    signal: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Execution:
    """How a run is going, or how it ended.

    `exit_code` comes from the Payload that failed last, and is 0 after success. A peak of 0 means "not measured".
    """

    started_at: datetime | None = None
    finished_at: datetime | None = None
    exit_code: int | None = None
    restarts: int = 0
    oom_kills: int = 0
    ready: bool = False
    usage: Usage | None = None
    restarted_after: str = ""  # How the most recently restarted Payload had ended.
    peak_cpu_milli: int = 0
    peak_memory_bytes: int = 0
    has_warnings: bool = False  # The capsule is not running as it was specified. Its reason gives the details.
    mean_gpu_milli: int | None = None
    peak_gpu_memory_bytes: int | None = None
    signal: int = 0  # The signal that killed the Payload that `exit_code` comes from.
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class LogPiece:
    payload: str
    stderr: bool
    data: bytes


@dataclass(frozen=True, slots=True, kw_only=True)
class LogChunk:
    """Part of a log. `dropped`: earlier output was lost to the log's size cap. `ended`: no more output will follow."""

    pieces: tuple[LogPiece, ...]
    next_offset: int
    dropped: bool = False
    ended: bool = False
    end_offset: int = 0
    exit_code: int | None = None  # Set for a session that has ended.
