"""The changes that move a waiting Mission from one ledger to another.

The source does not place the Mission during a move, and one side decides the outcome, once. Between two Constellations
the target decides. If the other side is Kubernetes or Slurm, the source decides.
"""

import itertools
from dataclasses import dataclass, replace

from constellation.core.changes.disruptions import Disruptions
from constellation.core.changes.lookup import check_not_moving, existing_mission
from constellation.core.changes.missions import PutMission
from constellation.core.changes.replicas import requeued
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State
from orbit_api.model.keys import MissionKey
from orbit_api.model.moves import Taken, TargetAnswer
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import Handover, HandoverStage, MovedMission
from orbit_api.primitives import limits

_LONGEST_CARRIED_S = 30 * 86400.0  # A cap, because the waiting time is reported by the client.
_MOST_OVERTAKEN = 20_000


def why_stays(state: State, admitted: StoredMission) -> Why:
    """Returns why the Mission cannot move now, or an empty Why if it can."""
    mission, key = admitted.mission, admitted.key
    if admitted.handover and admitted.handover.is_arrival:
        return Why(Reason.MOVING, f"it is {admitted.handover}")
    if not admitted.may_move:
        return Why(Reason.NOT_MOVABLE, "it has been placed" if mission.movable else "it is not movable")
    if admitted.stop_reason or admitted.pruned or not all(each.pending for each in state.records_of(key).values()):
        return Why(Reason.CANCELLED, "some or all of it was cancelled")
    if mission.held or admitted.may_have_moved:
        return Why(Reason.HELD, "it is held")
    if mission.dependencies or key in state.dependents:
        return Why(Reason.NOT_MOVABLE, "a chain stays in one Constellation")
    if mission.schedule or admitted.scheduled_by:
        return Why(Reason.NOT_MOVABLE, "a schedule and its runs stay in one Constellation")
    if any(each.per_node or each.node_name for each in mission.modules):
        return Why(Reason.NOT_MOVABLE, "it is tied to this Constellation's nodes")
    if not any(each.replicas for each in mission.modules):
        return Why(Reason.NOT_MOVABLE, "it is scaled to 0")
    if any(Disruptions(state).covering(key, each) for each in mission.modules):
        return Why(Reason.NOT_MOVABLE, "it has a DisruptionBudget here")
    return Why(Reason.NOT_MOVABLE, "it has an Autoscaler here") if state.autoscalers_of(key) else Why()


@dataclass(frozen=True, slots=True)
class BeginHandover:
    key: MissionKey
    version: int
    handover: Handover

    def decide(self, state: State, index: int) -> Decision:
        admitted = existing_mission(state, self.key, self.version)
        if admitted.handover and admitted.handover.request_id == self.handover.request_id:
            return UNCHANGED
        check_not_moving(admitted)
        if why := why_stays(state, admitted):
            raise refused(Cause.CONFLICT, why.text, why.code)
        if self.handover.stage not in (HandoverStage.UNSPECIFIED, HandoverStage.FROZEN):
            raise refused(Cause.CONFLICT, f"a handover cannot begin as {self.handover.stage}")
        return Decision(Effect.CHANGED, requeued(state, admitted.but(handover=replace(self.handover, doubt=""))))


@dataclass(frozen=True, slots=True)
class DecideHandover:
    """Declares `copy` the winner or, if `copy` is empty, calls the move off.

    A source restored from a backup may have decided before, so it always calls the move off.
    """

    key: MissionKey
    request_id: str
    copy: str

    def decide(self, state: State, index: int) -> Decision:
        admitted = state.missions.get(self.key)
        handover = _open_handover(admitted, self.request_id)
        if not admitted or not handover or handover.stage is not HandoverStage.FROZEN:
            return UNCHANGED
        won = replace(handover, stage=HandoverStage.WON, copy=self.copy)
        may_win = self.copy and not admitted.may_have_moved
        return Decision(Effect.CHANGED, requeued(state, admitted.but(handover=won if may_win else None)))


@dataclass(frozen=True, slots=True)
class Receive:
    """Admits a Mission from another cluster, with its placements or else as a copy that cannot start yet.

    The Mission takes the place in the queue that it would have had if it had been submitted at `queued_s`.
    """

    change: PutMission
    source: str
    handover_id: str
    queued_s: float
    arrival: Handover | None = None

    def decide(self, state: State, index: int) -> Decision:
        queued_s = min(max(self.queued_s or state.now_s, state.now_s - _LONGEST_CARRIED_S), state.now_s)
        batch = _batch_at(state, queued_s) if self.arrival else 0
        arrival = self.arrival and replace(self.arrival, copy=str(index))

        def carried(record: object) -> object:
            if isinstance(record, StoredMission):
                return record.but(
                    moved_from=self.source, handover_id=self.handover_id, queued_s=queued_s, handover=arrival
                )
            if isinstance(record, StoredCapsule):
                return record.but(queued_s=queued_s, batch=batch or record.batch)
            return record

        writes = [Write(carried(each.record)) for each in self.change.decide(state, index).writes]
        note = state.moved.get(self.change.mission.key)
        return Decision(Effect.CREATED, [Write(note, deleted=True), *writes] if note else writes)


def _batch_at(state: State, time_s: float) -> int:
    """Returns a batch number just ahead of the work queued after `time_s`, or 0 if there is no such work."""
    batch = 0
    for admitted in itertools.islice(reversed(state.missions.values()), _MOST_OVERTAKEN):
        first = next(iter(state.records_of(admitted.key).values()), None)
        if first and not admitted.moved_from:
            if first.queued_s <= time_s:
                break
            batch = max(first.batch - 1, 1)
    return batch


@dataclass(frozen=True, slots=True)
class EndArrival:
    """Lets the winning `copy` start or, if `copy` is empty, deletes the copy that lost."""

    key: MissionKey
    request_id: str
    copy: str

    def decide(self, state: State, index: int) -> Decision:
        admitted = state.missions.get(self.key)
        arrival = _open_handover(admitted, self.request_id)
        if admitted and arrival and arrival.is_arrival and self.copy in ("", arrival.copy):
            if self.copy or admitted.may_have_moved:  # A restored copy may have won since, and stays held for a person.
                return Decision(Effect.CHANGED, requeued(state, admitted.but(handover=None)))
            return Decision(Effect.DELETED, _removal(state, admitted))
        is_released = admitted and admitted.handover_id == self.request_id and not arrival
        if self.copy and not (is_released or self.key in state.moved):
            raise refused(Cause.NOT_FOUND, "its copy is not there")
        return UNCHANGED


@dataclass(frozen=True, slots=True)
class EndHandover:
    """Applies the target's answer. A rejected Mission keeps its place in the queue, and a moved one leaves a note."""

    key: MissionKey
    request_id: str
    answer: TargetAnswer

    def decide(self, state: State, index: int) -> Decision:
        admitted = state.missions.get(self.key)
        if not admitted or not (handover := _open_handover(admitted, self.request_id)) or handover.is_arrival:
            return UNCHANGED
        if self.answer.taken is Taken.NO:
            return Decision(Effect.CHANGED, requeued(state, admitted.but(handover=None)))
        if self.answer.taken is Taken.UNKNOWN:
            doubted = replace(handover, doubt=self.answer.reason[: limits.REASON_LENGTH] or "no reason was given")
            changed = Decision(Effect.CHANGED, requeued(state, admitted.but(handover=doubted)))
            return UNCHANGED if doubted == handover else changed
        note = MovedMission(
            team=self.key.team,
            name=self.key.name,
            constellation=handover.constellation,
            addresses=handover.addresses,
            moved_s=state.now_s,
        )
        return Decision(Effect.DELETED, [*_removal(state, admitted), Write(note)])


@dataclass(frozen=True, slots=True)
class ForgetMove:
    key: MissionKey

    def decide(self, state: State, index: int) -> Decision:
        note = state.moved.get(self.key)
        return Decision(Effect.DELETED, [Write(note, deleted=True)]) if note else UNCHANGED


def _open_handover(admitted: StoredMission | None, request_id: str) -> Handover | None:
    return admitted.handover if admitted and admitted.handover and admitted.handover.request_id == request_id else None


def _removal(state: State, admitted: StoredMission) -> list[Write]:
    return [Write(each, deleted=True) for each in (*state.records_of(admitted.key).values(), admitted)]
