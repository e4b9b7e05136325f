"""`orbit rollout`, and waiting for services to be ready."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Annotated

import typer

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.rollouts import NotReady, await_rollouts
from orbit_api.client.login import login_name
from orbit_api.client.submit.deletion import unheard
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find, find_mission
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Effect, Kind, Ref
from orbit_api.model.records import AdmittedMission
from orbit_api.primitives.errors import OrbitError
from orbit_cli.commands.exits import CommandFailed, Exit
from orbit_cli.display.output import show, show_json, show_table
from orbit_cli.display.services import version_items
from orbit_cli.flags import connect, options, times
from orbit_cli.flags.profiles import as_client_of_any_cluster
from orbit_cli.flags.refs import ref_from

Name = Annotated[list[str], typer.Argument(metavar="[mission] NAME")]
Timeout = Annotated[str, typer.Option(help="Give up after this long, with exit code 124. The rollout goes on.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until the rollout is complete.")]


@as_client_of_any_cluster
def status(discovery: Discovery, what: Name, timeout: Timeout = "", team: options.Team = "default") -> None:
    """Wait until every replica of a service runs its latest version, and is available, in each cluster that has it.

    It exits 1 if the rollout makes no progress within its progress deadline.

    Example: orbit rollout status web --timeout 5m
    """
    deadline_s, ref = time.monotonic() + timeout_in(timeout), ref_from(what, team, [Kind.MISSION])
    copies, key = find(discovery, ref), MissionKey(ref.team, ref.name)
    silent = unheard(discovery, [ref.team])
    for endpoint, snapshot in copies.items():
        _check_is_service(next(each for each in snapshot.missions if each.key == key))
        where = f"{endpoint.name}: " * (len(copies) > 1)
        with connect.cluster(endpoint.address) as client:
            try:
                wait_until_ready(
                    client,
                    [key],
                    deadline_s - time.monotonic(),
                    partial(_show_in, where),
                    endpoint.flags * (len(copies) > 1),
                )
            except OrbitError as error:
                code = error.code if isinstance(error, CommandFailed) else Exit.ERROR
                raise CommandFailed(f"{where}{error}", code) from None
    if silent:
        raise OrbitError(f"{' and '.join(dict.fromkeys(map(str, silent)))} did not answer, and may have a copy")


def _show_in(where: str, line: str) -> None:
    show(where + line)


@as_client_of_any_cluster
def history(
    discovery: Discovery, what: Name, team: options.Team = "default", output: options.Format = options.Output.TABLE
) -> None:
    """List the versions that a service has run, and what each changed.

    Example: orbit rollout history web
    """
    with _service(discovery, what, team) as (client, key):
        items = list(version_items(client.services.versions(key.name, team=team)))
    if output is options.Output.JSON:
        show_json([each.data for each in items])
    else:
        show_table([each.row for each in items])


@as_client_of_any_cluster
def undo(
    discovery: Discovery,
    what: Name,
    to_version: Annotated[
        int,
        typer.Option(
            "--to-version", "--to-revision", min=0, max=2**31, help="The version to return to. 0 is the previous one."
        ),
    ] = 0,
    wait: Wait = False,
    team: options.Team = "default",
) -> None:
    """Roll a service back to an earlier version. Its number of replicas stays.

    Example: orbit rollout undo web --wait
    """
    with _service(discovery, what, team) as (client, key):
        outcome = client.services.undo(key.name, team=team, to_version=to_version, user=login_name())
        show(
            f"Mission {key} {'already runs that version' if outcome.effect is Effect.UNCHANGED else 'is rolling back'}"
        )
        wait_until_ready(client, [key] * wait, math.inf, show)


@as_client_of_any_cluster
def restart(discovery: Discovery, what: Name, wait: Wait = False, team: options.Team = "default") -> None:
    """Replace every capsule of a service, within its budgets. The new ones read its Secrets and ConfigMaps afresh.

    Example: orbit rollout restart web --wait
    """
    with _service(discovery, what, team) as (client, key):
        client.services.restart(key.name, team=team, user=login_name())
        show(f"Mission {key} is restarting")
        wait_until_ready(client, [key] * wait, math.inf, show)


def timeout_in(text: str) -> float:
    return 0.0 if text in ("0", "0s") else times.seconds(text, "--timeout") if text else math.inf


def wait_until_ready(
    client: ClusterClient,
    services: Sequence[MissionKey],
    timeout_s: float,
    tell: Callable[[str], None],
    where: Sequence[str] = (),
) -> None:
    """Raises OrbitError for the first service that fails or is late. `where` has the flags for its cluster."""
    client.status()  # It names the standbys, so that the wait outlasts a takeover.
    try:
        await_rollouts(client.services, services, timeout_s, tell, where)
    except NotReady as error:
        raise CommandFailed(str(error), Exit.TIMED_OUT) from None


@contextmanager
def _service(discovery: Discovery, what: list[str], team: str) -> Iterator[tuple[ClusterClient, MissionKey]]:
    endpoint, admitted = find_mission(discovery, ref_from(what, team, [Kind.MISSION]))
    _check_is_service(admitted)
    with connect.cluster(endpoint.address) as client:
        yield client, admitted.key


def _check_is_service(admitted: AdmittedMission) -> None:
    if admitted.mission.is_job:
        raise OrbitError(
            f"{Ref.to(admitted.mission)} is a job, which has no rollouts; see `orbit wait` and `orbit retry`"
        )
