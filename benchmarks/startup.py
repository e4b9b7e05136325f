"""`orbit hint` as a whole process, beside a process that only imports gRPC, and beside Slurm's commands."""

import compileall
import sys
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, tell
from benchmarks.lab import ANY_PORT, Lab, timed
from orbit_api import FleetClient, Health, Resources, Summary
from orbit_cli.slurm.programs import write_programs

REPEATS = 41
POLLS = "squeue", "sacct -j 1", "sinfo", "scontrol show job"


def main() -> bool:
    # pip compiled gRPC, as it would an installed Orbit. A checkout has no bytecode under PYTHONDONTWRITEBYTECODE.
    for package in ("orbit_api", "orbit_cli"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    with Lab() as lab:
        plane = lab.start("fleet", "serve", *ANY_PORT, "--stale-after", "1h")
        with FleetClient(plane.address, timeout_s=10) as fleet:
            fleet.register(Summary(name="c", health=Health.HEALTHY, capacity=Resources.parse({"cpu": "8"})))
        hint = (Path(sys.executable).with_name("orbit"), "hint", "--cpu", "1", "--fleet", plane.address)
        write_programs(lab.folder)
        at = "env", f"ORBIT_CONSTELLATION={lab.constellation().address}"
        polls = [(*at, lab.folder / name, *words) for name, *words in map(str.split, POLLS)]
        commands = hint, (sys.executable, "-c", "import grpc"), *polls
        rounds = [[timed(*each)[0] for each in commands] for _ in range(REPEATS)]
    hint_s, import_s, *polls_s = map(median, zip(*rounds, strict=True))
    return tell(
        [
            Figure("import grpc, ms", import_s * 1000),
            Figure("orbit hint, ms", hint_s * 1000),
            Figure("  times the import", hint_s / import_s, most=3, reached=3.1),
            *(Figure(f"{poll}, times orbit hint", s / hint_s, most=1) for poll, s in zip(POLLS, polls_s, strict=True)),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
