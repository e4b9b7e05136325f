"""Follows a newly launched job: reads its output, moves it while it waits, and gets its results and exit code."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.jobs.follow import Follower
from orbit_api.client.jobs.interrupts import Interrupts
from orbit_api.client.jobs.launch import Launch
from orbit_api.client.jobs.results import MissingResults, download_results
from orbit_api.client.moves.locate import follow
from orbit_api.client.moves.rebalance import Mover
from orbit_api.client.submit.dialer import Tell
from orbit_api.model.advice import command_for
from orbit_api.model.execution import LogPiece
from orbit_api.model.keys import MAIN, CapsuleKey
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Capsule
from orbit_api.model.status import MissionStatus
from orbit_api.primitives.errors import OrbitError

_NOT_FOUND = 127
_MOVE_EVERY_S, _MOVE_ELSEWHERE_S = 2.0, 5.0  # Kubernetes and Slurm are more expensive to query.


class Attached:
    """Follows one launched job. After each poll, `on_look` gets the job's current Constellation and first capsule."""

    def __init__(self, launch: Launch, client: ClusterClient, tell: Tell) -> None:
        self.on_look: Callable[[ConstellationClient, Capsule | None], None] = lambda _client, _capsule: None
        self._launch = launch
        self._tell, self._tell_once = tell, cache(tell)
        self._follower = Follower(client, launch.mission.key, tell, consumes=True)
        self._follower.on_look = self._look
        self._mover, self._move_s = Mover(launch.terms.planes, launch.terms.dialer), 0.0

    def output(self, interrupts: Interrupts) -> Iterator[tuple[Capsule, LogPiece]]:
        """Yields the job's output until the job has ended."""
        return self._follower.pieces(interrupts.check)

    def conclude(self) -> int:
        """Downloads the job's results to the current folder and returns its exit code.

        Raises OrbitError if it has none.
        """
        mission, follower = self._launch.mission, self._follower
        if (status := follower.status) is None:
            raise OrbitError(f"Mission {mission.key} was deleted")
        code, module = status.exit_code, mission.modules[0]
        if status.admitted.stop_reason or (code is None and not module.array):
            raise OrbitError(status.reason)
        code = 1 if code is None else code
        warning = next((each.reason for each in status.capsules if each.execution and each.execution.has_warnings), "")
        is_plain_exit = status.reason_code is Reason.ERROR and len(status.capsules) == 1 and not module.array
        if (said := status.reason or warning) and (warning or not is_plain_exit):
            advice = " (there is no shell; --upload sends a folder)"
            self._tell(said + advice * (code == _NOT_FOUND and not module.upload))
        if module.downloads:
            self._download(status)
        if follower.has_missed or follower.was_cut_short:
            raise OrbitError(f"some of its output was lost; it exited with code {code}")
        return code

    def _look(self) -> None:
        follower, terms, key = self._follower, self._launch.terms, self._launch.mission.key
        client, is_due = follower.client, terms.planes and time.monotonic() >= self._move_s
        if is_due and follower.status and follower.status.admitted.may_move:
            for move in self._mover.move_one(client, key, self._tell_once):
                if move.reason_code is Reason.NOT_MOVABLE:
                    self._tell_once(f"it cannot move: {move.reason}")
            self._move_s = time.monotonic() + (
                _MOVE_EVERY_S if isinstance(client, ConstellationClient) else _MOVE_ELSEWHERE_S
            )
        if isinstance(client, ConstellationClient):
            first = follower.tails.get(CapsuleKey(*key, MAIN, "0"))
            self.on_look(client, first.capsule if first else None)

    def _download(self, status: MissionStatus) -> None:
        key = status.admitted.key
        try:
            with self._launch.terms.dialer.sibling(self._follower.client.addresses, 60) as client:
                download_results(follow(client, key)[0], status, Path(), self._tell)
        except MissingResults:
            raise
        except OrbitError as error:
            raise OrbitError(f"{error}; {command_for('cp', key)} tries the download again") from None
