"""Makes startup, readiness and liveness probes."""

import asyncio
import os
import re
import signal
import string
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from urllib.parse import quote, urljoin, urlsplit

from constellation.agent.drivers.driver import QUIET, StartError
from constellation.agent.keeper.children import Children
from constellation.agent.tasks import outlasting
from orbit_api.model.payload import Payload
from orbit_api.model.running import Probe

_HOST = "127.0.0.1"
_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 10
_STATUS = re.compile(rb"HTTP/\S+ ([0-9]{3})\b")


async def verdicts(children: Children, payload: Payload, probe: Probe, started_s: float) -> AsyncIterator[str]:
    """Yields "" for each pass, and the fault for each failure once `probe.failures` have occurred in a row.

    The initial delay counts from `started_s`, on the event loop's clock.
    """
    failures, loop = 0, asyncio.get_running_loop()
    await asyncio.sleep(started_s + probe.initial_delay_s - loop.time())
    while True:
        next_s = loop.time() + probe.period_s
        try:
            async with asyncio.timeout(probe.timeout_s):
                fault = await (_run(children, payload, probe) if probe.command else _connect(probe))
        except TimeoutError:
            fault = f"no answer in {probe.timeout_s:g}s"
        except (OSError, StartError, ValueError) as error:  # An overlong line raises ValueError.
            fault = (
                f"nothing listens on port {probe.port}"
                if isinstance(error, ConnectionRefusedError)
                else str(error) or repr(error)
            )
        failures = failures + 1 if fault else 0
        if not fault or failures >= probe.failures:
            yield fault
        await asyncio.sleep(next_s - loop.time())


async def _run(children: Children, payload: Payload, probe: Probe) -> str:
    """Runs a command probe. If the probe is cancelled, the command is killed, even while it is still starting."""
    starting = asyncio.create_task(children.enter(payload, probe.command, QUIET))
    try:
        await outlasting([starting])
        code = await asyncio.shield(starting.result().exit_code)
        return f"its command exited with code {code}" if code else ""
    finally:
        if not starting.exception() and not starting.result().exit_code.done():
            with suppress(OSError):
                os.killpg(starting.result().pid, signal.SIGKILL)


async def _connect(probe: Probe) -> str:
    """Runs a TCP or HTTP probe. As in the kubelet, same-host redirects are followed, and other redirects pass."""
    url = urlsplit(f"http://{_HOST}:{probe.port}{probe.path}")
    for _ in range(_MOST_REDIRECTS):
        reader, writer = await asyncio.open_connection(_HOST, url.port or 80)
        with closing(writer):
            if not probe.path:
                return ""
            target = f"{url.path or '/'}{'?' * bool(url.query)}{url.query}"
            head = f"Host: {url.netloc}\r\nAccept: */*\r\nConnection: close"
            writer.write(f"GET {target} HTTP/1.1\r\n{head}\r\n\r\n".encode())
            if not (status := _STATUS.match(await reader.readline())):
                return "no HTTP answer"
            location = await _location_in(reader) if int(status[1]) in _REDIRECTS else ""
        url = urlsplit(urljoin(url.geturl(), location))
        if not location or (url.scheme, url.hostname) != ("http", _HOST):
            return "" if status[1][:1] in b"23" else f"status {status[1].decode()}"
    return f"more than {_MOST_REDIRECTS} redirects"


async def _location_in(headers: asyncio.StreamReader) -> str:
    while line := (await headers.readline()).strip():
        name, _, value = line.partition(b":")
        if name.lower() == b"location":
            return quote(value.strip(), safe=string.punctuation)
    return ""
