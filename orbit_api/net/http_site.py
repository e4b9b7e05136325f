"""Serves an aiohttp application on one address."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from orbit_api.primitives.address import host_of
from orbit_api.primitives.errors import OrbitError


@asynccontextmanager
async def listening(
    runner: web.AppRunner, address: str, tls: ssl.SSLContext | None, advice: str = ""
) -> AsyncIterator[int]:
    """Gives the port that it listens on. `advice` ends the error if the address cannot be used."""
    await runner.setup()
    try:
        host, port = host_of(address).strip("[]"), int(address.rpartition(":")[2])
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            raise OrbitError(f"cannot listen on {address}: {error.strerror}{advice}") from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
