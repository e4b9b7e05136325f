"""Opens clients with one user's certificates."""

from collections.abc import Callable
from os import PathLike
from typing import NamedTuple

from orbit_api.clients.constellation import ConstellationClient
from orbit_api.clients.fleet import FleetClient

Tell = Callable[[str], None]  # Takes a line for the user: a warning, or what is being waited for.


class Dialer(NamedTuple):
    certs: str | PathLike[str] | None = None

    def constellation(self, *addresses: str, timeout_s: float = 30.0) -> ConstellationClient:
        return ConstellationClient(*addresses, timeout_s=timeout_s, certs=self.certs)

    def fleet(self, *addresses: str, timeout_s: float = 1.0) -> FleetClient:
        return FleetClient(*addresses, timeout_s=timeout_s, certs=self.certs)
