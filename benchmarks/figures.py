"""Measured figures beside their aims."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from orbit_cli.display.output import show, show_table


class Figure(NamedTuple):
    what: str
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def falls_short(self) -> bool:
        return (self.least is not None and self.value < self.least) or (
            self.most is not None and self.value > self.most
        )


def tell(figures: Iterable[Figure]) -> bool:
    """Prints them. Returns whether any falls short, as an exit code."""
    figures = list(figures)
    show_table(
        [
            {
                "figure": each.what,
                "measured": f"{each.value:,.0f}" if each.value >= 100 else f"{each.value:.3g}",
                "aim": f"{each.least:g} or more" if each.least else f"{each.most:g} or less" if each.most else "",
                "verdict": "FALLS SHORT" if each.falls_short else "",
            }
            for each in figures
        ]
    )
    return any(each.falls_short for each in figures)


def tell_table(rows: Sequence[Mapping[str, object]], shortfalls: Sequence[str]) -> bool:
    """As `tell`, for figures that are compared across a table."""
    show_table(rows)
    for line in shortfalls:
        show(line)
    return bool(shortfalls)
