"""Turns an inventory into numbered reports, whichever source filled it."""

import asyncio
import itertools
from collections.abc import Sequence

from orbit_api import wire
from orbit_api.reporting.inventory import Identity, Inventory
from orbit_api.reporting.shape_cache import ShapeCache
from orbit_api.reporting.summary import consumption_of, summarise
from orbit_api.v1 import fleet_pb2
from orbit_api.v1.fleet_pb2 import RegisterRequest


class ReportEncoder:
    """Hold `lock` from taking the inventory until `write` returns, so that a higher number is a later state."""

    def __init__(self, kept_labels: Sequence[str]) -> None:
        self.lock = asyncio.Lock()
        self._cache = ShapeCache(kept_labels)
        self._sequence = itertools.count(1)
        self._last: tuple[tuple[Inventory, Identity], RegisterRequest] | None = None

    async def write(self, inventory: Inventory, identity: Identity) -> RegisterRequest:
        if self._last is None or self._last[0] != (inventory, identity):
            self._last = (inventory, identity), await asyncio.to_thread(_report, inventory, identity, self._cache)
        report = RegisterRequest()
        report.CopyFrom(self._last[1])
        report.summary.sequence = report.consumption.sequence = next(self._sequence)
        if report.summary.retired:
            report.ClearField("consumption")
        return report


def _report(inventory: Inventory, identity: Identity, cache: ShapeCache) -> RegisterRequest:
    longest_sequence = 2**64 - 1  # So that setting the real number later cannot push the summary past its size limit.
    summary = wire.encode(summarise(inventory, identity, longest_sequence, cache), fleet_pb2.Summary)
    consumption = wire.encode(consumption_of(inventory, identity, longest_sequence), fleet_pb2.RecordConsumptionRequest)
    return RegisterRequest(summary=summary, consumption=consumption)
