"""Makes the Mission that a job's options ask for, in one cluster."""

import re
import secrets
import socket
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orbit_api.model.control import signal_name
from orbit_api.model.indexes import parse_indexes
from orbit_api.model.job_options import Allocation, JobOptions, NoticeEvent, Notify, PrivateEnvironment
from orbit_api.model.mission import Mission, Module, Restart, Spread
from orbit_api.model.payload import Payload
from orbit_api.model.proposals import Kind
from orbit_api.model.running import WARNING_SIGNALS, WarningSignal
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import CPU, MEMORY, Resources
from orbit_cli.slurm.arguments import Given, listed
from orbit_cli.slurm.clusters import Cluster
from orbit_cli.slurm.dependencies import dependencies_in
from orbit_cli.slurm.errors import SlurmError
from orbit_cli.slurm.job_options import count, value
from orbit_cli.slurm.job_view import DEFAULT_QOS, LABEL
from orbit_cli.slurm.nodes import DEFAULT_PARTITION, nodes_in
from orbit_cli.slurm.shape import Unfit, shape_of
from orbit_cli.slurm.values import parse_limit_s, parse_mib, parse_moment_s, spell_bytes

# Slurm checks time limits about this often, so programs expect this long to set their handlers.
_EARLIEST_WARNING_S = 30.0
_MAIL_EVENTS = {
    "BEGIN": [NoticeEvent.START],
    "END": [NoticeEvent.END],
    "FAIL": [NoticeEvent.FAIL],
    "INVALID_DEPEND": [NoticeEvent.FAIL],
    "REQUEUE": [NoticeEvent.REQUEUE],
    "TIME_LIMIT": [NoticeEvent.TIME_LIMIT],
    "ALL": [NoticeEvent.START, NoticeEvent.END, NoticeEvent.FAIL, NoticeEvent.REQUEUE],
    **{each: [] for each in ("NONE", "ARRAY_TASKS", "STAGE_OUT", "TIME_LIMIT_90", "TIME_LIMIT_80", "TIME_LIMIT_50")},
}
_AS_VARIABLES = "ntasks-per-node ntasks-per-gpu cpus-per-gpu gpus gpus-per-node gpus-per-task gpu-bind distribution"


def working_dir(given: Given) -> str:
    try:
        return str(Path.cwd() / given.get("chdir", ""))
    except FileNotFoundError:
        raise SlurmError("the current folder no longer exists") from None


def job_variables(given: Given) -> dict[str, str]:
    """The variables that repeat the job's options. The Constellation adds those that describe the allocation."""
    variables = {name.upper().replace("-", "_"): given[name] for name in _AS_VARIABLES.split() if name in given}
    for name, variable in (("mem", "MEM_PER_NODE"), ("mem-per-cpu", "MEM_PER_CPU"), ("mem-per-gpu", "MEM_PER_GPU")):
        variables |= {variable: str(value(given, name, parse_mib))} if name in given else {}
    variables |= {
        "SUBMIT_DIR": working_dir({}),
        "SUBMIT_HOST": socket.gethostname(),
        "JOB_PARTITION": next(iter(listed(given.get("partition"))), DEFAULT_PARTITION),
        "JOB_QOS": given.get("qos") or DEFAULT_QOS,
        "JOB_DEPENDENCY": given.get("dependency", ""),
        "OVERCOMMIT": "1" * ("overcommit" in given),
        "OPEN_MODE": given.get("open-mode", "")[:1].lower(),
        "EXPORT_ENV": ""
        if "ALL" in map(str.upper, listed(given.get("export")) or ["ALL"])
        else _names_in(given["export"]),
    }
    return {f"SLURM_{name}": text for name, text in variables.items() if text}


def _names_in(export: str) -> str:
    """The names in --export, without their values, which are private and are in the job's environment anyway."""
    return ",".join(re.findall(r"(?:^|,)(\w+)(?=[=,]|$)", re.sub(r"""'[^']*'|"[^"]*["]""", "", export))) or "NONE"


def mission_for(
    cluster: Cluster, given: Given, payload: Payload, program: str, environment: PrivateEnvironment | None = None
) -> Mission:
    """Builds a job's Mission, which is an idle allocation if `payload` has no script. Raises Unfit."""
    time_limit_s, notify = value(given, "time", parse_limit_s) or 0.0, value(given, "mail-type", _notify_for)
    warning, begin_s = value(given, "signal", _warning), value(given, "begin", parse_moment_s)
    name = given.get("job-name") or Path(payload.command[0]).name
    team, array = given.get("account") or cluster.default_team, _array(given.get("array"))
    if not cluster.caller.is_operator and team not in cluster.caller.teams:
        raise Unfit(
            f"Invalid account or account/partition combination specified: yours are {', '.join(cluster.caller.teams)}"
        )
    snapshot, qos = cluster.client.snapshot(Kind.NODE, Kind.PRIORITY_CLASS), given.get("qos", "")
    if qos not in (classes := [each.name for each in snapshot.priority_classes]) and qos not in ("", DEFAULT_QOS):
        raise Unfit(f"Invalid qos specification: there is no PriorityClass {quoted(qos)}")
    is_verified = cluster.caller.is_operator or bool(cluster.caller.user)
    shape = shape_of(given, nodes_in(snapshot), cluster.user, is_verified=is_verified, program=program)
    if array and shape.nodes > 1:
        raise SlurmError("Orbit cannot honour --array for a job of several nodes")
    sizes: dict[str, Any] = {"replicas": shape.nodes} | array
    module = Module(
        **sizes,
        node_selector=shape.constraints.node_selector,
        node_affinity=shape.constraints.node_affinity,
        tolerations=shape.constraints.tolerations,
        gpu_models=shape.constraints.gpu_models,
        payloads=(
            replace(
                payload,
                requests=shape.requests,
                limits=Resources({name: amount for name, amount in shape.requests.items() if name in (CPU, MEMORY)}),
                env=Labels.parse(job_variables(given)),
                working_dir=working_dir(given),
            ),
        ),
        restart=Restart.NEVER,
        distributed=shape.nodes > 1,
        spread=(Spread(at_most=1),) * (shape.nodes > 1),
        time_limit_s=time_limit_s,
        warning=warning and _within(warning, time_limit_s),
        exclusive="exclusive" in given,
        no_requeue="no-requeue" in given or not payload.script,
        account=cluster.user,
        allocation=Allocation(tasks=shape.tasks, cpus_per_task=count(given, "cpus-per-task"), idle=not payload.script),
    )
    job = JobOptions(
        name=name,
        comment=given.get("comment", ""),
        begin=datetime.fromtimestamp(begin_s, UTC) if begin_s else None,
        notify=notify and replace(notify, to=given.get("mail-user") or cluster.user),
        environment=environment,
        **dependencies_in(given.get("dependency", ""), cluster, team)._asdict(),
    )
    return Mission(
        name=f"{re.sub('[^a-z0-9]+', '-', name.lower())[:40].strip('-') or 'job'}-{secrets.token_hex(5)}",
        team=team,
        modules=(module,),
        priority_class=qos if qos in classes else "",
        gang=shape.nodes > 1,
        labels=_labels(given),
        held="hold" in given,
        waits_for_quota=True,
        job=job,
    )


def _labels(given: Given) -> Labels:
    """Labels that record the options, for listings and for `orbit accounting --by label:slurm/wckey`."""
    names = "partition", "wckey", "constraint", "nodelist", "exclude", "ntasks-per-node"
    kept = {name: given[name] for name in names if given.get(name)}
    if mib := value(given, "mem-per-cpu", parse_mib):
        kept["mem-per-cpu"] = spell_bytes(mib * limits.MIB)
    return Labels.parse({LABEL + name: text[: limits.NAME_LENGTH] for name, text in kept.items()})


def _array(text: str | None) -> dict[str, Any]:
    if text is None:
        return {}
    indexes, percent, at_once = text.strip().removeprefix("[").removesuffix("]").partition("%")
    try:
        tasks = parse_indexes(indexes).bit_count()
        if percent and not re.fullmatch("[0-9]{0,9}", at_once):
            raise InvalidInput(f"{quoted(text)} must end with how many run at once, such as %4")
    except InvalidInput as error:
        raise SlurmError(f"Invalid job array specification: {error}") from None
    return {"array": indexes.strip(), "replicas": min(int(at_once or 0) or tasks, tasks, limits.CAPSULES_PER_MISSION)}


def _warning(text: str) -> WarningSignal:
    """Parses [B:]SIGNAL[@SECONDS]. R: is accepted and ignored, because it applies only to Slurm's reservations."""
    flags, _, rest = text.rpartition(":")
    name, _, before = rest.partition("@")
    if not set(flags.upper()) <= set("BR") or not re.fullmatch("[0-9]{0,5}", before):
        raise ValueError(text)
    if (name := signal_name(name)) not in WARNING_SIGNALS:
        raise SlurmError(f"Orbit cannot honour --signal with {name}; it takes {', '.join(WARNING_SIGNALS)}")
    return WarningSignal(signal=name, before_s=int(before or 60) or 1, to_steps="B" not in flags.upper())


def _within(warning: WarningSignal, time_limit_s: float) -> WarningSignal:
    return (
        replace(warning, before_s=min(warning.before_s, time_limit_s - _EARLIEST_WARNING_S))
        if time_limit_s
        else warning
    )


def _notify_for(text: str) -> Notify | None:
    if not set(words := listed(text.upper())) <= _MAIL_EVENTS.keys():
        raise ValueError(text)
    events = tuple(dict.fromkeys(event for each in words for event in _MAIL_EVENTS[each]))
    return Notify(events=events, each_task="ARRAY_TASKS" in words) if events else None
