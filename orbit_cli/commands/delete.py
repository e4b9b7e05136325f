"""`orbit delete`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orbit_api.model.keys import MissionKey
from orbit_cli.commands.exits import Exit
from orbit_cli.display.output import note, show
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client_of_any_cluster

if TYPE_CHECKING:
    from orbit_api.model.proposals import Ref
    from orbit_api.submission.discovery import Discovery

_KINDS = "mission, node, quota, share, autoscaler, pdb, limitrange, priorityclass, secret or configmap."


@as_client_of_any_cluster
def delete(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(help=_KINDS)] = "",
    name: Annotated[str, typer.Argument()] = "",
    constellation: options.Constellations = None,
    fleet: options.Planes = None,
    team: options.Team = "default",
    state_dir: options.StateDir = None,
    file: Annotated[
        list[Path] | None,
        typer.Option("--file", "-f", metavar="PATH", help="Delete all that this defines.", **options.TYPED_ONLY),
    ] = None,
) -> None:
    """Delete one thing, or those in a file. A deleted node's capsules are placed elsewhere, and its agent exits.

    With -f, Missions go first and nodes last. It goes on past one that is missing or refused, and then exits 1.

    Example: orbit delete mission web --team shop --fleet 127.0.0.1:7400
    """
    from orbit_api.model.proposals import Kind, Ref, Refused
    from orbit_api.submission.lookup import NotFound, resolved
    from orbit_cli.flags.refs import ref_from

    if (file and kind) or not (file or name):
        context.fail("Give either a kind and a name, or -f.")
    if not file:
        ref = ref_from([kind, name], team, [each for each in Kind if each is not Kind.CAPSULE])
        discovery = connect.discovery(context, fleet, constellation, state_dir)
        _delete(discovery, resolved(discovery, ref), state_dir)
        return
    specs, has_failed = options.specs_in(file, team), False
    discovery = connect.discovery(context, fleet, constellation, state_dir)
    for spec in reversed(specs):
        try:
            _delete(discovery, Ref.to(spec), state_dir)
        except (NotFound, Refused) as error:
            note(f"{Ref.to(spec)} not deleted: {error}")
            has_failed = True
    if has_failed:
        raise typer.Exit(Exit.ERROR)


def _delete(discovery: "Discovery", ref: "Ref", state_dir: Path | None) -> None:
    from orbit_api.model.proposals import Kind
    from orbit_api.submission.client_state import ClientState, ClientStateError
    from orbit_api.submission.deletion import delete_from_fleet

    endpoint = delete_from_fleet(discovery, ref)
    show(f"{ref} deleted from {endpoint.name}")
    try:
        with closing(ClientState(state_dir, discovery.planes)) as state:
            if ref.kind is Kind.MISSION and state.exists():
                state.forget(MissionKey(ref.team, ref.name), endpoint)
    except ClientStateError as error:
        note(f"warning: {error}")
