"""`orbit recommend`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from orbit_api.client.files.usage import read_usage
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import as_filter
from orbit_api.model.scaling import Recommendation
from orbit_api.primitives.errors import InvalidInput, OrbitError, quoted
from orbit_cli.display.output import note, show_json, show_table
from orbit_cli.display.usage import recommendation_item
from orbit_cli.flags import options
from orbit_cli.flags.profiles import as_client


@as_client
def recommend(
    discovery: Discovery,
    name: Annotated[str, typer.Argument(help="Only the Mission, or the rows, of this name.")] = "",
    usage: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A table of name, time, cpu_usage_milli and memory_usage_mib.")
    ] = None,
    team: Annotated[str, typer.Option(help="Only this team's Missions.")] = "",
    risk: Annotated[
        str,
        typer.Option(
            metavar="PERCENT", help="The percent of days on which usage may pass the limit: 0.5 to 20. [default: 1.75]"
        ),
    ] = "",
    output: options.Format = options.Output.TABLE,
) -> None:
    """Advise on requests and a memory limit, from what work has really used. It changes nothing.

    It reads a usage table, or else asks a Constellation what its agents have reported.

    Example: orbit recommend --usage usage.csv
    """
    risk_percent = _percent(risk) if risk else 0.0
    if usage:
        items = [recommendation_item(each, "") for each in _from_table(usage, name, risk_percent)]
    else:
        name, team, _ = as_filter(discovery, name, team)
        answers = discovery.ask_each(
            lambda client: client.recommend(team=team, mission=name, risk_percent=risk_percent)
        )
        items = [recommendation_item(each, endpoint.name) for endpoint in sorted(answers) for each in answers[endpoint]]
    if not items:
        note("too little history: no such work has run on a node with an agent")
    if output is options.Output.JSON:
        show_json([item.data for item in items])
        if lacking := [item.data for item in items if item.data["reason"]]:
            others = f" (and {len(lacking) - 1} more)" if lacking[1:] else ""
            note(f"warning: {lacking[0]['name']}{others}: {lacking[0]['reason']}")
    else:
        filled = {column for item in items for column, cell in item.row.items() if str(cell)}
        show_table([{column: cell for column, cell in item.row.items() if column in filled} for item in items])


def _percent(text: str) -> float:
    from constellation.core.sizing.memory_limit import MARGINS

    number = text.strip().removesuffix("%")
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", number) or not min(MARGINS) <= float(number) <= max(MARGINS):
        raise InvalidInput(f"must be a percent from {min(MARGINS):g} to {max(MARGINS):g}, not {quoted(text)}", "--risk")
    return float(number)


def _from_table(path: Path, only: str, risk_percent: float) -> list[Recommendation]:
    from constellation.core.sizing.advice import advise, history_of
    from constellation.core.sizing.usage_history import DAY_S, KEPT_DAYS

    advice = []
    for name, series in sorted(read_usage(path).items()):
        if only not in ("", name):
            continue
        about = Recommendation(name=name, current_requests=series.requests, current_limits=series.limits)
        advice.append(advise(about, history_of(series.samples), risk_percent=risk_percent))
        if advice[-1].reason and any(series.last_s - each.time_s > KEPT_DAYS * DAY_S for each in series.samples):
            note(f"warning: {series.last_source}: only the {KEPT_DAYS} days up to this row count; is its time right?")
    if not advice:
        raise OrbitError(f"{path} has no rows for {quoted(only)}")
    return advice
