"""Detects each job log's format, and separates the logs from a simulation's other files."""

from pathlib import Path

from orbit_api.client.files import tables
from orbit_api.client.files.bundle import Bundle
from orbit_api.client.files.grid import Grid
from orbit_api.client.files.job_logs.log import JobLog
from orbit_api.client.files.job_logs.swf import is_swf, read_swf
from orbit_api.client.files.job_logs.table import read_timed_table
from orbit_api.client.files.reader import DOCUMENT_SUFFIXES, read_files
from orbit_api.client.files.text import read_text, source_name
from orbit_api.client.slurm import sacct_log as sacct
from orbit_api.primitives.errors import InvalidInput


def read_job_logs(*paths: Path) -> tuple[JobLog, Bundle]:
    """Folders, YAML and JSON go into the bundle. Any other file must be a log, whose format is detected by content."""
    log, others = JobLog(), [path for path in paths if path.is_dir() or path.suffix.lower() in DOCUMENT_SUFFIXES]
    for path in (each for each in paths if each not in others):
        if path.suffix.lower() == ".gz":
            raise InvalidInput("is compressed; run gunzip on it first", source=source_name(path))
        text, name, before = read_text(path), source_name(path), len(log.jobs)
        if (grid := Grid.find(text, name, sacct.COLUMNS)) and sacct.is_sacct(grid):
            sacct.read_sacct(grid, log)
        elif grid := Grid.find(text, name, (*tables.COLUMNS, *tables.TIMED_COLUMNS)):
            read_timed_table(grid, log)
        elif is_swf(text) or path.suffix.lower() == ".swf":
            read_swf(text, name, log)
        else:
            kinds = f"SWF, a workload table with submit_s and run_s, or the output of `{sacct.ADVICE}`"
            raise InvalidInput(f"is not a job log: {kinds}", source=name)
        if len(log.jobs) == before:
            raise InvalidInput("; ".join(["holds no job to replay", *log.notes[-1:]]), source=name)
    return log, read_files(*others, table=tables.Table.WORKLOAD)
