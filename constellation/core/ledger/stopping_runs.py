"""The runs that are stopping, indexed by node, Mission and capsule, and the room that they still hold."""

from collections.abc import Collection
from dataclasses import dataclass, field

from constellation.core.ledger.records import StoredStop
from constellation.core.ledger.tables import put_grouped
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.rules.fit import Room
from orbit_api.rules.resources import GPU, PODS, Resources, add_to

RunKey = tuple[CapsuleKey, int]


@dataclass
class StoppingRuns:
    """The stopping runs. An instance is false when there are none.

    `waiting` holds the Pending capsules that wait for a run to stop. `followers` holds, by team, the waiting capsules
    that may be waiting for another Mission's run. `rooms_after` holds each affected node's room once its stopping runs
    are gone.
    """

    by_node: dict[str, dict[RunKey, StoredStop]] = field(default_factory=dict)
    by_mission: dict[MissionKey, dict[RunKey, StoredStop]] = field(default_factory=dict)
    by_capsule: dict[CapsuleKey, dict[RunKey, StoredStop]] = field(default_factory=dict)
    waiting: dict[CapsuleKey, None] = field(default_factory=dict)
    followers: dict[str, dict[CapsuleKey, None]] = field(default_factory=dict)
    rooms_after: dict[str, Room] = field(default_factory=dict)
    _amounts: dict[str, dict[str, int]] = field(default_factory=dict)  # By node, and by resource or GPU device.

    def __bool__(self) -> bool:
        return bool(self.by_node)

    def all(self) -> list[StoredStop]:
        return [run for runs in self.by_node.values() for run in runs.values()]

    def on(self, node: str) -> Collection[StoredStop]:
        return self.by_node.get(node, {}).values()

    def of(self, mission: MissionKey) -> Collection[StoredStop]:
        return self.by_mission.get(mission, {}).values()

    def of_capsule(self, key: CapsuleKey) -> Collection[StoredStop]:
        return self.by_capsule.get(key, {}).values()

    def put(self, run: StoredStop, keep: bool) -> StoredStop | None:
        capsule = run.capsule
        put_grouped(self.by_mission, capsule.mission_key, run.key, run, keep)
        put_grouped(self.by_capsule, capsule.key, run.key, run, keep)
        before = put_grouped(self.by_node, capsule.node, run.key, run, keep)
        shares = {str(device): capsule.requests[GPU] // len(capsule.gpus) for device in capsule.gpus}
        amounts = self._amounts.setdefault(capsule.node, {})
        add_to(amounts, {**capsule.requests, PODS: 1, **shares}, keep - (before is not None))
        if not amounts:
            del self._amounts[capsule.node]
        return before

    def left_of(self, room: Room, node: str) -> Room:
        """Returns `room` minus what the node's stopping runs hold.

        Amounts stop at 0, because a preemptor may have taken some of their room, or the node may have shrunk.
        """
        amounts = self._amounts[node]
        free = {name: max(amount - amounts.get(name, 0), 0) for name, amount in room.free.items()}
        gpus = tuple(max(amount - amounts.get(str(device), 0), 0) for device, amount in enumerate(room.gpus))
        return Room(Resources(free | {GPU: sum(gpus)} if gpus else free), gpus)
