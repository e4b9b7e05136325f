"""The client of one Constellation's history and accounting."""

from typing import Any

from orbit_api import wire
from orbit_api.client.connections.leader import LeaderFinder
from orbit_api.model.history import EndedRun, HistoryFilter, UsageTotal
from orbit_api.v1 import history_pb2 as pb

_PATIENCE_FOR_ALL_OF_IT = 10


class HistoryClient:
    """It is a ConstellationClient's `history`."""

    def __init__(self, finder: LeaderFinder, timeout_s: float) -> None:
        self._finder = finder
        self._timeout_s = timeout_s

    def runs(self, wanted: HistoryFilter | None = None) -> list[EndedRun]:
        """The earliest first."""
        request = pb.ListRunsRequest(filter=wire.encode(wanted or HistoryFilter(), pb.HistoryFilter))

        def read(stub: Any) -> list[EndedRun]:
            pages = stub.ListRuns(request, timeout=self._timeout_s * _PATIENCE_FOR_ALL_OF_IT)
            return list(wire.decode_each(EndedRun, (each for page in pages for each in page.runs), "runs"))[::-1]

        return self._finder.call(read, self._timeout_s)

    def totals(self, wanted: HistoryFilter | None = None) -> list[UsageTotal]:
        """One for each user in each team. Work that is running counts for its time so far."""
        request = pb.AccountRequest(filter=wire.encode(wanted or HistoryFilter(), pb.HistoryFilter))

        def read(stub: Any) -> list[UsageTotal]:
            pages = stub.Account(request, timeout=self._timeout_s * _PATIENCE_FOR_ALL_OF_IT)
            return list(wire.decode_each(UsageTotal, (each for page in pages for each in page.totals), "totals"))

        return self._finder.call(read, self._timeout_s)
