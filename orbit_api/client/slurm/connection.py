"""Runs Slurm's own commands as an ordinary user, on this machine or over ssh."""

import hashlib
import re
import subprocess
from typing import NamedTuple

from orbit_api.primitives.errors import InvalidInput, OrbitError, Unreachable, quoted

COMMENT_PREFIX = "orbit:"  # With a work id after it, it marks a job that Orbit submitted.
_HOST = re.compile(r"[\w][\w.@:%-]{0,300}", re.ASCII)
_START = b"--- orbit ---\n"  # A login shell may have printed something first.
# In braces, none of it runs unless all of it has arrived. A user's defaults must not change what the commands print.
_FRAME = """{
unset $(env | sed -nE 's/^((SQUEUE|SINFO|SCANCEL|SCONTROL|SACCT)_[A-Z0-9_]*|SBATCH_(WAIT|ARRAY_INX|CLUSTERS))=.*/\\1/p')
export SLURM_TIME_FORMAT=%%s SLURM_BITSTR_LEN=0 ORBIT_WANTS_REAL_SLURM=1
echo '--- orbit ---'
%s
} </dev/null
"""


class CommandError(OrbitError):
    """A script ended with a code other than 0."""

    def __init__(self, said: str, code: int) -> None:
        super().__init__(said)
        self.code = code


class SlurmShell(NamedTuple):
    """`host` is as ssh takes it, or empty for this machine. Only the script's standard input carries users' text."""

    host: str = ""

    def run(self, script: str, timeout_s: float) -> bytes:
        """Gives its output. Raises CommandError, or Unreachable if it is not known how far it got."""
        ssh = ["ssh", "-T", "-o", "BatchMode=yes", "--", self.host] if self.host else []
        text, where = (_FRAME % script).encode(errors="surrogateescape"), self.host or "Slurm"
        try:
            result = subprocess.run([*ssh, "sh", "-s"], input=text, capture_output=True, timeout=timeout_s)
        except subprocess.TimeoutExpired:
            raise Unreachable(where, "no reply in time") from None
        except OSError as error:
            raise Unreachable(where, str(error)) from None
        said = "; ".join(result.stderr.decode(errors="replace").strip().splitlines()[-3:])[:500]
        _, started, output = result.stdout.partition(_START)
        if not started or result.returncode < 0 or result.returncode == 255:
            raise Unreachable(where, said or "the connection was lost")
        if result.returncode:
            raise CommandError(said or f"it exited with code {result.returncode}", result.returncode)
        return output

    def ask(self, script: str, timeout_s: float) -> str:
        """For commands that only read, whose failure means that the controller gave no answer."""
        try:
            return self.run(script, timeout_s).decode(errors="replace")
        except CommandError as error:
            raise Unreachable(self.host or "Slurm", str(error)) from None

    def cluster_id(self, timeout_s: float) -> str:
        """From its name and its first controller's, since many clusters are named `cluster` or `linux`."""
        settings = dict(re.findall(r"^(\S+)\s*= (.*)$", self.ask("scontrol show config", timeout_s), re.MULTILINE))
        name, controller = (
            settings.get("ClusterName", ""),
            (settings.get("SlurmctldHost[0]"), settings.get("SlurmctldPort")),
        )
        return (
            f"{re.sub(r'[^A-Za-z0-9_-]', '', name)[:40]}-{hashlib.sha256(repr(controller).encode()).hexdigest()[:12]}"
        )


def check_host(host: str) -> None:
    if host and not _HOST.fullmatch(host):
        raise InvalidInput(f"{quoted(host)} is not a host as ssh takes it, such as ada@login.example.org")
