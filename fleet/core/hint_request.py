"""A hint request, with its total demand and quota charges precomputed."""

from functools import cached_property

from orbit_api.model.hints import Need, Question
from orbit_api.rules.quota import MISSIONS, REQUESTS, charge
from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS, Resources, add_to


class HintRequest:
    """A question, prepared for the search.

    `parts` are its sets of replicas, the hardest to place first. `judged_on` are the resources that count towards
    utilisation.
    """

    def __init__(self, question: Question) -> None:
        self.question = question
        self.parts = sorted(parts, key=_hardest_first) if len(parts := question.parts) > 1 else parts
        named = {name for part in parts for name, amount in (part.limits | part.needs).items() if amount}
        self.judged_on = (CPU, MEMORY, *sorted(named - {CPU, MEMORY}))

    @cached_property
    def total(self) -> Resources:
        return Resources.total(part.demand.amounts.times(part.replicas) for part in self.parts)

    @cached_property
    def charges(self) -> dict[str, dict[str, int]]:
        """By team, then by quota key."""
        by_team: dict[str, dict[str, int]] = {}
        for part in self.parts:
            requests = Resources({name: n for name, n in part.demand.amounts.items() if name != PODS})
            charged = by_team.setdefault(self.question.team_of(part), {MISSIONS: 1})
            add_to(charged, charge(requests, part.limits), part.replicas)
        return by_team

    @cached_property
    def budgeted(self) -> dict[str, dict[str, int]]:
        """By team, then by budget key. That is the quota key, with a request under its resource's bare name."""
        return {
            team: {key.removeprefix(REQUESTS): amount for key, amount in charged.items()}
            for team, charged in self.charges.items()
        }


def _hardest_first(part: Need) -> list[int]:
    return [-part.demand.amounts.get(name, 0) for name in (GPU, CPU, MEMORY)]
