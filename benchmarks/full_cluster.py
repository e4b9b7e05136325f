"""What an event costs on a full cluster with a long queue, at one size and at ten times it.

The core is driven directly, with an event a second, and each of its steps is timed. A server answers between steps.
"""

import gc
import itertools
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from benchmarks.figures import BRIEF_NOISE, Figure, tell_table
from constellation.core.changes.capsules import Finish
from constellation.core.changes.missions import DeleteMission
from constellation.core.scheduler.explain.forecast import Forecast, QueueFilter
from orbit_api import FairShare, Mission, Module, Node, Proposal, Resources, Restart
from orbit_cli.main import GC_THRESHOLDS
from tests.harness.making import OpenCluster

NODES, WAITING, BEYOND_PREEMPTION, TEAMS, USERS = 500, 20_000, 4000, 100, 3
LOW, MIDDLE, HIGH = 0, 5, 9
ROUNDS = 30
EVENT_AIM_MS, STEP_AIM_MS = 10, 100


class Cost(NamedTuple):
    all_ms: float
    longest_ms: float


class Load:
    """Each node of 16 CPUs runs 8 jobs of high priority, 4 of low, and one of 10m, which fill it exactly."""

    def __init__(self, scale: int) -> None:
        self.rng, self.nodes, self._scale = random.Random(1), NODES * scale, scale
        self._numbers = itertools.count()

    def batches(self) -> Iterator[list[Node] | list[FairShare] | list[Mission]]:
        """Each is to be scheduled before the next is applied."""
        capacity, most = Resources.parse({"cpu": 16, "memory": "64Gi"}), Resources.parse({"cpu": 2 * self.nodes})
        yield [Node(name=f"n{number}", capacity=capacity) for number in range(self.nodes)]
        yield [FairShare(team=f"t{n}", weight=1 + n % 3, most=most) for n in range(0, TEAMS, 2)]
        sizes, draw = [(1000, HIGH)] * 8 + [(2000, LOW)] * 3 + [(1990, LOW), (10, LOW)], self.rng.randint
        yield [self.job(cpu, priority, node_name=f"n{n}") for n in range(self.nodes) for cpu, priority in sizes]
        yield [self.job(draw(1100, 8000), LOW) for _ in range(WAITING * self._scale * 9 // 10)]
        yield [self.job(draw(1100, 8000), LOW, replicas=draw(2, 16)) for _ in range(WAITING * self._scale // 90)]
        yield [self.job(draw(11_000, 16_000), MIDDLE) for _ in range(BEYOND_PREEMPTION * self._scale)]

    def job(self, cpu_milli: int, priority: int, replicas: int = 1, node_name: str = "") -> Mission:
        requests = Resources({"cpu": cpu_milli, "memory": self.rng.randint(1, 4096) << 20})
        limit_s = self.rng.randint(3600, 86400)
        module = Module(
            requests=requests, replicas=replicas, restart=Restart.NEVER, time_limit_s=limit_s, node_name=node_name
        )
        team, user = f"t{self.rng.randrange(TEAMS)}", f"u{self.rng.randrange(USERS)}"
        name = f"j{next(self._numbers)}"
        return Mission(name=name, team=team, user=user, modules=(module,), priority=priority, gang=replicas > 1)


class FullCluster(Load):
    def __init__(self, scale: int) -> None:
        super().__init__(scale)
        self.cluster = OpenCluster(now_s=1.0)
        for specs in self.batches():
            self.cluster.apply(list(map(Proposal, specs)))
            self.cluster.settle()

    def end(self, cpu_milli: int) -> None:
        while True:
            here = self.cluster.state.capsules_on(f"n{self.rng.randrange(self.nodes)}").values()
            if capsule := next((each for each in here if each.requests["cpu"] == cpu_milli), None):
                self.cluster.ledger.propose(Finish(capsule.key, succeeded=True))
                return

    def submit(self, cpu_milli: int, priority: int, replicas: int = 1) -> Mission:
        mission = replace(self.job(cpu_milli, priority, replicas), team="t1")  # It has no most.
        self.cluster.apply([Proposal(mission)])
        return mission

    def cost(self, event: Callable[[], object]) -> Cost:
        """Of the event and of all the scheduling that follows from it."""
        now_s = self.cluster.state.now_s + 1
        self.cluster.advance(now_s)
        steps_ms = [_timed_ms(event)[0]]
        more: object = True
        while more:
            took_ms, more = _timed_ms(partial(self.cluster.step, now_s))
            steps_ms.append(took_ms)
        return Cost(sum(steps_ms), max(steps_ms))

    def listing_cost(self) -> Cost:
        began_ms, forecast = _timed_ms(lambda: Forecast(self.cluster.scheduler, QueueFilter()))
        steps_ms, last_s = [began_ms], time.thread_time()
        for _ in forecast.rows() if isinstance(forecast, Forecast) else ():
            steps_ms.append((time.thread_time() - last_s) * 1000)
            last_s = time.thread_time()
        return Cost(sum(steps_ms), max(steps_ms))


def _timed_ms(work: Callable[[], object]) -> tuple[float, object]:
    began_s = time.thread_time()
    result = work()
    return (time.thread_time() - began_s) * 1000, result


def measure(scale: int) -> dict[str, Cost]:
    full = FullCluster(scale)
    gc.freeze()

    def typical(event: Callable[[], object]) -> Cost:
        costs = [full.cost(event) for _ in range(ROUNDS)]
        return Cost(statistics.mean(each.all_ms for each in costs), max(each.longest_ms for each in costs))

    costs = {
        "A 10m capsule ends, and nothing can start": typical(partial(full.end, 10)),
        "A capsule of 2 CPUs ends, and another starts": typical(partial(full.end, 2000)),
        "A job arrives, and waits": typical(partial(full.submit, 3000, LOW)),
        "An urgent job arrives, and preempts": typical(partial(full.submit, 4000, HIGH)),
        "A status or a summary's waits": typical(full.cluster.read.load),
    }
    never: list[Mission] = []
    costs["A gang that can never fit arrives"] = full.cost(
        lambda: never.append(full.submit(16_000, HIGH, full.nodes + 1))
    )
    costs["A 10m capsule ends while that waits"] = typical(partial(full.end, 10))
    full.cost(partial(full.cluster.ledger.propose, DeleteMission(never[0].key)))
    gang: list[Mission] = []
    costs["An urgent gang of 100 arrives, and preempts"] = full.cost(lambda: gang.append(full.submit(6000, HIGH, 100)))
    if any(each.pending for each in full.cluster.state.capsules_of(gang[0].key).values()):
        raise RuntimeError("the urgent gang did not start")
    costs["The whole queue is listed"] = full.listing_cost()
    return costs


def main() -> bool:
    gc.set_threshold(*GC_THRESHOLDS)  # As the servers do.
    small, large = measure(1), measure(10)
    rows = [
        {
            "event": event,
            "cpu-ms": f"{cost.all_ms:.1f}",
            "longest-step": f"{cost.longest_ms:.1f}",
            "at-10x": f"{large[event].all_ms:.1f}",
            "longest-at-10x": f"{large[event].longest_ms:.1f}",
            "ratio": f"{large[event].all_ms / cost.all_ms:.1f}",
        }
        for event, cost in small.items()
    ]
    aimed = [
        Figure(
            f"{event}, ms",
            cost.all_ms,
            most=EVENT_AIM_MS,
            reached=12.8 if "another starts" in event else 4.2,
            noise=BRIEF_NOISE,
        )
        for event, cost in small.items()
        if " ends" in event
    ]
    longest_ms = max(cost.longest_ms for cost in small.values())
    longest = Figure("The longest step, ms", longest_ms, most=STEP_AIM_MS, reached=29, noise=BRIEF_NOISE)
    return tell_table(rows, figures=[*aimed, longest])


if __name__ == "__main__":
    sys.exit(main())
