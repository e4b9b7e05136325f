"""`orbit downtime`."""

import re
from datetime import UTC, datetime
from typing import Annotated

from typer import Argument, Option

from orbit_api.model.downtime import Downtime
from orbit_api.model.proposals import Kind, Ref, Refused
from orbit_api.primitives.errors import InvalidInput
from orbit_cli.display.listings import LISTINGS
from orbit_cli.display.missions import local_time
from orbit_cli.display.output import counted, show, show_json, show_table
from orbit_cli.flags import connect, options, times
from orbit_cli.flags.profiles import as_client

Name = Annotated[str, Argument(metavar="NAME")]


@as_client
def add(
    name: Name,
    start: Annotated[str, Option(metavar="TIME", help="Such as 2026-01-31T09:00, 22:00, now, or +2h from now.")],
    duration: Annotated[str, Option(help="How long it lasts, such as 2h.")],
    node_selector: Annotated[
        list[str] | None, Option(metavar="SELECTOR", help="Only nodes with these labels. [default: all]")
    ] = None,
    reason: Annotated[str, Option(help="The reason, which the queue shows.")] = "",
    constellation: options.Constellation = None,
) -> None:
    """Plan a time in which nodes run nothing. Until then, jobs start there only if they will end in time.

    Example: orbit downtime add power-cut --start 2026-01-31T09:00 --duration 2h --node-selector rack=b
    """
    if re.fullmatch(r"[0-9.]+", duration):
        raise InvalidInput("needs a unit, as in 30m or 2h", "--duration")
    labels, affinity = options.node_terms(node_selector)
    downtime = Downtime(
        name=name,
        start=datetime.fromtimestamp(round(times.coming_s(start, "--start"), 3), UTC),
        duration_s=times.seconds(duration, "--duration"),
        node_selector=labels,
        node_affinity=affinity,
        reason=reason,
    )
    with connect.constellation(*options.one_constellation(constellation)) as client:
        snapshot = client.snapshot(Kind.NODE, Kind.DOWNTIME)
        if not (count := sum(map(downtime.covers, snapshot.nodes))) and node_selector:
            raise InvalidInput("matches no node; `orbit get nodes -o json` has their labels", "--node-selector")
        if any(each.name == name for each in snapshot.downtimes):
            raise InvalidInput(f"there is a downtime {name} already; delete it first, or choose another name")
        if refusal := client.apply([downtime])[0].refusal:
            raise Refused(refusal)
    begins, ends = local_time(downtime.start_s), local_time(downtime.end_s)
    show(f"Downtime {name}: {counted(count, 'node')}, from {begins} to {ends}")


@as_client
def list_downtimes(constellation: options.Constellation = None, output: options.Format = options.Output.TABLE) -> None:
    """List the downtimes that have yet to end.

    Example: orbit downtime list
    """
    with connect.constellation(*options.one_constellation(constellation)) as client:
        items = list(LISTINGS[Kind.DOWNTIME](client.snapshot(Kind.DOWNTIME)))
    if output is options.Output.JSON:
        show_json([each.data for each in items])
    else:
        show_table([each.row for each in items], empty="no downtime is planned")


@as_client
def delete(name: Name, constellation: options.Constellation = None) -> None:
    """Call a downtime off, or end it early.

    Example: orbit downtime delete power-cut
    """
    with connect.constellation(*options.one_constellation(constellation)) as client:
        client.delete(Ref(Kind.DOWNTIME, name))
    show(f"Downtime {name} deleted")
