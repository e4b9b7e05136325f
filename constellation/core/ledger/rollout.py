"""One step of replacing a Module's capsules, within Kubernetes' budgets for surge and unavailability."""

import itertools
from collections.abc import Container
from dataclasses import dataclass, replace

from constellation.core.ledger.capsules import new_capsule
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.quota import check_quota
from constellation.core.ledger.replicas import differences, free_slots
from constellation.core.ledger.state import State
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.proposals import Effect, Refused
from orbit_api.model.records import Capsule, Event


@dataclass(frozen=True, slots=True)
class Roll:
    """The next step of a rollout, given which capsules are `ready`. It is refused when only quota stands in its way."""

    key: MissionKey
    module: str
    ready: Container[CapsuleKey]

    def decide(self, state: State, index: int) -> Decision:
        admitted = state.missions[self.key]
        module, revision = admitted.module(self.module), admitted.revision(self.module)
        own = {key: each for key, each in state.capsules_of(self.key).items() if each.module == self.module}
        new = [each for each in own.values() if each.revision == revision]
        old = [each for each in own.values() if each.revision != revision]
        replicas = len(new) + len(list(free_slots(state, module, new))) if module.per_node else module.replicas
        surge = 0 if module.per_node else module.rollout.surge(replicas)
        must_serve = max(replicas - (module.rollout.unavailable(replicas) or (not surge)), 0)

        def serves(capsule: Capsule) -> bool:
            # On a node that is down a per-node capsule can never be ready, and must not hold up the other nodes.
            node = state.nodes.get(capsule.slot) if module.per_node else None
            return capsule.key in self.ready or (node is not None and not node.ready)

        # Old capsules count as serving even when unready, or a fault that they share would sweep them all away.
        spare = len(old) + sum(map(serves, new)) - must_serve
        old.sort(key=lambda capsule: (not capsule.pending, capsule.key in self.ready))
        staying = old[max(spare, 0) :] + new
        room = min(replicas - len(new), replicas + surge - len(staying))
        slots = list(itertools.islice(free_slots(state, module, staying), max(room, 0)))

        while True:
            wanted = staying + [new_capsule(admitted, module, slot, index, state.now_s) for slot in slots]
            events = differences(own, {capsule.key: capsule for capsule in wanted})
            try:
                check_quota(state, events)
                break
            except Refused:
                del slots[len(slots) // 2 :]
                if not slots and len(staying) == len(own):
                    raise
        if len(staying) == len(new) and len(wanted) >= replicas:
            others = tuple(each for each in admitted.outgoing if each.module.name != self.module)
            events.append(Event(replace(admitted, outgoing=others)))
        return Decision(Effect.CHANGED, events) if events else UNCHANGED
