"""The ledger's records, and the sums and indexes that follow from them."""

import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import reduce
from operator import attrgetter, itemgetter
from types import MappingProxyType
from typing import Any

from constellation.core.ledger.observations import Observations
from constellation.core.ledger.records import IdOffset, StoredCapsule, StoredMission, StoredStop, Write
from constellation.core.ledger.stopping_runs import StoppingRuns
from constellation.core.ledger.tables import copy_dicts, put, put_grouped
from constellation.core.ledger.tasks import Tasks
from constellation.core.ledger.templates import Size
from orbit_api.model.downtime import Downtime
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare, LimitRange, PriorityClass, Quota
from orbit_api.model.records import MovedMission, Standing
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.services import DisruptionBudget
from orbit_api.rules.constraints import Ability
from orbit_api.rules.fit import Room
from orbit_api.rules.quota import MISSIONS
from orbit_api.rules.resources import add_to

_NONE: Mapping[CapsuleKey, StoredCapsule] = MappingProxyType({})
_REQUESTS_AND_GPUS, _SIZE_AND_TEAM = attrgetter("size.requests", "gpus"), attrgetter("size", "key.team")
_A_MISSION = {MISSIONS: 1}

TEAM_TABLES: dict[type, str] = {
    Quota: "quotas",
    LimitRange: "limit_ranges",
    Autoscaler: "autoscalers",
    Secret: "secrets",
    ConfigMap: "config_maps",
    DisruptionBudget: "disruption_budgets",
}


# The change in the number of capsules, by size, team, node and devices. Pending capsules have no node.
Tally = dict[tuple[Size, str, str, tuple[int, ...]], int]


class State:
    """Every record, with running totals. Only `write` and `load` change it."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.quotas: dict[str, dict[str, Quota]] = {}
        self.limit_ranges: dict[str, dict[str, LimitRange]] = {}
        self.priority_classes: dict[str, PriorityClass] = {}
        self.downtimes: dict[str, Downtime] = {}
        self.autoscalers: dict[str, dict[str, Autoscaler]] = {}
        self.secrets: dict[str, dict[str, Secret]] = {}
        self.config_maps: dict[str, dict[str, ConfigMap]] = {}
        self.disruption_budgets: dict[str, dict[str, DisruptionBudget]] = {}
        self.fair_shares: dict[str, FairShare] = {}  # By team.
        self.missions: dict[MissionKey, StoredMission] = {}
        self.capsules: dict[MissionKey, dict[CapsuleKey, StoredCapsule]] = {}
        self.moved: dict[MissionKey, MovedMission] = {}
        self.stopping = StoppingRuns()
        self.standing = Standing()
        self.id_offset = IdOffset()
        self.now_s = 0.0  # The time of the change that is being decided. It is not stored.
        self.observed = Observations()  # Filled from agents' reports. It is not stored.

        self.rooms: dict[str, Room] = {}
        self.on_node: dict[str, dict[CapsuleKey, StoredCapsule]] = {}
        self.charged: dict[str, dict[str, int]] = {}  # By team, then by quota key.
        self.running: dict[str, dict[str, int]] = {}  # The requests and pod slots of each team's placed capsules.
        self.capacity: dict[str, int] = {}  # Of schedulable nodes, as is `used`.
        self.used: dict[str, int] = {}
        self.pending: dict[str, int] = {}
        self.unready_nodes = self.agents = self.image_agents = self.agents_ignoring_images = 0
        self.restored_nodes: dict[str, int] = {}  # The nodes that have a `restored_at`.
        self.restored_and_ready: dict[str, None] = {}
        self._running_shares: dict[str, float] = {}  # A cache for `running_share`, by team.
        self.capsule_count = 0
        self.counted: dict[MissionKey, dict[CapsuleKey, StoredCapsule]] = {}  # The records of more than one capsule.
        self._tally: Tally = {}
        self._last_counted: StoredCapsule | None = None  # The next slot that is looked up is likely to be in it too.
        self.tasks: dict[MissionKey, dict[str, Tasks]] = {}  # For each Module with an array or completions.
        self.arrays: dict[MissionKey, None] = {}
        self.jobs: dict[int, MissionKey] = {}  # By id.
        self.job_names: dict[tuple[str, str], dict[MissionKey, None]] = {}  # By team, and the name in their options.
        self.unrepeatable: dict[MissionKey, None] = {}  # Missions with a Module that is never requeued.
        self.dependents: dict[MissionKey, dict[MissionKey, None]] = {}  # The Missions that still await each Mission.
        self.scheduled_runs: dict[MissionKey, dict[MissionKey, None]] = {}  # The Missions that each schedule has made.
        self.movable: dict[MissionKey, None] = {}  # Missions that may still move, in arrival order.
        self.services: dict[str, dict[MissionKey, None]] = {}  # By team: the Missions that are not only jobs.
        self.shared_nodes: dict[str, None] = {}  # Nodes that run all their work under one account.
        self.secret_holders: dict[str, dict[CapsuleKey, None]] = {}  # By node.
        self.ports: dict[int, dict[str, CapsuleKey]] = {}  # The capsule that uses each port, by node.

    def records_of(self, mission: MissionKey) -> Mapping[CapsuleKey, StoredCapsule]:
        """A Mission's capsules as they are stored, so that one record may stand for many."""
        return self.capsules.get(mission, _NONE)

    def capsules_of(self, mission: MissionKey) -> dict[CapsuleKey, StoredCapsule]:
        """Returns a separate record for each of a Mission's capsules, ordered by Module and slot."""
        return {each.key: each for record in in_order(self.records_of(mission).values()) for each in record.singles()}

    def capsules_on(self, node: str) -> Mapping[CapsuleKey, StoredCapsule]:
        return self.on_node.get(node, _NONE)

    def record_for(self, key: CapsuleKey) -> StoredCapsule | None:
        """Returns the capsule's own record, or the counted record that includes the capsule."""
        records = self.capsules.get(mission := key[:2], _NONE)  # type: ignore[call-overload]
        record: StoredCapsule | None = records.get(key)
        if record is None and mission in self.counted and key.slot.isdecimal():
            slot, module, last = int(key.slot), key.module, self._last_counted
            if last and records.get(last.key) is last and last.key.module == module and slot in last.slots:
                return last
            counted = self.counted[key.mission_key].values()
            record = next((each for each in counted if each.key.module == module and slot in each.slots), None)
        if record and record.count > 1:
            self._last_counted = record
        return record

    def capsule(self, key: CapsuleKey) -> StoredCapsule | None:
        record = self.record_for(key)
        return record.part(range(slot := int(key.slot), slot + 1)) if record and record.count > 1 else record

    def holds(self, capsule: StoredCapsule) -> bool:
        """Whether this record matches the ledger's current state, for every capsule that it counts."""
        if (record := self.record_for(capsule.key)) is capsule or record is None:
            return record is capsule
        if record.count == 1:
            return record == capsule
        return (slots := capsule.slots).stop <= record.slots.stop and record.part(slots) == capsule

    def module_of(self, capsule: StoredCapsule) -> Module:
        return self.missions[capsule.mission_key].module_of(capsule)

    def tasks_of(self, array: StoredMission) -> Tasks:
        return self.tasks[array.key][array.modules[0].name]

    def unmade(self, admitted: StoredMission, module: Module) -> int:
        """Returns a bitmask of a Module's tasks or completions that have no capsule and have not ended."""
        if not (module.array or module.completions):
            return 0
        succeeded, failed = admitted.pruned_indexes
        wanted = module.indexes or (1 << module.completions) - 1
        return wanted & ~(self.tasks[admitted.key][module.name].made | succeeded | failed)

    def by_team(self, kind: type) -> dict[str, dict[str, Any]]:
        """Returns the table of one kind of per-team object, by team and then by name."""
        table: dict[str, dict[str, Any]] = getattr(self, TEAM_TABLES[kind])
        return table

    def autoscalers_of(self, mission: MissionKey) -> list[Autoscaler]:
        return [each for each in self.autoscalers.get(mission.team, {}).values() if each.mission_key == mission]

    def all_records(self) -> Iterator[StoredCapsule]:
        return (capsule for group in self.capsules.values() for capsule in group.values())

    def requested_on(self, node: str) -> dict[str, int]:
        requested = dict(self.nodes[node].allocatable)
        add_to(requested, self.rooms[node].free, -1)
        return requested

    def room_once_stopped(self, node: str) -> Room:
        return self.stopping.rooms_after.get(node) or self.rooms[node]

    def charged_stopping(self, key: CapsuleKey) -> Collection[StoredStop]:
        """A capsule's stopping runs count against its quota, unless the capsule itself does."""
        return () if (capsule := self.record_for(key)) and not capsule.finished else self.stopping.of_capsule(key)

    def closed_to(self, capsule: StoredCapsule) -> list[str]:
        """Returns the nodes where the capsule would share an account with another team and either has a Secret."""
        rivals = self.on_node if capsule.holds_secret else self.secret_holders
        return [
            node
            for node, here in rivals.items()
            if node in self.shared_nodes and any(each.team != capsule.team for each in here)
        ]

    def is_silent(self, node: str) -> bool:
        """Whether the node is not ready, or has been deleted."""
        return node not in self.nodes or not self.nodes[node].ready

    def dominant_share(self, amounts: Mapping[str, int]) -> float:
        """Returns the largest fraction of the capacity that the amounts take in any one resource."""
        share, capacity = 0.0, self.capacity
        for name, amount in amounts.items():
            if name in capacity and amount > share * capacity[name]:
                share = amount / capacity[name]
        return min(share, 1.0)

    def running_share(self, team: str) -> float:
        if team not in self.running:
            return 0.0
        if team not in self._running_shares:
            self._running_shares[team] = self.dominant_share(self.running[team])
        return self._running_shares[team]

    def write(self, writes: Iterable[Write], *, adds_up: bool = True) -> None:
        """Applies the writes and fills in each `before`. Rooms and totals are updated in bulk, if `adds_up`."""
        for write in writes:
            if (kind := type(record := write.record)) is StoredCapsule:
                write.before = self._write_capsule(record, not write.deleted)
            elif kind is StoredMission:
                write.before = self._write_mission(record, not write.deleted)
            else:
                self.add_up()
                write.before = self._write_other(record, not write.deleted)
        if adds_up and self._tally:
            self.add_up()

    def load(self, missions: dict[Any, StoredMission], capsules: Iterable[StoredCapsule]) -> None:
        """As `write`, but quicker, for a state that has only its nodes and policies so far."""
        self.missions |= missions
        for team, count in Counter(map(itemgetter(0), missions)).items():
            _add_for_team(self.charged, team, _A_MISSION, count)
        for admitted in missions.values():
            self._index_mission(admitted, True)
        groups, on_node, plain = self.capsules, self.on_node, defaultdict[str, list[StoredCapsule]](list)
        for capsule in capsules:
            key, mission = capsule.key, capsule.mission_key
            is_special = capsule.ports or capsule.size.holds_secret or (self.tasks and mission in self.tasks)
            if is_special or not capsule.holds_room:
                self._write_capsule(capsule, True)
            else:
                groups.setdefault(mission, {})[key] = on_node.setdefault(capsule.node, {})[key] = capsule
                plain[capsule.node].append(capsule)
        if len(groups) > sum(map(self.missions.__contains__, groups)):
            raise KeyError(min(groups.keys() - self.missions.keys()))
        self.add_up()
        alike = Counter[tuple[Size, str]](), Counter[tuple[Size, str]]()  # On other nodes, and on schedulable ones.
        for node, here in plain.items():
            self.rooms[node] = self.rooms[node].take_all(map(_REQUESTS_AND_GPUS, here))
            alike[self.nodes[node].schedulable].update(map(_SIZE_AND_TEAM, here))
        for is_used, counts in enumerate(alike):
            for (size, team), count in counts.items():
                self.capsule_count += count
                self._add_placed(size, team, count, is_used=bool(is_used))

    def fork(self) -> "State":
        """An independent copy. The records are immutable, so only the dicts that hold them are copied."""
        fork = copy.copy(self)
        vars(fork).update({name: copy_dicts(value) for name, value in vars(self).items()})
        fork.observed = Observations()
        fork.stopping = StoppingRuns(*map(copy_dicts, vars(self.stopping).values()))
        return fork

    def _write_other(self, record: Any, keep: bool) -> Any:
        match record:
            case StoredStop():
                return self._write_stopping(record, keep)
            case Node():
                return self._write_node(record, keep)
            case FairShare():
                return put(self.fair_shares, record.team, record, keep)
            case PriorityClass():
                return put(self.priority_classes, record.name, record, keep)
            case Downtime():
                return put(self.downtimes, record.name, record, keep)
            case MovedMission():
                return put(self.moved, record.key, record, keep)
            case IdOffset():
                earlier, self.id_offset = self.id_offset, record
                return earlier
            case Standing():
                replaced, self.standing = self.standing, record
                return replaced
            case _:
                return put_grouped(self.by_team(type(record)), record.team, record.name, record, keep)

    def _write_mission(self, admitted: StoredMission, keep: bool) -> StoredMission | None:
        before = put(self.missions, key := admitted.key, admitted, keep)
        if keep and not before:
            charged = self.charged.setdefault(key.team, {})
            charged[MISSIONS] = charged.get(MISSIONS, 0) + 1
        elif before:
            _add_for_team(self.charged, key.team, _A_MISSION, keep - 1)
            for name in before.awaits:
                put_grouped(self.dependents, MissionKey(key.team, name), key, None, False)
            if not (keep and admitted.may_move):
                self.movable.pop(key, None)
            if not (keep and admitted.template.modules[0].array):
                self.arrays.pop(key, None)
            self._unindex_job(before)
            if not keep or admitted.template.is_job:
                put_grouped(self.services, key.team, key, None, False)
        self._index_mission(admitted, keep)
        return before

    def _index_mission(self, admitted: StoredMission, keep: bool) -> None:
        key, template = admitted.key, admitted.template
        if admitted.scheduled_by:
            put_grouped(self.scheduled_runs, MissionKey(key.team, admitted.scheduled_by), key, None, keep)
        if self.tasks and not (keep and template.has_tasks):
            self.tasks.pop(key, None)
        if not keep:
            return
        if admitted.awaits and not admitted.stop_reason:
            for name in admitted.awaits:
                put_grouped(self.dependents, MissionKey(key.team, name), key, None, True)
        if template.is_job:
            self._index_job(admitted)
        else:
            self.services.setdefault(key.team, {})[key] = None
        if admitted.may_move:
            self.movable[key] = None
        if template.has_tasks:
            known, names = self.tasks.get(key, {}), (m.name for m in template.modules if m.array or m.completions)
            self.tasks[key] = {name: known.get(name) or self._count_tasks(key, name) for name in names}
            if template.modules[0].array:
                self.arrays[key] = None

    def _index_job(self, admitted: StoredMission) -> None:
        key, template = admitted.key, admitted.template
        self.jobs[admitted.job_id] = key
        if template.job and template.job.name:
            put_grouped(self.job_names, (key.team, template.job.name), key, None, True)
        if any(each.no_requeue for each in template.modules):
            self.unrepeatable[key] = None

    def _unindex_job(self, admitted: StoredMission) -> None:
        self.jobs.pop(admitted.job_id, None)
        self.unrepeatable.pop(admitted.key, None)
        if job := admitted.template.job:
            put_grouped(self.job_names, (admitted.key.team, job.name), admitted.key, None, False)

    def _count_tasks(self, key: MissionKey, module: str) -> Tasks:
        return reduce(Tasks.toggled, (each for each in self.records_of(key).values() if each.module == module), Tasks())

    def _write_capsule(self, capsule: StoredCapsule, keep: bool) -> StoredCapsule | None:
        key, mission, stopping = capsule.key, capsule.mission_key, self.stopping
        if has_stopping := stopping.by_capsule and key in stopping.by_capsule:
            self._charge_stopping(key, -1)
        before = put_grouped(self.capsules, mission, key, capsule, keep)
        if has_stopping:
            self._charge_stopping(key, 1)
        if capsule.awaits_stop or stopping.waiting:
            put(stopping.waiting, key, None, waits := keep and capsule.awaits_stop)
            follows = waits and bool((each := self.missions[mission]).scheduled_by or each.template.dependencies)
            put_grouped(stopping.followers, key.team, key, None, follows)
        if before is not None:
            self._index_capsule(before, False)
        if keep:
            self._index_capsule(capsule, True)
        return before

    def _index_capsule(self, capsule: StoredCapsule, keep: bool) -> None:
        key, mission, size, node = capsule.key, capsule.mission_key, capsule.size, capsule.node
        count = capsule.count if keep else -capsule.count
        self.capsule_count += count
        if capsule.count > 1:
            put_grouped(self.counted, mission, key, capsule, keep)
        if self.tasks and key.module in (tasks := self.tasks.get(mission, {})):
            tasks[key.module] = tasks[key.module].toggled(capsule)
        if capsule.finished:
            return
        if node:
            put_grouped(self.on_node, node, key, capsule, keep)
            if size.holds_secret:
                put_grouped(self.secret_holders, node, key, None, keep)
            for port in capsule.ports:
                put_grouped(self.ports, port, node, key, keep)
        place = size, key.team, node, capsule.gpus
        self._tally[place] = self._tally.get(place, 0) + count

    def add_up(self) -> None:
        placed: dict[tuple[Size, str, bool], int] = {}
        for (size, team, node, gpus), count in self._tally.items():
            if not node:
                add_to(self.pending, size.amounts, count)
                _add_for_team(self.charged, team, size.charge, count)
                continue
            if is_stopping := node in self.stopping.by_node:  # In this case `_set_room` updates `used`.
                self._set_room(node, self.room_once_stopped(node).take(size.requests, gpus, count))
            elif count:
                self.rooms[node] = self.rooms[node].take(size.requests, gpus, count)
            alike = size, team, not is_stopping and self.nodes[node].schedulable
            placed[alike] = placed.get(alike, 0) + count
        for (size, team, is_used), count in placed.items():
            self._add_placed(size, team, count, is_used=is_used)
        self._tally.clear()

    def _add_placed(self, size: Size, team: str, count: int, *, is_used: bool) -> None:
        _add_for_team(self.charged, team, size.charge, count)
        _add_for_team(self.running, team, size.amounts, count)
        self._running_shares.pop(team, None)
        if is_used:
            add_to(self.used, size.amounts, count)

    def _write_node(self, node: Node, keep: bool) -> Node | None:
        if before := self.nodes.get(node.name):
            self._count_node(before, -1)
        put(self.nodes, node.name, node, keep)
        room = node.empty_room()
        for capsule in self.capsules_on(node.name).values():
            room = room.take(capsule.requests, capsule.gpus)
        put(self.rooms, node.name, room, keep)
        self.stopping.rooms_after.pop(node.name, None)
        if keep:
            self._count_node(node, 1)
            if node.name in self.stopping.by_node:
                self._set_room(node.name, room)
        return before

    def _write_stopping(self, run: StoredStop, keep: bool) -> StoredStop | None:
        self._charge_stopping(key := run.capsule.key, -1)
        before = self.stopping.put(run, keep)
        self._charge_stopping(key, 1)
        if (node := run.capsule.node) in self.nodes:
            self._set_room(node, self.room_once_stopped(node))
        return before

    def _charge_stopping(self, key: CapsuleKey, sign: int) -> None:
        for run in self.charged_stopping(key):
            _add_for_team(self.charged, key.team, run.capsule.size.charge, sign)

    def _set_room(self, node: str, once_stopped: Room) -> None:
        is_stopping = node in self.stopping.by_node
        put(self.stopping.rooms_after, node, once_stopped, is_stopping)
        room = self.stopping.left_of(once_stopped, node) if is_stopping else once_stopped
        if self.nodes[node].schedulable:
            add_to(self.used, self.rooms[node].free)
            add_to(self.used, room.free, -1)
        self.rooms[node] = room

    def _count_node(self, node: Node, sign: int) -> None:
        self._running_shares.clear()
        put(self.restored_nodes, node.name, node.restored_at, sign > 0 and bool(node.restored_at))
        put(self.shared_nodes, node.name, None, sign > 0 and Ability.SHARED_ACCOUNT in node.abilities)
        put(self.restored_and_ready, node.name, None, node.ready and node.name in self.restored_nodes)
        self.unready_nodes += sign * (not node.ready)
        self.agents += sign * bool(node.agent)
        self.image_agents += sign * bool(node.agent and Ability.IMAGES in node.abilities)
        self.agents_ignoring_images += sign * (Ability.IGNORES_IMAGES in node.abilities)
        if node.schedulable:
            add_to(self.capacity, node.allocatable, sign)
            add_to(self.used, self.requested_on(node.name), sign)


def in_order(records: Collection[StoredCapsule]) -> Collection[StoredCapsule]:
    """Sorts one Mission's records by Module and ordinal. Splitting a counted record leaves them out of order."""
    if len(records) < 2:
        return records
    modules = {name: at for at, name in enumerate(dict.fromkeys(each.key.module for each in records))}
    return sorted(records, key=lambda c: (modules[c.key.module], int(slot) if (slot := c.key.slot).isdecimal() else 0))


def _add_for_team(sums: dict[str, dict[str, int]], team: str, amounts: Mapping[str, int], times: int) -> None:
    if amounts and times:
        add_to(sums.setdefault(team, {}), amounts, times)
        if not sums[team]:
            del sums[team]
