"""A job as Slurm shows it: its state, reason, exit code and resources."""

import grp
import pwd
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import PurePosixPath

from orbit_api.model.job_options import Milestone, Streams
from orbit_api.model.jobs import JobRecord, JobState
from orbit_api.model.reasons import Reason
from orbit_api.model.slurm_variables import whole_cpus
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, MEMORY
from orbit_api.rules.slurm_notation import file_name, file_values, parse_hosts, spell_hosts
from orbit_cli.slurm.arguments import Given, listed
from orbit_cli.slurm.nodes import DEFAULT_PARTITION
from orbit_cli.slurm.values import spell_bytes

LABEL = "slurm/"  # The prefix of the Mission labels that record the requested options, in Slurm's terms.
DEFAULT_QOS = "normal"
SHORT_STATES = {
    "PENDING": "PD",
    "RUNNING": "R",
    "SUSPENDED": "S",
    "COMPLETED": "CD",
    "CANCELLED": "CA",
    "FAILED": "F",
    "TIMEOUT": "TO",
    "NODE_FAIL": "NF",
    "PREEMPTED": "PR",
    "BOOT_FAIL": "BF",
    "DEADLINE": "DL",
    "OUT_OF_MEMORY": "OOM",
    "COMPLETING": "CG",
    "CONFIGURING": "CF",
    "RESIZING": "RS",
    "RESV_DEL_HOLD": "RD",
    "REQUEUED": "RQ",
    "REQUEUE_FED": "RF",
    "REQUEUE_HOLD": "RH",
    "REVOKED": "RV",
    "SIGNALING": "SI",
    "SPECIAL_EXIT": "SE",
    "STAGE_OUT": "SO",
    "STOPPED": "ST",
}
DEPENDENCY_WORDS = {
    Milestone.STARTED: "after",
    Milestone.SUCCEEDED: "afterok",
    Milestone.FAILED: "afternotok",
    Milestone.ENDED: "afterany",
    Milestone.EACH_TASK: "aftercorr",
}
_STATES = {JobState.STOPPING: "COMPLETING", JobState.SUCCEEDED: "COMPLETED"}
_OF_ITS_NODE = Reason.NODE_LOST, Reason.INTERRUPTED, Reason.NODE_CHANGED, Reason.EVICTED
_FAILURES = {
    Reason.DEADLINE_EXCEEDED: "TIMEOUT",
    Reason.OOM_KILLED: "OUT_OF_MEMORY",
    Reason.PREEMPTED: "PREEMPTED",
    Reason.DEPENDENCY_NEVER_SATISFIED: "CANCELLED",
    **dict.fromkeys(_OF_ITS_NODE, "NODE_FAIL"),
}
_REASONS = {
    **dict.fromkeys((Reason.NO_ROOM, Reason.PORTS, Reason.SPREAD, Reason.PREEMPTED), "Resources"),
    **dict.fromkeys((Reason.NODES_UNAVAILABLE, Reason.NEEDS_UPGRADE, Reason.NO_IMAGE_AGENT), "ReqNodeNotAvail"),
    **dict.fromkeys((Reason.HELD, Reason.MOVING), "JobHeldUser"),
    **dict.fromkeys((Reason.OVER_QUOTA, Reason.SHARE_LIMIT), "AssociationResourceLimit"),
    Reason.RESERVATION: "Priority",
    Reason.DOWNTIME: "ReqNodeNotAvail, Reserved for maintenance",
    Reason.NO_MATCHING_NODE: "BadConstraints",
    Reason.CONCURRENCY_LIMIT: "JobArrayTaskLimit",
    Reason.DEPENDENCY: "Dependency",
    Reason.DEPENDENCY_NEVER_SATISFIED: "DependencyNeverSatisfied",
    Reason.BEGIN_TIME: "BeginTime",
    Reason.AWAITING_STOP: "Cleaning",
    Reason.SCHEDULER_FAULT: "SystemFailure",
    Reason.ERROR: "NonZeroExitCode",
    Reason.DEADLINE_EXCEEDED: "TimeLimit",
    Reason.OOM_KILLED: "OutOfMemory",
    Reason.START_ERROR: "JobLaunchFailure",
    Reason.NODE_LOST: "NodeDown",
}
_NOT_LAUNCHED, _OUT_OF_MEMORY = 53, 125  # Slurm shows these in place of a signal.


def states_in(words: Iterable[str]) -> set[str]:
    """Parses long or short state names, in any case. Raises ValueError with the first unknown word."""
    longs = {name: long for long, short in SHORT_STATES.items() for name in (long, short)}
    for word in (each for each in words if each.upper() not in longs):
        raise ValueError(word)
    return {longs[each.upper()] for each in words}


def state_of(row: JobRecord) -> str:
    usual = _STATES.get(row.state) or row.state.name
    return _FAILURES.get(row.reason_code, usual) if row.state in (JobState.FAILED, JobState.REQUEUED) else usual


def reason_of(row: JobRecord) -> str:
    return _REASONS.get(row.reason_code, "None")


def exit_of(row: JobRecord) -> tuple[int, int]:
    """The job's exit code and signal. Both are 0 for a job that was stopped."""
    if row.reason_code in (Reason.START_ERROR, Reason.OOM_KILLED):
        return 0, _NOT_LAUNCHED if row.reason_code is Reason.START_ERROR else _OUT_OF_MEMORY
    if state_of(row) != "FAILED":
        return 0, 0
    return (0, row.signal) if row.signal else (row.exit_code or 1, 0)


def asked(row: JobRecord, what: str, otherwise: str = "") -> str:
    return row.labels.get(LABEL + what, otherwise)


def partition_of(row: JobRecord) -> str:
    return asked(row, "partition", DEFAULT_PARTITION)


def qos_of(row: JobRecord) -> str:
    return row.job.priority_class or DEFAULT_QOS


def priority_of(row: JobRecord) -> int:
    """Slurm's priorities are positive, and 0 means held."""
    return 0 if reason_of(row) == "JobHeldUser" else max(row.request.priority if row.request else 0, 0) + 1


def node_list(row: JobRecord) -> str:
    return spell_hosts(row.nodes)


def node_count(row: JobRecord) -> int:
    return len(row.nodes) or max(row.job.capsules, 1)


def node_cpus(row: JobRecord) -> int:
    return whole_cpus(row.requests.get(CPU, 0))


def cpu_count(row: JobRecord) -> int:
    return node_cpus(row) * max(row.job.capsules, 1)


def task_count(row: JobRecord) -> int:
    return (row.job.allocation and row.job.allocation.tasks) or max(row.job.capsules, 1)


def cpus_per_task(row: JobRecord) -> int:
    return (row.job.allocation.cpus_per_task or 1) if row.job.allocation else node_cpus(row)


def tasks_per_node(row: JobRecord) -> int:
    """The value of --ntasks-per-node, or 0 if it was not given."""
    return int(text) if (text := asked(row, "ntasks-per-node")).isdecimal() else 0


def least_cpus(row: JobRecord) -> int:
    return cpus_per_task(row) * (tasks_per_node(row) or 1)


def memory_bytes(row: JobRecord) -> int:
    return row.requests.get(MEMORY, 0) * max(row.job.capsules, 1)


def least_memory(row: JobRecord) -> str:
    """The memory per CPU if the job used --mem-per-cpu, and otherwise per node."""
    return asked(row, "mem-per-cpu") or spell_bytes(row.requests.get(MEMORY, 0))


def node_gpus(row: JobRecord) -> int:
    return -(-row.requests.get(GPU, 0) // DEVICE_MILLI)


def tres(row: JobRecord, unit: str = "") -> dict[str, str]:
    gpus, memory = node_gpus(row) * max(row.job.capsules, 1), memory_bytes(row)
    amounts = {"cpu": cpu_count(row), "mem": memory and spell_bytes(memory, unit), "node": node_count(row)}
    return {name: str(n) for name, n in (amounts | {"billing": cpu_count(row), "gres/gpu": gpus}).items() if n}


def spell_tres(amounts: Iterable[tuple[str, object]]) -> str:
    return ",".join(f"{name}={amount}" for name, amount in amounts)


def elapsed_s(started_s: float, ended_s: float) -> int:
    """Subtracts whole seconds, so that the result agrees with the times that are shown."""
    return max(int(ended_s or time.time()) - int(started_s), 0) if started_s else 0


def expected_end_s(row: JobRecord) -> float:
    return row.ended_s or (row.started_s and row.job.time_limit_s and row.started_s + row.job.time_limit_s)


def dependency_of(row: JobRecord) -> str:
    if not (request := row.request) or row.has_ended:
        return "(null)"
    words = [
        f"{DEPENDENCY_WORDS[each.until]}:{each.mission}"
        + (f"_{each.task}" if each.task is not None else "")
        + f"+{each.delay_s / 60:g}" * bool(each.delay_s)
        for each in request.conditions
    ]
    parts = [f"{each}(unfulfilled)" for each in (*words, *["singleton"] * request.singleton)]
    return ("?" if request.any_condition else ",").join(parts) or "(null)"


def stream_path(row: JobRecord, stream: str) -> str:
    """The path of the job's "input", "output" or "error" file."""
    streams = (row.request and row.request.streams) or Streams()
    pattern = getattr(streams, stream) or {"input": "/dev/null", "error": streams.output}.get(stream, "")
    values = file_values(row.job.id, row.id, row.task, row.job.name, row.user)
    values |= {"N": row.nodes[0].partition(".")[0]} if row.nodes else {}
    return str(PurePosixPath(row.job.working_dir, file_name(pattern, values))) if pattern else ""


@cache
def ids_of(user: str) -> tuple[str, str, str]:
    """A user's uid, gid and group on this machine. All are empty for a user who has no account here."""
    with suppress(KeyError, ValueError):
        entry = pwd.getpwnam(user)
        with suppress(KeyError):
            return str(entry.pw_uid), str(entry.pw_gid), grp.getgrgid(entry.pw_gid).gr_name
        return str(entry.pw_uid), str(entry.pw_gid), str(entry.pw_gid)
    return "", "", ""


def user_names(words: Iterable[str]) -> tuple[str, ...]:
    """Converts words that are user names or uids to user names."""

    def name_of(word: str) -> str:
        with suppress(KeyError, ValueError, OverflowError):
            return pwd.getpwuid(int(word)).pw_name
        return word

    return tuple(map(name_of, words))


def passes(job: JobRecord, given: Given) -> bool:
    """Whether a job matches --partition, --qos and --nodelist, which several commands have."""
    partitions, classes = listed(given.get("partition")), listed(given.get("qos"))
    return (
        (not partitions or not set(partitions).isdisjoint(listed(partition_of(job))))
        and (not classes or qos_of(job) in classes)
        and (not given.get("nodelist") or not set(job.nodes).isdisjoint(parse_hosts(given["nodelist"])))
    )
