"""One Module's usage, in bounded space: two decaying histograms, and memory's peak and mean for each hour."""

import math
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

HOUR_S = 3600
DAY_S = 24 * HOUR_S
KEPT_DAYS = 14
_HALF_LIFE_S = 2 * DAY_S
BUCKET_RATIO = 1.02  # So there are at most about 2,100 buckets, and a real Module fills a few dozen.


class DecayingHistogram:
    """A sample's weight halves every two days. Times may come in any order."""

    def __init__(self) -> None:
        self._weights: dict[int, float] = {}
        self._reference_s = float("-inf")

    def add(self, value: int, time_s: float) -> None:
        if time_s - self._reference_s > _HALF_LIFE_S:  # Rescale, so that the growing weights stay in range.
            fade = 2 ** ((self._reference_s - time_s) / _HALF_LIFE_S)
            self._weights = {bucket: left for bucket, weight in self._weights.items() if (left := weight * fade) > 1e-3}
            self._reference_s = time_s
        bucket = math.ceil(math.log(max(value, 1), BUCKET_RATIO))
        self._weights[bucket] = self._weights.get(bucket, 0) + 2 ** ((time_s - self._reference_s) / _HALF_LIFE_S)

    def saved(self) -> object:
        return self._reference_s, [(bucket, float(f"{weight:.4g}")) for bucket, weight in self._weights.items()]

    def resume(self, saved: Any) -> None:
        self._reference_s, self._weights = saved[0], dict(saved[1])

    def percentile(self, percent: int) -> float:
        """Returns the upper bound of the percentile's bucket, or 0 if there are no samples."""
        left = sum(self._weights.values()) * (100 - percent) / 100
        for bucket in sorted(self._weights, reverse=True):
            if (left := left - self._weights[bucket]) < 0:
                return BUCKET_RATIO**bucket
        return 0


@dataclass(slots=True)
class _Hour:
    cpu_samples: int = 0
    memory_samples: int = 0
    memory_total: int = 0
    memory_peak: int = 0


class Day(NamedTuple):
    age: int
    peak_bytes: int
    mean_bytes: float


class UsageHistory:
    """Days are counted back from the latest hour that has a sample, so the last day is always a whole one."""

    def __init__(self) -> None:
        self.cpu = DecayingHistogram()
        self.memory = DecayingHistogram()
        self._hours: dict[int, _Hour] = {}
        self._last_hour: float = float("-inf")
        self._last_oom: tuple[float, int] | None = None

    def add(self, time_s: float, cpu_milli: int | None, memory_bytes: int | None, peak_bytes: int = 0) -> None:
        number = int(time_s // HOUR_S)
        if number > self._last_hour:
            self._last_hour = number
            self._hours = {each: hour for each, hour in self._hours.items() if self._is_kept(each)}
        if not self._is_kept(number):
            return
        hour = self._hours.setdefault(number, _Hour())
        if cpu_milli is not None:
            self.cpu.add(cpu_milli, time_s)
            hour.cpu_samples += 1
        if memory_bytes is not None:
            self.memory.add(memory_bytes, time_s)
            hour.memory_samples += 1
            hour.memory_total += memory_bytes
            hour.memory_peak = max(hour.memory_peak, memory_bytes, peak_bytes)

    def saved(self) -> object:
        """Returns the history as plain lists and numbers, which `resumed` reads."""
        hours = [(number, *astuple(hour)) for number, hour in self._hours.items()]
        return self.cpu.saved(), self.memory.saved(), hours, self._last_oom

    @classmethod
    def resumed(cls, saved: Any) -> "UsageHistory":
        history, (cpu, memory, hours, last_oom) = cls(), saved
        history.cpu.resume(cpu)
        history.memory.resume(memory)
        history._hours = {number: _Hour(*counts) for number, *counts in hours}
        history._last_hour, history._last_oom = max(history._hours, default=-math.inf), last_oom and tuple(last_oom)
        return history

    def add_oom_kill(self, time_s: float, limit_bytes: int) -> None:
        self._last_oom = time_s, max(limit_bytes, self.killed_at_bytes(time_s))

    def killed_at_bytes(self, now_s: float) -> int:
        """Returns the highest limit at which the Module was recently OOM-killed, or 0."""
        return self._last_oom[1] if self._last_oom and now_s - self._last_oom[0] < KEPT_DAYS * DAY_S else 0

    @property
    def cpu_hours(self) -> list[int]:
        return sorted(number for number, hour in self._hours.items() if hour.cpu_samples)

    @property
    def memory_hours(self) -> list[int]:
        return sorted(number for number, hour in self._hours.items() if hour.memory_samples)

    def memory_days(self) -> list[Day]:
        """Returns each day's memory use, newest first. Days with no samples are left out."""
        numbers, by_age = self.memory_hours, dict[int, list[_Hour]]()
        for number in reversed(numbers):
            by_age.setdefault((numbers[-1] - number) // 24, []).append(self._hours[number])
        return [
            Day(
                age,
                max(hour.memory_peak for hour in hours),
                sum(hour.memory_total for hour in hours) / sum(hour.memory_samples for hour in hours),
            )
            for age, hours in by_age.items()
        ]

    def _is_kept(self, hour: int) -> bool:
        return self._last_hour - hour < KEPT_DAYS * 24
