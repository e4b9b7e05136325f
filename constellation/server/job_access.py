"""What a job may do with its own credentials: act as its owner in its own team, and enter only its own capsules."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from constellation.core.cluster import Cluster
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.net.callers import Caller, CallingJob, Role, Rule
from orbit_api.primitives.errors import Denied
from orbit_api.rules.constraints import Ability


def job_caller(cluster: Cluster, sender: Caller, named: bytes) -> Caller:
    """The caller for a job, which its agent or an operator has `named` as NODE/RUN_ID. Raises Denied once it ends."""
    node_name, _, run_id = named.decode(errors="replace").partition("/")
    if sender.role not in (None, Role.NODE):
        raise Denied(f"{sender} may not call for a job")
    if sender.role:
        sender.must_be(node_name)
    read, capsule = cluster.read, cluster.run_known_on(node_name, run_id)
    admitted = read.missions.get(capsule.mission_key) if capsule else None
    is_live = capsule and (
        read.holds(capsule) or capsule.run in (e.capsule.run for e in read.stopping_runs(capsule.key))
    )
    if not (capsule and admitted and is_live and admitted.created <= capsule.run and node_name in read.nodes):
        raise Denied("the job has ended, and its credentials with it")
    module = admitted.modules[0]
    if not module.allocation or capsule.revision != admitted.revision(capsule.module):
        raise Denied("the job has no credentials of its own, or has been changed")
    job = CallingJob(
        mission=admitted.key.name,
        slot=capsule.slot * bool(module.array),
        login=admitted.submitted_by,
        verified=admitted.runs_for(capsule),
        is_confined=Ability.OPERATORS_ONLY not in read.nodes[node_name].abilities,
    )
    return Caller(Role.TEAM, admitted.key.team, user=job.verified, job=job)


def _as_its_team(_caller: Caller, _request: Any) -> None:
    """Checks nothing more, because the method's own rule and the ownership checks are enough."""


def _only_missions(caller: Caller, request: Any) -> None:
    if any(each.WhichOneof("spec") != "mission" for each in request.proposals):
        raise Denied(f"{caller} may apply only Missions")


def _in_its_team(caller: Caller, request: Any) -> None:
    """Limits a listing to the job's team."""
    wanted = getattr(request, "filter", request)
    if hasattr(wanted, "teams"):
        wanted.teams.extend([] if wanted.teams else [caller.name])
    else:
        wanted.team = wanted.team or caller.name
    for team in getattr(wanted, "teams", None) or [wanted.team]:
        caller.must_own(team, "list the work")


def _itself(caller: Caller, request: Any) -> None:
    ref, job = request.capsule, caller.job
    if (
        not job
        or (ref.team or DEFAULT_TEAM, ref.mission) != (caller.name, job.mission)
        or job.slot not in ("", ref.slot)
    ):
        raise Denied(f"{caller} may reach only into itself")


def _itself_or_a_signal(caller: Caller, request: Any) -> None:
    if not request.control.HasField("signal"):
        _itself(caller, request)


_CHECKS: dict[str, Callable[[Caller, Any], None]] = {
    "Apply": _only_missions,
    **dict.fromkeys(("Snapshot", "ListQueue", "ListRuns", "Account", "ListJobs"), _in_its_team),
    **dict.fromkeys(("Cancel", "Retry", "Hold", "Release", "Requeue", "Upload", "ReadLog"), _as_its_team),
    **dict.fromkeys(("Download", "GetStatus", "GetCaller"), _as_its_team),
    **dict.fromkeys(("Exec", "WriteInput"), _itself),
    "Control": _itself_or_a_signal,
}


def open_to_jobs(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    return {method: replace(rule, for_jobs=_CHECKS.get(method)) for method, rule in rules.items()}
