"""Hints a second from a plane that a large fleet reports to, beside empty handlers under the same calls."""

import asyncio
import itertools
import random
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from statistics import median, quantiles
from typing import NamedTuple

import psutil

from benchmarks import fleet_load
from benchmarks.figures import Figure, tell
from benchmarks.lab import ANY_PORT, Lab, peak_mib
from orbit_api.net.channel import open_async_channel
from orbit_api.v1.fleet_pb2 import PlacementHintResponse
from orbit_cli.demo.processes import ORBIT, Server

EMPTY = (sys.executable, "-m", "benchmarks.empty_plane")
FLEET, REPORTS_PER_S = 1000, 200
NEW_SHAPES = 8  # In each report. The worst case, in which all are new, is measured apart.
ASKERS, SECONDS, REPEATS = 16, 10, 3

BUSY_ONE_IN, PERIOD_S = 10, 5  # Of a large fleet's reports, most tell nothing new.


reports_of = cache(fleet_load.reports)


class Run(NamedTuple):
    per_s: float
    per_cpu_s: float  # Of the server's. The client needs a core too, and may be what holds `per_s` down.
    p99_ms: float
    mib: float
    hopeless_ms: float
    queueing_ms: float
    report_cpu_ms: float
    mostly_quiet_per_s: float


def cpu_spent_s(server: Server) -> float:
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


async def flood(
    server: Server, call: Callable[[bytes], Awaitable[None]], reports: Sequence[bytes]
) -> tuple[float, float]:
    """For each report: the seconds of the server's CPU, and of the clock."""
    began_s, began_cpu_s, left = time.perf_counter(), cpu_spent_s(server), iter(reports)

    async def keep_calling() -> None:
        for each in left:
            await call(each)

    await asyncio.gather(*(keep_calling() for _ in range(ASKERS)))
    return (cpu_spent_s(server) - began_cpu_s) / len(reports), (time.perf_counter() - began_s) / len(reports)


async def drive(server: Server, fleet: int, new_shapes: int, is_real: bool) -> Run:
    async with open_async_channel(server.address) as channel:
        register, hint = (channel.unary_unary(f"/orbit.v1.FleetPlane/{each}") for each in ("Register", "PlacementHint"))
        latest: dict[int, int] = {}  # Each Constellation's round.
        sequences = itertools.count(1)

        async def report(request: bytes) -> None:
            await register(request, timeout=60)

        def next_report(number: int, *, has_news: bool = True) -> bytes:
            latest[number] = latest.get(number, -1) + has_news
            return fleet_load.in_one_call(*reports_of(number, latest[number], new_shapes), next(sequences))

        async def ask(question: bytes, *, fits: bool) -> float:
            began_s = time.perf_counter()
            answer = await hint(question, timeout=60)
            took_s = time.perf_counter() - began_s
            if PlacementHintResponse.FromString(answer).HasField("hint") != (fits and is_real):
                raise RuntimeError(f"a wrong answer to {question!r}")
            return took_s

        rng = random.Random(1)
        first = list(map(next_report, range(fleet)))
        due = [next_report(n % fleet) for n in range(REPORTS_PER_S * SECONDS)]
        later = list(map(next_report, range(FLEET)))
        mostly_quiet = [next_report(n, has_news=n % BUSY_ONE_IN == 0) for n in range(fleet)]
        questions = itertools.cycle([fleet_load.question(rng) for _ in range(100_000)])
        await flood(server, report, first)

        waits_s, began_s, began_cpu_s = list[float](), time.perf_counter(), cpu_spent_s(server)

        async def keep_asking() -> None:
            while time.perf_counter() < began_s + SECONDS:
                waits_s.append(await ask(next(questions), fits=True))

        async with asyncio.TaskGroup() as group:
            for _ in range(ASKERS):
                group.create_task(keep_asking())
            for number, each in enumerate(due):
                await asyncio.sleep(began_s + number / REPORTS_PER_S - time.perf_counter())
                group.create_task(report(each))
        took_s, cpu_s = time.perf_counter() - began_s, cpu_spent_s(server) - began_cpu_s
        hopeless_s = median([await ask(fleet_load.hopeless_question(rng), fits=False) for _ in range(9)])
        queueing_s = median([await ask(fleet_load.queueing_question(rng), fits=False) for _ in range(9)])
        (report_s, _), (_, quiet_s) = await flood(server, report, later), await flood(server, report, mostly_quiet)
    hints, p99_s = len(waits_s), quantiles(waits_s, n=100)[-1]
    return Run(
        hints / took_s,
        hints / cpu_s,
        p99_s * 1000,
        peak_mib(server),
        hopeless_s * 1000,
        queueing_s * 1000,
        report_s * 1000,
        1 / quiet_s,
    )


def run(program: Sequence[str], fleet: int, new_shapes: int = NEW_SHAPES) -> Run:
    with Lab() as lab:
        server = lab.start("fleet", "serve", *ANY_PORT, "--stale-after", "10m", program=program)
        return asyncio.run(drive(server, fleet, new_shapes, is_real=program is ORBIT))


def main() -> bool:
    runs = [
        (run(EMPTY, FLEET), run(ORBIT, FLEET), run(ORBIT, FLEET, fleet_load.SHAPES), run(ORBIT, 10 * FLEET))
        for _ in range(REPEATS)
    ]
    empty, real, churning, large = (Run(*map(median, zip(*each, strict=True))) for each in zip(*runs, strict=True))
    return tell(
        [
            Figure("Empty calls a second", empty.per_s),
            Figure("Hints a second, 1,000 Constellations", real.per_s),
            Figure("  of the empty rate", real.per_s / empty.per_s, least=0.6, reached=0.52),
            Figure("  of the empty rate, by the server's CPU", real.per_cpu_s / empty.per_cpu_s),
            Figure("  p99, ms", real.p99_ms),
            Figure("  times the empty p99", real.p99_ms / empty.p99_ms, most=2, reached=2.0),
            Figure("  peak MiB", real.mib, most=200),
            Figure("  a question that fits nowhere, ms", real.hopeless_ms),
            Figure("  a report, ms of CPU", real.report_cpu_ms),
            Figure("  times an empty call's", real.report_cpu_ms / empty.report_cpu_ms),
            Figure("Hints a second, every shape new", churning.per_s),
            Figure("  of the empty rate", churning.per_s / empty.per_s),
            Figure("  times the empty p99", churning.p99_ms / empty.p99_ms),
            Figure("Hints a second, 10,000 Constellations", large.per_s),
            Figure("  of the rate with 1,000", large.per_s / real.per_s, least=0.5),
            Figure("  peak MiB", large.mib),
            Figure("  times that with 1,000", large.mib / real.mib, most=10),
            Figure("  a question that fits nowhere, ms", large.hopeless_ms, most=30, reached=13),
            Figure("  one that a quarter could queue, ms", large.queueing_ms),
            Figure(
                "  mostly quiet ones that could report", PERIOD_S * large.mostly_quiet_per_s, least=10_000, reached=9000
            ),
            Figure("  of those that empty handlers take", large.mostly_quiet_per_s / empty.mostly_quiet_per_s),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
