"""Renews the lease from a thread, because loading a large ledger holds the event loop for longer than a lease."""

import asyncio
import threading
import time
from contextlib import suppress

from constellation.journal.errors import JournalSilent
from constellation.journal.etcd.election import Election

_RENEW_EVERY_S = 0.5
_STUCK_AFTER_S = 180.0  # An event loop that is blocked this long has hung, and another process should lead.


async def keep_lease(election: Election) -> None:
    stop, loop_ran_s = threading.Event(), time.monotonic()

    def renew() -> None:
        while not stop.is_set():
            if time.monotonic() - loop_ran_s < _STUCK_AFTER_S:
                with suppress(JournalSilent):
                    election.keep_alive()
            stop.wait(_RENEW_EVERY_S)

    renewing = asyncio.ensure_future(asyncio.to_thread(renew))
    try:
        while not renewing.done():
            loop_ran_s = time.monotonic()
            await asyncio.wait([renewing], timeout=_RENEW_EVERY_S)
        renewing.result()
    finally:
        stop.set()
