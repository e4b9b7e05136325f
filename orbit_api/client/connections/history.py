"""The client of one Constellation's history and accounting."""

from orbit_api import wire
from orbit_api.client.connections.leader import LeaderFinder
from orbit_api.model.history import EndedRun, HistoryFilter, UsageTotal
from orbit_api.v1 import history_pb2 as pb


class HistoryClient:
    """Available as `ConstellationClient.history`."""

    def __init__(self, finder: LeaderFinder) -> None:
        self._finder = finder

    def runs(self, wanted: HistoryFilter | None = None) -> list[EndedRun]:
        """The ended runs that match the filter, earliest first."""
        request = pb.ListRunsRequest(filter=wire.encode(wanted or HistoryFilter(), pb.HistoryFilter))
        return self._finder.collect("ListRuns", request, "runs", EndedRun, is_long=True)[::-1]

    def totals(self, wanted: HistoryFilter | None = None) -> list[UsageTotal]:
        """The usage total of each user in each team. Running work counts for its time so far."""
        request = pb.AccountRequest(filter=wire.encode(wanted or HistoryFilter(), pb.HistoryFilter))
        return self._finder.collect("Account", request, "totals", UsageTotal, is_long=True)
