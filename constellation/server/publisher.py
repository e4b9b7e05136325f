"""Publishes a Constellation's ledger to its planes: one set of reports, and a Reporter for each plane."""

from collections.abc import Awaitable, Callable, Sequence

from constellation.core.cluster import Cluster
from constellation.core.ledger.commits import Changes
from orbit_api.model.records import Standing
from orbit_api.reporting.encoder import ReportEncoder
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.reporter import Dial, Reporter
from orbit_api.v1.fleet_pb2 import RegisterRequest


class Publisher:
    def __init__(
        self,
        cluster: Cluster,
        durable: Callable[[], Awaitable[None]],
        identity: Callable[[], Identity],
        planes: Sequence[str],
        dial: Dial,
        period_s: float,
        max_unready_percent: int,
        kept_labels: Sequence[str] = (),
    ) -> None:
        self._durable = durable
        self._identity = identity
        self._source = cluster.read.inventories(max_unready_percent)
        self._encoder = ReportEncoder(kept_labels)
        self.reporters = [Reporter(address, dial, self.latest, period_s) for address in dict.fromkeys(planes)]
        cluster.follow(self._observe)

    async def latest(self) -> RegisterRequest:
        async with self._encoder.lock:
            inventory = self._source.take()
            await self._durable()
            return await self._encoder.write(inventory, self._identity())

    def _observe(self, changes: Changes) -> None:
        """Reports at once when the standing changes, or when there are more intents than a summary can hold."""
        if self._source.is_crowded or any(isinstance(each.record, Standing) for each in changes.others):
            for reporter in self.reporters:
                reporter.hurry()
