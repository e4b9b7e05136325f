"""Connections that clients make through the Constellation, to ports on which a capsule's own processes listen."""

import asyncio
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import psutil

from constellation.agent.drivers.reaper import libc
from constellation.agent.keeper.children import Children
from constellation.agent.tasks import in_thread
from orbit_api.disk.unpacking import Owner
from orbit_api.model.control import ControlResult, Tunnel
from orbit_api.primitives import limits
from orbit_api.primitives.errors import TransferFailed

_WAIT_S = 5.0
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Listener(NamedTuple):
    family: int
    host: str
    inode: int


class _Connection:
    """A forwarded connection. Bytes are kept until the client confirms them, so any request can be repeated."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self.silence: asyncio.TimerHandle | None = None
        self._reading = asyncio.Lock()
        self._offset, self._unconfirmed = 0, b""
        self._taken = 0

    async def read(self, offset: int) -> ControlResult:
        async with self._reading:
            if offset == self._offset + len(self._unconfirmed):
                self._offset, self._unconfirmed = offset, b""
                with suppress(TimeoutError):
                    self._unconfirmed = await asyncio.wait_for(self.reader.read(limits.INPUT_BYTES), _WAIT_S)
            data = self._unconfirmed if offset == self._offset else b""
            return ControlResult(data=data, ended=not self._unconfirmed and self.reader.at_eof())

    async def write(self, turn: Tunnel) -> ControlResult:
        """Writes the client's data. Takes nothing until the program has read the earlier data."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.writer.drain(), _WAIT_S)
            if turn.offset <= self._taken < turn.offset + len(turn.data):
                self.writer.write(turn.data[self._taken - turn.offset :])
                self._taken = turn.offset + len(turn.data)
            if turn.ends and self._taken == turn.offset + len(turn.data):
                self.writer.write_eof()
                return ControlResult(taken=self._taken, ended=True)
        return ControlResult(taken=self._taken)


class Tunnels:
    def __init__(self, children: Children) -> None:
        self._children = children
        self._open: dict[str, _Connection] = {}

    async def take(self, turn: Tunnel) -> ControlResult:
        """Handles one tunnel request: connect, read, write or hang up. Raises TransferFailed or OSError."""
        if turn.port and turn.id not in self._open:
            await self._connect(turn)
        if turn.hangs_up:
            self._close(turn.id)
            return ControlResult()
        if (connection := self._open.get(turn.id)) is None:
            raise TransferFailed("the connection has closed")
        if connection.silence:
            connection.silence.cancel()
        connection.silence = asyncio.get_running_loop().call_later(limits.SESSION_SILENCE_S, self._close, turn.id)
        return await (connection.read(turn.offset) if turn.reads else connection.write(turn))

    def close(self) -> None:
        for each in list(self._open):
            self._close(each)

    async def _connect(self, turn: Tunnel) -> None:
        """Connects to the port, and checks that the same socket still listens, in case another program took over."""
        if len(self._open) >= limits.TUNNELS_PER_CAPSULE:
            raise TransferFailed(f"it already has {len(self._open)} forwarded connections, which is the limit")
        look = partial(_listeners, await self._children.processes(), turn.port)
        if not (listeners := await in_thread(look)):
            raise TransferFailed(f"none of its processes listens on port {turn.port}")
        listener, own = listeners[0], _socket_of(self._children.owner, listeners[0].family)
        try:
            place = _LOOPBACK.get(listener.host, listener.host), turn.port
            await asyncio.wait_for(asyncio.get_running_loop().sock_connect(own, place), _WAIT_S)
            if listener not in await in_thread(look):
                raise TransferFailed(f"it no longer listens on port {turn.port}")
            connection = _Connection(*await asyncio.open_connection(sock=own, limit=limits.INPUT_BYTES))
        except BaseException:
            own.close()
            raise
        if self._open.setdefault(turn.id, connection) is not connection:
            connection.writer.close()

    def _close(self, tunnel_id: str) -> None:
        if connection := self._open.pop(tunnel_id, None):
            connection.writer.close()
            if connection.silence:
                connection.silence.cancel()


def _listeners(processes: Iterable[psutil.Process], port: int) -> list[_Listener]:
    found = []
    for process in processes:
        with suppress(psutil.Error, OSError):
            for each in process.net_connections("tcp"):
                if each.status == psutil.CONN_LISTEN and each.laddr.port == port:
                    inode = os.stat(f"/proc/{process.pid}/fd/{each.fd}").st_ino  # noqa: PTH116
                    found.append(_Listener(each.family, each.laddr.ip, inode))
    return sorted(found)


def _socket_of(owner: Owner | None, family: int) -> socket.socket:
    """Creates a socket that `owner` owns, because a server on loopback may check the uid of its peer's socket."""
    before = libc.setfsuid(owner.uid) if owner else None
    try:
        return socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    finally:
        if before is not None:
            libc.setfsuid(before)
