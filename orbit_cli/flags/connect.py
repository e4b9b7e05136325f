"""Clients with the command's certificates. `--certs` is the same for all of one command, so it is kept here."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orbit_api.clients.constellation import ConstellationClient
    from orbit_api.clients.fleet import FleetClient

_certs: Path | None = None


def use_certs(folder: Path | None) -> None:
    global _certs
    if folder:
        from orbit_api.transport.tls.certs import Certs

        Certs(folder)  # So that a fault in them is told as that, and not as a server that did not answer.
    _certs = folder


def constellation(*addresses: str, timeout_s: float = 30.0) -> "ConstellationClient":
    from orbit_api.clients.constellation import ConstellationClient

    return ConstellationClient(*addresses, timeout_s=timeout_s, certs=_certs)


def fleet(*addresses: str, timeout_s: float = 1.0) -> "FleetClient":
    from orbit_api.clients.fleet import FleetClient

    return FleetClient(*addresses, timeout_s=timeout_s, certs=_certs)
