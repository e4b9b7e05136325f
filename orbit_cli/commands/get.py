"""`orbit get`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orbit_cli.display.output import note, show_json, show_table
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client

if TYPE_CHECKING:
    from orbit_cli.display.item import Item

_KINDS = (
    "constellations, consumption, missions, capsules, nodes, quotas, shares, autoscalers, limitranges, "
    "priorityclasses, secrets or configmaps."
)


@as_client
def get(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(help=_KINDS)],
    name: Annotated[str, typer.Argument(help="Only the one of this name.")] = "",
    constellation: options.Constellations = None,
    fleet: options.Planes = None,
    team: Annotated[str, typer.Option(help="Only this team's.")] = "",
    mission: Annotated[str, typer.Option(help="Only this Mission's capsules.")] = "",
    node: Annotated[str, typer.Option(help="Only the capsules on this node.")] = "",
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on, with a line for each that changes.")] = False,
    state_dir: options.StateDir = None,
    output: options.Format = options.Output.TABLE,
) -> None:
    """List things, for all teams unless filtered.

    Constellations and consumption come from the plane. For the rest, --fleet asks each Constellation
    itself, at remembered addresses if the plane is down.

    Example: orbit get missions --fleet 127.0.0.1:7400
    """
    from orbit_api.model.proposals import Kind
    from orbit_cli.display.listings import LISTINGS, across
    from orbit_cli.display.watch import watch_items
    from orbit_cli.flags.refs import kind_named

    def from_constellations() -> list["Item"]:
        wanted = kind_named(kind, list(LISTINGS), "constellation", "consumption")
        kinds = (wanted, Kind.CAPSULE) if wanted is Kind.MISSION else (wanted,)
        only = name if wanted is Kind.MISSION and name else mission
        discovery = connect.discovery(context, fleet, constellation, state_dir)
        snapshots = discovery.ask_each(lambda client: client.snapshot(*kinds, team=team, mission=only, node=node))
        return across(snapshots, LISTINGS[wanted], named=bool(discovery.planes))

    def look() -> list["Item"]:
        if (singular := kind.lower().removesuffix("s")) in ("constellation", "consumption"):
            items = _from_plane(singular, options.addresses(fleet, "--fleet"), team, state_dir)
        else:
            items = from_constellations()
        by_team = singular.endswith(("consumption", "share"))
        return [item for item in items if name in ("", item.data.get("name"), by_team and item.data["team"])]

    if watch:
        watch_items(look, as_json=output is options.Output.JSON)
    elif output is options.Output.JSON:
        show_json([item.data for item in look()])
    else:
        show_table([item.row for item in look()], empty=f"no {kind} found")


def _from_plane(kind: str, planes: list[str], team: str, state_dir: Path | None) -> list["Item"]:
    from orbit_api.submission.dialer import Dialer
    from orbit_api.submission.discovery import Discovery, endpoints_in
    from orbit_cli.display.listings import consumption_item, member_item

    with connect.fleet(*planes, timeout_s=5) as fleet:
        if kind == "consumption":
            return list(map(consumption_item, fleet.consumption(team)))
        roster = fleet.constellations(brief=True)
    Discovery(fleet.addresses, [], state_dir, Dialer(connect.certs()), note).remember(endpoints_in(roster))
    if roster.warming_up:
        note("the plane is warming up, and may not have heard from every Constellation yet")
    return list(map(member_item, roster.constellations))
