"""Follows a Mission's capsules from the queue to their ends, across moves and outages."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.jobs.log_cursor import READ_WAIT_S, LogCursor
from orbit_api.client.jobs.mission_reader import CAPSULES_READ_PER_S, MissionReader
from orbit_api.client.submit.dialer import Tell
from orbit_api.model.execution import LogChunk, LogPiece
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Capsule, CapsuleState
from orbit_api.model.status import MissionStatus
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import LogUnavailable, Overloaded, Unreachable

_PATIENCE_S = 10.0  # An agent needs a moment to reconnect to a Constellation that has restarted.
_READS_AT_ONCE = 32  # Up to this many logs are long-polled. More logs are polled in turn, the quiet ones less often.
_QUIET_READS_PER_S = 100


@dataclass(eq=False)
class Tail:
    """One capsule as it was last seen, and how far its log has been read."""

    capsule: Capsule
    cursor: LogCursor
    ended_run: int = 0
    is_cut_short: bool = False
    due_s: float = 0.0
    give_up_s: float = float("inf")
    backoff: Backoff = field(default_factory=lambda: Backoff(0.02, 1.0))

    @property
    def has_more(self) -> bool:
        return bool(self.capsule.node) and self.ended_run != self.capsule.run and not self.is_cut_short


class Follower:
    """Follows the state and logs of one Mission's capsules. `on_look` is called after each refresh of the state.

    `tails` has each `wanted` capsule until it is deleted. `past` has the runs that are only in history, until their
    logs have been read. `slot` limits those runs to one task. `status` is the Mission's status, or None once it is
    deleted.
    """

    def __init__(
        self,
        client: ClusterClient,
        mission: MissionKey,
        tell: Tell,
        wanted: Callable[[Capsule], bool] = lambda _: True,
        *,
        consumes: bool = False,
        slot: str = "",
    ) -> None:
        self.tails: dict[CapsuleKey, Tail] = {}
        self.past: list[Tail] = []
        self.status: MissionStatus | None = None
        self.on_look: Callable[[], None] = lambda: None
        self._reader = MissionReader(client, mission, slot)
        self._has_missed = self._was_cut_short = False
        self._tell = tell
        self._wanted = wanted
        self._consumes = consumes
        self._last_runs: dict[CapsuleKey, int] = {}
        self._told: dict[str, None] = {}
        self._looks = Backoff(0.02, 1.0)
        self._look_s = 0.0
        self._slot = slot
        self._has_found_slot = False

    @property
    def client(self) -> ClusterClient:
        """The client of the cluster that has the Mission now."""
        return self._reader.client

    @property
    def all_tails(self) -> list[Tail]:
        return [*self.past, *self.tails.values()]

    @property
    def has_missed(self) -> bool:
        """Whether a node has dropped output before it was read."""
        return self._has_missed or any(each.cursor.has_missed for each in self.all_tails)

    @property
    def was_cut_short(self) -> bool:
        """Whether the end of some log could not be read."""
        return self._was_cut_short or any(each.is_cut_short for each in self.all_tails)

    @property
    def _has_ranks(self) -> bool:
        return self.status is not None and self.status.admitted.modules[0].distributed

    def look(self) -> None:
        before, status = self.client, self._reader.status()
        if self.client is not before:
            self.tails = {}
            self._tell(f"it has moved to {self.client.status().name}")
        capsules, past_runs = (status.capsules, self._reader.past_runs(status)) if status else ((), [])
        self.status, self._has_missed, self._was_cut_short = status, self.has_missed, self.was_cut_short
        self.past = [each for each in self.past if each.has_more and status]
        self.past += map(self._past_tail, filter(self._wanted, past_runs))
        self._look_s = time.monotonic() + max(self._looks.next_s(), len(capsules) / CAPSULES_READ_PER_S)
        for rank in (each for each in past_runs if each.execution and each.execution.exit_code and self._has_ranks):
            self._say_once(f"rank {rank.slot} failed ({rank.reason}), so all ranks start again")
        tails = {each.key: self.tails.get(each.key) or self._new_tail(each) for each in filter(self._wanted, capsules)}
        for capsule in (each for each in capsules if each.key in tails):
            tails[capsule.key].capsule = capsule
        self.tails = tails
        self.on_look()

    def pieces(self, on_turn: Callable[[], None] = lambda: None) -> Iterator[tuple[Capsule, LogPiece]]:
        """Yields output until each capsule has finished and its log has been read, or the capsule has been deleted.

        `on_turn` is called between waits, even if there is no output, and may raise to stop the iteration.
        """
        pool, reading = ThreadPoolExecutor(_READS_AT_ONCE), dict[Future[LogChunk], Tail]()
        try:
            while self._goes_on() or reading:
                on_turn()
                self._read_more(pool, reading)
                wait_s = min(max(self._look_s - time.monotonic(), 0.0), 0.05)
                time.sleep(0 if reading else wait_s)
                for read in wait(reading, wait_s, FIRST_COMPLETED).done:
                    tail = reading.pop(read)
                    yield from ((tail.capsule, each) for each in self._take(tail, read))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _goes_on(self) -> bool:
        if time.monotonic() < self._look_s:
            return True
        try:
            self.look()
        except Unreachable as error:
            self._say_once(f"{error}; the work goes on, and this waits for it")
            self._look_s = time.monotonic() + self._looks.next_s()
            return True
        if (status := self.status) is None:
            return False
        is_under_way = bool(status.admitted.modules[0].array) and status.pending < status.total
        for tail in self.tails.values():
            if not (tail.capsule.pending and (is_under_way or tail.capsule.reason_code is Reason.GANG_RESTARTED)):
                tail.cursor.say_state(tail.capsule)
        self._has_found_slot |= bool(self._slot and self.all_tails)
        is_to_come = status.pending and not self._has_found_slot
        if is_to_come and not status.capsules and status.reason:
            self._say_once(status.reason)
        return bool(is_to_come) or any(tail.has_more or not tail.capsule.finished for tail in self.all_tails)

    def _read_more(self, pool: ThreadPoolExecutor, reading: dict[Future[LogChunk], Tail]) -> None:
        """Starts the log reads that are due. A capsule's attempts are read one after another."""
        unread = list({each.capsule.key: each for each in reversed(self.all_tails) if each.has_more}.values())[::-1]
        busy, now_s = set(reading.values()), time.monotonic()
        wait_s = READ_WAIT_S if len(unread) <= _READS_AT_ONCE else 0
        due = sorted((each for each in unread if each.due_s <= now_s and each not in busy), key=lambda each: each.due_s)
        for tail in due[: _READS_AT_ONCE - len(reading)]:
            tail.due_s = now_s + (0 if wait_s else len(unread) / _QUIET_READS_PER_S)
            reading[pool.submit(tail.cursor.read, tail.capsule, wait_s)] = tail

    def _take(self, tail: Tail, read: Future[LogChunk]) -> tuple[LogPiece, ...]:
        now_s = time.monotonic()
        try:
            chunk = read.result()
        except (LogUnavailable, Unreachable, Overloaded) as error:
            if isinstance(error, LogUnavailable) and tail.capsule.finished:
                tail.give_up_s = min(tail.give_up_s, now_s + _PATIENCE_S)
                tail.is_cut_short = now_s > tail.give_up_s
            is_moving = not tail.backoff.is_at_longest or tail.capsule.state is CapsuleState.STOPPING
            if isinstance(error, LogUnavailable) and not is_moving:
                tail.cursor.say(str(error))
            tail.due_s = now_s + tail.backoff.next_s()
            return ()
        tail.backoff.reset()
        tail.give_up_s, tail.due_s = float("inf"), now_s if chunk.pieces else tail.due_s
        if chunk.ended:
            tail.ended_run = tail.cursor.run
            if len(self.tails) <= _READS_AT_ONCE:  # The capsule's final state is due soon, so poll now.
                self._looks.reset()
                self._look_s = now_s
        return chunk.pieces

    def _past_tail(self, capsule: Capsule) -> Tail:
        """The Tail for a past run. If the run was being followed, reading continues from the same position."""
        known = self.tails.get(capsule.key)
        tail = self.tails.pop(capsule.key) if known and known.capsule.run == capsule.run else self._new_tail(capsule)
        tail.capsule, self._last_runs[capsule.key] = capsule, capsule.run
        return tail

    def _new_tail(self, capsule: Capsule) -> Tail:
        cursor = LogCursor(self.client, self._say_once, consumes=self._consumes)
        cursor.run = self._last_runs.pop(capsule.key, 0)  # Makes the cursor report that the capsule starts again.
        return Tail(capsule, cursor)

    def _say_once(self, line: str) -> None:
        """Reports a line unless it was reported recently, since many capsules wait for the same reason."""
        if line not in self._told:
            self._tell(line)
            self._told = dict.fromkeys([*self._told, line][-min(len(self.tails) or 1, _READS_AT_ONCE) :])
