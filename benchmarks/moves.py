"""The KTH log cut into four spans and laid over itself: four Constellations, with moves and without, beside one."""

import sys
from collections.abc import Sequence

from benchmarks.figures import Figure, tell
from benchmarks.trace import DATA
from constellation.core.scheduler.queue.order import QueueOrder
from orbit_api import Node, Resources
from orbit_api.client.files.job_logs.log import LoggedJob
from orbit_api.client.files.job_logs.reader import read_job_logs
from orbit_cli.simulator.scenario import Scenario
from orbit_cli.simulator.timed.replay import Replay
from orbit_cli.simulator.timed.report import TimedResult

SPANS = 4
PROCESSORS = 100


def overlaid(jobs: Sequence[LoggedJob]) -> list[LoggedJob]:
    first_s = min(each.submit_s for each in jobs)
    span_s = (max(each.submit_s for each in jobs) - first_s + 1) / SPANS
    return [each._replace(submit_s=(each.submit_s - first_s) % span_s) for each in jobs]


def mean_wait_s(jobs: Sequence[LoggedJob], constellations: int, *, rebalances: bool = False) -> float:
    nodes = [Node(name=f"n{number}", capacity=Resources.parse({"cpu": 1})) for number in range(SPANS * PROCESSORS)]
    replay = Replay(Scenario(nodes=nodes, missions=[]), "pack", QueueOrder.FAIR, constellations, rebalances=rebalances)
    whole, _ = TimedResult({}, replay.run(jobs), {}).figures()
    if whole["not_started"]:
        raise RuntimeError(f"{whole['not_started']} jobs never started")
    return whole["mean_wait_s"] or 0.0


def main() -> bool:
    jobs = overlaid(read_job_logs(DATA / "job-logs" / "KTH-SP2.swf")[0].jobs)
    one_s, hinted_s, moved_s = mean_wait_s(jobs, 1), mean_wait_s(jobs, SPANS), mean_wait_s(jobs, SPANS, rebalances=True)
    return tell(
        [
            Figure("one of 400 CPUs: mean wait, s", one_s),
            Figure("four of 100, by hint: mean wait, s", hinted_s),
            Figure("four of 100, with moves: mean wait, s", moved_s),
            Figure("with moves, times that without", moved_s / hinted_s, most=1),
            Figure("with moves, times that of one", moved_s / one_s, most=1.2, reached=1.38),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
