"""The ledger's records, and the sums and indexes that follow from them."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from constellation.core.ledger.readiness import Readiness, by_placement
from constellation.core.ledger.tasks import Tasks
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare, LimitRange, PriorityClass, Quota
from orbit_api.model.records import AdmittedMission, Capsule, Event, MovedMission, PublicRecord, Standing
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.services import DisruptionBudget
from orbit_api.primitives import limits
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.constraints import Ability
from orbit_api.rules.fit import Room
from orbit_api.rules.quota import MISSIONS, charge
from orbit_api.rules.resources import PODS, Resources, add_to

K = TypeVar("K")
G = TypeVar("G")
V = TypeVar("V")

TEAM_TABLES: dict[type, str] = {
    Quota: "quotas",
    LimitRange: "limit_ranges",
    Autoscaler: "autoscalers",
    Secret: "secrets",
    ConfigMap: "config_maps",
    DisruptionBudget: "disruption_budgets",
}


class State:
    """Every record, with running totals. Only `write` and `write_all` change it."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.quotas: dict[str, dict[str, Quota]] = {}
        self.limit_ranges: dict[str, dict[str, LimitRange]] = {}
        self.priority_classes: dict[str, PriorityClass] = {}
        self.autoscalers: dict[str, dict[str, Autoscaler]] = {}
        self.secrets: dict[str, dict[str, Secret]] = {}
        self.config_maps: dict[str, dict[str, ConfigMap]] = {}
        self.disruption_budgets: dict[str, dict[str, DisruptionBudget]] = {}
        self.fair_shares: dict[str, FairShare] = {}  # By team.
        self.missions: dict[MissionKey, AdmittedMission] = {}
        self.capsules: dict[MissionKey, dict[CapsuleKey, Capsule]] = {}
        self.moved: dict[MissionKey, MovedMission] = {}
        self.standing = Standing()
        self.now_s = 0.0  # The time of the change that is being decided. It is no record.
        self.readiness_of: Callable[[Capsule], Readiness] = by_placement  # Nor is this, which agents' reports decide.

        self.rooms: dict[str, Room] = {}
        self.on_node: dict[str, dict[CapsuleKey, Capsule]] = {}
        self.charged: dict[str, dict[str, int]] = {}  # By team, then by quota key.
        self.running: dict[str, dict[str, int]] = {}  # The requests and pod slots of each team's placed capsules.
        self.capacity: dict[str, int] = {}  # Of schedulable nodes, as is `used`.
        self.used: dict[str, int] = {}
        self.pending: dict[str, int] = {}
        self.unready_nodes = self.agents = self.image_agents = 0
        self._running_shares: dict[str, float] = {}  # Those that have been asked for since they last changed.
        self.capsule_count = 0
        self.tasks: dict[MissionKey, Tasks] = {}  # Of each array.
        self.dependents: dict[MissionKey, dict[MissionKey, None]] = {}  # Those that still wait for each Mission.
        self.scheduled_runs: dict[MissionKey, dict[MissionKey, None]] = {}  # The Missions that each schedule has made.
        self.movable: dict[MissionKey, None] = {}  # Those that may still move, in the order in which they came.
        self.services: dict[str, dict[MissionKey, None]] = {}  # By team: the Missions that are not only jobs.
        self.ports: dict[int, dict[str, CapsuleKey]] = {}  # Which capsule has each, by node.

    def capsules_of(self, mission: MissionKey) -> Mapping[CapsuleKey, Capsule]:
        return self.capsules.get(mission, {})

    def capsules_on(self, node: str) -> Mapping[CapsuleKey, Capsule]:
        return self.on_node.get(node, {})

    def capsule(self, key: CapsuleKey) -> Capsule | None:
        return group.get(key) if (group := self.capsules.get(key.mission_key)) else None

    def holds(self, capsule: Capsule) -> bool:
        """Whether the capsule is as the ledger now has it."""
        current = self.capsule(capsule.key)
        return current is capsule or current == capsule

    def module_of(self, capsule: Capsule) -> Module:
        return self.missions[capsule.mission_key].module_of(capsule)

    def by_team(self, kind: type) -> dict[str, dict[str, Any]]:
        """The table of a kind of which each team may have several, by name."""
        table: dict[str, dict[str, Any]] = getattr(self, TEAM_TABLES[kind])
        return table

    def autoscalers_of(self, mission: MissionKey) -> list[Autoscaler]:
        return [each for each in self.autoscalers.get(mission.team, {}).values() if each.mission_key == mission]

    def all_capsules(self) -> Iterator[Capsule]:
        return (capsule for group in self.capsules.values() for capsule in group.values())

    def requested_on(self, node: str) -> dict[str, int]:
        requested = dict(self.nodes[node].allocatable)
        add_to(requested, self.rooms[node].free, -1)
        return requested

    def dominant_share(self, amounts: Mapping[str, int]) -> float:
        """The largest part of the capacity that they take in any one resource."""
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

    def write(self, event: Event) -> PublicRecord | None:
        """Returns the record that was there before."""
        record, keep = event.record, not event.deleted
        match record:
            case Capsule():
                return self._write_capsule(record, keep)
            case AdmittedMission():
                return self._write_mission(record, keep)
            case Node():
                return self._write_node(record, keep)
            case Quota() | LimitRange() | Autoscaler() | Secret() | ConfigMap() | DisruptionBudget():
                return _put_grouped(self.by_team(type(record)), record.team, record.name, record, keep)
            case FairShare():
                return _put(self.fair_shares, record.team, record, keep)
            case PriorityClass():
                return _put(self.priority_classes, record.name, record, keep)
            case MovedMission():
                return _put(self.moved, record.key, record, keep)
            case Standing():
                replaced, self.standing = self.standing, record
                return replaced

    def write_all(self, records: Iterable[PublicRecord]) -> None:
        """As `write`, for records that it does not have yet. Placed capsules are added to the totals together."""
        alike = defaultdict[tuple[str, Resources, Resources], int](int)
        taken: dict[str, list[Resources]] = {name: [] for name, node in self.nodes.items() if node.schedulable}
        for record in records:
            if type(record) is AdmittedMission:
                self._write_mission(record, True)
            elif type(record) is Capsule and self._is_plainly_placed(record) and (node := record.node) in taken:
                self.capsules.setdefault(record.mission_key, {})[key := record.key] = record
                self.on_node.setdefault(node, {})[key] = record
                alike[record.team, record.requests, record.limits] += 1
                if record.gpus:
                    self.rooms[node] = self.rooms[node].take(record.requests, record.gpus)
                else:
                    taken[node].append(record.requests)
            else:
                self.write(Event(record))
        for (team, requests, caps), count in alike.items():
            self.capsule_count += count
            add_to(self.used, amounts := _with_slot(requests), count)
            _add_for_team(self.running, team, amounts, count)
            _add_for_team(self.charged, team, charge(requests, caps), count)
            self._running_shares.pop(team, None)
        self.rooms |= {node: self.rooms[node].take_all(each) for node, each in taken.items() if each}

    def fork(self) -> "State":
        """An independent copy. The records are immutable, so only the dicts that hold them are copied."""
        fork = copy.copy(self)
        vars(fork).update({name: _copy_dicts(value) for name, value in vars(self).items()})
        return fork

    def _is_plainly_placed(self, capsule: Capsule) -> bool:
        return capsule.holds_room and not capsule.ports and not (self.tasks and capsule.mission_key in self.tasks)

    def _write_mission(self, admitted: AdmittedMission, keep: bool) -> AdmittedMission | None:
        before = _put(self.missions, key := admitted.key, admitted, keep)
        _add_for_team(self.charged, key.team, {MISSIONS: 1}, keep - (before is not None))
        for each, is_there in ((before, False), (admitted, keep)) if before or admitted.awaits else ():
            for name in each.awaits if each and not each.stop_reason else ():
                _put_grouped(self.dependents, MissionKey(key.team, name), key, None, is_there)
        _put_grouped(self.services, key.team, key, None, keep and not admitted.mission.is_job)
        if admitted.may_move or self.movable:
            _put(self.movable, key, None, keep and admitted.may_move)
        if admitted.scheduled_by:
            _put_grouped(self.scheduled_runs, MissionKey(key.team, admitted.scheduled_by), key, None, keep)
        if keep and admitted.mission.modules[0].array:
            self.tasks.setdefault(key, Tasks())
        elif before:
            self.tasks.pop(key, None)
        return before

    def _write_capsule(self, capsule: Capsule, keep: bool) -> Capsule | None:
        key, mission = capsule.key, capsule.mission_key
        before = _put_grouped(self.capsules, mission, key, capsule, keep)
        if mission in self.tasks and _could_be_task(capsule):
            self.tasks[mission] = self.tasks[mission].after(before, capsule if keep else None)
        self.capsule_count += keep - (before is not None)
        was = charge(before.requests, before.limits) if before and not before.finished else None
        now = charge(capsule.requests, capsule.limits) if keep and not capsule.finished else None
        if now and now is not was:  # Most writes only move a capsule.
            _add_for_team(self.charged, capsule.team, now, 1)
        if before and was:
            self._count_capsule(key, before, -1)
            if was is not now:
                _add_for_team(self.charged, capsule.team, was, -1)
        if now:
            self._count_capsule(key, capsule, 1)
        return before

    def _count_capsule(self, key: CapsuleKey, capsule: Capsule, sign: int) -> None:
        sums, amounts = self.pending, _with_slot(capsule.requests)
        if not capsule.pending:
            node, sums = capsule.node, self.used
            _put_grouped(self.on_node, node, key, capsule, sign > 0)
            self.rooms[node] = self.rooms[node].take(capsule.requests, capsule.gpus, sign)
            for port in capsule.ports:
                _put_grouped(self.ports, port, node, key, sign > 0)
            _add_for_team(self.running, capsule.team, amounts, sign)
            self._running_shares.pop(capsule.team, None)
            if not self.nodes[node].schedulable:
                return
        add_to(sums, amounts, sign)

    def _write_node(self, node: Node, keep: bool) -> Node | None:
        if before := self.nodes.get(node.name):
            self._count_node(before, -1)
        _put(self.nodes, node.name, node, keep)
        room = Room.of(node.allocatable)
        for capsule in self.capsules_on(node.name).values():
            room = room.take(capsule.requests, capsule.gpus)
        _put(self.rooms, node.name, room, keep)
        if keep:
            self._count_node(node, 1)
        return before

    def _count_node(self, node: Node, sign: int) -> None:
        self._running_shares.clear()
        self.unready_nodes += sign * (not node.ready)
        self.agents += sign * bool(node.agent)
        self.image_agents += sign * bool(node.agent and Ability.IMAGES in node.abilities)
        if node.schedulable:
            add_to(self.capacity, node.allocatable, sign)
            add_to(self.used, self.requested_on(node.name), sign)


def _could_be_task(capsule: Capsule) -> bool:
    """An array may replace a per-node Module, whose slots are names. Its capsules go before any task is made."""
    return capsule.slot.isdecimal() and int(capsule.slot) < limits.ARRAY_TASKS


def _add_for_team(sums: dict[str, dict[str, int]], team: str, amounts: Mapping[str, int], times: int) -> None:
    if amounts and times:
        add_to(sums.setdefault(team, {}), amounts, times)
        if not sums[team]:
            del sums[team]


@bounded_cache(8192)
def _with_slot(requests: Resources) -> Resources:
    return Resources.total([requests, {PODS: 1}])


def _put(table: dict[K, V], key: K, value: V, keep: bool) -> V | None:
    if not keep:
        return table.pop(key, None)
    before = table.get(key)
    table[key] = value
    return before


def _put_grouped(groups: dict[G, dict[K, V]], group: G, key: K, value: V, keep: bool) -> V | None:
    if keep and group not in groups:
        groups[group] = {key: value}
        return None
    before = _put(members := groups.get(group, {}), key, value, keep)
    if not members:
        groups.pop(group, None)
    return before


def _copy_dicts(value: Any) -> Any:
    if type(value) is not dict:
        return value
    return {key: dict(item) if type(item) is dict else item for key, item in value.items()}
