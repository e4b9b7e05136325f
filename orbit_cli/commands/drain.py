"""The commands that take a node out of use: cordon, uncordon and drain."""

from typing import Annotated

import typer

from orbit_api.client.jobs.drain import drain_node
from orbit_api.model.proposals import Kind
from orbit_cli.display.output import counted, note, show
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client
from orbit_cli.flags.refs import ref_from

NodeName = Annotated[list[str], typer.Argument(metavar="NODE")]


@as_client
def cordon(node: NodeName, constellation: options.Constellation = None) -> None:
    """Place no more work on a node. What is there stays.

    Example: orbit cordon node-3
    """
    with connect.constellation(*options.one_constellation(constellation)) as client:
        client.cordon(name := _node_name(node))
    show(f"Node {name} cordoned")


@as_client
def uncordon(node: NodeName, constellation: options.Constellation = None) -> None:
    """Let a node take work again. A drain that is still waiting is called off.

    Example: orbit uncordon node-3
    """
    with connect.constellation(*options.one_constellation(constellation)) as client:
        client.uncordon(name := _node_name(node))
    show(f"Node {name} uncordoned")


@as_client
def drain(
    node: NodeName,
    constellation: options.Constellation = None,
    deadline: Annotated[str, typer.Option(help="How long to wait for jobs and services. 0 moves them now.")] = "10m",
) -> None:
    """Cordon a node and move its work to other nodes. Capsules that are tied to the node stay.

    Running jobs may finish. A service's replacements start first, and it keeps to its budget.
    Whatever is left at the deadline is stopped, and starts again elsewhere.

    Example: orbit drain node-3 --deadline 1h
    """
    name, patience_s = _node_name(node), 0 if deadline in ("0", "0s") else options.seconds(deadline, "--deadline")
    with connect.constellation(*options.one_constellation(constellation)) as client:
        left, stayed, progress = drain_node(client, name, patience_s, note)
    tied = f", and {stayed} tied to it stayed" if stayed else ""
    show(f"Node {name} drained: {counted(left, 'capsule')} left it{tied}")
    for reason, count in progress.pending.items():
        show(f"  {count} Pending: {reason}")


def _node_name(words: list[str]) -> str:
    return ref_from(words, "default", [Kind.NODE]).name
