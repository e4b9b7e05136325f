"""Capsules that are placed together: a single capsule, a gang, or all of a Mission that must fit now."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from constellation.core.changes.capsules import own_node
from constellation.core.ledger.records import StoredCapsule, StoredMission
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Module
from orbit_api.rules.resources import add_to
from orbit_api.rules.waits import UNLIMITED_S


class ReplicaGroup(NamedTuple):
    """Capsules of one Module that may use the same nodes. `node` is the node that they are tied to, if any."""

    module: Module
    node: str
    capsules: list[StoredCapsule]


class Account(NamedTuple):
    team: str
    user: str


@dataclass(frozen=True, slots=True, eq=False)
class Work:
    """`total` is the sum of the requests, with pod slots. `limit_s` is the longest time limit, or infinite for none."""

    sets: list[ReplicaGroup]
    account: Account
    priority: int
    preempts: bool
    gang: bool
    total: dict[str, int]
    limit_s: float

    @classmethod
    def of(cls, admitted: StoredMission, capsules: Iterable[StoredCapsule]) -> "Work":
        sets: dict[tuple[str, str], ReplicaGroup] = {}
        for capsule in capsules:
            module = admitted.module_of(capsule)
            if (key := (module.name, own_node(capsule, module))) not in sets:
                sets[key] = ReplicaGroup(module, key[1], [])
            sets[key].capsules.extend(capsule.singles())
        total: dict[str, int] = {}
        for each in sets.values():
            add_to(total, each.module.envelope.demand.amounts, len(each.capsules))
        limit_s = max((limit_of(each.module) for each in sets.values()), default=0.0)
        account, gang = Account(admitted.key.team, admitted.user), admitted.template.gang
        return cls(list(sets.values()), account, admitted.priority, admitted.preempts, gang, total, limit_s)

    @property
    def count(self) -> int:
        return sum(len(each.capsules) for each in self.sets)

    @property
    def span_s(self) -> float:
        return max(span_of(each.module) for each in self.sets)

    @property
    def mission(self) -> MissionKey:
        return self.sets[0].capsules[0].mission_key


def limit_of(module: Module) -> float:
    return module.time_limit_s or math.inf


def span_of(module: Module) -> float:
    """How long the Module needs a node to be free of downtimes. It is 0 for a service, which can move at any time."""
    return (module.time_limit_s or UNLIMITED_S) if module.is_job else 0.0
