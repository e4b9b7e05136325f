"""`scancel`."""

import sys
from collections.abc import Iterable, Sequence

from orbit_api.model.control import Signal, signal_name
from orbit_api.model.indexes import spell_indexes
from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_api.primitives.errors import Denied, InvalidInput, OrbitError, Unreachable
from orbit_cli.slurm import job_view as view
from orbit_cli.slurm.arguments import Given, Options, listed
from orbit_cli.slurm.clusters import Cluster, Clusters
from orbit_cli.slurm.errors import SlurmError, say
from orbit_cli.slurm.job_ids import JobId, by_job, named_by, spell_id, split_ids, tasks_of

_OPTIONS = Options(
    "scancel",
    """A:account= b:batch M:clusters= cluster>clusters= ctld f:full H:hurry i:interactive n:name= jobname>name= me
    w:nodelist= p:partition= q:qos= Q:quiet s:signal= t:state= u:user= v:verbose wckey=""",
    "R:reservation= sibling=",
    usage="[JOB[_TASK][.STEP]...]",
)
_FILTERS = {"account", "name", "me", "nodelist", "partition", "qos", "state", "user", "wckey"}


def scancel(words: list[str]) -> int:
    typed, rest = _OPTIONS.read(words, anywhere=True)
    given = (
        _OPTIONS.from_variables("SCANCEL_", "ACCOUNT BATCH FULL INTERACTIVE NAME PARTITION QOS STATE USER WCKEY")
        | typed
    )
    ids = list(map(_id_in, split_ids(rest)))
    for name in (each for each in sorted(given.keys() & _FILTERS - {"me"}) if not listed(given[each])):
        raise SlurmError(f"--{name} is empty")  # Probably a script's empty variable, which must not match every job.
    if not ids and not given.keys() & _FILTERS:
        raise SlurmError("No job identification provided")
    try:
        signal = signal_name(given.get("signal", "KILL"))
    except InvalidInput:
        raise SlurmError(f"Unknown job signal: {given['signal']}", bare=True) from None
    clusters = Clusters(given.get("clusters"))
    if ids and clusters[1:]:
        raise SlurmError("each cluster has its own job ids, so --clusters must name one")
    faults = sum(_in_cluster(cluster, given, ids, signal) for cluster in clusters)
    return int(bool(faults)) or clusters.exit_code


def _id_in(text: str) -> JobId:
    try:
        return JobId.parse(text)
    except ValueError:
        raise SlurmError(f"Invalid job id {text}") from None


def _in_cluster(cluster: Cluster, given: Given, ids: Sequence[JobId], signal: str) -> int:
    """Cancels or signals the matching jobs, and returns the number of failures.

    The newest jobs go first, because cancelling an older job could start a job that waits for it.
    """
    is_own = "me" in given or not (ids or cluster.caller.is_operator or "user" in given)
    wanted = JobFilter(
        ids=tuple({each.id for each in ids}),
        names=tuple(listed(given.get("name"))),
        users=view.user_names([cluster.user] if is_own else listed(given.get("user"))),
        teams=tuple(listed(given.get("account"))),
        only_unended=True,
    )
    everything, faults = cluster.client.jobs.find(wanted), 0
    matching = [each for each in everything if _passes(each, given)]
    for each in (each for each in ids if not any(named_by(everything, [each])) and "quiet" not in given):
        if signal != "KILL" or "verbose" in given:
            say(f"scancel: error: Kill job error on job id {each.text}: Invalid job id specified")
        faults += signal != "KILL"
    for step in dict.fromkeys(each.step for each in ids) or [""]:
        chosen = list(named_by(matching, [each for each in ids if each.step == step])) if ids else matching
        all_rows = by_job(everything)
        for job_id, rows in sorted(by_job(chosen).items(), reverse=True):
            try:
                if "interactive" not in given or _is_confirmed(rows[0]):
                    _act(
                        cluster,
                        rows,
                        given,
                        signal,
                        step,
                        is_whole=rows == all_rows[job_id] and _names_all(ids, job_id),
                    )
            except Unreachable:
                raise
            except OrbitError as error:
                cause = f"Access/permission denied: {error}" if isinstance(error, Denied) else error
                say(f"scancel: error: Kill job error on job id {spell_id(rows[0])}: {cause}")
                faults += 1
    return faults


def _names_all(ids: Iterable[JobId], job_id: int) -> bool:
    return not ids or any(each.id == job_id and each.tasks == -1 for each in ids)


def _passes(job: JobRecord, given: Given) -> bool:
    try:
        states = view.states_in(listed(given.get("state")))
    except ValueError as error:
        raise SlurmError(f"Invalid job state specified: {error}") from None
    has_key = given.get("wckey") in (None, view.asked(job, "wckey"))
    return view.passes(job, given) and has_key and (not states or view.state_of(job) in states)


def _is_confirmed(job: JobRecord) -> bool:
    print(
        f"Cancel job_id={job.job.id} name={job.job.name} partition={view.partition_of(job)} [y/n]? ", end="", flush=True
    )
    return sys.stdin.readline().lower().startswith("y")


def _act(cluster: Cluster, rows: Sequence[JobRecord], given: Given, signal: str, step: str, *, is_whole: bool) -> None:
    first = rows[0]
    if signal == "KILL" and not step.isdecimal():
        if "verbose" in given:
            say(f"scancel: Terminating job {first.job.id}")
        tasks = "" if is_whole else spell_indexes(sum(map(tasks_of, rows)))
        cluster.client.cancel(first.mission, team=first.team, tasks=tasks, user=cluster.user)
        return
    to_script = "batch" in given or step == "batch" or not first.job.allocation
    asked = Signal(
        name=signal,
        to_payloads=to_script,
        to_children="full" in given,
        to_steps=not step and ("full" in given or not to_script),
        step=int(step) if step.isdecimal() else None,
    )
    if not (running := [each for each in rows if each.state is not JobState.PENDING]):
        raise OrbitError("Job is pending execution")
    for row in running:
        cluster.client.jobs.signal(row, asked)
