"""One pass over a fleet's waiting work, which moves the work that fits elsewhere now.

The plane only suggests targets. A Constellation checks the selector, quota, room and its own queue itself. Kubernetes
and Slurm cannot, so a wrong hint can make work wait in such a cluster instead.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

from orbit_api.client.connections.move_site import Site
from orbit_api.client.moves.handover import begin, finish, handover_to
from orbit_api.client.moves.held_copy import SiteOf, hand_over, resume
from orbit_api.model.features import features_of
from orbit_api.model.hints import Answer, Hint, Question
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Movable, Taken, TargetAnswer
from orbit_api.model.proposals import Refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Handover
from orbit_api.model.reports import WorkInterface
from orbit_api.primitives.errors import OrbitError, Unreachable
from orbit_api.primitives.frozen import FrozenMap
from orbit_api.rules.selectors import Selector

_TARGETS_TRIED = 4


class Fleet(Protocol):
    """What a pass needs beside its sources. Each method may raise OrbitError."""

    def hint(self, question: Question) -> Answer: ...
    def teams_over_budget(self) -> Collection[str]: ...
    def address_of(self, hint: Hint) -> str:
        """The hinted cluster's address. Empty if the cluster accepts no work."""

    def site(self, name: str, addresses: tuple[str, ...]) -> Site: ...

    def pause(self) -> None:
        """Waits briefly, to let another client finish its step."""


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


class _PassedOver(Exception):
    def __init__(self, why: Why) -> None:
        self.why = why


def finish_any(
    here: Site, work: Movable, site_of: SiteOf, pause: Callable[[], None], *, withdraw: bool
) -> TargetAnswer:
    """Finishes an open handover of either kind."""
    if work.admitted.handover and work.admitted.handover.stage:
        return resume(here, work, site_of, pause, withdraw=withdraw)
    return finish(here, work, site_of, withdraw=withdraw)


class Rebalancer:
    """Makes one pass. `plane_error` is set if a failure of the plane prevented moves from beginning.

    `unreported` has, by cluster, the work that moved to Kubernetes or Slurm too recently for a summary to show it.
    """

    def __init__(
        self,
        fleet: Fleet,
        *,
        dry_run: bool = False,
        has_default_image: bool = False,
        unreported: Mapping[str, Sequence[Mission]] = FrozenMap(),
    ) -> None:
        self.sent: list[tuple[str, Mission]] = []  # The work that this pass has moved to Kubernetes or Slurm.
        self._unreported = unreported
        self._has_default_image = has_default_image
        self.plane_error: OrbitError | None = None
        self._fleet = fleet
        self._dry_run = dry_run
        self._over_budget: Collection[str] | None = None
        self._answers: dict[Question, Answer] = {}
        # Why a target has no room, by (question, priority, target).
        self._full: dict[tuple[Question, int, str], Why] = {}
        self._silent: dict[tuple[str, ...], OrbitError] = {}

    def run(self, waiting: Mapping[Site, Collection[Movable]]) -> Iterator[Move]:
        """Handles open handovers first, then work by highest priority, then by longest wait."""
        listed = [(source, work) for source, works in waiting.items() for work in works]
        leaving = {e.request_id for _, work in listed if (e := work.admitted.handover) and not e.is_arrival}
        listed = [each for each in listed if not _is_arriving_by(each[1], leaving)]
        lost: dict[Site, Why] = {}
        for source, work in sorted(listed, key=lambda each: _rank(each[1].admitted)):
            if source in lost:
                yield _in_doubt(work, lost[source]) if work.admitted.handover else _stays(work, lost[source])
                continue
            try:
                yield self._resume(source, work) if work.admitted.handover else self._move(source, work)
            except Refused as error:
                yield _stays(work, error.refusal.why)
            # Only the source's errors get here. A later pass finds what the source committed.
            except OrbitError as error:
                why = Why(Reason.UNREACHABLE, str(error))
                if isinstance(error, Unreachable):
                    lost[source] = why
                yield _in_doubt(work, why)

    def _resume(self, here: Site, work: Movable) -> Move:
        answer = TargetAnswer(Taken.UNKNOWN, "its handover is open", Reason.MOVING)
        if not self._dry_run:
            answer = finish_any(here, work, self._other_end, self._fleet.pause, withdraw=False)
        return _move_of(work, work.admitted.handover, answer)

    def _move(self, source: Site, work: Movable) -> Move:
        if why := Why(work.stays_code, work.stays) or self._why_not_now(work.admitted):
            return _stays(work, why)
        setbacks = []
        for hint in self._hints(self._question_for(work), work.constellation):
            try:
                move = self._move_to(source, work, hint)
            except _PassedOver as passed:
                move = _stays(work, passed.why.reworded(f"{hint.constellation}: {passed.why}"))
            if move.result is not MoveResult.STAYS:
                return move
            setbacks.append(Why(move.reason_code, move.reason))
        if setbacks:
            return _stays(work, setbacks[0].reworded("; ".join(map(str, setbacks))))
        return _stays(work, self._why_not_now(work.admitted) or Why(Reason.NO_ROOM, "it fits nowhere else now"))

    def _move_to(self, source: Site, work: Movable, hint: Hint) -> Move:
        target, handover = self._prepare(source, work, hint)
        if self._dry_run:
            return Move(work.admitted.key, work.constellation, MoveResult.WOULD_MOVE, handover.constellation)
        if not (source.kind or target.kind):
            return self._resume(source, begin(source, work, handover))
        answer = hand_over(source, work, target, handover)
        if target.kind and answer.taken is not Taken.NO:
            self.sent.append((hint.constellation, work.admitted.mission))
        return _move_of(work, handover, answer)

    def _question_for(self, work: Movable, *beside: Mission) -> Question:
        mission, (labels, others) = work.admitted.mission, Selector.of(work.admitted.mission.movable_to)
        return Question.about(
            [*beside, mission],
            team=mission.team,
            selector=labels,
            selector_requirements=others,
            ignore_budget=True,
            movable=True,
            uses=features_of([mission], has_default_image=self._has_default_image and work.is_own),
        )

    def _why_not_now(self, admitted: AdmittedMission) -> Why:
        """Why no move may begin: the plane failed, or the team is over budget. A move itself adds no consumption."""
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
        return [each for each in hints if each.constellation != source][:_TARGETS_TRIED]

    def _prepare(self, source: Site, work: Movable, hint: Hint) -> tuple[Site, Handover]:
        """Checks that the target would take the work, and sends it the uploads. Raises _PassedOver."""
        mission = work.admitted.mission
        place = self._question_for(work), work.admitted.priority, hint.constellation
        if why := self._full.get(place):
            raise _PassedOver(why)
        try:
            if not (address := self._fleet.address_of(hint)):
                raise _PassedOver(Why(Reason.UNREACHABLE, "it takes no work from Orbit"))
            target = self._site(hint.constellation, (address,))
            if why := _why_not_there(source, work, target) or (self._why_taken(work, hint) if target.kind else Why()):
                raise _PassedOver(why)
            if (opening := target.offer(work)).constellation != hint.constellation and not target.kind:
                raise _PassedOver(Why(Reason.UNREACHABLE, f"that address is {opening.constellation}'s"))
            if why := Why(opening.objection_code, opening.objection):
                self._full |= {place: why} if opening.lacks_room else {}
                raise _PassedOver(why)
            handover = handover_to(opening, "" if target.kind else address)
            for digest in () if self._dry_run else mission.uploads:
                with source.upload(mission, digest) as upload:
                    target.stage(mission, upload, handover.request_id)
        except OrbitError as error:
            raise _PassedOver(Why(Reason.UNREACHABLE, str(error))) from None
        return target, handover

    def _why_taken(self, work: Movable, hint: Hint) -> Why:
        """Why the hinted room is taken, if it is. The hint's summary does not show work that has moved there since."""
        name = hint.constellation
        since = [*self._unreported.get(name, ()), *(each for target, each in self.sent if target == name)]
        if since and all(each.constellation != name for each in self._hints(self._question_for(work, *since), "")):
            return Why(Reason.NO_ROOM, "its free room is needed by work that has just moved there")
        return Why()

    def _other_end(self, handover: Handover) -> Site:
        return self._site(handover.constellation, handover.addresses)

    def _site(self, name: str, addresses: tuple[str, ...]) -> Site:
        """The Site at these addresses. A pass waits only once for a cluster that does not answer."""
        if error := self._silent.get(addresses):
            raise error
        try:
            return self._fleet.site(name, addresses)
        except OrbitError as error:
            self._silent[addresses] = error
            raise


def _rank(admitted: AdmittedMission) -> tuple[bool, int, float]:
    return not admitted.handover, -admitted.priority, admitted.queued_s


def _is_arriving_by(work: Movable, request_ids: Collection[str]) -> bool:
    return bool((each := work.admitted.handover) and each.is_arrival and each.request_id in request_ids)


def _why_not_there(source: Site, work: Movable, target: Site) -> Why:
    """Why the work may not move to this kind of cluster.

    A move must not give another user's work the mover's rights.
    """
    mission, is_beyond_constellations = work.admitted.mission, source.kind or target.kind
    is_between_kubernetes = source.kind is target.kind is WorkInterface.KUBERNETES
    causes = {
        work.why_only_kubernetes: work.why_only_kubernetes and not is_between_kubernetes,
        "a service moves only between Constellations": is_beyond_constellations and not mission.is_job,
        "its deadline would start again": is_beyond_constellations and mission.deadline_s,
        "it would run under your account there, and you did not submit it from here": (
            target.kind is WorkInterface.SLURM and not work.is_own
        ),
        "it would have your rights there, for its files, Secrets or manifest, and you did not submit it from here": (
            is_beyond_constellations and not work.is_own and not work.is_plain
        ),
        "it has a priority, and you did not submit it from here": (
            is_beyond_constellations and not work.is_own and (mission.priority or mission.priority_class)
        ),
    }
    return next((Why(Reason.NOT_MOVABLE, cause) for cause, holds in causes.items() if holds), Why())


def _stays(work: Movable, why: Why) -> Move:
    return Move(work.admitted.key, work.constellation, MoveResult.STAYS, reason=why.text, reason_code=why.code)


def _in_doubt(work: Movable, why: Why) -> Move:
    return Move(work.admitted.key, work.constellation, MoveResult.IN_DOUBT, reason=why.text, reason_code=why.code)


def _move_of(work: Movable, handover: Handover | None, answer: TargetAnswer) -> Move:
    source, target = work.constellation, handover.constellation if handover else ""
    if handover and handover.is_arrival:
        source, target = target, source
    if answer.taken is Taken.NO:
        return Move(work.admitted.key, source, MoveResult.STAYS, "", f"{target}: {answer.reason}", answer.reason_code)
    result = MoveResult.MOVED if answer.taken is Taken.YES else MoveResult.IN_DOUBT
    return Move(work.admitted.key, source, result, target, answer.reason, answer.reason_code)
