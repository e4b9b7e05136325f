"""A real Slurm on loopback, and a stand-in for `ssh` that becomes the one user who can run jobs there."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness.lab import ROOT, program, unavailable

PEER = ROOT.parent / "shared" / "tools" / "slurm_peer.py"
ACCOUNTS = "physics,ml,slow"  # Beside the default one, lab.
# It notes its arguments, and may lose the reply to a script that runs sbatch.
SSH = """#!/bin/sh
echo "$*" >>{home}/ssh-calls
echo "Welcome to the login node"
for last do :; done
[ "$last" = -s ] || exec {become} env -u XDG_STATE_HOME HOME={home} sh -c "$last"
script=$(cat)
printf '%s\\n' "$script" | {become} env -u XDG_STATE_HOME HOME={home} sh -s >{home}/reply-$$; code=$?
case $script in *sbatch*) rm {home}/lose-reply 2>/dev/null && exit 255 ;; esac
cat {home}/reply-$$; rm {home}/reply-$$; exit $code
"""


class Slurm:
    """Two nodes of 8 CPUs, and n1 has two GPUs. It keeps accounts. `variables` lead commands to it."""

    def __init__(self):
        program("sbatch"), program("mariadb-install-db")
        if not PEER.exists():
            unavailable("../shared/tools is absent")
        self.home = Path(tempfile.mkdtemp(prefix="slurm-"))
        self.user = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        os.chown(self.home, self.user.pw_uid, self.user.pw_gid)
        self.become = ["setpriv", f"--reuid={self.user.pw_uid}", f"--regid={self.user.pw_gid}", "--clear-groups"]
        self.become *= os.getuid() == 0
        self.write_program("ssh", SSH.format(home=self.home, become=" ".join(self.become)))
        self._peer = subprocess.Popen(
            [sys.executable, PEER, self.home / "peer", "--accounting"],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"TMPDIR": str(self.home)},  # A MariaDB that starts deletes others' temporary tables.
        )
        self.variables = {
            "SLURM_CONF": self._peer.stdout.readline().strip(),
            "PATH": f"{self.home}:{os.environ['PATH']}",
        }
        assert self.variables["SLURM_CONF"]
        self.run("sacctmgr", "-i", "add", "account", ACCOUNTS)
        self.run("sacctmgr", "-i", "add", "user", self.user.pw_name, f"account={ACCOUNTS}")

    def write_program(self, name, text):
        (self.home / name).write_text(text)
        (self.home / name).chmod(0o755)

    def give_apptainer(self):
        """As a site's module would. Here it cannot mount images, and the registry speaks plain HTTP."""
        folder = Path(program("apptainer")).resolve().parent
        (self.home / ".profile").write_text(f"export PATH=$PATH:{folder} APPTAINER_UNSQUASH=1 APPTAINER_NOHTTPS=1\n")

    def run(self, *words):
        command, variables = [*self.become, *map(str, words)], os.environ | self.variables
        return subprocess.check_output(command, env=variables, cwd=self.home, text=True, timeout=60)

    def configure(self, **settings):
        with Path(self.variables["SLURM_CONF"]).open("a") as file:
            file.writelines(f"{name}={value}\n" for name, value in settings.items())
        subprocess.run(["scontrol", "reconfigure"], env=os.environ | self.variables, check=True, timeout=60)

    def jobs_named(self, name):
        return self.run("squeue", "--noheader", "--states=all", "--format=%F", "--name", name).split()

    def close(self):
        with self._peer:
            self._peer.terminate()
        shutil.rmtree(self.home, ignore_errors=True)
