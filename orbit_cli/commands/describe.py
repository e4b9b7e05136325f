"""`orbit describe`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

import typer

from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find, resolved, resolved_task
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.events import CapsuleEvent, events_of
from orbit_api.model.history import HistoryFilter, RunEnd
from orbit_api.model.proposals import Kind, Ref
from orbit_api.model.records import AdmittedMission, Capsule, Snapshot
from orbit_api.primitives.errors import InvalidInput, OrbitError, Unsupported, quoted
from orbit_cli.display.events import event_item, event_rows
from orbit_cli.display.listings import LISTINGS, autoscaler_items, capsule_item, execution_rows
from orbit_cli.display.missions import module_item, why_no_task
from orbit_cli.display.output import pairs, show, show_fields, show_json, show_table
from orbit_cli.display.queue import queued_item, standing
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client_of_any_cluster
from orbit_cli.flags.refs import ref_from, slot_in

_QUEUE_ROWS = 20
_LISTED = 8  # Capsules. More are told by counts, so that it all stays on one screen.
_GROUPS = 3
_WHOLE_STORIES = 3  # Capsules. Of more, only setbacks are told.
_EVENT_ROWS, _SETBACK_ROWS = 15, 3
_RUNS_READ = 500


@as_client_of_any_cluster
def describe(
    discovery: Discovery,
    what: Annotated[
        list[str],
        typer.Argument(metavar="[KIND] NAME", help="A mission (the default), node, quota, share or autoscaler."),
    ],
    capsule: Annotated[str, typer.Option("--capsule", "--task", "--rank", help="Only this capsule of a Mission.")] = "",
    team: options.Team = "default",
    output: options.Format = options.Output.TABLE,
) -> None:
    """Show one thing in full, with its capsules, why any of them wait, and what has happened to them.

    Example: orbit describe mission web --team shop --fleet 127.0.0.1:7400
    """
    ref = ref_from(what, team, [Kind.MISSION, *(kind for kind in Kind if kind not in (Kind.MISSION, Kind.CAPSULE))])
    if capsule and ref.kind is not Kind.MISSION:
        raise InvalidInput("is for a Mission", "--capsule")
    beside = {Kind.MISSION: [Kind.CAPSULE, Kind.AUTOSCALER], Kind.NODE: [Kind.CAPSULE]}.get(ref.kind, [])
    ref, task = resolved_task(discovery, ref) if ref.kind is Kind.MISSION else (resolved(discovery, ref), None)
    found, capsule = find(discovery, ref, *beside), capsule if task is None else str(task)
    described = [_describe(ref, endpoint, snapshot, capsule, output) for endpoint, snapshot in found.items()]
    if output is options.Output.JSON:
        show_json(described[0] if len(described) == 1 else described)


def _describe(ref: Ref, endpoint: Endpoint, snapshot: Snapshot, only: str, output: options.Output) -> dict[str, Any]:
    """Returns it as JSON, and shows it unless JSON was asked for."""

    def is_own(data: dict[str, Any]) -> bool:
        return (data["name"], data.get("team", ref.team)) == (ref.name, ref.team)

    data, row = next(item for item in LISTINGS[ref.kind](snapshot) if is_own(item.data))
    capsules = [each for each in snapshot.capsules if ref.kind is Kind.NODE or each.team == ref.team]
    capsules = [each for each in capsules if only in ("", each.name, each.slot)]
    fields = {**row, "labels": pairs(data.get("labels", {})), "notes": "; ".join(data.get("notes", ()))}
    fields |= {"last_change": _last_change(data), "constellation": endpoint}
    data |= {"constellation": endpoint.name, "capsules": [capsule_item(each).data for each in capsules]}
    shown = {name.replace("_", " ").capitalize(): str(value) for name, value in fields.items()}
    tables = _capsule_tables(capsules)
    for admitted in (each for each in snapshot.missions if each.key == (ref.team, ref.name)):
        shown = _mission_fields(admitted, endpoint, snapshot, data, shown)
        is_whole = bool(only) or data["placed"] + data["pending"] + data["finished"] <= _WHOLE_STORIES
        events = _events(admitted, endpoint, capsules, only, is_whole=is_whole)
        if only and not events:
            raise OrbitError(f"{ref} has no capsule {quoted(only)}{why_no_task(admitted, slot_in(only, ref.name))}")
        data["events"] = [event_item(each).data for each in events]
        story = event_rows(events, _EVENT_ROWS if is_whole else _SETBACK_ROWS)
        tables = [[module_item(each).row for each in admitted.modules], *tables, story]
    if output is options.Output.TABLE:
        show_fields(shown)
        for table in filter(None, tables):
            show()
            show_table(table)
    return data


def _mission_fields(
    admitted: AdmittedMission, endpoint: Endpoint, snapshot: Snapshot, data: dict[str, Any], shown: dict[str, str]
) -> dict[str, str]:
    """Adds to `data`, and returns the fields to show."""
    mission, queued = admitted.mission, []
    if data["pending"]:
        with suppress(Unsupported), connect.constellation(endpoint.address) as client:
            queued = client.queue(team=mission.team, mission=mission.name, limit=_QUEUE_ROWS)
    notes = [each for each in snapshot.module_notes if each.team == mission.team and each.rollout]
    data["module_notes"] = [{"module": each.module, "rollout": each.rollout} for each in notes]
    data["autoscalers"] = [each.data for each in autoscaler_items(snapshot) if each.data["team"] == mission.team]
    data["queue"] = [queued_item(each).data for each in queued]
    counts = ", ".join(
        f"{shown.pop(name)} {name.lower()}" for name in ("Placed", "Ready", "Pending", "Finished", "Failed")
    )
    shown |= {
        "Capsules": "" if mission.schedule else counts,
        "Reason": data["reason"],
        "Array": admitted.modules[0].array[:200],
        "After": ", ".join([*mission.after, *(f"{name} (in any way)" for name in mission.after_any)])[:200],
        "Schedule": f"{each.cron} in {each.time_zone}; overlap: {each.overlap}" if (each := mission.schedule) else "",
        "Next run": data["next_run"],
        "Scheduled by": admitted.scheduled_by,
        "Movable": "until it is placed" * admitted.may_move,
        "Moved from": admitted.moved_from,
        "Images": pairs(admitted.images),
        **{f"Rollout of {note.module}": note.rollout for note in notes},
        "Queue": standing(queued[0]) if queued and queued[0].position else "",
    }
    for autoscaler in data["autoscalers"]:
        shown[f"Autoscaler {autoscaler['name']}"] = autoscaler["decision"]
        shown[f"Last change by {autoscaler['name']}"] = _last_change(autoscaler)
    return shown


def _events(
    admitted: AdmittedMission, endpoint: Endpoint, capsules: Sequence[Capsule], only: str, *, is_whole: bool
) -> list[CapsuleEvent]:
    """Kubernetes and Slurm have no history to read, so there the events come from the capsules alone."""
    (team, name), runs = admitted.key, []
    wanted = HistoryFilter(
        team=team,
        mission=name,
        slot=slot_in(only, name),
        ends=() if is_whole else (RunEnd.FAILED, RunEnd.CANCELLED, RunEnd.REQUEUED),
        after_index=admitted.created,
        limit=_RUNS_READ,
    )
    with suppress(Unsupported), connect.constellation(endpoint.address) as client:
        runs = [each for each in client.history.runs(wanted) if only in ("", each.name, each.slot)]
    return [each for each in events_of(runs, capsules) if is_whole or each.is_setback]


def _capsule_tables(capsules: Sequence[Capsule]) -> list[list[dict[str, Any]]]:
    if len(capsules) <= _LISTED:
        return [[capsule_item(each).row for each in capsules], list(execution_rows(capsules))]
    groups: dict[tuple[str, str], list[str]] = {}
    for capsule in capsules:
        groups.setdefault((capsule_item(capsule).row["state"], capsule.reason), []).append(capsule.name)
    largest = Counter({key: len(names) for key, names in groups.items()}).most_common()
    rows: list[dict[str, Any]] = [
        {"capsules": count, "state": state, "such-as": groups[state, reason][0], "reason": reason}
        for (state, reason), count in largest[:_GROUPS]
    ]
    if others := sum(count for _, count in largest[_GROUPS:]):
        rows.append({"capsules": others, "state": "others", "such-as": "", "reason": "`orbit get capsules` lists all"})
    return [rows]


def _last_change(data: dict[str, Any]) -> str:
    return f"{data['last_change_at']} {data['last_change']}" if data.get("last_change") else ""
