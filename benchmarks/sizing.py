"""Sizes each of days 3 to 10 of 49 Borg jobs from the days before it, as `orbit recommend` would.

The memory limit is also cross-validated: its constants are chosen on some jobs, and it is scored on the rest.
"""

import itertools
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.figures import tell_table
from benchmarks.trace import DATA
from constellation.core.sizing.advice import advise, history_of
from constellation.core.sizing.memory_limit import DEFAULT_RISK_PERCENT, FORMULA, MARGINS, Formula
from constellation.core.sizing.usage_history import DAY_S
from orbit_api import Recommendation
from orbit_api.client.files.usage import Sample, read_usage

MOST_SLACK_PERCENT = 22
MOST_OVER_PERCENT = 2.5
DAYS = range(2, 10)
FOLDS = 7
SHUFFLES = 10
JUDGED_RISKS = (1, 1.5, 2, 3, 4, 5)
FORMULAS = list(
    itertools.starmap(Formula, itertools.product((4, 7, 14), (0.5, 2, 8), (0.1, 0.2, 0.4), (0.02, 0.04, 0.08)))
)

Floats = NDArray[np.float64]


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


class Trials(NamedTuple):
    """By formula, job and day: the `expected` peak and its `margin`. By job and day: the real `peak` and `usual`."""

    expected: Floats
    margin: Floats
    peak: Floats
    usual: Floats

    @classmethod
    def load(cls) -> "Trials":
        cases = [
            (history_of(before).memory_days(), [each.memory_bytes or 0 for each in day]) for before, day in job_days()
        ]
        forecasts = np.array([[formula.expected_and_margin(days) for days, _ in cases] for formula in FORMULAS])
        used = np.array([(max(day), np.percentile(day, 95)) for _, day in cases])
        return cls(
            *forecasts.transpose(2, 0, 1).reshape(2, len(FORMULAS), -1, len(DAYS)), *used.T.reshape(2, -1, len(DAYS))
        )

    def of_jobs(self, jobs: NDArray[np.intp]) -> "Trials":
        return Trials(self.expected[:, jobs], self.margin[:, jobs], self.peak[jobs], self.usual[jobs])

    def fit(self) -> tuple[int, dict[float, float]]:
        """The formula with the least slack over several risks, as one would rest on a few days, and its margins."""
        needed = ((self.peak / self.expected - 1) / self.margin).reshape(len(FORMULAS), -1)
        slack = sum(
            (1 - self.usual / (self.expected * (1 + margins[:, None, None] * self.margin))).mean(axis=(1, 2))
            for margins in np.percentile(needed, [100 - each for each in JUDGED_RISKS], axis=1)
        )
        best = int(np.argmin(slack))
        around = np.linspace(2 / 3, 4 / 3, 9)  # For the same reason, each margin is a mean over nearby risks.
        return best, {
            risk: round(float(np.percentile(needed[best], 100 - risk * around).mean()), 2) for risk in MARGINS
        }

    def held_out(self) -> dict[float, Floats]:
        """By risk: the percent of slack, and of days above the limit, on jobs that had no part in the fit."""
        figures: dict[float, list[tuple[float, float]]] = {risk: [] for risk in MARGINS}
        for seed in range(SHUFFLES):
            jobs = np.random.default_rng(seed).permutation(len(self.peak))
            for unseen in np.array_split(jobs, FOLDS):
                (best, margins), test = self.of_jobs(np.setdiff1d(jobs, unseen)).fit(), self.of_jobs(unseen)
                for risk, count in margins.items():
                    limit = test.expected[best] * (1 + count * test.margin[best])
                    figures[risk].append(((1 - test.usual / limit).mean(), (test.peak > limit).mean()))
        return {risk: 100 * np.mean(each, axis=0) for risk, each in figures.items()}


def main() -> bool:
    trials, columns = Trials.load(), ("slack %", "peak above %", "p95 above %")
    held_out, (best, margins) = trials.held_out(), trials.fit()
    figures = {f"memory limit, held out, --risk {risk:g}": each for risk, each in held_out.items()} | measure()
    rows = [
        {"sized": what} | {column: f"{row[n]:.2f}" if n < len(row) else "" for n, column in enumerate(columns)}
        for what, row in figures.items()
    ]
    slack, over = held_out[DEFAULT_RISK_PERCENT]
    faults = {
        f"the memory limit misses its aims of {MOST_SLACK_PERCENT}% slack and {MOST_OVER_PERCENT}% passed": (
            slack > MOST_SLACK_PERCENT or over > MOST_OVER_PERCENT
        ),
        f"the fit to all jobs gives {FORMULAS[best]} and {margins}": (FORMULAS[best], margins) != (FORMULA, MARGINS),
    }
    return tell_table(rows, list(filter(faults.get, faults)))


if __name__ == "__main__":
    sys.exit(main())
