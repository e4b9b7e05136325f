"""The changes by which a Mission that waits leaves one ledger and enters another.

From the first to the last of them the source does not place it, and the target decides once. So it runs in one.
"""

from dataclasses import dataclass, replace

from constellation.core.changes.disruptions import Disruptions
from constellation.core.changes.lookup import check_not_moving, existing_mission
from constellation.core.changes.missions import PutMission
from constellation.core.changes.replicas import requeued
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.records import StoredMission, Write
from constellation.core.ledger.state import State
from orbit_api.model.keys import MissionKey
from orbit_api.model.moves import Taken, TargetAnswer
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import Handover, MovedMission
from orbit_api.primitives import limits


def why_stays(state: State, admitted: StoredMission) -> Why:
    """Why it cannot move now, if it cannot."""
    mission, key = admitted.mission, admitted.key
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
        return Decision(Effect.CHANGED, requeued(state, admitted.but(handover=replace(self.handover, doubt=""))))


@dataclass(frozen=True, slots=True)
class Receive:
    """Admits a Mission from another Constellation, together with its placements."""

    change: PutMission
    source: str
    handover_id: str

    def decide(self, state: State, index: int) -> Decision:
        writes = [
            Write(each.record.but(moved_from=self.source, handover_id=self.handover_id))
            if isinstance(each.record, StoredMission)
            else each
            for each in self.change.decide(state, index).writes
        ]
        return Decision(Effect.CREATED, writes)


@dataclass(frozen=True, slots=True)
class EndHandover:
    """A Mission that was not taken has its old place in the queue. One that was leaves a note."""

    key: MissionKey
    request_id: str
    answer: TargetAnswer

    def decide(self, state: State, index: int) -> Decision:
        admitted = state.missions.get(self.key)
        if not admitted or not (handover := admitted.handover) or handover.request_id != self.request_id:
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
        capsules = [Write(each, deleted=True) for each in state.records_of(self.key).values()]
        return Decision(Effect.DELETED, [*capsules, Write(admitted, deleted=True), Write(note)])


@dataclass(frozen=True, slots=True)
class ForgetMove:
    key: MissionKey

    def decide(self, state: State, index: int) -> Decision:
        note = state.moved.get(self.key)
        return Decision(Effect.DELETED, [Write(note, deleted=True)]) if note else UNCHANGED
