"""How long one request keeps others waiting, at a real server that holds the full cluster of `full_cluster`."""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from statistics import median

from benchmarks.figures import BRIEF_NOISE, Figure, tell_table
from benchmarks.full_cluster import HIGH, LOW, STEP_AIM_MS, Load
from benchmarks.lab import ANY_PORT, Lab
from orbit_api import ConstellationClient, Mission, Node, Proposal, Ref, Resources
from orbit_api.primitives import limits
from orbit_cli.demo.processes import wait_for

_PATIENCE_S = 600


def slowest_read_ms(address: str, flag: Path) -> float:
    """In a process of its own, so that the asker's work does not count. It reads for as long as the flag exists."""
    with ConstellationClient(address, timeout_s=_PATIENCE_S) as client:
        client.status()
        flag.touch()
        slowest_s, ends_s = 0.0, time.monotonic() + _PATIENCE_S
        while flag.exists() and (began_s := time.monotonic()) < ends_s:
            client.status()
            slowest_s = max(slowest_s, time.monotonic() - began_s)
            time.sleep(0.01)
    return slowest_s * 1000


def requests(load: Load, client: ConstellationClient) -> Iterator[tuple[str, Callable[[], object]]]:
    def submit(*missions: Mission) -> Callable[[], object]:
        own = [replace(each, team="t1") for each in missions]
        return lambda: (client.apply(own), client.wait(map(Ref.to, own)))

    node = Node(name="more", capacity=Resources.parse({"cpu": 16, "memory": "64Gi"}))
    never, gang = load.job(16_000, HIGH, load.nodes + 1), load.job(6000, HIGH, 100)
    widest = replace(load.job(3000, LOW, limits.CAPSULES_PER_MISSION), gang=False, team="t1")
    yield "Nothing, for 10 s", lambda: time.sleep(10)
    yield "Apply 1,000 jobs", submit(*(load.job(3000 + n, LOW) for n in range(1000)))
    yield "Apply a gang that can never fit", submit(never)
    yield "Apply an urgent gang of 100, which preempts", submit(gang)
    yield "Apply a job only if it fits", lambda: client.apply([Proposal(load.job(900, LOW), only_if_fits=True)])
    yield "Rehearse a job", lambda: client.apply([load.job(900, LOW)], dry_run=True)
    yield "Add a node", lambda: (client.apply([node]), time.sleep(2))
    yield "Drain a node", lambda: (client.drain("n1", evict_jobs=True), time.sleep(2))
    yield "Delete that gang", lambda: (client.delete(Ref.to(replace(gang, team="t1"))), time.sleep(2))
    yield "Apply an urgent gang of 640, which preempts", submit(load.job(4000, HIGH, 640))
    yield "List the queue", client.queue
    yield "List everything", client.snapshot
    yield "Back up", client.backup
    yield "Apply a job of 50,000 replicas", submit(widest)
    yield "Delete that job", lambda: client.delete(Ref.to(widest))


def main() -> bool:
    load, rows, slowest_ms = Load(1), [], []
    with Lab() as lab, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        server, flag = lab.constellation("--fleet", lab.start("fleet", "serve", *ANY_PORT).address), lab.folder / "on"
        with ConstellationClient(server.address, timeout_s=_PATIENCE_S) as client:
            for specs in load.batches():
                client.apply(specs)
                client.wait(Ref.to(each) for each in specs if isinstance(each, Mission))
            for name, request in requests(load, client):
                reading = pool.submit(slowest_read_ms, server.address, flag)
                wait_for(flag.exists, "the reader")
                began_s = time.monotonic()
                request()
                took_s = time.monotonic() - began_s
                flag.unlink()
                rows.append({"request": name, "took-s": f"{took_s:.2f}", "slowest-read-ms": round(reading.result())})
                slowest_ms.append(reading.result())
    typical = Figure("The median of those, ms", median(slowest_ms), most=STEP_AIM_MS, reached=54, noise=BRIEF_NOISE)
    slowest = Figure("The slowest, ms", max(slowest_ms), most=STEP_AIM_MS, reached=311, noise=BRIEF_NOISE)
    return tell_table(rows, figures=[typical, slowest])


if __name__ == "__main__":
    sys.exit(main())
