"""One Constellation as the plane expects it to be: its last summary, less the intents that are still open."""

from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property

from fleet.core.exclusions import Exclusion
from fleet.core.hint_request import HintRequest
from fleet.core.node_groups import NodeGroups
from orbit_api.model.hints import Hint
from orbit_api.model.reports import Summary
from orbit_api.rules.quota import QuotaAmounts, exceeded
from orbit_api.rules.resources import PODS, Resources, add_to, highest_share

_MOST_HINTS = 8
_TENTH = timedelta(milliseconds=100)


class Candidate:
    def __init__(self, summary: Summary, heard_s: float, open_intents: Iterable[HintRequest]) -> None:
        self.summary = summary
        self.heard_s = heard_s
        self._hints: dict[tuple[str, ...], Hint] = {}
        self.used = dict(summary.used)
        self.intents = 0
        self._charged: dict[str, dict[str, int]] = {}
        self._untaken: list[HintRequest] = []
        for request in open_intents:
            self.expect(request)

    def expect(self, request: HintRequest) -> None:
        self.intents += 1
        self._hints.clear()
        self._untaken.append(request)
        for team, amounts in request.budgeted.items():
            add_to(self.used, amounts)  # Keys that are no resource never count towards utilisation.
            add_to(self._charged.setdefault(team, {}), request.charges[team])

    def utilisation(self, judged_on: tuple[str, ...]) -> float:
        return min(highest_share(self.used, self.summary.capacity, judged_on), 1.0)

    def hint(self, judged_on: tuple[str, ...], now_s: float) -> Hint:
        """For work that fits. The same few Constellations head most answers, so it is kept until its age changes."""
        hint = self._hints.get(judged_on)
        if hint is None or hint.age != self._age(now_s):
            if len(self._hints) >= _MOST_HINTS:
                self._hints.clear()
            hint = self._hints[judged_on] = self._named(judged_on, now_s, hint.reason if hint else self._why(judged_on))
        return hint

    def queue(self, judged_on: tuple[str, ...], now_s: float) -> Hint:
        """For work that would have to wait."""
        reason = f"no room now, but it could fit later; {self.summary.pending.get(PODS, 0)} already Pending"
        return self._named(judged_on, now_s, reason)

    @property
    def free(self) -> NodeGroups:
        """Worked out only when asked for: most summaries are replaced before any question reaches them."""
        if self._untaken:
            for request in self._untaken:
                self._free.take_all(request.parts)
            self._untaken.clear()
        return self._free

    def could_ever_hold(self, request: HintRequest) -> bool:
        """True too where it depends on labels that the summary leaves out: the Constellation will know."""
        return self._empty.holds(request.parts) or any(self._empty.untold_labels(part) for part in request.parts)

    def exclusion_for_quota(self, request: HintRequest) -> Exclusion | None:
        for team, charges in request.charges.items():
            expected = self._charged.get(team, {})
            left = {key: max(n - expected.get(key, 0), 0) for key, n in self._quotas.get(team, {}).items()}
            for key in exceeded(charges, left):
                needs, has = QuotaAmounts.describe(key, charges[key]), QuotaAmounts.describe(key, left[key])
                detail = f"needs {key} {needs}, with {has} left"
                return Exclusion(f"team {team} is short of quota for {key}", detail, 1 - left[key] / charges[key])
        return None

    def _named(self, judged_on: tuple[str, ...], now_s: float, reason: str) -> Hint:
        name, address, score = self.summary.name, self.summary.address, 1 - self.utilisation(judged_on)
        return Hint(constellation=name, score=score, reason=reason, address=address, age=self._age(now_s))

    def _age(self, now_s: float) -> timedelta:
        return _TENTH * int((now_s - self.heard_s) * 10)

    def _why(self, judged_on: tuple[str, ...]) -> str:
        capacity, describe = self.summary.capacity, Resources.describe
        numbers = [
            f"{name} {describe(name, self.used.get(name, 0))} of {describe(name, capacity[name])}"
            for name in judged_on
            if name in capacity
        ]
        if self.intents:
            numbers.append(f"with {self.intents} open intent{'s' * (self.intents > 1)}")
        basis = "judged by totals, as it reports no free shapes" if self.free.by_totals else "by its free shapes"
        return f"{self.utilisation(judged_on):.0%} utilised ({', '.join(numbers)}), and has room {basis}"

    @cached_property
    def _free(self) -> NodeGroups:
        return NodeGroups.of(self.summary, self.summary.free_shapes, self.summary.used)

    @cached_property
    def _empty(self) -> NodeGroups:
        return NodeGroups.of(self.summary, self.summary.empty_shapes, Resources())

    @cached_property
    def _quotas(self) -> dict[str, dict[str, int]]:
        return {quota.team: quota.remaining for quota in self.summary.quotas}
