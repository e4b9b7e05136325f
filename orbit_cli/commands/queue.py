"""`orbit queue`."""

from typing import Annotated

import typer

from orbit_api.client.submit.discovery import Discovery
from orbit_cli.commands.gaps import check_listing
from orbit_cli.display.listings import across
from orbit_cli.display.output import show_json, show_table
from orbit_cli.display.queue import queued_item
from orbit_cli.flags import options
from orbit_cli.flags.profiles import as_client_of_any_cluster


@as_client_of_any_cluster
def queue(
    discovery: Discovery,
    team: Annotated[str, typer.Option(help="Only this team.")] = "",
    user: Annotated[str, typer.Option(help="Only this user's work.")] = "",
    limit: Annotated[int, typer.Option(min=0, max=10**9, help="The most rows of each cluster. 0 is all.")] = 0,
    output: options.Format = options.Output.TABLE,
) -> None:
    """List waiting work in the order in which it will be tried, with why it waits and when it may start.

    A start is estimated as if all work ran to its time limit, and nothing new went ahead.

    Example: orbit queue --constellation 127.0.0.1:7401 --team ml
    """
    queues = discovery.ask_all(lambda client: client.queue(team=team, user=user, limit=limit))
    items = across(queues, lambda listed: map(queued_item, listed), named=bool(discovery.planes))
    if output is options.Output.JSON:
        show_json([item.data for item in items])
    else:
        show_table([item.row for item in items], empty="nothing is waiting")
    check_listing(discovery, items)
