"""Finds the one cluster that holds a named object."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.moves.locate import follow
from orbit_api.client.submit.discovery import Discovery, NoConstellation
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.jobs import JobFilter, JobRecord
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.proposals import Kind, Ref, Spec
from orbit_api.model.records import AdmittedMission, Snapshot
from orbit_api.model.reports import WorkInterface
from orbit_api.primitives.errors import InvalidInput, OrbitError, Unreachable

_JOB_ID = re.compile("([0-9]{1,18})(?:_([0-9]{1,7}))?")
_FLAGS = {WorkInterface.KUBERNETES: "--kube-context", WorkInterface.SLURM: "--slurm"}


class NotFound(OrbitError):
    """No cluster that answered has the object."""


def resolved(discovery: Discovery, ref: Ref) -> Ref:
    """Resolves a job id to its Mission, or a team's name to its FairShare."""
    if ref.kind is Kind.MISSION:
        found, task = resolved_task(discovery, ref)
        if task is not None:
            raise InvalidInput(f"{ref.name} is one task of {found}, and this takes a whole Mission")
        return found
    if ref.kind is not Kind.FAIR_SHARE:
        return ref
    snapshots = discovery.ask_each(lambda client: client.snapshot(ref.kind))
    refs = [Ref.to(share) for snapshot in snapshots.values() for share in snapshot.fair_shares]
    by_team = (each for each in refs if each.team == ref.name and ref.team in (each.team, DEFAULT_TEAM))
    return ref if ref in refs else next(by_team, ref)


def resolved_task(discovery: Discovery, ref: Ref) -> tuple[Ref, int | None]:
    """Resolves a name, job id or ID_TASK to a Mission and, if given, a task. A Mission's name wins over a job id."""
    if not (spelled := _JOB_ID.fullmatch(ref.name)):
        return ref, None
    wanted = JobFilter(ids=(job_id := int(spelled[1]),), teams=(ref.team,) * (ref.team != DEFAULT_TEAM))
    with suppress(NotFound):
        find(discovery, ref)
        _warn_of_namesake(discovery, ref.name, wanted)
        return ref, None
    wanted = replace(wanted, from_history=True)
    answers = discovery.ask_each(lambda client: _job_with_id(client, wanted))
    if not (homes := {endpoint: job for endpoint, job in answers.items() if job}):
        return ref, None
    if len(homes) > 1 or discovery.silent:
        where = " and ".join(map(str, (*homes, *discovery.silent)))
        raise OrbitError(
            f"each Constellation has its own job ids, and {where} may have {job_id}; choose with --constellation"
        )
    (job,) = homes.values()
    task = int(spelled[2]) if spelled[2] else None if job_id == job.job.id else job_id - job.job.id - 1
    return Ref(Kind.MISSION, job.mission, job.team), task


def as_filter(discovery: Discovery, name: str, team: str) -> tuple[str, str, str]:
    """Resolves a name or job id to the (name, team, task) that filter a listing. Each of the three may be empty."""
    if not _JOB_ID.fullmatch(name):
        return name, team, ""
    ref, task = resolved_task(discovery, Ref(Kind.MISSION, name, team or DEFAULT_TEAM))
    return ref.name, team if ref.name == name else ref.team, "" if task is None else str(task)


def _warn_of_namesake(discovery: Discovery, name: str, wanted: JobFilter) -> None:
    with suppress(OrbitError):  # The fleet may have no Constellation to ask.
        found = discovery.ask_each(lambda client: client.jobs.find(wanted)).values()
        for mission in {each.mission for jobs in found for each in jobs} - {name}:
            discovery.tell(f"warning: this is the Mission named {name}; for job {name}, give {mission}")


def _job_with_id(client: ConstellationClient, wanted: JobFilter) -> JobRecord | None:
    """The job with this id, or None. Raises NotFound if a later Mission has taken the job's name."""
    job = next(iter(client.jobs.find(wanted)), None)
    for admitted in client.kept(job.mission, team=job.team).missions if job else ():
        if job and admitted.job_id != job.job.id:
            raise NotFound(f"job {job.job.id} is gone, and job {admitted.job_id} has taken its name, {job.mission}")
    return job


def find(discovery: Discovery, ref: Ref, *with_kinds: Kind, withdraw: bool = False) -> dict[Endpoint, Snapshot]:
    """Each cluster that has the object, with a snapshot narrowed to it. Raises if none has.

    An open move is finished. A caller that is about to stop the Mission sets `withdraw`, to call the move off instead.
    """
    mission, node = (ref.name if ref.kind is kind else "" for kind in (Kind.MISSION, Kind.NODE))

    def read(client: ClusterClient) -> Snapshot:
        """A user of Kubernetes may be allowed to read only their own namespace."""
        team = "" if isinstance(client, ConstellationClient) else ref.team
        return client.snapshot(ref.kind, *with_kinds, team=team, mission=mission, node=node)

    if mission:
        snapshots = _after_moves(
            discovery, discovery.ask_all(read), MissionKey(ref.team, mission), with_kinds, withdraw=withdraw
        )
    else:
        snapshots = (discovery.ask_all if ref.kind is Kind.SECRET else discovery.ask_each)(read)
    refs = {endpoint: list(map(Ref.to, specs_in(snapshot, ref.kind))) for endpoint, snapshot in snapshots.items()}
    if found := {endpoint: snapshots[endpoint] for endpoint in snapshots if str(ref) in map(str, refs[endpoint])}:
        return found
    teams = sorted({each.team for listed in refs.values() for each in listed if each.name == ref.name})
    elsewhere = f"; team {teams[0]} has one of that name (--team)" if teams else ""
    unheard = f", unless it is in {', '.join(map(str, discovery.silent))}" if discovery.silent else ""
    raise NotFound(f"there is no {ref}{unheard}{elsewhere}")


def _after_moves(
    discovery: Discovery, snapshots: dict[Endpoint, Snapshot], key: MissionKey, kinds: Sequence[Kind], *, withdraw: bool
) -> dict[Endpoint, Snapshot]:
    """Replaces each cluster that the Mission is leaving or has left with the cluster where it is now.

    The snapshots were taken at different times, so each snapshot that a move affects is taken again.
    """
    found = {at: each for at, snapshot in snapshots.items() for each in snapshot.missions if each.key == key}
    notes = {at: each for at, snapshot in snapshots.items() for each in snapshot.moved_missions if each.key == key}
    is_settled = not any(each.handover or (each.moved_from and len(found) > 1) for each in found.values())
    names = {each.name for each in snapshots}
    if is_settled and (all(each.constellation in names for each in notes.values()) if found else not notes):
        return snapshots
    homes: dict[str, tuple[Endpoint, Snapshot]] = {}
    for endpoint in (*found, *(at for at, each in notes.items() if not found or each.constellation not in names)):
        try:
            with discovery.dialer.cluster(endpoint.address) as client:
                home, snapshot = follow(client, key, *kinds, withdraw=withdraw)
                status = home.status()
        except Unreachable as error:
            discovery.tell(f"warning: {error}")
            note = notes.get(endpoint)
            discovery.silent.append(Endpoint(note.constellation, note.addresses[0]) if note else endpoint)
            continue
        if home is client or status.id not in homes:
            homes[status.id] = endpoint if home is client else Endpoint(status.name, home.addresses[0]), snapshot
    missions = [each for _, snapshot in homes.values() for each in snapshot.missions]
    return {at: each for at, each in homes.values() if not any(_is_superseded(one, missions) for one in each.missions)}


def _is_superseded(admitted: AdmittedMission, missions: Sequence[AdmittedMission]) -> bool:
    """Whether the other end of an open handover counts instead. The original counts until the copy is released."""
    if (handover := admitted.handover) is None:
        return False
    if handover.is_arrival:
        return any(each is not admitted for each in missions)
    return any(each.handover_id == handover.request_id and not each.handover for each in missions)


def find_one(discovery: Discovery, ref: Ref, *, withdraw: bool = False) -> Endpoint:
    return _only(find(discovery, ref, withdraw=withdraw), ref)


def find_even_if_expired(discovery: Discovery, ref: Ref, *, withdraw: bool = False) -> Endpoint:
    """Where a Mission is or, failing that, where its logs and results are still kept."""
    try:
        return find_one(discovery, ref, withdraw=withdraw)
    except NotFound:
        with suppress(NoConstellation):
            kept = discovery.ask_each(lambda client: client.kept(ref.name, team=ref.team))
            if found := {endpoint: snapshot for endpoint, snapshot in kept.items() if snapshot.missions}:
                return _only(found, ref)
        raise


def find_mission(discovery: Discovery, ref: Ref, *, withdraw: bool = False) -> tuple[Endpoint, AdmittedMission]:
    endpoint = _only(found := find(discovery, ref, withdraw=withdraw), ref)
    return endpoint, next(each for each in found[endpoint].missions if each.key == (ref.team, ref.name))


def _only(found: dict[Endpoint, Snapshot], ref: Ref) -> Endpoint:
    if len(found) > 1:
        flags = {_FLAGS[each.external.kind] if each.external else "--constellation" for each in found}
        raise OrbitError(f"{ref} is in {' and '.join(map(str, found))}; choose with {' or '.join(sorted(flags))}")
    return next(iter(found))


def latest_run(client: ClusterClient, ref: Ref) -> MissionKey:
    """The key of the Mission or, if it has a schedule, of its latest scheduled run."""
    own = client.snapshot(Kind.MISSION, team=ref.team, mission=ref.name).missions
    if not any(each.mission.schedule for each in own):
        return MissionKey(ref.team, ref.name)
    runs = [each.key for each in client.snapshot(Kind.MISSION, team=ref.team).missions if each.scheduled_by == ref.name]
    if not runs:
        raise OrbitError(f"{ref} has a schedule, and no run of it is there now")
    return max(runs)


def specs_in(snapshot: Snapshot, kind: Kind) -> list[Spec]:
    """The snapshot's objects of one kind, as they were applied."""
    specs: list[Spec] = [admitted.mission for admitted in snapshot.missions]
    specs += [*snapshot.nodes, *snapshot.quotas, *snapshot.limit_ranges, *snapshot.priority_classes]
    specs += [*snapshot.autoscalers, *snapshot.fair_shares, *snapshot.secrets, *snapshot.config_maps]
    specs += [*snapshot.disruption_budgets, *snapshot.downtimes]
    return [each for each in specs if type(each).__name__ == kind]
