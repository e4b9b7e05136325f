"""An event loop on a virtual clock, so that minutes pass at once and a seed repeats itself."""

import asyncio
import itertools
import selectors

from fleet.core.steps import finished


class AtOnce:
    """A plane's real turns go by the real clock, and a seed would then not repeat itself."""

    async def run(self, steps):
        return finished(steps)


class Moment(float):
    """Timers for one time fire in the order in which they were set. In a plain heap, that rests on all other timers."""

    _numbers = itertools.count()

    def __init__(self, _):
        self.rank = float(self), next(self._numbers)

    def __lt__(self, other):
        return self.rank < other.rank if isinstance(other, Moment) else float(self) < other


class VirtualLoop(asyncio.SelectorEventLoop):
    """Where it would sleep, its clock jumps. Work for a thread runs in line, after a delay."""

    def __init__(self):
        self.now_s = 0.0
        loop = self

        class Jumping(selectors.SelectSelector):
            def select(self, timeout=None):
                if timeout:  # Adding it would round differently for each mix of timers.
                    loop.now_s = float(loop._scheduled[0].when())
                return []

        super().__init__(Jumping())

    def time(self):
        return self.now_s

    def call_at(self, when, *arguments, **settings):
        return super().call_at(Moment(when), *arguments, **settings)

    def run_in_executor(self, _executor, function, *arguments):
        async def later():
            await asyncio.sleep(0.0317)
            return function(*arguments)

        return self.create_task(later())
