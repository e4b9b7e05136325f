"""`srun`."""

import errno
import math
import os
import signal
import time
from collections import deque
from contextlib import ExitStack, closing, suppress

from orbit_api.client.jobs.step import StepRun, TaskEnd, TaskOutput
from orbit_api.model.control import Finish
from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_api.model.reasons import Reason
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import Overloaded, TransferFailed, Unreachable
from orbit_cli.display.keyboard import InputSender
from orbit_cli.display.task_printer import TaskPrinter
from orbit_cli.slurm.allocation import ENDING, allocation, cancelled_if_killed, noted_signals
from orbit_cli.slurm.arguments import Given, Options
from orbit_cli.slurm.clusters import Cluster, Clusters
from orbit_cli.slurm.errors import BAD_OPTION, SlurmError, say
from orbit_cli.slurm.job_ids import JobId, named_by
from orbit_cli.slurm.job_options import OF_ALL, REFUSED, exported, merged, own_limits, own_umask, value
from orbit_cli.slurm.request import job_variables, working_dir
from orbit_cli.slurm.step_options import TaskMaker, shares_gpus, step_request
from orbit_cli.slurm.values import parse_limit_s

_OPTIONS = Options(
    "srun",
    f"""{OF_ALL} cpu-bind= cpu_bind>cpu-bind= X:disable-status e:error= exact export= external-launcher I:immediate?
    i:input= jobid= K:kill-on-bad-exit? l:label mpi= msg-timeout= multi-prog open-mode= o:output= overlap
    E:preserve-env propagate? pty quit-on-interrupt r:relative= slurmd-debug= T:threads= u:unbuffered W:wait= whole""",
    f"""{REFUSED} accel-bind= bcast? bcast-exclude= compress? epilog= het-group= Z:no-allocate prolog= resv-ports?
    send-libs? task-epilog= task-prolog= test-only""",
    code=BAD_OPTION,
    usage="COMMAND [ARGUMENT...]",
)
_VARIABLES = """
    CPU_BIND DISTRIBUTION EXACT EXPORT_ENV>export GPU_BIND GPUS_PER_TASK KILL_BAD_EXIT>kill-on-bad-exit LABELIO>label
    MPI_TYPE>mpi NTASKS_PER_GPU OPEN_MODE OVERCOMMIT OVERLAP STDERRMODE>error STDINMODE>input STDOUTMODE>output
    UNBUFFEREDIO>unbuffered WAIT
"""
_OF_A_NEW_JOB = """
    ACCOUNT CONSTRAINT CPUS_PER_TASK EXCLUSIVE GPUS GPUS_PER_NODE GRES JOB_NAME MEM_PER_CPU MEM_PER_NODE>mem
    NNODES>nodes NTASKS NTASKS_PER_NODE PARTITION QOS RESERVATION TIMELIMIT>time WCKEY
"""
_GRACE_S = 32.0  # The time between asking the tasks to end and killing them.


def srun(words: list[str]) -> int:
    typed, command = _OPTIONS.read(words)
    job_id = typed.get("jobid") or os.environ.get("SLURM_JOB_ID") or os.environ.get("SLURM_JOBID")
    slurms = _OPTIONS.from_variables("SLURM_", _VARIABLES if job_id else _VARIABLES + _OF_A_NEW_JOB)
    given = merged(slurms, _OPTIONS.from_variables("SRUN_", "CPUS_PER_TASK EXPORT_ENV>export"), typed)
    if given.get("mpi") == "list":
        print("MPI plugin types are...\n\tnone")
        return 0
    if not command:
        raise SlurmError("srun: fatal: No command given to execute.", bare=True)
    if ":" in command[1:] and (after := command[command.index(":", 1) + 1 :]) and after[0].startswith("-"):
        raise SlurmError("Orbit cannot honour a heterogeneous step, which ':' starts")
    given |= {"overlap": ""} if "external-launcher" in given else {}
    signals = noted_signals(*ENDING, signal.SIGUSR1, signal.SIGUSR2)
    if job_id:
        cluster = Clusters(given["clusters"])[0] if "clusters" in given else Cluster()
        return _run_step(
            cluster, _running(cluster, job_id, signals), given, command, signals, is_own_job=False
        ).exit_code
    with allocation(given, command[0], "srun", signals) as held:
        worst = _run_step(held.cluster, held.job, given, command, signals, is_own_job=True)
        held.finish = Finish(exit_code=worst.exit_code, signal=worst.signal)
    if held.job.state is not JobState.STOPPING and held.job.reason_code not in (Reason.COMPLETED, Reason.ERROR):
        say(f"srun: error: job {held.job.id}: {held.job.reason}")
    return worst.exit_code


def _running(cluster: Cluster, text: str, signals: deque[int]) -> JobRecord:
    """Finds the running job. Inside a job it waits out an outage, because failing would lose the job's work."""
    backoff, has_told = Backoff(0.1, 2.0), False
    try:
        wanted = JobId.parse(text)
    except ValueError:
        raise SlurmError(f"Invalid job id specified: {text[:100]}") from None
    while True:
        try:
            rows = list(named_by(cluster.client.jobs.find(JobFilter(ids=(wanted.id,))), [wanted]))
            break
        except (Unreachable, Overloaded) as error:
            if "SLURM_JOB_ID" not in os.environ or set(signals) & set(ENDING):
                raise
            if not has_told:
                say(f"srun: waiting for the cluster: {error.cause if isinstance(error, Unreachable) else error}")
            has_told = True
        time.sleep(backoff.next_s())
    if len(rows) != 1 or rows[0].state is not JobState.RUNNING or not rows[0].job.allocation:
        cause = "Job is pending execution" if rows and rows[0].state is JobState.PENDING else "Invalid job id specified"
        raise SlurmError(f"Unable to confirm allocation for job {text}: {cause}")
    return rows[0]


def _run_step(
    cluster: Cluster, job: JobRecord, given: Given, command: list[str], signals: deque[int], *, is_own_job: bool
) -> TaskEnd:
    request, folder = step_request(given, job, command[0], is_own_job=is_own_job), working_dir(given)
    environment = exported(given.get("export", ""), is_new_job=is_own_job) | own_limits(given)
    variables = job_variables(given) | {"SLURM_CLUSTER_NAME": cluster.name} if is_own_job else {}
    variables |= {"SLURM_JOB_USER": job.user}
    # Scripts use this address to reach their peers.
    if not is_own_job and (address := os.environ.get("SLURM_LAUNCH_NODE_IPADDR")):
        variables["SLURM_SRUN_COMM_HOST"] = address
    environment |= {os.fsencode(name): os.fsencode(text) for name, text in variables.items()}
    with ExitStack() as stack:
        step = stack.enter_context(closing(StepRun(cluster.client, job, request)))
        _allocate(step, job, given, signals)
        if not is_own_job:
            stack.enter_context(cancelled_if_killed(cluster, f"{job.id}.{step.number}"))
            stack.callback(step.close)
        maker = TaskMaker(given, command, job, step.number or 0)
        try:
            streams = maker.own_streams(stack, folder)
            if path := maker.own_input(folder):
                os.dup2(stack.enter_context(path.open("rb")).fileno(), 0)
        except OSError as error:
            raise SlurmError(f"Could not open {error.filename}: {error.strerror}") from None
        is_cyclic = given.get("distribution", "").startswith("cyclic")
        step.start(
            maker.task_at, environment, folder, umask=own_umask(), cyclic=is_cyclic, shares_gpus=shares_gpus(given)
        )
        if given.get("input", "").lower() != "none":
            sender = InputSender(cluster.client, reads=_may_read_input(), tty="pty" in given)
            sender.capsule, sender.write = step.capsules[0], lambda _, sent: step.write_input(sent)
            stack.enter_context(sender)
        is_raw = bool(given.keys() & {"unbuffered", "pty"})
        printer = TaskPrinter(request.tasks, labels="label" in given, is_raw=is_raw, streams=streams)
        return _follow(step, given, stack.enter_context(closing(printer)), signals)


def _allocate(step: StepRun, job: JobRecord, given: Given, signals: deque[int]) -> None:
    patience_s, began_s, has_waited = value(given, "immediate", lambda text: int(text or 0)), time.monotonic(), False
    try:
        while not step.allocate():
            if patience_s is not None and time.monotonic() > began_s + patience_s:
                raise TransferFailed("Requested nodes are busy")
            if set(signals) & set(ENDING):
                raise SlurmError("Cancelled pending job step")
            if not has_waited and "quiet" not in given:
                say(f"srun: Job {job.id} step creation temporarily disabled, retrying (Requested nodes are busy)")
            has_waited = True
    except TransferFailed as error:
        raise SlurmError(
            f"Unable to create step for job {job.id}: {str(error).partition(' says: ')[2] or error}"
        ) from None
    if has_waited and "quiet" not in given:
        say(f"srun: Step created for job {job.id}")


def _may_read_input() -> bool:
    """False in the background, where reading the terminal would stop this process."""
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return True


def _follow(step: StepRun, given: Given, printer: TaskPrinter, signals: deque[int]) -> TaskEnd:
    """Follows a step, and returns the TaskEnd with the highest exit code.

    It forwards signals, and kills tasks that are still running a grace period after they were told to end.
    """
    stop_s = time.monotonic() + (value(given, "time", parse_limit_s) or math.inf)
    kill_s, wait_s, worst = math.inf, value(given, "wait", int) or math.inf, step.worst
    for event in step.events():
        now_s = time.monotonic()
        if isinstance(event, TaskOutput):
            printer.print(event)
        elif event:
            printer.finish(event.task)
            worst = max(worst, _told(event), key=lambda each: each.exit_code)
            is_fatal = event.exit_code and given.get("kill-on-bad-exit", "0") != "0"
            stop_s = min(stop_s, now_s if is_fatal else now_s + wait_s)
        if now_s >= stop_s and kill_s == math.inf:
            signals.append(signal.SIGTERM)
        if signals:
            step.signal(signal.Signals(number := signals.popleft()).name)
            if number in ENDING and not (number == signal.SIGINT and "disable-status" in given):
                is_second_ctrl_c = number == signal.SIGINT and kill_s < math.inf
                kill_s = min(kill_s, now_s + _GRACE_S * (not is_second_ctrl_c))
        if now_s >= kill_s:
            step.signal("KILL")
            kill_s = now_s + _GRACE_S
    return worst


def _told(end: TaskEnd) -> TaskEnd:
    """Reports a task's failure. As in Slurm, a task that could not be started exits with the error's number."""
    if not end.started:
        end = end._replace(exit_code=errno.ENOENT if end.exit_code == 127 else errno.EACCES)
    if end.exit_code:
        how = signal.strsignal(end.signal) if end.signal else f"Exited with exit code {end.exit_code}"
        say(f"srun: error: {end.node}: task {end.task}: {how}")
    return end
