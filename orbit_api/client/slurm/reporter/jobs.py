"""Slurm's jobs that wait or run, from squeue."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from orbit_api.client.slurm.connection import COMMENT_PREFIX
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, MEMORY, PODS, Resources
from orbit_api.rules.waits import UNLIMITED_S

# The comment is users' text and may hold anything, so it comes last.
COMMAND = (
    "squeue --all --noheader --states=PENDING,RUNNING,CONFIGURING,SUSPENDED "
    "--Format='State:|,ArrayTaskID:|,TimeLeft:|,SubmitTime:|,tres-alloc:|,tres-per-node:|,tres-per-task:|,"
    "tres-per-job:|,NumTasks:|,Partition:|,Reason:|,Account:|,Comment:|'"
)
_ROW = re.compile(r"^(PENDING|RUNNING|CONFIGURING|SUSPENDED)\|" + r"([^|\n]*)\|" * 11 + "(.*)$", re.MULTILINE)
_NOT_READY_TO_START = ("JobHeld", "Dependency", "BeginTime")
_BYTES = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40, "P": 2**50}
_TEAM = re.compile(r"[\w.@+-]{1,200}")


class SlurmJob(NamedTuple):
    """`requests` are those of all of its `tasks`. One that `is_queued` would start if there were room."""

    team: str
    partitions: list[str]
    tasks: int
    requests: Resources
    is_running: bool
    is_queued: bool
    left_s: float
    submitted_s: float
    work_id: str


def jobs_in(text: str) -> Iterator[SlurmJob]:
    for state, indexes, left, submitted, tres, *gres, ranks, partitions, reason, account, comment in _ROW.findall(text):
        amounts = dict(re.findall(r"([\w/:.-]+)=([0-9.]+[KMGTP]?)", tres))
        nodes, tasks = _whole(amounts.get("node", "1")), _count(indexes)
        asked = sum(_gpus_in(each) * times for each, times in zip(gres, (nodes, _whole(ranks), 1), strict=True))
        memory = amounts.get("mem", "0")
        requests = {
            CPU: _whole(amounts.get("cpu", "1")) * 1000,
            MEMORY: int(float(memory.rstrip("KMGTP")) * _BYTES.get(memory[-1], _BYTES["M"])),
            GPU: (_whole(amounts.get("gres/gpu", "0")) or asked) * DEVICE_MILLI,
            PODS: nodes,
        }
        marked = re.match(f"{COMMENT_PREFIX}([0-9a-f]{{1,64}})", comment)
        yield SlurmJob(
            team=account if _TEAM.fullmatch(account) else DEFAULT_TEAM,
            partitions=partitions.split(","),
            tasks=tasks,
            requests=Resources.total([Resources(requests).times(tasks)]),
            is_running=state != "PENDING",
            is_queued=state == "PENDING" and not reason.startswith(_NOT_READY_TO_START),
            left_s=_seconds(left),
            submitted_s=_whole(submitted),
            work_id=marked[1] if marked else "",
        )


def _whole(text: str) -> int:
    """Slurm writes 2048 of anything as 2K."""
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([KM]?)", text)
    return round(float(found[1]) * _BYTES.get(found[2], 1)) if found else 0


def _gpus_in(gres: str) -> int:
    """Such as gres:gpu:a100:2, or gres/gpu=2 in later releases."""
    found = re.findall(r"(?:^|[,:/])gpu(?::(?![0-9]+(?:,|$))[^:,=]+)?(?:[:=]([0-9]+))?(?=,|$)", gres)
    return sum(int(count or 1) for count in found)


def _count(indexes: str) -> int:
    """Of an array's tasks that wait, such as 4-99:5%2."""
    spans = re.findall(r"([0-9]+)(?:-([0-9]+)(?::([1-9][0-9]*))?)?", indexes.partition("%")[0])
    return sum(len(range(int(first), int(last or first) + 1, int(step or 1))) for first, last, step in spans) or 1


def _seconds(clock: str) -> float:
    if not (found := re.fullmatch(r"(?:([0-9]+)-)?(?:([0-9]+):)?([0-9]+):([0-9]+)", clock)):
        return UNLIMITED_S
    return sum(int(part) * unit_s for part, unit_s in zip(found.groups("0"), (86400, 3600, 60, 1), strict=True))
