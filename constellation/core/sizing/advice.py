"""Recommends requests and a memory limit from a Module's history, and lists the risks of its current values."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from constellation.core.sizing.memory_limit import memory_limit
from constellation.core.sizing.usage_history import BUCKET_RATIO, UsageHistory
from orbit_api.model.scaling import Recommendation
from orbit_api.primitives.limits import MIB
from orbit_api.rules.resources import CPU, MEMORY, Resources

LEAST_HOURS = 24  # One daily cycle.
_LEAST_SAMPLED_HOURS = 8
_PERCENTILE = 95
_CPU_MARGIN = 0.10
_LEAST_CPU_MILLI = 10
# After an OOM kill the limit rises by the larger of these, as in Kubernetes' VerticalPodAutoscaler.
_OOM_RAISE = 1.2
_OOM_LEAST_RAISE_BYTES = 100 * MIB


def history_of(samples: Iterable[tuple[float, int | None, int | None]]) -> UsageHistory:
    """Builds a history from (seconds, CPU, memory) samples, with times relative to the last sample."""
    ordered, history = sorted(samples, key=lambda each: (each[0], each[1] or 0, each[2] or 0)), UsageHistory()
    for time_s, cpu_milli, memory_bytes in ordered:
        history.add(time_s - ordered[-1][0] - 0.5, cpu_milli, memory_bytes)  # The last sample ends an hour.
    return history


def advise(
    about: Recommendation, history: UsageHistory, now_s: float = 0.0, risk_percent: float = 0.0
) -> Recommendation:
    """Returns `about`, which holds the names and the current values, with the advice filled in."""
    hours = {CPU: history.cpu_hours, MEMORY: history.memory_hours}
    lacking = [name for name, each in hours.items() if _span(each) < LEAST_HOURS or len(each) < _LEAST_SAMPLED_HOURS]
    requests, limit = {}, 0.0
    if CPU not in lacking:
        requests[CPU] = max(math.ceil(history.cpu.percentile(_PERCENTILE) * (1 + _CPU_MARGIN)), _LEAST_CPU_MILLI)
    if MEMORY not in lacking:
        limit = max(memory_limit(history.memory_days(), risk_percent), 1)
        requests[MEMORY] = _whole_mib(min(history.memory.percentile(_PERCENTILE), limit))
    if killed_at := history.killed_at_bytes(now_s):  # The Module needed more than any sample could show.
        limit = max(limit, killed_at * _OOM_RAISE, killed_at + _OOM_LEAST_RAISE_BYTES)
    advice = replace(
        about,
        requests=Resources(requests),
        limits=Resources({MEMORY: _whole_mib(limit)} if limit else {}),
        waste=Resources.total(
            [{name: max(about.current_requests.get(name, 0) - n, 0) for name, n in requests.items()}]
        ),
        reason=_too_little(lacking, hours[lacking[0]]) if lacking else "",
        history=timedelta(hours=max(map(_span, hours.values()))),
    )
    return replace(advice, risks=tuple(_risks(advice, history, killed_at)))


def _risks(advice: Recommendation, history: UsageHistory, killed_at: int) -> Iterator[str]:
    describe, requests, limits = Resources.describe, advice.current_requests, advice.current_limits
    if killed_at:
        yield f"it was OOMKilled at {describe(MEMORY, killed_at)}"
    elif 0 < limits.get(MEMORY, 0) < advice.limits.get(MEMORY, 0):
        peak = describe(MEMORY, max(day.peak_bytes for day in history.memory_days()))
        yield f"its memory limit, {describe(MEMORY, limits[MEMORY])}, risks an OOM kill: it peaked at {peak}"
    if 0 < limits.get(CPU, 0) < advice.requests.get(CPU, 0):
        yield f"it runs close to its cpu limit, {describe(CPU, limits[CPU])}, and may want more than it shows"
    for name, seen, outcome in ((CPU, history.cpu, "slowed"), (MEMORY, history.memory, "evicted")):
        usual = round(seen.percentile(_PERCENTILE) / BUCKET_RATIO) if name in advice.requests else 0
        if name in requests and requests[name] < usual:
            yield f"it uses {describe(name, usual)} of {name}, above its request, and may be {outcome} on a full node"


def _too_little(lacking: Sequence[str], hours: Sequence[int]) -> str:
    what = "" if lacking[1:] else f" of {lacking[0]}"
    has = "no samples"
    if hours:
        has = f"samples in {len(hours)} of the last {_span(hours)} hours" if hours[1:] else "under an hour"
    needs = f"{LEAST_HOURS} hours, with samples in at least {_LEAST_SAMPLED_HOURS} of them"
    return f"too little history{what}: it has {has}, and needs {needs}"


def _span(hours: Sequence[int]) -> int:
    return hours[-1] - hours[0] + 1 if hours else 0


def _whole_mib(size: float) -> int:
    return math.ceil(size / MIB) * MIB
