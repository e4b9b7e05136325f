"""`orbit delete`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from orbit_api.client.connections.external import ApplyTerms
from orbit_api.client.submit.deletion import delete_from_fleet, delete_from_kubernetes, unheard
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_one, resolved
from orbit_api.client.submit.state.store import ClientState, ClientStateError, Endpoint
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Kind, Ref
from orbit_api.primitives.errors import InvalidInput, OrbitError, Unreachable
from orbit_cli.commands.exits import Exit
from orbit_cli.display.output import counted, note, show
from orbit_cli.flags import options, spec_files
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
        typer.Option("--file", "-f", metavar="PATH", help="Delete what this file holds.", **options.TYPED_ONLY),
    ] = None,
    delete_volumes: options.DeleteVolumes = False,
    dry_run: options.DryRun = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Delete a silent node. You confirm that its jobs have stopped.", **options.TYPED_ONLY
        ),
    ] = False,
) -> None:
    """Delete one thing, or what a file holds. A deleted node's capsules are placed elsewhere, and its agent exits.

    With -f it goes on past what it cannot delete, and then exits 1. In Kubernetes all of the file's objects go, but for
    volume claims, Namespaces and definitions. In a Constellation only its Missions go.

    Example: orbit delete mission web --team shop --fleet 127.0.0.1:7400
    """
    if (file and kind) or not (file or name):
        context.fail("Give either a kind and a name, or -f.")
    if delete_volumes and not file:
        raise InvalidInput("needs -f, with the file that has the volume claims", "--delete-volumes")
    if file:
        terms = ApplyTerms(dry_run=dry_run, delete_volumes=delete_volumes, tell=note, show=show)
        _delete_files(file, team if options.is_given(context, "team") else "", discovery, terms)
    else:
        ref = ref_from([kind, name], team, [each for each in Kind if each is not Kind.CAPSULE])
        _delete(discovery, resolved(discovery, ref), force=force, dry_run=dry_run)


def _delete_files(files: list[Path], team: str, discovery: Discovery, terms: ApplyTerms) -> None:
    from orbit_api.client.files.reader import read_submission
    from orbit_api.client.kubernetes.formats.object_sets import object_sets

    specs = spec_files.in_team((bundle := read_submission(*files)).specs, team)
    sets = object_sets(bundle.manifests, team)
    keys = [*(each.key for each in specs if isinstance(each, Mission)), *(m.key for e in sets for m in e.missions)]
    if not (left := dict.fromkeys(keys)):
        raise InvalidInput("holds no Mission; use `orbit delete KIND NAME`", source=", ".join(map(str, files)))
    has_failed = False
    for key in [each for each in left if each.name in bundle.generated_names]:
        note(f"{key.name[:-5]}... not deleted: its name is generated; use `orbit delete mission NAME`")
        has_failed, _ = True, left.pop(key)
    for objects in sets:
        if deleted := delete_from_kubernetes(discovery, objects, terms):
            has_failed |= not deleted[1]
            for key in (each.key for each in objects.missions):
                left.pop(key, None)
                _forget(discovery, key, deleted[0], dry_run=terms.dry_run)
    # The last goes first, so that work goes before that on which it depends.
    went = [_try_to_delete(discovery, key, dry_run=terms.dry_run) for key in reversed(left)]
    if any(went) and (others := sum(not isinstance(each, Mission) for each in specs)):
        note(f"warning: {counted(others, 'other object')} left alone; use `orbit delete KIND NAME`")
    if silent := unheard(discovery, {each.team for each in keys}):
        raise OrbitError(f"{' and '.join(map(str, silent))} did not answer, and any copy there was not deleted")
    if has_failed or not all(went):
        raise typer.Exit(Exit.ERROR)


def _try_to_delete(discovery: Discovery, key: MissionKey, *, dry_run: bool) -> bool:
    try:
        _delete(discovery, Ref(Kind.MISSION, key.name, key.team), dry_run=dry_run)
    except Unreachable:
        raise
    except OrbitError as error:
        note(f"Mission {key} not deleted: {error}")
        return False
    return True


def _delete(discovery: Discovery, ref: Ref, *, force: bool = False, dry_run: bool = False) -> None:
    endpoint = find_one(discovery, ref) if dry_run else delete_from_fleet(discovery, ref, force=force)
    show(f"{ref} deleted from {endpoint.name}{' (dry run)' * dry_run}")
    if ref.kind is Kind.MISSION:
        _forget(discovery, MissionKey(ref.team, ref.name), endpoint, dry_run=dry_run)


def _forget(discovery: Discovery, key: MissionKey, endpoint: Endpoint, *, dry_run: bool) -> None:
    try:
        with closing(ClientState(discovery.state_dir, discovery.planes)) as state:
            if state.exists() and not dry_run:
                state.forget(key, endpoint)
    except ClientStateError as error:
        note(f"warning: {error}")
