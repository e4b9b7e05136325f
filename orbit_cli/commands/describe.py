"""`orbit describe`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orbit_api.errors import Unsupported
from orbit_cli.display.output import pairs, show, show_fields, show_json, show_table
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client

if TYPE_CHECKING:
    from orbit_api.model.proposals import Ref
    from orbit_api.model.queue import QueuedWork
    from orbit_api.model.records import Snapshot
    from orbit_api.submission.client_state import Endpoint

_QUEUE_ROWS = 20


@as_client
def describe(
    context: typer.Context,
    what: Annotated[
        list[str],
        typer.Argument(metavar="[KIND] NAME", help="A mission (the default), node, quota, share or autoscaler."),
    ],
    constellation: options.Constellations = None,
    fleet: options.Planes = None,
    team: options.Team = "default",
    state_dir: options.StateDir = None,
    output: options.Format = options.Output.TABLE,
) -> None:
    """Show one thing in full, with its capsules and why any of them wait.

    Example: orbit describe mission web --team shop --fleet 127.0.0.1:7400
    """
    from orbit_api.model.proposals import Kind
    from orbit_api.submission.lookup import find, resolved
    from orbit_cli.flags.refs import ref_from

    ref = ref_from(what, team, [Kind.MISSION, *(kind for kind in Kind if kind not in (Kind.MISSION, Kind.CAPSULE))])
    beside = {Kind.MISSION: [Kind.CAPSULE, Kind.AUTOSCALER], Kind.NODE: [Kind.CAPSULE]}.get(ref.kind, [])
    discovery = connect.discovery(context, fleet, constellation, state_dir)
    found = find(discovery, ref := resolved(discovery, ref), *beside)
    described = [_describe(ref, endpoint, snapshot, output) for endpoint, snapshot in found.items()]
    if output is options.Output.JSON:
        show_json(described[0] if len(described) == 1 else described)


def _describe(ref: "Ref", endpoint: "Endpoint", snapshot: "Snapshot", output: options.Output) -> dict[str, Any]:
    """Returns it as JSON, and shows it unless JSON was asked for."""
    from orbit_api.model.proposals import Kind
    from orbit_cli.display.listings import LISTINGS, autoscaler_items, capsule_item, execution_rows, module_item
    from orbit_cli.display.queue import queued_item, standing

    def is_own(data: dict[str, Any]) -> bool:
        return (data["name"], data.get("team", ref.team)) == (ref.name, ref.team)

    data, row = next(item for item in LISTINGS[ref.kind](snapshot) if is_own(item.data))
    capsules = [each for each in snapshot.capsules if ref.kind is Kind.NODE or each.team == ref.team]
    items = list(map(capsule_item, capsules))
    fields = {**row, "labels": pairs(data.get("labels", {})), "notes": "; ".join(data.get("notes", ()))}
    fields["images"] = pairs(data["images"]) if ref.kind is Kind.MISSION else ""
    fields |= {"user": data.get("user", ""), "last_change": _last_change(data), "constellation": endpoint}
    shown = {name.replace("_", " ").capitalize(): str(value) for name, value in fields.items()}
    data |= {"constellation": endpoint.name, "capsules": [each.data for each in items]}
    if ref.kind is Kind.MISSION:
        notes = [each for each in snapshot.module_notes if each.team == ref.team]
        data["module_notes"] = [{"module": each.module, "rollout": each.rollout} for each in notes]
        data["autoscalers"] = [each.data for each in autoscaler_items(snapshot) if each.data["team"] == ref.team]
        shown |= {f"Rollout of {each.module}": each.rollout for each in notes}
        queued = _queued(ref, endpoint) if any(each.pending for each in capsules) else []
        data["queue"] = [queued_item(each).data for each in queued]
        shown["Queue"] = standing(queued[0]) if queued else ""
        for each in data["autoscalers"]:
            shown[f"Autoscaler {each['name']}"] = each["decision"]
            shown[f"Last change by {each['name']}"] = _last_change(each)
    if output is options.Output.TABLE:
        show_fields(shown)
        modules = [m for each in snapshot.missions if each.key == (ref.team, ref.name) for m in each.modules]
        tables = [[item.row for item in listed] for listed in (map(module_item, modules), items)]
        for table in filter(None, (*tables, list(execution_rows(capsules)))):
            show()
            show_table(table)
    return data


def _queued(ref: "Ref", endpoint: "Endpoint") -> list["QueuedWork"]:
    """Empty for a Constellation of the first release, which does not list its queue."""
    with connect.constellation(endpoint.address) as client, suppress(Unsupported):
        return client.queue(team=ref.team, mission=ref.name, limit=_QUEUE_ROWS)
    return []


def _last_change(data: dict[str, Any]) -> str:
    return f"{data['last_change_at']} {data['last_change']}" if data.get("last_change") else ""
