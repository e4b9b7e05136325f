"""A question, prepared for the search, and as each Constellation's rules of admission would change it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from fleet.core.steps import Steps
from orbit_api.model.admission import check_stated, within_ranges
from orbit_api.model.features import Feature
from orbit_api.model.hints import Need, Question
from orbit_api.model.mission import Module
from orbit_api.model.policy import LimitRange
from orbit_api.model.proposals import Cause, refused
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.constraints import with_extended_resources_tolerated
from orbit_api.rules.quota import MISSIONS, REQUESTS, charge
from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS, Resources, add_to

Ranges = tuple[LimitRange, ...]


class HintRequest:
    """`parts` are the sets of replicas, hardest to place first. `judged_on` names the resources for utilisation.

    `suspect` is the part that last failed to fit in a Constellation, and so is most likely to rule out the next.
    """

    def __init__(self, question: Question, parts: Sequence[Need] = ()) -> None:
        self.question = question
        self.parts = sorted(parts, key=_hardest_first) if len(parts := parts or question.parts) > 1 else parts
        self.suspect = self.parts[0]
        named = {name for part in parts for name, amount in (part.limits | part.needs).items() if amount}
        self.judged_on = (CPU, MEMORY, *sorted(named - {CPU, MEMORY}))
        self._admitted: dict[tuple[tuple[Ranges, ...], bool], HintRequest] = {}
        self._stated: set[tuple[str, frozenset[str]]] = set()

    @cached_property
    def total(self) -> Resources:
        return Resources.total(part.demand.amounts.times(part.replicas) for part in self.parts)

    @cached_property
    def largest(self) -> dict[str, int]:
        """For each resource, the most that any one replica needs."""
        largest: dict[str, int] = {}
        for part in self.parts:
            for name, amount in part.demand.amounts.items():
                if name != PODS and amount > largest.get(name, 0):
                    largest[name] = amount
        return largest

    @cached_property
    def shares_gpus(self) -> bool:
        return any(part.demand.is_gpu_share for part in self.parts)

    @cached_property
    def uses(self) -> set[Feature]:
        return {*self.question.uses, *[Feature.GPU_SHARES] * self.shares_gpus} - {Feature.UNSPECIFIED}

    @cached_property
    def charges(self) -> dict[str, dict[str, int]]:
        """The work's quota charges, by team as the question names it, then by quota key."""
        by_team: dict[str, dict[str, int]] = {}
        for part in self.parts:
            add_to(by_team.setdefault(self.question.team_of(part), {MISSIONS: 1}), charge_of(part), part.replicas)
        return by_team

    def budgeted(self, namespaces: Mapping[str, str]) -> dict[str, dict[str, int]]:
        """The work's budget charges, by the team whose budget it uses, then by budget key."""
        by_owner: dict[str, dict[str, int]] = {}
        for team, charged in self.charges.items():
            add_to(by_owner.setdefault(namespaces.get(team, team), {}), as_budgeted(charged))
        return by_owner

    def as_admitted(self, ranges: Mapping[str, Ranges], *, tolerates_extended_resources: bool) -> Steps["HintRequest"]:
        """Applies each team's LimitRange defaults, and any tolerations that the cluster adds. Raises Refused."""
        key = tuple(ranges.get(team, ()) for team in self.charges), tolerates_extended_resources
        if key not in self._admitted:
            parts = []
            for part in self.parts:
                parts.append(_within(part, ranges.get(self.question.team_of(part), ())))
                if tolerates_extended_resources:
                    parts[-1] = with_extended_resources_tolerated(parts[-1], parts[-1].demand.amounts)
                yield
            self._admitted[key] = HintRequest(self.question, parts)
        return self._admitted[key]

    def check_stated(self, team: str, quota: Mapping[str, int]) -> None:
        """Raises Refused if the team's quota requires a request or limit that the work does not state."""
        if (key := (team, frozenset(quota))) not in self._stated:
            for part in self.parts:
                if self.question.team_of(part) == team:
                    check_stated(part.declared or _as_module(part), team, quota)
            self._stated.add(key)


def charge_of(part: Need) -> Mapping[str, int]:
    """The quota charge of one replica."""
    return charge(Resources({name: n for name, n in part.demand.amounts.items() if name != PODS}), part.limits)


def as_budgeted(charged: Mapping[str, int]) -> dict[str, int]:
    """Converts quota keys to budget keys, in which a request has its resource's bare name."""
    return {key.removeprefix(REQUESTS): amount for key, amount in charged.items()}


def _as_module(part: Need) -> Module:
    requests = Resources({name: amount for name, amount in part.needs.items() if name != PODS})
    limits = Resources({name: max(n, requests.get(name, 0)) for name, n in part.limits.items() if name != PODS})
    return Module(requests=requests, limits=limits, gpu_devices=part.gpu_devices)


def _within(part: Need, ranges: Ranges) -> Need:
    if not ranges:
        return part
    try:
        module = within_ranges(part.declared or _as_module(part), ranges)
        sized = Need.of(module, part.team)
        return replace(part, needs=sized.needs, limits=sized.limits, declared=module)
    except InvalidInput as error:
        raise refused(Cause.LIMIT_RANGE, str(error)) from None


def _hardest_first(part: Need) -> list[int]:
    return [-part.demand.amounts.get(name, 0) for name in (GPU, CPU, MEMORY)]
