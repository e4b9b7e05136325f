"""One pass over the work that waits in a fleet, which moves what fits elsewhere now.

The plane only suggests targets. Each target checks the selector, quota, room and its own queue itself.
"""

from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple, Protocol

from orbit_api.client.moves.handover import Site, begin, finish
from orbit_api.model.hints import Answer, Hint, Question
from orbit_api.model.keys import MissionKey
from orbit_api.model.moves import Movable, Opening, Taken, TargetAnswer
from orbit_api.model.proposals import Refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Handover
from orbit_api.primitives.errors import OrbitError, Unreachable
from orbit_api.rules.selectors import Selector

_TARGETS_TRIED = 4


class Fleet(Protocol):
    """What a pass needs beside its sources. Each method may raise OrbitError."""

    def hint(self, question: Question) -> Answer: ...
    def teams_over_budget(self) -> Collection[str]: ...
    def site(self, name: str, addresses: tuple[str, ...]) -> Site: ...


class MoveResult(StrEnum):
    MOVED = "moved"
    WOULD_MOVE = "would_move"
    STAYS = "stays"
    IN_DOUBT = "in_doubt"


class Move(NamedTuple):
    """What a pass did with one Mission. `reason` says why it stays, or is in doubt."""

    mission: MissionKey
    source: str
    result: MoveResult
    target: str = ""
    reason: str = ""
    reason_code: Reason = Reason.UNSPECIFIED


class Rebalancer:
    """Makes one pass. `plane_error` is why it could begin no move, if it could not."""

    def __init__(self, fleet: Fleet, *, dry_run: bool = False) -> None:
        self.plane_error: OrbitError | None = None
        self._fleet = fleet
        self._dry_run = dry_run
        self._over_budget: Collection[str] | None = None
        self._answers: dict[Question, Answer] = {}
        self._full: dict[tuple[Question, int, str], Why] = {}  # By needs, priority and target: why it has no room.
        self._silent: dict[tuple[str, ...], OrbitError] = {}

    def run(self, waiting: Mapping[Site, Collection[Movable]]) -> Iterator[Move]:
        """Open handovers come first. Then the highest priority, and within that what has waited longest."""
        listed = [(source, work) for source, works in waiting.items() for work in works]
        lost: dict[Site, Why] = {}
        for source, work in sorted(listed, key=lambda each: _rank(each[1].admitted)):
            if source in lost:
                yield _in_doubt(work, lost[source]) if work.admitted.handover else _stays(work, lost[source])
                continue
            try:
                yield self._resume(source, work) if work.admitted.handover else self._move(source, work)
            except Refused as error:
                yield _stays(work, error.refusal.why)
            except OrbitError as error:  # Only the source's get this far. A later pass finds what it has committed.
                why = Why(Reason.UNREACHABLE, str(error))
                if isinstance(error, Unreachable):
                    lost[source] = why
                yield _in_doubt(work, why)

    def _resume(self, source: Site, work: Movable) -> Move:
        if self._dry_run:
            return _move_of(work, TargetAnswer(Taken.UNKNOWN, "its handover is open", Reason.MOVING))
        return _move_of(work, finish(source, work, self._target_of, withdraw=False))

    def _move(self, source: Site, work: Movable) -> Move:
        if why := Why(work.stays_code, work.stays) or self._why_not_now(work.admitted):
            return _stays(work, why)
        question, setbacks = _question_for(work.admitted), []
        for hint in self._hints(question, work.constellation):
            place = question, work.admitted.priority, hint.constellation
            opening = self._full.get(place) or self._prepare(source, work, hint)
            if isinstance(opening, Why) or opening.objection:
                why = opening if isinstance(opening, Why) else Why(opening.objection_code, opening.objection)
                setbacks.append(why.reworded(f"{hint.constellation}: {why}"))
                if isinstance(opening, Opening) and opening.lacks_room:
                    self._full[place] = why
            elif self._dry_run:
                return Move(work.admitted.key, work.constellation, MoveResult.WOULD_MOVE, opening.constellation)
            elif (move := self._resume(source, begin(source, work, opening, hint.address))).result is MoveResult.STAYS:
                setbacks.append(Why(move.reason_code, move.reason))
            else:
                return move
        if setbacks:
            return _stays(work, setbacks[0].reworded("; ".join(map(str, setbacks))))
        return _stays(work, self._why_not_now(work.admitted) or Why(Reason.NO_ROOM, "it fits nowhere else now"))

    def _why_not_now(self, admitted: AdmittedMission) -> Why:
        """Waiting work counts towards its team's budget already, so a move adds nothing to that."""
        try:
            if self._over_budget is None and not self.plane_error:
                self._over_budget = self._fleet.teams_over_budget()
        except OrbitError as error:
            self.plane_error = error
        if self.plane_error:
            return Why(Reason.UNREACHABLE, "there is no hint")
        is_over = admitted.mission.team in (self._over_budget or ())
        return Why(Reason.OVER_BUDGET, f"team {admitted.mission.team} is over its budget") if is_over else Why()

    def _hints(self, question: Question, source: str) -> list[Hint]:
        try:
            answer = self._answers[question] = self._answers.get(question) or self._fleet.hint(question)
        except OrbitError as error:
            self.plane_error = error
            return []
        hints = (answer.hint, *answer.alternatives) if answer.hint else ()
        return [each for each in hints if each.address and each.constellation != source][:_TARGETS_TRIED]

    def _prepare(self, source: Site, work: Movable, hint: Hint) -> Opening | Why:
        """The target's word, or what is wrong. If it has no objection, it has been given the uploads."""
        try:
            target = self._site(hint.constellation, (hint.address,))
            opening = target.offer(work.admitted)
            if opening.constellation != hint.constellation:
                return Why(Reason.UNREACHABLE, f"that address is {opening.constellation}'s")
            if not opening.objection and not self._dry_run:
                target.copy_uploads(work.admitted.mission, source)
        except OrbitError as error:
            return Why(Reason.UNREACHABLE, str(error))
        return opening

    def _target_of(self, handover: Handover) -> Site:
        return self._site(handover.constellation, handover.addresses)

    def _site(self, name: str, addresses: tuple[str, ...]) -> Site:
        """One that does not answer is waited for once in a pass."""
        if error := self._silent.get(addresses):
            raise error
        try:
            return self._fleet.site(name, addresses)
        except OrbitError as error:
            self._silent[addresses] = error
            raise


def _rank(admitted: AdmittedMission) -> tuple[bool, int, float]:
    return not admitted.handover, -admitted.priority, admitted.queued_s


def _question_for(admitted: AdmittedMission) -> Question:
    mission, (labels, others) = admitted.mission, Selector.of(admitted.mission.movable_to)
    return Question.about(
        [mission], team=mission.team, selector=labels, selector_requirements=others, ignore_budget=True, movable=True
    )


def _stays(work: Movable, why: Why) -> Move:
    return Move(work.admitted.key, work.constellation, MoveResult.STAYS, reason=why.text, reason_code=why.code)


def _in_doubt(work: Movable, why: Why) -> Move:
    return Move(work.admitted.key, work.constellation, MoveResult.IN_DOUBT, reason=why.text, reason_code=why.code)


def _move_of(work: Movable, answer: TargetAnswer) -> Move:
    target = work.admitted.handover.constellation if work.admitted.handover else ""
    if answer.taken is Taken.NO:
        return _stays(work, Why(answer.reason_code, f"{target}: {answer.reason}"))
    result = MoveResult.MOVED if answer.taken is Taken.YES else MoveResult.IN_DOUBT
    return Move(work.admitted.key, work.constellation, result, target, answer.reason, answer.reason_code)
