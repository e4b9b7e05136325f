"""Advances each rollout, and each drain of a service, whenever it may be able to make progress."""

from collections.abc import Callable

from constellation.core.changes.disruptions import Tallies, is_outgoing
from constellation.core.changes.replicas import count_of
from constellation.core.changes.rollout import Roll
from constellation.core.controllers.liveness import Liveness
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredMission
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Module
from orbit_api.model.node import Node


class Rollouts:
    """`under_way` maps each Mission that is being watched to the last quota refusal for each of its Modules."""

    def __init__(self, ledger: Ledger, liveness: Liveness, has_tried: Callable[[CapsuleKey], bool]) -> None:
        self._ledger = ledger
        self._state = state = ledger.state
        self._observations = ledger.state.observed
        self._liveness = liveness
        self._has_tried = has_tried
        self.under_way: dict[MissionKey, dict[str, str]] = {}
        self._due: dict[MissionKey, None] = {}
        self.tallies = Tallies()
        for key, admitted in state.missions.items():
            records, template = state.records_of(key), admitted.template
            has_surplus = len(records) > 1 and count_of(records.values()) > sum(m.replicas for m in template.modules)
            if (admitted.outgoing or has_surplus or not template.modules[0].replicas) and not template.is_job:
                self._look_at(key)
        for node in state.nodes.values():
            self._note_node(node)
        ledger.follow(self._observe)

    @property
    def is_blind(self) -> bool:
        """Whether it is unknown which replicas are serving. No replica is removed while that is so."""
        return bool(self._observations.unheard) or self._liveness.holding_back

    def tick(self) -> None:
        """Makes every rollout due. Readiness is not in the ledger, so no commit signals that a rollout can go on."""
        self._due |= dict.fromkeys(self.under_way)
        self.tallies = Tallies()  # Capsules become available as time passes.

    def note_report(self, node: str) -> None:
        for key in self._state.capsules_on(node) if self.tallies else ():
            self.tallies.note_change(key.mission_key)

    def step(self) -> bool:
        """Advances one Mission's rollouts. Returns whether any Mission was due."""
        if not self._due or self.is_blind:
            return False
        key, _ = self._due.popitem()
        admitted = self._state.missions.get(key)
        unsettled = [each.name for each in admitted.modules if self._is_unsettled(admitted, each)] if admitted else []
        held_back = {}
        for module in unsettled:
            if refusal := self._ledger.propose(Roll(key, module, self._has_tried, self.tallies)).refusal:
                held_back[module] = refusal.message
        if unsettled:
            self.under_way[key] = held_back
        else:
            del self.under_way[key]
        return True

    def _is_unsettled(self, admitted: StoredMission, module: Module) -> bool:
        """Whether the Module needs a rollout step. That includes extra capsules left by an interrupted drain."""
        if any(each.module.name == module.name for each in admitted.outgoing):
            return True
        if module.is_job or module.per_node or admitted.template.gang or admitted.stop_reason or admitted.deferred:
            return False
        own = [each for each in self._state.records_of(admitted.key).values() if each.module == module.name]
        return count_of(own) != module.replicas or any(is_outgoing(self._state, admitted, each) for each in own)

    def _look_at(self, key: MissionKey) -> None:
        self.under_way.setdefault(key, {})
        self._due[key] = None

    def _note_node(self, node: Node) -> None:
        for key in self._state.capsules_on(node.name) if node.draining else ():
            self._look_at(key.mission_key)

    def _observe(self, changes: Changes) -> None:
        for write in changes.missions:
            if self.tallies:
                self.tallies.note_change(write.record.key)
            if write.record.outgoing or write.record.key in self.under_way:
                self._look_at(write.record.key)
        for each in changes.capsules if self.tallies or self.under_way else ():
            self.tallies.note_change(key := each.record.mission_key)
            if each.record.pending and each.before and key in self.under_way:
                self._due[key] = None  # The capsule may already have a replacement, and need no new place.
        for node in changes.nodes:
            self.note_report(node.record.name)
            self._note_node(node.record)
            if node.before:
                self._note_node(node.before)
