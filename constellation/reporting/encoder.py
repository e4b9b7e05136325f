"""Turns a census into numbered reports. A Constellation and a Kubernetes cluster's reporter both go through it."""

import asyncio
import itertools

from constellation.reporting.inventory import Census, Identity
from constellation.reporting.reporter import Reports
from constellation.reporting.shape_cache import Survey
from constellation.reporting.summary import consumption_of, summarise
from orbit_api import wire
from orbit_api.v1 import fleet_pb2


class ReportWriter:
    """Hold `lock` from taking the census until `write` returns, so that a higher number is a later state."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self._survey = Survey()
        self._sequence = itertools.count(1)
        self._last: tuple[tuple[Census, Identity], Reports] | None = None

    async def write(self, census: Census, identity: Identity) -> Reports:
        if self._last is None or self._last[0] != (census, identity):
            self._last = (census, identity), await asyncio.to_thread(_reports, census, identity, self._survey)
        summary, consumption = fleet_pb2.RegisterRequest(), fleet_pb2.RecordConsumptionRequest()
        summary.CopyFrom(self._last[1].summary)
        consumption.CopyFrom(self._last[1].consumption)
        summary.summary.sequence = consumption.sequence = next(self._sequence)
        return Reports(summary, consumption)


def _reports(census: Census, identity: Identity, survey: Survey) -> Reports:
    longest_sequence = 2**64 - 1  # So that numbering it later cannot push it past its size.
    summary = wire.encode(summarise(census, identity, longest_sequence, survey), fleet_pb2.Summary)
    consumption = wire.encode(consumption_of(census, identity, longest_sequence), fleet_pb2.RecordConsumptionRequest)
    return Reports(fleet_pb2.RegisterRequest(summary=summary), consumption)
