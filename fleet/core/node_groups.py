"""A Constellation's free room as groups of alike nodes, with the test of whether work fits in them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from orbit_api.model.hints import Need
from orbit_api.model.reports import ANY_OTHER_LABEL, NodeClass, Shape, Summary
from orbit_api.rules.constraints import Constraints, Objection
from orbit_api.rules.fit import Demand, Room, comparisons
from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS, Resources, Unit
from orbit_api.rules.search import first_to_fit

_PLAIN = NodeClass()
_MOST_CONSTRAINTS = 32


class GroupKind(NamedTuple):
    node_class: int | None  # An index into the summary's node classes.
    gpu_model: str


class NodeGroup(NamedTuple):
    """Alike nodes. The first three repeat their room, to rule out most groups before the fit rule is asked."""

    cpu: int
    memory: int
    gpu: int
    kind: GroupKind
    room: Room
    nodes: int

    @classmethod
    def of(cls, kind: GroupKind, room: Room, nodes: int) -> "NodeGroup":
        free = room.free
        return cls(free.get(CPU, 0), free.get(MEMORY, 0), sum(room.gpus) or free.get(GPU, 0), kind, room, nodes)


class Shortage(NamedTuple):
    """The first part that does not fit, with what those before it left and how many of its replicas that holds."""

    groups: "NodeGroups"
    part: Need
    room: int


class NodeGroups:
    """The nodes of one summary. A summary with no shapes is judged by its totals, as one node that takes any work."""

    def __init__(self, summary: Summary, groups: list[NodeGroup], *, by_totals: bool) -> None:
        self._summary = summary
        self._groups = sorted(groups, key=attrgetter("cpu"), reverse=True)
        self._most_gpu = max(map(attrgetter("gpu"), groups), default=0)
        self.by_totals = by_totals
        self._allowed: dict[Constraints, list[NodeGroup]] = {}

    @classmethod
    def of(cls, summary: Summary, shapes: Sequence[Shape], used: Resources) -> "NodeGroups":
        groups = [
            NodeGroup.of(GroupKind(each.node_class, each.gpu_model), each.room, each.count)
            for each in shapes
            if each.count
        ]
        if not shapes:
            capacity = {PODS: Unit.COUNT.value} | summary.capacity
            free = Resources({name: max(amount - used.get(name, 0), 0) for name, amount in capacity.items()})
            groups = [NodeGroup.of(GroupKind(None, ""), Room(free), 1)]
        return cls(summary, groups, by_totals=not shapes)

    def holds(self, parts: Sequence[Need]) -> bool:
        """Whether all the parts fit together."""
        if len(parts) == 1:
            return self._room_for(parts[0]) == parts[0].replicas
        return self.shortage(parts) is None

    def take(self, part: Need) -> None:
        """Takes as many replicas as fit, from the tightest nodes first."""
        demand, left = self._demand(part), part.replicas
        for group in sorted(self._fitting(demand), key=attrgetter("gpu", "cpu", "memory")):
            each = group.room.copies(demand)
            filled = min(left // each, group.nodes)
            rest = left - filled * each if filled < group.nodes else 0
            for nodes, replicas in ((filled, each), (min(rest, 1), rest)):
                if nodes:
                    self._add(group._replace(nodes=-nodes))
                    self._add(NodeGroup.of(group.kind, group.room.take_copies(demand, replicas), nodes))
                    left -= nodes * replicas
            if not left:
                break

    def untold_labels(self, constraints: Constraints) -> list[str]:
        """The labels that the constraints depend on and the summary leaves out."""
        omitted = self._summary.omitted_labels
        if not omitted or self.by_totals:
            return []
        keys = [*constraints.node_selector]
        keys += [each.key for term in constraints.node_affinity for each in term.requirements]
        if ANY_OTHER_LABEL in omitted:
            return [key for key in keys if not any(key in each.labels for each in self._summary.node_classes)]
        return [key for key in keys if key in omitted]

    def shortage(self, parts: Sequence[Need]) -> Shortage | None:
        """Why the parts do not fit together, if they do not."""
        return found if isinstance(found := self._arranged(parts), Shortage) else None

    def take_all(self, parts: Sequence[Need]) -> None:
        """In an order in which all fit, if one is found."""
        found = self._arranged(parts) if len(parts) > 1 else parts
        for part in parts if isinstance(found, Shortage) else found:
            self.take(part)

    def _arranged(self, parts: Sequence[Need]) -> Shortage | Sequence[Need]:
        """The order given is the cheapest to try. If that fails, it searches as a Constellation's scheduler would."""
        if (first := self._shortage_in(parts)) is None:
            return parts
        if first.groups is self or any(self._room_for(part) < part.replicas for part in parts):
            return first
        tried: list[Sequence[Need]] = []

        def stuck_at(order: Sequence[Need]) -> Need | None:
            tried.append(order)
            return shortage.part if (shortage := self._shortage_in(order)) else None

        return tried[-1] if first_to_fit(parts, self._slack, stuck_at) else first

    def _shortage_in(self, order: Sequence[Need]) -> Shortage | None:
        groups = self
        for position, part in enumerate(order, start=1):
            if (room := groups._room_for(part)) < part.replicas:
                return Shortage(groups, part, room)
            if position < len(order):
                groups = NodeGroups(self._summary, self._groups, by_totals=self.by_totals) if groups is self else groups
                groups.take(part)
        return None

    def _slack(self, part: Need) -> float:
        demand = self._demand(part)
        return sum(group.nodes * group.room.copies(demand) for group in self._fitting(demand)) / part.replicas

    def nearest(self, part: Need) -> tuple[float, str, int, int] | None:
        """Of the allowed group that comes closest: its largest gap as a share, and that resource, need and room."""
        demand, nearest = self._demand(part), None
        cpu, memory, gpu = (demand.amounts.get(name, 0) for name in (CPU, MEMORY, GPU))
        least = 0.0  # The share of each need that a group must have to come as close, less a margin for rounding.
        for group in self._open_to(demand.constraints):
            if group.cpu < cpu * least:
                break
            if group.memory >= memory * least and group.gpu >= gpu * least:
                gap = max(
                    ((needs - has) / needs, name, needs, has) for name, needs, has in comparisons(group.room, demand)
                )
                nearest = min(nearest or gap, gap)
                least = 1 - nearest[0] - 1e-9
                if gpu and not self._most_gpu and nearest[1] == GPU:
                    break  # No group has any.
        return nearest

    def objections(self, constraints: Constraints) -> set[Objection]:
        return set(map(self._judge(constraints), {group.kind for group in self._groups}))

    def _room_for(self, part: Need) -> int:
        """How many replicas fit, counting no further than those that are asked for."""
        if part.demand.amounts.get(GPU, 0) > self._most_gpu:
            return 0
        demand, left = self._demand(part), part.replicas
        for group in self._fitting(demand):
            left -= group.nodes if group.nodes >= left else group.nodes * group.room.copies(demand)
            if left <= 0:
                return part.replicas
        return part.replicas - left

    def _fitting(self, demand: Demand) -> Iterator[NodeGroup]:
        amounts = demand.amounts
        cpu, memory, gpu = amounts.get(CPU, 0), amounts.get(MEMORY, 0), amounts.get(GPU, 0)
        for group in self._open_to(demand.constraints):
            if group.cpu < cpu:
                return
            if group.memory >= memory and group.gpu >= gpu and group.room.fits(demand):
                yield group

    def _open_to(self, constraints: Constraints) -> list[NodeGroup]:
        """Kept, because questions differ in their sizes far more than in their constraints."""
        if (allowed := self._allowed.get(constraints)) is None:
            objection = self._judge(constraints)
            kinds = {kind for kind in set(map(attrgetter("kind"), self._groups)) if not objection(kind)}
            if len(self._allowed) == _MOST_CONSTRAINTS:
                self._allowed.clear()
            allowed = self._allowed[constraints] = [group for group in self._groups if group.kind in kinds]
        return allowed

    def _add(self, group: NodeGroup) -> None:
        """Its count may be negative."""
        self._allowed.clear()
        groups = self._groups
        position = bisect_left(groups, -group.cpu, key=lambda each: -each.cpu)
        while position < len(groups) and groups[position].cpu == group.cpu:
            if groups[position][:-1] == group[:-1]:
                group = group._replace(nodes=group.nodes + groups.pop(position).nodes)
            else:
                position += 1
        if group.nodes:
            groups.insert(position, group)

    def _demand(self, part: Need) -> Demand:
        demand = part.demand
        return replace(demand, gpu_count=0, gpu_share=0) if self.by_totals and demand.gpu_count else demand

    def _judge(self, constraints: Constraints) -> Callable[[GroupKind], Objection]:
        if self.by_totals:
            return lambda _: Objection.NONE
        if constraints.reads_labels and (untold := self.untold_labels(constraints)):
            # A term that rests on an unknown label promises nothing, but another term still may.
            terms = [t for t in constraints.node_affinity if all(r.key not in untold for r in t.requirements)]
            if not terms or constraints.node_selector.keys() & untold:
                return lambda _: Objection.LABELS
            constraints = replace(constraints, node_affinity=tuple(terms))

        def objection(kind: GroupKind) -> Objection:
            node_class = _PLAIN if kind.node_class is None else self._summary.node_classes[kind.node_class]
            return constraints.objection(node_class.labels, node_class.taints, kind.gpu_model)

        return objection
