"""One step of replacing a Module's capsules: those of earlier revisions, and those on nodes that are being drained."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from constellation.core.changes.capsules import new_capsule, unplaced
from constellation.core.changes.disruptions import Disruptions, Tallies, is_drained, is_outgoing, leeway_of, may_surge
from constellation.core.changes.replicas import differences, free_slots
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.quota import check_quota
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.proposals import Effect, Refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.rules.fit import Room


class Replicas:
    """One Module's capsules: the `new`, which are to stay, and the `old`, of which some may be `drained`."""

    def __init__(self, state: State, admitted: StoredMission, name: str, tallies: Tallies) -> None:
        self.module = module = admitted.module(name)
        self._rooms = state.rooms
        self.own = {key: each for key, each in state.capsules_of(admitted.key).items() if each.module == name}
        self.revision = admitted.revision(name)
        self.new: list[StoredCapsule] = []
        self.old: list[StoredCapsule] = []
        for capsule in self.own.values():
            (self.old if is_outgoing(state, admitted, capsule) else self.new).append(capsule)
        self.drained = [each for each in self.old if is_drained(state, admitted, each)]
        self.is_rolling = any(each.module.name == name for each in admitted.outgoing)
        uncovered = len(list(free_slots(state, module, self.new))) if module.per_node else 0
        self.wanted = len(self.new) + uncovered if module.per_node else module.replicas
        self.disruptions = Disruptions(state, tallies=tallies)
        # On a node that is down a per-node capsule can never be ready, and must not hold up the other nodes.
        down = {each.slot for each in self.new if module.per_node and not _is_up(state, each.slot)}
        self.unavailable = [each for each in self.new if not (each.slot in down or self.disruptions.serves(each))]

    @property
    def available(self) -> int:
        return len(self.new) - len(self.unavailable)

    @property
    def failed(self) -> list[StoredCapsule]:
        """The old capsules of a revision that serves nowhere while another old revision does, so it must be faulty."""
        serving = {each.revision for each in self.old if self.disruptions.serves(each)}
        failed = {each.revision for each in self.old if serving} - serving - {self.revision}
        return [each for each in self.old if each.revision in failed]

    @property
    def could_make_room(self) -> bool:
        """Whether a new capsule would fit on some node once the old ones had left it."""
        rooms: dict[str, Room] = {}
        for each in (each for each in self.old if each.holds_room):
            rooms[each.node] = rooms.get(each.node, self._rooms[each.node]).give_back(each.requests, each.gpus)
        return any(room.fits(self.module.envelope.demand) for room in rooms.values())

    @property
    def down_beforehand(self) -> int:
        """The number of unavailable replicas older than a drain's replacements, which form the latest batch."""
        latest = max((each.batch for each in self.new), default=0) if len(self.new) >= self.wanted else 0
        return sum(each.batch < latest and not each.pending for each in self.unavailable)


@dataclass(frozen=True, slots=True)
class Roll:
    """The next step of a rollout or a drain. It is refused if quota alone prevents progress.

    `has_tried` returns whether the scheduler has looked for a place for a Pending capsule.
    """

    key: MissionKey
    module: str
    has_tried: Callable[[CapsuleKey], bool]
    tallies: Tallies

    def decide(self, state: State, index: int) -> Decision:
        admitted = state.missions[self.key]
        replicas = Replicas(state, admitted, self.module, self.tallies)
        waiting = (each for each in state.records_of(self.key).values() if each.pending and each.module == self.module)
        stuck = sum(each.count for each in waiting if each.revision == replicas.revision and self.has_tried(each.key))
        try:
            writes = self._step(state, index, replicas, stuck)
        except Refused:
            if not replicas.drained:
                raise
            writes = self._step(state, index, replicas, stuck + replicas.wanted - len(replicas.new))
        return Decision(Effect.CHANGED, writes) if writes else UNCHANGED

    def _step(self, state: State, index: int, replicas: Replicas, stuck: int) -> list[Write]:
        """Returns one step's writes. `stuck` counts replacements that cannot start beside the old capsules."""
        admitted, module = state.missions[self.key], replicas.module
        going = self._going(replicas, stuck)
        if not replicas.is_rolling and not may_surge(module):
            return [Write(unplaced(each, Why(Reason.DRAINED, f"node {each.node} was drained"))) for each in going]
        surplus = () if module.per_node else replicas.disruptions.surplus(module, replicas.new)
        gone = {each.key for each in (*going, *surplus)}
        staying = [each for key, each in replicas.own.items() if key not in gone]
        missing = replicas.wanted - len(replicas.new)
        room = min(missing, replicas.wanted + self._surge(replicas, gone) - len(staying))
        slots = list(itertools.islice(free_slots(state, module, staying), max(room, 0)))
        while True:
            made = [new_capsule(admitted, module, slot, index, state.now_s) for slot in slots]
            writes = differences(state, replicas.own, staying + made)
            try:
                check_quota(state, writes)
                break
            except Refused:
                del slots[len(slots) // 2 :]
                if not slots and not gone:
                    raise
        is_whole = len(staying) + len(made) >= replicas.wanted
        if replicas.is_rolling and is_whole and all(each.revision == replicas.revision for each in staying):
            others = tuple(each for each in admitted.outgoing if each.module.name != self.module)
            writes.append(Write(admitted.but(outgoing=others)))
        return writes

    def _going(self, replicas: Replicas, stuck: int) -> Sequence[StoredCapsule]:
        module, disruptions = replicas.module, replicas.disruptions
        unavailable = leeway_of(module, replicas.wanted).unavailable
        if stuck and module.fixed_ports(with_agent=True) and not module.rollout.wants_all_ready:
            unavailable = max(unavailable, 1)  # The replacement may be waiting for an old capsule's port.
        if not replicas.is_rolling and may_surge(module):  # A drain spends its budget only where it must.
            unavailable = min(unavailable, stuck + replicas.down_beforehand)
        failed = {each.key: each for each in replicas.failed}
        old = [each for each in replicas.old if each.key not in failed]
        # Old capsules count as serving even when unready, or a shared fault would remove them all at once.
        most = len(old) + replicas.available - max(replicas.wanted - unavailable, 0)
        if replicas.is_rolling:  # Spend the budget only to make room for a new capsule, which may never be ready.
            untried = self._surge(replicas, set()) + unavailable - len(replicas.unavailable)
            to_make = max(min(replicas.wanted - len(replicas.new), untried), 0)
            beyond = max(len(old) + replicas.available - replicas.wanted, 0)
            most = min(most, beyond + to_make + (stuck and stuck * replicas.could_make_room) + len(replicas.drained))
        is_recreated = replicas.is_rolling and module.rollout.recreates
        spare = min((each.spare for each in disruptions.shared_budgets(self.key, module)), default=most)
        going = list(failed.values())
        for capsule in itertools.islice(disruptions.least_serving_first(module, old, replicas.new), max(most, 0)):
            if disruptions.serves(capsule) and not is_recreated and (spare := spare - 1) < 0:
                break
            going.append(capsule)
        return going

    def _surge(self, replicas: Replicas, gone: set[CapsuleKey]) -> int:
        module, disruptions = replicas.module, replicas.disruptions
        if not may_surge(module):
            return 0
        statuses = map(disruptions.status, disruptions.covering(self.key, module))
        must_surge = any(each.least == each.replicas for each in statuses)
        to_move = sum(each.key not in gone for each in replicas.drained)
        return max(leeway_of(module, replicas.wanted).surge, must_surge) + to_move


def _is_up(state: State, node: str) -> bool:
    return node not in state.nodes or state.nodes[node].ready
