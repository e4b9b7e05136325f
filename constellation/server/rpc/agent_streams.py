"""The open streams to agents. A stream is woken when its node's work changes, and relays clients' requests."""

import asyncio
import itertools
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from constellation.core.cluster import Cluster
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.records import StoredCapsule
from orbit_api.model.keys import CapsuleKey
from orbit_api.primitives import limits
from orbit_api.primitives.errors import AgentSilent, LogUnavailable, Overloaded, TransferFailed
from orbit_api.rules.sharing import most_more
from orbit_api.v1 import agents_pb2 as pb

_PATIENCE_S = 5.0
_MOST_STREAMS = 16

Answer = pb.SendLogRequest | pb.ReplyRequest


@dataclass(eq=False)
class AgentStream:
    awake: asyncio.Event = field(default_factory=asyncio.Event)
    all_due: bool = True
    due: dict[CapsuleKey, None] = field(default_factory=dict)  # Capsules that came, changed or went.
    sent: dict[CapsuleKey, str] = field(default_factory=dict)  # The run ids that the agent has.
    unsent: dict[int, pb.FollowResponse] = field(default_factory=dict)
    readers: set[asyncio.Future[Answer]] = field(default_factory=set)
    by_team: Counter[str] = field(default_factory=Counter)  # The number of readers of each team.
    forgotten: deque[StoredCapsule] = field(default_factory=lambda: deque(maxlen=limits.CAPSULES_PER_MISSION))


class AgentStreams:
    def __init__(self, cluster: Cluster) -> None:
        # A stream that broke unnoticed stays in the list beside its replacement.
        self._streams: dict[str, list[AgentStream]] = {}
        self._read = cluster.read
        self._ids = itertools.count(1)
        self._answers: dict[tuple[str, int], asyncio.Future[Answer]] = {}
        cluster.follow(self._observe)

    @contextmanager
    def connect(self, node: str) -> Iterator[AgentStream]:
        if len(self._streams.get(node, ())) >= _MOST_STREAMS:
            raise Overloaded(f"node {node} already has {_MOST_STREAMS} streams")
        stream = AgentStream()
        self._streams.setdefault(node, []).append(stream)
        try:
            yield stream
        finally:
            for waiting in (each for each in stream.readers if not each.done()):
                waiting.set_exception(TimeoutError())  # So that its client asks again at once.
            self._streams[node].remove(stream)
            if not self._streams[node]:
                del self._streams[node]

    async def ask(self, node: str, team: str, message: pb.FollowResponse, wait_s: float) -> Any:
        """Sends the request in `message` to a node's agent, and returns the answer. The agent may take `wait_s`."""
        request = message.log_request if message.HasField("log_request") else message.run_request
        where = f"{'the log' if message.HasField('log_request') else 'it'} is on node {node}"
        if node not in self._streams:
            raise AgentSilent(f"{where}, whose agent is not connected")
        stream, request.id = self._streams[node][-1], next(self._ids)
        if not most_more(stream.by_team[team], limits.LOG_READS_PER_NODE - len(stream.readers)):
            raise Overloaded(f"node {node} already has {stream.by_team[team]} readers of team {team}'s logs")
        waiting = self._answers[node, request.id] = asyncio.get_running_loop().create_future()
        stream.unsent[request.id] = message
        stream.readers.add(waiting)
        stream.by_team[team] += 1
        stream.awake.set()
        try:
            answer = await asyncio.wait_for(waiting, wait_s + _PATIENCE_S)
        except TimeoutError:
            raise AgentSilent(f"{where}, whose agent does not answer") from None
        finally:
            stream.readers.remove(waiting)
            stream.by_team -= Counter([team])
            stream.unsent.pop(request.id, None)
            del self._answers[node, request.id]
        if answer.error:
            is_final = isinstance(answer, pb.ReplyRequest) and answer.is_final
            raise (TransferFailed if is_final else LogUnavailable)(f"node {node} says: {answer.error}")
        return answer

    def deliver(self, answer: Answer) -> None:
        if (waiting := self._answers.get((answer.node, answer.id))) and not waiting.done():
            waiting.set_result(answer)

    def wake_all(self) -> None:
        for stream in itertools.chain(*self._streams.values()):
            stream.all_due = True
            stream.awake.set()

    def _observe(self, changes: Changes) -> None:
        if not self._streams:
            return
        for node in changes.nodes:
            if node.before and (node.deleted or node.record.agent != node.before.agent):
                for stream in self._streams.get(node.record.name, ()):
                    stream.all_due = True
                    stream.awake.set()
        for mission in (each for each in changes.missions if each.before and each.record.images != each.before.images):
            for capsule in self._read.capsules_of(mission.record.key):
                self._note(capsule)
        for write in changes.capsules:
            self._note(write.record)
            if before := write.before:
                self._note(before, is_forgotten=not changes.is_expiry and self._is_forgotten(before))

    def _is_forgotten(self, before: StoredCapsule) -> bool:
        """Whether the node may delete the run's folder once it has delivered the run's results."""
        if not before.run or ((now := self._read.capsule(before.key)) and now.run == before.run):
            return False
        admitted = self._read.missions.get(before.mission_key)
        was_restarted = now and now.gang_restarts > before.gang_restarts
        return not (was_restarted or (admitted and admitted.has_pruned(before.slot)))

    def _note(self, capsule: StoredCapsule, *, is_forgotten: bool = False) -> None:
        for stream in self._streams.get(capsule.node, ()):
            if is_forgotten:
                stream.forgotten.append(capsule)
            stream.due[capsule.key] = None
            stream.awake.set()
