"""Every user's jobs that wait or run, from squeue."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from orbit_api.client.slurm.connection import COMMENT_PREFIX
from orbit_api.client.slurm.rows import gpus_in, rows_in, squeue, tres_in, whole
from orbit_api.client.slurm.states import ENDED, REVOKED, WAITING, why_waiting
from orbit_api.model.keys import DEFAULT_TEAM, MAIN
from orbit_api.model.queue import QueuedWork
from orbit_api.model.reasons import Reason
from orbit_api.rules.resources import DEVICE_MILLI, GPU, PODS, Resources
from orbit_api.rules.waits import UNLIMITED_S

_FIELDS = (
    *("State", "ArrayJobID", "ArrayTaskID", "TimeLeft", "SubmitTime", "StartTime", "tres-alloc", "tres-per-node"),
    *("tres-per-task", "tres-per-job", "NumTasks", "Partition", "PriorityLong", "Reason", "Account", "UserName"),
    *("Name", "Comment"),
)
COMMAND = squeue(_FIELDS, "--states=all")  # A list of states misses jobs with a flag, such as REQUEUE_HOLD.
_TEAM = re.compile(r"[\w.@+-]{1,200}")


class SlurmJob(NamedTuple):
    """A job, or an array's waiting tasks. `waits` is None once the job has started.

    `at_once` is how many of the `tasks` the array's limit lets run now, and `size` is the requests of each task.
    """

    name: str
    team: str
    user: str
    partitions: list[str]
    tasks: int
    at_once: int
    size: Resources
    priority: int
    waits: Reason | None
    reason: str
    left_s: float
    submitted_s: float
    start_s: float
    work_id: str

    @property
    def requests(self) -> Resources:
        return Resources.total([self.size.times(self.at_once)])

    @property
    def waits_for_room(self) -> bool:
        return self.waits in (Reason.NO_ROOM, Reason.NOT_YET_TRIED)


def jobs_in(text: str) -> Iterator[SlurmJob]:
    rows = [each for each in rows_in(text, _FIELDS) if each["State"] not in (*ENDED, REVOKED)]
    running = Counter(each["ArrayJobID"] for each in rows if each["State"] not in WAITING)
    for row in rows:
        (amounts, nodes), (indexes, _, limit) = tres_in(row["tres-alloc"]), row["ArrayTaskID"].partition("%")
        times = {"tres-per-node": nodes, "tres-per-task": whole(row["NumTasks"]), "tres-per-job": 1}
        gpus = sum(gpus_in(row[field]) * count for field, count in times.items())
        tasks, is_waiting = _count(indexes), row["State"] in WAITING
        allowed = max(whole(limit) - running[row["ArrayJobID"]], 0) if whole(limit) and is_waiting else tasks
        marked = re.match(f"{COMMENT_PREFIX}([0-9a-f]{{1,64}})", row["Comment"])
        yield SlurmJob(
            name=row["Name"],
            team=team_of(row["Account"]),
            user=row["UserName"],
            partitions=row["Partition"].split(","),
            tasks=tasks,
            at_once=min(tasks, allowed),
            size=Resources.total([{GPU: gpus * DEVICE_MILLI, **amounts, PODS: nodes}]),
            priority=whole(row["PriorityLong"]),
            waits=why_waiting(row["Reason"], row["PriorityLong"]) if is_waiting else None,
            reason=f"Slurm job {row['ArrayJobID']}: {row['Reason']}",
            left_s=_seconds(row["TimeLeft"]),
            submitted_s=whole(row["SubmitTime"]),
            start_s=whole(row["StartTime"]),
            work_id=marked[1] if marked else "",
        )


def queued_work(jobs: Iterable[SlurmJob]) -> Iterator[QueuedWork]:
    """The waiting jobs, in Slurm's priority order. Only work that waits for room has a position."""
    position = 1
    for job in sorted(jobs, key=lambda each: (not each.waits_for_room, -each.priority, each.submitted_s)):
        if job.waits is not None:
            yield QueuedWork(
                position=position * job.waits_for_room,
                team=job.team,
                user=job.user,
                mission=job.name,
                module=MAIN,
                capsules=job.tasks,
                requests=Resources({name: n for name, n in job.size.times(job.tasks).items() if name != PODS}),
                priority=job.priority,
                time_limit_s=job.left_s * (job.left_s != UNLIMITED_S),
                waited=timedelta(seconds=max(time.time() - job.submitted_s, 0)),
                reason=job.reason,
                reason_code=job.waits,
                estimated_start=datetime.fromtimestamp(job.start_s, UTC) if job.start_s else None,
            )
            position += job.tasks


def team_of(account: str) -> str:
    return account if _TEAM.fullmatch(account) else DEFAULT_TEAM


def _count(indexes: str) -> int:
    """The number of tasks in an array expression such as 4-99:5, and at least 1."""
    spans = re.findall(r"([0-9]+)(?:-([0-9]+)(?::([1-9][0-9]*))?)?", indexes)
    return sum(len(range(int(first), int(last or first) + 1, int(step or 1))) for first, last, step in spans) or 1


def _seconds(clock: str) -> float:
    if not (found := re.fullmatch(r"(?:([0-9]+)-)?(?:([0-9]+):)?([0-9]+):([0-9]+)", clock)):
        return UNLIMITED_S
    return sum(int(part) * unit_s for part, unit_s in zip(found.groups("0"), (86400, 3600, 60, 1), strict=True))
