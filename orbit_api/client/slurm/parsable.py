"""Splits the saved output of `sacct --parsable2`, which quotes nothing, not even a bar or a newline in a name."""

import io
import itertools
import re
from collections.abc import Collection, Iterator

from orbit_api.client.files.grid import Grid, Row
from orbit_api.primitives.errors import InvalidInput

_FREE_TEXT = (
    *("jobname", "comment", "admincomment", "systemcomment", "workdir", "submitline", "constraints", "extra"),
    *("wckey", "stdin", "stdout", "stderr", "container"),
)
_JOB_ID = re.compile(r"[0-9]+([_+.]\S*)?|jobid(raw)?", re.IGNORECASE)
_MOST_LINES = 1000  # The most lines that one job may span.


def rows_of(grid: Grid, needed: Collection[str]) -> Iterator[Row]:
    """Yields the rows. A file that a spreadsheet saved is CSV. In raw output, only `needed` cells are surely whole."""
    lines = itertools.islice(enumerate(io.StringIO(grid.text, newline=None), start=1), grid.header_line - 1, None)
    if grid.separator != "|" or '"' in next(lines)[1]:
        yield from grid.rows()
        return
    free = [position for position, name in enumerate(grid.columns) if name in _FREE_TEXT]
    for number, cells in _records(lines, grid, free):
        source, surplus = f"{grid.file}, line {number}", len(cells) - len(grid.columns)
        if surplus > 0 and not any(cells[len(grid.columns) :]) and not free:
            surplus = 0
        between = set(grid.columns[free[0] : free[-1]]) & set(needed) if free else ()
        if surplus < 0 or (surplus and (between or not free)):
            advice = "; a bar in a name is ambiguous here, so put JobName and other free text last" * bool(between)
            raise InvalidInput(f"has {len(cells)} cells, and the header {len(grid.columns)}{advice}", source=source)
        if surplus:
            del cells[free[0] : free[0] + surplus]
        yield Row(dict(zip(grid.columns, map(str.strip, cells), strict=False)), source, grid.separator)


def _records(lines: Iterator[tuple[int, str]], grid: Grid, free: list[int]) -> Iterator[tuple[int, list[str]]]:
    """Joins lines into records.

    A line that ends in free text continues on the next, unless that line is a whole job.
    """
    width, ids = len(grid.columns), [at for at, name in enumerate(grid.columns) if name in ("jobid", "jobidraw")]
    first, cells = 0, list[str]()
    for number, line in lines:
        if not line.strip(" |`\n") and not 0 < len(cells) < width:
            continue
        more = line.rstrip("\n").split("|")
        is_short, is_open = len(cells) < width, free and len(cells) > free[0] and number - first < _MOST_LINES
        has_id = any(_JOB_ID.fullmatch(each.strip()) for each in more[ids[0] : ids[0] + 1 + max(len(more) - width, 0)])
        if is_open and is_short:
            is_open = not (has_id and len(more) >= width and ids[0] < free[0])
        elif is_open:
            is_open = free[-1] == width - 1 and not (has_id and more[1:])
        if is_open:
            cells += more[1:]
            continue
        if cells:
            yield first, cells
        first, cells = number, more
    if cells:
        yield first, cells
