"""Changes to work that has been submitted, beyond the single calls of a client."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import StrEnum

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.login import login_name
from orbit_api.client.moves.locate import change_where_it_is
from orbit_api.model.control import Signal
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Kind, Outcome, Proposal, Refused
from orbit_api.model.reasons import Reason
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState
from orbit_api.model.status import MissionStatus
from orbit_api.primitives.errors import OrbitError, Unsupported


class Action(StrEnum):
    """A change to a Mission. Each member is named after a client method, and its value is the past tense."""

    CANCEL = "cancelled"
    RETRY = "retried"
    REQUEUE = "requeued"
    HOLD = "held"
    RELEASE = "released"

    def applies_to(self, status: MissionStatus) -> bool:
        """Whether the action would change this Mission."""
        admitted = status.admitted
        match self:
            case Action.CANCEL:
                return not status.has_ended and not admitted.stop_reason
            case Action.RETRY:
                return bool(status.failed or admitted.stop_reason or any(map(_is_unheard, status.capsules)))
            case Action.REQUEUE:
                return admitted.mission.is_job and bool(status.placed)
            case Action.HOLD:
                return not status.has_ended and bool(status.pending or admitted.mission.schedule)
        in_doubt = any(each.pending and each.unaccounted for each in status.capsules)
        return admitted.mission.held or admitted.may_have_moved or in_doubt

    def in_order(self, missions: Iterable[AdmittedMission]) -> list[MissionKey]:
        """The order to act in.

        Cancel and hold go newest first, since stopping a chain's earlier job starts the next.
        """
        stops = self in (Action.CANCEL, Action.HOLD)
        return [each.key for each in sorted(missions, key=lambda each: each.created, reverse=stops)]

    def take(
        self, client: ClusterClient, key: MissionKey, tasks: str = "", *, force: bool = False
    ) -> tuple[ClusterClient, Outcome]:
        """Performs the action in the cluster that has the Mission now. Returns that cluster's client and the outcome.

        Only cancel and requeue use `tasks`, and only retry uses `force`.
        """

        def change(home: ClusterClient) -> Outcome:
            if self is Action.CANCEL:
                return home.cancel(key.name, team=key.team, tasks=tasks, user=login_name())
            if self is Action.REQUEUE:
                if not isinstance(home, ConstellationClient):
                    raise Unsupported("only a Constellation can requeue work")
                return home.jobs.requeue(key.name, team=key.team, tasks=tasks)
            if self is Action.RETRY:
                return home.retry(key.name, team=key.team, force=force)
            return (home.hold if self is Action.HOLD else home.release)(key.name, team=key.team)

        return change_where_it_is(client, key, change)


def silence_warnings(client: ClusterClient, key: MissionKey) -> Iterator[str]:
    """For a Mission that has just been stopped, yields a warning for each silent node where it may still be running."""
    if isinstance(client, ConstellationClient):
        capsules = client.snapshot(Kind.CAPSULE, team=key.team, mission=key.name).capsules
        for node in sorted({c.node for c in capsules if c.state is CapsuleState.STOPPING and _is_unheard(c)}):
            yield f"node {node} is not reporting, so Mission {key} may go on there until the node returns"


def _is_unheard(capsule: Capsule) -> bool:
    return capsule.holds_room and capsule.reason_code in (Reason.NODE_SILENT, Reason.NODE_LOST)


def set_time_limit(client: ConstellationClient, key: MissionKey, limit_s: float) -> None:
    """Sets the time limit of a job that waits, runs, or has failed and may be retried. It counts from each start."""
    status = MissionReader(client, key).status()
    if status is None or (status.has_ended and not status.failed and not status.admitted.modules[0].array):
        raise OrbitError(f"Mission {key} has ended")
    mission = status.admitted.mission
    if not any(each.is_job for each in mission.modules):
        raise OrbitError(f"Mission {key} is a service; to give it a time limit, apply it with time_limit_s")
    modules = tuple(replace(each, time_limit_s=limit_s) if each.is_job else each for each in mission.modules)
    (outcome,) = client.apply([Proposal(replace(mission, modules=modules), if_version=status.admitted.version)])
    if outcome.refusal:
        raise Refused(outcome.refusal)


def send_signal(client: ConstellationClient, key: MissionKey, signal: Signal, task: int | None = None) -> None:
    """Sends a signal to each of the Mission's capsules that is on a node, or only to one `task` of an array."""
    capsules = client.snapshot(Kind.CAPSULE, team=key.team, mission=key.name).capsules
    if not (running := [each for each in capsules if each.holds_room and (task is None or each.slot == str(task))]):
        raise OrbitError(f"Mission {key} is not running")
    for capsule in running:
        client.jobs.control(capsule, signal)


def scaling_warnings(client: ClusterClient, key: MissionKey, module: str, replicas: int) -> Iterator[str]:
    """Yields a warning for each Autoscaler or DisruptionBudget that conflicts with a Module's new replica count."""
    kinds = Kind.MISSION, Kind.AUTOSCALER, Kind.DISRUPTION_BUDGET
    found = client.snapshot(*kinds, team=key.team, mission=key.name)
    for autoscaler in found.autoscalers:
        if replicas and autoscaler.module in ("", module or autoscaler.module):
            yield f"Autoscaler {autoscaler.name} goes on from this count"
    for budget, seen in zip(found.disruption_budgets, found.disruption_statuses, strict=True):
        is_covered = any(budget.covers(key.name, each) for admitted in found.missions for each in admitted.modules)
        if is_covered and seen.replicas < budget.least_count:
            yield f"DisruptionBudget {budget.name} asks for {budget.least_count} replicas"
