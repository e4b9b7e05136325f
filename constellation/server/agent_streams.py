"""The open streams to agents: it wakes one when its node's work changes, and relays requests for logs down it."""

import asyncio
import itertools
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from constellation.core.ledger.ledger import Entry, Ledger
from orbit_api import limits
from orbit_api.errors import LogUnavailable, Overloaded
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.node import Node
from orbit_api.model.records import Capsule
from orbit_api.v1 import agents_pb2 as pb
from orbit_api.v1.objects_pb2 import LogChunk

_PATIENCE_S = 5.0
_MOST_STREAMS = 16


@dataclass(eq=False)
class AgentStream:
    awake: asyncio.Event = field(default_factory=asyncio.Event)
    all_due: bool = True
    due: dict[CapsuleKey, None] = field(default_factory=dict)  # Capsules that came, changed or went.
    sent: dict[CapsuleKey, str] = field(default_factory=dict)  # The run ids that the agent has.
    unsent: dict[int, pb.LogRequest] = field(default_factory=dict)
    readers: int = 0
    forgotten: deque[Capsule] = field(default_factory=lambda: deque(maxlen=limits.CAPSULES_PER_MISSION))


class AgentStreams:
    def __init__(self, ledger: Ledger) -> None:
        self._streams: dict[str, list[AgentStream]] = {}  # A stream that broke unnoticed lingers beside its successor.
        self._state = ledger.state
        self._ids = itertools.count(1)
        self._answers: dict[tuple[str, int], asyncio.Future[pb.SendLogRequest]] = {}
        ledger.follow(self._observe)

    @contextmanager
    def connect(self, node: str) -> Iterator[AgentStream]:
        if len(self._streams.get(node, ())) >= _MOST_STREAMS:
            raise Overloaded(f"node {node} already has {_MOST_STREAMS} streams")
        stream = AgentStream()
        self._streams.setdefault(node, []).append(stream)
        try:
            yield stream
        finally:
            self._streams[node].remove(stream)
            if not self._streams[node]:
                del self._streams[node]

    async def fetch_log(self, node: str, run_id: str, offset: int, wait: timedelta) -> LogChunk:
        if node not in self._streams:
            raise LogUnavailable(f"the log is on node {node}, whose agent is not connected")
        stream, number = self._streams[node][-1], next(self._ids)
        if stream.readers >= limits.LOG_READS_PER_NODE:
            raise Overloaded(f"node {node} already has {stream.readers} readers of its logs")
        self._answers[node, number] = asyncio.get_running_loop().create_future()
        stream.unsent[number] = pb.LogRequest(id=number, run_id=run_id, offset=offset, wait=wait)
        stream.readers += 1
        stream.awake.set()
        try:
            answer = await asyncio.wait_for(self._answers[node, number], wait.total_seconds() + _PATIENCE_S)
        except TimeoutError:
            raise LogUnavailable(f"the log is on node {node}, whose agent does not answer") from None
        finally:
            stream.readers -= 1
            stream.unsent.pop(number, None)
            del self._answers[node, number]
        if answer.error:
            raise LogUnavailable(f"node {node} says: {answer.error}")
        return answer.chunk

    def deliver(self, answer: pb.SendLogRequest) -> None:
        if (waiting := self._answers.get((answer.node, answer.id))) and not waiting.done():
            waiting.set_result(answer)

    def wake_all(self) -> None:
        for stream in itertools.chain(*self._streams.values()):
            stream.all_due = True
            stream.awake.set()

    def _observe(self, entry: Entry) -> None:
        for event, before in zip(entry.commit.events, entry.replaced, strict=True) if self._streams else ():
            if isinstance(before, Node) and (event.deleted or self._state.nodes[before.name].agent != before.agent):
                for stream in self._streams.get(before.name, ()):
                    stream.all_due = True
                    stream.awake.set()
            for capsule in (each for each in (event.record, before) if isinstance(each, Capsule)):
                for stream in self._streams.get(capsule.node, ()):
                    if capsule is before and capsule.finished and self._state.capsule(capsule.key) != capsule:
                        stream.forgotten.append(capsule)
                    stream.due[capsule.key] = None
                    stream.awake.set()
