"""Opens clients with one user's credentials."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeVar

from orbit_api.client.connections.addresses import External
from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.connections.external import NoAccess
from orbit_api.client.connections.fleet import FleetClient
from orbit_api.model.reports import WorkInterface
from orbit_api.primitives.errors import Unsupported
from orbit_api.primitives.frozen import Labels

C = TypeVar("C", bound=ClusterClient)
Tell = Callable[[str], None]  # Takes a line for the user: a warning, or what is being waited for.


class Dialer(NamedTuple):
    """The credentials and settings for opening clients.

    `contexts` are the kubeconfig contexts that the user listed. `slurm_hosts` maps cluster names to login nodes. The
    last three fields are for Kubernetes: the bucket for files, the image for work that has none, and the image that
    copies files.
    """

    certs: str | PathLike[str] | None = None
    kubeconfig: Path | None = None
    contexts: Sequence[str] = ()
    slurm_hosts: Mapping[str, str] = Labels()
    state_dir: Path | None = None
    files_store: str = ""
    default_image: str = ""
    files_image: str = ""

    def constellation(self, *addresses: str, timeout_s: float = 30.0) -> ConstellationClient:
        if external := next(filter(None, map(External.parse, addresses)), None):
            raise Unsupported(f"that is in the {external}, and this command works only in a Constellation")
        return self._with_siblings(ConstellationClient(*addresses, timeout_s=timeout_s, certs=self.certs), timeout_s)

    def cluster(self, address: str, timeout_s: float = 30.0) -> ClusterClient:
        """A client of any kind of cluster."""
        if (where := External.parse(address)) is None:
            return self.constellation(address, timeout_s=timeout_s)
        if where.kind is WorkInterface.SLURM:
            from orbit_api.client.slurm.adapter.client import SlurmClient

            host = self.slurm_hosts.get(where.name)
            return self._with_siblings(SlurmClient(where, host, self.state_dir, timeout_s), timeout_s)
        try:
            from orbit_api.client.kubernetes.adapter.client import KubernetesClient
        except ModuleNotFoundError:
            raise NoAccess(
                "it needs the kubernetes extra; pip install the wheel, or '.' in a clone, with [kubernetes] after it"
            ) from None
        choices = self.files_store, self.default_image, self.files_image
        return self._with_siblings(
            KubernetesClient(where, self.kubeconfig, self.contexts, timeout_s, *choices), timeout_s
        )

    def sibling(self, addresses: Sequence[str], timeout_s: float) -> ClusterClient:
        """A client of the cluster at a handover's or a note's addresses."""
        if addresses and External.parse(addresses[0]):
            return self.cluster(addresses[0], timeout_s)
        return self.constellation(*addresses, timeout_s=timeout_s)

    def _with_siblings(self, client: C, timeout_s: float) -> C:
        client.sibling.dial = partial(self.sibling, timeout_s=timeout_s)
        return client

    def fleet(self, *addresses: str, timeout_s: float = 1.0) -> FleetClient:
        return FleetClient(*addresses, timeout_s=timeout_s, certs=self.certs)
