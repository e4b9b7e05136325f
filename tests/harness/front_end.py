"""A Constellation with two agents, and a shell that has Orbit's Slurm commands first on its PATH."""

import os
import pwd
import subprocess
import sys
from pathlib import Path

from orbit_cli.slurm.programs import write_programs
from tests.harness.rig import Rig


class FrontEnd(Rig):
    """n1 and n2 have 8 CPUs and 16000 MiB each, and n1 has two a100 GPUs."""

    def __init__(self, lab, *flags, name="lab", **variables):
        super().__init__(lab, *flags, name=name)
        self.agents = [
            self.agent("n1", "--memory", "16100Mi", "--gpu", 2, "--gpu-model", "a100"),
            self.agent("n2", "--memory", "16100Mi"),
        ]
        self.folder, self.user = lab.directory / "home", pwd.getpwuid(os.getuid())
        self.folder.mkdir()
        write_programs(programs := lab.directory / "bin")
        path = f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.variables = lab.environment | {"PATH": path, "ORBIT_CONSTELLATION": self.server.address} | variables

    def sh(self, script, code=0, timeout_s=120, **variables):
        """What it printed or, if it is to fail, its errors."""
        done = subprocess.run(
            ["bash", "-ec", script],
            input="",
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=self.variables | variables,
            timeout=timeout_s,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return (done.stderr if code else done.stdout).strip()
