"""Figures for /metrics, as plain values, so that a server without --http never loads an HTTP or metrics library."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS, Resources, Unit

# Only these, because users name the other resources, and metric labels must stay bounded.
RESOURCES = (CPU, MEMORY, GPU, PODS)
LATENCIES_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Gauge(NamedTuple):
    """`values` is keyed by the values of the `labels`. A name that ends in _total is exported as a counter."""

    name: str
    help: str
    values: Mapping[tuple[str, ...], float]
    labels: tuple[str, ...] = ()


class Histogram:
    """`counts` is keyed by the values of the `labels`, and has each bucket's own count, which is not cumulative."""

    def __init__(self, name: str, help_text: str, bounds: Sequence[float], labels: tuple[str, ...] = ()) -> None:
        self.name, self.help, self.labels = name, help_text, labels
        self.bounds = (*bounds, float("inf"))
        self.counts: dict[tuple[str, ...], list[int]] = {} if labels else {(): [0] * len(self.bounds)}
        self.sums: dict[tuple[str, ...], float] = dict.fromkeys(self.counts, 0.0)

    def note(self, value: float, *labels: str) -> None:
        if labels not in self.counts:
            self.counts[labels], self.sums[labels] = [0] * len(self.bounds), 0.0
        self.counts[labels][bisect_left(self.bounds, value)] += 1
        self.sums[labels] += value


Metric = Gauge | Histogram


def by_resource(amounts: Mapping[str, int], *first_labels: str) -> dict[tuple[str, ...], float]:
    """Amounts as metric values, in cores, bytes, devices and pods."""
    return {
        (*first_labels, name): amounts.get(name, 0) / (1000 if Resources.unit(name) is Unit.MILLI else 1)
        for name in RESOURCES
    }


class Calls:
    """Counts and durations of a server's finished gRPC calls."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._times = Histogram("orbit_call_duration_seconds", "How long gRPC calls took.", LATENCIES_S, ("method",))

    def note(self, method: str, outcome: str, seconds: float) -> None:
        self._counts[method, outcome] += 1
        self._times.note(seconds, method)

    def metrics(self) -> Iterator[Metric]:
        yield Gauge(
            "orbit_calls_total", "gRPC calls, by the error that ended them.", self._counts, ("method", "outcome")
        )
        yield Gauge("orbit_call_seconds_total", "The time that gRPC calls took.", self._times.sums, ("method",))
        yield self._times
