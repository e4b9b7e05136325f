"""`orbit history` and `orbit accounting`."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import as_filter
from orbit_api.model.history import HistoryFilter, RunEnd
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_cli.commands.gaps import check_listing, check_totals
from orbit_cli.display.history import HOURS, LABEL, RUN_COLUMNS, run_item, total_items
from orbit_cli.display.item import Item
from orbit_cli.display.output import note, show_csv, show_json, show_table
from orbit_cli.flags import options, times
from orbit_cli.flags.profiles import as_client_of_any_cluster
from orbit_cli.flags.work_filter import chosen_among

_TABLE_ROWS = 1000


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


_NONE_OF_THAT_NAME = (
    "no work has ended under that Mission's name (--task picks a task; a schedule's runs have their own)"
)

Format = Annotated[Output, Option("--output", "-o", help="A table for people, JSON, or CSV.")]
OnlyTeam = Annotated[str, Option("--team", help="Only this team.")]
OnlyUser = Annotated[str, Option("--user", "-u", help="Only this user's work.")]
Since = Annotated[str, Option(metavar="TIME", help="A date such as 2026-01-31, or how long ago, such as 7d.")]
Until = Annotated[str, Option(metavar="TIME", help="The period's end, written as for --since. [default: now]")]


@as_client_of_any_cluster
def history(
    discovery: Discovery,
    name: Annotated[str, Argument(help="Only this Mission.")] = "",
    task: Annotated[str, Option("--task", "--rank", metavar="INDEX", help="Only this task or rank.")] = "",
    team: OnlyTeam = "",
    user: OnlyUser = "",
    state: Annotated[list[str] | None, Option(help="succeeded, failed, cancelled or requeued. Repeatable.")] = None,
    since: Since = "",
    until: Until = "",
    last: Annotated[
        int | None,
        Option(min=0, max=10**9, help="Only this many of the latest rows. 0 is all. [default: 1000 in a table]"),
    ] = None,
    output: Format = Output.TABLE,
) -> None:
    """List work that has ended, a row for each run, the latest last. It stays when its Mission is deleted.

    Example: orbit history --user ada --since 7d --state failed
    """
    limit = last if last is not None else _TABLE_ROWS * (output is Output.TABLE)
    ends = tuple(map(RunEnd, chosen_among(state, list(RunEnd), "--state")))
    since_s, until_s = _period(since, until)
    name, team, own_task = as_filter(discovery, name, team)
    wanted = HistoryFilter(
        team=team,
        user=user,
        mission=name,
        slot=own_task or task,
        ends=ends,
        since_s=since_s,
        until_s=until_s,
        limit=limit,
    )
    answers = discovery.ask_all(lambda client: client.history.runs(wanted))
    runs = sorted(((run, at.name) for at, runs in answers.items() for run in runs), key=lambda each: each[0].ended_s)
    is_named = bool(discovery.planes) or len(answers) > 1
    items = [
        Item({"constellation": where} | data, {"constellation": where} | row if is_named else row)
        for run, where in runs[-limit:]
        for data, row in [run_item(run)]
    ]
    _show(items, output, RUN_COLUMNS, _NONE_OF_THAT_NAME if name else "no work has ended")
    if last is None and len(runs) >= limit > 0:
        note(f"these are the last {limit}; --last 0 lists all")
    check_listing(discovery, items)


@as_client_of_any_cluster
def accounting(
    discovery: Discovery,
    by: Annotated[
        list[str] | None, Option(help="Any of team, user, constellation and label:KEY. [default: team]")
    ] = None,
    team: OnlyTeam = "",
    user: OnlyUser = "",
    since: Since = "",
    until: Until = "",
    output: Format = Output.TABLE,
) -> None:
    """Total the CPU, GPU and memory hours that work reserved in a period, including running work.

    It exits 1 if the totals lack a cluster. Kubernetes keeps no history.

    Example: orbit accounting --by user --since 2026-01-01 --until 2026-02-01 --fleet 127.0.0.1:7400 -o csv
    """
    keys = list(dict.fromkeys(map(_column, options.split(by)))) or ["team"]
    by_labels = tuple(each.removeprefix(LABEL) for each in keys if each.startswith(LABEL))
    since_s, until_s = _period(since, until)
    wanted = HistoryFilter(team=team, user=user, since_s=since_s, until_s=until_s, by_labels=by_labels)
    answers = discovery.ask_all(lambda client: client.history.totals(wanted))
    items = total_items(((at.name, each) for at, totals in answers.items() for each in totals), keys)
    _show(items, output, (*keys, "runs", *HOURS), "no work has run")
    check_totals(discovery)


def _column(word: str) -> str:
    if found := re.fullmatch(r"labels?[:=.](.+)", word, re.IGNORECASE):
        return LABEL + found[1]
    if word.lower() not in ("team", "user", "constellation"):
        raise InvalidInput(f"{quoted(word)} is not one of: team, user, constellation, label:KEY", "--by")
    return word.lower()


def _period(since: str, until: str) -> tuple[float, float]:
    since_s = times.moment_s(since, "--since") if since else 0.0
    until_s = times.moment_s(until, "--until") if until else 0.0
    if until and until_s <= since_s:
        raise InvalidInput("must be later than --since", "--until")
    return since_s, until_s


def _show(items: Sequence[Item], output: Output, columns: Sequence[str], empty: str) -> None:
    if output is Output.JSON:
        show_json([item.data for item in items])
    elif output is Output.CSV:
        show_csv(columns, (item.data for item in items))
    else:
        show_table([item.row for item in items], empty=empty)
