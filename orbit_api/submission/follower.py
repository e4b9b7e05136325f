"""Follows one capsule from the queue to its end, across moves and outages."""

import time
from collections.abc import Generator, Iterator

from orbit_api.backoff import Backoff
from orbit_api.clients.constellation import ConstellationClient
from orbit_api.errors import LogUnavailable, Unreachable
from orbit_api.model.execution import LogChunk, LogPiece
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.proposals import Kind
from orbit_api.model.records import Capsule
from orbit_api.submission.dialer import Tell

_LOG_WAIT_S = 5.0
_PATIENCE_S = 10.0  # An agent needs a moment to reconnect to a Constellation that has restarted.


class LogFollower:
    """Reading `pieces` to its end leaves `capsule` as it finished, or None if it was deleted."""

    def __init__(self, client: ConstellationClient, key: CapsuleKey, tell: Tell) -> None:
        self._tell = tell
        self._client = client
        self._key = key
        self._told = ""
        self.capsule: Capsule | None = None
        self.is_cut_short = self._knows_standbys = False
        self._run = self._offset = 0

    def so_far(self, capsule: Capsule) -> Iterator[LogPiece]:
        """What it has written until now. `pieces` goes on from there."""
        self._run, end = capsule.run, None
        while end is None or self._offset < end:
            chunk = self._next_chunk(capsule, 0)
            yield from chunk.pieces
            end = (end or chunk.end_offset) if chunk.pieces else 0

    def pieces(self) -> Iterator[LogPiece]:
        backoff, give_up_s = Backoff(0.02, 1.0), float("inf")
        while True:
            try:
                self._knows_standbys = self._knows_standbys or bool(self._client.status())
                self.capsule = capsule = self._look()
                if capsule is None:
                    return
                if capsule.pending:
                    self._say(capsule.reason if capsule.unaccounted else f"waiting for room: {capsule.reason}")
                elif (yield from self._until_quiet(capsule)) and capsule.finished:
                    return
                else:
                    backoff.reset()
            except LogUnavailable as error:
                if self.capsule and self.capsule.finished:
                    give_up_s = min(give_up_s, time.monotonic() + _PATIENCE_S)
                if backoff.is_at_longest:  # Sooner, it is most likely a move or a reconnection in progress.
                    self._say(str(error))
                if time.monotonic() > give_up_s:
                    self.is_cut_short = True
                    return
            except Unreachable as error:
                self._say(f"{error}; the work goes on, and this waits for it")
            time.sleep(backoff.next_s())

    def _look(self) -> Capsule | None:
        capsules = self._client.snapshot(Kind.CAPSULE, team=self._key.team, mission=self._key.mission).capsules
        return next((each for each in capsules if each.key == self._key), None)

    def _until_quiet(self, capsule: Capsule) -> Generator[LogPiece, None, bool]:
        """Returns whether the log has ended."""
        if capsule.run != self._run:
            if self._run:
                self._say(f"{capsule.name} starts again on node {capsule.node}")
            self._run, self._offset = capsule.run, 0
        if capsule.reason and not capsule.finished:
            self._say(capsule.reason)
        while (chunk := self._next_chunk(capsule, _LOG_WAIT_S)).pieces:
            yield from chunk.pieces
        return chunk.ended

    def _next_chunk(self, capsule: Capsule, wait_s: float) -> LogChunk:
        chunk = self._client.read_log(capsule, self._offset, wait_s=wait_s)
        self._offset = chunk.next_offset
        if chunk.dropped:
            self._say("warning: older output was dropped, to keep the log within the node's --log-size")
        return chunk

    def _say(self, line: str) -> None:
        if line != self._told:
            self._tell(line)
        self._told = line
