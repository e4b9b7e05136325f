"""Changes to policy objects, such as quotas and Secrets. None of them affects work that is already admitted."""

from collections.abc import Mapping
from dataclasses import dataclass

from constellation.core.changes.bounds import check_room, check_team
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.records import Write
from constellation.core.ledger.state import TEAM_TABLES, State
from orbit_api.model.downtime import Downtime
from orbit_api.model.policy import FairShare, LimitRange, PriorityClass, Quota
from orbit_api.model.proposals import Cause, Effect, Kind, Ref, refused
from orbit_api.model.records import Standing
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.services import DisruptionBudget
from orbit_api.primitives import limits

PolicyObject = (
    Quota | LimitRange | PriorityClass | Autoscaler | FairShare | Secret | ConfigMap | DisruptionBudget | Downtime
)
_TYPES = {Kind(each.__name__): each for each in TEAM_TABLES}


@dataclass(frozen=True, slots=True)
class PutPolicy:
    policy: PolicyObject

    def decide(self, state: State, index: int) -> Decision:
        before = _find(state, ref := Ref.to(self.policy))
        if before == self.policy:
            return UNCHANGED
        if isinstance(self.policy, FairShare) and not before and (rival := state.fair_shares.get(ref.team)):
            raise refused(Cause.CONFLICT, f"team {ref.team} already has FairShare {rival.name}, and may have only one")
        check_room(len(_of_its_kind(state, ref)), not before, limits.POLICIES, f"of kind {ref.kind} in a team")
        if isinstance(self.policy, Downtime):
            _check_downtime(state, self.policy)
        elif ref.kind is not Kind.PRIORITY_CLASS:
            check_team(state.fair_shares if ref.kind is Kind.FAIR_SHARE else _by_team(state, ref.kind), ref.team)
        if isinstance(self.policy, PriorityClass) and self.policy.global_default:
            for other in state.priority_classes.values():
                if other.global_default and other is not before:
                    raise refused(Cause.CONFLICT, f"PriorityClass {other.name} is already the default")
        if isinstance(self.policy, Autoscaler):
            _check_unrivalled(state, self.policy)
        return Decision(Effect.CHANGED if before else Effect.CREATED, [Write(self.policy)])


@dataclass(frozen=True, slots=True)
class DeletePolicy:
    ref: Ref

    def decide(self, state: State, index: int) -> Decision:
        if policy := _find(state, self.ref):
            return Decision(Effect.DELETED, [Write(policy, deleted=True)])
        raise refused(Cause.NOT_FOUND, f"there is no {self.ref}")


@dataclass(frozen=True, slots=True)
class SetStanding:
    standing: Standing

    def decide(self, state: State, index: int) -> Decision:
        return UNCHANGED if self.standing == state.standing else Decision(Effect.CHANGED, [Write(self.standing)])


def _check_downtime(state: State, downtime: Downtime) -> None:
    check_room(len(state.downtimes), downtime.name not in state.downtimes, limits.DOWNTIMES, "downtimes")
    if downtime.end_s <= state.now_s:
        raise refused(Cause.CONFLICT, f"downtime {downtime.name} would be over already")


def _check_unrivalled(state: State, autoscaler: Autoscaler) -> None:
    for other in state.autoscalers_of(autoscaler.mission_key):
        if other.name != autoscaler.name and (
            other.module == autoscaler.module or not other.module or not autoscaler.module
        ):
            raise refused(Cause.CONFLICT, f"Autoscaler {other.name} already scales Mission {other.mission_key.name}")


def _find(state: State, ref: Ref) -> PolicyObject | None:
    return _of_its_kind(state, ref).get(ref.name)


def _of_its_kind(state: State, ref: Ref) -> Mapping[str, PolicyObject]:
    if ref.kind is Kind.DOWNTIME:
        return state.downtimes
    if ref.kind is Kind.FAIR_SHARE:
        return {share.name: share} if (share := state.fair_shares.get(ref.team)) else {}
    return state.priority_classes if ref.kind is Kind.PRIORITY_CLASS else _by_team(state, ref.kind).get(ref.team, {})


def _by_team(state: State, kind: Kind) -> Mapping[str, Mapping[str, PolicyObject]]:
    return state.by_team(_TYPES[kind])
