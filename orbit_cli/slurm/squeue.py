"""`squeue`."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from orbit_api.model.execution import Step
from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_cli.slurm import job_view as view
from orbit_cli.slurm.arguments import Given, Options, listed
from orbit_cli.slurm.clusters import Cluster, Clusters
from orbit_cli.slurm.columns import Field, Layout, fixed_fields, print_columns
from orbit_cli.slurm.errors import SlurmError
from orbit_cli.slurm.job_ids import LONG_ID, JobId, named_by, one_by_one, spell_id, split_ids, task_range
from orbit_cli.slurm.values import spell_duration, spell_limit, spell_moment

_OPTIONS = Options(
    "squeue",
    """A:account= accounts>account= a:all r:array array-unique M:clusters= cluster>clusters= federation o:format=
    O:Format= hide i:iterate= j:jobs? local l:long me n:name= noconvert w:nodelist= node>nodelist= nodes>nodelist=
    h:noheader p:partition= partitions>partition= P:priority q:qos= sibling S:sort= start t:states= s:steps? u:user=
    users>user= v:verbose""",
    "json L:licenses= R:reservation= yaml",
)
_VARIABLES = "ACCOUNT ARRAY NAMES>name FORMAT FORMAT2>Format PARTITION QOS SORT STATES USERS>user"
_ENDED_SHOWN_S = 300  # Slurm's MinJobAge.
_USUAL = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
_START = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
_OF_STEPS = "%.15i %.8j %.9P %.8u %.9M %N"


class _Row(NamedTuple):
    job: JobRecord
    cluster: Cluster
    expected_s: float = 0.0
    step: Step | None = None  # Its number is -1 for the script.


def _of(names: str, title: str, value: Callable[[JobRecord], object], *, is_number: bool = False) -> Field[_Row]:
    return Field(names, title, lambda row: value(row.job), (lambda row: value(row.job)) if is_number else None)


def _id(row: _Row) -> str:
    return spell_id(row.job) + (f".{_step_id(row.step)}" if row.step else "")


def _step_id(step: Step) -> str:
    return "batch" if step.number < 0 else str(step.number)


def _used_s(row: _Row) -> int:
    return view.elapsed_s((row.step or row.job).started_s, (row.step or row.job).ended_s)


def _start_s(row: _Row) -> float:
    return (row.step or row.job).started_s or row.expected_s or (row.job.request.not_before_s if row.job.request else 0)


def _where(job: JobRecord) -> str:
    has_reason = job.state is JobState.PENDING or view.state_of(job) in ("FAILED", "TIMEOUT", "OUT_OF_MEMORY")
    return f"({view.reason_of(job)})" if has_reason else view.node_list(job)


def _time_left(job: JobRecord) -> str:
    left_s = job.job.time_limit_s - view.elapsed_s(job.started_s, job.ended_s)
    return spell_duration(left_s, is_short=True) if job.job.time_limit_s else "UNLIMITED"


def _gres(job: JobRecord) -> str:
    return f"gres:gpu:{gpus}" if (gpus := view.node_gpus(job)) else "N/A"


def _command(job: JobRecord) -> str:
    return (
        job.request.command if job.request and (job.request.command[:1] == "/" or not job.job.has_script) else "(null)"
    )


_LAYOUT = Layout(
    "squeue",
    "job",
    [
        Field(
            "i JobArrayID StepID",
            "JOBID",
            _id,
            lambda row: (row.job.job.id, bool(not row.job.tasks), row.job.task or 0),
        ),
        Field("j Name StepName", "NAME", lambda row: (row.step or row.job.job).name),
        Field("M TimeUsed", "TIME", lambda row: spell_duration(_used_s(row), is_short=True), _used_s),
        Field("N NodeList", "NODELIST", lambda row: row.step.nodes if row.step else view.node_list(row.job)),
        Field(
            "S StartTime",
            "START_TIME",
            lambda row: spell_moment(_start_s(row), "N/A"),
            lambda row: _start_s(row) or 1e18,
        ),
        Field("Cluster", "CLUSTER", lambda row: row.cluster.name),
        Field("NumTasks", "TASKS", lambda row: row.step.tasks if row.step else view.task_count(row.job)),
        _of("a Account", "ACCOUNT", lambda job: job.team),
        _of("A JobID", "JOBID", lambda job: job.id, is_number=True),
        _of("b tres-per-node Gres", "TRES_PER_NODE", _gres),
        _of("B BatchHost", "EXEC_HOST", lambda job: job.nodes[0] if job.nodes else "n/a"),
        _of("c MinCpus", "MIN_CPUS", view.least_cpus, is_number=True),
        _of("C NumCPUs MaxCPUs", "CPUS", view.cpu_count, is_number=True),
        _of("D NumNodes MaxNodes", "NODES", view.node_count, is_number=True),
        _of(
            "e EndTime",
            "END_TIME",
            lambda job: spell_moment(view.expected_end_s(job), "NONE" if job.started_s else "N/A"),
        ),
        _of("E Dependency", "DEPENDENCY", view.dependency_of),
        _of("f Feature", "FEATURES", lambda job: view.asked(job, "constraint", "(null)")),
        _of("F ArrayJobID", "ARRAY_JOB_ID", lambda job: job.job.id, is_number=True),
        _of("g GroupName", "GROUP", lambda job: view.ids_of(job.user)[2]),
        _of("G GroupID", "GROUP", lambda job: view.ids_of(job.user)[1]),
        _of("h OverSubscribe", "OVER_SUBSCRIBE", lambda job: "NO" if job.request and job.request.exclusive else "OK"),
        _of("k Comment", "COMMENT", lambda job: job.job.comment or "(null)"),
        _of("K ArrayTaskID", "ARRAY_TASK_ID", lambda job: task_range(job) or "N/A"),
        Field(
            "l TimeLimit",
            "TIME_LIMIT",
            lambda row: spell_limit(row.job.job.time_limit_s, is_short=True),
            lambda row: row.job.job.time_limit_s or 1e18,
        ),
        _of("L TimeLeft", "TIME_LEFT", _time_left),
        _of("m MinMemory", "MIN_MEMORY", view.least_memory),
        _of("n ReqNodes", "REQ_NODES", lambda job: view.asked(job, "nodelist")),
        _of("o Command", "COMMAND", _command),
        Field(
            "p Priority",
            "PRIORITY",
            lambda row: f"{view.priority_of(row.job) / (2**32 - 1):.14f}",
            lambda row: view.priority_of(row.job),
        ),
        _of("P Partition", "PARTITION", view.partition_of),
        _of("q QOS", "QOS", view.qos_of),
        _of("Q PriorityLong", "PRIORITY", view.priority_of, is_number=True),
        _of("r Reason", "REASON", view.reason_of),
        _of("R ReasonList", "NODELIST(REASON)", _where),
        _of("t StateCompact", "ST", lambda job: view.SHORT_STATES[view.state_of(job)]),
        _of("T State StepState", "STATE", view.state_of),
        _of("u UserName", "USER", lambda job: job.user),
        _of("U UserID", "UID", lambda job: view.ids_of(job.user)[0]),
        _of("V SubmitTime", "SUBMIT_TIME", lambda job: spell_moment(job.submitted_s)),
        _of("w WCKey", "WCKEY", lambda job: view.asked(job, "wckey", "(null)")),
        _of("x", "EXC_NODES", lambda job: view.asked(job, "exclude")),
        _of("z SCT", "S:C:T", lambda _: "*:*:*"),
        _of("Z WorkDir", "WORK_DIR", lambda job: job.job.working_dir or "(null)"),
        _of("BatchFlag", "BATCH_FLAG", lambda job: int(job.job.has_script)),
        _of("cpus-per-task", "CPUS_PER_TASK", view.cpus_per_task),
        _of("EligibleTime AccrueTime", "ELIGIBLE_TIME", lambda job: spell_moment(job.submitted_s)),
        _of("exit_code", "EXIT_CODE", lambda job: view.exit_of(job)[0] * 256 + view.exit_of(job)[1]),
        _of("NTPerNode", "NTASKS_PER_NODE", view.tasks_per_node, is_number=True),
        _of("PendingTime", "PENDING_TIME", lambda job: view.elapsed_s(job.submitted_s, job.started_s), is_number=True),
        _of("Requeue", "REQUEUE", lambda job: int(not (job.request and job.request.no_requeue))),
        _of("RestartCnt", "RESTART_COUNT", lambda job: job.attempts),
        _of("STDERR", "STDERR", lambda job: view.stream_path(job, "error")),
        _of("STDIN", "STDIN", lambda job: view.stream_path(job, "input")),
        _of("STDOUT", "STDOUT", lambda job: view.stream_path(job, "output")),
        _of("tres-alloc tres", "TRES_ALLOC", lambda job: view.spell_tres(view.tres(job).items())),
        *fixed_fields(
            """d,MinTmpDisk:MIN_TMP_DISK:0 H,Sockets:SOCKETS_PER_NODE:* I,Cores:CORES_PER_SOCKET:* s,SelectJobInfo::
            J,Threads:THREADS_PER_CORE:* O,Contiguous:CONTIGUOUS:0 v,Reservation:RESERVATION:(null) y,Nice:NICE:0
            W,Licenses:LICENSES:(null) X,CoreSpec:CORE_SPEC:N/A Y,SchedNodes:SCHEDNODES:(null)
            Deadline:DEADLINE:N/A MinTime:TIME_MIN:0:00 PreemptTime:PREEMPT_TIME:N/A HetJobID:HET_JOB_ID:N/A
            HetJobOffset:HET_JOB_OFFSET:N/A tres-per-job:TRES_PER_JOB:N/A tres-per-task:TRES_PER_TASK:N/A
            tres-per-socket:TRES_PER_SOCKET:N/A cpus-per-tres:CPUS_PER_TRES:N/A mem-per-tres:MEM_PER_TRES:N/A
            admin_comment:ADMIN_COMMENT:(null) system_comment:SYSTEM_COMMENT:(null) DerivedEC:DERIVED_EC:0:0
            BurstBuffer:BURST_BUFFER:(null) ClusterFeature:CLUSTER_FEATURES:(null) Container:CONTAINER:(null)
            MCSLabel:MCSLABEL:(null) Network:NETWORK:(null) Prefer:PREFER:(null) NTPerCore:NTASKS_PER_CORE:N/A
            NTPerSocket:NTASKS_PER_SOCKET:N/A Reboot:REBOOT:0 ReqSwitch:REQ_SWITCH:0 ResizeTime:RESIZE_TIME:N/A
            HetJobIDSet:HET_JOB_ID_SET:N/A tres-bind:TRES_BIND:N/A tres-freq:TRES_FREQ:N/A"""
        ),
    ],
)


def squeue(words: list[str]) -> int:
    typed, rest = _OPTIONS.read(words, anywhere=True, joins=["jobs"])
    given = _OPTIONS.from_variables("SQUEUE_", _VARIABLES)
    given = {
        name: each
        for name, each in given.items()
        if name.lower() != "format" or not typed.keys() & {"format", "Format", "long"}
    } | typed
    if rest and not given.keys() & {"jobs", "steps"}:
        raise SlurmError(f"Unrecognized option: {rest[0]}")
    ids = [_id_in(each) for each in split_ids([given.get("jobs", ""), given.get("steps", ""), *rest])]
    usual = _OF_STEPS if "steps" in given else _START if "start" in given else _LONG if "long" in given else _USUAL
    columns, clusters = _LAYOUT.columns(given, usual), Clusters(given.get("clusters"))
    if "steps" in given:
        columns = [
            c._replace(field=c.field._replace(title="STEPID")) if c.field and c.field.value is _id else c
            for c in columns
        ]
    has_times = any(each.field and each.field.title == "START_TIME" for each in columns)
    names_none = bool(rest and not ids) or typed.get("user") == ""  # As from a script's empty variable.
    for cluster in clusters.listings(given):
        must_exist = len(ids) == len(clusters) == 1
        rows = [] if names_none else _rows(cluster, given, ids, has_times=has_times, must_exist=must_exist)
        _LAYOUT.sort(
            rows, given.get("sort") or ("P,i" if "steps" in given else "S,i" if "start" in given else "P,t,-p,i")
        )
        is_own_format = given.keys() & {"format", "Format"}
        if not is_own_format and any(len(_id(each)) > columns[1].width for each in rows if each.job.id >= LONG_ID):
            columns[1] = columns[1]._replace(width=-1)  # An id that is cut short would name another task.
        print_columns(columns, rows, has_header="noheader" not in given)
    return clusters.exit_code


def _id_in(text: str) -> JobId:
    try:
        return JobId.parse(text)
    except ValueError:
        raise SlurmError(f"Invalid job id: {text}") from None


def _states(given: Given) -> set[str]:
    words = listed(given.get("states")) or (["PENDING"] if "start" in given else ["PENDING", "RUNNING", "COMPLETING"])
    try:
        return set(view.SHORT_STATES) if "all" in map(str.lower, words) else view.states_in(words)
    except ValueError as error:
        raise SlurmError(f"Invalid job state specified: {error}") from None


def _rows(cluster: Cluster, given: Given, ids: list[JobId], *, has_times: bool, must_exist: bool) -> list[_Row]:
    """The matching rows. Old jobs in history count as unknown, because tools rely on the error to see a job is gone."""
    states, since_s = _states(given), time.time() - _ENDED_SHOWN_S
    wanted = JobFilter(
        ids=tuple({each.id for each in ids}),
        names=tuple(listed(given.get("name"))),
        users=view.user_names([cluster.user] if "me" in given else listed(given.get("user"))),
        teams=tuple(listed(given.get("account"))),
        only_unended=states <= {"PENDING", "RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED"},
        since_s=since_s,
    )
    jobs = cluster.client.jobs.find(wanted)
    recent = JobFilter(ids=wanted.ids, since_s=since_s, from_history=True)
    if must_exist and not jobs and not cluster.client.jobs.find(recent):
        raise SlurmError("slurm_load_jobs error: Invalid job id specified", bare=True)
    jobs = [
        each
        for each in (named_by(jobs, ids) if ids else jobs)
        if view.state_of(each) in states and view.passes(each, given)
    ]
    if "steps" in given:
        steps = {each.step for each in ids}
        rows = (_Row(job, cluster, step=each) for job in jobs for each in _steps_of(job))
        return [each for each in rows if each.step and (steps <= {""} or _step_id(each.step) in steps)]
    is_needed = has_times and any(each.state is JobState.PENDING for each in jobs)
    queue = reversed(cluster.client.queue()) if is_needed else ()
    starts = {(each.team, each.mission): each.estimated_start.timestamp() for each in queue if each.estimated_start}
    return [_Row(each, cluster, starts.get(each.key, 0.0)) for each in (one_by_one(jobs) if "array" in given else jobs)]


def _steps_of(job: JobRecord) -> Iterator[Step]:
    if job.state is JobState.RUNNING:
        yield from (each for each in job.steps if not each.ended_s)
        if job.job.has_script:
            yield Step(number=-1, name="batch", nodes=job.nodes[0], tasks=1, started_s=job.started_s)
