"""What a client can do with a service's rollouts, in a Constellation or in Kubernetes."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from orbit_api.model.advice import command_for
from orbit_api.model.keys import DEFAULT_TEAM, MAIN, MissionKey
from orbit_api.model.proposals import Outcome
from orbit_api.model.services import RolloutStatus, ServiceVersion
from orbit_api.primitives.errors import OrbitError, Unreachable

_LOOK_EVERY_S = 0.25
_OUTAGE_S = 60.0


class NotReady(OrbitError):
    """A rollout did not finish in the time allowed. The rollout continues."""


class Rollouts(ABC):
    @abstractmethod
    def rollout(self, mission: str, *, team: str = DEFAULT_TEAM) -> list[RolloutStatus]:
        """The status of each Module that is not a job. `version` is 0 until the cluster has numbered the rollout."""

    @abstractmethod
    def versions(self, mission: str, *, team: str = DEFAULT_TEAM) -> list[ServiceVersion]: ...

    @abstractmethod
    def undo(self, mission: str, *, team: str = DEFAULT_TEAM, to_version: int = 0, user: str = "") -> Outcome: ...

    @abstractmethod
    def restart(self, mission: str, *, team: str = DEFAULT_TEAM, user: str = "") -> Outcome: ...

    def wait_ready(
        self,
        mission: str,
        *,
        team: str = DEFAULT_TEAM,
        timeout_s: float = float("inf"),
        on_change: Callable[[RolloutStatus], None] = lambda _: None,
    ) -> list[RolloutStatus]:
        """Waits until all rollouts are complete, one has failed or the time is up. Tolerates a short outage.

        Raises OrbitError if the service is deleted, or another version is applied meanwhile.
        """
        deadline_s, heard_s, before = time.monotonic() + timeout_s, time.monotonic(), list[RolloutStatus]()
        while True:
            try:
                statuses, heard_s = self.rollout(mission, team=team), time.monotonic()
            except Unreachable:
                if not before or time.monotonic() > min(deadline_s, heard_s + _OUTAGE_S):
                    raise
                statuses = before
            if not statuses:
                raise OrbitError(f"there is no service {team}/{mission}")
            if before and before[0].version not in (0, statuses[0].version):
                raise OrbitError(f"version {before[0].version} of {team}/{mission} was replaced while it rolled out")
            for status in (each for each in statuses if each not in before):
                on_change(status)
            is_over = any(each.has_failed for each in statuses) or not any(each.waiting_for for each in statuses)
            if is_over or time.monotonic() >= deadline_s:
                return statuses
            before = statuses
            time.sleep(_LOOK_EVERY_S)


def await_rollouts(
    rollouts: Rollouts,
    services: Sequence[MissionKey],
    timeout_s: float,
    tell: Callable[[str], None],
    where: Sequence[str] = (),
) -> None:
    """Waits for each service in turn. Raises OrbitError if its rollout fails, or NotReady if time runs out."""

    def report(key: MissionKey, each: RolloutStatus) -> None:
        done = f"version {each.version} is rolled out, with {each.available} of {each.replicas} replicas available"
        tell(f"{module_name(key, each.module)}: {each.waiting_for or done}")

    deadline_s = time.monotonic() + timeout_s
    for key in services:
        left_s = deadline_s - time.monotonic()
        statuses = rollouts.wait_ready(key.name, team=key.team, timeout_s=left_s, on_change=partial(report, key))
        for each in (each for each in statuses if each.has_failed):
            way_back = f"; {command_for('rollout undo', key, *where)} goes back" * (each.version > 1)
            raise OrbitError(f"{module_name(key, each.module)} has passed its progress deadline{way_back}")
        if any(each.waiting_for for each in statuses):
            raise NotReady(f"timed out while {key} was not ready; its rollout goes on")


def module_name(key: MissionKey, module: str) -> str:
    return str(key) if module == MAIN else f"{key}, Module {module}"
