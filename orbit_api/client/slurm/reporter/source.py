"""The reporter's view of one Slurm cluster. One loop polls the controller, however many planes there are."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, replace

import structlog

from orbit_api.client.slurm import queue
from orbit_api.client.slurm.connection import SlurmShell
from orbit_api.client.slurm.reporter import nodes
from orbit_api.client.slurm.reporter.inventory import inventory_of
from orbit_api.model.features import Feature
from orbit_api.model.reports import WorkInterface
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import OrbitError, Unreachable
from orbit_api.reporting.encoder import ReportEncoder
from orbit_api.reporting.standalone import StandaloneSettings, degraded_by
from orbit_api.v1.fleet_pb2 import RegisterRequest

_TIMEOUT_S = 30.0
_LEAST_PAUSE_S = 1.0
_REST_FOR_EACH_SECOND = 20  # A controller that is slow to answer is asked less often.
_LONGEST_RETRY_S = 120.0

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class SlurmSettings(StandaloneSettings):
    poll_every_s: float
    partitions: Sequence[str]
    runs_images: bool | None = None


class SlurmSource:
    def __init__(self, settings: SlurmSettings) -> None:
        self.trouble = "it has yet to hear from the controller"
        self._settings = settings
        self._shell = SlurmShell()
        self._runs_images = settings.runs_images
        self._identity = settings.identity(WorkInterface.SLURM)
        self._inventory = inventory_of((), (), settings.max_unready_percent)
        self._encoder = ReportEncoder(settings.kept_labels)

    def loops(self) -> list[Coroutine[None, None, None]]:
        return [self._poll()]

    async def latest(self) -> RegisterRequest:
        async with self._encoder.lock:
            inventory = degraded_by(self._inventory, self._settings.maintenance, self.trouble)
            return await self._encoder.write(inventory, self._identity)

    async def _poll(self) -> None:
        period_s = max(self._settings.poll_every_s, _LEAST_PAUSE_S)
        backoff = Backoff(period_s, max(_LONGEST_RETRY_S, period_s), jitter=0.2)
        is_lost = False
        while True:
            began_s = time.monotonic()
            try:
                await asyncio.to_thread(self._look)
            except Unreachable as error:
                if not is_lost:
                    log.warning("the controller is lost", cause=error.cause)
                self.trouble, is_lost = f"its view is stale: {error.cause!a:.180}", True
                await asyncio.sleep(backoff.next_s())
                continue
            if is_lost:
                log.info("the controller is back")
            self.trouble, is_lost = "", False
            backoff.reset()
            await asyncio.sleep(max(period_s, (time.monotonic() - began_s) * _REST_FOR_EACH_SECOND))

    def _look(self) -> None:
        settings, only = self._settings, set(self._settings.partitions)
        self._identity = replace(self._identity, id=self._identity.id or self._shell.cluster_id(_TIMEOUT_S))
        # Jobs are read first, so that the nodes show the room of every job that settles an intent.
        jobs = list(queue.jobs_in(self._shell.ask(queue.COMMAND, _TIMEOUT_S)))
        listed = list(nodes.nodes_in(self._shell.ask(nodes.COMMAND, _TIMEOUT_S), only, settings.node_labels))
        if only and not listed and not self._inventory.nodes:
            raise OrbitError(f"--partition: sinfo lists no node in {', '.join(settings.partitions)}")
        jobs = [each for each in jobs if not only or only.intersection(each.partitions)]
        if self._runs_images is None:
            self._runs_images = self._shell.has_apptainer(_TIMEOUT_S)
        inventory = inventory_of(listed, jobs, settings.max_unready_percent)
        images = () if self._runs_images else (Feature.IMAGES, Feature.OPTIONAL_IMAGES)
        self._inventory = replace(inventory, cannot_run=(*inventory.cannot_run, *images))
