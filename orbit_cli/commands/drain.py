"""The commands that take a node out of use: cordon, uncordon and drain."""

from typing import TYPE_CHECKING, Annotated

import typer

from orbit_api.client.jobs.drain import drain_nodes
from orbit_api.model.proposals import Kind
from orbit_api.primitives.errors import InvalidInput
from orbit_cli.display.output import counted, note, show
from orbit_cli.flags import connect, options, times
from orbit_cli.flags.profiles import as_client
from orbit_cli.flags.refs import ref_from

if TYPE_CHECKING:
    from orbit_api.client.connections.constellation import ConstellationClient

NodeNames = Annotated[list[str], typer.Argument(metavar="NODE...")]
Why = Annotated[str, typer.Option("--reason", help="The reason, which `orbit get nodes` shows.")]


@as_client
def cordon(nodes: NodeNames, constellation: options.Constellation = None, reason: Why = "") -> None:
    """Place no more work on some nodes. What is there stays.

    Example: orbit cordon node-3 node-4 --reason "new disks"
    """
    with connect.constellation(*options.one_constellation(constellation)) as client:
        for name in _names_in(nodes, client):
            client.cordon(name, reason=reason)
            show(f"Node {name} cordoned")


@as_client
def uncordon(nodes: NodeNames, constellation: options.Constellation = None) -> None:
    """Let nodes take work again, also those that were set aside. A drain that is still waiting is called off.

    Example: orbit uncordon node-3
    """
    with connect.constellation(*options.one_constellation(constellation)) as client:
        for name in _names_in(nodes, client):
            client.uncordon(name)
            show(f"Node {name} uncordoned")


@as_client
def drain(
    nodes: NodeNames,
    constellation: options.Constellation = None,
    deadline: Annotated[str, typer.Option(help="How long to wait for jobs and services. 0 moves them now.")] = "10m",
    reason: Why = "",
) -> None:
    """Cordon nodes and move their work to others. Capsules that are tied to a node stay.

    Running jobs may finish. A service's replacements start first, and it keeps to its budget.
    Whatever is left at the deadline is stopped, and starts again elsewhere.

    Example: orbit drain node-3 node-4 --deadline 1h
    """
    patience_s = 0 if deadline in ("0", "0s") else times.seconds(deadline, "--deadline")
    with connect.constellation(*options.one_constellation(constellation)) as client:
        for name, (left, stayed, progress) in drain_nodes(client, _names_in(nodes, client), patience_s, note, reason):
            tied = f", and {stayed} tied to it stayed" if stayed else ""
            show(f"Node {name} drained: {counted(left, 'capsule')} left it{tied}")
            for why, count in progress.pending.items():
                show(f"  {count} Pending: {why}")


def _names_in(words: list[str], client: "ConstellationClient") -> list[str]:
    """Reads node names, which can follow the word `node`. Fails if any of several is unknown."""
    is_kind = len(words) > 1 and words[0].lower() in ("node", "nodes")
    names = list(dict.fromkeys(ref_from([each], "default", [Kind.NODE]).name for each in words[is_kind:]))
    if names[1:] and (unknown := [each for each in names if not client.snapshot(Kind.NODE, node=each).nodes]):
        raise InvalidInput(f"there is no node {', '.join(unknown)}, so no node was changed")
    return names
