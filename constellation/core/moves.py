"""A Constellation's part in moving waiting work: which work may leave, and which work it accepts from others."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from msgspec import structs

from constellation.core.changes.handovers import (
    BeginHandover,
    DecideHandover,
    EndArrival,
    EndHandover,
    ForgetMove,
    Receive,
    why_stays,
)
from constellation.core.changes.missions import PutMission
from constellation.core.ledger.change import Change, Refuse
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.quota import check_quota
from constellation.core.ledger.records import Author, Write
from constellation.core.scheduler.scheduler import Scheduler
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Movable, Opening, Taken, TargetAnswer
from orbit_api.model.proposals import Cause, Effect, Outcome, Refusal, Refused, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Handover
from orbit_api.primitives.frozen import Labels

_NO_JOURNAL = Why(Reason.NOT_MOVABLE, "its Constellation has no journal, and so could forget a move")


class Moves:
    """Both sides of a move. Target methods take this cluster's `labels`, and any `objection` not in the ledger."""

    def __init__(self, ledger: Ledger, scheduler: Scheduler, identity: LedgerIdentity, *, has_journal: bool) -> None:
        self._ledger = ledger
        self._state = ledger.state
        self._scheduler = scheduler
        self._identity = identity
        self._has_journal = has_journal

    def movable(self, team: str = "", mission: str = "") -> Iterator[Movable]:
        """Yields movable Missions by priority, and then by age. The ledger may change between items."""
        state = self._state
        named = state.movable.keys() & {MissionKey(team, mission)} if team and mission else state.movable
        keys = [key for key in named if team in ("", key.team) and mission in ("", key.name)]
        for key in sorted(keys, key=lambda key: (-state.missions[key].priority, state.missions[key].created)):
            if key in state.movable and not (admitted := state.missions[key]).stop_reason:
                stays = why_stays(state, admitted) if self._has_journal else _NO_JOURNAL
                yield Movable(
                    admitted=admitted.public(),
                    constellation=self._identity.name,
                    stays=stays.text,
                    stays_code=stays.code,
                )

    def offer(self, admitted: AdmittedMission, labels: Mapping[str, str] = Labels(), objection: str = "") -> Opening:
        opening = Opening(constellation=self._identity.name, ledger_id=self._identity.id, index=self._ledger.index)
        try:
            self._placed_now(admitted, labels, objection)
        except Refused as error:
            lacks_room = error.refusal.cause is Cause.NO_ROOM
            return replace(opening, objection=str(error), objection_code=error.refusal.why.code, lacks_room=lacks_room)
        return opening

    def begin(self, key: MissionKey, version: int, handover: Handover) -> Outcome:
        if not self._has_journal:
            return self._ledger.propose(Refuse(Refusal(Cause.CONFLICT, _NO_JOURNAL.text, reason_code=_NO_JOURNAL.code)))
        return self._ledger.propose(BeginHandover(key, version, handover))

    def take_over(self, work: Movable, labels: Mapping[str, str] = Labels(), objection: str = "") -> TargetAnswer:
        """Answers a handover as its target. The first answer is committed under the request id, and then repeated."""
        admitted, handover = work.admitted, work.admitted.handover
        if handover is None or handover.stage:
            return TargetAnswer(Taken.NO, "it has no handover", Reason.CONFLICT)
        subject, receipts = f"receive Mission {admitted.key}", self._ledger.receipts
        if not (receipt := receipts.find(handover.request_id, subject)) and (
            doubt := self._why_unknown(handover, admitted.key.team)
        ):
            return TargetAnswer(Taken.UNKNOWN, doubt, Reason.MOVING)
        if receipt and receipt.subject == subject:
            refusal = receipt.outcome.refusal
        else:
            change: Change
            try:
                placed = self._placed_now(admitted, labels, objection)
                change = Receive(placed, work.constellation, handover.request_id, admitted.queued_s)
            except Refused as error:
                change = Refuse(error.refusal)
            refusal = self._ledger.propose(change, handover.request_id, subject).refusal
        return TargetAnswer(Taken.NO, refusal.message, refusal.why.code) if refusal else TargetAnswer(Taken.YES)

    def receive(self, admitted: AdmittedMission, labels: Mapping[str, str] = Labels(), objection: str = "") -> Outcome:
        """Admits a copy that cannot start yet. Its handover names the source."""
        arrival, mission = admitted.handover, admitted.mission
        if arrival is None or not arrival.is_arrival:
            return self._ledger.propose(Refuse(Refusal(Cause.CONFLICT, "its handover is not that of a copy")))
        if self.copy_in(mission.key, arrival.request_id):
            return Outcome(Effect.UNCHANGED, self._ledger.index)
        if objection := objection or self._objection_to(mission, labels):
            return self._ledger.propose(Refuse(Refusal(Cause.CONFLICT, objection)))
        change = PutMission(mission, self._ledger.index + 1, if_version=0, author=Author.of(admitted), returns=True)
        return self._ledger.propose(
            Receive(change, arrival.constellation, arrival.request_id, arrival.queued_s, arrival)
        )

    def decide(self, key: MissionKey, request_id: str, copy: str) -> Outcome:
        return self._ledger.propose(DecideHandover(key, request_id, copy))

    def copy_in(self, key: MissionKey, request_id: str) -> str:
        """Returns the handover's copy: at a source the copy that won, and at a target the copy that is arriving."""
        handover = admitted.handover if (admitted := self._state.missions.get(key)) else None
        return handover.copy if handover and handover.request_id == request_id else ""

    def end_arrival(self, key: MissionKey, request_id: str, copy: str) -> Outcome:
        return self._ledger.propose(EndArrival(key, request_id, copy))

    def end(self, key: MissionKey, request_id: str, answer: TargetAnswer) -> Outcome:
        return self._ledger.propose(EndHandover(key, request_id, answer))

    def forget(self, key: MissionKey) -> Outcome:
        return self._ledger.propose(ForgetMove(key))

    def _why_unknown(self, handover: Handover, team: str) -> str:
        """Returns why a missing receipt does not prove that the handover was never answered, or "" if it does."""
        if self._identity.name != handover.constellation:
            return f"its address is now {self._identity.name}'s"
        if self._identity.id != handover.ledger_id or self._ledger.index < handover.index:
            return "it has been restored or replaced since"
        return (
            "" if self._ledger.receipts.has_all_after(handover.index, team) else "it has dropped request ids that old"
        )

    def _placed_now(self, leaving: AdmittedMission, labels: Mapping[str, str], objection: str) -> PutMission:
        """Returns the change that would admit the Mission here, with places for its first capsules. Raises Refused."""
        mission, state = leaving.mission, self._state
        if objection := objection or self._objection_to(mission, labels):
            raise refused(Cause.CONFLICT, objection)
        change = PutMission(mission, self._ledger.index + 1, if_version=0, author=Author.of(leaving), returns=True)
        admitted, capsules = change.preview(state, self._ledger.index + 1)
        check_quota(state, [Write(admitted), *map(Write, capsules)])
        placements = self._scheduler.plan_now(admitted, capsules)
        if self._scheduler.has_unreserved_work_from(admitted.priority):
            raise refused(Cause.NO_ROOM, "other work waits there, and comes first")
        return structs.replace(change, placements=placements)

    def _objection_to(self, mission: Mission, labels: Mapping[str, str]) -> str:
        if not self._has_journal:
            return "it has no journal"
        if not mission.movable or mission.held or mission.dependencies or mission.schedule:
            return "the Mission is not one that moves"
        if not all(each.met_by(labels) for each in mission.movable_to):
            return "its labels do not match the selector"
        if mission.key in self._state.missions:
            return "that name is taken there"
        for ref in (r for module in mission.modules for p in module.all_payloads for r in (*p.env_from, *p.mounts)):
            tables = self._state.secrets if ref.secret else self._state.config_maps
            found = tables.get(mission.team, {}).get(ref.secret or ref.config_map)
            if not ref.optional and (found is None or ref.key not in ("", *found.data)):
                return f"it lacks {ref}"
        return ""
