"""The commands that change one thing: scale, update, and a Constellation's standing."""

from typing import TYPE_CHECKING, Annotated

import typer

from orbit_api.model.keys import MissionKey
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput
from orbit_cli.display.output import note, show
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client

if TYPE_CHECKING:
    from orbit_api.client.submit.discovery import Discovery


@as_client
def scale(
    discovery: "Discovery",
    what: Annotated[list[str], typer.Argument(metavar="[mission] NAME")],
    replicas: Annotated[int, typer.Option(min=0, max=limits.CAPSULES_PER_MISSION, help="The new count.")],
    module: Annotated[str, typer.Option(help="Which Module, if the Mission has several.")] = "",
    team: options.Team = "default",
) -> None:
    """Set a Module's number of replicas. Those that serve least are the first to go.

    Example: orbit scale web --replicas 5 --team shop
    """
    from orbit_api.client.jobs.changes import scaling_warnings
    from orbit_api.client.submit.lookup import find_one
    from orbit_api.model.proposals import Kind
    from orbit_cli.flags.refs import ref_from

    ref = ref_from(what, team, [Kind.MISSION])
    endpoint = find_one(discovery, ref)
    with connect.constellation(endpoint.address) as client:
        client.scale(ref.name, replicas, team=team, module=module)
        for warning in scaling_warnings(client, MissionKey(team, ref.name), module, replicas):
            note(f"warning: {warning}")
    show(f"{ref} in {endpoint.name} scaled to {replicas}")


@as_client
def update(
    discovery: "Discovery",
    what: Annotated[list[str], typer.Argument(metavar="[mission] NAME")],
    time_limit: Annotated[str, typer.Option(help="The new time limit, such as 12h. It counts from the start.")],
    team: options.Team = "default",
) -> None:
    """Change the time limit of work that waits or runs. It goes on from where it is.

    Example: orbit update train --time-limit 12h
    """
    from orbit_api.client.jobs.changes import set_time_limit
    from orbit_api.client.submit.lookup import find_one
    from orbit_api.model.proposals import Kind
    from orbit_cli.flags.refs import ref_from

    ref, limit_s = ref_from(what, team, [Kind.MISSION]), options.seconds(time_limit, "--time-limit")
    endpoint = find_one(discovery, ref)
    with connect.constellation(endpoint.address) as client:
        set_time_limit(client, MissionKey(team, ref.name), limit_s)
    show(f"{ref} in {endpoint.name} has a time limit of {time_limit}")


@as_client
def maintain(
    reason: Annotated[str, typer.Option(help="Why. Hints and listings show it.")],
    constellation: options.Constellation = None,
) -> None:
    """Take a Constellation out for maintenance. It reports itself degraded, and its work goes on.

    Example: orbit constellation maintain --reason "new switches"
    """
    if not reason.strip():
        raise InvalidInput("must not be empty", "--reason")
    show(f"{_set_standing(constellation, reason)} is out for maintenance")


@as_client
def retire(constellation: options.Constellation = None) -> None:
    """Leave the fleet. A last report removes the Constellation, and its consumption, from each plane.

    Example: orbit constellation retire --constellation 127.0.0.1:7401
    """
    show(f"{_set_standing(constellation, retired=True)} is retired; any work that it holds goes on")


@as_client
def resume(constellation: options.Constellation = None) -> None:
    """Come back from maintenance or retirement.

    Example: orbit constellation resume --constellation 127.0.0.1:7401
    """
    show(f"{_set_standing(constellation)} is back in the fleet")


def _set_standing(addresses: list[str] | None, maintenance: str = "", *, retired: bool = False) -> str:
    from orbit_api.model.records import Standing

    with connect.constellation(*options.one_constellation(addresses)) as client:
        client.set_standing(Standing(maintenance=maintenance, retired=retired))
        return client.status().name
