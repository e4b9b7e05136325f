"""`sacct`."""

import os
import signal
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from orbit_api.model.execution import Step
from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_api.model.reasons import Reason
from orbit_api.rules.resources import MEMORY
from orbit_api.rules.slurm_notation import parse_hosts
from orbit_cli.slurm import job_view as view
from orbit_cli.slurm.arguments import Given, Options, listed
from orbit_cli.slurm.clusters import Cluster, Clusters
from orbit_cli.slurm.columns import chosen_headings, headings_in, print_accounts
from orbit_cli.slurm.errors import SlurmError
from orbit_cli.slurm.job_ids import LONG_ID, JobId, named_by, one_by_one, spell_id, split_ids
from orbit_cli.slurm.values import parse_moment_s, spell_bytes, spell_duration, spell_limit, spell_moment

_OPTIONS = Options(
    "sacct",
    """A:accounts= L:allclusters X:allocations a:allusers array b:brief M:clusters= cluster>clusters= delimiter=
    D:duplicates E:endtime= federation o:format= fields>format= h:help e:helpformat j:jobs= local l:long name=
    noconvert N:nodelist= n:noheader p:parsable P:parsable2 r:partition= q:qos= S:starttime= s:state= T:truncate
    u:user= uid>user= units= v:verbose W:wckeys=""",
    """x:associations= B:batch-script c:completion C:constraints= env-vars f:file= F:flags= g:group= gid= json i:nnodes=
    I:ncpus= R:reason= K:timelimit-max= k:timelimit-min= whole-hetjob? yaml""",
)
_USAGE = " ".join(
    f"TRESUsage{way}{what}:{14 + (way == 'Out') + 4 * (len(what) > 3)}"
    for way in ("In", "Out")
    for what in ("Ave", "Max", "MaxNode", "MaxTask", "Min", "MinNode", "MinTask", "Tot")
)
_HEADINGS = headings_in(
    f"""Account:10 AdminComment:15 AllocCPUS:10 AllocNodes:10 AllocTRES:10 AssocID:7 AveCPU:10 AveCPUFreq:10
    AveDiskRead:14 AveDiskWrite:14 AvePages:10 AveRSS:10 AveVMSize:10 BlockID:16 Cluster:10 Comment:14 Constraints:19
    ConsumedEnergy:14 ConsumedEnergyRaw:17 Container:19 CPUTime:10 CPUTimeRAW:10 DBIndex:10 DerivedExitCode:15
    Elapsed:10 ElapsedRaw:10 Eligible:19 End:19 ExitCode:8 Flags:19 GID:6 Group:9 JobID:-12 JobIDRaw:-12 JobName:10
    Layout:9 MaxDiskRead:12 MaxDiskReadNode:15 MaxDiskReadTask:15 MaxDiskWrite:12 MaxDiskWriteNode:16
    MaxDiskWriteTask:16 MaxPages:8 MaxPagesNode:12 MaxPagesTask:14 MaxRSS:10 MaxRSSNode:10 MaxRSSTask:10 MaxVMSize:10
    MaxVMSizeNode:14 MaxVMSizeTask:14 McsLabel:12 MinCPU:10 MinCPUNode:10 MinCPUTask:10 NCPUS:10 NNodes:8 NodeList:15
    NTasks:8 Partition:10 Priority:10 QOS:10 QOSRAW:6 Reason:22 ReqCPUFreq:10 ReqCPUFreqGov:13 ReqCPUFreqMax:13
    ReqCPUFreqMin:13 ReqCPUS:8 ReqMem:10 ReqNodes:8 ReqTRES:10 Reservation:20 ReservationId:8 Reserved:10 ResvCPU:10
    ResvCPURAW:10 Start:19 State:10 Submit:19 SubmitLine:20 Suspended:10 SystemComment:15 SystemCPU:10 Timelimit:10
    TimelimitRaw:10 TotalCPU:10 {_USAGE} UID:6 User:9 UserCPU:10 WCKey:10 WCKeyID:10 WorkDir:20 Planned:10"""
)
_USUAL = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
_LONG = """JobID JobIDRaw JobName Partition MaxVMSize MaxVMSizeNode MaxVMSizeTask AveVMSize MaxRSS MaxRSSNode
    MaxRSSTask AveRSS MaxPages MaxPagesNode MaxPagesTask AvePages MinCPU MinCPUNode MinCPUTask AveCPU NTasks AllocCPUS
    Elapsed State ExitCode AveCPUFreq ReqCPUFreqMin ReqCPUFreqMax ReqCPUFreqGov ReqMem ConsumedEnergy MaxDiskRead
    MaxDiskReadNode MaxDiskReadTask AveDiskRead MaxDiskWrite MaxDiskWriteNode MaxDiskWriteTask AveDiskWrite ReqTRES
    AllocTRES TRESUsageInAve TRESUsageInMax TRESUsageInMaxNode TRESUsageInMaxTask TRESUsageInMin TRESUsageInMinNode
    TRESUsageInMinTask TRESUsageInTot TRESUsageOutMax TRESUsageOutMaxNode TRESUsageOutMaxTask TRESUsageOutAve
    TRESUsageOutTot"""
_Values = dict[str, object]


def sacct(words: list[str]) -> int:
    joined = ["jobs", "format", "accounts", "name", "state", "user", "clusters"]
    given, rest = _OPTIONS.read(words, anywhere=True, joins=joined)
    if rest:
        raise SlurmError(f"Unknown arguments: {' '.join(rest)}")
    if "helpformat" in given:
        print(*(each.name for each in _HEADINGS), sep="\n")
        return 0
    usual = "JobID,State,ExitCode" if "brief" in given else _LONG if "long" in given else ""
    names = f"{usual} {given.get('format', '')}".strip() or os.environ.get("SACCT_FORMAT") or _USUAL
    headings = chosen_headings(_HEADINGS, names, 'Invalid field requested: "{}"')
    if (unit := "M" if "noconvert" in given else given.get("units", "")[:1].upper()) not in "KMGTP":
        raise SlurmError(f"Invalid unit type '{unit}'. Possible options are 'KMGTP'")
    ids, clusters = (
        list(map(_id_in, split_ids([given.get("jobs", "")]))),
        Clusters("all" if "allclusters" in given else given.get("clusters")),
    )
    since_s, until_s = _period(given, has_ids=bool(ids))
    jobs = [(cluster, job) for cluster in clusters for job in _jobs(cluster, given, ids, since_s, until_s)]
    if any(job.id >= LONG_ID for _, job in jobs):
        headings = [each._replace(width=-24) if each.width == -12 else each for each in headings]
    window = (since_s, until_s) if "truncate" in given else (0.0, 0.0)
    has_cluster = any(each.name == "Cluster" for each in headings)
    rows = (
        row | {"Cluster": cluster.name if has_cluster else ""}
        for cluster, job in jobs
        for row in _rows(_truncated(job, *window), unit, ids, has_steps="allocations" not in given)
    )
    print_accounts(headings, rows, given)
    return clusters.exit_code


def _id_in(text: str) -> JobId:
    try:
        return JobId.parse(text)
    except ValueError:
        raise SlurmError(f"sacct: fatal: Bad job/step specified: {text}", bare=True) from None


def _period(given: Given, *, has_ids: bool) -> tuple[float, float]:
    """The period to report. It defaults to all time for job ids, to now for --state, and otherwise to today."""
    try:
        since_s, until_s = (
            parse_moment_s(given[e], is_past=True) if e in given else 0.0 for e in ("starttime", "endtime")
        )
    except (ValueError, OverflowError) as error:
        raise SlurmError(f"Invalid time specification: {error}", bare=True) from None
    if "starttime" not in given and not has_ids:
        midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
        since_s = time.time() if "state" in given else midnight.timestamp()
    if 0 < until_s < since_s:
        raise SlurmError("Start time requested is after end time")
    return max(since_s, 0.0), 0.0 if given.get("endtime", "").lower() == "now" else until_s


def _jobs(cluster: Cluster, given: Given, ids: list[JobId], since_s: float, until_s: float) -> list[JobRecord]:
    try:
        states = view.states_in(listed(given.get("state")))
    except ValueError as error:
        raise SlurmError(f"sacct: fatal: unrecognized job state value '{error}'", bare=True) from None
    is_everyones = ids or "allusers" in given or cluster.user == "root"
    wanted = JobFilter(
        ids=tuple({each.id for each in ids}),
        names=tuple(listed(given.get("name"))),
        users=view.user_names(listed(given.get("user")) or ([] if is_everyones else [cluster.user])),
        teams=tuple(listed(given.get("accounts"))),
        since_s=since_s,
        until_s=until_s,
        from_history=True,
        earlier_attempts="duplicates" in given,
    )
    jobs, keys = cluster.client.jobs.find(wanted), listed(given.get("wckeys"))
    passing = (
        each
        for each in (named_by(jobs, ids) if ids else jobs)
        if view.passes(each, given) and (not keys or view.asked(each, "wckey") in keys)
        if not states or _was_in(each, states, since_s, until_s, is_period="starttime" in given)
    )
    chosen = one_by_one(passing) if "array" in given else passing
    return sorted(chosen, key=lambda each: (each.job.id, bool(each.tasks), each.task or 0, each.run or float("inf")))


def _was_in(job: JobRecord, states: set[str], since_s: float, until_s: float, *, is_period: bool) -> bool:
    """Whether a job matches `states`. For a period, a job also matches if it was running or pending in it."""
    if _state(job).partition(" ")[0] in states:
        return not 0 < until_s < job.ended_s
    was_running = "RUNNING" in states and 0 < job.started_s <= (until_s or job.started_s)
    return is_period and (was_running or ("PENDING" in states and (job.started_s or job.ended_s) > since_s))


def _truncated(job: JobRecord, since_s: float, until_s: float) -> JobRecord:
    started_s = job.started_s and max(job.started_s, since_s)
    return replace(job, started_s=started_s, ended_s=min(job.ended_s or until_s, until_s) if until_s else job.ended_s)


def _state(job: JobRecord) -> str:
    if job.reason_code is Reason.CANCELLED and job.state in (JobState.CANCELLED, JobState.STOPPING):
        uid = view.ids_of(job.reason.rpartition(" by ")[2].partition(";")[0])[0]
        return "CANCELLED" + f" by {uid}" * bool(uid)
    return "RUNNING" if job.state is JobState.STOPPING else view.state_of(job)


def _rows(job: JobRecord, unit: str, ids: list[JobId], *, has_steps: bool) -> Iterator[_Values]:
    yield _job_row(job, unit)
    named = {each.step for each in ids if each.id in (job.job.id, job.id)}
    for name, row in _step_rows(job, unit) if has_steps and job.started_s else ():
        if not named or "" in named or name in named:
            yield row | {"JobID": f"{spell_id(job)}.{name}", "JobIDRaw": f"{job.id}.{name}", "Account": job.team}


def _timed(started_s: float, ended_s: float, cpus: int, nodes: int) -> _Values:
    elapsed_s = view.elapsed_s(started_s, ended_s)
    return {
        **dict.fromkeys(("AllocCPUS", "NCPUS", "ReqCPUS"), cpus),
        **dict.fromkeys(("AllocNodes", "NNodes", "ReqNodes"), nodes),
        **dict.fromkeys(("Submit", "Eligible"), spell_moment(started_s)),
        "Start": spell_moment(started_s, "None" if ended_s else "Unknown"),
        "End": spell_moment(ended_s),
        "Elapsed": spell_duration(elapsed_s),
        "ElapsedRaw": elapsed_s,
        "CPUTime": spell_duration(elapsed_s * cpus),
        "CPUTimeRAW": elapsed_s * cpus,
        **dict.fromkeys(("Suspended", "TotalCPU", "UserCPU", "SystemCPU"), "00:00:00"),
    }


def _job_row(job: JobRecord, unit: str) -> _Values:
    amounts, (uid, gid, group) = view.spell_tres(sorted(view.tres(job, unit).items())), view.ids_of(job.user)
    worst = max(job.steps, key=lambda each: each.exit_code, default=Step())
    return _timed(job.started_s, job.ended_s, view.cpu_count(job), view.node_count(job)) | {
        **dict.fromkeys(("Submit", "Eligible"), spell_moment(job.submitted_s)),
        **dict.fromkeys(
            ("Reserved", "Planned"), spell_duration(view.elapsed_s(job.submitted_s, job.started_s or job.ended_s))
        ),
        "UID": uid,
        "GID": gid,
        "Group": group,
        "User": job.user,
        "Account": job.team,
        "JobID": spell_id(job),
        "JobIDRaw": job.id,
        "JobName": job.job.name,
        "Partition": view.partition_of(job),
        "State": _state(job),
        "ExitCode": "{}:{}".format(*view.exit_of(job)),
        "DerivedExitCode": _step_exit(worst),
        "Reason": view.reason_of(job) if job.state is JobState.PENDING else "None",
        "NodeList": view.node_list(job) or "None assigned",
        "ReqTRES": amounts,
        "AllocTRES": amounts if job.nodes else "",
        "ReqMem": spell_bytes(view.memory_bytes(job), unit),
        "Timelimit": spell_limit(job.job.time_limit_s),
        "TimelimitRaw": int(job.job.time_limit_s // 60) or "UNLIMITED",
        "Comment": job.job.comment,
        "Constraints": view.asked(job, "constraint"),
        "Priority": view.priority_of(job),
        "QOS": view.qos_of(job),
        "WCKey": view.asked(job, "wckey"),
        "WorkDir": job.job.working_dir,
    }


def _step_rows(job: JobRecord, unit: str) -> Iterator[tuple[str, _Values]]:
    """The rows of a job's steps. Memory is measured per node, so it is shown on the batch step."""
    if not (job.job.allocation and job.job.allocation.idle):
        state, code = view.state_of(job), view.exit_of(job)
        was_stopped = job.has_ended and state not in ("COMPLETED", "FAILED", "OUT_OF_MEMORY")
        peak = spell_bytes(job.peak_memory_bytes, unit, least="K") if job.peak_memory_bytes and job.has_ended else ""
        script = Step(name="batch", nodes="".join(job.nodes[:1]), tasks=1, cpus=view.node_cpus(job))
        own = _step_values(job, replace(script, started_s=job.started_s, ended_s=job.ended_s), unit)
        yield (
            "batch",
            own
            | {
                "State": "RUNNING"
                if not job.has_ended
                else "CANCELLED"
                if was_stopped or (state == "FAILED" and code[1])
                else state,
                "ExitCode": f"0:{signal.SIGTERM:d}" if was_stopped else "{}:{}".format(*code),
                **dict.fromkeys(("MaxRSS", "AveRSS"), peak),
            },
        )
    for step in job.steps:
        if job.has_ended and not step.ended_s:
            step = replace(step, ended_s=job.ended_s, signal=signal.SIGTERM)
        state = (
            "RUNNING"
            if not step.ended_s
            else "CANCELLED"
            if step.signal
            else "FAILED"
            if step.exit_code
            else "COMPLETED"
        )
        yield str(step.number), _step_values(job, step, unit) | {"State": state, "ExitCode": _step_exit(step)}


def _step_values(job: JobRecord, step: Step, unit: str) -> _Values:
    nodes = len(parse_hosts(step.nodes)) if step.nodes.count("[") == step.nodes.count("]") else len(job.nodes)
    memory = job.requests.get(MEMORY, 0) * nodes
    amounts = {"cpu": step.cpus, "mem": memory and spell_bytes(memory, unit), "node": nodes}
    return _timed(step.started_s, step.ended_s, step.cpus, nodes) | {
        "JobName": step.name,
        "NodeList": step.nodes,
        "NTasks": step.tasks,
        "AllocTRES": view.spell_tres(each for each in amounts.items() if each[1]),
    }


def _step_exit(step: Step) -> str:
    return f"0:{step.signal:d}" if step.signal else f"{step.exit_code}:0"
