"""Runs Slurm's own commands as an ordinary user, on this machine or over ssh."""

import base64
import hashlib
import io
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple, cast

from orbit_api.primitives.errors import InvalidInput, OrbitError, Unreachable, quoted

COMMENT_PREFIX = "orbit:"  # Followed by a work id, this marks a job that Orbit submitted.
_HOST = re.compile(r"[\w][\w.@:%-]{0,300}", re.ASCII)
_START = b"--- orbit ---\n"  # A login shell may have printed something first.
# The braces ensure that nothing runs unless the whole script has arrived. The user's defaults are unset, so that they
# cannot change what the commands print.
_FRAME = """{
unset $(env | sed -nE 's/^((SQUEUE|SINFO|SCANCEL|SCONTROL|SACCT)_[A-Z0-9_]*|SBATCH_(WAIT|ARRAY_INX|CLUSTERS))=.*/\\1/p')
export SLURM_TIME_FORMAT=%%s SLURM_BITSTR_LEN=0 ORBIT_WANTS_REAL_SLURM=1
echo '--- orbit ---'
%s
} </dev/null
"""
_READS_ONE_LINE = 'read -r line; exec 3<&0; eval "$(echo "$line" | base64 -d)"'


class CommandError(OrbitError):
    """A script ended with a code other than 0."""

    def __init__(self, said: str, code: int) -> None:
        super().__init__(said)
        self.code = code


class SlurmShell(NamedTuple):
    """`host` is as ssh takes it, or empty for this machine. Only the script's standard input carries users' text."""

    host: str = ""

    def run(self, script: str, timeout_s: float) -> bytes:
        """Runs a script and returns its output. Raises CommandError, or Unreachable if it is unknown how far it got."""
        text = (_FRAME % script).encode(errors="surrogateescape")
        with self._reporting():
            result = subprocess.run([*self._ssh, "sh", "-s"], input=text, capture_output=True, timeout=timeout_s)
        _, started, output = result.stdout.partition(_START)
        self._check(result.returncode, result.stderr, has_started=bool(started))
        return output

    def transfer(self, script: str, sent: IO[bytes] | None = None, received: IO[bytes] | None = None) -> None:
        """Runs a script that transfers files, with no timeout. The script reads `sent` from file descriptor 3."""
        words = ["sh", "-c", _READS_ONE_LINE]
        command = [*self._ssh, shlex.join(words)] if self.host else words
        with self._reporting(), tempfile.TemporaryFile() as errors, tempfile.TemporaryFile() as output:
            line = base64.b64encode((_FRAME % script).encode(errors="surrogateescape")) + b"\n"
            with (
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=errors) as process,
                suppress(BrokenPipeError),  # The process's exit code says why.
                cast(IO[bytes], process.stdin) as stdin,
            ):
                for stream in filter(None, (io.BytesIO(line), sent)):
                    shutil.copyfileobj(stream, stdin)
            output.seek(0)
            errors.seek(0)
            has_started = any(each.endswith(_START) for each in iter(output.readline, b""))
            self._check(process.returncode, errors.read(), has_started=has_started)
            if received:
                shutil.copyfileobj(output, received)

    def has_apptainer(self, timeout_s: float) -> bool:
        """Whether apptainer is on the PATH of a login shell, which is what a job runs in."""
        script = """"$(command -v bash || echo sh)" -l -c 'command -v apptainer' >/dev/null 2>&1 && echo yes; true"""
        return "yes" in self.ask(script, timeout_s)

    @property
    def _ssh(self) -> list[str]:
        return (
            ["ssh", "-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=30", "--", self.host] if self.host else []
        )

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except subprocess.TimeoutExpired:
            raise Unreachable(self.host or "Slurm", "no reply in time") from None
        except OSError as error:
            raise Unreachable(self.host or "Slurm", str(error)) from None

    def _check(self, code: int, errors: bytes, *, has_started: bool) -> None:
        said = "; ".join(errors.decode(errors="replace").strip().splitlines()[-3:])[:500]
        if not has_started or code < 0 or code == 255:
            raise Unreachable(self.host or "Slurm", said or "the connection was lost")
        if code:
            raise CommandError(said or f"it exited with code {code}", code)

    def ask(self, script: str, timeout_s: float) -> str:
        """Runs a read-only script. Any failure means that the controller did not answer, and raises Unreachable."""
        try:
            return self.run(script, timeout_s).decode(errors="replace")
        except CommandError as error:
            raise Unreachable(self.host or "Slurm", str(error)) from None

    def cluster_id(self, timeout_s: float) -> str:
        """An id from the cluster's name and first controller, since many clusters are named `cluster` or `linux`."""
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
