"""How long small questions wait at a plane that also has intents, budgets, quotas and large or hopeless questions."""

import asyncio
import itertools
import random
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median, quantiles
from typing import Any

from benchmarks import cloud, fleet_load, labels
from benchmarks.figures import Figure, tell_table
from benchmarks.lab import ANY_PORT, Lab, peak_mib
from orbit_api import wire
from orbit_api.net.channel import open_async_channel
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.summary import summarise
from orbit_api.v1 import fleet_pb2 as pb

FLEET, WITH_LABEL_TABLE, REPORTS_PER_S, INTENTS, SECONDS = 1000, 50, 200, 3000, 10
WAIT_AIM_MS = 100

Make = Callable[[random.Random], pb.PlacementHintRequest]


def small(rng: random.Random) -> pb.PlacementHintRequest:
    return pb.PlacementHintRequest.FromString(fleet_load.question(rng))


def selecting(rng: random.Random) -> pb.PlacementHintRequest:
    wish = {"key": "region", "values": [rng.choice(fleet_load.REGIONS)]}
    return pb.PlacementHintRequest(needs={"cpu": "2"}, node_selector=cloud.selection(rng), prefer=[wish])


def intending(rng: random.Random) -> pb.PlacementHintRequest:
    """All go to one Constellation, and no two are of one size."""
    needs = {"cpu": f"{rng.randint(1, 200)}m", "memory": f"{rng.randint(1, 999)}Mi"}
    team, intent_id = rng.choice(fleet_load.TEAMS), f"{rng.random()}"
    return pb.PlacementHintRequest(needs=needs, team=team, selector={"name": "c00001"}, intent_id=intent_id)


def large(modules: int, last: dict[str, Any]) -> Make:
    def make(rng: random.Random) -> pb.PlacementHintRequest:
        parts = [{"needs": {"cpu": f"{rng.randint(500, 4000)}m"}, "replicas": 3} for _ in range(modules - 1)]
        return pb.PlacementHintRequest(modules=[*parts, last])

    return make


LOADS: dict[str, Make] = {
    "Small questions alone": small,
    "Node selectors and a preference": selecting,
    "A question that fits nowhere": lambda rng: pb.PlacementHintRequest.FromString(fleet_load.hopeless_question(rng)),
    "10 Modules, of which the last fits nowhere": large(10, {"needs": {"cpu": "100m", "memory": "9Ti"}}),
    "100 Modules, of which the last selects no node": large(100, {"node_selector": {"zone": "none"}}),
    "1,000 Modules that fit": large(1000, {"needs": {"cpu": "1"}}),
    f"Intents, with {INTENTS:,} open in one Constellation": intending,
}


def report_of(number: int, round_number: int, labelled: pb.Summary) -> tuple[bytes, bytes]:
    consumption, summary = fleet_load.reports(number, round_number, 8)
    message = pb.RegisterRequest.FromString(summary)
    message.summary.labels["name"] = message.summary.name
    for team in fleet_load.TEAMS[:10]:
        message.summary.quotas.add(team=team, remaining={"requests.cpu": "100000", "pods": "1000000"})
    if number % (FLEET // WITH_LABEL_TABLE) == 0:
        message.summary.label_table = labelled.label_table
    return consumption, message.SerializeToString()


async def drive(address: str) -> list[dict[str, Any]]:
    rng, rows = random.Random(1), []
    labelled = wire.encode(summarise(labels.loaded(600, rng), Identity(name="c"), 1), pb.Summary)
    reports = itertools.cycle([report_of(n % FLEET, n // FLEET, labelled) for n in range(2 * FLEET)])
    async with open_async_channel(address) as channel:
        record, register, hint = (
            channel.unary_unary(f"/orbit.v1.FleetPlane/{method}")
            for method in ("RecordConsumption", "Register", "PlacementHint")
        )

        async def report() -> None:
            consumption, summary = next(reports)
            await record(consumption, timeout=60)
            await register(summary, timeout=60)

        async def ask(make: Make) -> float:
            question, began_s = make(rng).SerializeToString(), time.perf_counter()
            await hint(question, timeout=60)
            return (time.perf_counter() - began_s) * 1000

        async def repeatedly(call: Callable[[], Awaitable[Any]], per_s: float) -> list[Any]:
            results, began_s = [], time.perf_counter()
            while (now_s := time.perf_counter()) < began_s + SECONDS:
                await asyncio.sleep(began_s + len(results) / per_s - now_s)
                results.append(await call())
            return results

        for _ in range(FLEET):
            await report()
        for name, make in LOADS.items():
            for _ in range(INTENTS * (make is intending)):
                await ask(make)
            waits, own, *_ = await asyncio.gather(
                repeatedly(lambda: ask(small), 100),
                repeatedly(partial(ask, make), 20),
                *(repeatedly(report, REPORTS_PER_S / 4) for _ in range(4)),
            )
            figures = {"own median": median(own), "own slowest": max(own), "others' p99": quantiles(waits, n=100)[-1]}
            rows.append(
                {"load": name} | {key: round(ms) for key, ms in (figures | {"others' slowest": max(waits)}).items()}
            )
    return rows


def main() -> bool:
    with Lab() as lab:
        budgets = lab.folder / "budgets.yaml"
        budgets.write_text(f"teams: { {team: {'cpu': 10**8} for team in fleet_load.TEAMS} }")
        flags = "--stale-after", "10m", "--intent-ttl", "10m", "--budgets", budgets
        rows = asyncio.run(drive((server := lab.start("fleet", "serve", *ANY_PORT, *flags)).address))
        print(f"In ms. The plane peaked at {peak_mib(server):.0f} MiB.")
    slowest_ms = max(row["others' slowest"] for row in rows)
    slowest = Figure("Others' slowest, ms", slowest_ms, most=WAIT_AIM_MS, reached=70)
    return tell_table(rows, figures=[slowest])


if __name__ == "__main__":
    sys.exit(main())
