"""Turns counters into samples of usage, and without cgroups makes the counters from the process table."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import psutil

from constellation.agent.cgroups import Counters
from orbit_api.model.execution import Usage
from orbit_api.primitives.limits import KIB

_SHORTEST_WINDOW_S = 0.1  # CPU time moves in steps of 10 ms.
_MOST_GPU_READINGS = 1000


class Peaks(NamedTuple):
    """Peak usage. GPU use is reported as a mean, so it is kept as a sum and a count of readings."""

    cpu_milli: int = 0
    memory_bytes: int = 0
    gpu_memory_bytes: int = 0
    gpu_milli_sum: int = 0
    gpu_readings: int = 0


class Meter:
    """`peaks` cover the whole run. Peak CPU is the busiest second or, in the first second, the average so far."""

    def __init__(self, peaks: Peaks | None = None) -> None:
        self.peaks = peaks or Peaks()
        self._second: tuple[float, float] | None = None  # When the current second began, and the CPU time then.
        self._has_whole_second = bool(self.peaks.cpu_milli)
        self._baseline: tuple[float, float] | None = None
        self._latest: tuple[float, Counters] | None = None
        self._peak_bytes = self._gpu_bytes = 0
        self._gpu_milli = deque[int](maxlen=_MOST_GPU_READINGS)  # Since the last sample.
        self._warm = self._began_warm = False
        self._sample: tuple[float, Usage] | None = None

    @property
    def memory_bytes(self) -> int:
        return self._latest[1].memory_bytes if self._latest else 0

    def note_readiness(self, *, ready: bool, restarted: bool) -> None:
        """Tracks warm-up. A capsule that stops being ready stays warm, because load may be what fails its probe."""
        self._warm = ready or (self._warm and not restarted)
        self._began_warm = (self._began_warm and not restarted) if self._baseline else self._warm

    def note(self, counters: Counters, now_s: float) -> None:
        self._baseline = self._baseline or (now_s, counters.cpu_s)
        self._latest = now_s, counters
        self._peak_bytes = max(self._peak_bytes, counters.memory_bytes)
        began_s, cpu_before_s = self._second = self._second or (now_s, counters.cpu_s)
        cpu_milli, window_s = self.peaks.cpu_milli, now_s - began_s
        if window_s >= (1.0 if self._has_whole_second else _SHORTEST_WINDOW_S):
            rate = round((counters.cpu_s - cpu_before_s) * 1000 / window_s)
            cpu_milli = max(rate, cpu_milli * self._has_whole_second)
        if window_s >= 1.0:
            self._second, self._has_whole_second = (now_s, counters.cpu_s), True
        memory_bytes = max(self.peaks.memory_bytes, counters.memory_bytes)
        self.peaks = self.peaks._replace(cpu_milli=cpu_milli, memory_bytes=memory_bytes)

    def note_gpus(self, milli: int, memory_bytes: int) -> None:
        self._gpu_milli.append(milli)
        *_, most_bytes, milli_sum, readings = self.peaks
        self._gpu_bytes = memory_bytes
        self.peaks = Peaks(*self.peaks[:2], max(most_bytes, memory_bytes), milli_sum + milli, readings + 1)

    def close_sample(self) -> None:
        if not self._baseline or not self._latest:
            return
        (began_s, cpu_before_s), (now_s, counters) = self._baseline, self._latest
        if now_s - began_s < _SHORTEST_WINDOW_S:
            return
        usage = Usage(
            cpu_milli=max(round((counters.cpu_s - cpu_before_s) * 1000 / (now_s - began_s)), 0),
            memory_bytes=counters.memory_bytes,
            peak_memory_bytes=self._peak_bytes,
            throttled=timedelta(seconds=counters.throttled_s),
            sample=time.time_ns() // 1000,
            warming_up=not self._began_warm,
            gpu_milli=round(fmean(self._gpu_milli)) if self._gpu_milli else None,
            gpu_memory_bytes=self._gpu_bytes if self._gpu_milli else None,
        )
        self._gpu_milli.clear()
        self._began_warm = self._warm
        self._sample, self._baseline, self._peak_bytes = (now_s, usage), (now_s, counters.cpu_s), 0

    def usage(self, now_s: float) -> Usage | None:
        return self._sample and replace(self._sample[1], age=timedelta(seconds=now_s - self._sample[0]))


def machine_counters() -> Counters:
    times, memory = psutil.cpu_times(), psutil.virtual_memory()
    busy_s = times.user + times.nice + times.system + times.irq + times.softirq
    return Counters(busy_s, memory.total - memory.available)


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """Total CPU time. An ended process's time is counted in the process that waited for it."""
    total_s = 0.0
    for process in processes:
        with suppress(psutil.Error):
            total_s += sum(process.cpu_times()[:4])
    return total_s


def resident_bytes(processes: Iterable[psutil.Process]) -> int:
    """Resident memory, without reclaimable file pages. It is quick, but counts a shared page once per process."""
    return sum(_sum_of(each, "status", b"RssAnon:", b"RssShmem:") for each in processes)


def proportional_bytes(processes: Sequence[psutil.Process]) -> int:
    """Like `resident_bytes`, but splits each shared page among its users.

    It is slow, as the kernel walks page tables.
    """
    return sum(
        _sum_of(each, "smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:") or resident_bytes([each]) for each in processes
    )


def _sum_of(process: psutil.Process, file: str, *names: bytes) -> int:
    """Sums fields of a /proc file, in bytes. Returns 0 if the process has ended or cannot be read."""
    with suppress(OSError):
        lines = Path(f"/proc/{process.pid}/{file}").read_bytes().splitlines()
        return sum(int(each.split()[1]) for each in lines if each.startswith(names)) * KIB
    return 0
