"""Starts a Constellation: recovers, loads its nodes, and only then listens. On etcd, it leads or stands by in turn."""

import asyncio
import gc
import hashlib
import secrets
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, aclosing, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from constellation.core.ledger.identity import WentBack
from constellation.core.ledger.ledger import Ledger
from constellation.files.bucket_store import BucketStore
from constellation.files.store import FileStore
from constellation.journal.bulk_load import bulk_load
from constellation.journal.errors import Deposed, JournalSilent
from constellation.journal.history.archive import Archive, FolderArchive
from constellation.journal.interface import Journal
from constellation.journal.opening import open_etcd, restore_in_place
from constellation.journal.sqlite import SqliteJournal
from constellation.server.access import (
    AGENT_RULES,
    CAPSULE_RULES,
    ENROLMENT_RULES,
    HISTORY_RULES,
    JOB_RULES,
    MOVE_RULES,
    RULES,
    SERVICE_RULES,
    local_caller,
)
from constellation.server.job_access import job_caller, open_to_jobs
from constellation.server.leader_term import LeaderTerm, Succession
from constellation.server.metrics import Activity, cluster_gauges
from constellation.server.rpc import agents, capsules, constellation, history, jobs, moves, services
from constellation.server.runtime import ClockJumped
from constellation.server.settings import Settings, bucket_for, files_dir_for, usual_data_dir
from constellation.server.standby import Standby
from orbit_api.model.node import Node
from orbit_api.net.callers import Caller, Role
from orbit_api.net.channel import open_async_channel
from orbit_api.net.grpc_server import Listener, LocalAccess, check_listen, first_failure, stop_signals
from orbit_api.net.metrics import Gauge, Metric
from orbit_api.primitives.address import host_of
from orbit_api.primitives.errors import InvalidInput, NotLeader
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.reporter import plane_gauges
from orbit_api.v1 import enrolment_pb2

if TYPE_CHECKING:
    from constellation.journal.etcd.journal import EtcdJournal
    from constellation.server.enrolment.service import EnrolmentService

_CAMPAIGN_EVERY_S = 0.25
_AWAIT_ETCD_S = 30.0
_SWITCH_S = 0.001  # The journal's thread waits up to this long for the GIL, several times in each write.

log = structlog.get_logger()


async def serve(settings: Settings) -> None:
    """Serves until SIGTERM or Ctrl-C. Raises OrbitError if it cannot start, or if the journal fails."""
    for address in filter(None, (settings.listen, settings.http, settings.local_listen, settings.enrol_listen)):
        check_listen(address, protected=settings.insecure or settings.has_tls)
    if settings.certs:
        from orbit_api.net.tls.identity import check_own

        check_own(settings.certs, Role.CONSTELLATION, settings.name)
    local = (
        LocalAccess(local_caller, settings.allowed_groups, settings.local_listen) if settings.knows_accounts else None
    )
    sys.setswitchinterval(_SWITCH_S)
    with stop_signals() as stop, ExitStack() as stack:
        journal, ledger = None, Ledger()
        if settings.data_dir:
            journal = stack.enter_context(closing(SqliteJournal(settings.data_dir, settings.name)))
            ledger = journal.load()
            log.info("opened the journal", data_dir=str(settings.data_dir), index=ledger.index)
        elif not settings.etcd:
            log.warning("--no-journal: state will not outlive this process")
        enrolment = await _open_own_ca(settings, stack) if settings.has_own_ca else None
        settings = replace(settings, certs=enrolment.ca.certs) if enrolment else settings
        try:
            async with asyncio.TaskGroup() as group:
                async with (
                    aclosing(Listener(settings.listen, settings.certs, settings.name, local)) as listener,
                    AsyncExitStack() as web,
                ):
                    process = _Process(settings, listener, stack, enrolment)
                    if enrolment:
                        await enrolment.open_port(web, listener.address, process.nodes)
                        web.callback(group.create_task(enrolment.keep_up()).cancel)
                    if settings.http:
                        await process.serve_http(web)
                    work = group.create_task(process.take_turns() if settings.etcd else process.lead(ledger, journal))
                    await stop.wait()
                work.cancel()
        except ExceptionGroup as failures:
            raise first_failure(failures) from None
    log.info("stopped")


async def _open_own_ca(settings: Settings, stack: ExitStack) -> "EnrolmentService":
    """Loads or creates the CA. With etcd, it waits for etcd to answer, because the CA may already be there."""
    from constellation.journal.ca_store import FolderCaStore
    from constellation.server.enrolment.service import EnrolmentService

    if not settings.etcd:
        folder = settings.data_dir or _temporary_folder("ca", stack)
        log.info("serving with its own CA", data_dir=str(folder))
        return EnrolmentService(settings, folder, FolderCaStore(folder))
    store = open_etcd(settings.etcd, settings.etcd_certs, settings.name, "", insecure=settings.insecure).ca_store
    log.info("serving with its own CA", data_dir=str(folder := usual_data_dir(settings.name)))
    for _ in range(int(_AWAIT_ETCD_S)):
        with suppress(JournalSilent):
            return await asyncio.to_thread(EnrolmentService, settings, folder, store)
        await asyncio.sleep(1)
    return EnrolmentService(settings, folder, store)


def _file_store(settings: Settings, stack: ExitStack) -> FileStore:
    """Creates the file store. Its folder is temporary only if the ledger is not kept either."""
    if settings.files_dir or settings.data_dir or settings.etcd:
        folder = settings.files_dir or files_dir_for(settings.name, settings.data_dir)
    else:
        folder = _temporary_folder("files", stack)
    if settings.files_store:
        (bucket := bucket_for(settings.name, settings.files_store)).check()
        return BucketStore(bucket, folder.absolute(), settings.files_bytes, settings.keep_files_s)
    return FileStore(folder.absolute(), settings.files_bytes, settings.keep_files_s)


def _temporary_folder(purpose: str, stack: ExitStack) -> Path:
    """Returns the path of a temporary folder. The folder is created with its first file."""
    folder = Path(tempfile.gettempdir(), f"orbit-{purpose}-{secrets.token_hex(16)}")
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _reachable(bound: str, own_host: str) -> str:
    """Turns a bound address into one that others can dial, by replacing a wildcard host with `own_host`."""
    return bound.replace(host_of(bound), own_host) if host_of(bound) in ("0.0.0.0", "[::]") else bound


class _Process:
    def __init__(
        self, settings: Settings, listener: Listener, stack: ExitStack, enrolment: "EnrolmentService | None"
    ) -> None:
        self._enrolment = enrolment
        self._file_store = _file_store(settings, stack)
        folder = settings.data_dir / "history" if settings.data_dir else _temporary_folder("history", stack)
        self._archive: Archive = FolderArchive(folder)
        self._settings = settings
        self._listener = listener
        self._address = settings.advertise or _reachable(listener.address, socket.gethostname())
        self._page_url = ""
        self._activity = Activity()
        self._etcd: EtcdJournal | None = None
        self.term: LeaderTerm | None = None
        self._standby = Standby(
            lambda: self._etcd.election.leader if self._etcd else "", settings.timing.unready_after_s
        )
        self._succession: Succession | None = None
        self._is_listening = self._has_followed = False
        for descriptor, name, rules in (
            (constellation.SERVICE, "service", RULES),
            (agents.SERVICE, "agents", AGENT_RULES),
            (capsules.SERVICE, "capsules", CAPSULE_RULES),
            (history.SERVICE, "history", HISTORY_RULES),
            (jobs.SERVICE, "jobs", JOB_RULES),
            (moves.SERVICE, "moves", MOVE_RULES),
            (services.SERVICE, "services", SERVICE_RULES),
        ):
            listener.add(descriptor, partial(self._servicer, name), open_to_jobs(rules))
        listener.add(enrolment_pb2.DESCRIPTOR.services_by_name["Enrolment"], self._enrolment_servicer, ENROLMENT_RULES)
        listener.as_job = self._as_job

    def _as_job(self, sender: Caller, run: bytes) -> Caller:
        if not self.term:
            raise NotLeader("")
        return job_caller(self.term.cluster, sender, run)

    def _enrolment_servicer(self) -> object:
        if not self._enrolment:
            raise InvalidInput("this Constellation has no CA of its own, and so no tokens; serve it with --certs auto")
        return self._enrolment if self.term else self._standby

    def nodes(self) -> Mapping[str, Node] | None:
        return self.term.cluster.read.nodes if self.term else None

    def _servicer(self, name: str) -> object:
        return getattr(self.term, name) if self.term else self._standby

    def leads(self) -> bool:
        return self.term is not None

    async def serve_http(self, stack: AsyncExitStack) -> None:
        from constellation.server.discovery_routes import discovery_routes
        from constellation.server.page.routes import page_routes
        from orbit_api.net.http_server import HttpServer

        name = self._settings.name
        server = HttpServer(self._settings.certs, self._metrics, self.leads, name, self._listener.local_caller)
        server.app.add_routes([*discovery_routes(name, lambda: self.term), *page_routes(name, lambda: self.term)])
        scheme, _, bound = (await stack.enter_async_context(server.serving(self._settings.http))).partition("://")
        self._page_url = f"{scheme}://{_reachable(bound, host_of(self._address))}/"

    def _metrics(self) -> Iterator[Metric]:
        yield from (*self._listener.calls.metrics(), *self._activity.metrics())
        yield Gauge(
            "orbit_leading",
            "Whether this process is the writer.",
            {(self._settings.name,): self.leads()},
            ("constellation",),
        )
        if self.term:
            yield from (*cluster_gauges(self.term.cluster), *plane_gauges(self.term.publisher.reporters))

    async def lead(self, ledger: Ledger, journal: Journal | None) -> None:
        """Leads until cancelled or deposed. A journal that turns out to have gone back in time counts as restored."""
        identity, earlier = self._identity(journal), None
        while True:
            try:
                await self._serve_term(ledger, journal, identity, earlier)
            except ClockJumped as jump:
                log.warning("the clock has jumped, and the Constellation follows it", seconds=round(jump.by_s))
                earlier = self._succession
                ledger.drop_followers()
                ledger = await asyncio.to_thread(journal.load) if journal else ledger
            except WentBack as error:
                if journal is None:
                    raise
                log.warning("the journal has gone back in time, and is taken as restored", cause=str(error))
                ledger = await asyncio.to_thread(restore_in_place, journal)
                identity, earlier = self._identity(journal), None

    async def _serve_term(
        self, ledger: Ledger, journal: Journal | None, identity: Identity, earlier: Succession | None
    ) -> None:
        settings = self._settings  # No plane trusts a CA that a Constellation created for itself.
        dial = partial(
            open_async_channel, certs=settings.fleet_certs or (None if settings.has_own_ca else settings.certs)
        )

        def with_standbys() -> Identity:
            if not self._etcd:
                return identity
            return replace(identity, standbys=self._etcd.election.others, absent_standbys=self._etcd.election.absent)

        with bulk_load():
            term = LeaderTerm(
                self._settings,
                ledger,
                journal,
                with_standbys,
                dial,
                time.time,
                self._file_store,
                self._archive,
                earlier,
            )
            self._succession = term.succession
            term.service.ca_store = self._enrolment.ca.store if self._enrolment else None
            if self._settings.http:
                term.count_in(self._activity)
            term.seal_secrets()
            # A takeover must not undo changes that were made to the nodes since the first start.
            if not self._has_followed:
                self._has_followed = True
                term.declare_nodes()

        async def serve_it() -> None:
            self._standby.hand_over(term.cluster, term.runtime.now_s())
            self.term = term
            await self._listen()
            if self._etcd:
                log.info("leading", epoch=identity.epoch, index=ledger.index)

        try:
            await term.run(serve_it)
        finally:
            self.term = None

    async def take_turns(self) -> None:
        settings = self._settings
        self._etcd = journal = open_etcd(
            settings.etcd,
            settings.etcd_certs,
            settings.name,
            self._address,
            insecure=settings.insecure,
            serves_tls=bool(settings.certs),
        )
        self._archive = journal.archive
        from constellation.journal.etcd.lease import keep_lease  # It is there, now that the journal has opened.

        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(keep_lease(journal.election))
                while True:
                    await self._stand_by(journal)
                    try:
                        await self.lead(await asyncio.to_thread(journal.load), journal)
                    except Deposed as error:
                        log.warning("no longer leading", cause=str(error))
                        await asyncio.to_thread(journal.election.resign)
                    # A ledger and its followers form a reference cycle, and the next term loads a new ledger.
                    gc.collect()
        finally:
            await asyncio.to_thread(journal.election.resign)  # So that a standby need not wait for the lease.

    async def _stand_by(self, journal: "EtcdJournal") -> None:
        said = None
        while True:
            try:
                if await asyncio.to_thread(journal.try_to_lead):
                    return
                news, cause = journal.election.leader, ""
            except (JournalSilent, Deposed) as error:
                news, cause = "", str(error)
                await asyncio.to_thread(journal.election.resign)
            self._has_followed |= bool(news)
            await self._listen()
            if (news, bool(cause)) != said:
                (log.warning if cause else log.info)("standing by", leader=news, trouble=cause)
            said = news, bool(cause)
            await asyncio.sleep(_CAMPAIGN_EVERY_S)

    async def _listen(self) -> None:
        if self._is_listening:
            await self._listener.set_serving(self.leads())
            return
        await self._listener.start(serving=self.leads())
        self._is_listening = True
        if self._settings.local_listen:
            log.info("listening for local accounts", address=self._listener.local_address)
        log.info("listening", name=self._settings.name, address=self._listener.address, tls=bool(self._settings.certs))

    def _identity(self, journal: Journal | None) -> Identity:
        identity = Identity(
            name=self._settings.name, address=self._address, labels=self._settings.labels, page_url=self._page_url
        )
        if journal:
            return replace(identity, id=journal.head.id, epoch=journal.epoch)
        # Two processes cannot share a port on one machine, so a restart there gets the same id, and planes accept it at
        # once.
        place = hashlib.sha256(f"{socket.gethostname()} {self._listener.address} {self._address}".encode())
        return replace(identity, id=place.hexdigest()[:16], epoch=time.time_ns() // 1000)
