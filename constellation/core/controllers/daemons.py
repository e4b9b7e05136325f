"""Keeps one capsule of each per-node Module on every eligible node, as nodes come, change and go."""

from collections.abc import Iterable
from itertools import chain

from constellation.core.changes.missions import CoverNode
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredCapsule, StoredMission, StoredStop, Write
from orbit_api.model.keys import MissionKey
from orbit_api.model.policy import Quota


class Daemons:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        state = ledger.state
        self._missions = {key: None for key, admitted in state.missions.items() if _is_per_node(admitted)}
        # A restart may have happened after a node changed but before this controller reacted.
        slots = [capsule.slot for key in self._missions for capsule in state.records_of(key).values()]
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

    def _observe(self, changes: Changes) -> None:
        for write in changes.missions:
            if not write.deleted and _is_per_node(write.record):
                self._missions[write.record.key] = None
            elif self._missions:
                self._missions.pop(write.record.key, None)
        for node in changes.nodes if self._missions else ():
            self._due |= {(key, node.record.name): None for key in self._missions}
        frees: Iterable[Write] = chain(changes.capsules, changes.stops, changes.others) if self._over_quota else ()
        for each in frees:
            if isinstance(each.record, StoredCapsule | StoredStop | Quota):
                self._due |= self._over_quota.pop(each.record.team, {})


def _is_per_node(admitted: StoredMission) -> bool:
    return admitted.template.is_per_node
