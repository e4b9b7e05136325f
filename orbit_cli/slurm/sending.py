"""Gets a job admitted exactly once, in the user's cluster or in the best of those that -M names."""

import secrets
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from orbit_api.client.login import account_name
from orbit_api.model.jobs import JobFilter, JobRecord
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Cause, Proposal
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import OrbitError, Overloaded, Unreachable
from orbit_cli.slurm.arguments import listed
from orbit_cli.slurm.clusters import Cluster, Clusters, setting
from orbit_cli.slurm.errors import SlurmError, say
from orbit_cli.slurm.shape import Unfit

T = TypeVar("T")

_PATIENCE_S = 60.0


class Choice(NamedTuple):
    cluster: Cluster
    mission: Mission


def choices(clusters: Clusters, mission_for: Callable[[Cluster], Mission]) -> list[Choice]:
    """The clusters that could take the job, best first. Raises the first cluster's error if none could."""
    found, faults = [], []
    for cluster in clusters:
        try:
            making = partial(mission_for, cluster)
            found.append(Choice(cluster, making() if clusters.are_named else _patiently(making)))
        except Unfit as fault:
            faults.append(fault)
    if not found:
        raise faults[0] if faults else SlurmError("no cluster is known")
    if not clusters.are_named:
        return found
    hinted = _hinted(found[0].mission)
    by_hint = sorted(
        found, key=lambda each: hinted.index(each.cluster.name) if each.cluster.name in hinted else len(hinted)
    )
    return sorted(by_hint, key=lambda each: not starts_now(each)) if found[1:] else found


def starts_now(choice: Choice) -> bool:
    """Asks the cluster itself whether the job would start now, because a hint may be out of date or missing."""
    with suppress(Unreachable, Overloaded):
        mission = replace(choice.mission, waits_for_quota=False)
        return not choice.cluster.client.apply([Proposal(mission, only_if_fits=True)], dry_run=True)[0].refusal
    return False


def send(among: list[Choice], *, now: bool = False) -> tuple[Cluster, JobRecord]:
    """Submits to the first cluster that accepts. Stops at a silent cluster, because it may have taken the job."""
    refusals = []
    for cluster, mission in among:
        mission = replace(mission, waits_for_quota=not now)
        proposal = Proposal(
            mission, request_id=secrets.token_hex(16), if_version=0, only_if_fits=now, user=account_name()
        )
        try:
            outcome = _patiently(partial(cluster.client.apply, [proposal]))[0]
            if not outcome.refusal:
                wanted = JobFilter(names=(mission.name,), teams=(mission.team,))
                return cluster, next(
                    e for e in _patiently(partial(cluster.client.jobs.find, wanted)) if e.key == mission.key
                )
        except (Unreachable, Overloaded) as error:
            raise SlurmError(f"{error}; it may have been submitted, as Mission {mission.name}") from None
        refusals.append(outcome.refusal)
    is_busy = now and refusals[0].cause is Cause.NO_ROOM
    raise Unfit("Requested nodes are busy" if is_busy else refusals[0].message)


def _hinted(mission: Mission) -> list[str]:
    """The names of clusters with room, and then of those with the shortest queues. Empty without a plane."""
    if not (planes := listed(setting("fleet"))):
        return []
    from orbit_api.client.connections.fleet import FleetClient
    from orbit_api.model.hints import Question

    try:
        with FleetClient(*planes, timeout_s=2, certs=setting("certs") or None) as fleet:
            answer = fleet.hint(Question.about([mission], team=mission.team))
    except OrbitError:
        return []
    if answer.over_budget:
        raise Unfit(f"account {mission.team} is over its budget in the fleet")
    return [each.constellation for each in (answer.hint, *answer.alternatives, *answer.queues) if each]


def _patiently(call: Callable[[], T]) -> T:
    backoff, give_up_s, has_told = Backoff(0.1, 2.0), time.monotonic() + _PATIENCE_S, False
    while True:
        try:
            return call()
        except (Unreachable, Overloaded) as error:
            if time.monotonic() > give_up_s:
                raise
            if not has_told and sys.stderr.isatty():  # Tools treat any output on standard error as a failure.
                say(f"{error}; trying again for {_PATIENCE_S:g}s")
            has_told = True
        time.sleep(backoff.next_s())
