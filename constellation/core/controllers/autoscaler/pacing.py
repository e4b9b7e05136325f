"""Holds an Autoscaler's wishes to its windows, rate limits and bounds."""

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
    """`held_by` says what stood between the wish and this count, if anything did."""

    replicas: int
    held_by: str = ""


class Window:
    """The highest value in a span of time.

    A value is dropped once a later one is as high, so the ring holds a falling run of replica counts and no more.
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
        """The latest value counts however short the span."""
        while len(self._ring) > 1 and self._ring[0][0] <= after_s:
            self._ring.popleft()
        return self._ring[0][1]


class Pacer:
    """One Autoscaler's recent wishes and changes. A new one starts from the present count, and so hurries nothing."""

    def __init__(self, current: int, now_s: float) -> None:
        self._down, self._up = Window(), Window()  # The second holds negatives, to give the lowest.
        self._changes: deque[tuple[float, int]] = deque()
        self._note(current, now_s)

    @classmethod
    def resumed(cls, saved: Any, now_s: float) -> "Pacer":
        """From what `saved` gave. The time between the two does not count, as no usage was seen then."""
        down, up, changes = ([(now_s - age_s, value) for age_s, value in each] for each in saved)
        pacer = cls(0, now_s)
        pacer._down, pacer._up, pacer._changes = Window(down), Window(up), deque(changes)
        return pacer

    def saved(self, autoscaler: Autoscaler, now_s: float) -> object:
        """With ages in place of times, so that it stays the same while the count is steady."""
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
