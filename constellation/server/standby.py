"""What a process serves while another leads."""

import time
from collections.abc import Callable
from typing import NoReturn

from constellation.core.cluster import Cluster
from constellation.server.rpc.agents import report_from
from orbit_api.model.agents import NodeReport
from orbit_api.net.callers import Caller
from orbit_api.primitives import limits
from orbit_api.primitives.errors import NotLeader
from orbit_api.v1 import agents_pb2 as pb


class Standby:
    """Refuses every call but agents' reports. It keeps each node's latest report, to have usage at a takeover."""

    def __init__(self, leader: Callable[[], str], keep_s: float) -> None:
        self._leader = leader
        self._keep_s = keep_s
        self._reports: dict[str, tuple[float, NodeReport]] = {}  # The oldest first.

    async def Report(self, request: pb.ReportRequest, caller: Caller) -> pb.ReportResponse:  # noqa: N802
        report, now_s = report_from(request, caller), time.monotonic()
        # A partial report, meant for this process when it was the leader. The next report is complete.
        if report.unchanged:
            return pb.ReportResponse(standby=True)
        self._reports.pop(report.node.name, None)
        self._reports[report.node.name] = now_s, report
        oldest, (heard_s, _report) = next(iter(self._reports.items()))
        if now_s - heard_s > self._keep_s or len(self._reports) > limits.NODES:
            del self._reports[oldest]
        return pb.ReportResponse(standby=True)

    def __getattr__(self, _method: str) -> NoReturn:
        raise NotLeader(self._leader())

    def hand_over(self, cluster: Cluster, now_s: float) -> None:
        for heard_s, report in self._reports.values():
            if (age_s := time.monotonic() - heard_s) <= self._keep_s:
                cluster.recall_report(report, now_s - age_s)
        self._reports.clear()
