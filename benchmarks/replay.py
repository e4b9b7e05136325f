"""Eleven months of KTH's IBM SP2 in each order, beside the figures of Gaussier et al. (SC 2015)."""

import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.figures import Figure, tell
from benchmarks.trace import DATA
from constellation.core.scheduler.queue.order import QueueOrder
from orbit_api import Node, Resources
from orbit_api.client.files.job_logs.reader import read_job_logs
from orbit_cli.simulator.scenario import Scenario
from orbit_cli.simulator.timed.replay import Replay
from orbit_cli.simulator.timed.report import TimedResult

PUBLISHED_EASY = 92.6
PROCESSORS = 100


class Replayed(NamedTuple):
    slowdown: float
    mean_wait_s: float
    longest_wait_s: float
    cpu_s: float


def measure(order: QueueOrder, submit_times_scale: float = 1.0) -> Replayed:
    began_s = time.process_time()
    log, _ = read_job_logs(DATA / "job-logs" / "KTH-SP2.swf")
    jobs = [each._replace(submit_s=each.submit_s * submit_times_scale) for each in log.jobs]
    nodes = [Node(name=f"n{number}", capacity=Resources.parse({"cpu": 1})) for number in range(PROCESSORS)]
    fates = Replay(Scenario(nodes=nodes, missions=[]), "pack", order, 1).run(jobs)
    whole, _ = TimedResult({}, fates, {}).figures()
    if whole["not_started"]:
        raise RuntimeError(f"{whole['not_started']} jobs never started")
    slowdown, mean_s, longest_s = (whole[key] or 0 for key in ("mean_bounded_slowdown", "mean_wait_s", "max_wait_s"))
    return Replayed(slowdown, mean_s, longest_s, time.process_time() - began_s)


def under_load(percent: int) -> Iterator[Figure]:
    fifo, fair = (measure(order, percent / 100) for order in (QueueOrder.FIFO, QueueOrder.FAIR))
    yield Figure(f"submit times at {percent}%: fair's slowdown, times fifo's", fair.slowdown / fifo.slowdown, most=0.75)
    yield Figure("  its longest wait, times fifo's", fair.longest_wait_s / fifo.longest_wait_s, most=1.6)


def main() -> bool:
    fifo, fair = measure(QueueOrder.FIFO), measure(QueueOrder.FAIR)
    return tell(
        [
            Figure("fifo: mean bounded slowdown", fifo.slowdown),
            Figure("fifo: percent away from the published EASY", abs(fifo.slowdown / PUBLISHED_EASY - 1) * 100, most=5),
            Figure("fifo: mean wait, s", fifo.mean_wait_s),
            Figure("fifo: longest wait, s", fifo.longest_wait_s),
            Figure("fair: mean bounded slowdown", fair.slowdown, most=48),
            Figure("fair: mean wait, s", fair.mean_wait_s),
            Figure("fair: longest wait, s", fair.longest_wait_s, most=400_000),
            Figure("fair: the replay's CPU time, s", fair.cpu_s, most=30, reached=60),
            Figure("fair: that, times fifo's", fair.cpu_s / fifo.cpu_s),
            *under_load(80),
            *under_load(70),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
