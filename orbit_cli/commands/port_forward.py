"""`orbit port-forward`."""

import os
import re
import select
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.jobs.forward import Forwarded
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_one, resolved_task
from orbit_api.model.control import Tunnel
from orbit_api.model.proposals import Kind, Ref
from orbit_api.model.records import Capsule
from orbit_api.net.local_accounts import LocalAccounts
from orbit_api.primitives.errors import (
    Denied,
    InvalidInput,
    LogUnavailable,
    OrbitError,
    Overloaded,
    Unreachable,
    quoted,
)
from orbit_cli.commands.enter import running_capsule
from orbit_cli.commands.signals import Cancelled, Signals
from orbit_cli.display.output import note, show
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client
from orbit_cli.flags.refs import ref_from

_LOOK_EVERY_S = 2.0


@as_client
def port_forward(
    discovery: Discovery,
    name: Annotated[str, Argument(help="A Mission, or the id of a job or of one task.")],
    ports: Annotated[list[str], Argument(metavar="[LOCAL:]REMOTE...", help="With LOCAL empty or 0, any free port.")],
    capsule: Annotated[str, Option(help="Which capsule, by name or by slot. [default: the first that runs]")] = "",
    team: options.Team = "default",
) -> None:
    """Reach a port of a running capsule from this machine's loopback, until Ctrl-C or the capsule's end.

    Example: orbit port-forward notebook 8888:8888
    """
    pairs = list(map(_ports_in, ports))
    ref, task = resolved_task(discovery, ref_from([name], team, [Kind.MISSION]))
    with connect.constellation(find_one(discovery, ref).address, timeout_s=10) as client:
        client.status()  # It names the standbys, so that this outlasts a takeover.
        running = running_capsule(client, ref, capsule if task is None else str(task))
        with suppress(LogUnavailable):  # It does nothing, but is denied to whoever may not enter the capsule.
            client.jobs.control(running, Tunnel(id="0" * 32, hangs_up=True))
        listeners = {_listen(local): remote for local, remote in pairs}
        for listener, remote in listeners.items():
            show(f"Forwarding from 127.0.0.1:{listener.getsockname()[1]} to port {remote} of {running.name}")
        with suppress(Cancelled), Signals(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            _serve(client, ref, running, listeners, signals)


def _serve(
    client: ConstellationClient, ref: Ref, capsule: Capsule, listeners: dict[socket.socket, int], signals: Signals
) -> None:
    look_s, accounts = time.monotonic(), LocalAccounts(()) if sys.platform == "linux" else None
    while True:
        signals.check()
        for listener in select.select(list(listeners), [], [], 0.1)[0]:
            local, peer = listener.accept()
            if accounts and not _is_own(accounts, peer, listener):
                local.close()
                continue
            carry = Forwarded(client, capsule, local, note).carry
            threading.Thread(target=carry, args=[listeners[listener]], daemon=True).start()
        if time.monotonic() > look_s + _LOOK_EVERY_S:
            with suppress(Unreachable, Overloaded):
                capsule = running_capsule(client, ref, capsule.name)
            look_s = time.monotonic()


def _is_own(accounts: LocalAccounts, peer: tuple[str, int], listener: socket.socket) -> bool:
    """Other accounts of this machine would otherwise reach the capsule with this user's rights."""
    with suppress(Denied):
        if (account := accounts.of(peer, listener.getsockname())).is_operator:
            return True
        note(f"a connection from account {account.name} was refused")
    return False


def _ports_in(text: str) -> tuple[int, int]:
    found = re.fullmatch("(?:([0-9]{0,5}):)?([0-9]{1,5})", text)
    if not found or not 0 < int(found[2]) < 65536 or int(found[1] or 0) > 65535:
        raise InvalidInput(f"{quoted(text)} must be LOCAL:REMOTE, such as 8888:8888, or one port for both")
    return int(found[2] if found[1] is None else found[1] or 0), int(found[2])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OrbitError(f"cannot listen on 127.0.0.1:{port}: {os.strerror(error.errno or 0).lower()}") from None
