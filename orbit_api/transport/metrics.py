"""Figures for /metrics, as plain values, so that a server without --http never loads an HTTP or metrics library."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS, Resources, Unit

RESOURCES = (CPU, MEMORY, GPU, PODS)  # Only these: users name the others, and labels must stay bounded.


class Gauge(NamedTuple):
    """`values` is by the values of its `labels`. A name that ends in _total is a counter's."""

    name: str
    help: str
    values: Mapping[tuple[str, ...], float]
    labels: tuple[str, ...] = ()


def by_resource(amounts: Mapping[str, int], *first_labels: str) -> dict[tuple[str, ...], float]:
    """In cores, bytes, devices and pods."""
    return {
        (*first_labels, name): amounts.get(name, 0) / (1000 if Resources.unit(name) is Unit.MILLI else 1)
        for name in RESOURCES
    }


class Calls:
    """A server's gRPC calls that have ended."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._seconds: dict[tuple[str, ...], float] = {}

    def note(self, method: str, outcome: str, seconds: float) -> None:
        self._counts[method, outcome] += 1
        self._seconds[method,] = self._seconds.get((method,), 0) + seconds

    def gauges(self) -> Iterator[Gauge]:
        yield Gauge(
            "orbit_calls_total", "gRPC calls, by the error that ended them.", self._counts, ("method", "outcome")
        )
        yield Gauge("orbit_call_seconds_total", "The time that gRPC calls took.", self._seconds, ("method",))
