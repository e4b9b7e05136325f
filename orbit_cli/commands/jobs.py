"""The commands for work that has been submitted: wait, cancel, retry, requeue, signal, hold and release."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Annotated

import typer
from typer import Argument, Option

from orbit_api.client.jobs.changes import Action, send_signal, silence_warnings
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.jobs.wait import WhereaboutsUnknown, as_they_end, find_patiently
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_mission, find_one, resolved, resolved_task
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.control import Signal
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Effect, Kind, Refused
from orbit_api.model.records import AdmittedMission
from orbit_api.model.status import MissionState, MissionStatus, statuses_in
from orbit_api.primitives.checks import check_name
from orbit_api.primitives.errors import OrbitError, Unsupported
from orbit_cli.commands.exits import CommandFailed, Exit
from orbit_cli.display.missions import mission_item, summary
from orbit_cli.display.output import note, show, show_json
from orbit_cli.flags import connect, options, times
from orbit_cli.flags.profiles import as_client, as_client_of_any_cluster
from orbit_cli.flags.refs import names_from
from orbit_cli.flags.work_filter import WorkFilter

_SEARCH_S = 60.0

_typed: Callable[..., object] = partial(Option, **options.TYPED_ONLY)
_Words = list[str] | None
_CHOICES = {
    "names": (
        None,
        Annotated[_Words, Argument(metavar="[NAME]...", help="Missions, or jobs' ids. Or choose them with the flags.")],
    ),
    "user": ("", Annotated[str, _typed("--user", "-u", help="Only this user's work.")]),
    "state": (None, Annotated[_Words, _typed("--state", help="Only in this state, such as pending. Repeatable.")]),
    "label": (None, Annotated[_Words, _typed("--label", "-l", metavar="SELECTOR", help="Only with these labels.")]),
    "everything": (False, Annotated[bool, _typed("--all", help="All of the team's work.")]),
    "dry_run": (False, Annotated[bool, Option("--dry-run", help="Say which work that is, and change nothing.")]),
    "team": ("default", options.Team),
}
_chooses_work = partial(as_client_of_any_cluster, more=_CHOICES)


@as_client_of_any_cluster
def wait(
    discovery: Discovery,
    names: Annotated[list[str], Argument(metavar="NAME...", help="Missions, or jobs' ids.")],
    timeout: Annotated[str, Option(help="How long to wait. 0 looks once. [default: for ever]")] = "",
    team: options.Team = "default",
    output: options.Format = options.Output.TABLE,
) -> None:
    """Wait until work has ended. It exits 0 if all of it succeeded, 1 if not, and 124 at the timeout.

    It waits through an outage, and leaves the work as it is. It exits 6 if for a minute it cannot tell where that is.

    Example: orbit wait sweep report --timeout 2h
    """
    timeout_s = 0 if timeout in ("0", "0s") else times.seconds(timeout, "--timeout") if timeout else None
    started_s = time.monotonic()
    give_up_s = started_s + min(_SEARCH_S, _SEARCH_S if timeout_s is None else timeout_s)
    try:
        refs = [resolved(discovery, each) for each in names_from(names, team)]
        homes = {MissionKey(ref.team, ref.name): find_patiently(discovery, ref, give_up_s) for ref in refs}
    except WhereaboutsUnknown as error:
        raise CommandFailed(str(error), Exit.OUTCOME_UNKNOWN) from None
    left_s = timeout_s and max(timeout_s - (time.monotonic() - started_s), 0)
    ended: dict[MissionKey, MissionStatus | None] = {}
    with ExitStack() as stack:
        patience_s = min(max(timeout_s, 2), 30) if timeout_s is not None else 30
        clients = {
            each: stack.enter_context(connect.cluster(each.address, timeout_s=patience_s))
            for each in set(homes.values())
        }
        readers = {key: MissionReader(clients[endpoint], key) for key, endpoint in homes.items()}
        for key, status in as_they_end(readers, left_s, cache(note)):
            ended[key] = status
            if status is None:
                note(f"Mission {key} was deleted")
            elif output is options.Output.TABLE:
                show(f"Mission {key} {summary(status)}")
    if output is options.Output.JSON:
        show_json([mission_item(each).data for each in ended.values() if each])
    if left := [key.name for key in homes if key not in ended]:
        raise CommandFailed(f"after {timeout}, it still waits for {', '.join(left)}", Exit.TIMED_OUT)
    if not all(each and each.state is MissionState.SUCCEEDED for each in ended.values()):
        raise typer.Exit(Exit.ERROR)


@_chooses_work
def cancel(
    context: typer.Context,
    discovery: Discovery,
    task: Annotated[
        str, Option(metavar="INDEXES", help="Only these tasks of an array, such as 3,7-9.", **options.TYPED_ONLY)
    ] = "",
) -> None:
    """Stop work, and keep its record and logs. `orbit retry` runs it again, and `orbit delete` frees its name.

    Example: orbit cancel --user ada --state pending --team ml
    """
    _change_each(context, discovery, "has nothing left to cancel", task)


@_chooses_work
def retry(
    context: typer.Context,
    discovery: Discovery,
    force: Annotated[
        bool,
        Option(
            "--force", help="Also retry jobs on silent nodes. You confirm that they have stopped.", **options.TYPED_ONLY
        ),
    ] = False,
) -> None:
    """Run failed or cancelled jobs again. In an array, tasks that succeeded are kept.

    Example: orbit retry sweep
    """
    _change_each(context, discovery, "has nothing that failed", force=force)


@_chooses_work
def requeue(
    context: typer.Context,
    discovery: Discovery,
    task: Annotated[
        str, Option(metavar="INDEXES", help="Only these tasks of an array, such as 3,7-9.", **options.TYPED_ONLY)
    ] = "",
) -> None:
    """Run a whole job again, even if it succeeded. A running job is stopped first.

    Example: orbit requeue train
    """
    _change_each(context, discovery, "was waiting already", task)


@as_client
def signal(
    discovery: Discovery,
    name: Annotated[str, Argument(help="A Mission, or the id of a job or of one task.")],
    signal_name: Annotated[str, Argument(metavar="SIGNAL", help="Its name or number, such as USR1.")],
    steps: Annotated[bool, Option("--steps", help="Send it to the tasks of the job's steps instead.")] = False,
    team: options.Team = "default",
) -> None:
    """Send a signal to the first process of each capsule that runs.

    Example: orbit signal train USR1
    """
    asked = Signal(name=signal_name, to_payloads=not steps, to_steps=steps)
    ref, task = resolved_task(discovery, names_from([name], team)[0])
    with connect.constellation((endpoint := find_one(discovery, ref)).address) as client:
        send_signal(client, MissionKey(ref.team, ref.name), asked, task)
    show(f"{ref} in {endpoint.name} was sent SIG{asked.name}")


@_chooses_work
def hold(context: typer.Context, discovery: Discovery) -> None:
    """Keep work from starting until it is released. Running tasks go on, and a schedule is paused.

    Example: orbit hold sweep
    """
    _change_each(context, discovery, "was held already")


@_chooses_work
def release(context: typer.Context, discovery: Discovery) -> None:
    """Let held work start, including jobs that were held after a restore.

    Example: orbit release nightly --team shop
    """
    _change_each(context, discovery, "has nothing that is held")


def _change_each(
    context: typer.Context, discovery: Discovery, unchanged: str, tasks: str = "", *, force: bool = False
) -> None:
    """Finds all Missions before changing any. A missing or refused Mission does not stop the others."""
    flags, action = context.params, Action[str(context.info_name).upper()]
    done = action + f" in its tasks {tasks}" * bool(tasks)
    own_tasks: dict[MissionKey, str] = {}
    by_endpoint, refusals = _chosen(context, discovery, action, done, own_tasks)
    for endpoint, chosen in by_endpoint.items():
        with connect.cluster(endpoint.address) as client:
            for key in action.in_order(chosen):
                done = action + f" in its tasks {only}" if (only := own_tasks.get(key, tasks)) else action
                if flags["dry_run"]:
                    show(f"Mission {key} in {endpoint.name} would be {done}")
                    continue
                try:
                    home, outcome = action.take(client, key, only, force=force)
                except (Refused, Unsupported) as error:
                    refusals += 1
                    note(f"error: Mission {key}: {error}")
                else:
                    where = endpoint.name if home is client else home.status().name
                    show(f"Mission {key} in {where} {done if outcome.effect is Effect.CHANGED else unchanged}")
                    for warning in silence_warnings(home, key) if action is Action.CANCEL else ():
                        note(f"warning: {warning}")
    if not by_endpoint and not refusals:
        note(f"no work of team {flags['team']} matches")
    if discovery.silent and not flags["names"]:
        raise OrbitError(f"work in {', '.join(map(str, discovery.silent))} was not {done}")
    if refusals:
        raise typer.Exit(Exit.ERROR)


def _chosen(
    context: typer.Context, discovery: Discovery, action: Action, done: str, tasks: dict[MissionKey, str]
) -> tuple[dict[Endpoint, list[AdmittedMission]], int]:
    """The chosen Missions, and the number of names that were not found. Adds tasks named by id to `tasks`."""
    flags, chosen = context.params, dict[Endpoint, list[AdmittedMission]]()
    team, wanted = flags["team"], WorkFilter.of(flags["user"], flags["state"], flags["label"], list(MissionState))
    if bool(flags["names"]) == (wanted.narrows or flags["everything"]):
        context.fail("Name the work, or else choose it with --user, --state, --label or --all.")
    check_name(team, "--team")
    refs, missing = names_from(flags["names"] or (), team), 0
    for ref in refs:
        try:
            takes_tasks = action in (Action.CANCEL, Action.REQUEUE)
            found, task = resolved_task(discovery, ref) if takes_tasks else (resolved(discovery, ref), None)
            stops = action in (Action.CANCEL, Action.HOLD) and not flags["dry_run"]
            endpoint, admitted = find_mission(discovery, found, withdraw=stops)
            if is_new := admitted.key not in (each.key for each in chosen.get(endpoint, ())):
                chosen.setdefault(endpoint, []).append(admitted)
            if task is None:
                tasks.pop(admitted.key, None)
            elif is_new or admitted.key in tasks:
                tasks[admitted.key] = f"{tasks.get(admitted.key, '')},{task}".lstrip(",")
        except OrbitError as error:
            if not refs[1:]:
                raise
            note(f"error: {ref.name} was not {done}: {error}")
            missing += 1
    return (chosen, missing) if refs else (_matching(discovery, action, team, wanted), 0)


def _matching(
    discovery: Discovery, action: Action, team: str, wanted: WorkFilter
) -> dict[Endpoint, list[AdmittedMission]]:
    chosen = dict[Endpoint, list[AdmittedMission]]()
    for endpoint, snapshot in discovery.ask_all(lambda c: c.snapshot(Kind.MISSION, Kind.CAPSULE, team=team)).items():
        for status in statuses_in(snapshot):
            if action.applies_to(status) and wanted.passes(status.admitted, status.state):
                chosen.setdefault(endpoint, []).append(status.admitted)
    return chosen
