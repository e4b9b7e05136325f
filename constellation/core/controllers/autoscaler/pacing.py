"""Limits an Autoscaler's desired replica count by its stabilisation windows, rate limits and bounds."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from orbit_api.model.running import Portion
from orbit_api.model.scaling import Autoscaler, Pace, RateLimit, Select
from orbit_api.primitives import limits

_DOWN_WINDOW_S = 300.0
_UP_LIMITS = (RateLimit(change=Portion("4")), RateLimit(change=Portion("100%")))
_DOWN_LIMITS = (RateLimit(change=Portion("100%")),)


class Step(NamedTuple):
    """A replica count. `held_by` names what kept it from the desired count, if anything did."""

    replicas: int
    held_by: str = ""


class Window:
    """The highest value in a sliding time window.

    A value is dropped once a later value is at least as high, so the ring holds only decreasing replica counts.
    """

    def __init__(self, values: Iterable[tuple[float, int]] = ()) -> None:
        self._ring = deque(values, maxlen=limits.CAPSULES_PER_MISSION + 1)

    def __iter__(self) -> Iterator[tuple[float, int]]:
        return iter(self._ring)

    def add(self, time_s: float, value: int) -> None:
        while self._ring and self._ring[-1][1] <= value:
            self._ring.pop()
        self._ring.append((time_s, value))

    def highest(self, after_s: float) -> int:
        """Returns the highest value after `after_s`. The latest value always counts, however short the window."""
        while len(self._ring) > 1 and self._ring[0][0] <= after_s:
            self._ring.popleft()
        return self._ring[0][1]


class Pacer:
    """One Autoscaler's recent desired counts and changes. A new Pacer starts its windows at the current count."""

    def __init__(self, current: int, now_s: float) -> None:
        self._down, self._up = Window(), Window()  # `_up` holds negated counts, so its highest is the lowest count.
        self._changes: deque[tuple[float, int]] = deque()
        self._note(current, now_s)

    @classmethod
    def resumed(cls, saved: Any, now_s: float) -> "Pacer":
        """Restores a Pacer from `saved`. The time since saving does not count, because no usage was seen in it."""
        down, up, changes = ([(now_s - age_s, value) for age_s, value in each] for each in saved)
        pacer = cls(0, now_s)
        pacer._down, pacer._up, pacer._changes = Window(down), Window(up), deque(changes)
        return pacer

    def saved(self, autoscaler: Autoscaler, now_s: float) -> object:
        """Returns the state to store. It uses ages instead of times, so it is unchanged while the count is steady."""
        rates = (*(autoscaler.up.limits or _UP_LIMITS), *(autoscaler.down.limits or _DOWN_LIMITS))
        changes = [each for each in self._changes if each[0] > now_s - max(rate.period_s for rate in rates)]
        return [[(now_s - time_s, value) for time_s, value in each] for each in (self._down, self._up, changes)]

    def step(self, autoscaler: Autoscaler, current: int, wish: int, now_s: float) -> Step:
        least, most, up, down = autoscaler.min_replicas, autoscaler.max_replicas, autoscaler.up, autoscaler.down
        bounded = min(max(wish, least), most)
        self._note(bounded, now_s)
        up_s, down_s = up.window_s or 0, _DOWN_WINDOW_S if down.window_s is None else down.window_s
        floor, ceiling = -self._up.highest(now_s - up_s), self._down.highest(now_s - down_s)
        if not least <= current <= most:
            return Step(min(max(current, least), most), "its bounds")
        if bounded > current:
            reach = self._reach(up, up.limits or _UP_LIMITS, current, 1, now_s)
            stops = [Step(wish), Step(most, "its maximum"), Step(reach, "its rate limit")]
            return min(*stops, Step(max(floor, current), f"its {up_s:g}s window"), key=lambda each: each.replicas)
        if bounded < current:
            reach = self._reach(down, down.limits or _DOWN_LIMITS, current, -1, now_s)
            stops = [Step(wish), Step(least, "its minimum"), Step(reach, "its rate limit")]
            return max(*stops, Step(min(ceiling, current), f"its {down_s:g}s window"), key=lambda each: each.replicas)
        return Step(current, "" if wish == current else "its maximum" if wish > current else "its minimum")

    def changed(self, by: int, now_s: float) -> None:
        self._changes.append((now_s, by))
        while self._changes[0][0] <= now_s - limits.SCALING_WINDOW_S:
            self._changes.popleft()

    def _note(self, wish: int, now_s: float) -> None:
        self._down.add(now_s, wish)
        self._up.add(now_s, -wish)

    def _reach(self, pace: Pace, rates: tuple[RateLimit, ...], current: int, sign: int, now_s: float) -> int:
        """The furthest count that the rate limits allow now."""
        if pace.select == Select.DISABLED:
            return current
        moves = []
        for rate in rates:
            start = current - sum(by for time_s, by in self._changes if time_s > now_s - rate.period_s)
            moves.append(sign * (start - current) + Portion(rate.change).of(start, round_up=True))
        return current + sign * max(max(moves) if pace.select == Select.MAX else min(moves), 0)
