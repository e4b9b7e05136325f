"""`orbit submit`."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from orbit_api.address import DEFAULT_FLEET
from orbit_api.errors import InvalidInput, OrbitError
from orbit_cli.display.output import Exit, counted, note, progress, show, show_json
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client

if TYPE_CHECKING:
    from orbit_api.model.mission import Mission
    from orbit_api.model.proposals import Spec
    from orbit_api.model.scaling import Autoscaler
    from orbit_api.submission.submitter import Submission


@as_client
def submit(
    file: options.Files,
    fleet: options.Planes = None,
    constellation: Annotated[
        list[str] | None, Option(metavar="HOST:PORT", help="A Constellation to try without a usable hint. Repeatable.")
    ] = None,
    team: options.FilesTeam = "",
    selector: options.Selector = None,
    now: Annotated[bool, Option("--now", help="Refuse work that fits nowhere now, and do not queue it.")] = False,
    ignore_budget: options.IgnoreBudget = False,
    forget: Annotated[
        bool, Option("--forget", help="Forget where these went before. They may then run twice.")
    ] = False,
    timeout: Annotated[str, Option(help="How long a Constellation may take over each of three tries.")] = "5s",
    state_dir: options.StateDir = None,
    output: options.Format = options.Output.TABLE,
) -> None:
    """Send each Mission to a Constellation with room, by hint if the plane gives one.

    Submitting a Mission again goes to the same place. It exits 3 when there is no room, 4 when the team
    is over budget, 5 when there is no plane and no known Constellation, and 6 when an outcome is unknown.

    Example: orbit submit -f examples/training.yaml --fleet 127.0.0.1:7400
    """
    from orbit_api.files.tables import Table
    from orbit_api.submission import submitter

    named = options.addresses(constellation, "--constellation")
    terms = submitter.Terms(
        planes=options.addresses(fleet, "--fleet") or ([] if named else [DEFAULT_FLEET]),
        named=named,
        selector=options.labels(selector, "--selector"),
        now=now,
        ignore_budget=ignore_budget,
        forget=forget,
        timeout_s=options.seconds(timeout, "--timeout"),
        state_dir=state_dir,
    )
    specs = options.specs_in(file, team, Table.WORKLOAD)
    missions, autoscalers = _missions_in(specs, file), _autoscalers_in(specs)
    ended: list[Submission] = []
    with progress("submitting", len(missions)) as done:
        for batch in submitter.submit(missions, terms, tell=cache(note)):
            ended += batch
            done(len(ended))
            for each in batch:
                _send_along(each, autoscalers.get(each.key, []), terms.timeout_s)
                if each.failure:
                    note(f"error: Mission {each.mission.team}/{each.mission.name}: {each.reason}")
                elif output is options.Output.TABLE:
                    show(_line(each))
    if output is options.Output.JSON:
        show_json(list(map(_as_json, ended)))
    if left := len(missions) - len(ended):
        note(f"stopped, with {counted(left, 'later Mission')} not submitted")
    if failures := [each.failure for each in ended if each.failure]:
        raise typer.Exit(max(failures))


def _autoscalers_in(specs: list["Spec"]) -> dict[tuple[str, str], list["Autoscaler"]]:
    from orbit_api.model.mission import Mission
    from orbit_api.model.scaling import Autoscaler

    found: dict[tuple[str, str], list[Autoscaler]] = {(s.team, s.name): [] for s in specs if isinstance(s, Mission)}
    for spec in specs:
        if isinstance(spec, Autoscaler) and spec.mission_key in found:
            found[spec.mission_key].append(spec)
        elif isinstance(spec, Autoscaler):
            note(f"warning: Autoscaler {spec.name} left out: its Mission is not here, so it needs `orbit apply`")
    return found


def _send_along(each: "Submission", autoscalers: list["Autoscaler"], timeout_s: float) -> None:
    """A Mission's Autoscalers follow it to where it landed."""

    if not autoscalers or each.failure or not each.sent:
        return
    try:
        with connect.constellation(each.sent.endpoint.address, timeout_s=timeout_s) as client:
            problems = [outcome.refusal.message for outcome in client.apply(autoscalers) if outcome.refusal]
    except OrbitError as error:
        problems = [f"{error}; submit it again"]
    if problems:
        each.fail(Exit.ERROR, f"it is in {each.sent.endpoint.name}, but its Autoscaler is not: {problems[0]}")


def _missions_in(specs: list["Spec"], files: list[Path]) -> list["Mission"]:
    """A PriorityClass in the files travels as a number, because the Constellation may not have it."""
    from orbit_api.clients.constellation import check_sendable
    from orbit_api.model.mission import Mission
    from orbit_api.model.policy import PriorityClass
    from orbit_api.model.scaling import Autoscaler

    classes = {spec.name: spec for spec in specs if isinstance(spec, PriorityClass)}
    default = next((each for each in classes.values() if each.global_default), None)
    missions = [spec for spec in specs if isinstance(spec, Mission)]
    if not missions:
        raise InvalidInput("holds no work to submit; use `orbit apply`", source=", ".join(map(str, files)))
    if others := sum(not isinstance(spec, Mission | PriorityClass | Autoscaler) for spec in specs):
        note(f"warning: {counted(others, 'object')} left out: nodes, quotas and limit ranges need `orbit apply`")
    for position, mission in enumerate(missions):
        check_sendable(mission)
        found = classes.get(mission.priority_class) if mission.priority_class else default
        if found and mission.priority is None:
            preempts = found.preempts if mission.preempts is None else mission.preempts
            missions[position] = replace(mission, priority=found.value, preempts=preempts)
    return missions


def _line(each: "Submission") -> str:
    data = _as_json(each)
    how = ", and queued: it fits nowhere now" if each.queued else ", by hint" if each.hinted else ""
    return f"Mission {data['team']}/{data['name']} -> {data['constellation']} ({each.effect}{how})"


def _as_json(each: "Submission") -> dict[str, object]:
    name, address = each.sent.endpoint if each.sent else ("", "")
    return {
        "name": each.mission.name,
        "team": each.mission.team,
        "constellation": name,
        "address": address,
        "result": each.effect or (each.failure.name.lower() if each.failure else ""),
        "hinted": each.hinted and not each.failure,
        "queued": each.queued,
        "reason": each.reason,
    }
