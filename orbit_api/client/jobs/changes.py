"""Changes to work that has been submitted, beyond the single calls of a client."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import StrEnum

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.login import login_name
from orbit_api.client.moves.locate import change_where_it_is
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Kind, Outcome, Proposal, Refused
from orbit_api.model.records import AdmittedMission
from orbit_api.model.status import MissionStatus
from orbit_api.primitives.errors import OrbitError


class Action(StrEnum):
    """Each is named as a client's method, and its value says that it was done."""

    CANCEL = "cancelled"
    RETRY = "retried"
    HOLD = "held"
    RELEASE = "released"

    def applies_to(self, status: MissionStatus) -> bool:
        """Whether it would change anything."""
        admitted = status.admitted
        match self:
            case Action.CANCEL:
                return not status.has_ended
            case Action.RETRY:
                return bool(status.failed or admitted.stop_reason)
            case Action.HOLD:
                return not status.has_ended and bool(status.pending or admitted.mission.schedule)
        in_doubt = any(each.pending and each.unaccounted for each in status.capsules)
        return admitted.mission.held or admitted.may_have_moved or in_doubt

    def in_order(self, missions: Iterable[AdmittedMission]) -> list[MissionKey]:
        """The last link of a chain is stopped first, or stopping an earlier one would start it."""
        stops = self in (Action.CANCEL, Action.HOLD)
        return [each.key for each in sorted(missions, key=lambda each: each.created, reverse=stops)]

    def take(self, client: ClusterClient, key: MissionKey, tasks: str = "") -> tuple[ClusterClient, Outcome]:
        """Wherever the Mission is now. Returns a client of that cluster too. Only a cancel reads `tasks`."""

        def change(home: ClusterClient) -> Outcome:
            if self is Action.CANCEL:
                return home.cancel(key.name, team=key.team, tasks=tasks, user=login_name())
            method = {Action.RETRY: home.retry, Action.HOLD: home.hold, Action.RELEASE: home.release}[self]
            return method(key.name, team=key.team)

        return change_where_it_is(client, key, change)


def set_time_limit(client: ConstellationClient, key: MissionKey, limit_s: float) -> None:
    """Of a job that waits or runs. It counts from the start."""
    status = MissionReader(client, key).status()
    if status is None or (status.has_ended and not status.admitted.modules[0].array):
        raise OrbitError(f"Mission {key} has ended")
    mission = status.admitted.mission
    if not any(each.is_job for each in mission.modules):
        raise OrbitError(f"Mission {key} is a service; to give it a time limit, apply it with time_limit_s")
    modules = tuple(replace(each, time_limit_s=limit_s) if each.is_job else each for each in mission.modules)
    (outcome,) = client.apply([Proposal(replace(mission, modules=modules), if_version=status.admitted.version)])
    if outcome.refusal:
        raise Refused(outcome.refusal)


def scaling_warnings(client: ConstellationClient, key: MissionKey, module: str, replicas: int) -> Iterator[str]:
    """What works against the count that a Module has just been given."""
    kinds = Kind.MISSION, Kind.AUTOSCALER, Kind.DISRUPTION_BUDGET
    found = client.snapshot(*kinds, team=key.team, mission=key.name)
    for autoscaler in found.autoscalers:
        if replicas and autoscaler.module in ("", module or autoscaler.module):
            yield f"Autoscaler {autoscaler.name} goes on from this count"
    for budget, seen in zip(found.disruption_budgets, found.disruption_statuses, strict=True):
        is_covered = any(budget.covers(key.name, each) for admitted in found.missions for each in admitted.modules)
        if is_covered and seen.replicas < budget.least_count:
            yield f"DisruptionBudget {budget.name} asks for {budget.least_count} replicas"
