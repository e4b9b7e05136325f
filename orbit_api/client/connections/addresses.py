"""The addresses of clusters that are not Constellations, such as kubernetes:///prod or slurm:///hpc.

None of them names a host. Each only chooses among the kubeconfig contexts and ssh hosts that the user has.
"""

from typing import NamedTuple
from urllib.parse import quote, unquote

from orbit_api.model.reports import Summary, WorkInterface
from orbit_api.primitives.address import parse_address
from orbit_api.primitives.checks import check_text
from orbit_api.primitives.errors import InvalidInput, quoted


class External(NamedTuple):
    """A parsed address of a Kubernetes or Slurm cluster. If `id` is set, the cluster must have that id."""

    kind: WorkInterface
    name: str
    id: str = ""
    context: str = ""

    @classmethod
    def parse(cls, address: str) -> "External | None":
        """Returns None if the address is a Constellation's."""
        kind, _, rest = address.partition("://")
        if kind not in list(WorkInterface):
            return None
        cluster_id, name, context = map(unquote, (*rest.split("/", 2), "", "")[:3])
        if not name:
            raise InvalidInput(f"{quoted(address)} must be written as {kind}:///NAME")
        check_text(name, longest=1024)
        return cls(WorkInterface(kind), name, cluster_id, context)

    @property
    def address(self) -> str:
        parts = (quote(each, safe="") for each in (self.id, self.name, self.context))
        return f"{self.kind}://{'/'.join(parts).removesuffix('/')}"

    def __str__(self) -> str:
        return f"{self.kind.capitalize()} cluster {self.name}"


def address_of(summary: Summary) -> str:
    """The address at which a cluster accepts work, or "" if it accepts none."""
    if summary.address or summary.takes_work_by not in list(WorkInterface) or not summary.id:
        return summary.address
    return External(WorkInterface(summary.takes_work_by), summary.name, summary.id, summary.context).address


def parse_any_address(text: str) -> str:
    return external.address if (external := External.parse(text)) else parse_address(text)
