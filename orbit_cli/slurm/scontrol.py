"""`scontrol`."""

import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from orbit_api.model.indexes import spell_indexes
from orbit_api.model.job_options import JobOptions
from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Kind, Proposal, Refused
from orbit_api.model.records import AdmittedMission
from orbit_api.primitives import limits
from orbit_api.primitives.address import host_of
from orbit_api.primitives.errors import OrbitError, Unreachable
from orbit_api.rules.slurm_notation import parse_hosts
from orbit_cli.slurm.arguments import Options
from orbit_cli.slurm.clusters import Cluster, Clusters
from orbit_cli.slurm.dependencies import dependencies_in
from orbit_cli.slurm.errors import SlurmError, say
from orbit_cli.slurm.job_ids import JobId, split_ids, tasks_of
from orbit_cli.slurm.job_view import DEFAULT_QOS
from orbit_cli.slurm.scontrol_show import jobs_named, show
from orbit_cli.slurm.values import parse_limit_s, parse_moment_s

_OPTIONS = Options(
    "scontrol",
    "a:all M:clusters= cluster>clusters= d:details federation h:help hide local o:oneliner Q:quiet v:verbose",
    "json u:uid= yaml",
    usage="show|hold|release|requeue|requeuehold|update|write|ping ...",
)
_ON_JOBS = "hold", "uhold", "release", "requeue", "requeuehold"
_REFUSED = "cancel_reboot create delete notify reboot reconfigure resume setdebug shutdown suspend takeover token top"
_JOB_SETTINGS = "TimeLimit", "JobName", "Name", "Comment", "StartTime", "Dependency", "ArrayTaskThrottle", "QOS"
_FINISHED = "Job has already finished"


def scontrol(words: list[str]) -> int:
    given, rest = _OPTIONS.read(words, anywhere=True)
    verb, *arguments = [rest[0].lower(), *rest[1:]] if rest else ["help"]

    @cache
    def cluster() -> Cluster:
        if (clusters := Clusters(given.get("clusters")))[1:]:
            raise SlurmError("Only one cluster can be used at a time with scontrol")
        return clusters[0]

    if verb in ("show", "sho", "sh"):
        show(cluster, arguments, is_oneliner="oneliner" in given, has_details="details" in given)
    elif verb in _ON_JOBS:
        return _each(_job_words(cluster(), arguments), partial(_change, cluster(), verb))
    elif verb in ("update", "updat", "upd", "u"):
        return _update(cluster(), arguments)
    elif verb == "write" and arguments[1:] and "batch_script".startswith(arguments[0].lower()):
        _write_script(cluster(), *arguments[1:3])
    elif verb == "ping":
        return _ping(cluster())
    elif verb in ("version", "help"):
        _OPTIONS.read([f"--{verb}"])
    elif verb in _REFUSED.split():
        raise SlurmError(f"Orbit cannot honour scontrol {verb}")
    else:
        raise SlurmError(f"invalid keyword: {verb}", bare=True)
    return 0


def _job_words(cluster: Cluster, words: list[str]) -> list[str]:
    """Returns job ids. The words are ids, with or without JobId=, or Name= for the user's jobs of that name."""
    if not words:
        raise SlurmError("too few arguments: name a job", bare=True)
    key, _, text = " ".join(words).rpartition("=")
    if key.lower() not in ("name", "jobname"):
        return split_ids([text])
    found = cluster.client.jobs.find(JobFilter(names=(text,), users=(cluster.user,), only_unended=True))
    return list(dict.fromkeys(str(each.job.id) for each in found))


def _each(words: list[str], act: Callable[[str], None]) -> int:
    """Calls `act` on each job, continuing after failures. Returns the exit code."""
    code = 0
    for word in words:
        try:
            act(word)
        except Unreachable:
            raise
        except OrbitError as error:
            say(f"{error} for job {word}")
            code = 1
    return code


def _named(cluster: Cluster, word: str) -> tuple[list[JobRecord], str]:
    """Returns a job's rows, and the named tasks if `word` names only part of an array."""
    rows, named = jobs_named(cluster, word, "Invalid job id specified"), JobId.parse(word)
    is_whole = named.tasks == -1 and named.id == rows[0].job.id
    return rows, "" if is_whole else spell_indexes(sum(map(tasks_of, rows)))


def _admitted(cluster: Cluster, job: JobRecord) -> AdmittedMission:
    for admitted in cluster.client.snapshot(Kind.MISSION, team=job.team, mission=job.mission).missions:
        if admitted.job_id == job.job.id:
            return admitted
    raise OrbitError(_FINISHED)


def _change(cluster: Cluster, verb: str, word: str) -> None:
    (rows, tasks), client = _named(cluster, word), cluster.client
    job = rows[0]
    if not any(each.request for each in rows):
        _admitted(cluster, job)  # Another job may have taken its Mission's name.
    if tasks and verb != "requeue":
        raise OrbitError(f"Orbit can only {verb} a whole array, and not some of its tasks,")
    if verb.startswith("requeue"):
        if job.job.allocation and job.job.allocation.idle:
            raise OrbitError("Only batch jobs are accepted or processed")
        if all(each.state is JobState.PENDING for each in rows):
            raise OrbitError("Job is pending execution")
        client.jobs.requeue(job.mission, team=job.team, tasks=tasks, holds=verb == "requeuehold")
    elif all(each.has_ended for each in rows):
        raise OrbitError(_FINISHED)
    else:
        (client.release if verb == "release" else client.hold)(job.mission, team=job.team)


def _update(cluster: Cluster, words: list[str]) -> int:
    """Runs `scontrol update`. Each word is KEY=VALUE, but the first pair may also be written as two words."""
    if words[1:] and "=" not in words[0]:
        words = [f"{words[0]}={words[1]}", *words[2:]]
    settings = {key.lower(): text for key, _, text in (each.partition("=") for each in words)}
    if node := next((each for each in ("nodename", "node") if each in settings), None):
        return _update_nodes(cluster, settings.pop(node), settings)
    if not (key := next((each for each in ("jobid", "job") if each in settings), None)):
        raise SlurmError("No valid entity in update command: Orbit takes JobId= or NodeName=", bare=True)
    return _each(split_ids([settings.pop(key)]), partial(_update_job, cluster, settings))


def _update_nodes(cluster: Cluster, names: str, settings: dict[str, str]) -> int:
    state, reason = settings.pop("state", "").upper(), settings.pop("reason", "")
    if settings or state not in ("DRAIN", "DOWN", "RESUME", "UNDRAIN", "IDLE"):
        raise SlurmError("of a node, Orbit can update only Reason, and State to DRAIN, DOWN, RESUME, UNDRAIN or IDLE")
    if state in ("DRAIN", "DOWN") and not reason:
        raise SlurmError("You must specify a reason when DOWNING or DRAINING a node. Request denied", bare=True)
    for name in parse_hosts(names):
        if state == "DRAIN":
            cluster.client.cordon(name, reason=reason)
        elif state == "DOWN":
            cluster.client.drain(name, evict_jobs=True, reason=reason)
        else:
            cluster.client.uncordon(name)
    return 0


def _update_job(cluster: Cluster, settings: dict[str, str], word: str) -> None:
    rows, tasks = _named(cluster, word)
    if all(each.has_ended for each in rows):
        raise OrbitError(_FINISHED)
    if tasks:
        raise OrbitError("Orbit can only update a whole array, and not some of its tasks,")
    admitted = _admitted(cluster, rows[0])
    mission = admitted.mission
    for key, text in settings.items():
        name = next(
            (each for each in _JOB_SETTINGS if len(key) > 2 and each.lower().startswith(key.rstrip("+-"))), None
        )
        if name is None:
            raise OrbitError(f"Orbit cannot update {key}, only {', '.join(_JOB_SETTINGS)},")
        try:
            mission = _with_setting(cluster, mission, admitted, name, key.lstrip("abcdefghijklmnopqrstuvwxyz") + text)
        except OrbitError:
            raise
        except (ValueError, OverflowError):
            raise OrbitError(f"Invalid {name} value") from None
    if refusal := cluster.client.apply([Proposal(mission, if_version=admitted.version)])[0].refusal:
        raise Refused(refusal)


def _with_setting(cluster: Cluster, mission: Mission, admitted: AdmittedMission, name: str, text: str) -> Mission:
    module, changes = mission.modules[0], dict[str, Any]()
    match name:
        case "TimeLimit":
            now_s, sign = admitted.modules[0].time_limit_s, {"+": 1, "-": -1}.get(text[:1], 0) * (text != "-1")
            limit_s = max(now_s + sign * parse_limit_s(text[1:]), 60.0) * bool(now_s) if sign else parse_limit_s(text)
            return replace(mission, modules=tuple(replace(each, time_limit_s=limit_s) for each in mission.modules))
        case "ArrayTaskThrottle":
            if not module.array:
                raise ValueError(text)
            at_once = min(int(text) or module.indexes.bit_count(), limits.CAPSULES_PER_MISSION)
            return replace(mission, modules=(replace(module, replicas=at_once),))
        case "QOS":
            return replace(mission, priority_class="" if text == DEFAULT_QOS else text)
        case "StartTime":
            changes["begin"] = datetime.fromtimestamp(parse_moment_s(text), UTC)
        case "Dependency":
            mission = replace(mission, after=(), after_any=())
            changes = dependencies_in(text, cluster, mission.team)._asdict()
            if changes["singleton"] and not (mission.job and mission.job.singleton):
                raise OrbitError("Orbit can make a job a singleton only when it is submitted,")
        case _:
            changes["comment" if name == "Comment" else "name"] = text
    return replace(mission, job=replace(mission.job or JobOptions(), **changes))


def _write_script(cluster: Cluster, word: str, path: str = "") -> None:
    job = jobs_named(cluster, word, "job script retrieval failed: Invalid job id specified")[0]
    payloads = _admitted(cluster, job).mission.modules[0].payloads
    if not (script := payloads[0].script if payloads else b""):
        raise SlurmError("job script retrieval failed: it has none that you may read", bare=True)
    if path == "-":
        sys.stdout.buffer.write(script)
        return
    try:
        Path(path := path or f"slurm-{job.job.id}.sh").write_bytes(script)
    except OSError as error:
        raise SlurmError(f"failed to open file `{path}`: {error.strerror}") from None
    print(f"batch script for job {job.job.id} written to {path}")


def _ping(cluster: Cluster) -> int:
    try:
        is_up = bool(cluster.name)
    except Unreachable:
        is_up = False
    print(f"Slurmctld(primary) at {host_of(cluster.addresses[0])} is {'UP' if is_up else 'DOWN'}")
    return int(not is_up)
