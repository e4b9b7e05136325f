"""Sizes each of days 3 to 10 of 49 Borg jobs from the days before it, as `orbit recommend` would."""

import statistics
import sys
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.figures import tell_table
from benchmarks.trace import DATA
from constellation.core.sizing.advice import advise, history_of
from constellation.core.sizing.history import DAY_S
from orbit_api import Recommendation
from orbit_api.files.usage import Sample, read_usage

MOST_SLACK_PERCENT = 20
MOST_OVER_PERCENT = 2
DAYS = range(2, 10)


def job_days() -> Iterator[tuple[list[Sample], list[Sample]]]:
    """(the days before, the day)."""
    for series in read_usage(DATA / "usage" / "google_jobs.csv").values():
        for day in DAYS:
            yield (
                [each for each in series.samples if each.time_s // DAY_S < day],
                [each for each in series.samples if each.time_s // DAY_S == day],
            )


def by_daily_peaks(before: list[Sample], used: Callable[[Sample], int | None]) -> float:
    peaks: dict[float, int] = {}
    for each in before:
        peaks[each.time_s // DAY_S] = max(peaks.get(each.time_s // DAY_S, 0), used(each) or 0)
    return 1.15 * float(np.percentile(list(peaks.values()), 90))


def measure() -> dict[str, tuple[float, float, float]]:
    """Percent of (mean slack, job-days whose peak is above it, job-days whose 95th percentile is)."""
    cases: dict[str, list[tuple[float, bool, bool]]] = {}
    for before, day in job_days():
        advice = advise(Recommendation(name=""), history_of(before))
        memory, cpu = [each.memory_bytes or 0 for each in day], [each.cpu_milli or 0 for each in day]
        for what, size, used in (
            ("memory limit", advice.limits["memory"], memory),
            ("memory limit, 1.15 x p90 of peaks", by_daily_peaks(before, lambda each: each.memory_bytes), memory),
            ("memory request", advice.requests["memory"], memory),
            ("cpu request", advice.requests["cpu"], cpu),
            ("cpu, 1.15 x p90 of peaks", by_daily_peaks(before, lambda each: each.cpu_milli), cpu),
        ):
            usual = float(np.percentile(used, 95))
            cases.setdefault(what, []).append(((size - usual) / size, max(used) > size, usual > size))
    means = {what: [100 * statistics.fmean(each) for each in zip(*rows, strict=True)] for what, rows in cases.items()}
    return {what: (slack, peak_over, usual_over) for what, (slack, peak_over, usual_over) in means.items()}


def main() -> bool:
    figures = measure()
    columns = ("slack %", "peak above %", "p95 above %")
    rows = [
        {"sized": what} | {c: f"{n:.2f}" for c, n in zip(columns, row, strict=True)} for what, row in figures.items()
    ]
    slack, over, _ = figures["memory limit"]
    missed = f"the memory limit misses its aims of {MOST_SLACK_PERCENT}% slack and {MOST_OVER_PERCENT}% passed"
    return tell_table(rows, [missed] if slack > MOST_SLACK_PERCENT or over > MOST_OVER_PERCENT else [])


if __name__ == "__main__":
    sys.exit(main())
