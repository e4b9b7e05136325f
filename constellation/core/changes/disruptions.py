"""The one rule for taking a replica away: which goes first, and how many may go.

Rollouts, drains, scaling and the autoscaler keep to it. Preemption weighs it.
"""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from constellation.core.changes.capsules import own_node
from constellation.core.changes.readiness import Readiness, readiness_of
from constellation.core.ledger.records import StoredCapsule, StoredMission
from constellation.core.ledger.state import State
from orbit_api.model.keys import MissionKey, ModuleKey
from orbit_api.model.mission import Module
from orbit_api.model.services import DisruptionBudget, DisruptionStatus


class Leeway(NamedTuple):
    """What a Module's own rollout settings allow: capsules above its replica count, and replicas that are down."""

    surge: int
    unavailable: int


class Budget(NamedTuple):
    """`spare` more replicas that serve may go. It is `firm` if someone wrote it for that, and is no rollout default."""

    name: str
    spare: int
    firm: bool


def may_surge(module: Module) -> bool:
    return not (module.per_node or module.rollout.in_place)


def leeway_of(module: Module, replicas: int) -> Leeway:
    """One of the two is always above 0, or nothing could ever be replaced."""
    leeway = Leeway(module.rollout.surge(replicas) * may_surge(module), module.rollout.unavailable(replicas))
    if any(leeway):
        return leeway
    return Leeway(1, 0) if may_surge(module) and module.rollout.wants_all_ready else Leeway(0, 1)


def is_drained(state: State, admitted: StoredMission, capsule: StoredCapsule) -> bool:
    """Whether it is a replica of a service, on a node that it is to leave."""
    if not capsule.holds_room or not state.nodes[capsule.node].draining or admitted.template.gang:
        return False
    return not (module := admitted.module_of(capsule)).is_job and not own_node(capsule, module)


def is_outgoing(state: State, admitted: StoredMission, capsule: StoredCapsule) -> bool:
    """Whether a rollout or a drain is to replace it."""
    return capsule.revision != admitted.revision(capsule.module) or is_drained(state, admitted, capsule)


class Tallies:
    """What each DisruptionBudget covers, counted once and then only for the Missions that are said to have changed."""

    def __init__(self) -> None:
        self._counts: dict[DisruptionBudget, dict[MissionKey, tuple[int, int]]] = {}
        self._totals: dict[DisruptionBudget, tuple[int, int]] = {}
        self._changed: dict[DisruptionBudget, set[MissionKey]] = {}

    def __bool__(self) -> bool:
        return bool(self._counts)

    def note_change(self, key: MissionKey) -> None:
        for budget, changed in self._changed.items():
            if budget.team == key.team:
                changed.add(key)

    def total(
        self, budget: DisruptionBudget, keys: Iterable[MissionKey], count: Callable[[MissionKey], tuple[int, int]]
    ) -> tuple[int, int]:
        """The sums of `count` over the `keys`."""
        counts, (replicas, available) = self._counts.setdefault(budget, {}), self._totals.get(budget, (0, 0))
        for key in self._changed.get(budget, keys):
            before, counts[key] = counts.get(key, (0, 0)), count(key)
            replicas, available = replicas + counts[key][0] - before[0], available + counts[key][1] - before[1]
        self._totals[budget], self._changed[budget] = (replicas, available), set()
        return replicas, available


class Disruptions:
    """The budgets as they stand for one decision. `changed` is a Mission as that decision is to leave it."""

    def __init__(self, state: State, changed: StoredMission | None = None, tallies: Tallies | None = None) -> None:
        self._state = state
        self._changed = changed
        self._budgets: dict[ModuleKey, list[Budget]] = {}
        self._tallies = Tallies() if tallies is None else tallies

    def serves(self, capsule: StoredCapsule) -> bool:
        """One that is to stay must have proved itself. One that is to go counts as long as it is ready."""
        readiness = readiness_of(self._state, capsule)
        if readiness is Readiness.READY:
            return is_outgoing(self._state, self._admitted(capsule.mission_key), capsule)
        return readiness is Readiness.AVAILABLE

    def covering(self, key: MissionKey, module: Module) -> list[DisruptionBudget]:
        budgets = self._state.disruption_budgets.get(key.team, {}).values()
        return [each for each in budgets if each.covers(key.name, module)]

    def status(self, budget: DisruptionBudget) -> DisruptionStatus:
        def count(key: MissionKey) -> tuple[int, int]:
            admitted = self._admitted(key) if key in self._state.missions else None
            modules = admitted.modules if admitted and not (admitted.stop_reason or admitted.deferred) else ()
            counts = [self._count(key, each) for each in modules if budget.covers(key.name, each)]
            return sum(each for each, _ in counts), sum(each for _, each in counts)

        team, only = budget.team, budget.only_mission
        keys = [MissionKey(team, only)] if only else self._state.services.get(team, ())
        replicas, available = self._tallies.total(budget, keys, count)
        return DisruptionStatus(
            team=team, name=budget.name, replicas=replicas, available=available, least=budget.least_ready(replicas)
        )

    def shared_budgets(self, key: MissionKey, module: Module) -> list[Budget]:
        """The DisruptionBudgets that cover the Module."""
        statuses = map(self.status, self.covering(key, module))
        return [Budget(f"DisruptionBudget {s.team}/{s.name}", s.available - s.least, firm=True) for s in statuses]

    def fewest_replicas(self, key: MissionKey, module: Module) -> tuple[int, str]:
        """The count below which the Module could not meet a DisruptionBudget, and that one's name."""
        needs = [
            (each.least_count - (self.status(each).replicas - module.replicas), each.name)
            for each in self.covering(key, module)
        ]
        return max(needs, default=(0, ""))

    def guards(self, capsule: StoredCapsule) -> bool:
        """Whether any budget counts it. Where nothing runs, only a DisruptionBudget does."""
        module = self._admitted(capsule.mission_key).module(capsule.module)
        if module.is_job or not capsule.holds_room:
            return False
        is_running = self._state.nodes[capsule.node].agent and module.runs
        return bool(is_running or self.covering(capsule.mission_key, module))

    def breaches(self, going: Iterable[StoredCapsule]) -> Iterator[tuple[StoredCapsule, Budget]]:
        """Each that would go beyond a budget, if they were taken away in this order."""
        spent = Counter[str]()
        for capsule in (each for each in going if self.guards(each) and self.serves(each)):
            budgets = self._budgets_of(capsule)
            spent.update(each.name for each in budgets)
            if broken := next((each for each in budgets if spent[each.name] > each.spare), None):
                yield capsule, broken

    def least_serving_first(
        self,
        module: Module,
        candidates: Sequence[StoredCapsule],
        others: Sequence[StoredCapsule] = (),
        *,
        by_spread: bool = False,
    ) -> Iterator[StoredCapsule]:
        """Then those on a draining node, those that are the most crowded, and the highest ordinals.

        `others` stay, and add to the crowding. `by_spread` puts crowding before all else.
        """
        crowds, own = Counter(self._domains(module, [*candidates, *others])), Counter(self._domains(module, candidates))
        ranks = [self._rank(each) for each in candidates]
        alike: dict[tuple[tuple[int, str], ...], list[int]] = {}  # By their domains, with the first to go last.
        for position in sorted(range(len(candidates)), key=ranks.__getitem__, reverse=True):
            alike.setdefault(tuple(self._domains(module, [candidates[position]])), []).append(position)

        def key(domains: tuple[tuple[int, str], ...]) -> tuple[object, ...]:
            serving, ordinal = ranks[alike[domains][-1]]
            crowding = [-crowds[each] for each in domains], [-own[each] for each in domains]
            return (crowding[0], serving, ordinal) if by_spread else (serving, crowding, ordinal)

        heapq.heapify(heap := [(key(each), each) for each in alike])
        while heap:
            known, domains = heapq.heappop(heap)
            if known == key(domains):  # Or it is less crowded than it was, and only takes its new place.
                yield candidates[alike[domains].pop()]
                crowds.subtract(domains)
                own.subtract(domains)
            if alike[domains]:
                heapq.heappush(heap, (key(domains), domains))

    def surplus(self, module: Module, capsules: Sequence[StoredCapsule]) -> list[StoredCapsule]:
        """Those to give up to come down to the Module's replicas. A required spread is kept if the budgets allow."""
        if (count := len(capsules) - module.replicas) <= 0:
            return []
        going = list(itertools.islice(self.least_serving_first(module, capsules), count))
        if not (skew := self._skew_without(module, capsules, going)):
            return going
        evener = list(itertools.islice(self.least_serving_first(module, capsules, by_spread=True), count))
        is_better = self._skew_without(module, capsules, evener) < skew and not any(self.breaches(evener))
        is_left_ready = any(readiness_of(self._state, each) >= Readiness.READY for each in {*capsules} - {*evener})
        return evener if is_better and is_left_ready else going

    def _admitted(self, key: MissionKey) -> StoredMission:
        return self._changed if self._changed and self._changed.key == key else self._state.missions[key]

    def _count(self, key: MissionKey, module: Module) -> tuple[int, int]:
        """The replicas that the Module is to have, and the capsules that serve."""
        own = [each for each in self._state.records_of(key).values() if each.module == module.name]
        return len(own) if module.per_node else module.replicas, sum(map(self.serves, own))

    def _budgets_of(self, capsule: StoredCapsule) -> list[Budget]:
        if capsule.module_key not in self._budgets:
            module = self._admitted(key := capsule.mission_key).module(capsule.module)
            replicas, serving = self._count(key, module)
            spare = serving - replicas + leeway_of(module, replicas).unavailable
            own = Budget(f"the rollout settings of {key}/{module.name}", spare, module.rollout.wants_all_ready)
            self._budgets[capsule.module_key] = [*self.shared_budgets(key, module), own]
        return self._budgets[capsule.module_key]

    def _rank(self, capsule: StoredCapsule) -> tuple[tuple[int, bool], int]:
        readiness = Readiness.AVAILABLE if self.serves(capsule) else readiness_of(self._state, capsule)
        stays = not (capsule.holds_room and self._state.nodes[capsule.node].draining)
        return (readiness, stays), -int(capsule.slot) if capsule.slot.isdecimal() else 0

    def _domains(self, module: Module, capsules: Iterable[StoredCapsule]) -> Iterator[tuple[int, str]]:
        """For each placed capsule and each spread rule, the required ones first: its place, and the node's value."""
        rules = sorted(enumerate(module.spread), key=lambda each: not each[1].required)
        for capsule in (each for each in capsules if each.holds_room) if rules else ():
            labels = self._state.nodes[capsule.node].all_labels
            yield from ((position, labels.get(rule.key, "")) for position, rule in rules)

    def _skew_without(self, module: Module, capsules: Sequence[StoredCapsule], going: Sequence[StoredCapsule]) -> int:
        """By how much those that are left would be beyond their required skews."""
        left = Counter(self._domains(module, capsules))
        left.subtract(self._domains(module, going))
        beyond = 0
        for position, rule in enumerate(module.spread):
            counts = [count for (each, _), count in left.items() if each == position]
            if counts and rule.required and not rule.at_most:
                beyond += max(max(counts) - min(counts) - rule.max_skew, 0)
        return beyond
