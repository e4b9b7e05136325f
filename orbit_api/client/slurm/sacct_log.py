"""What Slurm's `sacct --parsable2` prints. A job becomes a gang with one replica for each of its nodes."""

import itertools
import re
from decimal import Decimal

from orbit_api.client.files.grid import Grid, Row
from orbit_api.client.files.job_logs.log import JobLog, LoggedJob, job_module
from orbit_api.client.files.times import TimeColumn
from orbit_api.client.slurm.parsable import rows_of
from orbit_api.client.slurm.rows import gpus_in
from orbit_api.client.slurm.states import RUNNING, WAITING
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import Mission, Module
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.limits import DURATION_S, MIB
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, MEMORY, Resources

# Each constant lists the columns that can supply one value, best first.
_ID = ("jobid", "jobidraw")
_TRES = ("alloctres", "reqtres")
_CPUS = ("alloccpus", "ncpus", "reqcpus")
_NODES = ("nnodes", "allocnodes", "reqnodes")
_TEAM = ("account", "group", "user")
COLUMNS = (
    *(*_ID, *_TRES, *_CPUS, *_NODES, *_TEAM),
    *("submit", "start", "end", "elapsed", "elapsedraw", "timelimit", "timelimitraw", "reqmem", "state"),
    *("allocgres", "reqgres"),
)
ADVICE = (
    "sacct --allusers --allocations --parsable2 --starttime DATE "
    "--format=JobID,User,Account,Submit,Elapsed,Timelimit,AllocTRES,State"
)

_UNSET = ("", "unknown", "none", "unlimited", "partition_limit", "invalid", "n/a")
_LENGTH = re.compile(r"(?:([0-9]{1,6})-)?(?:([0-9]{1,6}):)?([0-9]{1,6}):([0-9]{1,2}(?:\.[0-9]{1,6})?)")
_AMOUNT = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,9})?)([kmgtp]?)([nc]?)\??", re.IGNORECASE)
_FACTORS = {suffix: 1 << 10 * power for power, suffix in enumerate(["", *"kmgtp"])}
# Those two states end a run.
_UNFINISHED = {each.casefold() for each in (*WAITING, *RUNNING)} - {"requeued", "resizing"}


def is_sacct(grid: Grid) -> bool:
    return any(column in grid.columns for column in _ID)


def read_sacct(grid: Grid, log: JobLog) -> None:
    columns = set(grid.columns)
    for what, is_there in (
        ("Submit", "submit" in columns),
        ("Elapsed", columns & {"elapsed", "elapsedraw"} or {"start", "end"} <= columns),
        ("AllocTRES or NCPUS", columns & {*_TRES, *_CPUS}),
    ):
        if not is_there:
            raise InvalidInput(f"has no column {what}; make the file with `{ADVICE}`", source=grid.source)
    if not columns & {"timelimit", "timelimitraw"}:
        log.warnings.append(f"{grid.source}: there is no column Timelimit, so nothing can be backfilled")
    times = {column: TimeColumn(column, has_dates=True) for column in ("submit", "start", "end")}
    for row in rows_of(grid, COLUMNS):
        for column in times.values():
            column.note(row)
    for row in rows_of(grid, COLUMNS):
        try:
            _read_job(row, times, log)
        except InvalidInput as error:
            raise InvalidInput(error.cause, *error.place, source=row.source) from None


def _read_job(row: Row, times: dict[str, TimeColumn], log: JobLog) -> None:
    name = _first(row, _ID)
    if "." in name or name.casefold() in _ID:  # A step of a job, or the header of a further file.
        return
    state = row.text("state").casefold()
    if state in _UNFINISHED or ("end" in row.cells and not _is_set(row, "end")):
        log.left_out["that have not ended"] += 1
        return
    never_started = "start" in row.cells and not _is_set(row, "start")
    run_s = 0.0 if never_started else _run_s(row, times)
    if never_started or not (modules := _modules(row)) or (not run_s and not state.startswith(("completed", "failed"))):
        log.left_out["that never ran"] += 1
        return
    team, user = _first(row, _TEAM) or DEFAULT_TEAM, row.text("user")
    mission = Mission(name=name, team=team, user=user, modules=modules, gang=True)
    log.add(LoggedJob(mission, times["submit"].seconds(row), run_s))


def _run_s(row: Row, times: dict[str, TimeColumn]) -> float:
    if _is_set(row, "elapsedraw"):
        return float(row.number("elapsedraw") or 0)
    if _is_set(row, "elapsed") or "start" not in row.cells:
        return _length_s(row, "elapsed")
    if (run_s := times["end"].seconds(row) - times["start"].seconds(row)) < 0:
        raise row.error("end", "is before the start")
    return run_s


def _limit_s(row: Row) -> float:
    if _is_set(row, "timelimit"):
        limit_s = _length_s(row, "timelimit")
    else:
        limit_s = 60 * float(row.number("timelimitraw") or 0) if _is_set(row, "timelimitraw") else 0
    return limit_s if limit_s <= DURATION_S else 0


def _length_s(row: Row, column: str) -> float:
    if not (parts := _LENGTH.fullmatch(row.text(column))) or (parts[1] and not parts[2]):
        raise row.error(column, f"{quoted(row.text(column))} is not a length of time, such as 1-02:30:00")
    days, hours, minutes, seconds = (float(part or 0) for part in parts.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _modules(row: Row) -> tuple[Module, ...]:
    """The job's Modules. Slurm's totals are divided evenly among the job's nodes or, if those are unknown, its CPUs."""
    tres = {name: text for name, _, text in (each.partition("=") for each in _first(row, _TRES).casefold().split(","))}
    cpus = _count(tres.get("cpu") or _first(row, _CPUS), "CPUs")
    typed_gpus = sum(_count(text, "GPUs") for name, text in tres.items() if name.startswith("gres/gpu:"))
    gpus = _count(tres.get("gres/gpu", ""), "GPUs") or typed_gpus
    if not cpus:
        return ()
    nodes = _count(tres.get("node") or _first(row, _NODES).partition("-")[0], "nodes")
    gpus = gpus or _gpus(row, "allocgres") or _gpus(row, "reqgres") * (nodes or 1)
    memory = _memory_bytes(tres.get("mem") or row.text("reqmem"), cpus, nodes or 1)
    replicas = min(nodes or (1 if gpus else cpus), cpus)
    # Boundaries between the replicas that get one extra CPU or GPU and the rest.
    steps = sorted({0, cpus % replicas, gpus % replicas, replicas})
    modules = []
    for first, stop in itertools.pairwise(steps):
        each_cpus, each_gpus = (total // replicas + (first < total % replicas) for total in (cpus, gpus))
        amounts = {CPU: each_cpus * 1000, MEMORY: memory * each_cpus // cpus, GPU: each_gpus * DEVICE_MILLI}
        modules.append(job_module(Resources.total([amounts]), stop - first, _limit_s(row), f"from-{first}"))
    return tuple(modules)


def _gpus(row: Row, column: str) -> int:
    """Reads a GRES column from before Slurm 20.11.

    The database may have the GPU plugin's number instead of its name.
    """
    return gpus_in(re.sub(r"\([^)]*\)", "", row.text(column).casefold()).replace("7696487:", "gpu:"))


def _count(text: str, what: str) -> int:
    """Without `--noconvert`, Slurm writes 2048 as 2K."""
    if not text:
        return 0
    if not (amount := _AMOUNT.fullmatch(text)) or amount[3]:
        raise InvalidInput(f"{quoted(text)} is not a number of {what}")
    return round(Decimal(amount[1]) * _FACTORS[amount[2].lower()])


def _memory_bytes(text: str, cpus: int, nodes: int) -> int:
    """Before Slurm 21.08, ReqMem ended in c for each CPU, or n for each node."""
    if text.casefold() in _UNSET:
        return 0
    if not (amount := _AMOUNT.fullmatch(text)):
        raise InvalidInput(f"{quoted(text)} is not an amount of memory, such as 4000M")
    unit = _FACTORS[amount[2].lower()] if amount[2] else MIB
    return int(Decimal(amount[1]) * unit) * {"c": cpus, "n": nodes, "": 1}[amount[3].lower()]


def _first(row: Row, columns: tuple[str, ...]) -> str:
    return next(filter(None, map(row.text, columns)), "")


def _is_set(row: Row, column: str) -> bool:
    return row.text(column).casefold() not in _UNSET
