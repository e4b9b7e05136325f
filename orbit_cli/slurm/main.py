"""Runs one of Slurm's commands, and turns errors into its messages and exit codes."""

import gc
import os
import signal
import sys
from importlib import import_module

from orbit_api.primitives.errors import OrbitError
from orbit_cli.slurm.errors import SlurmError, say

_MODULES = {"sacctmgr": "accounts", "sshare": "accounts"}


def main(program: str) -> None:
    if os.environ.get("ORBIT_WANTS_REAL_SLURM"):  # Orbit's adapter for a real Slurm cluster is calling.
        from orbit_cli.slurm.programs import real_program

        if real := real_program(program):
            os.execv(real, [program, *sys.argv[1:]])
        say(f"{program}: this is Orbit's own, and there is no real Slurm on PATH")
        sys.exit(127)
    gc.disable()  # Until the imports are done, which make no garbage.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    command = getattr(import_module(f"orbit_cli.slurm.{_MODULES.get(program, program)}"), program)
    gc.freeze()
    gc.enable()
    try:
        code = command(sys.argv[1:])
        sys.stdout.flush()
    except SlurmError as error:
        say(error.words or f"{program}: error: {error}")
        code = error.code
    except OrbitError as error:
        say(f"{program}: error: {error}")
        code = 1
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except KeyboardInterrupt:
        os._exit(128 + signal.SIGINT)
    except SystemExit as leaving:
        code = int(leaving.code or 0)
    try:
        sys.stdout.flush()
    finally:
        os._exit(code or 0)  # A thread that is still reading must not delay the exit.
