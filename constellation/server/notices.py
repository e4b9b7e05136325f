"""Gives each notice to the operator's --notify command, as a line of JSON on its standard input."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import suppress
from datetime import UTC, datetime

import structlog

from constellation.server.runtime import Runtime

_PATIENCE_S = 60.0
_LOOK_EVERY_S = 0.2

log = structlog.get_logger()


async def send_notices(runtime: Runtime, command: str) -> None:
    """Sends notices in order until cancelled. A command that fails or hangs delays no job, and is not retried."""
    while True:
        if notices := runtime.cluster.take_notices():
            await runtime.durable()
        for notice in notices if command else ():
            when = datetime.fromtimestamp(notice.time, UTC).isoformat(timespec="seconds")
            line = notice._asdict() | {"time": when, "constellation": runtime.cluster.identity.name}
            if fault := await _run(command, f"{json.dumps(line)}\n".encode()):
                log.warning("the --notify command failed", job=notice.job_id, cause=fault)
        await asyncio.sleep(_LOOK_EVERY_S)


async def _run(command: str, line: bytes) -> str:
    """Returns what went wrong, if anything."""
    try:
        process = await asyncio.create_subprocess_shell(
            command, subprocess.PIPE, subprocess.DEVNULL, start_new_session=True
        )
    except OSError as error:
        return f"it cannot be run: {error.strerror}"
    try:
        await asyncio.wait_for(process.communicate(line), _PATIENCE_S)
    except TimeoutError:
        return f"it did not finish within {_PATIENCE_S:g}s"
    finally:
        with suppress(OSError):
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    return f"it exited with code {process.returncode}" if process.returncode else ""
