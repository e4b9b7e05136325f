"""The agent's handle on its keeper. Runs that an earlier agent started stay with that agent's keeper."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from constellation.agent.folder import RunFolder
from constellation.agent.host import Host
from orbit_api import wire
from orbit_api.model.secrets import Provision
from orbit_api.v1 import agents_pb2 as pb

_PATIENCE_S = 5.0
_LAST_WORDS_BYTES = 4096


class Launcher:
    def __init__(self, host: Host) -> None:
        self._command = [sys.executable, "-P", "-m", "constellation.agent.keeper", json.dumps(asdict(host))]
        self._start()

    def launch(self, folder: RunFolder, provisions: Sequence[Provision]) -> int:
        """Hands a run to the keeper, and returns the keeper's pid. Raises OSError.

        The FIFO is open from now on, so the run counts as alive even before the keeper receives it.
        """
        folder.keeper_errors.unlink(missing_ok=True)
        # The keeper died. Save its errors, so that the run can report why if no keeper can start.
        if self._keeper.poll() is not None:
            from_end = max(os.fstat(self._errors).st_size - _LAST_WORDS_BYTES, 0)
            folder.keeper_errors.write_bytes(os.pread(self._errors, _LAST_WORDS_BYTES, from_end))
            self.close()
            self._start()
        secrets = pb.GetSecretsResponse(provisions=[wire.encode(each, pb.Provision) for each in provisions])
        with folder.control.open("r+b", buffering=0) as control, open(os.memfd_create("secrets"), "wb") as in_memory:  # noqa: PTH123
            in_memory.write(secrets.SerializeToString())
            in_memory.flush()
            socket.send_fds(self._requests, [bytes(folder.path)], [control.fileno(), in_memory.fileno()])
        return self._keeper.pid

    def close(self) -> None:
        """Closes the connection. The keeper exits once its runs have ended."""
        self._requests.close()
        os.close(self._errors)

    def _start(self) -> None:
        self._errors = os.memfd_create("errors")
        self._requests, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._requests.settimeout(_PATIENCE_S)
        with theirs:
            streams: dict[str, Any] = {"stdin": theirs.fileno(), "stdout": self._errors, "stderr": self._errors}
            self._keeper = subprocess.Popen(self._command, cwd="/", start_new_session=True, **streams)
