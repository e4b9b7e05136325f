"""`orbit slurm install`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from orbit_cli.display.output import show
from orbit_cli.slurm.programs import PROGRAMS, write_programs


def install(folder: Annotated[Path, Argument(metavar="DIR", help="It is made if it does not exist.")]) -> None:
    """Write sbatch, srun, squeue and Slurm's other commands into a folder. They run work in a Constellation.

    Put that folder on PATH. Jobs that call them need it on their nodes too.

    Example: orbit slurm install ~/orbit-slurm
    """
    write_programs(folder)
    show(f"wrote {', '.join(PROGRAMS)} into {folder}")
