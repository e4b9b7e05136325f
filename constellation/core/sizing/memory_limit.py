"""A memory limit from daily peaks, at a chosen risk of being exceeded. `benchmarks/sizing.py` derives the constants."""

import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from constellation.core.sizing.usage_history import Day
from orbit_api.primitives.checks import check_range

DEFAULT_RISK_PERCENT = 1.75
# Maps the percentage of job-days on which a limit is exceeded to how many margins it is above the expected peak.
MARGINS = {0.5: 2.54, 1.0: 1.4, 1.75: 0.96, 2.0: 0.88, 5.0: 0.4, 10.0: 0.19, 20.0: 0.05}


class Formula(NamedTuple):
    peak_half_life_days: float
    lone_peak_half_life_days: float
    most_spread: float
    least_margin: float

    def expected_and_margin(self, days: Sequence[Day]) -> tuple[float, float]:
        """Returns tomorrow's likely peak, and its uncertainty as a fraction of that peak. `days` is newest first.

        Old peaks fade slowly towards the latest peak, so the limit follows a job that has shrunk. The highest peak also
        fades quickly towards the second highest, so a single spike is soon forgotten but a recurring spike is not. The
        margin grows with how far the peaks are above the mean.
        """
        weights: list[float] = [0.5 ** (day.age / self.peak_half_life_days) for day in days]
        latest = days[0].peak_bytes
        peaks = [latest + (day.peak_bytes - latest) * weight for day, weight in zip(days, weights, strict=True)]
        second = sorted(peaks)[-2:][0]
        expected: float = max(
            second + (peak - second) * 0.5 ** (day.age / self.lone_peak_half_life_days)
            for day, peak in zip(days, peaks, strict=True)
        )
        spreads = [day.peak_bytes / day.mean_bytes - 1 if day.mean_bytes else 0 for day in days]
        return expected, self.least_margin + min(statistics.fmean(spreads, weights), self.most_spread)


FORMULA = Formula(peak_half_life_days=14, lone_peak_half_life_days=0.5, most_spread=0.2, least_margin=0.08)


def check_risk(percent: float, *place: str) -> None:
    """Checks that a risk percentage is in range. 0 means the default."""
    check_range(percent or DEFAULT_RISK_PERCENT, min(MARGINS), max(MARGINS), *place)


def memory_limit(days: Sequence[Day], risk_percent: float = 0.0) -> float:
    risk, (expected, margin) = risk_percent or DEFAULT_RISK_PERCENT, FORMULA.expected_and_margin(days)
    low, high = next(pair for pair in itertools.pairwise(MARGINS) if risk <= pair[1])
    margins = MARGINS[low] + (MARGINS[high] - MARGINS[low]) * (risk - low) / (high - low)
    return expected * (1 + margins * margin)
