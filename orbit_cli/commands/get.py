"""`orbit get`."""

from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.submit.discovery import Discovery, endpoints_in
from orbit_api.client.submit.lookup import as_filter, specs_in
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.proposals import Kind
from orbit_api.model.records import CapsuleState, Snapshot
from orbit_api.model.services import ServiceEndpoint
from orbit_api.model.status import MissionState, statuses_in
from orbit_api.primitives.errors import InvalidInput
from orbit_api.wire.service_discovery import FORMATS
from orbit_cli.commands.gaps import check_listing
from orbit_cli.display.item import Item
from orbit_cli.display.listings import LISTINGS, across, consumption_item, member_item
from orbit_cli.display.missions import with_copies_marked
from orbit_cli.display.output import note, show_json, show_table
from orbit_cli.display.services import endpoint_items
from orbit_cli.display.watch import watch_items
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client_of_any_cluster
from orbit_cli.flags.refs import kind_named
from orbit_cli.flags.work_filter import LabelSelector, States, User, WorkFilter

_KINDS = (
    "constellations, consumption, missions, capsules, endpoints, nodes, quotas, shares, autoscalers, pdbs, "
    "limitranges, priorityclasses, secrets or configmaps."
)


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    PROMETHEUS = "prometheus"
    TRAEFIK = "traefik"


@as_client_of_any_cluster
def get(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(help=_KINDS)],
    name: Annotated[str, typer.Argument(help="Only the object with this name.")] = "",
    constellation: options.Constellations = None,
    fleet: options.Planes = None,
    team: Annotated[str, typer.Option(help="Only this team.")] = "",
    mission: Annotated[str, typer.Option(help="Only this Mission's capsules.")] = "",
    node: Annotated[str, typer.Option(help="Only the capsules on this node.")] = "",
    user: User = "",
    state: States = None,
    label: LabelSelector = None,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep running, and print a line for each change.")
    ] = False,
    state_dir: options.StateDir = None,
    output: Annotated[
        Output,
        typer.Option(
            "--output",
            "-o",
            help="A table for people, JSON for programs, or YAML for `orbit apply`. The last two are for endpoints.",
        ),
    ] = Output.TABLE,
) -> None:
    """List things, for all teams unless filtered.

    Constellations and consumption come from the plane. For the rest, --fleet asks each cluster
    itself, at remembered addresses if the plane is down.

    Example: orbit get missions --fleet 127.0.0.1:7400
    """
    singular = kind.lower().removesuffix("s")
    is_from_plane = singular in ("constellation", "consumption")
    is_endpoints = singular in ("endpoint", "ep")
    if (is_from_plane or is_endpoints) and (user or state or label or output is Output.YAML):
        raise InvalidInput(f"--user, --state, --label and -o yaml are not for {kind}")
    _check_output(output, watch=watch, is_endpoints=is_endpoints)

    def snapshots(wanted: "Kind") -> dict[Endpoint, Snapshot]:
        read = _reader(wanted, WorkFilter.of(user, state, label, _states_of(wanted)), name, team, mission, node)
        return (discovery.ask_all if wanted in (Kind.MISSION, Kind.CAPSULE, Kind.SECRET) else discovery.ask_each)(read)

    def look() -> list[Item]:
        if is_from_plane or is_endpoints:
            items = (
                _from_plane(singular, options.addresses(fleet, "--fleet"), team, state_dir)
                if is_from_plane
                else across(endpoints(), endpoint_items, named=bool(discovery.planes))
            )
        else:
            wanted = kind_named(kind, list(LISTINGS), "constellation", "consumption", "endpoints")
            items = across(snapshots(wanted), LISTINGS[wanted], named=bool(discovery.planes))
            items = with_copies_marked(items) if wanted is Kind.MISSION else items
        by_team = singular.endswith(("consumption", "share"))
        return [item for item in items if name in ("", item.data.get("name"), by_team and item.data["team"])]

    discovery = connect.discovery(context, fleet, constellation)
    mission, team, _ = as_filter(discovery, mission, team)
    name, team, _ = as_filter(discovery, name, team) if singular == "mission" else (name, team, "")
    endpoints = partial(_endpoints, discovery, name or mission, team, node)
    if watch:
        watch_items(look, as_json=output is Output.JSON)
    elif output is Output.TABLE:
        items = look()
        show_table([item.row for item in items], empty=f"no {kind} found")
        check_listing(discovery, items)
    elif output is Output.YAML:
        from orbit_cli.display.specs import show_specs

        wanted = kind_named(kind, list(LISTINGS))
        show_specs(found := snapshots(wanted), wanted, name)
        listed = (spec for each in found.values() for spec in specs_in(each, wanted))
        check_listing(discovery, [spec for spec in listed if name in ("", spec.name)])
    elif output is Output.JSON:
        items = look()
        show_json([item.data for item in items])
        check_listing(discovery, items)
    else:
        show_json(FORMATS[output]((where.name, each) for where, listed in endpoints().items() for each in listed))


def _check_output(output: Output, *, watch: bool, is_endpoints: bool) -> None:
    if output in (Output.PROMETHEUS, Output.TRAEFIK) and not is_endpoints:
        raise InvalidInput("is for endpoints", f"-o {output}")
    if watch and output not in (Output.TABLE, Output.JSON):
        raise InvalidInput(f"cannot go with -o {output}", "--watch")


def _endpoints(discovery: Discovery, name: str, team: str, node: str) -> dict[Endpoint, list[ServiceEndpoint]]:
    found = discovery.ask_each(lambda client: client.services.endpoints(name, team=team))
    return {where: [each for each in listed if node in ("", each.node)] for where, listed in found.items()}


def _states_of(kind: "Kind") -> list[str]:
    return list(CapsuleState) if kind is Kind.CAPSULE else list(MissionState)


def _reader(
    kind: "Kind", wanted: WorkFilter, name: str, team: str, mission: str, node: str
) -> Callable[[ClusterClient], Snapshot]:
    is_work = kind in (Kind.MISSION, Kind.CAPSULE)
    if wanted.narrows and not is_work and (kind is not Kind.NODE or wanted.user or wanted.states):
        raise InvalidInput("--user and --state are for missions and capsules, and --label for those and nodes")
    kinds = (Kind.MISSION, Kind.CAPSULE) if kind is Kind.MISSION or (is_work and wanted.narrows) else (kind,)
    only = name if kind is Kind.MISSION and name else mission

    def read(client: ClusterClient) -> Snapshot:
        snapshot = client.snapshot(*kinds, team=team, mission=only, node=node)
        return _narrowed(snapshot, kind, wanted) if wanted.narrows else snapshot

    return read


def _narrowed(snapshot: Snapshot, kind: "Kind", wanted: WorkFilter) -> Snapshot:
    if kind is Kind.MISSION:
        kept = (each.admitted for each in statuses_in(snapshot) if wanted.passes(each.admitted, each.state))
        return replace(snapshot, missions=tuple(kept))
    if kind is Kind.CAPSULE:
        missions = {each.key: each for each in snapshot.missions}
        return replace(
            snapshot, capsules=tuple(c for c in snapshot.capsules if wanted.passes(missions[c.mission_key], c.state))
        )
    nodes = {each.name: each for each in snapshot.nodes if wanted.selector.match(each.all_labels)}
    return replace(
        snapshot, nodes=tuple(nodes.values()), node_usage=tuple(u for u in snapshot.node_usage if u.node in nodes)
    )


def _from_plane(kind: str, planes: list[str], team: str, state_dir: Path | None) -> list[Item]:
    with connect.fleet(*planes, timeout_s=5) as fleet:
        if (roster := fleet.constellations(brief=True)).missing:
            note(f"warning: this leaves out the missing clusters: {', '.join(roster.missing)}")
        if kind == "consumption":
            return list(map(consumption_item, fleet.consumption(team)))
    Discovery(fleet.addresses, [], state_dir, connect.dialer(), note).remember(endpoints_in(roster))
    if roster.warming_up:
        note("the plane is warming up, and may not have heard from every Constellation yet")
    return list(map(member_item, roster.constellations))
