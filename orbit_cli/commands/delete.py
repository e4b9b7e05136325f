"""`orbit delete`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from orbit_api.client.submit.deletion import delete_from_fleet
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.in_flight import is_kubernetes
from orbit_api.client.submit.lookup import resolved
from orbit_api.client.submit.state.store import ClientState, ClientStateError, Endpoint
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Kind, Ref
from orbit_api.primitives.errors import InvalidInput, OrbitError, Unreachable
from orbit_cli.commands.exits import Exit
from orbit_cli.display.output import counted, note, show
from orbit_cli.flags import options
from orbit_cli.flags.profiles import as_client_of_any_cluster
from orbit_cli.flags.refs import ref_from

_KINDS = "mission, node, quota, share, autoscaler, pdb, limitrange, priorityclass, secret or configmap."


@as_client_of_any_cluster
def delete(
    context: typer.Context,
    discovery: Discovery,
    kind: Annotated[str, typer.Argument(help=_KINDS)] = "",
    name: Annotated[str, typer.Argument()] = "",
    team: options.Team = "default",
    file: Annotated[
        list[Path] | None,
        typer.Option("--file", "-f", metavar="PATH", help="Delete the Missions in this.", **options.TYPED_ONLY),
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="For a silent node. You vouch that its jobs have stopped.", **options.TYPED_ONLY),
    ] = False,
) -> None:
    """Delete one thing, or a file's Missions. A deleted node's capsules are placed elsewhere, and its agent exits.

    With -f it goes on past a Mission that it cannot delete, and then exits 1. In a Constellation the file's other
    objects stay, since other work may rest on them. In Kubernetes, all that was sent together goes.

    Example: orbit delete mission web --team shop --fleet 127.0.0.1:7400
    """
    if (file and kind) or not (file or name):
        context.fail("Give either a kind and a name, or -f.")
    if file:
        _delete_missions_in(file, team, discovery)
    else:
        ref = ref_from([kind, name], team, [each for each in Kind if each is not Kind.CAPSULE])
        _delete(discovery, resolved(discovery, ref), force=force)


def _delete_missions_in(files: list[Path], team: str, discovery: Discovery) -> None:
    from orbit_api.client.files.reader import read_submission
    from orbit_api.client.kubernetes.formats.object_sets import object_sets

    specs = options.in_team((bundle := read_submission(*files)).specs, team)
    sets = [[mission.key for mission in each.missions] for each in object_sets(bundle.manifests, team)]
    sent_with = {key: keys for keys in sets for key in keys}
    # Taken from the end, so that work goes before that on which it depends.
    left = dict.fromkeys([*(each.key for each in specs if isinstance(each, Mission)), *sent_with])
    if not left:
        raise InvalidInput("holds no Mission; use `orbit delete KIND NAME`", source=", ".join(map(str, files)))
    has_failed = others_stay = False
    while left:
        key, _ = left.popitem()
        try:
            endpoint = _delete(discovery, Ref(Kind.MISSION, key.name, key.team))
        except Unreachable:
            raise
        except OrbitError as error:
            note(f"Mission {key} not deleted: {error}")
            has_failed = True
            continue
        others_stay |= not is_kubernetes(endpoint)
        for each in sent_with.get(key, ()) if is_kubernetes(endpoint) else ():
            left.pop(each, None)
    if others_stay and (others := sum(not isinstance(each, Mission) for each in specs)):
        note(f"warning: {counted(others, 'other object')} left alone; use `orbit delete KIND NAME`")
    if has_failed:
        raise typer.Exit(Exit.ERROR)


def _delete(discovery: Discovery, ref: Ref, *, force: bool = False) -> Endpoint:
    endpoint = delete_from_fleet(discovery, ref, force=force)
    show(f"{ref} deleted from {endpoint.name}{', with all that was sent together with it' * is_kubernetes(endpoint)}")
    try:
        with closing(ClientState(discovery.state_dir, discovery.planes)) as state:
            if ref.kind is Kind.MISSION and state.exists():
                state.forget(MissionKey(ref.team, ref.name), endpoint)
    except ClientStateError as error:
        note(f"warning: {error}")
    return endpoint
