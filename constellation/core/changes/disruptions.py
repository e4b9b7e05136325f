"""The shared rule for removing replicas: which go first, and how many may go.

Rollouts, drains, scaling and the autoscaler obey the rule. Preemption only takes it into account.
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
    """Allows `spare` more serving replicas to go. It is `firm` if a user asked for it, unlike a rollout default."""

    name: str
    spare: int
    firm: bool


def may_surge(module: Module) -> bool:
    return not (module.per_node or module.rollout.in_place)


def leeway_of(module: Module, replicas: int) -> Leeway:
    """Returns the Module's leeway. At least one value is above 0, or no replica could ever be replaced."""
    leeway = Leeway(module.rollout.surge(replicas) * may_surge(module), module.rollout.unavailable(replicas))
    if any(leeway):
        return leeway
    return Leeway(1, 0) if may_surge(module) and module.rollout.wants_all_ready else Leeway(0, 1)


def is_drained(state: State, admitted: StoredMission, capsule: StoredCapsule) -> bool:
    """Whether the capsule is a service replica that must leave a draining node."""
    if not capsule.holds_room or not state.nodes[capsule.node].draining or admitted.template.gang:
        return False
    return not (module := admitted.module_of(capsule)).is_job and not own_node(capsule, module)


def is_outgoing(state: State, admitted: StoredMission, capsule: StoredCapsule) -> bool:
    """Whether a rollout or a drain will replace the capsule."""
    return capsule.revision != admitted.revision(capsule.module) or is_drained(state, admitted, capsule)


class Tallies:
    """Cached replica counts for each DisruptionBudget. Only Missions passed to `note_change` are recounted."""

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
    """The disruption budgets as of one decision. `changed` is a Mission as that decision will leave it."""

    def __init__(self, state: State, changed: StoredMission | None = None, tallies: Tallies | None = None) -> None:
        self._state = state
        self._changed = changed
        self._budgets: dict[ModuleKey, list[Budget]] = {}
        self._tallies = Tallies() if tallies is None else tallies

    def serves(self, capsule: StoredCapsule) -> bool:
        """Whether the capsule counts as serving. An outgoing capsule must be ready, and any other must be available."""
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
        """Returns the fewest replicas with which the Module meets its DisruptionBudgets, and the binding budget."""
        needs = [
            (each.least_count - (self.status(each).replicas - module.replicas), each.name)
            for each in self.covering(key, module)
        ]
        return max(needs, default=(0, ""))

    def guards(self, capsule: StoredCapsule) -> bool:
        """Whether any budget covers the capsule. If the capsule runs no process, only a DisruptionBudget can."""
        module = self._admitted(capsule.mission_key).module(capsule.module)
        if module.is_job or not capsule.holds_room:
            return False
        is_running = self._state.nodes[capsule.node].agent and module.runs
        return bool(is_running or self.covering(capsule.mission_key, module))

    def breaches(self, going: Iterable[StoredCapsule]) -> Iterator[tuple[StoredCapsule, Budget]]:
        """Yields each capsule, with the budget that it would exceed, if the capsules were removed in this order."""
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
        """Yields candidates in removal order: least ready, on a draining node, most crowded, then highest ordinal.

        `others` stay, and add to the crowding. `by_spread` puts crowding before everything else.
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
            if known == key(domains):  # Otherwise the group has become less crowded, and is only reranked.
                yield candidates[alike[domains].pop()]
                crowds.subtract(domains)
                own.subtract(domains)
            if alike[domains]:
                heapq.heappush(heap, (key(domains), domains))

    def surplus(self, module: Module, capsules: Sequence[StoredCapsule]) -> list[StoredCapsule]:
        """Returns the capsules to remove to reach the replica count. A required spread is kept if budgets allow."""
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
        """Returns the Module's desired replicas, and the number of its capsules that serve."""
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
        """Yields (rule position, node's label value) for each placed capsule and spread rule, required rules first."""
        rules = sorted(enumerate(module.spread), key=lambda each: not each[1].required)
        for capsule in (each for each in capsules if each.holds_room) if rules else ():
            labels = self._state.nodes[capsule.node].all_labels
            yield from ((position, labels.get(rule.key, "")) for position, rule in rules)

    def _skew_without(self, module: Module, capsules: Sequence[StoredCapsule], going: Sequence[StoredCapsule]) -> int:
        """Returns how far the remaining capsules would exceed their required maximum skews."""
        left = Counter(self._domains(module, capsules))
        left.subtract(self._domains(module, going))
        beyond = 0
        for position, rule in enumerate(module.spread):
            counts = [count for (each, _), count in left.items() if each == position]
            if counts and rule.required and not rule.at_most:
                beyond += max(max(counts) - min(counts) - rule.max_skew, 0)
        return beyond
