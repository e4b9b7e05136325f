"""Converts what the controller and a job's folder report into a Mission and its capsules."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from orbit_api import wire
from orbit_api.client.connections.external import as_admitted, capsule_of
from orbit_api.client.connections.external_site import handover_in, with_move
from orbit_api.client.slurm.adapter.task_script import FAULTS
from orbit_api.client.slurm.connection import COMMENT_PREFIX
from orbit_api.client.slurm.rows import exit_code_in, rows_in, sacct, squeue, whole
from orbit_api.client.slurm.states import ENDED, WAITING, why_waiting
from orbit_api.model.execution import TIMED_OUT, Execution
from orbit_api.model.indexes import parse_indexes, spans_in
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Proposal
from orbit_api.model.reasons import Reason, Why, cancelled
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState, Handover
from orbit_api.primitives.errors import InvalidInput
from orbit_api.v1 import constellation_pb2

_QUEUE_FIELDS = (
    "Comment",
    "ArrayJobID",
    "ArrayTaskID",
    "State",
    "exit_code",
    "PriorityLong",
    "Reason",
    "SubmitTime",
    "WorkDir",
)
_ACCOUNTED_FIELDS = ("JobID", "State", "ExitCode", "WorkDir")
QUEUE_COMMAND = squeue(_QUEUE_FIELDS, "--me --states=all")
MOVED = "moved:"  # The prefix of a claim that a move holds.
_TERMINATED = 143
_NEVER = "DependencyNeverSatisfied"
_TEXTS = {
    Reason.COMPLETED: "",
    Reason.ERROR: "Error: exit code {exit_code}",
    Reason.DEADLINE_EXCEEDED: "DeadlineExceeded: Slurm stopped it at its time limit",
    Reason.EXTERNAL: "it left no exit code; see `sacct -j {job}`",
}


class QueueRow(NamedTuple):
    """A job, or the tasks of an array that are in the same state. `waits` is None unless the job is waiting."""

    job: str
    tasks: int  # A bit set, or 0 if the job is not an array.
    state: str
    exit_code: int
    waits: Reason | None
    reason: str
    folder: str
    submitted_s: int = 0

    @property
    def work_id(self) -> str:
        return self.folder.rpartition("/")[2]

    @property
    def is_live(self) -> bool:
        return self.state not in ENDED


def queue_rows(text: str) -> Iterator[QueueRow]:
    for comment, job, tasks, state, code, priority, reason, submitted, folder in map(
        dict.values, rows_in(text, _QUEUE_FIELDS)
    ):
        waits = why_waiting(reason, priority) if state in WAITING else None
        if comment == COMMENT_PREFIX + folder.rpartition("/")[2]:
            yield QueueRow(job, _tasks_in(tasks), state, exit_code_in(code), waits, reason, folder, whole(submitted))


def accounted_command(jobs: Sequence[str]) -> str:
    """The sacct command for jobs that the controller has forgotten. It prints nothing at a site with no accounting."""
    return sacct(_ACCOUNTED_FIELDS, f"--jobs={','.join(jobs)}") + " 2>/dev/null; true"


def accounted_rows(text: str) -> Iterator[QueueRow]:
    for name, said, code, folder in map(dict.values, rows_in(text, _ACCOUNTED_FIELDS)):
        (job, _, tasks), state = name.partition("_"), said.partition(" ")[0]
        reason = _NEVER if said == "CANCELLED" else ""  # If a user cancelled the job, the state says who.
        if state in ENDED:
            yield QueueRow(job, _tasks_in(tasks.strip("[]")), state, exit_code_in(code), None, reason, folder)


def _tasks_in(text: str) -> int:
    return parse_indexes(text.partition("%")[0]) if text[:1].isdecimal() else 0


def encoded(proposal: Proposal) -> str:
    return base64.b64encode(wire.encode(proposal, constellation_pb2.Proposal).SerializeToString()).decode()


class Run(NamedTuple):
    """The fields of a task's `.run` file.

    `stopped` is set if the task was sent SIGTERM. If the command never ran, `stopped` is one of FAULTS, which `cause`
    explains.
    """

    node: str = ""
    started: str = ""
    code: str = ""
    finished: str = ""
    stopped: str = ""
    cause: str = ""


@dataclass
class Record:
    """One Mission's folder."""

    folder: str
    mission: Mission
    proposal: Proposal
    job: str
    cancelled_by: str
    runs: dict[int, Run] = field(default_factory=dict)
    rows: Sequence[QueueRow] = ()
    is_claimed: bool = False
    handover: Handover | None = None
    arrived: Handover | None = None

    @property
    def is_submitted(self) -> bool:
        """False if a client died before sbatch, or sbatch refused the job."""
        return bool(self.job or self.rows)

    def admitted(self) -> AdmittedMission:
        """The Mission as admitted. It also counts as cancelled if scancel has stopped all of its tasks."""
        is_cancelled = all(each.reason_code is Reason.CANCELLED for each in self.capsules())
        admitted = replace(
            as_admitted(self.mission, self.proposal.user, self.cancelled_by or ("Slurm" if is_cancelled else None)),
            submitted_s=float(min((each.submitted_s for each in self.rows), default=0)),
            may_move=self.mission.movable and not self.is_claimed and any(each.waits is not None for each in self.rows),
        )
        return with_move(admitted, self.handover, self.arrived)

    def capsules(self) -> Iterator[Capsule]:
        module = self.mission.modules[0]
        job = self.job or min((each.job for each in self.rows), key=int, default="")
        rows = {task: row for row in self.rows if row.job == job for task in _indexes(row.tasks) or [-1]}
        for task in _indexes(module.indexes) or range(module.replicas):
            seen = self._seen(self.runs.get(task, Run()), rows.get(task) or rows.get(-1), job)
            yield capsule_of(self.mission, module, str(task), **seen)

    def _seen(self, run: Run, row: QueueRow | None, job: str) -> dict[str, Any]:
        """One task's state, as keyword arguments for `capsule_of`."""
        if self.handover:
            return {"why": Why(Reason.MOVING, f"Held: it is {self.handover}")}
        if run.stopped in FAULTS:
            fault = Why(Reason(run.stopped), f"{run.stopped}: {run.cause}")
            return {
                "node": run.node,
                "run": whole(run.started),
                "state": CapsuleState.FAILED,
                "why": fault,
                "execution": Execution(),
            }
        if row and row.waits is not None and not self.cancelled_by:
            is_held = row.waits is Reason.HELD
            reason = "Slurm has yet to try it" if row.waits is Reason.NOT_YET_TRIED else row.reason
            return {"why": Why(row.waits, f"{'Held: ' * is_held}Slurm job {job}: {reason}"), "unaccounted": is_held}
        placed: dict[str, object] = {"node": run.node, "run": int(run.started)} if run.started.isdecimal() else {}
        if row and row.is_live and row.waits is None:
            state = CapsuleState.RUNNING if placed else CapsuleState.PLACED
            execution = Execution(started_at=_time(run.started), ready=bool(placed))
            return placed | {"state": CapsuleState.STOPPING if self.cancelled_by else state, "execution": execution}
        code, exit_code = self._ending(run, row if row and not row.is_live else None)
        if code is Reason.CANCELLED and self.cancelled_by:
            why = cancelled(f"by {self.cancelled_by}")
        elif code in _TEXTS:
            why = Why(code, _TEXTS[code].format(job=job, exit_code=exit_code))
        else:
            why = Why(code, f"{code}: so Slurm says of job {job}")
        execution = Execution(started_at=_time(run.started), finished_at=_time(run.finished), exit_code=exit_code)
        state = CapsuleState.SUCCEEDED if code is Reason.COMPLETED else CapsuleState.FAILED
        return placed | {"state": state, "why": why, "execution": execution}

    def _ending(self, run: Run, row: QueueRow | None) -> tuple[Reason, int | None]:
        """A task's end reason and exit code.

        Slurm's state decides, or the task's file once Slurm has forgotten the job.
        """
        own, module = int(run.code) if run.code.isdecimal() else None, self.mission.modules[0]
        code = ENDED[row.state] if row else self._ending_by_file(run, own)
        was_waiting = self.mission.after and not (run.started or self.cancelled_by)
        if code is Reason.CANCELLED and row and row.reason == _NEVER and was_waiting:
            return Reason.DEPENDENCY_NEVER_SATISFIED, None
        if code is Reason.DEADLINE_EXCEEDED:
            return code, TIMED_OUT
        is_others_fault = module.distributed and any(each.code not in ("", "0") for each in self.runs.values())
        if code is Reason.COMPLETED or (code is Reason.ERROR and own == 0 and is_others_fault and not run.stopped):
            return (Reason.ERROR, own) if own else (Reason.COMPLETED, 0)
        return code, own or (row.exit_code if row else 0) or None

    def _ending_by_file(self, run: Run, own: int | None) -> Reason:
        ran_s = int(run.finished) - int(run.started) if run.finished.isdecimal() and run.started.isdecimal() else 0
        if (run.stopped or own == _TERMINATED) and 0 < self.mission.modules[0].time_limit_s <= ran_s:
            return Reason.DEADLINE_EXCEEDED
        if own == 0 and not run.stopped:
            return Reason.COMPLETED
        if self.cancelled_by or (run.stopped and not self.mission.modules[0].distributed):
            return Reason.CANCELLED
        return Reason.EXTERNAL if own is None else Reason.ERROR


def records_in(text: str) -> Iterator[Record]:
    """Parses lines of `F job mission cancelled-by folder`, `M claim,arrival,arrived` and `R task words...`."""
    for block in f"\n{text}".split("\nF ")[1:]:
        head, moves, *runs = block.splitlines()
        job, mission, cancelled_by, folder = head.split(" ", 3)
        try:
            proposal = wire.decode(Proposal, constellation_pb2.Proposal.FromString(base64.b64decode(mission)))
            who = base64.b64decode(cancelled_by).decode(errors="replace")
        except (DecodeError, InvalidInput, ValueError):
            continue
        if isinstance(proposal.spec, Mission):
            split = (each.split(maxsplit=7) for each in runs)
            by_task = {int(words[1]): Run(*words[2:]) for words in split if words[1:] and words[1].isdecimal()}
            claim, arrival, arrived = moves.removeprefix("M ").split(",")[-3:]
            copy = replace(found, copy=job) if (found := handover_in(arrival)) else None
            handover = handover_in(claim.rpartition(":")[2]) if claim.startswith(MOVED) else copy
            yield Record(
                folder, proposal.spec, proposal, job, who, by_task, (), bool(claim), handover, handover_in(arrived)
            )


def _indexes(bits: int) -> list[int]:
    return [index for span in spans_in(bits) for index in span]


def _time(seconds: str) -> datetime | None:
    return datetime.fromtimestamp(int(seconds), UTC) if seconds.isdecimal() else None
