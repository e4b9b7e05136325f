"""The Standard Workload Format of the Parallel Workloads Archive.

A job becomes a gang of one-CPU replicas, and its user is also its team.
"""

import io
import math
import re
from collections.abc import Iterator

from orbit_api.client.files.job_logs.log import JobLog, LoggedJob, job_module
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import Mission
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.rules.resources import CPU, Resources

_FIELDS = 18
# Field positions, which the format counts from 1.
_ID, _SUBMIT, _RUN, _GIVEN, _ASKED, _LIMIT, _USER = 1, 2, 4, 5, 8, 9, 12
_NAMES = {_SUBMIT: "submit time", _RUN: "run time", _GIVEN: "processors", _ASKED: "processors", _LIMIT: "time limit"}
_BETWEEN = re.compile(r"\s*[,;]\s*|\s+")
_RECORD = re.compile(r"^[ \t]*[0-9]+([ \t,;]+-?[0-9.]+){11}", re.MULTILINE)
_ONE_CPU = Resources({CPU: 1000})


def is_swf(text: str) -> bool:
    return bool(_RECORD.search(text[:1_000_000].replace("\r", "\n")))


def read_swf(text: str, file: str, log: JobLog) -> None:
    """Jobs without a time limit are left out, as published studies do, unless no job has one."""
    unlimited: list[LoggedJob] = []
    before = len(log.jobs)
    for source, fields in _records(text, file, log):
        try:
            number = {position: _number(fields, position) for position in _NAMES}
            processors = number[_ASKED] if number[_ASKED] > 0 else number[_GIVEN]
            if number[_RUN] <= 0 or processors <= 0:
                log.left_out["with no run time" if processors > 0 else "with no processors"] += 1
                continue
            user = "" if fields[_USER - 1] == "-1" else fields[_USER - 1]
            module = job_module(_ONE_CPU, math.ceil(processors), max(number[_LIMIT], 0))
            mission = Mission(name=fields[_ID - 1], team=user or DEFAULT_TEAM, user=user, modules=(module,), gang=True)
            (log.add if module.time_limit_s else unlimited.append)(LoggedJob(mission, number[_SUBMIT], number[_RUN]))
        except InvalidInput as error:
            raise InvalidInput(error.cause, *error.place, source=source) from None
    if len(log.jobs) == before:
        for job in unlimited:
            log.add(job)
    elif unlimited:
        log.left_out["with no time limit"] += len(unlimited)


def _records(text: str, file: str, log: JobLog) -> Iterator[tuple[str, list[str]]]:
    has_begun = False
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if not (line := line.strip().rstrip(",;")) or line.startswith((";", "#")):
            continue
        source, fields = f"{file}, line {number}", _BETWEEN.split(line, maxsplit=_FIELDS)
        if not has_begun and not fields[0].isdecimal():
            log.warnings.append(f"{source}: taken for a title, and passed over")
        elif not _USER <= len(fields) <= _FIELDS:
            raise InvalidInput(f"has {len(fields)} fields, and a job in SWF has {_FIELDS}", source=source)
        else:
            has_begun = True
            yield source, fields


def _number(fields: list[str], position: int) -> float:
    try:
        if math.isfinite(value := float(fields[position - 1])):
            return value
    except ValueError:
        pass
    raise InvalidInput(f"{quoted(fields[position - 1])} is not a number", f"field {position} ({_NAMES[position]})")
