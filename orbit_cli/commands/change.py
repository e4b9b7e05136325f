"""`orbit scale` and `orbit update`."""

from typing import Annotated

import typer

from orbit_api.client.jobs.changes import scaling_warnings, set_time_limit
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_one, resolved
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Kind
from orbit_api.primitives import limits
from orbit_cli.display.output import note, show
from orbit_cli.flags import connect, options, times
from orbit_cli.flags.profiles import as_client, as_client_of_any_cluster
from orbit_cli.flags.refs import ref_from


@as_client_of_any_cluster
def scale(
    discovery: Discovery,
    what: Annotated[list[str], typer.Argument(metavar="[mission] NAME")],
    replicas: Annotated[int, typer.Option(min=0, max=limits.CAPSULES_PER_MISSION, help="The new count.")],
    module: Annotated[str, typer.Option(help="Which Module, if the Mission has several.")] = "",
    team: options.Team = "default",
) -> None:
    """Set a Module's number of replicas. Replicas that are not ready are removed first.

    Example: orbit scale web --replicas 5 --team shop
    """
    ref = resolved(discovery, ref_from(what, team, [Kind.MISSION]))
    endpoint = find_one(discovery, ref)
    with connect.cluster(endpoint.address) as client:
        client.scale(ref.name, replicas, team=ref.team, module=module)
        for warning in scaling_warnings(client, MissionKey(ref.team, ref.name), module, replicas):
            note(f"warning: {warning}")
    show(f"{ref} in {endpoint.name} scaled to {replicas}")


@as_client
def update(
    discovery: Discovery,
    what: Annotated[list[str], typer.Argument(metavar="[mission] NAME")],
    time_limit: Annotated[str, typer.Option(help="The new time limit, such as 12h. It counts from the start.")],
    team: options.Team = "default",
) -> None:
    """Change the time limit of waiting or running work, without restarting it.

    Example: orbit update train --time-limit 12h
    """
    limit_s, ref = times.time_limit_s(time_limit), resolved(discovery, ref_from(what, team, [Kind.MISSION]))
    endpoint = find_one(discovery, ref)
    with connect.constellation(endpoint.address) as client:
        set_time_limit(client, MissionKey(ref.team, ref.name), limit_s)
    show(f"{ref} in {endpoint.name} has a time limit of {time_limit}")
