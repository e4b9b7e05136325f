"""What the controller and a job's folder say of it, as a Mission and its capsules."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from orbit_api import wire
from orbit_api.client.connections.external import as_admitted, capsule_of
from orbit_api.client.slurm.connection import COMMENT_PREFIX
from orbit_api.model.execution import Execution
from orbit_api.model.indexes import parse_indexes, spans_in
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Proposal
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState
from orbit_api.primitives.errors import InvalidInput
from orbit_api.v1 import constellation_pb2

QUEUE_COMMAND = (
    "squeue --me --all --noheader --states=all "
    "--Format='Comment:|,ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,BatchHost:|,Reason:|,WorkDir:|'"
)
_ROW = re.compile(
    rf"^{COMMENT_PREFIX}([0-9a-f]+)\|([0-9]+)\|(.*?)\|(\w+)\|([0-9]*).*?\|(.*?)\|(.*?)\|(/.*)\|$", re.MULTILINE
)
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD")
_RUNNING = ("RUNNING", "CONFIGURING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT")
_WAITS = {
    **dict.fromkeys(("Resources", "Priority"), Reason.NO_ROOM),
    "None": Reason.NOT_YET_TRIED,
    "Dependency": Reason.DEPENDENCY,
    "JobArrayTaskLimit": Reason.CONCURRENCY_LIMIT,
}
_ENDINGS = {
    "CANCELLED": Reason.CANCELLED,
    "OUT_OF_MEMORY": Reason.OOM_KILLED,
    "NODE_FAIL": Reason.NODE_LOST,
    "PREEMPTED": Reason.PREEMPTED,
}
_TIMED_OUT, _TERMINATED = 124, 143


class QueueRow(NamedTuple):
    """A job, or those tasks of an array that are alike."""

    work_id: str
    job: str
    tasks: int  # As bits, or 0 if it is no array.
    state: str
    wait_status: int
    node: str
    reason: str
    folder: str

    @property
    def is_live(self) -> bool:
        return self.state in (*_WAITING, *_RUNNING)


def queue_rows(text: str) -> Iterator[QueueRow]:
    for key, job, tasks, state, status, node, reason, folder in _ROW.findall(text):
        bits = parse_indexes(tasks.partition("%")[0]) if tasks[:1].isdecimal() else 0
        yield QueueRow(key, job, bits, state, int(status or 0), node.replace("n/a", ""), reason, folder)


def encoded(proposal: Proposal) -> str:
    return base64.b64encode(wire.encode(proposal, constellation_pb2.Proposal).SerializeToString()).decode()


@dataclass
class Record:
    """One Mission's folder. `runs` has the words of each task's `.run` file."""

    folder: str
    mission: Mission
    proposal: Proposal
    job: str
    cancelled_by: str
    runs: dict[int, list[str]] = field(default_factory=dict)
    rows: Sequence[QueueRow] = ()

    @property
    def is_submitted(self) -> bool:
        """If not, a client died before sbatch or was refused by it."""
        return bool(self.job or self.rows)

    def admitted(self) -> AdmittedMission:
        return as_admitted(self.mission, self.proposal.user, self.cancelled_by or None)

    def capsules(self) -> Iterator[Capsule]:
        module = self.mission.modules[0]
        job = self.job or min((each.job for each in self.rows), key=int, default="")
        rows = {task: row for row in self.rows if row.job == job for task in _indexes(row.tasks) or [-1]}
        for task in _indexes(module.indexes) or range(module.replicas):
            seen = self._seen(self.runs.get(task, []), rows.get(task) or rows.get(-1), job)
            yield capsule_of(self.mission, module, str(task), **seen)

    def _seen(self, run: list[str], row: QueueRow | None, job: str) -> dict[str, Any]:
        """As arguments of `capsule_of`."""
        node, started, status, finished = [*run, "", "", "", ""][:4]
        if row and row.state in _WAITING and not self.cancelled_by:
            is_held = row.reason.startswith("JobHeld")
            code = Reason.HELD if is_held else _WAITS.get(row.reason, Reason.EXTERNAL)
            return {"why": Why(code, f"{'Held: ' * is_held}Slurm job {job}: {row.reason}"), "unaccounted": is_held}
        placed: dict[str, object] = {"node": node, "run": int(started)} if started.isdecimal() else {}
        if row and row.state in _RUNNING:
            state = CapsuleState.RUNNING if placed else CapsuleState.PLACED
            return placed | {"state": state, "execution": Execution(started_at=_time(started), ready=bool(placed))}
        exit_code = int(status) if status.isdecimal() else None
        if exit_code is None and row and row.state in ("COMPLETED", "FAILED") and placed:
            exit_code = 128 + row.wait_status % 128 if row.wait_status % 128 else row.wait_status >> 8
        limit_s = self.mission.modules[0].time_limit_s
        ran_s = int(finished) - int(started) if finished.isdecimal() and placed else 0
        if row.state == "TIMEOUT" if row else exit_code == _TERMINATED and 0 < limit_s <= ran_s:
            exit_code = _TIMED_OUT
            why = Why(Reason.DEADLINE_EXCEEDED, "DeadlineExceeded: Slurm stopped it at its time limit")
        elif exit_code == 0:
            why = Why(Reason.COMPLETED)
        elif self.cancelled_by:
            why = self.admitted().why_stopped
        elif row and (row.state not in ("COMPLETED", "FAILED") or exit_code is None):
            text = f"{row.state.capitalize()}: so Slurm says of job {job}{f' ({row.reason})' * (row.reason != 'None')}"
            why = Why(_ENDINGS.get(row.state, Reason.EXTERNAL), text)
        elif exit_code:
            why = Why(Reason.ERROR, f"Error: exit code {exit_code}")
        else:
            why = Why(Reason.EXTERNAL, f"it left no exit code; see `sacct -j {job}`")
        execution = Execution(started_at=_time(started), finished_at=_time(finished), exit_code=exit_code)
        state = CapsuleState.SUCCEEDED if why.code is Reason.COMPLETED else CapsuleState.FAILED
        return placed | {"state": state, "why": why, "execution": execution}


def records_in(text: str) -> Iterator[Record]:
    """From lines of `F job mission cancelled-by folder`, each followed by those of its `R task words...`."""
    for block in f"\n{text}".split("\nF ")[1:]:
        head, *runs = block.splitlines()
        job, mission, cancelled_by, folder = head.split(" ", 3)
        try:
            proposal = wire.decode(Proposal, constellation_pb2.Proposal.FromString(base64.b64decode(mission)))
            who = base64.b64decode(cancelled_by).decode(errors="replace")
        except (DecodeError, InvalidInput, ValueError):
            continue
        if isinstance(proposal.spec, Mission):
            by_task = {int(words[1]): words[2:] for words in map(str.split, runs) if words[1:] and words[1].isdecimal()}
            yield Record(folder, proposal.spec, proposal, job, who, by_task)


def _indexes(bits: int) -> list[int]:
    return [index for span in spans_in(bits) for index in span]


def _time(seconds: str) -> datetime | None:
    return datetime.fromtimestamp(int(seconds), UTC) if seconds.isdecimal() else None
