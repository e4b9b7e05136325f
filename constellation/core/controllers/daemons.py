"""Keeps one capsule of each per-node Module on every eligible node, as nodes come, change and go."""

from constellation.core.changes.missions import CoverNode
from constellation.core.ledger.ledger import Entry, Ledger
from orbit_api.model.keys import MissionKey
from orbit_api.model.node import Node
from orbit_api.model.policy import Quota
from orbit_api.model.records import AdmittedMission, Capsule, StoppingRun


class Daemons:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        state = ledger.state
        self._missions = {key: None for key, admitted in state.missions.items() if _is_per_node(admitted)}
        # A restart may have come between a node's change and this loop's answer to it.
        slots = [capsule.slot for key in self._missions for capsule in state.capsules_of(key).values()]
        self._due = {(key, node): None for key in self._missions for node in (*state.nodes, *slots)}
        self._over_quota: dict[str, dict[tuple[MissionKey, str], None]] = {}
        ledger.follow(self._observe)

    def step(self, most: int) -> bool:
        """Looks at up to `most` nodes. Returns whether there are more."""
        for _ in range(min(most, len(self._due))):
            (key, node), _ = self._due.popitem()
            if key in self._missions and self._ledger.propose(CoverNode(key, node)).refusal:
                self._over_quota.setdefault(key.team, {})[key, node] = None
        return bool(self._due)

    def _observe(self, entry: Entry) -> None:
        for event in entry.commit.events:
            match event.record:
                case AdmittedMission() as admitted if not event.deleted and _is_per_node(admitted):
                    self._missions[admitted.key] = None
                case AdmittedMission() as admitted:
                    self._missions.pop(admitted.key, None)
                case Node(name=node):
                    self._due |= {(key, node): None for key in self._missions}
                case Quota(team=team) | Capsule(team=team) | StoppingRun(team=team) if team in self._over_quota:
                    self._due |= self._over_quota.pop(team)


def _is_per_node(admitted: AdmittedMission) -> bool:
    return any(module.per_node for module in admitted.mission.modules)
