"""One Constellation as the plane expects it to be: its last summary, less the intents that are still open."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from operator import attrgetter

from fleet.core.exclusions import Exclusion, short_of, without_labels
from fleet.core.expected import Claim, Expected
from fleet.core.free_room import FreeRoom
from fleet.core.hint_request import HintRequest, Ranges
from fleet.core.nodes.fitting import Shortage, arranged
from fleet.core.nodes.groups import NodeGroups
from fleet.core.nodes.reading import empty_groups, free_groups, most_in_shapes
from fleet.core.steps import Steps
from orbit_api.model.hints import Hint
from orbit_api.model.proposals import Cause, Refused
from orbit_api.model.reasons import Reason
from orbit_api.model.reports import Summary
from orbit_api.rules.quota import QuotaAmounts, exceeded
from orbit_api.rules.resources import PODS, Resources, add_to, highest_share

_MOST_HINTS = 8
_TENTH = timedelta(milliseconds=100)
_WHOLE_GPUS = Exclusion(Reason.NO_MATCHING_NODE, "it gives only whole GPUs")
_NODE_FIELDS = ("node_classes", "omitted_labels", "pools", "whole_gpus_only", "node_count")
_free_nodes_of = attrgetter("label_table", "free_shapes", *_NODE_FIELDS)
_empty_nodes_of = attrgetter("empty_shapes", "capacity", *_NODE_FIELDS)


class Candidate:
    """Node groups are built only on demand, because most summaries are replaced before a question comes.

    `version` increases with each summary and each new intent.
    """

    def __init__(self, summary: Summary, heard_s: float, most_in_label_table: Mapping[str, int]) -> None:
        self.summary = summary
        self.expected = Expected()
        self.namespaces: Mapping[str, str] = {}
        self.version = 0
        self._free: FreeRoom | None = None
        self._empty: NodeGroups | None = None
        self._most_free: dict[str, float] = {}
        self._most_empty: dict[str, float] = {}
        self.hear(summary, heard_s, most_in_label_table)

    def hear(self, summary: Summary, heard_s: float, most_in_label_table: Mapping[str, int]) -> None:
        if _free_nodes_of(summary) != _free_nodes_of(self.summary) or not (summary.free_shapes or summary.label_table):
            self._free, self._most_free = None, {}
        if _empty_nodes_of(summary) != _empty_nodes_of(self.summary):
            self._empty, self._most_empty = None, {}
        self.summary, self.heard_s, self.most_in_label_table = summary, heard_s, most_in_label_table
        self.version += 1
        self._quotas = {each.team: each.remaining for each in summary.quotas}
        self._ranges: dict[str, Ranges] = {team: each.ranges for each in summary.limit_ranges for team in each.teams}
        self.recount()

    def recount(self) -> None:
        """Recomputes usage and clears the cached hints. Call it after any change to `expected`."""
        self._hints: dict[tuple[str, ...], Hint] = {}
        self._used = dict(self.summary.used)
        add_to(self._used, self.expected.used)
        if self._free is None:
            self.expected.changed.clear()

    def utilisation(self, judged_on: tuple[str, ...]) -> float:
        return min(highest_share(self._used, self.summary.capacity, judged_on), 1.0)

    def admitted(self, request: HintRequest) -> Steps[HintRequest | Exclusion]:
        """The request as this Constellation would admit it, or why it would not."""
        summary = self.summary
        if summary.whole_gpus_only and request.shares_gpus:
            return _WHOLE_GPUS
        for feature in (each for each in summary.cannot_run if each in request.uses):
            return Exclusion(Reason.CANNOT_RUN, f"it cannot run {feature}")
        try:
            if self._ranges or summary.tolerates_extended_resources:
                tolerates = summary.tolerates_extended_resources
                request = yield from request.as_admitted(self._ranges, tolerates_extended_resources=tolerates)
            for team in request.charges if self._quotas else ():
                if exclusion := team in self._quotas and self._exclusion_for_quota(request, team):
                    return exclusion
        except Refused as error:
            is_range = error.refusal.cause is Cause.LIMIT_RANGE
            reason = "a LimitRange would refuse it" if is_range else "a quota needs its CPU or memory to be stated"
            return Exclusion(Reason.LIMIT_RANGE, reason, error.refusal.message)
        return request

    def most_free(self, resource: str) -> float:
        """The most that any one node has free of a resource, ignoring intents. Infinite if the summary does not say."""
        if (most := self._most_free.get(resource)) is None:
            if self.summary.label_table:
                most = self.most_in_label_table.get(resource, 0)
            else:
                most = most_in_shapes(shapes, resource) if (shapes := self.summary.free_shapes) else math.inf
            self._most_free[resource] = most
        return most

    def most_when_empty(self, resource: str) -> float:
        if (most := self._most_empty.get(resource)) is None:
            shapes = () if self.summary.pools else self.summary.empty_shapes
            most = self._most_empty[resource] = most_in_shapes(shapes, resource) if shapes else math.inf
        return most

    def is_plainly_short(self, request: HintRequest) -> bool:
        """Whether a replica needs more than any node has free. Work that passes this quick test may still not fit."""
        known = self._most_free
        for name, needed in request.largest.items():
            if (known[name] if name in known else self.most_free(name)) < needed:
                return True
        return False

    def plain_shortage(self, request: HintRequest) -> Exclusion:
        """For a Constellation that is plainly short, an exclusion that names the resource it lacks most."""
        name, needed = min(request.largest.items(), key=lambda each: self.most_free(each[0]) / each[1])
        return short_of(name, needed, int(self.most_free(name)))

    def is_plainly_too_small(self, request: HintRequest) -> bool:
        """Like `is_plainly_short`, but with the nodes empty."""
        return any(self.most_when_empty(name) < needed for name, needed in request.largest.items())

    def plainly_holds(self, request: HintRequest) -> bool:
        """A quick test that single-part work fits, where no admission rule applies.

        Work that fails it may still fit.
        """
        summary, part = self.summary, request.suspect
        has_rules = self._ranges or self.namespaces or summary.whole_gpus_only or summary.tolerates_extended_resources
        if summary.cannot_run and not request.uses.isdisjoint(summary.cannot_run):
            return False
        if has_rules or len(request.parts) > 1 or (self._quotas and request.question.team_of(part) in self._quotas):
            return False
        return bool(self._free and not self.expected.changed and self._free.groups.roomiest_holds(part, part.replicas))

    def free(self) -> Steps[NodeGroups]:
        """The free room after intents. Only shapes whose count changed are placed again, unless the nodes changed."""
        while self._free is None or self.expected.changed:
            if self._free is None:
                self._free = FreeRoom(free_groups(self.summary), self.expected)
            else:
                self._free.place_one_shape()
                yield
        return self._free.groups

    @contextmanager
    def without(self, claims: Sequence[Claim]) -> Iterator[None]:
        """Treats these claims as settled. Do not pause inside the block, or another search would take their room."""
        awaited = {claim: claim.awaited for claim in claims if claim.awaited}
        try:
            for claim in awaited:
                self.expected.set_awaited(claim, 0)
            self.recount()
            yield
        finally:
            for claim, replicas in reversed(awaited.items()):
                self.expected.set_awaited(claim, replicas)
            self.recount()

    def could_ever_hold(self, request: HintRequest) -> Steps[bool]:
        """Whether the work would fit on empty nodes. Labels that the summary omits are assumed to match."""
        if self.summary.label_table:  # The label table has more labels than the empty shapes do.
            kinds = (yield from self.free()).layout.kinds
            for part in request.parts:
                if not kinds.untold_labels(part) and not kinds.selected(part, grown=True).any():
                    return False
                yield
        groups = self._empty = self._empty or empty_groups(self.summary)
        if untold := [key for part in request.parts for key in groups.layout.kinds.untold_labels(part)]:
            request = HintRequest(request.question, [without_labels(part, untold) for part in request.parts])
        return not isinstance((yield from arranged(groups, request, grown=True)), Shortage)

    def hint(self, judged_on: tuple[str, ...], now_s: float) -> Hint:
        """The hint for work that fits. It is cached until its age changes, as a few Constellations top most answers."""
        hint = self._hints.get(judged_on)
        if hint is None or hint.age != self._age(now_s):
            if len(self._hints) >= _MOST_HINTS:
                self._hints.clear()
            hint = self._hints[judged_on] = self._named(judged_on, now_s, hint.reason if hint else self._why(judged_on))
        return hint

    def hint_once_grown(self, judged_on: tuple[str, ...], now_s: float) -> Hint:
        reason = "no room now; nodes must start first, which its autoscaler can add"
        return self._named(judged_on, now_s, reason, nodes_must_start=True)

    def queue(self, judged_on: tuple[str, ...], now_s: float, *, is_unknown: bool) -> Hint:
        """The hint for work that would have to wait or, if the room `is_unknown`, might have to."""
        outlook = "it may fit, now or later" if is_unknown else "no room now, but it could fit later"
        reason = f"{outlook}; {self.summary.pending.get(PODS, 0)} already Pending"
        return self._named(judged_on, now_s, reason)

    def _exclusion_for_quota(self, request: HintRequest, team: str) -> Exclusion | None:
        """Checks the team's remaining quota. A namespace and the team that it is labelled with share one quota."""
        charges, expected = request.charges[team], dict[str, int]()
        for name, charged in self.expected.charged.items():
            if team in (name, self.namespaces.get(name)) or name == self.namespaces.get(team):
                add_to(expected, charged)
        left = {key: max(n - expected.get(key, 0), 0) for key, n in self._quotas[team].items()}
        for key in exceeded(charges, left):
            needs, has = QuotaAmounts.describe(key, charges[key]), QuotaAmounts.describe(key, left[key])
            detail = f"needs {key} {needs}, with {has} left"
            reason = f"team {team} is short of quota for {key}"
            return Exclusion(Reason.OVER_QUOTA, reason, detail, 1 - left[key] / charges[key])
        request.check_stated(team, left)
        return None

    def _named(self, judged_on: tuple[str, ...], now_s: float, reason: str, *, nodes_must_start: bool = False) -> Hint:
        return Hint(
            constellation=self.summary.name,
            score=1 - self.utilisation(judged_on),
            reason=reason,
            address=self.summary.address,
            age=self._age(now_s),
            context=self.summary.context,
            nodes_must_start=nodes_must_start,
        )

    def _age(self, now_s: float) -> timedelta:
        return _TENTH * max(int((now_s - self.heard_s) * 10), 0)

    def _why(self, judged_on: tuple[str, ...]) -> str:
        capacity, describe = self.summary.capacity, Resources.describe
        numbers = [
            f"{name} {describe(name, self._used.get(name, 0))} of {describe(name, capacity[name])}"
            for name in judged_on
            if name in capacity
        ]
        if intents := len(self.expected.claims):
            numbers.append(f"with {intents} open intent{'s' * (intents > 1)}")
        has_shapes = self.summary.free_shapes or self.summary.label_table
        basis = "by its free shapes" if has_shapes else "judged by totals, as it reports no free shapes"
        return f"{self.utilisation(judged_on):.0%} utilised ({', '.join(numbers)}), and has room {basis}"
