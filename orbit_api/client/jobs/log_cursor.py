"""A reader's place in one capsule's log."""

from collections.abc import Iterator

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.submit.dialer import Tell
from orbit_api.model.execution import LogChunk, LogPiece
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Capsule

READ_WAIT_S = 5.0  # How long one read of a log waits for more output.


class LogCursor:
    """Reads a capsule's log, or the log of a `session` in it, and starts over when the capsule starts a new run.

    Set `consumes` for the reader that the node spools output for, so that the node can drop what has been read.
    """

    def __init__(self, client: ClusterClient, tell: Tell, *, consumes: bool = False, session: str = "") -> None:
        self._client = client
        self._tell = tell
        self._consumes = consumes
        self._session = session
        self._told = ""
        self._offset = 0
        self.run = 0
        self.has_missed = False

    def read(self, capsule: Capsule, wait_s: float) -> LogChunk:
        if capsule.run != self.run:
            if self.run:
                self.say(f"{capsule.name} starts again on node {capsule.node}")
            self.run, self._offset = capsule.run, 0
        chunk = self._client.read_log(
            capsule, self._offset, wait_s=wait_s, session=self._session, consumes=self._consumes
        )
        self._offset = chunk.next_offset
        if chunk.dropped:
            self.has_missed = True
            flag = "--spool-size" if self._consumes else "--log-size"
            self.say(
                f"warning: output is missing here: it was dropped to keep the log within the node's {flag} or its disk"
            )
        return chunk

    def so_far(self, capsule: Capsule) -> Iterator[LogPiece]:
        """Yields the output that the capsule has written so far."""
        end = None
        while end is None or self._offset < end:
            chunk = self.read(capsule, 0)
            yield from chunk.pieces
            end = (end or chunk.end_offset) if chunk.pieces else 0

    def say_state(self, capsule: Capsule) -> None:
        if capsule.pending:
            is_held = capsule.reason_code in (Reason.HELD, Reason.MOVING)
            self.say(capsule.reason if is_held else f"waiting for room: {capsule.reason}")
        elif capsule.reason and not capsule.finished:
            self.say(capsule.reason)

    def say(self, line: str) -> None:
        """Reports a line, unless it is the same as the previous line."""
        if line != self._told:
            self._tell(line)
        self._told = line
