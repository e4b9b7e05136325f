"""Slurm's ways of naming jobs, tasks and steps, such as 12, 12_3, 12_[3-5,9] and 12.0."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from orbit_api.model.indexes import parse_indexes, spans_in, spell_indexes
from orbit_api.model.jobs import JobRecord
from orbit_api.primitives.errors import InvalidInput

LONG_ID = 10**9  # After a restore, ids are too long for Slurm's own widths.
_SPEC = re.compile(r"([0-9]{1,18})(?:_(\*|[0-9]+|\[[0-9,:-]+(?:%[0-9]+)?\]))?(?:\.([0-9]{1,9}|batch|extern))?")


class JobId(NamedTuple):
    """`tasks` has a bit for each named task, or is -1 for all tasks. `id` may be the id of a single task."""

    id: int
    tasks: int = -1
    step: str = ""
    text: str = ""

    @classmethod
    def parse(cls, text: str) -> "JobId":
        """Raises ValueError."""
        if not (found := _SPEC.fullmatch(text)):
            raise InvalidInput(text)
        tasks = parse_indexes(re.sub("%[0-9]+", "", found[2])) if found[2] not in (None, "*") else -1
        return cls(int(found[1]), tasks, found[3] or "", text)


def split_ids(texts: Iterable[str]) -> list[str]:
    return [each for text in texts for each in re.findall(r"(?:[^,\s\[]|\[[^\]]*\]?)+", text)]


def tasks_of(row: JobRecord) -> int:
    """The row's tasks as a bit set, which is empty for a job that is not an array."""
    return parse_indexes(row.tasks) if row.tasks else 0 if row.task is None else 1 << row.task


def named_by(rows: Iterable[JobRecord], ids: Sequence[JobId]) -> Iterator[JobRecord]:
    """Yields the rows that `ids` name, each narrowed to the named tasks."""
    by_id: dict[int, int] = {}
    for each in ids:
        by_id[each.id] = by_id.get(each.id, 0) | each.tasks
    for row in rows:
        job, wanted = row.job, by_id.get(row.job.id, 0)
        if row.tasks:
            wanted |= sum(1 << offset for each in by_id if 0 <= (offset := each - job.id - 1) < job.task_ids)
        elif row.id != job.id and row.id in by_id:
            wanted = -1
        if wanted == -1:
            yield row
        elif tasks := tasks_of(row) & wanted:
            yield from _with_tasks(row, tasks)


def one_by_one(rows: Iterable[JobRecord]) -> Iterator[JobRecord]:
    for row in rows:
        tasks = itertools.chain(*spans_in(tasks_of(row)))
        yield from (replace(row, task=each, tasks="") for each in tasks) if row.tasks else [row]


def _with_tasks(row: JobRecord, tasks: int) -> Iterator[JobRecord]:
    narrowed = replace(row, tasks=spell_indexes(tasks)) if row.tasks else row
    yield from one_by_one([narrowed]) if tasks.bit_count() == 1 else [narrowed]


def task_range(row: JobRecord) -> str:
    """The row's tasks as text, such as 0-29%4, or 1-13:2 if many are evenly spaced."""
    if not row.tasks:
        return "" if row.task is None else str(row.task)
    spans, text = list(itertools.islice(spans_in(bits := tasks_of(row)), 3)), row.tasks
    if bits.bit_count() > 5 and len(spans[0]) == 1 and bits.bit_length() - 1 - spans[0][0] > 10:
        first, step, last = spans[0][0], spans[1][0] - spans[0][0], bits.bit_length() - 1
        text = f"{first}-{last}:{step}" if parse_indexes(f"{first}-{last}:{step}") == bits else text
    return text + f"%{row.job.at_once}" * bool(row.job.at_once)


def spell_id(row: JobRecord) -> str:
    if row.tasks:
        return f"{row.job.id}_[{task_range(row)}]"
    return str(row.job.id) if row.task is None else f"{row.job.id}_{row.task}"


def by_job(rows: Iterable[JobRecord]) -> dict[int, list[JobRecord]]:
    groups: dict[int, list[JobRecord]] = {}
    for row in rows:
        groups.setdefault(row.job.id, []).append(row)
    return groups
