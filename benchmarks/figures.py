"""Measured figures beside their aims. A benchmark fails only if one is clearly worse than it has been."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from orbit_cli.display.output import show, show_table

NOISE = 1.3  # A shared machine moves a ratio of times by nearly this much from run to run.
BRIEF_NOISE = 2  # And a time of some milliseconds, which can fall wholly inside one slow spell.


class Figure(NamedTuple):
    """`least` or `most` is its aim. `reached` is its recorded figure, if the machine's speed moves it.

    With no `reached`, it fails as soon as it misses its aim.
    """

    what: str
    value: float
    least: float | None = None
    most: float | None = None
    reached: float | None = None
    noise: float = NOISE

    @property
    def has_regressed(self) -> bool:
        if self.least is not None:
            return self.value < (self.reached / self.noise if self.reached else self.least)
        return self.value > (self.reached * self.noise if self.reached else self.most or math.inf)

    @property
    def distance(self) -> str:
        if (aim := self.least or self.most) is None:
            return ""
        is_met = self.value >= aim if self.least else self.value <= aim
        return f"{abs(self.value / aim - 1):.0%} {'to spare' if is_met else 'off'}"


def tell(figures: Iterable[Figure]) -> bool:
    """Prints them. Returns whether any has regressed, as an exit code."""
    figures = list(figures)
    show_table(
        [
            {
                "figure": each.what,
                "measured": f"{each.value:,.0f}" if each.value >= 100 else f"{each.value:.3g}",
                "reached": f"{each.reached:,g}" if each.reached else "",
                "aim": f"{each.least:,g} or more" if each.least else f"{each.most:,g} or less" if each.most else "",
                "distance": each.distance,
                "verdict": "REGRESSED" if each.has_regressed else "",
            }
            for each in figures
        ]
    )
    return any(each.has_regressed for each in figures)


def tell_table(
    rows: Sequence[Mapping[str, object]], faults: Sequence[str] = (), figures: Sequence[Figure] = ()
) -> bool:
    """As `tell`, for a table. `faults` are checks on it that failed, and `figures` its cells that have aims."""
    show_table(rows)
    for line in faults:
        show(line)
    return (bool(figures) and tell(figures)) or bool(faults)
