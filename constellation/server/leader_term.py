"""One process's time as the ledger's writer: a Cluster, its services, and the tasks that keep it going."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import structlog

from constellation.core.cluster import Cluster
from constellation.core.ledger.identity import LedgerIdentity, WentBack
from constellation.core.ledger.ledger import Ledger, LedgerFailed
from constellation.core.queries.provisions import as_environment, as_secret
from constellation.files.store import FileStore
from constellation.journal.errors import Deposed, JournalError
from constellation.journal.history.archive import Archive
from constellation.journal.interface import Journal, new_identity
from constellation.server.archiver import Archiver
from constellation.server.group_commit import GroupCommit
from constellation.server.metrics import Activity
from constellation.server.notices import send_notices
from constellation.server.publisher import Publisher
from constellation.server.rpc.agents import AgentsService
from constellation.server.rpc.capsules import CapsuleService
from constellation.server.rpc.constellation import ConstellationService
from constellation.server.rpc.history import HistoryService
from constellation.server.rpc.jobs import JobsService
from constellation.server.rpc.moves import MoveService
from constellation.server.rpc.services import ServicesService
from constellation.server.runtime import ClockJumped, Runtime
from constellation.server.settings import Settings
from constellation.server.stored_files import StoredFiles
from orbit_api.model.agents import LedgerPosition
from orbit_api.model.history import HistoryFilter
from orbit_api.model.proposals import Proposal, Ref
from orbit_api.model.secrets import Secret
from orbit_api.primitives.errors import InvalidInput
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.reporter import Dial

_CONFIRM_EVERY_S = 1.0  # So that an idle leader also learns that it has been deposed.

log = structlog.get_logger()


class Succession(NamedTuple):
    """What a term passes to the next when it restarts after a clock jump, so that agents see no change of leader."""

    identity: LedgerIdentity
    start: LedgerPosition


class LeaderTerm:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        journal: Journal | None,
        identity: Callable[[], Identity],
        dial: Dial,
        wall_clock: Callable[[], float],
        file_store: FileStore,
        archive: Archive,
        earlier: Succession | None = None,
    ) -> None:
        self._settings, wall_clock_s = settings, wall_clock()
        self.cluster = Cluster(
            ledger,
            identity=earlier.identity if earlier else journal.head if journal else new_identity(settings.name),
            policy=settings.policy,
            order=settings.order,
            reserve_after_s=settings.reserve_after_s,
            timing=settings.timing,
            now_s=wall_clock_s,
            has_journal=journal is not None,
        )
        self._writer = GroupCommit(self.cluster, journal) if journal else None
        self.runtime = runtime = Runtime(self.cluster, self._writer, wall_clock)
        start = LedgerPosition(
            lineage=journal.head.lineage if journal else "",
            ledger_id=self.cluster.identity.id,
            # The time is included because a journal that is restored from a snapshot repeats its epochs.
            term=f"{identity().epoch}@{wall_clock_s:.6f}",
            epoch=identity().epoch,
            index=ledger.index,
        )
        self.succession = earlier or Succession(self.cluster.identity, start)
        self._archiver = Archiver(archive, runtime, settings.keep_history_s, settings.history_bytes)
        self.history = HistoryService(runtime, self._archiver)
        self._files = StoredFiles(file_store, runtime, partial(self.history.runs, HistoryFilter()))
        self.agents = AgentsService(runtime, self.succession.start, settings, self._files)
        self.capsules = CapsuleService(runtime, self.agents, self._files)
        self.jobs = JobsService(runtime, self.agents, self._archiver)
        self.services = ServicesService(runtime)
        self.moves = MoveService(runtime, self._files, identity, settings.max_unready_percent)
        self.service = ConstellationService(
            runtime, self.agents, identity, settings.max_unready_percent, settings.keyring, self._files, self._archiver
        )
        self.publisher = Publisher(
            self.cluster,
            runtime.durable,
            identity,
            settings.planes,
            dial,
            settings.report_every_s,
            settings.max_unready_percent,
            settings.kept_labels,
        )

    def count_in(self, activity: Activity) -> None:
        self.cluster.follow(activity.observe)
        if self._writer:
            self._writer.on_write = activity.journal_commits.note

    def declare_nodes(self) -> None:
        nodes = self.cluster.read.nodes
        declared = [each for each in self._settings.declared if not (each.name in nodes and nodes[each.name].agent)]
        for node, outcome in zip(declared, self.cluster.apply(list(map(Proposal, declared))), strict=True):
            if outcome.refusal:
                raise InvalidInput(outcome.refusal.message, source=f"--nodes: {Ref.to(node)}")

    def seal_secrets(self) -> None:
        keyring, secrets = self._settings.keyring, self.cluster.read.by_team(Secret)
        self.cluster.apply(list(map(Proposal, keyring.resealed(secrets))))
        for key, environment in self.cluster.read.environments():
            if keyring.is_stale(secret := as_secret(key.team, environment)):
                self.cluster.reseal(key, as_environment(keyring.seal(keyring.unseal(secret))))
        if locked := keyring.locked(secrets):
            log.error("no --secret-key opens some Secrets, so capsules that need them cannot start", count=len(locked))

    async def run(self, on_ready: Callable[[], Awaitable[None]]) -> None:
        """Runs the term until cancelled. `on_ready` is called once the ledger so far is durable.

        Raises ClockJumped, Deposed, JournalError, LedgerFailed or WentBack.
        """
        try:
            async with asyncio.TaskGroup() as group:
                if self._writer:
                    group.create_task(self._writer.run())
                group.create_task(self.runtime.run_scheduler())
                await self.runtime.durable()
                await on_ready()
                for work in (
                    self.runtime.run_clock(),
                    self._files.sweep(),
                    self._archiver.run(),
                    send_notices(self.runtime, self._settings.notify),
                    *(reporter.run() for reporter in self.publisher.reporters),
                ):
                    group.create_task(work)
                while True:
                    await asyncio.sleep(_CONFIRM_EVERY_S)
                    await self.runtime.durable()
        except ExceptionGroup as failures:
            # The journal's own error says more than those of the tasks that were waiting for it.
            raise min(
                failures.exceptions,
                key=lambda each: not isinstance(each, JournalError | Deposed | LedgerFailed | WentBack | ClockJumped),
            ) from None
        finally:
            self.runtime.close()
            self.agents.close()
