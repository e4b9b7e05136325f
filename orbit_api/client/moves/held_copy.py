"""A move to or from Kubernetes or Slurm. These clusters cannot commit a refusal, so the source alone decides.

1. The source freezes the work.
2. The target makes a copy that cannot start.
3. The source records which copy has won if it is sure that the work never started there, or else cancels the move.
4. The target releases the winning copy, and then the source replaces the original with a note.

Each end names the other, so a client that finds either end can do steps 3 and 4. Only the first client makes a copy. A
copy that is still held when the source has no winner for its handover has lost, and is deleted.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from orbit_api.client.connections.move_site import CopyNeverRan, Site
from orbit_api.model.keys import MissionKey
from orbit_api.model.moves import Movable, Taken, TargetAnswer
from orbit_api.model.proposals import Refused
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Handover, HandoverStage
from orbit_api.primitives.errors import OrbitError

SiteOf = Callable[[Handover], Site]
_LOOKS_FOR_A_COPY = 10
_REPLACED = "it has been restored or replaced since, or the move is another user's"


def hand_over(source: Site, work: Movable, target: Site, handover: Handover) -> TargetAnswer:
    """Performs all four steps. Raises Refused if the work cannot be frozen."""
    admitted, here = work.admitted, source.identity()
    handover = replace(handover, stage=HandoverStage.FROZEN, index=admitted.version)
    arrival = replace(
        handover,
        stage=HandoverStage.ARRIVING,
        constellation=here.constellation,
        ledger_id=here.ledger_id,
        addresses=here.standbys,
        queued_s=admitted.queued_s,
    )
    try:
        source.begin(admitted, handover)
    except Refused:
        _discard(admitted.key, handover, lambda _: target)
        raise
    try:
        handover, cause = replace(handover, copy=target.receive(work, arrival)), ""
    except OrbitError as error:
        cause = str(error)
    return _conclude(source, admitted.key, handover, lambda _: target, cause)


def resume(here: Site, work: Movable, site_of: SiteOf, pause: Callable[[], None], *, withdraw: bool) -> TargetAnswer:
    """Finishes an open handover from either end or, with `withdraw`, cancels the move if that is still possible.

    The client that began the move may still be making the copy, so this looks for the copy a few times, with a `pause`
    in between.
    """
    key, handover = work.admitted.key, work.admitted.handover
    if handover is None:
        return TargetAnswer(Taken.NO, "it is not moving", Reason.CONFLICT)
    if handover.is_arrival:
        return _resume_at_target(here, key, handover, site_of, withdraw=withdraw)
    if handover.stage is HandoverStage.FROZEN and not withdraw:
        handover = replace(handover, copy=_await_copy(here, key, handover, site_of, pause))
    return _conclude(here, key, handover, site_of, "its move was called off")


def _await_copy(source: Site, key: MissionKey, handover: Handover, site_of: SiteOf, pause: Callable[[], None]) -> str:
    for _ in range(_LOOKS_FOR_A_COPY):
        try:
            arrival = _handover_in(site_of(handover), key, handover.request_id)
        except OrbitError:  # The move can be cancelled without an answer from the target.
            pause()
            break
        if arrival:
            return arrival.copy
        if _handover_in(source, key, handover.request_id) != handover:
            break
        pause()
    return ""


def _resume_at_target(
    target: Site, key: MissionKey, arrival: Handover, site_of: SiteOf, *, withdraw: bool
) -> TargetAnswer:
    try:
        if (source := site_of(arrival)).identity().ledger_id != arrival.ledger_id:
            return TargetAnswer(Taken.UNKNOWN, f"{arrival.constellation}: {_REPLACED}", Reason.MOVING)
    except OrbitError as error:
        return TargetAnswer(Taken.UNKNOWN, str(error), Reason.UNREACHABLE)
    here = target.identity()
    handover = replace(
        arrival,
        stage=HandoverStage.FROZEN,
        constellation=here.constellation,
        ledger_id=here.ledger_id,
        addresses=here.standbys,
        copy="" if withdraw else arrival.copy,
    )
    return _conclude(source, key, handover, lambda _: target, "its move was called off")


def _conclude(source: Site, key: MissionKey, handover: Handover, site_of: SiteOf, cause: str) -> TargetAnswer:
    """Steps 3 and 4. `cause` says why the handover has no copy, if it has none."""
    if not (winner := source.decide(key, handover)):
        _discard(key, handover, site_of)
        why = "it started or changed while it was being moved" if handover.copy else cause
        return TargetAnswer(Taken.NO, why, Reason.CONFLICT)
    try:
        if (target := site_of(handover)).identity().ledger_id != handover.ledger_id:
            answer = TargetAnswer(Taken.UNKNOWN, _REPLACED, Reason.MOVING)
        elif target.release(key, handover.request_id, winner):
            answer = TargetAnswer(Taken.YES)
        else:
            answer = TargetAnswer(Taken.UNKNOWN, "its copy has been deleted there, and may have run", Reason.MOVING)
    except CopyNeverRan as error:
        answer = TargetAnswer(Taken.NO, str(error), Reason.CONFLICT)
    except OrbitError as error:
        answer = TargetAnswer(Taken.UNKNOWN, str(error), Reason.UNREACHABLE)
    try:
        source.end(key, handover.request_id, answer)
    except Refused as error:
        return TargetAnswer(
            Taken.UNKNOWN, f"its copy has won, and the original cannot be removed: {error}", Reason.MOVING
        )
    if answer.taken is Taken.NO:
        _discard(key, handover, site_of)
    return answer


def _discard(key: MissionKey, handover: Handover, site_of: SiteOf) -> None:
    with suppress(OrbitError):  # The copy cannot start, and the next client that finds it deletes it.
        site_of(handover).discard(key, handover.request_id)


def _handover_in(site: Site, key: MissionKey, request_id: str) -> Handover | None:
    handovers = (each.admitted.handover for each in site.movable(*key))
    return next((each for each in handovers if each and each.request_id == request_id), None)
