"""The latest report from each agent. It is kept in memory only, because the next round of reports rebuilds it."""

import math
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import NamedTuple

from constellation.core.ledger.records import StoredCapsule
from orbit_api.model.agents import RunReport
from orbit_api.model.execution import Usage
from orbit_api.model.keys import CapsuleKey

_CLOCK_DRIFT = 1.001
_KILLING_S = 5.0


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeObservation:
    """One node's last report. `runs` is keyed by capsule and run, so a capsule that was placed again has no entry.

    Ended runs are included only for ranks of distributed jobs, which wait for one another. `told_s` holds when each run
    that was reported as unchanged was last reported in full.
    """

    heard_s: float
    session: str
    sequence: int
    runs: dict[tuple[CapsuleKey, int], RunReport]
    usage: Usage | None
    notes: tuple[str, ...]
    told_s: dict[tuple[CapsuleKey, int], float] = field(default_factory=dict)

    def told_of_s(self, capsule: StoredCapsule) -> float:
        return self.told_s.get((capsule.key, capsule.run), self.heard_s)

    def aged(self, usage: Usage | None, now_s: float, of: StoredCapsule | None = None) -> Usage | None:
        since_s = now_s - (self.told_of_s(of) if of else self.heard_s)
        return usage and replace(usage, age=usage.age + timedelta(seconds=max(since_s, 0)))


class ReadySpell(NamedTuple):
    """A run's readiness: when it was first ready, and since when it has been ready without a break.

    `since_s` is infinite while the run is not ready. `longest_s` is its longest completed period of readiness.
    """

    first_s: float
    since_s: float
    restarts: int
    longest_s: float = 0.0


class Observations:
    """`unheard` has the nodes that were running services at `started_s`, until they report or fail."""

    def __init__(self) -> None:
        self.by_node: dict[str, NodeObservation] = {}
        self.unheard: set[str] = set()
        self.started_s = 0.0
        self._spells: dict[str, dict[tuple[CapsuleKey, int], ReadySpell]] = {}  # By node.

    def start_afresh(self, now_s: float, unheard: set[str]) -> None:
        self.by_node, self._spells, self.unheard, self.started_s = {}, {}, unheard, now_s

    def forget(self, node: str) -> None:
        self.by_node.pop(node, None)
        self._spells.pop(node, None)

    def note(self, node: str, observed: NodeObservation) -> None:
        before = self._spells.get(node, {})
        spells: dict[tuple[CapsuleKey, int], ReadySpell] = {}
        for run, report in observed.runs.items():
            execution, spell, now_s = report.execution, before.get(run), observed.heard_s
            if spell and spell.since_s < math.inf and not (execution.ready and spell.restarts == execution.restarts):
                spell = spell._replace(since_s=math.inf, longest_s=max(spell.longest_s, now_s - spell.since_s))
            if execution.ready and (spell is None or spell.since_s == math.inf):
                spell = (spell or ReadySpell(now_s, now_s, 0))._replace(since_s=now_s, restarts=execution.restarts)
            if spell:
                spells[run] = spell
        self.by_node[node], self._spells[node] = observed, spells
        self.unheard.discard(node)

    def report_on(self, capsule: StoredCapsule) -> RunReport | None:
        observed = self.by_node.get(capsule.node) if capsule.holds_room else None
        return observed.runs.get((capsule.key, capsule.run)) if observed else None

    def over_by_s(self, capsule: StoredCapsule) -> float:
        """Returns when the capsule's time limit will certainly have ended it, or 0 if that is not known."""
        report = self.report_on(capsule)
        if report is None or report.over_in_s is None:
            return 0.0
        return self.by_node[capsule.node].told_of_s(capsule) + report.over_in_s * _CLOCK_DRIFT + _KILLING_S

    def usage_of(self, capsule: StoredCapsule, now_s: float) -> Usage | None:
        report = self.report_on(capsule)
        return self.by_node[capsule.node].aged(report.execution.usage, now_s, capsule) if report else None

    def spell_of(self, capsule: StoredCapsule) -> ReadySpell | None:
        return self._spells.get(capsule.node, {}).get((capsule.key, capsule.run))
