"""The steps of one move. Each is committed in a ledger before the next, so any client can finish what another began."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol, Self

from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Movable, Opening, Taken, TargetAnswer
from orbit_api.model.proposals import Outcome, Refused
from orbit_api.model.reasons import Reason
from orbit_api.model.records import AdmittedMission, Handover
from orbit_api.primitives.errors import OrbitError


class Site(Protocol):
    """A Constellation as a source or a target: a MovesClient, or a simulated one. `moves.proto` explains each call."""

    def movable(self, team: str = "", mission: str = "") -> Sequence[Movable]: ...
    def offer(self, admitted: AdmittedMission) -> Opening: ...
    def copy_uploads(self, mission: Mission, source: Self) -> None: ...
    def begin(self, key: MissionKey, version: int, handover: Handover) -> Outcome: ...
    def take_over(self, work: Movable, *, withdraw: bool) -> TargetAnswer: ...
    def end(self, key: MissionKey, request_id: str, answer: TargetAnswer) -> None: ...


def begin(source: Site, work: Movable, opening: Opening, address: str) -> Movable:
    """Returns the work with its open handover. Raises Refused if it has been placed or changed meanwhile."""
    handover = Handover(
        request_id=secrets.token_hex(16),
        constellation=opening.constellation,
        ledger_id=opening.ledger_id,
        index=opening.index,
        addresses=tuple(dict.fromkeys(filter(None, (address, *opening.standbys)))),
    )
    if refusal := source.begin(work.admitted.key, work.admitted.version, handover).refusal:
        raise Refused(refusal)
    return replace(work, admitted=replace(work.admitted, handover=handover))


def finish(source: Site, work: Movable, target_of: Callable[[Handover], Site], *, withdraw: bool) -> TargetAnswer:
    """Gets the target's answer to an open handover, and records it at the source.

    A withdrawn Mission is refused unless the target has taken it already. So is one from a restored source.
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
