"""Makes a caller's change in the ledger, and writes it in the audit log."""

from collections.abc import Callable
from typing import Any

import structlog

from constellation.server.runtime import Runtime
from orbit_api import wire
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.proposals import Effect, Outcome
from orbit_api.net.callers import Caller
from orbit_api.primitives.checks import check_name
from orbit_api.v1 import objects_pb2

log = structlog.get_logger()


async def make(runtime: Runtime, change: Callable[[], Outcome], caller: Caller, what: str) -> objects_pb2.Outcome:
    """Makes a change, and returns its outcome once the change is durable."""
    await runtime.writable()
    before, outcome = runtime.cluster.read.index, change()
    audit(caller, [what] if is_news(outcome, before) else [])
    await runtime.durable()
    return wire.encode(outcome, objects_pb2.Outcome)


def key_in(request: Any) -> MissionKey:
    key = MissionKey(request.team or DEFAULT_TEAM, request.mission)
    check_name(key.name, "mission")
    check_name(key.team, "team")
    return key


def audit(caller: Caller, changes: list[str]) -> None:
    """Logs changes. Call it before waiting for the journal, because a change stands even if its caller hangs up."""
    if changes:
        log.info("changed", by=str(caller), changes=changes)


def is_news(outcome: Outcome, index_before: int) -> bool:
    """Whether this call changed anything. A retry returns the first attempt's outcome, with its older index."""
    return outcome.index > index_before and outcome.effect not in (Effect.UNCHANGED, Effect.REFUSED)
