"""Runs searches for a hint so that a long one keeps no other call waiting."""

import asyncio
import time
from contextlib import closing
from typing import TypeVar

from fleet.core.steps import Steps

T = TypeVar("T")
_FIRST_TURN_S, _TURN_S = 0.002, 0.005
_PAUSE_S = 0.001  # One pass of the loop is too little for a gRPC call, which takes several.


class Turns:
    """A search that outlasts its first turn queues for more, so many searches delay other calls no more than one."""

    def __init__(self) -> None:
        self._next_turn = asyncio.Lock()

    async def run(self, steps: Steps[T]) -> T:
        """Runs a search in turns. If the caller hangs up, the call is cancelled, which ends the search."""
        with closing(steps):
            try:
                _take_turn(steps, _FIRST_TURN_S)
                while True:
                    async with self._next_turn:
                        await asyncio.sleep(_PAUSE_S)
                        _take_turn(steps, _TURN_S)
            except StopIteration as stop:
                result: T = stop.value
                return result


def _take_turn(steps: Steps[object], seconds: float) -> None:
    ends_s = time.perf_counter() + seconds
    while time.perf_counter() < ends_s:
        next(steps)
