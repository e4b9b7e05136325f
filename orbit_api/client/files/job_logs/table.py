"""The workload table with times: `submit_s`, `run_s` and, if wanted, `time_limit_s`, `user` and `replicas`."""

from dataclasses import replace
from functools import lru_cache

from orbit_api.client.files.bundle import Bundle
from orbit_api.client.files.grid import Grid, Row
from orbit_api.client.files.job_logs.log import JobLog, LoggedJob
from orbit_api.client.files.tables import COLUMNS, TIMED_COLUMNS, mission_in, without_totals
from orbit_api.client.files.times import TimeColumn
from orbit_api.model.mission import Module, Restart
from orbit_api.primitives.errors import InvalidInput


def read_timed_table(grid: Grid, log: JobLog) -> None:
    for column in ("name", "cpu_milli", "submit_s", "run_s"):
        if column not in grid.columns:
            raise InvalidInput(f"a workload table for --timed needs a column {column}", source=grid.source)
    times, warnings = TimeColumn("submit_s"), Bundle()
    if unknown := [each for each in grid.columns if each and each not in (*COLUMNS, *TIMED_COLUMNS)]:
        warnings.warn(f"these columns are passed over: {', '.join(unknown[:20])}", grid.source)
    for row in grid.rows():
        times.note(row)
    for row in without_totals(grid.rows(), "name", warnings):
        try:
            if (run_s := row.number("run_s")) is None:
                raise row.error("run_s", "is empty")
            replicas = row.number("replicas")
            if replicas is not None and (replicas % 1 or not replicas):
                raise row.error("replicas", f"must be a whole number from 1, not {row.text('replicas')}")
            plain = mission_in(
                row if "memory_mib" in grid.columns else replace(row, cells=row.cells | {"memory_mib": "0"})
            )
            module = _as_job(plain.modules[0], int(replicas or 1), float(row.number("time_limit_s") or 0))
            mission = replace(plain, modules=(module,), user=row.text("user"), gang=module.replicas > 1)
            log.add(LoggedJob(mission, _submit_s(row, times), float(run_s)))
        except InvalidInput as error:
            raise InvalidInput(error.cause, *error.place, source=error.source or row.source) from None
    log.warnings += [note.removeprefix("warning: ") for note in warnings.notes]


def _submit_s(row: Row, times: TimeColumn) -> float:
    """The clock may have any origin, so this is the one number in a table that may be negative."""
    if (text := row.text("submit_s")).startswith(("-", "\N{MINUS SIGN}")):
        return -times.seconds(replace(row, cells={"submit_s": text[1:]}))
    return times.seconds(row)


@lru_cache(maxsize=4096)
def _as_job(module: Module, replicas: int, time_limit_s: float) -> Module:
    return replace(module, replicas=replicas, time_limit_s=time_limit_s, restart=Restart.NEVER)
