"""The `orbit` command with one fault put in: python planted.py FAULT ARGUMENT..."""

import asyncio
import itertools
import sys
import time

from constellation.core.cluster import Cluster
from constellation.core.ledger import ledger
from constellation.core.queries.reads import Reads
from constellation.journal.sqlite import SqliteJournal
from constellation.server.rpc import constellation as service
from constellation.server.runtime import Runtime
from orbit_cli.main import main


def stale_read():
    take, cache = Reads.listing, {}

    def cached(read, selection):
        return cache.setdefault((selection, read.now_s // 0.2), take(read, selection))

    Reads.listing = cached


def lost_write():
    apply, calls = Cluster.apply_in_parts, itertools.count(1)
    Cluster.apply_in_parts = lambda self, *sent: apply(self if next(calls) % 7 else self.prepare_fork()(), *sent)


def reply_before_the_journal():
    append = SqliteJournal.append

    async def at_once(*_):
        pass

    Runtime.durable = at_once
    SqliteJournal.append = lambda self, entries: time.sleep(0.3) or append(self, entries)


def quota_checked_apart_from_its_charge():
    apply, check = service.ConstellationService.Apply, ledger.check_quota

    async def in_two_steps(self, request, caller):
        ledger.check_quota = check
        (outcome,) = self._cluster.prepare_fork()().apply(await self._proposals(request.proposals, caller))
        if not outcome.refusal:
            await asyncio.sleep(0.05)
            ledger.check_quota = lambda *_: None
        return await apply(self, request, caller)

    service.ConstellationService.Apply = in_two_steps


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
