"""The ledger's records, and the sums and indexes that follow from them."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from constellation.core.ledger.observations import Observations
from constellation.core.ledger.stopping_runs import StoppingRuns
from constellation.core.ledger.tables import copy_dicts, put, put_grouped
from constellation.core.ledger.tasks import Tasks
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare, LimitRange, PriorityClass, Quota
from orbit_api.model.records import AdmittedMission, Capsule, Event, MovedMission, PublicRecord, Standing, StoppingRun
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.services import DisruptionBudget
from orbit_api.primitives import limits
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.constraints import Ability
from orbit_api.rules.fit import Room
from orbit_api.rules.quota import MISSIONS, charge
from orbit_api.rules.resources import PODS, Resources, add_to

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
        self.stopping = StoppingRuns()
        self.standing = Standing()
        self.now_s = 0.0  # The time of the change that is being decided. It is no record.
        self.observed = Observations()  # Nor is this, which agents' reports fill.

        self.rooms: dict[str, Room] = {}
        self.on_node: dict[str, dict[CapsuleKey, Capsule]] = {}
        self.charged: dict[str, dict[str, int]] = {}  # By team, then by quota key.
        self.running: dict[str, dict[str, int]] = {}  # The requests and pod slots of each team's placed capsules.
        self.capacity: dict[str, int] = {}  # Of schedulable nodes, as is `used`.
        self.used: dict[str, int] = {}
        self.pending: dict[str, int] = {}
        self.unready_nodes = self.agents = self.image_agents = 0
        self.restored_nodes: dict[str, int] = {}  # Those that have a `restored_at`.
        self.restored_and_ready: dict[str, None] = {}
        self._running_shares: dict[str, float] = {}  # Those that have been asked for since they last changed.
        self.capsule_count = 0
        self.tasks: dict[MissionKey, Tasks] = {}  # Of each array.
        self.dependents: dict[MissionKey, dict[MissionKey, None]] = {}  # Those that still wait for each Mission.
        self.scheduled_runs: dict[MissionKey, dict[MissionKey, None]] = {}  # The Missions that each schedule has made.
        self.movable: dict[MissionKey, None] = {}  # Those that may still move, in the order in which they came.
        self.services: dict[str, dict[MissionKey, None]] = {}  # By team: the Missions that are not only jobs.
        self.shared_nodes: dict[str, None] = {}  # Those that run all their work under one account.
        self.secret_holders: dict[str, dict[CapsuleKey, None]] = {}  # By node.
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

    def room_once_stopped(self, node: str) -> Room:
        return self.stopping.rooms_after.get(node) or self.rooms[node]

    def charged_stopping(self, key: CapsuleKey) -> Collection[StoppingRun]:
        """A capsule's stopping runs count against its quota, unless the capsule itself does."""
        return () if (capsule := self.capsule(key)) and not capsule.finished else self.stopping.of_capsule(key)

    def closed_to(self, capsule: Capsule) -> list[str]:
        """The nodes where it would share an account with another team's work, and one of the two holds a Secret."""
        rivals = self.on_node if capsule.holds_secret else self.secret_holders
        return [
            node
            for node, here in rivals.items()
            if node in self.shared_nodes and any(each.team != capsule.team for each in here)
        ]

    def is_silent(self, node: str) -> bool:
        """Whether it is not ready, or has been deleted."""
        return node not in self.nodes or not self.nodes[node].ready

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
            case StoppingRun():
                return self._write_stopping(record, keep)
            case AdmittedMission():
                return self._write_mission(record, keep)
            case Node():
                return self._write_node(record, keep)
            case Quota() | LimitRange() | Autoscaler() | Secret() | ConfigMap() | DisruptionBudget():
                return put_grouped(self.by_team(type(record)), record.team, record.name, record, keep)
            case FairShare():
                return put(self.fair_shares, record.team, record, keep)
            case PriorityClass():
                return put(self.priority_classes, record.name, record, keep)
            case MovedMission():
                return put(self.moved, record.key, record, keep)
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
        vars(fork).update({name: copy_dicts(value) for name, value in vars(self).items()})
        fork.observed = Observations()
        fork.stopping = StoppingRuns(*map(copy_dicts, vars(self.stopping).values()))
        return fork

    def _is_plainly_placed(self, capsule: Capsule) -> bool:
        is_special = capsule.ports or capsule.holds_secret or (self.tasks and capsule.mission_key in self.tasks)
        return capsule.holds_room and not is_special

    def _write_mission(self, admitted: AdmittedMission, keep: bool) -> AdmittedMission | None:
        before = put(self.missions, key := admitted.key, admitted, keep)
        _add_for_team(self.charged, key.team, {MISSIONS: 1}, keep - (before is not None))
        for each, is_there in ((before, False), (admitted, keep)) if before or admitted.awaits else ():
            for name in each.awaits if each and not each.stop_reason else ():
                put_grouped(self.dependents, MissionKey(key.team, name), key, None, is_there)
        put_grouped(self.services, key.team, key, None, keep and not admitted.mission.is_job)
        if admitted.may_move or self.movable:
            put(self.movable, key, None, keep and admitted.may_move)
        if admitted.scheduled_by:
            put_grouped(self.scheduled_runs, MissionKey(key.team, admitted.scheduled_by), key, None, keep)
        if keep and admitted.mission.modules[0].array:
            self.tasks.setdefault(key, Tasks())
        elif before:
            self.tasks.pop(key, None)
        return before

    def _write_capsule(self, capsule: Capsule, keep: bool) -> Capsule | None:
        key, mission, stopping = capsule.key, capsule.mission_key, self.stopping
        if has_stopping := stopping.by_capsule and key in stopping.by_capsule:
            self._charge_stopping(key, -1)
        before = put_grouped(self.capsules, mission, key, capsule, keep)
        if has_stopping:
            self._charge_stopping(key, 1)
        if capsule.awaits_stop or stopping.waiting:
            put(stopping.waiting, key, None, waits := keep and capsule.awaits_stop)
            follows = waits and bool((admitted := self.missions[mission]).scheduled_by or admitted.mission.dependencies)
            put_grouped(stopping.followers, key.team, key, None, follows)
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
            put_grouped(self.on_node, node, key, capsule, sign > 0)
            if node in self.stopping.by_node:
                self._set_room(node, self.room_once_stopped(node).take(capsule.requests, capsule.gpus, sign))
                sums = {}
            else:
                self.rooms[node] = self.rooms[node].take(capsule.requests, capsule.gpus, sign)
            if capsule.holds_secret:
                put_grouped(self.secret_holders, node, key, None, sign > 0)
            for port in capsule.ports:
                put_grouped(self.ports, port, node, key, sign > 0)
            _add_for_team(self.running, capsule.team, amounts, sign)
            self._running_shares.pop(capsule.team, None)
            if not self.nodes[node].schedulable:
                return
        add_to(sums, amounts, sign)

    def _write_node(self, node: Node, keep: bool) -> Node | None:
        if before := self.nodes.get(node.name):
            self._count_node(before, -1)
        put(self.nodes, node.name, node, keep)
        room = Room.of(node.allocatable)
        for capsule in self.capsules_on(node.name).values():
            room = room.take(capsule.requests, capsule.gpus)
        put(self.rooms, node.name, room, keep)
        self.stopping.rooms_after.pop(node.name, None)
        if keep:
            self._count_node(node, 1)
            if node.name in self.stopping.by_node:
                self._set_room(node.name, room)
        return before

    def _write_stopping(self, run: StoppingRun, keep: bool) -> StoppingRun | None:
        self._charge_stopping(key := run.capsule.key, -1)
        before = self.stopping.put(run, keep)
        self._charge_stopping(key, 1)
        if (node := run.capsule.node) in self.nodes:
            self._set_room(node, self.room_once_stopped(node))
        return before

    def _charge_stopping(self, key: CapsuleKey, sign: int) -> None:
        for run in self.charged_stopping(key):
            _add_for_team(self.charged, key.team, charge(run.capsule.requests, run.capsule.limits), sign)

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
