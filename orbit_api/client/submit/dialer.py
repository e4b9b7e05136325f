"""Opens clients with one user's credentials."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from orbit_api.client.connections.addresses import External
from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.connections.external import NoAccess
from orbit_api.client.connections.fleet import FleetClient
from orbit_api.model.reports import WorkInterface
from orbit_api.primitives.errors import Unsupported
from orbit_api.primitives.frozen import Labels

Tell = Callable[[str], None]  # Takes a line for the user: a warning, or what is being waited for.


class Dialer(NamedTuple):
    """`contexts` are those that the user has listed. `slurm_hosts` has login nodes, by their clusters' names."""

    certs: str | PathLike[str] | None = None
    kubeconfig: Path | None = None
    contexts: Sequence[str] = ()
    slurm_hosts: Mapping[str, str] = Labels()
    state_dir: Path | None = None

    def constellation(self, *addresses: str, timeout_s: float = 30.0) -> ConstellationClient:
        if external := next(filter(None, map(External.parse, addresses)), None):
            raise Unsupported(f"that is in the {external}, and this command works only in a Constellation")
        return ConstellationClient(*addresses, timeout_s=timeout_s, certs=self.certs)

    def cluster(self, address: str, timeout_s: float = 30.0) -> ClusterClient:
        """A client of any kind of cluster."""
        if (where := External.parse(address)) is None:
            return self.constellation(address, timeout_s=timeout_s)
        if where.kind is WorkInterface.SLURM:
            from orbit_api.client.slurm.adapter.client import SlurmClient

            return SlurmClient(where, self.slurm_hosts.get(where.name), self.state_dir, timeout_s)
        try:
            from orbit_api.client.kubernetes.adapter.client import KubernetesClient
        except ModuleNotFoundError:
            raise NoAccess(
                "it needs the kubernetes extra; pip install the wheel, or '.' in a clone, with [kubernetes] after it"
            ) from None
        return KubernetesClient(where, self.kubeconfig, self.contexts, timeout_s)

    def fleet(self, *addresses: str, timeout_s: float = 1.0) -> FleetClient:
        return FleetClient(*addresses, timeout_s=timeout_s, certs=self.certs)
