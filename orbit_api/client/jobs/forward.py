"""Carries local TCP connections to a port of a capsule, through its Constellation."""

import secrets
import socket
import struct
import threading
import time
from contextlib import closing, suppress

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.submit.dialer import Tell
from orbit_api.model.control import ControlResult, Tunnel
from orbit_api.model.records import Capsule
from orbit_api.net.backoff import Backoff
from orbit_api.primitives import limits
from orbit_api.primitives.errors import AgentSilent, OrbitError, Overloaded, Unreachable


class Forwarded:
    """One forwarded connection. It survives an outage that is shorter than `limits.SESSION_SILENCE_S`."""

    def __init__(self, client: ConstellationClient, capsule: Capsule, local: socket.socket, tell: Tell) -> None:
        self._client, self._capsule, self._local, self._tell = client, capsule, local, tell
        self._id = secrets.token_hex(16)
        self._has_hung_up = False

    def carry(self, port: int) -> None:
        """Forwards data until both sides have finished, or either has failed."""
        with closing(self._local), suppress(ValueError):  # A ValueError means that the client was closed.
            try:
                self._turn(Tunnel(id=self._id, port=port))
            except OrbitError as error:
                self._tell(f"a connection was refused: {error}")
                return
            (sending := threading.Thread(target=self._send, daemon=True)).start()
            try:
                self._receive()
                while sending.is_alive():  # The capsule has stopped writing, but may still read.
                    sending.join(limits.SESSION_SILENCE_S / 3)
                    self._turn(Tunnel(id=self._id))
            except (OrbitError, OSError) as error:
                if isinstance(error, OrbitError) and not self._has_hung_up:
                    self._tell(f"a connection was cut off: {error}")
                self._break_off()
            with suppress(OrbitError):
                self._client.jobs.control(self._capsule, Tunnel(id=self._id, hangs_up=True))

    def _receive(self) -> None:
        offset = 0
        while not (result := self._turn(Tunnel(id=self._id, reads=True, offset=offset))).ended:
            self._local.sendall(result.data)
            offset += len(result.data)
        self._local.shutdown(socket.SHUT_WR)

    def _send(self) -> None:
        offset = 0
        try:
            while data := self._local.recv(limits.INPUT_BYTES):
                while self._turn(Tunnel(id=self._id, offset=offset, data=data)).taken < offset + len(data):
                    pass
                offset += len(data)
            while not self._turn(Tunnel(id=self._id, offset=offset, ends=True)).ended:
                pass
        except (OrbitError, OSError, ValueError) as error:
            if isinstance(error, OrbitError):
                self._tell(f"a connection was cut off: {error}")
            self._has_hung_up = True
            with suppress(OrbitError, ValueError):
                self._client.jobs.control(self._capsule, Tunnel(id=self._id, hangs_up=True))

    def _break_off(self) -> None:
        """Makes the local connection close with a reset, so that truncated data is not mistaken for complete data."""
        with suppress(OSError):
            self._local.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self._local.shutdown(socket.SHUT_RD)

    def _turn(self, turn: Tunnel) -> ControlResult:
        backoff, give_up_s = Backoff(0.05, 1.0), time.monotonic() + limits.SESSION_SILENCE_S
        while True:
            try:
                return self._client.jobs.control(self._capsule, turn)
            except (Unreachable, Overloaded, AgentSilent):
                if time.monotonic() > give_up_s:
                    raise
            time.sleep(backoff.next_s())
