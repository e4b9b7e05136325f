"""A question to the plane, and its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from orbit_api.model.features import Feature, features_of
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import Mission, Module, Spread
from orbit_api.model.payload import Payload
from orbit_api.model.reasons import Reason
from orbit_api.primitives import limits as most
from orbit_api.primitives.address import check_address
from orbit_api.primitives.checks import check_id, check_labels, check_name, check_range, check_size, check_text
from orbit_api.primitives.errors import at
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import HOSTNAME, Constraints, Requirement
from orbit_api.rules.envelope import filled
from orbit_api.rules.fit import Demand, demand_of
from orbit_api.rules.resources import PODS, Resources


@dataclass(frozen=True, kw_only=True)
class Need(Constraints):
    """Identical replicas to be placed. `needs` and `limits` are per replica.

    `declared` has the amounts as they were written for each Payload, where that could matter to a LimitRange or a
    quota.
    """

    needs: Resources = Resources()
    limits: Resources = Resources()
    replicas: int = 1
    team: str = ""
    spread: tuple[Spread, ...] = ()
    declared: Module | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.replicas, 1, 1_000_000, "replicas")
        check_size(self.spread, most.RULES, "spread")
        if self.team:
            check_name(self.team, "team")
        _ = self.demand  # Computing the demand validates it.

    @cached_property
    def demand(self) -> Demand:
        requests = filled(self.needs, self.limits)
        if requests.get(PODS) == 1:  # Every replica takes one pod slot anyway.
            requests = Resources({name: amount for name, amount in requests.items() if name != PODS})
        with at("needs"):
            return demand_of(requests, self.constraints())

    @staticmethod
    def of(module: Module, team: str) -> "Need":
        envelope = module.envelope
        pin = {HOSTNAME: module.node_name} if module.node_name else {}
        return Need(
            # Missing requests are set to zero explicitly, or they would default to the limits.
            needs=Resources(dict.fromkeys(envelope.limits, 0) | envelope.requests),
            limits=envelope.limits,
            replicas=module.least_replicas,
            team=team,
            node_selector=Labels(module.node_selector | pin),
            node_affinity=module.node_affinity,
            tolerations=module.tolerations,
            gpu_models=module.gpu_models,
            gpu_devices=module.gpu_devices,
            spread=() if module.per_node or pin else tuple(each for each in module.spread if each.required),
            declared=_declared(module),
        )


def _declared(module: Module) -> Module | None:
    """The Module's resource declarations, without names so that equivalent work compares equal.

    Returns None if a single Payload with the envelope's amounts would be equivalent.
    """
    parts: tuple[Module | Payload, ...] = module.all_payloads or (module,)
    is_plain = len(parts) == 1 and not module.overhead and (parts[0] is module or not module.requests | module.limits)
    if is_plain and all((*parts[0].requests.values(), *parts[0].limits.values())):
        return None
    payloads = tuple(
        Payload(name=str(number), requests=each.requests, limits=each.limits, sidecar=each.sidecar)
        for number, each in enumerate(module.all_payloads, start=1)
    )
    return Module(
        requests=module.requests,
        limits=module.limits,
        overhead=module.overhead,
        gpu_devices=module.gpu_devices,
        init_payloads=payloads[: len(module.init_payloads)],
        payloads=payloads[len(module.init_payloads) :],
    )


@dataclass(frozen=True, kw_only=True)
class Question(Need):
    """Asks the plane where work would fit. A Question is itself a Need, and `modules` holds any further Needs.

    For `movable` work the fullest Constellation with room ranks first, which keeps others free for large jobs.
    """

    modules: tuple[Need, ...] = ()
    selector: Labels = Labels()
    intent_id: str = ""
    explain: bool = False
    ignore_budget: bool = False
    selector_requirements: tuple[Requirement, ...] = ()
    prefer: tuple[Requirement, ...] = ()
    movable: bool = False
    uses: tuple[Feature, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self.modules, most.BATCH_OBJECTS, "modules")
        check_labels(self.selector, "selector")
        check_size(self.selector_requirements, most.RULES, "selector_requirements")
        check_size(self.prefer, most.RULES, "prefer")
        check_id(self.intent_id, "intent_id")
        check_size(self.uses, most.RULES, "uses")

    @classmethod
    def about(cls, missions: Sequence[Mission], **terms: Any) -> "Question":
        """A Question that asks for one Constellation to hold all the Missions. `terms` are further fields."""
        replicas: dict[Need, int] = {}
        spreading = []  # A spread rule applies within one Module, so Needs with such rules are not merged.
        for mission in missions:
            for module in mission.modules:
                if module.replicas and any(each.required for each in module.spread):
                    spreading.append(Need.of(module, mission.team))
                elif module.replicas:
                    need = Need.of(module if module.replicas == 1 else replace(module, replicas=1), mission.team)
                    replicas[need] = replicas.get(need, 0) + module.least_replicas
        modules = tuple(need if count == 1 else replace(need, replicas=count) for need, count in replicas.items())
        return cls(modules=(*modules, *spreading), **{"uses": features_of(missions), **terms})

    @property
    def parts(self) -> tuple[Need, ...]:
        """All the Needs in this Question."""
        own = self.needs or self.limits or not self.modules
        return (self, *self.modules) if own else self.modules

    def team_of(self, part: Need) -> str:
        return part.team or self.team or DEFAULT_TEAM


@dataclass(frozen=True, slots=True, kw_only=True)
class Hint:
    """A Constellation to try. `score` is 1 minus its utilisation, and `age` is the age of its summary, to 0.1 s."""

    constellation: str
    score: float
    reason: str
    address: str
    age: timedelta
    context: str = ""
    nodes_must_start: bool = False

    def __post_init__(self) -> None:
        if self.context:
            check_text(self.context, "context", longest=most.CONTEXT_LENGTH)
        if self.address:
            check_address(self.address, "address")


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejection:
    """How many Constellations were rejected for one reason, and which of them came closest.

    If `omitted_label` is set, the work may still fit: the answer depends on a node label that the summaries omit.
    """

    reason: str
    count: int
    nearest_miss: str = ""
    omitted_label: str = ""
    reason_code: Reason = Reason.UNSPECIFIED


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """The plane's reply to a Question.

    If no Constellation has room, `queues` lists those that could hold the work later, shortest likely wait first.
    """

    hint: Hint | None = None
    alternatives: tuple[Hint, ...] = ()
    rejections: tuple[Rejection, ...] = ()
    warming_up: bool = False
    over_budget: bool = False
    queues: tuple[Hint, ...] = ()

    @property
    def short_of_quota(self) -> str:
        """Describes the quota that ruled out a Constellation, with its numbers. Empty if no quota did."""
        found = (each for each in self.rejections if each.reason_code is Reason.OVER_QUOTA)
        return next((f"{each.reason} ({each.nearest_miss})" for each in found), "")

    @property
    def why_no_hint(self) -> str:
        """The main reason why there is no hint, in a few words."""
        if self.over_budget:
            return "over budget"
        if self.matches_no_cluster:
            return "no cluster matches the selector"
        if omitted := ", ".join(each.omitted_label for each in self.rejections if each.omitted_label):
            return f"cannot tell, as summaries leave out {omitted} (a reporter's --keep-label keeps one)"
        matching = [each for each in self.rejections if each.reason_code is not Reason.SELECTOR]
        if self.short_of_quota or not matching or any(each.reason_code is Reason.NO_ROOM for each in matching):
            return self.short_of_quota or "no Constellation has room"
        return matching[0].reason if self.knows_no_cluster else f"no cluster can take it: {matching[0].reason}"

    @property
    def matches_no_cluster(self) -> bool:
        """Whether the selector alone ruled out every cluster."""
        return bool(self.rejections) and all(each.reason_code is Reason.SELECTOR for each in self.rejections)

    @property
    def knows_no_cluster(self) -> bool:
        """Whether the plane had not heard from any cluster, as happens just after it starts."""
        return not (self.hint or self.over_budget or any(each.count for each in self.rejections))
