"""The work that open intents are about to bring to one Constellation, added up as they come and go."""

from collections.abc import Hashable
from dataclasses import dataclass

from fleet.core.hint_request import as_budgeted, charge_of
from fleet.core.registry import add_by_team
from orbit_api.model.hints import Need
from orbit_api.rules.quota import MISSIONS
from orbit_api.rules.resources import add_to


@dataclass(eq=False, slots=True)
class Claim:
    """One part of an intent. `team` is the name in the question, and `owner` is the team whose budget it uses.

    `awaited` is how many of its replicas have yet to appear. For quotas, one claim of each team has `bears_mission`
    set, and is charged for the Mission.
    """

    part: Need
    team: str
    owner: str
    bears_mission: bool
    needs_new_nodes: bool
    awaited: int = 0

    @property
    def shape(self) -> Hashable:
        """A key that is equal for claims whose replicas can be placed together."""
        return self if self.part.spread else self.part.demand

    def charge(self, replicas: int) -> dict[str, int]:
        """What this many replicas count against a quota, by quota key."""
        charged = {MISSIONS: int(self.bears_mission and replicas > 0)}
        add_to(charged, charge_of(self.part), replicas)
        return charged


class Expected:
    """`replicas` has a sample claim and a count for each shape. `changed` collects the shapes whose count changed."""

    def __init__(self) -> None:
        self.claims: dict[Hashable, list[Claim]] = {}  # By intent, the oldest first.
        self.replicas: dict[Hashable, tuple[Claim, int]] = {}
        self.changed: dict[Hashable, None] = {}
        self.used: dict[str, int] = {}
        self.charged: dict[str, dict[str, int]] = {}  # By team, then by quota key.

    def set_awaited(self, claim: Claim, awaited: int) -> dict[str, int]:
        """Sets a claim's awaited replicas. Returns the change in its owner's budget use, which may be negative."""
        more, charged = awaited - claim.awaited, claim.charge(awaited)
        add_to(charged, claim.charge(claim.awaited), -1)
        claim.awaited, shape = awaited, claim.shape
        if count := self.replicas.get(shape, (None, 0))[1] + more:
            self.replicas[shape] = claim, count
        else:
            self.replicas.pop(shape, None)
        self.changed[shape] = None
        add_to(self.used, claim.part.demand.amounts, more)
        add_by_team(self.charged, claim.team, charged, 1)
        return as_budgeted(charged)
