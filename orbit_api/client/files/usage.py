"""The usage table: samples of CPU and memory, by name and time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orbit_api.client.files.grid import Grid, Row
from orbit_api.client.files.tables import amount_in
from orbit_api.client.files.text import read_text, source_name
from orbit_api.client.files.times import TimeColumn
from orbit_api.primitives.checks import check_text
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.resources import CPU, MEMORY, Resources

_REQUIRED = ("name", "time", "cpu_usage_milli", "memory_usage_mib")
_REQUESTS = {CPU: "cpu_milli", MEMORY: "memory_mib"}
_SUMMARY = re.compile(r"\b((sub)?totals?|sum|average|mean|max|min)\b", re.IGNORECASE)
_LIMITS = {CPU: "cpu_limit_milli", MEMORY: "memory_limit_mib"}


class Sample(NamedTuple):
    """One row of usage. None is an empty cell, which is a gap and not a zero."""

    time_s: float
    cpu_milli: int | None
    memory_bytes: int | None


@dataclass
class Series:
    """One name's samples. A repeated row counts once. Different rows with the same time all count, as for replicas."""

    samples: set[Sample] = field(default_factory=set)
    last_s: float = float("-inf")
    last_source: str = ""
    requests: Resources = Resources()
    limits: Resources = Resources()


def read_usage(path: Path) -> dict[str, Series]:
    grid = Grid.find(read_text(path), source_name(path), [*_REQUIRED, *_REQUESTS.values(), *_LIMITS.values()])
    if grid is None:
        raise InvalidInput(f"has no header with the columns {', '.join(_REQUIRED)}", source=source_name(path))
    if missing := [column for column in _REQUIRED if column not in grid.columns]:
        raise InvalidInput(f"a usage table needs a column {missing[0]}", source=grid.source)
    times = TimeColumn("time")
    for row in _samples_in(grid):
        times.note(row)
    table: dict[str, Series] = {}
    for row in _samples_in(grid):
        _add(row, times, table.setdefault(row.text("name"), Series()))
    if not table:
        raise InvalidInput("has no rows", source=source_name(path))
    return table


def _samples_in(grid: Grid) -> Iterator[Row]:
    """The data rows, without repeated headers (as in files joined with cat) and rows of totals, which have no time."""
    for row in grid.rows():
        name, time = row.text("name"), row.text("time")
        is_summary = (
            not (name or time) or _SUMMARY.search(time) or (_SUMMARY.search(name) and not any(map(str.isdigit, time)))
        )
        if not is_summary and (name.casefold(), time.casefold()) != _REQUIRED[:2]:
            yield row


def _add(row: Row, times: TimeColumn, series: Series) -> None:
    if not series.samples:
        try:
            check_text(row.text("name"))
        except InvalidInput as error:
            raise row.error("name", error.cause) from None
    if not row.text("name"):
        raise row.error("name", "is empty")
    sample = Sample(times.seconds(row), amount_in(row, "cpu_usage_milli"), amount_in(row, "memory_usage_mib"))
    series.samples.add(sample)
    requests, limits = _stated(row, _REQUESTS), _stated(row, _LIMITS)
    if is_latest := sample.time_s > series.last_s:
        series.last_s, series.last_source = sample.time_s, row.source
    series.requests = Resources(series.requests | requests if is_latest else requests | series.requests)
    series.limits = Resources(series.limits | limits if is_latest else limits | series.limits)


def _stated(row: Row, columns: dict[str, str]) -> dict[str, int]:
    return {name: amount for name, column in columns.items() if row.text(column) and (amount := amount_in(row, column))}
