"""`orbit cp`."""

from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Annotated

from typer import Argument, Option

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_even_if_expired, latest_run, resolved_task
from orbit_api.model.proposals import Kind
from orbit_api.model.records import Capsule
from orbit_api.primitives.checks import check_inner_path
from orbit_api.primitives.errors import OrbitError, TransferFailed, quoted
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client_of_any_cluster
from orbit_cli.flags.refs import ref_from, slot_in


@as_client_of_any_cluster
def copy(
    discovery: Discovery,
    source: Annotated[
        str,
        Argument(metavar="NAME[:PATH]", help="A Mission, and a path in its scratch folder. [default: its downloads]"),
    ],
    destination: Annotated[str, Argument(help="A folder to copy into, or the copy's name.")] = ".",
    capsule: Annotated[
        str, Option("--capsule", "--task", "--rank", help="Only this capsule, by name or by index.")
    ] = "",
    team: options.Team = "default",
) -> None:
    """Copy files from a capsule that is running or has ended. Of several capsules, each gets a folder of its name.

    Example: orbit cp train:out/model.pt . --fleet 127.0.0.1:7400
    """
    name, _, path = source.partition(":")
    if name.startswith((".", "/")) or ":" in destination.partition("/")[0]:
        raise OrbitError("it copies only from a capsule, as NAME:PATH; `orbit run --upload` sends files to one")
    check_inner_path(path or ".", "PATH")
    ref, task = resolved_task(discovery, ref_from([name], team, [Kind.MISSION]))
    endpoint, capsule = find_even_if_expired(discovery, ref), capsule if task is None else str(task)
    with connect.cluster(endpoint.address, timeout_s=10) as client:
        reader = MissionReader(client, key := latest_run(client, ref), slot_in(capsule, key.name))
        status = reader.status()
        chosen = [each for each in reader.capsules(status) if capsule in ("", each.name, each.slot)] if status else []
        if not status or not (started := [each for each in chosen if each.node]):
            raise OrbitError(f"{ref} has no capsule{f' {quoted(capsule)}' * bool(capsule)} that has started")
        problems = []
        for each in started:
            target = f"{destination}/{each.name}/" if chosen[1:] else destination
            try:
                _copy_from(client, each, status.admitted.module_of(each).downloads, path, target)
            except OrbitError as error:
                problems.append(f"{each.name}: {error}")
    if problems:
        raise OrbitError("; ".join(problems[:5]) + f"; and {len(problems) - 5} more" * bool(problems[5:]))


def _copy_from(client: ClusterClient, capsule: Capsule, downloads: tuple[str, ...], path: str, target: str) -> None:
    """Copies saved downloads from the Constellation, and any other path from the node."""
    folder, name = Path(target), PurePosixPath(path).name
    if name and not target.endswith("/") and not folder.is_dir():
        folder, name = folder.parent, folder.name
    places = {path: name} if path else {each: each for each in downloads or ["."]}
    if capsule.finished and all(any(map(PurePosixPath(each).is_relative_to, downloads)) for each in places):
        with suppress(*[TransferFailed] * isinstance(client, ConstellationClient)):
            return _check_found(client.capsules.download(capsule, places, folder))
    return _check_found(client.capsules.download(capsule, places, folder, from_node=True))


def _check_found(missing: list[str]) -> None:
    if missing:
        raise OrbitError(f"it has no {' or '.join(map(quoted, missing))}")
