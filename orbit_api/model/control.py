"""Requests to the keeper of a running capsule: signals, steps and tunnels. `jobs.proto` explains each field."""

from dataclasses import dataclass
from signal import Signals

from orbit_api.model.job_options import Streams
from orbit_api.model.running import check_command
from orbit_api.model.transfers import Terminal
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_range, check_size, check_text, check_token
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import Labels

ENDS = "ends"  # In a step's log, the source of the lines that report how each task ended.
TASK_SOURCES = (*map(str, range(limits.TASKS_A_SESSION)), ENDS)
STEP_NAME_LENGTH = 64


def signal_name(text: str) -> str:
    """A signal's name without the SIG prefix, given its number or its name in any letter case."""
    name = {str(each.value): each.name for each in Signals}.get(text, text.upper()).removeprefix("SIG")
    if f"SIG{name}" not in Signals.__members__:
        raise InvalidInput(f"{quoted(text)} is not a signal")
    return name


@dataclass(frozen=True, slots=True, kw_only=True)
class Signal:
    name: str
    to_payloads: bool = False
    to_children: bool = False
    to_steps: bool = False
    step: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", signal_name(self.name))

    @property
    def number(self) -> int:
        return Signals[f"SIG{self.name}"].value


@dataclass(frozen=True, slots=True, kw_only=True)
class StepRequest:
    id: str
    name: str = ""
    tasks: int
    cpus_per_task: int = 0
    required: tuple[int, ...] = ()
    excluded: tuple[int, ...] = ()
    least_nodes: int = 1
    most_nodes: int = limits.NODES
    tasks_per_node: int = 0
    gpus_per_node: int | None = None
    gpus_per_task: int = 0
    overlaps: bool = False
    overcommits: bool = False

    def __post_init__(self) -> None:
        check_token(self.id, "id")
        check_text(self.name, "name", longest=STEP_NAME_LENGTH)
        check_range(self.tasks, 1, limits.STEP_TASKS, "tasks")
        for name in ("cpus_per_task", "least_nodes", "most_nodes", "tasks_per_node", "gpus_per_node", "gpus_per_task"):
            check_range(getattr(self, name) or 0, 0, limits.STEP_TASKS, name)


@dataclass(frozen=True, slots=True, kw_only=True)
class StepShare:
    """A step's resources on one node. `gpus` are indexes into the capsule's GPUs."""

    rank: int
    tasks: int
    cpus: int
    gpus: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class StepEnd:
    number: int
    exit_code: int = 0
    signal: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    command: tuple[str, ...]
    env: Labels = Labels()
    streams: Streams | None = None
    gpus: tuple[int, ...] = ()
    stdin: bool = False
    terminal: Terminal | None = None

    def __post_init__(self) -> None:
        check_command((*self.command, *self.env, *self.env.values()), "command")
        if not self.command:
            raise InvalidInput("must not be empty", "command")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class StepTasks:
    id: str
    step: int
    tasks: tuple[Task, ...]
    environment: bytes = b""
    working_dir: str = ""
    umask: int | None = None

    def __post_init__(self) -> None:
        check_token(self.id, "id")
        check_range(len(self.tasks), 1, limits.TASKS_A_SESSION, "tasks")
        check_text(self.working_dir, "working_dir", longest=limits.PATH_LENGTH)
        check_range(self.umask or 0, 0, 0o777, "umask")


@dataclass(frozen=True, slots=True, kw_only=True)
class Finish:
    exit_code: int = 0
    signal: int = 0

    def __post_init__(self) -> None:
        check_range(self.exit_code, 0, 255, "exit_code")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Tunnel:
    id: str
    port: int = 0
    reads: bool = False
    offset: int = 0
    data: bytes = b""
    ends: bool = False
    hangs_up: bool = False

    def __post_init__(self) -> None:
        check_token(self.id, "id")
        check_range(self.port, 0, 65535, "port")
        check_size(self.data, limits.INPUT_BYTES, "data")


@dataclass(frozen=True, slots=True)
class Control:
    what: Signal | StepRequest | StepEnd | StepTasks | Finish | Tunnel


@dataclass(frozen=True, slots=True, kw_only=True)
class ControlResult:
    step: int = 0
    shares: tuple[StepShare, ...] = ()
    taken: int = 0
    data: bytes = b""
    ended: bool = False
