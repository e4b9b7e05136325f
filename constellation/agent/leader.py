"""Calls the Constellation's current leader, and retries until a leader answers."""

import asyncio
from typing import Any

from google.protobuf.message import Message
from grpc.aio import UsageError

from orbit_api.net.backoff import Backoff
from orbit_api.net.status import calling
from orbit_api.primitives.errors import LogUnavailable, NotLeader, Overloaded, Unreachable, Unsupported

_TIMEOUT_S = 120.0  # The last part of a large file waits for the whole to be checked.


class Leader:
    """The link that last had a report accepted sets `address`, `channel` and `stub`."""

    def __init__(self) -> None:
        self.address = ""
        self.channel: Any = None
        self.stub: Any = None

    async def call(self, method: str, request: Message) -> Any:
        """Calls a method, with retries. Raises OrbitError only for a permanent refusal."""
        backoff = Backoff(0.1, 5.0, jitter=0.3)
        while True:
            try:
                if self.stub:
                    with calling(self.address):
                        return await self._ask(method, request)
            # Unsupported stops once the server is upgraded.
            except (Unreachable, NotLeader, Overloaded, LogUnavailable, Unsupported):
                pass
            await asyncio.sleep(backoff.next_s())

    async def _ask(self, method: str, request: Message) -> Any:
        """Makes one call. Closing a channel cancels its calls, which is raised as Unreachable to spare the caller."""
        try:
            return await getattr(self.stub, method)(request, timeout=_TIMEOUT_S)
        except (asyncio.CancelledError, UsageError):
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise Unreachable(self.address, "its channel was closed") from None
