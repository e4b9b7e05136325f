"""`orbit top`."""

from typing import Annotated

import typer

from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import as_filter
from orbit_api.model.proposals import Kind
from orbit_cli.commands.gaps import check_listing
from orbit_cli.display.listings import across
from orbit_cli.display.output import show_json, show_table
from orbit_cli.display.usage import capsule_usage, node_usage
from orbit_cli.flags import options
from orbit_cli.flags.profiles import as_client
from orbit_cli.flags.refs import kind_named


@as_client
def top(
    discovery: Discovery,
    kind: Annotated[str, typer.Argument(help="capsules or nodes.")] = "capsules",
    team: Annotated[str, typer.Option(help="Only this team's capsules.")] = "",
    mission: Annotated[str, typer.Option(help="Only this Mission's capsules.")] = "",
    node: Annotated[str, typer.Option(help="Only this node, or the capsules on it.")] = "",
    output: options.Format = options.Output.TABLE,
) -> None:
    """Show what running capsules, or whole machines, really use, beside what they asked for. The busiest come first.

    Example: orbit top nodes --constellation 127.0.0.1:7401
    """
    wanted = kind_named(kind, [Kind.CAPSULE, Kind.NODE])
    mission, team, _ = as_filter(discovery, mission, team)
    snapshots = discovery.ask_each(lambda client: client.snapshot(wanted, team=team, mission=mission, node=node))
    items = across(snapshots, capsule_usage if wanted is Kind.CAPSULE else node_usage, named=bool(discovery.planes))
    items.sort(key=lambda item: -item.data["cpu_usage_milli"])
    if output is options.Output.JSON:
        show_json([item.data for item in items])
    else:
        show_table([item.row for item in items], empty="no usage has been reported; agents report at --collect-every")
    check_listing(discovery, items)
