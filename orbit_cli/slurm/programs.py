"""Writes the programs that stand in for Slurm's, and finds the real ones behind them."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from orbit_api.disk.atomic_write import write_whole
from orbit_api.primitives.errors import OrbitError

PROGRAMS = "sbatch", "srun", "salloc", "squeue", "sacct", "scancel", "scontrol", "sinfo", "sacctmgr", "sshare"
_MARK = b"\n# Written by `orbit slurm install`.\n"
_LONGEST_FIRST_LINE = 120


def source_of(program: str) -> str:
    """A program's source. It uses this process's import path, whatever PYTHONPATH a user or a job has set."""
    path = [each for each in sys.path if Path(each).is_absolute() and each != str(Path.cwd())]
    home = str(Path(__file__).parents[2])
    path = [*dict.fromkeys([*path, home])]
    return f"import sys\nsys.path[:] = {path!r}\nfrom orbit_cli.slurm.main import main\nmain({program!r})\n"


def write_programs(folder: Path) -> None:
    """Writes the programs, and replaces only Orbit's own.

    No shell wraps them, as it would drop oddly named variables.
    """
    if taken := [name for name in PROGRAMS if os.path.lexists(folder / name) and not _is_ours(folder / name)]:
        raise OrbitError(f"{folder} has another {taken[0]}, which Orbit does not replace; choose a folder of their own")
    is_plain = " " not in sys.executable and len(sys.executable) < _LONGEST_FIRST_LINE
    first_line = f"#!{sys.executable} -I" if is_plain else f'#!/usr/bin/env -S "{sys.executable}" -I'
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in PROGRAMS:
            write_whole(folder / name, os.fsencode(first_line) + _MARK + source_of(name).encode())
            (folder / name).chmod(0o755)
    except OSError as error:
        raise OrbitError(f"cannot write into {folder}: {error.strerror}") from None


def real_program(name: str) -> Path | None:
    """The first program of this name on PATH that is not Orbit's."""
    paths = (Path(folder, name) for folder in os.get_exec_path())
    return next((each for each in paths if os.access(each, os.X_OK) and not _is_ours(each)), None)


def _is_ours(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _MARK in file.read(8192)
    return False
