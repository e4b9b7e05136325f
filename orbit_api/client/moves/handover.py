"""A move between two Constellations, in which the target decides. Any client can finish what another began."""

import secrets
from collections.abc import Callable
from dataclasses import replace

from orbit_api.client.connections.move_site import Site
from orbit_api.model.moves import Movable, Opening, Taken, TargetAnswer
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Handover
from orbit_api.primitives.errors import OrbitError


def handover_to(opening: Opening, address: str) -> Handover:
    return Handover(
        request_id=secrets.token_hex(16),
        constellation=opening.constellation,
        ledger_id=opening.ledger_id,
        index=opening.index,
        addresses=tuple(dict.fromkeys(filter(None, (address, *opening.standbys)))),
    )


def begin(source: Site, work: Movable, handover: Handover) -> Movable:
    """Returns the work with its open handover. Raises Refused if it has been placed or changed meanwhile."""
    source.begin(work.admitted, handover)
    return replace(work, admitted=replace(work.admitted, handover=handover))


def finish(source: Site, work: Movable, target_of: Callable[[Handover], Site], *, withdraw: bool) -> TargetAnswer:
    """Gets the target's answer to an open handover, and records it at the source.

    With `withdraw`, or if the source was restored, the target refuses the Mission unless it has already taken it.
    """
    admitted = work.admitted
    if (handover := admitted.handover) is None:
        return TargetAnswer(Taken.NO, "it is not moving", Reason.CONFLICT)
    try:
        answer = target_of(handover).take_over(work, withdraw=withdraw or admitted.may_have_moved)
    except OrbitError as error:
        answer = TargetAnswer(Taken.UNKNOWN, str(error), Reason.UNREACHABLE)
    source.end(admitted.key, handover.request_id, answer)
    return answer
