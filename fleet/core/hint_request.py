"""A hint request, with its total demand and quota charges precomputed."""

from functools import cached_property

from orbit_api.model.hints import Need, Question
from orbit_api.rules.quota import MISSIONS, charge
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
    def requests(self) -> dict[str, dict[str, int]]:
        """By team."""
        by_team: dict[str, dict[str, int]] = {}
        for part in self.parts:
            add_to(by_team.setdefault(self.question.team_of(part), {}), part.demand.amounts, part.replicas)
        return by_team

    @cached_property
    def charges(self) -> dict[str, dict[str, int]]:
        """By team, then by quota key."""
        by_team = {team: {MISSIONS: 1} for team in self.requests}
        for part in self.parts:
            requests = Resources({name: n for name, n in part.demand.amounts.items() if name != PODS})
            add_to(by_team[self.question.team_of(part)], charge(requests, part.limits), part.replicas)
        return by_team


def _hardest_first(part: Need) -> list[int]:
    return [-part.demand.amounts.get(name, 0) for name in (GPU, CPU, MEMORY)]
